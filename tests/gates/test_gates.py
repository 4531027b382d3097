from xml.etree import ElementTree

import polars as pl
import pytest

from ifscale.errors import IfscaleError, SpecError
from ifscale.gates.verdicts import verdict
from ifscale.spec.gates import Gate

BOTH = ["gower", "hamming"]


def outcomes(summary):
    return [one["verdict"] for one in summary["gates"]]


def test_each_operator_at_its_threshold(audit):
    pcs = audit()["metrics"][0]["pcs"]
    summary = audit(fail_if=[f"pcs{operator}{pcs!r}" for operator in ("<", "<=", ">", ">=")])
    assert outcomes(summary) == ["pass", "fail", "pass", "fail"]
    assert {one["value"] for one in summary["gates"]} == {pcs}
    assert summary["passed"] is False


def test_a_warning_is_logged_and_still_passes(audit, caplog):
    summary = audit(warn_if="licc > 0", fail_if="unscored > 0")
    assert (outcomes(summary), summary["passed"]) == (["pass", "fail"], True)
    assert "'licc > 0' tripped for approved, gower, k = 5" in caplog.text


def test_selectors_choose_the_records(audit):
    gates = [
        {"when": "pcs < 0.1"},
        {"when": "bcc < 0.1", "similarity": "hamming", "k": 3, "group": "sex"},
        {"when": "licc > 0", "similarity": "gower", "k": 5, "group": "sex=male"},
        {"when": "sric > 0.9", "similarity": "hamming", "k": 5, "decision": "approved"},
        {"when": "gap < -0.9", "similarity": "gower", "k": 3},
    ]
    summary = audit(gate=gates, similarity=BOTH, k=[3, 5], reference="sex=male")
    found = [(g["metric"], g["similarity"], g["k"], g["group"]) for g in summary["gates"]]
    assert found == [
        *(("pcs", similarity, k, None) for k in (3, 5) for similarity in BOTH),
        ("bcc", "hamming", 3, "sex=female"),
        ("bcc", "hamming", 3, "sex=male"),
        ("licc", "gower", 5, "sex=male"),
        ("sric", "gower", 5, None),
        ("gap", "gower", 3, "sex=female"),
    ]
    groups = {(g["value"], g["similarity"], g["k"]): g for g in summary["groups"]}
    assert [one["value"] for one in summary["gates"][-3:]] == [
        groups["male", "gower", 5]["licc"],
        summary["robustness"][1]["sric"],
        summary["comparisons"][0]["gap"],
    ]


def test_an_undefined_value_fails(audit):
    summary = audit(gate={"when": "pcs < 0", "group": "sex"}, min_group_size=600)
    assert (outcomes(summary), summary["passed"]) == (["fail", "fail"], False)
    assert "min_group_size" in summary["gates"][0]["reason"]


def test_an_interval_across_the_threshold_is_inconclusive(audit):
    sample = {"mode": "sample", "sample_size": 150, "reference": "sex=male"}
    low, high = audit(**sample)["metrics"][0]["intervals"]["pcs"]
    gates = [f"pcs < {low}", f"pcs < {low + 1e-6}", f"pcs < {high + 1e-6}"]
    assert outcomes(audit(fail_if=gates, **sample)) == ["pass", "inconclusive", "fail"]
    summary = audit(fail_if=["gap < -0.2", "chance_consistency < 0.48"], **sample)
    assert (outcomes(summary), summary["passed"]) == (["inconclusive"] * 2, False)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fail_if": "pcs"}, "put it in quotes"),
        ({"fail_if": "pcs = 0.9"}, "one of < <="),
        ({"fail_if": "licc > 1e999"}, "a number"),
        ({"fail_if": "psc < 0.9"}, "Did you mean 'pcs'"),
        ({"fail_if": "pcs < 90"}, "as 0.9"),
        ({"fail_if": "change(licc) > 5"}, "grows with the table"),
        ({"fail_if": "change(pcs) < 0"}, "baseline=DIR"),
        ({"fail_if": "sric > 0.1"}, "two similarities"),
        ({"fail_if": "gap < -0.1"}, "reference="),
        ({"fail_if": "recall < 0.9"}, 'mode="approx"'),
        ({"gate": [{"k": 5}]}, "a table with a condition"),
        ({"gate": [{"when": "pcs < 1", "k": 7}]}, "k 7, which is not audited"),
        ({"gate": [{"when": "pcs < 1", "similarity": "gowr"}]}, "Did you mean 'gower'"),
        ({"gate": [{"when": "pcs < 1", "decision": "paid"}]}, "'paid', which is not audited"),
        ({"gate": [{"when": "pcs < 1", "group": "region"}]}, "'region', which is not audited"),
        ({"gate": [{"when": "pcs < 1", "group": "sex=femal"}]}, "Did you mean 'female'"),
        ({"gate": {"when": "sric > 0", "group": "sex"}, "similarity": BOTH}, "not given by group"),
        ({"gate": {"when": "gap < 0", "group": "sex=male"}, "reference": "sex=male"}, "other than"),
    ],
)
def test_a_gate_that_cannot_be_judged_stops_before_the_search(
    audit, monkeypatch, settings, message
):
    monkeypatch.delattr("ifscale.driver.local.Run")
    with pytest.raises(SpecError, match=message):
        audit(**settings)


def test_junit_holds_any_group_name(audit, loans, tmp_path):
    table = loans.with_columns(pl.col("sex").replace({"male": '<m\x01&">', "female": None}))
    gates = [{"when": "licc > 0", "group": "sex"}, {"when": "licc > 0", "severity": "warn"}]
    junit = tmp_path / "out" / "junit" / "gates.xml"
    for run_gates in (gates[:1], gates):
        audit(table, gate=run_gates, out=tmp_path / "out", junit=junit)
    (suite,) = ElementTree.parse(junit).getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("3", "2")
    assert {case.get("name"): case[0].tag for case in suite} == {
        'licc > 0 (approved, gower, k = 5, sex=<m\\x01&">)': "failure",
        "licc > 0 (approved, gower, k = 5, sex=(missing))": "failure",
        "licc > 0 (approved, gower, k = 5)": "system-out",
    }


@pytest.mark.parametrize("name", ["loans.parquet", "loans.parquet/a.xml", "", "out/summary.json"])
def test_junit_never_replaces_anything_else(audit, loans_file, tmp_path, name):
    with pytest.raises(IfscaleError, match=r"(?i)junit"):
        audit(junit=tmp_path / name, out=tmp_path / "out")
    assert list(tmp_path.iterdir()) == [loans_file]


def test_a_group_that_the_sample_missed_is_judged_on_its_interval(audit, loans):
    table = loans.with_columns(team=pl.int_range(pl.len()) // 20)
    gates = [{"when": when, "group": "team"} for when in ("licc > 20", "pcs < 0.9")]
    summary = audit(
        table, groups=["team"], min_group_size=20, mode="sample", sample_size=30, gate=gates
    )
    missed = next(one["value"] for one in summary["groups"] if not one["sampled"])
    count, share = (one for one in summary["gates"] if one["group"] == f"team={missed}")
    assert (count["verdict"], count["interval"]) == ("pass", [0, 20])
    assert (share["verdict"], share["value"]) == ("inconclusive", None)
    assert "--sample-size" in share["reason"]


@pytest.mark.parametrize("mode", [{}, {"mode": "sample", "sample_size": 100}])
def test_a_count_of_the_scored_is_undefined_when_there_are_none(audit, mode):
    undefined = ["licc > 99", "licc_expected > 99", "short > 99"]
    defined = ["rows < 1", "scored > 99", "unscored < 1"]
    gates = [{"when": when, "group": "sex=male"} for when in undefined + defined]
    summary = audit(max_distance=0, fail_if=undefined + defined, gate=gates, **mode)
    assert len(summary["gates"]) == 12
    for one in summary["gates"]:
        is_undefined = one["when"] in undefined
        assert one["verdict"] == ("fail" if is_undefined else "pass")
        assert ("is undefined" in one["reason"]) == is_undefined


def test_one_group_without_scores_fails_alone_and_has_no_change(audit, tmp_path):
    table = pl.DataFrame({"x": [0] * 20 + [*range(1, 21)], "sex": [*"a" * 20, *"b" * 20]})
    table = table.with_columns(approved=True, application_id=pl.int_range(40))
    gates = [{"when": "licc > 0", "group": "sex"}]
    first = audit(table, max_distance=0, gate=gates, out=tmp_path)
    gates = [{"when": "change(short) > 0", "group": "sex"}]
    second = audit(table.with_columns(x=0), max_distance=0, gate=gates, baseline=tmp_path)
    for summary in (first, second):
        assert [one["verdict"] for one in summary["gates"]] == ["pass", "fail"]


def test_a_reason_has_no_minus_on_zero():
    gate = Gate("gap < -0.1", "gap", False, "<", -0.1)
    record = {"decision_column": "y", "similarity": "gower", "k": 5, "gap": -1e-6}
    assert verdict(gate, record, {"mode": "exact", "rows": 9})["reason"] == "gap is 0.0"

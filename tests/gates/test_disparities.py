from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

import ifscale
from ifscale.catalogue import Use, names_for
from ifscale.errors import SpecError
from ifscale.metrics.disparities import disparity_intervals
from ifscale.metrics.intervals import Rows, estimate_mean

EVERY = [
    f"{kind}({metric}) > 0.5"
    for metric in names_for(Use.DISPARITY)
    for kind in ("ratio", "difference")
]


def people(**groups):
    """Each group is (positives, rows)."""
    rows = [(name, row < some) for name, (some, size) in groups.items() for row in range(size)]
    table = pl.DataFrame(rows, ["sex", "approved"], orient="row")
    return table.with_columns(application_id=pl.int_range(pl.len()), x=pl.int_range(pl.len()) % 7)


def found(summary, *keys):
    return [tuple(one[key] for key in keys) for one in summary["gates"]]


def test_every_disparity_has_its_verdict(audit):
    cases = {"k": [3, 5], "similarity": ["gower", "hamming"], "groups": ["sex", "sex+region"]}
    summary = audit(fail_if=EVERY, leads=True, lead_below=0.4, **cases)
    verdicts = {(g["metric"], g["group"], g["similarity"], g["k"]): g for g in summary["gates"]}
    assert len(verdicts) == len(summary["gates"]) == 2 * len(summary["disparities"]) == 160
    for one in summary["disparities"]:
        for kind in ("ratio", "difference"):
            gate = verdicts[f"{kind}({one['metric']})", one["column"], one["similarity"], one["k"]]
            assert (gate["value"], gate["interval"]) == (pytest.approx(one[kind]), None)
            assert gate["verdict"] == ("fail" if round(one[kind], 12) > 0.5 else "pass")


def test_a_table_chooses_the_column_and_the_decision(audit, loans):
    table = loans.with_columns(old=pl.col("age") > 40)
    gate = {"when": "Ratio ( PCS ) < 0.1", "group": "region", "decision": "old"}
    summary = audit(table, decision=["approved", "old"], groups=["sex", "region"], gate=gate)
    assert found(summary, "metric", "group", "decision_column") == [("ratio(pcs)", "region", "old")]


def test_the_column_of_a_reference_is_a_group(audit):
    summary = audit(groups=[], reference="sex=male", fail_if="ratio(pcs) < 0.1")
    assert found(summary, "group", "verdict") == [("sex", "pass")]


def test_four_fifths_exactly_is_not_below_four_fifths(audit):
    gates = ["ratio(positive_rate) < 0.8", "ratio(positive_rate) <= 0.8"]
    table = people(a=(8, 100), b=(9, 100), c=(10, 100), tiny=(0, 9))
    summary = audit(table, fail_if=[*gates, "difference(positive_rate) > 0.02"])
    assert found(summary, "verdict", "value") == [("pass", 0.8), ("fail", 0.8), ("pass", 0.02)]
    assert summary["gates"][0]["reason"] == (
        "ratio(positive_rate) is 0.8; positive_rate runs from 0.08 for 'a' to 0.1 for 'c'; "
        "it leaves out 1 group smaller than min_group_size"
    )


@pytest.mark.parametrize("mode", [{}, {"mode": "sample", "sample_size": 1000}])
@pytest.mark.parametrize(
    ("groups", "when", "why"),
    [
        ({"a": (5, 20)}, "difference(pcs) > 0.9", "fewer than two groups"),
        ({"a": (5, 20), "b": (5, 9)}, "ratio(pcs) < 0.1", "fewer than two groups"),
        ({"a": (20, 20), "b": (20, 20)}, "ratio(flag_rate) < 0.8", "Use difference(flag_rate)"),
        (
            {"a": (5, 20), "b": (5, 20), "c": (0, 20)},
            "difference(flag_rate_positive) > 0.9",
            "no flag_rate_positive for 'c'",
        ),
    ],
)
def test_an_undefined_disparity_fails(audit, mode, groups, when, why):
    summary = audit(people(**groups), fail_if=when, **mode)
    assert found(summary, "verdict", "value") == [("fail", None)]
    assert why in summary["gates"][0]["reason"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fail_if": "ratio(pcs) < 0.8", "groups": []}, "Give groups=COLUMN"),
        ({"fail_if": "ratio < 0.8"}, r"as in ratio\(flag_rate\)"),
        ({"fail_if": "ratio(pcs < 0.8"}, "Write a metric"),
        ({"fail_if": "pcs) < 0.8"}, "Write a metric"),
        ({"fail_if": "ratio(change(pcs)) < 0.8"}, "Write a metric"),
        ({"fail_if": "ratio(flagrate) < 0.8"}, "Did you mean 'flag_rate'"),
        ({"fail_if": "ratio(licc) < 0.8"}, "no ratio between groups. Choose from flag_rate"),
        ({"fail_if": "ratio(pcs) > 1.25"}, "never trip"),
        ({"fail_if": "ratio(pcs) > 1"}, "never trip"),
        ({"fail_if": "ratio(pcs) < 80"}, "always trip"),
        ({"fail_if": "difference(pcs) < -0.05"}, "never trip"),
        ({"fail_if": "ratio(lead_rate) < 0.8"}, "leads=True"),
        ({"fail_if": "change(ratio(pcs)) < -0.1"}, "baseline=DIR"),
        ({"gate": {"when": "ratio(pcs) < 0.8", "group": "sex=male"}}, "group = 'sex'"),
        ({"gate": {"when": "ratio(pcs) < 0.8", "group": "region"}}, "not audited"),
    ],
)
def test_a_mistake_stops_before_the_search(audit, monkeypatch, settings, message):
    monkeypatch.delattr("ifscale.driver.local.Run")
    with pytest.raises(SpecError, match=message):
        audit(**settings)


def test_a_change_needs_the_same_groups(audit, tmp_path):
    audit(people(a=(40, 100), b=(50, 100), c=(9, 20)), out=tmp_path)
    gates = ["change(ratio(positive_rate)) < -0.1", "change(difference(positive_rate)) > 0.1"]
    changes = {"fail_if": gates, "baseline": tmp_path}
    table = people(a=(30, 100), b=(50, 100), c=(9, 20))
    assert found(audit(table, **changes), "verdict", "value", "baseline_value") == [
        ("fail", -0.2, 0.8),
        ("pass", 0.1, 0.1),
    ]
    fewer = audit(table, min_group_size=21, **changes)
    reason = "only one of this audit and the baseline compares 'c'"
    assert found(fewer, "verdict", "value", "reason") == [("fail", None, reason)] * 2
    with pytest.raises(SpecError, match="'team', which the baseline has not grouped by"):
        audit(table.with_columns(team=1), groups=["sex", "team"], **changes)


def test_an_old_result_is_a_baseline(monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[1] / "fixtures" / "format-1")
    gate = "change(ratio(positive_rate)) < 0"
    summary = ifscale.audit(spec="audit.toml", baseline="result", fail_if=gate).summary
    assert {(g["verdict"], g["value"]) for g in summary["gates"] if g["when"] == gate} == {
        ("pass", 0)
    }


@pytest.mark.parametrize("mode", ["sample", "approx"])
def test_an_estimate_has_an_interval_around_the_exact_value(audit, mode):
    settings = {"fail_if": EVERY, "leads": True, "lead_below": 0.4}
    exact, estimated = audit(**settings), audit(mode=mode, sample_size=200, **settings)
    for truth, one in zip(exact["gates"], estimated["gates"], strict=True):
        assert (one["interval"] is None) == ("lead_rate" in one["metric"])
        low, high = one["interval"] or [one["value"]] * 2
        assert low <= truth["value"] <= high
        assert one["verdict"] == ("inconclusive" if low <= 0.5 < high else truth["verdict"])


def test_a_group_that_the_sample_missed_might_be_the_worst(audit):
    table = people(a=(1000, 1000), b=(1000, 1000), c=(0, 10))
    gates = ["difference(positive_rate) > 0.5", "ratio(positive_rate) < 0.5"]
    summary = audit(table, mode="sample", sample_size=60, fail_if=gates)
    assert summary["groups"][2]["sampled"] == 0
    assert found(summary, "verdict", "interval") == [("inconclusive", [0, 1])] * 2
    assert "no value for 1 group" in summary["gates"][0]["reason"]


def test_a_sample_without_flags_leaves_the_ratio_open(audit):
    gates = ["ratio(flag_rate) < 0.8", "difference(flag_rate) > 0.2"]
    summary = audit(
        people(a=(500, 500), b=(500, 500)), mode="sample", sample_size=200, fail_if=gates
    )
    assert found(summary, "verdict", "value") == [("inconclusive", None), ("pass", 0)]


def test_the_intervals_of_two_groups():
    # Each margin of 0.1 grows by 2.2414 / 1.96.
    intervals = disparity_intervals([((0.1, 0.3), 0.2), ((0.6, 0.8), 0.7)])
    assert intervals["difference"] == pytest.approx((0.5 - 0.22872, 0.5 + 0.22872), abs=1e-4)
    assert intervals["ratio"] == pytest.approx((0.08564 / 0.81436, 0.31436 / 0.58564), abs=1e-4)


@pytest.mark.parametrize("rate", [0.02, 0.4])
def test_many_equal_groups_are_not_found_to_differ(rate):
    random, wrong = np.random.default_rng(0), 0
    for _ in range(100):
        samples = (random.random((60, 300)) < rate).astype(float)
        groups = [estimate_mean(Rows(one, one >= 0), 10**6, 0, None) for one in samples]
        intervals = disparity_intervals([((low, high), mean) for mean, low, high in groups])
        wrong += intervals["difference"][0] > 0 or intervals["ratio"][1] < 1
    assert wrong <= 5


def test_the_command_shows_the_verdict_everywhere(cli, tmp_path):
    people(a=(30, 100), b=(50, 100)).write_parquet(tmp_path / "people.parquet")
    options = "--decision approved --id application_id --group sex --out out --report"
    gate = "ratio(positive_rate)<0.8"
    done = cli(
        "audit",
        "people.parquet",
        *options.split(),
        "--fail-if",
        gate,
        "--junit",
        "gates.xml",
        code=3,
    )
    assert gate in done.stderr
    reason = "ratio(positive_rate) is 0.6; positive_rate runs from 0.3 for "
    assert reason in " ".join(done.stderr.split())
    assert reason in (tmp_path / "out" / "report.html").read_text()
    ((case,),) = ElementTree.parse(tmp_path / "gates.xml").getroot()
    assert (case.get("name"), case[0].tag) == (f"{gate} (approved, gower, k = 5, sex)", "failure")

import datetime as dt
from contextlib import nullcontext

import polars as pl
import pytest

from ifscale.errors import OutputError, SpecError
from ifscale.gates.verdicts import Reading
from ifscale.results.history import history_warnings
from ifscale.results.past_runs import find_runs


@pytest.fixture
def baseline(audit, tmp_path):
    audit(out=tmp_path / "baseline", run_id="first")
    return tmp_path / "baseline"


def test_a_change_is_measured_for_each_record(audit, loans, baseline):
    before, arbitrary = audit(), loans.with_columns(pl.col("approved").shuffle(seed=0))
    gates = [{"when": "change(pcs) < -0.05"}, {"when": "change(bcc) > 0", "group": "sex=male"}]
    after = audit(arbitrary, gate=gates, baseline=baseline)
    overall, men = after["gates"]
    assert (overall["verdict"], men["verdict"], after["passed"]) == ("fail", "pass", False)
    change = after["metrics"][0]["pcs"] - before["metrics"][0]["pcs"]
    assert overall["value"] == pytest.approx(change)
    assert men["baseline_value"] == before["groups"][1]["bcc"]
    assert (after["baseline"]["run_id"], after["baseline"]["rows"]) == ("first", 600)


def test_a_change_allows_for_both_intervals_and_for_rounding():
    change = Reading(0.89, (0.87, 0.91)).since(Reading(0.9, (0.89, 0.92)))
    assert change == Reading(-0.01, (-0.05, 0.02))


def test_ranges_of_every_type_are_reused(audit, loans, tmp_path):
    table = loans.with_columns(
        day=pl.lit(dt.date(2025, 1, 1)) + pl.duration(days="age"),
        wait=pl.duration(hours="age"),
        price=pl.col("loan_amount").cast(pl.Decimal(12, 2)),
        ratio=(pl.col("income") / 7).cast(pl.Float32),
    )
    first = audit(table, out=tmp_path / "first")
    assert audit(table, baseline=tmp_path / "first")["metrics"] == first["metrics"]
    narrower = table.filter(pl.col("age") > pl.col("age").min())
    reused = audit(narrower, baseline=tmp_path / "first")["spec"]["similarity"]
    assert reused == first["spec"]["similarity"] != audit(narrower)["spec"]["similarity"]


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"k": 7}, r"k is \[7\] here, but \[5\] in the baseline"),
        ({"delta": 0.6}, "delta is 0.6"),
        ({"ties": "first"}, "ties is"),
        ({"mode": "sample"}, "mode is"),
        ({"match": "region"}, "match is"),
        ({"exclude": "age"}, "gower.features has 'age' in the baseline, but not here"),
        ({"groups": []}, "gower.features has 'sex' here, but not in the baseline"),
        ({"similarity": "hamming"}, "similarity is"),
        ({"positive": False}, "approved.positive is"),
        ({"weights": {"age": 2}}, "weights.age is 2"),
        ({"bins": {"age": [40]}}, "bins.age is"),
        ({"ranges": {"age": [0, 200]}}, "ranges.age is"),
    ],
)
def test_other_settings_are_refused_by_name(audit, baseline, monkeypatch, settings, named):
    monkeypatch.delattr("ifscale.driver.local.Run")
    with pytest.raises(SpecError, match=named):
        audit(baseline=baseline, **settings)


def test_settings_that_change_no_metric_may_differ(audit, baseline):
    settings = {"rows": "none", "seed": 4, "weights": {"age": 1}, "reference": "sex=male"}
    summary = audit(baseline=baseline, fail_if="change(pcs) < 0", **settings)
    assert (summary["gates"][0]["value"], summary["passed"]) == (0, True)
    with pytest.raises(SpecError, match="matches nothing in the baseline"):
        audit(baseline=baseline, fail_if="change(gap) < 0", **settings)


def test_a_group_that_is_new_fails_its_change_gate(audit, loans, baseline):
    renamed = loans.with_columns(pl.col("sex").replace("male", "man"))
    summary = audit(renamed, baseline=baseline, gate={"when": "change(pcs) < -1", "group": "sex"})
    assert [one["verdict"] for one in summary["gates"]] == ["pass", "fail"]


@pytest.mark.parametrize(("rows", "warns"), [(480, False), (479, True)])
def test_a_fifth_fewer_rows_gives_a_warning(audit, loans, baseline, rows, warns):
    warnings = audit(loans.head(rows), baseline=baseline)["warnings"]
    assert any("more than 20%" in warning for warning in warnings) is warns


def test_the_baseline_must_exist_and_not_be_the_output(audit, baseline, tmp_path):
    (tmp_path / "latest").symlink_to(baseline)
    with pytest.raises(SpecError, match="also out="):
        audit(baseline=tmp_path / "latest" / "summary.json", out=baseline)
    with pytest.raises(OutputError, match="The baseline cannot be used"):
        audit(baseline=tmp_path / "absent")


def test_a_stored_baseline_is_not_the_output_under_another_scheme(audit, s3):
    with pytest.raises(SpecError, match="also out="):
        audit(baseline=f"{s3}/a/summary.json", out=f"{s3}/a/".replace("s3:", "s3a:"))


def test_an_input_that_does_not_fit_the_baseline_is_named_as_such(audit, loans, baseline):
    with pytest.raises(SpecError, match="compared rows by 'age', 'region', which this input lacks"):
        audit(loans.drop("age", "region"), baseline=baseline)
    age = pl.col("age")
    for other in (
        pl.when(age > 40).then(pl.lit("old")).otherwise(pl.lit("young")),
        age.cast(pl.Date),
    ):
        with pytest.raises(SpecError, match="the range of 'age' is the baseline's"):
            audit(loans.with_columns(age=other), baseline=baseline)
    in_text = audit(loans.with_columns(age.cast(pl.String)), baseline=baseline)
    assert in_text["metrics"] == audit()["metrics"]


@pytest.mark.parametrize("kind", [pl.Int16, pl.Float32, pl.Decimal(9, 2), pl.Date])
@pytest.mark.parametrize(
    ("shift", "share"), [(0, ""), (2, ""), (50, "50 rows (25.0%)"), (-900, "200 rows (100.0%)")]
)
def test_values_outside_the_ranges_are_warned_of(audit, loans, tmp_path, kind, shift, share):
    def table(shift):
        return loans.head(200).with_columns(x=(pl.int_range(200) + shift).cast(kind))

    audit(table(0), out=tmp_path)
    warnings = [one for one in audit(table(shift), baseline=tmp_path)["warnings"] if "range" in one]
    assert ["'x' is outside" in one and share in one for one in warnings] == [True] * bool(share)


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"missing": ["unknown", "?"]}, "missing"),
        ({"text_columns": ["application_id"]}, "text_columns"),
        ({"weights": {"job": 2}}, "similarity.gower.weights.job"),
        ({"delimiter": ",", "seed": 1}, None),
    ],
)
def test_history_warns_of_what_a_baseline_refuses(audit, loans, tmp_path, settings, key):
    table = loans.select("application_id", "approved", "sex")
    table.with_columns(job=pl.Series(["a", "unknown", "?"] * 200)).write_csv(tmp_path / "t.csv")
    audit(tmp_path / "t.csv", out=tmp_path / "a")
    audit(tmp_path / "t.csv", out=tmp_path / "b", **settings)
    warnings = history_warnings(find_runs([str(tmp_path)]))
    assert [f"differ in {key}," in one for one in warnings] == [True] * bool(key)
    with pytest.raises(SpecError, match=f"{key} is ") if key else nullcontext():
        audit(tmp_path / "t.csv", baseline=tmp_path / "a", **settings)

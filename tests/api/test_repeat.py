"""`audit --spec DIR` repeats a stored audit, and says truly whether it came out the same."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import ifscale
from ifscale import SpecError

FIXTURES = Path(__file__).parents[1] / "fixtures"
USUAL = {"decision": "approved", "id": "id", "exclude": ["price", "offer"]}
OF_THE_RUN = {"created", "timings", "repeat", "files", "baseline", "forecast"}

pytestmark = pytest.mark.usefixtures("smooth_adjustments")


def applications(seed=0, rows=400):
    rng = np.random.default_rng(seed)
    score, income = rng.integers(500, 800, rows), rng.normal(50, 9, rows).round(2)
    return pl.DataFrame(
        {
            "id": np.arange(rows) + seed * rows,
            "score": score,
            "income": income,
            "sex": rng.choice(["female", "male"], rows),
            "branch": rng.choice(["east", "west", "north"], rows),
            "approved": score + rng.normal(0, 60, rows) > 650,
            "price": (900 - score + rng.normal(0, 9, rows)).round(1),
            "offer": np.where(score > 560, 1.0 * (income > 50), np.nan),
        }
    )


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    applications().write_parquet("now.parquet")
    return applications()


def assert_repeats(source="now.parquet", **settings):
    first = ifscale.audit(source, **USUAL | settings, out="first").summary
    again = ifscale.audit(spec="first", out="first").summary
    for summary in (again, ifscale.audit(spec="first/summary.json").summary):
        repeat = summary["repeat"]
        assert (repeat["changed_settings"], repeat["differences"]) == ([], [])
        assert repeat["same_input"] is repeat["same_settings"] is repeat["same_figures"] is True
        ignored = OF_THE_RUN | ({"warnings"} if first["baseline"] else set())
        for key in first.keys() - ignored:
            assert summary[key] == first[key], key
    return first


@pytest.mark.parametrize(
    "settings",
    [
        {"similarity": ["gower", "hamming"], "k": [3, 5], "report": True},
        {"leads": True, "reference": "sex", "carry": ["branch"]},
        {"decision": "price", "decision_type": "amount", "exclude": ["approved", "offer"]},
        {"decision": ["approved", "offer"], "exclude": ["price"], "drop_undecided": True},
        {"mode": "sample", "sample_size": 100, "seed": 3},
    ],
    ids=["plain", "leads", "amounts", "cohorts", "sample"],
)
def test_a_repeat_is_the_same(settings):
    assert_repeats(**settings)


def test_a_leak_stays_withheld_until_a_flag_settles_it(table):
    table.with_columns(limit=pl.col("approved") * 900 + pl.col("income")).write_parquet("t.parquet")
    first = assert_repeats("t.parquet", reference="sex=male")
    assert first["findings"][0]["status"] == "withheld"
    named = ifscale.audit(spec="first", features=first["spec"]["similarity"]["gower"]["features"])
    assert named.findings["status"][0] != "withheld"

    del first["spec_as_given"]  # as 0.1.0 wrote it
    Path("first/summary.json").write_text(json.dumps(first))
    for _ in range(2):
        assert ifscale.audit(spec="first", out="first").findings["status"][0] == "withheld"
    named = ifscale.audit(spec="first", features=first["spec"]["similarity"]["gower"]["features"])
    assert named.findings["status"][0] != "withheld"


def test_guesses_are_made_again(table):
    table.with_columns(
        customer_id=pl.format("C{}", pl.col("id") // 2),
        case_ref=pl.format("R-{}-x", pl.col("id")),
        branch=pl.when(pl.col("id") % 9 == 0).then(pl.lit("East ")).otherwise("branch"),
        income=pl.when(pl.col("id") % 11 == 0).then(-9999).otherwise("income"),
        score=(pl.col("id") // 2) + 500,
    ).write_csv("now.csv", separator=";")
    first = assert_repeats("now.csv")
    assert first["spec"]["person"] == "customer_id"
    assert "case_ref" in first["left_out"]
    assert first["spec"]["missing"]


@pytest.mark.parametrize("against", ["past.parquet", "saved"])
def test_against_a_population(against):
    applications(1).write_parquet("past.parquet")
    ifscale.Population.build("past.parquet", **USUAL, out="saved")
    assert_repeats(against=against)
    applications(2).write_parquet("past.parquet")
    ifscale.Population.build("past.parquet", **USUAL, out="saved")
    assert ifscale.audit(spec="first").summary["repeat"]["same_input"] is False


def test_what_a_baseline_lent_is_kept():
    ifscale.audit(applications(1).with_columns(pl.col("income") * 3), **USUAL, out="base")
    first = assert_repeats(baseline="base")
    assert first["spec"]["similarity"]["gower"]["ranges"]["income"][1] > 150
    shutil.rmtree("base")
    assert ifscale.audit(spec="first").summary["repeat"]["same_figures"]


@pytest.mark.parametrize(
    "name", ["format-1/result", "225e886/whole", "225e886/against", "where-without-id/result"]
)
def test_a_result_of_an_earlier_release(name, tmp_path):
    fixture, result = name.split("/")
    shutil.copytree(FIXTURES / fixture, tmp_path, dirs_exist_ok=True)
    then, now = ifscale.load(result), ifscale.audit(spec=result)
    repeat = now.summary["repeat"]
    assert repeat["same_input"] is repeat["same_settings"] is True
    assert now.metrics["licc"].equals(then.metrics["licc"])
    assert now.metrics["consistency"].to_list() == pytest.approx(then.metrics["consistency"])
    assert repeat["same_figures"] == (fixture == "where-without-id")  # the models have changed
    assert "made by ifscale 0.1.0" in repr(now)


def test_the_command_tells_what_changed_and_writes_nothing(cli, table, tmp_path):
    settings = {"weights": {"score": 2}, "report": True, "keep_input": True}
    ifscale.audit("now.parquet", **USUAL, **settings, out="first")
    before = {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*")}
    same = "the input is the same, the settings are the same and every figure is the same."
    assert cli("audit", "--spec", "first").stdout.splitlines()[0].endswith(same)
    assert before == {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*")}

    printed = cli("audit", "--spec", "first", "--weights", "score=9").stdout
    assert "the input is the same, the settings differ (weights) and" in printed
    assert "- metrics (approved, gower, k = 5): consistency was 0." in printed
    flipped = json.loads(cli("audit", "--spec", "first", "--positive", "false", "--json").stdout)
    assert flipped["metrics"][0]["positive_rate"] == pytest.approx(1 - table["approved"].mean())
    other = ifscale.audit(spec="first", similarity="hamming").summary["spec"]["similarity"]
    assert other["hamming"]["weights"] == {"score": 2}

    Path("now.parquet").rename("moved.parquet")
    assert "give its new place" in cli("audit", "--spec", "first", code=2).stderr
    assert same in cli("audit", "moved.parquet", "--spec", "first").stdout
    table.head(399).write_parquet("now.parquet")
    printed = cli("audit", "--spec", "first").stdout
    assert "the input has changed, the settings are the same" in printed
    assert "- rows was 400, and is 399" in printed


def test_what_has_no_checksum_is_never_called_the_same(table):
    summary = ifscale.audit(table, **USUAL, out="first").summary
    with pytest.raises(SpecError, match="input was held in memory"):
        ifscale.audit(spec="first")
    for source in (table, "now.parquet"):
        repeat = ifscale.audit(source, spec="first").summary["repeat"]
        assert (repeat["same_input"], repeat["same_figures"]) == (None, True)

    summary["spec"]["input"] = ["postgresql://auditor:***@127.0.0.1:1/loans"]
    Path("first/summary.json").write_text(json.dumps(summary))
    with pytest.raises(SpecError, match="input had a secret"):
        ifscale.audit(spec="first")
    with pytest.raises(SpecError, match="a folder that an audit wrote"):
        ifscale.audit(spec=".")


def test_a_delta_table_is_compared_by_its_version(table):
    table.write_delta("lake")
    assert_repeats("lake")
    applications(1).write_delta("lake", mode="append")
    assert ifscale.audit(spec="first").summary["repeat"]["same_input"] is False

"""What commit 225e886 stored, with leads, an amount and a population, opens whole."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner

import ifscale
from ifscale.cli.main import main
from tests.test_compatibility import assert_holds, sink_content

FROZEN = Path(__file__).parent / "fixtures" / "225e886"
SHOWN = json.loads((FROZEN / "shown.json").read_text())
SINK = "sqlite:///sink.sqlite"

each_result = pytest.mark.parametrize("name", ["against", "whole"])


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    shutil.copytree(FROZEN, tmp_path, dirs_exist_ok=True)
    (tmp_path / "population").chmod(0o700)
    monkeypatch.chdir(tmp_path)


@each_result
def test_the_folder_opens_whole(name):
    result = ifscale.load(name)
    assert_holds(result.summary, json.loads((FROZEN / name / "summary.json").read_text()))
    stored = pl.read_parquet(FROZEN / name / "rows")
    assert result.rows.select(stored.columns).collect().equals(stored)
    assert stored["lead"].sum() == 16
    assert result.concentrations.select("value", "leads").rows() == [("east", 11)]
    page = result.report()
    assert "<svg" in page
    assert "east" in page


@each_result
def test_it_explains_and_reviews_as_it_did(name):
    if name == "against":
        Path("day.parquet").unlink()  # it kept its input
    result = ifscale.load(name)
    assert_holds(result.explain(2008).cases, SHOWN[name]["explain"])
    for decision, listed in SHOWN[name]["review"].items():
        assert result.review(decision=decision)["role", "id"].rows() == list(map(tuple, listed))


def test_the_population_scores_as_it_did():
    old, new = ifscale.load("against"), ifscale.audit("day.parquet", against="population")
    assert new.metrics["licc"].to_list() == old.metrics["licc"].to_list() == [14, 5]
    assert new.metrics["consistency"].to_list() == pytest.approx(old.metrics["consistency"])


@pytest.mark.parametrize("places", [[SINK], ["against", "whole"], ["against", SINK]])
def test_its_history(places):
    printed = CliRunner().invoke(main, ["history", *places, "--json"]).stdout
    assert_holds(json.loads(printed)["history"], SHOWN["history"])


def test_the_sink_takes_a_new_run_and_a_retry_of_an_old_one():
    before = sink_content("sink.sqlite")
    for day in ("2026-03-02", "2026-03-01"):
        settings = {"against": "population", "as_of": day, "run_id": day, "sink": SINK}
        ifscale.audit("day.parquet", spec="audit.toml", **settings)
    after = sink_content("sink.sqlite")
    for table, old in before.items():
        of_whole = [
            [row for row in rows if row["run_id"] == "whole"] for rows in (after[table], old)
        ]
        assert_holds(*of_whole, table)
    for table in (
        "ifscale_runs",
        "ifscale_metrics",
        "ifscale_flagged_rows",
        "ifscale_gate_verdicts",
    ):
        old, new = ([row["run_id"] for row in one[table]] for one in (before, after))
        assert new.count("2026-03-01") == new.count("2026-03-02") == old.count("2026-03-01") > 0

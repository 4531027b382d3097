"""Results of version 0.1.0, which took any first row as a header and converted only text files."""

import json

import numpy as np
import polars as pl
import pytest

import ifscale

PEOPLE = pl.DataFrame(
    {
        "pay": np.random.default_rng(1).integers(100, 900, 60),
        "late": np.random.default_rng(2).choice([-7, -3, 0, 2, 5], 60),
        "ok": np.random.default_rng(3).integers(0, 2, 60),
    }
)


def explained(result, row):
    return result.explain(row).cases


def as_released(out, *, without=(), **recorded):
    summary = json.loads((out / "summary.json").read_text())
    del summary["missing_values"]
    summary["spec"] = {k: v for k, v in summary["spec"].items() if k not in without} | recorded
    (out / "summary.json").write_text(json.dumps(summary))
    return ifscale.load(out)


def test_an_option_that_was_ignored_stays_so_in_explain(tmp_path):
    PEOPLE.write_parquet(file := tmp_path / "t.parquet")
    row = PEOPLE["late"].arg_min()
    then = explained(ifscale.audit(file, decision="ok", out=tmp_path / "out"), row)
    assert explained(ifscale.audit(file, decision="ok", missing=-7), row) != then
    assert explained(as_released(tmp_path / "out", missing=["-7"]), row) == then


def test_a_header_that_looks_like_data_stays_one_in_explain(tmp_path):
    PEOPLE.rename({"pay": "500", "late": "5", "ok": "1"}).write_csv(file := tmp_path / "t.csv")
    then = explained(ifscale.audit(file, decision="1", header_row=1, out=tmp_path / "out"), 3)
    assert explained(as_released(tmp_path / "out", without=["header_row"]), 3) == then


@pytest.mark.parametrize(("kind", "was_ignored"), [("parquet", True), ("csv", False)])
def test_a_baseline_that_ignored_an_option_draws_a_warning(tmp_path, kind, was_ignored):
    getattr(PEOPLE, f"write_{kind}")(file := tmp_path / f"t.{kind}")
    settings, out = {"decision": "ok", "missing": -7}, tmp_path / "out"
    ifscale.audit(file, **settings, out=out)
    assert ifscale.audit(file, **settings, baseline=out).warnings == []
    as_released(out)
    found = ifscale.audit(file, **settings, baseline=out).warnings
    assert any("ignored 'missing'" in one for one in found) == was_ignored


def test_a_note_says_that_stored_numbers_became_text():
    result = ifscale.audit(PEOPLE, decision="ok", text_columns="late")
    assert "Read 'late' as text (--text-columns)." in result.summary["guesses"]

"""With `keep_input`, flagged rows and leads are explained and reviewed without their population."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ifscale
from ifscale import DataError, Population
from tests.pipeline.test_against import ROLES, book

pytestmark = pytest.mark.usefixtures("smooth_adjustments")


@pytest.mark.parametrize(
    ("ids", "options"),
    [
        ("id", {"k": [1, 5], "better": {"dti": "low"}, "favourable": "positive"}),
        (["id", "branch"], {"mode": "sample", "sample_size": 100}),
        (None, {"where": "id % 3 > 0"}),
    ],
)
def test_a_replaced_population_changes_no_case(tmp_path, monkeypatch, ids, options):
    monkeypatch.setattr("ifscale.insights.kept_cases._NEIGHBOURS_A_PART", 300)
    roles = ROLES | {
        "id": ids,
        "leads": True,
        "lead_below": 0.2,
        "similarity": ["gower", "euclidean"],
    }
    folder, day = tmp_path / "population", tmp_path / "day.parquet"
    Population.build(book(2000, 0), **roles, out=folder)
    book(400, 1, first=1990).write_parquet(day)
    ifscale.audit(day, against=folder, **options, keep_input=True, out=tmp_path / "kept")
    live = ifscale.audit(day, against=folder, **options)
    named = live.rows.filter(pl.col("flagged") | pl.col("lead")).collect()["id"].to_list()[::-1]
    chosen = {"top": 3, "where": "dti > 20", "similarity": "euclidean"}

    def shown(result):
        cases = result.explain(*named).cases + result.explain(named[0], worst=4).cases
        return cases, pl.concat([result.review(), result.review(**chosen)])

    cases, review = shown(live)
    assert review["case"].max() > 3
    Population.build(book(300, 2), **roles | {"leads": False}, out=folder)
    day.unlink()
    kept = ifscale.load(tmp_path / "kept")
    assert shown(kept)[0] == cases
    assert_frame_equal(shown(kept)[1], review)


def test_any_other_row_needs_the_population(tmp_path):
    known = pl.DataFrame({"x": [1, 2, 3], "y": [1, 1, 0]})
    Population.build(known, decision="y", k=1, out=tmp_path / "p")
    day = pl.DataFrame({"x": [0], "y": [1]})
    ifscale.audit(day, against=tmp_path / "p", keep_input=True, out=tmp_path / "kept")
    assert ifscale.load(tmp_path / "kept").explain(0).cases[0]["consistency"] == 1
    Population.build(known.tail(2), decision="y", k=1, out=tmp_path / "p")
    assert ifscale.load(tmp_path / "kept").explain(worst=1).cases == []
    with pytest.raises(DataError, match="has changed since the audit"):
        ifscale.load(tmp_path / "kept").explain(0)

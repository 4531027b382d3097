"""Leads, comparisons, drivers and `learn`, when the decision rests on a vector."""

import tomllib

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ifscale

SETTINGS = {
    "decision": "hired",
    "id": "id",
    "features": ["cv", "idle"],
    "vectors": {"cv": "cosine"},
}


def applicants(rows=1500, length=48, seed=0, bias=0.0):
    """Merit lies where the vectors vary least, and the groups differ in it."""
    rng = np.random.default_rng(seed)
    is_b = rng.random(rows) < 0.5
    cv = rng.normal(size=(rows, length)) * np.linspace(2, 0.5, length)
    cv[:, -1] -= 0.5 * is_b - 0.25
    merit = cv[:, -1] / 0.5
    turned = cv @ np.linalg.qr(np.random.default_rng(0).normal(size=(length, length)))[0]
    lengths = rng.lognormal(size=(rows, 1))  # which a cosine ignores
    return pl.DataFrame(
        {
            "id": seed * rows + np.arange(rows),
            "cv": (turned * lengths).astype(np.float32),
            "idle": rng.normal(size=rows),
            "group": np.where(is_b, "b", "a"),
            "merit": merit,
            "hired": 4 * merit - bias * is_b + rng.logistic(size=rows) > 0,
        }
    )


def with_wronged(table):
    is_wronged = (pl.col("merit").abs() > 1.5) & (pl.col("id") % 10 == 0)
    return table.with_columns(wronged=is_wronged, hired=pl.col("hired") ^ is_wronged)


def test_leads_are_the_wronged_in_any_order_of_rows():
    table = with_wronged(applicants()).with_columns(cv=pl.when(pl.col("id") % 99 > 0).then("cv"))
    # A tenth of the clear cases are wronged, so 0.1 is their true probability.
    rows, again = (
        ifscale.audit(own, **SETTINGS, leads=True, lead_below=0.12).rows.collect()
        for own in (table, table.reverse())
    )
    assert rows["lead"].filter(table["wronged"]).mean() > 0.8
    assert rows["lead"].filter(~table["wronged"]).mean() < 0.02
    assert_frame_equal(rows["id", "expected"], again["id", "expected"].reverse(), check_exact=True)


def test_leads_are_reviewed_and_reported(tmp_path):
    with_wronged(applicants(400, 8)).write_parquet(path := tmp_path / "cvs.parquet")
    more = {"groups": "group", "report": True, "out": tmp_path / "audit"}
    listed = ifscale.audit(path, **SETTINGS, leads=True, **more).review()
    assert set(listed["role"]) == {"lead", "nearest"}
    assert set(listed["cv"]) == {"(8 numbers)"}


def test_a_saved_population_judges_new_vectors(tmp_path):
    ifscale.Population.build(applicants(), **SETTINGS, leads=True).save(tmp_path / "population")
    new = with_wronged(applicants(600, seed=5))
    rows = ifscale.audit(new, against=tmp_path / "population", leads=True).rows.collect()
    assert rows["lead"].filter(new["wronged"]).all()
    assert rows["lead"].filter(~new["wronged"]).mean() < 0.02


@pytest.mark.parametrize("bias", [0, 3])
def test_a_gap_that_the_vector_explains_is_no_disparity(bias):
    result = ifscale.audit(applicants(bias=bias), **SETTINGS, groups="group", reference="group=a")
    (comparison,) = result.summary["comparisons"]
    assert comparison["gap"] < -0.2
    assert comparison["disparity"] == bool(bias)
    assert bias or abs(comparison["adjusted_gap"]) < 0.04


def test_a_vector_drives_an_amount_and_gets_its_weight():
    table = applicants().with_columns(hired=3 * pl.col("merit") / 1.118 + pl.col("idle"))
    settings = SETTINGS | {"decision_type": "amount"}
    drivers = ifscale.audit(table, **settings, drivers=True).summary["drivers"]
    shares = {record["feature"]: record["decision_share"] for record in drivers}
    assert shares == pytest.approx({"cv": 0.75, "idle": 0.25}, abs=0.04)
    spec = tomllib.loads(ifscale.learn(table, **settings))
    drivers = ifscale.audit(table, spec=spec, drivers=True).summary["drivers"]
    shares = {record["feature"]: record["distance_share"] for record in drivers}
    assert shares == pytest.approx({"cv": 0.75, "idle": 0.25}, abs=0.04)

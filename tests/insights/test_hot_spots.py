import numpy as np
import polars as pl
import pytest

import ifscale
from ifscale.sources.demo import ERRATIC_PURPOSE, ERRATIC_REGION, loan_applications

MODES = pytest.mark.parametrize("mode", [{}, {"mode": "sample", "sample_size": 6000}])


def applicants(seed, rows=12_000):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "age": rng.integers(18, 80, rows),
            "merit": rng.random(rows),
            "region": rng.choice([*"abcdef"], rows),
            "job": rng.choice([*"uvwxyz"], rows),
            "luck": rng.random(rows),
        }
    )


def hot_spots(table, rule, **settings):
    table = table.with_columns(approved=rule).drop("luck")
    result = ifscale.audit(table, decision="approved", **settings)
    return result.summary["hot_spots"], result


@MODES
def test_a_planted_pocket_is_the_top_hot_spot(mode):
    table, pocket = applicants(0), (pl.col("region") == "c") & (pl.col("job") == "x")
    rule = (pl.col("merit") > 0.5) ^ (pocket & (pl.col("luck") < 0.4))
    (top, *_), result = hot_spots(table, rule, **mode)
    assert set(top["segment"].split(" and ")) == {"region = c", "job = x"}
    rows = result.rows.collect()
    inside = rows.filter(table.select(pocket).to_series().gather(rows["row"]))
    assert top["rows"] == round(inside.height * table.height / rows.height)
    assert top["flag_rate"] == pytest.approx(inside["flagged"].mean(), abs=0.1)
    assert top["lift"] == pytest.approx(top["flag_rate"] / rows["flagged"].mean(), rel=0.15)


def test_a_pocket_in_a_range_of_numbers_and_missing_values():
    table = applicants(1).with_columns(job=pl.col("job").replace("x", None))
    pocket = pl.col("job").is_null() & (pl.col("age") >= 55)
    (top, *_), _ = hot_spots(table, (pl.col("merit") > 0.5) ^ (pocket & (pl.col("luck") < 0.4)))
    conditions = {one["column"]: one for one in top["conditions"]}
    assert conditions["job"]["equals"] is None
    assert abs(int(conditions["age"]["at_least"]) - 55) <= 3
    assert conditions["age"]["below"] is None


def test_the_demos_erratic_loans_are_found():
    roles = {"decision": "approved", "id": "application_id", "groups": ["sex", "ethnicity"]}
    top = ifscale.audit(loan_applications(20_000), **roles).hot_spots["segment"][0]
    assert set(top.split(" and ")) == {f"region = {ERRATIC_REGION}", f"purpose = {ERRATIC_PURPOSE}"}


@MODES
@pytest.mark.parametrize("rate", [0.5, 0.1, 0])
def test_pure_noise_has_none(rate, mode):
    for seed in range(3):
        assert hot_spots(applicants(seed), pl.col("luck") < rate, **mode)[0] == []


@pytest.mark.parametrize(("ties", "rate"), [("share", 0.5), ("first", 0.2)])
def test_luck_shared_by_equal_rows_is_no_hot_spot(ties, rate):
    for seed in range(8):
        table = applicants(seed, 4000).select("region", "job", "luck")
        assert hot_spots(table, pl.col("luck") < rate, ties=ties)[0] == []


def test_no_hot_spot_is_smaller_than_the_least_group():
    pocket = (pl.col("region") == "c") & (pl.col("job") == "x")
    rule = (pl.col("merit") > 0.5) ^ (pocket & (pl.col("luck") < 0.4))
    spots, _ = hot_spots(applicants(0), rule, min_group_size=500)
    assert min(spot["rows"] for spot in spots) >= 500

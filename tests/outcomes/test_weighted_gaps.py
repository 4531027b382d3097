"""With row weights, a gap between groups is that of the population that the rows stand for."""

import numpy as np
import polars as pl
import pytest

import ifscale

ROLES = {"features": ["x", "z"], "decision": "y", "row_weight": "w"}
AMOUNT = ROLES | {"decision_type": "amount", "within": 0.25}
ROUTES = [
    {"reference": "sex=m"},
    {"reference": "sure=p_m", "group_shares": {"sure": ["p_f", "p_m"]}},
]


def people(rows, seed):
    rng = np.random.default_rng(seed)
    is_f = rng.random(rows) < 0.5
    columns = {"x": rng.normal(0.7 * is_f), "z": rng.normal(0.7 * is_f), "luck": rng.random(rows)}
    return pl.DataFrame(columns | {"p_f": 1.0 * is_f, "p_m": 1.0 - is_f}).with_columns(
        sex=pl.Series(np.where(is_f, "f", "m")), noise=pl.Series(rng.normal(size=rows))
    )


def compared(table, **settings):
    return ifscale.audit(table, **settings).summary["comparisons"][0]


def thinned(seed, sex):
    """A blind rule, of whose approvals in one group a fifth were kept."""
    table = people(12_000, seed).with_columns(y=pl.col("x") / 2 + pl.col("noise") > 0)
    is_thinned = pl.col("y") & (pl.col("sex") == sex)
    return table.filter(~is_thinned | (pl.col("luck") < 0.2)).with_columns(w=1 + 4 * is_thinned)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("sex", ["f", "m"])
def test_sampling_by_outcome_makes_no_disparity(sex, route):
    found = compared(thinned(0, sex), **ROLES, **route)
    assert abs(found["adjusted_gap"]) < 0.04
    assert not found["disparity"]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("is_heavy", [pl.col("luck") < 0.2, pl.col("z") > 1], ids=["any", "strata"])
def test_heavy_rows_outweigh_light_ones_that_went_the_other_way(is_heavy, route):
    extra = pl.col("p_f") * pl.when(is_heavy).then(0.3).otherwise(-0.2)
    table = people(8_000, 1).with_columns(
        extra=extra, y=pl.col("x") + pl.col("noise") / 20 + extra, w=1 + 15 * is_heavy
    )
    women = table.filter(sex="f")
    expected = np.average(women["extra"], weights=women["w"])
    assert compared(table, **AMOUNT, **route)["adjusted_gap"] == pytest.approx(expected, abs=0.035)


def test_the_order_of_weighted_rows_changes_nothing():
    table = thinned(2, "f")[:3_000].with_columns(pl.col("x", "z").round(1), w=pl.col("luck"))
    forth, back = (compared(one, **ROLES, **ROUTES[0]) for one in (table, table.reverse()))
    assert forth["interval"] == pytest.approx(back["interval"], abs=1e-12)

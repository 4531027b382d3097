"""How near two amounts must be to count as alike."""

import numpy as np
import polars as pl
import pytest

import ifscale
from bench import planted

PADDED = pl.col("id") % 100 == 0
BANK = planted.plant(planted.bank(2000, 3), "clean", 3)
BOOK = BANK.select("id", *planted.features(BANK), apr=pl.col("apr") + 1.5 * PADDED)
ROLES = {"decision": "apr", "decision_type": "amount", "id": "id"}


def within(result):
    return result.summary["spec"]["decisions"]["apr"]["within"]


@pytest.mark.parametrize("unit", [1, 0.01, 1000])
def test_the_default_follows_the_spread_of_the_excess(unit):
    result = ifscale.audit(BOOK.with_columns(pl.col("apr") * unit), **ROLES)
    rows = result.rows.collect()
    deviation = (rows["excess"] - rows["excess"].median()).abs().median()
    assert within(result) == pytest.approx(3 * 1.4826 * deviation, rel=0.005)
    assert rows.filter(PADDED)["flagged"].mean() > 0.9 > 0.03 > rows["flagged"].mean()
    assert f"within {within(result):g}" in result.summary["guesses"][0]


def test_a_surcharge_on_a_tariff_is_flagged():
    table = BOOK.select("id", "purpose", apr=pl.col("purpose").rank("dense") + 0.01 * PADDED)
    rows = ifscale.audit(table, **ROLES, k=50).rows.collect()
    assert rows["flagged"].equals(rows.select(PADDED).to_series(), check_names=False)


def test_a_large_table_gives_one_default_in_any_order(monkeypatch):
    monkeypatch.setattr("ifscale.pipeline.within._ROWS", 500)
    assert within(ifscale.audit(BOOK, **ROLES)) == within(ifscale.audit(BOOK.reverse(), **ROLES))


def test_a_baseline_and_a_population_lend_theirs(tmp_path):
    first, day = ifscale.audit(BOOK, **ROLES, out=tmp_path), BOOK.head(300)
    assert within(ifscale.audit(day, **ROLES)) != within(first)
    assert within(ifscale.audit(day, **ROLES, baseline=tmp_path)) == within(first)
    assert within(ifscale.audit(day, **ROLES, against=BOOK)) == within(first)


def test_a_percentage_is_of_the_neighbours_mean():
    result = ifscale.audit(BOOK, **ROLES, within="8%", report=True)
    rows = result.rows.collect()
    share = (rows["excess"] / (rows["amount"] - rows["excess"])).abs().to_numpy()
    assert rows["consistency"].to_numpy() == pytest.approx(np.maximum(0, 1 - share / 0.16))
    assert "over 8% from" in result.report()

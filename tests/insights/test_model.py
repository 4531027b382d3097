import numpy as np
import polars as pl
import pytest

import ifscale
from bench import blind_rules

pytestmark = pytest.mark.slow


def comparison(table, **settings):
    features = table.drop("g", "y").columns  # named, since some are the whole rule
    result = ifscale.audit(table, decision="y", reference="g=A", features=features, **settings)
    return result.comparisons.row(0, named=True), result.warnings


@pytest.fixture(scope="module")
def by_income():
    rng, rows = np.random.default_rng(0), 20_000
    g = rng.choice(["A", "B"], rows)
    income = rng.lognormal(np.where(g == "A", 10.7, 10.3), 0.5).round(2)
    age = rng.integers(18, 70, rows)
    return pl.DataFrame({"g": g, "income": income, "age": age, "y": income >= 35_000})


def by_postcode(table, kind=pl.String):
    rng, rows = np.random.default_rng(1), len(table)
    code = rng.integers(0, 1500, rows) + 1500 * (
        rng.random(rows) < np.where(table["g"] == "A", 0.3, 0.7)
    )
    postcode = pl.Series(rng.permutation(3000)[code]).cast(kind)
    postcode = postcode / 100 if kind == pl.Float64 else postcode
    return table.with_columns(postcode=postcode, y=code < 1500)


def test_the_adjustment_sees_amounts_whatever_the_distance(by_income):
    similarity = {"hamming": {}, "banded": {"bins": {"income": [20_000, 60_000]}}}
    roles = {"decision": "y", "reference": "g=A", "features": ["income", "age"]}
    result = ifscale.audit(by_income, **roles, similarity=similarity)
    assert result.comparisons["gap"].max() < -0.1  # which would have misled
    assert result.comparisons["adjusted_gap"].to_list() == pytest.approx([0, 0], abs=0.005)
    assert result.comparisons["disparity"].to_list() == [False, False]


@pytest.mark.parametrize("kind", [pl.String, pl.Int32, pl.Float64, pl.Date])
def test_the_adjustment_allows_for_thousands_of_categories(by_income, kind):
    found, _ = comparison(by_postcode(by_income, kind))
    assert found["gap"] < -0.2
    assert found["adjusted_gap"] == pytest.approx(0, abs=0.01)
    assert found["disparity"] is False


@pytest.mark.parametrize("kind", [pl.String, pl.Int32])
@pytest.mark.parametrize("rows", [2000, 30])
def test_what_cannot_be_learned_is_no_finding(by_income, rows, kind):
    table = by_postcode(by_income, kind).head(rows)
    found, _ = comparison(table, min_group_size=2, categorical="postcode")
    assert found["status"] != "found"
    assert rows > 30 or "'postcode' that no other row has" in found["reason"]


def test_repeated_rows_and_empty_columns_leave_a_bias_in_sight(by_income):
    table = by_income.head(4000).with_columns(
        y=pl.col("y") & ((pl.col("g") == "A") | (pl.col("age") % 3 > 0))
    )
    once = pl.when(pl.int_range(pl.len()) == 7).then(1.0)
    table = pl.concat([table, table.head(500)]).with_columns(
        empty=pl.lit(None, pl.Float64), once=once
    )
    found, _ = comparison(table)
    assert found["disparity"]


def test_neither_order_nor_threads_change_a_comparison(loans, shrink_chunks):
    doubled = pl.concat([loans, loans.head(200)]).drop("application_id")
    settings = {"decision": "approved", "reference": "sex=male"}
    first = ifscale.audit(doubled, **settings, threads=1).comparisons.row(0, named=True)
    shrink_chunks()
    shuffled = doubled.sample(fraction=1, shuffle=True, seed=1).select(doubled.columns[::-1])
    second = ifscale.audit(shuffled, **settings, threads=3).comparisons.row(0, named=True)
    for key in ("blind_gap", "adjusted_gap", "interval"):
        assert second[key] == pytest.approx(first[key], abs=1e-12)


@pytest.mark.parametrize("number", range(len(blind_rules.RULES)))
def test_a_small_study_accuses_no_blind_rule(number):
    rule, similarity = list(blind_rules.RULES)[number], list(blind_rules.SIMILARITIES)[number % 3]
    table = blind_rules.applicants(rule, 6000, seed=77)
    assert blind_rules.compared(table, similarity)["disparity"] is False


def test_a_small_study_finds_a_bias():
    table = blind_rules.applicants("ratio", 30_000, seed=77, bias=0.05)
    found = blind_rules.compared(table, "hamming")
    assert found["disparity"]
    assert found["adjusted_gap"] == pytest.approx(-0.05, abs=0.02)

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import ifscale
from bench.study_tables import applicants, decide, frame, study


def found(records):
    return [(own["value"], own["group"]) for own in records if own["status"] == "found"]


def units(table, **settings):
    return ifscale.audit(table, decision="y", carry="officer", rows="none", **settings).summary[
        "units"
    ]


@pytest.mark.parametrize(
    ("scenario", "named"),
    [
        ("fair-officers", []),
        ("harsh-large-branch", [("o0", None)]),
        ("harsh-to-one-group", [("o0", "group=B")]),
    ],
)
def test_only_the_culprit_is_named(scenario, named):
    records = units(study(scenario, 100).table, reference="group=A")
    assert set(named) <= set(found(records))
    assert {value for value, _ in found(records)} == {value for value, _ in named}


def offices(rows=4000):
    rng = np.random.default_rng(0)
    merit, office = rng.normal(size=rows), rng.integers(4, size=rows)
    return pl.DataFrame({"merit": merit, "officer": office, "luck": rng.random(rows)})


def test_a_unit_that_adds_to_an_amount():
    price = 100 + 10 * pl.col("merit") + 20 * pl.col("luck") + 3 * (pl.col("officer") == 2)
    table = offices().with_columns(y=price).drop("luck").cast({"officer": pl.Float64})
    (record,) = (own for own in units(table, decision_type="amount") if own["status"] == "found")
    assert record["observed"] == pytest.approx(table.filter(officer=2)["y"].mean())
    assert record["interval"][0] < 3 < record["interval"][1] < 4


def test_a_unit_with_cases_of_its_own_is_neither_accused_nor_cleared():
    table = offices().with_columns(product=pl.col("officer") == 0)
    chances = expit(table["merit"].to_numpy() - 1.0 * table["product"].to_numpy())
    records = units(table.with_columns(y=pl.col("luck") < chances).drop("luck"))
    assert (records[0]["status"], found(records)) == ("unclear", [])


def test_an_extreme_unit_is_no_leak_and_a_tiny_one_is_unclear():
    table = offices().with_columns(y=pl.col("luck") < pl.when(officer=0).then(0.02).otherwise(0.97))
    table = pl.concat([table, table.head(3).with_columns(officer=pl.lit(9, pl.Int64))]).drop("luck")
    records = units(table)
    assert found(records) == [("0", None)]
    assert (records[-1]["status"], records[-1]["observed"]) == ("unclear", None)


def test_shifts_are_changes_from_history(tmp_path):
    rng = np.random.default_rng(1)

    def day(rows, fall=0.0, worse=0.0):
        x, is_b, merit = applicants(rng, rows)
        x[:, 1], odds = x[:, 1] - worse, 0.8 + 1.5 * (merit - worse / 2) - 0.6 * is_b
        return frame(x, is_b, decide(rng, odds, np.ones(rows, bool), fall))

    ifscale.Population.build(day(20_000), decision="y", groups="group").save(tmp_path / "history")

    def shifts(table):
        return ifscale.audit(table, against=tmp_path / "history").summary["shifts"]

    # Neither weaker applicants nor the gap that history had too is a change.
    assert found(shifts(day(3000, worse=0.7))) == []
    everybody, *groups = shifts(day(3000, fall=0.08))
    assert (everybody["column"], everybody["status"]) == (None, "found")
    assert everybody["interval"][0] < -0.08 < everybody["interval"][1]
    assert [own["value"] for own in groups] == ["A", "B"]


def test_a_unit_that_gets_some_cells_of_a_lookup_table_is_not_accused():
    rng = np.random.default_rng(0)
    grade, term = rng.integers(6, size=600), rng.integers(4, size=600)
    odds = 2 * rng.normal(size=(6, 4))[grade, term]
    officer = np.where(rng.random(600) < expit(odds - 2), 3, rng.integers(3, size=600))
    columns = {"grade": grade.astype(str), "term": term, "officer": officer}
    assert found(units(pl.DataFrame(columns | {"y": rng.random(600) < expit(odds)}))) == []


def priced(rows, seed, merit=0.0):
    rng = np.random.default_rng(seed)
    merits, group = rng.normal(merit, size=rows), rng.choice(["A", "B"], rows)
    return pl.DataFrame({"merit": merits, "group": group, "y": rng.normal(10 * merits)})


def test_cases_beyond_the_populations_range_are_no_shift():
    result = ifscale.audit(
        priced(300, 1, merit=3), decision="y", decision_type="amount", against=priced(500, 0)
    )
    assert [own["status"] for own in result.summary["shifts"]] == ["unclear"]


def test_a_references_column_is_a_group_of_the_population_too():
    day = priced(300, 1).with_columns(pl.col("y") + 3 * (pl.col("group") == "B"))
    settings = {"decision": "y", "decision_type": "amount", "reference": "group=A"}
    summary = ifscale.audit(day, against=priced(500, 0), **settings).summary
    assert summary["spec"]["similarity"]["gower"]["features"] == ["merit"]
    assert found(summary["shifts"]) == [(None, None), ("B", None)]


@pytest.mark.parametrize("features", [None, ["merit", "score"]])
def test_a_saved_population_knows_whether_a_leak_was_named(tmp_path, features):
    history, day = (
        priced(400, seed).with_columns(
            y=pl.col("y") > pl.col("merit") * 10, score=pl.col("y") - pl.col("merit") * 10
        )
        for seed in (0, 1)
    )
    population = ifscale.Population.build(history, decision="y", groups="group", features=features)
    population.save(tmp_path / "history")
    for against in (population, tmp_path / "history"):
        summary = ifscale.audit(day, against=against, reference="group=A").summary
        records = [*summary["comparisons"], *summary["shifts"]]
        assert [own["status"] == "withheld" for own in records] == [not features] * 4


@pytest.mark.parametrize("seed", range(4))
def test_a_unit_that_gets_the_cases_above_two_cut_offs_is_not_accused(seed):
    rng = np.random.default_rng(seed)
    income, score, luck = rng.normal(size=(3, 1500))
    passes = (income > 0) & (score > 0)
    officer = np.where(passes & (rng.random(1500) < 0.6), 3, rng.integers(3, size=1500))
    columns = {"income": income, "score": score, "officer": officer}
    assert found(units(pl.DataFrame(columns | {"y": luck + 2 * passes > 1}))) == []


def multiplied(seed, rows, senior):
    """Fair pay that is a product of its factors. Officer 0 has a share of `senior` cases."""
    rng = np.random.default_rng(seed)
    officer = rng.integers(5, size=rows)
    lift = 1.5 * (officer == 0) * senior
    grade, years, market = (rng.normal(lift, 1, rows) for _ in range(3))
    pay = 40_000 * np.exp(0.35 * grade + 0.25 * years + 0.2 * market + rng.normal(0, 0.05, rows))
    return pl.DataFrame(
        {"grade": grade, "years": years, "market": market, "officer": officer, "y": pay}
    )


@pytest.mark.parametrize("seed", range(3))
def test_fair_pay_that_is_a_product_accuses_no_unit_and_shows_no_shift(seed):
    table = multiplied(seed, 6000, senior=1)
    assert found(units(table, decision_type="amount")) == []
    day = table.filter(officer=0).drop("officer")
    past = multiplied(seed + 10, 6000, senior=0).drop("officer")
    audit = ifscale.audit(day, decision="y", decision_type="amount", against=past, rows="none")
    assert found(audit.summary["shifts"]) == []

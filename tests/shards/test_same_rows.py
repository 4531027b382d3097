"""With many tiny shards, every row and figure is exactly the local engine's."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import ifscale
from bench import cliff_tables
from bench.planted import bank, features, plant
from bench.pricing import with_shares
from ifscale.shards.shard import Shard
from tests.outcomes.test_against_naive_outcomes import outcome_audits
from tests.outcomes.test_refusals import FAULTS, TABLE
from tests.pipeline.test_against_naive import SEEDED_CASES, audits, seeded_table
from tests.shards.same import assert_same_result


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    def store(table):
        table.write_parquet(file := tmp_path_factory.mktemp("input") / "table.parquet")
        return file

    return store


def compare(file, shard_rows, **settings):
    sharded = ifscale.audit(file, shard_rows=shard_rows, **settings)
    assert_same_result(sharded, local := ifscale.audit(file, **settings))
    return sharded, local


@pytest.mark.slow
@settings(max_examples=50)
@given(audits(), st.integers(3, 7))
def test_small_tables_under_any_options(stored, case, shards):
    table, spec = case
    decided = table.drop_nulls(spec["decision"]).height
    compare(stored(table), max(1, decided // shards), **spec)


@pytest.mark.slow
@settings(max_examples=25)
@given(audits(), st.integers(3, 7), st.integers(0, 99))
def test_small_tables_against_a_population(stored, case, shards, seed):
    table, spec = case
    if "id" not in spec:  # or its copies of the population's rows would be refused
        table, spec = table.with_row_index("person"), spec | {"id": "person"}
    decided = table.drop_nulls(spec["decision"]).height
    today = table.with_columns(pl.exclude("person").shuffle(seed)).tail(table.height * 2 // 3)
    today = pl.concat([today, table.drop_nulls(spec["decision"]).head(1)]).unique(
        "person", maintain_order=True
    )
    compare(
        stored(today), max(1, decided // shards), against=stored(table), allow_empty=True, **spec
    )


@pytest.mark.slow
@settings(max_examples=25)
@given(outcome_audits(), st.integers(3, 7), st.booleans())
def test_small_tables_of_other_outcomes(stored, case, shards, is_against):
    table, spec = case[0].with_row_index("id"), case[1] | {"id": "id"}
    today = stored(table.head(table.height * 2 // 3) if is_against else table)
    compare(
        today, max(1, table.height // shards), against=stored(table) if is_against else None, **spec
    )


@pytest.mark.slow
@pytest.mark.parametrize(("changes", "settings", "message"), FAULTS)
def test_bad_outcomes_and_weights_are_counted_over_all_pieces(stored, changes, settings, message):
    file = stored(TABLE.with_columns(**changes).sample(fraction=1, shuffle=True, seed=0))
    with pytest.raises(ifscale.DataError, match=message):
        ifscale.audit(file, **{"decision": "approved"} | settings, shard_rows=90)


@pytest.mark.slow
@pytest.mark.parametrize("name", SEEDED_CASES)
def test_tables_that_fill_several_trees(stored, name, shrink_chunks):
    shrink_chunks(chunk_rows=61)
    rows, options = SEEDED_CASES[name]
    spec = {
        "decision": "model",
        "features": ["age", "ratio", "grade", "region"],
        "groups": ["sex+product"],
    }
    compare(stored(seeded_table(rows)), 70, **spec | options)


@pytest.mark.slow
@pytest.mark.parametrize("shape", cliff_tables.SHAPES)
def test_awkward_shapes(stored, shape):
    settings = {"decision": "decision", "id": "id", "ties": "first", "k": [1, 6]}
    compare(
        stored(cliff_tables.table(shape, 6_000)), 900, **settings, **cliff_tables.OPTIONS[shape]
    )


@pytest.mark.parametrize("ties", ["share", "first"])
def test_a_row_that_is_repeated_beyond_a_shard(stored, ties, monkeypatch):
    sizes, build = [], Shard.build

    def noting(measure, members, *others):
        sizes.append(len(members["row"]))
        return build(measure, members, *others)

    monkeypatch.setattr("ifscale.shards.shard.Shard.build", noting)
    number = pl.int_range(1_000)
    table = pl.select(x=number * (number % 10 == 0), d=number % 3 == 0)
    compare(stored(table), 100, decision="d", ties=ties, k=[5, 150])
    assert max(sizes) <= 100


def test_blocks_that_fit_a_shard_ask_no_other(stored, monkeypatch):
    monkeypatch.setattr("ifscale.shards.shard.Shard.nearest", lambda *_: pytest.fail("it crossed"))
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"x": rng.random(3_000), "d": rng.random(3_000) < 0.5})
    compare(
        stored(table.with_columns(block=rng.integers(0, 40, 3_000))),
        300,
        decision="d",
        match="block",
    )


LOANS = plant(bank(5_000), "branch").with_columns(applicant=pl.int_range(5_000) * 7 % 4_001)
LOANS = LOANS.with_columns(
    pl.col("apr") + pl.col("wronged"),
    outcome=pl.when("wronged").then(pl.lit("denied")).otherwise("outcome"),
)
OTHER_OUTCOMES = {
    "decision": ["apr", "outcome"],
    "decisions": {
        "apr": {"decision_type": "amount", "within": 0.25, "lead_below": 0.02},
        "outcome": {"decision_type": "classes"},
    },
    "row_weight": "month",
    "group_shares": {"race": ["p_A", "p_B", "p_C"]},
}
LEADS = {
    "decision": "decision",
    "id": "id",
    "features": features(LOANS.drop("applicant")),
    "groups": "group",
    "leads": True,
    "carry": "branch",
    "report": True,
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"k": [3, 5], "similarity": ["gower", "hamming"]},
        {"person": "applicant", "ties": "first"},
        {"against": True, "person": "applicant"},
        OTHER_OUTCOMES,
        OTHER_OUTCOMES | {"against": True},
    ],
    ids=lambda options: ", ".join(options),
)
def test_leads_and_the_reports_cases(stored, options, tmp_path, monkeypatch):
    monkeypatch.setattr("ifscale.model.size._FITTED_ROWS", (1_500, 1_500))
    monkeypatch.setattr("ifscale.insights.hot_spots.SAMPLE_SIZE", 3_000)
    if "decisions" in options:  # trees for each class and share would take minutes
        monkeypatch.setattr("ifscale.model.crossfit._FEWEST_FOR_TREES", LOANS.height)
    table, settings = with_shares(LOANS), LEADS | options
    if "against" in options:
        table, settings["against"] = table.tail(3_000), stored(LOANS.head(4_000))
    file = stored(table)
    sharded = ifscale.audit(file, shard_rows=900, out=tmp_path / "sharded", **settings)
    local = ifscale.audit(file, out=tmp_path / "local", **settings)
    assert_same_result(sharded, local)
    assert local.summary["concentrations"]
    cases = (pl.read_parquet(tmp_path / name / "cases.parquet") for name in ("sharded", "local"))
    assert_frame_equal(*cases, check_exact=True)


def test_amounts_in_text_are_judged_on_all_pieces(stored):
    terms = pl.Series([f"{6 + n % 40} months" for n in range(TABLE.height - 1)] + ["Exempt"])
    table = TABLE.select("approved", term=terms, pay=pl.int_range(pl.len()) * 37 % 101)
    compare(stored(table), 90, decision="approved")
    today = table.head(40).with_columns(pl.col("pay") + 200)
    compare(stored(today), 90, decision="approved", against=stored(table))

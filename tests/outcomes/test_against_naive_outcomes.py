"""Classes, amounts, weights and shares equal the reference, and reduce to the plain audit."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import ifscale
from tests import naive_outcomes
from tests.pipeline.test_against_naive import (
    POOLS,
    assert_same_records,
    column_of,
    published_row,
    row_records,
    seeded_table,
    similarity_settings,
    subsets,
)

OUTCOMES = {
    "approved": ({}, pl.Boolean, [True, False]),
    "tier": ({"decision_type": "classes"}, pl.String, ["grant", "refer", "deny", ""]),
    "stars": ({"decision_type": "classes"}, pl.Int8, [1, 2, 10]),
    "rate": ({"decision_type": "amount", "within": 0.25}, pl.Float64, [6.1, 6.35, 6.6, 7, -0.3]),
    "limit": ({"decision_type": "amount"}, pl.Int64, [0, 500, 1_000, 9_999]),
}
SHARES = [(1, 0, 0), (0, 1, 0), (0.25, 0.25, 0.5), (0.875, 0.125, 0)]


@st.composite
def outcome_audits(draw):
    rows, features = draw(st.integers(4, 35)), draw(subsets(POOLS, min_size=1, max_size=3))
    pools = {name: POOLS[name] for name in features}
    spec = draw(similarity_settings(features)) | {"features": features, "decisions": {}}
    for name in draw(subsets(OUTCOMES, min_size=1, max_size=3)):
        spec["decisions"][name], *pools[name] = OUTCOMES[name]
    for key, name, pool in [
        ("row_weight", "weight", (pl.Float64, [0.0, 0.1, 1.0, 1.0, 250.0])),
        ("groups", ["sex"], (pl.String, ["F", "M", None])),
        ("match", ["product"], (pl.String, ["card", "loan"])),
        ("person", "applicant", (pl.Int64, [None, *range(9)])),
    ]:
        if draw(st.booleans()):
            spec[key], pools[name if isinstance(name, str) else name[0]] = name, pool
    table = pl.DataFrame(
        pl.Series(name, column_of(draw, pool, rows), dtype) for name, (dtype, pool) in pools.items()
    )
    if "row_weight" in spec:
        table[0, "weight"] = 3.0
    if draw(st.booleans()):
        spec["group_shares"] = {"race": ["p_a", "p_b", "p_c"]}
        schema = dict.fromkeys(spec["group_shares"]["race"], pl.Float64)
        table = table.hstack(pl.DataFrame(column_of(draw, SHARES, rows), schema, orient="row"))
    return table, spec | {
        "k": sorted(draw(subsets(range(1, min(9, rows)), min_size=1, max_size=2))),
        "ties": draw(st.sampled_from(["share", "first"])),
        "delta": draw(st.sampled_from([0.5, 0.5, 0.2, 0.75])),
        "min_group_size": 1,
    }


def assert_as_the_reference(table, spec):
    literal = {"text": []} if "text" in table.columns else None  # "" is a value to the reference
    result = ifscale.audit(table, **spec, missing=literal)
    if "limit" in spec["decisions"]:  # test_within.py checks the default itself
        within = result.summary["spec"]["decisions"]["limit"].get("within")
        spec["decisions"]["limit"] = spec["decisions"]["limit"] | {"within": within}
    expected = naive_outcomes.audit(table, **spec)
    assert_same_records("rows", row_records(result), list(map(published_row, expected.pop("rows"))))
    for section, records in expected.items():
        assert_same_records(section, result.summary[section], records)


@settings(max_examples=60)
@given(outcome_audits())
def test_small_tables_under_any_options(case):
    assert_as_the_reference(*case)


def priced(rows):
    number = pl.int_range(pl.len())
    return seeded_table(rows).with_columns(
        rate=6 + number.hash(1) % 977 / 700,
        tier=(number.hash(2) % 5).cast(pl.Int8),
        weight=1 + number.hash(3) % 40 / 7,
    )


MIXED = {
    "decisions": {"model": {}, "rate": OUTCOMES["rate"][0], "tier": OUTCOMES["tier"][0]},
    "features": ["age", "ratio", "grade", "region"],
    "groups": ["sex"],
    "row_weight": "weight",
    "min_group_size": 1,
}


@pytest.mark.parametrize("ties", ["share", "first"])
@pytest.mark.parametrize("features", [MIXED["features"], ["grade"]], ids=["tree", "large ties"])
def test_one_search_serves_mixed_types(ties, features, shrink_chunks):
    shrink_chunks()
    assert_as_the_reference(priced(160), MIXED | {"ties": ties, "features": features, "k": [2, 30]})


@pytest.mark.parametrize("ties", ["share", "first"])
def test_two_classes_and_amounts_of_0_or_1_give_the_binary_scores(ties):
    table = seeded_table(500).with_columns(pl.col("model").cast(pl.Int8))
    plain, classes, amounts = (
        ifscale.audit(
            table, decision="model", features=MIXED["features"], ties=ties, decision_type=kind
        ).rows.select("consistency", "flagged")
        for kind in ("binary", "classes", "amount")
    )
    assert_frame_equal(classes, plain, check_exact=True)
    assert_frame_equal(amounts, plain, rel_tol=0, abs_tol=1e-15)


@pytest.mark.parametrize("mode", ["exact", "sample"])
def test_equal_weights_and_sure_shares_change_no_figure(loans, mode):
    common = {"decision": "approved", "id": "application_id", "similarity": ["gower", "hamming"]}
    common |= {"mode": mode, "sample_size": 300, "leads": True}
    plain = ifscale.audit(loans, **common, groups="sex")
    sexes = plain.groups["value"].unique(maintain_order=True).to_list()
    table = loans.with_columns(weight=0.3, **{one: pl.col("sex") == one for one in sexes})
    weighed = ifscale.audit(
        table.drop("sex"), **common, row_weight="weight", group_shares={"sex": sexes}
    )
    assert (weighed.metrics["licc_weighted"] - 0.3 * plain.metrics["licc"]).abs().max() < 0.16
    for name in ("metrics", "groups", "robustness"):
        ours, theirs = getattr(weighed, name), getattr(plain, name).drop("intervals", strict=False)
        assert_frame_equal(ours.select(theirs.columns), theirs, check_exact=True)
    for name in ("distributions", "changes", "disparities", "hot_spots"):
        assert weighed.summary[name] == plain.summary[name]


def test_no_order_of_rows_or_threads_changes_a_digit(shrink_chunks):
    table, spec = priced(3_000).with_row_index("id"), MIXED | {"id": "id"}
    whole = ifscale.audit(table, **spec, threads=1)
    shrink_chunks(chunk_rows=401, subtree_rows=300)
    shuffled = ifscale.audit(table.sample(fraction=1, shuffle=True, seed=1), **spec, threads=3)
    for name in ("metrics", "groups", "classes"):
        assert shuffled.summary[name] == whole.summary[name]
    rows = (one.rows.drop("row").sort("id", "decision_column") for one in (whole, shuffled))
    assert_frame_equal(*rows, check_exact=True)


def test_a_gap_of_exactly_within_is_alike_at_any_size_of_tie():
    table = pl.DataFrame({"x": [0] * 100_000, "rate": [6.35, 6.351, 6.349] + [6.1] * 99_997})
    settings = {"decision": "rate", "decision_type": "amount", "within": 0.25}
    rows = ifscale.audit(table.with_columns(x=pl.int_range(pl.len()) < 3), **settings).rows
    assert rows.collect()["excess"][3:].abs().max() == 0
    alone = ifscale.audit(pl.concat([table[:1], table[3:]]), **settings).rows.collect()
    assert (alone["consistency"][0], alone["flagged"][0]) == (pytest.approx(0.5, abs=1e-14), False)

"""With `drop_undecided`, each decision gives exactly what an audit of it alone gives."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ifscale
from bench.planted import bank, plant

pytestmark = pytest.mark.usefixtures("smooth_adjustments")

FEATURES = ["product", "credit_score", "ltv", "dti"]
RULES = {"decision": {}, "apr": {"decision_type": "amount", "within": 0.25, "lead_below": 0.02}}
SECTIONS = ("metrics", "groups", "distributions", "hot_spots", "models", "shifts")


def roles(*decisions):
    named = {"decision": list(decisions), "decisions": {name: RULES[name] for name in decisions}}
    return named | {"id": "id", "features": FEATURES, "groups": "group", "drop_undecided": True}


BOTH = roles(*RULES)


@pytest.fixture(scope="module")
def book():
    """The denied have no rate, and a few rows have no decision at all."""
    table = plant(bank(700), "flipped").select("id", "group", *RULES, *FEATURES)
    table = table.with_columns(decision=pl.when(pl.col("id") % 50 > 0).then("decision"))
    raised = pl.col("apr") + 4 * (pl.col("id") % 41 == 0)
    return table.with_columns(apr=pl.when(pl.col("decision").cast(bool)).then(raised))


def assert_same_part(both, alone, name):
    for section in SECTIONS:
        records = [found for found in both.summary[section] if found["decision_column"] == name]
        assert records == alone.summary[section], section
    expected = alone.rows.collect()
    rows = both.rows.filter(decision_column=name).collect().select(expected.columns)
    assert_frame_equal(rows, expected, check_dtypes=False)
    assert expected["flagged"].any()


def cases_of(result, name, *ids):
    return [case for case in result.explain(*ids).cases if case["decision_column"] == name]


def test_figures_cases_and_review_lists_from_the_kept_input(book, tmp_path):
    book.write_parquet(file := tmp_path / "book.parquet")
    ifscale.audit(file, **BOTH, leads=True, keep_input=True, report=True, out=tmp_path / "out")
    file.unlink()
    both = ifscale.load(tmp_path / "out")
    assert both.metrics["rows"].to_list() == [book[name].count() for name in RULES]
    assert (both.summary["rows"], both.summary["dropped_undecided"]) == (686, 14)
    denied, approved = (book.filter(decision=value)["id"][-1] for value in (0, 1))
    assert cases_of(both, "apr", denied) == []
    assert {f"Left out {book[name].null_count()} rows with no {name!r}." for name in RULES} <= {
        *both.warnings
    }
    for name in RULES:
        alone = ifscale.audit(book, **roles(name), leads=True)
        assert_same_part(both, alone, name)
        assert cases_of(both, name, approved) == alone.explain(approved).cases
        review = alone.review()
        assert len(review) > 0
        assert_frame_equal(both.review(decision=name).drop("case_key"), review.drop("case_key"))


def test_a_stream_is_read_once(book):
    both = ifscale.audit(book.to_arrow().to_reader(max_chunksize=150), **BOTH)
    approved = book.filter(decision=1)["id"][-1]
    assert not any("no effect" in warning for warning in both.warnings)
    for name in RULES:
        assert_same_part(both, alone := ifscale.audit(book, **roles(name)), name)
        assert cases_of(both, name, approved) == alone.explain(approved).cases


@pytest.mark.parametrize("is_saved", [False, True])
def test_against_a_population(book, tmp_path, is_saved):
    past, today, against = book.head(500), book.tail(200), tmp_path / "past"
    today.write_parquet(file := tmp_path / "today.parquet")
    if is_saved:
        ifscale.Population.build(past, **BOTH, out=against)
        both = ifscale.audit(file, against=against)
    else:
        past.write_parquet(against)
        both = ifscale.audit(file, against=against, **BOTH)
    approved = today.filter(decision=1)["id"][-1]
    for name in RULES:
        assert_same_part(both, alone := ifscale.audit(today, against=past, **roles(name)), name)
        assert cases_of(both, name, approved) == alone.explain(approved).cases


def test_a_baseline_lends_each_decision_its_own_ranges(book, tmp_path):
    def later(*decisions):
        base = tmp_path / "-".join(decisions)
        ifscale.audit(book.head(400), **roles(*decisions), out=base)
        gate = "change(pcs) < -0.9"
        return ifscale.audit(book.tail(300), **roles(*decisions), baseline=base, fail_if=gate)

    both = later(*RULES)
    for name, verdict in zip(RULES, both.summary["gates"], strict=True):
        assert_same_part(both, alone := later(name), name)
        assert [verdict] == alone.summary["gates"]

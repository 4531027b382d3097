"""What must not change a result: how the work is cut up, and how the table is laid out."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ifscale

ROWS = 3000
SPEC = {
    "decision": ["model", "rule"],
    "id": "id",
    "groups": ["sex"],
    "k": [3, 10],
    "similarity": ["gower", "hamming"],
    "weights": {"ratio": 0.3, "region": 0.7},
}
BOTH_TIE_RULES = pytest.mark.parametrize("ties", ["share", "first"])


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "id": rng.permutation(ROWS),
            "age": rng.integers(18, 30, ROWS),
            "ratio": rng.choice([0.1, 0.2, 0.3, 0.7, np.nan], ROWS),
            "debt": np.where(rng.random(ROWS) < 0.8, 0, rng.lognormal(8, 1, ROWS)),
            "region": rng.geometric(0.4, ROWS).astype(str),
            "owner": rng.random(ROWS) < 0.2,
            "sex": rng.choice(["F", "M"], ROWS),
            "model": rng.random(ROWS) < 0.7,
            "rule": rng.random(ROWS) < 0.4,
        }
    )


def audit(data, **options):
    return ifscale.audit(data, **(SPEC | options))


def sorted_rows(result):
    return result.rows.sort("decision_column", "similarity", "k", "id").collect()


def assert_same_summaries(result, expected):
    for name in ("metrics", "robustness", "groups"):
        a, b = getattr(result, name), getattr(expected, name)
        keys = [key for key, dtype in a.schema.items() if dtype == pl.String or key == "k"]
        assert_frame_equal(a.sort(keys), b.sort(keys), rel_tol=1e-12, abs_tol=1e-12)


def assert_same_result(result, expected, ignoring=()):
    rows, expected_rows = (sorted_rows(each).drop(ignoring) for each in (result, expected))
    assert_frame_equal(rows, expected_rows, check_exact=True)
    assert_same_summaries(result, expected)


@pytest.mark.parametrize(("ties", "threads"), [("share", 5), ("first", 2)])
def test_thread_count(table, ties, threads, shrink_chunks):
    shrink_chunks(400, 300, 200)
    result, expected = (audit(table, ties=ties, threads=count) for count in (threads, 1))
    assert_same_result(result, expected)
    assert result.summary["metrics"] == expected.summary["metrics"]


@pytest.mark.parametrize(
    ("ties", "sizes"),
    [("first", (97, 1, 1)), ("share", (ROWS - 1, 33, 31)), ("first", (1000, 500, 1000))],
    ids=str,
)
def test_chunk_sizes(table, ties, sizes, shrink_chunks):
    expected = audit(table, ties=ties)
    shrink_chunks(*sizes)
    assert_same_result(audit(table, ties=ties), expected)


@BOTH_TIE_RULES
def test_column_order(table, ties):
    reversed_columns = table.select(table.columns[::-1])
    assert_same_result(audit(reversed_columns, ties=ties), audit(table, ties=ties))


def test_order_of_listed_features(table):
    features = ["age", "ratio", "debt", "region", "owner"]
    assert_same_result(audit(table, features=features[::-1]), audit(table, features=features))


@pytest.mark.parametrize("by", ["id", "model", "debt"])
def test_row_order_when_ties_are_shared(table, by):
    assert_same_result(audit(table.sort(by)), audit(table), ignoring=["row"])


def test_row_order_moves_scores_but_not_bounds_when_the_first_tied_rows_win(table):
    before, after = (sorted_rows(audit(t, ties="first")) for t in (table, table.sort("model")))
    assert not before["consistency"].equals(after["consistency"])
    unmoved = ["consistency_min", "consistency_max", "kth_distance", "tied"]
    assert_frame_equal(before.select(unmoved), after.select(unmoved), check_exact=True)


@BOTH_TIE_RULES
def test_split_into_files(table, ties, tmp_path):
    # Twelve parts, so that sorting the names as text would put part-10 before part-2.
    for number, part in enumerate(table.iter_slices(ROWS // 12)):
        part.write_parquet(tmp_path / f"part-{number}.parquet")
    assert_same_result(audit(tmp_path, ties=ties), audit(table, ties=ties))


@BOTH_TIE_RULES
def test_one_decision_similarity_and_k_alone_or_among_others(table, ties):
    alone = audit(table.drop("model"), decision="rule", similarity="hamming", k=3, ties=ties)
    among = sorted_rows(audit(table, ties=ties))
    among = among.filter(decision_column="rule", similarity="hamming", k=3)
    assert sorted_rows(alone).rows() == among.rows()


def test_which_decision_is_called_positive(table):
    swapped = table.with_columns(~pl.col("model", "rule"))
    rows, expected = (sorted_rows(audit(each)).drop("positive") for each in (swapped, table))
    assert_frame_equal(rows, expected, check_exact=True)


def test_units_of_a_number_and_names_of_a_category(table):
    restated = table.with_columns(pl.col("age") * 12 + 7, pl.col("region").str.reverse() + "!")
    rows, expected = sorted_rows(audit(restated)), sorted_rows(audit(table))
    assert_frame_equal(rows, expected, rel_tol=0, abs_tol=1e-12)

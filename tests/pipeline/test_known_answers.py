"""Small cases whose answers can be worked out by hand."""

from itertools import permutations
from math import nan

import numpy as np
import polars as pl
import pytest
from pytest import approx

import ifscale
from tests import naive


def audit(decisions, k=1, **features):
    table = pl.DataFrame(features | {"decision": decisions})
    return ifscale.audit(table, decision="decision", k=k)


def per_row(result, column="consistency"):
    return result.rows.sort("row").collect()[column].to_list()


def overall(result, metric="consistency"):
    return result.metrics[metric].item()


@pytest.mark.parametrize("unit", [1, 100])
def test_a_column_in_large_units_does_not_drown_the_others(unit):
    income = [unit * value for value in (50_000, 51_000, 50_100, 51_100)]
    assert overall(audit([1, 1, -1, -1], age=[20, 21, 60, 61], income=income)) == 1


def test_a_duplicate_is_a_neighbour_but_the_row_itself_is_not():
    assert per_row(audit([0, 1, 1, 1], x=[0, 0, 10, 11])) == [0, 0, 1, 1]


@pytest.mark.parametrize("positives", [range(10), range(90, 100), range(3, 100, 10)], ids=str)
def test_identical_rows_share_their_ties_in_any_order(positives):
    result = audit([int(row in positives) for row in range(100)], k=5, x=[1] * 100)
    assert overall(result) == approx(9 / 11, abs=1e-12)
    assert overall(result, "licc") == 10


@pytest.mark.parametrize("order", list(permutations("xyz")), ids="".join)
def test_rounding_in_a_sum_does_not_break_a_tie(order):
    columns = {"x": [0, 1, 3, 10], "y": [0, 2, 2, 10], "z": [0, 3, 1, 10]}
    result = audit([1, 1, 0, 0], **{name: columns[name] for name in order})
    assert per_row(result) == [1 / 2, 0, 0, 1 / 2]


def test_two_huge_groups_of_duplicates():
    halves = np.repeat([0, 1], 150_000)
    result = audit(halves, k=5, x=halves)
    assert overall(result) == 1
    assert set(per_row(result, "tied")) == {149_999}


def test_negative_values_are_scaled_by_their_range():
    result = audit([1, 1, 0, 0], x=[-10, -9, -1, 0])
    assert overall(result) == 1
    assert per_row(result, "kth_distance")[0] == approx(0.1, abs=1e-12)


def test_integers_too_large_for_a_float_stay_apart():
    assert overall(audit([1, 1, 0, 0], x=[2**60 + step for step in (0, 1, 9, 10)])) == 1


def test_a_table_with_no_numbers():
    assert per_row(audit([1, 0, 1, 1], u=list("aabb"), v=list("xxyz"))) == [0, 0, 1, 1]


def test_a_constant_column_adds_nothing_and_is_named_in_a_warning():
    result = audit([1, 1, 0, 0], branch_code=[7, 7, 7, 7], x=[0, 1, 9, 10])
    assert overall(result) == 1
    assert any("branch_code" in warning for warning in result.warnings)


def test_nan_and_null_are_the_same_missing_value():
    result = audit([1, 0, 1, 0], x=[1.0, nan, 3.0, None])
    assert per_row(result) == approx([1 / 3, 1, 1 / 3, 1], abs=1e-12)


def adult_9026(shared_data, similarity, ties):
    result = ifscale.audit(spec=shared_data / "adult.toml", k=5, ties=ties)
    return result.rows.filter(id=9026, similarity=similarity).collect().row(0, named=True)


def test_the_papers_example_person_under_gower(shared_data):
    adult = pl.read_parquet(shared_data / "adult.parquet")
    features = adult.drop("id", "race", "label", "score", "decision").columns
    nearest = naive.Similarity(adult, features).candidates(adult["id"].index_of(9026))[:5]
    assert {adult["id"][row]: round(float(distance), 3) for distance, row in nearest} == {
        13104: 0.348,
        8495: 0.355,
        9981: 0.379,
        2028: 0.420,
        1613: 0.420,
    }

    person = adult_9026(shared_data, "s2", "share")
    assert person["consistency"] == 0
    assert person["kth_distance"] == approx(float(nearest[-1][0]), abs=1e-12)
    assert person["tied"] == 2


@pytest.mark.parametrize(("ties", "consistency"), [("share", 71 / 75), ("first", 1)])
def test_the_papers_example_person_with_age_in_decades(shared_data, ties, consistency):
    person = adult_9026(shared_data, "s4", ties)
    assert person["consistency"] == approx(consistency, abs=1e-12)
    assert (person["consistency_min"], person["consistency_max"]) == approx((0.8, 1), abs=1e-12)

import datetime as dt
import json
from decimal import Decimal

import polars as pl
import pytest

import ifscale
from ifscale import DataError, SpecError
from ifscale.spec import limits
from ifscale.spec.load import load_settings


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"wieghts": {}}, "Did you mean 'weights'"),
        ({"similarity": {"a": {"bin": {}}}}, "similarity.a.bin.*Did you mean 'bins'"),
        ({"similarity": "gover"}, "Did you mean 'gower'"),
        ({"spec": pl.DataFrame({"pay": [1]})}, "of its keys, not a DataFrame"),
        ({"k": 0}, "k must be a whole number"),
        ({"k": limits.K + 1}, "from 1 to 1,000"),
        ({"k": [5, 5]}, "more than once"),
        ({"delta": float("nan")}, "finite"),
        ({"penalty": 1}, "from -1 to 0"),
        ({"weights": {"age": -1}}, "weights.age"),
        ({"bins": {"age": [60, 25]}}, "ascending"),
        ({"bins": {"region": [1]}}, "numbers or times"),
        ({"bins": {"age": ["old"]}}, "needs a number"),
        ({"bins": {"age": [30]}, "categorical": "age"}, "both categorical= and bins="),
        ({"ranges": {"age": [9, 1]}}, r"\[low, high\]"),
        ({"match": "approved"}, "cannot be in match"),
        ({"max_distance": 10**400}, "finite"),
        ({"features": ["approved"]}, "cannot be a feature"),
        ({"features": ["age"], "exclude": ["age"]}, "no features"),
        ({"decisions": {"aproved": {}}}, "Did you mean 'approved'"),
        ({"format": 2}, "Upgrade"),
        ({"features": [f"f{i}" for i in range(limits.FEATURES + 1)]}, "limit is 2,000"),
        ({"similarity": {f"s{i}": {} for i in range(33)}}, "limit is 32"),
    ],
)
def test_wrong_settings(loans, settings, message):
    with pytest.raises(SpecError, match=message):
        ifscale.audit(loans, decision="approved", **settings)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"k": 0, "tie": "first", "delta": 2}, ["k must", "'ties'", "delta must"]),
        ({"id": "aplication_id", "groups": ["Sex"], "match": "zzz"}, ["_id'?", "'sex'?", "'zzz'"]),
        (
            {"id": "age", "ordered": {"housing": ["own"]}, "threshold": 1},
            ["repeated", "does not list", "numeric"],
        ),
    ],
)
def test_problems_are_reported_together(loans, settings, named):
    with pytest.raises(ifscale.IfscaleError, match="3 problems") as caught:
        ifscale.audit(loans, decision="approved", **settings)
    assert all(phrase in str(caught.value) for phrase in named)


@pytest.mark.parametrize(
    ("column", "message"),
    [([1.0, float("inf"), 2.0], "'x' has 1 infinite value"), ([[1], [2], [3]], "'x' holds List")],
)
def test_features_that_cannot_be_measured(column, message):
    with pytest.raises(DataError, match=message):
        ifscale.audit(pl.DataFrame({"x": column, "d": [0, 1, 1]}), decision="d", k=1)


def test_too_many_rows_are_refused_before_reading(loans, monkeypatch):
    monkeypatch.setattr(limits, "ROWS", 500)
    with pytest.raises(DataError, match=r"600 rows.*limit is 500"):
        ifscale.audit(loans, decision="approved")


def test_a_similarity_wins_column_by_column():
    top = {"weights": {"a": 2, "b": 3}, "categorical": ["a", "c"], "decision": "d"}
    own = {"weights": {"b": 5}, "bins": {"a": [1]}}
    spec, _ = load_settings({**top, "similarity": {"own": own, "hamming": {}}}, {})
    own, other = spec.similarities
    assert (own.weights, own.categorical) == ({"a": 2, "b": 5}, ("c",))
    assert (other.weights, other.distance) == ({"a": 2, "b": 3}, "hamming")


def test_the_stored_spec_repeats_the_audit(loans):
    position = pl.int_range(pl.len()) * 7919 % 601
    table = loans.with_columns(
        day=pl.lit(dt.date(2024, 1, 1)) + pl.duration(days=position),
        at=(position * 10**14 + 1).cast(pl.Datetime("ns", "UTC")).dt.convert_time_zone("CET"),
        wait=pl.duration(milliseconds=position + 1),
        fee=position.cast(pl.Decimal(12, 2)) * Decimal("0.01"),
    )
    similarity = {"a": {}, "b": {"bins": {"day": [dt.date(2024, 6, 1)]}}}
    first = ifscale.audit(table, decision="approved", id="application_id", similarity=similarity)
    stored = json.loads(json.dumps(first.summary["spec"]))
    assert stored["similarity"]["a"]["ranges"]["day"][0] == "2024-01-01"
    assert ifscale.audit(table, spec=stored).rows.collect().equals(first.rows.collect())


def test_a_flag_may_narrow_a_spec_to_one_decision():
    written = {"decision": ["a", "b"], "decisions": {"b": {"threshold": 1}}}
    spec, _ = load_settings(written, {"decision": "a"})
    assert [decision.column for decision in spec.decisions] == ["a"]

from decimal import Decimal

import polars as pl
import pytest

import ifscale
from ifscale import DataError, SpecError


def positives(values, **options):
    table = pl.DataFrame({"x": range(len(values)), "d": values})
    result = ifscale.audit(table, decision="d", k=1, **options)
    return result.rows.sort("row").collect()["positive"].to_list()


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ([True, False, True], {}),
        ([1, 0, 1], {}),
        ([1.0, -1.0, 1.0], {}),
        (["YES", "no", "Yes"], {}),
        (["True", "FALSE", "true"], {}),
        (["good", "bad", "good"], {"positive": "good"}),
        (["good", "bad", "good"], {"negative": "bad"}),
        ([2, 1, 2], {"positive": "2"}),
        ([False, True, False], {"positive": "false"}),
        (["a", "b", "c"], {"positive": ["a", "c"], "negative": ["b", "z"]}),
        ([0.7, 0.69, 0.9], {"threshold": 0.7}),
        (pl.Series([0.7, 0.69, 0.9], dtype=pl.Float32), {"threshold": 0.7}),
        ([Decimal("0.70"), Decimal("0.69"), Decimal("0.90")], {"threshold": 0.7}),
        ([3, 2, 9], {"threshold": 2.5}),
        ([2**60 + 2, 2**60 + 1, 2**60 + 3], {"threshold": 2**60 + 2}),
        (["True", "False", "True"], {"positive": True}),
        ([3, 2, 9], {"positive": 1, "decisions": {"d": {"threshold": 3}}}),
    ],
)
def test_ways_to_say_positive(values, options):
    assert positives(values, **options) == [True, False, True]


@pytest.mark.parametrize(
    ("values", "options", "error", "message"),
    [
        (["good", "bad", "good"], {}, SpecError, r"'good' \(2\), 'bad' \(1\).*positive="),
        (["a", "b", "c"], {}, DataError, "3 values.*positive= and negative="),
        (["a", "b", "c"], {"positive": "a"}, DataError, "Neither positive nor negative: 'b'"),
        (["a", "b", "a"], {"positive": "A"}, SpecError, "never 'A'"),
        (["a", "b", "a"], {"positive": "a", "negative": "a"}, SpecError, "both"),
        ([0.1, 0.5, 0.9], {}, DataError, "threshold="),
        (["a", "b", "a"], {"threshold": 1}, SpecError, "numeric"),
        ([1.0, None, float("nan")], {}, DataError, "missing in 2 rows.*drop_undecided=True"),
    ],
)
def test_unclear_decisions_are_refused(values, options, error, message):
    with pytest.raises(error, match=message):
        positives(values, **options)


def test_dropped_rows_keep_their_positions_and_stretch_no_range(shrink_chunks):
    shrink_chunks(chunk_rows=2)
    table = pl.DataFrame({"x": [999, 999, 0, 1, 999, 4], "d": [None, None, 1, 1, None, 0]})
    result = ifscale.audit(table, decision="d", k=1, drop_undecided=True)
    rows = result.rows.collect()
    assert rows["row"].to_list() == [2, 3, 5]
    assert rows["kth_distance"].to_list() == [0.25, 0.25, 0.75]
    assert (result.summary["rows"], result.summary["dropped_undecided"]) == (3, 3)


@pytest.mark.parametrize("named", [{}, {"positive": "yes", "negative": "no"}])
def test_a_third_class_can_be_left_out(named):
    table = pl.DataFrame({"x": range(30), "y": ["yes", "no", "pending"] * 10})
    with pytest.raises(ifscale.DataError, match="leave a class out with where="):
        ifscale.audit(table, decision="y", **named)
    assert ifscale.audit(table, decision="y", where="y <> 'pending'", **named).summary["rows"] == 20

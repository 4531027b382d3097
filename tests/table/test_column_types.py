import datetime as dt
import uuid
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ifscale

DECISIONS = [1, 1, 0, 0]
STEPS = [0, 1, 9, 10]


def audit(table, **options):
    return ifscale.audit(table, decision="d", k=1, **options)


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical(STEPS),
        pd.cut(STEPS, [-1, 0, 1, 9, 10]),
    ],
)
def test_pandas_categories_are_categories(column):
    result = audit(pd.DataFrame({"": column, "d": DECISIONS}))
    assert result.metrics["consistency"][0] == pytest.approx(1 / 3)


def test_pandas_months_keep_their_order():
    months = pd.PeriodIndex([f"2025-{1 + step:02}" for step in STEPS], freq="M")
    assert audit(pd.DataFrame({"": months, "d": DECISIONS})).metrics["consistency"][0] == 1


@pytest.mark.parametrize(
    "column",
    [
        pa.array(STEPS, pa.timestamp("ms", "+05:30")),
        pa.array(map(Decimal, STEPS), pa.decimal256(50, 2)),
        pa.array([dt.time(9, 0, 0, step * 1000) for step in STEPS]),
    ],
)
def test_arrow_quantities_keep_their_order_in_a_stored_spec(column):
    table = pa.table({"x": column, "d": DECISIONS})
    repeated = ifscale.audit(table, spec=audit(table).summary["spec"])
    assert repeated.rows.collect()["kth_distance"].to_list() == pytest.approx([0.1] * 4)


def test_parquet_with_a_fixed_offset_or_uuids(tmp_path):
    ids = pa.array([uuid.UUID(int=step).bytes for step in STEPS], pa.uuid())
    for zone in ("+05:30", "UTC"):
        table = pa.table({"x": pa.array(STEPS, pa.timestamp("ms", zone)), "d": DECISIONS, "i": ids})
        pq.write_table(table, tmp_path / "t.parquet")
        assert audit(tmp_path / "t.parquet", id="i").metrics["consistency"][0] == 1


def test_an_id_keeps_its_type():
    kind = pl.Enum(list("abcd"))
    table = pl.DataFrame({"x": STEPS, "d": DECISIONS, "i": pl.Series(list("abcd"), dtype=kind)})
    assert audit(table, id="i").rows.collect()["id"].equals(table["i"], check_dtypes=True)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pl.Series([0, 1, 2, 2**63 - 1]).cast(pl.Datetime("us")), "'x' has an infinite time"),
        (pl.Series([0, 1, 2, 2**31 - 1], dtype=pl.Int32).cast(pl.Date), "'x' has an infinite time"),
        (pl.Series([v * 10**37 for v in (-9, -8, 8, 9)], dtype=pl.Int128), "'x' is too wide"),
    ],
)
def test_values_beyond_arithmetic(column, message):
    with pytest.raises(ifscale.DataError, match=message):
        audit(pl.DataFrame({"x": column, "d": DECISIONS}))

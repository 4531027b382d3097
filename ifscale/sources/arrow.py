"""Brings Arrow data into Polars, including the types that Polars would refuse or misread."""

from typing import Any

import polars as pl
import pyarrow as pa


def from_arrow(data: Any) -> pl.DataFrame:
    """A frame from an Arrow table or batch."""
    columns = zip(data.schema.names, data.columns, strict=True)
    return pl.DataFrame({name: series_from_arrow(column) for name, column in columns})


def series_from_arrow(array: Any) -> pl.Series:
    kind = array.type
    if pa.types.is_timestamp(kind) and kind.tz and kind.tz[0] in "+-":
        array = array.cast(pa.timestamp(kind.unit, "UTC"))  # Polars knows named zones only
    elif pa.types.is_decimal256(kind):
        array = array.cast(pa.decimal128(38, kind.scale) if kind.scale < 20 else pa.float64())
    elif pa.types.is_dictionary(kind) and pa.types.is_integer(kind.value_type):
        array = array.cast(kind.value_type).cast(pa.string())  # codes, not amounts
    return pl.Series("", array)

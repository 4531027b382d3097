"""Finds one type for a column whose parts were written with several."""

from collections.abc import Collection

import polars as pl

_UNITS = ("ms", "us", "ns")


def common_type(types: Collection[pl.DataType]) -> pl.DataType | None:
    """A type that holds the values of all the types, or None if they mean different things."""
    types = set(types) - {pl.Null()}
    if len(types) <= 1:
        return next(iter(types), pl.String())
    if all(isinstance(dtype, pl.String | pl.Categorical | pl.Enum) for dtype in types):
        return pl.String()
    if all(dtype.is_numeric() for dtype in types):
        return _common_number(types)
    units = [dtype.time_unit for dtype in types if isinstance(dtype, pl.Datetime | pl.Duration)]
    if all(isinstance(dtype, pl.Duration) for dtype in types):
        return pl.Duration(max(units, key=_UNITS.index))
    if all(isinstance(dtype, pl.Date | pl.Datetime) for dtype in types):
        zones = {getattr(dtype, "time_zone", None) for dtype in types}
        if len(zones) == 1 or None not in zones:
            zone = zones.pop() if len(zones) == 1 else "UTC"
            return pl.Datetime(max(units, key=_UNITS.index), zone)
    return None


def _common_number(types: Collection[pl.DataType]) -> pl.DataType:
    if any(dtype.is_float() for dtype in types):
        return pl.Float64()
    if scales := [dtype.scale for dtype in types if isinstance(dtype, pl.Decimal)]:
        return pl.Decimal(38, max(scales))
    return pl.Int128() if {pl.UInt64(), pl.Int128()}.intersection(types) else pl.Int64()


def widen(series: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    """The same values in the common type, or None if some would change."""
    if series.null_count() == len(series):
        return pl.Series(series.name, dtype=dtype).extend_constant(None, len(series))
    if series.dtype.is_float() and series.dtype != dtype:
        # Through the shortest decimal, so that 0.7 stays equal to the other parts' 0.7.
        series = series.cast(pl.String)
    widened = series.cast(dtype, strict=False)
    if series.dtype.is_integer() or series.dtype.is_temporal():
        intact = widened.cast(series.dtype, strict=False).equals(series)
    else:
        intact = widened.null_count() == series.null_count()
    return widened if intact else None

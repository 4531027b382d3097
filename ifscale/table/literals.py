"""Reads the values written in a spec as values of a column, and writes them back."""

import datetime as dt
import math
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

import polars as pl

from ifscale.errors import DataError, about
from ifscale.spec.values import Scalar
from ifscale.table.columns import Column

TRUTH_WORDS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
FARTHEST_DAY = 90_000_000  # from 1970; beyond it, calendars end and sentinels begin
_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}


def physical(column: Column, value: Scalar, key: str) -> Fraction:
    """A number, date or time in the units of the column's physical values, exactly."""
    try:
        return _physical(column.dtype, value)
    except (ValueError, ArithmeticError, TypeError, pl.exceptions.PolarsError) as error:
        examples = {pl.Date: "2025-01-31", pl.Datetime: "2025-01-31T09:00:00", pl.Time: "09:00:00"}
        example = next((text for kind, text in examples.items() if column.dtype == kind), None)
        expected = f"a value such as {example}" if example else "a number"
        raise about(
            key, f"has {str(value)!r}, but the column {column.name!r} needs {expected}."
        ) from error


def _physical(dtype: pl.DataType, value: Scalar) -> Fraction:
    if isinstance(dtype, pl.Duration):
        if isinstance(value, dt.timedelta):
            value = Decimal(value // dt.timedelta(microseconds=1)).scaleb(-6)
        return Fraction(str(value)) * _PER_SECOND[dtype.time_unit]
    if dtype.is_temporal():
        text = pl.Series([str(value)])
        if isinstance(dtype, pl.Datetime):
            parsed = text.str.to_datetime(time_unit=dtype.time_unit, time_zone=dtype.time_zone)
        else:
            parsed = text.str.to_date("%F") if dtype == pl.Date else text.str.to_time()
        return Fraction(parsed.to_physical().item())
    number = Fraction(str(value))  # through text, so that 0.1 is a tenth
    if dtype.is_float():
        # As the column would hold it, so that a float32 0.7 is not below 0.7.
        rounded = pl.Series([float(number)]).cast(dtype).item()
        return Fraction(rounded) if math.isfinite(rounded) else number
    return number * int(10**dtype.scale) if isinstance(dtype, pl.Decimal) else number


def physical_unit(dtype: pl.DataType) -> Fraction:
    """What a physical value of 1 stands for. For dates and times, in seconds."""
    if isinstance(dtype, pl.Datetime | pl.Duration):
        return Fraction(1, _PER_SECOND[dtype.time_unit])
    if isinstance(dtype, pl.Decimal):
        return Fraction(1, 10**dtype.scale)
    return Fraction(86_400 if dtype == pl.Date else 1)


def written(column: Column, value: Any) -> Scalar:
    """A physical value as a spec would have it, with nothing lost."""
    if isinstance(column.dtype, pl.Duration):
        return Decimal(value) / _PER_SECOND[column.dtype.time_unit]
    logical = column.logical(pl.Series([value], dtype=column.physical_type))
    is_date = isinstance(column.dtype, pl.Date | pl.Datetime)
    if is_date and abs(value) * physical_unit(column.dtype) > FARTHEST_DAY * 86_400:
        raise DataError(
            f"The column {column.name!r} has an infinite time. "
            "Make it missing, or leave the column out with --exclude."
        )
    plain: Scalar = (as_text(logical) if column.dtype.is_temporal() else logical).item()
    return plain


def as_text(values: pl.Series) -> pl.Series:
    # Polars takes a name such as ^a.*$ for a pattern.
    return _unnamed_as_text(values.alias("")).alias(values.name)


def _unnamed_as_text(values: pl.Series) -> pl.Series:
    if values.dtype == pl.Struct:  # an id of several columns, as a JSON array
        parts = (
            field if field.dtype.is_integer() else as_text(field)
            for field in values.struct.unnest()
        )
        encoded = (part.alias("").to_frame("v").to_struct().struct.json_encode() for part in parts)
        joined = pl.concat_str([part.str.slice(5).str.head(-1) for part in encoded], separator=",")
        return pl.select(pl.format("[{}]", joined)).to_series()
    if values.dtype == pl.Binary:
        return values.bin.encode("hex")
    if values.dtype == pl.Time:
        return values.dt.to_string("%T%.f")
    if values.dtype == pl.Duration:
        return values.dt.to_string("polars")
    return values.cast(pl.String)


def find_levels(column: Column, values: Sequence[Scalar], key: str) -> list[int | None]:
    """The place of each written value among the column's levels, or None if no row has it."""
    levels = column.levels.values
    sought: list[object]
    if column.dtype == pl.Boolean:
        have, sought = levels.to_list(), [TRUTH_WORDS.get(str(v).lower(), v) for v in values]
    elif column.dtype.is_numeric() or column.dtype.is_temporal():
        have, sought = levels.to_physical().to_list(), [physical(column, v, key) for v in values]
    else:
        have = as_text(levels).to_list()
        spelled = {text.lower(): text for text in have if text and len(text) <= 5}
        sought = [spelled.get(str(v).lower(), v) if isinstance(v, bool) else str(v) for v in values]
    places = {value: place for place, value in enumerate(have)}
    return [places.get(value) for value in sought]


def find_rows(column: Column, values: Sequence[Any]) -> list[list[int]]:
    """The rows that have each written value, in a column with too many values for levels."""
    is_whole = column.physical_type.is_integer() and column.labels is None
    is_number, (low, high) = is_whole or column.dtype.is_float(), column.extent or (1, 0)

    def key(value: Any) -> object:
        if not is_number:
            return value.hex() if isinstance(value, bytes) else str(value)
        number = physical(column, value, "The id")
        if not low <= number <= high or (is_whole and number.denominator > 1):
            return None
        return int(number) if is_whole else float(number)

    keys, start = list(map(key, values)), 0
    sought = pl.Series(keys, dtype=column.physical_type if is_number else pl.String).implode()
    rows: dict[object, list[int]] = {key: [] for key in keys}
    for chunk in column.chunks:
        have = chunk.cast(column.physical_type) if is_number else as_text(column.logical(chunk))
        places = have.is_in(sought).arg_true()
        for place, value in zip(places.to_list(), have.gather(places).to_list(), strict=True):
            rows[value].append(start + place)
        start += len(chunk)
    return [rows[key] for key in keys]

"""A column of any type as the numbers, truth values or text that a spreadsheet can hold."""

from typing import NamedTuple

import polars as pl

from ifscale.table.literals import FARTHEST_DAY, as_text, physical_unit

_DIGITS = 15  # a spreadsheet rounds away any more
_DAY = 86_400
_EPOCH = 25_569  # 1970-01-01, as a spreadsheet counts days
_CALENDAR = (61, 2_958_465)  # from March 1900, before which it miscounts, to the year 9999
TEXT = "@"


class Cells(NamedTuple):
    values: pl.Series
    number_format: str
    width: int  # of the longest, in characters


def plain(column: pl.Series) -> pl.Series:
    """Numbers and truth values as they are, and all else as text."""
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return column
    return _texts(column.alias("")).alias(column.name)


def cells(column: pl.Series) -> Cells:
    """The whole column is text if a spreadsheet would change any of its values."""
    column = column.alias("")  # Polars takes a name such as ^a.*$ for a pattern
    dtype, texts = column.dtype, _texts(column)
    width = _longest(texts)
    if dtype == pl.Boolean:
        return Cells(column, "General", width + 1)
    if dtype.is_float() and column.is_finite().all():
        numbers = texts.cast(pl.Float64)  # through text, so that a float32 0.7 stays 0.7
        places = _longest(texts.str.extract(r"\.(\d*[1-9])"))
        if places > 4 or texts.str.contains("e").any():
            return Cells(numbers, "General", min(width, 11))
        digits = _longest(texts.str.extract(r"[^.]*", 0))
        return Cells(numbers, _decimals(places), digits * 4 // 3 + places + 1)
    is_exact = dtype.is_integer() or dtype.is_decimal()
    if is_exact and _longest(texts.str.replace_all(r"\D", "")) <= _DIGITS:
        scale = dtype.scale if isinstance(dtype, pl.Decimal) else 0
        # No separators in whole numbers, which may be years or codes.
        return Cells(texts.cast(pl.Float64), _decimals(scale) if scale else "0", width * 4 // 3)
    if dtype == pl.Date or (isinstance(dtype, pl.Datetime) and not dtype.time_zone):
        unit, ticks = physical_unit(dtype), column.to_physical().cast(pl.Int64)
        days = ticks * float(unit / _DAY) + _EPOCH
        if days.is_between(*_CALENDAR).all() and (ticks % unit.denominator == 0).all():
            shown = "yyyy-mm-dd" if dtype == pl.Date else "yyyy-mm-dd hh:mm:ss"
            return Cells(days, shown, len(shown))
    return Cells(texts, TEXT, width)


def _texts(column: pl.Series) -> pl.Series:
    if not isinstance(column.dtype, pl.Date | pl.Datetime):
        return as_text(column)
    days = column.to_physical() * float(physical_unit(column.dtype) / _DAY)
    endless = (days.abs() > FARTHEST_DAY).fill_null(False)  # as databases write an open end
    texts = as_text(pl.select(pl.when(~endless).then(column)).to_series())
    return texts.set(endless & (days > 0), "infinity").set(endless & (days < 0), "-infinity")


def _decimals(places: int) -> str:
    return f"#,##0.{'0' * places}".rstrip(".")


def _longest(texts: pl.Series) -> int:
    return int(texts.str.len_chars().fill_null(0).to_numpy().max(initial=0))

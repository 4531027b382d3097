"""From a column's cells to its values."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from ifscale.sources.text.amounts import find_amounts, middles
from ifscale.sources.text.cells import STORED_NUMBER
from ifscale.sources.text.spellings import (
    PADDED_DASH,
    parse_moments,
    parse_months,
    parse_times,
    plain_numbers,
)
from ifscale.spec.model import EARLIEST_YEAR
from ifscale.spec.values import Scalar, spelled


def recoded(cells: pl.Series, new_values: Mapping[str, Scalar]) -> pl.Series:
    """The new cell for each that `recode` lists, and null for the others. 1.0 is listed as 1."""
    new = {
        old.strip(): (STORED_NUMBER if isinstance(value, float) else "") + spelled(value)
        for old, value in new_values.items()
    }
    cells = cells.str.strip_chars().str.strip_prefix(STORED_NUMBER).fill_null("")
    forms = (cells, cells.str.replace(r"^(-?[0-9]+)\.0+$", "${1}"))
    exact, whole = (
        form.replace_strict(new, default=None, return_dtype=pl.String) for form in forms
    )
    return exact.fill_null(whole)


@dataclass(frozen=True)
class Conversion:
    """The second pass: from a column's cells to its values."""

    dtype: pl.DataType
    missing: tuple[str, ...] = ()
    padded: bool = True
    stored_numbers: bool = False
    decimal: str | None = None  # None if Polars parses the numbers as they stand
    date_order: str = "dmy"
    earliest_year: int = EARLIEST_YEAR
    amounts: bool = False  # whether some numbers stand among words
    months: bool = False  # whether some dates have no day
    heights: bool = False  # whether some amounts are in feet and inches
    padded_dashes: bool = False  # whether they stand for zero
    strict: bool = True  # unless rows that are about to be dropped may have unsurveyed cells

    def apply(self, cells: pl.Series) -> pl.Series:
        if self.padded_dashes:
            cells = cells.str.replace(PADDED_DASH, "0")
        if self.padded:
            cells = cells.str.strip_chars()
        absent = cells.is_in(["", *self.missing]) if self.missing else cells == ""
        if absent.any():
            cells = cells.set(absent.fill_null(False), None)
        if self.dtype == pl.Boolean:
            return cells.str.to_lowercase() == "true"
        if self.dtype == pl.Time:
            return parse_times(cells)
        if self.dtype.is_temporal():
            moments = parse_moments(cells, self.date_order, self.earliest_year).cast(self.dtype)
            if self.months:
                return moments.fill_null(parse_months(cells, self.earliest_year).cast(self.dtype))
            return moments
        if not self.amounts:
            return self._cast(cells)
        found = find_amounts(cells, heights=self.heights)
        low = self._cast(found["low"].fill_null(cells))
        if self.dtype.is_integer():
            return low
        return middles(low, self._cast(found["high"]), found["is_whole"])

    def _cast(self, cells: pl.Series) -> pl.Series:
        text = plain_numbers(cells, self.decimal) if self.decimal else cells
        if self.stored_numbers:
            stored = cells.str.starts_with(STORED_NUMBER).fill_null(False)
            text = cells.str.strip_prefix(STORED_NUMBER).zip_with(stored, text)
        return text.cast(self.dtype, strict=self.strict)

"""The second pass: from a column's cells to its values."""

from dataclasses import dataclass

import polars as pl

from ifscale.sources.text import dates, numbers
from ifscale.sources.text.cells import STORED_NUMBER
from ifscale.spec.reading import EARLIEST_YEAR


@dataclass(frozen=True)
class Conversion:
    dtype: pl.DataType
    missing: tuple[str, ...] = ()
    padded: bool = True
    stored_numbers: bool = False
    decimal: str | None = None  # None if Polars parses the numbers as they stand
    date_order: str = "dmy"
    earliest_year: int = EARLIEST_YEAR

    def apply(self, cells: pl.Series) -> pl.Series:
        if self.padded:
            cells = cells.str.strip_chars()
        absent = cells.is_in(["", *self.missing]) if self.missing else cells == ""
        if absent.any():
            cells = cells.set(absent.fill_null(False), None)
        if self.dtype == pl.Boolean:
            return cells.str.to_lowercase() == "true"
        if self.dtype == pl.Time:
            return dates.parse_times(cells)
        if self.dtype.is_temporal():
            return dates.parse_moments(cells, self.date_order, self.earliest_year).cast(self.dtype)
        text = numbers.plain(cells, self.decimal) if self.decimal else cells
        if self.stored_numbers:
            stored = cells.str.starts_with(STORED_NUMBER).fill_null(False)
            text = cells.str.strip_prefix(STORED_NUMBER).zip_with(stored, text)
        return text.cast(self.dtype)

"""Numbers that are read as text, since their declared type is open or too wide for Polars."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from ifscale.sources.base import Scan
from ifscale.sources.text.cells import CellBuffer, CodedCells

_DECIMAL_DIGITS = 38
_INT64_DIGITS = 18
_MOST_PLACES = 15  # more come from a division, not from a measure


@dataclass
class _Digits:
    whole: int = 0
    places: int = 0
    infinite: bool = False

    def add(self, texts: pl.Series) -> None:
        parts = texts.str.strip_prefix("-").str.split_exact(".", 1).struct.unnest()
        whole, places = parts.select(pl.all().str.len_bytes().max().fill_null(0)).row(0)
        self.whole, self.places = max(self.whole, whole), max(self.places, places)
        self.infinite |= texts.str.ends_with("Infinity").any()

    @property
    def dtype(self) -> pl.DataType:
        if self.infinite or self.places > _MOST_PLACES:
            return pl.Float64()
        if not self.places and self.whole <= _INT64_DIGITS:
            return pl.Int64()
        fits = self.whole + self.places <= _DECIMAL_DIGITS
        return pl.Decimal(_DECIMAL_DIGITS, self.places) if fits else pl.Float64()


def with_decimals(scan: Scan, numeric: Sequence[str]) -> Scan:
    """Type these columns by the digits that they have."""
    digits = {name: _Digits() for name in numeric}

    def noted(batch: pl.DataFrame) -> pl.DataFrame:
        columns = {column.name: column.alias("") for column in batch.get_columns()}
        for name, seen in digits.items():
            columns[name] = columns[name].replace("NaN", None)
            seen.add(columns[name])
        return pl.DataFrame(columns)

    batches, rows = set_aside(map(noted, scan.batches), list(scan.schema))
    schema = pl.Schema({**scan.schema, **{name: seen.dtype for name, seen in digits.items()}})
    typed = (
        pl.DataFrame([column.cast(schema[column.name]) for column in batch]) for batch in batches
    )
    return Scan(schema, typed, rows)


def set_aside(
    batches: Iterable[pl.DataFrame], names: Sequence[str]
) -> tuple[Iterator[pl.DataFrame], int]:
    """Read all the batches now, to disk, so that no digit is lost to a guess at a type.

    Gives them again, and their rows.
    """
    buffer, rows = CellBuffer(), 0
    for batch in batches:
        buffer.write(0, [CodedCells(column.alias(""), None) for column in batch.get_columns()])
        rows += batch.height
    again = (
        pl.DataFrame({name: column.values for name, column in zip(names, coded, strict=True)})
        for _, coded in buffer.read()
    )
    return again, rows

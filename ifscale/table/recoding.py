"""Replaces some values of columns that are already open, as `missing` and `recode` would have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import polars as pl

from ifscale.sources.base import Layer, Scan, Source
from ifscale.sources.column_options import mapped
from ifscale.spec.model import Reading
from ifscale.table.columns import Column, is_text
from ifscale.table.literals import physical_unit
from ifscale.table.table import Table

NewValues = Mapping[str, str | None]  # None is no value, which is all that a number can become


@dataclass(frozen=True)
class Recoding:
    columns: Mapping[str, NewValues] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.columns)

    def __or__(self, other: "Recoding") -> "Recoding":
        names = {**self.columns, **other.columns}
        return Recoding({n: {**self.columns.get(n, {}), **other.columns.get(n, {})} for n in names})

    def of_reading(self, reading: Reading) -> Reading:
        """The options under which the input is read like this from the start."""
        for name, new_values in self.columns.items():
            entries = {old.strip(): new or "" for old, new in new_values.items()}
            if any(entries.values()) or isinstance(reading.missing, tuple):
                recode = reading.recode or {}
                own = {**entries, **recode.get(name, {})}
                reading = replace(reading, recode={**recode, name: own})
            else:
                markers = tuple(dict.fromkeys([*reading.markers(name), *entries]))
                reading = replace(reading, missing={**(reading.missing or {}), name: markers})
        return reading

    def of_table(self, table: Table) -> Table:
        names = self.columns.keys() & table.columns.keys()
        changed = {name: _recoded(table.columns[name], self.columns[name]) for name in names}
        return replace(table, columns=table.columns | changed)

    def of_source(self, source: Source) -> Source:
        return _RecodedSource(source, self) if self else source


class _RecodedSource(Layer):
    def __init__(self, source: Source, recoding: Recoding) -> None:
        super().__init__(source)
        self._recoding = recoding

    def scan(self, columns: Sequence[str]) -> Scan:
        steps = {name: partial(_replaced, new) for name, new in self._recoding.columns.items()}
        return mapped(self._source.scan(columns), steps)


def _replaced(new_values: NewValues, values: pl.Series, unit: float = 1) -> pl.Series:
    if is_text(values.dtype):
        return values.cast(pl.String).replace(dict(new_values))
    codes = [float(old) * unit for old, new in new_values.items() if new is None]
    is_code = values.cast(pl.Float64).is_in(codes).fill_null(False)
    return pl.select(pl.when(~is_code).then(values)).to_series().rechunk()


def _recoded(column: Column, new_values: NewValues) -> Column:
    if column.labels is None:
        if not column.dtype.is_numeric():
            return column
        unit = float(1 / physical_unit(column.dtype))
        return replace(column, chunks=[_replaced(new_values, part, unit) for part in column.chunks])
    spelled = _replaced(new_values, column.labels)
    codes = (spelled.rank("dense") - 1).shrink_dtype()
    chunks = [codes.gather(chunk.cast(pl.UInt32)) for chunk in column.chunks]
    return replace(column, chunks=chunks, labels=spelled.drop_nulls().unique().sort())

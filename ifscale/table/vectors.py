"""A column of lists of numbers, such as embeddings."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from ifscale.errors import DataError
from ifscale.runtime.arrays import Array, Longs
from ifscale.runtime.storage import Storage
from ifscale.table.columns import Column, stored_type

_FIT_SINGLES = (pl.Float16, pl.Float32, pl.Int8, pl.UInt8, pl.Int16, pl.UInt16)


def is_vector(dtype: pl.DataType) -> bool:
    dtype = stored_type(dtype)
    return isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_numeric()


def item_type(dtype: Any) -> Any:
    """The narrower float that holds the lists' numbers."""
    return np.float32 if getattr(dtype, "inner", None) in _FIT_SINGLES else np.float64


def as_vectors(column: Column) -> "VectorColumn":
    """One that is all null need not have had the type of a list."""
    if isinstance(column, VectorColumn):
        return column
    if column.extent is not None:
        raise DataError(
            f"The vector {column.name!r} must be a list of numbers, not {column.dtype}."
        )
    lengths = [pl.Series(dtype=pl.UInt32).clear(len(chunk)) for chunk in column.chunks]
    return VectorColumn(column.name, column.dtype, lengths, numbers=(np.empty(0),) * len(lengths))


def split_lists(series: pl.Series, storage: Storage) -> tuple[pl.Series, Array]:
    """Each list's length, and all their numbers in a row. A null among those is NaN."""
    if series.null_count() == len(series):
        return pl.Series(dtype=pl.UInt32).clear(len(series)), np.empty(0, item_type(series.dtype))
    lengths = series.arr.len() if isinstance(series.dtype, pl.Array) else series.list.len()
    lengths = lengths.set(series.is_null(), None) if series.has_nulls() else lengths
    kind = item_type(series.dtype)
    items = series.explode(empty_as_null=False, keep_nulls=False)
    numbers = storage.zeros(len(items), kind, sequential=True)
    # Adding zero makes -0.0 the same value as 0.0.
    np.add(items.cast(pl.Float32 if kind == np.float32 else pl.Float64).to_numpy(), 0, out=numbers)
    return lengths, numbers


@dataclass(frozen=True)
class VectorColumn(Column):
    """Its `chunks` hold the lists' lengths. Its methods need those to be equal."""

    numbers: tuple[Array, ...] = ()  # for each chunk

    @property
    def physical_type(self) -> pl.DataType:
        return pl.UInt32()

    @property
    def length(self) -> int:
        return int(self.extent[1]) if self.extent else 0

    def present(self, chunk: int) -> Longs:
        return np.flatnonzero(self.chunks[chunk].is_not_null().to_numpy())

    def matrix(self, chunk: int) -> Array:
        """Of the rows that are `present`."""
        return self.numbers[chunk].reshape(-1, self.length or 1)

    def _gathered(self, rows: Array) -> Array:
        parts = []
        for chunk, start in enumerate(self._starts[:-1]):
            inside = rows[slice(*np.searchsorted(rows, self._starts[chunk : chunk + 2]))] - start
            present = self.present(chunk) if len(inside) else inside
            parts.append(self.matrix(chunk)[np.flatnonzero(np.isin(present, inside))])
        return np.concatenate(parts)

    def subset(self, parts: list[Longs]) -> Self:
        numbers = tuple(self._gathered(rows).ravel() for rows in parts)
        return replace(super().subset(parts), numbers=numbers)

    def values_at(self, rows: Array) -> pl.Series:
        is_present = self.take(rows).is_not_null()
        if not is_present.any():
            return pl.Series(dtype=self.dtype).clear(len(rows))
        places = (is_present.cum_sum().cast(pl.Int64) - 1).set(~is_present, None)
        return pl.Series(self._gathered(rows)).gather(places).cast(self.dtype)

    def texts(self) -> list[str | None]:
        """For a person to read, to whom the numbers would say nothing."""
        lengths = (length for chunk in self.chunks for length in chunk)
        return [None if length is None else f"({length:,} numbers)" for length in lengths]

"""What a population knows of a column, so that any table's values can be read in its terms."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from ifscale.runtime.arrays import Array, Doubles, Ints
from ifscale.similarity.units import mismatch, read_amounts
from ifscale.sources.files.drift import common_type, widen
from ifscale.table.columns import Column, as_physical, is_quantity

_LARGEST = 1e150  # so that no square overflows
_FEW = 32  # values, which Python finds sooner than Polars can start a query


@dataclass(frozen=True)
class KnownColumn:
    name: str
    dtype: pl.DataType
    extent: tuple[Any, Any] | None
    values: pl.Series | None  # of a category: ascending, with missing last
    missing: float = 0.0  # the share of rows

    @classmethod
    def of(cls, column: Column, *, is_code: bool = False) -> Self:
        is_amount = is_quantity(column.dtype) and not is_code
        values = None if is_amount else column.levels.values
        return cls(column.name, column.dtype, column.extent, values, column.missing / column.rows)

    @property
    def size(self) -> int:
        """The number of categories, or 0 for amounts."""
        return 0 if self.values is None else len(self.values)

    @property
    def _origin(self) -> int:
        low = 0 if self.dtype.is_float() or not self.extent else self.extent[0]
        return low if abs(low) > 2**50 else 0  # so that a large offset costs no digit

    def numbers(self, column: Column) -> Callable[[int], Doubles]:
        """A chunk's amounts, NaN if missing; or its categories' numbers, NaN if unseen."""
        if self.values is not None:
            return look_up(self.values, column, np.arange(self.size, dtype=np.float64), np.nan)
        read = read_amounts(column, self.dtype, self._origin)
        return lambda chunk: np.clip(read(chunk), -_LARGEST, _LARGEST)

    def strays(self, column: Column) -> int:
        """The number of rows with a category that it has not seen, or an amount out of range."""
        if self.extent is None:
            return column.rows - column.missing
        read, chunks = self.numbers(column), range(len(column.chunks))
        if self.values is None:
            low, high = (float(end - self._origin) for end in self.extent)
            return sum(
                int(np.sum((values < low) | (values > high))) for values in map(read, chunks)
            )
        unseen = sum(int(np.isnan(values).sum()) for values in map(read, chunks))
        return unseen - column.missing * (not self.values.has_nulls())


def look_up(
    known: pl.Series, column: Column, entries: Array, unseen: Any
) -> Callable[[int], Array]:
    """A function from a chunk's number to its rows' `entries`. Each known value has one."""

    def of(values: pl.Series) -> Array:
        places = _places(column.name, known, values)
        return np.where(places < 0, entries.dtype.type(unseen), entries.take(places, mode="clip"))

    if column.rows <= _FEW:
        return lambda chunk: of(column.logical(column.chunks[chunk]))
    if column.labels is not None and not column.missing:  # spares counting and sorting them
        by_label = of(column.labels)
        return lambda chunk: by_label.take(column.chunks[chunk].to_numpy())
    is_own = column.levels.values is known
    return column.levels.translator(entries if is_own else of(column.levels.values))


def levels_among(values: pl.Series, column: Column) -> Ints:
    """Each row's place among the levels of the whole column, of which this may be a piece."""
    of_chunk = look_up(values, column, np.arange(len(values), dtype=np.int32), -1)
    return np.concatenate([of_chunk(chunk) for chunk in range(len(column.chunks))])


def _places(name: str, known: pl.Series, given: pl.Series) -> Array:
    """Where each given value stands among the known ones, or -1."""
    count = len(known) - known.null_count()
    present, places = known.slice(0, count), np.full(len(given), -1)
    if count and given.null_count() < len(given):
        present, sought = _in_one_type(name, present, given)
        if present.dtype == pl.Boolean:
            present, sought = present.cast(pl.Int8), sought.cast(pl.Int8)
        places = _search(as_physical(present), as_physical(sought))
    if given.has_nulls() and count < len(known):
        places[given.is_null().to_numpy()] = count
    return places


def _search(ascending: pl.Series, sought: pl.Series) -> Array:
    last = len(ascending) - 1
    if len(sought) > _FEW:
        at = ascending.search_sorted(sought).to_numpy().clip(max=last).astype(np.int64)
        return np.where(ascending.gather(at).eq_missing(sought).to_numpy(), at, -1)
    found = ((v, 0 if v is None else bisect_left(ascending, v, hi=last)) for v in sought.to_list())
    return np.array([at if ascending[at] == value else -1 for value, at in found], np.int64)


def _in_one_type(name: str, known: pl.Series, given: pl.Series) -> list[pl.Series]:
    if known.dtype == given.dtype:
        return [known, given]
    dtype = common_type([known.dtype, given.dtype])
    both = [] if dtype is None else [widen(values, dtype) for values in (known, given)]
    if len(widened := [values for values in both if values is not None]) < 2:
        raise mismatch(name, known.dtype, given.dtype)
    return widened

"""One column of the input, held in its narrowest form."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import polars as pl

from ifscale.runtime.arrays import Array, Longs
from ifscale.runtime.storage import Storage

# Whole numbers that span no more than this are counted in an array, without sorting.
_DIRECT_SPAN = 1 << 20
_TO_RANK_A_ROW = 48  # bytes


def is_text(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum | pl.Null)


def is_quantity(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype.is_temporal()


def stored_type(dtype: pl.DataType) -> Any:
    """The type behind an extension, such as the bytes of a UUID."""
    return dtype.ext_storage() if isinstance(dtype, pl.BaseExtension) else dtype


def as_physical(series: pl.Series) -> pl.Series:
    """As its own method does, which costs a query even where nothing changes."""
    is_plain = series.dtype.is_integer() or series.dtype.is_float() or series.dtype == pl.String
    return series if is_plain else series.to_physical()


def is_comparable(dtype: pl.DataType) -> bool:
    dtype = stored_type(dtype)
    return not (dtype.is_nested() or dtype.is_object() or dtype == pl.UInt128)


@dataclass(frozen=True)
class Levels:
    """A column's distinct values, ascending, with missing last."""

    values: pl.Series
    counts: Longs
    _keys: Callable[[int], Array]
    _level_of_key: Longs

    def translator(self, by_level: Array) -> Callable[[int], Array]:
        """A function from a chunk's number to the `by_level` entries of its rows."""
        by_key = by_level.take(self._level_of_key)
        return lambda chunk: by_key.take(self._keys(chunk))


@dataclass(frozen=True)
class Column:
    name: str
    dtype: pl.DataType
    # Physical values: codes into `labels` if there are any. Each chunk has its own width.
    chunks: list[pl.Series]
    labels: pl.Series | None = None
    storage: Storage = field(default_factory=Storage)
    weights: Longs | None = None  # the rows that each value counts for in `levels`, if not one

    @cached_property
    def stored(self) -> int:
        return sum(map(len, self.chunks))

    @property
    def rows(self) -> int:
        return self.stored

    @cached_property
    def missing(self) -> int:
        return sum(chunk.null_count() for chunk in self.chunks)

    @cached_property
    def extent(self) -> tuple[Any, Any] | None:
        """The least and greatest physical value, or None if all are missing."""
        present = [chunk for chunk in self.chunks if chunk.null_count() < len(chunk)]
        lows: list[Any] = [chunk.min() for chunk in present]
        highs: list[Any] = [chunk.max() for chunk in present]
        return (min(lows), max(highs)) if present else None

    @property
    def distinct(self) -> int:
        """The number of its values, apart from missing."""
        return len(self.levels.counts) - bool(self.missing)

    @property
    def is_constant(self) -> bool:
        return self.extent is None or (self.extent[0] == self.extent[1] and not self.missing)

    @property
    def holds_numbers(self) -> bool:
        return self.dtype.is_numeric() or self.dtype == pl.Boolean or self.extent is None

    @property
    def infinite(self) -> int:
        if not (self.dtype.is_float() and self.extent and any(map(math.isinf, self.extent))):
            return 0
        return sum(int(chunk.is_infinite().sum()) for chunk in self.chunks)

    @cached_property
    def physical_type(self) -> pl.DataType:
        if self.labels is not None:
            return pl.UInt32()
        if is_text(self.dtype):
            return pl.String()
        if self.dtype == pl.Boolean:
            return pl.Int8()
        return as_physical(pl.Series(dtype=self.dtype)).dtype

    def logical(self, physical: pl.Series) -> pl.Series:
        """Physical values as the input had them, with all text as String."""
        physical = physical.cast(self.physical_type)
        if self.labels is not None:
            return self.labels.gather(physical)
        if is_text(self.dtype):
            return physical
        if isinstance(self.dtype, pl.Decimal):
            step = pl.Series([f"1e-{self.dtype.scale}"]).cast(pl.Decimal(38, self.dtype.scale))
            return (physical.cast(pl.Decimal(38, 0)) * step).cast(self.dtype)
        if isinstance(self.dtype, pl.Datetime) and self.dtype.time_zone:
            instants = physical.cast(pl.Datetime(self.dtype.time_unit, "UTC"))
            return instants.dt.convert_time_zone(self.dtype.time_zone)
        return physical.cast(self.dtype)

    def without_missing(self) -> "Column":
        return (
            replace(self, chunks=[chunk.drop_nulls() for chunk in self.chunks])
            if self.missing
            else self
        )

    def subset(self, parts: list[Longs]) -> Self:
        """With a chunk for each of the parts, whose rows must be ascending and distinct."""
        return replace(self, chunks=list(map(self.take, parts)))

    def values_at(self, rows: Array) -> pl.Series:
        return self.logical(self.take(rows)).cast(self.dtype)

    def take(self, rows: Array) -> pl.Series:
        """The physical values at these positions, which must be ascending and distinct."""
        edges = np.searchsorted(rows, self._starts)
        pieces = [pl.Series(dtype=self.physical_type)]
        for chunk in np.flatnonzero(np.diff(edges)):
            inside = rows[edges[chunk] : edges[chunk + 1]] - self._starts[chunk]
            piece = self.chunks[chunk].slice(inside[0], inside[-1] - inside[0] + 1)
            if len(piece) > len(inside):
                piece = piece.gather(pl.Series((inside - inside[0]).astype(np.uint32)))
            pieces.append(piece.cast(self.physical_type))
        return pl.concat(pieces)

    @cached_property
    def _starts(self) -> Longs:
        return np.cumsum([0, *map(len, self.chunks)])

    def offsets(self, chunk: int, origin: int) -> pl.Series:
        """A chunk of whole numbers less `origin`."""
        low, high = self.extent or (0, 0)
        fits = min(low, origin) > -(2**62) and max(high, origin) < 2**62
        wide = pl.Int64 if fits else pl.Int128
        return self.chunks[chunk].cast(wide) - pl.Series([origin], dtype=wide)

    @cached_property
    def levels(self) -> Levels:
        if self.rows == len(self.chunks) == 1 and self.weights is None:
            only = np.zeros(1, np.int64)
            return Levels(self.logical(self.chunks[0]), only + 1, lambda _: only, only)
        candidates, keys = self._candidates()
        counts = np.zeros(len(candidates) + 1, np.int64)
        for chunk, (start, stop) in enumerate(pairwise(self._starts)):
            if self.weights is None:
                counts += np.bincount(keys(chunk), minlength=len(counts))
            else:
                np.add.at(counts, keys(chunk), self.weights[start:stop])
        used = np.flatnonzero(counts)
        values = self.logical(candidates.extend_constant(None, 1).gather(used))
        order = values.arg_sort(nulls_last=True).to_numpy()
        level_of_key = np.zeros(len(counts), np.int64)
        level_of_key[used[order]] = np.arange(len(used))
        return Levels(values.gather(order), counts[used[order]], keys, level_of_key)

    def level_of_rows(self) -> Array:
        level_of = self.levels.translator(np.arange(len(self.levels.counts), dtype=np.int32))
        return np.concatenate([level_of(chunk) for chunk in range(len(self.chunks))])

    def _candidates(self) -> tuple[pl.Series, Callable[[int], Array]]:
        """Physical values that may occur, and each row's place among them; missing comes after."""
        kind = self.physical_type
        if kind.is_integer():
            low, high = self.extent or (0, 0)
            if self.labels is not None or high - low < _DIRECT_SPAN:
                count = high - low + 1
                span = pl.int_range(count, eager=True).cast(pl.Int128)
                candidates = (span + pl.Series([low], dtype=pl.Int128)).cast(kind)
                if not (low or self.missing or kind == pl.Int128):
                    chunks = self.chunks
                    return candidates, lambda chunk: chunks[chunk].to_numpy()
                keys = self.storage.zeros(self.stored, np.min_scalar_type(count), sequential=True)
                pieces = np.split(keys, self._starts[1:-1])
                for chunk, piece in enumerate(pieces):
                    piece[:] = self.offsets(chunk, low).fill_null(count).cast(pl.UInt32).to_numpy()
                return candidates, pieces.__getitem__
        purpose = f"Numbering the many values of {self.name!r} as categories"
        self.storage.require(_TO_RANK_A_ROW * self.stored, purpose, "put them in bins")
        whole = pl.concat(chunk.cast(kind) for chunk in self.chunks)
        distinct = whole.drop_nulls().unique().sort()
        ranks = (whole.rank("dense") - 1).fill_null(len(distinct)).to_numpy()
        return distinct, np.split(ranks, self._starts[1:-1]).__getitem__

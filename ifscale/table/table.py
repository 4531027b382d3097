"""Reads a scan, once, into compact columns that every similarity then shares."""

import threading
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from ifscale.errors import DataError, EmptyInputError
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array, Longs
from ifscale.runtime.progress import Progress
from ifscale.runtime.storage import Storage
from ifscale.runtime.workers import Workers
from ifscale.sources.base import Scan, text_bytes
from ifscale.spec import limits
from ifscale.table.columns import Column, as_physical, is_text, stored_type
from ifscale.table.files import Files
from ifscale.table.vectors import VectorColumn, is_vector, split_lists

_LIST_VALUES = 1_000  # that a row's list is taken to hold
_MEASURED_TEXTS, _BESIDE_A_TEXT = 256, 64  # a count, and bytes


@dataclass(frozen=True)
class Table:
    columns: dict[str, Column]
    spans: list[range]  # the audited rows in each chunk
    dropped: Longs  # which of the rows that were read had no decision, ascending
    places: Longs | None = None  # the rows' input positions, if they are only some of the input
    files: Files = field(default_factory=Files, kw_only=True)

    @property
    def rows(self) -> int:
        return self.spans[-1].stop

    def positions(self, rows: Array) -> Longs:
        """Where audited rows stood in the input."""
        if self.places is not None:
            return self.places[rows]
        kept_before = self.dropped - np.arange(len(self.dropped))
        return np.add(rows, np.searchsorted(kept_before, rows, side="right"), dtype=np.int64)

    def rows_at(self, positions: Array) -> Longs:
        """The audited rows that stood at these places in the input, or -1."""
        if self.places is None:
            rows = np.subtract(positions, np.searchsorted(self.dropped, positions), dtype=np.int64)
        else:
            rows = np.searchsorted(self.places, positions)
        rows = rows.clip(0, self.rows - 1)
        return np.where(self.positions(rows) == positions, rows, -1)

    def subset(self, rows: Longs) -> "Table":
        """A table of some rows, which must be ascending and distinct."""
        spans = tuning.spans(len(rows), tuning.CHUNK_ROWS)
        parts = [rows[span.start : span.stop] for span in spans]
        columns = {name: column.subset(parts) for name, column in self.columns.items()}
        return Table(columns, spans, np.empty(0, np.int64))

    def sample(self, size: int) -> Longs:
        """Up to `size` rows, ascending, and the same ones in every run."""
        return usual_sample(self.rows, size)


def usual_sample(rows: int, size: int) -> Longs:
    if rows <= size:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, size, replace=False))


def read_table(
    scan: Scan,
    workers: Workers,
    progress: Progress,
    *,
    uncoded: Collection[str] = (),
    required: Collection[str] = (),
) -> Table:
    """Read the scan, leaving out rows that lack a `required` value.

    Text becomes codes, except in the `uncoded` columns.
    """
    _check_size(scan.rows or 0)
    schema = {name: stored_type(dtype) for name, dtype in scan.schema.items()}
    required_at = [position for position, name in enumerate(schema) if name in required]
    vocabularies = {
        name: pl.Categories.random()
        for name, dtype in schema.items()
        if is_text(dtype) and name not in uncoded
    }

    distinct = _DistinctTexts(workers.storage)
    lists = [at for at, dtype in enumerate(schema.values()) if is_vector(dtype)]

    def compact(batch: pl.DataFrame) -> tuple[int, list[pl.Series], dict[int, Array], Array]:
        columns = [_cleaned(series) for series in batch.get_columns()]
        lacking = [columns[i].is_null() for i in required_at if columns[i].has_nulls()]
        gone: Array = np.empty(0, np.int64)
        if lacking:
            is_gone = np.any([mask.to_numpy() for mask in lacking], axis=0)
            columns, gone = [s.filter(~is_gone) for s in columns], np.flatnonzero(is_gone)
        vectors = {}
        for at in lists:
            columns[at], vectors[at] = split_lists(columns[at], workers.storage)
        narrowed = list(map(_narrowed, columns, map(vocabularies.get, schema)))
        for name, texts, codes in zip(schema, columns, narrowed, strict=True):
            if name in vocabularies:
                distinct.add(name, texts, codes)
        return batch.height, _stored(narrowed, workers.storage), vectors, gone

    size = min(tuning.CHUNK_ROWS, tuning.CHUNK_VALUES // (len(schema) + _LIST_VALUES * len(lists)))
    # Polars forgets a vocabulary once no series uses it.
    anchors = [pl.Series(dtype=pl.Categorical(vocabulary)) for vocabulary in vocabularies.values()]
    chunks: list[list[pl.Series]] = []
    numbers: list[dict[int, Array]] = []
    spans: list[range] = []
    dropped, read, kept = [np.empty(0, np.int64)], 0, 0
    for height, columns, vectors, gone in workers.stream(
        compact, _even_batches(scan.batches, size)
    ):
        dropped.append(gone + read)
        read += height
        _check_size(read)
        if height > len(gone):
            chunks.append(columns)
            numbers.append(vectors)
            spans.append(range(kept, kept := kept + height - len(gone)))
        progress.advance(height)
    if not kept:
        why = f"All {read:,} rows lack a decision" if read else "The input has no rows"
        raise EmptyInputError(f"{why}, so there is nothing to audit.")
    labels = {name: vocabulary.to_series() for name, vocabulary in vocabularies.items()}
    del anchors
    for name, texts in labels.items():
        workers.storage.count(texts, distinct.size(name))
    table = {
        name: Column(
            name,
            pl.String() if dtype == pl.Null else dtype,
            [chunk[position] for chunk in chunks],
            labels.get(name),
            workers.storage,
        )
        for position, (name, dtype) in enumerate(schema.items())
    }
    for at, column in enumerate(table.values()):
        if at in lists:
            own = tuple(chunk[at] for chunk in numbers)
            table[column.name] = VectorColumn(column.name, column.dtype, column.chunks, numbers=own)
    undecided = np.concatenate(dropped)
    if scan.places is None:
        return Table(table, spans, undecided)
    places = workers.storage.zeros(kept, np.int64, sequential=True)
    places[:] = np.delete(np.concatenate(scan.places), undecided)
    scan.places.clear()
    return Table(table, spans, undecided, places)


class _DistinctTexts:
    """Follows the memory of the vocabularies, which cannot spill, while they grow."""

    def __init__(self, storage: Storage) -> None:
        self._storage, self._adding = storage, threading.Lock()
        self._counts: Counter[str] = Counter()
        self._sizes: Counter[str] = Counter()

    def size(self, name: str) -> int:
        return self._sizes[name]

    def add(self, name: str, texts: pl.Series, codes: pl.Series) -> None:
        last: Any = codes.max()
        if last is None or last < self._counts[name]:
            return
        some = texts.gather_every(1 + len(texts) // _MEASURED_TEXTS).cast(pl.String).unique()
        length: Any = some.str.len_bytes().mean() or 0
        with self._adding:
            new = max(0, last + 1 - self._counts[name])
            self._counts[name] += new
            # Polars copies a vocabulary to make a series of it.
            self._sizes[name] += int(new * (2 * length + _BESIDE_A_TEXT))
            largest, total = self._sizes.most_common(1)[0][0], self._sizes.total()
        purpose = f"Holding even the first texts of {largest!r}"
        self._storage.require(total, purpose, "leave the column out")


def _check_size(rows: int) -> None:
    if rows > limits.ROWS:
        raise DataError(
            f"The input has {rows:,} rows or more, and the limit is {limits.ROWS:,}. "
            "Audit it in parts, such as one month at a time."
        )


def _even_batches(batches: Iterator[pl.DataFrame], most: int) -> Iterator[pl.DataFrame]:
    """Batches of the chunk size, however the source cuts them."""
    waiting: list[pl.DataFrame] = []
    rows, read, text = 0, 0, 0
    for batch in batches:
        read, text = read + batch.height, text + text_bytes(batch.get_columns())
        size = tuning.rows_of_text(most, text, read)
        if waiting and batch.dtypes != waiting[0].dtypes:  # each file codes its text its own way
            if rows:
                yield pl.concat(waiting, rechunk=False)
            waiting, rows = [], 0
        waiting.append(batch)
        rows += batch.height
        if rows >= size:
            joined = pl.concat(waiting, rechunk=False)
            whole = rows - rows % size
            for span in tuning.spans(whole, size):
                yield joined.slice(span.start, len(span))
            waiting, rows = [joined.slice(whole)], rows - whole
    if rows:
        yield pl.concat(waiting, rechunk=False)


def _cleaned(series: pl.Series) -> pl.Series:
    series = series.alias("")  # its methods would take some names for patterns
    if isinstance(series.dtype, pl.BaseExtension):
        series = series.ext.storage()
    if not series.dtype.is_float():
        return series
    # NaN is missing, and adding zero makes -0.0 the same value as 0.0.
    values = series.to_numpy() + 0.0
    cleaned = pl.Series(series.name, values, nan_to_null=True)
    return cleaned.fill_nan(None) if series.dtype == pl.Float16 else cleaned


def _narrowed(series: pl.Series, vocabulary: pl.Categories | None) -> pl.Series:
    if vocabulary is not None:
        series = _coded(series, pl.Categorical(vocabulary))
    elif is_text(series.dtype):
        series = series.cast(pl.String)
    elif series.dtype == pl.Boolean:
        series = series.cast(pl.Int8)
    physical = as_physical(series)
    shrinks = physical.dtype.is_integer() and len(physical) > 1
    return (physical.shrink_dtype() if shrinks else physical).rechunk()


def _coded(text: pl.Series, coding: pl.Categorical) -> pl.Series:
    is_coded = isinstance(text.dtype, pl.Categorical | pl.Enum) and text.null_count() < len(text)
    if not is_coded:
        return text.cast(pl.String).cast(coding)
    # Each distinct value is looked up once, and not for every row.
    present = text.drop_nulls()
    codes = present.to_physical().to_numpy()
    example = np.full(int(codes.max()) + 1, -1, np.int32)
    example[codes] = np.arange(len(codes), dtype=np.int32)
    used, new = example >= 0, np.zeros(len(example), np.uint32)
    new[used] = present.gather(example[used]).cast(pl.String).cast(coding).to_physical().to_numpy()
    return pl.Series(new).shrink_dtype().gather(text.to_physical().cast(pl.UInt32))


def _stored(columns: list[pl.Series], storage: Storage) -> list[pl.Series]:
    """The columns as they are if the budget has room, or else mapped from a file."""
    if storage.fits(sum(int(column.estimated_size()) for column in columns), sequential=True):
        for series in columns:
            storage.count(series, int(series.estimated_size()))
        return columns
    import pyarrow as pa

    as_is = pl.CompatLevel.newest()
    arrays = {
        i: s.to_arrow(compat_level=as_is) for i, s in enumerate(columns) if s.dtype != pl.Int128
    }
    lines = [
        -(-buffer.size // 64) for array in arrays.values() for buffer in array.buffers() if buffer
    ]
    mapped, start = storage.zeros(64 * sum(lines), np.uint8, sequential=True), 0

    def move(buffer: Any) -> Any:
        nonlocal start
        place = mapped[start : start + buffer.size]
        place[:] = np.frombuffer(buffer, np.uint8)
        start += -(-buffer.size // 64) * 64
        return pa.py_buffer(place)

    for i, array in arrays.items():
        buffers = [buffer and move(buffer) for buffer in array.buffers()]
        moved = pa.Array.from_buffers(
            array.type, len(array), buffers, array.null_count, array.offset
        )
        columns[i] = pl.Series("", moved)
    return columns

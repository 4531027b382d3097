"""Parquet and Arrow IPC files. Each is read on its own, so that an error can name it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import polars as pl

from ifscale.errors import DataError, Problems
from ifscale.phrases import counted
from ifscale.runtime import tuning
from ifscale.sources.base import TEXT_TYPES, Parts, PartsScan, select, stream
from ifscale.sources.files import parquet
from ifscale.sources.files.drift import common_type, widen

_FEW_ROWS = 10_000


@dataclass(frozen=True)
class Part:
    name: str
    schema: pl.Schema
    rows: int
    read: Callable[[Sequence[str]], Iterator[pl.DataFrame]]
    # Reads a span of the rows, where that is quicker than passing over those before it.
    seek: Callable[[Sequence[str], range], Iterator[pl.DataFrame]] | None = None

    @classmethod
    def of_frame(cls, name: str, frame: pl.LazyFrame) -> "Part":
        with explaining_errors(name):
            schema, rows = frame.collect_schema(), frame.select(pl.len()).collect().item()

        def seek(columns: Sequence[str], span: range) -> Iterator[pl.DataFrame]:
            return stream(select(frame.slice(span.start, len(span)), columns), name)

        return cls(name, schema, rows, lambda columns: stream(select(frame, columns), name), seek)

    def window(self, span: range) -> "Part":
        def read(columns: Sequence[str]) -> Iterator[pl.DataFrame]:
            return self.seek(columns, span) if self.seek else within(self.read(columns), span)

        return self if len(span) == self.rows else Part(self.name, self.schema, len(span), read)

    def is_all_missing(self, column: str) -> bool:
        pieces = (_nan_as_missing(batch.to_series()) for batch in self.read([column]))
        return all(piece.null_count() == len(piece) for piece in pieces)


def within(batches: Iterator[pl.DataFrame], span: range, first: int = 0) -> Iterator[pl.DataFrame]:
    """The span's rows, of batches that start at the row `first`."""
    for batch in batches:
        if first + batch.height > span.start:
            yield batch.head(span.stop - first).slice(max(0, span.start - first))
        if (first := first + batch.height) >= span.stop:
            return


def _nan_as_missing(series: pl.Series) -> pl.Series:
    series = series.alias("")  # its methods would take some names for patterns
    return series.fill_nan(None) if series.dtype.is_float() else series


@contextmanager
def explaining_errors(name: object) -> Iterator[None]:
    try:
        yield
    except (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        OSError,
        ValueError,
        NotImplementedError,
    ) as error:
        cause = str(error).partition("\n")[0]
        raise DataError(
            f"Cannot read {name}, which may be truncated or damaged ({cause}). "
            "Write it again, or remove it if its rows are not wanted."
        ) from error


def open_part(file: Path, kind: str) -> Part:
    name, file = str(file), file.absolute()  # Spark's executors have another working folder
    with explaining_errors(name):
        if kind == "arrow":
            return Part.of_frame(name, _scan_arrow(file))
        if parquet.needs_pyarrow(file):
            from ifscale.sources.arrow import from_arrow

            metadata = parquet.footer(file)
            schema = from_arrow(metadata.schema.to_arrow_schema().empty_table()).schema
            return Part(
                name, schema, parquet.stated_rows(name, metadata), partial(_read_by_page, file)
            )
        part = Part.of_frame(name, parquet.scan(file))
        if not part.rows and (metadata := parquet.footer(file)):  # it will never be read
            parquet.stated_rows(name, metadata)
        if parquet.splits_decimals(file, part.schema):
            return replace(part, read=partial(_read_by_page, file), seek=None)
        has_many_values = part.rows * len(part.schema) >= tuning.LARGE_FILE_VALUES
        if has_many_values and not parquet.footer(file):
            return part
        # Loading pyarrow to look at the footer takes longer than a tiny file's whole read.
        is_tiny = part.rows < _FEW_ROWS and file.stat().st_size < tuning.CHUNK_TEXT

    def has_much_text(columns: Sequence[str]) -> bool:
        if is_tiny or all(part.schema[column] != pl.String for column in columns):
            return False
        with explaining_errors(file):
            return parquet.stored_text(file, columns) > tuning.LARGE_FILE_TEXT

    def read(columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        # pyarrow takes a dot in a name for a path into a nested column.
        is_plain = all(_is_plain(part.schema[column]) and "." not in column for column in columns)
        by_page = is_plain and (has_many_values or has_much_text(columns))
        return _read_by_page(file, columns) if by_page else part.read(columns)

    return replace(part, read=read)


def _is_plain(dtype: pl.DataType) -> bool:
    """Whether both readers give the same values for it."""
    return dtype.is_numeric() or isinstance(dtype, (*TEXT_TYPES, pl.Boolean, pl.Date, pl.Datetime))


def _read_by_page(file: Path, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
    with explaining_errors(file):
        yield from parquet.read_by_page(file, columns)


def _scan_arrow(file: Path) -> pl.LazyFrame:
    with file.open("rb") as opened:
        if opened.read(6) == b"ARROW1":
            return pl.scan_ipc(file, glob=False, hive_partitioning=False)
    return pl.read_ipc_stream(file).lazy()


class ColumnarParts(Parts):
    def __init__(self, parts: Sequence[Part]) -> None:
        # An empty part often has no schema to speak of.
        filled = {number: part for number, part in enumerate(parts) if part.rows}
        self._parts = filled or dict(enumerate(parts))
        self.columns = list(dict.fromkeys(c for part in self._parts.values() for c in part.schema))
        self._chosen = self._parts
        self.sizes = [part.rows for part in parts]

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self._chosen.values())

    def window(self, span: range) -> "ColumnarParts":
        narrowed, first = copy(self), 0
        narrowed._chosen = {}
        for number, part in self._parts.items():
            if own := range(max(0, span.start - first), min(part.rows, span.stop - first)):
                narrowed._chosen[number] = part.window(own)
            first += part.rows
        return narrowed

    def scan(self, columns: Sequence[str]) -> PartsScan:
        schema, problems = pl.Schema(), Problems()
        for name in columns:
            with problems:
                schema[name] = self._type_of(name)
        problems.raise_any()
        return PartsScan(schema, self._batches(schema), self.rows)

    def _type_of(self, column: str) -> pl.DataType:
        parts = list(self._parts.values())
        if lacking := [part for part in parts if column not in part.schema]:
            raise DataError(
                f"The column {column!r} is absent from {len(lacking):,} of "
                f"{counted(len(parts), 'file')}, such as {lacking[0].name}. "
                "Add it there, or leave it out with --exclude."
            )
        dtype = common_type([part.schema[column] for part in parts])
        if dtype is None:  # writers give any type to a column that holds nothing
            parts = [part for part in parts if not part.is_all_missing(column)]
            dtype = common_type([part.schema[column] for part in parts])
        if dtype is None:
            by_type: dict[str, list[str]] = {}
            for part in parts:
                by_type.setdefault(str(part.schema[column]), []).append(part.name)
            found = [f"{t} in {counted(len(f), 'file')} ({f[0]})" for t, f in by_type.items()]
            raise DataError(
                f"The column {column!r} is {', but '.join(found)}. "
                "Write the files with one type, or leave it out with --exclude."
            )
        return dtype

    def _batches(self, schema: pl.Schema) -> Iterator[tuple[int, pl.DataFrame]]:
        for number, part in self._chosen.items():
            rows = 0
            for batch in part.read(schema.names()):
                rows += batch.height
                columns = {s.name: _widened(s, schema[s.name], part) for s in batch.get_columns()}
                yield number, pl.DataFrame(columns)
            parquet.check_rows(part.name, part.rows, rows)


def _widened(series: pl.Series, dtype: pl.DataType, part: Part) -> pl.Series:
    if series.dtype == dtype or (
        isinstance(series.dtype, pl.Categorical) and isinstance(dtype, TEXT_TYPES)
    ):
        return series
    widened = widen(_nan_as_missing(series), dtype)
    if widened is None:
        raise DataError(
            f"The column {series.name!r} is {series.dtype} in {part.name}, with values that the "
            f"other files' {dtype} cannot hold. Write the files with one type."
        )
    return widened

"""Parquet and Arrow IPC files. Each is read on its own, so that an error can name it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ifscale.errors import DataError, Problems
from ifscale.sources.base import Parts, PartsScan, select, stream
from ifscale.sources.drift import common_type, widen
from ifscale.wording import counted


@dataclass(frozen=True)
class Part:
    name: str
    frame: pl.LazyFrame
    schema: pl.Schema
    rows: int

    def is_all_missing(self, column: str) -> bool:
        with _blamed(self.name):
            values = select(self.frame, [column])
            if self.schema[column].is_float():
                values = values.fill_nan(None)
            return bool(values.null_count().collect().item() == self.rows)


@contextmanager
def _blamed(name: object) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise DataError(
            f"Cannot read {name}, which may be truncated or damaged ({cause}). "
            "Write it again, or remove it if its rows are not wanted."
        ) from error


def open_part(file: Path, kind: str) -> Part:
    with _blamed(file):
        frame = _scan_parquet(file) if kind == "parquet" else _scan_arrow(file)
        return Part(
            str(file), frame, frame.collect_schema(), frame.select(pl.len()).collect().item()
        )


def _scan_parquet(file: Path) -> pl.LazyFrame:
    frame = pl.scan_parquet(file, glob=False, hive_partitioning=False)
    schema = frame.collect_schema()
    if not any(isinstance(one, pl.Datetime) and one.time_unit == "ns" for one in schema.values()):
        return frame
    import pyarrow.parquet as pq

    # As nanoseconds, an Int96 time after 2262 would be read as the last one that fits.
    for column in pq.read_metadata(file).schema:
        if column.physical_type == "INT96" and column.path in schema:
            zone = getattr(schema[column.path], "time_zone", None)
            schema[column.path] = pl.Datetime("us", zone)
    return pl.scan_parquet(file, glob=False, hive_partitioning=False, schema=schema)


def _scan_arrow(file: Path) -> pl.LazyFrame:
    with file.open("rb") as opened:
        if opened.read(6) == b"ARROW1":
            return pl.scan_ipc(file, glob=False, hive_partitioning=False)
        opened.seek(0)
        return pl.read_ipc_stream(opened).lazy()


class ColumnarParts(Parts):
    def __init__(self, parts: Sequence[Part]) -> None:
        # An empty part often has no schema to speak of.
        filled = {number: part for number, part in enumerate(parts) if part.rows}
        self._parts = filled or dict(enumerate(parts))

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for part in self._parts.values() for name in part.schema))

    def scan(self, columns: Sequence[str]) -> PartsScan:
        schema, problems = pl.Schema(), Problems()
        for name in columns:
            with problems:
                schema[name] = self._type_of(name)
        problems.raise_any()
        rows = sum(part.rows for part in self._parts.values())
        return PartsScan(schema, self._batches(schema), rows)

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
        for number, part in self._parts.items():
            for batch in stream(select(part.frame, schema.names()), part.name):
                columns = [_widened(one, schema[one.name], part) for one in batch.get_columns()]
                yield number, pl.DataFrame(columns)


def _widened(series: pl.Series, dtype: pl.DataType, part: Part) -> pl.Series:
    if series.dtype.is_float() and not dtype.is_float():
        series = series.fill_nan(None)
    widened = widen(series, dtype)
    if widened is None:
        raise DataError(
            f"The column {series.name!r} is {series.dtype} in {part.name}, with values that the "
            f"other files' {dtype} cannot hold. Write the files with one type."
        )
    return widened

"""Brings Arrow and pandas data into Polars, even the types that it would refuse or misread."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

import polars as pl
import pyarrow as pa

from ifscale.errors import DataError
from ifscale.sources.base import Scan, distinct
from ifscale.sources.frames import FrameSource, PolarsSource


def from_arrow(data: Any) -> pl.DataFrame:
    """A frame from an Arrow table or batch."""
    columns = zip(data.schema.names, data.columns, strict=True)
    return pl.DataFrame({name: series_from_arrow(column) for name, column in columns})


def series_from_arrow(array: Any) -> pl.Series:
    kind = array.type
    if isinstance(kind, pa.FixedShapeTensorType):
        array = array.cast(kind.storage_type)
    elif pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind):
        array = pa.array(array.to_pylist(), pa.large_list(kind.value_type))  # its cast loses rows
    elif pa.types.is_timestamp(kind):
        array = array.cast(with_known_zone(kind))
    elif pa.types.is_decimal256(kind):
        array = array.cast(pa.decimal128(38, kind.scale) if kind.scale < 20 else pa.float64())
    elif pa.types.is_dictionary(kind) and pa.types.is_integer(kind.value_type):
        array = array.cast(kind.value_type).cast(pa.string())  # codes, not amounts
    return pl.Series("", array)


def with_known_zone(kind: Any) -> Any:
    """UTC in the place of a time zone such as +08:00 or GMT+08:00. Polars knows named ones only."""
    if not (pa.types.is_timestamp(kind) and kind.tz):
        return kind
    with suppress(pl.exceptions.PolarsError):
        if kind.tz[0] not in "+-":
            pl.Series(dtype=pl.Datetime("us", kind.tz))
            return kind
    return pa.timestamp(kind.unit, "UTC")


class PandasSource(FrameSource):
    """Converts only the columns in use, since others may hold arbitrary objects.

    A level of the index is a column only if it is `named`, so it is never a default feature.
    """

    def __init__(self, frame: Any, named: Collection[str]) -> None:
        self._frame, self.is_rereadable = frame, True
        self._own = [str(name) for name in frame.columns]
        self._levels = {
            level: str(name)
            for level, name in enumerate(frame.index.names)
            if name is not None and str(name) in named and str(name) not in self._own
        }

    @property
    def columns(self) -> list[str]:
        return distinct([*self._own, *self._levels.values()])

    def scan(self, columns: Sequence[str]) -> Scan:
        places = {name: (self._frame, at) for at, name in enumerate(distinct(self._own))}
        if self._levels:
            index = self._frame.index.set_names([None] * self._frame.index.nlevels).to_frame()
            places |= {name: (index, level) for level, name in self._levels.items()}
        converted = {name: self._convert(name, *places[name]) for name in columns}
        return PolarsSource(pl.DataFrame(converted)).scan(columns)

    def _convert(self, name: str, frame: Any, position: int) -> pl.Series:
        column = frame.iloc[:, position]
        if column.dtype.name.startswith(("category", "period", "interval")):
            column = column.astype(str).where(column.notna())
        try:
            return series_from_arrow(pa.array(column, from_pandas=True))
        except (pa.ArrowException, pl.exceptions.PolarsError, OverflowError) as error:
            raise DataError(
                f"The column {name!r} has no type that can be compared "
                f"({error}). Convert it with astype()."
            ) from error


class ArrowSource(FrameSource):
    """Anything that exports an Arrow stream. It is read once, a batch at a time."""

    def __init__(self, data: Any) -> None:
        try:
            self._reader = pa.RecordBatchReader.from_stream(data)
        except pa.ArrowException as error:
            raise DataError(f"The Arrow stream is not a table: {error}") from error

    @property
    def columns(self) -> list[str]:
        return distinct(self._reader.schema.names)

    def scan(self, columns: Sequence[str]) -> Scan:
        fields = [self._reader.schema.field(name) for name in columns]
        empty = from_arrow(pa.table({field.name: pa.nulls(0, field.type) for field in fields}))
        return Scan(empty.schema, self._batches(columns))

    def _batches(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        try:
            for batch in self._reader:
                yield from_arrow(batch.select(columns))
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"Cannot read the Arrow stream: {error}") from error

"""Tables that a Python caller already holds."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import polars as pl

from ifscale.errors import DataError
from ifscale.sources.base import Scan, Source, distinct, select, stream


class _FrameSource(Source):
    def fingerprints(self) -> list[dict[str, Any]]:
        return [{"kind": "frame", "columns": self.columns}]


class PolarsSource(_FrameSource):
    def __init__(self, frame: pl.DataFrame | pl.LazyFrame) -> None:
        self._frame = frame.lazy()
        self._rows = frame.height if isinstance(frame, pl.DataFrame) else None

    @property
    def columns(self) -> list[str]:
        try:
            return self._frame.collect_schema().names()
        except (pl.exceptions.PolarsError, OSError) as error:
            raise DataError(f"Cannot read the frame: {error}") from error

    def scan(self, columns: Sequence[str]) -> Scan:
        frame = select(self._frame, columns)
        return Scan(frame.collect_schema(), stream(frame, "the frame"), self._rows)


class PandasSource(_FrameSource):
    """Converts only the columns in use, since others may hold arbitrary objects.

    A level of the index is a column only if it is `named`, so it is never a default feature.
    """

    def __init__(self, frame: Any, named: Collection[str]) -> None:
        self._frame = frame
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
        import pyarrow as pa

        from ifscale.sources.arrow import series_from_arrow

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


class ArrowSource(_FrameSource):
    """Anything that exports an Arrow stream. It is read once, a batch at a time."""

    def __init__(self, data: Any) -> None:
        import pyarrow as pa

        try:
            self._reader = pa.RecordBatchReader.from_stream(data)
        except pa.ArrowException as error:
            raise DataError(f"The Arrow stream is not a table: {error}") from error

    @property
    def columns(self) -> list[str]:
        return distinct(self._reader.schema.names)

    def scan(self, columns: Sequence[str]) -> Scan:
        from ifscale.sources.arrow import from_arrow

        empty = from_arrow(self._reader.schema.empty_table().select(columns))
        return Scan(empty.schema, self._batches(columns))

    def _batches(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        import pyarrow as pa

        from ifscale.sources.arrow import from_arrow

        try:
            for batch in self._reader:
                yield from_arrow(batch.select(columns))
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"Cannot read the Arrow stream: {error}") from error

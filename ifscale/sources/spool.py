"""Lets a query or a stream, which gives its rows once, be read again."""

import io
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from ifscale.sources.base import Layer, Scan, Source


class Spooled(Layer):
    """Some of a source's columns, kept in a nameless file from the first scan on."""

    def __init__(self, source: Source, columns: Sequence[str]) -> None:
        super().__init__(source)
        self._names, self._file = list(columns), tempfile.TemporaryFile()  # noqa: SIM115
        self._first: Scan | None = None
        self._spans: list[tuple[int, int]] = []

    def scan(self, columns: Sequence[str]) -> Scan:
        self._first = first = self._first or self._saved()
        schema = pl.Schema({name: first.schema[name] for name in columns})
        places = None if first.places is None else list(first.places)
        return replace(first, schema=schema, batches=self._batches(columns), places=places)

    def _saved(self) -> Scan:
        scan, rows = self._source.scan(self._names), 0
        for batch in scan.batches:
            start = self._file.tell()
            self._spans.append((start, self._file.write(batch.write_ipc(None).getbuffer())))
            rows += batch.height
        return replace(scan, rows=rows)

    def _batches(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        for start, size in self._spans:
            self._file.seek(start)
            batch = pl.read_ipc(io.BytesIO(self._file.read(size)))
            yield pl.DataFrame([batch.get_column(name) for name in columns])

    def close(self) -> None:
        self._file.close()
        super().close()

"""A table in files on an object store."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import polars as pl
import pyarrow.parquet as pq

from ifscale.errors import DataError, IfscaleError
from ifscale.runtime.aborting import on_abort
from ifscale.sources.arrow import from_arrow
from ifscale.sources.base import Parts, Scan
from ifscale.sources.columnar import ColumnarParts, Part, blamed
from ifscale.sources.discovery import HEAD_BYTES, data_files, kind_by_name, one_kind
from ifscale.sources.files import PartitionedSource, open_parts
from ifscale.sources.objects import Location, ObjectFile, StoredObject
from ifscale.sources.partitions import Partitions
from ifscale.spec.reading import Reading

_REQUESTS_AT_ONCE = 8
_BUFFER_BYTES = 1 << 22  # for each column, however large a row group is


class StoreSource(PartitionedSource):
    """Parquet is read in place. Other formats have no index, and are downloaded first."""

    def __init__(self, locations: Sequence[Location], reading: Reading) -> None:
        self._objects, skipped = _data_objects(locations, reading.input_format)
        self._copies: dict[Path, StoredObject] = {}
        self._cleanup = ExitStack()
        by_path = {_path(one): one for one in self._objects}
        roots = [f"/{one.objects[0].bucket}/{one.root}" for one in locations]
        partitions = Partitions(list(by_path), Path(os.path.commonpath(roots)))
        try:
            with self._named_by_uri():
                kind = reading.input_format or one_kind(by_path, lambda path: _head(by_path[path]))
                parts = self._open(kind, reading)
        except BaseException:
            self.close()
            raise
        super().__init__(parts, partitions, skipped, kind)

    def scan(self, columns: Sequence[str]) -> Scan:
        with self._named_by_uri():
            scan = super().scan(columns)
        return replace(scan, guesses=[self._with_uris(guess) for guess in scan.guesses])

    def fingerprints(self) -> list[dict[str, Any]]:
        return [
            {
                "kind": "object",
                "path": one.uri,
                "bytes": one.size,
                "etag": one.etag,
                "partition": at,
            }
            for one, at in zip(self._objects, self._partitions.by_file, strict=True)
        ]

    def close(self) -> None:
        self._cleanup.close()

    def _open(self, kind: str, reading: Reading) -> Parts:
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            if kind == "parquet":
                return ColumnarParts(list(pool.map(_parquet_part, self._objects)))
            folder = self._cleanup.enter_context(_scratch_folder())
            for number, one in enumerate(self._objects):
                self._copies[folder / f"{number}-{PurePosixPath(one.key).name}"] = one
            list(pool.map(StoredObject.download, self._objects, self._copies))
        return open_parts(list(self._copies), kind, reading)

    def _with_uris(self, text: str) -> str:
        for copy, one in self._copies.items():
            text = text.replace(str(copy), one.uri)
        for bucket in {one.bucket for one in self._objects}:
            text = text.replace(str(Path(f"/{bucket}")), bucket)
        return text

    @contextmanager
    def _named_by_uri(self) -> Iterator[None]:
        try:
            yield
        except IfscaleError as error:
            raise type(error)(self._with_uris(str(error))) from None


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    folder = tempfile.TemporaryDirectory(prefix="ifscale-", ignore_cleanup_errors=True)
    with folder, on_abort(folder.cleanup):
        yield Path(folder.name)


def _path(stored: StoredObject) -> Path:
    """A stand-in for the object, for the rules that go by the names of files and folders."""
    return Path(f"/{stored.uri}")


def _head(stored: StoredObject) -> bytes:
    """The first bytes. They cost a request, so a name that tells the format is trusted."""
    return b"" if kind_by_name(_path(stored)) else stored.read(0, HEAD_BYTES)


def _data_objects(
    locations: Sequence[Location], kind: str | None
) -> tuple[list[StoredObject], list[str]]:
    found: dict[str, StoredObject] = {}
    skipped: list[str] = []
    for location in locations:
        data, others = _split(location, kind)
        if not data:
            raise DataError(f"There are no data files in {location.uri}. Name a file or a folder.")
        skipped += [one.uri for one in others]
        for one in data:
            if found.setdefault(one.uri, one) is not one:
                raise DataError(f"The input names {one.uri} twice, which would double its rows.")
    return list(found.values()), skipped


def _split(location: Location, kind: str | None) -> tuple[list[StoredObject], list[StoredObject]]:
    if location.is_exact:
        return location.objects, []
    by_path = {_path(one): one for one in location.candidates()}
    named = [location.uri, *(one.uri for one in by_path.values())]
    for table in location.table_folders():
        if any(uri.startswith(table) for uri in named):
            raise DataError(
                f"{table} is a Delta or Iceberg table, whose files include deleted rows. "
                "Name the table itself as the only input, and choose rows with --where."
            )
    try:
        data, others = data_files(list(by_path), kind, lambda path: _head(by_path[path]))
    except DataError as error:
        bucket = location.objects[0].bucket
        raise DataError(str(error).replace(str(Path(f"/{bucket}")), bucket)) from None
    return [by_path[path] for path in data], [by_path[path] for path in others]


def _parquet_part(stored: StoredObject) -> Part:
    def opened(metadata: Any = None) -> Any:
        return pq.ParquetFile(
            ObjectFile(stored),
            metadata=metadata,
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
        )

    with blamed(stored.uri), opened() as file:
        metadata, schema = file.metadata, from_arrow(file.schema_arrow.empty_table()).schema

    def read(columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        with blamed(stored.uri), opened(metadata) as file:
            for batch in file.iter_batches(columns=columns):
                yield from_arrow(batch.select(columns))

    return Part(stored.uri, schema, metadata.num_rows, read)

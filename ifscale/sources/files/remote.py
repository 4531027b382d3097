"""A table in files on an object store."""

import os
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import accumulate
from pathlib import Path, PurePosixPath
from typing import Any

import polars as pl
import pyarrow.parquet as pq

from ifscale.errors import DataError, IfscaleError
from ifscale.runtime.abort import scratch_folder
from ifscale.sources.arrow import from_arrow
from ifscale.sources.base import Parts, Scan
from ifscale.sources.files.columnar import ColumnarParts, Part, explaining_errors, within
from ifscale.sources.files.discovery import Matches, choose_data, refuse_repeats
from ifscale.sources.files.formats import HEAD_BYTES, kind_by_name, one_kind
from ifscale.sources.files.local import PartitionedSource, open_parts
from ifscale.sources.files.objects import Location, ObjectFile, StoredObject
from ifscale.sources.files.parquet import stated_rows
from ifscale.sources.files.partitions import Partitions, Pruning
from ifscale.spec.model import Reading

_REQUESTS_AT_ONCE = 8
_BUFFER_BYTES = 1 << 22  # for each column, however large a row group is


class StoreSource(PartitionedSource):
    """Parquet is read in place. Other formats have no index, and are downloaded first."""

    def __init__(self, locations: Sequence[Location], reading: Reading, pruning: Pruning) -> None:
        root = Path(os.path.commonpath([f"/{at.objects[0].bucket}/{at.root}" for at in locations]))
        self._buckets = {location.objects[0].bucket for location in locations}
        self._copies: dict[Path, StoredObject] = {}
        self._cleanup = ExitStack()
        candidates = [_candidates(location) for location in locations]
        by_path = {path: stored for some in candidates for path, stored in some.items()}
        ruled_out = pruning.ruled_out(list(by_path), root)
        matched = [
            Matches(at.uri, list(some), []) if at.is_exact else Matches(at.uri, [], [list(some)])
            for at, some in zip(locations, candidates, strict=True)
        ]

        def head(path: Path) -> bytes:
            """The first bytes. They cost a request, so a name that tells the format is trusted."""
            return b"" if kind_by_name(path) else by_path[path].read(0, HEAD_BYTES)

        def content(path: Path) -> bytes:
            return by_path[path].read(0, by_path[path].size)

        try:
            with self._named_by_uri():
                files, skipped = choose_data(
                    matched, ruled_out, reading.input_format, head, content
                )
                refuse_repeats(files, Path)
                self._objects = [by_path[path] for path in files]
                kind = reading.input_format or one_kind(files, head)
                parts = self._open(kind, reading)
        except BaseException:
            self.close()
            raise
        partitions = Partitions(files, root, by_path if ruled_out else ())
        uris = [by_path[path].uri for path in skipped]
        super().__init__(parts, partitions, uris, kind, reading.sheet)

    def scan(self, columns: Sequence[str]) -> Scan:
        with self._named_by_uri():
            scan = super().scan(columns)
        return replace(scan, guesses=[self._with_uris(guess) for guess in scan.guesses])

    def fingerprints(self) -> list[dict[str, Any]]:
        return [
            {"kind": "object", "path": stored.uri, "bytes": stored.size, "etag": stored.etag}
            | content
            for stored, content in zip(self._objects, self._contents(), strict=True)
        ]

    def close(self) -> None:
        self._cleanup.close()

    def _open(self, kind: str, reading: Reading) -> Parts:
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            if kind == "parquet":
                return ColumnarParts(list(pool.map(_parquet_part, self._objects)))
            folder = self._cleanup.enter_context(scratch_folder())
            for number, stored in enumerate(self._objects):
                self._copies[folder / f"{number}-{PurePosixPath(stored.key).name}"] = stored
            list(pool.map(StoredObject.download, self._objects, self._copies))
        return open_parts(list(self._copies), kind, reading)

    def _with_uris(self, text: str) -> str:
        for copy, stored in self._copies.items():
            text = text.replace(str(copy), stored.uri)
        for bucket in self._buckets:
            text = text.replace(str(Path(f"/{bucket}")), bucket)
        return text

    @contextmanager
    def _named_by_uri(self) -> Iterator[None]:
        try:
            yield
        except IfscaleError as error:
            raise type(error)(self._with_uris(str(error))) from None


def _candidates(location: Location) -> dict[Path, StoredObject]:
    """The objects by stand-in paths, for the rules that go by the names of files and folders."""
    by_path = {Path(f"/{stored.uri}"): stored for stored in location.candidates()}
    named = [location.uri, *(stored.uri for stored in by_path.values())]
    for table in () if location.is_exact else location.table_folders():
        if any(uri.startswith(table) for uri in named):
            raise DataError(
                f"{table} is a Delta or Iceberg table, whose files include deleted rows. "
                "Name the table itself as the only input, and choose rows with --where."
            )
    return by_path


def _parquet_part(stored: StoredObject) -> Part:
    def opened(metadata: Any = None) -> Any:
        return pq.ParquetFile(
            ObjectFile(stored),
            metadata=metadata,
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
        )

    with explaining_errors(stored.uri), opened() as file:
        metadata, schema = file.metadata, from_arrow(file.schema_arrow.empty_table()).schema

    def read(columns: Sequence[str], groups: range | None = None) -> Iterator[pl.DataFrame]:
        with explaining_errors(stored.uri), opened(metadata) as file:
            for batch in file.iter_batches(row_groups=groups, columns=columns):
                yield from_arrow(batch.select(columns))

    def seek(columns: Sequence[str], span: range) -> Iterator[pl.DataFrame]:
        sizes = (metadata.row_group(at).num_rows for at in range(metadata.num_row_groups))
        starts = [0, *accumulate(sizes)]
        first = bisect_right(starts, span.start) - 1
        return within(read(columns, range(first, len(starts) - 1)), span, starts[first])

    return Part(stored.uri, schema, stated_rows(stored.uri, metadata), read, seek)

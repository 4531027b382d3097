"""Delta and Iceberg tables, each read at the version that was current when it was opened."""

import gzip
import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl
from polars.io.plugins import register_io_source

from ifscale.connections.failures import Failures, import_extra
from ifscale.connections.sql import name_parts
from ifscale.connections.stores import is_store_uri
from ifscale.errors import DataError, SpecError
from ifscale.phrases import quoted
from ifscale.redaction import redact, remember_environment
from ifscale.runtime import tuning
from ifscale.sources.base import Scan, Source, select
from ifscale.sources.where import Condition

CATALOG_SCHEME = "iceberg://"
METADATA_SUFFIX = ".metadata.json"

Opener = Callable[[], Any]  # gives a binary file

# Polars refuses the others, or misses deletion vectors when a path needs escaping.
_FEATURES_POLARS_READS = {"timestampNtz"}
_TABLE_UUID = re.compile(rb'"table-uuid"\s*:\s*"([^"]+)"')
_ADVICE = "Check that the table is complete, and that its files can be read from here."
_FEATURE_ADVICE = (
    "If a feature is unsupported, compact the table, or audit it as a Spark DataFrame or a copy."
)
_AZURE_SETTINGS = (
    *("azure_storage_account_name", "azure_storage_account_key", "azure_storage_sas_key"),
    *("azure_client_id", "azure_client_secret", "azure_tenant_id"),
    *("azure_storage_endpoint", "azure_allow_http"),
)
_SETTINGS = {
    "s3": (
        *("aws_access_key_id", "aws_secret_access_key", "aws_session_token"),
        *("aws_region", "aws_endpoint_url", "aws_metadata_endpoint", "aws_allow_http"),
    ),
    "gs": ("google_service_account",),
}


@dataclass(frozen=True)
class Snapshot:
    uri: str
    frame: pl.LazyFrame
    fingerprint: dict[str, Any]
    notes: list[str] = field(default_factory=list)
    links: tempfile.TemporaryDirectory[str] | None = None  # through which the frame reads
    reopen: Callable[[], pl.LazyFrame] | None = None  # the same rows in order, in any process


class SnapshotSource(Source):
    """The condition is part of the scan, so that Polars can skip files that it rules out."""

    is_rereadable = True

    def __init__(self, snapshot: Snapshot, condition: Condition | None) -> None:
        self._snapshot, self._condition = snapshot, condition
        self._failures = Failures("read", snapshot.uri, f"{_ADVICE} {_FEATURE_ADVICE}")
        with self._failures:
            self._columns = snapshot.frame.collect_schema().names()

    def __getstate__(self) -> dict[str, Any]:
        """For `window`. The frame stays behind, since it holds this process's credentials."""
        return vars(self) | {"_snapshot": replace(self._snapshot, frame=pl.LazyFrame())}

    @property
    def columns(self) -> list[str]:
        return self._columns

    def scan(self, columns: Sequence[str]) -> Scan:
        frame = self._snapshot.frame
        if self._condition:
            self._condition.columns(self._columns)
            frame = self._condition.apply(frame)
        frame = select(frame, columns)
        batches = self._batches(frame)
        if self._condition:
            batches = self._condition.check_matched(batches)
        return Scan(frame.collect_schema(), batches, None, self._snapshot.notes)

    def _batches(self, frame: pl.LazyFrame) -> Iterator[pl.DataFrame]:
        with self._failures:
            yield from frame.collect_batches(chunk_size=tuning.CHUNK_ROWS, lazy=True)

    def stated_rows(self) -> int | None:
        if not self._snapshot.reopen:
            return None
        with self._failures:
            return int(self._snapshot.frame.select(pl.len()).collect().item())

    def window(self, span: range) -> Source:
        assert self._snapshot.reopen
        with self._failures:
            frame = self._snapshot.reopen().slice(span.start, len(span))
        return SnapshotSource(replace(self._snapshot, frame=frame), self._condition)

    def close(self) -> None:
        if self._snapshot.links:
            self._snapshot.links.cleanup()

    def fingerprints(self) -> list[dict[str, Any]]:
        return [redact({**self._snapshot.fingerprint, "path": self._snapshot.uri})]

    @property
    def paths(self) -> list[Path]:
        return [] if "://" in self._snapshot.uri else [Path(self._snapshot.uri)]


def open_delta(uri: str) -> Snapshot:
    deltalake = import_extra("deltalake", "delta", "Reading a Delta table")
    options = _store_options(uri)
    with Failures("open the Delta table", uri, f"{_ADVICE} {_FEATURE_ADVICE}"):
        links = None if "://" in uri else _plainly_named(Path(uri).resolve())
        table = deltalake.DeltaTable(links.name if links else uri, storage_options=options)
        protocol = table.protocol()
        features = set(protocol.reader_features or ())
        is_plain = protocol.min_reader_version != 2 and features <= _FEATURES_POLARS_READS
        frame = _scan_delta(table) if is_plain else _query_delta(deltalake, table)
        version, identity = table.version(), table.metadata().id
        is_shareable = is_plain and not links
        reopen = partial(_reopen_delta, uri, version, _layout(table)) if is_shareable else None
    fingerprint = {"kind": "delta", "version": version, "table_id": identity}
    notes = [f"Reading version {version} of the Delta table."]
    return Snapshot(uri, frame, fingerprint, notes, links, reopen)


def _scan_delta(table: Any) -> pl.LazyFrame:
    return pl.scan_delta(table, version=table.version(), credential_provider=None)


def _layout(table: Any) -> bytes:
    """A digest of the files in order. A checkpoint can reorder those of one version."""
    names = (uri.rpartition("/")[2] for uri in table.file_uris())
    return hashlib.sha256("\n".join([table.metadata().id, *names]).encode()).digest()


def _reopen_delta(uri: str, version: int, layout: bytes) -> pl.LazyFrame:
    deltalake = import_extra("deltalake", "delta", "Reading a Delta table")
    table = deltalake.DeltaTable(uri, version, storage_options=_store_options(uri))
    if _layout(table) != layout:
        raise DataError(
            f"The log of {redact(uri)} was rewritten while version {version} was read. Run again."
        )
    return _scan_delta(table)


def _plainly_named(folder: Path) -> tempfile.TemporaryDirectory[str] | None:
    """deltalake takes `%20` in a path for a space, even in a URI or behind a link to the folder."""
    if unquote(str(folder)) == str(folder):
        return None
    links = tempfile.TemporaryDirectory(prefix="ifscale-")
    for entry in folder.iterdir():
        Path(links.name, entry.name).symlink_to(entry, entry.is_dir())
    return links


def _query_delta(deltalake: Any, table: Any) -> pl.LazyFrame:
    """The table as deltalake's own engine reads it."""
    import pyarrow as pa

    from ifscale.sources.arrow import from_arrow

    # More partitions would give the rows in no fixed order.
    engine = deltalake.QueryBuilder({"datafusion.execution.target_partitions": "1"})
    engine.register("input", table)
    schema = from_arrow(pa.schema(table.schema().to_arrow()).empty_table()).schema

    def read(
        columns: list[str] | None, predicate: pl.Expr | None, _rows: int | None, _size: int | None
    ) -> Iterator[pl.DataFrame]:
        types = {name: schema[name] for name in columns or schema}
        names = ", ".join('"{}"'.format(name.replace('"', '""')) for name in types)
        result = engine.execute(f"SELECT {names} FROM input")
        for batch in pa.RecordBatchReader.from_stream(result):  # its own reader holds the GIL
            frame = pl.DataFrame({s.name: s.cast(types[s.name]) for s in pl.DataFrame(batch)})
            yield frame if predicate is None else frame.filter(predicate)

    return register_io_source(read, schema=schema)


def open_iceberg(uri: str, metadata_files: Mapping[str, Opener] | None = None) -> Snapshot:
    """`uri` names a table in a catalog, a metadata file, or the folder of `metadata_files`."""
    tables = import_extra("pyiceberg.table", "iceberg", "Reading an Iceberg table")
    # Otherwise Polars warns on every scan that its optional planner is not installed.
    os.environ.setdefault("POLARS_ICEBERG_PLANNER", "pyiceberg")
    notes = []
    with Failures("open the Iceberg table", uri, _ADVICE):
        if uri.startswith(CATALOG_SCHEME):
            table = _from_catalog(uri)
        else:
            file = _newest(metadata_files) if metadata_files else uri
            through = {"py-io-impl": "ifscale.sources.iceberg_files.StoreFiles"}
            table = tables.StaticTable.from_metadata(file, through if is_store_uri(uri) else {})
        frame = pl.scan_iceberg(table, storage_options=_store_options(uri))
    if metadata_files:
        notes.append(
            "Took the newest metadata file as the table's state. Only its catalog knows for "
            f"sure: name it as {CATALOG_SCHEME}CATALOG/NAMESPACE.TABLE."
        )
    if (snapshot := table.metadata.current_snapshot_id) is None:
        raise DataError(f"The Iceberg table {redact(uri)} has never been written to.")
    # As text, since the id has more digits than many readers of JSON keep.
    fingerprint = {
        "kind": "iceberg",
        "version": str(snapshot),
        "table_id": str(table.metadata.table_uuid),
    }
    notes.append(f"Reading snapshot {snapshot} of the Iceberg table.")
    return Snapshot(uri, frame, fingerprint, notes)


def _from_catalog(uri: str) -> Any:
    from pyiceberg.catalog import load_catalog

    catalog, _, name = uri.removeprefix(CATALOG_SCHEME).partition("/")
    if not catalog or "." not in name:
        raise SpecError(f"{redact(uri)} must have the form iceberg://CATALOG/NAMESPACE.TABLE.")
    remember_environment(os.environ, ("PYICEBERG_", "AWS_"))
    return load_catalog(catalog).load_table(tuple(name_parts(name)))


def _table_uuid(name: str, open_file: Opener) -> bytes | None:
    with open_file() as file:
        text = gzip.open(file) if name.endswith(f".gz{METADATA_SUFFIX}") else file  # noqa: SIM115
        head = text.read(4096)  # writers put it near the start, and a file can take megabytes
        found = _TABLE_UUID.search(head) or _TABLE_UUID.search(head + text.read())
    return found[1].lower() if found else None


def _newest(files: Mapping[str, Opener]) -> str:
    def number(file: str) -> int:
        found = re.match(r"v?(\d+)", Path(file).name)
        return int(found[1]) if found else -1

    with ThreadPoolExecutor(8) as pool:
        tables = set(pool.map(_table_uuid, files, files.values())) - {None}
    # Format 1 may have no uuid, but each new table counts from 0.
    if len(tables) > 1 or sum(number(file) == 0 for file in files) > 1:
        raise DataError(
            "The folder holds the files of several Iceberg tables, as when one is dropped and "
            f"made again. Name a metadata file, or the table as {CATALOG_SCHEME}CATALOG/"
            "NAMESPACE.TABLE."
        )
    highest = max(map(number, files))
    newest = [file for file in files if number(file) == highest]
    if len(newest) > 1:
        raise DataError(
            f"Cannot tell which of {quoted(newest, 3)} was committed. "
            f"Name that file, or the table as {CATALOG_SCHEME}CATALOG/NAMESPACE.TABLE."
        )
    return newest[0]


def _store_options(uri: str) -> dict[str, str] | None:
    """The environment's settings, spelled out so that both readers of a table use the same."""
    if not is_store_uri(uri):
        return None
    names = _SETTINGS.get(uri[:2], _AZURE_SETTINGS)
    return {name: value for name in names if (value := os.environ.get(name.upper()))} or None

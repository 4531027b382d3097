"""Chooses the source for whatever the caller passed."""

import glob
import os
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from ifscale.connections.sql import DIALECTS, is_sql_uri
from ifscale.connections.stores import STORE_SCHEMES, is_store_uri
from ifscale.errors import DataError, SpecError
from ifscale.redaction import is_secret_name, redact
from ifscale.sources.base import Source
from ifscale.sources.column_options import ConvertedSource
from ifscale.sources.files.local import FileSource, PartitionedSource
from ifscale.sources.files.objects import Location, ObjectFile, locate
from ifscale.sources.files.partitions import Pruning
from ifscale.sources.frames import PolarsSource
from ifscale.sources.lakes import (
    CATALOG_SCHEME,
    METADATA_SUFFIX,
    Opener,
    Snapshot,
    SnapshotSource,
    open_delta,
    open_iceberg,
)
from ifscale.sources.where import Condition, FilteredSource
from ifscale.spec.model import Origin, Reading, Spec
from ifscale.spec.names import Headings

OpenFiles = Callable[[Pruning], PartitionedSource]

URI_FORM = "postgresql://USER:PASSWORD@HOST:PORT/DATABASE or sqlite:///loans.db"

# A spec file puts its own folder before any name that is not a URI.
_ADDRESS = re.compile(
    rf"(?<![^/\s])(jdbc|odbc|mysql|mssql|{'|'.join(DIALECTS)})(\+\w+)?(:|;?//)"
    r"|:.*@|@[\w.-]+:\d"
    r"|\b(host|dbname|user|server|driver|dsn|account)\s*=[^/]*[\s;]\w+\s*=",
    re.IGNORECASE | re.DOTALL,
)


def open_source(frame: object, spec: Spec) -> Source:
    """Open `frame`, or without one the spec's input."""
    if frame is None:
        is_ordered = spec.ties == "first"
        named = [*spec.columns, *spec.exclude, *spec.better, *spec.reading.named]
        named += [name for similarity in spec.similarities for name in similarity.named]
        return open_input(spec.input, spec.reading, spec.origin, named, order_matters=is_ordered)
    condition = _condition(spec.origin)
    return _filtered(_converted(_open_frame(frame, spec.columns), spec.reading), condition)


def open_input(
    inputs: Sequence[str],
    reading: Reading,
    origin: Origin | None = None,
    named: Collection[str] = (),
    *,
    order_matters: bool = False,
    spared: Sequence[Mapping[str, str]] = (),
    converts: bool = True,
) -> Source:
    """The `spared` partitions are opened even if `where` rules them out.

    Unless it `converts`, only the readers of text files apply the options for columns.
    """

    def converted(source: Source) -> Source:
        return _converted(source, reading) if converts else source

    def lake(snapshot: Snapshot) -> Source:
        if condition and (reading.replaces_markers or reading.named.intersection(condition.named)):
            return _filtered(converted(SnapshotSource(snapshot, None)), condition)
        return converted(SnapshotSource(snapshot, condition))

    _check_inputs(inputs)
    first, origin = inputs[0], origin or Origin()
    if is_sql_uri(first):
        from ifscale.sources.sql.source import SqlSource  # loads PyArrow

        return converted(SqlSource(first, origin, named, order_matters=order_matters))
    condition = _condition(origin)
    if first.startswith(CATALOG_SCHEME):
        return lake(open_iceberg(first))
    pruning = Pruning(condition, spared, reading=reading)
    if not is_store_uri(first):
        for name in inputs:
            _refuse_mistyped_address(name)
        if len(inputs) == 1 and (snapshot := _local_snapshot(first)):
            return lake(snapshot)
        return _files(partial(FileSource, inputs, reading), pruning, converted)
    locations = [locate(uri) for uri in inputs]
    if len(inputs) == 1 and (snapshot := _stored_snapshot(locations[0])):
        return lake(snapshot)
    from ifscale.sources.files.remote import StoreSource

    return _files(partial(StoreSource, locations, reading), pruning, converted)


def _files(
    open_files: OpenFiles, pruning: Pruning, converted: Callable[[Source], Source]
) -> Source:
    if (condition := pruning.condition) is None:
        return converted(open_files(pruning))

    @contextmanager
    def blaming_the_condition() -> Iterator[None]:
        """A mistyped condition rules nothing out, and so runs into files that it should skip."""
        try:
            yield
        except DataError:
            for place in (0, -1):
                alone = replace(pruning, only=place)
                with suppress(DataError), closing(open_files(alone)) as file:
                    FilteredSource(converted(file), condition).scan(file.columns[:1])
                    break
            raise

    with blaming_the_condition():
        source = _pruned(open_files, pruning)
    return FilteredSource(converted(source), condition, blaming_the_condition)


def _pruned(open_files: OpenFiles, pruning: Pruning) -> Source:
    source, condition = open_files(pruning), pruning.condition
    if condition and (stored := source.stored_partitions.intersection(condition.named)):
        source.close()
        source = open_files(replace(pruning, stored=stored))
    return source


def _check_inputs(inputs: Sequence[str]) -> None:
    if not inputs:
        raise SpecError("There is no input. Name a file or a folder, or set input in the spec.")
    for name in inputs:
        stands_alone = is_sql_uri(name) or name.startswith(CATALOG_SCHEME)
        if stands_alone and len(inputs) > 1:
            raise SpecError(f"{redact(name)} must be the only input.")
        if re.match(r"[\w+.:-]+://", name) and not (stands_alone or is_store_uri(name)):
            known = ", ".join(f"{scheme}://" for scheme in (*STORE_SCHEMES, *DIALECTS, "iceberg"))
            raise SpecError(
                f"Cannot read {redact(name)}. Give a path, or one of {known}. "
                f"A database is named as {URI_FORM}."
            )
    if len(set(map(is_store_uri, inputs))) > 1:
        raise SpecError("The input mixes local files and an object store. Name only one kind.")


def _condition(origin: Origin) -> Condition | None:
    if origin.table or origin.query:
        raise SpecError(
            f"--table and --query need a database URI as the input, such as {URI_FORM}. "
            "To choose rows of any other input, use --where."
        )
    return Condition(origin) if origin.where or origin.param else None


def _converted(source: Source, reading: Reading) -> Source:
    return ConvertedSource(source, Headings(source.columns).fit_reading(reading))


def _filtered(source: Source, condition: Condition | None) -> Source:
    return FilteredSource(source, condition) if condition else source


def _local_snapshot(name: str) -> Snapshot | None:
    path = Path(os.path.expanduser(name)).absolute()  # noqa: PTH111 (it tolerates having no home)
    if (path / "_delta_log").is_dir():
        return open_delta(str(path))
    if path.name.endswith(METADATA_SUFFIX) and path.is_file():
        return open_iceberg(str(path))
    metadata = path.glob(f"metadata/*{METADATA_SUFFIX}")
    files: dict[str, Opener] = {str(file): partial(file.open, "rb") for file in metadata}
    return open_iceberg(str(path), files) if files else None


def _stored_snapshot(location: Location) -> Snapshot | None:
    if location.is_exact:
        return open_iceberg(location.uri) if location.uri.endswith(METADATA_SUFFIX) else None
    if location.pattern:
        return None
    if any(location.below(stored)[0] == "_delta_log" for stored in location.objects):
        return open_delta(location.uri)
    metadata = (
        stored for stored in location.objects if location.below(stored)[:-1] == ("metadata",)
    )
    files: dict[str, Opener] = {
        stored.uri: partial(ObjectFile, stored)
        for stored in metadata
        if stored.uri.endswith(METADATA_SUFFIX)
    }
    return open_iceberg(location.uri, files) if files else None


def _open_frame(frame: object, named: Collection[str]) -> Source:
    if isinstance(frame, Source):  # an engine's own kind of frame
        return frame
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return PolarsSource(frame)
    from ifscale.sources.arrow import ArrowSource, PandasSource  # loads PyArrow

    pandas = sys.modules.get("pandas")
    if pandas and isinstance(frame, pandas.DataFrame):
        return PandasSource(frame, named)
    if hasattr(frame, "__arrow_c_stream__"):
        return ArrowSource(frame)
    raise SpecError(
        f"Cannot audit a {type(frame).__name__}. Pass a path, a list of paths, "
        "a Polars or pandas frame, or an Arrow stream."
    )


def _refuse_mistyped_address(name: str) -> None:
    """Refuse a missing file that looks like a database, without quoting any secret in it."""
    if not (_ADDRESS.search(name) or any(map(is_secret_name, re.findall(r"(\w+)\s*=", name)))):
        return
    path = os.path.expanduser(name)  # noqa: PTH111 (it tolerates having no home)
    if not (os.path.lexists(path) or any(glob.iglob(path, recursive=True))):  # noqa: PTH207
        raise DataError(
            "The input does not exist, and looks like the address of a database. "
            f"Write that as a URI, such as {URI_FORM}, and give --table or --query."
        )

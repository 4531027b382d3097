"""A SQL database that holds many runs, each written whole or not at all."""

import datetime as dt
import io
import json
import re
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import polars as pl

from ifscale.catalogue import Use, names_for
from ifscale.connections import bigquery, snowflake
from ifscale.connections.failures import Failures
from ifscale.connections.sql import connect, database_file, dialect_of
from ifscale.errors import OutputError, SpecError
from ifscale.results.history import CASE, PastRun, in_order
from ifscale.results.retries import Run, check_retry
from ifscale.results.rows import as_bytes
from ifscale.results.sinks import tables
from ifscale.results.sinks.databases import Database, DuckDB, PostgreSQL, SQLite
from ifscale.results.sinks.shape import ShapeError, existing, migrate
from ifscale.results.sinks.warehouses import BigQuery, Snowflake
from ifscale.runtime.progress import Progress
from ifscale.summary.types import Summary, compared_rows

_RELEASED = ("postgresql", "sqlite", "duckdb")  # the sinks of version 0.1.0
_NO_RIGHT = re.compile(r"permission denied|UNAUTHORIZED")

_KINDS: dict[str, type[Database]] = {
    "postgresql": PostgreSQL,
    "sqlite": SQLite,
    "duckdb": DuckDB,
    "bigquery": BigQuery,
    "snowflake": Snowflake,
}


class Sink:
    """It holds no connection between calls, since an idle one may not outlast a long search."""

    def __init__(self, uri: str) -> None:
        check_address(uri)
        self._uri, self._tables = uri, tables.TABLES

    def rehearse(self, inputs: Iterable[Path], run: Run) -> list[str]:
        """Find wrong shapes, missing rights and a run id that is taken. Gives warnings."""
        file = database_file(self._uri)
        is_read = bool(file and any(file.resolve() == path.resolve() for path in inputs))
        try:
            self._rehearse(run, is_read)
        except OutputError as error:
            # Another try would not mend a missing right, or a table of the user's own.
            is_lasting = isinstance(error, ShapeError) or _NO_RIGHT.search(str(error))
            if dialect_of(self._uri).name not in _RELEASED or not is_lasting:
                raise
            # Never one that the run fills: a test of the verdicts would pass on no rows.
            unused = (table for table in self._tables if not table.foreseen(run["spec"]))
            spared = [table.name for table in unused if table.is_dispensable]
            self._tables = tuple(table for table in self._tables if table.name not in spared)
            self._rehearse(run, is_read)
            return [f"This run does not clear the sink's {' or '.join(spared)}. {error}"]
        return []

    def _rehearse(self, run: Run, is_read: bool) -> None:
        # DuckDB would not yet open for writing a file that is open for reading.
        with transaction(self._uri, read_only=is_read) as database:
            if is_read:
                found = list(existing(database, self._tables))
            else:
                wanted = self._wanted(run["spec"])
                found = migrate(database, self._tables, wanted)
                database.rehearse(found, wanted)
            if tables.RUNS.name in found:
                _is_retry(database, run)

    def _wanted(self, keys: Mapping[str, Any]) -> list[tables.Table]:
        return [part for table in self._tables if (part := table.foreseen(keys))]

    @contextmanager
    def writing(
        self, summary: Summary, flagged: Iterable[pl.DataFrame], leads: Iterable[pl.DataFrame] = ()
    ) -> Iterator[None]:
        """Replace the rows of an earlier try, and commit if the block then succeeds."""
        run_id = str(summary["run_id"])
        wanted = self._wanted({**summary["spec"], "gate": summary.get("gates")})
        spooled = {tables.FLAGGED_ROWS.name: flagged, tables.LEAD_ROWS.name: leads}
        rows = [
            (
                table,
                [table.shaped(table.rows(summary), run_id)]
                if table.rows
                else _only(table, spooled[table.name]),
            )
            for table in wanted
        ]
        with transaction(self._uri) as database:
            cleared = migrate(database, self._tables, wanted)
            is_retry = _is_retry(database, summary)
            with database.replacing(run_id, cleared, rows, is_retry=is_retry):
                yield

    def runs(self) -> list[PastRun]:
        """Oldest first."""
        with transaction(self._uri, read_only=True) as database:
            found = existing(
                database, [table for table in self._tables if not table.is_dispensable]
            )
            run_table, metric_table = map(
                database.place, (tables.RUNS.name, tables.RUN_METRICS.name)
            )
            if not found.keys() >= {tables.RUNS.name, tables.RUN_METRICS.name}:
                return []
            shown = [
                metric
                for metric in names_for(Use.HISTORY)
                if metric in found[tables.RUN_METRICS.name]
            ]
            keys, nulls_last = (*CASE, *shown), [f"{metric} IS NULL" for metric in shown]
            runs = database.fetch(f"SELECT run_id, created, row_count, mode, spec FROM {run_table}")
            against = database.fetch(
                f"SELECT run_id, summary FROM {run_table} WHERE spec LIKE '%\"against\": [%'"
            )
            records = database.fetch(
                # SQLite's driver guesses types from the first rows, so those must not be null.
                f"SELECT run_id, {', '.join(keys)} FROM {metric_table} "
                f"ORDER BY {', '.join([*nulls_last, *CASE])}"
            )
        metrics: dict[str, list[dict[str, Any]]] = defaultdict(list)
        for run_id, *values in records:
            metrics[run_id].append(dict(zip(keys, values, strict=True)))
        compared = {run_id: compared_rows(json.loads(summary)) for run_id, summary in against}
        return in_order(
            PastRun(
                run_id,
                _iso(created),
                rows,
                mode,
                json.loads(spec),
                metrics[run_id],
                compared.get(run_id, rows),
            )
            for run_id, created, rows, mode, spec in runs
        )


def _is_retry(database: Database, run: Run) -> bool:
    """Whether the sink has the run's id. Raises if that is another audit's."""
    place, marker = database.place(tables.RUNS.name), database.dialect.placeholder(1)
    earlier = database.fetch(f"SELECT summary FROM {place} WHERE run_id = {marker}", run["run_id"])
    for (summary,) in earlier:
        stored = json.loads(summary) | {"run_id": run["run_id"]}
        check_retry(run, stored, "The sink", f"delete its row from {tables.RUNS.name}.")
    return bool(earlier)


def _only(table: tables.Table, frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Without the later columns that this run has no use for."""
    return (frame.select(table.columns.keys()) for frame in frames)


class Spool:
    """Holds a table's rows until the audit ends, so that the transaction is short.

    Its file has no name, so that no ending leaves it behind.
    """

    def __init__(self) -> None:
        with _spooling():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._parts: dict[str, tuple[int, int]] = {}  # each one's start and size
        self._lock = threading.Lock()

    def add(self, name: str, frame: pl.DataFrame) -> None:
        """Set a part aside, from any thread."""
        if frame.is_empty():
            return
        content = as_bytes(frame)
        with self._lock, _spooling():
            self._parts[name] = self._file.seek(0, io.SEEK_END), self._file.write(content)
            self._file.flush()

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for _, (start, size) in sorted(self._parts.items()):
            self._file.seek(start)
            yield pl.read_parquet(self._file.read(size))

    def close(self) -> None:
        with suppress(OSError):  # a full disk fails the last flush too
            self._file.close()


@contextmanager
def _spooling() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"Cannot hold the sink's rows in the temporary folder: {error.strerror}. "
            "Free some space, or set TMPDIR to another folder."
        ) from error


class PendingRun:
    """An audit under way, on its way to a sink."""

    def __init__(self, sink: Sink, run_id: str) -> None:
        self._sink, self.run_id = sink, run_id
        self._flagged, self._leads = Spool(), Spool()

    def add_rows(self, name: str, records: pl.DataFrame) -> None:
        """Take the flags and leads among a part's records, from any thread."""
        self._flagged.add(name, tables.flagged_rows(records, self.run_id))
        self._leads.add(name, tables.lead_rows(records, self.run_id))

    def other_runs(self) -> list[PastRun]:
        return [run for run in self._sink.runs() if run.run_id != self.run_id]

    def written(self, summary: Summary) -> AbstractContextManager[None]:
        return self._sink.writing(summary, self._flagged, self._leads)

    def close(self) -> None:
        self._flagged.close()
        self._leads.close()


@contextmanager
def open_sink(
    uri: str, run_id: str, inputs: Iterable[Path], keys: Mapping[str, Any], progress: Progress
) -> Iterator[PendingRun]:
    if not run_id.strip():
        raise SpecError("The run id is empty. Give --run-id a value, or leave it out.")
    sink = Sink(uri)
    for warning in sink.rehearse(inputs, {"run_id": run_id, "spec": keys}):
        progress.caution(warning)
    with closing(PendingRun(sink, run_id)) as pending:
        yield pending


def _iso(created: dt.datetime | str) -> str:
    if isinstance(created, str):
        return created
    return created.astimezone(dt.UTC).isoformat(timespec="seconds")


def check_address(uri: str) -> None:
    name = dialect_of(uri).name
    if str(database_file(uri)) == ":memory:":
        raise SpecError("A sink in memory would be lost when the audit ends. Name a file.")
    if name == "bigquery" and "dataset_id" not in bigquery.options_of(uri):
        raise SpecError("A sink needs a dataset for its tables: bigquery://PROJECT/DATASET.")
    if name == "snowflake" and not snowflake.options_of(uri).keys() >= {"database", "schema"}:
        raise SpecError(
            "A sink needs a schema for its tables: snowflake://USER@ACCOUNT/DATABASE/SCHEMA."
        )


@contextmanager
def transaction(uri: str, *, read_only: bool = False) -> Iterator[Database]:
    """Whatever is not committed in the block is rolled back."""
    action = "read the sink" if read_only else "write to the sink"
    failures = Failures(action, uri, "Check the database, and run again.", OutputError)
    connection, dialect = connect(uri, read_only=read_only)
    try:
        database = _KINDS[dialect.name](connection, dialect, failures)
        database.check_place()
        if not read_only:
            database.begin_writing()
        yield database
    finally:
        with suppress(Exception):  # a lost connection has nothing left to close
            connection.close()

"""A SQL database that holds many runs, each written whole or not at all."""

import datetime as dt
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from ifscale.connections.sql import database_file
from ifscale.errors import SpecError
from ifscale.results.history import CASE, PastRun, in_order
from ifscale.results.sinks import tables
from ifscale.results.sinks.databases import Database, check_supported, transaction
from ifscale.results.sinks.shape import create, missing_tables
from ifscale.results.sinks.spool import Spool, open_spool
from ifscale.summary.file import MEASURES, Summary


class Sink:
    """It holds no connection between calls, since an idle one may not outlast a long search."""

    def __init__(self, uri: str) -> None:
        check_supported(uri)
        self._uri = uri

    def rehearse(self, inputs: Iterable[Path]) -> None:
        """Find wrong shapes and missing rights, and change nothing."""
        file = database_file(self._uri)
        if file and any(file.resolve() == path.resolve() for path in inputs):
            # It is open for reading, so DuckDB would not open it for writing yet.
            with transaction(self._uri, read_only=True) as database:
                missing_tables(database)
            return
        with transaction(self._uri) as database:
            _make_tables(database)
            for table in tables.TABLES:
                database.run(f"DELETE FROM {table.name} WHERE run_id = '' AND 1 = 0")
                database.append(table, [pl.DataFrame(schema=table.columns)])

    @contextmanager
    def writing(self, summary: Summary, flagged: Iterable[pl.DataFrame]) -> Iterator[None]:
        """Replace the rows of the summary's run, and commit if the block then succeeds."""
        with transaction(self._uri) as database:
            _make_tables(database)
            marker = database.dialect.placeholder(1)
            for table in reversed(tables.TABLES):
                database.run(f"DELETE FROM {table.name} WHERE run_id = {marker}", summary["run_id"])
            database.append(tables.RUNS, [tables.run_row(summary)])
            database.append(tables.METRICS, [tables.metric_rows(summary)])
            database.append(tables.GROUP_METRICS, [tables.group_rows(summary)])
            database.append(tables.FLAGGED_ROWS, flagged)
            yield
            database.commit()

    def runs(self) -> list[PastRun]:
        """Oldest first."""
        keys = (*CASE, *MEASURES)
        with transaction(self._uri, read_only=True) as database:
            if {tables.RUNS.name, tables.METRICS.name} & {t.name for t in missing_tables(database)}:
                return []
            runs = database.fetch(
                f"SELECT run_id, created, row_count, mode, spec FROM {tables.RUNS.name}"
            )
            records = database.fetch(
                # SQLite's driver guesses types from the first rows, so those must not be null.
                f"SELECT run_id, {', '.join(keys)} FROM {tables.METRICS.name} "
                "ORDER BY consistency IS NULL, decision_column, similarity, k"
            )
        metrics: dict[str, list[dict[str, Any]]] = defaultdict(list)
        for run_id, *values in records:
            metrics[run_id].append(dict(zip(keys, values, strict=True)))
        return in_order(
            PastRun(run_id, _iso(created), rows, mode, json.loads(spec), metrics[run_id])
            for run_id, created, rows, mode, spec in runs
        )


class PendingRun:
    """An audit under way, on its way to a sink."""

    def __init__(self, sink: Sink, run_id: str, spool: Spool) -> None:
        self._sink, self.run_id, self._spool = sink, run_id, spool

    def add_rows(self, name: str, records: pl.DataFrame) -> None:
        """Take the flagged ones among a part's records, from any thread."""
        self._spool.add(name, tables.flagged_rows(records, self.run_id))

    def other_runs(self) -> list[PastRun]:
        return [run for run in self._sink.runs() if run.run_id != self.run_id]

    def written(self, summary: Summary) -> AbstractContextManager[None]:
        return self._sink.writing(summary, self._spool)


@contextmanager
def open_sink(uri: str, run_id: str, inputs: Iterable[Path] = ()) -> Iterator[PendingRun]:
    if not run_id.strip():
        raise SpecError("The run id is empty. Give --run-id a value, or leave it out.")
    sink = Sink(uri)
    sink.rehearse(inputs)
    with open_spool() as spool:
        yield PendingRun(sink, run_id, spool)


def _make_tables(database: Database) -> None:
    for table in missing_tables(database):
        create(database, table)


def _iso(created: dt.datetime | str) -> str:
    if isinstance(created, str):
        return created
    return created.astimezone(dt.UTC).isoformat(timespec="seconds")

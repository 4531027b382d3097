"""One transaction on a sink's database, and what differs between ordinary databases."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, ClassVar, NamedTuple

import polars as pl
import pyarrow as pa

from ifscale.connections.failures import Failures
from ifscale.connections.sql import Dialect
from ifscale.results.sinks.tables import BOOLEAN, FLOAT, INTEGER, TEXT, TIME, Table

_POSTGRESQL_LOCK = int.from_bytes(b"ifscale")
_SQLITE_WAIT_MS = 60_000
_DUCKDB_MEMORY = "80MB"  # it would take most of the machine's

Rows = Sequence[tuple[Table, Iterable[pl.DataFrame]]]


class Column(NamedTuple):
    type: str
    required: bool


class Database:
    types: ClassVar[dict[pl.DataType, str]]
    """As the database's catalogue spells them."""
    has_keys = True

    def __init__(self, connection: Any, dialect: Dialect, failures: Failures) -> None:
        self._connection, self._failures, self.dialect = connection, failures, dialect

    def run(self, statement: str, *parameters: object) -> None:
        with self._failures, self._cursor() as cursor:
            cursor.execute(statement, parameters or None)

    def fetch(self, statement: str, *parameters: object) -> list[tuple[Any, ...]]:
        with self._failures, self._cursor() as cursor:
            cursor.execute(statement, parameters or None)
            return list(cursor.fetchall())

    def append(self, table: Table, frames: Iterable[pl.DataFrame]) -> None:
        for frame in frames:
            with self._failures, self._cursor() as cursor:
                cursor.adbc_ingest(
                    table.name, frame.select(*table.columns).to_arrow(), mode="append"
                )

    def place(self, name: str) -> str:
        """How a statement names one of the sink's tables."""
        return name

    @contextmanager
    def replacing(
        self, run_id: str, cleared: Sequence[str], rows: Rows, *, is_retry: bool
    ) -> Iterator[None]:
        """Put the rows in the place of the run's, and commit if the block then succeeds.

        `is_retry` tells a database without locks whether the id was there when it was checked.
        """
        for name in cleared:
            self.run(f"DELETE FROM {name} WHERE run_id = {self.dialect.placeholder(1)}", run_id)
        for table, frames in rows:
            self.append(table, frames)
        yield
        with self._failures:
            self._connection.commit()

    def adding(self, table: str, columns: Sequence[str]) -> list[str]:
        """The statements that add columns, given as their definitions."""
        return [f"ALTER TABLE {self.place(table)} ADD COLUMN {column}" for column in columns]

    def rehearse(self, cleared: Sequence[str], wanted: Sequence[Table]) -> None:
        """Use the rights that `replacing` needs, and change no row."""
        for name in cleared:
            self.run(f"DELETE FROM {name} WHERE run_id = '' AND 1 = 0")
        for table in wanted:
            self.append(table, [pl.DataFrame(schema=table.columns)])

    def columns(self, table: Table) -> dict[str, Column]:
        """Empty if there is no such table."""
        found = self._describe(table.name)
        return {name: Column(kind.upper(), bool(required)) for name, kind, required in found}

    def check_place(self) -> None:
        """Raise if the dataset or schema for the tables does not exist."""

    def begin_writing(self) -> None:
        """Wait for other writers, so that two tries of one run cannot both add their rows."""

    def _describe(self, table: str) -> list[tuple[Any, ...]]:
        raise NotImplementedError

    @contextmanager
    def _cursor(self) -> Iterator[Any]:
        with closing(self._connection.cursor()) as cursor:
            yield cursor


class PostgreSQL(Database):
    types: ClassVar = {
        TEXT: "TEXT",
        INTEGER: "BIGINT",
        FLOAT: "DOUBLE PRECISION",
        BOOLEAN: "BOOLEAN",
        TIME: "TIMESTAMP WITH TIME ZONE",
    }

    def begin_writing(self) -> None:
        self.fetch(f"SELECT 1 FROM pg_advisory_xact_lock({_POSTGRESQL_LOCK})")

    def _describe(self, table: str) -> list[tuple[Any, ...]]:
        # In the current schema alone, since that is where the driver appends.
        return self.fetch(
            "SELECT attname::text, format_type(atttypid, atttypmod), attnotnull FROM pg_attribute "
            "WHERE attrelid = to_regclass(quote_ident(current_schema()) || '.' || $1) "
            "AND attnum > 0 AND NOT attisdropped",
            table,
        )


class SQLite(Database):
    types: ClassVar = {
        TEXT: "TEXT",
        INTEGER: "INTEGER",
        FLOAT: "REAL",
        BOOLEAN: "INTEGER",
        TIME: "TEXT",
    }

    def append(self, table: Table, frames: Iterable[pl.DataFrame]) -> None:
        times_as_text = pl.col(TIME).dt.to_string("%FT%T%:z")
        super().append(table, (frame.with_columns(times_as_text) for frame in frames))

    def begin_writing(self) -> None:
        self.fetch(f"PRAGMA busy_timeout = {_SQLITE_WAIT_MS}")
        # A transaction that begins by reading is refused the write lock, and does not wait for it.
        self.run("ROLLBACK")
        self.run("BEGIN IMMEDIATE")

    def _describe(self, table: str) -> list[tuple[Any, ...]]:
        return self.fetch('SELECT name, type, "notnull" FROM pragma_table_info(?)', table)


class DuckDB(Database):
    """It admits one writing process at a time, and refuses the others as they connect."""

    types: ClassVar = PostgreSQL.types | {TEXT: "VARCHAR", FLOAT: "DOUBLE"}

    @contextmanager
    def replacing(
        self, run_id: str, cleared: Sequence[str], rows: Rows, *, is_retry: bool
    ) -> Iterator[None]:
        """Its limits are those of every connection to the file, the caller's own too."""
        [(memory, threads)] = self.fetch(
            "SELECT current_setting('memory_limit'), current_setting('threads')"
        )
        with closing(self._connection.cursor()) as apart:  # from a transaction that may fail
            try:
                with self._failures:
                    apart.execute(f"SET memory_limit = '{_DUCKDB_MEMORY}'; SET threads = 1")
                with super().replacing(run_id, cleared, rows, is_retry=is_retry):
                    yield
            finally:
                with self._failures:
                    apart.execute(f"SET memory_limit = '{memory}'; SET threads = {threads}")

    def append(self, table: Table, frames: Iterable[pl.DataFrame]) -> None:
        # As one statement, whose rows go to disk as they come. Many small ones stay in memory.
        schema = pl.DataFrame(schema=table.columns).to_arrow().schema
        parts = (frame.select(*table.columns).to_arrow() for frame in frames)
        batches = (batch for part in parts for batch in part.to_batches())
        stream = pa.RecordBatchReader.from_batches(schema, batches)
        with self._failures:
            self._connection.register("ifscale_new", stream)
        self.run(f"INSERT INTO {table.name} BY NAME FROM ifscale_new")

    def fetch(self, statement: str, *parameters: object) -> list[tuple[Any, ...]]:
        with self._failures:  # through Arrow, since its own way with time zones needs pytz
            found = self._connection.sql(statement, params=parameters or None).to_arrow_table()
        return pl.DataFrame(found).rows()

    def _describe(self, table: str) -> list[tuple[Any, ...]]:
        return self.fetch(
            "SELECT column_name, data_type, NOT is_nullable FROM duckdb_columns() "
            "WHERE database_name = current_database() AND schema_name = current_schema() "
            "AND table_name = ?",
            table,
        )

    @contextmanager
    def _cursor(self) -> Iterator[Any]:
        yield self._connection  # a cursor would be outside the transaction

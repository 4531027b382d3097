"""One transaction on a sink's database. What differs between databases is all here."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, ClassVar, NamedTuple

import polars as pl
import pyarrow as pa

from ifscale.connections.failures import Failures
from ifscale.connections.sql import Dialect, connect, database_file, dialect_of
from ifscale.errors import OutputError, SpecError
from ifscale.results.sinks.tables import BOOLEAN, FLOAT, INTEGER, TEXT, TIME, Table

_POSTGRESQL_LOCK = int.from_bytes(b"ifscale")
_SQLITE_WAIT_MS = 60_000


class Column(NamedTuple):
    type: str
    required: bool


class Database:
    types: ClassVar[dict[pl.DataType, str]]
    """As the database's catalogue spells them."""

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

    def commit(self) -> None:
        with self._failures:
            self._connection.commit()

    def columns(self, table: Table) -> dict[str, Column]:
        """Empty if there is no such table."""
        found = self._describe(table.name)
        return {name: Column(kind.upper(), bool(required)) for name, kind, required in found}

    def wait_for_other_writers(self) -> None:
        """So that two tries of one run cannot both add their rows."""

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

    def wait_for_other_writers(self) -> None:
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

    def wait_for_other_writers(self) -> None:
        self.fetch(f"PRAGMA busy_timeout = {_SQLITE_WAIT_MS}")
        # A transaction that begins by reading is refused the write lock, and does not wait for it.
        self.run("ROLLBACK")
        self.run("BEGIN IMMEDIATE")

    def _describe(self, table: str) -> list[tuple[Any, ...]]:
        return self.fetch('SELECT name, type, "notnull" FROM pragma_table_info(?)', table)


class DuckDB(Database):
    """It admits one writing process at a time, and refuses the others as they connect."""

    types: ClassVar = PostgreSQL.types | {TEXT: "VARCHAR", FLOAT: "DOUBLE"}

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


_KINDS: dict[str, type[Database]] = {"postgresql": PostgreSQL, "sqlite": SQLite, "duckdb": DuckDB}


def check_supported(uri: str) -> None:
    dialect = dialect_of(uri)
    if dialect.name not in _KINDS:
        raise SpecError(
            f"{dialect.title} cannot be a sink: ifscale cannot promise to write a run there in one "
            "transaction. Use PostgreSQL, DuckDB or SQLite, or write --out to an object store "
            "and load its Parquet files."
        )
    if str(database_file(uri)) == ":memory:":
        raise SpecError("A sink in memory would be lost when the audit ends. Name a file.")


@contextmanager
def transaction(uri: str, *, read_only: bool = False) -> Iterator[Database]:
    """Whatever is not committed in the block is rolled back."""
    action = "read the sink" if read_only else "write to the sink"
    failures = Failures(action, uri, "Check the database, and run again.", OutputError)
    connection, dialect = connect(uri, read_only=read_only)
    try:
        database = _KINDS[dialect.name](connection, dialect, failures)
        if not read_only:
            database.wait_for_other_writers()
        yield database
    finally:
        with suppress(Exception):  # a lost connection has nothing left to close
            connection.close()

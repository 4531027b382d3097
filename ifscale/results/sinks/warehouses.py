"""Warehouses as sinks. Rows are loaded into staging tables, and one transaction publishes them.

A change of a table cannot be part of a transaction here, and takes effect at once.
"""

import math
import secrets
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from typing import IO, Any, ClassVar

import polars as pl
import pyarrow.parquet as pq

from ifscale.errors import OutputError
from ifscale.results.sinks.databases import Column, Database, Rows
from ifscale.results.sinks.tables import BOOLEAN, FLOAT, INTEGER, RUNS, TEXT, TIME, Table

_TAKEN = "Another run took this run id meanwhile, and was kept"


class Warehouse(Database):
    has_keys = False
    _file_bytes: ClassVar[float] = math.inf  # beyond which rows go into another file

    @contextmanager
    def replacing(
        self, run_id: str, cleared: Sequence[str], rows: Rows, *, is_retry: bool
    ) -> Iterator[None]:
        with ExitStack() as stack:
            staged = {table.name: self._staged(table, frames, stack) for table, frames in rows}
            this_run = f"run_id IN (SELECT run_id FROM {staged[RUNS.name]})"
            of_run = {name: f"FROM {self.place(name)} WHERE {this_run}" for name in cleared}
            earlier = of_run.pop(RUNS.name)
            deletes = [f"DELETE {found}" for found in of_run.values()]
            if is_retry:
                deletes.append(f"DELETE {earlier}")
            inserts = [self._copy(t, staging) for t, _ in rows if (staging := staged[t.name])]
            yield
            with self._failures:
                self._publish(deletes, None if is_retry else earlier, inserts)

    def rehearse(self, cleared: Sequence[str], wanted: Sequence[Table]) -> None:
        """It reads none of the tables' columns, since a policy may hide those from a writer."""
        with self._failures, ExitStack() as stack:
            empty = self.place(self._new_staging(wanted[0], stack))
            for name in cleared:
                self._check(f"DELETE FROM {self.place(name)} WHERE 1 = 0")
            for table in wanted:
                nulls = (f"CAST(NULL AS {self.types[dtype]})" for dtype in table.columns.values())
                self._check(self._copy(table, empty, nulls))

    def _copy(self, table: Table, source: str, values: Iterable[str] | None = None) -> str:
        columns, selected = ", ".join(table.columns), ", ".join(values or table.columns)
        return f"INSERT INTO {self.place(table.name)} ({columns}) SELECT {selected} FROM {source}"

    def _staged(self, table: Table, frames: Iterable[pl.DataFrame], stack: ExitStack) -> str | None:
        """The staging table's place, unless there are no rows."""
        parts = (frame.select(*table.columns).to_arrow() for frame in frames if frame.height)
        staging, rows = None, 0
        with self._failures:
            for first in parts:
                staging = staging or self._new_staging(table, stack)
                with tempfile.TemporaryFile() as file:  # nameless, so that no ending leaves it
                    with pq.ParquetWriter(file, first.schema) as writer:
                        for part in chain([first], parts):
                            writer.write_table(part)
                            rows += part.num_rows
                            if file.tell() > self._file_bytes:
                                break
                    file.seek(0)
                    loaded = self._load(table, staging, file)
                if loaded != rows:
                    raise OutputError(
                        f"{self.dialect.title} loaded {loaded:,} of the {rows:,} rows for "
                        f"{table.name}, so nothing was published. Run again."
                    )
        return staging and self.place(staging)

    def _new_staging(self, table: Table, stack: ExitStack) -> str:
        name = f"ifscale_staging_{secrets.token_hex(8)}"
        self._create(
            name, {column: self.types[dtype] for column, dtype in table.columns.items()}, stack
        )
        return name

    def _create(self, staging: str, columns: dict[str, str], stack: ExitStack) -> None:
        """A table that goes away by itself if this process is killed."""
        raise NotImplementedError

    def _load(self, table: Table, staging: str, parquet: IO[bytes]) -> int:
        """Gives the rows that the staging table then has."""
        raise NotImplementedError

    def _check(self, idle_statement: str) -> None:
        raise NotImplementedError

    def _publish(self, deletes: Sequence[str], absent: str | None, inserts: Sequence[str]) -> None:
        """In one transaction, which fails if the FROM clause `absent` has a row."""
        raise NotImplementedError


class BigQuery(Warehouse):
    types: ClassVar = {
        TEXT: "STRING",
        INTEGER: "INT64",
        FLOAT: "FLOAT64",
        BOOLEAN: "BOOL",
        TIME: "TIMESTAMP",
    }
    _FORMER_NAMES: ClassVar = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL"}

    def place(self, name: str) -> str:
        return self.dialect.quote(self._connection.path_of(name))

    def check_place(self) -> None:
        with self._failures:
            self._connection.check_dataset()

    def run(self, statement: str, *parameters: object) -> None:
        self.fetch(statement, *parameters)

    def fetch(self, statement: str, *parameters: object) -> list[tuple[Any, ...]]:
        with self._failures:
            return [row.values() for row in self._connection.run(statement, parameters)]

    def columns(self, table: Table) -> dict[str, Column]:
        with self._failures:
            fields = self._connection.fields_of(table.name)
        return {
            field.name.lower(): Column(
                self._FORMER_NAMES.get(field.field_type, field.field_type), field.mode == "REQUIRED"
            )
            for field in fields
        }

    def adding(self, table: str, columns: Sequence[str]) -> list[str]:
        """In one statement, since a table takes five updates in ten seconds."""
        additions = ", ".join(f"ADD COLUMN {column}" for column in columns)
        return [f"ALTER TABLE {self.place(table)} {additions}"]

    def _create(self, staging: str, columns: dict[str, str], stack: ExitStack) -> None:
        def drop() -> None:
            with suppress(Exception):  # it expires
                self._connection.drop(staging)

        stack.callback(drop)
        self._connection.create_for_a_day(staging, columns)

    def _load(self, table: Table, staging: str, parquet: IO[bytes]) -> int:
        return int(self._connection.load(staging, parquet))

    def _check(self, idle_statement: str) -> None:
        self._connection.describe(idle_statement)

    def _publish(self, deletes: Sequence[str], absent: str | None, inserts: Sequence[str]) -> None:
        """As one job, which the service finishes or rolls back whatever becomes of this process."""
        guard = [f"SELECT ERROR('{_TAKEN}: ' || run_id) {absent}"] if absent else []
        script = ["BEGIN TRANSACTION", *deletes, *guard, *inserts, "COMMIT TRANSACTION"]
        self._connection.run(";\n".join(script))


class Snowflake(Warehouse):
    types: ClassVar = {
        TEXT: "TEXT",
        INTEGER: "NUMBER",
        FLOAT: "FLOAT",
        BOOLEAN: "BOOLEAN",
        TIME: "TIMESTAMP_TZ",
    }
    _file_bytes = 1 << 24  # the connector encrypts a stream in memory

    def check_place(self) -> None:
        if self.fetch("SELECT CURRENT_SCHEMA()") == [(None,)]:
            raise OutputError(
                "The sink's database or schema does not exist, or the role may not use it."
            )

    def _describe(self, table: str) -> list[tuple[Any, ...]]:
        return self.fetch(
            "SELECT LOWER(column_name), data_type, is_nullable = 'NO' "
            "FROM information_schema.columns "
            "WHERE table_schema = CURRENT_SCHEMA() AND table_name = ? ORDER BY ordinal_position",
            table.upper(),
        )

    def _create(self, staging: str, columns: dict[str, str], stack: ExitStack) -> None:
        listed = ", ".join(f"{name} {kind}" for name, kind in columns.items())
        self.run(f"CREATE TEMPORARY TABLE {staging} ({listed})")
        self.run(f"CREATE TEMPORARY STAGE {staging}")

    def _load(self, table: Table, staging: str, parquet: IO[bytes]) -> int:
        values = (f'$1:"{name}"::{self.types[dtype]}' for name, dtype in table.columns.items())
        name = f"{secrets.token_hex(8)}.parquet"  # COPY skips a name that it has loaded
        with self._cursor() as cursor:
            cursor.execute(
                f"PUT file://{name} @{staging} AUTO_COMPRESS = FALSE", file_stream=parquet
            )
        self.run(
            f"COPY INTO {staging} FROM (SELECT {', '.join(values)} FROM @{staging}) "
            "FILE_FORMAT = (TYPE = PARQUET USE_LOGICAL_TYPE = TRUE) PURGE = TRUE"
        )
        return int(self.fetch(f"SELECT COUNT(*) FROM {staging}")[0][0])

    def _check(self, idle_statement: str) -> None:
        self.run(idle_statement)

    def _publish(self, deletes: Sequence[str], absent: str | None, inserts: Sequence[str]) -> None:
        """If a statement fails, closing the session rolls the others back."""
        self.run("BEGIN TRANSACTION")
        for statement in deletes:  # their locks make other writers wait
            self.run(statement)
        if absent and self.fetch(f"SELECT 1 {absent}"):
            self.run("ROLLBACK")
            raise OutputError(f"{_TAKEN}. Give each audit its own --run-id.")
        for statement in inserts:
            self.run(statement)
        self.run("COMMIT")

"""Reads a relation as Arrow batches: as suits most drivers, and from DuckDB and SQLite."""

import datetime as dt
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from decimal import Decimal
from itertools import chain
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from ifscale.connections.sql import Dialect
from ifscale.errors import DataError, Problems
from ifscale.sources.arrow import from_arrow
from ifscale.sources.base import Scan
from ifscale.sources.where import typed
from ifscale.spec.values import Scalar

BATCH_ROWS = 1 << 14

# Infinite dates and times, as stored. PostgreSQL's driver overflows, and puts both in the past.
_INFINITE_DAYS = {2**31 - 1, 1 - 2**31, 10_956 - 2**31, 10_957 - 2**31}
_INFINITE_TIMES = {2**63 - 1, 1 - 2**63, 946_684_799_999_999 - 2**63, 946_684_800_000_000 - 2**63}

_COPY = "temp.ifscale_input"
_EXAMPLES = {"integer": "0", "real": "0.5", "text": "''", "blob": "x'00'"}


class Reader:
    """`relation` is all that follows FROM. A driver's errors pass through as they are."""

    def __init__(
        self,
        connection: Any,
        dialect: Dialect,
        relation: str,
        values: Sequence[Scalar],
        table: str | None,
    ) -> None:
        self._table = table  # None for a query
        self._connection, self._quote, self._relation = connection, dialect.quote, relation
        self._values = [self._bound(value) for value in values]
        self._cursors = ExitStack()

    def describe(self) -> Any:
        """The Arrow schema, for which no row is read."""
        return self._run(f"SELECT * FROM {self._relation} LIMIT 0", self._values).read_all().schema

    def scan(self, fields: Sequence[Any]) -> Scan:
        select = self._select([self._expression(field) for field in fields])
        stream = self._run(select, self._values)
        return self._scan_of(fields, stream.schema, stream)

    def close(self) -> None:
        self._cursors.close()

    def _bound(self, value: Scalar) -> Scalar:
        return typed(value)

    def _expression(self, field: Any) -> str:
        return self._quote(field.name)

    def _select(self, expressions: Sequence[str]) -> str:
        return f"SELECT {', '.join(expressions)} FROM {self._relation}"

    def _cursor(self) -> Any:
        """A new cursor. Earlier ones are closed, as a connection streams one result at a time."""
        self._cursors.close()
        return self._cursors.enter_context(self._connection.cursor())

    def _run(self, sql: str, values: Sequence[Scalar] = ()) -> Any:
        cursor = self._cursor()
        cursor.execute(sql, tuple(values) or None)
        return cursor.fetch_record_batch()

    def _scan_of(
        self, fields: Sequence[Any], schema: Any, batches: Iterator[Any], rows: int | None = None
    ) -> Scan:
        """`rows` is the database's own count, where it gives one."""
        names = [field.name for field in fields]

        def frames() -> Iterator[pl.DataFrame]:
            read = 0
            for batch in batches:
                read += batch.num_rows
                yield from_arrow(_finite(batch.rename_columns(names)))
            if rows not in (None, read):
                raise ConnectionError(f"{read:,} of its {rows:,} rows arrived")

        return Scan(from_arrow(schema.empty_table().rename_columns(names)).schema, frames(), rows)


class DuckDBReader(Reader):
    def _expression(self, field: Any) -> str:
        name = self._quote(field.name)
        return f"epoch({name})" if pa.types.is_interval(field.type) else name

    def _run(self, sql: str, values: Sequence[Scalar] = ()) -> Any:
        return self._connection.sql(sql, params=list(values) or None).to_arrow_reader(BATCH_ROWS)


def _finite(batch: Any) -> Any:
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if pa.types.is_date32(column.type):
            stored, infinite = column.cast(pa.int32()), _INFINITE_DAYS
        elif pa.types.is_timestamp(column.type):
            stored, infinite = column.cast(pa.int64()), _INFINITE_TIMES
        else:
            continue
        if infinite.intersection(pc.min_max(stored).as_py().values()):
            raise DataError(
                f"The column {name!r} has infinite dates. Make them missing in --query, with "
                "CASE WHEN isfinite(column) THEN column END, or leave it out with --exclude."
            )
    return batch


class SQLiteReader(Reader):
    """Types belong to values here, and the driver guesses a column's from its first rows."""

    def scan(self, fields: Sequence[Any]) -> Scan:
        """Run the query once into a temporary table, whose types can then be found."""
        copies = [f"c{number}" for number in range(len(fields))]
        named = [f"{self._quote(f.name)} AS {c}" for f, c in zip(fields, copies, strict=True)]
        self._run(f"DROP TABLE IF EXISTS {_COPY}").read_all()
        self._run(f"CREATE TABLE {_COPY} AS {self._select(named)}", self._values).read_all()

        surveys = ", ".join(f"group_concat(DISTINCT typeof({copy}))" for copy in copies)
        survey = self._run(f"SELECT {surveys} FROM {_COPY}").read_all()
        kinds, problems = [], Problems()
        for field, found in zip(fields, survey.columns, strict=True):
            with problems:
                kinds.append(_one_kind(field.name, found[0].as_py() or "null"))
        problems.raise_any()

        # A first row of examples leaves the driver nothing to guess.
        examples = ", ".join(_EXAMPLES[kind] for kind in kinds)
        casts = ", ".join(f"CAST({c} AS {kind})" for c, kind in zip(copies, kinds, strict=True))
        rows = self._run(f"SELECT count(*) FROM {_COPY}").read_all()[0][0].as_py()
        stream = self._run(f"SELECT {examples} UNION ALL SELECT {casts} FROM {_COPY}")
        batches = chain([stream.read_next_batch().slice(1)], stream)
        return self._scan_of(fields, stream.schema, batches, rows)

    def _bound(self, value: Scalar) -> Scalar:
        """SQLite keeps times as text, so they are compared as they were written."""
        if isinstance(bound := typed(value), dt.date | dt.time):
            return str(value)
        return float(bound) if isinstance(bound, Decimal) else bound

    def _cursor(self) -> Any:
        cursor = super()._cursor()
        cursor.adbc_statement.set_options(**{"adbc.sqlite.query.batch_rows": str(BATCH_ROWS)})
        return cursor


def _one_kind(column: str, found: str) -> str:
    kinds = set(found.split(",")) - {"null"}
    if kinds == {"integer", "real"}:
        return "real"
    if len(kinds) > 1:
        raise DataError(
            f"The column {column!r} mixes {' and '.join(sorted(kinds))} values. Give it one type "
            "with CAST in --query; NULLIF(column, '') makes empty text missing."
        )
    return next(iter(kinds), "text")

"""A table or a query, read by one statement so that its rows are of one moment."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from ifscale.connections.failures import Failures
from ifscale.connections.sql import Dialect, connect, database_file, dialect_of, name_parts
from ifscale.errors import DataError, SpecError
from ifscale.redaction import redact
from ifscale.sources.base import Scan, Source, distinct
from ifscale.sources.sql.bigquery import BigQueryReader
from ifscale.sources.sql.postgres import PostgresReader
from ifscale.sources.sql.reader import DuckDBReader, Reader, SQLiteReader
from ifscale.sources.sql.snowflake import SnowflakeReader
from ifscale.sources.where import Parameters, check_matched
from ifscale.spec.model import Origin
from ifscale.spec.values import Scalar

_READERS: dict[str, type[Reader]] = {
    "postgresql": PostgresReader,
    "sqlite": SQLiteReader,
    "duckdb": DuckDBReader,
    "snowflake": SnowflakeReader,
    "bigquery": BigQueryReader,
}
_WAREHOUSES = ("snowflake", "bigquery")
_QUOTED = "Table names are quoted, so their case counts."
_TABLE_ADVICE = {
    "bigquery": "Write a table as PROJECT.DATASET.TABLE, without backticks.",
    "snowflake": "A table is sought as it is written, and in capitals.",
}
_UNORDERED = (
    'A database gives rows in no fixed order, so with ties = "first" the result may differ '
    'between runs. Use ties = "share"{}.'
)


def relation_of(origin: Origin, dialect: Dialect, alias: str = "") -> tuple[str, list[Scalar]]:
    """All that follows FROM, and the values of its parameters."""
    escapes = dialect.name in _WAREHOUSES
    parameters = Parameters(origin.param, dialect.placeholder, backslash_escapes=escapes)
    # The line breaks end any closing comment.
    if origin.query:
        relation = f"({parameters.mark(origin.query)}\n) AS {alias or 'input'}"
    elif origin.table:
        relation = dialect.quote_table(origin.table) + (f" AS {alias}" if alias else "")
    else:
        raise SpecError(f"Say what to read from {dialect.title}, with --table or --query.")
    if origin.where:
        relation += f" WHERE ({parameters.mark(origin.where)}\n)"
    return relation, parameters.values()


def _range_name(origin: Origin) -> str:
    return "input" if origin.query else name_parts(origin.table or "")[-1].lower()


def _spellings(origin: Origin) -> list[Origin]:
    """The table as it is written, and then as Snowflake stores names that are not quoted."""
    if not origin.table or origin.query:
        return [origin]
    in_capitals = re.sub(
        r'("(?:[^"]|"")+")|(?<![^.])[A-Za-z_][A-Za-z0-9_$]*(?![^.])',
        lambda part: part[1] or part[0].upper(),
        origin.table,
    )
    return [
        replace(origin, table=spelling) for spelling in dict.fromkeys([origin.table, in_capitals])
    ]


class SqlSource(Source):
    def __init__(
        self, uri: str, origin: Origin, named: Collection[str] = (), *, order_matters: bool = False
    ) -> None:
        """`named` has the columns as the user spells them."""
        self._uri, self._origin, self._dialect = uri, origin, dialect_of(uri)
        self._warnings = self._order_warnings() if order_matters else []
        is_snowflake = self._dialect.name == "snowflake"
        origins = _spellings(origin) if is_snowflake else [origin]
        relations = [relation_of(origin, self._dialect) for origin in origins]
        self._connection, _ = connect(uri, read_only=True)
        try:
            for relation in relations[:-1]:
                with suppress(DataError):
                    schema = self._describe(*relation)
                    break
            else:
                schema = self._describe(*relations[-1])
            names = distinct(schema.names)
            if self._dialect.name == "bigquery" and _range_name(origin) in map(str.lower, names):
                # There the table's name would win, and stand for its whole row.
                self._describe(*relation_of(origin, self._dialect, alias="ifscale_input"))
        except BaseException:
            self.close()
            raise
        spelled = {name.upper(): name for name in named if is_snowflake and name not in names}
        self._fields = {
            field.name if field.name in named else spelled.get(field.name, field.name): field
            for field in schema
        }

    def _describe(self, relation: str, values: list[Scalar]) -> Any:
        kind = _READERS[self._dialect.name]
        self._reader = kind(self._connection, self._dialect, relation, values, self._origin.table)
        advice = "Check the SQL. " + _TABLE_ADVICE.get(self._dialect.name, _QUOTED)
        if values:
            advice += " To pass a number or a date as text, write --param \"NAME='VALUE'\"."
            advice += " For another type, such as an enum, write CAST(:NAME AS TYPE)."
        with Failures("query", self._uri, advice):
            return self._reader.describe()

    @property
    def columns(self) -> list[str]:
        return list(self._fields)

    def scan(self, columns: Sequence[str]) -> Scan:
        failures = Failures("finish reading", self._uri, "Nothing was audited.")
        with failures:
            scan = self._reader.scan([self._fields[name] for name in columns])
        names = dict(zip(scan.schema, columns, strict=True))

        def batches() -> Iterator[pl.DataFrame]:
            with failures:
                yield from (batch.rename(names) for batch in scan.batches)
            self.close()  # an open transaction would hold its locks for the whole audit

        matched = check_matched(batches(), self._origin.where)
        schema = pl.Schema({names[name]: dtype for name, dtype in scan.schema.items()})
        return Scan(schema, matched, scan.rows, warnings=self._warnings)

    def fingerprints(self) -> list[dict[str, Any]]:
        table, query = self._origin.table, self._origin.query
        named = {"table": table} if table else {"query": query}
        return [redact({"kind": "sql", "database": self._dialect.name, "path": self._uri, **named})]

    def close(self) -> None:
        for opened in (self._reader, self._connection):
            with suppress(Exception):  # a broken connection has been reported by the read
                opened.close()

    @property
    def paths(self) -> list[Path]:
        file = database_file(self._uri)
        return [file] if file else []

    def _order_warnings(self) -> list[str]:
        if self._dialect.name in _WAREHOUSES:  # they ignore a subquery's order
            return [_UNORDERED.format("")]
        if re.search(r"\border\s+by\s[^()]*$", self._origin.query or "", re.IGNORECASE):
            return []
        return [_UNORDERED.format(", or end --query with ORDER BY a unique column")]

"""Connections to SQL databases, and how each one spells names and parameters."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ifscale.connections import bigquery, snowflake
from ifscale.connections.failures import Failures, check_password, import_extra
from ifscale.errors import DataError, SpecError
from ifscale.redaction import redact, remember_environment

_NAME_PART = r'"(?:[^"]|"")+"|[^."]+'


@dataclass(frozen=True)
class Dialect:
    name: str
    title: str
    extra: str
    module: str
    marker: str = "?"  # "{}" stands for the parameter's number

    def quote(self, identifier: str) -> str:
        if self.name == "bigquery":
            return "`" + identifier.replace("\\", "\\\\").replace("`", "\\`") + "`"
        # SQLite takes an unknown name in double quotes for a string.
        mark = "`" if self.name == "sqlite" else '"'
        return mark + identifier.replace(mark, mark * 2) + mark

    def quote_table(self, name: str) -> str:
        return ".".join(map(self.quote, name_parts(name)))

    def placeholder(self, number: int) -> str:
        """The marker of a statement's parameter, counted from 1."""
        return self.marker.format(number)


_POSTGRESQL = Dialect("postgresql", "PostgreSQL", "postgres", "adbc_driver_postgresql.dbapi", "${}")
DIALECTS = {
    "postgresql": _POSTGRESQL,
    "postgres": _POSTGRESQL,
    "sqlite": Dialect("sqlite", "SQLite", "sqlite", "adbc_driver_sqlite.dbapi"),
    "duckdb": Dialect("duckdb", "DuckDB", "duckdb", "duckdb"),
    "snowflake": Dialect("snowflake", "Snowflake", "snowflake", "snowflake.connector"),
    "bigquery": Dialect("bigquery", "BigQuery", "bigquery", "google.cloud.bigquery", "@p{}"),
}


def name_parts(name: str) -> list[str]:
    """Split `schema.table`. A part that holds a dot is written in double quotes."""
    if not re.fullmatch(rf"(?:{_NAME_PART})(?:\.(?:{_NAME_PART}))*", name):
        raise SpecError(f'{name!r} is no table name. Write TABLE, SCHEMA.TABLE or "A.B".')
    parts = re.findall(_NAME_PART, name)
    return [part[1:-1].replace('""', '"') if part[0] == '"' else part for part in parts]


def is_sql_uri(uri: str) -> bool:
    scheme, separator, _ = uri.partition("://")
    return bool(separator) and scheme in DIALECTS


def dialect_of(uri: str) -> Dialect:
    if not is_sql_uri(uri):
        schemes = ", ".join(dict.fromkeys(f"{dialect.name}://" for dialect in DIALECTS.values()))
        # In any other form, such as "host=db password=...", a secret would not be recognised.
        scheme = re.match(r"[\w+:]+://", uri)
        shown = f"{scheme[0]}..." if scheme else "The database's address"
        raise SpecError(f"{shown} is no database URI. Start it with one of {schemes}.")
    return DIALECTS[uri.partition("://")[0]]


def database_file(uri: str) -> Path | None:
    """The file of a SQLite or DuckDB URI, which is all that follows the third slash."""
    name, rest = dialect_of(uri).name, uri.partition("://")[2]
    if name not in ("sqlite", "duckdb"):
        return None
    if not rest.startswith("/") or rest == "/":
        raise SpecError(
            f"{redact(uri)} names no file. Write {name}:///relative.db or {name}:////absolute.db."
        )
    return Path(rest[1:])


def connect(uri: str, *, read_only: bool = False) -> tuple[Any, Dialect]:
    """A DB-API connection with autocommit off, and its dialect.

    DuckDB differs: its `cursor()` is another connection, so execute on the connection itself,
    and it returns to autocommit after the first commit or rollback.
    Snowflake commits each statement outside BEGIN, and BigQuery's connection is not DB-API.
    `read_only` is enforced for PostgreSQL, SQLite and DuckDB.
    """
    dialect, file = dialect_of(uri), database_file(uri)
    driver = import_extra(dialect.module, dialect.extra, f"Connecting to {dialect.title}")
    remember_environment(os.environ, ("PG", "SNOWFLAKE_", "GOOGLE_"))
    if read_only and file and str(file) != ":memory:" and not file.is_file():
        raise DataError(
            f"The database {file.absolute()} does not exist. "
            f"An absolute path takes four slashes: {dialect.name}:////data/loans.db."
        )
    if file and not file.parent.is_dir():  # SQLite would say that it is out of memory
        raise DataError(f"The folder of the database {file.absolute()} does not exist. Make it.")
    if not file:
        check_password(uri)
    advice = "Check the path." if file else "Check the address and the credentials."
    with Failures("connect to", uri, advice):
        return _open(driver, dialect, uri, file, read_only), dialect


def _open(driver: Any, dialect: Dialect, uri: str, file: Path | None, read_only: bool) -> Any:
    if dialect.name == "duckdb":
        connection = driver.connect(str(file), read_only=read_only and str(file) != ":memory:")
        connection.execute("SET enable_progress_bar = false")
        return connection.begin()
    if dialect.name == "sqlite":
        return driver.connect(f"file:{quote(str(file))}?mode={'ro' if read_only else 'rwc'}")
    if dialect.name == "snowflake":
        return snowflake.open_snowflake(driver, uri)
    if dialect.name == "bigquery":
        return bigquery.Connection(uri)
    connection = driver.connect(uri)
    if read_only:
        with connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
    return connection

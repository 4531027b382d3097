"""Fills and queries a database of any kind, as its owner would."""

import io
import re
from contextlib import closing

import polars as pl

from ifscale.connections.sql import connect

_SNOWFLAKE_TYPES = {
    pl.Int64: "NUMBER",
    pl.Float64: "FLOAT",
    pl.String: "TEXT",
    pl.Boolean: "BOOLEAN",
    pl.Date: "DATE",
}


def empty_database(kind, request, folder):
    if kind in ("sqlite", "duckdb"):
        return f"{kind}:///{folder}/db"
    return request.getfixturevalue(kind)


def run_sql(uri, statement):
    """Run and commit one statement, and give the rows of a query."""
    connection, dialect = connect(uri)
    is_query = statement.startswith("SELECT")
    with closing(connection):
        if dialect.name == "bigquery":
            found = connection.run(statement)
            return [row.values() for row in found] if is_query else None
        cursor = connection if dialect.name == "duckdb" else connection.cursor()
        cursor.execute(statement)
        rows = cursor.fetchall() if is_query else None
        if cursor is not connection:
            cursor.close()
        connection.commit()
    return rows


def create_table(uri, name, table):
    connection, dialect = connect(uri)
    with closing(connection):
        if dialect.name == "bigquery":
            return _load_into_bigquery(connection, name, table)
        if dialect.name == "duckdb":
            connection.register("given", table.to_arrow())
            connection.execute(f"CREATE TABLE {dialect.quote(name)} AS FROM given")
        elif dialect.name == "snowflake":
            _load_into_snowflake(connection.cursor(), dialect, name, table)
        else:
            with connection.cursor() as cursor:
                cursor.adbc_ingest(name, table.to_arrow())
        return connection.commit()


def _load_into_bigquery(connection, name, table):
    def kind(dtype):
        if dtype == pl.Datetime:
            return "TIMESTAMP" if dtype.time_zone else "DATETIME"
        names = {pl.Decimal: "NUMERIC", pl.Boolean: "BOOL"}
        return names.get(dtype.base_type(), str(dtype).upper())

    connection.create_for_a_day(name, {one: kind(dtype) for one, dtype in table.schema.items()})
    table.write_parquet(content := io.BytesIO())
    connection.load(name, io.BytesIO(content.getvalue()))


def _load_into_snowflake(cursor, dialect, name, table):
    """Plain names go unquoted, and so are stored in capitals."""

    def written(one):
        return one if re.fullmatch(r"[a-z_]+", one) else dialect.quote(one)

    def kind(dtype):
        if dtype == pl.Datetime:
            return "TIMESTAMP_TZ" if dtype.time_zone else "TIMESTAMP_NTZ"
        if dtype == pl.Decimal:
            return f"NUMBER({dtype.precision}, {dtype.scale})"
        return _SNOWFLAKE_TYPES[dtype.base_type()]

    columns = ", ".join(f"{written(one)} {kind(dtype)}" for one, dtype in table.schema.items())
    cursor.execute(f"CREATE TABLE {written(name)} ({columns})")
    table.rename({one: f"c{n}" for n, one in enumerate(table.columns)}).write_parquet(
        content := io.BytesIO()
    )
    cursor.execute("CREATE OR REPLACE STAGE given")
    content.seek(0)
    cursor.execute("PUT file://rows.parquet @given AUTO_COMPRESS = FALSE", file_stream=content)
    values = ", ".join(f"$1:c{n}::{kind(dtype)}" for n, dtype in enumerate(table.dtypes))
    cursor.execute(
        f"COPY INTO {written(name)} FROM (SELECT {values} FROM @given) "
        "FILE_FORMAT = (TYPE = PARQUET) PURGE = TRUE"
    )

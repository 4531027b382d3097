import datetime as dt
import sys
from decimal import Decimal
from urllib.parse import urlsplit

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ifscale
from ifscale.connections.sql import DIALECTS
from ifscale.errors import DataError, IfscaleError, SpecError
from ifscale.sources.sql.source import relation_of
from ifscale.spec.model import Origin
from tests.emulators import DATABASES, SECRET
from tests.servers import cutting_proxy

every_database = pytest.mark.parametrize("kind", DATABASES)
MANY = "SELECT n AS id, n % 90 AS age, n % 2 AS approved FROM generate_series(1, 40000) n"


@every_database
def test_parameters_are_values_and_never_sql(kind, database, read):
    tricky = "x' OR '1'='1"
    table = pl.DataFrame({"code": ["7", tricky, "8"], "day": ["2025-01-02"] * 3})
    uri = database(kind, t=table)
    day = "day" if kind == "sqlite" else "CAST(day AS date)"
    query = f"SELECT code, ':no' AS mark FROM t WHERE {day} > :day ORDER BY code; -- :nor"
    values = {"a": tricky, "b": "'7'", "day": "2025-01-01"}
    found = read(uri, query=query, where="code IN (:a, :b) -- why", param=values)
    assert sorted(found.rows()) == [("7", ":no"), (tricky, ":no")]


@every_database
def test_mistakes_are_named(kind, database, read, people):
    uri = database(kind, t=people.select("age"))
    with pytest.raises(DataError, match=r"(?i)nowhere"):
        read(uri, table="nowhere")
    with pytest.raises(DataError, match="No row meets"):
        read(uri, table="t", where="age > :age", param={"age": 200})
    with pytest.raises(SpecError, match="one statement"):
        read(uri, query="SELECT 1; SELECT 2")
    with pytest.raises(SpecError, match="--table or --query"):
        read(uri)


def test_unused_columns_are_not_computed(postgres, read):
    query = "SELECT n, 1 / (n - 2) AS broken FROM generate_series(1, 3) n"
    assert read(postgres, query=query, columns=["n"])["n"].to_list() == [1, 2, 3]
    with pytest.raises(DataError, match="division by zero"):
        read(postgres, query=query)


@pytest.mark.parametrize("choice", [{}, {"where": "1 = :one", "param": {"one": 1}}])
def test_postgres_types(database, read, choice):
    key = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    uri = database(
        "postgres",
        "CREATE TYPE mood AS ENUM ('low', 'high')",
        "CREATE TABLE t (big numeric(25), whole numeric, price numeric, ratio numeric, key uuid,"
        " mood mood, wait interval, day date, doc jsonb)",
        f"INSERT INTO t VALUES (1234567890123456789012345, 1, 1.5, 1 / 3.0, '{key}', 'low',"
        " '2 min', '2025-01-02', '1'), (NULL, 'NaN', -0.125, NULL, NULL, NULL, NULL, NULL, NULL)",
    )
    big, day = Decimal(1234567890123456789012345), dt.date(2025, 1, 2)
    assert read(uri, table="public.t", **choice).rows() == [
        (big, 1, Decimal("1.5"), 1 / 3, key, "low", 120.0, day, "1"),
        (None, None, Decimal("-0.125"), *[None] * 6),
    ]


@pytest.mark.parametrize("choice", [{}, {"where": "n = :n", "param": {"n": 1250}}])
def test_postgres_money_and_padded_text_are_read_as_written(database, read, choice):
    uri = database(
        "postgres",
        "CREATE DOMAIN price AS money",
        "CREATE TABLE t (n bigint, fee money, cost price, answer char(3), note text)",
        "INSERT INTO t VALUES (1250, 12.5, -1000, 'no', 'a ')",
    )
    assert read(uri, table="t", **choice).rows() == [(1250, Decimal("12.5"), -1000, "no", "a ")]


def test_a_duckdb_interval_is_seconds(read):
    assert read("duckdb:///:memory:", query="SELECT INTERVAL 2 DAY AS wait").item() == 172_800


@pytest.mark.parametrize("kind", ["postgres", "duckdb"])
def test_infinite_dates_are_refused(kind, database, read):
    uri = database(kind, "SELECT 1")
    for dtype in ("date", "timestamp", "timestamptz"):
        rows = f"SELECT CAST(v AS {dtype}) AS until FROM (VALUES ('9999-06-01'), ({{}})) AS t(v)"
        assert read(uri, query=rows.format("NULL"))["until"].dt.year().to_list() == [9999, None]
        for value in ("'infinity'", "'-infinity'"):
            with pytest.raises(DataError, match="'until' has infinite dates"):
                read(uri, query=rows.format(value))


def test_a_parameter_may_be_cast_to_an_enum(database, read):
    uri = database(
        "postgres", "CREATE TYPE mood AS ENUM ('low')", "CREATE TABLE t AS SELECT 'low'::mood AS m"
    )
    with pytest.raises(DataError, match=r"CAST\(:NAME AS TYPE\)"):
        read(uri, table="t", where="m = :m", param={"m": "low"})
    assert read(uri, table="t", where="m = CAST(:m AS mood)", param={"m": "low"}).item() == "low"


@pytest.mark.parametrize("choice", [{}, {"where": "id > :low", "param": {"low": 0}}])
def test_postgres_streams_one_moment(database, opened, choice, monkeypatch):
    monkeypatch.setattr("ifscale.sources.sql.postgres._BATCH_BYTES", 1 << 16)
    uri = database("postgres", f"CREATE TABLE t AS {MANY}")
    with opened(uri, table="t", **choice) as source:
        batches = source.scan(["id"]).batches
        first = next(batches)
        database("postgres", "DELETE FROM t")
        assert first.height < 20_000
        assert first.height + sum(batch.height for batch in batches) == 40_000
        database(
            "postgres", "DO $$ BEGIN SET lock_timeout = 2000; DROP TABLE t; END $$"
        )  # no lock is left


@pytest.mark.parametrize("kind", ["postgres", *DATABASES[3:]])
def test_a_cut_connection_stops_the_audit(kind, database, cli_process, read, tmp_path):
    number = pl.int_range(40_000)
    uri = database(kind, t=pl.select(id=number, age=number.hash() / 7, approved=number % 2))
    with cutting_proxy(uri, 500_000 if kind == "postgres" else 60_000, place=-1) as cut:
        done = cli_process(
            "audit", cut, "--table=t", "--decision=approved", "--out=out", "--debug", code=1
        )
        with pytest.raises(DataError, match="Cannot finish reading"):
            read(cut, table="t", where="id > :low", param={"low": 0})
    assert "Cannot finish reading" in done.stderr
    assert (urlsplit(uri).password or SECRET) not in done.stdout + done.stderr
    assert not (tmp_path / "out" / "summary.json").exists()


def awkward_table():
    number = pl.int_range(300)
    moment = pl.datetime(2025, 3, 30) + pl.duration(minutes=number * 37 % 999, microseconds=number)
    table = pl.select(
        id=2**62 + number,
        price=(number * 7919 % 10_007).cast(pl.Decimal(18, 2)) / 100,
        ratio=number * 31 % 97 / 7,
        day=pl.date(1600, 1, 1) + pl.duration(days=number * 9973 % 301 * 9999),
        seen=moment,
        paid=moment.reverse().dt.replace_time_zone("UTC"),
        owner=number % 3 == 0,
        note=(number % 5).replace_strict(dict(enumerate(["", " a", "Zoë 🙂", "a\\'b\n", "007"]))),
    )
    gaps = (
        pl.when(number % (11 + n) > 0).then(one).alias(one)
        for n, one in enumerate(table.columns[1:])
    )
    return table.with_columns(gaps, approved=number * 13 % 7 > 2).cast({"price": pl.Decimal(18, 2)})


@pytest.mark.parametrize("kind", [one for one in DATABASES if one != "sqlite"])
def test_awkward_types_audit_as_their_parquet_twin(kind, database, tmp_path):
    table = awkward_table()
    uri, roles = database(kind, t=table), {"decision": "approved", "id": "id", "groups": "note"}
    table.write_parquet(tmp_path / "twin.parquet")
    chosen = {
        "where": "day > :day AND paid > :paid AND seen > :seen AND ratio > :ratio "
        "AND owner = :owner",
        "param": {"day": "1700-01-01", "paid": "2025-03-30T04:00:00+02:00", "ratio": "0.5"}
        | {"seen": "2025-03-30T01:00:00", "owner": "false"},
    }
    for choice in ({}, chosen):
        found, twin = (
            ifscale.audit(**source, **roles, **choice).rows.drop("row").sort("id").collect()
            for source in ({"input": uri, "table": "t"}, {"input": tmp_path / "twin.parquet"})
        )
        assert found.height > 50
        assert_frame_equal(found, twin, rel_tol=1e-12, abs_tol=0)


def test_sqlite_types_come_from_every_row(database, read):
    rows = "WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < 20000)"
    uri = database(
        "sqlite",
        f"CREATE TABLE t AS {rows} SELECT iif(n < 20000, NULL, '007') AS late,"
        " iif(n < 20000, n, 0.5) AS amount, iif(n < 20000, n, '') AS mixed FROM s",
    )
    found = read(uri, table="t", columns=["late", "amount"])
    assert (found.height, found.row(0), found.row(-1)) == (20_000, (None, 1.0), ("007", 0.5))
    with pytest.raises(DataError, match="'mixed' mixes integer and text"):
        read(uri, table="t")


@pytest.mark.parametrize("kind", ["sqlite", "duckdb"])
def test_a_missing_database_is_not_created(kind, read, tmp_path):
    with pytest.raises(DataError, match="does not exist"):
        read(f"{kind}:///{tmp_path}/none.db", table="t")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("query", "ties", "notes"),
    [
        ("FROM range(3)", "first", 1),
        ("FROM range(3) ORDER BY 1", "first", 0),
        ("FROM range(3)", "share", 0),
    ],
)
def test_undefined_order_is_noted_where_it_matters(opened, query, ties, notes):
    with opened("duckdb:///:memory:", query=query, ties=ties) as source:
        assert len(source.scan(source.columns).warnings) == notes


@pytest.mark.parametrize("scheme", ["postgresql", "snowflake", "bigquery"])
def test_a_missing_driver_gives_the_install_command(scheme, read, monkeypatch):
    dialect = DIALECTS[scheme]
    monkeypatch.setitem(sys.modules, dialect.module, None)
    with pytest.raises(IfscaleError, match=rf"pip install '\.\[{dialect.extra}\]'"):
        read(f"{scheme}://127.0.0.1/db", table="t")


def test_statements_for_the_cloud_warehouses():
    origin = Origin(table='p."a.b".t`', where=r"v:x = 'it\'s :a' AND n > :n", param={"n": 1})
    condition = " WHERE (v:x = 'it\\'s :a' AND n > ?\n)"
    assert relation_of(origin, DIALECTS["bigquery"]) == (
        r"`p`.`a.b`.`t\``" + condition.replace("?", "@p1"),
        [1],
    )
    assert relation_of(origin, DIALECTS["snowflake"]) == ('"p"."a.b"."t`"' + condition, [1])

"""What is particular to BigQuery and Snowflake, through the vendors' own clients."""

import base64
import datetime as dt
import json
import zlib
from decimal import Decimal
from types import SimpleNamespace

import polars as pl
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

import ifscale
from ifscale.connections.bigquery import options_of
from ifscale.connections.snowflake import open_snowflake
from ifscale.errors import DataError, SpecError
from ifscale.sources.base import Scan
from ifscale.sources.sql.snowflake import _narrowed
from tests.emulators import SECRET, WAREHOUSES
from tests.servers import cutting_proxy


@pytest.mark.slow
def test_snowflakes_capitals_answer_to_any_case(database, people):
    uri = database("snowflake", loans=people)
    for table, roles in [("loans", ("approved", "age")), ("audits.LOANS", ("APPROVED", "Age"))]:
        result = ifscale.audit(uri, table=table, decision=roles[0], exclude=roles[1], id="id")
        assert result.metrics["decision_column"].to_list() == [roles[0]]
        features = result.summary["spec"]["similarity"]["gower"]["features"]
        assert features == ['net "income"', "REGION", "YEAR"]
    with pytest.raises(DataError, match="Cannot query"):
        ifscale.audit(uri, table='"nowhere"', decision="approved")


@pytest.mark.slow
def test_snowflakes_numbers_and_times_keep_every_digit(snowflake, read):
    def values(kind, *texts):
        rows = " UNION ALL ".join(f"SELECT CAST('{one}' AS {kind}) AS v" for one in texts)
        return read(snowflake, query=rows)["V"].sort()

    assert values("NUMBER(38, 0)", 1, 2**63 - 1).dtype == pl.Int64
    assert values("NUMBER(37, 0)", 1, 10**30 + 1).to_list() == [1, 10**30 + 1]
    assert values("NUMBER(30, 2)", f"{10**20}.01").item() == Decimal(f"{10**20}.01")
    assert values("TIMESTAMP_NTZ", "2025-01-01").dtype == pl.Datetime("us")
    assert values("TIMESTAMP_NTZ", "9999-12-31", "1600-01-01").dt.year().to_list() == [1600, 9999]
    days = values("DATE", "2025-01-01", "9999-12-31")
    assert (days.dtype, days.to_list()) == (pl.Date, [dt.date(2025, 1, 1), dt.date.max])
    noon = dt.datetime(2025, 1, 1, 12, tzinfo=dt.UTC)
    assert values("TIMESTAMP_TZ", "2025-01-01 14:00:00+02:00").item() == noon


@pytest.mark.parametrize(("year", "unit", "digits"), [(1960, "ns", 7), (9999, "us", 0)])
def test_nanoseconds_are_kept_where_every_year_allows(year, unit, digits):
    """The emulator keeps no nanoseconds."""
    times = [dt.datetime(2025, 1, 1), None, dt.datetime(year, 1, 1)]
    sent = pl.DataFrame({"c0": times, "c0_ns": [7, None, 7]})
    scan = _narrowed(Scan(sent.schema, sent.iter_slices(2)), ["c0"], ["at"])
    found = pl.concat(scan.batches)
    assert found.schema == scan.schema == {"at": pl.Datetime(unit)}
    assert found["at"].dt.nanosecond().to_list() == [digits, None, digits]


@pytest.mark.slow
@pytest.mark.parametrize("bigquery", ["some-project", "no-streams"], indirect=True)
def test_bigquerys_own_types_by_stream_and_by_pages(bigquery, read):
    with pytest.raises(DataError, match="No row meets"):
        read(bigquery, query="SELECT 1 AS one", where="one = 2")
    query = """SELECT JSON '{"a":1}' AS doc, INTERVAL 2 DAY AS wait, BIGNUMERIC '1.5' AS big"""
    assert read(bigquery, query=query).rows() == [('{"a":1}', 172_800, 1.5)]
    assert read(bigquery, query=f"SELECT BIGNUMERIC '{10**20 + 1}' AS id").item() == 10**20 + 1


@pytest.mark.slow
def test_a_bigquery_stream_that_runs_out_of_time_is_resumed(database, people, read, monkeypatch):
    from google.api_core.exceptions import DeadlineExceeded
    from google.cloud.bigquery_storage_v1.reader import ReadRowsStream

    uri, replies = database("bigquery", t=people.select("id")), ReadRowsStream.__iter__
    requests = []

    def stalling(stream):
        """After the rows, since the emulator ignores an offset."""
        requests.append((stream._offset, stream._read_rows_kwargs["timeout"]))
        if len(requests) == 1:
            yield from replies(stream)
        if len(requests) != 2:
            raise DeadlineExceeded("Deadline Exceeded")

    monkeypatch.setattr(ReadRowsStream, "__iter__", stalling)
    assert read(uri, table="t")["id"].sort().to_list() == list(range(400))
    assert requests == [(0, 300), (400, 300)]
    with pytest.raises(DataError, match="Deadline Exceeded"):
        read(uri, table="t")


@pytest.mark.parametrize("kind", WAREHOUSES)
def test_a_result_that_ends_early_without_an_error_is_noticed(
    kind, database, people, read, monkeypatch
):
    uri = database(kind, t=people.select("age"))
    if kind == "bigquery":
        name = "google.cloud.bigquery_storage_v1.reader.ReadRowsStream.__iter__"
    else:
        name = "snowflake.connector.cursor.SnowflakeCursor.fetch_arrow_batches"
    monkeypatch.setattr(name, lambda *_, **__: iter(()))
    with pytest.raises(DataError, match="0 of its 400 rows arrived"):
        read(uri, table="t")


@pytest.fixture(scope="module")
def private_key():
    return rsa.generate_private_key(65537, 2048)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["key file", "key in the URI", "token", "oauth"])
def test_snowflake_logs_in_without_a_password(
    way, snowflake, private_key, tmp_path, monkeypatch, read
):
    form, plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    locked = serialization.BestAvailableEncryption(SECRET.encode())
    (file := tmp_path / "key.p8").touch(0o600)
    file.write_bytes(private_key.private_bytes(serialization.Encoding.PEM, form, locked))
    der = private_key.private_bytes(serialization.Encoding.DER, form, plain)
    options, variable, authenticator = {
        "key file": (f"private_key_file={file}", "PRIVATE_KEY_PASSPHRASE", "SNOWFLAKE_JWT"),
        "key in the URI": (
            f"authenticator=SNOWFLAKE_JWT&privateKey={base64.urlsafe_b64encode(der).decode()}",
            "UNUSED",
            "SNOWFLAKE_JWT",
        ),
        "token": ("", "TOKEN", "PROGRAMMATIC_ACCESS_TOKEN"),
        "oauth": (f"authenticator=oauth&token={SECRET}", "UNUSED", "OAUTH"),
    }[way]
    monkeypatch.setenv(f"SNOWFLAKE_{variable}", SECRET)
    sent = bytearray()
    with cutting_proxy(snowflake.replace(f":{SECRET}", ""), 10**9, sent) as uri:
        assert read(f"{uri}&{options}", query="SELECT 1 AS one").item() == 1
    login = json.loads(zlib.decompressobj(31).decompress(sent[sent.index(b"\x1f\x8b") :]))
    assert login["data"]["AUTHENTICATOR"] == authenticator
    assert "PASSWORD" not in login["data"]
    assert login["data"]["TOKEN"].count(".") == 2 * (authenticator == "SNOWFLAKE_JWT")


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        (
            "me:a%40b@org-acct/db/sch?warehouse=W&loginTimeout=5&WEEK_START=1",
            {"user": "me", "password": "a@b", "account": "org-acct", "database": "db"}
            | {"schema": "sch", "warehouse": "W", "login_timeout": 5}
            | {"session_parameters": {"WEEK_START": "1"}},
        ),
        (
            "me:pw@xy1?requestTimeout=9&region=eu-west-1&database=db",
            {"account": "xy1.eu-west-1", "session_parameters": {}},
        ),
        (
            "me:pw@xy1.snowflakecomputing.com:443/db",
            {"account": "xy1", "host": "xy1.snowflakecomputing.com", "port": 443},
        ),
    ],
)
def test_snowflake_uris(address, expected, no_cloud_settings):
    from snowflake.connector import connection

    given = open_snowflake(
        SimpleNamespace(connect=dict, connection=connection), f"snowflake://{address}"
    )
    assert given.items() >= expected.items()


def test_the_uri_chooses_snowflakes_login(no_cloud_settings, monkeypatch):
    from snowflake.connector import connection

    connector = SimpleNamespace(connect=dict, connection=connection)
    for options, message in [
        ("", "names no login"),
        ("token=t&warehose=W", "Did you mean 'warehouse'"),
        ("token=t&loginTimeout=5s", "loginTimeout in a Snowflake URI must be a whole number"),
    ]:
        with pytest.raises(SpecError, match=message):
            open_snowflake(connector, f"snowflake://me@a?{options}")
    monkeypatch.setenv("SNOWFLAKE_PASSWORD", "earlier")
    assert "password" not in open_snowflake(connector, "snowflake://me@a?token=t")


@pytest.mark.parametrize(
    "uri", ["bigquery://p/d?auth_credentials=", "snowflake://me@a/b/c?privateKey="]
)
@pytest.mark.parametrize("role", ["input", "sink"])
def test_a_pasted_key_is_refused_and_not_shown(uri, role, loans_file):
    pasted = uri + '{"private_key": "-----BEGIN PRIVATE KEY-----MIIEvQ"}'
    settings = (
        {"input": pasted, "table": "t"} if role == "input" else {"input": loans_file, role: pasted}
    )
    with pytest.raises(SpecError, match="Percent-encode") as caught:
        ifscale.audit(decision="approved", **settings)
    assert "MIIEvQ" not in str(caught.value)


@pytest.mark.slow
def test_a_bigquery_column_may_be_named_as_its_table(database, people, opened):
    with opened(database("bigquery", age=people.select("age")), table="age") as source:
        assert source._source._reader._relation == "`age` AS ifscale_input"
        assert pl.concat(source.scan(["age"]).batches).height == 400


def test_bigquery_uris():
    named = {"project_id": "p", "dataset_id": "d", "location": "EU"}
    assert options_of("bigquery://p/d?location=EU") == named
    with pytest.raises(SpecError, match="'location'"):
        options_of("bigquery://p/d?locaton=EU")

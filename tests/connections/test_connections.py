from contextlib import closing

import pytest

from ifscale.connections.sql import connect
from ifscale.connections.stores import open_store
from ifscale.errors import DataError, SpecError


@pytest.mark.parametrize("kind", ["postgres", "sqlite", "duckdb"])
def test_nothing_is_kept_without_a_commit(kind, request, tmp_path):
    uri = request.getfixturevalue(kind) if kind == "postgres" else f"{kind}:///{tmp_path}/a b?.db"
    for commit in (False, True):  # the second CREATE would fail if the first had been kept
        connection, dialect = connect(uri)
        table = dialect.quote('a "b` c')
        with closing(connection):
            cursor = connection if kind == "duckdb" else connection.cursor()
            cursor.execute(f"CREATE TABLE {table} (a TEXT, b TEXT)")
            markers = f"{dialect.placeholder(1)}, {dialect.placeholder(2)}"
            cursor.execute(f"INSERT INTO {table} VALUES ({markers})", ("x", "y"))
            if commit:
                connection.commit()
    connection, _ = connect(uri, read_only=True)
    with closing(connection), closing(connection.cursor()) as cursor:
        cursor.execute(f"SELECT * FROM {table}")
        assert cursor.fetchall() == [("x", "y")]


def test_a_store_is_rooted_at_its_uri(s3):
    open_store(f"{s3}/a b/day=1/").put("c", b"1")
    assert [one["path"] for one in open_store(s3).list().collect()] == ["a b/day=1/c"]


@pytest.mark.parametrize(
    "address",
    ["host=127.0.0.1 password=hunter2", "me:hunter2@127.0.0.1/db", "odbc://PWD=hunter2;UID=me"],
)
def test_an_address_of_another_form_is_not_quoted(address):
    with pytest.raises(SpecError, match="is no database URI") as caught:
        connect(address)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("kind", ["sqlite", "duckdb"])
def test_a_missing_folder_is_named(kind, tmp_path):
    with pytest.raises(DataError, match=r"The folder of .*absent/sink\.db does not exist"):
        connect(f"{kind}:///{tmp_path}/absent/sink.db")

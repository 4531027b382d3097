from contextlib import closing

import pytest

from ifscale.connections.sql import connect
from ifscale.connections.stores import open_store


@pytest.mark.parametrize("kind", ["postgres", "sqlite", "duckdb"])
def test_nothing_is_kept_without_a_commit(kind, request, tmp_path):
    uri = request.getfixturevalue(kind) if kind == "postgres" else f"{kind}:///{tmp_path}/a b?.db"
    for commit in (False, True):  # the second CREATE would fail if the first had been kept
        connection, dialect = connect(uri)
        table = dialect.quote('a "b` c')
        with closing(connection):
            cursor = connection if kind == "duckdb" else connection.cursor()
            cursor.execute(f"CREATE TABLE {table} (a TEXT, b TEXT)")
            cursor.execute(f"INSERT INTO {table} VALUES ({dialect.placeholders(2)})", ("x", "y"))
            if commit:
                connection.commit()
    connection, _ = connect(uri, read_only=True)
    with closing(connection), closing(connection.cursor()) as cursor:
        cursor.execute(f"SELECT * FROM {table}")
        assert cursor.fetchall() == [("x", "y")]


def test_a_store_is_rooted_at_its_uri(s3):
    open_store(f"{s3}/a b/day=1/").put("c", b"1")
    assert [one["path"] for one in open_store(s3).list().collect()] == ["a b/day=1/c"]

from contextlib import closing
from functools import partial
from importlib.util import find_spec

import pytest

import ifscale
from ifscale.connections.sql import connect, dialect_of
from tests.needs import require


@pytest.fixture
def audit(loans):
    settings = {"decision": "approved", "id": "application_id", "groups": ["sex"]}
    return partial(ifscale.audit, loans, **settings)


@pytest.fixture(params=["postgres", "duckdb", "sqlite"])
def sink(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres")
    uri = f"{request.param}:///{tmp_path}/sink.db"
    require(find_spec(dialect_of(uri).module.split(".")[0]), f"{request.param} is not installed")
    return uri


@pytest.fixture
def sql():
    """A function that runs and commits one statement, and gives the rows of a query."""

    def run(uri, statement):
        connection, dialect = connect(uri)
        with closing(connection):
            cursor = connection if dialect.name == "duckdb" else connection.cursor()
            cursor.execute(statement)
            rows = cursor.fetchall() if statement.startswith("SELECT") else None
            if cursor is not connection:
                cursor.close()
            connection.commit()
        return rows

    return run


@pytest.fixture
def no_search(monkeypatch):
    """A function after which an audit that gets as far as reading its input fails the test."""

    def reached(*_, **__):
        pytest.fail("the audit began")

    return partial(monkeypatch.setattr, "ifscale.api.audit.prepare", reached)

from functools import partial

import pytest

import ifscale
from tests.databases import empty_database, run_sql
from tests.emulators import DATABASES


@pytest.fixture
def audit(loans):
    settings = {"decision": "approved", "id": "application_id", "groups": ["sex"]}
    return partial(ifscale.audit, loans, **settings)


@pytest.fixture(params=DATABASES)
def sink(request, tmp_path):
    return empty_database(request.param, request, tmp_path)


@pytest.fixture
def sql():
    return run_sql


@pytest.fixture
def no_search(monkeypatch):
    """A function after which an audit that gets as far as reading its input fails the test."""

    def reached(*_, **__):
        pytest.fail("the audit began")

    return partial(monkeypatch.setattr, "ifscale.driver.local.prepare", reached)

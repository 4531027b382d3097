import pytest

import ifscale


@pytest.fixture
def audit(loans):
    def run(table=loans, **settings):
        usual = {"decision": "approved", "id": "application_id", "groups": ["sex"]}
        return ifscale.audit(table, **usual | settings).summary

    return run

import pandas as pd
import pytest
from polars.testing import assert_frame_equal

import ifscale

TABLE = pd.DataFrame(
    [(100 + n, "FM"[n % 2], n * 7 % 13, int(n % 3 > 0)) for n in range(40)],
    columns=["id", "sex", "x", "y"],
)


@pytest.mark.parametrize("index", [["id"], ["sex", "id"], ["y", "id"]])
def test_a_named_index_can_have_any_role(index):
    roles = {"decision": "y", "id": "id", "groups": ["sex"]}
    found, expected = (ifscale.audit(t, **roles) for t in (TABLE.set_index(index), TABLE))
    assert_frame_equal(found.rows, expected.rows)
    assert found.summary["groups"] == expected.summary["groups"]


def test_an_index_that_no_setting_names_is_not_a_feature():
    found = ifscale.audit(TABLE.set_index(["sex", "id"]), decision="y", id="id")
    assert_frame_equal(found.rows, ifscale.audit(TABLE, decision="y", id="id", exclude="sex").rows)


def test_a_column_wins_over_an_index_of_its_name():
    table = TABLE.set_axis(pd.Index([0] * 40, name="id"))
    found = ifscale.audit(table, decision="y", id="id")
    assert found.rows.collect()["id"].to_list() == TABLE["id"].to_list()

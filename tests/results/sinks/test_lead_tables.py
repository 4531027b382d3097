import polars as pl
import pytest

import ifscale
from bench.planted import bank, features, plant

pytestmark = pytest.mark.usefixtures("smooth_adjustments")

METRICS = ["leads", "lead_rate", "lead_rate_positive", "lead_rate_negative", "explained_flags"]
TABLE = plant(bank(6000), "branch").with_columns(
    pl.col("branch").replace("b07", None), second="decision"
)
FEATURES = features(TABLE.drop("second"))
SETTINGS = {"decision": "decision", "id": "id", "features": FEATURES, "groups": "group"}
LEADS = SETTINGS | {"leads": True, "carry": "branch"}


@pytest.fixture(scope="module")
def leads():
    rows = ifscale.audit(TABLE, **LEADS).rows.filter("lead").collect()
    return sorted(rows.select(pl.col("id").cast(pl.String), "row", "positive", "expected").rows())


def test_each_lead_is_stored_once_for_each_decision(sink, sql, leads, shrink_chunks):
    shrink_chunks(chunk_rows=4000, subtree_rows=4000, search_points=4000)
    more = {"decision": ["decision", "second"], "k": [3, 5], "similarity": ["gower", "hamming"]}
    result = ifscale.audit(TABLE, **LEADS | more, sink=sink, rows="none")
    query = "SELECT id, row_position, positive, expected FROM ifscale_leads WHERE decision_column ="
    assert len(leads) > 10
    assert sorted(sql(sink, f"{query} 'decision'")) == leads
    assert len(sql(sink, f"{query} 'second'")) == result.metrics["leads"][-1]

    columns = (
        "decision_column, column_name, column_value, row_count, leads, expected_leads, p_value"
    )
    named = ["decision_column", "column", "value", "rows", "leads", "expected_leads", "p_value"]
    found = sql(sink, f"SELECT {columns} FROM ifscale_concentrations")
    assert set(found) == set(result.concentrations[named].rows())
    assert ("decision", "branch", None) in [one[:3] for one in found]
    for table, records in {"metrics": result.metrics, "group_metrics": result.groups}.items():
        found = sql(sink, f"SELECT {', '.join(METRICS)} FROM ifscale_{table}")
        assert sorted(found) == sorted(records[METRICS].rows())


@pytest.mark.parametrize("sink", ["sqlite"], indirect=True)
def test_a_retry_replaces_its_leads_and_a_sample_has_them_all(sink, sql, leads):
    def stored(table):
        return dict(sql(sink, f"SELECT run_id, count(*) FROM ifscale_{table} GROUP BY run_id"))

    for run_id in "ab":
        ifscale.audit(TABLE, **LEADS, sink=sink, run_id=run_id, mode="sample", sample_size=500)
    assert stored("leads") == {"a": len(leads), "b": len(leads)}
    assert stored("concentrations") == {"a": 1, "b": 1}
    ifscale.audit(TABLE, **SETTINGS, sink=sink, run_id="b")
    assert (stored("leads"), stored("concentrations")) == ({"a": len(leads)}, {"a": 1})


def test_a_run_that_finds_nothing_still_makes_the_tables(audit, sink, sql):
    audit(sink=sink, leads=True, lead_below=1e-12)
    assert sql(sink, "SELECT leads FROM ifscale_metrics") == [(0,)]
    assert sql(sink, "SELECT * FROM ifscale_leads") == []
    assert sql(sink, "SELECT * FROM ifscale_concentrations") == []

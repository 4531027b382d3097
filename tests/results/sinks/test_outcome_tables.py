import polars as pl
import pytest

import ifscale
from bench.planted import bank

pytestmark = pytest.mark.usefixtures("smooth_adjustments")

DECISIONS = {"apr": {"decision_type": "amount"}, "outcome": {"decision_type": "classes"}}
SETTINGS = {"id": "id", "features": ["credit_score", "ltv", "dti"], "reference": "group=A"}


def test_a_sink_of_binary_runs_gains_what_other_outcomes_need(sink, sql):
    table = bank(800)
    ifscale.audit(table, **SETTINGS, decision="decision", sink=sink, run_id="binary")
    more = {"within": 0.2, "row_weight": "month", "leads": True, "lead_below": 0.05}
    result = ifscale.audit(table, **SETTINGS, **more, decisions=DECISIONS, sink=sink, run_id="new")
    ifscale.audit(table, **SETTINGS, decision="decision", sink=sink, run_id="binary")
    rows = result.rows.collect().rename({"row": "row_position"})
    for name, records, columns in [
        ("flagged_rows", rows.filter("flagged"), "row_position, decision_class, amount, excess"),
        ("leads", rows.filter("lead"), "row_position, decision_class, amount"),
        ("metrics", result.metrics, "licc_weighted, mean_amount, mean_excess, positive_rate"),
        ("class_metrics", result.classes, "decision_class, flag_rate, leads"),
        ("comparisons", result.comparisons, "decision_class, adjusted_gap"),
    ]:
        stored = sql(sink, f"SELECT {columns} FROM ifscale_{name} WHERE run_id = 'new'")
        assert len(stored) == len(records) > 0
        assert set(stored) == set(records.select(pl.col(columns.split(", "))).rows())

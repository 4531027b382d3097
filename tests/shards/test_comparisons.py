import polars as pl
import pytest

import ifscale
from bench.study_tables import study


def test_gaps_units_and_shifts_are_those_of_one_machine(tmp_path):
    table = study("harsh-to-one-group", 100).table.head(3000)
    table = table.with_columns(who=pl.int_range(pl.len()) // 2, w=1 + (pl.col("x4") > 0))
    table[:2000].write_parquet(history := tmp_path / "history.parquet")
    table[2000:].write_parquet(today := tmp_path / "today.parquet")
    roles = {"decision": "y", "reference": "group", "carry": "officer", "person": "who"}
    roles |= {"row_weight": "w", "against": history}
    sharded, local = (
        ifscale.audit(today, shard_rows=rows, **roles).summary for rows in (400, None)
    )
    for name in ("comparisons", "contributions", "units", "shifts"):
        assert len(sharded[name]) == len(local[name]) > 0
        for theirs, ours in zip(sharded[name], local[name], strict=True):
            assert theirs.pop("interval", None) == pytest.approx(ours.pop("interval", None))
            assert theirs == pytest.approx(ours)

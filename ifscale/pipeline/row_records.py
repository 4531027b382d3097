"""The records of rows/*.parquet."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from ifscale.metrics.scores import Scores, flagged
from ifscale.outcomes.base import column_types, filled
from ifscale.outcomes.people import People
from ifscale.pipeline.cases import Case
from ifscale.runtime.arrays import Longs
from ifscale.spec.model import Spec


def row_records(
    spec: Spec, people: People, rows: Longs, scored: Mapping[Case, Scores | None], mode: str
) -> pl.DataFrame:
    """A record for each row and case. Without scores, for the leads alone."""
    table, frames = people.table, []
    positions, ids = pl.Series(table.positions(rows)), people.ids.at(rows)
    sources = people.ids.sources(rows)
    following = {
        f"{prefix}_{name}": table.columns[name].values_at(rows)
        for prefix, names in {"group": spec.group_columns, "carry": spec.carry}.items()
        for name in names
    }

    def constant(value: Any, dtype: Any) -> pl.Series:
        return pl.repeat(value, len(rows), dtype=dtype, eager=True)

    for case, scores in scored.items():
        names, outcomes = case.names(spec), people.outcomes[case.decision]
        expected, is_lead = constant(None, pl.Float64), constant(None, pl.Boolean)
        if people.expected:
            own = people.expected[case.decision].take(rows)
            expected = pl.Series(own.chances)
            is_lead = pl.Series(own.leads(spec.lead_limit(case.decision)))
        columns = {
            "row": positions,
            "id": ids,
            **{key: constant(names[key], pl.String) for key in ("decision_column", "similarity")},
            "k": constant(names["k"], pl.Int32),
            **filled(outcomes.row_columns(rows, scores), column_types(spec), len(rows)),
            **_score_columns(scores, len(rows), spec.delta),
            **following,
            "expected": expected,
            "lead": is_lead,
            **sources,
        }
        if mode == "approx" or not outcomes.has("consistency_bounds"):  # it may miss part of a tie
            columns["consistency_min"] = columns["consistency_max"] = constant(None, pl.Float64)
        if people.expected:
            columns["sampled"] = constant(scores is not None, pl.Boolean)
        frame = pl.DataFrame(columns)
        is_choosy = spec.rows == "flagged" or scores is None
        frames.append(frame.filter(pl.col("flagged") | pl.col("lead")) if is_choosy else frame)
    return pl.concat(frames)


def _score_columns(scores: Scores | None, rows: int, delta: float) -> dict[str, pl.Series]:
    if scores is None:
        empty = Scores._make([*np.empty((5, 0)), *np.empty((2, 0), np.int32), np.empty((0, 0))])
        return {
            name: column.clear(rows) for name, column in _score_columns(empty, 0, delta).items()
        }
    unscored, is_flagged = scores.neighbours == 0, pl.Series(flagged(scores.consistency, delta))
    some_unscored = bool(unscored.any())
    floats = {
        "consistency": scores.consistency,
        "consistency_min": scores.lowest,
        "consistency_max": scores.highest,
        "kth_distance": scores.radius,
    }
    return {
        **{name: pl.Series(values, nan_to_null=some_unscored) for name, values in floats.items()},
        "neighbours": pl.Series(scores.neighbours),
        "tied": pl.Series(scores.tied),
        "flagged": is_flagged.set(pl.Series(unscored), None) if some_unscored else is_flagged,
    }

"""The result of an input that has no rows, under `allow_empty`."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from ifscale.neighbours.point_sums import count_type
from ifscale.neighbours.shells import Found
from ifscale.outcomes.base import Expected, outcome_types, summands_of
from ifscale.outcomes.people import Chance, People
from ifscale.pipeline.modes.answers import Answers
from ifscale.pipeline.score import reduce_scores, row_records, score_cases
from ifscale.pipeline.search import Neighbourhoods
from ifscale.pipeline.session import Provenance
from ifscale.pipeline.summarise import summarise
from ifscale.spec.model import Spec
from ifscale.summary.types import Summary
from ifscale.table.columns import Column, stored_type
from ifscale.table.table import Table


def empty_result(spec: Spec, schema: Mapping[str, pl.DataType]) -> tuple[Summary, pl.DataFrame]:
    """Its summary, and its row records, which are none. A column of unknown type is text."""
    decisions, rows = len(spec.decisions), np.empty(0, np.int64)
    outcomes = [kind.empty() for kind in outcome_types(spec)]
    summands = summands_of(outcomes, 0)
    types = {name: stored_type(schema.get(name, pl.Null())) for name in spec.columns}
    columns = {n: Column(n, pl.String() if t == pl.Null else t, []) for n, t in types.items()}
    people = People(
        Table(columns, [range(0)], rows),
        spec.id,
        outcomes,
        summands,
        Chance([np.zeros(1)] * decisions, None),
        [],
        [],
        [Expected(np.empty(0))] * decisions * spec.leads,
    )
    size = (0, len(spec.k))
    counts = np.empty((*size, 2, 1 + summands.shape[1]), count_type(summands))
    found = Found(np.empty(size), counts, np.empty((0, 0), np.int32), np.empty((*size, 0)), False)
    answers = Answers("exact", [Neighbourhoods(rows, found)] * len(spec.similarities))
    scored = score_cases(spec, people, rows, [found] * len(spec.similarities))
    reduced = reduce_scores(spec, people, rows, scored)
    summary = summarise(spec, people, Provenance(), answers, reduced)
    for record in summary["metrics"]:
        record["scored"] = record["short"] = record["unscored"] = record["licc"] = 0
    return summary, row_records(spec, people, rows, scored, "exact")

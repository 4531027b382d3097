"""Scores rows chunk by chunk, into mergeable reducers and per-row records."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from ifscale.metrics.changes import Changes
from ifscale.metrics.scores import DELTAS, Scores, band_of, flagged
from ifscale.metrics.totals import Tallied, Totals
from ifscale.neighbours.shells import Found
from ifscale.outcomes.base import Outcome, column_types, filled, score_rows
from ifscale.outcomes.people import People
from ifscale.pipeline.cases import Case, cases, pairs
from ifscale.pipeline.modes.answers import Answers
from ifscale.results.rows import Content, part_name
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array, Longs
from ifscale.runtime.progress import Progress
from ifscale.runtime.workers import Workers
from ifscale.sources.base import text_bytes
from ifscale.spec.model import Spec
from ifscale.table.groups import Grouping, Members

Keep = Callable[[str, Content], None]

WORST_CASES = 10
_MEASURED_ROWS = 256


class Decisions(NamedTuple):
    """All that `score_rows` needs of the people."""

    outcomes: list[Outcome]
    summands: Array


@dataclass(frozen=True)
class Reduced:
    totals: dict[Case, list[Totals]]  # by band of consistency, and then by each grouping
    changes: dict[tuple[Case, Case], Changes]
    worst: list[tuple[float, float, int]]  # consistency, k-th distance and row

    def merge(self, other: Self) -> Self:
        totals = {
            case: [a.merge(b) for a, b in zip(ours, other.totals[case], strict=True)]
            for case, ours in self.totals.items()
        }
        changes = {pair: ours.merge(other.changes[pair]) for pair, ours in self.changes.items()}
        return type(self)(totals, changes, _worst_of(self.worst + other.worst))


ScoreEngine = Callable[
    [Spec, People, Answers, Sequence[range], Keep | None],
    Iterator[Reduced],
]


def score_cases(
    spec: Spec, people: People, rows: Longs, found: Sequence[Found]
) -> dict[Case, Scores]:
    """Score the rows, given their neighbour counts under each similarity."""
    return {
        case: score_rows(
            found[case.similarity],
            case.size,
            spec.k[case.size],
            rows,
            people,
            case.decision,
            spec.delta,
        )
        for case in cases(spec)
    }


def groupings_of(people: People, decision: int) -> list[Grouping]:
    """The audit's own, and last the decision's classes if it has several."""
    classes = people.outcomes[decision].grouping()
    return [*people.groupings, classes] if classes else people.groupings


def tallied(people: People, decision: int, rows: Longs, scores: Scores) -> Tallied:
    known = people.chance.of_rows(decision, rows), people.expected_at(decision, rows)
    return people.outcomes[decision].tallied(scores, rows, *known)


def reduce_scores(spec: Spec, people: People, rows: Longs, scored: dict[Case, Scores]) -> Reduced:
    totals, weights = {}, people.weights_at(rows)
    worst: list[Any] = []
    for case, scores in scored.items():
        own = tallied(people, case.decision, rows, scores)
        settings = (spec.k[case.size], spec.delta)
        brief = own.without_details() if people.outcomes[case.decision].grouping() else own
        bands = [Members(band_of(scores.consistency), len(DELTAS))]
        totals[case] = [Totals.of(scores, brief, *settings, bands, weights)] + [
            Totals.of(
                scores, brief if grouping.name else own, *settings, grouping.members(rows), weights
            )
            for grouping in groupings_of(people, case.decision)
        ]
        if spec.wants_cases:
            at = np.flatnonzero(flagged(scores.consistency, spec.delta))
            at = at[np.lexsort((scores.radius[at], scores.consistency[at]))[:WORST_CASES]]
            worst += zip(
                *(a[at].tolist() for a in (scores.consistency, scores.radius, rows)), strict=True
            )
    changes = {
        (a, b): Changes.of(scored[a].consistency, scored[b].consistency, spec.delta, weights)
        for a, b in pairs(spec)
    }
    return Reduced(totals, changes, _worst_of(worst))


def _worst_of(ranked: list[tuple[float, float, int]]) -> list[tuple[float, float, int]]:
    by_row = {entry[-1]: entry for entry in sorted(ranked, reverse=True)}
    return sorted(by_row.values())[:WORST_CASES]


def score_span(
    spec: Spec,
    people: People,
    answers: Answers,
    spans: Sequence[range],
    keep: Keep | None,
    number: int,
) -> Reduced:
    rows, found = answers.at(spans[number])
    scored = score_cases(spec, people, rows, found)
    if keep:
        keep(part_name(number), row_records(spec, people, rows, scored, answers.mode))
    return reduce_scores(spec, people, rows, scored)


def score_all(
    spec: Spec,
    people: People,
    answers: Answers,
    keep: Keep | None,
    workers: Workers,
    progress: Progress,
    engine: ScoreEngine | None = None,
) -> Reduced:
    """Score the rows that have answers, handing their records to `keep`."""
    # A task holds the records of every case for its rows.
    some = people.table.sample(_MEASURED_ROWS)
    text = text_bytes(column.values_at(some) for column in people.table.columns.values())
    size = max(1, tuning.rows_of_text(tuning.CHUNK_ROWS, text, len(some)) // len(cases(spec)))
    spans = tuning.spans(answers.size, size)
    task = partial(score_span, spec, people, answers, spans, keep)
    merged = None
    with progress.stage("score", "Scoring", answers.size):
        if engine:
            results = engine(spec, people, answers, spans, keep)
        else:
            results = workers.stream(task, range(len(spans)), ahead=2)
        for span, reduced in zip(spans, results, strict=True):
            merged = reduced if merged is None else merged.merge(reduced)
            progress.advance(len(span))
    if keep and people.expected and answers.sample and not answers.everyone:
        by_decision = (
            expected.leads(spec.lead_limit(n)) for n, expected in enumerate(people.expected)
        )
        is_lead = reduce(np.logical_or, by_decision)
        is_lead[answers.sample.rows] = False
        unsampled, unscored = np.flatnonzero(is_lead), dict.fromkeys(cases(spec))
        for number, span in enumerate(tuning.spans(len(unsampled), size), len(spans)):
            rows, name = unsampled[span.start : span.stop], part_name(number)
            keep(name, row_records(spec, people, rows, unscored, answers.mode))
    assert merged
    return merged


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

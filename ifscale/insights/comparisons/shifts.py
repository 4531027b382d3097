"""Sets the audited rows' decisions beside what their population would have given such cases."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ifscale.insights.comparisons.adjustment import Adjustment, Batch, Question, adjust
from ifscale.insights.comparisons.answer import Record
from ifscale.insights.comparisons.estimates import (
    TOO_FEW_CLUSTERS,
    Estimate,
    Tally,
    Terms,
    too_few,
    usual_margin,
)
from ifscale.insights.comparisons.rows import (
    Figure,
    Reading,
    Rows,
    Totals,
    added,
    batches,
    members_of,
)
from ifscale.insights.comparisons.units import Trial, judged, unclear
from ifscale.model.crossfit import everyone
from ifscale.model.inputs import Inputs, Known
from ifscale.pipeline.executor import Executor, Piece
from ifscale.runtime.arrays import Doubles, Longs
from ifscale.similarity.known import levels_among
from ifscale.table.groups import Grouping

_FEWEST_ROWS = 50
_BUCKETS, _FEWEST_BUCKETS = 1 << 16, 64
_NO_HISTORY = (
    "The population has too few rows of this group, or lacks its column, so this may be an old "
    "gap and no change."
)


class Usual(NamedTuple):
    """What a group of the population got beyond the model's expectation."""

    column: str | None
    value: str | None
    figure: int
    excess: Estimate


class History(NamedTuple):
    """A population's model of its decisions, as plain data."""

    known: list[Known]
    decisions: list[str]  # the column of each figure
    figures: list[Figure]
    model: Adjustment
    folds: int
    usual: list[Usual]


def fit_history(executor: Executor) -> History | None:
    session, spec = executor.session, executor.spec
    if session.people.rows < _FEWEST_ROWS or not spec.modelled:
        return None
    reading, sampled = Reading.of(executor, spec.modelled, ())
    model, *_ = adjust(executor, reading, sampled, Question(tuple(sorted(spec.modelled))))
    totals = reading.total(executor, "Learning what is usual", partial(_tally_own, model))
    usual = [
        Usual(column, value, at, excess)
        for at, figure in enumerate(reading.figures)
        for number, group, column, value, rows in _cells(
            session.people.groupings, session.people.rows
        )
        if rows >= spec.min_group_size
        and (excess := totals[at, number].estimate(group, is_rate=figure.is_rate))
    ]
    known = [own for own in sampled.inputs.known if own.name in spec.modelled]
    decisions = [spec.decisions[figure.decision].column for figure in reading.figures]
    model = replace(model, columns=np.arange(len(model.columns)))
    return History(known, decisions, reading.figures, model, reading.folds, usual)


def _cells(
    groupings: Sequence[Grouping], rows: int
) -> Iterator[tuple[int, int, str | None, str | None, int]]:
    """Everybody and then each group: its tally and its cell there, its names, and its rows."""
    yield 0, 0, None, None, rows
    for number, grouping in enumerate(groupings, 1):
        for group, (label, size) in enumerate(zip(grouping.labels, grouping.sizes, strict=True)):
            yield number, group, grouping.name, label, round(size)


def _tallies(batch: Batch, figure: int, values: Doubles, expected: Doubles) -> Totals:
    rows, found = batch.rows, {}
    variances = np.broadcast_to(batch.variances(figure, expected), len(values))
    for number, members in enumerate([everyone(len(values)), *rows.members]):
        cells, groups = members.tocoo(), members.shape[1]
        at, clusters = cells.row, None if rows.clusters is None else rows.clusters[cells.row]
        terms = Terms(
            rows.weights[at] * cells.data, 1.0, (values - expected)[at], variances[at], expected[at]
        )
        buckets = max(_FEWEST_BUCKETS, _BUCKETS // groups)
        found[figure, number] = Tally.of(
            terms, cells.col.astype(np.int64), groups, clusters, buckets
        )
    return found


def _tally_own(model: Adjustment, rows: Rows) -> Totals:
    batch = Batch(model, rows)
    each = (
        _tallies(batch, at, own, own - batch.of_figure(at).values)
        for at, own in enumerate(rows.values)
    )
    return reduce(added, each)


def _tally_other(
    history: History, figures: list[int], clusters: pl.Series | None, piece: Piece
) -> Totals:
    """Each fold's model predicts every row, since they differ by about the model's error."""
    session, people, known = (
        piece.session,
        piece.session.people,
        {own.name: own for own in history.known},
    )
    inputs, numbers = (
        Inputs(session.table, known, (), None, known),
        _cluster_numbers(piece, clusters),
    )

    def of_batch(matrix: Doubles, span: slice) -> Iterator[Totals]:
        members = [members_of(grouping, span) for grouping in people.groupings]
        weights = np.ones(len(matrix)) if people.weights is None else people.weights[span]
        nothing, first = (
            [np.zeros(len(matrix))] * len(history.figures),
            np.zeros((1, len(matrix)), np.int64),
        )
        rows = Rows(
            matrix, nothing, members, weights, first, None if numbers is None else numbers[span]
        )
        folds = [
            Batch(history.model, rows._replace(fits=first + fold)) for fold in range(history.folds)
        ]
        columns = (
            own.values for outcome in people.outcomes for own, _ in outcome.take(span).compared()
        )
        for at, values in zip(figures, columns, strict=True):
            figure, expected = (
                history.figures[at],
                -np.array([own.of_figure(at).values for own in folds]),
            )
            yield _tallies(
                folds[0], at, (values - figure.centre) / figure.unit, expected.mean(axis=0)
            )
            by_group = enumerate([everyone(len(matrix)), *members])
            yield {
                ("folds", at, number): own.T @ (weights * expected).T for number, own in by_group
            }

    def of_chunk(chunk: int) -> Totals:
        return reduce(
            added, (part for batch in batches(inputs, chunk) for part in of_batch(*batch)), {}
        )

    return reduce(added, piece.workers.stream(of_chunk, range(len(inputs.spans))), {})


def _cluster_numbers(piece: Piece, clusters: pl.Series | None) -> Longs | None:
    spec, table = piece.session.spec, piece.session.table
    if clusters is None:
        return None
    numbers = levels_among(clusters, table.columns[spec.cluster or spec.person or ""]).astype(
        np.int64
    )
    if spec.cluster or not clusters.has_nulls():
        return numbers
    inputs = piece.session.inputs(spec.modelled)  # a row without a person stands alone
    hashes = inputs.hashes(piece.session.people.outcomes[0].values, piece.workers)
    return np.where(numbers == len(clusters) - 1, (hashes >> 20).astype(np.int64), numbers)


def find_shifts(executor: Executor, history: History) -> list[Record]:
    session, spec, trials = executor.session, executor.spec, []
    rules = {decision.column: decision for decision in spec.decisions}
    figures = [at for name in rules for at, own in enumerate(history.decisions) if own == name]
    name = spec.cluster or spec.person
    clusters = session.table.columns[name].levels.values if name else None
    task = partial(_tally_other, history, figures, clusters)
    totals = reduce(added, executor.each("compare", "Comparing with the population", task))
    usual = {own[:3]: own.excess for own in history.usual}
    for at in figures:
        figure, rule, everybody = (
            history.figures[at],
            rules[history.decisions[at]],
            totals[at, 0].at(),
        )
        margin = usual_margin(everybody.base / everybody.b, figure.unit, is_rate=figure.is_rate)
        margin = margin if rule.margin is None else rule.margin
        for number, group, column, value, rows in _cells(
            session.people.groupings, session.people.rows
        ):
            names: dict[str, Any] = {
                "decision_column": rule.column,
                "decision_class": figure.decision_class,
            }
            names |= {"column": column, "value": value, "group": None, "rows": rows}
            tally, then = totals[at, number], usual.get((column, value, at))
            if rows < spec.min_group_size:
                trials.append(Trial(names, margin, reason=too_few("It", spec.min_group_size)))
            elif estimate := tally.estimate(group, is_rate=figure.is_rate):
                sums, excess = (
                    tally.at(group),
                    then or usual.get((None, None, at), Estimate(0, 0, 0)),
                )
                error = (history.folds - 1) * np.var(totals["folds", at, number][group] / sums.b)
                estimate = estimate.plus(-excess.value, excess.variance + error).times(figure.unit)
                observed = figure.centre + figure.unit * (sums.a + sums.base) / sums.b
                overrules = {} if then else {"found": unclear(_NO_HISTORY)}
                trials.append(Trial(names, margin, observed, estimate, overrules=overrules))
            else:
                trials.append(Trial(names, margin, reason=TOO_FEW_CLUSTERS))
    return judged(trials)

"""Sets the audited rows' decisions beside what their population would have given such cases."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial, reduce
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ifscale.insights.comparisons.adjustment import Adjustment, Batch, Question, adjust
from ifscale.insights.comparisons.answer import Record
from ifscale.insights.comparisons.controls import leak_reason, leaking_features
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
from ifscale.model.inputs import Inputs, Known, hashed_values
from ifscale.pipeline.executor import Executor, Piece
from ifscale.pipeline.session import Session
from ifscale.runtime.arrays import Doubles, Longs
from ifscale.spec.model import Decision
from ifscale.summary.types import Finding
from ifscale.table.table import Table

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
    leaks: list[list[str]]  # for each figure, the features that give it away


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
        for number, group, column, value, rows in _cells(session)
        if rows >= spec.min_group_size
        and (excess := totals[at, number].estimate(group, is_rate=figure.is_rate))
    ]
    known = [own for own in sampled.inputs.known if own.name in spec.modelled]
    decisions = [spec.decisions[figure.decision].column for figure in reading.figures]
    model = replace(model, columns=np.arange(len(model.columns)))
    leaks = leaking_features(spec.modelled, reading.figures, sampled)
    return History(known, decisions, reading.figures, model, reading.folds, usual, leaks)


def _cells(session: Session) -> Iterator[tuple[int, int, str | None, str | None, int]]:
    """Everybody and then each group: its tally and its cell there, its names, and its rows."""
    yield 0, 0, None, None, session.people.rows
    for number, grouping in enumerate(session.people.groupings, 1):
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


def _inputs(history: History, table: Table) -> Inputs:
    known = {own.name: own for own in history.known}
    return Inputs(table, known, (), None, known)


def _by_each_fold(history: History, rows: Rows) -> list[Batch]:
    """Each fold's model predicts every row, since they differ by about the model's error."""
    zeros = np.zeros(len(rows.matrix))
    rows = rows._replace(values=[zeros] * len(history.figures))
    fits = (np.full((1, len(zeros)), fold) for fold in range(history.folds))
    return [Batch(history.model, rows._replace(fits=own)) for own in fits]


def _expected(folds: list[Batch], figure: int) -> Doubles:
    """[fold, row]"""
    return -np.array([own.of_figure(figure).values for own in folds])  # what is left of nothing


def expected_by_history(executor: Executor, finding: Finding, wanted: Longs) -> Doubles:
    """For some ascending rows, with what their group usually got beyond the model."""
    history: History = executor.session.reference.history
    classes = (own.decision_class for own in history.figures)
    named = list(zip(history.decisions, classes, strict=True))
    at = named.index((finding["decision_column"], finding["decision_class"]))
    inputs = _inputs(history, executor.session.table.subset(wanted))

    def of_chunk(chunk: int) -> list[Doubles]:
        each = (Rows(own, [], [], np.ones(len(own)), wanted) for own, _ in batches(inputs, chunk))
        return [_expected(_by_each_fold(history, rows), at).mean(axis=0) for rows in each]

    parts = chain([np.empty(0)], *executor.workers.map(of_chunk, range(len(inputs.spans))))
    expected = np.concatenate(list(parts)) + _usual(history, at, finding).value
    return np.asarray(history.figures[at].centre + history.figures[at].unit * expected)


def _usual(history: History, figure: int, names: Mapping[str, Any]) -> Estimate:
    """A group's excess in the population, or else everybody's."""
    usual = {(own.column, own.value): own.excess for own in history.usual if own.figure == figure}
    return usual.get((names["column"], names["value"]), usual.get((None, None), Estimate(0, 0, 0)))


def _tally_other(history: History, figures: list[int], piece: Piece) -> Totals:
    table, spec, people = piece.session.table, piece.session.spec, piece.session.people
    inputs, cluster = _inputs(history, table), spec.cluster or spec.person
    clusters = hashed_values(table, cluster) if cluster else None

    def of_batch(matrix: Doubles, span: slice) -> Iterator[Totals]:
        members = [members_of(own, span) for own in people.groupings]
        weights = np.ones(len(matrix)) if people.weights is None else people.weights[span]
        rows = Rows(matrix, [], members, weights, np.empty(0, np.int64))
        if clusters is not None:
            alone = np.abs(np.nansum(matrix, axis=1)).view(np.int64) // 3  # any number of its own
            rows = rows._replace(clusters=np.where(clusters[span] < 0, alone, clusters[span]))
        folds = _by_each_fold(history, rows)
        compared = (own for outcome in people.outcomes for own, _ in outcome.take(span).compared())
        for at, outcome in zip(figures, compared, strict=True):
            values = (outcome.values - history.figures[at].centre) / history.figures[at].unit
            expected = _expected(folds, at)
            yield _tallies(folds[0], at, values, expected.mean(axis=0))
            unseen = _beyond_range(folds[0], at)
            for number, own in enumerate([everyone(len(matrix)), *members]):
                yield {("folds", at, number): own.T @ (weights * expected).T}
                yield {("unseen", at, number): own.T @ (weights * unseen)}

    def of_chunk(chunk: int) -> Totals:
        parts = (part for batch in batches(inputs, chunk) for part in of_batch(*batch))
        return reduce(added, parts, {})

    return reduce(added, piece.workers.stream(of_chunk, range(len(inputs.spans))), {})


def _beyond_range(batch: Batch, figure: int) -> Doubles:
    """How far each row's expectation would move if the curves went on beyond the population."""
    basis, effects = batch.model.basis, batch.model.figures[figure].effects.mean(axis=0)
    change = np.zeros(len(batch.matrix))
    for column in np.flatnonzero(basis.sizes == 0):
        knots, curve = basis.knots[column], effects[basis.starts[column] :]
        last, values = len(knots) - 1, batch.matrix[:, column]
        if last:
            outside = np.nan_to_num(values - values.clip(knots[0], knots[last]))
            ends = np.where(outside < 0, [[0], [(last + 1) // 2]], [[last // 2], [last]])
            change += outside * np.diff(curve[ends], axis=0)[0] / np.diff(knots[ends], axis=0)[0]
    return batch.changed(figure, change) - batch.fitted(figure)


def find_shifts(executor: Executor, history: History) -> list[Record]:
    rules = {decision.column: decision for decision in executor.spec.decisions}
    figures = [at for name in rules for at, own in enumerate(history.decisions) if own == name]
    task = partial(_tally_other, history, figures)
    totals = reduce(added, executor.each("compare", "Comparing with the population", task))
    each = (
        _trials(executor.session, history, totals, at, rules[history.decisions[at]])
        for at in figures
    )
    return judged([trial for trials in each for trial in trials])


def _trials(
    session: Session, history: History, totals: Totals, at: int, rule: Decision
) -> Iterator[Trial]:
    figure, everybody, least = history.figures[at], totals[at, 0].at(), session.spec.min_group_size
    margin = usual_margin(everybody.base / everybody.b, figure.unit, is_rate=figure.is_rate)
    margin = margin if rule.margin is None else rule.margin
    usual = {(own.column, own.value) for own in history.usual if own.figure == at}
    leak = leak_reason(session, history.leaks[at], history.model.question.controls)
    for number, group, column, value, rows in _cells(session):
        names: Record = {"decision_column": rule.column, "decision_class": figure.decision_class}
        names |= {"column": column, "value": value, "group": None, "rows": rows}
        if rows < least:
            yield Trial(names, margin, reason=too_few("It", least))
        elif leak:
            yield Trial(names, margin, reason=leak, overrules={"unclear": {"status": "withheld"}})
        elif estimate := totals[at, number].estimate(group, is_rate=figure.is_rate):
            excess = _usual(history, at, names)
            sums = totals[at, number].at(group)
            error = (history.folds - 1) * np.var(totals["folds", at, number][group] / sums.b)
            error += (totals["unseen", at, number][group] / sums.b) ** 2
            estimate = estimate.plus(-excess.value, excess.variance + error).times(figure.unit)
            observed = figure.centre + figure.unit * (sums.a + sums.base) / sums.b
            overrules = {} if (column, value) in usual else {"found": unclear(_NO_HISTORY)}
            yield Trial(names, margin, observed, estimate, overrules=overrules)
        else:
            yield Trial(names, margin, reason=TOO_FEW_CLUSTERS)

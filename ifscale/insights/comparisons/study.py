"""Asks an audit's questions about groups and units, in one pass over the rows for each."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial

import numpy as np

from ifscale.insights.comparisons import controls
from ifscale.insights.comparisons.adjustment import Adjustment, Batch, Question, adjust
from ifscale.insights.comparisons.answer import Answer, Record
from ifscale.insights.comparisons.gaps import Gap, gap_records, tally_gaps, tally_means
from ifscale.insights.comparisons.matched import Matching, Side
from ifscale.insights.comparisons.rows import Reading, Rows, Sampled, Totals
from ifscale.insights.comparisons.units import (
    Trial,
    judged,
    tally_unit_gaps,
    tally_units,
    unit_trials,
)
from ifscale.pipeline.executor import Executor
from ifscale.pipeline.score import Keep
from ifscale.pipeline.session import Session
from ifscale.runtime.arrays import Array, Doubles, Longs
from ifscale.spec.model import Similarity

_BUCKETS, _ALL_BUCKETS, _FEWEST_BUCKETS = 1 << 16, 1 << 21, 256  # of clusters


def study(executor: Executor, tested: Longs | None, keep: Keep | None) -> dict[str, list[Record]]:
    """The summary's comparisons, contributions and units. Neighbours are of the `tested` rows."""
    session, spec = executor.session, executor.spec
    units = controls.unit_columns(session, executor.progress)
    if not (units or session.people.references):
        return {}
    columns = [name for own in spec.similarities for name in controls.candidates(spec, own)]
    reading, sampled = Reading.of(executor, columns, units)
    leaks = controls.leaking_features(session.provenance.default_features, reading.figures, sampled)
    unfit, doubtful = controls.results_of_decisions(executor, reading.figures, sampled, units)
    trials = [Trial.withheld(session, *own) for own in doubtful]
    matching, gaps = Matching(executor, sampled, tested, keep), list[Gap]()
    for number, (question, slots) in enumerate(_questions(session, sampled, units, unfit)):
        fitted = adjust(executor, reading, sampled, question)
        batch, rows = Batch(fitted.model, sampled.rows), session.people.rows
        has_rows = executor.holds_rows and question.groups
        blind = [executor.workers.storage.zeros(rows, np.float32) for _ in leaks if has_rows]
        centres = [own.terms.mean(axis=1) for own in batch.predictions]
        task = partial(_tally, fitted.model, centres, spec.cluster, blind)
        totals = reading.total(executor, "Adjusting for the cases", task)
        answer = Answer(session, sampled, reading.figures, fitted, totals, leaks)
        if 0 in slots:
            trials += unit_trials(answer, overall=not number)
        if question.reference is not None:
            side = Side(question, reading.figures, blind, list(_blind(batch)))
            for (figure, group), records in matching.records(side, slots).items():
                opinion = partial(matching.second_opinion, side._replace(blind=()), slots[0])
                gaps.append(Gap(answer, figure, group, records, partial(opinion, figure, group)))
    return gap_records(gaps) | {"units": judged(trials)}


def _questions(
    session: Session, sampled: Sampled, units: Sequence[str], unfit: Collection[str]
) -> Iterator[tuple[Question, list[int]]]:
    """For each reference, one for each set of controls, with the similarities that share it."""
    spec, groupings = session.spec, session.people.groupings

    def question(number: int | None, reference: int | None, similarity: Similarity) -> Question:
        names = [name for name in controls.candidates(spec, similarity) if name not in unfit]
        groups = []
        if number is not None:
            names = controls.without_group(names, spec, number, groupings[number], sampled)
            sizes = enumerate(groupings[number].sizes)
            large = [group for group, size in sizes if round(size) >= spec.min_group_size]
            groups = [group for group in large if group != reference and reference in large]
        named = tuple(name for name in units if name in names)
        return Question(tuple(names), number, reference, tuple(groups), named)

    for grouping, reference in session.people.references:
        number = [own.name for own in groupings].index(grouping.name)
        asked: dict[frozenset[str], tuple[Question, list[int]]] = {}
        for slot, similarity in enumerate(spec.similarities):
            own = question(number, reference, similarity)
            asked.setdefault(frozenset(own.controls), (own, []))[1].append(slot)
        yield from asked.values()
    if not session.people.references:
        # The groups still get offsets, lest a gap that all units share be laid at one's door.
        yield question(0 if groupings else None, None, spec.similarities[0]), [0]


def _tally(
    model: Adjustment,
    centres: Sequence[Doubles],
    cluster: str | None,
    blind: Sequence[Array],
    rows: Rows,
) -> Totals:
    """Also fills `blind`, if there is one."""
    batch, units = Batch(model, rows), model.question.units
    left = [batch.of_figure(figure) for figure in range(len(model.figures))]
    tallies = len(left) * (1 + len(model.groups)) * (1 + len(units))
    buckets = max(_FEWEST_BUCKETS, min(_BUCKETS, _ALL_BUCKETS // tallies))
    clusters = {name: None if name == cluster else rows.clusters for name in units}
    found = tally_means(batch, centres)
    for name in units:
        found |= tally_units(batch, name, clusters[name], buckets)
    for group in model.groups:
        own = batch.of_group(group)
        found |= tally_gaps(batch, left, group, own, buckets)
        for name in units:
            found |= tally_unit_gaps(batch, name, left, group, own, clusters[name], buckets)
    for whole, part in zip(blind, _blind(batch), strict=False):
        whole[rows.span] = part
    return found


def _blind(batch: Batch) -> Iterator[Doubles]:
    """What is left of each figure if everybody is treated as the reference is."""
    for figure in range(len(batch.model.figures)):
        as_reference = batch.fitted(figure, batch.model.question.reference)
        yield batch.of_figure(figure).values + batch.fitted(figure) - as_reference

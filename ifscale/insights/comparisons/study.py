"""Asks an audit's questions about groups and units, in one pass over the rows for each."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from ifscale.insights.comparisons import controls
from ifscale.insights.comparisons.adjustment import Adjustment, Batch, Question, adjust
from ifscale.insights.comparisons.answer import Answer, Record
from ifscale.insights.comparisons.gaps import Gap, gap_records, tally_gaps, tally_means
from ifscale.insights.comparisons.matched import Matching, Side
from ifscale.insights.comparisons.rows import Figure, Reading, Rows, Sampled, Totals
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


class Plan(NamedTuple):
    """What all of an audit's questions share."""

    reading: Reading
    sampled: Sampled
    units: list[str]
    unfit: Collection[str]  # the carried columns that follow from a decision
    doubtful: list[tuple[Figure, str]]  # those of them that might be units

    @classmethod
    def of(cls, executor: Executor) -> Self | None:
        """None if there is nothing to ask."""
        spec, units = executor.spec, controls.unit_columns(executor.session, executor.progress)
        if not (units or executor.session.people.references):
            return None
        columns = [name for own in spec.similarities for name in controls.candidates(spec, own)]
        reading, sampled = Reading.of(executor, columns, units)
        results = controls.results_of_decisions(executor, reading.figures, sampled, units)
        return cls(reading, sampled, units, *results)

    def questions(self, session: Session) -> Iterator[tuple[Question, list[int]]]:
        return _questions(session, self.sampled, self.units, self.unfit)


def study(executor: Executor, tested: Longs | None, keep: Keep | None) -> dict[str, list[Record]]:
    """The summary's comparisons, contributions and units. Neighbours are of the `tested` rows."""
    if (plan := Plan.of(executor)) is None:
        return {}
    session, spec, (reading, sampled, *_, doubtful) = executor.session, executor.spec, plan
    leaks = controls.leaking_features(session.provenance.default_features, reading.figures, sampled)
    trials = [Trial.withheld(session, *own) for own in doubtful]
    matching, gaps = Matching(executor, sampled, tested, keep), list[Gap]()
    for number, (question, slots) in enumerate(plan.questions(session)):
        fitted = adjust(executor, reading, sampled, question)
        batch, rows = Batch(fitted.model, sampled.rows), session.people.rows
        has_rows = executor.holds_rows and question.groups
        blind = [executor.workers.storage.zeros(rows, np.float32) for _ in leaks if has_rows]
        centres = [own.terms.mean(axis=1) for own in batch.predictions]
        task = partial(_tally, fitted.model, centres, spec.cluster, blind)
        totals = reading.total(executor, "Adjusting for the cases", task)
        answer = Answer(session, sampled, reading.figures, fitted, batch, totals, leaks)
        if 0 in slots:
            trials += unit_trials(answer, overall=not number)
        if question.reference is not None:
            side = Side(
                question, reading.figures, blind, [*map(batch.as_reference, range(len(leaks)))]
            )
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
    for figure, whole in enumerate(blind):
        whole[rows.span] = batch.as_reference(figure)
    return found

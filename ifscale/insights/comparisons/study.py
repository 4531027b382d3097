"""Asks an audit's questions about groups and units, in one pass over the rows for each."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ifscale.insights.comparisons import controls, gaps, units
from ifscale.insights.comparisons.adjustment import Adjustment, Batch, Question, Whole, adjust
from ifscale.insights.comparisons.estimates import verdicts
from ifscale.insights.comparisons.matched import Matching, Side
from ifscale.insights.comparisons.rows import Reading, Rows, Sampled, Totals
from ifscale.model.smooth import Smooth
from ifscale.pipeline.executor import Executor
from ifscale.pipeline.score import Keep
from ifscale.runtime.arrays import Array, Doubles, Longs
from ifscale.table.literals import as_text

Record = dict[str, Any]

_BUCKETS, _ALL_BUCKETS = 1 << 16, 1 << 21  # of clusters: for one figure, and for all
_THIN_OVERLAP = 0.5
_DISAGREES = (
    "The groups have few cases in common, and the nearest of them show a gap the other way."
)


def study(executor: Executor, tested: Longs | None, keep: Keep | None) -> dict[str, list[Record]]:
    """The summary's comparisons, contributions and units. Neighbours are of the `tested` rows."""
    session, spec = executor.session, executor.spec
    named = controls.unit_columns(session)
    if not (named or session.people.references):
        return {}
    columns = [name for own in spec.similarities for name in controls.candidates(spec, own)]
    reading, sampled = Reading.of(executor, columns, named)
    found = _Study(executor, reading, sampled, Matching(executor, sampled, tested, keep), named)
    return found.records()


@dataclass(frozen=True)
class _Answer:
    model: Adjustment
    totals: Totals
    wholes: list[Whole]
    groups: dict[int, Smooth]


class _Compared(NamedTuple):
    gap: gaps.Gap
    records: list[Record]  # so far with their names, and their neighbours' figures
    second_opinion: Callable[[], float]


def _tally(
    model: Adjustment,
    centres: Sequence[Doubles],
    cluster: str | None,
    blind: Sequence[Array],
    rows: Rows,
) -> Totals:
    """Also fills `blind`, if there is one, with what a model blind to the group leaves."""
    batch, question = Batch(model, rows), model.question
    left = [batch.of_figure(figure) for figure in range(len(model.figures))]
    tallies = len(left) * (1 + len(model.groups)) * (1 + len(question.units))
    buckets = max(256, min(_BUCKETS, _ALL_BUCKETS // tallies))
    clusters = {name: None if name == cluster else rows.clusters for name in question.units}
    found = gaps.tally_means(batch, centres)
    for name in question.units:
        found |= units.tally_units(batch, name, clusters[name], buckets)
    for group in model.groups:
        own = batch.of_group(group)
        found |= gaps.tally_gaps(batch, left, group, own, buckets)
        for name in question.units:
            found |= units.tally_unit_gaps(batch, name, left, group, own, clusters[name], buckets)
    for figure, values in enumerate(blind):
        values[rows.span] = _blind(batch, figure)
    return found


def _blind(batch: Batch, figure: int) -> Doubles:
    as_reference = batch.fitted(figure, batch.model.question.reference)
    return batch.of_figure(figure).values + batch.fitted(figure) - as_reference


@dataclass(frozen=True)
class _Study:
    executor: Executor
    reading: Reading
    sampled: Sampled
    matching: Matching
    units: list[str]
    _leaked: dict[int, list[str]] = field(default_factory=dict)  # by figure

    def records(self) -> dict[str, list[Record]]:
        session, spec = self.executor.session, self.executor.spec
        groupings, unfit = session.people.groupings, self._carried_leaks()
        pairs: list[tuple[int | None, int | None]] = [
            ([own.name for own in groupings].index(grouping.name), group)
            for grouping, group in session.people.references
        ]
        compared: list[_Compared] = []
        trials: list[units.Trial] = []
        # Without a reference, a group's offset still keeps a gap that all share from one unit.
        for number, pair in enumerate(pairs or [(0 if groupings else None, None)]):
            asked: dict[frozenset[str], list[int]] = {}
            questions = [self._question(*pair, own, unfit) for own in range(len(spec.similarities))]
            for slot, question in enumerate(questions if pairs else questions[:1]):
                asked.setdefault(frozenset(question.controls), []).append(slot)
            for slots in asked.values():
                answer, blind = self._answer(questions[slots[0]])
                if 0 in slots:
                    trials += self._units(answer, overall=not number)
                if pairs:
                    compared += self._gaps(answer, slots, blind)
        return self._comparisons(compared) | {"units": units.judged(trials)}

    def _carried_leaks(self) -> set[str]:
        spec, found = self.executor.spec, set()
        carried = [name for name in spec.carry if name not in (*spec.features, *spec.alike)]
        for figure, values in zip(self.reading.figures, self.sampled.rows.values, strict=True):
            for name in controls.leaks(carried, figure, values, self.sampled, carried=True):
                found.add(name)
                self.executor.progress.guess(
                    f"The carried column {name!r} follows the decision "
                    f"{spec.decisions[figure.decision].column!r} so closely that it may be a "
                    "result of it, so it is neither allowed for nor benchmarked (--features)."
                )
        return found

    def _question(
        self, number: int | None, reference: int | None, slot: int, unfit: set[str]
    ) -> Question:
        spec, groups = self.executor.spec, list[int]()
        names = [
            name for name in controls.candidates(spec, spec.similarities[slot]) if name not in unfit
        ]
        if number is not None:
            grouping = self.executor.session.people.groupings[number]
            names = controls.without_group(names, spec, number, grouping, self.sampled)
            large = [
                at for at, size in enumerate(grouping.sizes) if round(size) >= spec.min_group_size
            ]
            groups = [at for at in large if at != reference and reference in large]
        named = tuple(name for name in self.units if name in names)
        return Question(tuple(names), number, reference, tuple(groups), named)

    def _answer(self, question: Question) -> tuple[_Answer, list[Array]]:
        executor = self.executor
        model, wholes, groups = adjust(executor, self.reading, self.sampled, question)
        centres = [own.terms.mean(axis=1) for own in Batch(model, self.sampled.rows).predictions]
        rows, zeros = executor.session.people.rows, executor.workers.storage.zeros
        blind = [zeros(rows, np.float32) for _ in wholes if executor.holds_rows and model.groups]
        task = partial(_tally, model, centres, executor.spec.cluster, blind)
        totals = self.reading.total(executor, "Adjusting for the cases", task)
        return _Answer(model, totals, wholes, groups), blind

    def _named(self, figure: int) -> Record:
        own = self.reading.figures[figure]
        column = self.executor.spec.decisions[own.decision].column
        return {"decision_column": column, "decision_class": own.decision_class}

    def _units(self, answer: _Answer, *, overall: bool) -> Iterator[units.Trial]:
        session, model, totals = self.executor.session, answer.model, answer.totals
        question, least = model.question, session.spec.min_group_size
        labels: dict[int | None, str | None] = {None: None} if overall else {}
        for group in model.groups:
            grouping = session.people.groupings[question.grouping or 0]
            labels[group] = f"{grouping.name}={grouping.labels[group] or ''}"
        for at, figure in enumerate(self.reading.figures):
            for name in question.units:
                values = as_text(session.table.columns[name].levels.values).to_list()
                for group, label in labels.items():
                    errors = (
                        None
                        if label
                        else units.case_mix_errors(model, self.sampled, name, answer.wholes[at])
                    )
                    names = [
                        self._named(at) | {"column": name, "value": value, "group": label}
                        for value in values
                    ]
                    margin = gaps.margin_of(
                        session, figure, totals, at, question.reference if label else None
                    )
                    sums = totals["unit", at, name, group], totals["rows", name, group]
                    for trial in units.unit_trials(
                        model, *sums, errors, figure, names, margin, least
                    ):
                        leaks = self._leaks(at, question)
                        yield (
                            trial._replace(doubts={"cleared": gaps.leak_reason(leaks[0])})
                            if leaks
                            else trial
                        )

    def _leaks(self, figure: int, question: Question) -> list[str]:
        if figure not in self._leaked:
            defaults = self.executor.session.provenance.default_features
            own, values = self.reading.figures[figure], self.sampled.rows.values[figure]
            names = [name for name in defaults if name in self.sampled.inputs.places]
            self._leaked[figure] = list(
                controls.leaks(names, own, values, self.sampled, carried=False)
            )
        return [name for name in self._leaked[figure] if name in question.controls]

    def _gaps(self, answer: _Answer, slots: list[int], blind: list[Array]) -> Iterator[_Compared]:
        session, model = self.executor.session, answer.model
        question, figures = model.question, self.reading.figures
        batch = Batch(model, self.sampled.rows)
        side = Side(question, figures, blind, [_blind(batch, at) for at in range(len(figures))])
        matched = self.matching.records(side, slots)
        for at, figure in enumerate(figures):
            for group in range(len(session.people.groupings[question.grouping or 0].labels)):
                if group != question.reference:
                    fits, leaks = (
                        (answer.wholes[at], answer.groups.get(group)),
                        self._leaks(at, question),
                    )
                    gap = gaps.Gap(
                        session, self.sampled, model, answer.totals, figure, at, group, leaks, fits
                    )
                    opinion = partial(self.matching.second_opinion, side, slots[0], at, group)
                    yield _Compared(gap, matched[at, group], opinion)

    def _comparisons(self, compared: list[_Compared]) -> dict[str, list[Record]]:
        estimates = [gap.estimate() for gap, *_ in compared]
        judged = verdicts(
            [(own, gap.margin) for own, (gap, *_) in zip(estimates, compared, strict=True)]
        )
        tests, comparisons, contributions = sum(map(bool, estimates)), [], []
        for (gap, records, second_opinion), estimate, verdict in zip(
            compared, estimates, judged, strict=True
        ):
            found = verdict | gap.figures(estimate, records[0]["rows"], tests)
            if (
                found["status"] == "found"
                and found["overlap"] < _THIN_OVERLAP
                and second_opinion() * found["adjusted_gap"] < 0
            ):
                found |= {"status": "unclear", "reason": _DISAGREES}
            found["disparity"] = found["status"] == "found" if estimate else None
            hidden = (
                {"blind_gap": None, "matched_gap": None} if found["status"] == "withheld" else {}
            )
            comparisons += [record | found | hidden for record in records]
            parts = (
                list(gap.contributions(found["raw_gap"] - found["adjusted_gap"]))
                if estimate
                else []
            )
            for record in {own["similarity"]: own for own in records}.values():
                names = self._named(gap.at) | {
                    key: record[key] for key in ("similarity", "column", "value", "reference")
                }
                contributions += [names | part for part in parts]
        return {"comparisons": comparisons, "contributions": contributions}

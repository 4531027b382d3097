"""Compares each row's neighbours in its own group with its neighbours in the reference.

Where groups differ in their features, the reference's neighbours lie to one side of a row, and
even a blind rule shows a gap. `blind_gap` is that part, by the model as it treats the reference.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ifscale.insights.comparisons.adjustment import Question
from ifscale.insights.comparisons.answer import Record
from ifscale.insights.comparisons.estimates import tidy
from ifscale.insights.comparisons.rows import Figure, Sampled
from ifscale.metrics.scores import neighbour_means
from ifscale.neighbours.build import build_index
from ifscale.neighbours.population import Gather, Population
from ifscale.outcomes.base import Outcome, column_types, summands_of
from ifscale.pipeline.executor import Executor
from ifscale.pipeline.score import Keep
from ifscale.results.rows import GAPS, part_name
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array, Codes, Doubles, Longs
from ifscale.similarity.space import Space
from ifscale.table.columns import Column
from ifscale.table.table import Table

_PER_ROW = ("gap", "own_rate", "reference_rate", "own_distance", "reference_distance", "blind_gap")
_STEPS = 2**22  # in which a search adds up residuals, from the lowest to the highest
_SECOND_K = 5  # so that no status depends on the audit's own


class Side(NamedTuple):
    """A question, and what a blind model leaves of each figure: in all rows, and in the sample."""

    question: Question
    figures: Sequence[Figure]
    blind: Sequence[Array]
    sampled: Sequence[Array]


class _Searched(NamedTuple):
    """The rows among which neighbours are sought."""

    table: Table
    groups: Codes  # of the table's rows
    repeats: Longs | None  # the table's row for each, if equal ones are held once
    outcomes: Sequence[Outcome]
    blind: Sequence[Array]
    weights: Doubles | None

    @property
    def group_of_row(self) -> Codes:
        if self.repeats is None or not len(self.groups):
            return self.groups
        return self.groups[self.repeats]


@dataclass(frozen=True)
class Matching:
    """On shards the figures are those of the model's sample, and no row's own are kept."""

    executor: Executor
    sampled: Sampled
    tested: Longs | None
    keep: Keep | None
    _parts: Iterator[int] = field(default_factory=count)
    _opinions: dict[Question, dict[tuple[int, int], Record]] = field(default_factory=dict)

    def records(self, side: Side, slots: Sequence[int]) -> dict[tuple[int, int], list[Record]]:
        """By figure and group, one for each similarity and k."""
        session, spec, question = self.executor.session, self.executor.spec, side.question
        grouping, people = session.people.groupings[question.grouping or 0], session.people
        searched, tested = self._of_sample(side), None
        if side.blind:
            parts = grouping.group_of_row, None, people.outcomes, side.blind, people.weights
            searched, tested = _Searched(session.table, *parts), self.tested
        found: dict[tuple[int, int], list[Record]] = {}
        for slot in slots:
            for figure, k, rows, values in self._search(side, searched, slot, spec.k, tested):
                names = side.figures[figure].named(spec)
                if "decision_class" not in column_types(spec):
                    del names["decision_class"]
                names |= {"similarity": spec.similarities[slot].name, "k": k}
                for group, label in enumerate(grouping.labels):
                    if group != question.reference:
                        record: Record = {"column": grouping.name, "value": label}
                        record |= {"reference": grouping.labels[question.reference or 0], **names}
                        record["rows"] = round(grouping.sizes[group])
                        record |= _means(searched, group, question, rows, values)
                        found.setdefault((figure, group), []).append(record)
                if self.keep and self.executor.holds_rows and grouping.shares is None:
                    self._keep_rows(self.keep, names, question, rows, values)
        return found

    def second_opinion(self, side: Side, slot: int, figure: int, group: int) -> float:
        """The matched gap in the model's sample, or 0."""
        if side.question not in self._opinions:
            searched = self._of_sample(side)
            self._opinions[side.question] = {
                (at, own): _means(searched, own, side.question, rows, values)
                for at, _, rows, values in self._search(side, searched, slot, (_SECOND_K,), None)
                for own in side.question.groups
            }
        return self._opinions[side.question][figure, group]["matched_gap"] or 0.0

    def _of_sample(self, side: Side) -> _Searched:
        sampled = self.sampled
        groups = sampled.groupings[side.question.grouping or 0].group_of_row
        outcomes = [outcome.take(sampled.places) for outcome in sampled.outcomes]
        blind = [values.astype(np.float32) for values in side.sampled]
        return _Searched(
            sampled.table, groups, sampled.places, outcomes, blind, sampled.rows.weights
        )

    def _search(
        self, side: Side, searched: _Searched, slot: int, k: tuple[int, ...], tested: Longs | None
    ) -> Iterator[tuple[int, int, Longs, Doubles]]:
        """For each figure and k: the rows outside the reference, and their [row, _PER_ROW]."""
        progress, workers, question = self.executor.progress, self.executor.workers, side.question
        name, groups = self.executor.spec.similarities[slot].name, searched.group_of_row
        in_reference = np.flatnonzero(groups == question.reference)[:1]
        rows = np.arange(len(groups)) if tested is None else tested
        # Rows with shares have no group to search in.
        rows = (
            rows[groups[rows] != question.reference]
            if len(in_reference) and question.groups
            else rows[:0]
        )
        with progress.stage("compare", f"Indexing the groups ({name})"):
            indexed = self._index(question, searched, slot) if len(rows) else None
        compared = [own for outcome in searched.outcomes for own, _ in outcome.compared()]
        for figure, (outcome, blind) in enumerate(zip(compared, searched.blind, strict=True)):
            values = [workers.storage.zeros((len(rows), len(_PER_ROW)), np.float64) for _ in k]
            if indexed:
                with progress.stage("compare", f"Comparing groups ({name})", len(rows)):
                    parts = outcome, blind, side.figures[figure].unit
                    self._fill(values, indexed, parts, rows, in_reference, k)
            for size, own in zip(k, values, strict=True):
                yield (figure, size, rows, own) if indexed else (figure, size, rows[:0], own[:0])

    def _index(
        self, question: Question, searched: _Searched, slot: int
    ) -> tuple[Any, Any, int] | None:
        """A measure and an index in which groups are apart, and the group's place in the layout."""
        spec, workers, table = self.executor.spec, self.executor.workers, searched.table
        similarity, name = spec.similarities[slot], "\0"
        features = tuple(own for own in similarity.features if own in question.controls)
        if not features:
            return None
        within = {own: gap for own, gap in similarity.tolerance.items() if own in question.controls}
        match = (*(own for own in spec.match if own in question.controls), name)
        chunks = [pl.Series(searched.groups[span.start : span.stop]) for span in table.spans]
        table = replace(table, columns=table.columns | {name: Column(name, pl.UInt16(), chunks)})
        blind = replace(similarity, features=features, tolerance=within)
        encoder = Space.fit(table, blind, match, workers, spec.person).tight_encoder(table)
        records = encoder.pack(workers)
        records = records if searched.repeats is None else records[searched.repeats]
        return encoder.measure, build_index(encoder.measure, records, workers), encoder.match[name]

    def _fill(
        self,
        values: Sequence[Doubles],
        indexed: tuple[Any, Any, int],
        figure: tuple[Outcome, Array, float],
        rows: Longs,
        in_reference: Longs,
        k: tuple[int, ...],
    ) -> None:
        measure, index, place = indexed
        outcome, blind, unit = figure
        workers = self.executor.workers
        low, step = float(blind.min()), float(np.ptp(blind)) / _STEPS or 1.0
        summands = workers.storage.zeros((len(blind), outcome.width + 1), np.int32)
        summands[:, :-1] = summands_of([outcome], len(blind))
        summands[:, -1] = np.rint((blind - low) / step)
        zeros = workers.storage.zeros
        population = Population.of(measure, index, summands, self.executor.spec.ties, zeros=zeros)
        group = measure.layout[place]
        word, mask = group["word"], group["mask"] << group["shift"]
        reference = population.members(in_reference).records[0, word] & mask

        def task(places: Longs) -> None:
            some, gather = rows[places], Gather(k, lengths=True)
            queries = population.members(some)
            moved = replace(queries, records=queries.records.copy(), are_members=False)
            moved.records[:, word] = moved.records[:, word] & ~mask | reference
            at_home, abroad = (population.answer(own, gather) for own in (queries, moved))
            for size, found in enumerate(values):
                own = neighbour_means(at_home, size, k[size], some, summands)
                other = neighbour_means(abroad, size, k[size], np.full(len(some), -1), summands)
                ours, theirs = outcome.level(own), outcome.level(other)
                gap, left = ours - theirs, (own[:, -2] - other[:, -2]) * step * unit
                found[places] = np.column_stack(
                    [gap, ours, theirs, own[:, -1], other[:, -1], gap - left]
                )

        batches = population.batches(rows)
        for places, _ in zip(batches, workers.stream(task, batches), strict=True):
            self.executor.progress.advance(len(places))

    def _keep_rows(
        self, keep: Keep, names: Record, question: Question, rows: Longs, values: Doubles
    ) -> None:
        people = self.executor.session.people
        grouping = people.groupings[question.grouping or 0]
        labels = pl.Series(grouping.labels, dtype=pl.String)
        for span in tuning.spans(max(1, len(rows)), tuning.CHUNK_ROWS):
            some, own = rows[span.start : span.stop], values[span.start : span.stop]
            frame = pl.DataFrame({"row": people.table.positions(some), "id": people.ids.at(some)})
            frame = frame.with_columns(
                **{
                    key: pl.lit(name, pl.Int32 if key == "k" else pl.String)
                    for key, name in names.items()
                },
                column=pl.lit(grouping.name),
                value=labels.gather(grouping.group_of_row[some]),
                reference=pl.lit(labels[question.reference or 0], pl.String),
                **{
                    name: pl.Series(column, nan_to_null=True)
                    for name, column in zip(_PER_ROW, own.T, strict=True)
                },
            )
            keep(part_name(next(self._parts), GAPS), frame)


def _means(
    searched: _Searched, group: int, question: Question, rows: Longs, values: Doubles
) -> Record:
    found: Record = dict.fromkeys(["compared", *_PER_ROW, "matched_gap"])
    if group not in question.groups or not len(rows):
        return found
    own = (searched.group_of_row[rows] == group) & ~np.isnan(values[:, 0])
    weights = np.ones(own.sum()) if searched.weights is None else searched.weights[rows[own]]
    if whole := math.fsum(weights):
        means = [math.fsum(column[own] * weights) / whole for column in values.T]
        found |= dict(zip(_PER_ROW, means, strict=True))
        found |= {"blind_gap": round(means[-1], 12), "matched_gap": tidy(means[0] - means[-1])}
    return found | {"compared": int(own.sum())}

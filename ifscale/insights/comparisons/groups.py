"""Compares each row's neighbours in its own group with its neighbours in a reference group."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import count
from typing import Any, cast

import numpy as np
import polars as pl

from ifscale.insights.comparisons.gauges import REPLICAS, Carried, Gauge
from ifscale.insights.comparisons.shares import ShareGaps
from ifscale.insights.comparisons.weighted import Weighted, relative
from ifscale.model.inputs import Inputs
from ifscale.model.sample import NoModelError
from ifscale.neighbours.build import build_index
from ifscale.neighbours.population import Gather, Population
from ifscale.outcomes.base import column_types
from ifscale.outcomes.people import People
from ifscale.pipeline.cases import Case
from ifscale.pipeline.score import Keep
from ifscale.pipeline.session import Session
from ifscale.results.rows import GAPS, part_name
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array, Doubles, Longs
from ifscale.runtime.progress import Progress
from ifscale.runtime.workers import Workers
from ifscale.similarity.space import Space
from ifscale.spec.model import Spec
from ifscale.summary.types import Comparison
from ifscale.table.groups import Grouping
from ifscale.table.literals import as_text
from ifscale.table.table import Table

_PER_ROW = ("gap", "own_rate", "reference_rate", "own_distance", "reference_distance", "blind_gap")

Record = dict[str, Any]


@dataclass(frozen=True)
class _Gaps:
    values: Doubles  # [tested row, _PER_ROW]
    weights: Doubles  # of each tested row's gap
    replicas: Doubles  # [group, replica]: sums of the gaps in signed residuals


def compare_groups(
    session: Session,
    sample: Longs | None,
    keep: Keep | None,
    workers: Workers,
    progress: Progress,
) -> list[Comparison]:
    """The comparisons with each reference, of a sample or of all rows."""
    spec, people, table = session.spec, session.people, session.table
    records, parts = list[Comparison](), count()
    for grouping, reference in people.references:
        rows, grouped = np.arange(people.rows) if sample is None else sample, table
        if grouping.shares is None:
            own = {grouping.name: people.table.columns[grouping.name]}  # in its bands, if any
            grouped = replace(table, columns=table.columns | own)
            rows = rows[grouping.group_of_row[rows] != reference]
        test = _SituationTest(spec, people, grouped, grouping, reference, workers, progress)
        for number in range(len(spec.similarities)):
            for names, gauge, gaps in test.gaps(number, rows):
                records += test.summarise(names, gauge, rows, gaps)
                if not (keep and isinstance(gaps, _Gaps)):
                    continue
                for span in tuning.spans(max(1, len(rows)), tuning.CHUNK_ROWS):
                    part = slice(span.start, span.stop)
                    keep(
                        part_name(next(parts), GAPS),
                        test.row_records(names, rows[part], gaps.values[part]),
                    )
    return records


@dataclass(frozen=True)
class _SituationTest:
    spec: Spec
    people: People
    table: Table
    grouping: Grouping
    reference: int
    workers: Workers
    progress: Progress
    _surrogates: dict[object, Doubles | None] = field(default_factory=dict)

    def gaps(
        self, number: int, rows: Longs
    ) -> Iterator[tuple[Record, Gauge | None, _Gaps | ShareGaps]]:
        """Each case's names and gaps, and its gauge unless it has no surrogate."""
        spec, grouping, similarity = self.spec, self.grouping, self.spec.similarities[number]
        is_sure, seed = grouping.shares is None, spec.mode.seed
        hidden = {grouping.name} if is_sure else set(grouping.labels)
        features = tuple(name for name in similarity.features if name not in hidden)
        within = {name: one for name, one in similarity.tolerance.items() if name not in hidden}
        match = tuple(dict.fromkeys([*spec.match, *[grouping.name] * is_sure]))
        with self.progress.stage("compare", f"Indexing the groups ({similarity.name})"):
            blind = replace(similarity, features=features, tolerance=within)
            space = Space.fit(self.table, blind, match, self.workers, spec.person)
            encoder = space.tight_encoder(self.table)
            measure = encoder.measure
            index = build_index(measure, encoder.pack(self.workers), self.workers)
        seen = {*encoder.features, *match, *within} - hidden
        cosines = [name for name, measure in similarity.vectors.items() if measure == "cosine"]
        inputs = Inputs(self.table, seen, similarity.categorical, spec.person, cosines=cosines)
        for decision, outcomes in enumerate(self.people.outcomes):
            for gauge in map(Gauge._make, outcomes.compared()):
                left, order = self._residuals(inputs, decision, gauge), self._order(inputs, gauge)
                carried = Carried.of(gauge, left, order, inputs.people, seed, grouping.shares)
                weighted = Weighted.of(carried.summands, len(hidden) * (not is_sure), self._weights)
                population = Population.of(measure, index, weighted.summands, spec.ties)
                description = f"Comparing groups ({similarity.name})"
                with self.progress.stage("compare", description, len(rows)):
                    gaps: Sequence[_Gaps | ShareGaps] = (
                        self._search(
                            population, encoder.match[grouping.name], rows, carried, weighted
                        )
                        if is_sure
                        else self._regress(population, rows, carried, weighted)
                    )
                for size, found in enumerate(gaps):
                    if left is None and isinstance(found, _Gaps):
                        found.values[:, -1] = np.nan
                    names = Case(decision, size, number).names(spec)
                    del names["delta"]
                    if "decision_class" in column_types(spec):
                        names["decision_class"] = gauge.decision_class
                    yield names, None if left is None else gauge, found

    def _order(self, inputs: Inputs, gauge: Gauge) -> Longs:
        """Random draws go by content, so that the order of the rows cannot change them."""
        values, grouping = gauge.outcomes.values, self.grouping
        weights: list[Array] = [] if self._weights is None else [self._weights]
        if grouping.shares is not None:
            return np.lexsort([*weights, *grouping.shares, inputs.hashes(values, self.workers)])
        if values.dtype != bool or weights:
            hashes = inputs.hashes(values, self.workers)
            return np.lexsort([*weights, grouping.group_of_row, hashes])
        return np.argsort(inputs.hashes(2 * grouping.group_of_row + values, self.workers))

    def _residuals(self, inputs: Inputs, decision: int, gauge: Gauge) -> Doubles | None:
        """Of the surrogate, which similarities with the same columns share."""
        from ifscale.insights.comparisons.surrogate import residuals

        key = (decision, gauge.decision_class, *(one.name for one in inputs.columns), *inputs.sizes)
        if key not in self._surrogates:
            target, self._surrogates[key] = gauge.outcomes.values, None
            try:
                left = residuals(
                    inputs, target, gauge.unit, self._weights, self.workers, self.progress
                )
                self._surrogates[key] = left
            except NoModelError as obstacle:
                part = "" if gauge.decision_class is None else f" = {gauge.decision_class!r}"
                self.progress.caution(
                    f"The comparison of {self.spec.decisions[decision].column!r}{part} by "
                    f"{self.grouping.name!r} has no adjusted gap: {obstacle}. The raw gap "
                    "alone supports no claim of disparity."
                )
        return self._surrogates[key]

    @cached_property
    def _weights(self) -> Doubles | None:
        return relative(self.people.weights_at(np.arange(self.people.rows)))

    def _regress(
        self, population: Population, rows: Longs, carried: Carried, weighted: Weighted
    ) -> list[ShareGaps]:
        sizes = weighted.sizes(self.spec.k)

        def task(places: Longs) -> list[ShareGaps]:
            some = rows[places]
            found = population.answer(population.members(some), Gather(sizes, lengths=True))
            own, weights = carried.summands[some].astype(float), weighted.own(some)
            return [
                ShareGaps.of(carried, own, weighted.means(found, sizes, size, some), weights)
                for size in range(len(self.spec.k))
            ]

        batches, parts = population.batches(rows), []
        for places, part in zip(batches, self.workers.stream(task, batches), strict=True):
            parts.append(part)
            self.progress.advance(len(places))
        return [reduce(ShareGaps.merge, one) for one in zip(*parts, strict=True)]

    def _search(
        self, population: Population, place: int, rows: Longs, carried: Carried, weighted: Weighted
    ) -> list[_Gaps]:
        """`place` is that of the group in the layout."""
        grouping, sizes = self.grouping, weighted.sizes(self.spec.k)
        shapes = [(len(rows), len(_PER_ROW)), (len(rows),), (len(grouping.labels), REPLICAS)]
        gaps = [_Gaps(*(np.zeros(shape) for shape in shapes)) for _ in self.spec.k]
        group = population.measure.layout[place]
        word, mask = group["word"], group["mask"] << group["shift"]
        member = population.members(np.flatnonzero(grouping.group_of_row == self.reference)[:1])

        def task(places: Longs) -> list[Doubles]:
            some, gather = rows[places], Gather(sizes, lengths=True)
            queries = population.members(some)
            moved = replace(queries, records=queries.records.copy(), are_members=False)
            moved.records[:, word] = moved.records[:, word] & ~mask | member.records[0, word] & mask
            at_home, abroad = (population.answer(one, gather) for one in (queries, moved))
            replicas = []
            for size in range(len(gaps)):
                own, _, _, mass = weighted.means(at_home, sizes, size, some)
                other, _, surplus, _ = weighted.means(abroad, sizes, size, np.full(len(some), -1))
                gaps[size].weights[places] = mass * surplus
                level = carried.gauge.outcomes.level
                ours, theirs, left = level(own), level(other), own - other
                gap, left = ours - theirs, carried.residual_gaps(left)
                gaps[size].values[places] = np.column_stack(
                    [gap, ours, theirs, own[:, -1], other[:, -1], gap - left[:, 0]]
                )
                sums = np.zeros_like(gaps[size].replicas)
                weighed = np.nan_to_num(left[:, 1:] * (mass * surplus)[:, None])
                np.add.at(sums, grouping.group_of_row[some], weighed)
                replicas.append(sums)
            return replicas

        batches = population.batches(rows)
        for places, replicas in zip(batches, self.workers.stream(task, batches), strict=True):
            for one, sums in zip(gaps, replicas, strict=True):
                one.replicas[:] += sums
            self.progress.advance(len(places))
        return gaps

    def summarise(
        self, names: Record, gauge: Gauge | None, rows: Longs, gaps: _Gaps | ShareGaps
    ) -> Iterator[Comparison]:
        grouping, reference = self.grouping, self.reference
        for group, (label, size) in enumerate(zip(grouping.labels, grouping.sizes, strict=True)):
            if group == reference:
                continue
            record: Record = {"column": grouping.name, "value": label}
            record |= {"reference": grouping.labels[reference], **names, "rows": round(size)}
            record |= dict.fromkeys(
                ["compared", *_PER_ROW, "adjusted_gap", "interval", "disparity"]
            )
            if round(min(size, grouping.sizes[reference])) < self.spec.min_group_size:
                pass
            elif isinstance(gaps, ShareGaps):
                record |= gaps.estimate(group, reference, gauge)
            else:
                is_tested = grouping.group_of_row[rows] == group
                own = is_tested & ~np.isnan(gaps.values[:, 0])
                record["compared"] = int(own.sum())
                if (weights := gaps.weights[own]).any():
                    unsampled = float(1 - is_tested.sum() / size)
                    found = gaps.values[own], weights, gaps.replicas[group]
                    record |= _estimate(*found, unsampled, gauge)
            yield cast(Comparison, record)

    def row_records(self, names: Record, rows: Longs, gaps: Doubles) -> pl.DataFrame:
        people, grouping, reference = self.people, self.grouping, self.reference
        positions = pl.Series(people.table.positions(rows))
        values = as_text(people.table.columns[grouping.name].values_at(rows))
        return pl.DataFrame({"row": positions, "id": people.ids.at(rows)}).with_columns(
            **{
                key: pl.lit(one, pl.Int32 if key == "k" else pl.String)
                for key, one in names.items()
            },
            column=pl.lit(grouping.name),
            value=values,
            reference=pl.lit(grouping.labels[reference]),
            **{
                name: pl.Series(one, nan_to_null=True)
                for name, one in zip(_PER_ROW, gaps.T, strict=True)
            },
        )


def _estimate(
    values: Doubles, weights: Doubles, replicas: Doubles, unsampled: float, gauge: Gauge | None
) -> Record:
    whole = math.fsum(weights)
    means = dict(zip(_PER_ROW, (math.fsum(one * weights) / whole for one in values.T), strict=True))
    if gauge is None:
        return means | {"blind_gap": None}
    adjusted = means["gap"] - means["blind_gap"]
    variance = np.mean(np.square(replicas / whole))
    variance += (
        unsampled * np.square((values[:, 0] - values[:, -1] - adjusted) * weights / whole).sum()
    )
    return means | gauge.verdict(adjusted, variance, weights.max() / whole)

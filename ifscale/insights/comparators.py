"""Finds the rows to set beside a person: the nearest who fared otherwise, and a dominant one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from ifscale.neighbours.distances import measure_candidates
from ifscale.neighbours.narrowing import population_among, population_near
from ifscale.neighbours.population import Gather, Population, Queries
from ifscale.neighbours.records import TIE, Measure
from ifscale.pipeline.search import Searcher
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array, Doubles, Longs, Words
from ifscale.similarity.features import treated
from ifscale.similarity.known import KnownColumn
from ifscale.spec.model import Similarity, Spec
from ifscale.table.table import Table

_NEAREST = 3
_TRIED = 32, 512  # near rows, before all rows are tried
_SCANNED = 1 << 16


ROLES = (*["nearest"] * _NEAREST, "dominant")


class Contrast(NamedTuple):
    """Some people, and what it takes to have fared otherwise than each."""

    rows: Longs
    own_rows: Longs  # each one's row in the population, which is no comparator, or -1
    least_gaps: Doubles
    values: Array  # the outcome of every row
    way: int  # 1 if a comparator's must be higher, -1 if lower, and 0 for either
    favourable: int  # 1 if higher values are, and -1 if lower ones are

    def take(self, places: Longs | slice) -> "Contrast":
        return Contrast(
            self.rows[places], self.own_rows[places], self.least_gaps[places], *self[3:]
        )

    def of(self, others: Longs) -> Array:
        """[person, other]: 1 for those who fared better, -1 for worse, and 0 for no comparator."""
        gaps = self.values[others].astype(float) - self.values[self.rows, None]
        is_other = (others >= 0) & (others != self.own_rows[:, None]) & (gaps * self.way >= 0)
        is_other &= np.abs(gaps) > self.least_gaps[:, None] * (1 + TIE)
        return np.asarray(np.sign(gaps) * is_other * self.favourable)


def merits(spec: Spec, tables: Sequence[Table]) -> list[Doubles]:
    """For each feature under `better`, a number for each row that is higher where it is better."""
    ordered = {
        name: order
        for similarity in spec.similarities[::-1]
        for name, order in similarity.ordered.items()
    }
    found = []
    for name, direction in spec.better.items():
        columns = [
            treated(table.columns[name], Similarity("", ordered=ordered)) for table in tables
        ]
        known = KnownColumn(name, columns[0].dtype, columns[0].extent, None)
        readers = [(known.numbers(column), len(column.chunks)) for column in columns]
        values = np.concatenate([read(n) for read, chunks in readers for n in range(chunks)])
        found.append(values if direction == "high" else -values)
    return found


@dataclass(frozen=True)
class ComparatorSearch:
    measure: Measure
    records: Words  # of every row
    merits: Sequence[Doubles]
    searcher: Searcher

    def beside(self, contrast: Contrast, others: Longs) -> tuple[Longs, Doubles]:
        """[person, one of ROLES]: the comparators among `others` or -1, and their distances."""
        shape = len(contrast.rows), len(ROLES)
        rows, distances = np.full(shape, -1), np.full(shape, np.nan)
        if not len(others):
            return rows, distances
        parts = self.measure, self.records, others, self._nothing, self.searcher.workers
        everyone, left = cache(partial(population_among, *parts)), np.arange(len(rows))
        needed = slice(None if self.merits else _NEAREST)
        is_choosy = self.merits or contrast.way or contrast.least_gaps.any()
        for wanted in _TRIED if is_choosy else (_NEAREST + 1,):
            lacking = []
            for span in tuning.spans(len(left), tuning.CHUNK_VALUES // wanted):
                some = left[span.start : span.stop]
                near = self._near(others, everyone, contrast.rows[some], wanted)
                rows[some], distances[some] = self._chosen(contrast.take(some), near)
                lacking.append(some[(rows[some, needed] < 0).any(axis=1) & (near[:, -1] >= 0)])
            left = np.concatenate([left[:0], *lacking])

        def among_all(place: int) -> None:
            own, spans = contrast.take(slice(place, place + 1)), tuning.spans(len(others), _SCANNED)
            best = [self._chosen(own, others[None, s.start : s.stop])[0] for s in spans]
            found = self._chosen(own, np.unique(np.hstack(best))[None])
            rows[place], distances[place] = (part[0] for part in found)

        self.searcher.workers.map(among_all, left.tolist())
        return rows, distances

    def _near(
        self, others: Longs, everyone: Callable[[], Population], rows: Longs, wanted: int
    ) -> Longs:
        """[row, place]: the nearest of the others, and then -1s."""
        workers, parts = self.searcher.workers, (self.measure, self.records, others)
        population = population_near(*parts, self._nothing, rows, wanted, workers) or everyone()
        queries = Queries.outside(self.measure.layout, self.records[rows], workers)
        found = self.searcher.search(population, queries, Gather((wanted,), listed=wanted))
        return found.of_rows().listed.astype(np.int64)

    @property
    def _nothing(self) -> Array:
        return np.empty((len(self.records), 0), np.uint8)

    def _chosen(self, contrast: Contrast, others: Longs) -> tuple[Longs, Doubles]:
        """Among each one's `others`, and of those equally near the earliest.

        A dominant row fared better though no better, or the reverse. Missing equals missing.
        """
        fared, people = contrast.of(others), np.arange(len(others))
        pairs = contrast.rows.astype(np.int32), np.where(fared, others, -1).astype(np.int32)
        apart = measure_candidates(self.measure.layout, self.records, *pairs)
        is_dominant = np.full(others.shape, bool(self.merits))
        for merit in self.merits:
            theirs, own = merit[others], merit[contrast.rows, None]
            is_dominant &= np.where(np.isnan(own), np.isnan(theirs), fared * (theirs - own) <= 0)
        dominant, rows, distances = np.where(is_dominant, apart, np.inf), [], []
        for among in (*[apart] * _NEAREST, dominant):
            least = among.min(axis=1, keepdims=True)
            is_tied = among <= least + TIE * np.maximum(1, least)
            at = np.where(is_tied, others, np.iinfo(np.int64).max).argmin(axis=1)
            is_found = least[:, 0] <= self.measure.reach
            rows.append(np.where(is_found, others[people, at], -1))
            distances.append(np.where(is_found, among[people, at], np.nan))
            among[people, at] = np.inf
        return np.column_stack(rows), np.column_stack(distances)

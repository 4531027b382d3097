"""Finds the rows to set beside a lead: the nearest with another decision, and a dominant one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ifscale.neighbours.build import build_index
from ifscale.neighbours.distances import measure_candidates
from ifscale.neighbours.population import Gather, Population, Queries
from ifscale.neighbours.records import TIE, Measure
from ifscale.pipeline.search import Searcher
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array, Doubles, Longs, Words
from ifscale.similarity.features import treated
from ifscale.similarity.known import KnownColumn
from ifscale.spec.model import Similarity, Spec
from ifscale.spec.scales import allowed_gap
from ifscale.table.table import Table

_NEAREST = 3
_TRIED_FIRST = 128  # near rows, before all rows are tried for a dominant one


class Comparator(NamedTuple):
    role: str
    row: int
    distance: float


class Contrast(NamedTuple):
    """Who fared otherwise than a lead."""

    values: Array  # for every row
    within: float | str
    favourable: int  # 1 if higher values are, and -1 if lower ones are

    def of(self, lead: int, rows: Longs) -> Array:
        """1 for those who fared better, -1 for worse, and 0 for alike."""
        gaps = self.values[rows].astype(float) - self.values[lead]
        allowed = allowed_gap(self.within, self.values[lead]) * (1 + TIE)
        return np.asarray(np.sign(gaps) * (np.abs(gaps) > allowed) * self.favourable)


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

    def beside(
        self, leads: Longs, own_rows: Longs, others: Longs, contrast: Contrast
    ) -> list[list[Comparator]]:
        """For each lead, its comparators among those of `others` that fared otherwise.

        A lead's own row in a population is none.
        """
        if not len(leads) or not len(others):
            return [[] for _ in leads]
        workers, layout = self.searcher.workers, self.measure.layout
        records = workers.storage.zeros((len(others), self.records.shape[1]), np.uint64)
        self.records.take(others, axis=0, out=records, mode="clip")
        population = Population.of(
            self.measure,
            build_index(self.measure, records, workers),
            np.empty((len(others), 0), np.uint8),
            "share",
            can_list=True,
            zeros=workers.storage.zeros,
        )
        wanted = _TRIED_FIRST if self.merits or contrast.within else _NEAREST
        own = np.where(np.isin(own_rows, others), others.searchsorted(own_rows), -1)
        queries = Queries.outside(layout, self.records[leads], workers, own)
        found = self.searcher.search(population, queries, Gather((wanted,), listed=wanted))
        listed = found.of_rows().listed

        def of_lead(place: int) -> list[Comparator]:
            lead, near = leads[place], others[listed[place][listed[place] >= 0]]
            chosen = []
            for role, count in [("nearest", _NEAREST), *([("dominant", 1)] if self.merits else [])]:
                suited = partial(self._suited, role, lead, contrast)
                if len(rows := suited(near)) < count and len(near) == wanted:
                    spans = tuning.spans(len(others), tuning.CHUNK_ROWS)
                    rows = np.concatenate([suited(others[s.start : s.stop]) for s in spans])
                chosen += self._nearest(role, lead, rows[rows != own_rows[place]], count)
            return chosen

        return workers.map(of_lead, range(len(leads)))

    def _suited(self, role: str, lead: int, contrast: Contrast, rows: Longs) -> Longs:
        """Dominant rows fared better though no better, or the reverse. Missing equals missing."""
        fared = contrast.of(lead, rows)
        rows, fared = rows[fared != 0], fared[fared != 0]
        for merit in self.merits if role == "dominant" else ():
            theirs, own = merit[rows], merit[lead]
            holds = np.isnan(theirs) if np.isnan(own) else fared * (theirs - own) <= 0
            rows, fared = rows[holds], fared[holds]
        return np.asarray(rows)

    def _nearest(self, role: str, lead: int, rows: Longs, count: int) -> list[Comparator]:
        """Among equally near rows, the earliest."""
        point, candidates = np.array([lead], np.int32), rows.astype(np.int32)[None]
        distances: Array = measure_candidates(self.measure.layout, self.records, point, candidates)[
            0
        ]
        chosen: list[Comparator] = []
        while (
            len(chosen) < count and (least := distances.min(initial=np.inf)) <= self.measure.reach
        ):
            tied = np.flatnonzero(distances <= least + TIE * max(1, least))
            at = tied[np.argmin(rows[tied])]
            chosen.append(Comparator(role, int(rows[at]), float(distances[at])))
            distances[at] = np.inf
        return chosen

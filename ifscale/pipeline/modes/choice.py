"""Runs the mode that was asked for, or picks one that fits the time budget.

The times are forecast from a short pilot of the exact search.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ifscale.neighbours.agreement import plan_counting
from ifscale.neighbours.population import Gather
from ifscale.neighbours.records import has_vectors
from ifscale.outcomes.people import People
from ifscale.phrases import duration
from ifscale.pipeline.budget import approx_memory
from ifscale.pipeline.modes.answers import REPORTING, Answers, Sample, draw_rows
from ifscale.pipeline.modes.approximate import (
    CHECK_SIZE,
    TUNING_SIZE,
    VECTOR_LADDER,
    approximate_all,
)
from ifscale.pipeline.modes.graph import MOST_CELLS
from ifscale.pipeline.search import Indexed, Searcher
from ifscale.results.comparison import WORTHWHILE
from ifscale.runtime.arrays import Array
from ifscale.runtime.progress import Progress
from ifscale.runtime.workers import Workers
from ifscale.spec.model import Mode, Spec
from ifscale.summary.types import Forecast

SAMPLE_SIZE = 20_000
AUTO_BUDGET = 600.0
_LONG_SECONDS = 60
_FEWEST_SAMPLED = 500
# Scattered rows share less of their walk than neighbouring ones do.
_SCATTERED_COST = 2

_STRETCH = 128  # consecutive points, which share their walk as they do in a full search
_PILOT_SECONDS = 0.5
_PILOT_SHARE = 0.005

# Thread-seconds, measured on the benchmark's tables. Beside a long search they hardly matter.
_TO_SCORE_A_RECORD = 2e-7
_TO_APPROXIMATE_A_POINT = 3e-5
_TO_APPROXIMATE_A_VALUE = 1.5e-6
_TO_LOAD_PYNNDESCENT = 2.0
# Among vectors, as much as to search so many rows exactly: the cells grow as the root of the rows.
_TO_LINK_VECTORS, _TO_SCAN_A_CELL = 3_500, 7


@dataclass(frozen=True)
class Run:
    spec: Spec
    people: People
    searcher: Searcher

    @property
    def rows(self) -> int:
        return self.people.rows

    def answer(self, indexed: Iterable[Indexed]) -> tuple[Answers, Forecast]:
        """The neighbour counts, and the forecast for the summary."""
        mode = self.spec.mode
        if mode.mode == "exact":
            return self._exact_with_forecast(indexed)
        if mode.mode != "auto":
            return self.in_mode(mode, indexed), {}
        indexed = list(indexed)
        mode, decided = self._choose(mode, indexed)
        self.searcher.progress.note(f"Using {mode.mode} mode: {decided['reason']}.")
        return self.in_mode(mode, indexed), decided

    def in_mode(self, mode: Mode, indexed: Iterable[Indexed], stream: int = REPORTING) -> Answers:
        searcher, gather = self.searcher, Gather(self.spec.k)
        if mode.mode == "approx":
            return approximate_all(replace(self.spec, mode=mode), self.people, indexed, searcher)
        # Unlike a loop, `map` lets go of each index before the next is built.
        if mode.mode == "exact":
            return Answers("exact", list(map(partial(searcher.search_all, gather=gather), indexed)))
        rows = draw_rows(self.rows, mode.sample_size or SAMPLE_SIZE, mode.seed, stream)
        found = list(map(partial(searcher.search_sample, rows=rows, gather=gather), indexed))
        return Answers("sample", sample=Sample(rows, found))

    def search_seconds(self, indexed: Iterable[Indexed]) -> float:
        means = Gather(self.spec.k), self.searcher.workers, self.searcher.progress
        with self.searcher.progress.stage("forecast", "Timing a pilot search"):
            return sum(_exact_search_seconds(index, *means) for index in indexed)

    def _approximate_seconds(self, indexed: Indexed, exact_seconds: float) -> float:
        mode, population = self.spec.mode, indexed.population
        layout, points = population.measure.layout, population.index.points
        searched = float(TUNING_SIZE + (mode.sample_size or CHECK_SIZE))
        linking = points * (_TO_APPROXIMATE_A_POINT + _TO_APPROXIMATE_A_VALUE * len(layout))
        linking *= max(1, (self.spec.k[-1] + 1) / 10) / self.searcher.workers.threads
        if has_vectors(layout):
            effort = next(own for target, own in VECTOR_LADDER if target >= mode.target_recall)
            cells = MOST_CELLS * effort.thoroughness
            searched += _TO_LINK_VECTORS + _TO_SCAN_A_CELL * cells * points**0.5
            linking = 0
        share = searched / max(searched, points)
        return float(_TO_LOAD_PYNNDESCENT + linking + share * exact_seconds)

    def _other_seconds(self) -> float:
        """The time so far apart from searching, and the time to score."""
        spec = self.spec
        records = self.rows * len(spec.decisions) * len(spec.k)
        scoring = _scoring_seconds(records * len(spec.similarities), self.searcher.workers)
        return (
            self.searcher.progress.clock()
            - self.searcher.progress.seconds.get("search", 0)
            + scoring
        )

    def _exact_with_forecast(self, indexed: Iterable[Indexed]) -> tuple[Answers, Forecast]:
        everyone, predicted = [], 0.0
        remaining = len(self.spec.similarities)
        for index in indexed:
            seconds = self.search_seconds([index])
            if seconds * remaining > _LONG_SECONDS and not self.searcher.engine:
                approx = self._approximate_seconds(index, seconds)
                pays = WORTHWHILE * approx < seconds and self.can_approximate()
                self.searcher.progress.warn(
                    f"The exact search will take about {duration(seconds * remaining)}. For a "
                    "faster answer that states its error, use --mode sample (the metrics)"
                    f"{' or --mode approx (a score for every row)' if pays else ''}."
                )
            predicted, remaining = predicted + seconds, remaining - 1
            everyone.append(self.searcher.search_all(index, Gather(self.spec.k)))
            del index  # frees its tree before the next is built
        return Answers("exact", everyone), {"exact_seconds": predicted + self._other_seconds()}

    def _choose(self, mode: Mode, indexed: list[Indexed]) -> tuple[Mode, Forecast]:
        each = [self.search_seconds([index]) for index in indexed]
        budget, search, other = mode.time_budget or AUTO_BUDGET, sum(each), self._other_seconds()
        exact = other + search
        approx = other + sum(map(self._approximate_seconds, indexed, each))
        reason = f"exact would take about {duration(exact)}"
        if exact <= budget:
            mode, reason = replace(mode, mode="exact"), f"{reason}, within"
        elif approx <= budget and self.can_approximate():
            mode = replace(mode, mode="approx")
            reason = f"{reason} and approx about {duration(approx)}, against"
        else:
            size = mode.sample_size or self.affordable_rows(budget - other, search)
            mode = replace(mode, mode="sample", sample_size=size)
            slow = (
                f"approx about {duration(approx)}, both"
                if approx > budget
                else "approx has no room,"
            )
            reason = f"{reason} and {slow} beyond"
        return mode, {
            "exact_seconds": exact,
            "approx_seconds": approx,
            "time_budget": budget,
            "reason": f"{reason} the budget of {duration(budget)}",
        }

    def can_approximate(self) -> bool:
        needed = approx_memory(self.spec, self.rows)
        is_alone = not self.searcher.engine and self.spec.against is None
        return is_alone and self.searcher.workers.storage.fits(needed)

    def affordable_rows(self, seconds: float, whole_search_seconds: float) -> int:
        share = seconds / (_SCATTERED_COST * max(whole_search_seconds, 1e-9))
        return max(_FEWEST_SAMPLED, int(share * self.rows))


def _exact_search_seconds(
    indexed: Indexed, gather: Gather, workers: Workers, progress: Progress
) -> float:
    population, everyone, records = indexed.population, indexed.queries, indexed.queries.records

    def search(points: Array) -> None:
        population.answer(everyone.part(points), gather)

    search(np.arange(0))  # loads the compiled code
    if plan := plan_counting(population, everyone, gather, workers):
        return plan.seconds / workers.threads
    starts = _STRETCH * np.random.default_rng(0).permutation(-(-len(records) // _STRETCH))
    started, done, searched, size = progress.clock(), 0, 0, 4 * workers.threads
    while searched < _PILOT_SHARE * len(records) and progress.clock() - started < _PILOT_SECONDS:
        points = (starts[done : done + size, None] + np.arange(_STRETCH)).ravel()
        queries = points[points < len(records)]
        workers.map(search, np.array_split(queries, workers.threads))
        done, searched, size = done + size, searched + len(queries), done + size
    return (progress.clock() - started) * len(records) / max(1, searched)


def _scoring_seconds(records: int, workers: Workers) -> float:
    return records * _TO_SCORE_A_RECORD / workers.threads

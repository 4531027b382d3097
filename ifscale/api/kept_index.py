"""An index that is searched again for each set of candidate decisions."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np

from ifscale.metrics.scores import Scores
from ifscale.metrics.totals import Totals
from ifscale.neighbours.population import Gather, Population
from ifscale.neighbours.records import TIE
from ifscale.outcomes.base import Outcome, score_rows, summands_of
from ifscale.outcomes.people import Chance
from ifscale.pipeline.score import Decisions
from ifscale.runtime.arrays import Array, Doubles, Longs
from ifscale.runtime.workers import Workers
from ifscale.spec.model import Spec
from ifscale.table.groups import Members


class KeptIndex:
    def __init__(self, population: Population) -> None:
        self._measure, self._index = population.measure, population.index
        self._batches = population.batches(np.arange(len(self._index.point_of_row)))
        # Each point's k-th distance, once a search has found it. No later one looks farther.
        self._radii = np.full(self._index.points, self._measure.reach)

    def population(self, ties: str, summands: Array | None = None) -> Population:
        none = np.empty((len(self._index.point_of_row), 0), np.uint8)
        return Population.of(
            self._measure, self._index, none if summands is None else summands, ties
        )

    def by_row(
        self,
        outcomes: Outcome,
        k: int,
        ties: str,
        figure: Callable[[Scores], Doubles],
        workers: Workers,
    ) -> Doubles:
        """One figure of each row's scores."""
        decided = Decisions([outcomes], summands_of([outcomes], len(outcomes.values)))
        population, scores = self.population(ties, decided.summands), np.empty(len(outcomes.values))

        def task(rows: Longs) -> None:
            found = population.answer(population.members(rows), Gather((k,)))
            scores[rows] = figure(score_rows(found, 0, k, rows, decided, 0, 0))

        workers.map(task, self._batches)
        return scores

    def totals(
        self, decided: Decisions, chance: Chance, spec: Spec, workers: Workers
    ) -> dict[tuple[int, int], Totals]:
        """The sums for each candidate and each k, from one search."""
        population = self.population(spec.ties, decided.summands)

        def task(rows: Longs) -> dict[tuple[int, int], Totals]:
            points = self._index.point_of_row[rows]
            radius = float(self._radii[points].max())
            queries = replace(population.members(rows), reach=radius + 2 * TIE * max(1, radius))
            found = population.answer(queries, Gather(spec.k))
            self._radii[points] = np.fmax(found.radius[:, -1], 0)
            everyone, sums = [Members.everyone(len(rows))], {}
            for number, outcomes in enumerate(decided.outcomes):
                for size, k in enumerate(spec.k):
                    scores = score_rows(found, size, k, rows, decided, number, spec.delta)
                    own = outcomes.tallied(scores, rows, chance.of_rows(number, rows), np.empty(0))
                    sums[number, size] = Totals.of(scores, own, k, spec.delta, everyone)
            return sums

        parts = workers.stream(task, self._batches)
        return reduce(lambda a, b: {key: a[key].merge(b[key]) for key in a}, parts)

"""Approximate search that raises its effort until a sample says it is good enough."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ifscale.metrics.scores import flagged
from ifscale.neighbours.population import Gather
from ifscale.neighbours.records import TIE, has_vectors
from ifscale.neighbours.shells import CLOSER, TIED, Found
from ifscale.outcomes.base import score_rows
from ifscale.outcomes.people import People
from ifscale.pipeline.modes.answers import REPORTING, TUNING, Answers, Sample, draw_rows
from ifscale.pipeline.modes.graph import MOST_CELLS, Effort, Graph
from ifscale.pipeline.search import Indexed, Neighbourhoods, Searcher
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array, Doubles, Longs
from ifscale.spec.model import Spec
from ifscale.summary.types import Approximation

CHECK_SIZE = 4_000
TUNING_SIZE = 2_000
_MARGIN = 1.5  # standard errors, so that the fresh sample will mostly agree

# Each effort, and the highest target that starts with it.
LADDER = [
    (0.85, Effort(degree=22, thoroughness=0.16, rounds=8)),
    (0.96, Effort(degree=30, thoroughness=0.16, rounds=8)),
    (1.00, Effort(degree=42, thoroughness=0.2, rounds=8)),
    (1.00, Effort(degree=50, thoroughness=0.5, rounds=8)),
]
# Among vectors a link costs far more, and a wider first search is the cheaper way to more recall.
VECTOR_LADDER = [
    (0.85, Effort(degree=8, thoroughness=2 / MOST_CELLS, rounds=2)),
    (0.96, Effort(degree=10, thoroughness=4 / MOST_CELLS, rounds=3)),
    (1.00, Effort(degree=16, thoroughness=12 / MOST_CELLS, rounds=3)),
    (1.00, Effort(degree=24, thoroughness=1, rounds=6)),
]


def approximate_all(
    spec: Spec, people: People, indexed: Iterable[Indexed], searcher: Searcher
) -> Answers:
    rows = draw_rows(people.rows, spec.mode.sample_size or CHECK_SIZE, spec.mode.seed, REPORTING)
    done = [_Approximation(spec, people, index, searcher).run(rows) for index in indexed]
    everyone, exact, searches = map(list, zip(*done, strict=True))
    return Answers("approx", everyone, Sample(rows, exact), searches)


@dataclass(frozen=True)
class _Approximation:
    spec: Spec
    people: People
    indexed: Indexed
    searcher: Searcher

    def run(self, checked: Longs) -> tuple[Neighbourhoods, Found, Approximation]:
        mode, (name, _, population, _) = self.spec.mode, self.indexed
        graph = Graph(self.indexed, Gather(self.spec.k), self.searcher)
        effort, attempts = self._tune(graph)
        found, repaired = graph.answer()
        neighbourhoods = Neighbourhoods(population.index.point_of_row, found)
        confirmed = self._flagged_points(neighbourhoods) if mode.confirm_flags else np.empty(0, int)
        graph.search_exactly(confirmed, found, "Confirming the flags")

        exact = self.searcher.search_sample(self.indexed, checked, Gather(self.spec.k))
        recall = [mean for mean, _ in self._recall(graph, checked, exact, confirmed)]
        if min(recall) < mode.target_recall:
            self.searcher.progress.caution(
                f"The approximate search under {name!r} reached a recall of "
                f"{min(recall):.3f}, short of the target {mode.target_recall}. The intervals allow "
                "for that. For an answer without error, use --mode exact."
            )
        search: Approximation = {
            "similarity": name,
            "target_recall": mode.target_recall,
            "recall": list(recall),
            "degree": effort.degree,
            "rounds": effort.rounds,
            "thoroughness": effort.thoroughness,
            "attempts": attempts,
            "repaired": repaired,
            "confirmed": len(confirmed),
        }
        return neighbourhoods, exact, search

    def _tune(self, graph: Graph) -> tuple[Effort, int]:
        mode, total = self.spec.mode, len(self.indexed.population.index.point_of_row)
        rows = draw_rows(total, TUNING_SIZE, mode.seed, TUNING)
        exact = self.searcher.search_sample(self.indexed, rows, Gather(self.spec.k))
        ladder = VECTOR_LADDER if has_vectors(self.indexed.population.measure.layout) else LADDER
        efforts = [effort for target, effort in ladder if target >= mode.target_recall]
        for attempts, effort in enumerate(efforts, 1):
            effort = effort._replace(degree=effort.degree + max(0, self.spec.k[-1] - 5))
            for rounds in graph.build(effort, mode.seed):
                spent = effort._replace(rounds=rounds), attempts
                recalls = self._recall(graph, rows, exact, np.empty(0, int))
                if all(mean - _MARGIN * error >= mode.target_recall for mean, error in recalls):
                    return spent
        return spent

    def _recall(
        self, graph: Graph, rows: Longs, exact: Found, confirmed: Array
    ) -> list[tuple[float, float]]:
        """For each k, the share of neighbours within the true k-th distance, and its error."""
        population = self.indexed.population
        points = population.index.point_of_row[rows]
        candidates, distances, is_exact = graph.candidates(points)
        is_exact |= np.isin(points, confirmed)
        before = population.sums.before[:, 0]
        sizes, recalls = before[candidates + 1] - before[candidates], []
        for size, k in enumerate(self.spec.k):
            radius = exact.radius[:, size, None]
            limit = np.minimum(radius + TIE * np.maximum(1, radius), population.measure.reach)
            within = (sizes * (distances <= limit)).sum(axis=1) - exact.includes_query
            counts = exact.counts[:, size]
            due = np.minimum(k, counts[:, CLOSER, 0] + counts[:, TIED, 0] - exact.includes_query)
            shares: Doubles = np.where(is_exact, 1, np.minimum(within / np.maximum(due, 1), 1))
            shares = shares[due > 0] if (due > 0).any() else np.ones(1)
            recalls.append((float(shares.mean()), float(shares.std()) / math.sqrt(len(shares))))
        return recalls

    def _flagged_points(self, neighbourhoods: Neighbourhoods) -> Array:
        spec, people = self.spec, self.people

        def find(span: range) -> Array:
            rows = np.arange(span.start, span.stop)
            found, is_flagged = neighbourhoods.of_rows(rows), np.zeros(len(rows), bool)
            for size, k in enumerate(spec.k):
                for decision in range(len(spec.decisions)):
                    scores = score_rows(found, size, k, rows, people, decision, spec.delta)
                    is_flagged |= flagged(scores.consistency, spec.delta)
            return neighbourhoods.record_of_row[rows[is_flagged]]

        spans = tuning.spans(people.rows, tuning.CHUNK_ROWS)
        return np.unique(np.concatenate(self.searcher.workers.map(find, spans)))

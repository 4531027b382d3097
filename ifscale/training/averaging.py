"""The mean over each row's neighbours as a linear map, which counts whole ties.

Equal rows share a point, and so a row of the matrix. A large tie is kept as runs of consecutive
points, each the difference of two running sums. The tree has put such points side by side.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from ifscale.metrics.scores import count_neighbours
from ifscale.neighbours.distances import measure_candidates
from ifscale.neighbours.point_sums import count_points
from ifscale.neighbours.population import Gather, Population
from ifscale.neighbours.records import TIE
from ifscale.neighbours.shells import CLOSER
from ifscale.pipeline.neighbour_lists import list_neighbours
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array, Doubles, Ints, Longs
from ifscale.runtime.workers import Workers

_SPARE_POINTS = 32  # that are listed beyond k. A tie that fills them is sought among all points.
_MOST_PAIRS = 1 << 21  # measured at once


def neighbour_graph(population: Population, k: int, workers: Workers) -> Any:
    """[row, neighbour]: the weights of neighbours/*.parquet, in which a large tie is cut."""
    size, population = len(population.index.point_of_row), population.listing()

    def entries(rows: Longs) -> tuple[Array, ...]:
        lists = list_neighbours(population, population.members(rows), rows, k)
        query, place = np.nonzero(lists.rows >= 0)
        return lists.weights(query, place), rows[query], lists.rows[query, place]

    parts = workers.map(entries, population.batches(np.arange(size)))
    weights, *places = map(np.concatenate, zip(*parts, strict=True))
    return sparse.csr_array((weights, tuple(places)), (size, size))


@dataclass(frozen=True)
class Averaging:
    point_of_row: Ints
    matrix: Any  # [point; each point's sum, and then each running sum]
    own_weight: Doubles  # [point]: that the matrix gives a row itself, and which is taken out again
    neighbours: Doubles  # [row]
    step: Doubles  # [row]: the mean of zeros and ones is a multiple of it

    @classmethod
    def of(cls, population: Population, k: int, workers: Workers) -> Self:
        if population.ties == "first":  # equal rows then differ in their neighbours
            graph = neighbour_graph(population, k, workers)
            rows, counts = graph.shape[0], np.diff(graph.indptr).astype(float)
            graph.resize(rows, 2 * rows + 1)
            return cls(
                np.arange(rows, dtype=np.int32), graph, np.zeros(rows), counts, 1 / counts.clip(1)
            )
        index = population.index
        by_point = Population(population.measure, index, count_points(index), "share")
        spans = tuning.spans(
            index.points, min(tuning.SEARCH_POINTS, _MOST_PAIRS // (k + _SPARE_POINTS))
        )
        parts = workers.map(lambda span: _of_points(population, by_point, k, span), spans)
        matrices, *others = zip(*parts, strict=True)
        own, neighbours, step = map(np.concatenate, others)
        at = index.point_of_row
        return cls(at, sparse.vstack(matrices, "csr"), own, neighbours[at], step[at])

    def means(self, values: Doubles) -> Doubles:
        """0 for a row without neighbours."""
        sums = np.bincount(self.point_of_row, values, len(self.own_weight))
        means = self.matrix @ np.r_[sums, 0, sums.cumsum()]
        return np.asarray(means[self.point_of_row] - self.own_weight[self.point_of_row] * values)

    def back(self, slopes: Doubles) -> Doubles:
        """The transpose: from the slopes of something in the means, its slopes in the values."""
        points = len(self.own_weight)
        both = np.bincount(self.point_of_row, slopes, points) @ self.matrix
        sums = both[:points] + both[:points:-1].cumsum()[::-1]
        return np.asarray(sums[self.point_of_row] - self.own_weight[self.point_of_row] * slopes)


def _of_points(
    population: Population, by_point: Population, k: int, span: range
) -> tuple[Any, Doubles, Doubles, Doubles]:
    measure, index = population.measure, population.index
    queries = population.members().part(slice(span.start, span.stop))
    points = np.array(span, np.int32)
    found = population.answer(queries, Gather((k,)))
    (neighbours, tied), closer = count_neighbours(found, 0, k), found.counts[:, 0, CLOSER, 0]
    places = neighbours - np.maximum(closer - found.includes_query, 0)
    of_closer = (neighbours > 0) / np.maximum(neighbours, 1)
    of_tied, radius = of_closer * places / np.maximum(tied, 1), found.radius[:, :1]
    width = TIE * np.maximum(1, radius)

    def weights(some: Array | slice, candidates: Ints) -> Doubles:
        distances = measure_candidates(measure.layout, index.tree.records, points[some], candidates)
        beyond = np.where(distances <= measure.reach, distances - radius[some], np.inf)
        own = np.where(beyond < -width[some], of_closer[some, None], of_tied[some, None])
        return np.asarray(own * (beyond <= width[some]))

    listed = by_point.answer(queries, Gather((k + _SPARE_POINTS,), listed=k + _SPARE_POINTS)).listed
    near = weights(slice(None), listed)
    large = np.flatnonzero(near[:, -1])
    near[large] = 0
    entries: list[tuple[Array, ...]] = [(near[near > 0], np.nonzero(near)[0], listed[near > 0])]
    for part in tuning.spans(len(large), max(1, _MOST_PAIRS // index.points)):
        some = large[part.start : part.stop]
        everyone = np.tile(np.arange(index.points, dtype=np.int32), (len(some), 1))
        falls = -np.diff(weights(some, everyone), prepend=0, append=0)
        query, stop = np.nonzero(falls)
        entries.append((falls[query, stop], some[query], index.points + stop))
    values, *at = map(np.concatenate, zip(*entries, strict=True))
    matrix = sparse.csr_array((values, tuple(at)), (len(span), 2 * index.points + 1))
    own = np.where(closer > 0, of_closer, of_tied) * found.includes_query
    step = np.gcd(places, tied).clip(1) / np.maximum(1.0, neighbours * tied.astype(float))
    return matrix, own, neighbours.astype(float), step

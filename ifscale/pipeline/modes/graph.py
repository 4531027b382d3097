"""An approximate neighbour graph over one similarity's distinct rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ifscale.neighbours.candidates import are_faulty, count_candidates, measure_candidates
from ifscale.neighbours.records import UNIQUE
from ifscale.neighbours.search import Question
from ifscale.neighbours.shells import Found
from ifscale.neighbours.tallies import count_points
from ifscale.neighbours.vectors import to_vectors
from ifscale.pipeline.searching import Searcher
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array, Doubles, Ints, frozen
from ifscale.runtime.progress import Progress
from ifscale.runtime.workers import Workers


class Effort(NamedTuple):
    degree: int  # links a point
    thoroughness: float  # of the tree search that gives pynndescent its first links
    rounds: int


class Graph:
    def __init__(self, searcher: Searcher, workers: Workers, progress: Progress) -> None:
        self._searcher, self._workers, self._progress = searcher, workers, progress
        self._tree = searcher.index.tree
        self._links = np.empty((searcher.index.points, 0), np.int32)
        self._in_graph = np.zeros(searcher.index.points, bool)
        self._blocks = _match_blocks(searcher)

    def build(self, effort: Effort, seed: int) -> None:
        """Link the points of each `match` block. Small blocks are left to the exact search."""
        fewest = max(tuning.FEWEST_GRAPH_POINTS, effort.degree + 1)
        blocks = [points for points in self._blocks if len(points) >= fewest]
        self._in_graph[:] = False
        self._links = np.full((len(self._in_graph), effort.degree), -1, np.int32)
        if not blocks:
            return
        with self._progress.stage("import", "Loading pynndescent"):
            from ifscale.neighbours import descent

        name, total = self._searcher.name, sum(map(len, blocks))
        with self._progress.stage("graph", f"Linking near rows ({name})", total):
            nears = [self._link_hastily(points, effort) for points in blocks]
        with self._progress.stage("graph", f"Improving the links ({name})", total):
            place_in_block = np.full(len(self._links) + 1, -1, np.int32)  # the last is for -1
            for points, near in zip(blocks, nears, strict=True):
                place_in_block[points] = np.arange(len(points))
                vectors = to_vectors(self._tree.layout, self._tree.records, points, near)
                links = place_in_block[self._links[points]]
                links = descent.improve(vectors, links, effort.rounds, seed, self._workers)
                self._links[points] = np.append(points, np.int32(-1))[links]
                self._in_graph[points] = True
                self._progress.advance(len(points))

    def _link_hastily(self, points: Ints, effort: Effort) -> float:
        """Give the points their first links, and say how far they reach where points are dense."""
        searcher, wanted = self._searcher, effort.degree + 1
        question = Question(
            count_points(searcher.index),
            frozen(np.array([wanted], np.int32)),
            searcher.measure.block_reach,
            effort.thoroughness,
        )
        queries = self._tree.records[points]
        hasty = replace(searcher, question=question)
        found = hasty.search(queries, self._workers, self._progress, listed=wanted)
        is_other = found.listed != points[:, None]
        is_other[is_other.all(axis=1), -1] = False
        self._links[points] = np.reshape(found.listed[is_other], (len(points), effort.degree))
        return float(np.quantile(found.radius, 0.1))

    def candidates(self, points: Ints) -> tuple[Ints, Doubles, Array]:
        """Each point and its links, their exact distances, and which points cannot use them."""
        candidates = np.column_stack([points, self._links[points]])
        return (
            candidates,
            measure_candidates(self._tree.layout, self._tree.records, points, candidates),
            are_faulty(candidates),
        )

    def answer(self) -> tuple[Found, int]:
        """The neighbour counts of every point, and the number of faulty points repaired."""
        searcher = self._searcher
        found = searcher.new_found(searcher.index.points)

        def count(span: range) -> Ints:
            points = np.arange(span.start, span.stop, dtype=np.int32)
            candidates, distances, faulty = self.candidates(points)
            part = found.part(slice(span.start, span.stop))
            count_candidates(searcher.question, candidates, distances, part)
            return points[faulty]

        with self._progress.stage("search", f"Measuring the links ({searcher.name})"):
            spans = tuning.spans(searcher.index.points, tuning.SEARCH_POINTS)
            faulty = np.concatenate(self._workers.map(count, spans))
        self.search_exactly(faulty, found, "Searching rows without sound links")
        return found, int(self._in_graph[faulty].sum())

    def search_exactly(self, points: Array, found: Found, description: str) -> None:
        if len(points):
            with self._progress.stage("search", description, len(points)):
                queries = self._tree.records[points]
                found.put(points, self._searcher.search(queries, self._workers, self._progress))


def _match_blocks(searcher: Searcher) -> list[Ints]:
    """The points of each block that is large enough for a graph."""
    layout, records = searcher.measure.layout, searcher.index.tree.records
    blocks, alone = np.zeros(len(records), np.int64), np.zeros(len(records), bool)
    for field in layout[layout["weight"] > searcher.measure.block_reach]:
        codes = ((records[:, field["word"]] >> field["shift"]) & field["mask"]).astype(np.int64)
        blocks = np.unique(blocks * (int(field["mask"]) + 1) + codes, return_inverse=True)[1]
        alone |= codes == UNIQUE
    points = np.flatnonzero(~alone & (np.bincount(blocks)[blocks] >= tuning.FEWEST_GRAPH_POINTS))
    points = points[np.argsort(blocks[points], kind="stable")].astype(np.int32)
    return np.split(points, np.flatnonzero(np.diff(blocks[points])) + 1)

"""Indexes the rows under each similarity, and searches every distinct row exactly."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ifscale.encoding.packing import Measure
from ifscale.neighbours.building import build_index
from ifscale.neighbours.lanes import LANES
from ifscale.neighbours.search import Question, search
from ifscale.neighbours.shells import Found, new_found
from ifscale.neighbours.tallies import count_marks
from ifscale.neighbours.tree import Index
from ifscale.pipeline.preparing import Prepared
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array, Ints, Words, frozen
from ifscale.runtime.progress import Progress
from ifscale.runtime.workers import Workers


@dataclass(frozen=True)
class Neighbourhoods:
    """The neighbour counts of every row under one similarity."""

    point_of_row: Ints
    found: Found  # by point

    def of_rows(self, rows: Array) -> Found:
        return self.found.take(self.point_of_row.take(rows))


@dataclass(frozen=True)
class Searcher:
    """One similarity's index, and what the audit asks of it."""

    name: str
    index: Index
    question: Question
    measure: Measure

    def new_found(self, queries: int, listed: int = 0) -> Found:
        return new_found(queries, len(self.question.wanted), self.question.tallies, listed)

    def search(
        self, queries: Words, workers: Workers, progress: Progress | None = None, listed: int = 0
    ) -> Found:
        found = self.new_found(len(queries), listed)
        # Small tasks keep all threads busy to the end, and the progress moving on slow tables.
        batches = len(queries) // (64 * workers.threads * LANES)
        size = min(tuning.SEARCH_POINTS, LANES * max(batches, 4))

        def task(span: range) -> int:
            part = slice(span.start, span.stop)
            search(self.index, self.question, queries[part], found.part(part))
            return len(span)

        for done in workers.stream(task, tuning.spans(len(queries), size)):
            if progress:
                progress.advance(done)
        return found

    def search_rows(self, rows: Array, workers: Workers, progress: Progress) -> Found:
        """Search some rows, each distinct point once and in the tree's order."""
        points, point_of_row = np.unique(self.index.point_of_row.take(rows), return_inverse=True)
        with progress.stage("search", f"Searching a sample ({self.name})", len(points)):
            found = self.search(self.index.tree.records[points], workers, progress)
        return found.take(point_of_row)

    def search_all(self, workers: Workers, progress: Progress) -> Neighbourhoods:
        with progress.stage("search", f"Finding neighbours ({self.name})", self.index.points):
            found = self.search(self.index.tree.records, workers, progress)
        return Neighbourhoods(self.index.point_of_row, found)


def searchers(prepared: Prepared, workers: Workers, progress: Progress) -> Iterator[Searcher]:
    """Index one similarity at a time, so that each tree can be freed before the next."""
    for number in range(len(prepared.spec.similarities)):
        yield _searcher(prepared, number, workers, progress)


def _searcher(prepared: Prepared, number: int, workers: Workers, progress: Progress) -> Searcher:
    spec, name = prepared.spec, prepared.spec.similarities[number].name
    measure = prepared.encoders[number].measure
    with progress.stage("encode", f"Encoding ({name})"):
        records = prepared.encoders[number].pack(prepared.table, workers)
    if number == len(spec.similarities) - 1:
        prepared.release_features(workers)
    with progress.stage("build", f"Indexing ({name})"):
        index = build_index(measure.layout, records, workers)
        tallies = count_marks(index, prepared.marks, keep_rows=spec.ties == "first")
    wanted = frozen(np.array(spec.k, np.int32) + 1)  # a row also finds itself
    return Searcher(name, index, Question(tallies, wanted, measure.reach), measure)

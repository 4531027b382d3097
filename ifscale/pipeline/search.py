"""Indexes the rows under each similarity, and searches them exactly."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import ifscale
from ifscale.neighbours.build import build_index
from ifscale.neighbours.lanes import LANES
from ifscale.neighbours.point_sums import sum_by_point
from ifscale.neighbours.shells import Found, new_found
from ifscale.neighbours.tree import Index
from ifscale.neighbours.walk import Question, search
from ifscale.pipeline.prepare import Prepared
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array, Ints, Words, frozen
from ifscale.runtime.jit import kernel_digest
from ifscale.runtime.progress import Progress
from ifscale.runtime.work_folder import Journal, WorkFolder
from ifscale.runtime.workers import Workers
from ifscale.similarity.space import Measure

# Fills in the answers to the queries from a position on, and yields each span as it is done.
SearchEngine = Callable[["Searcher", Words, Found, int], Iterator[range]]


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
    slot: int  # the similarity's place in the spec
    index: Index
    question: Question
    measure: Measure
    journal: Journal | None = None  # of the search of all points

    def new_found(self, queries: int) -> Found:
        return new_found(queries, len(self.question.wanted), self.question.point_sums)

    def answer(self, queries: Words) -> Found:
        """Search on this thread."""
        found = self.new_found(len(queries))
        search(self.index, self.question, queries, found)
        return found

    def search(
        self,
        queries: Words,
        workers: Workers,
        progress: Progress,
        *,
        listed: int = 0,
        engine: SearchEngine | None = None,
        journal: Journal | None = None,
    ) -> Found:
        wanted, point_sums = len(self.question.wanted), self.question.point_sums
        found = new_found(len(queries), wanted, point_sums, listed, zeros=workers.storage.zeros)
        start = journal.replay(found) if journal else 0
        if start:
            progress.note(f"Resuming after {start:,} of {len(queries):,} distinct rows.")
            progress.advance(start)
        for span in (engine or partial(_on_threads, workers))(self, queries, found, start):
            if journal:
                journal.append(found, span)
            progress.advance(len(span))
        return found

    def search_rows(
        self, rows: Array, workers: Workers, progress: Progress, engine: SearchEngine | None = None
    ) -> Found:
        """Search some rows, each distinct point once and in the tree's order."""
        points, point_of_row = np.unique(self.index.point_of_row.take(rows), return_inverse=True)
        with progress.stage("search", f"Searching a sample ({self.name})", len(points)):
            found = self.search(self.index.tree.records[points], workers, progress, engine=engine)
        return found.take(point_of_row)

    def search_all(
        self, workers: Workers, progress: Progress, engine: SearchEngine | None = None
    ) -> Neighbourhoods:
        with progress.stage("search", f"Finding neighbours ({self.name})", self.index.points):
            queries = self.index.tree.records
            found = self.search(queries, workers, progress, engine=engine, journal=self.journal)
        return Neighbourhoods(self.index.point_of_row, found)


def _on_threads(
    workers: Workers, searcher: Searcher, queries: Words, found: Found, start: int
) -> Iterator[range]:
    # Small tasks keep all threads busy to the end, and the progress moving on slow tables.
    batches = len(queries) // (64 * workers.threads * LANES)
    size = min(tuning.SEARCH_POINTS, LANES * max(batches, 4))

    def task(span: range) -> range:
        part = slice(span.start, span.stop)
        search(searcher.index, searcher.question, queries[part], found.part(part))
        return span

    return workers.stream(task, tuning.spans(len(queries), size, start), ahead=8)


def searchers(
    prepared: Prepared, workers: Workers, progress: Progress, work: WorkFolder | None = None
) -> Iterator[Searcher]:
    """Index one similarity at a time, so that each tree can be freed before the next."""
    for slot in range(len(prepared.spec.similarities)):
        yield _searcher(prepared, slot, workers, progress, work)


def _searcher(
    prepared: Prepared, slot: int, workers: Workers, progress: Progress, work: WorkFolder | None
) -> Searcher:
    spec, name = prepared.spec, prepared.spec.similarities[slot].name
    measure = prepared.encoders[slot].measure
    with progress.stage("encode", f"Encoding ({name})"):
        records = prepared.encoders[slot].pack(prepared.table, workers)
    if slot == len(spec.similarities) - 1:
        prepared.release_features(workers)
    with progress.stage("build", f"Indexing ({name})"):
        key = _digest(workers, measure.layout, records) if work else ""
        index = work.find(slot, key) if work else None
        if index is None:
            index = build_index(measure.layout, records, workers)
            if work:
                work.keep(slot, key, index)
        del records
        is_first = spec.ties == "first"
        point_sums = sum_by_point(
            index, prepared.summands, keep_rows=is_first, zeros=workers.storage.zeros
        )
    wanted = frozen(np.array(spec.k, np.int32) + 1)  # a row also finds itself
    journal = None
    if work:
        prepared.index_keys.append(key)
        asked = np.array([is_first, measure.reach, *wanted])
        journal = work.journal(slot, key, _digest(workers, asked, prepared.summands))
    return Searcher(
        name, slot, index, Question(point_sums, wanted, measure.reach), measure, journal
    )


def _digest(workers: Workers, settings: Array, rows: Array) -> str:
    """Work is keyed by its content, which notices any change of the input, of whatever kind."""
    spans = tuning.spans(len(rows), 1 << 18)
    pieces = workers.map(
        lambda span: hashlib.sha256(rows[span.start : span.stop].data).digest(), spans
    )
    return _made_by() + hashlib.sha256(b"".join([settings.tobytes(), *pieces])).hexdigest()[:32]


def _made_by() -> str:
    return hashlib.sha256(f"{ifscale.__version__} {kernel_digest()}".encode()).hexdigest()[:8]


def kept_indexes(summary: Mapping[str, Any]) -> dict[int, Index]:
    """An audit's indexes, by similarity, where its work folder still has them."""
    work = summary.get("work") or {"indexes": []}
    found = {
        slot: WorkFolder(work["folder"]).find(slot, key)
        for slot, key in enumerate(work["indexes"])
        if key.startswith(_made_by())
    }
    return {slot: index for slot, index in found.items() if index}

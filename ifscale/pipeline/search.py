"""Builds populations and runs their searches: on threads or a cluster, and so that they resume."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

import ifscale
from ifscale.neighbours.agreement import count_agreeing, plan_counting
from ifscale.neighbours.build import build_index
from ifscale.neighbours.lanes import LANES
from ifscale.neighbours.population import Gather, Population, Queries
from ifscale.neighbours.records import has_vectors
from ifscale.neighbours.shells import Found
from ifscale.neighbours.tree import Index
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array
from ifscale.runtime.code_cache import kernel_digest
from ifscale.runtime.progress import Progress
from ifscale.runtime.work_folder import Journal, WorkFolder
from ifscale.runtime.workers import Workers
from ifscale.similarity.space import Space
from ifscale.summary.types import Summary
from ifscale.table.table import Table

# Fills in the answers to the queries from a position on, and yields each span as it is done.
SearchEngine = Callable[[Population, Queries, Gather, Found, int], Iterator[range]]


class Indexed(NamedTuple):
    """The audited rows under one similarity."""

    name: str
    slot: int  # the similarity's place in the spec
    population: Population
    queries: Queries  # its own rows, unless the audit is against other rows


class Neighbourhoods(NamedTuple):
    record_of_row: Array
    found: Found  # by record

    def of_rows(self, rows: Array | slice = slice(None)) -> Found:
        return self.found.take(self.record_of_row[rows])


@dataclass(frozen=True)
class Searcher:
    workers: Workers
    progress: Progress
    work: WorkFolder | None = None
    engine: SearchEngine | None = None
    index_keys: list[str] = field(default_factory=list)  # in the work folder, by similarity

    def indexed(
        self, table: Table, spaces: Sequence[Space], summands: Array, ties: str
    ) -> Iterator[Indexed]:
        """One similarity at a time, so that each tree can be freed before the next is built.

        This lets go of the table once the last similarity is packed.
        """
        workers, waiting = self.workers, [(space, table) for space in spaces]
        del table, spaces
        for slot in range(len(waiting)):
            (space, table), work = waiting.pop(0), self.work
            with self.progress.stage("encode", f"Encoding ({space.name})"):
                encoder = space.tight_encoder(table)
                name, measure, records = space.name, encoder.measure, encoder.pack(workers)
            del encoder, space, table
            with self.progress.stage("build", f"Indexing ({name})"):
                key = _digest(workers, measure.layout, records) if work else ""
                if (index := work.find(slot, key) if work else None) is None:
                    index = build_index(measure, records, workers)
                    if work:
                        work.keep(slot, key, index)
                self.index_keys.append(key)
                del records
                zeros = workers.storage.zeros
                population = Population.of(measure, index, summands, ties, zeros=zeros)
            yield Indexed(name, slot, population, population.members())
            del index, population

    def search(
        self,
        population: Population,
        queries: Queries,
        gather: Gather,
        journal: Journal | None = None,
    ) -> Neighbourhoods:
        """Call it within a stage of progress, which it advances by the records."""
        found = population.room_for(queries, gather, self.workers.storage.zeros)
        start = journal.replay(found.arrays) if journal else 0
        if start:
            self.progress.note(f"Resuming after {start:,} of {len(found.radius):,} distinct rows.")
            self.progress.advance(start)
        run = self.engine or partial(_on_threads, self.workers)
        for span in run(population, queries, gather, found, start):
            if journal:
                journal.append(found.arrays, span)
            self.progress.advance(len(span))
        return Neighbourhoods(queries.record_of_row, found)

    def search_sample(self, indexed: Indexed, rows: Array, gather: Gather) -> Found:
        queries, description = indexed.queries.of_rows(rows), "Searching a sample"
        with self.progress.stage("search", f"{description} ({indexed.name})", len(queries.records)):
            return self.search(indexed.population, queries, gather).of_rows()

    def search_all(self, indexed: Indexed, gather: Gather) -> Neighbourhoods:
        (name, slot, population, queries), journal = indexed, None
        if self.work and queries.are_members:
            asked = np.array([population.ties == "first", population.measure.reach, *gather.k])
            question = _digest(self.workers, asked, population.sums.summands)
            journal = self.work.journal(slot, self.index_keys[slot], question)
        with self.progress.stage("search", f"Finding neighbours ({name})", len(queries.records)):
            return self.search(population, queries, gather, journal)


def _on_threads(
    workers: Workers,
    population: Population,
    queries: Queries,
    gather: Gather,
    found: Found,
    start: int,
) -> Iterator[range]:
    # Small tasks keep all threads busy to the end, and the progress moving on slow tables.
    batches = len(queries.records) // (64 * workers.threads * LANES)
    size = min(tuning.SEARCH_POINTS, LANES * max(batches, 4))
    if has_vectors(population.measure.layout):  # each task reads every point
        size = min(tuning.SCANNED_QUERIES, -(-len(queries.records) // workers.threads)) or 1

    plan, is_left = plan_counting(population, queries, gather, workers), None
    if plan and start < len(queries.records):
        is_left = count_agreeing(population, queries, gather, found, plan.levels, workers)

    def task(span: range) -> range:
        part = slice(span.start, span.stop)
        if is_left is None:
            population.fill(queries.part(part), gather, found.part(part))
        elif len(left := span.start + np.flatnonzero(is_left[part])):
            found.put(left, population.answer(queries.part(left), gather))
        return span

    return workers.stream(task, tuning.spans(len(queries.records), size, start), ahead=8)


def _digest(workers: Workers, settings: Array, rows: Array) -> str:
    """Work is keyed by its content, which notices any change of the input, of whatever kind."""
    spans = tuning.spans(len(rows), 1 << 18)
    pieces = workers.map(
        lambda span: hashlib.sha256(rows[span.start : span.stop].data).digest(), spans
    )
    return _made_by() + hashlib.sha256(b"".join([settings.tobytes(), *pieces])).hexdigest()[:32]


def _made_by() -> str:
    return hashlib.sha256(f"{ifscale.__version__} {kernel_digest()}".encode()).hexdigest()[:8]


def kept_indexes(summary: Summary) -> dict[int, Index]:
    """An audit's indexes, by similarity, where its work folder still has them."""
    work = summary.get("work") or {"indexes": []}
    found = {
        slot: WorkFolder(work["folder"]).find(slot, key)
        for slot, key in enumerate(work["indexes"])
        if key.startswith(_made_by())
    }
    return {slot: index for slot, index in found.items() if index}

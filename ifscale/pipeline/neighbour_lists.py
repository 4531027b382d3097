"""Each row's neighbours by name: for explanations, and for neighbours/*.parquet."""

from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np
import polars as pl

from ifscale.metrics.scores import count_neighbours
from ifscale.neighbours.distances import measure_candidates
from ifscale.neighbours.population import Gather, Population, Queries
from ifscale.neighbours.shells import CLOSER, Found
from ifscale.pipeline.score import Keep
from ifscale.pipeline.search import Indexed, Searcher
from ifscale.results.rows import NEIGHBOURS, part_name
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array, Ints, Longs, Words
from ifscale.spec.model import Spec
from ifscale.table.ids import Ids

MOST_TIED = 10  # rows of a shared tie that are listed, unless it has more places


class Lists(NamedTuple):
    """An entry for each query."""

    found: Found
    rows: Ints  # [query, place]: the closer rows, nearest first, the earliest tied ones, and -1s
    closer: Array
    places: Array  # for the tied rows
    shown: Array  # of the tied rows
    records: Words  # of the queries, and then of their neighbours
    pairs: tuple[Ints, Ints]  # where each query and its neighbours stand in `records`

    def weights(self, query: Array, place: Array) -> Array:
        """The tied rows that are shown share the whole tie's weight, so a query's add up to 1."""
        closer, places = self.closer[query], self.places[query]
        return np.asarray(
            np.where(place < closer, 1, places / self.shown[query]) / (closer + places)
        )


def list_neighbours(population: Population, queries: Queries, rows: Longs, k: int) -> Lists:
    """`rows` are the queries' own, if they are members. The population must be able to list."""
    found = population.answer(queries, Gather((k,), listed=k + 1 + MOST_TIED))
    listed, closer = found.listed, found.counts[:, 0, CLOSER, 0]
    neighbours, tied = count_neighbours(found, 0, k)
    if found.includes_query:
        itself_last = np.argsort(listed == rows[:, None], axis=1, kind="stable")
        listed, closer = np.take_along_axis(listed, itself_last, 1), np.maximum(closer - 1, 0)
    shown = places = neighbours - closer
    if population.ties == "share":
        shown = np.minimum(tied, np.maximum(places, MOST_TIED))
    is_listed = np.arange(listed.shape[1]) < (closer + shown)[:, None]
    index, listed = population.index, np.where(is_listed, listed, np.int32(-1))
    theirs = index.tree.records[index.point_of_row[listed[is_listed]]]
    others = np.full(listed.shape, -1, np.int32)
    others[is_listed] = len(queries.records) + np.arange(len(theirs))
    records, own = np.concatenate([queries.records, theirs]), queries.record_of_row.astype(np.int32)
    return Lists(found, listed, closer, places, shown, records, (own, others))


def writing_neighbours(
    indexed: Iterable[Indexed], spec: Spec, ours: Ids, theirs: Ids, searcher: Searcher, keep: Keep
) -> Iterator[Indexed]:
    """Passes each index on, once its neighbours are kept."""
    numbers, workers, progress = count(), searcher.workers, searcher.progress
    for index in indexed:
        population = index.population.listing(workers.storage.zeros).under(spec.ties)
        write = _writer(index._replace(population=population), ours, theirs, keep)
        order = workers.storage.zeros(len(index.queries.record_of_row), np.int32)
        order[:] = np.argsort(index.queries.record_of_row)  # near rows share their search
        for k in spec.k:
            size = max(1, tuning.CHUNK_ROWS // (k + MOST_TIED))
            parts = (
                (k, order[s.start : s.stop], next(numbers)) for s in tuning.spans(len(order), size)
            )
            with progress.stage("neighbours", f"Listing neighbours ({index.name})", len(order)):
                for rows in workers.stream(write, parts):
                    progress.advance(rows)
        del population, write, order
        yield index
        del index


def _writer(
    indexed: Indexed, ours: Ids, theirs: Ids, keep: Keep
) -> Callable[[tuple[int, Ints, int]], int]:
    def write(part: tuple[int, Ints, int]) -> int:
        (k, some, number), population = part, indexed.population
        rows = np.sort(some).astype(np.int64)
        lists = list_neighbours(population, indexed.queries.of_rows(rows), rows, k)
        distances = measure_candidates(population.measure.layout, lists.records, *lists.pairs)
        query, place = np.nonzero(lists.rows >= 0)
        others, which = np.unique(lists.rows[query, place].astype(np.int64), return_inverse=True)
        frame = pl.DataFrame(
            {
                "row": ours.positions(rows)[query],
                "id": ours.at(rows).gather(query),
                "similarity": pl.repeat(indexed.name, len(query), dtype=pl.String, eager=True),
                "k": np.full(len(query), k, np.int32),
                "neighbour_row": theirs.positions(others)[which],
                "neighbour_id": theirs.at(others).gather(which),
                "distance": distances[query, place],
                "weight": lists.weights(query, place),
            }
        )
        keep(part_name(number, NEIGHBOURS), frame)
        return len(rows)

    return write

"""Predicts how long each mode would take, from a short pilot of the exact search."""

import numpy as np

from ifscale.neighbours.population import Gather
from ifscale.pipeline.search import Indexed
from ifscale.runtime.arrays import Array
from ifscale.runtime.progress import Progress
from ifscale.runtime.workers import Workers

_STRETCH = 128  # consecutive points, which share their walk as they do in a full search
_PILOT_SECONDS = 0.5
_PILOT_SHARE = 0.005

# Thread-seconds, measured on the benchmark's tables. Beside a long search they hardly matter.
_TO_SCORE_A_RECORD = 2e-7
_TO_APPROXIMATE_A_POINT = 3e-5
_TO_APPROXIMATE_A_VALUE = 1.5e-6
_TO_APPROXIMATE_A_VECTORS_NUMBER = 2e-7
_TO_LOAD_PYNNDESCENT = 5.0


def exact_search_seconds(
    indexed: Indexed, gather: Gather, workers: Workers, progress: Progress
) -> float:
    population, everyone, records = indexed.population, indexed.queries, indexed.queries.records

    def search(points: Array) -> None:
        population.answer(everyone.part(points), gather)

    search(np.arange(0))  # loads the compiled code
    starts = _STRETCH * np.random.default_rng(0).permutation(-(-len(records) // _STRETCH))
    started, done, searched, size = progress.clock(), 0, 0, 4 * workers.threads
    while searched < _PILOT_SHARE * len(records) and progress.clock() - started < _PILOT_SECONDS:
        points = (starts[done : done + size, None] + np.arange(_STRETCH)).ravel()
        queries = points[points < len(records)]
        workers.map(search, np.array_split(queries, workers.threads))
        done, searched, size = done + size, searched + len(queries), done + size
    return (progress.clock() - started) * len(records) / max(1, searched)


def scoring_seconds(records: int, workers: Workers) -> float:
    return records * _TO_SCORE_A_RECORD / workers.threads


def _to_approximate(layout: Array) -> float:
    vectors = _TO_APPROXIMATE_A_VECTORS_NUMBER * int(layout["length"].sum())
    return _TO_APPROXIMATE_A_POINT + _TO_APPROXIMATE_A_VALUE * len(layout) + vectors


def approximate_seconds(indexed: list[Indexed], k: int, workers: Workers) -> float:
    work = sum(
        index.population.index.points
        * _to_approximate(index.population.measure.layout)
        * max(1, (k + 1) / 10)
        for index in indexed
    )
    return _TO_LOAD_PYNNDESCENT + work / workers.threads

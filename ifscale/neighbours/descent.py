"""Improves a neighbour graph with pynndescent. Importing this takes seconds."""

from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from ifscale.neighbours.vectors import order_links, vector_distance
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array, Floats, Ints, Longs
from ifscale.runtime.jit import allocating_kernel, caching_for_library
from ifscale.runtime.workers import Workers

with caching_for_library("pynndescent"):
    from pynndescent.pynndescent_ import nn_descent_with_threads

_MOST_CANDIDATES = 30
_CONVERGED = 0.01  # the share of links that changed in a round


def improve(vectors: Floats, links: Ints, rounds: int, seed: int, workers: Workers) -> Ints:
    """Better links, nearest first. A point never links to itself, and -1 is no link."""
    links, threads = np.ascontiguousarray(links), workers.threads
    distances = np.empty(links.shape, np.float32)
    workers.map(
        lambda span: order_links(vectors, span.start, span.stop, links, distances),
        tuning.spans(len(links), tuning.SEARCH_POINTS),
    )
    graph = (links, distances, np.ones(links.shape, np.uint8))
    state = np.random.default_rng(seed).integers(2**8, 2**31, 3)
    config: object = numba.config
    earlier = numba.get_num_threads()
    numba.set_num_threads(min(threads, getattr(config, "NUMBA_NUM_THREADS", threads)))
    try:
        return _descend(vectors, graph, state, rounds, np.full((1, 1), -1, np.int32), threads)
    finally:
        numba.set_num_threads(earlier)


def _metric_by_type(_: object) -> Any:
    """The metric as a type alone. As a value it would be an address, which cannot be cached."""
    kind = numba.typeof(vector_distance)  # type: ignore[no-untyped-call]
    return kind(), lambda context, *_: context.get_dummy_value()


_metric: Any = intrinsic(_metric_by_type)


@allocating_kernel
def _descend(
    vectors: Floats,
    graph: tuple[Array, Array, Array],
    state: Longs,
    rounds: int,
    no_leaves: Ints,
    threads: int,
) -> Ints:
    # The NNDescent class would compile for a custom metric in every process. With the metric
    # fixed here, Numba can cache the whole descent, as pynndescent does for its own metrics.
    degree = graph[0].shape[1]
    candidates = min(degree, _MOST_CANDIDATES)
    # fmt: off
    links: Ints = nn_descent_with_threads(
        vectors, degree, state, candidates, _metric(), rounds, _CONVERGED, graph,
        False, no_leaves, True, False, 0, threads,
    )[0]
    # fmt: on
    return links

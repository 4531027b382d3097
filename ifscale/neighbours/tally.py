"""What a batch of queries has found so far: each one's bound, and the points within it."""

from typing import NamedTuple

import numpy as np

from ifscale.neighbours import coarse, lanes, limits
from ifscale.neighbours.coarse import Batch
from ifscale.neighbours.lanes import LANES
from ifscale.neighbours.point_sums import PointSums
from ifscale.neighbours.records import WHOLE, distance, tie_width
from ifscale.neighbours.shells import Shells, add_points, drop_shells, radius_of
from ifscale.neighbours.tree import RIGHT, START, STOP, Tree
from ifscale.runtime.arrays import Floats, Ints, aligned_zeros, int64
from ifscale.runtime.compilers import bundle
from ifscale.runtime.jit import inlined, subroutine

_SHORT = 24  # lists up to this long are kept sorted, and longer ones are heaps
_MOST_IN_VAIN = 64


@bundle
class Question(NamedTuple):
    """What to find for every query."""

    point_sums: PointSums
    wanted: Ints  # numbers of nearest rows, ascending
    reach: float  # rows beyond this distance are no neighbours; finite
    # Below 1 the search is not exact: it skips nodes beyond this share of a query's bound.
    thoroughness: float = 1.0
    # Count at the radii that `Found` already holds, which are those among these rows and others.
    has_radii: bool = False


@bundle
class Tally(NamedTuple):
    # [lane]: points at a greater coarse distance cannot matter. Negative once the query is
    # given up, because coarse distances cannot tell its neighbours from many other points.
    bounds: Floats
    node_bounds: Floats  # [lane]: the same for nodes, or less if the search is not thorough
    nearest: Floats  # [lane, row]: the coarse distances of the nearest rows, the greatest last
    own: Ints  # [lane, row or its point]: no neighbour of the query, or -1
    # Points within the bound wait here. Most are outdone before they have to be measured.
    pending: Ints  # [lane]
    pending_distances: Floats  # [lane, entry]
    pending_points: Ints  # [lane, entry, start or stop]
    in_vain: Ints  # [lane]: points that were measured, and proved too far
    distances: Floats  # [lane]: a vector, spilled
    is_coarse_exact: bool
    # Below this coarse distance every category agrees, so only the fields from this one on add.
    below_codes: float
    first_number: int


def new_tally(tree: Tree, most_wanted: int) -> Tally:
    room = 2 * (most_wanted + LANES)
    weights, is_number = tree.layout["weight"], tree.layout["kind"] >= WHOLE
    return Tally(
        bounds=aligned_zeros((LANES,), np.float32),
        node_bounds=aligned_zeros((LANES,), np.float32),
        nearest=np.empty((LANES, most_wanted), np.float32),
        own=np.full((LANES, 2), -1, np.int32),
        pending=np.zeros(LANES, np.int32),
        pending_distances=np.empty((LANES, room), np.float32),
        pending_points=np.empty((LANES, room, 2), np.int32),
        in_vain=np.zeros(LANES, np.int32),
        distances=aligned_zeros((LANES,), np.float32),
        is_coarse_exact=coarse.is_exact(tree),
        below_codes=0.99 * float(weights.min(where=~is_number & (weights > 0), initial=np.inf)),
        first_number=int(np.argmax(is_number & (weights > 0))),
    )


@subroutine
def _sort_pending(distances: Floats, points: Ints) -> None:
    """A Shell sort, so that each point then joins the shells at their end."""
    step = len(distances) // 3
    while step:
        for entry in range(step, len(distances)):
            moved, start, stop, to = distances[entry], points[entry, 0], points[entry, 1], entry
            while to >= step and distances[to - step] > moved:
                distances[to] = distances[to - step]
                points[to, 0], points[to, 1] = points[to - step, 0], points[to - step, 1]
                to -= step
            distances[to], points[to, 0], points[to, 1] = moved, start, stop
        step = 1 if step == 2 else step * 5 // 11


@subroutine
def settle(
    tree: Tree, question: Question, batch: Batch, tally: Tally, shells: Shells, lane: int, keep: int
) -> None:
    """Drop the pending points that are outdone, and measure the rest if more than `keep`."""
    distances, points, waiting = tally.pending_distances[lane], tally.pending_points[lane], 0
    for entry in range(tally.pending[lane]):
        at = np.uint64(waiting)
        distances[at], points[at, 0], points[at, 1] = (
            distances[entry],
            points[entry, 0],
            points[entry, 1],
        )
        waiting += distances[at] <= tally.bounds[lane]
    tally.pending[lane] = waiting if waiting <= keep else 0
    if waiting <= keep:
        return
    if waiting > 2 * LANES:
        _sort_pending(distances[:waiting], points)
    radius, is_full = radius_of(shells, lane, question.wanted[-1])
    for entry in range(waiting):
        start, stop, exact = points[entry, 0], points[entry, 1], np.float64(distances[entry])
        if not tally.is_coarse_exact:
            first = tally.first_number if exact < tally.below_codes else 0
            exact = np.float64(
                distance(tree.layout, batch.values[lane], tree.records, start, first)
            )
        is_far = exact > question.reach or (is_full and exact - radius > tie_width(radius))
        tally.in_vain[lane] += is_far
        if tally.in_vain[lane] > _MOST_IN_VAIN or shells.used[lane] == shells.distances.shape[1]:
            tally.bounds[lane] = tally.node_bounds[lane] = -1
            return
        if not is_far:
            own = int64(tally.own[lane, 0]) if start <= tally.own[lane, 1] < stop else -1
            add_points(shells, lane, exact, question.point_sums, start, stop, own)
    if keep:
        radius, _ = radius_of(shells, lane, question.wanted[-1])
        drop_shells(shells, lane, radius, tie_width(radius))


@inlined
def tighten(
    tree: Tree, question: Question, batch: Batch, tally: Tally, lane: int, enough: float
) -> None:
    """Note that enough rows lie within this coarse distance."""
    bound = coarse.widened(tree, batch, lane, enough)
    tally.bounds[lane] = min(tally.bounds[lane], bound)
    tally.node_bounds[lane] = min(
        tally.node_bounds[lane], bound * np.float32(question.thoroughness)
    )


@subroutine
def _replace_greatest(heap: Floats, value: float, times: int) -> None:
    """The heap runs backwards, from its root at the end."""
    size = len(heap)
    while times and value < heap[size - 1]:
        times, at = times - 1, 1
        while 2 * at <= size:
            child = 2 * at
            child += (
                child < size and heap[np.uint64(size - child - 1)] > heap[np.uint64(size - child)]
            )
            if heap[np.uint64(size - child)] <= value:
                break
            heap[np.uint64(size - at)], at = heap[np.uint64(size - child)], child
        heap[np.uint64(size - at)] = value


@inlined
def make_room(
    tree: Tree, question: Question, batch: Batch, tally: Tally, shells: Shells, lane: int
) -> None:
    """For a leaf's points."""
    most = tally.pending_distances.shape[1] - LANES
    if tally.pending[lane] > most:
        settle(tree, question, batch, tally, shells, lane, most * 3 // 4)


@inlined
def offer(tree: Tree, question: Question, tally: Tally, lane: int, at: int, points: range) -> None:
    """Note points whose coarse distance is `tally.distances[at]`."""
    offered, entry = tally.distances[at], tally.pending[lane]
    tally.pending_distances[lane, entry] = offered
    tally.pending_points[lane, entry, 0] = points.start
    tally.pending_points[lane, entry, 1] = points.stop
    tally.pending[lane] = entry + 1
    if not tally.is_coarse_exact:
        lanes.prefetch(tree.records, 2 * points.start * tree.records.shape[1])
    nearest = tally.nearest[lane]
    if offered < nearest[-1]:
        before = question.point_sums.before
        rows = int64(before[points.stop, 0] - before[points.start, 0])
        rows -= points.start <= tally.own[lane, 1] < points.stop
        if len(nearest) > _SHORT:
            _replace_greatest(nearest, offered, rows)
        else:
            # Inserts `rows` copies into the sorted list, without a branch that depends on the data.
            for place in range(len(nearest) - 1, -1, -1):
                pushed = (
                    max(nearest[np.uint64(place - rows)], offered) if place >= rows else offered
                )
                nearest[np.uint64(place)] = min(nearest[np.uint64(place)], pushed)


@inlined
def scan_leaf(
    tree: Tree, question: Question, batch: Batch, tally: Tally, shells: Shells, lane: int, node: int
) -> None:
    start, leaf = int64(tree.nodes[node, START]), int64(~tree.nodes[node, RIGHT])
    total = coarse.leaf_distances(tree, batch, lane, leaf)
    within = lanes.at_most(total, lanes.spread(tally.bounds, lane)) & (
        (1 << (tree.nodes[node, STOP] - start)) - 1
    )
    if within and len(tree.limits):
        within = limits.admitted_points(tree, batch, lane, leaf, start, within)
    if not within:
        return
    lanes.store(tally.distances, 0, total)
    make_room(tree, question, batch, tally, shells, lane)
    while within:
        at = lanes.lowest_lane(within)
        offer(tree, question, tally, lane, at, range(start + at, start + at + 1))
        within &= within - 1
    tighten(tree, question, batch, tally, lane, tally.nearest[lane, -1])

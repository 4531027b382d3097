"""The exact search: 32 queries walk the tree together, each with a bound that only shrinks."""

from typing import NamedTuple

import numpy as np

from ifscale.neighbours import coarse, lanes, limits, sifting
from ifscale.neighbours.coarse import Batch
from ifscale.neighbours.lanes import LANES, PACKET
from ifscale.neighbours.precise import search_precisely
from ifscale.neighbours.shells import Found, Shells, new_shells, report
from ifscale.neighbours.sifting import Sifter
from ifscale.neighbours.tally import (
    Question,
    Tally,
    make_room,
    new_tally,
    offer,
    scan_leaf,
    settle,
    tighten,
)
from ifscale.neighbours.tree import CUT, LEVEL, RIGHT, SPLIT, START, STOP, Index, Tree
from ifscale.runtime.arrays import (
    Array,
    Doubles,
    Floats,
    Ints,
    Longs,
    Words,
    aligned_zeros,
    frozen,
    int64,
)
from ifscale.runtime.compilers import bundle
from ifscale.runtime.jit import inlined, kernel

# Smaller nodes are quicker to scan than to test for lying at one distance.
_FEWEST_AT_ONCE = 512
# With fewer categories than fill these, few queries fail on their categories alone.
_FEWEST_QUADS_TO_SIFT = 3
_LINE = 16  # lanes in a cache line


@bundle
class _Walk(NamedTuple):
    homes: Ints  # [lane]: the query's own leaf, which is scanned first
    stack: Longs  # [entry, node or mask of lanes or slot]
    gaps: Floats  # [slot, lane]: lower bounds to a node. Each depth has a near and a far slot.
    first_point: int  # that of the first query, if the queries are consecutive points, or else -1
    fewest_at_once: int
    given_up: Array  # [query]
    horizons: Doubles  # [query], or empty


def search(
    index: Index,
    question: Question,
    queries: Words,
    own_rows: Array | None,
    found: Found,
    horizons: Doubles | None = None,
) -> int:
    """Answer the question for each query, and count the leaves visited.

    Queries that lie near each other should be adjacent. Rows beyond a `horizon` may be missed.
    """
    tree, most_wanted = index.tree, int(question.wanted[-1])
    # The clock chose the sieve, and what a hasty search finds must not hang on that.
    sieve = index.sieve if question.thoroughness >= 1 else None
    own = np.empty((0, 2), np.int32)
    if own_rows is not None:
        points = np.where(own_rows < 0, -1, index.point_of_row[own_rows])
        own = np.column_stack([own_rows, points]).astype(np.int32)
    walk = _Walk(
        homes=np.empty(LANES, np.int32),
        stack=np.empty((index.depth + 2, 3), np.int64),
        gaps=aligned_zeros((2 * index.depth + 4, LANES), np.float32),
        first_point=_first_point(tree.records, queries),
        # A limit or a rare code keeps rows that are equally far from being one point.
        fewest_at_once=LANES if len(tree.limits) or sieve else _FEWEST_AT_ONCE,
        given_up=np.zeros(len(queries), bool),
        horizons=frozen(np.empty(0) if horizons is None else horizons),
    )
    tally, batch = new_tally(tree, most_wanted), coarse.new_batch(tree)
    room = most_wanted + LANES + tally.pending_distances.shape[1]
    shells = new_shells(room, max(most_wanted, found.listed.shape[1]), question.point_sums)
    sifter = sieve and sifting.new_sifter(tree, sieve)
    visits = _search(
        tree, question, frozen(queries), frozen(own), found, batch, walk, tally, shells, sifter
    )
    if len(left := np.flatnonzero(walk.given_up)):
        search_precisely(
            index, question, queries[left], own[left] if len(own) else own, found, left
        )
    return visits


def _first_point(records: Words, queries: Words) -> int:
    first = (
        (queries.ctypes.data - records.ctypes.data) // records.strides[0] if len(records) else -1
    )
    return first if 0 <= first < len(records) and queries.flags.c_contiguous else -1


@inlined
def _goes_left(tree: Tree, batch: Batch, lane: int, node: int) -> bool:
    cut = lanes.double_at(tree.nodes, node * tree.nodes.shape[1] + CUT)
    return bool(batch.values[lane, tree.nodes[node, SPLIT]] <= cut)


@inlined
def _start_lane(
    tree: Tree, question: Question, batch: Batch, tally: Tally, lane: int, reach: float, node: int
) -> int:
    """Gives the query's own leaf, which is this node or lies below it."""
    tally.bounds[lane] = tally.node_bounds[lane] = coarse.widened(tree, batch, lane, reach)
    tally.in_vain[lane] = 0
    for place in range(tally.nearest.shape[1]):
        tally.nearest[lane, place] = np.inf
    while tree.nodes[node, RIGHT] >= 0:
        node = node + 1 if _goes_left(tree, batch, lane, node) else tree.nodes[node, RIGHT]
    # Ranking the home leaf in one vector pass spares offering most of its points.
    start, leaf = int64(tree.nodes[node, START]), ~int64(tree.nodes[node, RIGHT])
    total, ranks = coarse.leaf_distances(tree, batch, lane, leaf), lanes.zero_counts()
    lanes.store(tally.distances, 0, total)
    points = (1 << (tree.nodes[node, STOP] - start)) - 1
    if start <= tally.own[lane, 1] < tree.nodes[node, STOP]:
        points ^= 1 << (tally.own[lane, 1] - start)
    if len(tree.limits):
        limits.load_windows(tree, batch, lane)
        points = limits.admitted_points(tree, batch, lane, leaf, start, points)
    while points:
        point = lanes.spread(tally.distances, lanes.lowest_lane(points))
        ranks, points = lanes.count_at_most(ranks, point, total), points & (points - 1)
    enough = lanes.least_counted(total, ranks, question.wanted[-1])
    tighten(tree, question, batch, tally, lane, enough)
    return int(node)


@inlined
def _offer_whole(
    tree: Tree,
    question: Question,
    batch: Batch,
    homes: Ints,
    tally: Tally,
    shells: Shells,
    live: int,
    node: int,
) -> int:
    """Count a level node at once for the lanes that allow it. Gives those lanes."""
    points = range(int64(tree.nodes[node, START]), int64(tree.nodes[node, STOP]))
    whole, done = live & coarse.at_one_distance(tree, batch, node), 0
    while whole:
        lane = lanes.lowest_lane(whole)
        whole &= whole - 1
        if points.start <= tree.nodes[homes[lane], START] < points.stop:
            continue
        if not len(tree.limits) or limits.admits_all(tree, batch, lane, node):
            done |= 1 << lane
            make_room(tree, question, batch, tally, shells, lane)
            offer(tree, question, tally, lane, lane, points)
            tighten(tree, question, batch, tally, lane, tally.nearest[lane, -1])
    return done


@inlined
def _push(walk: _Walk, waiting: int, node: int, live: int, slot: int) -> int:
    """Stack a node unless no lane is live, without a branch. Gives the new height."""
    at = np.uint64(waiting)
    walk.stack[at, 0], walk.stack[at, 1], walk.stack[at, 2] = node, live, slot
    return int(waiting + (live != 0))


@inlined
def _test_sides(
    tree: Tree, batch: Batch, walk: _Walk, bounds: Floats, live: int, near: int, far: int, slot: int
) -> tuple[int, int]:
    """The lanes that may have a neighbour in each. Their gaps go to this slot and the next.

    The CPU overlaps the two tests in little more time than one.
    """
    in_near, in_far, untested = 0, 0, live
    while untested:
        first = lanes.lowest_lane(untested) & -PACKET
        untested &= -(1 << PACKET) << first
        to_near, to_far = coarse.box_distances(tree, batch, first, near, far)
        lanes.store(walk.gaps, slot * LANES + first, to_near)
        lanes.store(walk.gaps, (slot + 1) * LANES + first, to_far)
        own = lanes.load_packet(bounds, first)
        in_near |= lanes.at_most(to_near, own) << first
        in_far |= lanes.at_most(to_far, own) << first
    return in_near & live, in_far & live


@inlined
def _fetch_below(tree: Tree, node: int) -> None:
    """Start loading what a visit to the node would read."""
    right, width = int64(tree.nodes[np.uint64(node), RIGHT]), tree.nodes.shape[1]
    if right < 0:
        for line in range(min(8, 2 * tree.leaf_codes.shape[1])):
            lanes.prefetch(
                tree.leaf_codes, ~right * tree.leaf_codes.shape[1] * LANES + line * _LINE
            )
        for line in range(min(4, 2 * len(tree.caps))):
            lanes.prefetch(tree.leaf_reals, ~right * len(tree.caps) * LANES + line * _LINE)
    else:
        for column in (0, width // 2, width - 1):
            lanes.prefetch(tree.nodes, (node + 1) * width + column)
            lanes.prefetch(tree.nodes, right * width + column)


@inlined
def _walk_tree(
    tree: Tree,
    question: Question,
    batch: Batch,
    walk: _Walk,
    tally: Tally,
    shells: Shells,
    sifter: Sifter | None,
    live: int,
) -> int:
    nodes, bounds, visits = tree.nodes, tally.node_bounds, 0
    waiting = _push(walk, int64(0), int64(0), live, int64(1))
    while waiting:
        waiting -= 1
        at = np.uint64(waiting)
        node, live, slot = walk.stack[at, 0], walk.stack[at, 1], walk.stack[at, 2]
        if slot & 1:  # the bounds have shrunk since a far side was tested
            live &= lanes.at_most(lanes.load(walk.gaps, slot * LANES), lanes.load(bounds, 0))
        if len(tree.limits):
            live &= limits.open_lanes(tree, batch, node)
        right, size = int64(nodes[node, RIGHT]), int64(nodes[node, STOP] - nodes[node, START])
        unseen = live if sifter is None else live & ~int64(sifter.scanned[node])
        if right < 0:
            visits += lanes.lanes_in(unseen)
            if tree.leaf_codes.shape[1] >= _FEWEST_QUADS_TO_SIFT:
                unseen = coarse.sift(tree, batch, tally.bounds, unseen, ~right, size)
            while unseen:
                lane = lanes.lowest_lane(unseen)
                unseen &= unseen - 1
                if walk.homes[lane] != node:
                    scan_leaf(tree, question, batch, tally, shells, lane, node)
            continue
        if nodes[node, LEVEL] & 1 and size > walk.fewest_at_once:
            lanes.store(tally.distances, 0, lanes.load(walk.gaps, slot * LANES))
            live ^= _offer_whole(tree, question, batch, walk.homes, tally, shells, unseen, node)
        if sifter is not None and size <= sifter.sieve.block_points:
            live = sifting.sift_block(tree, question, batch, tally, shells, sifter, live, node)
        if live:
            _fetch_below(tree, node + 1)
            _fetch_below(tree, right)
            left_first, slot = (
                _goes_left(tree, batch, lanes.lowest_lane(live), node),
                (slot | 1) + 1,
            )
            near, far = (node + 1, right) if left_first else (right, node + 1)
            in_near, in_far = _test_sides(tree, batch, walk, bounds, live, near, far, slot)
            waiting = _push(walk, _push(walk, waiting, far, in_far, slot + 1), near, in_near, slot)
    return visits


@kernel
def _search(
    tree: Tree,
    question: Question,
    queries: Words,
    own: Ints,
    found: Found,
    batch: Batch,
    walk: _Walk,
    tally: Tally,
    shells: Shells,
    sifter: Sifter | None,  # None compiles a search that has no sieve's code in it
) -> int:
    visits, home = 0, int64(0)
    for first in range(0, len(queries), LANES):
        count = min(LANES, len(queries) - first)
        for lane in range(count):
            coarse.load_query(tree, batch, lane, queries, first + lane)
            if len(own):
                tally.own[lane, 0], tally.own[lane, 1] = own[first + lane, 0], own[first + lane, 1]
            reach = walk.horizons[first + lane] if len(walk.horizons) else question.reach
            # Consecutive points share a leaf, which spares the way down.
            if walk.first_point < 0 or walk.first_point + first + lane >= tree.nodes[home, STOP]:
                home = int64(0)
            home = walk.homes[lane] = _start_lane(tree, question, batch, tally, lane, reach, home)
            scan_leaf(tree, question, batch, tally, shells, lane, home)
            if sifter is not None:
                sifting.start(tree, question, batch, tally, shells, sifter, lane, home)
        visits += _walk_tree(tree, question, batch, walk, tally, shells, sifter, (1 << count) - 1)
        for lane in range(count):
            settle(tree, question, batch, tally, shells, lane, int64(0))
            walk.given_up[first + lane] = tally.bounds[lane] < 0
        report(
            shells, count, question.wanted, question.point_sums, found, first, question.has_radii
        )
        if sifter is not None:
            sifting.forget(tree, sifter)
    return visits

"""A batch of queries in vector lanes, and float32 distances from them to leaves and boxes.

A coarse distance is within `margin + rounding * distance` of the exact one, so it can rule a
point out, and can also show that enough points lie within a bound.
"""

from typing import Any, NamedTuple

import numpy as np

from ifscale.neighbours import lanes
from ifscale.neighbours.lanes import LANES
from ifscale.neighbours.leaves import coarse_value
from ifscale.neighbours.records import CODE, MISSING, NARROW_CODES, TIE, UNIQUE, WHOLE, query_value
from ifscale.neighbours.tree import Tree, absent_at, box_at
from ifscale.runtime.arrays import Bytes, Doubles, Floats, Words, aligned_zeros, int64
from ifscale.runtime.compilers import bundle
from ifscale.runtime.jit import inlined

_FLOAT32_STEP = 2.0**-23


@bundle
class Batch(NamedTuple):
    values: Doubles  # [lane, field]
    codes: Bytes  # [quad, lane, byte]
    code_bits: Bytes  # [quad, lane, byte]: the same codes, as in the nodes' absent sets
    reals: Floats  # [other field, lane]
    windows: Floats  # [limit, low or high, lane]
    margins: Floats  # [lane]: twice the most that rounding can add to a distance of 0


def new_batch(tree: Tree) -> Batch:
    return Batch(
        np.zeros((LANES, len(tree.layout))),
        aligned_zeros((tree.leaf_codes.shape[1], LANES, 4), np.uint8),
        aligned_zeros((tree.run_stops[:, 1].max(initial=0), LANES, 4), np.uint8),
        aligned_zeros((tree.leaf_reals.shape[1], LANES), np.float32),
        aligned_zeros((len(tree.limits), 2, LANES), np.float32),
        np.zeros(LANES, np.float32),
    )


def is_exact(tree: Tree) -> bool:
    """Whether float32 makes no error, as with categories alone, of whole weights."""
    kinds, weights = tree.layout["kind"], tree.layout["weight"]
    is_whole = (kinds < WHOLE).all() and (weights % 1 == 0).all() and weights.sum() < 2**24
    return bool(is_whole and not tree.layout["is_euclidean"].any())


@inlined
def _is_euclidean(tree: Tree) -> bool:
    return bool(tree.layout[0]["is_euclidean"])


@inlined
def load_query(tree: Tree, batch: Batch, lane: int, queries: Words, query: int) -> None:
    margin = TIE
    for quad in range(len(batch.code_bits)):
        for byte in range(4):
            batch.code_bits[quad, lane, byte] = 0
    for position in range(len(tree.layout)):
        field = tree.layout[position]
        value = batch.values[lane, position] = query_value(field, queries, query)
        slot = field["slot"]
        if field["kind"] == CODE:
            batch.codes[slot >> 2, lane, slot & 3] = NARROW_CODES if value < 0 else np.int64(value)
            code = int64(max(UNIQUE, value))
            place = field["set_start"] + (code >> 3)
            batch.code_bits[place >> 2, lane, place & 3] = 1 << (code & 7)
            continue
        coarse = batch.reals[slot, lane] = coarse_value(field, value)
        if field["kind"] >= WHOLE and value != MISSING:
            margin += min(field["weight"], 2 * _FLOAT32_STEP * abs(coarse))
    batch.margins[lane] = 2 * margin


@inlined
def widened(tree: Tree, batch: Batch, lane: int, distance: float) -> Any:
    """The largest coarse distance of a point that may be tied with one at `distance`."""
    growth = np.float32(1 + 3 * (len(tree.layout) + 8) * _FLOAT32_STEP)
    return (np.float32(distance) + batch.margins[lane]) * growth


@inlined
def _category_distances(
    tree: Tree, batch: Batch, one: int, other: int, leaf: int
) -> tuple[Any, Any]:
    """What the narrow categories add from each of two queries to each of a leaf's points."""
    from_one = from_other = lanes.zero_reals()
    first, position = leaf * len(batch.codes) * LANES, 0
    for run in range(len(tree.run_stops)):
        ones = others = lanes.zero_counts()
        while position < tree.run_stops[run, 0]:
            at = position * LANES
            points = lanes.load(tree.leaf_codes, first + at)
            ones = lanes.count_unequal(ones, points, lanes.spread(batch.codes, at + one))
            others = lanes.count_unequal(others, points, lanes.spread(batch.codes, at + other))
            position += 1
        weight = lanes.spread(tree.run_weights, run)
        from_one = lanes.add_weighted(from_one, ones, weight)
        from_other = lanes.add_weighted(from_other, others, weight)
    return from_one, from_other


@inlined
def sift(tree: Tree, batch: Batch, bounds: Floats, live: int, leaf: int, points: int) -> int:
    """The live lanes that the narrow categories alone do not put out of a leaf's range."""
    kept, filled = 0, (1 << points) - 1
    while live:
        one = lanes.lowest_lane(live)
        live &= live - 1
        other = lanes.lowest_lane(live) if live else one
        live &= live - 1
        from_one, from_other = _category_distances(tree, batch, one, other, leaf)
        if _is_euclidean(tree):
            from_one, from_other = lanes.root(from_one), lanes.root(from_other)
        kept |= (lanes.at_most(from_one, lanes.spread(bounds, one)) & filled != 0) << one
        kept |= (lanes.at_most(from_other, lanes.spread(bounds, other)) & filled != 0) << other
    return kept


@inlined
def _leaf_gaps(tree: Tree, batch: Batch, lane: int, leaf: int, position: int) -> Any:
    points = lanes.load(tree.leaf_reals, (leaf * len(batch.reals) + position) * LANES)
    query = lanes.spread(batch.reals, position * LANES + lane)
    return lanes.gap(points, query, lanes.spread(tree.caps, position))


@inlined
def leaf_distances(tree: Tree, batch: Batch, lane: int, leaf: int) -> Any:
    """The coarse distance from one query to each of a leaf's points."""
    total = _category_distances(tree, batch, lane, lane, leaf)[0]
    if _is_euclidean(tree):
        for position in range(len(tree.limits), len(batch.reals)):
            total = lanes.add_square(total, _leaf_gaps(tree, batch, lane, leaf, position))
        return lanes.root(total)
    for position in range(len(tree.limits), len(batch.reals)):
        total = lanes.add(total, _leaf_gaps(tree, batch, lane, leaf, position))
    return total


@inlined
def box_side(tree: Tree, node: int, position: int) -> tuple[Any, Any]:
    at = box_at(tree, node) + 2 * position
    low, high = lanes.spread(tree.nodes, at), lanes.spread(tree.nodes, at + 1)
    return lanes.as_reals(low), lanes.as_reals(high)


@inlined
def _box_gaps(tree: Tree, batch: Batch, first: int, node: int, position: int) -> Any:
    queries, at = (
        lanes.load_packet(batch.reals, position * LANES + first),
        box_at(tree, node) + 2 * position,
    )
    low, high = lanes.spread_packet(tree.nodes, at), lanes.spread_packet(tree.nodes, at + 1)
    nearest = lanes.clamp(queries, lanes.as_reals(low), lanes.as_reals(high))
    return lanes.gap(queries, nearest, lanes.spread_packet(tree.tested_caps, position))


@inlined
def box_distances(tree: Tree, batch: Batch, first: int, one: int, other: int) -> tuple[Any, Any]:
    """Lower bounds on the coarse distance from a packet of queries to any point of two nodes."""
    to_one = to_other = lanes.packet_of_reals()
    position = 0
    for run in range(len(tree.run_stops)):
        ones = others = lanes.packet_of_counts()
        while position < tree.run_stops[run, 1]:
            queries = lanes.load_packet(batch.code_bits, position * LANES + first)
            absent = lanes.spread_packet(tree.nodes, absent_at(tree, one) + position)
            ones = lanes.count_common(ones, queries, absent)
            absent = lanes.spread_packet(tree.nodes, absent_at(tree, other) + position)
            others = lanes.count_common(others, queries, absent)
            position += 1
        weight = lanes.spread_packet(tree.run_weights, run)
        to_one = lanes.add_weighted(to_one, ones, weight)
        to_other = lanes.add_weighted(to_other, others, weight)
    if _is_euclidean(tree):
        for position in range(len(tree.limits), len(tree.tested_caps)):
            to_one = lanes.add_square(to_one, _box_gaps(tree, batch, first, one, position))
            to_other = lanes.add_square(to_other, _box_gaps(tree, batch, first, other, position))
        return lanes.root(to_one), lanes.root(to_other)
    for position in range(len(tree.limits), len(tree.tested_caps)):
        to_one = lanes.add(to_one, _box_gaps(tree, batch, first, one, position))
        to_other = lanes.add(to_other, _box_gaps(tree, batch, first, other, position))
    return to_one, to_other


@inlined
def at_one_distance(tree: Tree, batch: Batch, node: int) -> int:
    """The lanes from which all points of a level node are exactly as far.

    In each category the node must have one value, or none that the query could match.
    """
    uncertain = 0
    for quad in range(len(batch.codes)):
        at = (node * len(batch.codes) + quad) * 2
        low, high = lanes.spread(tree.code_boxes, at), lanes.spread(tree.code_boxes, at + 1)
        uncertain |= lanes.within_open(lanes.load(batch.codes, quad * LANES), low, high)
    for position in range(len(tree.limits), len(batch.reals)):
        low, high = box_side(tree, node, position)
        uncertain |= lanes.within_open(lanes.load(batch.reals, position * LANES), low, high)
    return ~uncertain

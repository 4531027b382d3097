"""A batch of queries in vector lanes, and float32 distances from them to leaves and boxes.

A coarse distance is within `margin + rounding * distance` of the exact one, so it can rule a
point out, and can also show that enough points lie within a bound.
"""

from typing import Any, NamedTuple

import numpy as np

from ifscale.neighbours import lanes
from ifscale.neighbours.lanes import LANES
from ifscale.neighbours.records import MISSING, NARROW_CODES, TIE, WHOLE, query_value
from ifscale.neighbours.tiles import coarse_value
from ifscale.neighbours.tree import Tree
from ifscale.runtime.arrays import Codes, Doubles, Floats, Words
from ifscale.runtime.jit import inlined

_FLOAT32_STEP = 2.0**-23


class Batch(NamedTuple):
    values: Doubles  # [lane, field]
    codes: Codes  # [narrow category, lane]
    reals: Floats  # [other field, lane]
    margins: Doubles  # [lane]


def new_batch(tree: Tree) -> Batch:
    return Batch(
        np.zeros((LANES, len(tree.layout))),
        np.zeros((tree.code_tiles.shape[1], LANES), np.uint16),
        np.zeros((tree.real_tiles.shape[1], LANES), np.float32),
        np.zeros(LANES),
    )


@inlined
def load_query(tree: Tree, batch: Batch, lane: int, queries: Words, query: int) -> None:
    narrow = len(batch.codes)
    margin = TIE
    for position in range(len(tree.layout)):
        field = tree.layout[position]
        value = batch.values[lane, position] = query_value(field, queries, query)
        if position < narrow:
            batch.codes[position, lane] = NARROW_CODES if value < 0 else np.int64(value)
            continue
        coarse = batch.reals[position - narrow, lane] = coarse_value(field, value)
        if field["kind"] >= WHOLE and value != MISSING:
            margin += min(field["weight"], 2 * _FLOAT32_STEP * abs(coarse))
    batch.margins[lane] = margin


@inlined
def widened(tree: Tree, batch: Batch, lane: int, distance: float) -> float:
    """The largest coarse distance of a point that may be tied with one at `distance`."""
    rounding = (len(tree.layout) + 8) * _FLOAT32_STEP
    return float((distance + 2 * batch.margins[lane]) * (1 + 3 * rounding))


@inlined
def category_distances(tree: Tree, batch: Batch, lane: int, leaf: int) -> Any:
    """What the narrow categories add from one query to each of a leaf's points."""
    total = lanes.zero_reals()
    tile, position = leaf * len(batch.codes) * LANES, 0
    for run in range(len(tree.run_stops)):
        unequal = lanes.zero_counts()
        while position < tree.run_stops[run]:
            at = position * LANES
            points = lanes.load(tree.code_tiles, tile + at)
            unequal = lanes.count_unequal(unequal, points, lanes.spread(batch.codes, at + lane))
            position += 1
        total = lanes.add_weighted(total, unequal, lanes.spread(tree.run_weights, run))
    return total


@inlined
def add_other_distances(tree: Tree, batch: Batch, lane: int, leaf: int, total: Any) -> Any:
    tile = leaf * len(batch.reals) * LANES
    for position in range(len(batch.reals)):
        at = position * LANES
        points, query = lanes.load(tree.real_tiles, tile + at), lanes.spread(batch.reals, at + lane)
        total = lanes.add_gap(total, points, query, lanes.spread(tree.caps, position))
    return total


@inlined
def box_distances(tree: Tree, batch: Batch, node: int) -> Any:
    """A lower bound on the coarse distance from each query to any of a node's points."""
    total = lanes.zero_reals()
    box, position = node * len(batch.codes) * 2, 0
    for run in range(len(tree.run_stops)):
        outside = lanes.zero_counts()
        while position < tree.run_stops[run]:
            low = lanes.spread(tree.code_boxes, box + 2 * position)
            high = lanes.spread(tree.code_boxes, box + 2 * position + 1)
            queries = lanes.load(batch.codes, position * LANES)
            outside = lanes.count_outside(outside, queries, low, high)
            position += 1
        total = lanes.add_weighted(total, outside, lanes.spread(tree.run_weights, run))
    box = node * len(batch.reals) * 2
    for position in range(len(batch.reals)):
        low = lanes.spread(tree.real_boxes, box + 2 * position)
        high = lanes.spread(tree.real_boxes, box + 2 * position + 1)
        queries = lanes.load(batch.reals, position * LANES)
        nearest = lanes.clamp(queries, low, high)
        total = lanes.add_gap(total, queries, nearest, lanes.spread(tree.caps, position))
    return total


@inlined
def _within_open_sides(boxes: Any, node: int, queries: Any) -> int:
    within = 0
    for position in range(len(queries)):
        if boxes[node, position, 0] < boxes[node, position, 1]:
            at, values = (node * len(queries) + position) * 2, lanes.load(queries, position * LANES)
            above_low = lanes.at_most(lanes.spread(boxes, at), values)
            within |= above_low & lanes.at_most(values, lanes.spread(boxes, at + 1))
    return within


@inlined
def at_one_distance(tree: Tree, batch: Batch, node: int) -> int:
    """The lanes from which all points of a level node are exactly as far.

    In each category the node must have one value, or none that the query could match.
    """
    uncertain = _within_open_sides(tree.code_boxes, node, batch.codes)
    return ~(uncertain | _within_open_sides(tree.real_boxes, node, batch.reals))

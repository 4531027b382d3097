"""The coarse copy of the points that vector passes read, and the nodes' bounding boxes."""

import math
from typing import Any

import numpy as np

from ifscale.neighbours.lanes import LANES, as_float
from ifscale.neighbours.records import MISSING, WHOLE, WIDE_CODE, value_of
from ifscale.neighbours.tree import LEVEL, RIGHT, START, STOP, Tree
from ifscale.runtime.arrays import Array, Ints
from ifscale.runtime.jit import inlined, kernel

_FARTHEST = 1e36
_COARSE_MISSING = 1e38
_TWO_TO_THE_24 = 0x4B800000  # as float32 bits; from here up, floats are at least 2 apart


@inlined
def coarse_value(field: Any, value: float) -> float:
    """A value in units of distance, so that a term is `min(weight, abs(a - b))`."""
    if field["kind"] == WIDE_CODE:
        # Consecutive floats, scaled by a power of two, stay distinct and a weight apart.
        code = float(as_float(np.uint32(_TWO_TO_THE_24 + np.int64(value))))
        return math.ldexp(code, math.frexp(field["weight"])[1])
    if value == MISSING:
        return _COARSE_MISSING
    return float(max(-_FARTHEST, min(_FARTHEST, (value - field["centre"]) * field["scale"])))


@inlined
def _fill_leaf(tree: Tree, node: int) -> None:
    start, stop = tree.nodes[node, START], tree.nodes[node, STOP]
    leaf, narrow = ~tree.nodes[node, RIGHT], tree.code_tiles.shape[1]
    level = True
    for position in range(len(tree.layout)):
        field = tree.layout[position]
        low, high = MISSING, -MISSING
        for lane in range(LANES):  # spare lanes repeat the last point, and are masked off
            value = value_of(field, tree.records, min(start + lane, stop - 1))
            low, high = min(low, value), max(high, value)
            if position < narrow:
                tree.code_tiles[leaf, position, lane] = np.int64(value)
            else:
                tree.real_tiles[leaf, position - narrow, lane] = coarse_value(field, value)
        if position < narrow:
            tree.code_boxes[node, position, 0] = np.int64(low)
            tree.code_boxes[node, position, 1] = np.int64(high)
        else:
            tree.real_boxes[node, position - narrow, 0] = coarse_value(field, low)
            tree.real_boxes[node, position - narrow, 1] = coarse_value(field, high)
        level &= field["kind"] < WHOLE or low == high
    tree.nodes[node, LEVEL] = level


@inlined
def _join_boxes(boxes: Array, node: int, right: int) -> None:
    for position in range(boxes.shape[1]):
        boxes[node, position, 0] = min(boxes[node + 1, position, 0], boxes[right, position, 0])
        boxes[node, position, 1] = max(boxes[node + 1, position, 1], boxes[right, position, 1])


@kernel
def fill_nodes(tree: Tree, children_first: Ints) -> None:
    """Compute the tiles and boxes of the given nodes, in a tree that is still writable."""
    nodes = tree.nodes
    for node in children_first:
        right = nodes[node, RIGHT]
        if right < 0:
            _fill_leaf(tree, node)
            continue
        _join_boxes(tree.code_boxes, node, right)
        _join_boxes(tree.real_boxes, node, right)
        level = nodes[node + 1, LEVEL] & nodes[right, LEVEL]
        for position in range(len(tree.layout) if level else 0):
            field = tree.layout[position]
            if field["kind"] >= WHOLE:
                on_left = value_of(field, tree.records, nodes[node, START])
                level &= on_left == value_of(field, tree.records, nodes[right, START])
        nodes[node, LEVEL] = level

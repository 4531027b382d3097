"""The coarse copy of the points that vector passes read, and the nodes' bounding boxes."""

from typing import Any

import numpy as np

from ifscale.neighbours.lanes import as_float
from ifscale.neighbours.records import CODE, MISSING, UNIQUE, WHOLE, WIDE_CODE, value_of
from ifscale.neighbours.tree import BOX, LEVEL, RIGHT, START, STOP, Tree
from ifscale.runtime.arrays import Bytes, Floats, Ints, int64
from ifscale.runtime.jit import inlined, kernel

_LEVEL_BITS = 30
_FARTHEST = 1e36
_COARSE_MISSING = 1e38
_TWO_TO_THE_24 = 0x4B800000  # as float32 bits; from here up, floats are at least 2 apart


@inlined
def coarse_value(field: Any, value: float) -> float:
    """A value in units of distance, so that a term is `min(weight, abs(a - b))`."""
    if field["kind"] == WIDE_CODE:
        # Consecutive floats, whose scale is a power of two, stay distinct and a weight apart.
        return float(as_float(np.uint32(_TWO_TO_THE_24 + np.int64(value))) * field["scale"])
    if value == MISSING:
        return _COARSE_MISSING
    return float(max(-_FARTHEST, min(_FARTHEST, (value - field["centre"]) * field["scale"])))


@inlined
def _level_bits(field: Any) -> int:
    """Those of LEVEL that a difference in this field clears. Too many limits share the first."""
    if field["kind"] < WHOLE:
        return 0
    return int(2 << field["slot"] if field["limit"] and field["slot"] < _LEVEL_BITS else 1)


@inlined
def _fill_leaf(tree: Tree, boxes: Floats, absent: Bytes, node: int) -> None:
    start, stop = tree.nodes[node, START], tree.nodes[node, STOP]
    leaf, level = ~tree.nodes[node, RIGHT], int64(-1)
    for place in range(len(absent)):
        absent[place] = 0xFF
    for position in range(len(tree.layout)):
        field = tree.layout[position]
        slot, low, high = np.uint64(field["slot"]), MISSING, -MISSING
        quad, byte = slot >> np.uint64(2), slot & np.uint64(3)
        for lane in range(stop - start):
            value = value_of(field, tree.records, start + lane)
            low, high = min(low, value), max(high, value)
            if field["kind"] == CODE:
                tree.leaf_codes[leaf, quad, lane, byte] = code = np.int64(value)
                absent[np.uint64(field["set_start"] + (code >> 3))] &= ~(
                    (code != UNIQUE) << (code & 7)
                )
            else:
                tree.leaf_reals[leaf, slot, lane] = coarse_value(field, value)
        if field["kind"] == CODE:
            tree.code_boxes[node, quad, 0, byte] = np.int64(low)
            tree.code_boxes[node, quad, 1, byte] = np.int64(high)
        else:
            boxes[node, BOX + 2 * int64(slot)] = coarse_value(field, low)
            boxes[node, BOX + 2 * int64(slot) + 1] = coarse_value(field, high)
        level &= ~_level_bits(field) if low < high else -1
    tree.nodes[node, LEVEL] = level


@inlined
def _join_children(tree: Tree, boxes: Floats, node: int, right: int) -> None:
    left, codes = node + 1, tree.code_boxes
    for quad in range(codes.shape[1]):
        for byte in range(4):
            codes[node, quad, 0, byte] = min(
                codes[left, quad, 0, byte], codes[right, quad, 0, byte]
            )
            codes[node, quad, 1, byte] = max(
                codes[left, quad, 1, byte], codes[right, quad, 1, byte]
            )
    sets = BOX + 2 * len(tree.caps)
    for low in range(BOX, sets, 2):
        boxes[node, low] = min(boxes[left, low], boxes[right, low])
        boxes[node, low + 1] = max(boxes[left, low + 1], boxes[right, low + 1])
    for quad in range(sets, tree.nodes.shape[1]):
        tree.nodes[node, quad] = tree.nodes[left, quad] & tree.nodes[right, quad]


def fill_nodes(tree: Tree, children_first: Ints) -> None:
    """Compute the leaves and boxes of the given nodes, in a tree that is still writable."""
    _fill_nodes(tree, tree.nodes.view(np.float32), tree.nodes.view(np.uint8), children_first)


@kernel
def _fill_nodes(tree: Tree, boxes: Floats, node_bytes: Bytes, children_first: Ints) -> None:
    nodes = tree.nodes
    for node in children_first:
        right = nodes[node, RIGHT]
        if right < 0:
            _fill_leaf(tree, boxes, node_bytes[node, 4 * (BOX + 2 * len(tree.caps)) :], node)
            continue
        _join_children(tree, boxes, node, right)
        # Counting a node whole takes its bound for its distance, which needs every field tested.
        level = int64(nodes[node + 1, LEVEL] & nodes[right, LEVEL])
        level *= len(tree.tested_caps) == len(tree.caps)
        for position in range(len(tree.layout) if level & 1 else 0):
            field = tree.layout[position]
            on_left = value_of(field, tree.records, nodes[node, START])
            if on_left != value_of(field, tree.records, nodes[right, START]):
                level &= ~_level_bits(field)
        nodes[node, LEVEL] = level

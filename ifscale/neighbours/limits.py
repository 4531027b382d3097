"""Fields that add no distance, but bar some rows from being a query's neighbours.

Each gives the query a *window* of values. A neighbour must lie in it for a tolerance, and outside
it for a person. Rounding keeps order, so only a value that rounds to an end needs a second look.
"""

from typing import Any

from ifscale.neighbours import lanes
from ifscale.neighbours.coarse import Batch, box_side
from ifscale.neighbours.lanes import LANES
from ifscale.neighbours.leaves import coarse_value
from ifscale.neighbours.records import OTHER_PERSON, admits, window
from ifscale.neighbours.tree import LEVEL, START, STOP, Tree, first_at_least
from ifscale.runtime.arrays import int64
from ifscale.runtime.jit import inlined, subroutine


@inlined
def load_windows(tree: Tree, batch: Batch, lane: int) -> None:
    for slot in range(len(tree.limits)):
        field = tree.layout[tree.limits[slot]]
        low, high = window(field, batch.values[lane, tree.limits[slot]])
        batch.windows[slot, 0, lane] = coarse_value(field, low)
        batch.windows[slot, 1, lane] = coarse_value(field, high)


@inlined
def _between(low: Any, values: Any, others: Any, high: Any) -> int:
    return int(lanes.at_most(low, values) & lanes.at_most(others, high))


@inlined
def open_lanes(tree: Tree, batch: Batch, node: int) -> int:
    """The lanes that a node may have a neighbour for."""
    kept = -1
    for slot in range(len(tree.limits)):
        least, most = box_side(tree, node, slot)
        low = lanes.load(batch.windows, 2 * slot * LANES)
        high = lanes.load(batch.windows, (2 * slot + 1) * LANES)
        if tree.layout[tree.limits[slot]]["limit"] == OTHER_PERSON:
            kept &= ~_between(low, least, most, high)
        else:
            kept &= _between(low, most, least, high)
    return kept


@inlined
def admitted_points(tree: Tree, batch: Batch, lane: int, leaf: int, start: int, some: int) -> int:
    """Those of `some` points of a leaf, as a bit mask, that may be the query's neighbours."""
    doubtful = 0
    for slot in range(len(tree.limits)):
        points = lanes.load(tree.leaf_reals, (leaf * len(tree.caps) + slot) * LANES)
        low = lanes.spread(batch.windows, 2 * slot * LANES + lane)
        high = lanes.spread(batch.windows, (2 * slot + 1) * LANES + lane)
        inside = _between(low, points, points, high)
        if tree.layout[tree.limits[slot]]["limit"] == OTHER_PERSON:
            some &= ~inside
        else:
            some &= inside
            doubtful |= lanes.at_most(points, low) | lanes.at_most(high, points)
    doubtful &= some
    while doubtful:
        at = lanes.lowest_lane(doubtful)
        doubtful &= doubtful - 1
        if not admits(tree.layout, batch.values[lane], tree.records, start + at):
            some ^= 1 << at
    return some


@subroutine
def admits_all(tree: Tree, batch: Batch, lane: int, node: int) -> bool:
    """Whether no point of a level node is barred."""
    start, stop = int64(tree.nodes[node, START]), int64(tree.nodes[node, STOP])
    for slot in range(len(tree.limits)):
        if not tree.nodes[node, LEVEL] >> min(1 + slot, 31) & 1:  # else any point speaks for all
            least, most = box_side(tree, node, slot)
            low = lanes.spread(batch.windows, 2 * slot * LANES + lane)
            high = lanes.spread(batch.windows, (2 * slot + 1) * LANES + lane)
            if lanes.at_most(least, low) | lanes.at_most(high, most):
                return False
    if not admits(tree.layout, batch.values[lane], tree.records, start):
        return False
    if not len(tree.people):
        return True
    first = int64(batch.values[lane, tree.limits[0]]) << 32
    at = first_at_least(tree.people, first + start)
    return bool(at == len(tree.people) or tree.people[at] >= first + stop)

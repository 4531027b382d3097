"""What a search counts: the rows at each point, and how many of them carry each mark."""

from typing import NamedTuple

import numpy as np

from ifscale.neighbours import lanes
from ifscale.neighbours.tree import Index
from ifscale.runtime.arrays import Bytes, Ints, Zeros, frozen
from ifscale.runtime.jit import kernel

ROW_BLOCK = 256
_AHEAD = 48  # rows, whose points are loaded before their turn


class Tallies(NamedTuple):
    # [point, rows and then each mark], summed over all earlier points, so that the counts of
    # any node are one subtraction.
    before: Ints
    marks: Bytes  # [row, mark]: 0 or 1
    # The rest are empty unless ties go to the earliest rows.
    rows: Ints  # by point, ascending within each
    block_minima: Ints  # the least of every ROW_BLOCK entries of `rows`


def count_marks(index: Index, marks: Bytes, *, keep_rows: bool, zeros: Zeros = np.zeros) -> Tallies:
    marks = frozen(marks)
    before = zeros((index.points + 1, 1 + marks.shape[1]), np.int32)
    _accumulate(index.point_of_row, marks, before)
    rows = minima = np.empty(0, np.int32)
    if keep_rows:
        rows, next_place = zeros(len(marks), np.int32), zeros(len(before), np.int32)
        next_place[:] = before[:, 0]
        _sort_by_point(index.point_of_row, next_place, rows)
        minima = np.minimum.reduceat(rows, np.arange(0, len(rows), ROW_BLOCK))
    return Tallies(frozen(before), marks, frozen(rows), frozen(minima))


def count_points(index: Index) -> Tallies:
    """Tallies under which each point is one row, so that a search can list points."""
    numbers = np.arange(index.points + 1, dtype=np.int32)
    no_marks = np.empty((index.points, 0), np.uint8)
    points = numbers[:-1]
    return Tallies(*map(frozen, (numbers[:, None], no_marks, points, points[::ROW_BLOCK])))


@kernel
def _accumulate(point_of_row: Ints, marks: Bytes, before: Ints) -> None:
    for row in range(len(marks)):
        lanes.prefetch(before, point_of_row[min(row + _AHEAD, len(marks) - 1)] * before.shape[1])
        after = np.uint64(point_of_row[row] + 1)
        before[after, 0] += 1
        for mark in range(marks.shape[1]):
            before[after, 1 + mark] += marks[row, mark]
    for point in range(1, len(before)):
        for column in range(before.shape[1]):
            before[point, column] += before[point - 1, column]


@kernel
def _sort_by_point(point_of_row: Ints, next_place: Ints, rows: Ints) -> None:
    for row in range(len(rows)):
        point = point_of_row[row]
        rows[next_place[point]] = row
        next_place[point] += 1

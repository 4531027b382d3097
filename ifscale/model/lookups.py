"""NumPy's `searchsorted` and `interp`, without the branches that make them slow on random rows."""

import numpy as np

from ifscale.runtime.arrays import Doubles, Longs, frozen
from ifscale.runtime.jit import inlined, kernel

_BLOCK = 512  # rows


def ranks(knots: Doubles, values: Doubles) -> Longs:
    """How many of the ascending knots lie below each value. None is below NaN."""
    found = np.empty(len(values), np.int64)
    _rank(frozen(knots), frozen(values), found)
    return found


def interpolated(knots: Doubles, heights: Doubles, values: Doubles, missing: float) -> Doubles:
    """Level beyond the ends."""
    found, room = np.empty(len(values)), np.empty(_BLOCK, np.int64)
    _interpolate(frozen(knots), frozen(heights), frozen(values), float(missing), room, found)
    return found


@inlined
def _fill_ranks(knots: Doubles, values: Doubles, found: Longs) -> None:
    """Halves for all the rows at once, since one row's steps would each wait for the last."""
    for row in range(len(values)):
        found[row] = 0
    size = len(knots)
    while size:
        half = max(size >> 1, 1)
        for row in range(len(values)):
            found[row] += half & -np.int64(knots[np.uint64(found[row] + half - 1)] < values[row])
        size -= half


@kernel
def _rank(knots: Doubles, values: Doubles, found: Longs) -> None:
    for first in range(0, len(values), _BLOCK):
        _fill_ranks(knots, values[first : first + _BLOCK], found[first : first + _BLOCK])


@kernel
def _interpolate(
    knots: Doubles, heights: Doubles, values: Doubles, missing: float, ranks: Longs, found: Doubles
) -> None:
    last = len(knots) - 1
    for first in range(0, len(values), _BLOCK):
        some, own = values[first : first + _BLOCK], found[first : first + _BLOCK]
        _fill_ranks(knots, some, ranks)
        for row in range(len(some)):
            value, rank = min(max(some[row], knots[0]), knots[last]), min(ranks[row], last)
            high, low = np.uint64(rank), np.uint64(max(rank - 1, 0))
            share = (knots[high] - value) / max(knots[high] - knots[low], 5e-324)
            height = heights[high] - share * (heights[high] - heights[low])
            own[row] = missing if np.isnan(some[row]) else height

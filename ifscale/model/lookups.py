"""NumPy's `searchsorted` and `interp`, without the branches that make them slow on random rows."""

import numpy as np

from ifscale.runtime.arrays import Doubles, Longs, frozen
from ifscale.runtime.jit import inlined, kernel


def ranks(knots: Doubles, values: Doubles) -> Longs:
    """How many of the ascending knots lie below each value. None is below NaN."""
    found = np.zeros(len(values), np.int64)
    if len(knots):
        _rank(frozen(knots), frozen(values), found)
    return found


def interpolated(knots: Doubles, heights: Doubles, values: Doubles, missing: float) -> Doubles:
    """Level beyond the ends."""
    found = np.empty(len(values))
    _interpolate(frozen(knots), frozen(heights), frozen(values), float(missing), found)
    return found


@inlined
def _below(knots: Doubles, value: float) -> int:
    at, size = 0, len(knots)
    while size > 1:
        half = size >> 1
        at += half & -np.int64(knots[np.uint64(at + half - 1)] < value)  # type: ignore[assignment]
        size -= half
    return int(at + (knots[np.uint64(at)] < value))


@kernel
def _rank(knots: Doubles, values: Doubles, found: Longs) -> None:
    for row in range(len(values)):
        found[row] = _below(knots, values[row])


@kernel
def _interpolate(
    knots: Doubles, heights: Doubles, values: Doubles, missing: float, found: Doubles
) -> None:
    for row in range(len(values)):
        value = min(max(values[row], knots[0]), knots[len(knots) - 1])
        rank = _below(knots, value)
        high, low = np.uint64(rank), np.uint64(max(rank - 1, 0))
        share = (knots[high] - value) / max(knots[high] - knots[low], 5e-324)
        height = heights[high] - share * (heights[high] - heights[low])
        found[row] = missing if np.isnan(values[row]) else height

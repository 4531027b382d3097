"""95% intervals for a table's exact metrics, from a uniform sample of its rows.

What is sampled is the difference between a row's exact value and what is already known of it:
its approximate value, or in sample mode nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from ifscale.runtime.arrays import Array

_Z = 1.959964

# Each limit is computed as if this many more rows had the most extreme value on its side. That
# keeps it valid when the sample saw few or no rows of a rare kind, and fades as the sample grows.
_UNSEEN_ROWS = 1.5


class Estimate(NamedTuple):
    value: float | None
    low: float
    high: float


def _margins(values: Array, population: int, least: float, most: float) -> tuple[float, float]:
    """How far below and above the sample's mean the population's may be."""
    size, total, squares = len(values) + _UNSEEN_ROWS, values.sum(), np.square(values).sum()

    def margin(extreme: float) -> float:
        mean = (total + _UNSEEN_ROWS * extreme) / size
        variance = max(0.0, (squares + _UNSEEN_ROWS * extreme**2) / size - mean**2)
        width = abs(mean - total / len(values)) + _Z * math.sqrt(variance / size)
        return float(width * math.sqrt(1 - len(values) / population))

    return margin(least), margin(most)


def estimate_count(differences: Array, population: int, known: float, least: float) -> Estimate:
    """A count of rows. Each sampled difference lies from `least` (0 or -1) to 1."""
    if not len(differences):
        return Estimate(None, 0, population)
    value = known + population * float(differences.mean())
    below, above = _margins(differences, population, least, 1)
    low, high = value - population * below, value + population * above
    low, high = math.floor(low + 1e-6), math.ceil(high - 1e-6)
    return Estimate(*(min(max(figure, 0), population) for figure in (value, low, high)))


class Rows(NamedTuple):
    """What each sampled row adds to a mean's sum, and to its weight: from 0 to 1."""

    amounts: Array
    weights: Array


class Known(NamedTuple):
    """The approximate mean over all scored rows, and the sampled rows' part in it."""

    mean: float
    scored: float
    rows: Rows


def estimate_mean(exact: Rows, population: int, least: float, known: Known | None) -> Estimate:
    """A mean over scored rows, of values from `least` to 1: a ratio, since both vary."""
    values, weights = exact
    total = scored = 0.0
    if known:
        values, weights = values - known.rows.amounts, weights - known.rows.weights
        total, scored = known.mean * known.scored, known.scored
    if len(values):
        total, scored = total + population * values.mean(), scored + population * weights.mean()
    if not len(values) or scored < 0.5 * exact.weights.min(where=exact.weights > 0, initial=1):
        return Estimate(None, least, 1)
    mean = float(total / scored)
    extremes = (least - 1, 1 - least) if known else (least - mean, 1 - mean)
    below, above = _margins(values - mean * weights, population, *extremes)
    low, high = mean - below * population / scored, mean + above * population / scored
    return Estimate(*(float(min(max(figure, least), 1)) for figure in (mean, low, high)))

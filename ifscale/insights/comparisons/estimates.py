"""Adds up Σ w v u / Σ w v² with its variance, and says what a list of such figures shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import optimize, special

from ifscale.runtime.arrays import Doubles, Longs

LEVEL = 0.05
_DIGITS = 8  # so that the order in which floats were added does not show
_EVENTS = 50  # with about this many, the rows' own spread is trusted as much as the model's
_FEWEST_CLUSTERS = 2.5


def tidy(value: Any) -> float:
    return float(f"{value:.{_DIGITS}g}") + 0.0


class Estimate(NamedTuple):
    value: float
    variance: float
    freedom: float  # of its t distribution

    def plus(self, value: float = 0, variance: float = 0) -> "Estimate":
        return Estimate(self.value + value, self.variance + variance, self.freedom)

    def times(self, unit: float) -> "Estimate":
        return Estimate(self.value * unit, self.variance * unit**2, self.freedom)

    def p_value(self, margin: float, size: float | None = None) -> float:
        """The chance of so large a figure, if the truth were at the margin."""
        ends = np.array([margin, -margin]) - (abs(self.value) if size is None else size)
        return float(special.stdtr(self.freedom, ends / np.sqrt(self.variance)).sum())

    @property
    def interval(self) -> list[float]:
        reach = special.stdtrit(self.freedom, 1 - LEVEL / 2) * np.sqrt(self.variance)
        return [tidy(self.value - reach), tidy(self.value + reach)]

    def detectable(self, margin: float, tests: int) -> float:
        error, level = np.sqrt(self.variance), LEVEL / tests
        high = margin + 2 * error * special.stdtrit(self.freedom, 1 - level / 2)
        least = optimize.brentq(
            lambda size: self.p_value(margin, size) - level, 0, high, xtol=1e-300
        )
        return float(least + error * special.stdtrit(self.freedom, 0.8))


class Terms(NamedTuple):
    """For each of some rows."""

    weights: Doubles
    v: Doubles | float
    u: Doubles
    variances: Doubles | float  # of u, by the model
    base: Doubles | float = 0.0  # what u is measured from
    stretch: Doubles | float = 1.0  # makes up for the spread that taking out a mean has removed


class Sums(NamedTuple):
    """With a = w v u and b = w v²."""

    a: float
    b: float
    aa: float
    ab: float
    bb: float
    wb: float
    wuu: float
    modelled: float  # the variance of Σ a, by the model
    spread: float  # Σ b × variance
    base: float  # Σ b × base


@dataclass(frozen=True)
class Tally:
    """For each of some cells. Clusters are dealt to buckets, which are as independent as they."""

    sums: Doubles  # [cell, each of Sums]
    buckets: Doubles | None  # [a or b, cell, bucket]

    @classmethod
    def of(
        cls, terms: Terms, cell: Longs, cells: int, clusters: Longs | None, buckets: int
    ) -> Self:
        w, v, u, variances, base, stretch = terms
        a, b = w * v * u, w * v * v
        wide = a * stretch, b * stretch
        parts = a, b, wide[0] ** 2, wide[0] * wide[1], wide[1] ** 2, w * b, w * u * u
        columns = *parts, w * b * variances, b * variances, b * base
        sums = np.column_stack([np.bincount(cell, own, cells) for own in columns]).astype(float)
        if clusters is None:
            return cls(sums, None)
        keys = cell * buckets + clusters % buckets
        dealt = np.array([np.bincount(keys, own, cells * buckets) for own in wide], float)
        return cls(sums, dealt.reshape(2, cells, buckets))

    def __add__(self, other: Self) -> Self:
        mine, theirs = self.buckets, other.buckets
        return type(self)(
            self.sums + other.sums, None if mine is None or theirs is None else mine + theirs
        )

    def at(self, cell: int = 0) -> Sums:
        return Sums(*self.sums[cell].tolist())

    def estimate(self, cell: int = 0, *, is_rate: bool) -> Estimate | None:
        """None if it rests on a row or a cluster or two."""
        sums = self.at(cell)
        aa, ab, bb, total = sums.aa, sums.ab, sums.bb, sums.b
        if self.buckets is not None:
            a, b = self.buckets[:, cell]
            aa, ab, bb = np.sum(a * a), np.sum(a * b), np.sum(b * b)
        if bb <= 0 or (count := total**2 / bb) < _FEWEST_CLUSTERS:
            return None
        value = sums.a / total
        seen = max(0, aa - 2 * value * ab + value**2 * bb) * count / (count - 1)
        # A few rows can all agree by luck, above all if the outcome is rare.
        events = count * (4 * sums.spread / total if is_rate else 1)
        variance = max(seen, (events * seen + _EVENTS * sums.modelled) / (events + _EVENTS))
        surprise = sums.bb * sums.wb / total**2 if is_rate else 0  # one row is always possible
        return Estimate(value, max((variance + surprise) / total**2, 1e-24), count - 1)


def usual_margin(mean: float, deviation: float, *, is_rate: bool) -> float:
    return min(0.01, 0.05 * max(0, min(mean, 1 - mean))) if is_rate else 0.02 * deviation


def verdicts(tests: Sequence[tuple[Estimate | None, float]]) -> list[dict[str, Any]]:
    """For each estimate and its margin: the interval, Holm's p-value and the status."""
    found: list[dict[str, Any]] = [
        {"interval": None, "margin": tidy(margin), "p_value": None, "status": "unclear"}
        for _, margin in tests
    ]
    ranked = sorted(
        (own.p_value(margin), at, own.interval, margin)
        for at, (own, margin) in enumerate(tests)
        if own
    )
    corrected = 0.0
    for rank, (chance, at, interval, margin) in enumerate(ranked):
        corrected = min(1, max(corrected, chance * (len(ranked) - rank)))
        is_near = max(map(abs, interval)) <= 2 * margin
        status = "found" if corrected < LEVEL else "cleared" if is_near else "unclear"
        found[at] |= {"interval": interval, "p_value": float(f"{corrected:.4g}"), "status": status}
    return found


def too_few(what: str, least: int) -> str:
    return f"{what} has fewer than {least:,} rows, too few to judge."


TOO_FEW_CLUSTERS = "It rests on too few independent rows, people or clusters to judge."

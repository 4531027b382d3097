"""Means over neighbours that have row weights.

A weighted mean of a few neighbours is biased toward the unweighted one. So each such mean counts
by the weight that it rests on: a sum of them is then a ratio of two large sums, and has no such
bias. Taken alone, that would count a stratum's weight twice, so it is divided by the weight that
is usual thereabouts. That comes from a ring of further neighbours, which share no noise with these.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ifscale.metrics.scores import HALF_BITS, neighbour_means
from ifscale.neighbours.shells import CLOSER, TIED, Found
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array, Doubles, Longs

_RING = 32
_WHOLE = 2.0 ** (2 * HALF_BITS)


class Means(NamedTuple):
    """For each query. Without weights, `surplus` and `mass` are 1."""

    values: Doubles  # [query, each summand and then the distance]
    shares: Doubles  # the same means of any group shares, never weighted
    surplus: Doubles  # `mass` over that of the ring
    mass: Doubles  # the neighbours' mean weight


def relative(weights: Doubles | None) -> Doubles | None:
    """To the heaviest; or None if they are all equal."""
    return None if weights is None or weights.min() == weights.max() else weights / weights.max()


@dataclass(frozen=True)
class Weighted:
    """What a search adds up, so that `means` can give those of the `plain` summands."""

    plain: Array
    summands: Array
    shares: int  # how many of the last summands are group shares
    weights: Doubles | None
    lightest: float = 1.0  # above 0

    @classmethod
    def of(cls, plain: Array, shares: int, weights: Doubles | None) -> Self:
        """`weights` are as `relative` gives them."""
        if weights is None:
            return cls(plain, plain, shares, None)
        width = plain.shape[1] + 1
        summands = np.empty((len(plain), 2 * width + shares), np.int32)
        summands[:, 2 * width :] = plain[:, plain.shape[1] - shares :]
        for span in tuning.spans(len(plain), 1 << 16):
            part = slice(span.start, span.stop)
            terms = np.column_stack([plain[part] / 2**HALF_BITS, np.ones(len(span))])
            steps = np.rint(terms * weights[part, None] * _WHOLE).astype(np.int64)
            summands[part, : 2 * width] = np.hstack(np.divmod(steps, 2**HALF_BITS))
        return cls(plain, summands, shares, weights, weights[weights > 0].min())

    def sizes(self, k: tuple[int, ...]) -> tuple[int, ...]:
        return k if self.weights is None else (*k, k[-1] + _RING)

    def own(self, rows: Longs) -> Doubles:
        return np.ones(len(rows)) if self.weights is None else self.weights[rows]

    def means(self, found: Found, sizes: tuple[int, ...], size: int, rows: Longs) -> Means:
        """`rows` are the queries' own, or -1."""
        near = neighbour_means(found, size, sizes[size], rows, self.summands)
        shares = near[:, -1 - self.shares : -1]
        if self.weights is None:
            return Means(near, shares, *np.ones((2, len(rows))))
        products = self._whole(near)
        mass = products[:, -1]
        values = products / np.where(mass > 0, mass / 2**HALF_BITS, np.nan)[:, None]
        values[:, -1] = near[:, -1]
        wide = self._whole(neighbour_means(found, len(sizes) - 1, sizes[-1], rows, self.summands))
        counts = found.counts[:, -1, [CLOSER, TIED], 0].sum(axis=1) - (rows >= 0)
        few, many = np.minimum(counts, sizes[size]), np.minimum(counts, sizes[-1])
        ring = np.fmax(many * wide[:, -1] - few * mass, self.lightest) / np.maximum(many - few, 1)
        return Means(values, shares, np.where(many > few, mass / ring, 1), mass)

    def _whole(self, means: Doubles) -> Doubles:
        width = self.plain.shape[1] + 1
        return np.asarray((means[:, :width] * 2**HALF_BITS + means[:, width : 2 * width]) / _WHOLE)

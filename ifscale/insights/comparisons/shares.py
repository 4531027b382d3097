"""The gaps of groups that rows belong to only with some probability.

Nobody can be set beside a sure member of the reference group, and a mean that is weighted by
shares blurs every gap toward 0. So each row is set against its neighbours, and the differences in
outcome are regressed on the differences in shares. That gives whole gaps if the shares are true
probabilities, also among similar rows.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ifscale.insights.comparisons.gauges import Carried, Gauge
from ifscale.insights.comparisons.weighted import Means
from ifscale.runtime.arrays import Doubles


@dataclass(frozen=True)
class ShareGaps:
    """The sums of that regression."""

    squares: Doubles  # [group, group]
    products: Doubles  # [group; the gauge, its residual and each replica]
    compared: Doubles  # [group]

    @classmethod
    def of(cls, carried: Carried, own: Doubles, means: Means, weights: Doubles) -> Self:
        """From some rows' own summands and weights, and their neighbours' means."""
        has_some = ~np.isnan(means.values[:, 0])
        own, theirs = own[has_some], means.values[has_some, :-1]
        shares, gaps = carried.share_gaps(own - theirs), carried.residual_gaps(own - theirs)
        gaps = np.column_stack(
            [carried.gauge.outcomes.level(own) - carried.gauge.outcomes.level(theirs), gaps]
        )
        # With weighted means on this side too, a neighbour's weight would count twice.
        plain = carried.share_gaps(own) - means.shares[has_some] / carried.steps
        weighed = plain.T * (weights * means.surplus)[has_some]
        return cls(weighed @ shares, weighed @ gaps, carried.share_gaps(own).sum(axis=0))

    def merge(self, other: Self) -> Self:
        return type(self)(
            self.squares + other.squares,
            self.products + other.products,
            self.compared + other.compared,
        )

    def estimate(self, group: int, reference: int, gauge: Gauge | None) -> dict[str, Any]:
        """Without a `gauge` there is no surrogate, and so no adjusted gap."""
        varies = self.squares.diagonal() > 1e-9
        used = [one for one in np.flatnonzero(varies).tolist() if one != reference]
        squares, found = self.squares[np.ix_(used, used)], {"compared": round(self.compared[group])}
        if not varies[[group, reference]].all() or np.linalg.cond(squares) > 1e9:
            return found
        inverse = np.linalg.inv(squares)[at := used.index(group)]
        gap, adjusted, *replicas = (inverse @ self.products[used]).tolist()
        if gauge is None:
            return found | {"gap": gap}
        verdict = gauge.verdict(adjusted, float(np.mean(np.square(replicas))), float(inverse[at]))
        return found | {"gap": gap, "blind_gap": gap - adjusted} | verdict

"""The figures whose gaps are taken, the summands that carry them, and when a gap counts."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ifscale.metrics.scores import HALF_BITS
from ifscale.outcomes.base import Outcome, summands_of
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array, Doubles, Ints, Longs

# Each replica gives every row's residual a random sign. A row that is the neighbour of many
# carries its sign to them all, so the replicas' spread allows for reused neighbours.
REPLICAS = 24
_T_QUANTILE = 2.064  # of 97.5%, with that many degrees of freedom
# No surrogate is perfect, so a disparity is claimed only if it clearly exceeds this many units.
_NEGLIGIBLE = 0.01


class Gauge(NamedTuple):
    """A rate of positives or of one class, or an amount."""

    outcomes: Outcome
    decision_class: str | None = None
    unit: float = 1.0  # as large a gap as that between the two sides of a binary decision

    def verdict(self, gap: float, variance: float, one_row: float) -> dict[str, Any]:
        """`one_row` is the most that a row can weigh in the gap."""
        # A few rows can all be predicted well by luck; one surprise among them is always possible.
        margin = _T_QUANTILE * math.sqrt(variance + (self.unit * one_row) ** 2)
        return {
            "adjusted_gap": gap,
            "interval": [gap - margin, gap + margin],
            "disparity": abs(gap) - margin > _NEGLIGIBLE * self.unit,
        }


@dataclass(frozen=True)
class Carried:
    """A gauge's own summands; then its residual and the replicas, and any shares, in steps."""

    gauge: Gauge
    summands: Array
    steps: int
    reach: float  # of the residuals, on either side of 0

    @classmethod
    def of(
        cls,
        gauge: Gauge,
        residuals: Doubles | None,
        order: Longs,
        people: Ints | None,
        seed: int,
        shares: Doubles | None,
    ) -> "Carried":
        rows, first, extra = len(order), gauge.outcomes.width, () if shares is None else shares
        is_wide = gauge.outcomes.summand_type != np.uint8 or len(extra)
        # So that no sum overflows.
        steps = 2**HALF_BITS if is_wide else min(254, 2**31 // rows // 2 * 2) or 1
        reach = 2.0 if residuals is None else max(2.0, np.abs(residuals).max())
        shape, rng = (rows, first + 1 + REPLICAS + len(extra)), np.random.default_rng(seed)
        summands = np.zeros(shape, np.int32 if is_wide else np.uint8)
        summands[:, :first] = summands_of([gauge.outcomes], rows)
        for at, one in enumerate(extra, first + 1 + REPLICAS):
            summands[:, at] = np.rint(one * steps)
        # One person's rows err together, so they share their signs.
        draws = None if people is None else rng.integers(2**REPLICAS, size=people.max() + 2)
        for span in tuning.spans(0 if residuals is None else rows, 1 << 16):
            assert residuals is not None
            some = order[span.start : span.stop]
            signs = np.column_stack(
                [np.ones(len(span)), rng.choice([-1, 1], (len(span), REPLICAS))]
            )
            if people is not None and draws is not None:
                own = 2 * (draws[people[some], None] >> np.arange(REPLICAS) & 1) - 1
                signs[:, 1:] = np.where(people[some, None] >= 0, own, signs[:, 1:])
            exact = (reach + residuals[some, None] * signs) / (2 * reach) * steps
            # It rounds without bias.
            summands[some, first : first + 1 + REPLICAS] = np.floor(exact + rng.random(exact.shape))
        return cls(gauge, summands, steps, reach * gauge.unit)

    def residual_gaps(self, gaps: Doubles) -> Doubles:
        """[row, the residual and then each replica], from differences of such means."""
        first = self.gauge.outcomes.width
        return gaps[:, first : first + 1 + REPLICAS] * (2 * self.reach) / self.steps

    def share_gaps(self, gaps: Doubles) -> Doubles:
        return (
            gaps[:, self.gauge.outcomes.width + 1 + REPLICAS : self.summands.shape[1]] / self.steps
        )

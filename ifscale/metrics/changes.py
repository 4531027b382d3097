"""A mergeable reducer for how rows' scores change between two similarities."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ifscale.metrics.scores import DELTAS, SAME_SCORE, STEPS, band_of, flagged
from ifscale.runtime.arrays import Array, Doubles, Longs
from ifscale.table.weights import WHOLE, weight_sums


def by_row(a: Doubles, b: Doubles, delta: float) -> tuple[Array, Array, Doubles]:
    """Whether each row's flag differs, whether its score does, and by how much."""
    change = np.abs(a - b)
    return flagged(a, delta) != flagged(b, delta), change > SAME_SCORE, change


@dataclass(frozen=True)
class Changes:
    largest: float
    steps: Longs  # rows by their change, rounded to a step of the grid, from -1 to 1
    # The weights of the rows that are scored under both.
    kinds: Array  # [flag differs or not, score differs or not]
    bands: Array  # [band under a, band under b]

    @classmethod
    def of(cls, a: Doubles, b: Doubles, delta: float, weights: Doubles | None = None) -> Self:
        both = ~np.isnan(a + b)
        a = a[both]
        b = b[both]
        size = STEPS + 1
        weights = None if weights is None else weights[both]
        crossed, changed, change = by_row(a, b, delta)
        steps = np.copysign(np.floor((change + SAME_SCORE) * STEPS + 0.5), b - a).astype(np.int64)
        return cls(
            float(change.max(initial=0)),
            np.bincount(steps + STEPS, minlength=2 * STEPS + 1),
            weight_sums(crossed * np.uint8(2) + changed, 4, weights).reshape(2, 2),
            weight_sums(band_of(a) * size + band_of(b), size**2, weights).reshape(size, size),
        )

    @property
    def weight(self) -> float:
        return float(self.kinds.sum() / WHOLE)

    def merge(self, other: Self) -> Self:
        return type(self)(
            max(self.largest, other.largest),
            self.steps + other.steps,
            self.kinds + other.kinds,
            self.bands + other.bands,
        )

    def finish(self, scale: float = 1) -> dict[str, Any]:
        scored = int(self.steps.sum())
        return {
            "scored": round(scored * scale),
            "sric": self._share(self.kinds[1].sum()),
            "prop_change": self._share(self.kinds[:, 1].sum()),
            "max_change": self.largest if scored else None,
        }

    def distribution(self, scale: float = 1) -> dict[str, Any]:
        crossed = [self.bands[:i, i:].sum() + self.bands[i:, :i].sum() for i in range(STEPS + 1)]
        return {
            "deltas": DELTAS,
            "sric": [self._share(int(count)) for count in crossed],
            "changes": [step / STEPS for step in range(-STEPS, STEPS + 1)],
            "counts": [round(count * scale) for count in self.steps.tolist()],
        }

    def _share(self, weight: int) -> float | None:
        return weight / whole if (whole := self.kinds.sum()) else None

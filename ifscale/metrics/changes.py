"""A mergeable reducer for how rows' scores change between two similarities."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ifscale.metrics.scores import DELTAS, SAME_SCORE, STEPS, band_of, flagged
from ifscale.runtime.arrays import Array, Doubles, Longs


def by_row(a: Doubles, b: Doubles, delta: float) -> tuple[Array, Array, Doubles]:
    """Whether each row's flag differs, whether its score does, and by how much."""
    change = np.abs(a - b)
    return flagged(a, delta) != flagged(b, delta), change > SAME_SCORE, change


@dataclass(frozen=True)
class Changes:
    scored: int  # under both
    crossed: int
    changed: int
    largest: float
    bands: Longs  # [band under a, band under b]
    steps: Longs  # rows by their change, rounded to a step of the grid, from -1 to 1

    @classmethod
    def of(cls, a: Doubles, b: Doubles, delta: float) -> Self:
        both = ~np.isnan(a + b)
        a, b, size = a[both], b[both], STEPS + 1
        crossed, changed, change = by_row(a, b, delta)
        steps = np.copysign(np.floor((change + SAME_SCORE) * STEPS + 0.5), b - a).astype(np.int64)
        bands = np.bincount(band_of(a) * size + band_of(b), minlength=size**2)
        return cls(
            scored=len(a),
            crossed=int(np.count_nonzero(crossed)),
            changed=int(np.count_nonzero(changed)),
            largest=float(change.max(initial=0)),
            bands=bands.reshape(size, size),
            steps=np.bincount(steps + STEPS, minlength=2 * STEPS + 1),
        )

    def merge(self, other: Self) -> Self:
        return type(self)(
            self.scored + other.scored,
            self.crossed + other.crossed,
            self.changed + other.changed,
            max(self.largest, other.largest),
            self.bands + other.bands,
            self.steps + other.steps,
        )

    def finish(self, scale: float = 1) -> dict[str, Any]:
        return {
            "scored": round(self.scored * scale),
            "sric": self._share(self.crossed),
            "prop_change": self._share(self.changed),
            "max_change": self.largest if self.scored else None,
        }

    def distribution(self, scale: float = 1) -> dict[str, Any]:
        crossed = [self.bands[:i, i:].sum() + self.bands[i:, :i].sum() for i in range(STEPS + 1)]
        return {
            "deltas": DELTAS,
            "sric": [self._share(int(count)) for count in crossed],
            "changes": [step / STEPS for step in range(-STEPS, STEPS + 1)],
            "counts": [round(count * scale) for count in self.steps.tolist()],
        }

    def _share(self, count: int) -> float | None:
        return count / self.scored if self.scored else None

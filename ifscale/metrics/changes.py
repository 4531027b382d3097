"""A mergeable reducer for how rows' scores change between two similarities."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ifscale.metrics.scores import SAME_SCORE, flagged
from ifscale.runtime.arrays import Doubles


@dataclass(frozen=True)
class Changes:
    scored: int  # under both
    crossed: int
    changed: int
    largest: float

    @classmethod
    def of(cls, a: Doubles, b: Doubles, delta: float) -> Self:
        both = ~np.isnan(a + b)
        a, b = a[both], b[both]
        change = np.abs(a - b)
        return cls(
            scored=len(a),
            crossed=int(np.count_nonzero(flagged(a, delta) != flagged(b, delta))),
            changed=int(np.count_nonzero(change > SAME_SCORE)),
            largest=float(change.max(initial=0)),
        )

    def merge(self, other: Self) -> Self:
        return type(self)(
            self.scored + other.scored,
            self.crossed + other.crossed,
            self.changed + other.changed,
            max(self.largest, other.largest),
        )

    def finish(self, scale: float = 1) -> dict[str, Any]:
        return {
            "scored": round(self.scored * scale),
            "sric": self.crossed / self.scored if self.scored else None,
            "prop_change": self.changed / self.scored if self.scored else None,
            "max_change": self.largest if self.scored else None,
        }

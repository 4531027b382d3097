"""How the sum of a model's terms gives a chance or an amount."""

from typing import Any, NamedTuple

import numpy as np

from ifscale.runtime.arrays import Doubles

_LARGEST_EXPONENT = 30


def logistic(logits: Any) -> Doubles:
    return np.asarray(1 / (1 + np.exp(-np.maximum(logits, -700))))


class Link(NamedTuple):
    """Straight, logistic or exponential."""

    is_logistic: bool = False
    # Above 0 the terms multiply an amount, as they do a salary. It is one over the amount's mean.
    bend: float = 0.0

    @property
    def is_straight(self) -> bool:
        return not (self.is_logistic or self.bend)

    def mean(self, index: Doubles) -> Doubles:
        if self.bend:
            return np.expm1(np.minimum(self.bend * index, _LARGEST_EXPONENT)) / self.bend
        return logistic(index) if self.is_logistic else index

    def slope(self, index: Doubles) -> Doubles:
        mean = self.mean(index)
        return mean * (1 - mean) if self.is_logistic else 1 + self.bend * mean

    def cost(self, index: Doubles) -> Doubles:
        """The integral of the mean."""
        if self.is_logistic:
            return np.asarray(np.maximum(index, 0) + np.log1p(np.exp(-np.abs(index))))
        return (self.mean(index) - index) / self.bend if self.bend else index**2 / 2


LOGISTIC, STRAIGHT = Link(is_logistic=True), Link()

"""The grid of thresholds 0, 0.1, ..., 1, and the bands of consistency between them."""

import numpy as np

from ifscale.metrics.scores import SAME_SCORE
from ifscale.runtime.arrays import Codes, Doubles

STEPS = 10
DELTAS = [step / STEPS for step in range(STEPS + 1)]


def band_of(consistency: Doubles) -> Codes:
    """The highest step of the grid at which a row is not flagged; 0 if it is unscored."""
    return np.asarray(np.fmax((consistency + SAME_SCORE) * STEPS, 0), np.uint16)

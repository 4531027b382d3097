"""Judges out-of-fold chances, and corrects them to the rates at which such decisions occur."""

from collections.abc import Sequence

import numpy as np
from scipy import optimize, special

from ifscale.model.predictors import Curve, calibrated
from ifscale.runtime.arrays import Array, Doubles

_KNOTS = np.r_[-20.0, -5:6, 20]  # in log-odds; a blend gives none beyond the ends
_SLOPES = 0.1, 1.8  # so that rows keep their order, and no chance is rounded to 1
_STIFFNESS = 4.0


def log_loss(chances: Doubles, positive: Array, weights: Doubles) -> float:
    return float(-(weights * np.log(np.where(positive, chances, 1 - chances))).sum())


def area_under_roc(is_positive: Array, scores: Doubles) -> float:
    """The chance that a positive row scores above a negative one. A tie counts as half."""
    positive, negative = (np.sort(scores[own]) for own in (is_positive != 0, is_positive == 0))
    below = int(np.sum(negative.searchsorted(positive) + negative.searchsorted(positive, "right")))
    return below / (2 * len(positive) * len(negative)) if len(positive) and len(negative) else 0.5


def calibrate(
    chances: Doubles, positive: Array, weights: Doubles, folds: Sequence[Array]
) -> tuple[list[Curve], Doubles]:
    """Each fold's curve, fitted on the others, and the chances by them.

    The curves are straight unless bending them does better on the rows that they have not seen.
    """
    curves = [_fit_curve(chances[~held], positive[~held], weights[~held]) for held in folds]
    straight, bent = Curve(_KNOTS, _KNOTS), np.empty(len(chances))
    for held, curve in zip(folds, curves, strict=True):
        bent[held] = calibrated(chances[held], curve)
    if log_loss(bent, positive, weights) < log_loss(chances, positive, weights):
        return curves, bent
    return [straight] * len(folds), calibrated(chances, straight)


def _fit_curve(chances: Doubles, positive: Array, weights: Doubles) -> Curve:
    """A logistic regression with a slope between each two knots, which leaves even odds even."""
    design = _stretches(special.logit(chances))

    def penalised(slopes: Doubles) -> tuple[float, Doubles]:
        logits, bends = design @ slopes, slopes - 1
        loss = weights @ (np.logaddexp(0, logits) - positive * logits)
        gradient = (weights * (special.expit(logits) - positive)) @ design
        return float(loss + _STIFFNESS * bends @ bends), gradient + 2 * _STIFFNESS * bends

    start = np.ones(len(_KNOTS) - 1)
    best = optimize.minimize(penalised, start, jac=True, bounds=[_SLOPES] * len(start))
    return Curve(_KNOTS, _stretches(_KNOTS) @ best.x)


def _stretches(logits: Doubles) -> Doubles:
    """[row, pair of knots]: how much of the way from 0 to the row lies between the two."""
    lows, highs = _KNOTS[:-1], _KNOTS[1:]
    return np.asarray(logits[:, None].clip(lows, highs) - np.clip(0, lows, highs))

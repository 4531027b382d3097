"""Fitted models as plain data, which can be saved, and predict without scikit-learn.

Each takes a matrix of amounts and category numbers, in which NaN is missing or unseen.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ifscale.model.boosting import Forest
from ifscale.model.links import logistic
from ifscale.model.lookups import interpolated
from ifscale.runtime.arrays import Array, Doubles


class Curve(NamedTuple):
    """What one column adds to the logit."""

    knots: Doubles | None  # None for a category, whose effects are by its number
    effects: Doubles
    missing: float = 0.0

    def at(self, values: Doubles) -> Doubles:
        if self.knots is not None:
            return interpolated(self.knots, self.effects, values, self.missing)
        places = np.where(np.isnan(values), -1, values).astype(np.intp)
        return np.append(self.effects, self.missing).take(places)


class Additive(NamedTuple):
    """A logistic regression with a curve for each column: smooth trends, and any categories."""

    curves: list[Curve]
    intercept: float

    def logits(self, matrix: Doubles) -> Doubles:
        total = np.full(len(matrix), self.intercept)
        for curve, values in zip(self.curves, matrix.T, strict=True):
            total += curve.at(values)
        return total

    def times(self, factor: float) -> "Additive":
        curves = [Curve(c.knots, factor * c.effects, factor * c.missing) for c in self.curves]
        return Additive(curves, factor * self.intercept)


class Trees(NamedTuple):
    """Boosted trees: steps and interactions. A large category enters by its additive effect."""

    large: list[tuple[int, Curve]]
    forest: Forest

    def logits(self, matrix: Doubles) -> Doubles:
        return self.forest.logits(recoded(matrix, self.large))


def recoded(matrix: Doubles, large: list[tuple[int, Curve]]) -> Doubles:
    matrix = matrix.copy(order="K") if large else matrix
    for at, curve in large:
        matrix[:, at] = curve.at(matrix[:, at])
    return matrix


class Blend(NamedTuple):
    """How far to trust each learner, and how often a decision goes against all of them."""

    parameters: Doubles  # the learners' weights, and the logit of twice that rate

    def chances(self, logits: Doubles) -> Doubles:
        *weights, slip = self.parameters
        slip = logistic(slip) / 2
        total = sum(weight * own for weight, own in zip(weights, logits.T, strict=True))
        return np.asarray(slip + (1 - 2 * slip) * logistic(total))


def calibrated(chances: Doubles, calibration: Curve) -> Doubles:
    return np.asarray(logistic(calibration.at(np.log(chances / (1 - chances)))))


class Predictor(NamedTuple):
    """The model of one fold."""

    learners: list[Additive | Trees]
    oversampling: float  # the log-odds that the sample added to the positive rows
    blend: Blend
    calibration: Curve  # from the blend's log-odds to those that held-out rows bear out

    def predict(self, matrix: Doubles) -> Doubles:
        chances = self.blend.chances(logits_of(self.learners, matrix) - self.oversampling)
        return calibrated(chances, self.calibration)


class Ruler(NamedTuple):
    """The scale on which amounts are learnt: even, or logarithmic beyond a knee."""

    knee: float | None
    centre: float = 0.0
    unit: float = 1.0

    def read(self, amounts: Doubles) -> Doubles:
        return (
            (np.arcsinh(amounts / self.knee) if self.knee else amounts) - self.centre
        ) / self.unit

    def amounts(self, readings: Doubles) -> Doubles:
        bent = self.centre + self.unit * readings
        return self.knee * np.sinh(bent) if self.knee else bent


class Regressor(NamedTuple):
    """The same for an amount. The logarithm of its usual error has two parts."""

    learners: list[Additive | Trees]
    ruler: Ruler
    spread_by_size: Curve
    spread_by_columns: Additive

    def predict(self, matrix: Doubles) -> Doubles:
        """[row, the amount or how far it is likely to be missed]"""
        amounts = self.ruler.amounts(logits_of(self.learners, matrix).sum(axis=1))
        spreads = np.exp(self.spread_by_size.at(amounts) + self.spread_by_columns.logits(matrix))
        return np.column_stack([amounts, spreads])


Predictors = Sequence[Predictor | Regressor]  # one for each fold


def logits_of(learners: list[Additive | Trees], matrix: Doubles) -> Doubles:
    return np.column_stack([learner.logits(matrix) for learner in learners])


def predict_by_fold(predictors: Predictors, matrix: Doubles, folds: Array) -> Doubles:
    """Of each row, by the model of the fold given for it."""
    return by_fit(lambda fold, rows: predictors[fold].predict(rows), matrix, folds)


def by_fit(predict: Callable[[int, Doubles], Doubles], matrix: Doubles, fits: Array) -> Doubles:
    """Most rows share a fit, and it costs less to predict all by that than to set them apart."""
    counts = np.bincount(fits, minlength=1)
    usual = predict(int(counts.argmax()), matrix)
    for fit in np.flatnonzero(counts).tolist():
        if fit != counts.argmax():
            rows = np.flatnonzero(fits == fit)
            usual[rows] = predict(fit, matrix[rows])
    return usual

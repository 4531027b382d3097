"""Fitted models as plain data, which can be saved, and predict without scikit-learn.

Each takes a matrix of amounts and category numbers, in which NaN is missing or unseen.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ifscale.runtime.arrays import Array, Doubles, Ints, frozen
from ifscale.runtime.jit import kernel

SET_SIZE = 256
NODE = np.dtype(
    [
        ("value", np.float64),  # the threshold, or at a leaf what it adds
        ("column", np.int32),  # -1 at a leaf
        ("left", np.int32),
        ("right", np.int32),
        ("missing", np.int32),  # the child for NaN
        ("left_set", np.int64),  # -1 for a column of amounts
    ]
)


class Curve(NamedTuple):
    """What one column adds to the logit."""

    knots: Doubles | None  # None for a category, whose effects are by its number
    effects: Doubles
    missing: float = 0.0

    def at(self, values: Doubles) -> Doubles:
        is_missing = np.isnan(values)
        if self.knots is None:
            known = self.effects.take(np.where(is_missing, 0, values).astype(np.intp))
        else:
            known = np.interp(values, self.knots, self.effects)
        return np.where(is_missing, self.missing, known)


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
    nodes: Array
    roots: Ints
    left_sets: Array  # [set, category]
    intercept: float

    def logits(self, matrix: Doubles) -> Doubles:
        total, rows = np.full(len(matrix), self.intercept), frozen(recoded(matrix, self.large))
        _add_trees(frozen(self.nodes), frozen(self.roots), frozen(self.left_sets), rows, total)
        return total


def recoded(matrix: Doubles, large: list[tuple[int, Curve]]) -> Doubles:
    matrix = matrix.copy() if large else matrix
    for at, curve in large:
        matrix[:, at] = curve.at(matrix[:, at])
    return matrix


@kernel
def _add_trees(nodes: Array, roots: Ints, left_sets: Array, rows: Doubles, total: Doubles) -> None:
    for first in range(0, len(rows), 256):  # so that a tree and its rows share the cache
        for root in roots:
            for row in range(first, min(first + 256, len(rows))):
                at = root
                while nodes[at]["column"] >= 0:
                    node = nodes[at]
                    value = rows[row, node["column"]]
                    if np.isnan(value):
                        at = node["missing"]
                    elif node["left_set"] >= 0:
                        is_left = left_sets[node["left_set"], np.int64(value)]
                        at = node["left"] if is_left else node["right"]
                    else:
                        at = node["left"] if value <= node["value"] else node["right"]
                total[row] += nodes[at]["value"]


class Blend(NamedTuple):
    """How far to trust each learner, and how often a decision goes against all of them."""

    parameters: Doubles  # the learners' weights, and the logit of twice that rate

    def chances(self, logits: Doubles) -> Doubles:
        *weights, slip = self.parameters
        slip = _logistic(slip) / 2
        total = sum(weight * own for weight, own in zip(weights, logits.T, strict=True))
        return np.asarray(slip + (1 - 2 * slip) * _logistic(total))


def _logistic(logits: Any) -> Any:
    return np.asarray(1 / (1 + np.exp(-np.maximum(logits, -700))))


def calibrated(chances: Doubles, calibration: Curve) -> Doubles:
    return np.asarray(_logistic(calibration.at(np.log(chances / (1 - chances)))))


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
    if not folds.any():
        return predictors[0].predict(matrix)
    parts = [predictors[fold].predict(matrix[folds == fold]) for fold in np.unique(folds)]
    predicted = np.empty((len(matrix), *parts[0].shape[1:]))
    predicted[np.argsort(folds, kind="stable")] = np.concatenate(parts)
    return predicted

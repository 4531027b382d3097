"""Fits the folds' models of an amount: a smooth curve for each column, and trees for the rest."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ifscale.model.learners import fit_additive, fit_trees, of_rows
from ifscale.model.predictors import Regressor, logits_of
from ifscale.outcomes.base import VERDICTS, Misses
from ifscale.runtime.arrays import Doubles, Longs

_MOST_TREES = 400
_TAIL = 0.005


def tamed(amounts: Doubles) -> Doubles:
    """So that a few wild amounts do not pull the others' along."""
    low, high = np.quantile(amounts, [_TAIL, 1 - _TAIL])
    return amounts.clip(2 * low - high, 2 * high - low) if low < high else amounts


def fit_amounts(
    matrix: Doubles,
    sizes: Longs,
    amounts: Doubles,
    dealt: Longs,
    each: Callable[..., Iterable[Any]],
    weights: Doubles | None = None,
) -> tuple[list[Regressor], Doubles, Misses, float]:
    """Also gives the out-of-fold predictions, and the share of the variance that they remove."""
    usual = tamed(amounts)
    centre, unit = float(usual.mean()), float(usual.std()) or 1.0
    target, left = (usual - centre) / unit, np.empty(len(amounts))
    folds, predicted = range(int(dealt.max()) + 1), np.empty((len(amounts), 2))

    def learn(fold: int) -> list[Any]:
        held, seen = dealt == fold, matrix[dealt != fold]
        additive = fit_additive(seen, sizes, target[~held], weights=of_rows(weights, ~held))
        rest = target[~held] - additive.logits(seen)
        learners: list[Any] = [
            additive,
            fit_trees(seen, sizes, rest, additive, _MOST_TREES, of_rows(weights, ~held)),
        ]
        left[held] = target[held] - logits_of(learners, matrix[held]).sum(axis=1)
        return learners

    learners = list(each(learn, folds))
    spreads = np.minimum(np.abs(left), np.quantile(np.abs(left), 1 - 4 * _TAIL))

    def finish(fold: int) -> Regressor:
        held = dealt == fold
        spread = fit_additive(matrix[~held], sizes, spreads[~held])
        regressor = Regressor(learners[fold], spread, centre, unit)
        predicted[held] = regressor.predict(matrix[held])
        return regressor

    regressors = list(each(finish, folds))
    edges = np.quantile(predicted[:, 0], np.arange(1, VERDICTS) / VERDICTS)
    misses = Misses(np.sort(np.abs(amounts - predicted[:, 0])), np.sort(predicted[:, 1]), edges)
    return regressors, predicted, misses, 1 - float(np.mean(np.square(left)))

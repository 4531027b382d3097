"""Fits the folds' models of an amount: a smooth curve for each column, and trees for the rest."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ifscale.model.learners import fit_additive, fit_trees
from ifscale.model.predictors import Additive, Regressor, Ruler, logits_of
from ifscale.model.smooth import tamed
from ifscale.model.tails import fit_tails, spread_by_size
from ifscale.outcomes.base import VERDICTS, Misses
from ifscale.runtime.arrays import Doubles, Longs

_MOST_TREES = 400
_KNEE = 0.05  # of the median amount
_LEAST_GAIN = 0.01  # the share of the error that a logarithmic ruler must remove
_ROUNDING = 1e-6  # of the amounts' range
_LUCKY = 0.1  # the smallest errors, whose logarithms are mostly noise


def fit_amounts(
    matrix: Doubles,
    sizes: Longs,
    amounts: Doubles,
    dealt: Longs,
    each: Callable[..., Iterable[Any]],
) -> tuple[list[Regressor], Doubles, Misses, float]:
    """Also gives the out-of-fold predictions, and the share of the variance that they remove."""
    folds, ruler = range(int(dealt.max()) + 1), _choose_ruler(matrix, sizes, amounts)
    target, predicted = tamed(ruler.read(amounts)), np.empty((len(amounts), 2))

    def learn(fold: int) -> list[Any]:
        held, seen = dealt == fold, matrix[dealt != fold]
        additive = fit_additive(seen, sizes, target[~held])
        rest = target[~held] - additive.logits(seen)
        trees = fit_trees(seen, sizes, rest, additive, _MOST_TREES, is_quick=True)
        learners: list[Any] = [additive, trees]
        predicted[held, 0] = ruler.amounts(logits_of(learners, matrix[held]).sum(axis=1))
        return learners

    learners, usual = list(each(learn, folds)), tamed(amounts)
    expected, spreads = predicted.T
    errors = np.abs(amounts - expected).clip(min=_ROUNDING * np.ptp(usual))
    by_size = spread_by_size(expected, errors)
    rest = np.log(errors) - by_size.at(expected)
    by_columns = _spread_by_columns(matrix, sizes, rest, dealt, each)

    def finish(fold: int) -> Regressor:
        regressor = Regressor(learners[fold], ruler, by_size, by_columns[fold])
        predicted[dealt == fold] = regressor.predict(matrix[dealt == fold])
        return regressor

    regressors = list(each(finish, folds))
    misses = Misses(
        float(np.median(np.abs(amounts - expected))),
        *fit_tails((amounts - expected) / spreads),
        np.sort(spreads),
        np.quantile(expected, np.arange(1, VERDICTS) / VERDICTS),
    )
    left = np.mean(np.square((usual - expected) / np.ptp(usual))) / np.var(usual / np.ptp(usual))
    return regressors, predicted, misses, 1 - float(left)


def _choose_ruler(matrix: Doubles, sizes: Longs, amounts: Doubles) -> Ruler:
    """Logarithmic if the columns multiply the amount, as they do a salary, and do not add to it."""

    def tried(knee: float | None) -> tuple[Ruler, float]:
        usual = tamed(Ruler(knee).read(amounts))
        ruler = Ruler(knee, float(usual.mean()), float(usual.std()) or 1.0)
        fitted = fit_additive(matrix, sizes, tamed(ruler.read(amounts)), _few_knots).logits(matrix)
        return ruler, float(np.abs(tamed(amounts - ruler.amounts(fitted))).mean())

    knee = _KNEE * float(np.median(np.abs(amounts[amounts != 0])))
    (even, error), (bent, bent_error) = tried(None), tried(knee)
    return bent if bent_error < (1 - _LEAST_GAIN) * error else even


def _few_knots(known: Doubles) -> Doubles:
    return np.quantile(known, [0, 0.1, 0.5, 0.9, 1], method="lower")


def _spread_by_columns(
    matrix: Doubles, sizes: Longs, rest: Doubles, dealt: Longs, each: Callable[..., Iterable[Any]]
) -> list[Additive]:
    """Each fold's model of `rest`, shrunk to what held-out rows bear out."""
    rest = np.maximum(rest, np.quantile(rest, _LUCKY))
    rest, added = rest - rest.mean(), np.empty(len(rest))

    def learn(fold: int) -> Additive:
        held = dealt == fold
        model = fit_additive(matrix[~held], sizes, rest[~held], _few_knots)
        added[held] = model.logits(matrix[held])
        return model

    models = list(each(learn, range(int(dealt.max()) + 1)))
    worth = float(np.clip(added @ rest / (added @ added or 1), 0, 1))
    return [model.times(worth) for model in models]

"""What each column adds to a decision's log-odds, as far as two halves of the rows agree on it."""

from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np
from scipy.optimize import isotonic_regression
from sklearn.metrics import roc_auc_score

from ifscale.model.folds import fitting, within_budget
from ifscale.model.inputs import Inputs
from ifscale.model.learners import fit_additive, fit_trees
from ifscale.model.predictors import Additive, Curve, Trees
from ifscale.model.sample import NoModelError, Sample, check_decisions
from ifscale.runtime.arrays import Array, Doubles
from ifscale.runtime.workers import Workers

_FITTED_ROWS, _FITTED_VALUES = (10_000, 100_000), 2_000_000
_KNOT_SHARES = np.r_[0.002, 0.005, np.linspace(0.01, 0.99, 50), 0.995, 0.998]
_LEAST_LOGIT = -3
_LEAST_TURN = 3.5  # times a curve's noise
_LEAST_AGREEMENT = 0.6  # below it, a curve is mostly noise
_NO_BETTER_THAN_CHANCE = 0.55  # an AUC
_TREES, _SHUFFLED_ROWS = 100, 4_000
_TREES_LOSS = 0.9  # of the curves' own, for trees to have found something more
_LEAST_COMBINED, _MORE_COMBINED = 0.03, 3  # a share of the influence, and times its curve's share


@dataclass(frozen=True)
class Effects:
    sample: Sample
    curves: dict[str, Curve]
    noise: dict[str, float]  # of each curve
    influence: dict[str, float]  # the mean difference that it makes between two rows
    combined: set[str]  # the columns whose influence is in combination, which no curve shows
    auc: float  # on rows held out


def fit_effects(
    inputs: Inputs, positive: Array, workers: Workers, known: Array | slice = slice(None)
) -> Effects:
    """Learns from the `known` rows alone."""
    check_decisions(positive[known])
    size = int(np.clip(_FITTED_VALUES // len(inputs.sizes), *_FITTED_ROWS))
    sample = Sample.draw(inputs, positive, workers, size=size, folds=2, known=known)
    dealt, matrix, decided = sample.deal(), sample.matrix, sample.positive

    def fit(is_used: Array, half: int) -> Additive:
        rows = is_used & (dealt == half)
        if len(np.unique(decided[rows])) < 2:
            rows = dealt == half
        return fit_additive(matrix[rows], inputs.sizes, decided[rows], _knots)

    with fitting(workers) as on_threads:
        each = within_budget(on_threads, sample, inputs.sizes, workers.storage)
        one, other = each(partial(fit, np.ones(len(dealt), bool)), range(2))
        both = one.logits(matrix), other.logits(matrix)
        logits, own = np.where(dealt, *both), np.where(dealt, *both[::-1])
        half = matrix[dealt == 0], inputs.sizes, decided[dealt == 0]
        (trees,) = each(lambda _: fit_trees(*half, one, _TREES), range(1))
        # Wrong decisions flatten every curve, so the least probable are left out of a second fit.
        # Each half judges its own rows, or the two would come to agree on noise.
        is_plausible = np.where(decided, own, -own) > _LEAST_LOGIT
        one, other = each(partial(fit, is_plausible), range(2))
    names, curves, noise = [column.name for column in inputs.columns], {}, {}
    for name, values, *pair in zip(names, matrix.T, one.curves, other.curves, strict=True):
        curves[name], noise[name] = _agreed(values, *pair)
    influence = np.array(
        [
            mean_difference(curves[n].at(v), sample.weights)
            for n, v in zip(names, matrix.T, strict=True)
        ]
    )
    auc, is_combined = float(roc_auc_score(decided, logits)), np.zeros(len(names), bool)
    held, truth = matrix[dealt == 1], decided[dealt == 1]
    if _loss(by_trees := trees.logits(held), truth) < _TREES_LOSS * _loss(
        logits[dealt == 1], truth
    ):
        shuffled, auc = _shuffled_influence(trees, held), max(auc, roc_auc_score(truth, by_trees))
        shares = shuffled / shuffled.sum()
        is_combined = (shares >= _LEAST_COMBINED) & (shuffled > _MORE_COMBINED * influence)
        influence = np.where(is_combined, shuffled, influence)
    if auc < _NO_BETTER_THAN_CHANCE or not influence.any():
        raise NoModelError("the features explain next to nothing of it")
    by_name = dict(zip(names, influence.tolist(), strict=True))
    return Effects(sample, curves, noise, by_name, set(compress(names, is_combined)), auc)


def _loss(logits: Doubles, positive: Array) -> float:
    return float(np.logaddexp(0, np.where(positive, -logits, logits)).sum())


def _shuffled_influence(trees: Trees, matrix: Doubles) -> Doubles:
    """How far the trees move when a row takes another's value in each column."""
    rows = matrix[np.random.default_rng(0).permutation(len(matrix))[:_SHUFFLED_ROWS]]
    before, moves = trees.logits(rows), np.zeros(rows.shape[1])
    for column in np.unique(trees.nodes["column"][trees.nodes["column"] >= 0]):
        changed = rows.copy()
        changed[:, column] = np.roll(rows[:, column], 1)
        moves[column] = np.abs(trees.logits(changed) - before).mean()
    return moves


def _knots(known: Doubles) -> Doubles:
    """At even shares of the rows, where a common value such as 0 cannot take many of them."""
    values, counts = np.unique(known, return_counts=True)
    below = np.cumsum(np.minimum(counts, 1 + len(known) / 200))
    return np.asarray(values[below.searchsorted(np.r_[0, _KNOT_SHARES, 1] * below[-1])])


def _agreed(values: Doubles, one: Curve, other: Curve) -> tuple[Curve, float]:
    """Their mean, shrunk by the share of it that is noise, and the size of that noise."""
    ones, others = one.at(values), other.at(values)
    whole, noise = np.var(ones + others), np.var(ones - others)
    agreement = 1 - noise / whole if whole > 1e-12 else 0
    factor = agreement / 2 if agreement >= _LEAST_AGREEMENT else 0
    if one.knots is None or other.knots is None:
        return Curve(None, factor * (one.effects + other.effects)), 0.0
    present = values[~np.isnan(values)]
    inner = one.knots[1:-1]
    knots = np.unique(np.r_[present.min(), inner, present.max()]) if len(present) else one.knots
    places = np.rint(np.interp(present, knots, np.arange(len(knots)))).astype(np.intp)
    rows = 1 + np.bincount(places, minlength=len(knots))
    effects = _steadied(one.at(knots) + other.at(knots), rows, _LEAST_TURN * np.sqrt(noise))
    return Curve(
        knots, factor * effects, factor * (one.missing + other.missing)
    ), factor * noise**0.5


def _steadied(effects: Doubles, rows: Array, least_turn: float) -> Doubles:
    """Monotone, or else cut where that fits worst, so that it keeps only its large turns."""
    fits = [isotonic_regression(effects, weights=rows, increasing=up).x for up in (True, False)]
    best: Doubles = min(fits, key=lambda fit: rows @ np.square(fit - effects))
    # A knot with few rows is noisier.
    errors = np.abs(best - effects) * np.sqrt(np.minimum(1, rows / np.median(rows)))
    if len(effects) < 3 or errors.max() <= least_turn:
        return best
    turn = 1 + int(errors[1:-1].argmax())
    sides = (slice(turn + 1), slice(turn, None))
    left, right = (_steadied(effects[side], rows[side], least_turn) for side in sides)
    return np.concatenate([left, right[1:]])


def mean_difference(values: Doubles, weights: Doubles) -> float:
    """Between two values drawn at random."""
    order = np.argsort(values, kind="stable")
    below = np.cumsum(weights[order])[:-1] / weights.sum()
    return float(2 * np.sum(np.diff(values[order]) * below * (1 - below)))

"""What each column adds to a decision, as far as two halves of the rows agree on it.

The unit is the log-odds. An amount is stretched to the spread of logistic noise, to be on a par.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from ifscale.model.calibration import area_under_roc
from ifscale.model.folds import fitting, within_budget
from ifscale.model.inputs import Inputs
from ifscale.model.learners import fit_additive, fit_trees
from ifscale.model.predictors import Additive, Curve, Trees
from ifscale.model.sample import NoModelError, Sample, check_decisions
from ifscale.model.smooth import tamed
from ifscale.model.vectors import VectorTrees
from ifscale.runtime.arrays import Array, Doubles
from ifscale.runtime.workers import Workers

_FITTED_ROWS, _FITTED_VALUES = (10_000, 100_000), 2_000_000
_KNOT_SHARES = np.r_[0.002, 0.005, np.linspace(0.01, 0.99, 50), 0.995, 0.998]
_LOGISTIC_SD = np.pi / 3**0.5
_LEAST_LOGIT = -3
_LEAST_TURN = 3.5  # times a curve's noise
_LEAST_AGREEMENT = 0.6  # below it, a curve is mostly noise
_NO_BETTER_THAN_CHANCE = 0.55  # an AUC
_TREES, _SHUFFLED_ROWS = 100, 4_000
_TREES_LOSS = 0.9  # of the curves' own, for trees to have found something more
_LEAST_COMBINED, _MORE_COMBINED = 0.03, 3  # a share of the influence, and times its curve's share
_LEAST_HARM = 3  # standard errors
_ON_ONE_LINE = 0.8  # of the variance of a category's effects on several classes


@dataclass(frozen=True)
class Effects:
    sample: Sample
    # A vector has no curve, nor has a category whose effects on the classes lie on no line.
    curves: dict[str, Curve]
    noise: dict[str, float]  # of each curve
    values: dict[str, Doubles]  # of the sampled rows; of a vector, what it adds
    influence: dict[str, float]  # the mean difference that it makes between two rows
    combined: set[str]  # the columns whose influence is in combination, which no curve shows
    auc: float  # on rows held out; of an amount, for lying in its upper half


class _Fit(NamedTuple):
    """Of one target. The arrays have an entry for each feature."""

    sample: Sample
    curves: dict[str, Curve]
    values: dict[str, Doubles]
    noise: Doubles
    by_curves: Doubles  # the influence
    by_trees: Doubles  # the same, unless trees did better
    auc: float


def fit_effects(
    inputs: Inputs, targets: Iterable[Array], workers: Workers, known: Array | slice = slice(None)
) -> Effects:
    """Learns from the `known` rows alone. Several classes count by their rows."""
    fits, rows, obstacles = [], [], []
    for target in targets:
        try:
            fits.append(_fit(inputs, target, workers, known))
            rows.append(np.count_nonzero(target[known]))
        except NoModelError as obstacle:  # a class that is too rare says nothing of the others
            obstacles.append(obstacle)
    if not fits:
        raise obstacles[0]
    shares, names, first = np.array(rows) / sum(rows), list(inputs.places), fits[0]
    noise, by_curves, by_trees = (
        shares @ np.array(figures)
        for figures in zip(*((fit.noise, fit.by_curves, fit.by_trees) for fit in fits), strict=True)
    )
    is_combined = by_trees > _MORE_COMBINED * by_curves
    is_combined &= by_trees >= _LEAST_COMBINED * by_trees.sum()
    influence = np.where(is_combined, by_trees, by_curves)
    auc = float(shares @ [fit.auc for fit in fits])
    if auc < _NO_BETTER_THAN_CHANCE or not influence.any():
        raise NoModelError("the features explain next to nothing of it")
    joined = {
        name: _joined([fit.curves[name] for fit in fits], shares, first.values[name])
        for name in first.curves
    }
    return Effects(
        first.sample,
        {name: curve for name, curve in joined.items() if curve is not None},
        dict(zip(names, noise.tolist(), strict=True)),
        first.values,
        dict(zip(names, influence.tolist(), strict=True)),
        set(compress(names, is_combined)),
        auc,
    )


def _fit(inputs: Inputs, target: Array, workers: Workers, known: Array | slice) -> _Fit:
    check_decisions(target[known])
    size = int(np.clip(_FITTED_VALUES // len(inputs.sizes), *_FITTED_ROWS))
    sample = Sample.draw(inputs, target, workers, size=size, folds=2, known=known)
    dealt, matrix = sample.deal(), sample.matrix
    decided = is_high = sample.positive
    if sample.amounts is not None:
        amounts = tamed(sample.amounts)
        decided = (amounts - amounts.mean()) / (amounts.std() or 1) * _LOGISTIC_SD
        middle = np.median(amounts)
        is_high = amounts > middle if amounts.max() > middle else amounts >= middle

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
        if decided.dtype == bool:
            # Wrong decisions flatten every curve, so a second fit leaves out the least probable.
            # Each half judges its own rows, or the two would come to agree on noise.
            is_plausible = np.where(decided, own, -own) > _LEAST_LOGIT
            one, other = each(partial(fit, is_plausible), range(2))
    curves, values, noise, influence = {}, {}, np.zeros(len(inputs.places)), []
    for at, (name, place) in enumerate(inputs.places.items()):
        if place.stop - place.start > 1:
            halves = (Additive(model.curves[place], 0.0) for model in (one, other))
            values[name] = moved = _in_common(*(model.logits(matrix[:, place]) for model in halves))
        else:
            values[name] = matrix[:, place.start]
            pair = one.curves[place.start], other.curves[place.start]
            curves[name], noise[at] = _agreed(values[name], *pair)
            moved = curves[name].at(values[name])
        influence.append(mean_difference(moved, sample.weights))
    auc, by_curves = area_under_roc(is_high, logits), np.array(influence)
    held, shuffled = dealt == 1, by_curves
    by_trees = trees.logits(matrix[held])
    of_trees, of_curves = (_losses(own, decided[held]).sum() for own in (by_trees, logits[held]))
    if of_trees < _TREES_LOSS * of_curves:
        shuffled = _shuffled_influence(trees, matrix[held], decided[held], inputs.places.values())
        auc = max(auc, area_under_roc(is_high[held], by_trees))
    return _Fit(sample, curves, values, noise, by_curves, shuffled, auc)


def _losses(logits: Doubles, decided: Array) -> Doubles:
    if decided.dtype != bool:
        return np.asarray(np.square(logits - decided))
    return np.asarray(np.logaddexp(0, np.where(decided, -logits, logits)))


def _shuffled_influence(
    trees: Trees | VectorTrees, matrix: Doubles, decided: Array, places: Iterable[slice]
) -> Doubles:
    """How far the trees move when a row takes another's value of each feature.

    Trees also follow noise, so a move counts only if it makes them worse on these unseen rows.
    """
    some = np.random.default_rng(0).permutation(len(matrix))[:_SHUFFLED_ROWS]
    rows, decided, moves = matrix[some], decided[some], []
    before = trees.logits(rows)
    for place in places:
        changed = rows.copy()
        changed[:, place] = np.roll(rows[:, place], 1, axis=0)
        after = trees.logits(changed)
        harm = _losses(after, decided) - _losses(before, decided)
        is_real = harm.sum() > _LEAST_HARM * np.linalg.norm(harm)
        moves.append(np.abs(after - before).mean() if is_real else 0)
    return np.array(moves, float)


def _in_common(ones: Doubles, others: Doubles) -> Doubles:
    """Their mean, scaled so that its variance is their covariance."""
    whole, noise = float(np.var(ones + others)), float(np.var(ones - others))
    return np.asarray((ones + others) / 2 * np.sqrt(max(0, 1 - noise / max(whole, 1e-12))))


def _joined(curves: Sequence[Curve], shares: Doubles, values: Doubles) -> Curve | None:
    """One curve, whose steps are as large as those of the classes' curves are on average."""
    if len(curves) == 1:
        return curves[0]
    moved = np.array([curve.at(values) for curve in curves])
    if (knots := curves[0].knots) is not None:
        steps = shares @ np.abs(np.diff([curve.at(knots) for curve in curves]))
        curve, is_present = Curve(knots, np.r_[0, np.cumsum(steps)]), ~np.isnan(values)
        if is_present.all() or not is_present.any():
            return curve
        gaps = moved[:, ~is_present].mean(axis=1) - moved[:, is_present].mean(axis=1)
        return curve._replace(missing=curve.at(values[is_present]).mean() + shares @ np.abs(gaps))
    roots = np.sqrt(shares)
    variances, axes = np.linalg.eigh(np.cov(roots[:, None] * moved))
    if variances[-1] < _ON_ONE_LINE * variances.sum():
        return None
    effects = np.array([curve.effects for curve in curves])
    return Curve(None, roots * axes[:, -1] @ effects)


def _knots(known: Doubles) -> Doubles:
    """At even shares of the rows, where a common value such as 0 cannot take many of them."""
    values, counts = np.unique(known, return_counts=True)
    below = np.cumsum(np.minimum(counts, 1 + len(known) / 200))
    return np.asarray(values[below.searchsorted(np.r_[0, _KNOT_SHARES, 1] * below[-1])])


def _agreed(values: Doubles, one: Curve, other: Curve) -> tuple[Curve, float]:
    """Their mean, shrunk by the share of it that is noise, and the size of that noise."""
    ones, others = one.at(values), other.at(values)
    whole, noise = float(np.var(ones + others)), float(np.var(ones - others))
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

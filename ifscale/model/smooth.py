"""A penalised regression that learns from the rows how hard to penalise."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from ifscale.model.links import Link
from ifscale.runtime.arrays import Array, Doubles, Longs

FREE = -1  # the block of the terms that are hardly shrunk
LEAST_SLOPE = 0.01  # of the link, where levels' effects are taken as straight
_ROUNDS, _STEPS, _STEPS_WITHIN = 12, 8, 3
_PENALTIES = 0.003, 1e5
_TAIL = 0.005
_GRAM_ROWS = 1_024  # at a time, so that they stay in the cache
_SETTLED = 0.05  # a step that lowers the loss by less


class Problem(NamedTuple):
    """The target is a truth, a share, or an amount in standard deviations."""

    design: Doubles  # whose last term is the intercept
    target: Doubles
    weights: Doubles
    link: Link

    def of_rows(self, rows: Array) -> "Problem":
        return Problem(self.design[rows], self.target[rows], self.weights[rows], self.link)

    def left(self, coefficients: Doubles) -> Doubles:
        return self.target - self.link.mean(self.design @ coefficients)


class Smooth(NamedTuple):
    coefficients: Doubles
    penalties: Doubles
    noise: float  # the variance that remains of an amount, or else 1
    covariance: Doubles


def tamed(amounts: Doubles) -> Doubles:
    """So that a few wild amounts do not pull the others' along."""
    low, high = np.quantile(amounts, [_TAIL, 1 - _TAIL])
    return amounts.clip(2 * low - high, 2 * high - low) if low < high else amounts


def fit_smooth(problem: Problem, blocks: Longs) -> Smooth:
    """The terms of a block share a penalty, found by MacKay's rule for the marginal likelihood."""
    is_tuned, numbers = blocks != FREE, np.unique(blocks[blocks != FREE], return_inverse=True)[1]
    penalties = np.where(is_tuned, 10.0, 1.0)
    penalties[-1] = 0.01
    fit = Smooth(np.zeros(len(blocks)), penalties, 1.0, np.empty(0))
    for _ in range(_ROUNDS):
        coefficients, factor, _ = _step(problem, fit)
        covariance = linalg.cho_solve(factor, np.eye(len(blocks)), check_finite=False)
        learned = 1 - penalties * covariance.diagonal()
        sizes = np.bincount(numbers, np.square(coefficients[is_tuned]))
        best = np.bincount(numbers, learned[is_tuned]) / np.maximum(sizes, 1e-12)
        penalties[is_tuned] = best.clip(*_PENALTIES)[numbers]
        noise = 1.0
        if not problem.link.is_logistic:
            index = problem.design @ coefficients
            spreads = np.maximum(problem.link.slope(index), LEAST_SLOPE)
            squares = problem.weights @ (np.square(problem.left(coefficients)) / spreads)
            noise = max(1e-6, float(squares / np.maximum(1, problem.weights.sum() - learned.sum())))
        fit = Smooth(coefficients, penalties, noise, covariance)
    return fit


def refit(problem: Problem, fit: Smooth) -> Doubles:
    """The coefficients for other rows, under the same penalties."""
    for _ in range(1 if problem.link.is_straight else _STEPS):
        coefficients, _, gain = _step(problem, fit)
        fit = fit._replace(coefficients=coefficients)
        if gain < _SETTLED:
            break
    return fit.coefficients


def within_levels(problem: Problem, fit: Smooth, levels: Longs) -> Doubles:
    """The coefficients as they would be if each level had an effect of its own."""
    design, target, weights, link = problem
    found, weights = fit.coefficients.copy(), weights / fit.noise
    for _ in range(1 if link.is_straight else _STEPS_WITHIN):
        index = design @ found
        masses = weights * np.maximum(link.slope(index), LEAST_SLOPE)
        centred = less_means(design, levels, masses)
        hessian = _gram(centred, masses)
        hessian += np.diag(fit.penalties + 1e-11 * hessian.diagonal())
        gradient = centred.T @ (weights * (target - link.mean(index)))
        step = linalg.solve(
            hessian, gradient - fit.penalties * (found - fit.coefficients), assume_a="pos"
        )
        step[-1] -= masses @ (design @ step) / max(masses.sum(), 1e-300)
        found += step
    return found


def less_means(values: Doubles, levels: Longs, weights: Doubles) -> Doubles:
    """Of one column, or of each of a matrix's."""
    shares = weights / np.maximum(np.bincount(levels, weights), 1e-300)[levels]
    averaging = sparse.csc_array((shares, levels, np.arange(len(levels) + 1)))
    return np.asarray(values - (averaging @ values).take(levels, axis=0))


def _gram(design: Doubles, weights: Doubles) -> Doubles:
    total, roots = np.zeros((design.shape[1],) * 2), np.sqrt(weights)[:, None]
    for start in range(0, len(design), _GRAM_ROWS):
        scaled = design[start : start + _GRAM_ROWS] * roots[start : start + _GRAM_ROWS]
        total += scaled.T @ scaled
    return total


def _step(problem: Problem, fit: Smooth) -> tuple[Doubles, tuple[Doubles, bool], float]:
    """One of Newton's. Also gives the Hessian's factor, and how far the loss fell."""
    design, target, weights, link = problem
    start, weights, index = fit.coefficients, weights / fit.noise, design @ fit.coefficients
    hessian = _gram(design, weights * link.slope(index))
    hessian += np.diag(fit.penalties + 1e-11 * hessian.diagonal())
    factor = linalg.cho_factor(hessian, check_finite=False)
    gradient = design.T @ (weights * (target - link.mean(index))) - fit.penalties * start
    step = linalg.cho_solve(factor, gradient, check_finite=False)
    moved = design @ step

    def loss(part: float) -> float:
        now = index + part * moved
        penalty = fit.penalties @ (start + part * step) ** 2 / 2
        return float(weights @ (link.cost(now) - target * now) + penalty)

    before, part = loss(0), 1.0
    while (after := loss(part)) > before and part > 1e-3:
        part /= 2
    return start + part * step, factor, before - after

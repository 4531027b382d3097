"""Fits the two learners to a matrix of amounts and category numbers.

`sizes` tells the kind of each column of the matrix, as in `Inputs`.
A target is boolean, or else an amount.
"""

from collections.abc import Callable
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from scipy import sparse, special
from scipy.sparse.linalg import LinearOperator, cg

from ifscale.model.boosting import MOST_CATEGORIES, Forest, Growth
from ifscale.model.links import LOGISTIC, STRAIGHT, Link
from ifscale.model.lookups import ranks
from ifscale.model.predictors import Additive, Curve, Trees, recoded
from ifscale.model.vectors import (
    Projection,
    VectorTrees,
    centred,
    narrowed,
    slope_size,
    vector_columns,
)
from ifscale.runtime.arrays import Array, Doubles, Longs

_KNOT_SHARES = special.ndtr(np.linspace(-3, 3, 24))  # dense in the tails, where rules cut
_FEWEST_IN_CATEGORY = 5
_MANY_AMOUNTS, _CURVES_AMONG_MANY, _TRIED_AMONG_WEAK, _BANDS = 64, 32, 256, 8
_TERMS_OF_AN_AMOUNT = 6  # in a row at most: two knots, three shapes and being missing
# A split takes about as long in a small table as in a large one, and has less to find.
_SMALL_TABLE = 5_000
_MOST_STEPS, _MOST_ROUNDS, _SETTLED = 30, 500, 5e-4
_USUAL_TREES, _QUICK_TREES = Growth(0.1, 31, 20), Growth(0.13, 14, 8)


def _by_rows(known: Doubles) -> Doubles:
    return np.asarray(known[(np.r_[0, _KNOT_SHARES, 1] * (len(known) - 1)).astype(np.intp)])


def fit_additive(
    matrix: Doubles,
    sizes: Longs,
    target: Array,
    choose_knots: Callable[[Doubles], Doubles] = _by_rows,
) -> Additive:
    """`choose_knots` picks, of a column's sorted values, those where its curve may bend."""
    factors, is_weak = np.ones(len(sizes)), _weak_amounts(matrix, sizes, target)
    if is_weak.any():  # they are read as one more vector, in standard deviations
        sizes = np.where(is_weak, min(0, sizes.min()) - 1, sizes)
        spreads = centred(matrix[:, is_weak])[0].std(axis=0)
        factors[is_weak] = 1 / np.where(spreads > 0, spreads, 1)
    is_binary, is_plain = target.dtype == bool, sizes >= 0
    if not is_plain.all():  # a vector's slopes are as free as what the other columns leave allows
        plain = matrix[:, is_plain]
        known = fit_additive(plain, sizes[is_plain], target, choose_knots).logits(plain)
        left = target - (special.expit(known) if is_binary else known)
        for own in vector_columns(sizes):
            coordinates = centred(matrix[:, own])[0] * factors[own]
            # Weak amounts are alike, so some of them tell how free all should be.
            some = coordinates[:, :: 1 + is_weak[own].sum() // _TRIED_AMONG_WEAK]
            factors[own] *= slope_size(some, left, in_log_odds=is_binary)
    bases, terms, stops = _design(matrix, sizes, factors, choose_knots)
    *parts, intercept = np.split(_ridge(terms, target, LOGISTIC if is_binary else STRAIGHT), stops)
    curves = [basis.curve(own) for basis, own in zip(bases, parts, strict=True)]
    return Additive(curves, float(intercept[0]))


def _ridge(terms: Any, target: Array, link: Link) -> Doubles:
    """The weights and then the intercept, by Newton's steps.

    Importing scikit-learn for this would take longer than a small audit's fits do.
    """
    size, turned = terms.shape[1] + 1, terms.T
    penalties, found = np.r_[np.ones(size - 1), 1e-6], np.zeros(size)

    def index_of(weights: Doubles) -> Doubles:
        return np.asarray(terms @ weights[:-1] + weights[-1])

    def summed(rows: Doubles) -> Doubles:
        return np.append(turned @ rows, rows.sum())

    def curved(slopes: Doubles, weights: Doubles) -> Doubles:
        return np.asarray(summed(slopes * index_of(weights)) + penalties * weights)

    def loss(index: Doubles, weights: Doubles) -> float:
        return float(np.sum(link.cost(index) - target * index) + penalties @ weights**2 / 2)

    index = np.zeros(len(target))
    for _ in range(_MOST_STEPS):
        hessian = LinearOperator((size, size), partial(curved, link.slope(index)), dtype=float)
        gradient = summed(target - link.mean(index)) - penalties * found
        step, _ = cg(
            hessian, gradient, rtol=0.1 if link.is_logistic else 1e-5, maxiter=_MOST_ROUNDS
        )
        moved, before, part = index_of(step), loss(index, found), 1.0
        while (after := loss(index + part * moved, found + part * step)) > before and part > 1e-3:
            part /= 2
        index, found = index + part * moved, found + part * step
        if not link.is_logistic or before - after < _SETTLED * (1 + after):
            break
    return found


def _weak_amounts(matrix: Doubles, sizes: Longs, target: Array) -> Array:
    """Of very many amounts, all but those whose bands differ most in the target."""
    amounts, is_weak = np.flatnonzero(sizes == 0), np.zeros(len(sizes), bool)
    if len(amounts) <= _MANY_AMOUNTS:
        return is_weak
    left, cuts = target - target.mean(), np.arange(1, _BANDS) * len(matrix) // _BANDS

    def strength(values: Doubles) -> float:
        bands = np.where(np.isnan(values), _BANDS, ranks(np.sort(values)[cuts], values))
        return float(np.sum(np.bincount(bands, left) ** 2 / np.maximum(np.bincount(bands), 1)))

    order = np.argsort([-strength(matrix[:, at]) for at in amounts], kind="stable")
    is_weak[amounts[order[_CURVES_AMONG_MANY:]]] = True
    return is_weak


def _design(
    matrix: Doubles, sizes: Longs, factors: Doubles, choose_knots: Callable[[Doubles], Doubles]
) -> tuple[list["_CategoryBasis | _AmountBasis | _SlopeBasis"], Any, list[int]]:
    """Each column's basis, the terms of all side by side, and where each one's stop.

    The terms take most of a fit's memory. In one block, it goes back to the system when freed.
    """
    most = len(matrix) * int(np.where(sizes, 1, _TERMS_OF_AN_AMOUNT).sum())
    numbers, rows = np.empty(most), np.empty(most, np.int32)
    bases, starts, stops = [], [0], []
    for values, size, factor in zip(matrix.T, sizes, factors, strict=True):
        basis: _CategoryBasis | _AmountBasis | _SlopeBasis
        if size < 0:
            basis = _SlopeBasis(values, factor)
        else:
            basis = _CategoryBasis(values, size) if size else _AmountBasis(values, choose_knots)
        own = slice(starts[-1], starts[-1] + basis.terms.nnz)
        numbers[own], rows[own] = basis.terms.data, basis.terms.indices
        starts += (own.start + basis.terms.indptr[1:]).tolist()
        del basis.terms
        bases.append(basis)
        stops.append(len(starts) - 1)
    parts = numbers[: starts[-1]], rows[: starts[-1]], np.array(starts, np.int32)
    return bases, sparse.csc_array(parts, (len(matrix), stops[-1])).tocsr(), stops


class _CategoryBasis:
    def __init__(self, values: Doubles, size: int) -> None:
        self._size = size
        self._seen, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        # The trees would read a row's own decision in the effect of a category that few share.
        has_effect = counts[places] >= (_FEWEST_IN_CATEGORY if size > MOST_CATEGORIES else 1)
        cells = np.array([np.arange(len(places)), places], np.int32)
        self.terms = sparse.csc_array((has_effect * 1.0, tuple(cells)))

    def curve(self, weights: Doubles) -> Curve:
        effects = np.zeros(self._size)
        effects[self._seen.astype(np.intp)] = weights
        return Curve(None, effects)


class _SlopeBasis:
    """A straight line, which runs on far beyond the values that were seen."""

    def __init__(self, values: Doubles, factor: float) -> None:
        values, self._centre = centred(values)
        self._ends = np.array([-8, 8]) * (np.abs(values).max() + abs(self._centre) or 1)
        self._factor = factor
        self.terms = sparse.csc_array(factor * values[:, None])

    def curve(self, weights: Doubles) -> Curve:
        return Curve(self._centre + self._ends, weights[0] * self._factor * self._ends)


class _AmountBasis:
    """A free value at each knot. Three usual shapes come cheaper, so noise bends the curve less."""

    def __init__(self, values: Doubles, choose_knots: Callable[[Doubles], Doubles]) -> None:
        is_present, rows = ~np.isnan(values), np.arange(len(values), dtype=np.int32)
        known = np.sort(values[is_present]) if is_present.any() else np.zeros(1)
        knots = self._knots = np.unique(choose_knots(known))
        places = np.interp(np.where(is_present, values, knots[0]), knots, np.arange(len(knots)))
        below, share = np.divmod(places, 1)
        at = np.r_[below, np.minimum(below + 1, len(knots) - 1)].astype(np.int32)
        hats = sparse.csr_array(
            (np.r_[(1 - share) * is_present, share * is_present], (np.r_[rows, rows], at)),
            (len(rows), len(knots)),
        )
        ranks = np.searchsorted(known, knots) + np.searchsorted(known, knots, "right")
        logs = np.log(knots) if knots[0] > 0 else np.log1p(knots - knots[0])
        scaled = knots / (np.abs(knots).max() or 1)
        shapes = np.column_stack([scaled, logs, special.ndtri(ranks / 2 / len(known))])
        spread = shapes[np.searchsorted(knots, known[:: 1 + len(known) // 1000])]
        self._shapes = (shapes - spread.mean(axis=0)) / np.maximum(spread.std(axis=0), 1e-3)
        extra = np.column_stack([hats @ self._shapes, ~is_present])
        self.terms = sparse.hstack([hats.tocsc(), sparse.csc_array(extra)], format="csc")

    def curve(self, weights: Doubles) -> Curve:
        free, shaped = weights[: len(self._knots)], weights[len(self._knots) : -1]
        return Curve(self._knots, free + self._shapes @ shaped, float(weights[-1]))


def fit_trees(
    matrix: Doubles,
    sizes: Longs,
    target: Array,
    additive: Additive,
    most: int,
    weights: Doubles | None = None,
    *,
    is_quick: bool = False,
) -> Trees | VectorTrees:
    """`is_quick` gives a small table smaller trees, which take longer steps and stop sooner."""
    growth = _QUICK_TREES if is_quick and len(matrix) < _SMALL_TABLE else _USUAL_TREES
    if not (is_kept := sizes >= 0).all():
        projections = [Projection.fit(matrix, own, additive) for own in vector_columns(sizes)]
        matrix = narrowed(matrix, is_kept, projections)
        sizes = np.pad(sizes[is_kept], (0, matrix.shape[1] - is_kept.sum()))
        additive = additive._replace(curves=list(compress(additive.curves, is_kept)))
        trees = _fit_trees(matrix, sizes, target, additive, most, weights, growth)
        return VectorTrees(is_kept, projections, trees)
    return _fit_trees(matrix, sizes, target, additive, most, weights, growth)


def _fit_trees(
    matrix: Doubles,
    sizes: Longs,
    target: Array,
    additive: Additive,
    most: int,
    weights: Doubles | None,
    growth: Growth,
) -> Trees:
    large = [(int(at), additive.curves[at]) for at in np.flatnonzero(sizes > MOST_CATEGORIES)]
    is_category = (sizes > 0) & (sizes <= MOST_CATEGORIES)
    return Trees(
        large, Forest.fit(recoded(matrix, large), is_category, target, weights, growth, most)
    )

"""A light model for adjusting: smooth curves, an offset for each group, and trees if they pay.

There is a fit for each fold of each dealing. A row's prediction is the mean, over the dealings, of
the fit that has not seen it.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ifscale.model.basis import Basis, Places
from ifscale.model.links import Link
from ifscale.model.predictors import Additive, Trees, by_fit
from ifscale.model.smooth import (
    FREE,
    Problem,
    Smooth,
    fit_smooth,
    less_means,
    refit,
    within_levels,
)
from ifscale.runtime.arrays import Array, Doubles, Longs

_MOST_OFFSETS = 100  # smaller groups share one
_FEWEST_FOR_TREES, _PILOT_TREES, _MOST_TREES = 500, 20, 80
_LEAST_GAIN, _LEAST_Z = 0.005, 2.5  # in held-out variance, for trees to be worth their time
_LEAST_FOR_LINK = 4  # rows' worth of the squared error, that a second link must remove


class Lesson(NamedTuple):
    """The rows that a model learns from."""

    places: Places
    design: Doubles
    members: Any  # sparse [row, group]
    weights: Doubles
    fits: Longs  # [dealing, row]: the fit that must not see it
    folds: int
    levels: Longs | None = None  # of a code, within which rows will be compared

    def of_rows(self, rows: Longs, members: Any, weights: Doubles) -> "Lesson":
        parts = self.places.of_rows(rows), self.design[rows], members
        levels = None if self.levels is None else self.levels[rows]
        return Lesson(*parts, weights, self.fits[:, rows], self.folds, levels)


def everyone(rows: int) -> Any:
    return sparse.csr_array(
        (np.ones(rows), np.zeros(rows, np.int32), np.arange(rows + 1)), (rows, 1)
    )


class Prediction(NamedTuple):
    terms: Doubles  # [column, row], in log-odds or standard deviations
    total: Doubles
    rest: Doubles  # what the trees add, after the link
    fits: Longs


class CrossFit(NamedTuple):
    effects: Doubles  # [fit, place]
    offsets: Doubles  # [fit, group], with the intercept
    link: Link
    is_seen: Array  # for each column, by the trees
    trees: list[Trees]  # for each fit, or none
    worth: float = 1.0  # how far to trust them

    def predict(self, basis: Basis, places: Places, fits: Longs) -> Prediction:
        terms, rest = np.zeros(places.at.shape), np.zeros(fits.shape[1])
        for own in fits:
            terms += (dealt := places.terms(self.effects, own))
            if self.trees:
                matrix, _ = self.tree_inputs(basis, places, dealt)
                rest += self.worth * by_fit(
                    lambda at, rows: self.trees[at].logits(rows), matrix, own
                )
        terms /= len(fits)
        return Prediction(terms, terms.sum(axis=0), rest / len(fits), fits)

    def tree_inputs(self, basis: Basis, places: Places, terms: Doubles) -> tuple[Doubles, Longs]:
        matrix, sizes = basis.for_trees(places, self.is_seen)
        return np.vstack([matrix.T, terms[self.is_seen].sum(axis=0)]).T, np.r_[sizes, 0]

    def offset(self, fits: Longs, group: int = 0) -> Doubles:
        return np.asarray(self.offsets[:, group].take(fits).mean(axis=0))

    def own_offset(self, fits: Longs, members: Any) -> Doubles:
        each = members @ self.offsets.T
        return np.asarray(each.take(np.arange(len(each)) * len(self.offsets) + fits).mean(axis=0))


def _closest(problems: Sequence[Problem], fits: Sequence[Smooth]) -> tuple[Problem, Smooth]:
    """The first, unless another link fits better than by chance."""
    pairs = list(zip(problems, fits, strict=True))
    errors = np.array([own.weights @ own.left(fit.coefficients) ** 2 for own, fit in pairs])
    errors[0] *= 1 - _LEAST_FOR_LINK / len(problems[0].target)
    return pairs[int(np.nan_to_num(errors, nan=np.inf).argmin())]


def cross_fit(
    basis: Basis,
    lesson: Lesson,
    target: Doubles,
    each: Callable[..., Iterable[Any]],
    *,
    links: Sequence[Link],
    shrinks: bool,
    is_seen: Array,
) -> tuple[CrossFit, Problem, Smooth]:
    """Also gives the fit to all the rows. Unless it `shrinks`, only the curves' bends are.

    Two models that both shrink a column's effect would leave some of it to pass for a gap.
    """
    terms, groups = lesson.design.shape[1], lesson.members.shape[1]
    sizes = lesson.members.sum(axis=0)
    largest = np.argsort(-sizes, kind="stable")[: _MOST_OFFSETS if groups > 1 else 0]
    design = np.hstack(
        [lesson.design, lesson.members[:, largest].toarray(), np.ones((len(target), 1))]
    )
    columns = basis.column_of_term
    blocks = np.where(
        basis.sizes < 0, 2 * len(basis.sizes) - basis.sizes, 2 * np.arange(len(basis.sizes))
    )
    blocks = np.where(basis.is_main, blocks[columns] + 1 if shrinks else FREE, blocks[columns])
    blocks = np.pad(blocks, (0, len(largest) + 1), constant_values=FREE)
    problems = [Problem(design, target, lesson.weights, link) for link in links]
    problem, whole = _closest(problems, list(each(lambda own: fit_smooth(own, blocks), problems)))
    if not shrinks:
        whole.penalties[:terms][basis.sizes[columns] < 0] /= 10
    count = len(lesson.fits) * lesson.folds
    held = [lesson.fits[fit // lesson.folds] == fit for fit in range(count)]

    # The levels' means will take the place of these, but not of how they differ between folds.
    is_fixed = np.zeros(design.shape[1], bool)
    if lesson.levels is not None and not shrinks:
        firsts, levels = np.unique(lesson.levels, return_index=True, return_inverse=True)[1:]
        is_fixed = np.array([np.array_equal(term, term[firsts][levels]) for term in design.T])

    def learned(fit: int) -> Doubles:
        seen = problem.of_rows(~held[fit])
        own = whole._replace(coefficients=refit(seen, whole))
        if lesson.levels is None:
            return own.coefficients
        own.coefficients[is_fixed] = whole.coefficients[is_fixed]
        return within_levels(seen, own, lesson.levels[~held[fit]])

    found = np.array(list(each(learned, range(count))))
    offsets = np.repeat(found[:, -1:], groups, axis=1)
    offsets[:, largest] += found[:, terms:-1]
    model = CrossFit(basis.effects(found[:, :terms]), offsets, problem.link, is_seen, [])

    def grown(fit: int, most: int) -> tuple[Trees, Doubles]:
        """With the sums that tell what they are worth on the held-out rows."""
        from ifscale.model.learners import fit_trees

        left, seen = problem.left(found[fit]), ~held[fit]
        if lesson.levels is not None:
            left = less_means(left, lesson.levels, lesson.weights)
        own = lesson.places.terms(model.effects, np.full(len(target), fit))
        matrix, kinds = model.tree_inputs(basis, lesson.places, own)
        weights = lesson.weights[seen] if np.ptp(lesson.weights) else None
        trees = fit_trees(matrix[seen], kinds, left[seen], Additive([], 0), most, weights)
        assert isinstance(trees, Trees)
        added, left, weights = trees.logits(matrix[~seen]), left[~seen], lesson.weights[~seen]
        products = weights * added * left
        return trees, np.array(
            [products.sum(), products @ products, weights @ added**2, weights @ left**2]
        )

    if min(np.count_nonzero(~own) for own in held) < _FEWEST_FOR_TREES or not is_seen.any():
        return model, problem, whole
    ((_, (product, noise, added, left)),) = each(lambda fit: grown(fit, _PILOT_TREES), [0])
    if product > max(_LEAST_Z * np.sqrt(noise), np.sqrt(_LEAST_GAIN * added * left)):
        trees, sums = zip(*each(lambda fit: grown(fit, _MOST_TREES), range(count)), strict=True)
        product, _, added, _ = np.sum(sums, axis=0)
        model = model._replace(trees=list(trees), worth=float(np.clip(product / added, 0, 1.2)))
    return model, problem, whole

"""The terms of a smooth model: a curve for each amount, and an effect for each common category.

Every column has some places, such as its knots, and a model is a value at each place.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from ifscale.model.lookups import interpolated
from ifscale.runtime.arrays import Array, Doubles, Longs, frozen
from ifscale.runtime.jit import kernel

FEW_CATEGORIES = 32  # up to this many, even a rare one has its own effect
_KNOT_SHARES = np.array([0, 0.002, 0.01, 0.03, 0.07, 0.13, 0.21, 0.3, 0.4, 0.5])
_KNOT_SHARES = np.r_[_KNOT_SHARES, 1 - _KNOT_SHARES[-2::-1]]
_MOST_BENDS, _MOST_CATEGORIES, _FEWEST_IN_CATEGORY = 7, 100, 20
_TERMS = 800  # the columns of a wide table share this many
_COMPONENTS = 8  # of the vectors, for the trees


class Places(NamedTuple):
    """Where some rows lie: [column, row]."""

    at: Longs
    beyond: Doubles  # the part of the way to the next place

    def of_rows(self, rows: Longs) -> "Places":
        return Places(self.at.take(rows, axis=1), self.beyond.take(rows, axis=1))

    def terms(self, effects: Doubles, fits: Longs) -> Doubles:
        """[column, row], from effects [fit, place] and the fit that serves each row."""
        terms = np.empty(self.at.shape)
        _fill_terms(*map(frozen, (self.at, self.beyond, effects, fits)), terms)  # type: ignore[call-arg]
        return terms


@kernel
def _fill_terms(at: Longs, beyond: Doubles, effects: Doubles, fits: Longs, terms: Doubles) -> None:
    for column in range(len(at)):
        for row in range(len(fits)):
            own, place = effects[np.uint64(fits[row])], at[column, row]
            here, there = own[np.uint64(place)], own[np.uint64(min(place + 1, len(own) - 1))]
            terms[column, row] = here + beyond[column, row] * (there - here)


class Basis(NamedTuple):
    sizes: Longs  # as in `Inputs`
    knots: list[Doubles]  # or, of a category, the place of each number
    shapes: list[Doubles]  # [place, term]. The last place is that of a missing or rare value.
    mains: list[int]  # how many of a column's first terms are straight lines or categories
    axes: Doubles  # [component, coordinate]

    @classmethod
    def of(cls, matrix: Doubles, sizes: Longs) -> Self:
        share = _TERMS // max(1, int(np.sum(sizes >= 0)))
        basis, some = cls(sizes, [], [], [], np.empty((0, 0))), matrix[:: 1 + len(matrix) // 50]
        for values, size in zip(matrix.T, sizes, strict=True):
            if size > 0:
                knots, shapes, mains = _categories(values, size, share)
            elif size < 0:
                knots, shapes, mains = _slope(values, some[:, sizes == size])
            else:
                knots, shapes, mains = _curve(values, share - 2)
            basis.knots.append(knots)
            basis.shapes.append(shapes)
            basis.mains.append(mains)
        if not (sizes < 0).any():
            return basis
        from sklearn.utils.extmath import randomized_svd

        coordinates = basis.locate(matrix).beyond[sizes < 0].T
        count = min(_COMPONENTS, *coordinates.shape)
        return basis._replace(axes=randomized_svd(coordinates, count, random_state=0)[2])

    @property
    def starts(self) -> Longs:
        """Of each column's places, and where the last one's end."""
        return np.cumsum([0, *map(len, self.shapes)])

    @property
    def column_of_term(self) -> Longs:
        return np.repeat(np.arange(len(self.shapes)), [own.shape[1] for own in self.shapes])

    @property
    def is_main(self) -> Array:
        """For each term."""
        pairs = zip(self.shapes, self.mains, strict=True)
        return np.array(
            [term < mains for own, mains in pairs for term in range(own.shape[1])], bool
        )

    def locate(self, matrix: Doubles) -> Places:
        at, beyond = np.zeros(matrix.T.shape, np.int64), np.zeros(matrix.T.shape)
        for column, (values, knots) in enumerate(zip(matrix.T, self.knots, strict=True)):
            last = len(self.shapes[column]) - 1
            if self.sizes[column] > 0:
                at[column] = knots.take(np.where(np.isnan(values), -1, values).astype(np.intp))
            elif self.sizes[column] < 0:
                beyond[column] = np.nan_to_num((values - knots[0]) / knots[1])
            else:
                place = interpolated(knots, np.arange(float(last)), values, last)
                at[column] = place
                beyond[column] = place - at[column]
        return Places(at + self.starts[:-1, None], beyond)

    def design(self, places: Places) -> Doubles:
        """[row, term]"""
        design, first = np.empty((places.at.shape[1], len(self.column_of_term))), 0
        for shapes, start, at, beyond in zip(self.shapes, self.starts, *places, strict=False):
            steps, stop = np.diff(shapes, axis=0, append=0), first + shapes.shape[1]
            design[:, first:stop] = shapes[at - start] + beyond[:, None] * steps[at - start]
            first = stop
        return design

    def effects(self, coefficients: Doubles) -> Doubles:
        """[fit, place], from [fit, term]."""
        columns = self.column_of_term
        parts = [coefficients[:, columns == at] @ own.T for at, own in enumerate(self.shapes)]
        return np.hstack([np.empty((len(coefficients), 0)), *parts])

    def for_trees(self, places: Places, is_seen: Array) -> tuple[Doubles, Longs]:
        """A matrix of the columns that they see, and its sizes."""
        is_plain = is_seen & (self.sizes >= 0)
        plain = (places.at + places.beyond - self.starts[:-1, None])[is_plain]
        sizes = np.where(self.sizes > 0, np.diff(self.starts), 0)[is_plain]
        # Not through BLAS, whose rounding depends on where a row stands.
        components = np.einsum("ac,cr->ar", self.axes, places.beyond[self.sizes < 0])
        return np.vstack([plain, components]).T, np.pad(sizes, (0, len(components)))


def _categories(values: Doubles, size: int, share: int) -> tuple[Doubles, Doubles, int]:
    counts = np.bincount(values[~np.isnan(values)].astype(np.intp), minlength=size)
    common = np.argsort(-counts, kind="stable")[: np.clip(share, 2, _MOST_CATEGORIES)]
    common = common[counts[common] >= (1 if size <= FEW_CATEGORIES else _FEWEST_IN_CATEGORY)]
    places = np.full(size + 1, float(len(common)))
    places[common] = np.arange(len(common))
    return places, np.eye(len(common) + 1, len(common)), len(common)


def _curve(values: Doubles, bends: int) -> tuple[Doubles, Doubles, int]:
    """A straight line; one in the normal scores, which is near a logarithm; and finer waves."""
    known = np.sort(values[~np.isnan(values)])
    known = known if len(known) else np.zeros(1)
    knots = np.unique(known[(_KNOT_SHARES * (len(known) - 1)).astype(np.intp)])
    ranks = (known.searchsorted(knots) + known.searchsorted(knots, "right")) / 2 / len(known)
    lines = np.column_stack([knots / (np.abs(knots).max() or 1), ndtri(ranks)])
    usual = lines[knots.searchsorted(known[:: 1 + len(known) // 2000])]
    usual -= (centre := usual.mean(axis=0))
    spread = usual.std(axis=0) + 1e-9
    is_skewed = np.mean(usual[:, 0] * usual[:, 1]) < 0.97 * spread.prod()
    waves = np.arange(1, max(0, min(bends, _MOST_BENDS)) + 1)
    shapes = np.hstack([(lines - centre) / spread, np.cos(np.pi * np.outer(ranks, waves)) / waves])
    shapes = np.pad(shapes[:, : len(knots) - 1], ((0, 1), (0, 0)))
    if has_gaps := bool(np.isnan(values).any()):
        shapes = np.hstack([np.eye(len(shapes))[:, -1:], shapes])
    return knots, shapes, has_gaps + 1 + int(is_skewed)


def _slope(values: Doubles, some: Doubles) -> tuple[Doubles, Doubles, int]:
    """A vector's coordinates share a unit, the distance between `some` of the vectors."""
    unit = np.sqrt(np.nansum(np.square(np.diff(some, axis=0))) / len(some)) or 1.0
    centre = np.nansum(values) / max(1, int(np.sum(~np.isnan(values))))
    return np.array([centre, unit]), np.array([[0.0], [1.0]]), 0

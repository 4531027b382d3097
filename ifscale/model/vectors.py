"""How the learners read a vector.

The additive one gives every coordinate a slope, since a decision can rest on a direction in which
the vectors hardly vary. Trees get the sum of those slopes, and the leading principal components.
"""

from typing import NamedTuple

import numpy as np

from ifscale.model.predictors import Additive, Trees
from ifscale.runtime.arrays import Array, Doubles, Longs

_COMPONENTS = 16
_PENALTIES = np.logspace(-6, 2, 17)  # times a coordinate's mean sum of squares


def vector_columns(sizes: Longs) -> list[Longs]:
    """For each vector, the columns of the matrix that hold its coordinates."""
    return [np.flatnonzero(sizes == mark) for mark in np.unique(sizes[sizes < 0])]


def centred(values: Doubles) -> tuple[Doubles, Doubles]:
    """The columns less their means, with 0 for missing, and those means."""
    centre = np.nansum(values, axis=0) / np.maximum(1, (~np.isnan(values)).sum(axis=0))
    return np.nan_to_num(values - centre), centre


def slope_size(coordinates: Doubles, left: Doubles, *, in_log_odds: bool) -> float:
    """A factor for centred coordinates, so that a penalty of 1 best predicts what is `left`."""
    from sklearn.linear_model import RidgeCV

    if not (squares := np.square(coordinates).sum(axis=0).mean()):
        return 1.0
    ridge = RidgeCV(_PENALTIES * squares).fit(coordinates, left)
    # A slope of the log-odds is that of the chance, over the variance that remains.
    return float((ridge.alpha_ * (max(-ridge.best_score_, 1e-3) if in_log_odds else 1)) ** -0.5)


class Projection(NamedTuple):
    """Turns a vector into a few amounts."""

    columns: Longs
    centre: Doubles
    axes: Doubles  # [amount, coordinate]

    @classmethod
    def fit(cls, matrix: Doubles, columns: Longs, additive: Additive) -> "Projection":
        from sklearn.utils.extmath import randomized_svd

        values, centre = centred(matrix[:, columns])
        components = randomized_svd(values, min(_COMPONENTS, *values.shape), random_state=0)[2]
        ends = np.array(
            [(additive.curves[at].knots, additive.curves[at].effects) for at in columns]
        )
        rises = ends[..., 1] - ends[..., 0]
        return cls(columns, centre, np.vstack([rises[:, 1] / rises[:, 0], components]))

    def apply(self, matrix: Doubles) -> Doubles:
        # Not through BLAS, whose rounding depends on where a row stands.
        values = np.ascontiguousarray(matrix[:, self.columns] - self.centre)
        return np.asarray(np.einsum("rc,ac->ra", values, np.ascontiguousarray(self.axes)))


def narrowed(matrix: Doubles, is_kept: Array, projections: list[Projection]) -> Doubles:
    return np.hstack([matrix[:, is_kept], *(own.apply(matrix) for own in projections)])


class VectorTrees(NamedTuple):
    """Trees of a matrix whose vectors are projected first."""

    is_kept: Array
    projections: list[Projection]
    trees: Trees

    def logits(self, matrix: Doubles) -> Doubles:
        return self.trees.logits(narrowed(matrix, self.is_kept, self.projections))

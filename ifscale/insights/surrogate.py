"""What a model that never sees the group leaves unexplained in each decision."""

import numpy as np

from ifscale.insights.model.folds import obstacle, predict
from ifscale.insights.model.inputs import Inputs
from ifscale.runtime.arrays import Array, Doubles
from ifscale.runtime.progress import Progress
from ifscale.runtime.workers import Workers
from ifscale.table.columns import Column

_MANY_VALUES = 32
_MOST_LONE = 0.2  # the share of rows whose category no other row has
_SIGNIFICANT = 3  # standard errors


def surrogate_obstacle(inputs: Inputs, positive: Array) -> str | None:
    """Why the residuals would not tell a group's treatment from its features."""
    for column, size in zip(inputs.columns, inputs.sizes, strict=True):
        lone = np.count_nonzero(column.levels.counts == 1) / column.rows if size else 0
        if size > _MANY_VALUES and lone > _MOST_LONE:
            return (
                f"{lone:.0%} of the rows have a value of {column.name!r} that no other row has, so "
                "its effect cannot be learned (make it coarser, or leave it out with --exclude)"
            )
    return obstacle(positive)


def residuals(inputs: Inputs, positive: Array, workers: Workers, progress: Progress) -> Doubles:
    """Each decision less its chance, from -2 to 2.

    A model learns only part of the effect of a value that few rows have, such as a postcode. Where
    groups live apart, the rest would pass for unequal treatment. So each row is also judged against
    the others that have its value, and a row with no such others is not judged.
    """
    left = positive - predict(inputs, positive, workers, progress).chances
    is_lone = np.zeros(len(left), bool)
    for column, size in zip(inputs.columns, inputs.sizes, strict=True):
        if (size or _may_be_codes(column)) and len(counts := column.levels.counts) > _MANY_VALUES:
            level_of = column.levels.translator(np.arange(len(counts), dtype=np.int32))
            levels = np.concatenate([level_of(chunk) for chunk in range(len(column.chunks))])
            sums, squares = np.bincount(levels, left), np.bincount(levels, np.square(left))
            # Numbers may be codes too. Then rows that share one have residuals that agree.
            agreement, chance = sums**2 - squares, 2 * squares**2 * (1 - 1 / counts)
            if size or agreement.sum() > _SIGNIFICANT * np.sqrt(chance.sum()):
                left -= (sums[levels] - left) / np.maximum(counts - 1, 1)[levels]
                is_lone |= (counts == 1)[levels] & bool(size)
    return np.clip(left, -2, 2) * ~is_lone


def _may_be_codes(column: Column) -> bool:
    return column.dtype.is_numeric() and all(
        (chunk == chunk.floor()).all() for chunk in column.chunks if chunk.dtype.is_float()
    )

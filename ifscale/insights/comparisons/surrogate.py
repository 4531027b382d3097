"""What a model that never sees the group leaves unexplained in each decision.

A model learns only part of the effect of a code that few rows have, such as a postcode. Where
groups live apart, the rest would pass for unequal treatment. So each row is also judged against
the others that have its code, and a row with no such others is not judged. The same goes for a
vector, whose slopes the model shrinks: what is left of them is taken out by least squares.
"""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from ifscale.model.folds import predict
from ifscale.model.inputs import Inputs
from ifscale.model.sample import NoModelError
from ifscale.runtime.arrays import Array, Doubles, Ints
from ifscale.runtime.blas import serial_blas
from ifscale.runtime.progress import Progress
from ifscale.runtime.workers import Workers
from ifscale.table.columns import Column

_MANY_VALUES = 32
_MOST_LONE = 0.2  # the share of rows whose code no other row has
_LEAST_MASS = 1e-9  # of weights, below which a difference of sums is only rounding
_MOST_TESTED = 300_000
_ROWS_A_NUMBER = 2  # of a vector, at least
# Numbers act as codes if the residuals of rows that share one have this covariance, beyond doubt.
_LEAST_COVARIANCE, _LEAST_STANDARD_ERRORS = 0.002, 3


def residuals(
    inputs: Inputs,
    target: Array,
    unit: float,
    weights: Doubles | None,
    workers: Workers,
    progress: Progress,
) -> Doubles:
    """Each decision less its chance, from -2 to 2; or each amount less the model's, in units."""
    predicted = predict(inputs, target, workers, progress, weights).predicted
    left = (target - predicted.reshape(len(target), -1)[:, 0]) / unit
    if (inputs.sizes < 0).any():
        left = _less_slopes(inputs, left)
    is_lone = np.zeros(len(left), bool)
    for column in list(_codes(inputs, target, left, workers)):
        levels = column.level_of_rows()
        own = _own_rows(levels, inputs.people)
        others = column.levels.counts[levels] - np.bincount(own)[own]
        if (lone := np.mean(others == 0)) > _MOST_LONE:
            raise NoModelError(
                f"{lone:.0%} of the rows have a value of {column.name!r} that no other row has, so "
                "its effect cannot be learned (make it coarser, or leave it out with --exclude)"
            )
        mass = others if weights is None else _of_others(weights, levels, own)
        theirs = _of_others(left if weights is None else left * weights, levels, own)
        is_lone |= mass < _LEAST_MASS
        left -= theirs / np.where(mass < _LEAST_MASS, 1, mass)
    return np.asarray((left.clip(-2, 2) if target.dtype == bool else left) * ~is_lone)


def _less_slopes(inputs: Inputs, left: Doubles) -> Doubles:
    """Each row's residual from a regression of all the others on the coordinates and amounts."""
    is_used, numbers = inputs.sizes <= 0, int(np.sum(inputs.sizes < 0))
    if len(left) < _ROWS_A_NUMBER * numbers:
        raise NoModelError(f"vectors of {numbers:,} numbers need {_ROWS_A_NUMBER * numbers:,} rows")

    def batches() -> Iterator[tuple[Doubles, Doubles]]:
        for chunk, span in enumerate(inputs.spans):
            for rows in inputs.batches(chunk):
                yield inputs.matrix(chunk, rows)[:, is_used], left[span][rows]

    sums, counts = np.sum([(np.nansum(x, 0), np.isfinite(x).sum(0)) for x, _ in batches()], 0)

    def terms(values: Doubles) -> Doubles:
        centred = np.nan_to_num(values - sums / np.maximum(counts, 1))
        return np.column_stack([np.ones(len(values)), centred])

    with serial_blas():
        products = reduce(np.add, (terms(x).T @ np.c_[terms(x), y] for x, y in batches()))
        norms = np.sqrt(np.diag(products)) + 1e-100
        scale = np.outer(norms, norms)
        inverse = np.linalg.pinv(products[:, :-1] / scale, 1e-10, hermitian=True) / scale
        slopes, parts = inverse @ products[:, -1], []
        for values, own in batches():
            design = terms(values)
            leverage = np.sum(design @ inverse * design, axis=1)
            parts.append((own - design @ slopes) / np.maximum(1 - leverage, 0.1))
    return np.concatenate(parts)


def _of_others(values: Doubles, levels: Array, own: Array) -> Doubles:
    return np.asarray(np.bincount(levels, values)[levels] - np.bincount(own, values)[own])


def _own_rows(levels: Array, people: Ints | None) -> Array:
    """A number that the rows of one person with one code share."""
    rows = np.arange(len(levels))
    if people is None:
        return rows
    pairs = np.where(people < 0, ~rows, people.astype(np.int64) << 32 | levels)
    return np.unique(pairs, return_inverse=True)[1]


def _codes(inputs: Inputs, target: Array, left: Doubles, workers: Workers) -> Iterator[Column]:
    """The large categories, and the numbers, coordinates and dates that behave like one."""
    hashes = inputs.hashes(target, workers)
    # Copies of a row agree in everything, which says nothing of one column, unless it is all.
    rows = np.argsort(hashes)
    if inputs.sizes[2:].size or inputs.people is not None:
        rows = rows[np.unique(inputs.evidence(hashes, rows), return_index=True)[1]]
    rows = np.sort(rows[:_MOST_TESTED])
    for column in inputs.columns:
        size = inputs.sizes[inputs.places[column.name]][0]
        if size > _MANY_VALUES or (not size and _agree(column, rows, left[rows])):
            yield column


def _agree(column: Column, rows: Array, left: Doubles) -> bool:
    values = column.take(rows).rank("dense").fill_null(0).to_numpy()
    counts, sums, squares = (np.bincount(values, one) for one in (None, left, np.square(left)))
    covariances = (sums**2 - squares)[counts > 1] / (counts * (counts - 1))[counts > 1]
    if len(covariances) <= _MANY_VALUES:
        return False
    doubt = _LEAST_STANDARD_ERRORS * covariances.std() / np.sqrt(len(covariances))
    return bool(covariances.mean() > max(_LEAST_COVARIANCE, doubt))

"""One column as a fitted similarity knows it: a category, or an amount with a range."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import polars as pl

from ifscale.errors import DataError, about
from ifscale.phrases import counted, quoted
from ifscale.runtime.arrays import Longs
from ifscale.spec.model import Similarity
from ifscale.spec.values import Scalar
from ifscale.table import literals
from ifscale.table.bands import binned
from ifscale.table.columns import Column, is_quantity

LARGEST = 1e300
EXACT_IN_FLOAT = 2**53


@dataclass(frozen=True)
class Category:
    name: str
    weight: float
    values: pl.Series  # ascending, with missing last
    counts: Longs


@dataclass(frozen=True)
class Amount:
    """Its numbers are in the physical unit of `dtype`."""

    name: str
    weight: float
    dtype: pl.DataType
    extent: tuple[Any, Any]
    width: Fraction  # of the range
    written_range: tuple[Scalar, ...]
    middle: Any  # a typical value
    # Whole numbers that span too much for a float to keep the differences within a narrow range.
    far_apart: pl.Series | None


Feature = Category | Amount


def fit_feature(column: Column, similarity: Similarity, sample: Longs) -> Feature:
    name, column = column.name, treated(column, similarity)
    weight, fixed = similarity.weights.get(name, 1.0), similarity.ranges.get(name)
    if name in similarity.bins:
        return fit_category(column, weight)
    if fixed:
        _require_quantity(column, "ranges")
    is_number = similarity.distance == "gower" and name not in similarity.categorical
    if not is_number or not is_quantity(column.dtype) or column.extent is None:
        return fit_category(column, weight)
    low, high = _ends(column, fixed) if fixed else map(Fraction, column.extent)
    is_whole = not column.dtype.is_float()
    widest, span = 2**126 if is_whole else LARGEST, column.extent[1] - column.extent[0]
    if (fixed and high - low > widest) or (is_whole and span > widest):
        raise DataError(f"The range of {name!r} is too wide to compute with. Rescale the column.")
    written = fixed or tuple(literals.written(column, end) for end in column.extent)
    present = column.take(sample).drop_nulls().sort()
    middle = present[len(present) // 2] if len(present) else column.extent[0]
    is_spread = is_whole and span >= EXACT_IN_FLOAT and high - low < span
    far_apart = column.levels.values.drop_nulls() if is_spread else None
    return Amount(name, weight, column.dtype, column.extent, high - low, written, middle, far_apart)


def fit_category(column: Column, weight: float) -> Category:
    return Category(column.name, weight, column.levels.values, column.levels.counts)


def treated(column: Column, similarity: Similarity) -> Column:
    """The numbers of a column's bins, or its positions in an order, or else the column itself."""
    name = column.name
    if column.infinite:
        raise DataError(
            f"The feature {name!r} has {counted(column.infinite, 'infinite value')}. "
            "Make them missing, or leave the column out with --exclude."
        )
    if name in similarity.bins:
        _require_quantity(column, "bins")
        return binned(column, similarity.bins[name], f"bins.{name}")
    return _positions(column, similarity.ordered[name]) if name in similarity.ordered else column


def _require_quantity(column: Column, key: str) -> None:
    if not is_quantity(column.dtype) and column.extent is not None:
        raise about(
            f"{key}.{column.name}",
            f"needs a column of numbers or times, but it holds "
            f"{column.dtype}. Use ordered to rank categories.",
        )


def _ends(column: Column, fixed: Sequence[Scalar]) -> tuple[Fraction, Fraction]:
    key = f"ranges.{column.name}"
    low, high = (literals.physical(column, end, key) for end in fixed)
    if low > high:
        raise about(key, f"must be [low, high], but {fixed[0]} is above {fixed[1]}.")
    return low, high


def _positions(column: Column, order: Sequence[Scalar]) -> Column:
    levels = column.levels
    positions = np.full(len(levels.counts), -1, np.int32)
    for position, level in enumerate(literals.find_levels(column, order, f"ordered.{column.name}")):
        if level is not None:
            positions[level] = position
    unlisted = (positions < 0) & levels.values.is_not_null().to_numpy()
    if unlisted.any():
        raise DataError(
            f"The column {column.name!r} has {counted(int(levels.counts[unlisted].sum()), 'row')} "
            f"with values that ordered.{column.name} does not list: "
            f"{quoted(literals.as_text(levels.values.filter(unlisted)))}. Add them to the list."
        )
    translate = levels.translator(positions)
    chunks = [pl.Series(translate(i)).replace(-1, None) for i in range(len(column.chunks))]
    return Column(column.name, pl.Int64(), [chunk.shrink_dtype() for chunk in chunks])

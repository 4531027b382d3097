"""Moves a column's values to the positions on which their differences are taken."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

import numpy as np
import polars as pl

from ifscale.errors import DataError, about
from ifscale.phrases import counted, quoted
from ifscale.runtime.arrays import Array, Doubles
from ifscale.similarity.units import read_amounts, require_quantity
from ifscale.spec import scales
from ifscale.spec.values import Scalar
from ifscale.table import literals
from ifscale.table.columns import Column


@dataclass(frozen=True)
class Scale:
    """Of numbers or times, which it takes in the physical unit of `dtype`, less `origin`."""

    kind: str  # log, rank or curve
    dtype: pl.DataType
    origin: int
    knots: Doubles
    positions: Doubles

    def at(self, values: Doubles) -> Doubles:
        if self.kind != "log":
            # Between knots alone would NaN stay NaN.
            return np.where(np.isnan(values), np.nan, np.interp(values, self.knots, self.positions))
        values = values * float(literals.physical_unit(self.dtype))
        return np.asarray(np.sign(values) * np.log1p(np.abs(values)))

    def applied(self, column: Column) -> Column:
        if self.kind != "rank":
            read = read_amounts(column, self.dtype, self.origin)
            return _as_column(column, lambda chunk: self.at(read(chunk)))
        values = _level_amounts(column, self.dtype, self.origin)
        by_level = self.at(values)
        # The population's own values keep their ranks even where floats cannot tell them apart.
        if np.array_equal(values[: len(self.knots)], self.knots):
            by_level[: len(self.knots)] = self.positions
        return _as_column(column, column.levels.translator(by_level))

    def spread(self, low: Fraction, high: Fraction) -> Fraction:
        """How far the positions of the values from `low` to `high` lie apart."""
        ends = np.array([float(end - self.origin) for end in (low, high)])
        inside = self.positions[(ends[0] <= self.knots) & (self.knots <= ends[1])]
        return Fraction(np.ptp(np.r_[self.at(ends), inside]))

    @property
    def keeps_range(self) -> bool:
        """Whether the column's least and greatest value give the same range on any table."""
        steps = np.diff(self.positions)
        return self.kind != "rank" and bool((steps >= 0).all() or (steps <= 0).all())


def fit_scale(column: Column, written: str | scales.Curve) -> Scale:
    require_quantity(column, "scale", "For categories, give a table: {value = position, ...}")
    key, dtype, nothing = f"scale.{column.name}", column.dtype, np.empty(0)
    origin = 0 if dtype.is_float() or column.extent is None else column.extent[0]
    if written == "log":
        if dtype.is_temporal() and dtype != pl.Duration:
            raise about(key, f'cannot be "log" for a column of {dtype}. Use "rank" or a curve.')
        return Scale("log", dtype, 0, nothing, nothing)
    if isinstance(written, str):
        counts = column.levels.counts[: column.distinct]
        knots = _level_amounts(column, dtype, origin)[: len(counts)]
        return Scale("rank", dtype, origin, knots, counts.cumsum() - counts / 2)
    values = [literals.physical(column, value, key) - origin for value, _ in written]
    for place, (before, value) in enumerate(pairwise(values)):
        if before >= value:
            raise about(
                key,
                f"must have its values in ascending order, but {written[place + 1][0]} follows "
                f"{written[place][0]}. Each point is [value, position].",
            )
    positions = np.array([position for _, position in written])
    return Scale("curve", dtype, origin, np.array(values, float), positions - positions.min())


def placed(column: Column, positions: Mapping[str, float], unlisted: float) -> Column:
    """Each category's position, from a table. If `unlisted` is NaN, such a value is an error."""
    by_level = _by_level(
        column, list(positions), np.array([*positions.values()]), "scale", unlisted
    )
    return _as_column(column, column.levels.translator(by_level))


def in_order(column: Column, order: Sequence[Scalar]) -> Column:
    """Each category's place in a list."""
    translate = column.levels.translator(_by_level(column, order, np.arange(len(order)), "ordered"))
    chunks = (pl.Series(translate(i), nan_to_null=True) for i in range(len(column.chunks)))
    whole = [chunk.cast(pl.Int64).shrink_dtype() for chunk in chunks]
    return Column(column.name, pl.Int64(), whole, weights=column.weights)


def _by_level(
    column: Column, values: Sequence[Scalar], positions: Array, key: str, default: float = np.nan
) -> Doubles:
    levels, key = column.levels, f"{key}.{column.name}"
    by_level = np.where(levels.values.is_null().to_numpy(), np.nan, default)
    found = literals.find_levels(column, values, key) if column.extent else []
    for position, level in zip(positions, found, strict=False):
        if level is not None:
            by_level[level] = position
    unlisted = np.isnan(by_level) & levels.values.is_not_null().to_numpy()
    if unlisted.any():
        raise DataError(
            f"The column {column.name!r} has {counted(int(levels.counts[unlisted].sum()), 'row')} "
            f"with values that {key} does not list: "
            f"{quoted(literals.as_text(levels.values.filter(unlisted)))}. Add them to the list."
        )
    return np.asarray(by_level + 0.0)  # no -0.0


def _level_amounts(column: Column, dtype: pl.DataType, origin: int) -> Doubles:
    distinct = Column(column.name, column.dtype, [column.levels.values.to_physical()])
    return read_amounts(distinct, dtype, origin)(0)


def _as_column(column: Column, positions: Callable[[int], Doubles]) -> Column:
    whole = column.storage.zeros(column.stored, np.float64, sequential=True)
    pieces = np.split(whole, np.cumsum([len(chunk) for chunk in column.chunks])[:-1])
    for chunk, piece in enumerate(pieces):
        piece[:] = positions(chunk)
    chunks = [pl.Series(piece, nan_to_null=True) for piece in pieces]
    return Column(column.name, pl.Float64(), chunks, weights=column.weights)

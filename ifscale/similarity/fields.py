"""Turns a column into one field of the packed records.

A *shared* field suits the rows of any table. A *tight* one takes fewer bits, and lets more rows
collapse into one point, but suits only the table that its feature was fitted to. A *piece's* field
gives the same distances as the tight one, for any part of that table.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import polars as pl

from ifscale.neighbours.records import CODE, NARROW_CODES, REAL, UNIQUE, WHOLE, WIDE_CODE, Field
from ifscale.runtime.arrays import Array, Doubles, Words
from ifscale.similarity.features import EXACT_IN_FLOAT, LARGEST, Amount, Category, Feature
from ifscale.similarity.known import look_up
from ifscale.similarity.units import mismatch, read_amounts
from ifscale.sources.files.drift import widen
from ifscale.table.columns import Column


class Filler(NamedTuple):
    name: str
    field: Field
    bits: Callable[[int], Words]  # the field's content for each row of a chunk


def shared_field(feature: Feature, column: Column) -> Filler:
    if isinstance(feature, Amount):
        return real_field(feature, column)
    field = _category_field(feature, len(feature.counts))
    # An unseen value matches nothing.
    return Filler(feature.name, field, look_up(feature.values, column, feature.codes, UNIQUE))


def tight_field(feature: Feature, column: Column) -> Filler:
    return _tight_field(feature, column, is_whole=True)


def piece_field(feature: Feature, column: Column) -> Filler:
    return _tight_field(feature, column, is_whole=False)


def _tight_field(feature: Feature, column: Column, *, is_whole: bool) -> Filler:
    if isinstance(feature, Category):
        field = _category_field(feature, int(np.count_nonzero(feature.counts > 1)))
        codes = np.where(feature.counts > 1, feature.codes, np.uint64(UNIQUE))
        if is_whole:
            return Filler(feature.name, field, column.levels.translator(codes))
        return Filler(feature.name, field, look_up(feature.values, column, codes, UNIQUE))
    low, high = feature.extent
    if feature.dtype.is_float() or high - low >= EXACT_IN_FLOAT:
        return real_field(feature, column)
    # A power of two that divides every offset frees bits, and changes no digit of a distance.
    step = _common_power_of_two(column, low) if is_whole else 1
    size, scale = ((high - low) // step + 1).bit_length(), _scale(feature, Fraction(1, step))
    field = Field(WHOLE, size, feature.weight, scale, (feature.middle - low) / step)

    def bits(chunk: int) -> Words:
        offsets = column.offsets(chunk, low).fill_null(field.missing_bits * step)
        words: Words = offsets.cast(pl.UInt64).to_numpy()
        return words if step == 1 else words >> np.uint64(step.bit_length() - 1)

    return Filler(feature.name, field, bits)


def _category_field(feature: Category, most: int) -> Field:
    kind, scale = CODE if most < NARROW_CODES else WIDE_CODE, 2.0 ** math.frexp(feature.weight)[1]
    field = Field(kind, (most + 1).bit_length(), feature.weight, scale, codes=most + 1)
    return field._replace(thin_from=feature.thin_from) if kind == WIDE_CODE else field


def _common_power_of_two(column: Column, low: int) -> int:
    used = 0
    for chunk in range(len(column.chunks)):
        offsets = column.offsets(chunk, low).fill_null(0).cast(pl.Int64)
        used |= int(np.bitwise_or.reduce(offsets.to_numpy()))
        if used % 2:
            break
    return used & -used or 1


def _scale(feature: Amount, stretch: Fraction) -> float:
    """Distance per stretched unit. In a range of no width, any difference is a whole one."""
    width = feature.width * stretch
    return float(min(Fraction(feature.weight) / width, Fraction(LARGEST))) if width else LARGEST


def real_field(feature: Amount, column: Column, *, from_zero: bool = False) -> Filler:
    if feature.far_apart is not None and not from_zero:
        field = Field(REAL, 64, feature.weight, _scale(feature, Fraction(1)))
        by_level = _float_bits(_closed_up(feature, column.levels.values))
        return Filler(feature.name, field, column.levels.translator(by_level))
    # A power of two brings extreme magnitudes near 1 and changes no digit.
    largest, is_float = max(map(abs, feature.extent)), feature.dtype.is_float()
    shift = -math.frexp(largest)[1] if is_float and not 1e-100 < largest < 1e100 else 0
    origin = 0 if is_float or from_zero else feature.extent[0]
    scale = _scale(feature, Fraction(2) ** shift)
    field = Field(REAL, 64, feature.weight, scale, math.ldexp(feature.middle - origin, shift))
    read = read_amounts(column, feature.dtype, origin)
    is_inside = column.dtype == feature.dtype and column.extent == feature.extent

    def bits(chunk: int) -> Words:
        with np.errstate(over="ignore"):
            values = np.ldexp(read(chunk), shift) + 0.0 if shift else read(chunk)
        return _float_bits(values if is_inside else values.clip(-LARGEST, LARGEST))

    return Filler(feature.name, field, bits)


def _closed_up(feature: Amount, values: pl.Series) -> Doubles:
    """Places on a line whose gaps are cut to twice the range, so floats keep small differences."""
    assert feature.far_apart is not None
    if (fitting := widen(values, feature.dtype)) is None:
        raise mismatch(feature.name, feature.dtype, values.dtype)
    known, given = (values.to_physical().cast(pl.Int128) for values in (feature.far_apart, fitting))
    beyond = float(feature.width) + 1
    places = known.diff().cast(pl.Float64).fill_null(0).clip(0, 2 * beyond).to_numpy().cumsum()
    above = np.minimum(known.search_sorted(given.fill_null(0)).to_numpy(), len(known) - 1)
    sides = np.array([above, np.maximum(above, 1) - 1])
    steps = np.array([(given - known.gather(side)).cast(pl.Float64).to_numpy() for side in sides])
    from_each = places[sides] + steps.clip(-beyond, beyond)
    return np.asarray(np.where(abs(steps[0]) <= abs(steps[1]), *from_each))


def _float_bits(values: Array) -> Words:
    return np.where(np.isnan(values), ~np.uint64(0), values.view(np.uint64))

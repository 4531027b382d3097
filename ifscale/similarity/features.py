"""Turns one column into one field of the packed records."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise

import numpy as np
import polars as pl

from ifscale.errors import DataError, SpecError
from ifscale.neighbours.records import CODE, NARROW_CODES, REAL, UNIQUE, WHOLE, WIDE_CODE, Field
from ifscale.phrases import counted, quoted
from ifscale.runtime.arrays import Array, Longs, Words
from ifscale.spec.model import Similarity
from ifscale.spec.values import Scalar
from ifscale.table import literals
from ifscale.table.columns import Column, is_quantity

_EXACT_IN_FLOAT = 2**53
_LARGEST = 1e300


@dataclass(frozen=True)
class Feature:
    name: str
    field: Field
    bits: Callable[[int], Words]  # the field's content for each row of a chunk
    range: tuple[Scalar, ...] | None = None  # of a numeric feature
    is_constant: bool = False


def encode_feature(column: Column, similarity: Similarity, sample: Longs) -> Feature:
    name = column.name
    weight = similarity.weights.get(name, 1.0)
    if column.infinite:
        raise DataError(
            f"The feature {name!r} has {counted(column.infinite, 'infinite value')}. "
            "Make them missing, or leave the column out with --exclude."
        )
    if name in similarity.bins:
        return encode_category(_binned(column, similarity.bins[name]), weight)
    if name in similarity.ordered:
        column = _positions(column, similarity.ordered[name])
    fixed = similarity.ranges.get(name)
    if fixed:
        _require_quantity(column, "ranges")
    is_number = similarity.distance == "gower" and name not in similarity.categorical
    if not is_number or not is_quantity(column.dtype) or column.extent is None:
        return encode_category(column, weight)
    low, high = _ends(column, fixed) if fixed else map(Fraction, column.extent)
    widest = _LARGEST if column.dtype.is_float() else 2**126
    if (fixed and high - low > widest) or (
        not column.dtype.is_float() and column.extent[1] - column.extent[0] > widest
    ):
        raise DataError(f"The range of {name!r} is too wide to compute with. Rescale the column.")
    encode = _encode_real if column.dtype.is_float() else _encode_whole
    feature = encode(column, weight, high - low, column.take(sample).drop_nulls())
    return replace(
        feature, range=fixed or tuple(literals.written(column, v) for v in column.extent)
    )


def encode_category(column: Column, weight: float) -> Feature:
    """Number the values by frequency, so that the tree's cuts set common ones apart."""
    counts = column.levels.counts
    repeated = int(np.count_nonzero(counts > 1))
    codes = np.full(len(counts), UNIQUE, np.uint64)
    codes[np.argsort(-counts, kind="stable")[:repeated]] = np.arange(1, repeated + 1)
    kind = CODE if repeated < NARROW_CODES else WIDE_CODE
    field = Field(
        kind,
        (repeated + 1).bit_length(),
        weight,
        scale=2.0 ** math.frexp(weight)[1],
        codes=repeated + 1,
    )
    return Feature(
        column.name, field, column.levels.translator(codes), is_constant=len(counts) == 1
    )


def _require_quantity(column: Column, key: str) -> None:
    if not is_quantity(column.dtype) and column.extent is not None:
        raise SpecError(
            f"{key}.{column.name} needs a column of numbers or times, but it holds "
            f"{column.dtype}. Use ordered to rank categories."
        )


def _ends(column: Column, fixed: Sequence[Scalar]) -> tuple[Fraction, Fraction]:
    key = f"ranges.{column.name}"
    low, high = (literals.physical(column, end, key) for end in fixed)
    if low > high:
        raise SpecError(f"{key} must be [low, high], but {fixed[0]} is above {fixed[1]}.")
    return low, high


def _binned(column: Column, written: Sequence[Scalar]) -> Column:
    _require_quantity(column, "bins")
    if column.extent is None:
        return column
    key = f"bins.{column.name}"
    edges = [literals.physical(column, edge, key) for edge in written]
    if any(a >= b for a, b in pairwise(edges)):
        raise SpecError(f"The edges in {key} must be ascending, not {quoted(written)}.")
    kind, (low, high) = column.physical_type, column.extent
    inner = [float(e) if kind.is_float() else math.ceil(e) for e in edges if low < e <= high]
    cuts = pl.Series(inner, dtype=kind)

    def bins(chunk: pl.Series) -> pl.Series:
        places = cuts.search_sorted(chunk.cast(kind), side="right")
        return places.set(chunk.is_null(), None).shrink_dtype()

    return Column(column.name, pl.Int64(), [bins(chunk) for chunk in column.chunks])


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


def _scale(weight: float, width: Fraction) -> float:
    """Distance per unit. In a range of no width, any difference is a whole one."""
    return float(min(Fraction(weight) / width, Fraction(_LARGEST))) if width else _LARGEST


def _middle(sample: pl.Series) -> int | float:
    value: int | float = sample.sort()[len(sample) // 2]
    return value


def _encode_whole(column: Column, weight: float, width: Fraction, sample: pl.Series) -> Feature:
    assert column.extent
    low, high = column.extent
    centre = float(_middle(sample) - low) if len(sample) else 0.0
    if high - low < _EXACT_IN_FLOAT:
        # A power of two that divides every offset frees bits, and changes no digit of a distance.
        step = _common_power_of_two(column, sample)
        size = ((high - low) // step + 1).bit_length()
        field = Field(WHOLE, size, weight, _scale(weight, width / step), centre / step)

        def bits(chunk: int) -> Words:
            offsets = column.offsets(chunk, low).fill_null(field.missing_bits * step)
            words: Words = offsets.cast(pl.UInt64).to_numpy()
            return words if step == 1 else words >> np.uint64(step.bit_length() - 1)

        return Feature(column.name, field, bits)
    if width < high - low:
        return _encode_whole_by_gaps(column, weight, width)
    field = Field(REAL, 64, weight, _scale(weight, width), centre)
    return Feature(
        column.name,
        field,
        lambda chunk: _float_bits(column.offsets(chunk, low).cast(pl.Float64).to_numpy()),
    )


def _common_power_of_two(column: Column, sample: pl.Series) -> int:
    assert column.extent
    low, high = column.extent
    if low == high or any((value - low) % 2 for value in sample):
        return 1
    used = 0
    for chunk in range(len(column.chunks)):
        offsets = column.offsets(chunk, low).fill_null(0).cast(pl.Int64)
        used |= int(np.bitwise_or.reduce(offsets.to_numpy()))
    return used & -used


def _encode_whole_by_gaps(column: Column, weight: float, width: Fraction) -> Feature:
    """Close up gaps wider than a fixed range, so that floats keep the small differences."""
    values = column.levels.values.to_physical().cast(pl.Int128)
    gaps = values.diff().cast(pl.Float64).clip(upper_bound=float(width) + 1).to_numpy(writable=True)
    gaps[0] = 0
    field = Field(REAL, 64, weight, _scale(weight, width))
    return Feature(column.name, field, column.levels.translator(_float_bits(np.cumsum(gaps))))


def _encode_real(column: Column, weight: float, width: Fraction, sample: pl.Series) -> Feature:
    assert column.extent
    # A power of two brings extreme magnitudes near 1 and changes no digit.
    largest = max(map(abs, column.extent))
    shift = 0 if 1e-100 < largest < 1e100 else -math.frexp(largest)[1]
    centre = math.ldexp(_middle(sample), shift) if len(sample) else 0.0
    field = Field(REAL, 64, weight, _scale(weight, width * Fraction(2) ** shift), centre)

    def bits(chunk: int) -> Words:
        values = column.chunks[chunk].cast(pl.Float64).to_numpy()
        return _float_bits(np.ldexp(values, shift) + 0.0 if shift else values)

    return Feature(column.name, field, bits)


def _float_bits(values: Array) -> Words:
    return np.where(np.isnan(values), ~np.uint64(0), values.view(np.uint64))

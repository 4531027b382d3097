"""Tolerances and the person: columns that say who can be a neighbour, and add no distance."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import polars as pl

from ifscale.errors import about
from ifscale.neighbours.records import (
    OTHER_PERSON,
    TIE,
    UNIQUE,
    WIDE_CODE,
    WITHIN,
    WITHIN_SHARE,
    Field,
)
from ifscale.runtime.arrays import Longs, Words
from ifscale.similarity.features import LARGEST, Amount, Category, Feature, fit_amount
from ifscale.similarity.fields import Filler, real_field
from ifscale.similarity.known import look_up
from ifscale.similarity.scales import in_order
from ifscale.similarity.units import require_quantity
from ifscale.spec.model import Similarity
from ifscale.spec.scales import SECONDS, split_tolerance
from ifscale.table.columns import Column
from ifscale.table.literals import physical_unit


@dataclass(frozen=True)
class Tolerance:
    amount: Amount  # whose range is the tolerance, unless that is a share
    share: float | None

    @property
    def name(self) -> str:
        return self.amount.name

    def filler(self, column: Column, field_of: Callable[[Feature, Column], Filler]) -> Filler:
        if self.share is None:
            filler, limit = field_of(self.amount, column), WITHIN
            allowance = min(1 / max(filler.field.scale, 1 / LARGEST), LARGEST) * (1 + TIE)
        else:
            filler, limit = real_field(self.amount, column, from_zero=True), WITHIN_SHARE
            allowance = min(self.share * (1 + TIE), 1 - TIE)
        field = filler.field._replace(weight=0.0, scale=1.0, limit=limit, allowance=allowance)
        return filler._replace(field=field)


def in_own_units(column: Column, similarity: Similarity) -> Column:
    order = similarity.ordered.get(column.name)
    return in_order(column, order) if order else column


def fit_tolerance(column: Column, similarity: Similarity, sample: Longs) -> Tolerance | None:
    """None if only equal values are within it."""
    name, column = column.name, in_own_units(column, similarity)
    require_quantity(column, "tolerance", "Use match for categories, or ordered to rank them")
    size, unit = split_tolerance(similarity.tolerance[name])
    if not size or column.extent is None:
        return None
    dtype, key = column.dtype, f"tolerance.{name}"
    is_moment = dtype.is_temporal() and dtype != pl.Duration
    if unit == "%":
        if is_moment or name in similarity.ordered:
            raise about(key, "cannot be a percentage, as the column has no true zero. Give steps.")
        return Tolerance(fit_amount(column, 1.0, Fraction(1), sample), float(size / 100))
    if unit and not dtype.is_temporal():
        raise about(key, f"has a unit of time, but the column holds {dtype}. Give a plain number.")
    if not unit and dtype in (pl.Datetime, pl.Time):
        raise about(key, f'needs a unit for times, as in "{size}d", or h, min or s.')
    seconds = SECONDS[unit] if unit else SECONDS["d"] if dtype == pl.Date else 1
    step = Fraction(1, 10**9) if dtype == pl.Time else physical_unit(dtype)
    return Tolerance(fit_amount(column, 1.0, size * seconds / step, sample), None)


def own_people(person: Category, column: Column) -> Filler:
    """For the population's own queries. A row with no value is a person of its own."""
    of_level = column.levels.translator(person.codes)
    starts = np.cumsum([len(person.counts) + 1, *(chunk.null_count() for chunk in column.chunks)])

    def bits(chunk: int) -> Words:
        codes = of_level(chunk)
        codes[column.chunks[chunk].is_null().to_numpy()] = np.arange(*starts[chunk : chunk + 2])
        return codes

    return _person_filler(person, int(starts[-1]), bits)


def any_people(person: Category, column: Column) -> Filler:
    """For queries from outside, for which a missing or an unseen value bars nobody."""
    present = person.values.head(len(person.values) - person.values.null_count())
    bits = look_up(present, column, person.codes, UNIQUE)
    return _person_filler(person, len(person.codes) + 1, bits)


def blank_people(person: Category, column: Column) -> Filler:
    """Room for the codes that a shard gives to the people in it."""
    return _person_filler(person, 2**31 - 1, lambda at: np.zeros(len(column.chunks[at]), np.uint64))


def _person_filler(person: Category, codes: int, bits: Callable[[int], Words]) -> Filler:
    field = Field(WIDE_CODE, codes.bit_length(), 0.0, 1.0, codes=codes, limit=OTHER_PERSON)
    return Filler(person.name, field, bits)

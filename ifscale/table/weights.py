"""How much each row counts: its weight, and its share in each of some groups."""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import polars as pl

from ifscale.errors import DataError, Problems
from ifscale.phrases import counted, quoted
from ifscale.runtime.arrays import Array, Doubles
from ifscale.spec.model import Spec
from ifscale.table.columns import Column
from ifscale.table.groups import Grouping
from ifscale.table.table import Table

WHOLE = 1 << 60  # a row of full weight, in the fixed point that sums are kept in
_ROUNDING = 0.0201  # by which shares that were written with two decimals can miss 1
_OR_LEAVE_OUT = "or leave them out with --where."


def numbers_in(column: Column) -> Doubles:
    """NaN where it has none."""
    if not column.holds_numbers:
        raise DataError(
            f"The column {column.name!r} holds {column.dtype}, and must hold numbers. If they are "
            "written as text, give --number-columns."
        )
    chunks = (column.logical(chunk).cast(pl.Float64).to_numpy() for chunk in column.chunks)
    return np.asarray(np.concatenate([np.empty(0), *chunks]) + 0.0)  # which makes 0 of -0


def weight_sums(keys: Array, size: int, weights: Doubles | None) -> Array:
    """By key, of weights up to 1, as Python's integers: no order of adding changes a digit."""
    if weights is None:
        return np.asarray(np.bincount(keys, minlength=size).astype(object) * WHOLE)
    fixed, (upper, lower) = (weights * WHOLE).astype(np.int64), np.zeros((2, size), np.int64)
    np.add.at(upper, keys, fixed >> 30)
    np.add.at(lower, keys, fixed & (2**30 - 1))
    return np.asarray(upper.astype(object) * 2**30 + lower.astype(object))


def product(first: Doubles | None, second: Doubles | None) -> Doubles | None:
    """None stands for all ones."""
    return second if first is None else first if second is None else first * second


class Weighing(NamedTuple):
    """What is known of a table's weights and shares. That of its pieces can be merged."""

    faults: Counter[tuple[str, str]]  # rows, by what is wrong and how to mend it
    heaviest: float
    sizes: list[Array]  # for each of `group_shares`, its groups' sums

    @classmethod
    def of(cls, table: Table, spec: Spec) -> "Weighing":
        faults, heaviest, sizes = Counter[tuple[str, str]](), 1.0, []

        def checked(name: str, role: str, most: float, excess: str, mend: str) -> Doubles:
            values = numbers_in(table.columns[name])
            for wrong, how, fix in [
                (np.isnan(values), "missing", f"Fill it in, {_OR_LEAVE_OUT}"),
                (values < 0, "negative", f"A {role} must be at least 0."),
                (values > most, excess, mend),
            ]:
                faults[f"The {role} {name!r} is {how}", fix] = int(np.count_nonzero(wrong))
            return np.nan_to_num(values).clip(0, most)

        if spec.row_weight is not None:
            infinite = 1e300, "infinite", f"Correct it, {_OR_LEAVE_OUT}"
            heaviest = checked(spec.row_weight, "row weight", *infinite).max(initial=0)
        for group, names in spec.group_shares.items():
            shares = [checked(n, "share", 1 + 1e-6, "above 1", "Write 90% as 0.9.") for n in names]
            what = f"The shares of {group!r} ({quoted(names)}) do not add up to 1"
            is_off = np.abs(np.sum(shares, axis=0) - 1) > _ROUNDING
            faults[what, "Name a column for every group, and for the rest."] = is_off.sum()
            everyone = np.zeros(table.rows, np.uint8)
            sizes.append(
                np.hstack([weight_sums(everyone, 1, share.clip(0, 1)) for share in shares])
            )
        return cls(+faults, float(heaviest), sizes)

    @classmethod
    def merged(cls, pieces: Sequence["Weighing"]) -> "Weighing":
        faults, heaviest, sizes = zip(*pieces, strict=True)
        return cls(
            sum(faults, Counter()),
            max(heaviest),
            [np.sum(counts, axis=0) for counts in zip(*sizes, strict=True)],
        )

    def check(self, spec: Spec, problems: Problems) -> None:
        for (fault, fix), rows in self.faults.items():
            problems.add(DataError(f"{fault} in {counted(int(rows), 'row')}. {fix}"))
        if not (self.heaviest or self.faults):
            problems.add(DataError(f"The row weight {spec.row_weight!r} is 0 in every row."))

    def weights(self, table: Table, spec: Spec) -> Doubles | None:
        """As parts of the heaviest, so that equal weights are all exactly 1."""
        name = spec.row_weight
        return None if name is None else numbers_in(table.columns[name]) / self.heaviest

    def groupings(self, table: Table, spec: Spec) -> list[Grouping]:
        return [
            Grouping(
                group,
                list(names),
                np.empty(0, np.uint16),
                [Fraction(size, WHOLE) for size in sizes],
                np.array([numbers_in(table.columns[name]).clip(0, 1) for name in names]),
            )
            for (group, names), sizes in zip(spec.group_shares.items(), self.sizes, strict=True)
        ]

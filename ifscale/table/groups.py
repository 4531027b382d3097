"""Sorts rows into groups, by one column or by an intersection of several."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ifscale.errors import DataError
from ifscale.runtime.arrays import Array, Codes, Doubles, Longs
from ifscale.spec import limits
from ifscale.table.columns import Column
from ifscale.table.literals import as_text

MISSING_LABEL = "(missing)"


@dataclass(frozen=True)
class Grouping:
    name: str
    labels: list[str | None]  # None is the group whose value is missing
    group_of_row: Codes
    sizes: Sequence[int | Fraction]
    shares: Doubles | None = None  # [group, row], in place of `group_of_row`

    def label_of(self, group: int) -> str:
        return f"{self.name}={self.labels[group] or MISSING_LABEL}"

    def holds(self, group: int) -> Array:
        """Which rows are in a group, or more likely in it than not."""
        return np.asarray(
            self.group_of_row == group if self.shares is None else self.shares[group] > 0.5
        )

    def members(self, rows: Longs) -> list["Members"]:
        """Of all the groups in their order: at once, or one by one if rows have shares."""
        if self.shares is None:
            return [
                Members(
                    self.group_of_row.take(rows).astype(np.uint16, copy=False), len(self.labels)
                )
            ]
        return [
            Members.everyone(len(rows))._replace(shares=share.take(rows)) for share in self.shares
        ]


class Members(NamedTuple):
    """Some rows' groups, and how far each row belongs to its own if not wholly."""

    group_of_row: Codes
    groups: int
    shares: Doubles | None = None

    @classmethod
    def everyone(cls, rows: int) -> "Members":
        return cls(np.zeros(rows, np.uint16), 1)


def group_rows(columns: list[Column]) -> Grouping:
    name = "+".join(column.name for column in columns)
    combinations: list[tuple[str | None, ...]] = [()]
    codes = np.zeros(columns[0].rows, np.uint16)
    for column in columns:
        size = len(column.levels.counts)
        _check_size(name, size)
        level_of = column.levels.translator(np.arange(size))
        pieces = np.split(codes, np.cumsum([len(chunk) for chunk in column.chunks[:-1]], dtype=int))
        occurs = np.zeros(len(combinations) * size, bool)
        for chunk, piece in enumerate(pieces):
            occurs[piece.astype(np.int64) * size + level_of(chunk)] = True
        used = np.flatnonzero(occurs)
        _check_size(name, len(used))
        code_of = np.zeros(len(occurs), np.uint16)
        code_of[used] = np.arange(len(used))
        for chunk, piece in enumerate(pieces):
            piece[:] = code_of.take(piece.astype(np.int64) * size + level_of(chunk))
        texts = as_text(column.levels.values).to_list()
        combinations = [(*combinations[key // size], texts[key % size]) for key in used]
    sizes = np.sum([np.bincount(piece, minlength=len(used)) for piece in pieces], axis=0)
    return Grouping(
        name, [_label(combination) for combination in combinations], codes, sizes.tolist()
    )


def _label(values: tuple[str | None, ...]) -> str | None:
    if len(values) == 1:
        return values[0]
    return "+".join(MISSING_LABEL if value is None else value for value in values)


def _check_size(name: str, groups: int) -> None:
    if groups > limits.GROUP_VALUES:
        raise DataError(
            f"The group {name!r} has {groups:,} values, and the limit is "
            f"{limits.GROUP_VALUES:,}. Group by a coarser column, or give --bands."
        )

"""Who the audited rows are, and what was decided for them: all that scoring needs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ifscale.outcomes.base import Expected, Outcome
from ifscale.runtime.arrays import Array, Doubles, Ints, Longs
from ifscale.table.columns import Column
from ifscale.table.groups import Grouping
from ifscale.table.ids import Ids
from ifscale.table.table import Table


@dataclass(frozen=True)
class Chance:
    """The consistency that chance would give, within each `match` block."""

    by_block: list[Doubles]  # for each decision column
    block_of_row: Ints | None  # None if all rows are one block

    def of_rows(self, decision: int, rows: Longs) -> Doubles:
        if self.block_of_row is None:
            return np.full(len(rows), self.by_block[decision][0])
        return self.by_block[decision].take(self.block_of_row.take(rows))


def chance_consistency(match: Sequence[Column], outcomes: Sequence[Outcome]) -> Chance:
    """If decisions were dealt at random, a neighbour would be any other row of the block."""
    if not match:
        return Chance([agreement(outcome.counts(None, 1)) for outcome in outcomes], None)
    blocks: Array = np.zeros(match[0].rows, np.int32)
    for column in match:
        size, levels = len(column.levels.counts), column.level_of_rows()
        if blocks.any():
            levels = np.unique(blocks.astype(np.int64) * size + levels, return_inverse=True)[1]
        blocks = levels.astype(np.int32, copy=False)
    return Chance(
        [agreement(outcome.counts(blocks, blocks.max() + 1)) for outcome in outcomes], blocks
    )


def agreement(counts: Array) -> Doubles:
    """For each block, from its rows in each class."""
    counts = counts.astype(float) if counts.sum() > 2**31 else counts  # the pairs would overflow
    rows = counts.sum(axis=0)
    return np.asarray((counts * (counts - 1)).sum(axis=0) / np.maximum(1, rows * (rows - 1)))


@dataclass(frozen=True)
class People:
    table: Table  # without the features, so that their memory can be freed
    id_columns: tuple[str, ...]
    outcomes: list[Outcome]  # for each decision column
    summands: Array  # [row, summand]
    chance: Chance
    groupings: list[Grouping]
    references: list[tuple[Grouping, int]]  # the groups, and the reference among them
    expected: Sequence[Expected] = ()  # with leads: for each decision column
    weights: Doubles | None = None  # as parts of the heaviest
    heaviest: float = 1.0

    @property
    def rows(self) -> int:
        return self.table.rows

    def expected_at(self, decision: int, rows: Longs) -> Doubles:
        """Empty without leads."""
        return self.expected[decision].chances.take(rows) if self.expected else np.empty(0)

    def weights_at(self, rows: Longs) -> Doubles | None:
        return None if self.weights is None else self.weights.take(rows)

    @property
    def ids(self) -> Ids:
        return Ids(self.table, self.id_columns)

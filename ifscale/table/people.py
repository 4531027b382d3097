"""Who the audited rows are, and what was decided for them: all that scoring needs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ifscale.runtime.arrays import Bytes, Doubles, Longs
from ifscale.table.chance import Chance
from ifscale.table.decisions import Outcomes
from ifscale.table.groups import Grouping
from ifscale.table.ids import Ids
from ifscale.table.table import Table


@dataclass(frozen=True)
class People:
    table: Table  # without the features, so that their memory can be freed
    id_columns: tuple[str, ...]
    outcomes: list[Outcomes]  # for each decision column
    summands: Bytes  # [row, decision column]: 1 if positive
    chance: Chance
    groupings: list[Grouping]
    references: list[tuple[Grouping, int]]  # the groups, and the reference among them
    expected: Sequence[Doubles] = ()  # with leads: for each decision column, of each row

    @property
    def rows(self) -> int:
        return self.table.rows

    def expected_at(self, decision: int, rows: Longs) -> Doubles:
        """Empty without leads."""
        return self.expected[decision].take(rows) if self.expected else np.empty(0)

    @property
    def ids(self) -> Ids:
        return Ids(self.table, self.id_columns)

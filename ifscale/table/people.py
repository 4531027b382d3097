"""Who the audited rows are, and what was decided for them: all that scoring needs."""

from dataclasses import dataclass

from ifscale.runtime.arrays import Bytes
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

    @property
    def rows(self) -> int:
        return self.table.rows

    @property
    def ids(self) -> Ids:
        return Ids(self.table, self.id_columns)

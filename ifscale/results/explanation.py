"""What `Result.explain` returns."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from ifscale.escaping import lines
from ifscale.results.cases import cases_frame


class Explanation:
    def __init__(self, cases: list[dict[str, Any]]) -> None:
        self.cases = cases
        """A record for each row, decision column, similarity and k, as `explain --json` gives."""

    @property
    def neighbours(self) -> pl.DataFrame:
        """A row for each neighbour shown."""
        names = ["id", "decision_column", "similarity", "k", "consistency"]
        cases = cases_frame(self.cases).filter(pl.col("neighbours").list.len() > 0)
        found = pl.col("neighbours").name.prefix_fields("neighbour_")
        return (
            cases.select(*names, "neighbours")
            .explode("neighbours")
            .select(*names, found.struct.unnest())
        )

    def __repr__(self) -> str:
        return lines(*(f"{case_heading(case)}: {case['sentence']}" for case in self.cases))


def case_heading(case: Mapping[str, Any]) -> str:
    return f"{case['id']} under {case['similarity']}, k = {case['k']}"

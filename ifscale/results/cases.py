"""Explained cases: which rows are the worst, cases.parquet, and what `Result.explain` returns."""

from collections.abc import Sequence

import polars as pl

from ifscale.escaping import lines
from ifscale.summary.cases import ExplainedCase, row_name
from ifscale.summary.file import polars_schema

CASES = "cases.parquet"


def worst_first(rows: pl.LazyFrame, count: int, *, has_leads: bool) -> pl.DataFrame:
    """The flagged rows of least consistency, and among equals those with the nearest neighbours.

    With leads, those count too, and the least expected come first.
    """
    order = [*(["expected"] if has_leads else []), "consistency", "kth_distance", "row"]
    is_bad = pl.any_horizontal(["flagged", "lead"] if has_leads else ["flagged"])
    ranked = rows.filter(is_bad).select("id", *order).sort(order, nulls_last=True)
    return ranked.unique("row", keep="first", maintain_order=True).head(count).collect()


def cases_frame(cases: Sequence[ExplainedCase]) -> pl.DataFrame:
    is_whole = all(isinstance(case["id"], int) and abs(case["id"]) < 2**63 for case in cases)
    schema = polars_schema(ExplainedCase, id=pl.Int64 if is_whole else pl.String, k=pl.Int32)
    return pl.DataFrame(cases, schema=schema, strict=False)


class Explanation:
    def __init__(self, cases: list[ExplainedCase]) -> None:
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


def case_heading(case: ExplainedCase) -> str:
    return f"{row_name(case)} under {case['similarity']}, k = {case['k']}"

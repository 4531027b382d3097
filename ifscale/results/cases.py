"""Explained cases: which rows are the worst, and cases.parquet."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

CASES = "cases.parquet"


def worst_first(rows: pl.LazyFrame, count: int) -> pl.DataFrame:
    """The flagged rows of least consistency, and among equals those with the nearest neighbours."""
    order = ["consistency", "kth_distance", "row"]
    flagged = rows.filter("flagged").select("id", *order).sort(order)
    return flagged.unique("row", keep="first", maintain_order=True).head(count).collect()


def cases_frame(cases: Sequence[Mapping[str, Any]]) -> pl.DataFrame:
    is_whole = all(isinstance(case["id"], int) and abs(case["id"]) < 2**63 for case in cases)
    person = {"id": pl.Int64 if is_whole else pl.String, "row": pl.Int64}
    decided = {"positive": pl.Boolean, "decision": pl.String}
    value = {"column": pl.String, "value": pl.String}
    neighbour: dict[str, Any] = {
        **person,
        **dict.fromkeys(["distance", "weight"], pl.Float64),
        **decided,
        "groups": pl.List(pl.Struct(value)),
        "differences": pl.List(pl.Struct({**value, "distance": pl.Float64})),
    }
    schema: dict[str, Any] = {
        **person,
        **dict.fromkeys(["decision_column", "similarity"], pl.String),
        "k": pl.Int32,
        **decided,
        **dict.fromkeys(["consistency", "consistency_min", "consistency_max"], pl.Float64),
        "flagged": pl.Boolean,
        "kth_distance": pl.Float64,
        **dict.fromkeys(["person", "groups"], pl.List(pl.Struct(value))),
        "neighbours": pl.List(pl.Struct(neighbour)),
        "tie": pl.Struct(dict.fromkeys(["rows", "positive", "places", "shown"], pl.Int64)),
        "sentence": pl.String,
    }
    return pl.DataFrame(cases, schema=schema, strict=False)

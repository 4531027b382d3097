"""The sink's tables, and a result as their rows. Names and types here are permanent."""

import datetime as dt
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from ifscale.summary.file import Summary, records_frame
from ifscale.table.literals import as_text

TEXT, INTEGER, FLOAT, BOOLEAN = pl.String(), pl.Int64(), pl.Float64(), pl.Boolean()
TIME = pl.Datetime("us", "UTC")


@dataclass(frozen=True)
class Table:
    name: str
    columns: Mapping[str, pl.DataType]
    optional: frozenset[str] = frozenset()  # the columns that may be null
    key: str | None = None

    def shaped(self, frame: pl.DataFrame, run_id: str) -> pl.DataFrame:
        """In exactly the table's types, since a driver appends bytes without converting them."""
        return frame.with_columns(run_id=pl.lit(run_id)).select(
            pl.col(name).cast(dtype) for name, dtype in self.columns.items()
        )


_CASE = {"run_id": TEXT, "decision_column": TEXT, "similarity": TEXT, "k": INTEGER}
_MEASURES = {
    "delta": FLOAT,
    **dict.fromkeys(["row_count", "scored", "short", "unscored"], INTEGER),
    **dict.fromkeys(["positive_rate", "consistency", "consistency_min", "consistency_max"], FLOAT),
    "chance_consistency": FLOAT,
    **dict.fromkeys(["flag_rate", "flag_rate_positive", "flag_rate_negative"], FLOAT),
    **dict.fromkeys(["licc", "licc_min", "licc_max"], INTEGER),
    **dict.fromkeys(["licc_expected", "pcs", "bcc", "bcc_penalty"], FLOAT),
}

RUNS = Table(
    "ifscale_runs",
    {
        "run_id": TEXT,
        "created": TIME,
        "row_count": INTEGER,
        **dict.fromkeys(["mode", "ifscale_version", "spec", "summary"], TEXT),
    },
    key="run_id",
)
METRICS = Table("ifscale_metrics", {**_CASE, **_MEASURES}, frozenset(_MEASURES))
GROUP_METRICS = Table(
    "ifscale_group_metrics",
    {**_CASE, "group_column": TEXT, "group_value": TEXT, **_MEASURES},
    frozenset(["group_value", *_MEASURES]),
)
FLAGGED_ROWS = Table(
    "ifscale_flagged_rows",
    {
        **_CASE,
        "id": TEXT,
        "row_position": INTEGER,
        "positive": BOOLEAN,
        **dict.fromkeys(["consistency", "consistency_min", "consistency_max"], FLOAT),
        "kth_distance": FLOAT,
        **dict.fromkeys(["neighbours", "tied"], INTEGER),
    },
    frozenset(["consistency_min", "consistency_max"]),
)
TABLES = (RUNS, METRICS, GROUP_METRICS, FLAGGED_ROWS)


def run_row(summary: Summary) -> pl.DataFrame:
    # The files are named only once the sink has taken these rows.
    whole = {key: value for key, value in summary.items() if key != "files"}
    record: dict[str, Any] = {
        "created": dt.datetime.fromisoformat(summary["created"]),
        "row_count": summary["rows"],
        "mode": summary["mode"],
        "ifscale_version": summary["versions"]["ifscale"],
        "spec": json.dumps(summary["spec"]),
        "summary": json.dumps(whole, allow_nan=False),
    }
    return RUNS.shaped(pl.DataFrame([record]), summary["run_id"])


def metric_rows(summary: Summary) -> pl.DataFrame:
    return METRICS.shaped(_flat(records_frame(summary, "metrics")), summary["run_id"])


def group_rows(summary: Summary) -> pl.DataFrame:
    groups = records_frame(summary, "groups")
    named = groups.rename({"column": "group_column", "value": "group_value"})
    return GROUP_METRICS.shaped(_flat(named), summary["run_id"])


def flagged_rows(records: pl.DataFrame, run_id: str) -> pl.DataFrame:
    flagged = records.filter("flagged").rename({"row": "row_position"})
    return FLAGGED_ROWS.shaped(flagged.with_columns(as_text(flagged["id"])), run_id)


def _flat(metrics: pl.DataFrame) -> pl.DataFrame:
    return metrics.rename({"rows": "row_count"}).with_columns(
        pl.col(f"{metric}_bounds").list.get(place, null_on_oob=True).alias(f"{metric}_{end}")
        for metric in ("consistency", "licc")
        for place, end in enumerate(("min", "max"))
    )

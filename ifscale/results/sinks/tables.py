"""The sink's tables, and a result as their rows. Names and types here are permanent.

A sink starts with the tables and columns of version 0.1.0. It gains a later one only when a run
has the setting that fills it, so other runs need no right to alter it.
"""

import datetime as dt
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from types import NoneType
from typing import Any, Self, get_args, get_type_hints

import polars as pl

from ifscale.catalogue import (
    AGAINST,
    AMOUNTS,
    CARRY,
    CLASSES,
    FINDINGS,
    LEADS,
    METRICS,
    REFERENCE,
    Need,
    Use,
    names_for,
)
from ifscale.summary.file import polars_schema, record_type, records_frame
from ifscale.summary.types import Comparison, Figures, Summary
from ifscale.table.literals import as_text

TEXT, INTEGER, FLOAT, BOOLEAN = pl.String(), pl.Int64(), pl.Float64(), pl.Boolean()
TIME = pl.Datetime("us", "UTC")


@dataclass(frozen=True)
class Table:
    name: str
    columns: Mapping[str, pl.DataType]
    optional: frozenset[str] = frozenset()  # the columns that may be null
    key: str | None = None
    rows: Callable[[Summary], pl.DataFrame] | None = None  # None if they are not in the summary
    needs: Need | None = None  # for a later table, the setting that fills it
    later: Mapping[str, Need] = field(default_factory=dict)  # likewise, for each later column
    # A run that has no rows for it needs no right to it.
    is_dispensable: bool = False

    def allows_null(self, name: str) -> bool:
        return name in self.optional or name in self.later

    def shaped(self, frame: pl.DataFrame, run_id: str) -> pl.DataFrame:
        """In exactly the table's types, since a driver appends bytes without converting them."""
        absent = dict.fromkeys(name for name in self.later if name not in frame)
        return frame.with_columns(run_id=pl.lit(run_id), **absent).select(
            pl.col(name).cast(dtype) for name, dtype in self.columns.items()
        )

    def foreseen(self, keys: Mapping[str, Any]) -> Self | None:
        """The part of the table that a run with these settings may fill."""
        if self.needs and not self.needs.is_met(keys):
            return None
        unmet = {name for name, need in self.later.items() if not need.is_met(keys)}
        return replace(
            self, columns={n: kind for n, kind in self.columns.items() if n not in unmet}
        )


def _run_row(summary: Summary) -> pl.DataFrame:
    # The files are named only once the sink has taken these rows.
    whole = {key: value for key, value in summary.items() if key != "files"}
    record = {
        "created": dt.datetime.fromisoformat(summary["created"]),
        "row_count": summary["rows"],
        "mode": summary["mode"],
        "ifscale_version": summary["versions"]["ifscale"],
        "spec": json.dumps(summary["spec"]),
        "summary": json.dumps(whole, allow_nan=False),
    }
    if as_of := summary.get("as_of"):
        record["as_of"] = dt.datetime.fromisoformat(f"{as_of}T00:00Z")
    return pl.DataFrame([record])


def _metric_rows(section: str, summary: Summary) -> pl.DataFrame:
    return (
        records_frame(summary, section)
        .rename(_RENAMED, strict=False)
        .with_columns(
            pl.col(f"{metric}_bounds").list.get(place, null_on_oob=True).alias(f"{metric}_{end}")
            for metric in ("consistency", "licc")
            for place, end in enumerate(("min", "max"))
        )
    )


def _list_rows(section: str, names: Mapping[str, str], summary: Summary) -> pl.DataFrame:
    records = records_frame(summary, section).rename(names, strict=False)
    if "interval" not in records:
        return records
    ends = pl.col("interval").list
    return records.with_columns(interval_low=ends.first(), interval_high=ends.last())


def _verdict_rows(summary: Summary) -> pl.DataFrame:
    # These columns were released as NOT NULL, before any gate did without them.
    blanks = pl.col("similarity").fill_null(""), pl.col("k").fill_null(0)
    return _list_rows("gates", _VERDICT_NAMES, summary).with_columns(blanks)


def _list_table(section: str, needs: Need, **renamed: str) -> Table:
    """One of the summary's lists, with a column for each field. Added fields are later columns."""
    shape, names = record_type(section), _RESERVED | renamed
    columns: dict[str, pl.DataType] = {"run_id": TEXT, "decision_column": TEXT}
    optional, later, hints = set[str](), dict[str, Need](), get_type_hints(shape)
    for key, dtype in polars_schema(shape).items():
        own = _ENDS if key == "interval" else {names.get(key, key): dtype}
        columns |= own
        if NoneType in get_args(hints[key]):
            optional.update(own)
        if key not in shape.__required_keys__:
            later |= dict.fromkeys(own, needs)
    rows, name = partial(_list_rows, section, names), f"ifscale_{section}"
    return Table(name, columns, frozenset(optional), None, rows, needs, later, is_dispensable=True)


def _metric_table(name: str, section: str, **group: pl.DataType) -> Table:
    """The catalogue's other stored metrics are its later columns."""
    stored = (
        metric for metric in names_for(Use.SINK) if _RENAMED.get(metric, metric) not in _MEASURES
    )
    later, types = {metric: METRICS[metric].needs for metric in stored}, polars_schema(Figures)
    columns = {**_CASE, **group, **_MEASURES, **{metric: types[metric] for metric in later}}
    optional = frozenset(["group_value", *_MEASURES])
    return Table(name, columns, optional, rows=partial(_metric_rows, section), later=later)


_RENAMED = {"rows": "row_count", "column": "group_column", "value": "group_value"}
_RESERVED = {
    "rows": "row_count",
    "column": "column_name",
    "value": "column_value",
    "group": "group_name",
}
_OF_GROUP = _RENAMED | {"reference": "reference_value"}
_ENDS: dict[str, pl.DataType] = {"interval_low": FLOAT, "interval_high": FLOAT}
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
        "as_of": TIME,
    },
    later={"as_of": Need(lambda keys: keys.get("as_of"))},
    key="run_id",
    rows=_run_row,
)
RUN_METRICS = _metric_table("ifscale_metrics", "metrics")
GROUP_METRICS = _metric_table(
    "ifscale_group_metrics", "groups", group_column=TEXT, group_value=TEXT
)
CLASS_METRICS = replace(
    _metric_table("ifscale_class_metrics", "classes", decision_class=TEXT), needs=CLASSES
)
_OUTCOME = {"decision_class": TEXT, "amount": FLOAT}
_OF_OUTCOME = {"decision_class": CLASSES, "amount": AMOUNTS}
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
        **_OUTCOME,
        "excess": FLOAT,
    },
    frozenset(["consistency_min", "consistency_max"]),
    later=_OF_OUTCOME | {"excess": AMOUNTS},
)
LEAD_ROWS = Table(
    "ifscale_leads",
    {
        **dict.fromkeys(["run_id", "decision_column", "id"], TEXT),
        "row_position": INTEGER,
        "positive": BOOLEAN,
        "expected": FLOAT,
        **_OUTCOME,
    },
    later=_OF_OUTCOME,
    needs=LEADS,
)
CONCENTRATIONS = _list_table("concentrations", LEADS)
CONTRIBUTIONS = _list_table("contributions", REFERENCE, **_OF_GROUP)
UNITS = _list_table("units", CARRY)
SHIFTS = _list_table("shifts", AGAINST)
FINDING_ROWS = _list_table("findings", FINDINGS, reference="reference_value")
_GAPS = {
    "compared": INTEGER,
    **dict.fromkeys(["gap", "blind_gap", "adjusted_gap", "interval_low", "interval_high"], FLOAT),
    **dict.fromkeys(["own_rate", "reference_rate", "own_distance", "reference_distance"], FLOAT),
    "disparity": BOOLEAN,
}
_ADDED_TO_GAPS = {
    name: dtype
    for name, dtype in polars_schema(Comparison).items()
    if name not in Comparison.__required_keys__
}
COMPARISONS = Table(
    "ifscale_comparisons",
    {
        **_CASE,
        **dict.fromkeys(["group_column", "group_value", "reference_value"], TEXT),
        "row_count": INTEGER,
        **_GAPS,
        **_ADDED_TO_GAPS,
    },
    frozenset(["group_value", "reference_value", *_GAPS]),
    rows=partial(_list_rows, "comparisons", _OF_GROUP),
    needs=REFERENCE,
    later=dict.fromkeys(_ADDED_TO_GAPS, REFERENCE) | {"decision_class": CLASSES},
    is_dispensable=True,
)
_JUDGED = {
    **dict.fromkeys(["other_similarity", "group_name"], TEXT),
    **dict.fromkeys(["metric_value", "interval_low", "interval_high", "baseline_value"], FLOAT),
}
_VERDICT_NAMES = {
    "when": "gate",
    "against": "other_similarity",
    "group": "group_name",
    "value": "metric_value",
}
VERDICTS = Table(
    "ifscale_gate_verdicts",
    {
        **_CASE,
        **dict.fromkeys(["gate", "metric", "severity", "verdict", "reason"], TEXT),
        **_JUDGED,
    },
    frozenset(_JUDGED),
    rows=_verdict_rows,
    needs=Need(lambda keys: keys.get("gate")),
    is_dispensable=True,
)
TABLES: tuple[Table, ...] = (
    *(RUNS, RUN_METRICS, GROUP_METRICS, FLAGGED_ROWS),
    *(LEAD_ROWS, CONCENTRATIONS, COMPARISONS, VERDICTS, CLASS_METRICS),
    *(CONTRIBUTIONS, UNITS, SHIFTS, FINDING_ROWS),
)


def flagged_rows(records: pl.DataFrame, run_id: str) -> pl.DataFrame:
    return _of_people(FLAGGED_ROWS, records.filter("flagged"), run_id)


def lead_rows(records: pl.DataFrame, run_id: str) -> pl.DataFrame:
    """A part has all the records of its rows, which repeat a lead for each similarity and k."""
    leads = records.filter("lead").unique(["decision_column", "row"], maintain_order=True)
    return _of_people(LEAD_ROWS, leads, run_id)


def _of_people(table: Table, records: pl.DataFrame, run_id: str) -> pl.DataFrame:
    # Version 0.1.0 made this column NOT NULL, and neither a class nor an amount is positive.
    positive = pl.col("positive").fill_null(False)
    return table.shaped(
        records.with_columns(as_text(records["id"]), positive, row_position="row"), run_id
    )

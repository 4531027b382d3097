"""Reads and writes summary.json, and gives its lists of records as typed frames."""

import json
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import polars as pl

from ifscale.errors import OutputError
from ifscale.summary.damage import damaged, summary_faults

FORMAT = 1
SUMMARY = "summary.json"
MEASURES = ("consistency", "licc", "pcs", "bcc", "bcc_penalty")  # that runs are compared by

Summary = dict[str, Any]

_METRICS: dict[str, Any] = {
    "decision_column": pl.String,
    "similarity": pl.String,
    "k": pl.Int64,
    "delta": pl.Float64,
    **dict.fromkeys(["rows", "scored", "short", "unscored"], pl.Int64),
    **dict.fromkeys(["positive_rate", "consistency", "chance_consistency"], pl.Float64),
    **dict.fromkeys(["flag_rate", "flag_rate_positive", "flag_rate_negative"], pl.Float64),
    "licc": pl.Int64,
    **dict.fromkeys(["pcs", "bcc", "bcc_penalty", "licc_expected"], pl.Float64),
    "consistency_bounds": pl.List(pl.Float64),
    "licc_bounds": pl.List(pl.Int64),
}

_SCHEMAS: dict[str, dict[str, Any]] = {
    "metrics": _METRICS,
    "groups": {"column": pl.String, "value": pl.String, **_METRICS},
    "comparisons": {
        **dict.fromkeys(
            ["column", "value", "reference", "decision_column", "similarity"], pl.String
        ),
        **dict.fromkeys(["k", "rows", "compared"], pl.Int64),
        **dict.fromkeys(["gap", "blind_gap", "adjusted_gap"], pl.Float64),
        **dict.fromkeys(["own_rate", "reference_rate"], pl.Float64),
        **dict.fromkeys(["own_distance", "reference_distance"], pl.Float64),
        "interval": pl.List(pl.Float64),
        "disparity": pl.Boolean,
    },
    "hot_spots": {
        **dict.fromkeys(["decision_column", "similarity"], pl.String),
        "k": pl.Int64,
        "delta": pl.Float64,
        "segment": pl.String,
        "rows": pl.Int64,
        **dict.fromkeys(["flag_rate", "lift"], pl.Float64),
    },
    "robustness": {
        **dict.fromkeys(["decision_column", "a", "b"], pl.String),
        "k": pl.Int64,
        "delta": pl.Float64,
        "scored": pl.Int64,
        **dict.fromkeys(["sric", "prop_change", "max_change"], pl.Float64),
    },
}


def records_frame(summary: Mapping[str, Any], name: str) -> pl.DataFrame:
    """One of the summary's lists. Its usual columns have their types even if all are null."""
    records, types = summary.get(name, []), _SCHEMAS[name]
    names = dict.fromkeys([*types, *(key for record in records for key in record)])
    names.pop("conditions", None)  # its records have no one shape
    return pl.DataFrame(
        pl.Series(key, [record.get(key) for record in records], types.get(key), strict=False)
        for key in names
    )


def to_json(summary: Mapping[str, Any]) -> str:
    return json.dumps(summary, indent=2, allow_nan=False) + "\n"


def read_summary(file: Path) -> Summary:
    """The summary of an audit, of any format."""
    try:
        return parse_summary(file.read_bytes(), str(file))
    except OSError as error:
        raise OutputError(
            f"Cannot open {file}: {error.strerror}. Name a folder that an audit wrote with --out."
        ) from error


def parse_summary(content: bytes, where: str) -> Summary:
    try:
        summary: Summary = json.loads(content)
    except ValueError as error:
        raise damaged(where, error) from error
    if not _is_ours(summary):
        raise OutputError(f"{where} was not written by ifscale.")
    return summary


def check_format(summary: Summary, where: str) -> Summary:
    if summary["format"] > FORMAT:
        raise OutputError(
            f"{where} has format {summary['format']}, and this ifscale reads up to {FORMAT}. "
            "Upgrade ifscale."
        )
    if fault := next(summary_faults(summary), None):
        raise damaged(f"{where}/{SUMMARY}", fault)
    return summary


def _is_ours(summary: Any) -> bool:
    try:
        # These names decide what a rerun deletes, so none may lead out of the folder.
        names = [PurePosixPath(name) for name in summary["files"]]
        inside = all(name.parts and not {"/", ".."} & set(name.parts) for name in names)
        return inside and isinstance(summary["format"], int) and "ifscale" in summary["versions"]
    except (KeyError, TypeError):
        return False

"""All that it takes to read what earlier releases stored. It goes by fields alone."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ifscale.sources.files.formats import kind_by_name
from ifscale.sources.text.notation import Notation, Notations
from ifscale.spec.model import Reading, Spec
from ifscale.summary.findings import find
from ifscale.summary.types import Summary

Stored = Mapping[str, Any]  # a summary, or a population's manifest


def add_findings(summary: Summary) -> None:
    """0.1.0 had no statuses. Where it saw no disparity, it had not ruled one out."""
    if "findings" in summary:
        return
    for record in summary["comparisons"]:
        record.setdefault("status", "found" if record["disparity"] else "unclear")
        if (gap := record["adjusted_gap"]) is not None:
            record.setdefault("affected", abs(gap) * record["rows"])
    summary["findings"] = find(summary)


def is_literal(summary: Stored) -> bool:
    """0.1.0 guessed nothing from a column's values, and read audited rows on their own."""
    return "left_out" not in summary


def names_all_features(summary: Stored) -> bool:
    """0.1.0 kept only the spec in use, which does not say which features were defaults."""
    return "spec_as_given" not in summary


def converts_columns(summary: Stored) -> bool:
    """The first 0.1.0 applied the options for columns to text files alone."""
    return "missing_values" in summary


def ignored_options(summary: Stored) -> list[str]:
    """Those that it recorded, but did not apply."""
    if converts_columns(summary) or _was_text(summary):
        return []
    options = ("missing", "text_columns", "number_columns")
    return [key for key in options if summary["spec"].get(key)]


def readings(summary: Stored, reading: Reading) -> list[Reading]:
    """The ways in which the audit may have read its input, the likeliest first."""
    reading = replace(
        reading, present_year=int(summary["created"][:4]), is_literal=is_literal(summary)
    )
    if converts_columns(summary) or reading.header_row is not None:
        return [reading]
    return [reading, replace(reading, header_row=1)]  # the first 0.1.0 doubted no header


def notations(manifest: Stored, spec: Spec) -> Notations:
    """Format 1 has no record, so a column that may have been text gets no benefit of the doubt."""
    named = spec.reading.columns_by_key
    parsed = spec.columns if _was_text(manifest) else (*named["number_columns"], *named["recode"])
    return dict.fromkeys(parsed, Notation(parsed=True, units=None))


def _was_text(stored: Stored) -> bool:
    files = (Path(file["path"]) for file in stored["inputs"] if file["kind"] in ("file", "object"))
    return any(kind_by_name(file) not in ("parquet", "arrow") for file in files)

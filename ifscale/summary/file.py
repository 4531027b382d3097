"""Reads and writes summary.json, and gives its lists of records as typed frames."""

import json
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

import msgspec
import polars as pl

from ifscale.catalogue import LEADS, METRICS
from ifscale.errors import OutputError
from ifscale.summary.types import Comparison, Summary, field

FORMAT = 1
SUMMARY = "summary.json"

_POLARS_TYPES = {str: pl.String(), int: pl.Int64(), float: pl.Float64(), bool: pl.Boolean()}
# Every audit writes these, but a stored result may be older than they are.
OF_LEADS = {name for name, metric in METRICS.items() if metric.needs is LEADS}


def polars_schema(record: type, **by_name: Any) -> dict[str, Any]:
    """The type of each field, at any depth, unless `by_name` gives another. None if it varies."""

    def kind(hint: Any) -> Any:
        if is_typeddict(hint):
            return pl.Struct(polars_schema(hint, **by_name))
        if get_origin(hint) in (Union, UnionType):
            return kind(get_args(hint)[0])
        if get_origin(hint) is Literal:
            return pl.String()
        return (
            pl.List(kind(*get_args(hint))) if get_origin(hint) is list else _POLARS_TYPES.get(hint)
        )

    return {name: by_name.get(name, kind(hint)) for name, hint in get_type_hints(record).items()}


def record_type(name: str) -> Any:
    """That of the records in one of the summary's lists."""
    return get_args(get_type_hints(Summary)[name])[0]


def records_frame(summary: Summary, name: str) -> pl.DataFrame:
    """One of the summary's lists. Its columns have their types even if all are null."""
    shape = record_type(name)
    records, types = field(summary, name) or [], polars_schema(shape)
    always = types.keys() if shape is Comparison else shape.__required_keys__ | OF_LEADS
    usual = (key for key in types if key in always)
    names = dict.fromkeys([*usual, *(key for record in records for key in record)])
    names.pop("conditions", None)  # its records have no one shape
    return pl.DataFrame(
        pl.Series(key, [record.get(key) for record in records], types.get(key), strict=False)
        for key in names
    )


def damaged(file: object, fault: object) -> OutputError:
    return OutputError(f"{file} is damaged ({fault}). Restore it, or run the audit again.")


def to_json(summary: Mapping[str, object]) -> str:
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
    try:
        msgspec.convert(summary, Summary)  # its copy would lack a later version's fields
    except msgspec.ValidationError as error:
        raise damaged(f"{where}/{SUMMARY}", error) from error
    if "total" not in summary["timings"]:
        raise damaged(f"{where}/{SUMMARY}", "timings.total is missing")
    return summary


def _is_ours(summary: Any) -> bool:
    try:
        # These names decide what a rerun deletes, so none may lead out of the folder.
        names = [PurePosixPath(name) for name in summary["files"]]
        inside = all(name.parts and not {"/", ".."} & set(name.parts) for name in names)
        return inside and isinstance(summary["format"], int) and "ifscale" in summary["versions"]
    except (KeyError, TypeError):
        return False

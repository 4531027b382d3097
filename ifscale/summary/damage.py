"""Finds what is wrong with a saved result, so that an error can name the file."""

import json
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from ifscale.errors import OutputError

_TYPES: dict[str, Any] = {"object": dict, "array": list, "string": str, "boolean": bool}
_TYPES |= {"integer": int | float, "number": int | float, "null": type(None)}


def damaged(file: object, fault: object) -> OutputError:
    return OutputError(f"{file} is damaged ({fault}). Restore it, or run the audit again.")


@cache
def _schema() -> Any:
    return json.loads(files("ifscale").joinpath("summary.schema.json").read_bytes())


def summary_faults(value: Any, rule: Any = None, path: str = "") -> Iterator[str]:
    """Holds a summary to the required fields and the types of its schema, and to nothing else."""
    rule = _schema() if rule is None else rule
    if not isinstance(rule, Mapping) or (value is None and "]." in path):
        return  # a record's field is null wherever it is undefined
    if "$ref" in rule:
        yield from summary_faults(value, _schema()["$defs"][rule["$ref"].split("/")[-1]], path)
    kinds = [rule["type"]] if isinstance(rule.get("type"), str) else rule.get("type", [])
    if kinds and not any(isinstance(value, _TYPES[kind]) for kind in kinds):
        yield f"{path[1:]} is not of type {' or '.join(kinds)}"
    elif isinstance(value, list):
        if len(value) < rule.get("minItems", 0):
            yield f"{path[1:]} is too short"
        for place, one in enumerate(value):
            yield from summary_faults(one, rule.get("items", True), f"{path}[{place}]")
    elif isinstance(value, dict):
        absent = (key for key in rule.get("required", ()) if key not in value)
        yield from (f"{path}.{key} is missing"[1:] for key in absent)
        for key, one in value.items():
            own = rule.get("properties", {}).get(key, rule.get("additionalProperties", True))
            yield from summary_faults(one, own, f"{path}.{key}")

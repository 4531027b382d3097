"""The content of summary.schema.json, from the summary's types."""

import json
from pathlib import Path

import msgspec

from ifscale.summary.types import Summary

FILE = Path(__file__).parents[2] / "ifscale" / "summary.schema.json"


def _laid_out(value, indent="", key="$defs"):
    """A field a line, so that a change to the types is easy to review."""
    if not isinstance(value, dict) or not (key in ("$defs", "properties") or "properties" in value):
        return json.dumps(value)
    inner = indent + "  "
    lines = (f'{inner}"{name}": {_laid_out(one, inner, name)}' for name, one in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def current_schema():
    _, parts = msgspec.json.schema_components([Summary])
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    whole = head | parts.pop("Summary") | {"title": "ifscale summary.json", "$defs": parts}
    return _laid_out(whole) + "\n"

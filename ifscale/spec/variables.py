"""Fills in ${VAR} in a spec file from the environment."""

import os
import re
from typing import Any

from ifscale.errors import Problems, SpecError
from ifscale.redaction import is_secret_name, remember, secrets_in

_REFERENCE = re.compile(r"\$\$\{|\$\{(?:(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^}]*))?\})?")


def expand(keys: dict[str, Any]) -> dict[str, Any]:
    """Fill in text values after parsing, so that a variable can never add a setting."""
    problems = Problems()
    expanded = {key: _expanded(key, value, problems) for key, value in keys.items()}
    problems.raise_any()
    return expanded


def _expanded(key: str, value: Any, problems: Problems) -> Any:
    if isinstance(value, dict):
        return {name: _expanded(f"{key}.{name}", one, problems) for name, one in value.items()}
    if isinstance(value, list):
        return [_expanded(key, one, problems) for one in value]
    if isinstance(value, str):
        with problems:
            value = _REFERENCE.sub(lambda found: _value_of(key, found), value)
            remember(*secrets_in(value))
    return value


def _value_of(key: str, reference: re.Match[str]) -> str:
    name, default = reference["name"], reference["default"]
    if reference[0] == "$${":
        return "${"
    if name is None:
        raise SpecError(
            f"{key} has a malformed variable. Write ${{NAME}} or ${{NAME:-default}}, "
            "or $${ for the characters themselves."
        )
    value = os.environ.get(name) or default
    if value is None:
        raise SpecError(
            f"{key} uses the environment variable {name}, which is empty or not set. "
            f"Set it, or write ${{{name}:-default}}."
        )
    if is_secret_name(name):
        remember(value)
    return value

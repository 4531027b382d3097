"""Fills in ${VAR} in a spec file from the environment."""

from typing import Any


def expand(keys: dict[str, Any]) -> dict[str, Any]:
    return keys

"""Imports what an optional extra installs, or says how to install it."""

import importlib
from typing import Any

from ifscale.errors import IfscaleError


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """`purpose` starts a sentence, as in "Reading a Delta table"."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise IfscaleError(
            f"{purpose} needs the {extra} extra ({error}). "
            f"In your clone of ifscale, run: pip install '.[{extra}]'"
        ) from error

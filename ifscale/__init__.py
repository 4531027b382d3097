"""Exact, reproducible individual-fairness audits of large tables."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ifscale.errors import DataError, IfscaleError, OutputError, ResourceError, SpecError

if TYPE_CHECKING:
    from ifscale.pipeline.auditing import audit
    from ifscale.pipeline.comparing import compare
    from ifscale.pipeline.result import Result, load
    from ifscale.pipeline.scorers import scorer
    from ifscale.pipeline.selection import Neighbours
    from ifscale.results.comparison import Comparison
    from ifscale.results.explanation import Explanation

__version__ = "0.1.0"
__all__ = [
    "Comparison",
    "DataError",
    "Explanation",
    "IfscaleError",
    "Neighbours",
    "OutputError",
    "ResourceError",
    "Result",
    "SpecError",
    "audit",
    "compare",
    "load",
    "scorer",
]

# Imported on first use, so that `ifscale --help` loads neither Polars nor Numba.
_HOMES = {
    "Explanation": "results.explanation",
    "compare": "pipeline.comparing",
    "Comparison": "results.comparison",
    "audit": "pipeline.auditing",
    "Result": "pipeline.result",
    "load": "pipeline.result",
    "Neighbours": "pipeline.selection",
    "scorer": "pipeline.scorers",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ifscale' has no attribute {name!r}")
    return getattr(import_module(f"ifscale.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

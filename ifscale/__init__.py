"""Exact, reproducible individual-fairness audits of large tables."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ifscale.errors import DataError, IfscaleError, OutputError, ResourceError, SpecError

if TYPE_CHECKING:
    from ifscale.api.audit import audit
    from ifscale.api.compare import compare
    from ifscale.api.learn import learn
    from ifscale.api.neighbours import Neighbours
    from ifscale.api.population import Population
    from ifscale.api.result import Result, load
    from ifscale.api.scorer import scorer
    from ifscale.results.cases import Explanation
    from ifscale.results.comparison import Comparison

__version__ = "0.2.0"
__all__ = [
    "Comparison",
    "DataError",
    "Explanation",
    "IfscaleError",
    "Neighbours",
    "OutputError",
    "Population",
    "ResourceError",
    "Result",
    "SpecError",
    "audit",
    "compare",
    "learn",
    "load",
    "scorer",
]

# Imported on first use, so that `ifscale --help` loads neither Polars nor Numba.
_HOMES = {
    "Explanation": "results.cases",
    "compare": "api.compare",
    "Comparison": "results.comparison",
    "audit": "api.audit",
    "learn": "api.learn",
    "Result": "api.result",
    "load": "api.result",
    "Neighbours": "api.neighbours",
    "Population": "api.population",
    "scorer": "api.scorer",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ifscale' has no attribute {name!r}")
    return getattr(import_module(f"ifscale.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

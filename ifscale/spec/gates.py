"""The settings of gates: conditions on a result that fail or warn."""

from dataclasses import dataclass
from typing import Any

from ifscale.spec.values import Check, path


@dataclass(frozen=True)
class Gates:
    baseline: str | None = None
    junit: str | None = None


GATE_KEYS: dict[str, Check[Any]] = {"baseline": path, "junit": path}


def gates_from(keys: dict[str, Any]) -> Gates:
    return Gates(**keys)

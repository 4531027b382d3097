"""The settings that override what ifscale would guess about an input file."""

from dataclasses import dataclass
from typing import Any

from ifscale.spec.values import Check, choice

FORMATS = ("parquet", "arrow", "csv", "jsonl", "xlsx")


@dataclass(frozen=True)
class Reading:
    """None means: guess it, and say what was guessed."""

    input_format: str | None = None


READING_KEYS: dict[str, Check[Any]] = {
    "input_format": choice(*FORMATS),
}

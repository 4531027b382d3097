"""The settings that say which rows to take from a source."""

from dataclasses import dataclass
from typing import Any

from ifscale.spec.values import Check, text


@dataclass(frozen=True)
class Origin:
    where: str | None = None


ORIGIN_KEYS: dict[str, Check[Any]] = {"where": text}

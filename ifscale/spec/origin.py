"""The settings that say which rows to take from a source."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ifscale.errors import SpecError
from ifscale.redaction import is_secret_name, remember
from ifscale.spec.values import Check, Scalar, by_name, scalar, text, wrong


@dataclass(frozen=True)
class Origin:
    table: str | None = None
    query: str | None = None
    where: str | None = None
    param: Mapping[str, Scalar] | None = None

    def __post_init__(self) -> None:
        if self.table and self.query:
            raise SpecError("Give either --table or --query, not both.")


def _filled(key: str, value: object) -> str:
    if not text(key, value).strip():
        raise wrong(key, value, "text that is not empty")
    return str(value)


def _parameters(key: str, value: object) -> dict[str, Scalar]:
    values = by_name(scalar)(key, value)
    remember(*(str(one) for name, one in values.items() if is_secret_name(name)))
    return values


ORIGIN_KEYS: dict[str, Check[Any]] = {
    "table": _filled,
    "query": _filled,
    "where": _filled,
    "param": _parameters,
}

"""Checks of single settings. Each takes the key and the value, and gives its clean form."""

import codecs
import datetime as dt
import math
import numbers
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any, TypeVar

from ifscale.errors import Problems, SpecError, about
from ifscale.escaping import note_as_users
from ifscale.phrases import counted, quoted, suggestion
from ifscale.redaction import is_secret_name, remember
from ifscale.spec import limits

# A value as a user writes it. What it means depends on the column that it is for.
Scalar = bool | int | float | Decimal | str | dt.date | dt.time | dt.timedelta

_LONGEST_SHOWN = 60

T = TypeVar("T")
Check = Callable[[str, Any], T]


def wrong(key: str, value: object, expected: str) -> SpecError:
    # A frame in the wrong place would print people's rows into a log.
    shown = f"a {type(value).__name__}" if "\n" in repr(value) else repr(value)
    return about(key, f"must be {expected}, not {shown}.")


def text(key: str, value: object) -> str:
    if not isinstance(value, str):
        raise wrong(key, value, "text")
    note_as_users(value)
    return value


def path(key: str, value: object) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise wrong(key, value, "a path")
    note_as_users(*str(os.fspath(value)).split("/"))
    return os.path.expanduser(str(os.fspath(value)))  # noqa: PTH111 (it tolerates having no home)


def switch(key: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise wrong(key, value, "true or false")
    return value


def scalar(key: str, value: Any) -> Scalar:
    if getattr(value, "ndim", None) == 0:  # a NumPy scalar, whose times may not fit Python's
        value = str(value) if value.dtype.kind == "M" else value.item()
    if not isinstance(value, Scalar) or (isinstance(value, float) and not math.isfinite(value)):
        raise wrong(key, value, "a finite number, text, a date or a boolean")
    return value


def spelled(value: Scalar) -> str:
    """As a cell of a text file would have it."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def choice(*choices: str) -> Check[str]:
    def check(key: str, value: object) -> str:
        if not isinstance(value, str) or value not in choices:
            if len(repr(value)) > _LONGEST_SHOWN and not isinstance(value, str):
                raise about(key, f"must be one of {quoted(choices)}.")
            raise about(key, f"cannot be {value!r}. {suggestion(str(value), choices)}")
        return value

    return check


def number(low: float = -math.inf, high: float = math.inf) -> Check[float]:
    def check(key: str, value: object) -> float:
        if isinstance(value, bool) or not isinstance(value, numbers.Real | Decimal):
            raise wrong(key, value, "a number")
        plain: Any = float(value) if hasattr(value, "dtype") else value  # or float32 would overflow
        if not -sys.float_info.max <= plain <= sys.float_info.max:
            raise wrong(key, value, "a finite number")
        if not low <= float(value) <= high:
            span = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
            raise wrong(key, value, span)
        return float(value)

    return check


def exact_number(key: str, value: object) -> float:
    """A number that stays whole, and so keeps all its digits, if it was given so."""
    rounded = number()(key, value)
    return int(value) if isinstance(value, numbers.Integral) else rounded


def with_unit(units: Mapping[str, int], examples: str) -> Check[float]:
    """An amount above 0, as a number or as text that may end in a unit."""

    def check(key: str, value: object) -> float:
        parts = re.fullmatch(r"(\d+\.?\d*(?:e-?\d+)?) ?([a-z]*)", str(value).strip().lower())
        if not parts or parts[2] not in units or not float(parts[1]):
            raise wrong(key, value, f"an amount such as {examples}")
        return float(parts[1]) * units[parts[2]]

    return check


def whole(low: int, high: int) -> Check[int]:
    def check(key: str, value: object) -> int:
        integral = isinstance(value, numbers.Integral) and not isinstance(value, bool)
        if integral and low <= (found := int(str(value))) <= high:
            return found
        raise wrong(key, value, f"a whole number from {low:,} to {high:,}")

    return check


def several(
    item: Check[T], *, least: int = 0, most: int | None = None, repeats: bool = False
) -> Check[tuple[T, ...]]:
    """A list, for which a single value may stand."""

    def check(key: str, value: Any) -> tuple[T, ...]:
        value = (
            value.tolist() if getattr(value, "ndim", None) == 0 and item is not scalar else value
        )
        listed = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
        items = [item(key, entry) for entry in (value if listed else [value])]
        if len(items) < least:
            raise about(key, f"needs at least {counted(least, 'value')}.")
        if most is not None and len(items) > most:
            raise about(key, f"has {len(items):,} values, and the limit is {most:,}.")
        if not repeats and len(set(items)) < len(items):
            twice = dict.fromkeys(entry for entry in items if items.count(entry) > 1)
            raise about(key, f"names {quoted(twice)} more than once. Give each once.")
        return tuple(items)

    return check


def by_name(item: Check[T]) -> Check[dict[str, T]]:
    def check(key: str, value: object) -> dict[str, T]:
        if not isinstance(value, Mapping):
            raise wrong(key, value, f"a table of settings by name, as in {key}.NAME = ...")
        checked, problems = {}, Problems()
        for name, entry in value.items():
            with problems:
                checked[text(f"A name in {key}", name)] = item(f"{key}.{name}", entry)
        problems.raise_any()
        return checked

    return check


def table(checks: Mapping[str, Check[Any]]) -> Check[dict[str, Any]]:
    """A table with known keys. A key set to None counts as absent."""

    def check(key: str, value: object) -> dict[str, Any]:
        if not isinstance(value, Mapping):
            raise wrong(key, value, "a table of settings")
        checked, problems = {}, Problems()
        for name, entry in value.items():
            full = f"{key}.{name}" if key else name
            if name not in checks:
                problems.add(SpecError(f"Unknown key {full!r}. {suggestion(str(name), checks)}"))
            elif entry is not None:
                with problems:
                    checked[name] = checks[name](full, entry)
        problems.raise_any()
        return checked

    return check


def weight(key: str, value: object) -> float:
    found = number(0, limits.GREATEST_WEIGHT)(key, value)
    if 0 < found < limits.LEAST_WEIGHT:
        raise wrong(key, value, f"0, or at least {limits.LEAST_WEIGHT:g}")
    return found


def lead_below(key: str, value: object) -> float:
    if not 0 < (below := number()(key, value)) <= 0.5:
        raise wrong(key, value, "above 0 and at most 0.5")
    return below


def day(key: str, value: object) -> str:
    with suppress(ValueError):
        if re.fullmatch(r"\d{4}-\d\d-\d\d", str(value).strip()):
            return dt.date.fromisoformat(str(value).strip()).isoformat()
    raise wrong(key, value, "a date such as 2025-06-30")


def encoding(key: str, value: object) -> str:
    name = text(key, value)
    try:
        "a".encode(name)  # unlike a lookup, this refuses codecs that are not for text
    except (LookupError, ValueError):
        raise wrong(key, value, "an encoding such as utf-8, utf-16 or cp1252") from None
    return codecs.lookup(name).name


def delimiter(key: str, value: object) -> str:
    mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(text(key, value), str(value))
    if len(mark) != 1 or not mark.isascii() or mark.isalnum() or mark in '"\r\n':
        raise wrong(key, value, "one ASCII punctuation mark, or the word tab or space")
    return mark


def _cell(key: str, value: object) -> str:
    return spelled(scalar(key, value))


def markers(key: str, value: object) -> tuple[str, ...] | dict[str, tuple[str, ...]]:
    cells = several(_cell, repeats=True)
    return by_name(cells)(key, value) if isinstance(value, Mapping) else cells(key, value)


def new_values(key: str, value: object) -> dict[str, Scalar]:
    if not isinstance(value, Mapping) or not value:
        raise wrong(key, value, 'a table of new values, as in {"old" = "new"}')
    return {_cell(key, old): "" if new is None else scalar(key, new) for old, new in value.items()}


def filled(key: str, value: object) -> str:
    if not text(key, value).strip():
        raise wrong(key, value, "text that is not empty")
    return str(value)


def parameters(key: str, value: object) -> dict[str, Scalar]:
    values = by_name(scalar)(key, value)
    remember(*(str(entry) for name, entry in values.items() if is_secret_name(name)))
    return values


def read_number(word: str) -> float:
    return int(word) if word.lstrip("+-").isdecimal() else float(word)


_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}
_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}
seconds, size = with_unit(_SECONDS, "90, 10m or 2h"), with_unit(_BYTES, "4GB or 512MiB")

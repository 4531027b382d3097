"""Checks of the keys `scale`, `tolerance` and `within`, as far as they need no column."""

import datetime as dt
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any

from ifscale.spec import limits
from ifscale.spec.values import (
    Scalar,
    choice,
    exact_number,
    number,
    scalar,
    several,
    spelled,
    wrong,
)

Curve = tuple[tuple[Scalar, float], ...]
Scale = str | Curve | Mapping[str, float]
Tolerance = float | str

SECONDS = {"s": 1, "min": 60, "h": 3_600, "d": 86_400}
_TOLERANCE = re.compile(rf"\+?((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{{1,3}})?) ?(%|{'|'.join(SECONDS)})?")
_position = number(-limits.POSITION, limits.POSITION)


def scale(key: str, value: Any) -> Scale:
    if isinstance(value, str):
        return choice("log", "rank")(key, value)
    if isinstance(value, Mapping) and value:
        return {spelled(scalar(key, v)): _position(f"{key}.{v}", at) for v, at in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, Mapping):
        return several(_point, least=2, most=limits.CURVE_POINTS, repeats=True)(key, value)
    raise wrong(key, value, '"log", "rank", [[value, position], ...] or {value = position, ...}')


def _point(key: str, value: Any) -> tuple[Scalar, float]:
    pair = several(scalar, repeats=True)(key, value)
    if len(pair) != 2:
        raise wrong(f"Each point of {key}", value, "[value, position]")
    return pair[0], _position(f"A position in {key}", pair[1])


def tolerance(key: str, value: object) -> Tolerance:
    """A number, or text that ends in its unit."""
    if isinstance(value, dt.timedelta):
        value = f"{Decimal(value // dt.timedelta(microseconds=1)).scaleb(-6):f}s"
    if not isinstance(value, str):
        number(0)(key, value)
        return exact_number(key, value)
    if not (parts := _TOLERANCE.fullmatch(value.strip().lower())):
        raise wrong(key, value, 'at least 0, and written as in 20, "10%" or "30d"')
    if not parts[2]:
        return tolerance(key, int(parts[1]) if parts[1].isdecimal() else float(parts[1]))
    if parts[2] == "%" and float(parts[1]) >= 100:
        raise wrong(key, value, "under 100%, as it is a share of the larger value")
    return parts[1] + parts[2]


def within(key: str, value: object) -> float | str:
    """A gap, or a percentage as text."""
    size, unit = value, None
    if isinstance(value, str):
        parts = _TOLERANCE.fullmatch(value.strip().lower())
        if not parts or parts[2] not in (None, "%"):
            raise wrong(key, value, 'a gap such as 0.25, or a percentage such as "5%"')
        size, unit = float(parts[1]), parts[2]
    if (gap := number(0, limits.POSITION)(key, size)) == 0:
        raise wrong(key, value, "above 0")
    return f"{gap:g}%" if unit else gap


def allowed_gap(within: float | str, usual: Any) -> Any:
    """The largest gap at which an amount is like the `usual` one."""
    return float(within[:-1]) / 100 * abs(usual) if isinstance(within, str) else within


def split_tolerance(checked: Tolerance) -> tuple[Fraction, str | None]:
    parts = _TOLERANCE.fullmatch(str(checked).removeprefix("-"))  # -0.0
    assert parts
    return Fraction(parts[1]), parts[2]

"""Writes a summary's numbers for people to read, alone or as the columns of a table."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from ifscale.catalogue import METRICS, Use, shown_in
from ifscale.phrases import decimals, value_text
from ifscale.render.blocks import Cell, Column
from ifscale.summary.records import R, grouped
from ifscale.summary.types import Group, field

_Z = 1.96
Format = Callable[[float | None], str]


def number(value: float | None, digits: int = 3) -> str:
    if value is None:
        return "-"
    return f"{value:,}" if isinstance(value, int) else f"{value:z.{digits}f}"


def whole(value: float | None) -> str:
    return "-" if value is None else f"{value:z,.0f}"


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:z.1%}"


def rare_percent(value: float | None) -> str:
    """A rate of leads, which is often far below 1%."""
    if value is None:
        return "-"
    return "under 0.01%" if 0 < value < 0.0001 else f"{value:.2%}"


def p_value(value: float | None) -> str:
    if value is None:
        return "-"
    return "< 0.001" if value < 0.001 else f"{value:.3f}"


def amount(value: float | None, significant: int = 4) -> str:
    """A figure in an amount's own unit, of whatever size."""
    if value is None:
        return "-"
    text = f"{value:z,.{decimals(value, significant)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def span(ends: Sequence[float] | None, shown: Format = number) -> str:
    return f"{shown(ends[0])} to {shown(ends[1])}" if ends else "-"


def words(heading: str, key: str | Callable[[Any], str], **looks: Any) -> Column:
    """A column of text: a field of each record, or a function of it."""
    cell = key if callable(key) else lambda record: value_text(record[key])
    return Column(heading, cell, numeric=False, **looks)


def figure(heading: str, key: str, shown: Callable[[Any], str] = number, **looks: Any) -> Column:
    """A column of numbers, each above its interval if it is an estimate."""

    def cell(record: Mapping[str, object]) -> Cell:
        value, ends = field(record, key), (field(record, "intervals") or {}).get(key)
        is_estimate = value is not None and ends and ends[0] != ends[1]
        return Cell(shown(value), span(ends, shown) if is_estimate else "")

    return Column(heading, cell, **looks)


def metric(key: str, heading: str = "", short: str = "", *, page_only: bool = False) -> Column:
    """A column for a metric of the catalogue. The terminal heads it as a gate would name it."""
    formats: dict[str, Format] = {"count": whole, "share": percent, "amount": amount}
    shown = formats.get(METRICS[key].kind, number)
    if key.startswith("lead_rate"):
        shown = rare_percent
    short = short or key.removesuffix("_consistency")
    return figure(heading or METRICS[key].label, key, shown, short=short, page_only=page_only)


def with_rate_intervals(group: Group) -> Group:
    """Wilson's 95% intervals, which show how far chance alone moves the rates of a small group."""
    scored, positive = group["scored"] or 0, group["positive_rate"] or 0
    counts: dict[str, float] = {"positive_rate": scored}
    for rate, size in (("flag_rate", scored), ("lead_rate", group["rows"])):
        sides = {f"{rate}_positive": size * positive, f"{rate}_negative": size * (1 - positive)}
        counts |= {rate: size, **sides}
    intervals = {}
    for key, count in counts.items():
        if count and (share := field(group, key)) is not None:
            pull = _Z**2 / count
            half = (pull * share * (1 - share) + pull**2 / 4) ** 0.5
            intervals[key] = [(share + pull / 2 + way * half) / (1 + pull) for way in (-1, 1)]
    return cast(Group, group | {"intervals": intervals})


def counts_first(use: Use, records: Sequence[R]) -> list[str]:
    """The metrics to show. A reader looks first for how many people are concerned."""
    return sorted(shown_in(use, records), key=lambda key: METRICS[key].kind != "count")


def setting_columns(records: Sequence[R], *always: str) -> list[Column]:
    """The columns that tell these records apart, and those with the keys in `always`."""
    columns = {
        "decision_column": words("Decision", "decision_column"),
        "similarity": words("Similarity", "similarity"),
        "k": figure("k", "k"),
    }
    return [columns[key] for key in columns if key in always or len(grouped(records, key)) > 1]

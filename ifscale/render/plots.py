"""The pictures of findings. Users' text is never drawn: it stands beside the marks, as text."""

import math
from collections.abc import Mapping, Sequence
from statistics import median

from ifscale.phrases import decimals, joined, listed, value_text
from ifscale.render import charts
from ifscale.render.blocks import Chart, Plot, Strip
from ifscale.summary.terms import Terms
from ifscale.summary.types import Benchmark, Comparison, Contribution, Finding

_MOST_STEPS, _MOST_UNITS = 5, 400


def label(finding: Finding) -> str:
    column = finding["column"]
    name = "everybody" if column is None else f"{column} = {value_text(finding['value'])}"
    if finding["kind"] == "unit" and finding["estimate"] is None:
        name = f"every {column}"
    kind = {"shift": "against the population", "concentration": "leads"}.get(finding["kind"])
    parts = [name, finding["group"], finding["decision_class"], kind]
    return ", ".join(filter(None, parts))


def _plot(title: str, caption: str, strips: list[Strip], terms: Terms) -> Plot:
    """With an axis that holds 0 and every mark."""
    values = [0, *(end for own in strips for end in (*own.ends, own.margin, -own.margin))]
    low, high = min(values), max(values)
    room = (high - low or 1) / 12
    power = 10 ** math.floor(math.log10(3 * room))
    step = next(power * times for times in (1, 2, 5, 10) if power * times >= 2.4 * room)
    digits = decimals(step * terms.scale * 1.001, 1)
    ticks = {
        at * step: f"{at * step * terms.scale:+,.{digits}f}" if at else "0"
        for at in range(
            math.ceil((low - room / 2) / step), math.floor((high + room / 2) / step) + 1
        )
    }
    return Plot(strips, title, caption, ticks, low - room, high + room)


def forest(numbered: Sequence[tuple[int, Finding]], terms: Terms, decision: str) -> Plot:
    strips = []
    for number, finding in numbered:
        gap, ends, status = finding["estimate"], finding["interval"], finding["status"]
        name = f"{number}. {label(finding)}"
        if gap is None or ends is None:
            strips.append(Strip(name, f"no figure, {status}", status))
        else:
            text = f"{terms.figure(gap, ends, '+')}, {status}"
            strips.append(Strip(name, text, status, ends, gap, finding["margin"] or 0))
    caption = (
        "A dot is the estimate, and its line the 95% interval. Left of 0 is less than for similar "
        "people, and right is more. A gap within the shaded band is too small to matter."
    )
    return _plot(terms.title("Gaps", decision), caption, strips, terms)


def waterfall(record: Comparison, parts: Sequence[Contribution], terms: Terms) -> Plot:
    """From the raw gap to the adjusted one."""
    raw, gap, ends = record.get("raw_gap") or 0, record["adjusted_gap"] or 0, record["interval"]
    steps = [(str(part["feature"]), part["contribution"]) for part in parts[:_MOST_STEPS]]
    steps.append(("all else", raw - gap - sum(size for _, size in steps)))
    strips, at = [Strip("Raw gap", terms.figure(raw, ends, "+"), "total", (0, raw))], raw
    for name, size in steps:
        text = f"{-size * terms.scale:+z,.{terms.digits(ends or (gap, gap))}f}"
        strips.append(Strip(f"Allowing for {name}", text, "step", (at, at - size)))
        at -= size
    strips.append(Strip("Adjusted gap", terms.figure(gap, ends, "+"), record["status"], (0, gap)))
    caption = (
        "A column that accounts for part of a gap does not justify it unless it is legitimate."
    )
    return _plot(f"From the raw gap to the adjusted one ({terms.unit})", caption, strips, terms)


def funnel(units: Sequence[Benchmark], numbers: Mapping[str | None, int], terms: Terms) -> Chart:
    """`units` have figures. `numbers` has the finding of each value that has one."""
    column, group = units[0]["column"], units[0]["group"]
    spreads = [
        (ends[1] - ends[0]) / 2 * own["rows"] ** 0.5 for own in units if (ends := own["interval"])
    ]
    named = [own for own in units if own["value"] in numbers]
    others = [own for own in units if own["value"] not in numbers]
    drawn = [*others[:: 1 + len(others) // _MOST_UNITS], *named[:_MOST_UNITS]]
    points = [
        (own["rows"], terms.scale * (own["difference"] or 0), numbers.get(own["value"]))
        for own in drawn
    ]
    names = [f"{numbers[own['value']]} is {value_text(own['value'])}" for own in named]
    caption = joined(
        f"Each dot is one {column}, by how far {f'its gap for {group}' if group else 'it'} lies "
        f"from the typical one's on the same cases ({terms.unit}).",
        "By chance alone, about 95% would lie within the dashed lines, and 99.8% within the solid.",
        names and f"Finding {listed(names)}.",
        len(drawn) < len(units) and f"Not drawn: {len(units) - len(drawn):,} more.",
    )
    spec = charts.funnel(points, terms.scale * median(spreads))
    return Chart(f"Each {column} beside the typical one", caption, spec)

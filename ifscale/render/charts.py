"""Each chart, as a Vega-Lite specification. Only the page draws them.

Only numbers and dates go into a specification. Names from the data go in the legend and the
caption, which are escaped, so the SVG is safe to embed as it is.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ifscale.phrases import counted, joined, listed
from ifscale.render.blocks import Chart
from ifscale.render.wording import wording
from ifscale.summary.records import matching
from ifscale.summary.types import Metrics, Scalar, Summary, field

# From Okabe and Ito's colour-blind-safe set. Shapes tell the series apart in grey print.
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#222222"]
_SHAPES = ["circle", "square", "triangle-up", "diamond", "triangle-down", "cross"]
_INK, _RULE, _GREY = "#444c55", "#e4e7eb", "#8a939c"
MOST_SERIES = len(_COLOURS)
_MOST_MARKED, _MOST_POINTS, _MOST_CATEGORIES = 30, 60, 12

Spec = dict[str, Any]
Series = Sequence[tuple[Any, float | None]]


def axis(title: str, kind: str = "quantitative", scale: Spec | None = None, **looks: Any) -> Spec:
    return {"type": kind, "title": title, "scale": scale or {}, "axis": {"tickCount": 5, **looks}}


def count_axis(title: str) -> Spec:
    return axis(title, format=",d", tickMinStep=1)


def score_axis(title: str, **looks: Any) -> Spec:
    return axis(title, scale={"zero": False}, **looks)


_THRESHOLD = axis("Threshold δ", format=".1f")


def _layer(values: list[Spec], mark: Spec, **channels: Spec) -> Spec:
    """A channel shows the field of its own name, unless it names another."""
    encoding = {name: {"field": name, **channel} for name, channel in channels.items()}
    return {"data": {"values": values}, "mark": mark, "encoding": encoding}


def _series_layer(series: Sequence[Series], mark: Spec, x: Spec, y: Spec, **more: Spec) -> Spec:
    values = [{"x": x, "y": y, "n": n} for n, points in enumerate(series) for x, y in points]
    return _layer(values, mark, x=x, y=y, color=_by_series(_COLOURS), **more)


def _markers(series: Sequence[Series], x: Spec, y: Spec) -> Spec:
    mark = {"type": "point", "filled": True, "opacity": 1, "size": 36}
    return _series_layer(series, mark, x, y, shape=_by_series(_SHAPES))


def _by_series(looks: list[str]) -> Spec:
    scale = {"domain": list(range(MOST_SERIES)), "range": looks}
    return {"field": "n", "type": "nominal", "scale": scale, "legend": None}


def _plot(*layers: Spec) -> Spec:
    text = {"labelColor": _INK, "titleColor": _INK, "labelFontSize": 11, "titleFontSize": 11}
    return {
        "layer": list(layers),
        "width": 370,
        "height": 230,
        "autosize": {"type": "fit", "contains": "padding"},
        "config": {
            "font": "Helvetica, Arial, sans-serif",
            "aria": False,
            "view": {"stroke": None},
            "axisX": {"grid": False},
            "axis": {**text, "titleFontWeight": "normal", "gridColor": _RULE},
        },
    }


def lines(series: Sequence[Series], x: Spec, y: Spec, rule: float | None = None) -> Spec:
    """A line for each series, and a dashed upright at `rule`."""
    marked = [points[::-1][:: 1 + len(points) // _MOST_MARKED] for points in series]
    dashed = {"type": "rule", "color": _INK, "strokeDash": [4, 3]}
    return _plot(
        *([] if rule is None else [_layer([{"x": rule}], dashed, x=x)]),
        _series_layer(series, {"type": "line", "strokeWidth": 1.5}, x, y),
        _markers(marked, x, y),
    )


def _stems(series: Sequence[Series], x: Spec, y: Spec) -> Spec:
    """Histograms by tenths, side by side."""
    step, middle = 0.07 / len(series), (len(series) - 1) / 2
    apart = [
        [(at + (n - middle) * step, count) for at, count in points if count]
        for n, points in enumerate(series)
    ]
    bars = _series_layer(apart, {"type": "rule", "strokeWidth": min(4, 7 / len(series))}, x, y)
    bars["encoding"]["y2"] = {"datum": 0}
    return _plot(bars, _markers(apart, x, y))


def _histogram(starts: Sequence[float], counts: Sequence[int], delta: float) -> Spec:
    """Bands of consistency a tenth wide, coloured by the side of the threshold they lie on."""

    def colour(start: float) -> str:
        if start >= delta:
            return _COLOURS[0]
        return _COLOURS[1] if round(start + 0.1, 1) <= delta else _GREY

    values = [
        {"x": f"{start:z.1f}", "y": count, "color": colour(start)}
        for start, count in zip(starts, counts, strict=True)
    ]
    x, y = axis("Consistency, rounded down", "ordinal", labelAngle=0), count_axis("People")
    label = {"type": "text", "dy": -6, "fontSize": 9, "color": _INK}
    return _plot(
        _layer(values, {"type": "bar"}, x=x, y=y, color={"type": "nominal", "scale": None}),
        _layer(values, label, x=x, y=y, text={"field": "y", "type": y["type"], "format": ".3~s"}),
    )


def funnel(points: Sequence[tuple[int, float, int | None]], spread: float) -> Spec:
    """Each point is a size, a difference and any number. `spread` is the 95% limit at size 1."""
    sizes = [size for size, _, _ in points]
    least, most = 0.8 * min(sizes), 1.1 * max(sizes)
    along = [least * (most / least) ** (step / 30) for step in range(31)]
    x = axis("Cases", scale={"domain": [least, most], "nice": False}, format=",d")
    y = axis("Difference")
    limits = [
        _layer(
            [{"x": size, "y": times * spread / size**0.5} for size in along],
            {"type": "line", "color": _GREY, "strokeWidth": 1, "strokeDash": dash},
            x=x,
            y=y,
        )
        for times, dash in ((0, []), (1, [4, 3]), (-1, [4, 3]), (1.58, []), (-1.58, []))
    ]
    dots = [[(size, at) for size, at, n in points if bool(n) == is_named] for is_named in (0, 1)]
    named = [{"x": size, "y": at, "text": number} for size, at, number in points if number]
    mark = {"type": "text", "dx": 7, "align": "left", "fontWeight": "bold", "color": _INK}
    numbers = _layer(named, mark, x=x, y=y, text={"type": "quantitative"})
    return _plot(*limits, _markers(dots, x, y), numbers)


def not_drawn(count: int) -> str:
    return f"Not drawn: {counted(count, 'more series', 'more series')}." if count > 0 else ""


def _series(records: Sequence[Mapping[str, object]], x: str, y: str) -> list[Series]:
    return [list(zip(field(own, x), field(own, y), strict=True)) for own in records]


def score_charts(summary: Summary, first: Metrics) -> list[Chart]:
    """The distribution of consistency, and the three scores by threshold."""
    records = matching(summary["distributions"], first, "decision_column", "k")
    if not (records := [record for record in records if any(record["counts"])]):
        return []
    shown, delta = records[:MOST_SERIES], first["delta"]

    def curve(key: str, y: Spec, title: str, caption: str) -> Chart:
        spec = lines(_series(shown, "deltas", key), _THRESHOLD, y, delta)
        caption = joined(caption, not_drawn(len(records) - len(shown)))
        return Chart(title, caption, spec, [record["similarity"] for record in shown])

    return [
        Chart(
            "Distribution of consistency",
            joined(
                f"Under {shown[0]['similarity']}. {wording(summary, first).histogram_help}",
                f"Orange bars lie below δ = {delta:g}: those people are flagged.",
                round(delta, 1) != delta and "The grey bar holds people on both sides.",
            ),
            _histogram(shown[0]["deltas"], shown[0]["counts"], delta),
        ),
        curve(
            "licc",
            count_axis("People flagged"),
            "People flagged at each threshold (LICC)",
            "A higher threshold flags more people. The dashed line is the one this audit uses.",
        ),
        curve(
            "pcs",
            score_axis("PCS"),
            "Share not flagged (PCS)",
            "The share of people whose consistency reaches the threshold.",
        ),
        curve(
            "bcc",
            score_axis("BCC"),
            "Consistency with flags as 0 (BCC)",
            "Mean consistency when each flagged person counts as 0.",
        ),
    ]


def change_charts(summary: Summary, first: Metrics) -> list[Chart]:
    """How scores and flags move between similarities."""
    records = matching(summary["changes"], first, "decision_column", "k")
    if not (records := [record for record in records if any(record["counts"])]):
        return []
    # With many similarities, the pairs that hold the first one are enough to show the spread.
    shown = matching(records, records[0], "a")[:MOST_SERIES]
    legend = [f"{record['a']} → {record['b']}" for record in shown]
    rest = not_drawn(len(records) - len(shown))
    most = max(max(record["counts"]) for record in shown)
    ticks = [0, *(10**power for power in range(1, len(str(most))))] if most >= 10 else [0, most]
    people = axis("People (log scale)", scale={"type": "symlog"}, format=",d", values=ticks)
    change = axis("Change in consistency", scale={"domain": [-1.07, 1.07], "nice": False})
    crossing = axis("Flagged under only one", format=".1~%")
    return [
        Chart(
            "Changes in each person's consistency",
            "To the nearest tenth. People away from 0 score differently when similarity is "
            f"defined differently. {rest}",
            _stems(_series(shown, "changes", "counts"), change, people),
            legend,
        ),
        Chart(
            "Flags that depend on the similarity (SRIC)",
            f"The share of people flagged under one similarity and not under the other. {rest}",
            lines(_series(shown, "deltas", "sric"), _THRESHOLD, crossing, first["delta"]),
            legend,
        ),
    ]


def scale_chart(
    title: str, caption: str, scale: Mapping[str, float] | Sequence[Sequence[Scalar]]
) -> Chart:
    """The positions that a table gives to categories, or a curve to numbers."""
    position = score_axis("Position")
    if isinstance(scale, Mapping):
        ranked = sorted(scale, key=lambda value: -scale[value])
        if (hidden := len(ranked) - _MOST_CATEGORIES) > 0:
            ranked = ranked[: _MOST_CATEGORIES // 2] + ranked[-_MOST_CATEGORIES // 2 :]
            caption += f" {hidden:,} more values lie between the highest and the lowest shown."
        names = ", ".join(f"{place}: {value}" for place, value in enumerate(ranked, 1))
        dots = [(place, scale[value]) for place, value in enumerate(ranked, 1)]
        x = axis("Value, by its number below", "ordinal", labelAngle=0)
        return Chart(title, f"{caption} {names}.", _plot(_markers([dots], x, position)))
    points = [*scale[: -1 : 1 + len(scale) // _MOST_POINTS], scale[-1]]
    try:
        values, name = [float(value) for value, _ in points], "Value"
        is_drawable = all(map(math.isfinite, values))
    except ValueError:  # dates and times
        is_drawable = False
    if not is_drawable:
        values, name = list(range(1, len(points) + 1)), "Point"
        caption += f" The points: {listed([str(value) for value, _ in points], _MOST_POINTS)}."
    line = [(value, float(height)) for value, (_, height) in zip(values, points, strict=True)]
    x = score_axis(name, tickCount=4, labelSeparation=4, labelFlush=False)
    return Chart(title, caption, lines([line], x, position))

"""Draw a race as rows against time, one panel a table."""

from pathlib import Path

import altair as alt
import vl_convert

from bench.race_results import PeerResult, Race

OKABE_ITO = ["#000000", "#0072B2", "#E69F00", "#009E73", "#CC79A7"]
MEASURED, SCALED, BOUND = "measured", "scaled from a sample", "lower bound"
MARKERS = {MEASURED: "circle", SCALED: "diamond", BOUND: "triangle-up"}


def timing_kind(result: PeerResult) -> str:
    if result.unfinished:
        return BOUND
    return SCALED if result.scaled else MEASURED


def chart_points(race: Race) -> list[dict[str, object]]:
    return [
        {
            "table": case.table,
            "rows": case.rows,
            "tool": tool,
            "seconds": result.seconds,
            "timing": timing_kind(result),
        }
        for case in race.cases
        for tool, result in {"ifscale": PeerResult(case.ifscale_seconds), **case.peers}.items()
        if result.seconds
    ]


def draw(race: Race, path: Path) -> None:
    tools = ["ifscale", *race.cases[0].peers]
    tables = list(dict.fromkeys(case.table for case in race.cases))
    decades = [10.0**power for power in range(-2, 10)]
    base = alt.Chart(width=220, height=220).encode(
        alt.X("rows:Q", title="Rows")
        .scale(type="log", nice=False, padding=14)
        .axis(format="~s", values=decades),
        alt.Y("seconds:Q", title="Seconds").scale(type="log").axis(format=",~r", values=decades),
        alt.Color("tool:N", title=None).scale(domain=tools, range=OKABE_ITO),
    )
    lines = base.mark_line(strokeWidth=1.5).transform_filter(alt.datum.timing != BOUND)
    markers = base.mark_point(filled=True, size=70, opacity=1).encode(
        alt.Shape("timing:N", title=None).scale(domain=[*MARKERS], range=[*MARKERS.values()])
    )
    chart = (
        alt.layer(lines, markers, data={"values": chart_points(race)})
        .facet(alt.Facet("table:N", title=None, sort=tables).header(labelFontSize=13), columns=3)
        .resolve_axis(x="independent")
        .properties(title="Time to find every row's exact nearest neighbours")
    )
    svg = vl_convert.vegalite_to_svg(chart.to_dict(), allowed_base_urls=[])
    path.write_text(svg, encoding="utf-8")

"""The metrics of many audits over time."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass

from ifscale.report import charts
from ifscale.report.charts import MOST_SERIES, Figure
from ifscale.report.limits import Limits
from ifscale.report.render import render_page
from ifscale.report.tables import (
    Column,
    Table,
    grouped,
    measured,
    name,
    setting_columns,
    tabulate,
    whole,
)
from ifscale.summary.sentences import Record

_MOST_RUNS_DRAWN = 400
_METRICS = {
    "licc": (
        "Flagged (LICC)",
        "The number of people flagged. It grows with the size of the table.",
    ),
    "consistency": ("Consistency", "The mean share of neighbours with the same decision."),
    "pcs": ("PCS", "The share of people who are not flagged."),
    "bcc": ("BCC", "Mean consistency when each flagged person counts as 0."),
    "bcc_penalty": (
        "BCC with penalty",
        "The same, when each flagged person counts as the penalty.",
    ),
}


@dataclass(frozen=True)
class History:
    runs: int
    figures: Sequence[Figure]
    table: Table


def render_history(records: Sequence[Record]) -> str:
    return render_page("history.html", lambda limits: {"history": history_of(records, limits)})


def history_of(records: Sequence[Record], limits: Limits) -> History:
    oldest_first = sorted(records, key=created)
    columns = [
        Column("Time (UTC)", lambda one: f"{created(one):%Y-%m-%d %H:%M}", numeric=False),
        Column("Run", lambda one: name(one.get("run_id") or "-"), numeric=False),
        *setting_columns(records, always=True),
        measured("Rows", "rows", whole),
        *(measured(heading, key) for key, (heading, _) in _METRICS.items()),
    ]
    return History(
        len(grouped(records, "run_id", "created")),
        _figures(oldest_first),
        tabulate(sorted(records, key=created, reverse=True), columns, 5 * limits.rows),
    )


def created(record: Record) -> dt.datetime:
    time = dt.datetime.fromisoformat(str(record["created"]))
    return time.astimezone(dt.UTC) if time.tzinfo else time.replace(tzinfo=dt.UTC)


def _figures(records: Sequence[Record]) -> list[Figure]:
    settings = list(grouped(records, "decision_column", "similarity", "k").values())
    drawn = sorted(settings, key=lambda runs: created(runs[-1]), reverse=True)[:MOST_SERIES]
    legend = [
        f"{name(runs[0]['decision_column'])}, {name(runs[0]['similarity'])}, k = {runs[0]['k']}"
        for runs in drawn
    ]
    is_cut = any(len(runs) > _MOST_RUNS_DRAWN for runs in drawn)
    figures = []
    for key, (title, caption) in _METRICS.items():
        series = [
            [(1000 * created(run).timestamp(), run.get(key)) for run in runs[-_MOST_RUNS_DRAWN:]]
            for runs in drawn
        ]
        if any(value is not None for one in series for _, value in one):
            axis = charts.count_axis("People") if key == "licc" else charts.score_axis(title)
            svg = charts.lines(series, charts.time_axis(), axis)
            cut = f" The latest {_MOST_RUNS_DRAWN} runs are drawn." * is_cut
            figures.append(Figure(title, caption + cut, svg, legend, len(settings) - len(drawn)))
    return figures

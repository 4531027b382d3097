"""The metrics of many audits over time."""

import datetime as dt
from collections.abc import Sequence

from ifscale.catalogue import METRICS, Use
from ifscale.phrases import counted, joined
from ifscale.render import charts
from ifscale.render.blocks import Blocks, Chart, Charts, Help, Limits, Table
from ifscale.render.formats import counts_first, metric, setting_columns, words
from ifscale.results.history import CASE, HistoryRecord
from ifscale.summary.records import grouped
from ifscale.summary.types import field

_MOST_RUNS_DRAWN = 400


def over_time(records: Sequence[HistoryRecord], limits: Limits) -> Blocks:
    audits = counted(len(grouped(records, "run_id", "created")), "audit")
    yield Help(
        f"{audits}. Scores can move because the decisions changed, or because the people or the "
        "settings did."
    )
    yield Charts(_charts(sorted(records, key=_date)))
    yield runs_table(sorted(records, key=_date, reverse=True), 5 * limits.rows)


def runs_table(records: Sequence[HistoryRecord], most: int) -> Table:
    columns = [
        words("Run", lambda run: run["run_id"] or "-"),
        words("Date (UTC)", lambda run: run["as_of"] or utc(run["created"], "T"), short="date"),
        *setting_columns(records, *CASE),
        metric("rows", "Rows"),
        *map(metric, counts_first(Use.HISTORY, records)),
    ]
    return Table(records, columns, "record", most, "the output of ifscale history")


def utc(stamp: str, separator: str = " ") -> str:
    return _moment(stamp).strftime(f"%Y-%m-%d{separator}%H:%M")


def _moment(stamp: str) -> dt.datetime:
    time = dt.datetime.fromisoformat(stamp)
    return time.astimezone(dt.UTC) if time.tzinfo else time.replace(tzinfo=dt.UTC)


def _date(record: HistoryRecord) -> dt.datetime:
    return _moment(record["as_of"] or record["created"])


def _charts(records: Sequence[HistoryRecord]) -> list[Chart]:
    settings = sorted(grouped(records, *CASE), key=lambda runs: _date(runs[-1]), reverse=True)
    drawn = settings[: charts.MOST_SERIES]
    legend = ["{decision_column}, {similarity}, k = {k}".format_map(runs[0]) for runs in drawn]
    rest = joined(
        any(len(runs) > _MOST_RUNS_DRAWN for runs in drawn)
        and f"The latest {_MOST_RUNS_DRAWN} runs are drawn.",
        charts.not_drawn(len(settings) - len(drawn)),
    )
    time = charts.axis("Time (UTC)", "temporal", {"type": "utc"}, tickCount=4)
    found = []
    for key in counts_first(Use.HISTORY, records):
        series = [
            [(1000 * _date(run).timestamp(), field(run, key)) for run in runs[-_MOST_RUNS_DRAWN:]]
            for runs in drawn
        ]
        if any(value is not None for points in series for _, value in points):
            title, is_count = METRICS[key].label, METRICS[key].kind == "count"
            # Without a format, the axis of a score that never moves is rounded to 0 or 1.
            y = charts.count_axis("People") if is_count else charts.score_axis(title, format=".4~f")
            caption = joined(METRICS[key].caption, rest)
            found.append(Chart(title, caption, charts.lines(series, time, y), legend))
    return found

"""Prints the result of an audit for a person to read."""

from collections.abc import Sequence
from typing import TypeVar

from ifscale.catalogue import METRICS, Use, shown_in
from ifscale.cli.terminal import show, show_table
from ifscale.phrases import counted, duration
from ifscale.summary.file import SUMMARY
from ifscale.summary.sentences import (
    case_name,
    caveats,
    comparison,
    direction,
    finding,
    number,
    percent,
    value_text,
)
from ifscale.summary.types import Robustness, Setting, SpecKeys, Summary, Verdict, field
from ifscale.summary.verdicts import scope, tripped

_MOST_GROUPS = 30
_MOST_VERDICTS = 30

R = TypeVar("R", bound=Setting)


def show_findings(summary: Summary, out: str | None, sink: str | None) -> None:
    spec = summary["spec"]
    took = duration(summary["timings"]["total"])
    show(f"Audited {', '.join(spec['decision'])} in {counted(summary['rows'], 'row')} ({took}).")
    if summary["mode"] == "sample":
        show(f"These are estimates from a sample of {counted(summary['sample_size'] or 0, 'row')}.")
    _show_features(spec)
    show()
    for record in summary["metrics"]:
        if record["k"] == spec["k"][0]:
            name = case_name(summary, record)
            show(f"{name}: {finding(record)}" if name else finding(record), style="bold")
            for caveat in filter(None, [direction(summary, record), *caveats(record)]):
                show(f"  {caveat}")
    show()
    _show_metrics(summary)
    if summary["robustness"]:
        show()
        _show_robustness(summary)
    if summary["groups"]:
        show()
        _show_groups(summary)
    _show_insights(summary)
    if summary["gates"]:
        show()
        _show_gates(summary)
    show()
    show("A flag is a lead for review, not proof of discrimination.")
    if out:
        folders = dict.fromkeys(
            name.split("/")[0] + "/" * ("/" in name) for name in summary["files"]
        )
        show(f"Wrote {', '.join(folders)} to {out}")
    if sink:
        show(f"Wrote the run {summary['run_id']} to {sink}")
    elif not out:
        show("Add --out DIR to save each person's score.")


def _show_features(spec: SpecKeys) -> None:
    users: dict[tuple[str, ...], list[str]] = {}
    for name, similarity in spec["similarity"].items():
        users.setdefault(tuple(similarity["features"]), []).append(name)
    for features, names in users.items():
        show(f"Features ({', '.join(names)}): {', '.join(features)}")
    if spec["match"]:
        show(f"Neighbours must match in: {', '.join(spec['match'])}")


def _show_by_decision(
    summary: Summary,
    records: Sequence[Setting | Robustness],
    headers: list[str],
    rows: list[list[str]],
    text_columns: int,
) -> None:
    if len(summary["decisions"]) > 1:
        headers, text_columns = ["decision", *headers], text_columns + 1
        rows = [[one["decision_column"], *row] for one, row in zip(records, rows, strict=True)]
    show_table(headers, rows, text_columns)


def _show_metrics(summary: Summary) -> None:
    names = ["k", *shown_in(Use.TERMINAL, summary["metrics"])]
    rows = [
        [
            record["similarity"],
            *(number(field(record, name)) for name in names),
            " to ".join(map(number, record["licc_bounds"] or ())) or "-",
        ]
        for record in summary["metrics"]
    ]
    headers = ["similarity", *(name.removesuffix("_consistency") for name in names), "licc_bounds"]
    _show_by_decision(summary, summary["metrics"], headers, rows, 1)


def _show_robustness(summary: Summary) -> None:
    names = ["k", *(name for name, one in METRICS.items() if one.section == "robustness")]
    records = summary["robustness"]
    rows = [[one["a"], one["b"], *(number(field(one, name)) for name in names)] for one in records]
    _show_by_decision(summary, records, ["similarity", "against", *names], rows, 2)


def _of_first_case(summary: Summary, records: list[R]) -> list[R]:
    """The records at the first similarity and k, which is all that a screen has room for."""
    first = summary["metrics"][0]
    return [r for r in records if (r["similarity"], r["k"]) == (first["similarity"], first["k"])]


def _show_groups(summary: Summary) -> None:
    records = _of_first_case(summary, summary["groups"])
    rates = ["positive_rate", "flag_rate", "flag_rate_positive", "flag_rate_negative"]
    rows = [
        [
            record["column"],
            value_text(record["value"]),
            number(record["rows"]),
            *(percent(field(record, name)) for name in rates),
            number(record["consistency"]),
        ]
        for record in records[:_MOST_GROUPS]
    ]
    show("By group ({similarity}, k = {k}):".format_map(records[0]))
    headers = ["rows", "positive", "flagged", "of positives", "of negatives", "consistency"]
    _show_by_decision(summary, records[:_MOST_GROUPS], ["group", "value", *headers], rows, 2)
    if len(records) > _MOST_GROUPS:
        show(f"{len(records) - _MOST_GROUPS:,} more groups are in {SUMMARY}, and in --json.")


def _show_gates(summary: Summary) -> None:
    verdicts = summary["gates"]
    worst_first = sorted(verdicts, key=lambda one: (one["verdict"] == "pass", one["severity"]))
    rows = [
        [f"{one['severity']} if {one['when']}", scope(one), _outcome(one), number(one["value"], 4)]
        for one in worst_first[:_MOST_VERDICTS]
    ]
    show_table(["gate", "for", "verdict", "value"], rows, 3)
    if len(verdicts) > _MOST_VERDICTS:
        show(f"{len(verdicts) - _MOST_VERDICTS:,} more verdicts are in {SUMMARY}, and in --json.")
    failed, warned = (len(tripped(verdicts, severity)) for severity in ("fail", "warn"))
    tally = f"{len(verdicts) - failed - warned:,} passed, {warned:,} warned, {failed:,} failed"
    show(f"Gates: {tally}.", style="bold red" if failed else "bold")


def _outcome(verdict: Verdict) -> str:
    return verdict["severity"] if verdict["verdict"] == "fail" else verdict["verdict"]


def _show_insights(summary: Summary) -> None:
    if comparisons := _of_first_case(summary, summary["comparisons"])[:_MOST_GROUPS]:
        show()
        for record in comparisons:
            show(comparison(summary, record), style="bold" if record["disparity"] else None)
    if spots := _of_first_case(summary, summary["hot_spots"]):
        show()
        rows = [
            [one["segment"], number(one["rows"]), percent(one["flag_rate"]), f"{one['lift']:.1f} ×"]
            for one in spots
        ]
        _show_by_decision(summary, spots, ["hot spot", "rows", "flagged", "lift"], rows, 1)

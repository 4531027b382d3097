"""Prints the result of an audit for a person to read."""

import shlex
from collections.abc import Sequence
from typing import TypeVar

from ifscale.catalogue import METRICS, Use, shown_in
from ifscale.cli.terminal import show, show_table
from ifscale.phrases import counted, duration
from ifscale.summary.drivers import driver_notes, drivers_by_case
from ifscale.summary.file import SUMMARY
from ifscale.summary.formats import amount, number, p_value, percent, rare_percent
from ifscale.summary.sentences import (
    against_note,
    case_name,
    caution,
    caveats,
    comparison,
    confused_with,
    direction,
    finding,
    has_leads,
    headlines,
    lead_meaning,
    lead_notes,
    leads_hint,
    no_concentration,
    times_its_share,
    value_text,
)
from ifscale.summary.types import (
    Concentration,
    Robustness,
    Setting,
    SpecKeys,
    Summary,
    Verdict,
    field,
    has_sides,
)
from ifscale.summary.verdicts import scope, tripped

_MOST_GROUPS = 30
_MOST_VERDICTS = 30

R = TypeVar("R", bound=Setting)


def show_findings(summary: Summary, out: str | None, sink: str | None) -> None:
    spec = summary["spec"]
    took = duration(summary["timings"]["total"])
    show(f"Audited {', '.join(spec['decision'])} in {counted(summary['rows'], 'row')} ({took}).")
    if not summary["rows"]:
        show(finding(summary, summary["metrics"][0]))
        return
    if line := against_note(summary):
        show(line)
    if summary["mode"] == "sample":
        show(f"These are estimates from a sample of {counted(summary['sample_size'] or 0, 'row')}.")
    _show_features(spec)
    show()
    if has_leads(summary):
        _show_leads(summary)
        show()
    for record in summary["metrics"]:
        if record["k"] == spec["k"][0]:
            name = case_name(summary, record)
            show(
                f"{name}: {finding(summary, record)}" if name else finding(summary, record),
                style="bold",
            )
            for caveat in filter(None, [direction(summary, record), *caveats(record)]):
                show(f"  {caveat}")
    show()
    _show_metrics(summary)
    if summary.get("classes"):
        show()
        _show_classes(summary)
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
    if not has_leads(summary):
        show(leads_hint(summary))
    show(" ".join(caution(summary)))
    if out:
        folders = dict.fromkeys(
            name.split("/")[0] + "/" * ("/" in name) for name in summary["files"]
        )
        show(f"Wrote {', '.join(folders)} to {out}")
    if sink:
        show(f"Wrote the run {summary['run_id']} to {sink}")
    elif not out:
        show("Add --out DIR to save each person's score.")
    _show_next_step(summary, out)


def show_headlines(summary: Summary) -> None:
    for record, headline in headlines(summary):
        show(headline, style="bold")
        for note in lead_notes(summary, record):
            show(f"  {note}")
    show(lead_meaning(summary))


def _show_leads(summary: Summary) -> None:
    show_headlines(summary)
    if not any(record.get("leads") for record in summary["metrics"]):
        return
    show()
    _show_concentrations(summary)
    if summary["groups"]:
        show()
        _show_lead_rates(summary)


def _show_concentrations(summary: Summary) -> None:
    if not (records := summary["concentrations"]):
        show(no_concentration(summary))
        return
    rows = [
        [
            one["column"],
            value_text(one["value"]),
            number(one["rows"]),
            number(one["leads"]),
            f"{one['expected_leads']:,.1f}",
            times_its_share(one) or "-",
            p_value(one["p_value"]),
        ]
        for one in records[:_MOST_GROUPS]
    ]
    show("Where leads concentrate (a share is what equally clear cases get elsewhere):")
    headers = ["column", "value", "rows", "leads", "its share", "times", "p"]
    _show_by_decision(summary, records[:_MOST_GROUPS], headers, rows, 2)
    _show_left_out(len(records) - _MOST_GROUPS, "concentrations")


def _show_lead_rates(summary: Summary) -> None:
    records = _of_first_case(summary, summary["groups"])
    rates = {"rate": "lead_rate"}
    if has_sides(summary):
        rates |= {"of positives": "lead_rate_positive", "of negatives": "lead_rate_negative"}
    rows = [
        [
            one["column"],
            value_text(one["value"]),
            number(one["rows"]),
            number(one.get("leads")),
            *(rare_percent(field(one, name)) for name in rates.values()),
        ]
        for one in records[:_MOST_GROUPS]
    ]
    show("Leads by group:")
    headers = ["group", "value", "rows", "leads", *rates]
    _show_by_decision(summary, records[:_MOST_GROUPS], headers, rows, 2)
    _show_left_out(len(records) - _MOST_GROUPS, "groups")


def _show_next_step(summary: Summary, out: str | None) -> None:
    columns = [one["decision_column"] for one in summary["metrics"] if one.get("leads")]
    if not columns:
        return
    if not out or summary["spec"].get("rows") == "none":
        show("For a list of the leads to review, audit with --out DIR and without --rows none.")
        return
    choice = ["--decision", columns[0]] * (len(summary["decisions"]) > 1)
    show("To set each lead beside similar people who fared otherwise, run:")
    show(f"  {shlex.join(['ifscale', 'review', out, *choice, '--out', 'review.xlsx'])}", "bold")


def _show_left_out(count: int, things: str) -> None:
    if count > 0:
        show(f"{count:,} more {things} are in {SUMMARY}, and in --json.")


def _show_features(spec: SpecKeys) -> None:
    users: dict[tuple[str, ...], list[str]] = {}
    for name, similarity in spec["similarity"].items():
        users.setdefault(tuple(similarity["features"]), []).append(name)
    for features, names in users.items():
        show(f"Features ({', '.join(names)}): {', '.join(features)}")
    if spec["match"]:
        show(f"Neighbours must match in: {', '.join(spec['match'])}")
    for name, similarity in spec["similarity"].items():
        if within := [f"{column} {one}" for column, one in similarity.get("tolerance", {}).items()]:
            show(f"Neighbours must be within ({name}): {', '.join(within)}")
    if spec.get("person"):
        show(f"Neighbours must differ in: {spec['person']}")


def _show_by_decision(
    summary: Summary,
    records: Sequence[Setting | Robustness | Concentration],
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
    rates = {"flagged": "flag_rate"}
    if has_sides(summary):
        among = {"of positives": "flag_rate_positive", "of negatives": "flag_rate_negative"}
        rates = {"positive": "positive_rate", **rates, **among}
    amounts = {"mean": "mean_amount", "above neighbours": "mean_excess"}
    amounts = amounts if any("mean_amount" in one for one in records) else {}
    rows = [
        [
            record["column"],
            value_text(record["value"]),
            number(record["rows"]),
            *(amount(field(record, name)) for name in amounts.values()),
            *(percent(field(record, name)) for name in rates.values()),
            number(record["consistency"]),
        ]
        for record in records[:_MOST_GROUPS]
    ]
    show("By group ({similarity}, k = {k}):".format_map(records[0]))
    headers = ["rows", *amounts, *rates, "consistency"]
    _show_by_decision(summary, records[:_MOST_GROUPS], ["group", "value", *headers], rows, 2)
    _show_left_out(len(records) - _MOST_GROUPS, "groups")


def _show_classes(summary: Summary) -> None:
    records = _of_first_case(summary, summary["classes"])
    rows = [
        [
            one["decision_class"],
            "{} ({:.1%})".format(*other) if (other := confused_with(summary, one)) else "-",
            number(one["rows"]),
            percent(one["flag_rate"]),
            number(one["consistency"]),
        ]
        for one in records
    ]
    show("By class ({similarity}, k = {k}):".format_map(records[0]))
    headers = ["class", "other class most among neighbours", "rows", "flagged", "consistency"]
    _show_by_decision(summary, records, headers, rows, 2)


def _show_gates(summary: Summary) -> None:
    verdicts = summary["gates"]
    worst_first = sorted(verdicts, key=lambda one: (one["verdict"] == "pass", one["severity"]))
    rows = [
        [f"{one['severity']} if {one['when']}", scope(one), _outcome(one), number(one["value"], 4)]
        for one in worst_first[:_MOST_VERDICTS]
    ]
    show_table(["gate", "for", "verdict", "value"], rows, 3)
    _show_left_out(len(verdicts) - _MOST_VERDICTS, "verdicts")
    failed, warned = (len(tripped(verdicts, severity)) for severity in ("fail", "warn"))
    tally = f"{len(verdicts) - failed - warned:,} passed, {warned:,} warned, {failed:,} failed"
    show(f"Gates: {tally}.", style="bold red" if failed else "bold")


def _outcome(verdict: Verdict) -> str:
    return verdict["severity"] if verdict["verdict"] == "fail" else verdict["verdict"]


def _show_drivers(summary: Summary) -> None:
    for (decision, similarity), records in drivers_by_case(summary).items():
        show()
        show(f"What drives the distances ({similarity}) and the decisions ({decision}):")
        rows = [
            [one["feature"], percent(one["distance_share"]), percent(one["decision_share"])]
            for one in records[:_MOST_GROUPS]
        ]
        show_table(["feature", "of distances", "of decisions"], rows, 1)
        _show_left_out(len(records) - _MOST_GROUPS, "features")
        for note in driver_notes(summary, records):
            show(note)


def _show_insights(summary: Summary) -> None:
    _show_drivers(summary)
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

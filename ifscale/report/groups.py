"""The figures of each group, and what a difference in flag rates can and cannot mean."""

from collections.abc import Sequence
from dataclasses import dataclass

from ifscale.report.tables import (
    Cell,
    Column,
    Table,
    grouped,
    matching,
    measured,
    name,
    named,
    tabulate,
    whole,
)
from ifscale.results.wording import Record, number, outcome, percent

# Groups must differ by this much in their decisions before that is offered as an explanation.
_NOTABLE_DIFFERENCE = 0.01


@dataclass(frozen=True)
class Grouping:
    column: str
    reading: str
    groups: Table
    disparities: Table
    suppressed: int


def groupings(summary: Record, lead: Record, most_rows: int) -> list[Grouping]:
    disparities = matching(summary["disparities"], lead)
    return [
        _grouping(summary, lead, records, matching(disparities, records[0], "column"), most_rows)
        for records in grouped(matching(summary["groups"], lead), "column").values()
    ]


def _grouping(
    summary: Record, lead: Record, records: list[Record], disparities: list[Record], most: int
) -> Grouping:
    positive, negative = (_decision(summary, lead, side) for side in ("positive", "negative"))
    headings = {
        "flag_rate_positive": f"Flag rate among {positive}",
        "flag_rate_negative": f"Flag rate among {negative}",
        "flag_rate": "Flag rate overall",
        "positive_rate": f"Share with {positive}",
    }
    columns = [
        Column("Group", _label, numeric=False),
        measured("People", "rows", whole),
        *(measured(heading, key, percent) for key, heading in headings.items()),
        measured("Consistency", "consistency"),
        measured("By chance", "chance_consistency"),
    ]
    scores = {"consistency": "Consistency", "pcs": "PCS", "bcc": "BCC"}

    def difference(record: Record) -> str:
        value = record["difference"]
        return f"{100 * value:.1f} points" if record["metric"] in headings else number(value)

    between = [
        Column("Measure", lambda record: (headings | scores)[record["metric"]], numeric=False),
        named("Lowest group", "lowest"),
        named("Highest group", "highest"),
        Column("Difference", difference),
        measured("Ratio", "ratio", lambda ratio: number(ratio, 2)),
    ]
    return Grouping(
        name(records[0]["column"]),
        _reading(summary, lead, records),
        tabulate(sorted(records, key=lambda record: -record["rows"]), columns, most),
        tabulate(disparities, between, len(disparities)),
        sum(record["scored"] is None for record in records),
    )


def _decision(summary: Record, lead: Record, side: str) -> str:
    label = matching(summary["decisions"], lead, "decision_column")[0][side] or side
    sign = " " if label.startswith(("at least", "below")) else "\N{NO-BREAK SPACE}= "
    return f"{name(lead['decision_column'])}{sign}{name(label)}"


def _label(record: Record) -> Cell:
    return Cell(name(record["value"]), "too small to show" if record["scored"] is None else "")


def _reading(summary: Record, lead: Record, records: Sequence[Record]) -> str:
    """Sets the least flagged group against the most flagged."""
    rated = [record for record in records if record["flag_rate"] is not None]
    rated.sort(key=lambda record: record["flag_rate"])
    if not rated or percent(rated[0]["flag_rate"]) == percent(rated[-1]["flag_rate"]):
        return ""
    low, high = rated[0], rated[-1]

    def both(key: str) -> str:
        return f"{percent(low[key])} against {percent(high[key])}"

    column = name(low["column"])
    text = (
        f"People with {column} = {name(low['value'])} are flagged less often than those with "
        f"{column} = {name(high['value'])} ({both('flag_rate')})."
    )
    rates = lead["flag_rate_positive"], lead["flag_rate_negative"]
    if None in rates or rates[0] == rates[1]:
        return text
    positive = rates[0] > rates[1]
    key = "flag_rate_positive" if positive else "flag_rate_negative"
    shares = [one["positive_rate"] if positive else 1 - one["positive_rate"] for one in (low, high)]
    got = outcome(summary, lead, positive=positive)
    is_comparable = None not in (low[key], high[key])
    if shares[1] - shares[0] < _NOTABLE_DIFFERENCE:
        return text + f" Among those who got {got}, the rates are {both(key)}." * is_comparable
    return (
        f"{text} That need not mean better treatment: it may only reflect that they less often "
        f"get {got} ({shares[0]:.1%} against {shares[1]:.1%}), which draws flags at the higher "
        "rate." + f" Among those who got it, the flag rates are {both(key)}." * is_comparable
    )

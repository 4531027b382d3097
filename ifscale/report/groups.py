"""The figures of each group, and the differences between groups."""

from dataclasses import dataclass

from ifscale.report.contrasts import contrast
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
from ifscale.summary.sentences import Record, label_link, number, percent


@dataclass(frozen=True)
class Grouping:
    column: str
    contrast: str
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
        return f"{100 * value:z.1f} points" if record["metric"] in headings else number(value)

    between = [
        Column("Measure", lambda record: (headings | scores)[record["metric"]], numeric=False),
        named("Lowest group", "lowest"),
        named("Highest group", "highest"),
        Column("Difference", difference),
        measured("Ratio", "ratio", lambda ratio: number(ratio, 2)),
    ]
    return Grouping(
        name(records[0]["column"]),
        contrast(summary, lead, records),
        tabulate(sorted(records, key=lambda record: -record["rows"]), columns, most),
        tabulate(disparities, between, len(disparities)),
        sum(record["scored"] is None for record in records),
    )


def _decision(summary: Record, lead: Record, side: str) -> str:
    label = matching(summary["decisions"], lead, "decision_column")[0][side] or side
    sign = label_link(summary, lead["decision_column"]).replace(" =", "\N{NO-BREAK SPACE}=")
    return f"{name(lead['decision_column'])}{sign}{name(label)}"


def _label(record: Record) -> Cell:
    return Cell(name(record["value"]), "too small to show" if record["scored"] is None else "")

"""The tables that cover every decision column, similarity and k."""

from ifscale.report.tables import (
    SCORE_COLUMNS,
    Cell,
    Column,
    Table,
    measured,
    name,
    named,
    points,
    setting_columns,
    span,
    tabulate,
    whole,
)
from ifscale.summary.sentences import Record, number, percent

_VERDICT_ORDER = {"fail": 0, "inconclusive": 1}


def scores(summary: Record, most: int) -> Table:
    records = summary["metrics"]
    return tabulate(records, [*setting_columns(records, always=True), *SCORE_COLUMNS], most)


def ties(summary: Record, most: int) -> Table:
    records = [record for record in summary["metrics"] if record["licc_bounds"]]
    columns = [
        *setting_columns(records, always=True),
        measured("Flagged", "licc", whole),
        Column("Fewest to most", lambda record: span(record["licc_bounds"], whole)),
        measured("Mean in a lottery", "licc_expected", whole),
        measured("Consistency", "consistency"),
        Column("Lowest to highest", lambda record: span(record["consistency_bounds"])),
    ]
    return tabulate([record for record in records if record["scored"]], columns, most)


def robustness(summary: Record, most: int) -> Table:
    def largest(record: Record) -> str:
        is_bound = record.get("max_change_is_lower_bound") and record["max_change"] is not None
        return "at least " * bool(is_bound) + number(record["max_change"], 2)

    records = summary["robustness"]
    columns = [
        Column("Similarities", lambda one: f"{name(one['a'])} → {name(one['b'])}", numeric=False),
        *setting_columns(records),
        measured("Flag changes (SRIC)", "sric", percent),
        measured("Score changes", "prop_change", percent),
        Column("Largest change", largest),
    ]
    return tabulate(records, columns, most)


def reference_name(comparison: Record) -> str:
    return f"{name(comparison['column'])} = {name(comparison['reference'])}"


def comparisons(summary: Record, most: int) -> Table:
    def verdict(record: Record) -> Cell:
        if record["adjusted_gap"] is None:
            return Cell("too few to say" if record["gap"] is None else "cannot be judged")
        return Cell("disparity", stressed=True) if record["disparity"] else Cell("not clear")

    def distances(record: Record) -> str:
        return " / ".join(
            number(record.get(key), 2) for key in ("own_distance", "reference_distance")
        )

    records = sorted(summary["comparisons"], key=lambda record: not record["disparity"])
    columns = [
        named("Group", "value"),
        *[Column("Against", reference_name, numeric=False)]
        * (len(set(map(reference_name, records))) > 1),
        *setting_columns(records),
        Column("Finding", verdict, numeric=False),
        Column(
            "Adjusted gap",
            lambda one: Cell(
                points(one["adjusted_gap"]),
                span(one["interval"], points) if one["interval"] else "",
            ),
        ),
        measured("Raw gap", "gap", points),
        measured("Blind gap", "blind_gap", points),
        measured("People compared", "compared", whole),
        Column("Distance, own / reference", distances),
    ]
    return tabulate(records, columns, most)


def hot_spots(summary: Record, most: int) -> Table:
    records = summary.get("hot_spots", [])
    columns = [
        Column("Segment", lambda record: record["segment"], numeric=False),
        *setting_columns(records),
        measured("People", "rows", whole),
        measured("Flag rate", "flag_rate", percent),
        Column("Lift", lambda record: f"{record['lift']:.1f}×"),
    ]
    return tabulate(records, columns, most)


def gates(summary: Record, most: int) -> Table:
    def scope(gate: Record) -> str:
        k = gate.get("k")
        pair = " against ".join(filter(None, map(gate.get, ("similarity", "against"))))
        parts = [gate.get("decision_column"), pair, k and f"k = {k}", gate.get("group")]
        return ", ".join(name(part) for part in parts if part)

    def verdict(gate: Record) -> Cell:
        word = name(gate.get("verdict"))
        return Cell(word, "warns only" * (gate.get("severity") == "warn"), stressed=word != "pass")

    records = sorted(
        summary.get("gates") or [], key=lambda gate: _VERDICT_ORDER.get(gate.get("verdict"), 2)
    )
    columns = [
        Column("Verdict", verdict, numeric=False),
        Column("Trips when", lambda gate: Cell(name(gate.get("when")), scope(gate)), numeric=False),
        measured("Value", "value"),
        Column("Reason", lambda gate: gate.get("reason") or "", numeric=False),
    ]
    return tabulate(records, columns, most)

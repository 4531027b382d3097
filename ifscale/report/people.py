"""The worst cases, each beside its neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass

from ifscale.phrases import listed
from ifscale.report.tables import Cell, Column, Limits, Table, grouped, name, named, tabulate
from ifscale.spec.scales import allowed_gap
from ifscale.summary.case_sentences import tie_note
from ifscale.summary.cases import ExplainedCase, Neighbour, row_name
from ifscale.summary.formats import amount, number
from ifscale.summary.sentences import case_name
from ifscale.summary.types import Summary, decision_keys, decision_type

_MOST_DIFFERENCES = 6
_MOST_OTHER_SETTINGS = 12


@dataclass(frozen=True)
class Person:
    id: str
    setting: str
    sentence: str
    fields: Sequence[tuple[str, str]]
    fields_left_out: int
    neighbours: Table
    tie: str
    elsewhere: str


def people(summary: Summary, cases: Sequence[ExplainedCase], limits: Limits) -> list[Person]:
    return [_person(summary, own, limits) for own in grouped(cases, "row").values()]


def _person(summary: Summary, cases: list[ExplainedCase], limits: Limits) -> Person:
    """Shown under the setting that scores them lowest, for a decision that is a lead if one is."""
    case = min(
        cases, key=lambda one: (not one.get("lead"), one["consistency"] is None, one["consistency"])
    )

    def decision(neighbour: Neighbour) -> Cell:
        differs = neighbour["decision"] != case["decision"]
        if decision_type(summary, case) == "amount":
            gap = float(neighbour["decision"]) - float(case["decision"] or 0)
            within = decision_keys(summary, case).get("within", 0)
            differs = abs(gap) > allowed_gap(within, float(case["decision"] or 0))
            return Cell(f"{neighbour['decision']} ({'+' * (gap > 0)}{amount(gap, 2)})", "", differs)
        return Cell(
            f"{name(neighbour['decision'])} ({'other' if differs else 'same'})", "", differs
        )

    columns: list[Column[Neighbour]] = [
        named("Neighbour", row_name),
        Column("Decision", decision, numeric=False),
        *([Column("Groups", _groups, numeric=False)] if case.get("groups") else []),
        Column("Distance", lambda one: number(one["distance"])),
        Column("Share of a place", lambda one: f"{one['weight']:.2g}"),
        Column("Differs in (distance added)", _differences, numeric=False),
    ]
    values = {one["column"]: one["value"] for one in [*case.get("groups", ()), *case["person"]]}
    fields = [(name(column), name(value)) for column, value in [*values.items()][: limits.fields]]
    others = [
        f"{number(one['consistency'], 2)} ({name(case_name(summary, one))})"
        for one in cases
        if one is not case
    ]
    return Person(
        name(row_name(case)),
        name(case_name(summary, case)),
        case["sentence"],
        fields,
        len(values) - len(fields),
        tabulate(case["neighbours"], columns, limits.neighbours),
        tie_note(case),
        listed(others, _MOST_OTHER_SETTINGS),
    )


def _groups(neighbour: Neighbour) -> str:
    texts = [f"{name(one['column'])} = {name(one['value'])}" for one in neighbour["groups"]]
    return listed(texts, _MOST_DIFFERENCES)


def _differences(neighbour: Neighbour) -> str:
    largest_first = sorted(neighbour["differences"], key=lambda one: -one["distance"])
    texts = [
        f"{name(one['column'])} = {name(one['value'])} (+{one['distance']:.2g})"
        for one in largest_first[:_MOST_DIFFERENCES]
    ]
    texts += [""] * (len(largest_first) - len(texts))  # only counted, and masking a name is slow
    return listed(texts, _MOST_DIFFERENCES) or "no feature of this similarity"

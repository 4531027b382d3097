"""The worst cases, each beside its neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass

from ifscale.phrases import listed
from ifscale.report.limits import Limits
from ifscale.report.tables import Cell, Column, Table, grouped, measured, name, named, tabulate
from ifscale.summary.sentences import Record, case_name, number, tie_note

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


def people(summary: Record, cases: Sequence[Record], limits: Limits) -> list[Person]:
    return [_person(summary, own, limits) for own in grouped(cases, "row").values()]


def _person(summary: Record, cases: list[Record], limits: Limits) -> Person:
    """Shown under the setting that scores them lowest."""
    case = min(cases, key=lambda one: (one["consistency"] is None, one["consistency"]))

    def decision(neighbour: Record) -> Cell:
        differs = neighbour["positive"] != case["positive"]
        return Cell(
            f"{name(neighbour['decision'])} ({'other' if differs else 'same'})", "", differs
        )

    columns = [
        named("Neighbour", "id"),
        Column("Decision", decision, numeric=False),
        *([Column("Groups", _groups, numeric=False)] if case.get("groups") else []),
        measured("Distance", "distance"),
        measured("Share of a place", "weight", lambda weight: f"{weight:.2g}"),
        Column("Differs in (distance added)", _differences, numeric=False),
    ]
    values = {one["column"]: one["value"] for one in [*case.get("groups", ()), *case["person"]]}
    fields = [(name(column), name(value)) for column, value in values.items()][: limits.fields]
    others = [
        f"{number(one['consistency'], 2)} ({name(case_name(summary, one))})"
        for one in cases
        if one is not case
    ]
    return Person(
        name(case["id"]),
        name(case_name(summary, case)),
        case["sentence"],
        fields,
        len(values) - len(fields),
        tabulate(case["neighbours"], columns, limits.neighbours),
        tie_note(case),
        listed(others, _MOST_OTHER_SETTINGS),
    )


def _groups(neighbour: Record) -> str:
    texts = [f"{name(one['column'])} = {name(one['value'])}" for one in neighbour["groups"]]
    return listed(texts, _MOST_DIFFERENCES)


def _differences(neighbour: Record) -> str:
    largest_first = sorted(neighbour["differences"], key=lambda one: -one["distance"])
    texts = [
        f"{name(one['column'])} = {name(one['value'])} (+{one['distance']:.2g})"
        for one in largest_first
    ]
    return listed(texts, _MOST_DIFFERENCES) or "no feature of this similarity"

"""One person beside their neighbours, for `explain` and for the report's worst cases."""

from collections.abc import Callable

from ifscale.phrases import listed, value_text
from ifscale.render.blocks import Blocks, Cell, Column, Fields, Limits, Table, Text
from ifscale.render.formats import figure, words
from ifscale.render.sentences import tie_note
from ifscale.render.wording import wording
from ifscale.summary.cases import ExplainedCase, Neighbour, Value, row_name
from ifscale.summary.types import Summary


def person(case: ExplainedCase) -> Blocks:
    def pairs(values: list[Value]) -> list[tuple[str, str]]:
        return [(value["column"], value_text(value["value"])) for value in values]

    yield Fields(pairs(case["person"]))
    yield Fields(pairs(case.get("groups") or []), "Groups")


def neighbours(
    case: ExplainedCase,
    summary: Summary | None,
    limits: Limits,
    link: Callable[[str], str] = lambda _: "",
) -> Blocks:
    """A saved population has no summary."""

    def decision(neighbour: Neighbour) -> Cell:
        if summary is None:
            return Cell(neighbour["decision"])
        return wording(summary, case).neighbour_decision(case["decision"], neighbour["decision"])

    def group(place: int, column: str) -> Column:
        return words(column, lambda own: value_text(own["groups"][place]["value"]), short=column)

    def differences(neighbour: Neighbour) -> str:
        texts = [
            f"{own['column']} {value_text(own['value'])} (+{own['distance']:.3f})"
            for own in sorted(neighbour["differences"], key=lambda own: -own["distance"])
        ]
        return listed(texts, limits.differences, "; ") or "no feature"

    groups = (case.get("groups") or [])[: limits.groupings]
    columns = [
        Column(
            "Neighbour", lambda own: Cell(row_name(own), link=link(str(own["id"]))), numeric=False
        ),
        Column("Decision", decision, case["decision_column"], numeric=False),
        *(group(place, own["column"]) for place, own in enumerate(groups)),
        words("Differs in (distance added)", differences, short="differs in"),
        figure("Distance", "distance"),
        figure("Share of a place", "weight", "{:.3g}".format, short="place"),
    ]
    yield Text(case["sentence"])
    yield Table(case["neighbours"], columns, "neighbour", limits.neighbours, "ifscale explain")
    yield Text(tie_note(case), "note")

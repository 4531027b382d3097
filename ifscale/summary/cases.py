"""The shape of an explained case, as in `explain --json` and cases.parquet."""

from typing import NotRequired, TypedDict

from ifscale.summary.types import Setting


class Value(TypedDict):
    column: str
    value: str | None


class Difference(Value):
    distance: float


class _Row(TypedDict):
    id: int | str
    row: int
    source_file: NotRequired[str]  # without an id, of an input in several files
    source_row: NotRequired[int]


class Neighbour(_Row):
    distance: float
    weight: float
    positive: bool | None  # None unless the decision is binary
    decision: str
    groups: list[Value]
    differences: list[Difference]


class Tie(TypedDict):
    rows: int
    positive: int | None
    alike: int | None  # with the row's own decision, unless that is an amount
    places: int
    shown: int


class ExplainedCase(_Row, Setting):
    positive: bool | None
    decision: str | None  # None for a row that is checked before its decision
    consistency: float | None
    consistency_min: float | None
    consistency_max: float | None
    flagged: bool | None
    excess: float | None
    kth_distance: float | None
    expected: float | None
    lead: bool | None
    person: list[Value]
    groups: list[Value]
    neighbours: list[Neighbour]
    neighbour_people: NotRequired[int]  # with a person key: how many the neighbours shown are
    tie: Tie
    sentence: str


def row_name(row: ExplainedCase | Neighbour) -> str:
    file = row.get("source_file")
    return f"{row['id']} (row {row['source_row']} of {file})" if file else str(row["id"])

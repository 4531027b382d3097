"""Tables of bounded length, and the text of their cells."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ifscale.report.limits import clip
from ifscale.summary.sentences import Record, number, percent, value_text

Format = Callable[[Any], str]


class Cell(NamedTuple):
    text: str
    detail: str = ""  # in small print below the text
    stressed: bool = False


class Column(NamedTuple):
    heading: str
    cell: Callable[[Record], str | Cell]
    numeric: bool = True


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    left_out: int


def tabulate(records: Sequence[Record], columns: Sequence[Column], most: int) -> Table:
    cells = [[column.cell(record) for column in columns] for record in records[:most]]
    rows = [[Cell(cell) if isinstance(cell, str) else cell for cell in row] for row in cells]
    return Table(columns, rows, len(records) - len(rows))


def named(heading: str, key: str) -> Column:
    return Column(heading, lambda record: name(record.get(key)), numeric=False)


def measured(heading: str, key: str, text: Format = number) -> Column:
    """A figure, above its interval if it is an estimate."""

    def cell(record: Record) -> Cell:
        interval = (record.get("intervals") or {}).get(key)
        is_estimate = record.get(key) is not None and interval and interval[0] != interval[1]
        return Cell(text(record.get(key)), span(interval, text) if is_estimate else "")

    return Column(heading, cell)


def setting_columns(records: Sequence[Record], *, always: bool = False) -> list[Column]:
    """The columns that tell these records apart. `always` keeps the similarity and k."""
    columns = {
        "decision_column": named("Decision", "decision_column"),
        "similarity": named("Similarity", "similarity"),
        "k": measured("k", "k"),
    }
    return [
        column
        for key, column in columns.items()
        if len({record.get(key) for record in records}) > 1 or (always and key != "decision_column")
    ]


def matching(records: Sequence[Record], model: Record, *keys: str) -> list[Record]:
    """The records that agree with `model` in `keys`; by default, those of the same setting."""
    keys = keys or ("decision_column", "similarity", "k")
    return [record for record in records if all(record[key] == model[key] for key in keys)]


def grouped(records: Sequence[Record], *keys: str) -> Mapping[Any, list[Record]]:
    groups: dict[Any, list[Record]] = {}
    for record in records:
        groups.setdefault(tuple(record.get(key) for key in keys), []).append(record)
    return groups


def name(value: object) -> str:
    return clip(value_text(None if value is None else str(value)))


def span(ends: Sequence[float] | None, text: Format = number) -> str:
    return "-" if not ends else f"{text(ends[0])} to {text(ends[1])}"


def whole(value: float | None) -> str:
    return "-" if value is None else f"{value:z,.0f}"


def points(value: float | None) -> str:
    """A difference of shares, in percentage points."""
    return "-" if value is None else f"{100 * value:+z.1f}"


SCORE_COLUMNS = (
    measured("Flagged (LICC)", "licc", whole),
    measured("Flag rate", "flag_rate", percent),
    measured("Consistency", "consistency"),
    measured("By chance", "chance_consistency"),
    measured("PCS", "pcs"),
    measured("BCC", "bcc"),
    measured("BCC with penalty", "bcc_penalty"),
)

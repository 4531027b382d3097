"""What a section is made of. Blocks hold plain text, which each renderer escapes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Flag, auto
from typing import Any, Literal, NamedTuple, Self, TypeAlias

from ifscale.phrases import counted
from ifscale.results.history import HistoryRecord
from ifscale.summary.cases import ExplainedCase
from ifscale.summary.records import grouped
from ifscale.summary.types import Metrics, Summary


class Medium(Flag):
    BRIEF = auto()  # the terminal, without --verbose
    TERMINAL = auto()
    NOTEBOOK = auto()
    PAGE = auto()


class Limits(NamedTuple):
    """The most of each kind of thing that is shown."""

    findings: int = 8  # at the top
    decisions: int = 4
    groupings: int = 6
    rows: int = 40
    notes: int = 30
    people: int = 10
    neighbours: int = 15
    fields: int = 30
    differences: int = 6
    scales: int = 12

    def halved(self) -> Self:
        return type(self)(*(max(1, most // 2) for most in self))


class Text(NamedTuple):
    text: str
    style: Literal["plain", "headline", "strong", "alarm", "note", "caution", "command", "step"] = (
        "plain"
    )


class Help(NamedTuple):
    """How to read what is beside it. Only the page has room for it."""

    text: str
    link: str = ""


class Heading(NamedTuple):
    text: str
    detail: str = ""


class Bullets(NamedTuple):
    items: Sequence[str]
    noun: str = "note"


class Definitions(NamedTuple):
    """Terms and their texts. One without a text is left out."""

    texts: Mapping[str, str | None]


class Fields(NamedTuple):
    """One person's columns and values."""

    pairs: Sequence[tuple[str, str]]
    label: str = ""


class Tiles(NamedTuple):
    """Figures in large print, each above its caption."""

    pairs: Sequence[tuple[str, str]]


class Cell(NamedTuple):
    text: str
    detail: str = ""  # in small print below the text, but not in the terminal
    stressed: bool = False
    link: str = ""


class Column(NamedTuple):
    heading: str
    cell: Callable[[Any], str | Cell]
    short: str = ""  # the heading in the terminal, if it is not the same in lower case
    numeric: bool = True
    page_only: bool = False
    link: str = ""  # of the heading


class Table(NamedTuple):
    records: Sequence[Any]
    columns: Sequence[Column]
    noun: str = "row"
    most: int | None = None  # if not the limit on rows
    where: str = ""  # the other records are, if not in the summary

    def rows(self) -> list[list[Cell]]:
        rows = ([column.cell(record) for column in self.columns] for record in self.records)
        return [[Cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]


class Chart(NamedTuple):
    title: str
    caption: str
    spec: Mapping[str, Any]  # Vega-Lite
    legend: Sequence[str] = ()


class Charts(NamedTuple):
    charts: Sequence[Chart]


class Entry(NamedTuple):
    number: int
    status: str
    headline: str
    notes: Sequence[str]
    link: str = ""  # to its people


class Findings(NamedTuple):
    entries: Sequence[Entry]


class Strip(NamedTuple):
    """A row of a plot: a bar between its ends, or with a point, a line through that."""

    label: str
    figure: str
    look: str  # a status, "total" or "step"
    ends: Sequence[float] = ()
    point: float | None = None
    margin: float = 0


class Plot(NamedTuple):
    """Rows along one axis, each with a label that stays text."""

    strips: Sequence[Strip]
    title: str
    caption: str
    ticks: Mapping[float, str]
    low: float
    high: float

    def at(self, value: float) -> str:
        return f"{(value - self.low) / (self.high - self.low):.2%}"


class LeftOut(NamedTuple):
    """Says that a list was cut short, if the number is above zero."""

    number: int
    noun: str
    where: str = ""


class Card(NamedTuple):
    """Blocks that stay together, in a frame."""

    blocks: Sequence["Block"]


_Words: TypeAlias = Text | Help | Heading | Bullets | Definitions | Fields | Findings | LeftOut
Block: TypeAlias = _Words | Tiles | Table | Charts | Plot | Card
Blocks: TypeAlias = Iterator[Block]


class View(NamedTuple):
    """What a section is given: the summary, and where it is to be shown."""

    summary: Summary
    medium: Medium
    limits: Limits = Limits()
    cases: Sequence[ExplainedCase] = ()
    history: Sequence[HistoryRecord] = ()
    out: str | None = None
    sink: str | None = None
    reviewed: Mapping[int, str] = {}  # the reviewers' verdicts, by finding. The leads' are at 0.
    links: Mapping[int, str] = {}  # to the people behind each, in the explorer

    def firsts(self) -> list[Metrics]:
        """For each decision column, the record of its first setting that scores anybody."""
        return [
            next((record for record in records if record["scored"]), records[0])
            for records in grouped(self.summary["metrics"], "decision_column")
        ][: self.limits.decisions]

    def has_several_decisions(self) -> bool:
        return len(self.summary["decisions"]) > 1

    def heading(self, text: str, first: Metrics, *, by_similarity: bool = True) -> Heading:
        """One that names the setting of the figures below it."""
        decision = self.has_several_decisions() and first["decision_column"]
        parts = [decision, by_similarity and first["similarity"], f"k = {first['k']}"]
        return Heading(text, ", ".join(part for part in parts if part))


_PLURALS = {"class": "classes", "person": "people", "similarity": "similarities"}
_SUMMARY_IN = {
    Medium.BRIEF: "--verbose",
    Medium.TERMINAL: "--json",
    Medium.NOTEBOOK: "result.summary",
    Medium.PAGE: "summary.json",
}


def fit(blocks: Iterable[Block], medium: Medium, limits: Limits) -> Blocks:
    """What the medium has room for: no empty block, and a note after each list that is cut."""
    is_page = medium is Medium.PAGE
    for block in blocks:
        rest = LeftOut(0, "")
        match block:
            case Help() | Tiles() | Charts() if not is_page:
                continue
            case Plot() if medium not in Medium.PAGE | Medium.NOTEBOOK:
                continue
            case Table(records, columns, noun, most, where):
                most = limits.rows if most is None else most
                columns = [column for column in columns if is_page or not column.page_only]
                block = Table(records[:most], columns)
                rest = LeftOut(len(records) - most, noun, where)
            case Bullets(items, noun):
                items = [item for item in items if item]
                block = Bullets(items[: limits.notes])
                rest = LeftOut(len(items) - limits.notes, noun)
            case Fields(pairs, label):
                block = Fields(pairs[: limits.fields], label)
                rest = LeftOut(len(pairs) - limits.fields, "field", "ifscale explain")
            case Card(inner):
                block = Card(list(fit(inner, medium, limits)))
            case LeftOut():
                rest = block
        if block is not rest and block[0]:  # the first field is the content
            yield block
        if rest.number > 0:
            plural = _PLURALS.get(rest.noun, f"{rest.noun}s")
            more = counted(rest.number, f"more {rest.noun}", f"more {plural}")
            yield Text(f"Left out here: {more}. See {rest.where or _SUMMARY_IN[medium]}.", "note")

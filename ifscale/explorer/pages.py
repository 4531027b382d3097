"""The blocks of the explorer's own pages. The findings' are the report's."""

from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any

import polars as pl

from ifscale.api.trial import Trial
from ifscale.catalogue import METRICS
from ifscale.phrases import counted, joined, value_text
from ifscale.render.blocks import Blocks, Bullets, Cell, Column, Heading, Table, Text
from ifscale.render.formats import amount, metric, number
from ifscale.render.review import treatment
from ifscale.render.wording import wording
from ifscale.runtime.arrays import Doubles
from ifscale.summary.review import NO_COMPARATOR
from ifscale.summary.types import Metrics, Summary
from ifscale.table.literals import as_text

Link = Callable[[str], str]

_SUMS = ("fair_amount", "shortfall")
_COMPARED = ("consistency", "licc", "pcs", "bcc", "bcc_penalty", "sric")
_CAPTIONS = {
    "consistency": "1 if everybody fared as their neighbours did, and 0 if nobody did.",
    "sric": "The share of people who are flagged under only one of the two similarities, with "
    "your k and delta for both.",
}


def figure_text(name: str, value: float | None) -> str:
    return amount(value) if name in _SUMS else number(value)


def texts(values: pl.Series, *, is_figure: bool = False) -> list[str]:
    """The input's values stay as they are. The audit's own figures are rounded."""
    if is_figure and values.dtype == pl.Boolean:
        return ["-" if own is None else "yes" if own else "no" for own in values]
    if is_figure and values.dtype.is_float():
        return [figure_text(values.name, own) for own in values]
    return list(map(value_text, as_text(values)))


def listing(
    frame: pl.DataFrame,
    figures: Sequence[str],
    links: Sequence[str],
    sort_link: Link | None = None,
    marks: Mapping[str, str] | None = None,
) -> Table:
    """Each row's first cell leads to the person. `marks` follow some headings."""

    def column(place: int, values: pl.Series) -> Column:
        name, shown = values.name, texts(values, is_figure=values.name in figures)
        return Column(
            name + (marks or {}).get(name, ""),
            lambda row: Cell(shown[row], link="" if place else links[row]),
            numeric=bool(place) and values.dtype.is_numeric(),
            link=sort_link(name) if sort_link else "",
        )

    return Table(range(len(frame)), [column(*pair) for pair in enumerate(frame)])


def comparators(
    records: pl.DataFrame,
    parts: Mapping[str, Doubles],
    figures: Sequence[str],
    names: Mapping[str, str],
    decision: str,
    link: Link,
) -> Blocks:
    """A column for the person, and one for each comparator. `names` are the list's own."""
    if why := records[NO_COMPARATOR][0]:
        yield Text(why)
    if len(records) == 1:
        return
    hidden = {"case", "role", "id", "expected", NO_COMPARATOR, *figures}
    lines = {
        own.name: texts(own, is_figure=own.name == "distance")
        for own in records
        if own.name not in hidden
    }
    added = {names.get(name, name): own for name, own in parts.items()}

    def column(place: int, role: str, id: str) -> Column:
        def cell(line: str) -> Cell:
            is_other = line != "distance" and lines[line][place] != lines[line][0]
            term = added[line][place - 1] if place and line in added else 0
            return Cell(lines[line][place], f"+{term:.3f}" if term else "", is_other)

        heading = f"{role.capitalize()}: {id}" if place else "This person"
        return Column(heading, cell, numeric=False, link=link(id) if place else "")

    people = zip(records["role"], as_text(records["id"]), strict=True)
    order = sorted(lines, key=lambda line: (line != "decision", line == "distance"))
    columns = [column(place, *own) for place, own in enumerate(people)]
    named = Column("Column", lambda line: decision if line == "decision" else line, numeric=False)
    yield Table(order, [named, *columns], most=len(order))
    dominant = "A dominant comparator fared better though no better on merit, or the reverse."
    legend = "What differs is in bold, above what it adds to the distance."
    yield Text(joined(legend, "dominant" in records["role"] and dominant), "note")


def metrics(summary: Summary, own: Metrics, trial: Trial | None) -> Blocks:
    def side(heading: str, record: Metrics) -> Column:
        return Column(heading, lambda key: metric(key).cell(record))

    def name(key: str) -> Cell:
        return Cell(METRICS[key].label, _CAPTIONS.get(key, METRICS[key].caption))

    estimated = "" if summary["mode"] == "exact" else f" ({summary['mode']} mode)"
    columns = [Column("Metric", name, numeric=False), side(f"The audit{estimated}", own)]
    if trial:
        columns.append(side("Yours (from a sample)" if trial.sampled else "Yours", trial.metrics))
    yield Table(_COMPARED if trial and "sric" in trial.metrics else _COMPARED[:-1], columns)
    if trial and trial.sampled:
        yield Text(
            f"Yours are estimates from {trial.sampled:,} people chosen at random, each above its "
            "95% interval. Their neighbours were sought in the whole table.",
            "note",
        )
    if trial:
        notes = joined(
            "A setting is not better because it flags fewer people. The findings do not change "
            "here: they need a new audit.",
            summary["spec"].get("row_weight")
            and "Means and shares use the audit's row weights, and counts of people do not.",
            estimated
            and "The audit's figures are estimates, and who changed sides is found from exact "
            "neighbours, so the two may not add up.",
        )
        yield Text(notes, "note")


def changed_sides(trial: Trial, table: Table) -> Blocks:
    now, everyone = int(trial.changed.is_flagged.sum()), len(trial.changed.rows)
    among = f"Of the {trial.sampled:,} people in the sample, " if trial.sampled else "In all, "
    yield Heading("Who changed sides")
    yield Text(
        f"{among}{counted(everyone, 'person', 'people')} changed sides: {now:,} newly flagged, "
        f"and {everyone - now:,} no longer flagged."
    )
    if everyone:
        yield Text("An id opens that person with the audit's neighbours, not yours.", "note")
        yield table


def notes(trial: Trial) -> Blocks:
    if trial.notes:
        yield Heading("How the columns were read")
        yield Bullets(trial.notes)


def kept_scores(summary: Summary, scores: Mapping[str, Any]) -> str:
    """Whose scores a list lacks."""
    if not scores:
        return "This audit kept no scores (--rows none). Open a person to see theirs."
    return joined(
        summary["mode"] == "sample"
        and "This audit scored only a sample, so more people would be flagged than are here.",
        summary["spec"].get("rows") == "flagged"
        and "This audit kept the scores only of people who are flagged or leads.",
    )


def meanings(summary: Summary, decision: str, number: int | None, names: Container[str]) -> Blocks:
    """Of the audit's own figures among the `names`."""
    how = (
        treatment(summary["findings"][number - 1])
        if "expected_elsewhere" in names and number
        else ""
    )
    kind = wording(summary, {"decision_column": decision})
    known = {
        "consistency": "1 if those most like a person fared as they did, and 0 if none did.",
        "flagged": "Their consistency is low.",
        "expected": f"{kind.expected_help} The lower, the more surprising.",
        "lead": "Their decision is among the most surprising, so their file is worth reading.",
        "expected_elsewhere": f"Their chance of such an outcome, had they been treated {how}.",
        "fair_amount": "The amount that a model expects under that treatment.",
        "shortfall": "How far the person's amount is from that, to their loss.",
    }
    if lines := [f"{name}: {text}" for name, text in known.items() if name in names]:
        yield Bullets(lines)

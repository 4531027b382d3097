"""Shows the summary's findings, their evidence, and what the audit did not cover."""

from collections.abc import Iterator, Sequence

from ifscale.phrases import counted, joined, listed, value_text
from ifscale.render import plots
from ifscale.render.blocks import (
    Block,
    Blocks,
    Card,
    Cell,
    Charts,
    Column,
    Entry,
    Findings,
    Heading,
    Help,
    LeftOut,
    Medium,
    Table,
    Text,
    View,
)
from ifscale.render.formats import amount, figure, p_value, percent, setting_columns, whole, words
from ifscale.summary.findings import NEXT, evidence, tally
from ifscale.summary.records import grouped, matching
from ifscale.summary.terms import Terms
from ifscale.summary.types import Benchmark, Comparison, Finding, Summary, field

_OPENING_NOTES = 2
_MOST_CONTROLS = 12
_ABOVE_PLOT = 3  # findings, or more if more are found or withheld
_MEANINGS = {
    "found": "larger than chance explains, but no proof of discrimination",
    "withheld": "the table allows no fair comparison, so nobody is cleared",
    "unclear": "too little evidence either way, which is no all-clear",
    "cleared": "any gap between similar people is small",
}


def _numbered(summary: Summary) -> list[tuple[int, Finding]]:
    return list(enumerate(summary.get("findings", []), 1))


def opening(view: View) -> Blocks:
    numbered = _numbered(view.summary)
    findings, most = [finding for _, finding in numbered], view.limits.findings
    if view.medium is Medium.PAGE:
        grave = sum(finding["status"] in ("found", "withheld") for finding in findings)
        most = min(most, max(grave, _ABOVE_PLOT))
    entries = [
        Entry(at, own["status"], own["headline"], _note(view, at, own), view.links.get(at, ""))
        for at, own in numbered[:most]
    ]
    yield Findings(entries)
    if rest := findings[most:]:
        place = "--verbose lists them." if view.medium is Medium.BRIEF else "They are below."
        yield Text(f"There are more findings: {tally(rest)}. {place}", "strong")
    if findings and view.medium in Medium.PAGE | Medium.NOTEBOOK:
        yield from _for_a_board(view, numbered)
    yield from _untested(view)


def _for_a_board(view: View, numbered: list[tuple[int, Finding]]) -> Blocks:
    summary, findings = view.summary, [finding for _, finding in numbered]
    if (step := findings[0]["detail"].rpartition("\n")[2]).startswith(NEXT):
        which = "for finding 1, " if findings[1:] else ""
        yield Text(f"{NEXT}{which}{step.removeprefix(NEXT)}", "step")
    drawn = [pair for pair in numbered if pair[1]["kind"] != "concentration"]
    for decision in summary["spec"]["decision"][: view.limits.decisions]:
        own = [pair for pair in drawn if pair[1]["decision_column"] == decision]
        if any(finding["interval"] for _, finding in own):
            terms = Terms.of(summary, own[0][1])
            name = decision if own[0][1]["decision_class"] else ""
            yield plots.forest(own[: view.limits.rows], terms, name)
            yield LeftOut(len(own) - view.limits.rows, "finding")
    statuses = dict.fromkeys(finding["status"] for finding in findings)
    yield Text(" ".join(f"{own.capitalize()}: {_MEANINGS[own]}." for own in statuses), "note")


def _note(view: View, number: int, finding: Finding) -> list[str]:
    paragraphs = finding["detail"].split("\n")
    if view.medium is Medium.TERMINAL:
        return paragraphs
    reviewed = [view.reviewed[number]] if number in view.reviewed else []
    return [*(paragraphs[:1] if number <= _OPENING_NOTES else []), *reviewed]


def _untested(view: View) -> Blocks:
    """How to ask for the findings that this audit's settings could not give."""
    summary, spec = view.summary, view.summary["spec"]
    if not summary["rows"]:
        return
    if summary.get("against") and not summary.get("shifts"):
        yield Text("No shift from the population was tested.")
    if spec["reference"]:
        return
    names = ["+".join(group) for group in spec["groups"]] + list(spec.get("group_shares", ()))
    column = names[0] if names else "COLUMN"
    how = f'reference="{column}"' if view.medium is Medium.NOTEBOOK else f"--reference {column}"
    yield Text(f"No gap between groups was tested. To test for one, add {how}.")


def details(view: View) -> Blocks:
    summary, numbered, funnelled = view.summary, _numbered(view.summary), set()
    for number, finding in numbered[: view.limits.rows]:
        title = f"{number}. {finding['status'].capitalize()}: {plots.label(finding)}"
        blocks: list[Block] = [Heading(title, finding["id"]), Text(finding["headline"], "strong")]
        blocks += map(Text, finding["detail"].split("\n"))
        blocks.append(Text(view.reviewed.get(number, ""), "step"))
        if number in view.links:
            blocks.append(Help(f"See the people behind finding {number}", view.links[number]))
        is_drawn = number <= view.limits.findings or finding["status"] == "found"
        keys = ("decision_column", "decision_class", "column", "group")
        if finding["kind"] == "gap" and is_drawn:
            blocks += _of_gap(summary, finding)
        elif finding["kind"] == "unit" and (key := tuple(map(finding.get, keys))) not in funnelled:
            funnelled.add(key)
            blocks += _of_units(summary, finding, keys)
        yield Card(blocks)
    yield LeftOut(len(numbered) - view.limits.rows, "finding")


def _of_gap(summary: Summary, finding: Finding) -> Blocks:
    (record, parts), terms = evidence(summary, finding), Terms.of(summary, finding)
    if not parts or record["adjusted_gap"] is None:
        return
    yield plots.waterfall(record, parts, terms)
    columns = [
        words("How the groups differ", "feature"),
        figure(f"Mean for {value_text(record['value'])}", "group_mean", amount),
        figure(f"Mean for {value_text(record['reference'])}", "reference_mean", amount),
        figure("How far it gives the group away", "stands_in", percent),
    ]
    unequal = sorted(parts, key=lambda part: -(part["stands_in"] or 0))
    yield Table(unequal, columns, "column", _MOST_CONTROLS)


def _of_units(summary: Summary, finding: Finding, keys: Sequence[str]) -> Blocks:
    if units := [own for own in matching(summary["units"], finding, *keys) if own["interval"]]:
        numbers = {
            own["value"]: number
            for number, own in _numbered(summary)
            if own["kind"] == "unit" and own["interval"] and matching([own], finding, *keys)
        }
        yield Charts([plots.funnel(units, numbers, Terms.of(summary, finding))])


def figures(view: View) -> Blocks:
    """The records behind the findings, with those that gave none of their own."""
    summary = view.summary

    def gap(heading: str, key: str, *, page_only: bool = False) -> Column:
        def cell(record: Comparison | Benchmark) -> str:
            value, terms = field(record, key), Terms.of(summary, record)
            if key in ("observed", "expected") and value is not None and not record.get("group"):
                return terms.level(value)
            ends = [] if value is None else value if key == "interval" else [value]
            return " to ".join(terms.figure(end, record["interval"], "+") for end in ends) or "-"

        return Column(heading, cell, page_only=page_only)

    def table(records: Sequence[Comparison | Benchmark], noun: str, *own: Column) -> Table:
        columns = [
            words(noun.capitalize(), _subject),
            *setting_columns(records),
            Column("Status", lambda r: Cell(r["status"], "", r["status"] == "found"), "", False),
            figure("People", "rows", whole),
            *own,
            gap("95% interval", "interval"),
            figure("p-value", "p_value", p_value),
        ]
        return Table(sorted(records, key=lambda r: r["status"] != "found"), columns, noun)

    for records in grouped(summary["comparisons"], "column", "reference"):
        yield Heading(f"Against {records[0]['column']} = {value_text(records[0]['reference'])}")
        gaps = [gap("Raw gap", "raw_gap"), gap("Matched gap", "matched_gap", page_only=True)]
        yield table(records, "group", *gaps, gap("Adjusted gap", "adjusted_gap"))
    beside = [gap(key.capitalize(), key) for key in ("observed", "expected", "difference")]
    for units in grouped(summary.get("units", []), "column"):
        yield Heading(f"Each {units[0]['column']} against the typical one")
        yield table(units, "unit", *beside)
    if shifts := summary.get("shifts"):
        yield Heading("Against the population")
        yield table(shifts, "group", *beside)
    if summary["comparisons"] or summary.get("units") or shifts:
        yield Help(
            "Gaps and differences are in percentage points, or in an amount's own unit. Each "
            "interval stands alone. A p-value is against a gap too small to matter, and allows for "
            "the number of questions asked, so an interval can exclude 0 and still be unclear."
        )


def _subject(record: Comparison | Benchmark) -> str:
    name = "everybody" if record["column"] is None else value_text(record["value"])
    return ", ".join(filter(None, [name, field(record, "group"), record.get("decision_class")]))


def coverage(view: View) -> Blocks:
    columns = [
        words("Left out", lambda line: line[0]),
        words("Why", lambda line: line[1]),
    ]
    lines = [*_rows_left_out(view.summary), *_columns_left_out(view.summary)]
    yield Table(lines, columns, "reason")


def _rows_left_out(summary: Summary) -> Iterator[tuple[str, str]]:
    spec, undecided, inputs = summary["spec"], summary["dropped_undecided"], summary["inputs"]
    if where := spec.get("where"):
        unmet = sum(own.get("rows", 0) for own in inputs) - summary["rows"] - undecided
        is_known = all("rows" in own for own in inputs) and unmet >= 0
        yield counted(unmet, "row") if is_known else "Some rows", f"The condition is {where}"
    if undecided:
        yield counted(undecided, "row"), "No decision"
    if not (where or undecided):
        yield "0 rows", "Every row of the input was audited"
    for name, own in summary.get("by_decision", {}).items():
        if more := own["dropped_undecided"] - undecided:
            yield f"{counted(more, 'more row')}, for {name}", "No decision in that column"
    if unscored := summary["metrics"][0]["unscored"]:
        yield f"{counted(unscored, 'row')}, from consistency", "No neighbour"
    least = spec["min_group_size"]
    for groups in grouped(matching(summary["groups"], summary["metrics"][0]), "column"):
        if small := [group["rows"] for group in groups if group["rows"] < least]:
            yield (
                f"{counted(sum(small), 'row')}, from the figures by {groups[0]['column']}",
                f"In {counted(len(small), 'group')} of fewer than {least:,} people",
            )


def _columns_left_out(summary: Summary) -> Iterator[tuple[str, str]]:
    """From what makes people similar."""
    spec, guessed = summary["spec"], summary.get("left_out", {})
    used = {name for own in spec["similarity"].values() for name in own["features"]}
    ids = [spec["id"]] if isinstance(spec["id"], str) else spec["id"] or []
    reasons = {
        **dict.fromkeys(spec["exclude"], "Excluded in the settings"),
        **{name: why[:1].upper() + why[1:] for name, why in guessed.items()},
        **dict.fromkeys(spec.get("carry", ()), "Carried: allowed for in gaps, but no feature"),
        **{
            name: "A group, which must not make people differ" for g in spec["groups"] for name in g
        },
        **dict.fromkeys(filter(None, [*ids, spec.get("person")]), "An identifier"),
    }
    for why in dict.fromkeys(reasons.values()):
        if names := [name for name in reasons if reasons[name] == why and name not in used]:
            yield f"{counted(len(names), 'column')}: {listed(names)}", why


def scope(summary: Summary, most: int) -> str:
    """What makes people similar."""
    spec = summary["spec"]
    own = spec["similarity"].values()
    names = list(dict.fromkeys([*(n for keys in own for n in keys["features"]), *spec["match"]]))
    return joined(names and f"Similar people are alike in {listed(names, most)}.")

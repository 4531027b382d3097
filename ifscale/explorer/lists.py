"""The views that list people: everybody, or those behind a finding."""

from collections.abc import Iterator, Sequence

import flask
import polars as pl

from ifscale.errors import IfscaleError
from ifscale.explorer import pages
from ifscale.explorer.people import TESTS, Filter, People, Query, free_heading
from ifscale.explorer.requests import (
    Pages,
    awaited,
    csv_file,
    explorer,
    finding_number,
    here,
    page,
    setting,
    settings,
)
from ifscale.insights.subjects import Subjects
from ifscale.phrases import counted
from ifscale.render.blocks import Block, Entry, Findings, Text
from ifscale.render.review import ReviewList
from ifscale.summary.cohorts import of_decision
from ifscale.summary.review import FILLED_IN, NO_COMPARATOR

routes = flask.Blueprint("lists", __name__)

MOST_COLUMNS = 40
_REVIEWED = 200


def query() -> Query:
    arguments = flask.request.args
    parts = map(arguments.getlist, Filter._fields)
    filters = tuple(Filter(*own) for own in zip(*parts, strict=False) if own[0])
    return Query(filters, arguments.get("sort", ""), "descending" in arguments)


def finding_id(number: int | None) -> str | None:
    return explorer().summary["findings"][number - 1]["id"] if number else None


def recorded(at: int, number: int | None, ids: Sequence[str]) -> pl.DataFrame:
    """The verdict and the note of each."""
    decision = explorer().summary["metrics"][at]["decision_column"]
    shown = explorer().verdicts().shown(decision, finding_id(number))
    asked = pl.DataFrame({"id": ids}, {"id": pl.String})
    return asked.join(shown, "id", "left", maintain_order="left").select(FILLED_IN)


def _with_verdicts(frame: pl.DataFrame, verdicts: pl.Series) -> pl.DataFrame:
    name = free_heading("verdict", frame.columns)
    return frame.insert_column(1, verdicts.alias(name).fill_null(""))


@routes.get("/people")
def people() -> str:
    at, asked, errors = setting(), query(), dict[int, str]()
    everyone, summary = explorer().people(at), explorer().summary
    decision = summary["metrics"][at]["decision_column"]
    try:
        rows = everyone.select(asked)
    except IfscaleError:
        errors = dict(_faults(everyone, asked))
        sound = tuple(own for place, own in enumerate(asked.filters) if place not in errors)
        rows = everyone.select(asked._replace(filters=sound))
    shown = Pages.of(len(rows))
    frame, ids = everyone.at(rows[shown.rows], MOST_COLUMNS), everyone.named(rows[shown.rows])

    def sort_link(name: str) -> str:
        descending = "yes" if name == asked.sort and not asked.descending else None
        is_column = name in everyone.table.columns
        return here(sort=name, descending=descending, page=None) if is_column else ""

    table = pages.listing(
        _with_verdicts(frame, recorded(at, None, ids)["verdict"]),
        list(everyone.scores.values()),
        [here("person.person", id=id, page=None, among="people") for id in ids],
        sort_link,
        {asked.sort: " ▼" if asked.descending else " ▲"},
    )
    hidden = len(everyone.table.columns) - MOST_COLUMNS
    notes = [
        pages.kept_scores(summary, everyone.scores),
        explorer().missing and f"Only the result's own columns are shown. {explorer().missing}",
        hidden > 0 and f"The download has {counted(hidden, 'more column')}.",
    ]
    shortcuts = {
        text: here(column=everyone.scores[key], test="is", value="yes", page=None)
        for key, text in {"flagged": "Flagged", "lead": "Leads"}.items()
        if key in everyone.scores
    }
    return page(
        "people",
        "People",
        settings=settings(at),
        notes=[Text(note, "caution") for note in notes if note],
        shortcuts={"Everybody": here(column=None, test=None, value=None, page=None), **shortcuts},
        filters=[*asked.filters, Filter("", "is", "")],
        errors=errors,
        columns=everyone.table.columns,
        tests=TESTS,
        everyone=of_decision(summary, decision)["rows"],
        meanings=pages.meanings(summary, decision, None, everyone.scores),
        pages=shown,
        table=table,
        download="" if errors else here("lists.people_file", page=None),
    )


def _faults(everyone: People, asked: Query) -> Iterator[tuple[int, str]]:
    for place, own in enumerate(asked.filters):
        try:
            everyone.passing(own)
        except IfscaleError as error:
            yield place, str(error)


@routes.get("/people.csv")
def people_file() -> flask.Response:
    at = setting()
    everyone = explorer().people(at)
    rows = everyone.select(query())
    batches = (
        _with_verdicts(frame, recorded(at, None, everyone.named(rows[part]))["verdict"])
        for part, frame in everyone.batches(rows)
    )
    return csv_file(batches, "people.csv")


def _listed(at: int, number: int, subjects: Subjects, slot: int | None) -> pl.DataFrame:
    lister, decision = explorer().lister(at), explorer().summary["metrics"][at]["decision_column"]
    assert lister
    records = lister.records(subjects, slot)
    return explorer().verdicts().marked(records, decision, finding_id(number))


@routes.get("/finding")
def finding() -> str:
    at, number, summary = setting(), finding_number() or 0, explorer().summary
    subjects, own = awaited(explorer().subjects(at, number)), summary["metrics"][at]
    shown = Pages.of(len(subjects.rows))
    records = _listed(at, number, subjects.take(shown.rows), None)
    names = own["decision_column"], own["similarity"]
    listed = ReviewList(
        summary, number or None, *names, None, records[:0], shown.people, subjects.totals
    )
    whom, order = listed.whom_and_order()
    blocks: list[Block] = []
    if about := listed.finding:
        blocks.append(Findings([Entry(number, about["status"], about["headline"], [])]))
    blocks += [Text(f"These are the {whom}, the {order}."), *map(Text, listed.owed())]
    blocks += [
        Text(tally, "step") for tally in [explorer().verdicts().tallies().get(number)] if tally
    ]
    frame = records.drop("case", "role", "distance", NO_COMPARATOR, "note", "case_key", "verdict")
    if own["decision_column"] not in frame.columns:
        frame = frame.rename({"decision": own["decision_column"]})
    ids = explorer().people(at).named(subjects.rows[shown.rows])
    table = pages.listing(
        _with_verdicts(frame[:, :MOST_COLUMNS], records["verdict"]),
        ["expected", *subjects.figures],
        [here("person.person", id=id, page=None, finding=number) for id in ids],
    )
    return page(
        "finding",
        f"The people behind finding {number}" if number else "The leads",
        settings=settings(at, own["decision_column"] if number else None),
        blocks=blocks,
        meanings=pages.meanings(
            summary, own["decision_column"], number, subjects.figures or ["expected"]
        ),
        pages=shown,
        table=table,
        reviewed=min(_REVIEWED, shown.people),
        download=here("lists.finding_file", page=None),
    )


@routes.get("/review.csv")
def finding_file() -> flask.Response:
    at, number = setting(), finding_number() or 0
    subjects = awaited(explorer().subjects(at, number)).take(slice(_REVIEWED))
    return csv_file([_listed(at, number, subjects, explorer().slot(at))], "review.csv")

"""The view of one person, and the reviewer's verdict on them."""

import flask
import numpy as np
from werkzeug import Response

from ifscale.errors import IfscaleError
from ifscale.explorer import lists, pages
from ifscale.explorer.requests import (
    awaited,
    explorer,
    finding_number,
    here,
    link,
    page,
    setting,
    settings,
)
from ifscale.insights.subjects import Subjects, of_rows
from ifscale.render import people, sentences
from ifscale.render.blocks import Blocks, Fields, Heading, Limits, Medium, Text, fit
from ifscale.results.verdicts.keys import Case, stamp
from ifscale.runtime.arrays import Longs
from ifscale.summary.review import VERDICTS, review_names

routes = flask.Blueprint("person", __name__)

_LIMITS = Limits(neighbours=100, fields=200, differences=12)
_LOOKED_AHEAD = 1_000


@routes.get("/person")
def person(error: str = "") -> str:
    at, number = setting(), finding_number()
    everyone, own = explorer().people(at), explorer().summary["metrics"][at]
    typed = flask.request.args.get("id", "")
    try:
        (row,) = everyone.ids.find([typed])
    except IfscaleError:
        (row,) = everyone.ids.find([typed.strip()])
    (id,), order, subject = everyone.named(np.array([row])), np.empty(0, np.int64), None
    if number is not None:
        subjects = awaited(explorer().subjects(at, number))
        order, subject = subjects.rows, subjects.take(np.flatnonzero(subjects.rows == row))
        if not len(subject.rows):
            flask.abort(404, f"{id} is not in that list.")
    elif "among" in flask.request.args:
        order = everyone.select(lists.query())
    place = next(iter(np.flatnonzero(order == row).tolist()), None)
    verdict, note = lists.recorded(at, number, [id]).row(0)
    case = Case(own["decision_column"], lists.finding_id(number), id)
    back = here("lists.people" if number is None else "lists.finding", id=None, among=None)
    fields, beside = _blocks(at, row, id, subject)
    figures = {*everyone.scores, *(subject.figures if subject else ())}
    return page(
        "person",
        f"{'Person' if explorer().summary['spec']['id'] else 'Row'} {id}",
        settings=settings(at, own["decision_column"]),
        place=None if place is None else (place + 1, len(order), back),
        number=number,
        fields=fit(fields, Medium.PAGE, _LIMITS),
        meanings=pages.meanings(explorer().summary, own["decision_column"], number, figures),
        blocks=fit(beside, Medium.PAGE, _LIMITS),
        key=explorer().verdicts().keys.write(case, stamp(verdict, note)),
        verdicts=VERDICTS,
        verdict=flask.request.form.get("verdict", verdict),
        note=flask.request.form.get("note", note or ""),
        error=error,
        action=here(),
        following=None if place is None else _next(at, number, order[place + 1 :]),
        next_link=lambda id: here(id=id),
    )


def _next(at: int, number: int | None, rows: Longs) -> str | None:
    """The id of the first who has no verdict."""
    for start in range(0, len(rows), _LOOKED_AHEAD):
        ids = explorer().people(at).named(rows[start : start + _LOOKED_AHEAD])
        if len(places := lists.recorded(at, number, ids)["verdict"].is_null().arg_true()):
            return ids[int(places[0])]
    return None


def _blocks(at: int, row: int, id: str, subject: Subjects | None) -> tuple[Blocks, Blocks]:
    """Their own values, and the others beside them."""
    state, everyone = explorer(), explorer().people(at)
    summary, session, case = state.summary, state.session(at), state.explained(at, id)

    def own() -> Blocks:
        figures = set(everyone.scores.values())
        values = everyone.at(np.array([row])).get_columns()
        pairs = [(v.name, pages.texts(v, is_figure=v.name in figures)[0]) for v in values]
        for name, figure in subject.figures.items() if subject else ():
            pairs.append((name, pages.figure_text(name, figure.item())))
        yield Fields(pairs)

    def to_person(other: str) -> str:
        is_audited = not summary.get("against")
        return link("person.person", id=other, setting=at or None) if is_audited else ""

    def beside() -> Blocks:
        if session:
            spec = session.spec
            column = summary["metrics"][at]["decision_column"]
            decision = spec.decision_columns.index(column)
            chosen = subject or of_rows(session, decision, np.array([row]))
            yield Heading("Comparators", "the most similar people who fared otherwise")
            if subject:
                start = "each is somebody" if subject.role == "lead" else "they are sought only"
                yield Text(f"For this case, {start} {subject.pool_name}.", "note")
            names = review_names(spec.features, chosen.figures)
            compared = state.compared(at, chosen)
            yield from pages.comparators(*compared, list(chosen.figures), names, column, to_person)
        else:
            lacking = "Comparators" if case else "Comparators and neighbours"
            yield Text(f"{lacking} need the input. {state.missing}", "caution")
        if case:
            yield Heading("Neighbours", "the most similar people, however they fared")
            yield from people.neighbours(case, summary, _LIMITS, to_person)
        yield Text(sentences.caution(summary), "note")

    return own(), beside()


@routes.post("/person")
def record() -> Response | tuple[str, int]:
    form = flask.request.form
    verdict, note = form.get("verdict", ""), form.get("note", "")
    if not (verdict or note.strip()):
        return person("Choose a verdict, or write a note."), 400
    try:
        explorer().record(form["key"], verdict, note)
    except IfscaleError as error:
        return person(str(error)), 400
    id = flask.request.args.get("id", "")
    return flask.redirect(here(id=form.get("next") or id, saved=id), 303)

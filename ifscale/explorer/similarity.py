"""The view in which a person tries their own idea of similar."""

from collections.abc import Iterator, Mapping
from typing import Any

import flask
import polars as pl
from werkzeug import Response

from ifscale.api.trial import Changed, Trial, portable_keys
from ifscale.errors import IfscaleError, OutputError
from ifscale.explorer import lists, pages
from ifscale.explorer.form import DISTANCES, Form
from ifscale.explorer.jobs import Job
from ifscale.explorer.people import People
from ifscale.explorer.requests import (
    PATIENCE,
    Pages,
    attachment,
    awaited,
    csv_file,
    explorer,
    here,
    link,
    page,
    setting,
    settings,
)
from ifscale.render.blocks import Table
from ifscale.spec import writing

routes = flask.Blueprint("similarity", __name__)

_FIGURES = ("consistency in the audit", "consistency with yours")


def _form(at: int, given: Mapping[str, str]) -> Form:
    state = explorer()
    state.check_has_rows(at)
    if not (session := state.session(at)):
        raise OutputError(f"Another similarity cannot be tried without the input. {state.missing}")
    return Form(state.summary, state.summary["metrics"][at], session, given)


def _jobs(at: int, form: Form) -> list[Job[Trial]]:
    """For a large table the sample's, and then the exact one if that was asked for."""
    state = explorer()
    first = state.trial(at, form.choice, is_exact=not state.is_large)
    exact = state.exact_trial(at, form.choice) if state.is_large else None
    return [first, exact] if exact else [first]


@routes.get("/similarity")
def similarity() -> str:
    at, state = setting(), explorer()
    form, trial, running, is_cancelled = _form(at, flask.request.args), None, None, False
    for place, job in enumerate(_jobs(at, form) if form.changes and not form.errors else ()):
        try:
            if job.is_running(0 if place else PATIENCE):
                running = job
            elif not (is_cancelled := job.is_cancelled):
                trial = job.result()
        except IfscaleError as error:
            form.blame(error)
    if trial:
        state.last_good[at] = form.changes, trial
    is_earlier = bool(form.changes and not trial and at in state.last_good)
    changes, trial = state.last_good[at] if is_earlier else (form.changes, trial)
    shown = Pages.of(len(trial.changed.rows) if trial else 0)
    address = {"setting": at or None, **changes}
    return page(
        "similarity",
        "Similarity",
        settings=settings(at),
        form=form,
        distances=DISTANCES,
        job=running,
        is_cancelled=is_cancelled,
        is_earlier=is_earlier,
        trial=trial,
        figures=pages.metrics(state.summary, state.summary["metrics"][at], trial),
        changed=pages.changed_sides(trial, _table(at, trial.changed, shown.rows)) if trial else (),
        notes=pages.notes(trial) if trial else (),
        pages=shown,
        address=address,
        here=here,
    )


@routes.post("/similarity")
def submit() -> Response:
    at, given = setting(), flask.request.form.to_dict()
    unticked = {key: "no" for key in _form(at, {}).usual if key.startswith("use.")}
    form = _form(at, unticked | given)
    if form.changes and not form.errors:
        explorer().trial(at, form.choice, is_exact=not explorer().is_large, anew=True)
    return flask.redirect(link("similarity.similarity", form.changes, setting=at or None), 303)


@routes.post("/similarity/exact")
def exact() -> Response:
    at = setting()
    if not (form := _form(at, flask.request.args)).errors:
        explorer().trial(at, form.choice, is_exact=True, anew=True)
    return flask.redirect(here("similarity.similarity", page=None), 303)


@routes.post("/similarity/cancel")
def cancel() -> Response:
    if job := explorer().job(flask.request.form["job"]):
        job.cancel()
    return flask.redirect(here("similarity.similarity"), 303)


def _finished(at: int) -> Trial:
    """The one whose figures the page shows."""
    form = _form(at, flask.request.args)
    for message in form.errors.values():
        flask.abort(400, message)
    first, *others = _jobs(at, form)
    if first.is_cancelled:
        flask.abort(400, "That setting was cancelled. Try it again.")
    done = [job for job in others if not (job.is_running() or job.is_cancelled)]
    return awaited(done[0] if done else first)


def _described(
    people: pl.DataFrame, everyone: People, changed: Changed, part: slice
) -> pl.DataFrame:
    sides = pl.Series(["no longer flagged", "newly flagged"])
    added = {
        "change": sides.gather(changed.is_flagged[part].astype(int)),
        _FIGURES[0]: pl.Series(changed.before[part], nan_to_null=True),
        _FIGURES[1]: pl.Series(changed.after[part], nan_to_null=True),
    }
    first, *rest = (own for own in people if own.name not in everyone.scores.values())
    free = [own.alias(f"input_{own.name}") if own.name in added else own for own in (first, *rest)]
    return pl.DataFrame([free[0], *(own.alias(name) for name, own in added.items()), *free[1:]])


def _table(at: int, changed: Changed, part: slice) -> Table:
    everyone, rows = explorer().people(at), changed.rows[part]
    frame = _described(everyone.at(rows, lists.MOST_COLUMNS), everyone, changed, part)
    links = [link("person.person", id=id, setting=at or None) for id in everyone.named(rows)]
    return pages.listing(frame, _FIGURES, links)


@routes.get("/changed.csv")
def changed_file() -> flask.Response:
    at = setting()
    everyone, changed = explorer().people(at), _finished(at).changed
    batches = everyone.batches(changed.rows)
    return csv_file(
        (_described(own, everyone, changed, part) for part, own in batches), "changed.csv"
    )


@routes.get("/similarity.toml")
def spec_file() -> flask.Response:
    keys = portable_keys(explorer().result, explorer().moved, _finished(setting()).keys)
    return attachment((f"{line}\n" for line in _lines(keys)), "similarity.toml", "application/toml")


def _lines(keys: dict[str, Any]) -> Iterator[str]:
    def written(table: Mapping[str, Any]) -> Iterator[str]:
        for key, value in table.items():
            if value not in (None, [], {}):
                yield from writing.setting(key, value)

    yield writing.comment("For the same figures: ifscale audit --spec similarity.toml")
    tables = {name: keys.pop(name) for name in ("decisions", "similarity")}
    yield from written(keys)
    for kind, named in tables.items():
        for name, table in named.items():
            yield from ("", f"[{kind}.{writing.toml_key(name)}]", *written(table))

"""The explorer's addresses, and what all its pages share."""

import logging
from importlib.resources import files

import flask
from werkzeug.exceptions import HTTPException

from ifscale.errors import IfscaleError
from ifscale.explorer import lists, person, similarity
from ifscale.explorer.requests import StillRunningError, explorer, link, page
from ifscale.explorer.state import Explorer
from ifscale.render.blocks import Medium, View
from ifscale.render.html import clip, header, render_blocks, source_name, stylesheet
from ifscale.render.sections import shown_sections
from ifscale.summary.findings import has_people

_SECTIONS = (
    "findings",
    "evidence",
    "figures",
    "coverage",
    "flags",
    "scores",
    "leads",
    "groups",
    "gates",
    "warnings",
    "method",
)


def application(state: Explorer) -> flask.Flask:
    app = flask.Flask(__package__, root_path=str(files(__package__)))
    app.config.update(EXPLORER=state, SEND_FILE_MAX_AGE_DEFAULT=0)
    app.jinja_options = {"trim_blocks": True, "lstrip_blocks": True}
    app.jinja_env.filters.update(clip=clip, blocks=render_blocks)
    app.jinja_env.globals.update(link=link, source=source_name(state.summary))
    for part in (lists, person, similarity):
        app.register_blueprint(part.routes)
    app.add_url_rule("/", view_func=findings)
    app.add_url_rule("/report.css", view_func=report_style)
    app.add_url_rule("/jobs/<id>", view_func=progress)
    app.register_error_handler(Exception, _failed)
    return app


def findings() -> str:
    summary = explorer().summary
    numbers = [at for at, own in enumerate(summary.get("findings", []), 1) if has_people(own)]
    links = {number: link("lists.finding", finding=number) for number in (0, *numbers)}
    view = View(summary, Medium.PAGE, reviewed=explorer().verdicts().tallies(), links=links)
    sections = [own for own in shown_sections(view) if own[0] in _SECTIONS]
    return page("findings", "Findings", header=header(summary), sections=sections)


def report_style() -> flask.Response:
    return flask.Response(stylesheet(), mimetype="text/css")


def progress(id: str) -> dict[str, object]:
    if (job := explorer().job(id)) is None or not job.is_running(0.5):
        return {"running": False}
    return {"running": True, "text": clip(job.description), "done": job.done, "total": job.total}


def _failed(error: Exception) -> tuple[str, int]:
    if isinstance(error, StillRunningError):
        return page("waiting", "One moment", job=error.job), 202
    if isinstance(error, HTTPException):
        return page("failed", error.name, lines=[error.description]), error.code or 400
    if isinstance(error, IfscaleError):
        return page("failed", "This cannot be shown", lines=str(error).split("\n")), 400
    logging.getLogger("ifscale").error("A page of the explorer failed.", exc_info=error)
    lines = [
        f"{type(error).__name__}: {error}",
        "This is a bug. Please report what the terminal shows.",
    ]
    return page("failed", "This cannot be shown", lines=lines), 500

"""What every view needs of a request, and the forms of an answer."""

from collections.abc import Iterable
from itertools import chain
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlencode

import flask
import polars as pl

from ifscale.explorer.jobs import Job
from ifscale.explorer.state import Explorer
from ifscale.render.review_file import csv_texts
from ifscale.render.sentences import setting_name

T = TypeVar("T")

PATIENCE = 3  # seconds, before a page shows progress instead
_PAGE_ROWS = 50


class StillRunningError(Exception):
    def __init__(self, job: Job[Any]) -> None:
        self.job = job


def explorer() -> Explorer:
    found: Explorer = flask.current_app.config["EXPLORER"]
    return found


def awaited(job: Job[T]) -> T:
    if job.is_running(PATIENCE):
        raise StillRunningError(job)
    return job.result()


def number(name: str, most: int) -> int:
    """From 0, which is also the default."""
    text = flask.request.args.get(name, "0")
    if not (text.isdecimal() and len(text) < 12 and int(text) <= most):
        flask.abort(404, f"This audit has no {name} {text!r}.")
    return int(text)


def finding_number() -> int | None:
    """0 for the leads."""
    findings = explorer().summary.get("findings", [])
    return number("finding", len(findings)) if "finding" in flask.request.args else None


def setting() -> int:
    """The one in the address, or else that of its finding. It waits for the input."""
    summary, finding = explorer().summary, finding_number()
    awaited(explorer().loading)
    if "setting" in flask.request.args or not finding:
        return number("setting", len(summary["metrics"]) - 1)
    own = summary["findings"][finding - 1]
    return next(
        place
        for place, record in enumerate(summary["metrics"])
        if record["decision_column"] == own["decision_column"]
        and own["similarity"] in (None, record["similarity"])
    )


def link(view: str, given: Any = (), /, **more: object) -> str:
    """With the `given` arguments and `more`, in which None removes one."""
    arguments = {**dict(given), **more}
    query = urlencode({key: own for key, own in arguments.items() if own is not None}, doseq=True)
    return f"{flask.url_for(view)}?{query}".removesuffix("?")


def here(view: str | None = None, /, **more: object) -> str:
    """With this request's arguments."""
    given = flask.request.args.to_dict(flat=False)
    return link(view or str(flask.request.endpoint), given, **{"saved": None, **more})


class Pages(NamedTuple):
    rows: slice
    people: int  # on all of them
    previous: str
    next: str

    @classmethod
    def of(cls, count: int) -> "Pages":
        last = max(0, count - 1) // _PAGE_ROWS
        at = min(number("page", 10**10), last)
        rows = slice(at * _PAGE_ROWS, min(count, (at + 1) * _PAGE_ROWS))
        return cls(
            rows, count, here(page=at - 1) if at else "", here(page=at + 1) if at < last else ""
        )


def settings(chosen: int, decision: str | None = None) -> list[tuple[str, str]]:
    """The name of each, of one decision or of all, and a link unless it is the chosen one."""
    summary = explorer().summary
    return [
        (setting_name(summary, own), "" if at == chosen else here(setting=at, page=None))
        for at, own in enumerate(summary["metrics"])
        if decision in (None, own["decision_column"])
    ]


def page(name: str, title: str, **context: Any) -> str:
    return flask.render_template(f"{name}.html", title=title, **context)


def attachment(content: Iterable[str], name: str, kind: str) -> flask.Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return flask.Response(flask.stream_with_context(iter(content)), mimetype=kind, headers=headers)


def csv_file(batches: Iterable[pl.DataFrame], name: str) -> flask.Response:
    # The mark tells Excel that it is UTF-8.
    return attachment(chain("\ufeff", csv_texts(batches)), name, "text/csv")

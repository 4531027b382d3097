"""Turns blocks into HTML: a page that works offline and stays small, or a notebook's view."""

import base64
import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, cast

import jinja2
import polars as pl
from markupsafe import Markup

from ifscale.escaping import escaped
from ifscale.phrases import counted, listed
from ifscale.redaction import redact_message
from ifscale.render.anonymous import anonymous
from ifscale.render.blocks import Block, Limits, Medium, Text, View, fit
from ifscale.render.findings import scope
from ifscale.render.history import over_time, utc
from ifscale.render.method import input_name
from ifscale.render.sections import shown_sections
from ifscale.results.history import HistoryRecord
from ifscale.results.page_checksum import with_checksum
from ifscale.summary.cases import ExplainedCase
from ifscale.summary.repeats import repeat_lines
from ifscale.summary.types import Summary

MOST_BYTES = 2_000_000
_NOTEBOOK_LIMITS = Limits(decisions=24, groupings=3, rows=24, notes=5)

Sections = Iterable[tuple[str, str, list[Block]]]


def render_report(
    summary: Summary,
    people: pl.DataFrame | None,
    history: Sequence[HistoryRecord] = (),
    *,
    no_cases: bool = False,
    reviewed: Mapping[int, str] | None = None,
) -> str:
    """`people` is the content of cases.parquet."""
    if no_cases or summary["spec"].get("no_cases"):
        summary, people = anonymous(summary), None
    cases = cast(list[ExplainedCase], [] if people is None else people.to_dicts())
    view = View(summary, Medium.PAGE, cases=cases, history=history, reviewed=reviewed or {})
    return _page(
        lambda limits: shown_sections(view._replace(limits=limits)),
        title="Individual-fairness audit",
        source=source_name(summary),
        header=header(summary),
    )


def source_name(summary: Summary) -> str:
    return listed([input_name(record) for record in summary["inputs"]], 2)


def header(summary: Summary) -> list[Block]:
    facts = [
        source_name(summary),
        f"{summary['mode']} mode",
        f"{utc(summary['created'])} UTC",
        f"ifscale {summary['versions']['ifscale']}",
        summary.get("as_of") and f"data as of {summary['as_of']}",
    ]
    decisions, rows = listed(summary["spec"]["decision"]), counted(summary["rows"], "row")
    return [
        *map(Text, repeat_lines(summary)[:1]),  # the differences may name somebody
        Text(f"Did similar people fare alike? Audited: {decisions}, in {rows}."),
        Text(scope(summary, 12), "note"),
        Text(" · ".join(filter(None, facts)), "note"),
    ]


def render_history(records: Sequence[HistoryRecord]) -> str:
    caution = (
        "A flag is no proof of discrimination. It marks a person whose decision differs from that "
        "of the people most like them."
    )

    def sections(limits: Limits) -> Sections:
        blocks = over_time(records, limits) if records else [Text("No audit has been recorded.")]
        shown = fit([*blocks, Text(caution, "caution")], Medium.PAGE, limits)
        return [("history", "Over time", list(shown))]

    return _page(sections, title="Individual-fairness audits", source="", header=[])


def render_notebook(summary: Summary, reviewed: Mapping[int, str] | None = None) -> str:
    view = View(summary, Medium.NOTEBOOK, _NOTEBOOK_LIMITS, reviewed=reviewed or {})
    return str(_macros().notebook(list(shown_sections(view))))


def render_blocks(blocks: Iterable[Block]) -> Markup:
    return Markup(_macros().show(list(blocks)))


def stylesheet() -> str:
    return files(__package__).joinpath("style.css").read_text(encoding="utf-8")


def _page(sections: Callable[[Limits], Sections], **head: Any) -> str:
    """With as much of its sections as fits."""
    style = stylesheet()
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    limits = Limits()
    while True:
        page = _macros().page(list(sections(limits)), Markup(style), Markup(digest), **head)
        page = with_checksum(str(page))
        if len(page.encode()) < MOST_BYTES or limits == limits.halved():
            return str(page)
        limits = limits.halved()


@cache
def _macros() -> Any:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else clip(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(clip=clip, svg=_svg, kind=lambda block: type(block).__name__)
    template = files(__package__).joinpath("blocks.html").read_text(encoding="utf-8")
    return environment.from_string(template).module


def clip(value: object, most: int = 700) -> str:
    """Printable text. Long text loses its middle, as names often differ only at the end."""
    text = redact_message(str(value))  # first, since a secret that is cut may go unnoticed
    if len(text) > most:
        kept = (most - 30) // 2
        text = f"{text[:kept]}…[{len(text) - 2 * kept:,} characters cut]…{text[-kept:]}"
    return escaped(text)


def _svg(spec: Mapping[str, Any]) -> Markup:
    import vl_convert

    return Markup(vl_convert.vegalite_to_svg(dict(spec), allowed_base_urls=[]))

"""Fills the templates, within the size limit."""

import base64
import hashlib
from collections.abc import Callable, Mapping
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from ifscale.phrases import counted
from ifscale.report.tables import Limits, clip, name, whole
from ifscale.results.page_checksum import with_checksum
from ifscale.summary import formats, sentences

MOST_BYTES = 2_000_000
_SENTENCE_LENGTH = 700


def render_page(template: str, content: Callable[[Limits], Mapping[str, Any]]) -> str:
    """The page with as much of its content as fits."""
    style = files(__package__).joinpath("templates/style.css").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    limits = Limits()
    while True:
        page = fill(
            template, style=Markup(style), style_hash=digest, limits=limits, **content(limits)
        )
        page = with_checksum(page)
        if len(page.encode()) < MOST_BYTES or limits == limits.halved():
            return page
        limits = limits.halved()


def fill(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ifscale.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_bounded,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["sentences"] = sentences
    environment.filters.update(
        name=name, whole=whole, number=formats.number, percent=formats.percent, counted=counted
    )
    return environment


def _bounded(value: object) -> object:
    return value if isinstance(value, Markup) else clip(value, _SENTENCE_LENGTH)

"""Prints to the terminal. Users' text is never markup, and never starts a line."""

import functools
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ifscale.cli.json_log import json_log
from ifscale.escaping import inert

if TYPE_CHECKING:
    from rich.console import Console

_PREFIXES = {"warning": "Warning: ", "error": "Error: "}


@functools.cache
def console(*, stderr: bool) -> "Console":
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    if hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="backslashreplace")
    width = None if stream.isatty() else 10_000  # a log or a pipe wraps its own lines
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def say(text: str, style: str | None = None, *, level: str = "info", **fields: object) -> None:
    """Tell the user something on standard error. Only the JSON log shows the `fields`."""
    if log := json_log():
        log.write(level, text, **fields)
    else:
        console(stderr=True).print(_PREFIXES.get(level, "") + inert(text), style=style)


def say_warning(text: str) -> None:
    say(text, "yellow", level="warning")


def say_error(text: str, exit_code: int) -> None:
    say(text, "red", level="error", exit_code=exit_code)


def show(text: str = "", style: str | None = None) -> None:
    """Print part of the result on standard output."""
    console(stderr=False).print(inert(text), style=style)


def show_table(headers: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int) -> None:
    """Print a table whose first `text_columns` hold words, and the rest numbers."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    def cell(text: str) -> Text:
        return Text(inert(text))

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, header in enumerate(headers):
        is_text = position < text_columns
        table.add_column(cell(header), justify="left" if is_text else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(cell, row))
    console(stderr=False).print(table)

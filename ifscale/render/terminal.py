"""Prints blocks. Users' text is never markup, and never starts a line."""

import io
import sys
from collections.abc import Iterable
from itertools import pairwise
from typing import TYPE_CHECKING

from ifscale.escaping import inert
from ifscale.render.blocks import (
    Block,
    Bullets,
    Card,
    Definitions,
    Entry,
    Fields,
    Findings,
    Heading,
    Limits,
    Medium,
    Table,
    Text,
    View,
    fit,
)
from ifscale.summary.repeats import repeat_lines
from ifscale.summary.types import Summary

if TYPE_CHECKING:
    from rich.console import Console

UNLIMITED = Limits._make([sys.maxsize] * len(Limits()))
_STATUS_STYLES = {"found": "bold red", "withheld": "bold red", "unclear": "yellow", "cleared": ""}
_STYLES = {"headline": "bold", "strong": "bold", "command": "bold", "alarm": "bold red"}


def print_result(
    console: "Console", summary: Summary, out: str | None, sink: str | None, lines: int | None
) -> None:
    """With as many findings as fit in so many `lines` for each decision. None shows all."""
    if lines is None:
        limits = UNLIMITED._replace(rows=Limits().rows, notes=Limits().notes)
        _print_sections(console, View(summary, Medium.TERMINAL, limits, out=out, sink=sink))
        return
    for most in (20, 12, 8, 6, 4, 3, 2):
        limits = UNLIMITED._replace(findings=most, rows=most * len(summary["decisions"]))
        text = io.StringIO()
        trial = type(console)(
            file=text, width=console.width, force_terminal=console.is_terminal, markup=False
        )
        view = View(summary, Medium.BRIEF, limits, out=out, sink=sink)
        _print_sections(trial, view)
        if text.getvalue().count("\n") <= lines * len(summary["decisions"]):
            break
    _print_sections(console, view)


def _print_sections(console: "Console", view: View) -> None:
    from ifscale.render.sections import shown_sections

    if repeated := repeat_lines(view.summary):
        for line in (*repeated, ""):
            print_line(console, line, None if line.startswith("- ") else "bold")
    for place, (_, title, blocks) in enumerate(shown_sections(view)):
        if place:
            print_line(console, "")
        # Text says by itself what it is about.
        print_blocks(console, [Heading(title), *blocks] if type(blocks[0]) is Table else blocks)


def print_blocks(console: "Console", blocks: Iterable[Block]) -> None:
    for previous, block in pairwise([None, *fit(blocks, Medium.TERMINAL, UNLIMITED)]):
        are_tables = isinstance(previous, Table) and isinstance(block, Table)
        if are_tables or (previous and isinstance(block, Heading)):
            print_line(console, "")
        match block:
            case Text(text, style):
                print_line(console, f"  {text}" if style == "command" else text, _STYLES.get(style))
            case Heading(text, detail):
                print_line(console, f"{text} ({detail}):" if detail else f"{text}:", "bold")
            case Bullets(items):
                for item in items:
                    print_line(console, f"- {item}")
            case Fields(pairs, label):
                text = "; ".join(map(" ".join, pairs))
                print_line(console, f"{label}: {text}" if label else text)
            case Definitions(texts):
                for term in filter(texts.get, texts):
                    print_line(console, f"{term}: {texts[term]}")
            case Findings(entries):
                for entry in entries:
                    _print_finding(console, entry)
            case Table():
                _print_table(console, block)
            case Card(inner):
                print_blocks(console, inner)


def print_line(console: "Console", text: str, style: str | None = None) -> None:
    if console.is_terminal:
        console.print(inert(text), style=style)
    else:  # Rich takes a hundred times as long
        console.file.write(f"{inert(text)}\n")


def _print_finding(console: "Console", entry: Entry) -> None:
    status = f"{entry.number:>2} {entry.status.upper():<9}"
    if not console.is_terminal:
        print_line(console, status + entry.headline)
        for note in entry.notes:
            print_line(console, " " * len(status) + note)
        return
    import rich.table
    import rich.text

    grid = rich.table.Table.grid(
        rich.table.Column(width=len(status), no_wrap=True), rich.table.Column(overflow="fold")
    )
    look = _STATUS_STYLES[entry.status]
    grid.add_row(rich.text.Text(status, look), rich.text.Text(inert(entry.headline), "bold"))
    for note in entry.notes:
        grid.add_row("", rich.text.Text(inert(note)))
    console.print(grid)


def _print_table(console: "Console", table: Table) -> None:
    headings = [inert(column.short or column.heading.lower()) for column in table.columns]
    rows = [[inert(cell.text) for cell in row] for row in table.rows()]
    numeric = [column.numeric for column in table.columns]
    if not console.is_terminal:
        console.file.write(_plain_table([headings, *rows], numeric))
        return
    import rich.box
    import rich.table
    import rich.text

    shown = rich.table.Table(
        box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
    )
    for heading, is_numeric in zip(headings, numeric, strict=True):
        shown.add_column(
            rich.text.Text(heading), justify="right" if is_numeric else "left", overflow="fold"
        )
    for row in rows:
        shown.add_row(*map(rich.text.Text, row))
    console.print(shown)


def _plain_table(rows: list[list[str]], numeric: list[bool]) -> str:
    from rich.cells import cell_len

    sizes = [[len(text) if text.isascii() else cell_len(text) for text in row] for row in rows]
    widths, lines = list(map(max, zip(*sizes, strict=True))), []
    for row, own in zip(rows, sizes, strict=True):
        padded = (
            " " * (width - size) + text if is_numeric else text + " " * (width - size)
            for text, size, width, is_numeric in zip(row, own, widths, numeric, strict=True)
        )
        lines.append("  ".join(padded) + "\n")
    lines.insert(1, "─" * (sum(widths) + 2 * (len(widths) - 1)) + "\n")
    return "".join(lines)

"""Prints messages, results and progress. Users' text is never markup, and never starts a line."""

import functools
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ifscale.cli.streams import json_log
from ifscale.escaping import inert
from ifscale.phrases import duration
from ifscale.runtime.abort import on_abort
from ifscale.runtime.progress import Progress

if TYPE_CHECKING:
    from rich.console import Console

    from ifscale.render.blocks import Block
    from ifscale.summary.types import Summary

_PREFIXES = {"warning": "Warning: ", "error": "Error: "}

_SECONDS_BETWEEN_LINES = 10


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
    from ifscale.render.terminal import print_line

    print_line(console(stderr=False), text, style)


def show_blocks(blocks: Iterable["Block"]) -> None:
    from ifscale.render.terminal import print_blocks

    print_blocks(console(stderr=False), blocks)


def show_result(summary: "Summary", out: str | None, sink: str | None, lines: int | None) -> None:
    from ifscale.render.terminal import print_result

    print_result(console(stderr=False), summary, out, sink, lines)


class _Spoken(Progress):
    def note(self, text: str) -> None:
        say(self.worded(text))

    def warn(self, text: str) -> None:
        say_warning(self.worded(text))


class _Quiet(_Spoken):
    def note(self, text: str) -> None:
        """Only warnings are shown."""


class _Lines(_Spoken):
    def begin(self, description: str, total: int | None) -> None:
        self._description, self._total, self._done = description, total, 0
        self._started = self._last_line = time.monotonic()
        say(description)

    def advance(self, amount: int) -> None:
        self._done += amount
        now = time.monotonic()
        if self._total and self._done and now - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line, share = now, self._done / self._total
            left = (now - self._started) * (1 - share) / share
            line = f"{self._description}: {share:.0%}, about {duration(left)} left"
            say(line, done=int(self._done), total=int(self._total))


class _Bar(_Spoken):
    def __init__(self) -> None:
        from rich import progress

        super().__init__()
        self.bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            console=console(stderr=True),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def begin(self, description: str, total: int | None) -> None:
        self._show_last(False)  # a stage within a stage takes its line
        self.bar.add_task(inert(description), total=total)

    def advance(self, amount: int) -> None:
        for task in self.bar.task_ids[-1:]:
            self.bar.advance(task, amount)

    def end(self) -> None:
        self.bar.remove_task(self.bar.task_ids[-1])
        self._show_last(True)

    def _show_last(self, is_shown: bool) -> None:
        for task in self.bar.task_ids[-1:]:
            self.bar.update(task, visible=is_shown)


@contextmanager
def shown_progress(*, quiet: bool) -> Iterator[Progress]:
    """Progress on standard error: a bar on a terminal, and plain lines elsewhere."""
    if quiet or json_log() or not sys.stderr.isatty():
        yield _Quiet() if quiet else _Lines()
        return
    progress = _Bar()
    with progress.bar, on_abort(progress.bar.stop):
        yield progress

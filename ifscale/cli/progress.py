"""Progress on standard error: a bar on a terminal, and plain lines elsewhere."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ifscale.cli.json_log import json_log
from ifscale.cli.terminal import console, say, say_warning
from ifscale.escaping import inert
from ifscale.phrases import duration
from ifscale.runtime.abort import on_abort
from ifscale.runtime.progress import Progress

_SECONDS_BETWEEN_LINES = 10


class _Quiet(Progress):
    def note(self, text: str) -> None:
        """Only warnings are shown."""

    def warn(self, text: str) -> None:
        say_warning(text)


class _Lines(_Quiet):
    def note(self, text: str) -> None:
        say(text)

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


class _Bar(_Quiet):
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

    def note(self, text: str) -> None:
        say(text)

    def begin(self, description: str, total: int | None) -> None:
        self._task = self.bar.add_task(inert(description), total=total)

    def advance(self, amount: int) -> None:
        self.bar.advance(self._task, amount)

    def end(self) -> None:
        self.bar.remove_task(self._task)


@contextmanager
def shown_progress(*, quiet: bool) -> Iterator[Progress]:
    if quiet or json_log() or not sys.stderr.isatty():
        yield _Quiet() if quiet else _Lines()
        return
    progress = _Bar()
    with progress.bar, on_abort(progress.bar.stop):
        yield progress

"""How a run tells the outside what it is doing, and times its stages."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ifscale.escaping import inert

_log = logging.getLogger("ifscale")
# Names the settings in a message as the caller writes them.
WORDING: ContextVar[Callable[[str], str] | None] = ContextVar("wording", default=None)


class Progress:
    """Reports to the `ifscale` logger. The command line overrides the hooks."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self.cautions: list[str] = []
        self.guesses: list[str] = []
        self.compiling: Callable[[], float] = lambda: 0.0  # seconds so far
        self.worded: Callable[[str], str] = WORDING.get() or str  # other threads have no context
        self._created = time.perf_counter()

    def clock(self) -> float:
        """Seconds since the start, without those spent compiling."""
        return time.perf_counter() - self._created - self.compiling()

    @contextmanager
    def stage(self, name: str, description: str, total: int | None = None) -> Iterator[None]:
        """Time a stage. Inside it, `advance` counts towards `total`."""
        self.begin(description, total)
        try:
            with self.timing(name):
                yield
        finally:
            self.end()

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        """Time a stage, less those within it, without a word."""
        started, counted = self.clock(), sum(self.seconds.values())
        try:
            yield
        finally:
            own = self.clock() - started - (sum(self.seconds.values()) - counted)
            self.seconds[name] = self.seconds.get(name, 0.0) + own

    def timings(self) -> dict[str, float]:
        compiled, clock = self.compiling(), self.clock()
        rest = {"other": max(0, clock - sum(self.seconds.values())), "compile": compiled}
        seconds = self.seconds | rest | {"total": clock + compiled}
        return {stage: round(value, 3) for stage, value in seconds.items()}

    def caution(self, text: str) -> None:
        """Warn of something that may spoil the result, and keep it for the summary."""
        if text not in self.cautions:
            self.cautions.append(text)
            self.warn(text)

    def guess(self, text: str) -> None:
        """Say how the input was understood, and keep that for the summary."""
        if text not in self.guesses:
            self.guesses.append(text)
            self.note(text)

    def hushed(self) -> "Progress":
        """For work whose stages are shown here, and whose warnings its caller gives."""
        own = Silence()
        own.stage, own.advance = self.stage, self.advance  # type: ignore[method-assign]
        return own

    def begin(self, description: str, total: int | None) -> None:
        self.note(description)

    def advance(self, amount: int) -> None:
        """Called as work gets done."""

    def end(self) -> None:
        """Called when a stage is over."""

    def note(self, text: str) -> None:
        _log.info(inert(self.worded(text)))

    def warn(self, text: str) -> None:
        _log.warning(inert(self.worded(text)))


class Silence(Progress):
    """For work whose notes and warnings were already given once."""

    def note(self, text: str) -> None:
        """Says nothing."""

    def warn(self, text: str) -> None:
        """Says nothing."""

"""Measures this process's memory."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil

_SECONDS_BETWEEN_LOOKS = 0.02


@contextmanager
def watched_peak() -> Iterator[Callable[[], int]]:
    """Gives a function for the most resident bytes seen during the block."""
    process, done = psutil.Process(), threading.Event()
    peak = process.memory_info().rss

    def watch() -> None:
        nonlocal peak
        while not done.wait(_SECONDS_BETWEEN_LOOKS):
            peak = max(peak, process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield lambda: peak
    finally:
        done.set()

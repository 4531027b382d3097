"""Clean-ups for a process that must exit at once, without waiting for its threads."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_cleanups: list[Callable[[], None]] = []


@contextmanager
def on_abort(cleanup: Callable[[], None]) -> Iterator[None]:
    """Have `abort` call `cleanup` while the block runs. It may be called from any thread."""
    _cleanups.append(cleanup)
    try:
        yield
    finally:
        _cleanups.remove(cleanup)


def abort() -> None:
    for cleanup in _cleanups[::-1]:
        with suppress(OSError):
            cleanup()

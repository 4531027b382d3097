"""Clean-ups for a process that must exit at once, without waiting for its threads."""

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

# Its input ends only if the process that holds the pipe dies.
_SURVIVOR = "import pickle, sys; pickle.loads(sys.stdin.buffer.read())()"

_cleanups: list[Callable[[], None]] = []


@contextmanager
def on_abort(cleanup: Callable[[], None]) -> Iterator[None]:
    """Have `abort` call `cleanup` while the block runs. It may be called from any thread."""
    _cleanups.append(cleanup)
    try:
        yield
    finally:
        _cleanups.remove(cleanup)


@contextmanager
def whatever_happens(cleanup: Callable[[], None]) -> Iterator[None]:
    """Call `cleanup` after the block. If this process is killed, another one calls it."""
    import pickle  # late, since the help loads this module
    import subprocess

    with subprocess.Popen(
        [sys.executable, "-P", "-c", _SURVIVOR],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as survivor:
        assert survivor.stdin
        survivor.stdin.write(pickle.dumps(cleanup))
        try:
            with on_abort(cleanup):
                yield
        finally:
            cleanup()
            survivor.kill()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private folder, for files that need a name. Not even a kill leaves it behind."""
    import tempfile

    folder = Path(tempfile.mkdtemp(prefix="ifscale-"))
    with whatever_happens(partial(shutil.rmtree, folder, ignore_errors=True)):
        yield folder


def abort() -> None:
    for cleanup in _cleanups[::-1]:
        with suppress(OSError):
            cleanup()

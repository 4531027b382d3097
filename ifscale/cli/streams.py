"""Standard streams that cannot fail, so that a broken one changes neither a run nor its verdict."""

import io
import os
import sys
from typing import Any


class _Forgiving(io.FileIO):
    failure: OSError | None = None

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            self.failure = error
            return len(data)


_guarded: dict[str, _Forgiving] = {}


def guard_streams() -> None:
    for number, name in enumerate(("stdout", "stderr"), 1):
        stream = getattr(sys, name)
        if stream is None:  # closed, so the next file to be opened would take its number
            os.dup2(os.open(os.devnull, os.O_WRONLY), number)
        elif stream.isatty():
            continue
        _guarded[name] = _Forgiving(number, "w", closefd=False)
        encoding = stream.encoding if stream else "utf-8"
        buffer = io.BufferedWriter(_guarded[name])
        setattr(sys, name, io.TextIOWrapper(buffer, encoding, "backslashreplace", None, True))


def lost_output() -> OSError | None:
    """Why standard output is incomplete, unless that is because its reader had seen enough."""
    failure = _guarded["stdout"].failure if "stdout" in _guarded else None
    return None if isinstance(failure, BrokenPipeError) else failure

"""The standard streams of the process: guarded against failure, and as a JSON log."""

import datetime as dt
import io
import os
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from ifscale.redaction import redact_message

LOG_FLAG = "--log-format"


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
    """Keep writes from failing, so that a broken stream changes neither a run nor its verdict."""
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


class JsonLog:
    """Takes over standard error, to write each line as a JSON object, even those of libraries."""

    def __init__(self) -> None:
        import tempfile

        self._lock = threading.Lock()
        self._stream = os.fdopen(os.dup(2), "wb")
        self._strays: BinaryIO | None = None
        # A file rather than a pipe, which could fill up while its writer holds the GIL.
        with suppress(OSError):
            descriptor, name = tempfile.mkstemp(prefix="ifscale-log-")
            self._strays = Path(name).open("rb")  # noqa: SIM115 (it lasts as long as the process)
            os.dup2(descriptor, 2)
            os.close(descriptor)
            Path(name).unlink()
        self._unfinished = b""

    def write(self, level: str, message: str, **fields: object) -> None:
        self.relay()
        with self._lock:
            self._emit(level, message, **fields)

    def relay(self, *, last: bool = False) -> None:
        """Pass on what others have written to standard error since the last call."""
        with self._lock:
            if self._strays:
                text = self._unfinished + self._strays.read() + (b"\n" if last else b"")
                *lines, self._unfinished = text.split(b"\n")
                for line in filter(bytes.strip, lines):
                    self._emit("warning", line.decode(errors="replace"), source="library")

    def _emit(self, level: str, message: str, **fields: object) -> None:
        import json

        time = dt.datetime.now(dt.UTC).isoformat(timespec="milliseconds")
        record = {"time": time, "level": level, "message": redact_message(message), **fields}
        with suppress(OSError):  # a log that nobody reads is no reason to stop
            self._stream.write(json.dumps(record).encode() + b"\n")
            self._stream.flush()


_log: JsonLog | None = None


def json_log() -> JsonLog | None:
    return _log


def start_json_log(arguments: Sequence[str]) -> JsonLog | None:
    """Starts it only if the arguments ask for it."""
    global _log
    chosen = None
    for argument, following in zip(arguments, [*arguments[1:], None], strict=False):
        if argument == "--":
            break
        flag, equals, value = argument.partition("=")
        if flag == LOG_FLAG:
            chosen = value if equals else following
    if chosen == "json":
        _log = JsonLog()
    return _log

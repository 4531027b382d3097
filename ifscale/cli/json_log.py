"""`--log-format json`: every line on standard error as one JSON object."""

import datetime as dt
import json
import os
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import click

from ifscale.redaction import redact_message

_FLAG = "--log-format"

log_format_option = click.option(
    _FLAG,
    type=click.Choice(["text", "json"]),
    expose_value=False,  # `start_if_asked` reads it sooner, so that usage errors obey it too
    help="The form of the lines on standard error. Default: text.",
)


class JsonLog:
    """Takes over standard error, so that what libraries print there is wrapped as well."""

    def __init__(self) -> None:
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
                text = self._unfinished + self._strays.read() + b"\n" * last
                *lines, self._unfinished = text.split(b"\n")
                for line in filter(bytes.strip, lines):
                    self._emit("warning", line.decode(errors="replace"), source="library")

    def _emit(self, level: str, message: str, **fields: object) -> None:
        time = dt.datetime.now(dt.UTC).isoformat(timespec="milliseconds")
        record = {"time": time, "level": level, "message": redact_message(message), **fields}
        with suppress(OSError):  # a log that nobody reads is no reason to stop
            self._stream.write(json.dumps(record).encode() + b"\n")
            self._stream.flush()


_log: JsonLog | None = None


def json_log() -> JsonLog | None:
    return _log


def start_if_asked(arguments: Sequence[str]) -> JsonLog | None:
    global _log
    chosen = None
    for argument, following in zip(arguments, [*arguments[1:], None], strict=False):
        if argument == "--":
            break
        flag, equals, value = argument.partition("=")
        if flag == _FLAG:
            chosen = value if equals else following
    if chosen == "json":
        _log = JsonLog()
    return _log

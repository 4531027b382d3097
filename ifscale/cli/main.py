"""The `ifscale` command, and how its process ends."""

import gc
import io
import os
import queue
import signal
import sys
import threading
import traceback
from contextlib import suppress
from typing import NoReturn

import click

import ifscale
from ifscale.cli.commands import audit, index, learn, report, review, warm_up
from ifscale.cli.compare import compare
from ifscale.cli.demo import demo
from ifscale.cli.explain import explain
from ifscale.cli.explore import explore
from ifscale.cli.history import history
from ifscale.cli.init import init
from ifscale.cli.options import debug_option
from ifscale.cli.streams import guard_streams, json_log, lost_output, start_json_log
from ifscale.cli.terminal import say, say_error
from ifscale.errors import IfscaleError
from ifscale.escaping import inert, lines
from ifscale.runtime.abort import abort

_STOPPED_BY = {signal.SIGINT: "Interrupted.", signal.SIGTERM: "Terminated."}


@click.group(
    commands=[
        audit,
        compare,
        demo,
        explain,
        explore,
        history,
        index,
        init,
        learn,
        report,
        review,
        warm_up,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(ifscale.__version__, prog_name="ifscale")
@debug_option
def main() -> None:
    """Audit individual fairness: did each person get the same decision as those most like them?"""


def run() -> NoReturn:
    """Run the command on a thread of its own, so that no long native call can delay a signal."""
    debug = "--debug" in sys.argv
    gc.set_threshold(100_000)  # importing makes many objects and no garbage
    guard_streams()
    log = start_json_log(sys.argv[1:])
    endings: queue.SimpleQueue[int | signal.Signals] = queue.SimpleQueue()
    for number in _STOPPED_BY:
        signal.signal(number, lambda received, _: endings.put(signal.Signals(received)))

    def work() -> None:
        code = 1
        try:
            code = _exit_code(debug)
        finally:  # even if the error could not be told
            endings.put(code)

    command = threading.Thread(target=work, daemon=True)
    command.start()
    ending = None
    while ending is None:
        # A signal that lands on another thread is only noticed when this one wakes.
        with suppress(queue.Empty):
            ending = endings.get(timeout=0.1)
        if log:
            log.relay()
    if isinstance(ending, signal.Signals):
        _finishing.acquire(timeout=0.2)  # what the clean-up breaks in the command is no news
        if debug and (frame := sys._current_frames().get(command.ident or 0)):
            _say_trace(traceback.format_stack(frame))
        abort()
        if log:
            say_error(_STOPPED_BY[ending], 128 + ending)
        else:
            say(_STOPPED_BY[ending])
        ending = 128 + ending
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    if failure := lost_output():
        ending = ending or 1
        say_error(f"Cannot write to standard output: {failure.strerror}.", ending)
    if log:
        log.relay(last=True)
    os._exit(ending)  # threads inside compiled code cannot be joined


_finishing = threading.Lock()


def _exit_code(debug: bool) -> int:
    try:
        code = main(prog_name="ifscale", standalone_mode=False)
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 1
    except click.ClickException as error:
        if json_log():
            say_error(error.format_message(), error.exit_code)
        else:
            click.echo(_usage(error), err=True, nl=False)
        return error.exit_code
    except BaseException as error:  # a panic in Polars is no Exception
        if isinstance(error, click.Abort | KeyboardInterrupt):
            threading.Event().wait(1)  # Polars saw the Ctrl-C first; the main thread ends the run
            return 128 + signal.SIGINT
        exit_code = error.exit_code if isinstance(error, IfscaleError) else 1
        with _finishing:
            if debug:
                _say_trace(traceback.format_exception(error))
            say_error(_explain(error), exit_code)
        return exit_code
    return code if isinstance(code, int) else 0


def _usage(error: click.ClickException) -> str:
    shown, message = io.StringIO(), error.format_message()
    error.show(shown)
    is_help = isinstance(error, click.exceptions.NoArgsIsHelpError)
    text = shown.getvalue() if is_help else shown.getvalue().replace(message, inert(message))
    return lines(*text.split("\n"))


def _say_trace(parts: list[str]) -> None:
    """Only frames, and the links between errors, span lines. A message may quote data."""
    shown: list[str] = []
    for part in (text.removesuffix("\n") for text in parts):
        shown += part.split("\n") if part.startswith(("  File ", "\n")) else [part]
    say(lines(*shown), level="debug")


def _explain(error: BaseException) -> str:
    if isinstance(error, IfscaleError):
        return lines(*str(error).split("\n"))  # it has escaped all but its own
    if isinstance(error, MemoryError):
        return "Out of memory. Use a larger machine, or fewer rows or features."
    if isinstance(error, ModuleNotFoundError):
        return f"This needs {error.name}, which is not installed. Install ifscale again in full."
    if isinstance(error, OSError):
        return f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}."
    return lines(
        f"{type(error).__name__}: {error}",
        "This is a bug in ifscale. Run again with --debug, and report what that prints.",
    )

import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest


@contextmanager
def _serving(folder, *flags):
    command = [sys.executable, "-m", "ifscale", "explore", str(folder), "--no-browser", *flags]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        try:
            address = process.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:"), process.stderr.read()
            yield SimpleNamespace(address=address, process=process, folder=folder)
        finally:
            process.send_signal(signal.SIGINT)


@pytest.fixture(scope="module")
def serve():
    """Starts the command on a result, for as long as the file's tests run."""
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(_serving(*arguments))


@pytest.fixture
def page(browser):
    """Fails if a page asks for anything elsewhere, or breaks its own policy."""
    with browser.new_context() as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(
            int(__import__("os").environ.get("PT", 120_000))
        )  # the first search may have to compile
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda own: "Content Security" in own.text and faults.append(own.text))
        page.on("request", lambda own: "//127.0.0.1:" in own.url or faults.append(own.url))
        yield page
    assert faults == []

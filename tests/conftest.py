import io
import shutil
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import ifscale
from ifscale.cli.main import _exit_code
from ifscale.cli.terminal import console
from tests.needs import require

pytest_plugins = ["tests.people", "tests.servers", "tests.emulators"]

# The same examples on every run and machine. The first one may wait for the kernels to compile.
settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")


@pytest.fixture(scope="session")
def shared_data():
    """The real tables, which are kept beside the checkout because of their licences."""
    shared = Path(__file__).resolve().parents[2] / "shared"
    if not shared.is_dir():
        pytest.skip(f"there is no folder {shared} with the real tables")
    require((shared / "data").is_dir(), f"{shared} has no folder named data")
    return shared / "data"


@pytest.fixture
def shrink_chunks(monkeypatch):
    """A function that makes a small table span many chunks, subtrees and search tasks."""

    def shrink(chunk_rows=37, subtree_rows=70, search_points=45):
        monkeypatch.setattr("ifscale.runtime.tuning.CHUNK_ROWS", chunk_rows)
        monkeypatch.setattr("ifscale.runtime.tuning.SUBTREE_ROWS", subtree_rows)
        monkeypatch.setattr("ifscale.runtime.tuning.SEARCH_POINTS", search_points)

    return shrink


@pytest.fixture(scope="module")
def smooth_adjustments():
    """Gaps, units and shifts are adjusted without trees, which would take seconds an audit."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ifscale.model.crossfit._FEWEST_FOR_TREES", sys.maxsize)
        yield


@pytest.fixture
def loans():
    from ifscale.sources.demo import loan_applications

    return loan_applications(600)


@pytest.fixture
def loans_file(loans, tmp_path):
    loans.write_parquet(tmp_path / "loans.parquet")
    return tmp_path / "loans.parquet"


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs the command in the test's folder, and checks its exit code.

    It stays in this process, which spares seconds of imports.
    """

    def run(*arguments, code=0):
        command = ["ifscale", *map(str, arguments)]
        out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
        monkeypatch.setattr(sys, "argv", command)
        console.cache_clear()  # it has measured other streams
        with chdir(tmp_path), redirect_stdout(out), redirect_stderr(err):
            ending = _exit_code("--debug" in command)
        stdout, stderr = (stream.buffer.getvalue().decode() for stream in (out, err))
        assert ending == code, stderr
        return subprocess.CompletedProcess(command, ending, stdout, stderr)

    return run


@pytest.fixture
def cli_process(tmp_path):
    """As `cli`, in a process of its own: for the JSON log, and for all that libraries print."""

    def run(*arguments, code=0):
        command = [sys.executable, "-m", "ifscale", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == code, done.stderr
        return done

    return run


@pytest.fixture
def audit(loans):
    def run(table=loans, **settings):
        usual = {"decision": "approved", "id": "application_id", "groups": ["sex"]}
        return ifscale.audit(table, **usual | settings).summary

    return run


# Without these, Chromium calls its makers at every start.
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    require(chromium, "chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield launched
        launched.close()

"""Real signals, a real write failure and a bare container."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import ifscale

pytestmark = pytest.mark.slow

ROLES = ["--decision", "approved", "--id", "application_id"]


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def earlier(loans, tmp_path):
    """A folder that holds nothing but an earlier result, in `out`."""
    ifscale.audit(loans, decision="approved", out=tmp_path / "results/out")
    return tmp_path / "results"


@pytest.fixture(scope="module")
def endless_table(tmp_path_factory):
    """No tree can prune it, so that its search takes minutes, in long compiled calls."""
    values = np.random.default_rng(0).random((300_000, 60), np.float32)
    file = tmp_path_factory.mktemp("endless") / "table.arrow"
    pl.DataFrame(values).with_columns(d=pl.int_range(pl.len()) % 2).write_ipc(file)
    return file


def stop_in_the_search(table, out, how):
    command = [sys.executable, "-m", "ifscale", "audit", table, "--decision", "d", "--out", out]
    with subprocess.Popen([*command, "-k", "200"], stderr=subprocess.PIPE, text=True) as run:
        try:
            assert any("Finding neighbours" in line for line in run.stderr)
            with pytest.raises(subprocess.TimeoutExpired):
                run.wait(0.5)
            run.send_signal(how)
            return run.wait(20), run.stderr.read()
        finally:
            run.kill()


@pytest.mark.parametrize(
    ("how", "code", "message"),
    [(signal.SIGINT, 130, "Interrupted.\n"), (signal.SIGTERM, 143, "Terminated.\n")],
)
def test_a_signal_ends_the_search_cleanly(endless_table, earlier, how, code, message):
    before = snapshot(earlier)
    assert stop_in_the_search(endless_table, earlier / "out", how) == (code, message)
    assert snapshot(earlier) == before
    assert list(earlier.iterdir()) == [earlier / "out"]


def test_the_next_run_clears_up_after_a_kill(endless_table, earlier, loans):
    before = snapshot(earlier / "out")
    assert stop_in_the_search(endless_table, earlier / "out", signal.SIGKILL)[0] == -9
    assert snapshot(earlier / "out") == before
    assert len(list(earlier.iterdir())) == 2
    ifscale.audit(loans, decision="approved", out=earlier / "out")
    assert list(earlier.iterdir()) == [earlier / "out"]


@pytest.mark.parametrize("debug", [False, True])
def test_a_failed_write_keeps_the_earlier_result(cli, loans_file, earlier, debug):
    before = snapshot(earlier)
    limit = (
        "import resource, runpy; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000)); "
        "runpy.run_module('ifscale', run_name='__main__')"
    )
    arguments = ["audit", loans_file, *ROLES, "--out", earlier / "out", *["--debug"] * debug]
    done = subprocess.run([sys.executable, "-c", limit, *arguments], capture_output=True, text=True)
    assert done.returncode == 1
    assert "Cannot write to" in done.stderr
    assert ("Traceback" in done.stderr) == debug
    assert snapshot(earlier) == before


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", disk]
    if sys.platform != "linux" or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root on Linux")
    yield disk
    subprocess.run(["umount", disk], check=True)


def test_a_full_disk_that_is_the_output_folder(cli, loans_file, small_disk):
    cli("audit", loans_file, *ROLES, "--out", small_disk)
    before = snapshot(small_disk)
    many = ["-k", ",".join(map(str, range(1, 33)))]
    done = cli("audit", loans_file, *ROLES, *many, "--out", small_disk, code=1)
    assert "No space left on device" in done.stderr
    assert snapshot(small_disk) == before


def test_a_read_only_install_with_no_home_compiles_once(loans_file, tmp_path):
    install = tmp_path / "install"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(ifscale.__file__).parent, install / "ifscale", ignore=ignored)
    for package in install.rglob("__init__.py"):
        (package.parent / "__pycache__").touch()  # stops even root from making a cache there
    nowhere = str(loans_file / "no/such/folder")
    environment = {"HOME": nowhere, "NUMBA_CACHE_DIR": nowhere, "TMPDIR": str(tmp_path)}
    before = snapshot(install)
    command = [sys.executable, "-m", "ifscale", "audit", loans_file, *ROLES]
    for is_first in (True, False):
        done = subprocess.run(command, cwd=install, env=environment, capture_output=True, text=True)
        assert "of 600 people" in done.stdout, done.stderr
        assert ("Compiling" in done.stderr) == is_first
    assert snapshot(install) == before
    assert (tmp_path / f"ifscale-cache-{os.getuid()}").stat().st_mode & 0o077 == 0


def test_users_text_stays_text(cli, loans, tmp_path):
    hostile = "[bold]:smile:\x1b[2J\x9b\r[/x]"
    table = loans.with_columns(pl.lit(1).alias(hostile), sex=pl.col("sex") + hostile)
    table.write_parquet(tmp_path / "t.parquet")
    done = cli("audit", "t.parquet", *ROLES, "--group", "sex", "--verbose")
    brief = cli("audit", "t.parquet", *ROLES, "--reference", "sex")
    failed = cli("audit", "t.parquet", "--decision", "sex", code=2)
    drafted = cli("init", "t.parquet")
    for text in (done.stdout, done.stderr, brief.stdout, failed.stderr, drafted.stdout):
        assert "[bold]:smile:" in text
        assert not {"\x1b", "\x9b"} & set(text)


def test_a_usage_error_hides_passwords(cli):
    done = cli("report", "a", "postgresql://me:hunter2@127.0.0.1/db", code=2)
    assert "unexpected extra argument" in done.stderr
    assert "hunter2" not in done.stderr


def test_the_run_in_a_sink_is_named(cli, loans_file):
    sink = ["--sink", "sqlite:///runs.db", "--run-id", "monday"]
    shown = cli("audit", loans_file, "--decision", "approved", *sink).stdout
    assert "Wrote the run monday to sqlite:///runs.db" in shown.splitlines()

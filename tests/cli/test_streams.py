"""Closed, full and abandoned standard streams."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import ifscale

AUDIT = ["audit", "loans.parquet", "--decision", "approved"]
COMMANDS = [AUDIT, ["init", "loans.parquet"], ["explain", "out", "0"], ["history", "out"], ["-h"]]

needs_full = pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")


@pytest.fixture
def run(loans_file, tmp_path):
    ifscale.audit(loans_file, decision="approved", out=tmp_path / "out")

    def run(arguments, redirect="", stdout=subprocess.PIPE):
        command = ["sh", "-c", f'exec "$@" {redirect}', "sh", sys.executable, "-m", "ifscale"]
        streams = {"stdout": stdout, "stderr": subprocess.PIPE}
        return subprocess.run(command + arguments, cwd=tmp_path, text=True, timeout=120, **streams)

    return run


@pytest.mark.parametrize("redirect", [pytest.param("2>/dev/full", marks=needs_full), "2>&-"])
def test_a_broken_standard_error_changes_nothing(run, redirect):
    done = run(AUDIT, redirect)
    assert (done.returncode, "of 600 people" in done.stdout) == (0, True)
    assert run(["audit", "absent.csv", "--decision", "y"], redirect).returncode == 1
    assert run(["audit", "--wrong"], redirect).returncode == 2
    assert run(["audit", "--wrong", "--log-format=json"], redirect).returncode == 2


@pytest.mark.parametrize("arguments", COMMANDS, ids=lambda arguments: arguments[0])
def test_a_closed_standard_output_is_no_error(run, arguments):
    done = run(arguments, ">&-")
    assert (done.returncode, "Error" in done.stderr) == (0, False)


@needs_full
@pytest.mark.parametrize("arguments", COMMANDS[1::2], ids=lambda arguments: arguments[0])
def test_output_that_is_lost_is_an_error(run, arguments):
    done = run(arguments, ">/dev/full")
    assert done.returncode == 1
    assert done.stderr.endswith("Cannot write to standard output: No space left on device.\n")


@pytest.mark.parametrize(
    ("flags", "code"),
    [(["--fail-if", "pcs<1"], 3), (["--fail-if", "pcs<1", "--json"], 3), ([], 0)],
)
def test_a_reader_that_left_does_not_change_the_verdict(run, flags, code):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        assert run(AUDIT + flags, stdout=pipe).returncode == code

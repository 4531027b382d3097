import json
import os
import signal
import subprocess
import sys

import pytest

import ifscale

JSON_LOG = ("--log-format", "json")


def records(log):
    return [json.loads(line) for line in log.splitlines()]


def test_a_failed_gate_exits_3_with_everything_written(cli_process, loans_file, tmp_path):
    (tmp_path / "audit.toml").write_text('decision = "approved"\n[[gate]]\nwhen = "short > 0"\n')
    flags = ["--spec", "audit.toml", "--fail-if", "pcs<0.99", "--warn-if", "licc>0", *JSON_LOG]
    done = cli_process("audit", loans_file, *flags, "--out", "out", "--junit", "gates.xml", code=3)
    assert "Gates: 1 passed, 1 warned, 1 failed." in done.stdout
    result = ifscale.load(tmp_path / "out")
    assert (result.summary["passed"], result.rows.collect().height) == (False, 600)
    assert 'failures="1"' in (tmp_path / "gates.xml").read_text()
    *_, warning, error = log = records(done.stderr)
    assert (log[0]["level"], warning["level"], error["level"]) == ("info", "warning", "error")
    assert error["message"].startswith("The gate 'pcs<0.99' failed")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["audit", "--wrong", *JSON_LOG], "--wrong"),
        (["compare", "--log-format=json", "--debug"], "No decision column"),
    ],
)
def test_errors_are_json(cli_process, arguments, message):
    last = records(cli_process(*arguments, code=2).stderr)[-1]
    assert (last["level"], last["exit_code"]) == ("error", 2)
    assert message in last["message"]


def test_a_signal_is_json(tmp_path):
    os.mkfifo(tmp_path / "audit.toml")
    command = [sys.executable, "-m", "ifscale", "audit", "--spec", "audit.toml", *JSON_LOG]
    with (
        subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process,
        (tmp_path / "audit.toml").open("w"),  # opens once the command waits for its spec
    ):
        process.send_signal(signal.SIGTERM)
        (record,) = records(process.communicate(timeout=30)[1])
    assert (record["message"], record["exit_code"], process.returncode) == ("Terminated.", 143, 143)


def test_what_a_library_prints_is_wrapped():
    program = (
        "import os, ifscale.cli.commands as audit, ifscale.cli.main as main\n"
        "audit.settings_from = lambda _: [os.write(2, b'native\\nunfinished'), exit(0)]\n"
        "main.run()"
    )
    command = [sys.executable, "-c", program, "audit", *JSON_LOG]
    log = records(subprocess.run(command, capture_output=True, text=True, check=True).stderr)
    assert [one["message"] for one in log] == ["native", "unfinished"]

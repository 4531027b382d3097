import logging
import pickle
import subprocess
import sys

import polars as pl
import pytest

import ifscale
from ifscale.escaping import inert
from ifscale.redaction import redact
from ifscale.runtime.progress import Progress

FORGED = "a\nGates: 1 passed"
SHOWN = r"a\nGates: 1 passed"


def is_only_quoted(text):
    return SHOWN in text and FORGED not in text


@pytest.fixture
def table():
    return pl.DataFrame({"x": [FORGED] * 8, FORGED: [FORGED, "b"] * 4})


def test_no_command_lets_a_line_feed_start_a_line(cli, table, tmp_path):
    table.write_parquet(tmp_path / "t.parquet")
    roles = ["--decision", FORGED, "--positive", "b"]
    for done in (
        cli("audit", "t.parquet", *roles, "--out", FORGED, "--fail-if", "rows>0", code=3),
        cli("explain", FORGED, "0"),
        cli("report", FORGED),
        cli("history", FORGED),
        cli("audit", f"{FORGED}.csv", *roles, "--debug", code=1),
        cli("report", "a", FORGED, code=2),
    ):
        assert is_only_quoted(done.stdout + done.stderr), done.args


def test_nor_does_python(table, caplog):
    result = ifscale.audit(table, decision=FORGED, positive="b")
    explained = repr(result.explain(0, 1))
    assert (is_only_quoted(explained), explained.count("\n")) == (True, 1)
    assert is_only_quoted(repr(result))
    with caplog.at_level(logging.INFO, "ifscale"):
        caplog.clear()
        Progress().note(FORGED)
        Progress().warn(FORGED)
    assert caplog.messages == [SHOWN, SHOWN]


def test_lists_of_problems_and_usage_keep_their_lines(cli, loans_file):
    with pytest.raises(ifscale.SpecError) as caught:
        ifscale.audit(loans_file, decision="approved", bins={FORGED: []}, k=0)
    told = str(pickle.loads(pickle.dumps(caught.value))).splitlines()
    assert [line[:2] for line in told] == ["2 ", "- ", "- "]
    done = cli("audit", loans_file, "--decision", "y", "--id", "z", "--quiet", code=2)
    assert [line[:2] for line in done.stderr.splitlines()] == ["Er", "- ", "- "]
    assert "\n\nError: " in cli("report", code=2).stderr
    assert "\nCommands:\n" in cli(code=2).stderr


def test_a_traceback_keeps_its_lines_but_not_those_of_its_message():
    program = (
        "import ifscale.cli.commands as audit, ifscale.cli.main as main\n"
        f"def fail(_): raise ValueError({FORGED!r})\n"
        "audit.settings_from = fail\n"
        "main.run()"
    )
    command = [sys.executable, "-c", program, "audit", "--debug"]
    shown = subprocess.run(command, capture_output=True, text=True).stderr
    assert is_only_quoted(shown)
    assert shown.startswith("Traceback (most recent call last):\n  File ")
    assert "\nThis is a bug" in shown


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("host=127.0.0.1 port=1 password={}", "host=127.0.0.1 port=1 password=***"),
        ("password = 'a {}' dbname = d", "password = *** dbname = d"),
        ("host=h sslpassword=a;{}", "host=h sslpassword=***"),
        ("postgresql:/u:{}@127.0.0.1:1/db", "postgresql:/u:***@127.0.0.1:1/db"),
        ("Driver={{A B}};Server=h;PWD={{a; {}}}", "Driver={A B};Server=h;PWD=***"),
        ("Pwd=a {};User Id=u", "Pwd=***"),
        ("jdbc:sqlserver://h;encrypt=true;password={}", "encrypt=true;password=***"),
        ("jdbc:postgresql://h/d?user=u&password={}", "user=u&password=***"),
        ("AccountName=a;AccountKey={}==", "AccountName=a;AccountKey=***"),
        ("jdbc:oracle:thin:u/{}@h:1:d", "jdbc:oracle:thin:u/***@h:1:d"),
        ("u:{}@127.0.0.1:1/db", "u:***@127.0.0.1:1/db"),
        ("password={}", "password=***"),
    ],
)
def test_no_form_of_connection_string_shows_its_password(text, shown):
    text = text.format("hunter2")
    assert shown in inert(text)
    assert "hunter2" not in inert(text) + repr(ifscale.DataError(f"There is no {text}."))


def test_an_input_that_is_a_connection_string_is_masked_in_python():
    with pytest.raises(ifscale.IfscaleError, match="does not exist") as caught:
        ifscale.audit("host=127.0.0.1 port=1 password=hunter2", decision="y")
    assert "hunter2" not in repr(caught.value)


@pytest.mark.parametrize(
    "text", ["pwd=no", "secretary=yes", "user = 1 AND pwd = 'no'", "lake/host=a/token=b", "a:1@b"]
)
def test_groups_conditions_and_partitions_are_no_secrets(text):
    assert redact(text) == inert(text) == text

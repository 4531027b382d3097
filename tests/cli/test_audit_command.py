import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import polars as pl
import pytest

import ifscale

ROLES = ["--decision", "approved", "--id", "application_id"]


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "ifscale", "audit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numba", "polars", "numpy", "pyarrow"}


def test_json_is_the_saved_summary_and_nothing_else(cli, loans_file, tmp_path):
    done = cli("audit", loans_file, *ROLES, "-k", "3,7", "--group", "sex", "--json", "--out", "out")
    summary = json.loads(done.stdout)
    assert summary == json.loads((tmp_path / "out/summary.json").read_text())
    assert [record["k"] for record in summary["metrics"]] == [3, 7]
    written = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert sorted(written) == sorted(tmp_path / "out" / name for name in summary["files"])
    assert "Finding neighbours" in done.stderr


def test_the_finding_is_in_plain_words(cli, loans, loans_file, tmp_path):
    flagged = ifscale.audit(loans, decision="approved", id="application_id").metrics["licc"][0]
    done = cli("audit", loans_file, *ROLES, "--quiet")
    assert f"{flagged} of 600 people" in done.stdout
    assert "wide open" not in done.stdout
    assert list(tmp_path.iterdir()) == [loans_file]


def test_wide_ties_are_spelled_out(cli, tmp_path):
    pl.DataFrame({"x": [1, 2] * 50, "d": [0, 0, 0, 1, 1] * 20}).write_parquet(
        tmp_path / "t.parquet"
    )
    done = cli("audit", "t.parquet", "--decision", "d")
    assert "wide open: it could be anything from 0 to 100" in done.stdout


def test_a_flag_replaces_its_key_and_paths_follow_the_spec(cli, loans_file, tmp_path):
    (tmp_path / "specs").mkdir()
    (tmp_path / "specs/a.toml").write_text(
        'input = "../loans.parquet"\ndecision = "approved"\nk = [2, 3]\nfeatures = ["age"]\n'
        "delta = 0.9\ndrop_undecided = true\n"
    )
    done = cli("audit", "--spec", "specs/a.toml", "-k", "4", "--delta", "0", "--json")
    spec = json.loads(done.stdout)["spec"]
    assert (spec["k"], spec["delta"], spec["drop_undecided"]) == ([4], 0, True)
    assert spec["similarity"]["gower"]["features"] == ["age"]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["loans.parquet"], 2, "--decision"),
        (["loans.parquet", "--decision", "aproved"], 2, "Did you mean 'approved'?"),
        (["loans.parquet", "--decision", "approved", "-k", "five"], 2, "five"),
        (["nowhere.parquet", "--decision", "approved"], 1, "nowhere.parquet"),
        (["loans.parquet", "--decision", "approved", "--id", "age"], 1, "repeated"),
    ],
)
def test_exit_codes(cli, loans_file, arguments, code, message):
    done = cli("audit", *arguments, code=code)
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert not done.stdout


def test_a_terminal_gets_a_bar_with_the_time_left(loans_file):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "ifscale", "audit", loans_file, *ROLES]
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal, env=environment):
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while piece := os.read(screen, 4096):
                shown += piece
    os.close(screen)
    assert "━" in shown.decode()
    assert "-:--:--" in shown.decode()


def test_the_demo_can_be_repeated_but_keeps_an_edited_spec(cli, tmp_path):
    for _ in range(2):
        done = cli("demo", "--size", 500)
    assert "are flagged" in done.stdout
    assert ifscale.load(tmp_path / "ifscale-demo/result").summary["rows"] == 500
    spec = tmp_path / "ifscale-demo/audit.toml"
    spec.write_text(spec.read_text() + "weights.income = 2\n")
    assert "--out" in cli("demo", code=1).stderr
    assert "weights" in spec.read_text()

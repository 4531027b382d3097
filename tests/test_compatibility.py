"""What version 0.1.0 promised. Add to these tests and their fixtures; never change them to pass."""

import json
import runpy
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ifscale
from ifscale.cli.main import main

FROZEN = Path(__file__).parent / "fixtures" / "format-1"
RELEASE = FROZEN.with_name("release-0.1.0")
SECTIONS = ["metrics", "robustness", "groups", "disparities", "distributions", "changes", "gates"]
# These come from a fitted surrogate, which a later version may improve.
FITTED = {"blind_gap", "adjusted_gap", "interval", "disparity", "status", "affected"}
PROSE = {"reason", "sentence"}


@pytest.fixture
def frozen(tmp_path, monkeypatch):
    shutil.copytree(FROZEN, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return ifscale.load("result")


def assert_holds(new, old, where=""):
    """Every field of `old` is in `new`, with the same value. `new` may have more."""
    if isinstance(old, dict):
        assert old.keys() <= new.keys(), where
        for key in old.keys() - FITTED - PROSE:
            assert_holds(new[key], old[key], f"{where}.{key}")
    elif isinstance(old, list):
        for position, pair in enumerate(zip(new, old, strict=True)):
            assert_holds(*pair, f"{where}[{position}]")
    else:
        assert new == (pytest.approx(old, abs=1e-12) if isinstance(old, float) else old), where


def test_the_folder_opens_whole(frozen):
    assert_holds(frozen.summary, json.loads((FROZEN / "result" / "summary.json").read_text()))
    assert frozen.passed
    assert frozen.metrics["licc"].to_list() == [64, 64]
    assert frozen.robustness.select("a", "b").rows() == [("plain", "policy")]
    assert set(frozen.groups["column"]) == {"sex", "sex+ethnicity"}
    assert frozen.rows.collect()["flagged"].sum() == 128
    assert frozen.gaps.collect().height == frozen.comparisons["rows"].sum() > 0


def test_it_explains_its_cases_from_the_kept_input(frozen):
    Path("loans.parquet").unlink()
    for old in pl.read_parquet("result/cases.parquet").head(3).to_dicts():
        cases = frozen.explain(old["id"]).cases
        (new,) = (case for case in cases if case["similarity"] == old["similarity"])
        assert new["consistency"] == pytest.approx(old["consistency"])
        assert [one["id"] for one in new["neighbours"]] == [one["id"] for one in old["neighbours"]]


def test_it_makes_a_report_with_its_cases(frozen):
    page = frozen.report()
    assert "<svg" in page
    assert all(str(one) in page for one in pl.read_parquet("result/cases.parquet")["id"])


def test_its_gaps_are_known_to_come_from_another_method(frozen):
    gate = ["change(adjusted_gap) < -0.5"]
    result = ifscale.audit(spec="audit.toml", baseline="result", report=False, fail_if=gate)
    assert any("earlier method" in warning for warning in result.warnings)


def test_it_serves_as_a_baseline(frozen):
    result = ifscale.audit(
        spec="audit.toml", baseline="result", report=False, fail_if=["change(pcs) < -0.001"]
    )
    changes = [one for one in result.summary["gates"] if one["when"].startswith("change")]
    assert [one["value"] for one in changes] == pytest.approx([0, 0])
    assert [one["baseline_value"] for one in changes] == frozen.metrics["pcs"].to_list()


def test_the_spec_gives_the_same_figures(frozen):
    result = ifscale.audit(spec="audit.toml")
    for section in [*SECTIONS, "comparisons"]:
        assert frozen.summary[section], section
        assert_holds(result.summary[section], frozen.summary[section], section)
    for new, old in [(result.rows, frozen.rows), (result.gaps, frozen.gaps.drop("blind_gap"))]:
        new, order = new.select(old.collect_schema().names()), ["similarity", "row"]
        assert_frame_equal(new.sort(order), old.sort(order), rel_tol=0, abs_tol=1e-12)


def test_the_recorded_spec_runs_again(frozen):
    result = ifscale.audit(spec=frozen.summary["spec"], report=False)
    assert_holds(result.summary["metrics"], frozen.summary["metrics"])


def test_the_public_names():
    errors = {"IfscaleError", "SpecError", "DataError", "OutputError", "ResourceError"}
    classes = {"Result", "Comparison", "Explanation", "Neighbours"}
    assert set(ifscale.__all__) >= errors | classes | {"audit", "compare", "load", "scorer"}
    assert all(callable(getattr(ifscale, name)) for name in ifscale.__all__)
    assert all(issubclass(getattr(ifscale, name), ifscale.IfscaleError) for name in errors)


@pytest.mark.parametrize(
    ("code", "arguments"),
    [
        (0, ["loans.parquet"]),
        (1, ["broken.parquet"]),
        (2, ["loans.parquet", "--delta", "7"]),
        (3, ["loans.parquet", "--fail-if", "pcs<0.99"]),
    ],
)
def test_the_exit_codes(cli, tmp_path, code, arguments):
    """130 and 143 need a signal: see tests/cli/test_endings.py."""
    shutil.copy(FROZEN / "loans.parquet", tmp_path)
    (tmp_path / "broken.parquet").write_bytes(b"PAR1")
    done = cli("audit", *arguments, "--decision", "approved", "--json", code=code)
    assert bool(done.stdout) == (code in (0, 3))


def test_a_program_that_uses_each_public_call(frozen, capsys):
    runpy.run_path(RELEASE / "program.py")
    printed = json.loads(capsys.readouterr().out)
    assert_holds(printed, json.loads((RELEASE / "printed.json").read_text()))


@pytest.mark.parametrize(
    "command", ["", "audit", "compare", "demo", "explain", "history", "init", "report"]
)
def test_every_flag_takes_what_it_took(command):
    flags = json.loads((RELEASE / "flags.json").read_text())[command]
    parameters = {
        name if name.startswith("-") else f"<{name}>": parameter
        for parameter in (main.commands[command] if command else main).params
        for name in parameter.opts
    }
    for name, released in flags.items():
        parameter = parameters.pop(name)
        values = 0 if getattr(parameter, "is_flag", False) else parameter.nargs
        assert values == released["values"], name
        assert parameter.multiple >= released["repeats"], name
        assert parameter.required <= released["required"], name
        choices = getattr(parameter.type, "choices", None)
        assert choices is None or set(choices) >= set(released["choices"]) != set(), name
    assert not any(added.required for added in parameters.values())


def sink_content(file):
    with closing(sqlite3.connect(file)) as database:
        database.row_factory = sqlite3.Row
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {
            name: [dict(row) for row in database.execute(f"SELECT * FROM {name} ORDER BY rowid")]
            for (name,) in tables
        }


def test_the_sink_gives_its_history(frozen, cli):
    printed = json.loads(cli("history", "sqlite:///sink.sqlite", "--json").stdout)
    assert_holds(printed, json.loads((RELEASE / "history.json").read_text()))


def test_the_sink_takes_a_run_in_the_same_form_and_keeps_the_others(frozen):
    before = sink_content("sink.sqlite")
    (march,) = (run for run in before["ifscale_runs"] if run["run_id"] == "march")
    rows = pl.read_parquet("loans.parquet").head(march["row_count"])
    ifscale.audit(rows, spec=json.loads(march["spec"]), sink="sqlite:///sink.sqlite", run_id="may")
    after = sink_content("sink.sqlite")
    for table, old in before.items():
        assert_holds([row for row in after[table] if row["run_id"] != "may"], old, table)
        if table != "ifscale_runs":
            added = [row | {"run_id": "march"} for row in after[table] if row["run_id"] == "may"]
            assert_holds(added, [row for row in old if row["run_id"] == "march"], table)

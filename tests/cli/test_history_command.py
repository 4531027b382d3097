import json
from urllib.parse import urlsplit

import pytest
from click.testing import CliRunner

import ifscale
from ifscale.cli.main import main
from ifscale.errors import IfscaleError
from ifscale.results.history import PastRun, history_warnings


def run(*arguments):
    return CliRunner().invoke(main, ["history", *map(str, arguments)], catch_exceptions=False)


def found(*places):
    return json.loads(run(*places, "--json").stdout)


def audit(table, **settings):
    return ifscale.audit(table, decision="approved", id="application_id", **settings).summary


def test_folders_stores_and_sinks_tell_one_history(loans, tmp_path, s3, postgres):
    for day in ("1", "2"):
        summary = audit(loans, k=[3, 5], run_id=day, out=tmp_path / day, sink=postgres)
        ifscale.load(tmp_path / day).save(f"{s3}/runs/{day}")
    told = found(tmp_path)
    assert told["warnings"] == []
    assert [(one["run_id"], one["k"]) for one in told["history"]] == [
        (day, k) for day in ("1", "2") for k in (3, 5)
    ]
    keys = [
        "decision_column",
        "similarity",
        "k",
        "consistency",
        "licc",
        "pcs",
        "bcc",
        "bcc_penalty",
    ]
    assert told["history"][-1] == {
        key: summary[key] for key in ("run_id", "created", "as_of", "rows")
    } | {key: summary["metrics"][1][key] for key in keys}
    assert found(f"{s3}/runs") == found(f"{s3}/runs/2", tmp_path / "1") == told
    assert found(f"{s3}/runs/2/summary.json") == found(tmp_path / "2/summary.json")
    assert found(postgres) == found(postgres, tmp_path) == told


def test_runs_go_by_time_and_are_named_by_their_folders(loans, tmp_path):
    for name, created in (("march", "2026-03-01"), ("april", "2026-04-01")):
        summary = audit(loans, out=tmp_path / name) | {"created": f"{created}T00:00:00+00:00"}
        (tmp_path / name / "summary.json").write_text(json.dumps(summary))
    lines = [line.split() for line in run(tmp_path).stdout.splitlines()]
    assert [line[0] for line in lines[2:]] == ["march", "april"]
    assert lines[2][lines[0].index("pcs")] == f"{summary['metrics'][0]['pcs']:.3f}"


@pytest.mark.parametrize(
    ("rows", "settings", "warning"),
    [
        (600, {"k": [5, 9], "groups": ["income"], "rows": "none"}, None),
        (480, {}, None),
        (479, {}, "have 600 and 479 rows"),
        (600, {"delta": 0.7}, "differ in delta"),
        (600, {"mode": "sample", "sample_size": 200}, "differ in mode"),
        (600, {"ranges": {"income": [0, 5]}}, "Audit with --baseline"),
    ],
)
def test_incomparable_runs_are_warned_of(loans, tmp_path, rows, settings, warning):
    common = {"features": ["income"], "ranges": {"income": [0, 10**6]}}
    audit(loans, out=tmp_path / "a", **common)
    audit(loans.head(rows), out=tmp_path / "b", **common | settings)
    assert [warning in one for one in found(tmp_path)["warnings"]] == [True] * bool(warning)
    assert ("Warning: Runs 'a' and 'b'" in run(tmp_path).stderr) == bool(warning)


def test_settings_that_are_only_written_otherwise_are_comparable(loans, tmp_path):
    audit(loans, out=tmp_path / "a", features=["age", "income"], positive="true")
    audit(loans, out=tmp_path / "b", features=["income", "age"], positive=True, weights={"age": 1})
    assert found(tmp_path)["warnings"] == []


@pytest.mark.parametrize(
    ("before", "after", "named"),
    [
        ({}, {"where": "age > 18"}, "where"),
        ({"where": "age > 18"}, {"where": "age > 65"}, "where"),
        ({"table": "loans"}, {"query": "FROM cards"}, "table, query"),
        ({"param": {"region": "north"}}, {"param": {"region": "south"}}, "param.region"),
        ({"param": {"day": "2025-01-31", "n": 9}}, {"param": {"day": "2025-02-01", "n": 10}}, None),
        ({"where": "at > '2025-01-31 10:00'"}, {"where": "at >\n '2025-02-01 11:00'"}, None),
        ({"table": "loans_202501"}, {"table": "loans_202502"}, None),
    ],
)
def test_another_choice_of_rows_is_warned_of_unless_it_is_a_date(before, after, named):
    runs = [
        PastRun(name, "", 9, "exact", {"decisions": {"d": {}}, "similarity": {}} | spec, [], 9)
        for name, spec in (("a", before), ("b", after))
    ]
    warning = f"Runs 'a' and 'b' differ in {named}, so they may be of different populations."
    assert history_warnings(runs) == ([warning] if named else [])


def test_places_without_runs_are_errors(tmp_path, postgres):
    for place in (tmp_path, tmp_path / "absent", postgres):
        with pytest.raises(IfscaleError, match="There is no audit in") as caught:
            run(place)
        assert urlsplit(postgres).password not in str(caught.value)
    with pytest.raises(IfscaleError, match="does not exist"):
        run(f"sqlite:///{tmp_path}/absent.db")
    assert list(tmp_path.iterdir()) == []


def test_the_chart_is_written(loans, tmp_path):
    for day in ("first-run", "second-run"):
        audit(loans, out=tmp_path / day)
    run(tmp_path, "--report", tmp_path / "history.html")
    page = (tmp_path / "history.html").read_text()
    assert "<svg" in page
    assert "second-run" in page
    with pytest.raises(IfscaleError, match="Cannot write"):
        run(tmp_path, "--report", tmp_path / "absent/history.html")

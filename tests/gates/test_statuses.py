"""Gates, sinks and pages on records with a status, most of them written out by hand."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest

import ifscale
from ifscale.gates.scope import selected
from ifscale.gates.verdicts import Reading, verdict
from ifscale.render.anonymous import anonymous
from ifscale.results.junit import junit_document
from ifscale.results.sinks.sink import Sink
from ifscale.spec.gates import tables
from ifscale.summary.types import Benchmark, Contribution
from ifscale.summary.verdicts import idle_gates, tripped
from tests.databases import run_sql

FROZEN = Path(__file__).parents[1] / "fixtures" / "225e886"
LABELS = {"sex": ["female", "male", "rare"]}
SMALL = {"status": "unclear", "reason": "The group has 3 rows.", "interval": None, "rows": 3}


def benchmark(column, value, difference, status, **more):
    record = {"decision_column": "approved", "column": column, "value": value, "rows": 500}
    figures = {"difference": difference, "interval": [-0.2, 0.1], "status": status}
    return dict.fromkeys(Benchmark.__annotations__) | record | figures | more


@pytest.fixture
def summary():
    summary = json.loads((FROZEN / "whole" / "summary.json").read_text())
    summary["spec"]["against"] = []
    gap = next(gap for gap in summary["comparisons"] if gap["decision_column"] == "approved")
    summary["comparisons"] = [
        gap | {"adjusted_gap": -0.02, "interval": [-0.1, 0.06], "status": "unclear"},
        gap | {"value": "rare", "gap": None, "adjusted_gap": None} | SMALL,
    ]
    summary["groups"].append(summary["groups"][0] | {"value": "rare", "rows": 3})
    summary["units"] = [
        benchmark("branch", "east", -0.1, "found"),
        benchmark("branch", "west", None, "unclear", group="sex=rare") | SMALL,
    ]
    summary["shifts"] = [
        benchmark(None, None, -0.01, "cleared"),
        benchmark("sex", "female", -0.08, "found"),
        benchmark("sex", "rare", None, "unclear") | SMALL,
    ]
    part = dict.fromkeys(Contribution.__annotations__) | {"contribution": 0.01, "group_mean": 7.0}
    part |= {key: gap[key] for key in part.keys() & gap.keys()}
    summary["contributions"] = [part | {"feature": name} for name in ("branch", "income")]
    return summary


def judged(summary, when, earlier=None, **keys):
    (gate,) = tables("gate", [{"when": when, "decision": "approved"} | keys])
    return [verdict(gate, record, summary, earlier) for record in selected(gate, summary, LABELS)]


@pytest.mark.parametrize("mode", ["exact", "sample", "approx"])
@pytest.mark.parametrize(
    ("when", "keys", "outcomes"),
    [
        ("adjusted_gap < -0.05", {}, {"sex=female": "pass", "sex=rare": "skipped"}),
        ("gap < -0.05", {"group": "sex=rare"}, {"sex=rare": "skipped"}),
        ("units_found > 0", {"k": 5}, {"branch": "fail"}),
        ("shifts_found > 1", {}, {None: "pass"}),
        ("shift < -0.05", {}, {None: "pass"}),
        ("shift < -0.05", {"group": "sex"}, {"sex=female": "fail", "sex=rare": "skipped"}),
    ],
)
def test_verdicts_are_the_same_in_every_mode(summary, mode, when, keys, outcomes):
    verdicts = judged(summary | {"mode": mode, "sample_size": 50}, when, **keys)
    assert {found["group"]: found["verdict"] for found in verdicts} == outcomes


def test_a_skipped_verdict_neither_fails_nor_passes(summary):
    passed, skipped = summary["gates"] = judged(summary, "adjusted_gap < -0.05")
    assert passed["reason"] == "adjusted_gap is -0.02; the status is unclear"
    assert not tripped(summary["gates"], "fail")
    assert list(idle_gates([passed, skipped])) == []
    assert "judged nothing: the group has 3 rows." in next(idle_gates([skipped]))
    (suite,) = ElementTree.fromstring(junit_document(summary))
    assert [case[0].tag for case in suite] == ["system-out", "skipped"]
    once_small = Reading(None, None, excuse="it was small")
    assert judged(summary, "change(adjusted_gap) < 0", once_small)[0]["verdict"] == "skipped"


def test_what_is_withheld_or_absent_fails_with_its_reason(summary):
    withheld = {"status": "withheld", "reason": "'zip' gives the group away.", "raw_gap": 0.0}
    summary["comparisons"][0] |= withheld | {"adjusted_gap": None, "interval": None}
    assert judged(summary, "raw_gap < -0.05")[0]["verdict"] == "pass"
    found = judged(summary, "adjusted_gap < -0.05")[0]
    assert found["verdict"] == "fail"
    assert found["reason"] == "adjusted_gap is undefined: 'zip' gives the group away"
    del summary["shifts"]
    for when, keys in [("shifts_found > 0", {}), ("shift < 0", {"group": "sex=female"})]:
        (found,) = judged(summary, when, **keys)
        assert (found["verdict"], "has no model" in found["reason"]) == ("fail", True)


def test_a_released_sink_gains_the_columns_and_tables(summary, tmp_path):
    def stored(query):
        with closing(sqlite3.connect(file)) as connection:
            return connection.execute(query).fetchall()

    file = shutil.copy(FROZEN / "sink.sqlite", tmp_path)
    before = stored("SELECT * FROM ifscale_comparisons")
    summary |= {"run_id": "new", "gates": judged(summary, "units_found > 0")}
    for _ in range(2):
        with Sink(f"sqlite:///{file}").writing(summary, []):
            pass
    earlier = stored("SELECT * FROM ifscale_comparisons WHERE status IS NULL")
    assert [row[: len(before[0])] for row in earlier] == before
    assert stored("SELECT column_value, group_name, interval_low, status FROM ifscale_units") == [
        ("east", None, -0.2, "found"),
        ("west", "sex=rare", None, "unclear"),
    ]
    assert stored("SELECT difference FROM ifscale_shifts WHERE column_name IS NULL") == [(-0.01,)]
    assert stored("SELECT DISTINCT reference_value FROM ifscale_contributions") == [("male",)]
    assert stored("SELECT verdict FROM ifscale_gate_verdicts WHERE k = 0") == [("fail",)]


def test_an_earlier_result_has_the_same_frames(summary):
    old, new = ifscale.load(FROZEN / "whole"), ifscale.Result(summary, {})
    for name in ("comparisons", "contributions", "units", "shifts"):
        assert getattr(old, name).schema == getattr(new, name).schema
    assert old.units.filter(status="found").is_empty()


def test_no_cases_names_no_unit_and_no_small_group(summary):
    gates = ("adjusted_gap < 0", "units_found > 0")
    summary["gates"] = [found for when in gates for found in judged(summary, when)]
    summary["spec"]["reference"] = "sex=rare"
    summary["comparisons"][0]["reference"] = "rare"
    shown = anonymous(summary)
    assert not re.findall(r"\b(east|west|rare)\b", json.dumps(shown))
    assert [part["group_mean"] for part in shown["contributions"]] == [None, 7]


def test_an_audit_fills_the_tables_and_a_small_group_fails_nothing(audit, loans, tmp_path):
    table = loans.with_columns(
        loans["sex"].cast(pl.String).scatter([0, 1, 2], "rare"), desk=pl.int_range(pl.len()) % 3
    )
    gates = ["adjusted_gap < -0.9", "units_found > 9"]
    settings = {"reference": "sex+desk", "fail_if": gates[0]}
    assert {gate["verdict"] for gate in audit(table, **settings)["gates"]} == {"pass", "skipped"}

    sink = f"sqlite:///{tmp_path}/sink.db"
    summary = audit(table, reference="sex", carry="desk", fail_if=gates, sink=sink)
    assert summary["passed"]
    for name, key in [("findings", "headline"), ("units", "p_value"), ("comparisons", "status")]:
        stored = run_sql(sink, f"SELECT {key} FROM ifscale_{name}")
        assert stored == [(record[key],) for record in summary[name]] != []
    with pytest.raises(ifscale.SpecError, match="'sex', which is not a carried column"):
        audit(table, carry="desk", gate={"when": "units_found > 0", "group": "sex"})

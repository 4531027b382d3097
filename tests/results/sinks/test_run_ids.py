"""A run replaces an earlier run of the same audit alone."""

import shutil
from functools import partial

import polars as pl
import pytest

import ifscale
from ifscale.errors import OutputError
from ifscale.results.history import history_warnings
from ifscale.results.past_runs import find_runs
from ifscale.results.sinks.warehouses import Warehouse
from tests.emulators import WAREHOUSES

RUN = {"decision": "approved", "id": "application_id", "run_id": "2026-03-01"}
REFUSAL = "already has a run '2026-03-01' of another audit"


@pytest.fixture
def loans(loans):
    return loans.with_columns(referred=pl.int_range(600) % 2)


@pytest.fixture(params=["sink", "folder", "store"])
def target(request, tmp_path):
    if request.param == "sink":
        return {"sink": f"sqlite:///{tmp_path}/sink.db"}
    return {"out": request.getfixturevalue("s3") if request.param == "store" else tmp_path / "out"}


def held(target):
    return find_runs(map(str, target.values()))


def test_another_audit_is_refused_by_every_database(audit, sink, no_search):
    audit(sink=sink, **RUN)
    before = find_runs([sink])
    no_search()
    with pytest.raises(OutputError, match=f"{REFUSAL}.*it is of 'approved'"):
        audit(sink=sink, **RUN | {"decision": "referred"})
    assert find_runs([sink]) == before


def test_what_makes_another_audit_is_found_before_the_search(target, loans_file, no_search):
    first = RUN | target | {"input": loans_file, "as_of": "2026-03-01"}
    first |= {"where": "age > :least", "param": {"least": 20}}
    ifscale.audit(**first)
    before = held(target)
    no_search()
    for change, reason in [
        ({"decision": "referred"}, "it is of 'approved'"),
        ({"input": shutil.copy(loans_file, loans_file.with_name("cards.parquet"))}, "its input is"),
        ({"where": "age < :least"}, "its where is"),
        ({"param": {"least": 30}}, "its param is"),
        ({"as_of": "2026-02-01"}, "it is as of 2026-03-01"),
        ({"against": loans_file}, "not scored against"),
    ]:
        with pytest.raises(OutputError, match=f"{REFUSAL}.*{reason}"):
            ifscale.audit(**first | change)
    assert held(target) == before


def test_a_retry_may_have_other_settings_newer_rows_or_another_folder(target, loans, loans_file):
    run, moved = (
        partial(ifscale.audit, **RUN, **target),
        loans_file.parent / "try" / loans_file.name,
    )
    moved.parent.mkdir()
    loans.head(0).write_parquet(loans_file)
    run(loans_file, allow_empty=True)
    loans.write_parquet(loans_file)
    run(loans_file, k=3)
    run(shutil.copy(loans_file, moved), k=7)
    loans.head(500).write_parquet(loans_file)
    with pytest.raises(OutputError, match=f"{REFUSAL}.*its input is"):
        run(loans_file)
    loans.head(0).write_parquet(moved)
    with pytest.raises(OutputError, match="it has 600 rows, where this one found none"):
        run(moved, allow_empty=True)
    assert [(found.rows, found.spec["k"]) for found in held(target)] == [(600, [7])]


def test_a_frame_is_told_by_its_shape_and_decisions(target, loans):
    run = partial(ifscale.audit, **RUN, **target)
    run(loans)
    run(loans, k=3)
    for other in (loans.head(500), loans.drop("age"), loans.with_columns(approved="referred")):
        with pytest.raises(OutputError, match=f"{REFUSAL}.*another frame"):
            run(other)


def test_deleting_the_runs_row_frees_its_id(audit, tmp_path, sql):
    audit(sink=(sink := f"sqlite:///{tmp_path}/sink.db"), **RUN)
    sql(sink, "DELETE FROM ifscale_runs")
    audit(sink=sink, **RUN | {"decision": "referred"})
    assert sql(sink, "SELECT DISTINCT decision_column FROM ifscale_flagged_rows") == [("referred",)]


def test_a_saved_result_is_held_to_the_rule_too(audit, tmp_path):
    audit(out=tmp_path / "out", **RUN)
    with pytest.raises(OutputError, match=REFUSAL):
        audit(**RUN | {"decision": "referred"}).save(tmp_path / "out")


@pytest.mark.parametrize("sink", WAREHOUSES, indirect=True)
def test_a_run_that_arrives_while_another_is_staged_is_kept(audit, sink, sql, monkeypatch):
    stage = Warehouse._staged

    def overtaken(*arguments):
        monkeypatch.setattr(Warehouse, "_staged", stage)
        audit(sink=sink, **RUN | {"decision": "referred"})
        return stage(*arguments)

    monkeypatch.setattr(Warehouse, "_staged", overtaken)
    with pytest.raises(OutputError, match="Another run took this run id"):
        audit(sink=sink, **RUN)
    assert sql(sink, "SELECT decision_column FROM ifscale_metrics") == [("referred",)]


def test_history_keeps_audits_apart(audit, tmp_path):
    results = [audit(**RUN), audit(**RUN | {"decision": "referred"}), audit(**RUN, delta=0.7)]
    for number, (result, day) in enumerate(zip(results, "112", strict=True)):
        result.summary["created"] = f"2026-03-0{day}T00:00:00+00:00"
        result.save(tmp_path / str(number))
    runs = find_runs([str(tmp_path)])
    assert len(runs) == 3
    [warning] = history_warnings(runs)
    assert "differ in delta" in warning

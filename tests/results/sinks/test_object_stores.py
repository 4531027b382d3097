import os
from functools import partial

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ifscale
from ifscale.api.report import write_report
from ifscale.connections.stores import open_store
from ifscale.errors import OutputError
from ifscale.pipeline.deliver import delivery
from ifscale.results.destinations import open_destination
from ifscale.results.prefix import Prefix
from ifscale.runtime.progress import Silence
from ifscale.spec.load import load_settings
from tests.insights.test_finding_review import ROLES, lender
from tests.servers import cutting_proxy


def objects(uri):
    store = open_store(uri)
    return {one["path"]: bytes(store.get(one["path"]).bytes()) for one in store.list().collect()}


@pytest.mark.parametrize("path", ["", "/audits/día 1/"])
def test_a_result_opens_from_the_store(audit, bucket, shrink_chunks, path):
    shrink_chunks(chunk_rows=200)
    local, written = audit(), audit(out=bucket + path, keep_input=True)
    loaded = ifscale.load(bucket + path)
    assert loaded.summary == written.summary
    assert f"{path}/summary.json".replace("//", "/")[1:] in objects(bucket)
    for result in (written, loaded):
        assert_frame_equal(result.rows.collect(), local.rows.collect())
    for query in (
        lambda rows: rows.filter("flagged").select("id"),
        lambda rows: rows.head(250).filter("flagged"),
        lambda rows: rows.filter("flagged").head(30),
        lambda rows: rows.select(pl.len()),
    ):
        assert_frame_equal(query(loaded.rows).collect(), query(local.rows).collect())
    assert loaded.explain(worst=2).cases == local.explain(worst=2).cases


def test_a_result_moves_between_store_and_disk(audit, bucket, tmp_path):
    rows = audit(out=bucket).rows.collect()
    ifscale.load(f"{bucket}/summary.json").save(tmp_path / "saved")
    assert (tmp_path / "saved/rows/part-00000.parquet").is_file()
    for name, content in objects(bucket).items():
        (tmp_path / "copied" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "copied" / name).write_bytes(content)
    ifscale.load(tmp_path / "copied").save(bucket)
    for place in (tmp_path / "saved", tmp_path / "copied", bucket):
        assert_frame_equal(ifscale.load(place).rows.collect(), rows)


@pytest.mark.usefixtures("smooth_adjustments")
def test_verdicts_on_a_store_survive_another_writer_and_a_rerun(s3, monkeypatch):
    audit = partial(ifscale.audit, lender(rows=600, women=2), **ROLES, reference="sex=m", out=s3)
    cases = audit().review(finding=1, top=3).with_columns(verdict=pl.lit("Unclear"))
    waiting = [2, 3]

    def overtaken(*arguments, replace=Prefix.replace):
        if waiting:
            ifscale.load(s3).record(cases.filter(case=waiting.pop()))
        return replace(*arguments)

    monkeypatch.setattr(Prefix, "replace", overtaken)
    ifscale.load(s3).record(cases.filter(case=1))
    assert sorted(audit().verdicts["id"].cast(int)) == sorted(cases.filter(role="person")["id"])


def test_a_rerun_removes_the_files_of_runs_and_no_others(audit, bucket):
    first = audit(out=bucket).summary["files"]
    foreign = {"notes.txt", "rows/part-00009.parquet", f"backup/{first[1]}"}
    for name in [*foreign, "rows/part-00003.run-0123456789abcdef.parquet"]:
        open_store(bucket).put(name, b"left here")
    second = audit(out=bucket).summary["files"]
    assert set(first) & set(second) == {"summary.json"}
    assert set(objects(bucket)) == foreign | set(second)


def test_the_result_is_whole_at_every_step(audit, bucket, monkeypatch, shrink_chunks):
    shrink_chunks(chunk_rows=300)
    audit(out=bucket, k=3)
    seen = []

    def watched(step):
        def run(*arguments):
            outcome, result = step(*arguments), ifscale.load(bucket)
            seen.append((result.metrics["k"][0], *result.rows.collect()["k"].value_counts().row(0)))
            return outcome

        return run

    for name in ("write", "replace", "remove"):
        monkeypatch.setattr(Prefix, name, watched(getattr(Prefix, name)))
    audit(out=bucket, k=5)
    assert list(dict.fromkeys(seen)) == [(3, 3, 600), (5, 5, 600)]


def test_a_failed_run_takes_its_files_away(audit, bucket):
    audit(out=bucket)
    before = objects(bucket)
    with pytest.raises(ZeroDivisionError), open_destination(bucket) as destination:
        destination.add("report.html", "a page")
        raise ZeroDivisionError
    assert objects(bucket) == before


def test_a_cut_during_the_upload_keeps_the_earlier_result(audit, s3, monkeypatch):
    audit(out=s3)
    before = objects(s3)
    with cutting_proxy(os.environ["AWS_ENDPOINT_URL"], 40_000) as uri, monkeypatch.context() as env:
        env.setenv("AWS_ENDPOINT_URL", uri)
        with pytest.raises(OutputError, match="Cannot write to s3://") as caught:
            audit(out=s3, k=list(range(1, 11)))
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in str(caught.value)
    assert objects(s3) == before


@pytest.mark.parametrize("earlier", [False, True])
def test_of_two_overlapping_runs_the_first_to_finish_stays(audit, bucket, earlier):
    summary = audit(out=bucket if earlier else None).summary
    with pytest.raises(OutputError, match="Another run wrote"), open_destination(bucket) as slow:
        audit(out=bucket, k=3)
        winner = objects(bucket)
        slow.add("report.html", "a page")
        slow.commit(summary)
    assert objects(bucket) == winner


@pytest.mark.parametrize(
    ("name", "message"), [("data.csv", "neither empty nor"), ("summary.json", "not written by")]
)
def test_a_prefix_in_other_use_is_refused_before_the_search(
    audit, bucket, no_search, name, message
):
    open_store(bucket).put(name, b"{}")
    no_search()
    with pytest.raises(OutputError, match=message):
        audit(out=bucket)
    assert objects(bucket) == {name: b"{}"}


def test_places_that_hold_no_whole_result_are_named(audit, bucket):
    with pytest.raises(OutputError, match=r"no summary\.json in (s3|az)://"):
        ifscale.load(bucket)
    with pytest.raises(OutputError, match=r"NoSuchBucket|ContainerNotFound"):
        audit(out=f"{bucket}-absent")
    open_store(bucket).delete(audit(out=bucket).summary["files"][1])
    with pytest.raises(OutputError, match="lacks 1 of its files"):
        ifscale.load(bucket)


def test_out_may_not_lie_in_the_input(s3):
    settings = {"decision": "approved", "input": f"{s3}/loans/", "out": f"{s3}/loans/audit"}
    with (
        pytest.raises(OutputError, match="is inside the input"),
        delivery(*load_settings(None, settings), (), Silence(), in_memory=False),
    ):
        pass


def test_a_database_is_no_place_for_out(audit, tmp_path):
    with pytest.raises(OutputError, match="named with sink="):
        audit(out=f"sqlite:///{tmp_path}/sink.db")


def test_the_report_is_named_as_it_is_stored(audit, bucket):
    audit(out=bucket)
    place = write_report(bucket, None, no_cases=False)
    assert b"<html" in objects(bucket)[place.removeprefix(f"{bucket}/")]


def test_a_stored_input_is_discovered_as_a_folder_is(audit, loans_file, bucket):
    audit(out=f"{bucket}/earlier")
    for name in ("a.parquet", "b.c000", "_c.parquet", "ifscale-work/d.parquet"):
        open_store(bucket).put(name, loans_file.read_bytes())
    result = ifscale.audit(bucket, decision="approved", features=["age"])
    assert result.summary["rows"] == 1200
    assert any(
        f"1 file that may hold data: '{bucket}/_c.parquet'" in one for one in result.warnings
    )

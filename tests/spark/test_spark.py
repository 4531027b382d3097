import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ifscale
from bench import workloads
from tests.spark.cluster import ON_SPARK, executors

pytestmark = ON_SPARK

ROLES = {"decision": "approved", "id": "application_id", "groups": ["sex"]}


@pytest.fixture(autouse=True)
def several_tasks(monkeypatch, shrink_chunks):
    monkeypatch.setattr("ifscale.spark.engine._FEWEST_POINTS", 200)
    monkeypatch.setattr("ifscale.spark.engine._TASKS", 8)
    monkeypatch.setattr("ifscale.spark.engine._TASKS_A_JOB", 6)
    shrink_chunks(chunk_rows=800)


def assert_same(found, expected):
    assert found.summary["engine"] == "spark"
    assert_frame_equal(found.rows, expected.rows, check_exact=True)
    for section in ("metrics", "groups", "robustness", "distributions", "hot_spots"):
        assert found.summary[section] == expected.summary[section]


@pytest.mark.parametrize(
    "options",
    [
        {"ties": "first", "k": [2, 5]},
        {"mode": "sample", "sample_size": 300},
        {"leads": True, "carry": "region"},
    ],
)
def test_every_row_equals_the_local_engines(spark, loans, tmp_path, options):
    options = {**ROLES, **options, "similarity": ["gower", "hamming"]}
    found = ifscale.audit(loans, **options, spark=spark, out=tmp_path / "out")
    assert_same(found, ifscale.audit(loans, **options))
    assert len(executors()) == 2


def test_flagged_rows_reach_a_sink(spark, loans, tmp_path):
    outputs = {"out": tmp_path / "out", "sink": f"sqlite:///{tmp_path}/sink.db"}
    result = ifscale.audit(loans, **ROLES, spark=spark, **outputs)
    with closing(sqlite3.connect(tmp_path / "sink.db")) as database:
        (count,) = database.execute("select count(*) from ifscale_flagged_rows").fetchone()
    assert count == result.metrics["licc"][0] > 0


def test_a_spark_frame_and_a_work_folder_in_an_object_store(spark, loans, loans_file, s3):
    frame = spark.read.parquet(str(loans_file)).repartitionByRange(3, "application_id")
    frame = frame.sortWithinPartitions("application_id")
    found = ifscale.audit(frame, **ROLES, work_dir=f"{s3}/work")
    assert_same(found, ifscale.audit(loans.sort("application_id"), **ROLES))


@pytest.mark.parametrize(
    "choice", [{"where": "\"sex\" <> 'M'"}, {"where": "sex = :s", "param": {"s": "F"}}]
)
def test_where_chooses_the_same_rows_of_a_spark_frame(spark, choice):
    rows = [(n, "FM"[n % 3 > 0], n % 7, n % 2) for n in range(60)]
    frame = spark.createDataFrame(rows, "id long, sex string, x long, y long")
    roles = {"decision": "y", "id": "id", "features": ["x"]}
    found = ifscale.audit(frame, **roles, **choice)
    assert found.rows.collect()["id"].to_list() == list(range(0, 60, 3))
    for refused in ({"query": "SELECT :s", "param": {"s": 1}}, {"table": "t"}):
        with pytest.raises(ifscale.SpecError, match="need a database URI"):
            ifscale.audit(frame, **roles, **refused)


def test_a_spark_that_another_thread_started_is_left_running(spark, loans):
    with ThreadPoolExecutor(1) as pool:
        found = pool.submit(ifscale.audit, loans, **ROLES, engine="spark").result()
    assert found.summary["engine"] == "spark"
    assert spark.range(3).count() == 3
    assert spark.conf.get("spark.app.name") != "ifscale"


def test_executors_keep_to_their_cores(spark, loans):
    ifscale.audit(loans, **ROLES, spark=spark)

    def pool_size(batches):
        import polars
        import pyarrow

        list(batches)
        yield pyarrow.record_batch({"threads": [polars.thread_pool_size()]})

    sizes = spark.range(0, 2, 1, 2).mapInArrow(pool_size, "threads long").collect()
    assert [row["threads"] for row in sizes] == [1, 1]


def test_an_executor_killed_midway_changes_nothing(spark, tmp_path):
    table = pl.DataFrame(next(workloads.blocks("wide", 20_000)))
    killed, finished = [], threading.Event()

    def kill_one_after_the_first_answers():
        while not finished.wait(0.005):
            if 0 < len(list(tmp_path.glob("*/run-*/found-*"))) < 8:
                killed.append(executors()[0])
                killed[0].kill()
                return

    killer = threading.Thread(target=kill_one_after_the_first_answers)
    killer.start()
    try:
        options = {"decision": "decision", "id": "id", "exclude": "score"}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("ifscale.runtime.tuning.CHUNK_ROWS", 5000)
            found = ifscale.audit(table, **options, spark=spark, work_dir=tmp_path)
    finally:
        finished.set()
        killer.join()
    assert not killed[0].is_running()
    assert_same(found, ifscale.audit(table, **options))
    assert not list(tmp_path.glob("*/run-*"))


def test_what_spark_cannot_do_is_refused(loans, monkeypatch):
    with pytest.raises(ifscale.SpecError, match='engine="local" for approx'):
        ifscale.audit(loans, **ROLES, engine="spark", mode="approx")
    monkeypatch.setitem(sys.modules, "pyspark.sql", None)
    with pytest.raises(ifscale.IfscaleError, match=r"\[spark\]"):
        ifscale.audit(loans, **ROLES, engine="spark")


def test_a_time_zone_that_only_spark_knows(spark, loans):
    seen = pl.datetime(2025, 1, 1, time_zone="UTC") + pl.duration(
        hours=pl.col("application_id") % 50
    )
    table, zone = loans.with_columns(seen=seen), spark.conf.get("spark.sql.session.timeZone")
    frame = spark.createDataFrame(table.to_arrow())
    spark.conf.set("spark.sql.session.timeZone", "GMT+08:00")
    try:
        assert_same(ifscale.audit(frame, **ROLES), ifscale.audit(table, **ROLES))
    finally:
        spark.conf.set("spark.sql.session.timeZone", zone)


def test_executors_with_another_version_are_refused(spark, loans, monkeypatch):
    monkeypatch.setattr("ifscale.spark.cluster.__version__", "9.9")
    with pytest.raises(ifscale.IfscaleError, match=r"driver has ifscale 9\.9, and an executor"):
        ifscale.audit(loans, **ROLES, spark=spark)

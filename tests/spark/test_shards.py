"""Sharded audits on Spark itself. tests/shards has the many small cases."""

import shutil
import threading

import polars as pl
import pytest

import ifscale
from bench import workloads
from bench.planted import bank, features, plant
from ifscale.api.arguments import split_arguments
from ifscale.api.result import Result
from ifscale.driver.audit import Given, run_audit
from ifscale.runtime.progress import Progress
from ifscale.spark.cluster import Stage, open_cluster
from tests.emulators import free_port
from tests.needs import require
from tests.shards.same import assert_same_result
from tests.spark.cluster import ON_SPARK, connect_server, executors

pytestmark = ON_SPARK

ROLES = {"decision": "approved", "id": "application_id", "groups": ["sex"]}


def test_files_under_two_similarities_with_progress(spark, loans, tmp_path):
    table = loans.with_columns(pl.col("application_id").shuffle(seed=0), who=pl.int_range(600) // 2)
    table.write_parquet(file := tmp_path / "t.parquet")
    settings = ROLES | {"similarity": ["gower", "hamming"], "ties": "first", "person": "who"}
    done = []

    class Watching(Progress):
        def begin(self, description, total):
            done.append([total, 0])

        def advance(self, amount):
            done[-1][1] += amount

    asked = split_arguments(file, None, settings | {"shard_rows": 250, "out": tmp_path / "out"})
    audited = run_audit(Given(spark=spark), *asked[1:], Watching(), in_memory=True)
    assert_same_result(Result(*audited), ifscale.audit(file, **settings))
    counted = [one for one in done if one[0]]
    assert len(counted) >= 4
    assert all(total == advanced for total, advanced in counted)


def test_frames_against_each_other_with_leads_through_a_store(spark, s3):
    table = plant(bank(3_000), "branch").drop("applicant")
    settings = {"decision": "decision", "id": "id", "features": features(table), "leads": True}
    past, today = table.head(2_400), table.tail(1_000)
    frames = [spark.createDataFrame(one.to_arrow()) for one in (today, past)]
    places = {"work_dir": f"{s3}/work", "out": f"{s3}/out", "report": True}
    sharded = ifscale.audit(frames[0], against=frames[1], shard_rows=1_500, **settings, **places)
    assert_same_result(sharded, ifscale.audit(today, against=past, **settings, report=True))


def test_an_executors_error_and_repeated_ids_are_worded(spark, loans, tmp_path):
    twice = loans.with_columns(application_id=pl.int_range(600) % 599)
    twice.write_parquet(file := tmp_path / "t.parquet")
    with pytest.raises(ifscale.DataError, match="repeated in 2 rows, for example '0'"):
        ifscale.audit(file, **ROLES, spark=spark, shard_rows=300)
    content = file.read_bytes()
    file.write_bytes(content[:4] + bytes(2_000) + content[2_004:])
    with pytest.raises(ifscale.DataError, match="damaged"):
        ifscale.audit(file, **ROLES, spark=spark, shard_rows=300)


def test_a_population_that_fits_one_shard_is_not_sharded(spark, loans_file):
    result = ifscale.audit(loans_file, **ROLES, spark=spark, shard_rows=600)
    assert result.summary["forecast"]  # shards make none


@pytest.mark.parametrize("mark", ["done-*-1.*", "done-*-6.*"], ids=["searching", "writing"])
def test_a_killed_executor_changes_nothing(spark, tmp_path, mark):
    workloads.write("census", 40_000, file := str(tmp_path / "t.parquet"))
    killed, finished = [], threading.Event()

    def kill_one():
        while not finished.wait(0.005):
            if list(tmp_path.glob(f"work/*/run-*/{mark}")):
                killed.append(executors()[0])
                return killed[0].kill()
        return None

    settings = {"decision": "decision", "id": "id", "exclude": "score"}
    places = {"work_dir": tmp_path / "work", "out": tmp_path / "out"}
    (killer := threading.Thread(target=kill_one)).start()
    try:
        sharded = ifscale.audit(file, **settings, **places, spark=spark, shard_rows=12_000)
    finally:
        finished.set()
        killer.join()
    assert not killed[0].is_running()
    assert_same_result(sharded, ifscale.audit(file, **settings))
    written = [str(one.relative_to(tmp_path / "out")) for one in (tmp_path / "out").rglob("*.*")]
    assert sorted(written) == sorted(sharded.summary["files"])


def test_the_command_over_spark_connect(loans, tmp_path, cli_process):
    require(shutil.which("java"), "Spark needs Java")
    loans.write_delta(tmp_path / "table")
    port = free_port()
    with connect_server(port, tmp_path):
        flags = ["--decision=approved", "--id=application_id", "--group=sex"]
        flags += [f"--spark-master=sc://127.0.0.1:{port}"]
        done = cli_process("audit", "table", *flags, "--shard-rows=250", "--out=sharded")
        cli_process("audit", "table", *flags, "--out=whole")
    assert "shards" in done.stderr
    assert_same_result(ifscale.load(tmp_path / "sharded"), ifscale.load(tmp_path / "whole"))


def test_each_task_has_a_partition_to_itself(spark):
    def partition(_files, number, _messages):
        from pyspark import TaskContext

        yield number, TaskContext.get().partitionId()

    with open_cluster(spark, None, None) as cluster:
        found = cluster.exchange([Stage(1, lambda *_: []), Stage(7, partition)])
    assert sorted(found) == list(range(7))

"""Runs numbered tasks on Spark's executors, through the DataFrame API alone.

Spark schedules, retries, shuffles and aggregates. Whatever else a task makes it puts among the
shared files, under a name that any attempt would give it.
"""

import itertools
import logging
import os
import pickle
import re
import sys
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from ifscale import __version__
from ifscale.connections.failures import import_extra
from ifscale.connections.stores import is_remote, is_store_uri
from ifscale.errors import IfscaleError, SpecError
from ifscale.runtime.abort import scratch_folder, whatever_happens
from ifscale.runtime.arrays import Array
from ifscale.spark import executor
from ifscale.spark.shared_files import SharedFiles

_log = logging.getLogger("ifscale.spark")
_SECONDS_BETWEEN_LOOKS = 1.0
_OLDEST_SPARK = (3, 5)
_KEYS_A_TASK = 50  # among which all but surely is one that Spark hashes to its partition

Advance = Callable[[int], None]  # by so many tasks
Messages = Iterable[tuple[int, Any]]  # each with the number of the task that it is for
# Gives a task's state, and for each tally some keys, as text, with their counts.
TallyWork = Callable[[int], tuple[Any, Iterable[tuple[pl.Series, Array]]]]


class Stage(NamedTuple):
    tasks: int
    work: Callable[[SharedFiles, int, list[Any]], Messages]  # given the messages to that task


class Cluster:
    def __init__(self, session: Any, files: SharedFiles, scratch: Path) -> None:
        self._session, self.files, self._scratch = session, files, scratch
        self._names = itertools.count()
        self._keys: dict[int, str] = {}

    def setting(self, name: str) -> str | None:
        return _setting(self._session, name)

    def share(self, task: Callable[[SharedFiles, int], Any]) -> str:
        """Save a task once, for executors to map its arrays. Gives its name."""
        self.files.save(name := f"task-{next(self._names)}", task)
        return name

    def run(self, task: str, numbers: range) -> list[Any]:
        """The results of a shared task for each number, in order."""
        return self.exchange([Stage(len(numbers), partial(_run_shared, task, numbers))])

    def exchange(self, stages: Sequence[Stage], advance: Advance | None = None) -> list[Any]:
        """Run each stage on the messages of the one before. Gives the last one's, in order."""
        with self._job(advance) as job:
            frame = None
            for place, stage in enumerate(stages):
                called = self._tasks(stage.tasks).selectExpr("task", "CAST(NULL AS BINARY) content")
                if frame is not None:
                    called = self._by_task(frame.union(called.coalesce(1)), stage.tasks)
                work = partial(executor.run_stage, self.files, job, place, _pickled(stage.work))
                frame = called.mapInArrow(work, "task int, content binary")
            assert frame is not None
            messages = sorted(frame.collect(), key=lambda row: row["task"])
        return [pickle.loads(row["content"]) for row in messages]

    def tally(
        self, tasks: int, work: TallyWork, most: int, advance: Advance | None = None
    ) -> tuple[list[Any], pl.DataFrame]:
        """The tasks' states, and `tally`, `key` and the sum of `count` for up to `most` keys."""
        import pyarrow as pa
        from pyspark.sql import functions

        with self._job(advance) as job:
            sums = functions.sum("count").alias("count"), functions.first("state").alias("state")
            summed = self._tallies(job, tasks, work).groupBy("tally", "key").agg(*sums)
            rows = summed.limit(most + tasks).mapInArrow(executor.serialized, "batch binary")
            batches = [pickle.loads(row["batch"]) for row in rows.collect()]
        found = pl.DataFrame(pa.Table.from_batches(batches))
        states = found.filter(tally=-1).sort(pl.col("key").cast(pl.Int64))["state"]
        return list(map(pickle.loads, states)), found.filter(pl.col("tally") >= 0).drop("state")

    def repeats(
        self, tasks: int, work: TallyWork, advance: Advance | None = None
    ) -> tuple[int, pl.Series]:
        """The sum of the counts of the keys that have more than one, and a few of those keys."""
        with self._job(advance) as job:
            keys = self._tallies(job, tasks, work).where("tally = 0").groupBy("key").sum("count")
            repeated = keys.toDF("key", "rows").where("rows > 1")
            rows, *some = repeated.selectExpr("sum(rows)", "min(key)", "max(key)").first()
        return rows or 0, pl.Series(some, dtype=pl.String).unique(maintain_order=True)

    def fetch(self, name: str) -> Path:
        return self.files.get(name, self._scratch)

    def save(self, frame: Any) -> list[tuple[str, pl.Schema, int]]:
        """Have the executors write a DataFrame as Parquet files. Gives them in order, with rows."""
        with self._job(None) as job:
            write = partial(executor.save_partition, self.files, f"input-{job}")
            saved = frame.mapInArrow(write, "saved binary").collect()
        return sorted((pickle.loads(row["saved"]) for row in saved), key=lambda file: file[0])

    def _tasks(self, count: int) -> Any:
        return self._session.range(0, count, 1, count).selectExpr("CAST(id AS INT) task")

    def _by_task(self, frame: Any, tasks: int) -> Any:
        """A partition for each task. Hashing their numbers would put several shards in one."""
        from pyspark.sql.functions import expr

        if tasks not in self._keys:
            keys = self._session.range(0, _KEYS_A_TASK * tasks, 1, 1)
            found = keys.groupBy(expr(f"pmod(hash(id), {tasks})")).min("id").collect()
            self._keys[tasks] = ", ".join(f"{key}L" for _, key in found)
        return frame.repartition(tasks, expr(f"array({self._keys[tasks]})[task]"))

    def _tallies(self, job: str, tasks: int, work: TallyWork) -> Any:
        count = partial(executor.run_tally, self.files, job, _pickled(work))
        return self._tasks(tasks).mapInArrow(
            count, "tally int, key string, count long, state binary"
        )

    @contextmanager
    def _job(self, advance: Advance | None) -> Iterator[str]:
        """Follows the marks of its tasks, and words its failure."""
        job, ended = str(next(self._names)), threading.Event()
        costs: dict[str, list[int]] = {}

        def look() -> None:
            with suppress(Exception):  # the job itself reports a store that fails
                before = len(costs)
                for mark in self.files.names(f"{executor.DONE}-{job}-"):
                    *_, task, search, sent = mark.split("-")
                    costs[task] = [int(search), int(sent)]
                if advance:
                    advance(len(costs) - before)

        def follow() -> None:
            while advance and not ended.wait(_SECONDS_BETWEEN_LOOKS):
                look()

        (follower := threading.Thread(target=follow, daemon=True)).start()
        try:
            yield job
        except Exception as error:  # Py4J, Spark and Spark Connect each have their own family
            for name in self.files.names(f"{executor.FAILED}-{job}"):
                if name == f"{executor.FAILED}-{job}":
                    raise self.files.load(name) from None
            causes = re.findall(r"^[\w.]+(?:Error|Exception): .*", str(error), re.MULTILINE)
            raise IfscaleError(
                f"The Spark job failed: {causes[-1] if causes else str(error)[:500]} "
                "Executors need this version of ifscale, and access to --work-dir and the input."
            ) from error
        finally:
            ended.set()
            follower.join()
        look()
        search, sent = (sum(cost[at] for cost in costs.values()) for at in (0, 1))
        _log.debug("The tasks searched for %.2f s, and sent %d bytes.", search / 1e9, sent)


def _run_shared(task: str, numbers: range, files: SharedFiles, place: int, _: object) -> Messages:
    yield place, executor.mapped_task(files, task)(files, numbers[place])


def _setting(session: Any, name: str) -> str | None:
    from pyspark.errors import PySparkException

    try:
        value: str | None = session.conf.get(name, None)
    except PySparkException:  # Databricks' serverless compute hides most, whatever the default
        return None
    return value


def _pickled(work: object) -> executor.Pickled:
    """Apart from Spark's own pickle, so that an executor first limits its threads."""
    from pyspark import cloudpickle

    return __version__, bytes(cloudpickle.dumps(work))


@contextmanager
def open_cluster(session: Any, master: str | None, shared: str | None) -> Iterator[Cluster]:
    """Use the given session or the process's own, or else start one and stop it afterwards."""
    with ExitStack() as stack:
        session = session or _session(master, stack)
        if tuple(map(int, re.findall(r"\d+", session.version)[:2])) < _OLDEST_SPARK:
            raise IfscaleError(f"ifscale needs Spark 3.5 or later, and this is {session.version}.")
        if shared is None and not (_setting(session, "spark.master") or "").startswith("local"):
            raise SpecError(
                "Executors on other machines need --work-dir: a folder that all of them mount, "
                "a Databricks volume, or a URI in an object store."
            )
        scratch = stack.enter_context(scratch_folder())
        parent = (shared or str(scratch)).rstrip("/")
        files = SharedFiles(f"{parent}/run-{uuid.uuid4().hex}", is_remote(parent))
        if not files.is_remote:  # and so this run has locked it
            for left in Path(parent).glob("run-*"):
                SharedFiles(str(left)).clear()
        if not is_store_uri(parent):
            Path(files.location).mkdir(mode=0o700, parents=True)
        stack.enter_context(whatever_happens(files.clear))
        yield Cluster(session, files, scratch)


def _session(master: str | None, stack: ExitStack) -> Any:
    sql = import_extra("pyspark.sql", "spark", "The spark engine")
    from pyspark.errors import PySparkRuntimeError
    from pyspark.sql.utils import is_remote as uses_connect

    # The caller may have started Spark on another thread, or as a context without a session.
    sessions = sql.SparkSession
    if uses_connect():
        with suppress(PySparkRuntimeError):
            return sessions.active()
    else:
        from pyspark import SparkContext  # which a client for Spark Connect alone lacks

        if SparkContext._active_spark_context:
            return sessions.getActiveSession() or sessions.builder.getOrCreate()
    builder = sessions.builder.appName("ifscale")
    if master:
        builder = builder.remote(master) if master.startswith("sc://") else builder.master(master)
    if not (uses_connect() or (master or "").startswith("sc://")):
        builder = builder.config("spark.ui.showConsoleProgress", "false")
    if not master or master.startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    try:
        session = builder.getOrCreate()
    except Exception as error:
        raise IfscaleError(
            f"Cannot start Spark: {str(error)[:300]} "
            "Check --spark-master, and that Java is installed."
        ) from error
    stack.callback(session.stop)
    return session

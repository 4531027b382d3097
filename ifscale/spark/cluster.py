"""Runs numbered tasks on Spark's executors, through the DataFrame API alone.

Spark schedules and retries, and gives back one result for each task. Whatever else a task makes
it puts among the shared files, under a name that any attempt would give it.
"""

import itertools
import os
import pickle
import re
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from ifscale.connections.failures import import_extra
from ifscale.connections.stores import is_store_uri
from ifscale.errors import IfscaleError, SpecError
from ifscale.runtime.abort import on_abort
from ifscale.runtime.snapshots import save_snapshot
from ifscale.spark import executor
from ifscale.spark.shared_files import SharedFiles


class Cluster:
    def __init__(self, session: Any, files: SharedFiles, scratch: Path) -> None:
        self._session, self._files, self._scratch = session, files, scratch
        self._jobs = itertools.count()

    def share(self, task: Callable[[SharedFiles, int], Any]) -> str:
        """Save a task once, for executors to map its arrays. Gives its name."""
        name = f"job-{next(self._jobs)}"
        self._files.put(name, partial(save_snapshot, task))
        return name

    def run(self, task: str, numbers: range) -> list[Any]:
        """The results of a shared task for each number, in order."""
        frame = self._session.range(numbers.start, numbers.stop, 1, len(numbers))
        function = partial(executor.run_tasks, self._files, task)
        rows = _collect(frame.mapInArrow(function, "task long, state binary"))
        states = {row["task"]: row["state"] for row in rows}
        return [pickle.loads(states[number]) for number in numbers]

    def fetch(self, name: str) -> Path:
        return self._files.get(name, self._scratch)

    def save(self, frame: Any) -> list[Path]:
        """Have the executors write a DataFrame as Parquet files, which are given in order."""
        saved = frame.mapInArrow(partial(executor.save_partition, self._files), "partition long")
        numbers = sorted(row["partition"] for row in _collect(saved))
        return [self.fetch(executor.partition_name(number)) for number in numbers]


def _collect(frame: Any) -> list[Any]:
    try:
        return list(frame.collect())
    except Exception as error:  # Py4J, Spark and Spark Connect each have their own family
        causes = re.findall(r"^[\w.]+(?:Error|Exception): .*", str(error), re.MULTILINE)
        raise IfscaleError(
            f"The Spark job failed: {causes[-1] if causes else str(error)[:500]} "
            "Executors need this version of ifscale, and access to --work-dir."
        ) from error


@contextmanager
def open_cluster(session: Any, master: str | None, shared: str | None) -> Iterator[Cluster]:
    """Use the given session or the process's own, or else start one and stop it afterwards."""
    with ExitStack() as stack:
        session = session or _session(master, stack)
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ifscale-")))
        if shared is None and not session.conf.get("spark.master", "").startswith("local"):
            raise SpecError(
                "Executors on other machines need --work-dir: a folder that all of them mount, "
                "or a URI in an object store."
            )
        files = SharedFiles(f"{(shared or str(scratch)).rstrip('/')}/run-{uuid.uuid4().hex}")
        if not is_store_uri(files.location):
            for left in Path(files.location).parent.glob("run-*"):  # by a run that was killed
                SharedFiles(str(left)).clear()
            Path(files.location).mkdir(mode=0o700)
        stack.callback(files.clear)
        stack.enter_context(on_abort(SharedFiles(str(scratch)).clear))
        stack.enter_context(on_abort(files.clear))
        yield Cluster(session, files, scratch)


def _session(master: str | None, stack: ExitStack) -> Any:
    sql = import_extra("pyspark.sql", "spark", "The spark engine")
    from pyspark import SparkContext
    from pyspark.errors import PySparkRuntimeError

    # The caller may have started Spark on another thread, or as a context without a session.
    sessions = sql.SparkSession
    if sql.is_remote():
        with suppress(PySparkRuntimeError):
            return sessions.active()
    elif SparkContext._active_spark_context:
        return sessions.getActiveSession() or sessions.builder.getOrCreate()
    builder = sessions.builder.appName("ifscale").config("spark.ui.showConsoleProgress", "false")
    if master:
        builder = builder.remote(master) if master.startswith("sc://") else builder.master(master)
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

"""How many rows a shard may have, going by the memory that a task's Python gets."""

import re
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import polars as pl
import psutil

from ifscale.errors import ResourceError
from ifscale.phrases import size
from ifscale.pipeline.budget import bytes_a_row
from ifscale.runtime.machine import available_cores, available_memory
from ifscale.shards.pieces import Jobs
from ifscale.spec import limits
from ifscale.spec.model import Spec

Settings = Callable[[str], str | None]

FEWEST_ROWS = 1_000_000  # no more are ever sharded unasked
_SMALLEST_SHARD = 50_000
_LIBRARIES = 400_000_000
_LIBRARIES_ADDRESSES = 3_000_000_000  # mostly reserved by allocators and threads, and never used
_LEAST_ESTIMATE = 200_000_000  # free memory already lacks the part of the heap that is in use
_SANDBOX = 1_000_000_000  # of a task on Databricks' serverless compute, which hides its settings
_COPIES = 2.5  # of what the index takes: the rows arrive, are sorted, and go on as queries


class Worker(NamedTuple):
    """What a task's Python process sees."""

    memory: int
    cores: int
    addresses: int | None  # Spark applies spark.executor.pyspark.memory as a limit on these


def rows_that_fit(jobs: Jobs, schema: pl.Schema, spec: Spec) -> int:
    (worker,) = jobs.each("read", "Asking an executor for its memory", 1, _this_worker)
    a_row = _COPIES * bytes_a_row(schema, spec)
    room = room_for_rows(worker, jobs.cluster.setting, _SMALLEST_SHARD * a_row)
    return int(min(room / a_row, limits.ROWS // 2))


def _this_worker(*_: object) -> Worker:
    limit = psutil.Process().rlimit(psutil.RLIMIT_AS)[0] if psutil.LINUX else -1
    return Worker(available_memory(), available_cores(), limit if limit > 0 else None)


def room_for_rows(worker: Worker, setting: Settings, least: float) -> float:
    """The bytes that each task has beside its libraries. A limit below `least` is refused."""
    master, heap = setting("spark.master"), _bytes(setting("spark.executor.memory") or "1g")
    is_container = (master or "").startswith(("yarn", "k8s"))
    cores = int(setting("spark.executor.cores") or (1 if is_container else worker.cores))
    # A container has its memory to itself, and other executors share a machine's by its cores.
    share = 1 if is_container else min(1, cores / worker.cores)
    if local := re.match(r"local\[(\d+)", master or ""):
        cores, share = int(local[1]), 1
    tasks = max(1, cores // Fraction(setting("spark.task.cpus") or 1))
    free = (worker.memory * share - heap) / tasks if master else _SANDBOX
    if setting("spark.executor.memoryOverhead"):  # other cluster managers may honour it too
        free = min(free, _beside_heap(setting, heap) / tasks)
    rooms = [max(least, _LEAST_ESTIMATE, free - _LIBRARIES)]

    def limit(name: str, each: float, libraries: int) -> None:
        if (lacking := libraries + least - each) > 0:
            raise ResourceError(
                f"Spark leaves each task's Python {size(each)}, and a shard needs at least "
                f"{size(libraries + least)}. Raise {name} by {size(tasks * lacking)} "
                "or more, or choose the size with --shard-rows."
            )
        rooms.append(each - libraries)

    if is_container:
        limit("spark.executor.memoryOverhead", _beside_heap(setting, heap) / tasks, _LIBRARIES)
    if worker.addresses:
        limit("spark.executor.pyspark.memory", worker.addresses, _LIBRARIES_ADDRESSES)
    return min(rooms)


def _beside_heap(setting: Settings, heap: int) -> float:
    """What Spark adds to an executor's container for all that is not its JVM's heap."""
    for_python = _bytes(setting("spark.executor.pyspark.memory") or "0")
    if overhead := setting("spark.executor.memoryOverhead"):
        return for_python + _bytes(overhead)
    factor = setting("spark.executor.memoryOverheadFactor")
    factor = factor or setting("spark.kubernetes.memoryOverheadFactor") or "0.1"
    least = _bytes(setting("spark.executor.minMemoryOverhead") or "384m")
    return for_python + max(least, float(factor) * heap)


def _bytes(size: str) -> int:
    """As Spark writes them: in MiB unless a unit follows."""
    number, unit = re.findall(r"(\d+)\s*([bkmgtp]?)", size.lower())[0]
    return int(int(number) * 1024 ** "bkmgtp".index(unit or "m"))

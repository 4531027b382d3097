"""What runs on a Spark executor. It imports nothing that starts threads before it limits them."""

import functools
import itertools
import os
import pickle
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ifscale import __version__
from ifscale.errors import IfscaleError
from ifscale.spark.shared_files import SharedFiles

DONE, FAILED = "done", "failed"  # the start of the names of a job's marks

Pickled = tuple[str, bytes]  # the driver's version of ifscale, and the work

_spent: Counter[str] = Counter()  # by the task that this process is running


def _keep_to_own_cores() -> None:
    from pyspark import TaskContext

    context: Any = TaskContext.get()
    for variable in ("POLARS_MAX_THREADS", "NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[variable] = str(max(1, int(context.cpus())))


def _unpickled(pickled: Pickled) -> Any:
    """A pickle names its functions, which another version may compute otherwise."""
    version, work = pickled
    if version != __version__:
        raise IfscaleError(f"The driver has ifscale {version}, and an executor has {__version__}.")
    return pickle.loads(work)


@contextmanager
def searching() -> Iterator[None]:
    """Counts the block as the task's search."""
    started = time.thread_time_ns()
    yield
    _spent["search"] += time.thread_time_ns() - started


@contextmanager
def _marking(files: SharedFiles, job: str, task: str) -> Iterator[None]:
    """Leaves a mark, by which the driver follows the job with or without Spark Connect."""
    _spent.clear()
    try:
        yield
    except IfscaleError as error:
        files.save(f"{FAILED}-{job}", error)
        raise
    files.put(f"{DONE}-{job}-{task}-{_spent['search']}-{_spent['sent']}", Path.touch)


def run_stage(
    files: SharedFiles, job: str, stage: int, pickled: Pickled, batches: Iterator[Any]
) -> Iterator[Any]:
    """The batches have the messages to one task, and a row without content."""
    import pyarrow as pa

    _keep_to_own_cores()
    schema, work = pa.schema({"task": pa.int32(), "content": pa.binary()}), _unpickled(pickled)
    inboxes: dict[int, list[Any]] = {}
    for batch in batches:
        for number, content in zip(batch["task"].to_pylist(), batch["content"], strict=True):
            inbox = inboxes.setdefault(number, [])
            if content.is_valid:
                inbox.append(pickle.loads(content.as_py()))
    for number, messages in inboxes.items():
        with _marking(files, job, f"{stage}.{number}"):
            for to, message in work(files, number, messages):
                _spent["sent"] += len(content := pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
                yield pa.record_batch([[to], [content]], schema)


def run_tally(
    files: SharedFiles, job: str, pickled: Pickled, batches: Iterator[Any]
) -> Iterator[Any]:
    """Each task's counts, and its state under the tally -1."""
    import pyarrow as pa

    _keep_to_own_cores()
    kinds = {"tally": pa.int32(), "key": pa.string(), "count": pa.int64(), "state": pa.binary()}
    schema, work = pa.schema(kinds), _unpickled(pickled)
    for number in (task for batch in batches for task in batch["task"].to_pylist()):
        with _marking(files, job, f"0.{number}"):
            state, tallies = work(number)
            yield pa.record_batch([[-1], [str(number)], [0], [pickle.dumps(state)]], schema)
            for tally, (keys, counts) in enumerate(tallies):
                columns = [
                    pa.repeat(tally, len(keys)),
                    keys.to_arrow(),
                    counts,
                    pa.nulls(len(keys)),
                ]
                yield from pa.table(columns, schema.names).cast(schema).to_batches(1 << 16)


def serialized(batches: Iterator[Any]) -> Iterator[Any]:
    """Each batch as one value. Before Spark 4, a DataFrame is only collected as Python rows."""
    import pyarrow as pa

    for batch in batches:
        yield pa.record_batch({"batch": [pickle.dumps(batch)]})


@functools.lru_cache(maxsize=1)
def mapped_task(files: SharedFiles, name: str) -> Any:
    from pyspark import SparkFiles

    from ifscale.runtime.snapshots import load_snapshot

    # Spark removes this folder with the executor.
    return load_snapshot(files.get(name, Path(SparkFiles.getRootDirectory())))


def save_partition(files: SharedFiles, prefix: str, batches: Iterator[Any]) -> Iterator[Any]:
    """Write one partition of a DataFrame as a Parquet file. Gives its rows and its schema."""
    import pyarrow as pa
    import pyarrow.parquet as pq
    from pyspark import TaskContext

    _keep_to_own_cores()
    context: Any = TaskContext.get()
    first, sizes = next(batches, None), []
    if first is None:
        return

    from ifscale.sources.arrow import with_known_zone
    from ifscale.sources.files.columnar import open_part

    schema = pa.schema(field.with_type(with_known_zone(field.type)) for field in first.schema)
    read_as = []

    def write(path: Path) -> None:
        with pq.ParquetWriter(path, schema) as writer:
            for batch in itertools.chain([first], batches):
                writer.write_batch(batch.cast(schema))
                sizes.append(batch.num_rows)
        read_as.append(open_part(path, "parquet").schema)

    files.put(name := f"{prefix}-{context.partitionId():06}.parquet", write)
    yield pa.record_batch({"saved": [pickle.dumps((name, read_as[0], sum(sizes)))]})

"""Sets up what a run works with: threads, a memory budget, a work folder and an engine."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ifscale.connections.stores import is_store_uri
from ifscale.errors import SpecError
from ifscale.runtime.jit import CompileWatch, cache_folder
from ifscale.runtime.machine import available_memory
from ifscale.runtime.progress import Progress
from ifscale.runtime.storage import Storage
from ifscale.runtime.work_folder import WorkFolder
from ifscale.runtime.workers import Workers
from ifscale.sources.base import Source
from ifscale.sources.opening import open_source
from ifscale.spec.model import Resources, Spec

if TYPE_CHECKING:
    from ifscale.pipeline.on_spark import SparkEngine

_SHARE_OF_FREE_MEMORY = 0.8


@dataclass(frozen=True)
class Facilities:
    workers: Workers
    work: WorkFolder | None


@contextmanager
def running(resources: Resources, progress: Progress) -> Iterator[Facilities]:
    """Any compiling in the block is announced, and timed apart."""
    watch = CompileWatch(partial(_announce_compiling, progress))
    progress.compiling = lambda: watch.seconds
    with ExitStack() as stack:
        stack.enter_context(watch.installed())
        work = None
        if resources.work_dir and not is_store_uri(resources.work_dir):
            folder = Path(resources.work_dir).resolve()
            if resources.out and folder.is_relative_to(Path(resources.out).resolve()):
                raise SpecError("--work-dir is inside --out, which a rerun replaces. Part them.")
            work = stack.enter_context(WorkFolder(resources.work_dir).held())
        limit = resources.memory_limit or _SHARE_OF_FREE_MEMORY * available_memory()
        storage = Storage(limit, work.path if work else None)
        yield Facilities(stack.enter_context(Workers(resources.threads, storage)), work)


def _announce_compiling(progress: Progress) -> None:
    later = "Later runs reuse it" if cache_folder() else "Set NUMBA_CACHE_DIR to keep it"
    progress.note(f"Compiling the search for this machine, which can take a minute. {later}.")


@contextmanager
def chosen_engine(
    frame: Any, session: Any, spec: Spec, resources: Resources, work: WorkFolder | None
) -> Iterator["SparkEngine | None"]:
    """Spark if it is asked for, or implied by a session, a master or a Spark DataFrame."""
    session = frame.sparkSession if _is_spark_frame(frame) else session
    is_implied = session is not None or resources.spark_master is not None
    if resources.engine == "local" and is_implied:
        raise SpecError("A Spark session, master or DataFrame needs the spark engine, not local.")
    if resources.engine != "spark" and not is_implied:
        if resources.work_dir and not work:
            raise SpecError("Only --engine spark takes a URI for --work-dir. Name a folder.")
        yield None
        return
    if spec.mode.mode == "approx":
        raise SpecError("Spark runs --mode exact and --mode sample. Use --engine local for approx.")
    from ifscale.engines.spark import open_cluster
    from ifscale.pipeline.on_spark import SparkEngine

    shared = str(work.path) if work else resources.work_dir
    with open_cluster(session, resources.spark_master, shared) as cluster:
        yield SparkEngine(cluster, parts_are_copied=bool(resources.out and not resources.sink))


def source_for(frame: object, spec: Spec, engine: "SparkEngine | None") -> Source:
    if engine and _is_spark_frame(frame):
        frame = engine.source(frame)
    return open_source(frame, spec)


def _is_spark_frame(frame: object) -> bool:
    return type(frame).__module__.startswith("pyspark.sql") and hasattr(frame, "mapInArrow")

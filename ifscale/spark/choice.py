"""Decides whether an audit runs on Spark, without importing it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ifscale.errors import SpecError
from ifscale.runtime.work_folder import WorkFolder
from ifscale.sources.base import Source
from ifscale.sources.dispatch import open_source
from ifscale.spec import rules
from ifscale.spec.model import Resources, Spec

if TYPE_CHECKING:
    from ifscale.spark.engine import SparkEngine


@contextmanager
def chosen_engine(
    frame: Any, session: Any, spec: Spec, resources: Resources, work: WorkFolder | None
) -> Iterator["SparkEngine | None"]:
    """Spark if it is asked for, or implied by a session, a master or a Spark DataFrame."""
    session = frame.sparkSession if _is_spark_frame(frame) else session
    is_implied = session is not None or resources.spark_master is not None
    is_implied = is_implied or resources.shard_rows is not None
    if resources.engine != "spark" and not is_implied:
        if resources.work_dir and not work:
            raise SpecError(
                "Only --engine spark takes a URI or a Databricks volume for --work-dir. "
                "Name a folder on a disk."
            )
        yield None
        return
    rules.check("spark", spec, resources)
    from ifscale.spark.cluster import open_cluster
    from ifscale.spark.engine import SparkEngine

    shared = str(work.path) if work else resources.work_dir
    with open_cluster(session, resources.spark_master, shared) as cluster:
        yield SparkEngine(cluster, parts_are_copied=bool(resources.out and not resources.sink))


def source_for(frame: object, spec: Spec, engine: "SparkEngine | None") -> Source:
    if engine and _is_spark_frame(frame):
        frame = engine.source(frame)
    return open_source(frame, spec)


def _is_spark_frame(frame: object) -> bool:
    return type(frame).__module__.startswith("pyspark.sql") and hasattr(frame, "mapInArrow")

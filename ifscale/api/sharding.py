"""Decides whether an audit on Spark is sharded, and opens its population if so."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING

from ifscale.api.against import about_the_population, of_population, with_roles_in
from ifscale.errors import SpecError
from ifscale.gates.gatekeeper import Gatekeeper
from ifscale.phrases import listed
from ifscale.pipeline.deliver import Delivery
from ifscale.pipeline.precedents import Precedents
from ifscale.results.rows import Content
from ifscale.runtime.progress import Progress
from ifscale.runtime.workers import Workers
from ifscale.sources.base import Source
from ifscale.spark.choice import source_for
from ifscale.spec.model import Resources, Spec
from ifscale.spec.saved import saved_folder
from ifscale.summary.types import Summary

if TYPE_CHECKING:
    from ifscale.spark.engine import SparkEngine

_OTHER_INPUT = (
    "an input or a population other than Parquet, a Spark DataFrame, or Delta without deletion "
    "vectors or column mapping"
)


def _obstacles(spec: Spec) -> Iterator[str]:
    reading = spec.reading
    used = {
        f"--mode {spec.mode.mode}": spec.mode.mode != "exact",
        "--reference": spec.reference,
        "--drivers": spec.drivers,
        "--vectors": spec.vectors,
        "--neighbours": spec.neighbours,
        "--keep-input": spec.keep_input,
        "--number-columns": reading.number_columns,
        "--date-columns": reading.date_columns,
        "recode": reading.recode,
        "a saved population": saved_folder(spec.against or ()),
    }
    return (name for name, is_used in used.items() if is_used)


def check_shardable(spec: Spec, resources: Resources) -> None:
    if obstacles := list(_obstacles(spec)):
        _refuse_if_asked(resources, listed(obstacles))


def _refuse_if_asked(resources: Resources, obstacle: str) -> None:
    if resources.shard_rows is not None:
        raise SpecError(
            f"--shard-rows cannot be used with {obstacle}. Leave out one or the other. "
            "Without shards, the driver holds the whole table."
        )


def try_shards(
    engine: "SparkEngine",
    source: Source,
    against: object,
    gatekeeper: Gatekeeper,
    resources: Resources,
    outputs: Delivery,
    workers: Workers,
    progress: Progress,
) -> tuple[Summary, dict[str, Content]] | None:
    """None if the audit cannot be sharded, or its population fits one shard."""
    from ifscale.shards.audit import ShardedAudit
    from ifscale.shards.pieces import Jobs

    spec = gatekeeper.spec
    if any(_obstacles(spec)):
        return None
    if isinstance(against, Precedents):
        _refuse_if_asked(resources, "a Population")
        return None
    blamed = nullcontext if spec.against is None else about_the_population
    audit = ShardedAudit(Jobs(engine.cluster, progress), workers, progress, gatekeeper.screening)
    with ExitStack() as stack, gatekeeper.fitting(source.columns):
        population, own, fits = source, spec, source.stated_rows() is not None
        if fits and spec.against is not None:
            with blamed():
                own = of_population(spec)
                if against is not None and not hasattr(against, "mapInArrow"):
                    fits = False
                else:
                    population = stack.enter_context(closing(source_for(against, own, engine)))
                    own = replace(with_roles_in(own, population.columns), against=None)
                    fits = population.stated_rows() is not None
        if not fits:
            _refuse_if_asked(resources, _OTHER_INPUT)
            return None
        with blamed():
            if not audit.index(population, own, resources.shard_rows, is_own=spec.against is None):
                return None
        if spec.against is not None:
            audit.open_audited(source, spec)
    return audit.run(gatekeeper, outputs)

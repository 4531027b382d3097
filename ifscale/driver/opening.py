"""Reads an audit's input for the executor that suits it: one machine, or shards on Spark."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ifscale.driver.against import Against, about_the_population
from ifscale.driver.local import open_here
from ifscale.driver.populations import PopulationRows
from ifscale.errors import SpecError
from ifscale.phrases import listed
from ifscale.pipeline.executor import Executor
from ifscale.pipeline.facilities import Facilities
from ifscale.pipeline.prepare import WholeReader, open_scan
from ifscale.pipeline.search import Searcher
from ifscale.pipeline.session import OWN_ROWS
from ifscale.runtime.progress import Progress
from ifscale.similarity.screening import Screening
from ifscale.sources.base import Source
from ifscale.spec.model import Spec

if TYPE_CHECKING:
    from ifscale.shards.pieces import Jobs
    from ifscale.spark.engine import SparkEngine

_OTHER_INPUT = (
    "an input or a population other than Parquet, a Spark DataFrame, a saved population, or Delta "
    "without deletion vectors or column mapping"
)


def _obstacles(spec: Spec) -> Iterator[str]:
    """The settings that need the whole table in one process."""
    used = {
        f"--mode {spec.mode.mode}": spec.mode.mode != "exact",
        "--drivers": spec.drivers,
        "--vectors": spec.vectors,
        "--neighbours": spec.neighbours,
    }
    return (name for name, is_used in used.items() if is_used)


def check_shardable(spec: Spec, shard_rows: int | None) -> None:
    if shard_rows and (obstacles := list(_obstacles(spec))):
        raise _unshardable(listed(obstacles))


def _unshardable(obstacle: str) -> SpecError:
    return SpecError(
        f"--shard-rows cannot be used with {obstacle}. Leave out one or the other. "
        "Without shards, the driver holds the whole table."
    )


@dataclass
class Opener:
    facilities: Facilities
    progress: Progress
    engine: "SparkEngine | None"
    shard_rows: int | None
    holds_rows: bool  # of the result, in memory
    _index_keys: list[str] | None = field(default=None, init=False)  # in the work folder

    def open(
        self, source: Source, spec: Spec, against: Against | None, earlier: Screening
    ) -> Executor:
        if self.engine and (sharded := self._open_shards(source, spec, against, earlier)):
            return sharded
        workers, work, progress = self.facilities.workers, self.facilities.work, self.progress
        reference = against.indexed(spec, workers, progress) if against else OWN_ROWS
        reader = WholeReader(
            source, workers, progress, reference, holds_rows=self.holds_rows, keeps_work=bool(work)
        )
        searcher = Searcher(workers, progress, work, self.engine.search if self.engine else None)
        self._index_keys = searcher.index_keys
        return open_here(reader, spec, earlier, searcher, self.engine)

    def described(self) -> dict[str, Any]:
        """How the audit ran, for its summary."""
        work = None if self._index_keys is None else self.facilities.work
        return {
            "engine": "spark" if self.engine else "local",
            "resumed": bool(work and work.resumed),
            "work": work and {"folder": str(work.path.parent), "indexes": self._index_keys},
            "threads": self.facilities.workers.threads,
        }

    def _open_shards(
        self, source: Source, spec: Spec, against: Against | None, earlier: Screening
    ) -> Executor | None:
        """None if the audit cannot be sharded, or fits one shard."""
        from ifscale.shards.executor import ShardReader, open_sharded
        from ifscale.shards.pieces import Jobs

        assert self.engine
        workers, jobs = self.facilities.workers, Jobs(self.engine.cluster, self.progress)
        rows = against.rows(spec) if against else PopulationRows(source, spec)
        obstacles = list(_obstacles(spec))
        if rows is None or None in (source.stated_rows(), rows.source.stated_rows()):
            obstacles.append(_OTHER_INPUT)
        if obstacles or rows is None:
            if self.shard_rows:
                raise _unshardable(listed(obstacles))
            self.progress.warn(
                f"An audit with {listed(obstacles)} cannot be sharded, so the driver will hold "
                "the whole table."
            )
            return None
        if not against:
            size = self._shard_size(jobs, rows, 0)
            reader = ShardReader(source, workers, self.progress, jobs=jobs, shard_rows=size)
            return open_sharded(reader, spec, earlier) if size else None
        with about_the_population(self.progress) as hushed:
            if not (size := self._shard_size(jobs, rows, source.stated_rows() or 0)):
                return None
            reader = ShardReader(
                rows.source, workers, hushed, is_population=True, jobs=jobs, shard_rows=size
            )
            shards = open_sharded(reader, rows.own_spec, rows.earlier)
            population = shards.as_population(rows.stored.notations if rows.stored else None)
        if rows.stored:
            population = population.as_stored(*rows.stored[:4])
        reader = ShardReader(
            source, workers, self.progress, population, jobs=jobs, shard_rows=size, shards=shards
        )
        return open_sharded(reader, spec, earlier)

    def _shard_size(self, jobs: "Jobs", rows: PopulationRows, audited: int) -> int:
        """0 if both the population and the `audited` rows fit one shard."""
        from ifscale.shards import sizing

        spec, scan = open_scan(rows.source, rows.spec, self.progress.hushed())
        largest = max(rows.source.stated_rows() or 0, audited)
        if largest <= (self.shard_rows or sizing.FEWEST_ROWS):
            return 0
        size = self.shard_rows or sizing.rows_that_fit(jobs, scan.schema, spec)
        return size if largest > size else 0

"""An input as spans of rows that any process can read, and the jobs that go over them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import polars as pl

from ifscale.errors import DataError, EmptyInputError
from ifscale.pipeline.prepare import read_rows
from ifscale.runtime.arrays import Longs
from ifscale.runtime.progress import Progress, Silence
from ifscale.runtime.workers import Workers, workers_for
from ifscale.sources.base import Scan, Source
from ifscale.spark.cluster import Cluster, Messages, Stage, TallyWork
from ifscale.spark.shared_files import SharedFiles
from ifscale.spec.model import Spec
from ifscale.table.files import Files
from ifscale.table.table import Table

T = TypeVar("T")


def one_thread() -> Workers:
    return workers_for(0)


@dataclass(frozen=True)
class Jobs:
    """Runs a cluster's jobs as stages of the progress, each named for the timings and described."""

    cluster: Cluster
    progress: Progress

    def exchange(self, name: str, description: str, *stages: Stage) -> list[Any]:
        with self.progress.stage(name, description, sum(stage.tasks for stage in stages)):
            return self.cluster.exchange(stages, self.progress.advance)

    def each(
        self, name: str, description: str, tasks: int, work: Callable[[SharedFiles, int], T]
    ) -> list[T]:
        return self.exchange(name, description, Stage(tasks, partial(_answering, work)))

    def tally(
        self, description: str, tasks: int, work: TallyWork, most: int
    ) -> tuple[list[Any], pl.DataFrame]:
        with self.progress.stage("read", description, tasks):
            return self.cluster.tally(tasks, work, most, self.progress.advance)


def _answering(
    work: Callable[[SharedFiles, int], Any], files: SharedFiles, number: int, _: object
) -> Messages:
    yield number, work(files, number)


class _Counting(Silence):
    rows = 0

    def advance(self, amount: int) -> None:
        self.rows += amount


def read_window(
    source: Source, spec: Spec, span: range, names: Iterable[str]
) -> tuple[Table | None, int]:
    """The audited rows of a span, if any, and how many met the condition."""
    deciding = [decision.column for decision in spec.decisions if spec.drop_undecided]
    counter, wanted = _Counting(), list(dict.fromkeys([*names, *deciding]))
    try:
        table = read_rows(source.window(span).scan(wanted), spec, one_thread(), counter)
    except EmptyInputError:
        table = None
    return table, counter.rows


@dataclass(frozen=True)
class Picked:
    """Some rows on their way to the driver."""

    rows: Longs  # among all the audited rows
    places: Longs
    values: dict[str, pl.Series]

    @classmethod
    def of(cls, table: Table, rows: Longs, first: int, names: Iterable[str]) -> "Picked":
        columns = (table.columns[name] for name in names)
        values = {column.name: column.logical(column.take(rows)) for column in columns}
        return cls(first + rows, table.positions(rows), values)

    @classmethod
    def joined(cls, parts: Sequence["Picked"]) -> "Picked":
        values = {name: pl.concat(part.values[name] for part in parts) for name in parts[0].values}
        rows, places = zip(*((part.rows, part.places) for part in parts), strict=True)
        return cls(np.concatenate(rows), np.concatenate(places), values)


@dataclass(frozen=True)
class Pieces:
    """Each has some audited rows."""

    source: Source
    spec: Spec
    schema: pl.Schema
    spans: list[range]  # of the source's stated rows
    starts: Longs  # each one's first audited row, and then the number of all
    first_places: Longs  # of a source that does not say which rows its condition passes over
    files: Files = field(default_factory=Files)

    def __len__(self) -> int:
        return len(self.spans)

    @property
    def rows(self) -> int:
        return int(self.starts[-1])

    def rows_of(self, number: int) -> Longs:
        return np.arange(self.starts[number], self.starts[number + 1])

    def piece_of(self, rows: Longs) -> Longs:
        return np.searchsorted(self.starts, rows, side="right") - 1

    def local(self, number: int, rows: Longs) -> Longs:
        """Those of some ascending rows that are in the piece, counted from its start."""
        first, stop = np.searchsorted(rows, self.starts[number : number + 2])
        return np.asarray(rows[first:stop] - self.starts[number])

    def read(self, number: int, names: Iterable[str] | None = None) -> Table:
        wanted = self.spec.columns if names is None else names
        table, _ = read_window(self.source, self.spec, self.spans[number], wanted)
        if table is None or table.rows != self.starts[number + 1] - self.starts[number]:
            raise DataError("The input changed while it was read. Run again once it is complete.")
        first = self.first_places[number] if table.places is None else self.spans[number].start
        places = first + table.positions(np.arange(table.rows))
        return replace(table, places=places, files=self.files)

    def as_table(self, picked: Picked) -> Table:
        schema = pl.Schema({name: self.schema[name] for name in picked.values})
        scan = Scan(schema, iter([pl.DataFrame(picked.values)]))
        table = read_rows(scan, self.spec, one_thread(), Silence())
        return replace(table, places=picked.places, files=self.files)

    def fetch(self, jobs: Jobs, rows: Longs) -> Table:
        """A few ascending rows."""
        numbers = np.unique(self.piece_of(rows)).tolist()

        def pick(_: SharedFiles, task: int) -> Picked:
            number = numbers[task]
            own, first = self.local(number, rows), int(self.starts[number])
            return Picked.of(self.read(number), own, first, self.spec.columns)

        return self.as_table(
            Picked.joined(jobs.each("report", "Fetching rows", len(numbers), pick))
        )

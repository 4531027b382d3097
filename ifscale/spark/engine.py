"""The search and score tasks in the form that a cluster runs, and Spark's frames as input."""

import uuid
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from ifscale.errors import EmptyInputError
from ifscale.neighbours.population import Gather, Population, Queries
from ifscale.neighbours.shells import Found
from ifscale.outcomes.people import People
from ifscale.pipeline.modes.answers import Answers
from ifscale.pipeline.score import Keep, Reduced, score_span
from ifscale.results.rows import Content, part_name, scan_part, write_content
from ifscale.runtime import tuning
from ifscale.runtime.snapshots import load_snapshot
from ifscale.sources.base import Scan, Source
from ifscale.sources.files.columnar import ColumnarParts, Part, open_part
from ifscale.sources.frames import FrameSource
from ifscale.spark.cluster import Cluster
from ifscale.spark.executor import searching
from ifscale.spark.shared_files import SharedFiles
from ifscale.spec.model import Spec
from ifscale.table.columns import Column

# A task should outweigh the tenth of a second that Spark takes to start it.
_FEWEST_POINTS, _TASKS, _MOST_POINTS = 2_048, 32, 1 << 18
_TASKS_A_JOB = 512


@dataclass(frozen=True)
class SparkEngine:
    cluster: Cluster
    parts_are_copied: bool  # to the only output; otherwise their rows are needed in memory

    def source(self, frame: Any) -> Source:
        return SparkSource(frame, self.cluster)

    def search(
        self, population: Population, queries: Queries, gather: Gather, found: Found, start: int
    ) -> Iterator[range]:
        size = min(_MOST_POINTS, max(_FEWEST_POINTS, len(queries.records) // _TASKS))
        spans = tuning.spans(len(queries.records), size, start)
        prefix = f"found-{uuid.uuid4().hex}"
        shared = self.cluster.share(partial(_search, population, queries, gather, spans, prefix))
        # Only a job that has ended reaches the journal, so a long search is several jobs.
        for first in range(0, len(spans), _TASKS_A_JOB):
            some = spans[first : first + _TASKS_A_JOB]
            names = self.cluster.run(shared, range(first, first + len(some)))
            for span, name in zip(some, names, strict=True):
                found.put(slice(span.start, span.stop), load_snapshot(self.cluster.fetch(name)))
                yield span

    def score(
        self,
        spec: Spec,
        people: People,
        answers: Answers,
        spans: Sequence[range],
        keep: Keep | None,
    ) -> Iterator[Reduced]:
        task = partial(_score, spec, _mapped(people), answers, spans, keep is not None)
        for number, reduced in enumerate(
            self.cluster.run(self.cluster.share(task), range(len(spans)))
        ):
            if keep:
                part = self.cluster.fetch(_flat(name := part_name(number)))
                keep(name, part if self.parts_are_copied else scan_part(part).collect())
            yield reduced


def _search(
    population: Population,
    queries: Queries,
    gather: Gather,
    spans: Sequence[range],
    prefix: str,
    files: SharedFiles,
    number: int,
) -> str:
    with searching():
        found = population.answer(
            queries.part(slice(spans[number].start, spans[number].stop)), gather
        )
    files.save(f"{prefix}-{number}", found)
    return f"{prefix}-{number}"


def _score(
    spec: Spec,
    people: People,
    answers: Answers,
    spans: Sequence[range],
    writes: bool,
    files: SharedFiles,
    number: int,
) -> Reduced:
    def keep(name: str, content: Content) -> None:
        files.put(_flat(name), partial(write_content, content))

    return score_span(spec, people, answers, spans, keep if writes else None, number)


def _flat(name: str) -> str:
    return name.replace("/", "-")


class _MappedColumn(Column):
    """Pickled through Arrow, whose buffers a snapshot maps where Polars would copy."""

    def __reduce__(self) -> tuple[Any, ...]:
        is_arrow_type = self.physical_type != pl.Int128
        chunks = [chunk.to_arrow() if is_arrow_type else chunk for chunk in self.chunks]
        return _column, (self.name, self.dtype, chunks, self.labels)


def _column(name: str, dtype: pl.DataType, chunks: list[Any], labels: pl.Series | None) -> Column:
    return Column(name, dtype, [pl.Series("", chunk) for chunk in chunks], labels)


def _mapped(people: People) -> People:
    columns: dict[str, Column] = {
        name: _MappedColumn(name, column.dtype, column.chunks, column.labels)
        for name, column in people.table.columns.items()
    }
    return replace(people, table=replace(people.table, columns=columns))


class SparkSource(FrameSource):
    """The executors write the columns in use as files, which the driver or they then read."""

    def __init__(self, frame: Any, cluster: Cluster) -> None:
        self._frame, self._cluster, self._columns = frame, cluster, list(frame.columns)
        self._saved = ColumnarParts([])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_frame": None, "_cluster": None}

    @property
    def columns(self) -> list[str]:
        return self._columns

    def scan(self, columns: Sequence[str]) -> Scan:
        if not set(columns) <= set(self._saved.columns):
            quoted = ["`{}`".format(name.replace("`", "``")) for name in columns]
            if not (saved := self._cluster.save(self._frame.select(*quoted))):
                raise EmptyInputError("The input has no rows, so there is nothing to audit.")
            self._saved = ColumnarParts(
                [_shared_part(self._cluster.files, *saved_file) for saved_file in saved]
            )
        scan = self._saved.scan(columns)
        return Scan(scan.schema, (batch for _, batch in scan.batches), scan.rows)

    def stated_rows(self) -> int:
        """0 until it is scanned."""
        return self._saved.rows

    def window(self, span: range) -> Source:
        narrowed = copy(self)
        narrowed._saved = self._saved.window(span)
        return narrowed


def _shared_part(files: SharedFiles, name: str, schema: pl.Schema, rows: int) -> Part:
    def seek(columns: Sequence[str], span: range) -> Iterator[pl.DataFrame]:
        with files.borrowed(name) as file:
            yield from open_part(file, "parquet").window(span).read(columns)

    return Part(name, schema, rows, lambda columns: seek(columns, range(rows)), seek)

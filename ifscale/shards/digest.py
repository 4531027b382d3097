"""What Spark's aggregates say of each column, as columns that a Space can be fitted to."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ifscale.errors import DataError, EmptyInputError, SpecError
from ifscale.runtime.arrays import Array, Longs
from ifscale.runtime.progress import Silence
from ifscale.shards.pieces import Jobs, Picked, Pieces, one_thread, read_window
from ifscale.similarity.features import EXACT_IN_FLOAT
from ifscale.sources.base import Scan, Source
from ifscale.spec import limits
from ifscale.spec.model import Spec
from ifscale.spec.scales import split_tolerance
from ifscale.spec.values import Scalar
from ifscale.table.bands import binned
from ifscale.table.columns import Column, as_physical, is_quantity, is_text, stored_type
from ifscale.table.ids import ascends
from ifscale.table.table import Table, read_table, usual_sample


@dataclass(frozen=True)
class DigestColumn(Column):
    """A sample's values, and then weighted ones that give the whole column's levels and extent."""

    totals: tuple[int, int, int] = (0, 0, 0)

    @property
    def rows(self) -> int:
        return self.totals[0]

    @property
    def missing(self) -> int:
        return self.totals[1]

    @property
    def infinite(self) -> int:
        return self.totals[2]


@dataclass(frozen=True)
class DigestTable(Table):
    """It has the whole table's number of rows, and gives its usual samples."""

    sampled: Longs = field(default_factory=lambda: np.empty(0, np.int64))

    def sample(self, size: int) -> Longs:
        places = np.searchsorted(self.sampled, usual_sample(self.rows, size))
        return np.unique(places[places < len(self.sampled)])


class _Facts(NamedTuple):
    missing: int
    infinite: int
    extent: tuple[Any, Any] | None  # of numbers and times
    ascends: bool  # as an id


@dataclass(frozen=True)
class Digest:
    pieces: Pieces
    dropped: int
    facts: dict[str, _Facts]
    levels: dict[str, pl.DataFrame]  # key and count

    @classmethod
    def of(
        cls, jobs: Jobs, source: Source, spec: Spec, schema: pl.Schema, spans: list[range]
    ) -> "Digest":
        counted = set(_counted(spec, schema))
        digest = cls._take(jobs, source, spec, schema, spans, counted)
        # Whole numbers that floats cannot hold are measured through their levels.
        narrowed = {
            name
            for similarity in spec.similarities
            for name in (*similarity.ranges, *similarity.tolerance)
        }
        far = {
            name
            for name in narrowed.intersection(digest.facts) - counted
            if (ends := digest.facts[name].extent)
            and isinstance(ends[0], int)
            and ends[1] - ends[0] >= EXACT_IN_FLOAT
        }
        for name in set(spec.carry) - counted:  # so may floats be, if they are all whole
            if schema[name].is_float() and all(
                end % 1 == 0 for end in digest.facts[name].extent or ()
            ):
                far.add(name)
        return cls._take(jobs, source, spec, schema, spans, counted | far) if far else digest

    @classmethod
    def _take(
        cls,
        jobs: Jobs,
        source: Source,
        spec: Spec,
        schema: pl.Schema,
        spans: list[range],
        counted: set[str],
    ) -> "Digest":
        edges = {name: cuts for name in schema if (cuts := list(_edges(spec, name)))}
        tallied = [name for name in schema if name in counted or name in edges]
        work = partial(
            _digest_piece,
            source,
            spec,
            spans,
            tallied,
            {n: edges[n] for n in edges.keys() - counted},
        )
        states, found = jobs.tally("Reading", len(spans), work, limits.SHARDED_VALUES + 1)
        if found.height > limits.SHARDED_VALUES:
            raise DataError(
                f"The column {tallied[found['tally'].mode()[0]]!r} has too many values. A sharded "
                f"audit takes {limits.SHARDED_VALUES:,} in all. Put it in bins, or leave it out."
            )
        kept, read = (np.array([state[at] for state in states], np.int64) for at in (0, 1))
        if not kept.any():
            why = (
                f"All {read.sum():,} rows lack a decision"
                if read.any()
                else "The input has no rows"
            )
            why = (
                why
                if read.any() or not spec.origin.where
                else f"No row meets where {spec.origin.where!r}"
            )
            empty = EmptyInputError(f"{why}, so there is nothing to audit.")
            empty.schema = schema
            raise empty
        used = np.flatnonzero(kept)
        starts, places = np.r_[0, kept[used].cumsum()], (read.cumsum() - read)[used]
        return cls(
            Pieces(source, spec, schema, [spans[at] for at in used], starts, places),
            int(read.sum() - kept.sum()),
            {name: _merged([states[at][2][name] for at in used]) for name in schema},
            {name: found.filter(tally=at).sort("key") for at, name in enumerate(tallied)},
        )

    def table(self, names: Collection[str], sample: Picked | None = None) -> DigestTable:
        columns = {name: self._column(name, sample) for name in names}
        # Only their number is read.
        dropped = np.broadcast_to(np.int64(0), self.dropped)
        table = DigestTable(columns, [range(self.pieces.rows)], dropped)
        return replace(table, sampled=sample.rows) if sample else table

    def _column(self, name: str, sample: Picked | None) -> Column:
        facts, dtype = self.facts[name], stored_type(self.pieces.schema[name])
        blank, levels = Column(name, dtype, []), self.levels.get(name)
        ends = pl.Series(facts.extent or [], dtype=blank.physical_type)
        nulls = ends.clear(int(facts.missing > 0))
        weighted: list[tuple[pl.Series, Any]]
        weighted = [(blank.logical(ends), 0), (blank.logical(nulls), facts.missing)]
        if levels is not None:
            weighted.append(
                (blank.logical(_from_keys(levels["key"], blank)), levels["count"].to_numpy())
            )
        if sample:
            weighted.insert(0, (sample.values[name], int(levels is None)))
        if not sum(len(values) for values, _ in weighted):  # text of which nothing is known
            weighted.append((blank.logical(ends.clear(1)), 0))
        frame = pl.DataFrame({name: pl.concat(values.alias("") for values, _ in weighted)})
        scan, uncoded = Scan(pl.Schema({name: dtype}), iter([frame])), {name} - set(self.levels)
        read = read_table(scan, one_thread(), Silence(), uncoded=uncoded).columns[name]
        weights = np.concatenate([np.broadcast_to(count, len(piece)) for piece, count in weighted])
        totals = self.pieces.rows, facts.missing, facts.infinite
        return DigestColumn(
            name, read.dtype, read.chunks, read.labels, weights=weights, totals=totals
        )


def _counted(spec: Spec, schema: pl.Schema) -> Iterator[str]:
    """The columns of which every value must be known."""
    amounts = [decision.column for decision in spec.decisions if decision.type.is_numeric]
    compared = (*spec.features, *spec.alike, *amounts, *spec.weighing)
    yield from (name for name in compared if not is_quantity(stored_type(schema[name])))
    yield from (*spec.match, *spec.categorical.intersection(schema))
    yield from (name for name in spec.group_columns if name not in spec.bands)
    yield from (decision.column for decision in spec.decisions if not decision.is_measured)
    for name in spec.carry:  # any may be a unit, unless it holds times or fractions
        if spec.leads or not (schema[name].is_temporal() or schema[name].is_float()):
            yield name
    draws = spec.leads or any(
        not decision.within for decision in spec.decisions if decision.column in amounts
    )
    if draws and spec.person is not None:
        yield spec.person
    for similarity in spec.similarities:
        yield from similarity.ordered
        yield from (name for name, scale in similarity.scale.items() if scale == "rank")
        yield from (
            name for name, size in similarity.tolerance.items() if not split_tolerance(size)[0]
        )
        if similarity.distance == "hamming":
            yield from (name for name in similarity.features if name not in similarity.bins)


def _edges(spec: Spec, name: str) -> Iterator[Sequence[Scalar]]:
    """Between these, a column's least and greatest value stand for all its others."""
    if name in spec.bands:
        yield spec.bands[name]
    for similarity in spec.similarities:
        if name in similarity.bins:
            yield similarity.bins[name]
        if isinstance(curve := similarity.scale.get(name), tuple):
            yield [value for value, _ in curve]


def _digest_piece(
    source: Source,
    spec: Spec,
    spans: list[range],
    tallied: Sequence[str],
    edges: Mapping[str, list[Sequence[Scalar]]],
    number: int,
) -> tuple[Any, list[tuple[pl.Series, Array]]]:
    table, read = read_window(source, spec, spans[number], spec.columns)
    if table is None:
        return (0, read, {}), []
    facts = {
        name: _Facts(
            column.missing,
            column.infinite,
            column.extent if is_quantity(column.dtype) else None,
            name in spec.id
            and not column.missing
            and is_quantity(column.dtype)
            and ascends(column),
        )
        for name, column in table.columns.items()
    }
    return (table.rows, read, facts), [_levels(table.columns[n], edges.get(n)) for n in tallied]


def _levels(column: Column, edges: list[Sequence[Scalar]] | None) -> tuple[pl.Series, Array]:
    present = column.distinct
    values, counts = column.levels.values.head(present), column.levels.counts[:present]
    values = as_physical(values.cast(pl.Int8) if values.dtype == pl.Boolean else values)
    if edges and present and is_quantity(column.dtype):
        is_first = np.arange(present) == 0
        for some in edges:
            with suppress(SpecError):  # the driver words it
                bins = binned(Column(column.name, column.dtype, [values]), some, "").chunks[0]
                is_first[1:] |= np.diff(bins.cast(pl.Int64).to_numpy()) != 0
        firsts = np.flatnonzero(is_first)
        values = values.gather(np.r_[firsts, firsts[1:] - 1, present - 1])
        counts = np.r_[np.add.reduceat(counts, firsts), np.zeros(len(firsts), np.int64)]
    if values.dtype == pl.Binary:
        return values.bin.encode("hex"), counts
    return (values.cast(pl.Float64) if values.dtype.is_float() else values).cast(pl.String), counts


def _from_keys(keys: pl.Series, column: Column) -> pl.Series:
    if is_text(column.dtype):
        return keys
    if (kind := column.physical_type) == pl.Binary:
        return keys.str.decode("hex")
    return (keys.cast(pl.Float64) if kind.is_float() else keys).cast(kind)


def _merged(pieces: Sequence[_Facts]) -> _Facts:
    ends = [facts.extent for facts in pieces if facts.extent]
    return _Facts(
        sum(facts.missing for facts in pieces),
        sum(facts.infinite for facts in pieces),
        (min(low for low, _ in ends), max(high for _, high in ends)) if ends else None,
        all(facts.ascends for facts in pieces) and all(a[1] < b[0] for a, b in pairwise(ends)),
    )

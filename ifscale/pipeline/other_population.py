"""The population of `--against`: decided rows, fitted and indexed, to score other rows against."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import polars as pl

from ifscale.errors import DataError, Problems, SpecError
from ifscale.model.expectations import LeadModel
from ifscale.neighbours.build import build_index
from ifscale.neighbours.population import Population, Queries
from ifscale.outcomes.base import Expected, Outcome, read_decision, summands_of
from ifscale.outcomes.people import Chance
from ifscale.phrases import counted, quoted, suggestion
from ifscale.pipeline.copies import SAMPLE, check_copies, occurrences, row_hashes
from ifscale.pipeline.notations import notations_of
from ifscale.pipeline.search import Indexed, Searcher
from ifscale.pipeline.session import Decided, Listing, Reference, Session
from ifscale.runtime.arrays import Array, Longs, Words
from ifscale.runtime.progress import Progress
from ifscale.runtime.workers import Workers
from ifscale.similarity.known import KnownColumn
from ifscale.similarity.labels import MOST_LABELS
from ifscale.similarity.meanings import Meanings, check_decisions, spelled_as, still_to_do
from ifscale.similarity.screening import Screening
from ifscale.similarity.space import Encoder, Space
from ifscale.similarity.vectors import Vector, check_vectors
from ifscale.sources.base import Source
from ifscale.sources.text.notation import Notations
from ifscale.spec.model import Decision, Spec
from ifscale.summary.types import Against
from ifscale.table.columns import Column
from ifscale.table.files import Files
from ifscale.table.id_index import IdIndex
from ifscale.table.ids import Ids, Names
from ifscale.table.table import Table, usual_sample
from ifscale.table.vectors import as_vectors

_MOST_STRAYS, _FEWEST_STRAYS = 0.05, 5  # a share of the rows, and a count
_FEWEST_LOST = 20  # rows; fewer may all lack a value by chance

# Gives some columns of some rows, which are ascending and distinct, or else of all.
Reader = Callable[[Sequence[str], Longs | None], Table]


@dataclass(frozen=True)
class Fitted:
    """All that is computed from the rows, as plain data."""

    spaces: list[Space]
    populations: list[Population]  # for each similarity, able to list
    known: dict[str, KnownColumn]  # the features, and the columns that limit neighbours
    outcomes: list[Outcome]
    dropped: Longs
    ids: IdIndex | None
    blocks: Array  # the keys of the `match` blocks, ascending
    counts: list[Longs]  # for each decision column: [class, block]
    models: Sequence[LeadModel] = ()  # with leads, as is the next: for each decision column
    expected: Sequence[Expected] = ()
    notations: Notations = field(default_factory=dict)  # how its columns were read
    places: Longs | None = None
    hashes: Words | None = None  # of the rows, ascending, if they have no ids
    history: Any = None

    @classmethod
    def of(cls, session: Session, workers: Workers, progress: Progress) -> Self:
        spec, people, table, spaces = session.spec, session.people, session.table, session.spaces
        populations, zeros = [], workers.storage.zeros
        for space in spaces:
            with progress.stage("build", f"Indexing the population ({space.name})"):
                encoder = space.encoder(table)
                index = build_index(encoder.measure, encoder.pack(workers), workers)
                parts = encoder.measure, index, people.summands, spec.ties
                populations.append(Population.of(*parts, can_list=True, zeros=zeros))
        known = known_columns(spec, table)
        keys = block_keys([known[name] for name in spec.match], table)
        blocks = np.unique(keys)
        places = blocks.searchsorted(keys) if spec.match else None
        counts = [outcome.counts(places, len(blocks)) for outcome in people.outcomes]
        ids = IdIndex.of(table, spec.id, workers) if spec.id else None
        hashes = None
        if not spec.id:
            hashes = row_hashes(known, spec.vectors, table, zeros(table.rows, np.uint64))
            hashes.sort()
        whole = spaces, populations, known, people.outcomes, table.dropped, ids, blocks, counts
        return cls(*whole, places=table.places, hashes=hashes)


@dataclass(frozen=True)
class OtherPopulation(Reference):
    spec: Spec  # with the features and ranges in use
    fitted: Fitted
    read: Reader
    described: Against  # but for what depends on the audited rows
    warnings: Sequence[str]
    columns: Sequence[str]  # all that its input had
    default_features: Sequence[str] = ()  # those that nobody named
    matched: Longs | None = None  # the `own_rows` of the table at hand, if shards have found them
    late_history: Callable[[], Any] | None = None  # fits it, if that was put off

    is_own = False

    @classmethod
    def of(
        cls,
        session: Session,
        fitted: Fitted,
        read: Reader,
        warnings: Sequence[str],
        noted: Notations | None,
    ) -> Self:
        """`noted` is how its values were written before they were saved, if they were."""
        spec, provenance = session.spec, session.provenance
        notations = notations_of(spec, session.table, noted or provenance.notations)
        described = cast(Against, {"rows": session.people.rows, "inputs": provenance.fingerprints})
        fitted = replace(fitted, notations=notations)
        names = provenance.columns, provenance.default_features
        return cls(spec, fitted, read, described, list(warnings), *names)

    def as_stored(
        self,
        described: Against,
        warnings: Sequence[str],
        columns: Sequence[str],
        default_features: Sequence[str],
    ) -> Self:
        return replace(
            self,
            described=described,
            warnings=warnings,
            columns=columns,
            default_features=default_features,
        )

    def has(self, decision: str) -> bool:
        return any(own.column == decision for own in self.spec.decisions)

    def only(self, decisions: Sequence[str]) -> Self:
        """With these of its decision columns, and the same index."""
        spec, fitted = self.spec, self.fitted
        places = [at for at, own in enumerate(spec.decisions) if own.column in decisions]
        if len(places) == len(spec.decisions):
            return self
        by_decision: dict[str, Any] = {
            name: [values[at] for at in places]
            for name in ("outcomes", "counts", "models", "expected")
            if (values := getattr(fitted, name))
        }
        summands = summands_of(by_decision["outcomes"], self.described["rows"])
        populations = [
            Population.of(own.measure, own.index, summands, own.ties, can_list=True)
            for own in fitted.populations
        ]
        spec = replace(spec, decisions=tuple(spec.decisions[at] for at in places))
        fitted = replace(fitted, populations=populations, **by_decision)
        return replace(self, spec=spec, fitted=fitted)

    def adapted(self, spec: Spec, source: Source) -> Spec:
        own, columns = self.spec, source.columns
        if absent := [name for name in (*own.features, *own.limiting) if name not in columns]:
            raise SpecError(
                f"The population compares rows by {quoted(dict.fromkeys(absent))}, which the input "
                f"lacks. Give the same columns. {suggestion(absent[0], columns, 'The input has')}"
            )
        source.read_as(self.fitted.notations)
        hidden = tuple(name for name in own.exclude if name == own.person)
        return replace(spec, similarities=own.similarities, person=own.person, exclude=hidden)

    def spaces(self, table: Table, spec: Spec, workers: Workers, problems: Problems) -> list[Space]:
        return self.fitted.spaces

    def rows(self, table: Table) -> int:
        return self.described["rows"]

    @property
    def models(self) -> Sequence[LeadModel]:
        return self.fitted.models

    @property
    def history(self) -> Any:
        return self.late_history() if self.late_history else self.fitted.history

    def decided(self, session: Session) -> Decided:
        return self.fitted

    def ids(self, session: Session) -> Ids:
        table = self.read(self.spec.id, None)
        return Ids(replace(table, places=self.fitted.places), self.spec.id)

    @cached_property
    def layout(self) -> Table:
        """Where its rows stood in its input."""
        spans, files = [range(self.described["rows"])], Files.of(self.described["inputs"])
        return Table({}, spans, self.fitted.dropped, self.fitted.places, files=files)

    def own_rows(self, table: Table) -> Longs:
        """The row that has the id of each of the table's, or else its place in a file, or -1."""
        if self.matched is not None:
            return self.matched
        ids = self.fitted.ids
        if ids is not None and table.columns.keys() >= set(ids.names):
            return ids.rows_of(table)
        if not table.files.inputs:
            return np.full(table.rows, -1)
        positions = table.positions(np.arange(table.rows))
        return self.layout.rows_at(table.files.positions_in(self.layout.files, positions))

    def _check_apart(self, table: Table) -> None:
        """Raise if it seems to have rows of the table that `own_rows` cannot tell."""
        if (hashes := self.fitted.hashes) is not None:
            usual = hashes[usual_sample(len(hashes), SAMPLE)]
            rows = table.sample(SAMPLE)
            sought = self.untold(table.subset(rows), table.files, table.positions(rows))
            check_copies(occurrences(hashes, sought), occurrences(hashes, usual))

    def untold(self, some: Table, files: Files, positions: Longs) -> Words:
        """The hashes of those of some rows that are from none of its own files."""
        return self.hashes_of(some)[files.positions_in(self.layout.files, positions) < 0]

    def hashes_of(self, table: Table) -> Words:
        empty = np.zeros(table.rows, np.uint64)
        return row_hashes(self.fitted.known, self.spec.vectors, table, empty)

    def _queries(self, slot: int, table: Table, own_rows: Longs, workers: Workers) -> Queries:
        layout = self.fitted.populations[slot].measure.layout
        records = self.fitted.spaces[slot].encoder(table).pack(workers)
        return Queries.outside(layout, records, workers, own_rows)

    def indexed(self, session: Session, searcher: Searcher) -> Iterator[Indexed]:
        table, ties, own_rows = session.table, session.spec.ties, self.own_rows(session.table)
        for slot, population in enumerate(self.fitted.populations):
            name = self.fitted.spaces[slot].name
            with searcher.progress.stage("encode", f"Encoding ({name})"):
                queries = self._queries(slot, table, own_rows, searcher.workers)
            yield Indexed(name, slot, population.counting(ties), queries)

    def listing(self, session: Session, slot: int, rows: Longs, workers: Workers) -> Listing:
        table = session.table
        some = replace(table.subset(rows), places=table.positions(rows), files=table.files)
        queries = self._queries(slot, some, self.own_rows(some), workers)
        population = self.fitted.populations[slot].under(session.spec.ties)
        return Listing(self.fitted.spaces[slot].encoder(some), population, queries)

    def stacked(
        self, session: Session, slot: int, names: Sequence[str], workers: Workers
    ) -> tuple[Encoder, Words, list[Table]]:
        encoder = session.spaces[slot].encoder(session.table)
        index = self.fitted.populations[slot].index
        own, theirs = encoder.pack(workers), len(index.point_of_row)
        records = workers.storage.zeros((theirs + len(own), own.shape[1]), np.uint64)
        index.tree.records.take(index.point_of_row, axis=0, out=records[:theirs], mode="clip")
        records[theirs:] = own
        return encoder, records, [self.read(names, None), session.table]

    def rows_at(
        self, session: Session | None, rows: Longs, names: Sequence[str]
    ) -> tuple[Table, Names]:
        names = [name for name in names if name in self.spec.columns]
        table = self.read(list(dict.fromkeys([*self.spec.id, *names])), rows)
        placed = replace(table, places=self.layout.positions(rows), files=self.layout.files)
        return table, Ids(placed, self.spec.id).names(np.arange(len(rows)))

    def with_sources(self, named: Names, files: Files | None = None) -> Names:
        if self.spec.id:
            return named
        return named._replace(sources=(files or self.layout.files).locate(named.positions))

    def screening_of(self, table: Table, spec: Spec) -> Screening:
        """What gives other rows its reading, and its spellings."""
        labels: dict[str, Collection[str]] = {
            name: known.values.drop_nulls().to_list()
            for name, known in self.fitted.known.items()
            if known.values is not None
            and known.values.dtype == pl.String
            and known.size <= MOST_LABELS
        }
        for rule, own in zip(self.spec.decisions, self.fitted.outcomes, strict=True):
            labels[rule.column] = own.spellings()
        meanings = Meanings(still_to_do(self.spec, spec)) | spelled_as(labels, table, spec)
        return Screening(meanings=meanings)

    def check_decisions(self, table: Table, spec: Spec) -> None:
        def usual(name: str) -> pl.Series | None:
            with suppress(LookupError):  # its rows are on shards
                rows = usual_sample(self.described["rows"], SAMPLE)
                column = self.read([name], rows).columns[name]
                return column.values_at(np.arange(len(rows))).cast(pl.Float64)
            return None

        check_decisions(table, spec, usual)

    def read_decision(self, column: Column, rule: Decision) -> Outcome:
        return read_decision(column, rule, known=self.outcomes(rule.column))

    def outcomes(self, column: str) -> Outcome:
        return self.fitted.outcomes[self.spec.decision_columns.index(column)]

    def chance(self, table: Table, spec: Spec, outcomes: Sequence[Outcome]) -> Chance:
        """If the population's decisions were dealt at random within each block."""
        fitted = self.fitted
        keys = block_keys([fitted.known[name] for name in self.spec.match], table)
        blocks = fitted.blocks.searchsorted(keys).clip(max=len(fitted.blocks) - 1)
        by_row = [
            outcome.chance_among(counts, blocks)
            for outcome, counts in zip(outcomes, fitted.counts, strict=True)
        ]
        return Chance(by_row, np.arange(table.rows, dtype=np.int32))

    def compared_with(self, table: Table) -> Against:
        strays = self.strays(table)
        self._check_apart(table)
        shared = int(np.count_nonzero(self.own_rows(table) >= 0))
        return self.described_with(shared, strays)

    def strays(self, table: Table) -> dict[str, int]:
        compared = (known for known in self.fitted.known.values() if known.name != self.spec.person)
        strays = {feature.name: feature.strays(table.columns[feature.name]) for feature in compared}
        for name, vector in self._vectors.items():
            check_vectors(as_vectors(table.columns[name]), vector, table.positions)
            strays[name] = vector.strays(as_vectors(table.columns[name]))
        return strays

    @property
    def _vectors(self) -> dict[str, Vector]:
        vectors = (vector for space in self.fitted.spaces for vector in space.vectors)
        return {vector.name: vector for vector in sorted(vectors, key=lambda vector: vector.norms)}

    def described_with(self, shared_ids: int, strays: Mapping[str, int]) -> Against:
        described = self.described.copy()
        described["shared_ids"], described["unseen"], described["out_of_range"] = shared_ids, {}, {}
        for name, count in strays.items():
            is_listed = name in self.fitted.known and self.fitted.known[name].size
            described["unseen" if is_listed else "out_of_range"][name] = count
        return described

    def all_warnings(self, against: Against, table: Table, spec: Spec) -> list[str]:
        """Raises instead where a whole column is lost, since no score would then be right."""
        self._check_filled(table)
        own = [f"In the population: {warning}" for warning in self.warnings]
        return [*own, *_stray_warnings(against, table.rows), *self._doubts(table, spec)]

    def _check_filled(self, table: Table) -> None:
        filled = (
            n for n, known in (self.fitted.known | self._vectors).items() if not known.missing
        )
        lost = [
            n for n in filled if table.columns[n].missing == table.rows and n != self.spec.person
        ]
        if lost and table.rows >= _FEWEST_LOST:
            raise DataError(
                f"All {table.rows:,} rows lack {quoted(lost)}, which every row of the population "
                "has. Mend the feed, or leave that out of the population with --exclude."
            )

    def _doubts(self, table: Table, spec: Spec) -> Iterator[str]:
        """What may make a comparison with it mislead, apart from strays."""
        for name, known in (self.fitted.known | self._vectors).items():
            share = table.columns[name].missing / table.rows
            noise = 3 * np.sqrt(known.missing * (1 - known.missing) / table.rows)
            if share - known.missing > _MOST_STRAYS + noise and name != spec.person:
                yield (
                    f"The column {name!r} is missing in {share:.0%} of the rows, against "
                    f"{known.missing:.0%} in the population. Their scores and leads may then show "
                    "a broken feed, and not the decisions."
                )


def _stray_warnings(against: Against, rows: int) -> Iterator[str]:
    for counts, fault, fix in [
        (against["unseen"], "a value that the population lacks", "spelling"),
        (against["out_of_range"], "a value outside the population's range", "unit"),
    ]:
        for name, count in counts.items():
            if count > _MOST_STRAYS * rows and count >= min(rows, _FEWEST_STRAYS):
                yield (
                    f"The column {name!r} has {fault} in {counted(count, 'row')} "
                    f"({count / rows:.0%}), so nobody there is quite like them. Check its {fix}, "
                    "or take a newer population."
                )


def known_columns(spec: Spec, table: Table) -> dict[str, KnownColumn]:
    codes = {*spec.categorical, *spec.match, spec.person}
    return {
        name: KnownColumn.of(table.columns[name], is_code=name in codes)
        for name in (*spec.plain_features, *spec.limiting)
    }


def block_keys(match: Sequence[KnownColumn], table: Table) -> Array:
    """A number for each row's block. A row in no block of the population has no neighbour."""
    keys: Array = np.zeros(table.rows, np.uint64 if match else np.uint8)
    for known in match:
        read = known.numbers(table.columns[known.name])
        numbers = np.concatenate([read(chunk) for chunk in range(len(table.spans))])
        keys = keys * np.uint64(0x9E3779B97F4A7C15) + np.nan_to_num(numbers).astype(np.uint64)
    return keys

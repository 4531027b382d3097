"""A table that has been read, and the rows among which its neighbours are sought."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from ifscale.errors import Problems
from ifscale.model.expectations import LeadModel
from ifscale.model.inputs import Inputs
from ifscale.neighbours.build import build_index
from ifscale.neighbours.narrowing import population_near
from ifscale.neighbours.population import Population, Queries
from ifscale.neighbours.tree import Index
from ifscale.outcomes.base import Expected, Outcome, read_decision, with_scales
from ifscale.outcomes.people import Chance, People, chance_consistency
from ifscale.pipeline.search import Indexed, Searcher
from ifscale.runtime.arrays import Longs, Words
from ifscale.runtime.workers import Workers
from ifscale.similarity.known import KnownColumn
from ifscale.similarity.space import Encoder, Space
from ifscale.sources.base import Source
from ifscale.sources.text.notation import Notations
from ifscale.spec.model import Decision, Spec
from ifscale.summary.types import Against
from ifscale.table.columns import Column
from ifscale.table.files import Files
from ifscale.table.ids import Ids, Names
from ifscale.table.table import Table


@dataclass(frozen=True)
class Provenance:
    """What the summary says of the input."""

    fingerprints: Sequence[Mapping[str, Any]] = ()
    columns: Sequence[str] = ()  # all that it has
    notations: Notations = field(default_factory=dict)
    missing_values: dict[str, int] = field(default_factory=dict)  # by feature
    left_out: dict[str, str] = field(default_factory=dict)
    against: Against | None = None
    default_features: Sequence[str] = ()  # those that nobody named


class Decided(Protocol):
    @property
    def outcomes(self) -> Sequence[Outcome]: ...

    @property
    def expected(self) -> Sequence[Expected]: ...


class Listing(NamedTuple):
    """What it takes to name some rows' neighbours."""

    encoder: Encoder
    population: Population
    queries: Queries


class Reference:
    """The rows among which a session's neighbours are sought.

    This one is the session's own table. `OtherPopulation` is the other kind, and nothing else
    needs to know which it has.
    """

    is_own = True

    def adapted(self, spec: Spec, source: Source) -> Spec:
        """The spec by which to read the source, which is also told how."""
        return spec

    def read_decision(self, column: Column, rule: Decision) -> Outcome:
        return read_decision(column, rule)

    def spaces(self, table: Table, spec: Spec, workers: Workers, problems: Problems) -> list[Space]:
        spaces = []
        for similarity in spec.similarities:
            with problems:
                spaces.append(Space.fit(table, similarity, spec.match, workers, spec.person))
        return spaces

    def rows(self, table: Table) -> int:
        return table.rows

    def chance(self, table: Table, spec: Spec, outcomes: Sequence[Outcome]) -> Chance:
        return chance_consistency([table.columns[name] for name in spec.match], outcomes)

    def strays(self, table: Table) -> dict[str, int]:
        """By column, the rows with a value that it has not seen."""
        return {}

    @property
    def models(self) -> Sequence[LeadModel]:
        """Of its decisions, if they were fitted before the session began."""
        return ()

    @property
    def history(self) -> Any:
        """What it has learned of its own decisions, to tell a shift from them."""
        return None

    def own_rows(self, table: Table) -> Longs:
        """For each of the table's rows, another row of the reference that is the same, or -1."""
        return np.full(table.rows, -1)

    def decided(self, session: "Session") -> Decided:
        return session.people

    def ids(self, session: "Session") -> Ids:
        return session.people.ids

    def rows_at(self, session: "Session", rows: Longs, names: Sequence[str]) -> tuple[Table, Names]:
        """Some ascending rows: those of the columns that it has, and what names them."""
        return session.table.subset(rows), session.people.ids.names(rows)

    def with_sources(self, named: Names, files: Files | None = None) -> Names:
        """For a list that has its rows, which are from its own files unless others are given."""
        return named

    def indexed(self, session: "Session", searcher: Searcher) -> Iterator[Indexed]:
        """The session's rows as queries, under one similarity at a time."""
        summands, ties = session.people.summands, session.spec.ties
        return searcher.indexed(session.table, session.spaces, summands, ties)

    def listing(self, session: "Session", slot: int, rows: Longs, workers: Workers) -> Listing:
        encoder, zeros = session.spaces[slot].tight_encoder(session.table), workers.storage.zeros
        measure, summands, spec = encoder.measure, session.people.summands, session.spec
        if slot not in session.indexes:
            records = encoder.pack(workers)
            everyone = measure, records, np.arange(len(records)), summands
            if near := population_near(*everyone, rows, spec.k[-1] + 1, workers):
                return Listing(encoder, near.under(spec.ties), near.members(rows))
            session.indexes[slot] = build_index(measure, records, workers)
        parts = measure, session.indexes[slot], summands, spec.ties
        population = Population.of(*parts, can_list=True, zeros=zeros)
        return Listing(encoder, population, population.members(rows))

    def stacked(
        self, session: "Session", slot: int, names: Sequence[str], workers: Workers
    ) -> tuple[Encoder, Words, list[Table]]:
        """Its rows and then any others of the session: as records, and with these columns."""
        encoder = session.spaces[slot].tight_encoder(session.table)
        return encoder, encoder.pack(workers), [session.table]


OWN_ROWS = Reference()


@dataclass(frozen=True)
class Session:
    """`audit`, `explain`, `review` and `check` all ask one. It knows none of them."""

    spec: Spec  # with the features and ranges in use
    people: People
    table: Table
    spaces: list[Space]  # for each similarity
    reference: Reference = OWN_ROWS
    provenance: Provenance = field(default_factory=Provenance)
    whole: Mapping[str, KnownColumn] | None = None  # the whole table's columns, if this is a piece
    indexes: dict[int, Index] = field(default_factory=dict)  # by similarity, made on first use

    def inputs(self, names: Iterable[str]) -> Inputs:
        return Inputs.of(self.table, self.spec, names, self.whole)

    def expected_by_reference(self, workers: Workers) -> list[Expected]:
        own_rows, outcomes = self.reference.own_rows(self.table), self.people.outcomes
        return [
            model.expected(self.table, outcomes[at], self.spec.lead_limit(at), own_rows, workers)
            for at, model in enumerate(self.reference.models)
        ]

    def expecting(self, expected: Sequence[Expected]) -> Self:
        return replace(self, people=replace(self.people, expected=expected))

    def with_outcomes(self, outcomes: list[Outcome]) -> Self:
        people = replace(self.people, outcomes=outcomes)
        return replace(self, spec=with_scales(self.spec, outcomes), people=people)

    def changing_rows(self, **fields: Any) -> Self:
        """With these fields replaced in both of its tables."""
        people = replace(self.people, table=replace(self.people.table, **fields))
        return replace(self, people=people, table=replace(self.table, **fields))

    def without_features(self) -> Self:
        """So that an index can have their memory."""
        return replace(self, table=self.people.table, spaces=[])

"""Reads and checks the input, so that every problem shows before the search starts."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Protocol

import polars as pl

from ifscale.errors import DataError, EmptyInputError, Problems, SpecError
from ifscale.outcomes.base import Outcome, summands_of, with_scales
from ifscale.outcomes.people import People
from ifscale.phrases import counted, quoted
from ifscale.pipeline.budget import check_fit
from ifscale.pipeline.other_population import OtherPopulation
from ifscale.pipeline.quantities import Quantities
from ifscale.pipeline.session import OWN_ROWS, Provenance, Reference, Session
from ifscale.runtime.progress import Progress
from ifscale.runtime.workers import Workers
from ifscale.similarity.checks import find_warnings
from ifscale.similarity.meanings import find_spellings
from ifscale.similarity.person_keys import person_warnings
from ifscale.similarity.screening import NO_GUESSES, Screening, screen
from ifscale.similarity.space import Space
from ifscale.sources.base import Scan, Source
from ifscale.sources.column_options import with_vectors
from ifscale.spec.model import Spec
from ifscale.spec.resolve import is_pandas_index, resolve, unused_settings
from ifscale.summary.types import Against
from ifscale.table.bands import banded
from ifscale.table.columns import Column, is_comparable, is_quantity
from ifscale.table.files import Files
from ifscale.table.groups import Grouping, group_rows
from ifscale.table.ids import Ids
from ifscale.table.references import find_references
from ifscale.table.table import Table, read_table
from ifscale.table.vectors import is_vector
from ifscale.table.weights import Weighing

_AS_LISTS = "Give it as lists of numbers, or as text such as [0.25, -1.5]."


class Change(Protocol):
    """Another reading of some columns."""

    def of_table(self, table: Table) -> Table: ...

    def of_source(self, source: Source) -> Source: ...


@dataclass
class Reader(ABC):
    """Holds an input while its reading is settled: its rows, or on shards a digest of them."""

    source: Source
    workers: Workers
    progress: Progress
    reference: Reference = OWN_ROWS
    is_population: bool = False

    @abstractmethod
    def read(self, spec: Spec, scan: Scan) -> None: ...

    @abstractmethod
    def columns(self) -> Table:
        """With at least their levels and extents."""

    @abstractmethod
    def sampled(self) -> tuple[Table, Table]:
        """A table that gives its usual samples, and one whose decisions can be read at those."""

    @abstractmethod
    def change(self, change: Change) -> None: ...

    @abstractmethod
    def revise(self, spec: Spec) -> None:
        """Go on with this spec's columns."""

    @abstractmethod
    def check(self) -> Session: ...

    @abstractmethod
    def compare(self, session: Session, population: OtherPopulation) -> Against: ...


def prepare(reader: Reader, written: Spec, earlier: Screening = NO_GUESSES) -> Session:
    """A baseline's `earlier` guesses stand."""
    source, reference, progress = reader.source, reader.reference, reader.progress
    named = {name for own in written.similarities for name in own.features}
    written = reference.adapted(written, source)
    spec, scan = open_scan(source, written, progress)
    reader.read(spec, scan)
    quantities = Quantities.guessed(reader.columns(), spec, scan)
    if quantities.conversions:
        reader.change(quantities)
    screening = NO_GUESSES if earlier.is_final else _screen(reader, written, spec, earlier)
    if screening:
        written = screening.applied_to(written, spec)
        reader.change(screening.meanings.recoding)
        reader.revise(resolve(written, source.columns, Problems()))
    for guess in [*quantities.guesses, *screening.guesses]:
        progress.guess(guess)
    with progress.stage("encode", "Checking the columns"):
        session, against = reader.check(), None
        spec, table = session.spec, session.table
        if isinstance(reference, OtherPopulation):
            if not earlier.is_final:
                reference.check_decisions(table, spec)
            against = reader.compare(session, reference)
            warnings = reference.all_warnings(against, table, spec)
        else:
            outcomes = session.people.outcomes
            if (sample := reader.sampled()[1]) is not table:
                outcomes = read_outcomes(sample, spec, reference, Problems())
            # The session's spec has a range for every amount, set by the user or not.
            stated = resolve(written, source.columns, Problems()).similarities
            as_stated = replace(spec, similarities=stated)
            warnings = [*find_warnings(table, as_stated, outcomes, session.spaces)]
            warnings += person_warnings(source, table, spec)
    if dropped := len(table.dropped):
        lacking = repr(spec.decisions[0].column) if spec.beside else "decision"
        warnings.append(f"Left out {counted(dropped, 'row')} with no {lacking}.")
    for warning in [*warnings, *scan.warnings, *unused_settings(written, spec)]:
        progress.caution(warning)
    missing = {name: table.columns[name].missing for name in spec.features}
    defaults = [name for name in spec.features if written.doubts_features or name not in named]
    if isinstance(reference, OtherPopulation):  # a saved one brings all its features by name
        defaults = list(reference.default_features)
    notations = {**scan.notations, **quantities.notations}
    provenance = Provenance(
        session.provenance.fingerprints, source.columns, notations, missing, screening.left_out
    )
    return replace(
        session, provenance=replace(provenance, against=against, default_features=defaults)
    )


def _screen(reader: Reader, written: Spec, spec: Spec, earlier: Screening) -> Screening:
    with reader.progress.stage("encode", "Checking the columns"):
        if isinstance(reader.reference, OtherPopulation):
            return reader.reference.screening_of(reader.columns(), spec)
        if spellings := find_spellings(reader.columns(), spec):
            reader.change(spellings.recoding)
        table, sample = reader.sampled()
        return screen(reader.source, table, written, spec, earlier, sample, spellings)


@dataclass
class WholeReader(Reader):
    holds_rows: bool = False  # of the result, in memory
    keeps_work: bool = False

    def read(self, spec: Spec, scan: Scan) -> None:
        check_fit(scan, spec, self.workers, holds_rows=self.holds_rows, keeps=self.keeps_work)
        self._spec, self._table = spec, self._rows(spec, scan)
        self._fingerprints = self.workers.start(self.source.fingerprints)

    def _rows(self, spec: Spec, scan: Scan) -> Table:
        with self.progress.stage("read", "Reading", scan.rows):
            try:
                return read_rows(scan, spec, self.workers, self.progress)
            except EmptyInputError as empty:
                empty.schema = scan.schema
                raise

    def columns(self) -> Table:
        return self._table

    def sampled(self) -> tuple[Table, Table]:
        return self._table, self._table

    def change(self, change: Change) -> None:
        self.source, self._table = change.of_source(self.source), change.of_table(self._table)

    def revise(self, spec: Spec) -> None:
        self._spec = spec
        if not self._table.columns.keys() >= set(spec.columns):
            self._table = replace(self._table, columns={})  # two at once might not fit
            scan = with_vectors(self.source.scan(spec.columns), spec.vectors)
            self._table = self._rows(spec, scan)
        columns = {name: self._table.columns[name] for name in spec.columns}
        self._table = replace(self._table, columns=columns)

    def check(self) -> Session:
        session = _check_values(self._table, self._spec, self)
        fingerprints = self._fingerprints()
        session = session.changing_rows(files=Files.of(fingerprints))
        self._table = session.table
        return replace(session, provenance=Provenance(fingerprints))

    def compare(self, session: Session, population: OtherPopulation) -> Against:
        return population.compared_with(session.table)


def open_scan(source: Source, written: Spec, progress: Progress) -> tuple[Spec, Scan]:
    """The spec with its features, and a scan of the columns in use."""
    with progress.stage("read", "Opening the input"):
        spec, scan = _start_scan(source, written)
    for guess in scan.guesses:
        progress.guess(guess)
    named = {*spec.columns, *spec.exclude}
    if not all(similarity.features for similarity in written.similarities) and (
        index := [name for name in source.columns if is_pandas_index(name) and name not in named]
    ):
        progress.guess(f"Left out {quoted(index)}, the row index that pandas saved (--features).")
    return spec, scan


def read_rows(scan: Scan, spec: Spec, workers: Workers, progress: Progress) -> Table:
    decisions = spec.decision_columns
    others = {*spec.features, *spec.limiting, *spec.group_columns, *spec.carry, *decisions}
    others.update(spec.weighing, filter(None, [spec.cluster]))
    required = decisions if spec.drop_undecided else ()
    return read_table(scan, workers, progress, uncoded={*spec.id} - others, required=required)


def _start_scan(source: Source, spec: Spec) -> tuple[Spec, Scan]:
    problems, columns = Problems(), source.columns
    spec = resolve(spec, columns, problems)
    known = set(columns)
    present = [name for name in spec.columns if name in known]
    if not present:
        problems.raise_any()
    with problems:
        scan = with_vectors(source.scan(present), spec.vectors)
        for name, dtype in scan.schema.items():
            holds = f"The column {name!r} holds {dtype}, which"
            if name in spec.vectors and not (is_vector(dtype) or dtype == pl.Null):
                fix = " In Spark, use vector_to_array." if isinstance(dtype, pl.Struct) else ""
                problems.add(DataError(f"{holds} is no vector. {_AS_LISTS}{fix}"))
            elif name not in spec.vectors and not is_comparable(dtype):
                hint = f" If it is an embedding, give --vectors {name}=cosine."
                fix = hint if is_vector(dtype) else ""
                problems.add(
                    DataError(
                        f"{holds} cannot be compared. Flatten it, or leave it out with "
                        f"--exclude.{fix}"
                    )
                )
    problems.raise_any()
    return spec, scan


def _check_values(table: Table, spec: Spec, reader: Reader) -> Session:
    problems, reference, workers = Problems(), reader.reference, reader.workers
    with problems:
        Ids(table, spec.id).check()
    outcomes = read_outcomes(table, spec, reference, problems)
    named, groupings = read_groups(table, spec, problems)
    with problems:
        weighing = Weighing.of(table, spec)
        weighing.check(spec, problems)
    spaces = fit_spaces(table, spec, reader, problems)
    problems.raise_any()
    groupings += weighing.groupings(table, spec)
    spec, references = find_references(spec, named, groupings)
    own, chance = replace(table, columns=named), reference.chance(table, spec, outcomes)
    summands = summands_of(outcomes, table.rows, workers.storage.zeros)
    people = People(own, spec.id, outcomes, summands, chance, groupings, references)
    people = replace(people, weights=weighing.weights(table, spec), heaviest=weighing.heaviest)
    spec = replace(
        with_scales(spec, outcomes), similarities=tuple(space.similarity for space in spaces)
    )
    return Session(spec, people, table, spaces, reference)


def read_outcomes(
    table: Table, spec: Spec, reference: Reference, problems: Problems
) -> list[Outcome]:
    outcomes = []
    for decision in spec.decisions:
        with problems:
            outcomes.append(reference.read_decision(table.columns[decision.column], decision))
    return outcomes


def read_groups(
    table: Table, spec: Spec, problems: Problems
) -> tuple[dict[str, Column], list[Grouping]]:
    """Also gives the columns that describe a row in the result, as far as the table has them."""
    names = (*spec.id, *spec.group_columns, *spec.carry)
    named, groupings = {name: table.columns[name] for name in names if name in table.columns}, []
    for name, edges in spec.bands.items():
        with problems:
            named[name] = banded(table.columns[name], edges)
    for group in spec.groups:
        with problems:
            groupings.append(group_rows([named[name] for name in group]))
    return named, groupings


def fit_spaces(table: Table, spec: Spec, reader: Reader, problems: Problems) -> list[Space]:
    reference, columns = reader.reference, table.columns
    spaces = reference.spaces(table, spec, reader.workers, problems)
    for name in spec.better:
        is_ordered = any(name in similarity.ordered for similarity in spec.similarities)
        if not (
            is_ordered or is_quantity(columns[name].dtype) or columns[name].dtype == pl.Boolean
        ):
            problems.add(
                SpecError(
                    f"better.{name} needs numbers or times. Rank its values in ordered.{name}."
                )
            )
    rows = reference.rows(table)
    others = rows - 1 if reference.is_own and not reader.is_population else rows
    if not all(map(spec.limits, spec.similarities)) and others < spec.k[-1]:
        problems.add(
            DataError(
                f"The {'input' if reference.is_own else 'population'} has "
                f"{counted(rows, 'row')}, too few for each to have "
                f"{counted(spec.k[-1], 'neighbour')}. Give more rows, or a smaller -k."
            )
        )
    return spaces

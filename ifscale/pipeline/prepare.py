"""Reads and checks the input, so that every problem shows before the search starts."""

from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from ifscale.errors import DataError, EmptyInputError, Problems, SpecError
from ifscale.phrases import counted, quoted, suggestion
from ifscale.pipeline.budget import check_fit
from ifscale.pipeline.precedents import Precedents
from ifscale.pipeline.quantities import Quantities
from ifscale.runtime.progress import Progress
from ifscale.runtime.workers import Workers
from ifscale.similarity.checks import find_warnings
from ifscale.similarity.person_keys import person_warnings
from ifscale.similarity.screening import NO_GUESSES, Screening, screen
from ifscale.similarity.space import Space
from ifscale.sources.base import Scan, Source
from ifscale.sources.column_options import with_vectors
from ifscale.sources.text.notation import Notations
from ifscale.spec.model import Spec
from ifscale.spec.resolve import is_pandas_index, resolve, split_reference, unused_settings
from ifscale.summary.types import Against
from ifscale.table.bands import banded
from ifscale.table.chance import chance_consistency
from ifscale.table.columns import Column, is_comparable, is_quantity
from ifscale.table.decisions import read_decision, with_scales
from ifscale.table.files import Files
from ifscale.table.groups import Grouping, group_rows
from ifscale.table.ids import Ids
from ifscale.table.literals import find_levels
from ifscale.table.outcomes import Outcomes, summands_of
from ifscale.table.people import People
from ifscale.table.table import Table, read_table
from ifscale.table.vectors import is_vector
from ifscale.table.weights import Weighing

_AS_LISTS = "Give it as lists of numbers, or as text such as [0.25, -1.5]."


class Prepared(NamedTuple):
    """The checked input. A stage is given the parts that it needs."""

    spec: Spec  # with the features and ranges in use
    people: People
    table: Table
    spaces: list[Space]  # for each similarity
    precedents: Precedents | None = None  # the rows that it is scored against, if not its own

    def changing_rows(self, **fields: Any) -> "Prepared":
        """With these fields replaced in both of its tables."""
        people = replace(self.people, table=replace(self.people.table, **fields))
        return self._replace(people=people, table=replace(self.table, **fields))


class Provenance(NamedTuple):
    guesses: list[str]
    fingerprints: list[dict[str, Any]]
    missing_values: dict[str, int]  # by feature
    against: Against | None = None
    notations: Notations | None = None
    screening: Screening = NO_GUESSES


def prepare(
    source: Source,
    written: Spec,
    workers: Workers,
    progress: Progress,
    precedents: Precedents | None = None,
    *,
    is_population: bool = False,
    holds_rows: bool = False,
    keeps_work: bool = False,
    earlier: Screening = NO_GUESSES,
) -> tuple[Prepared, Provenance]:
    written = with_features_of(precedents, written, source.columns)
    if precedents:
        source.read_as(precedents.fitted.notations)
    spec, scan, guesses = open_scan(source, written, progress)
    check_fit(scan, spec, workers, holds_rows=holds_rows, keeps=keeps_work)
    table, quantities = _read(scan, spec, workers, progress)
    with progress.stage("encode", "Checking the columns"):
        if earlier.is_final:
            screening = NO_GUESSES
        elif precedents:
            screening = precedents.screening_of(table, spec)
            precedents.check_decisions(table, spec)
        else:
            screening = screen(source, table, written, spec, earlier)
    if screening:
        written = screening.applied_to(written, spec)
        spec = resolve(written, source.columns, Problems())
        if not table.columns.keys() >= set(spec.columns):
            del table
            table, quantities = _read(source.scan(spec.columns), spec, workers, progress)
        table = replace(table, columns={name: table.columns[name] for name in spec.columns})
        table = screening.meanings.recoding.of_table(table)
    for guess in [*quantities.guesses, *screening.guesses]:
        guesses.append(guess)
        progress.note(guess)
    with progress.stage("encode", "Checking the columns"):
        fingerprints = workers.start(source.fingerprints)
        prepared = _check_values(table, spec, workers, precedents, is_population)
        prepared = prepared.changing_rows(files=Files.of(fingerprints()))
        against = precedents.compared_with(prepared.table) if precedents else None
        if precedents and against:
            warnings = precedents.all_warnings(against, table, spec)
        else:
            warnings = list(find_warnings(table, spec, prepared.people.outcomes, prepared.spaces))
            warnings += person_warnings(source, table, spec)
        missing = {name: table.columns[name].missing for name in spec.features}
        notations = {**scan.notations, **quantities.notations}
        provenance = Provenance(guesses, fingerprints(), missing, against, notations, screening)
    for warning in [*warnings, *reading_warnings(len(table.dropped), scan, written, spec)]:
        progress.caution(warning)
    return prepared, provenance


def _read(scan: Scan, spec: Spec, workers: Workers, progress: Progress) -> tuple[Table, Quantities]:
    """Also gives what was guessed from the values."""
    with progress.stage("read", "Reading", scan.rows):
        try:
            table = read_rows(with_vectors(scan, spec.vectors), spec, workers, progress)
        except EmptyInputError as empty:
            empty.schema = scan.schema
            raise
    quantities = Quantities.guessed(table, spec, scan)
    return quantities.applied_to(table), quantities


def open_scan(source: Source, written: Spec, progress: Progress) -> tuple[Spec, Scan, list[str]]:
    """The spec with its features, a scan of the columns in use, and what was guessed."""
    with progress.stage("read", "Opening the input"):
        spec, scan = _start_scan(source, written)
    guesses = list(scan.guesses)
    named = {*spec.columns, *spec.exclude}
    if not all(one.features for one in written.similarities) and (
        index := [name for name in source.columns if is_pandas_index(name) and name not in named]
    ):
        guesses.append(f"Left out {quoted(index)}, the row index that pandas saved (--features).")
    for guess in guesses:
        progress.note(guess)
    return spec, scan, guesses


def read_rows(scan: Scan, spec: Spec, workers: Workers, progress: Progress) -> Table:
    decisions = [decision.column for decision in spec.decisions]
    others = {*spec.features, *spec.limiting, *spec.group_columns, *spec.carry, *decisions}
    others.update(spec.weighing)
    required = decisions if spec.drop_undecided else ()
    return read_table(scan, workers, progress, uncoded={*spec.id} - others, required=required)


def reading_warnings(dropped: int, scan: Scan, written: Spec, spec: Spec) -> list[str]:
    undecided = f"Left out {counted(dropped, 'row')} with no decision."
    if spec.decisions[1:]:
        undecided += (
            " A row that lacks any is left out for all. If one decision is missing because of "
            "another, as a price is after a denial, that distorts the other: audit it alone."
        )
    return [*[undecided] * bool(dropped), *scan.warnings, *unused_settings(written, spec)]


def with_features_of(precedents: Precedents | None, spec: Spec, columns: list[str]) -> Spec:
    if precedents is None:
        return spec
    own = precedents.spec
    if absent := [name for name in (*own.features, *own.limiting) if name not in columns]:
        raise SpecError(
            f"The population compares rows by {quoted(dict.fromkeys(absent))}, which the input "
            f"lacks. Give the same columns. {suggestion(absent[0], columns, 'The input has')}"
        )
    hidden = tuple(name for name in own.exclude if name == own.person)
    return replace(spec, similarities=own.similarities, person=own.person, exclude=hidden)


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
                fix = " In Spark, use vector_to_array." * isinstance(dtype, pl.Struct)
                problems.add(DataError(f"{holds} is no vector. {_AS_LISTS}{fix}"))
            elif name not in spec.vectors and not is_comparable(dtype):
                fix = f" If it is an embedding, give --vectors {name}=cosine." * is_vector(dtype)
                problems.add(
                    DataError(
                        f"{holds} cannot be compared. Flatten it, or leave it out with "
                        f"--exclude.{fix}"
                    )
                )
    problems.raise_any()
    return spec, scan


def _check_values(
    table: Table, spec: Spec, workers: Workers, precedents: Precedents | None, is_population: bool
) -> Prepared:
    problems = Problems()
    with problems:
        Ids(table, spec.id).check()
    outcomes = read_outcomes(table, spec, precedents, problems)
    named, groupings = read_groups(table, spec, problems)
    with problems:
        weighing = Weighing.of(table, spec)
        weighing.check(spec, problems)
    spaces = fit_spaces(table, spec, workers, precedents, problems, is_population=is_population)
    problems.raise_any()
    groupings += weighing.groupings(table, spec)
    references = [_find_reference(one, spec, named, groupings) for one in spec.reference]
    if precedents:
        chance = precedents.chance(table, outcomes)
    else:
        match = [table.columns[name] for name in spec.match]
        chance = chance_consistency(match, outcomes)
    own = replace(table, columns=named)
    summands = summands_of(outcomes, table.rows, workers.storage.zeros)
    people = People(own, spec.id, outcomes, summands, chance, groupings, references)
    people = replace(people, weights=weighing.weights(table, spec), heaviest=weighing.heaviest)
    spec = replace(
        with_scales(spec, outcomes), similarities=tuple(space.similarity for space in spaces)
    )
    return Prepared(spec, people, table, spaces, precedents)


def read_outcomes(
    table: Table, spec: Spec, precedents: Precedents | None, problems: Problems
) -> list[Outcomes]:
    read, outcomes = precedents.read_decision if precedents else read_decision, []
    for decision in spec.decisions:
        with problems:
            outcomes.append(read(table.columns[decision.column], decision))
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


def fit_spaces(
    table: Table,
    spec: Spec,
    workers: Workers,
    precedents: Precedents | None,
    problems: Problems,
    *,
    is_population: bool,
) -> list[Space]:
    columns, spaces = table.columns, []
    for similarity in () if precedents else spec.similarities:
        with problems:
            spaces.append(Space.fit(table, similarity, spec.match, workers, spec.person))
    for name in spec.better:
        is_ordered = any(name in one.ordered for one in spec.similarities)
        if not (
            is_ordered or is_quantity(columns[name].dtype) or columns[name].dtype == pl.Boolean
        ):
            problems.add(
                SpecError(
                    f"better.{name} needs numbers or times. Rank its values in ordered.{name}."
                )
            )
    others = precedents.described["rows"] if precedents else table.rows - (not is_population)
    if not all(map(spec.limits, spec.similarities)) and others < spec.k[-1]:
        problems.add(
            DataError(
                f"The {'population' if precedents else 'input'} has "
                f"{counted(others if precedents else table.rows, 'row')}, too few for each to have "
                f"{counted(spec.k[-1], 'neighbour')}. Give more rows, or a smaller -k."
            )
        )
    return precedents.fitted.spaces if precedents else spaces


def _find_reference(
    written: str, spec: Spec, columns: dict[str, Column], groupings: list[Grouping]
) -> tuple[Grouping, int]:
    name, value = split_reference(written, [*spec.group_columns, *spec.group_shares])
    if name in spec.group_shares:
        grouping = next(one for one in groupings if one.name == name)
        group = grouping.labels.index(value) if value in grouping.labels else None
    else:
        grouping = groupings[spec.groups.index((name,))]
        (group,) = find_levels(columns[name], [value], "reference")
    if group is None:
        hint = suggestion(value, filter(None, grouping.labels), "Its values are")
        raise SpecError(f"reference names {value!r}, which no row has in {name!r}. {hint}")
    if grouping.sizes[group] < 2:
        raise DataError(f"The reference group {value!r} has one row. Choose a larger one.")
    if any(
        {f for f in one.features if one.weights.get(f, 1)} <= {name} for one in spec.similarities
    ):
        raise SpecError(f"To compare groups, rows need a feature other than {name!r}.")
    return grouping, group

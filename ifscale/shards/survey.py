"""Checks a table in pieces as `prepare` checks a whole one, and fits the Spaces to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ifscale.errors import DataError, Problems
from ifscale.insights import hot_spots
from ifscale.outcomes.base import Expected, Outcome, summands_of, with_scales
from ifscale.outcomes.people import Chance, People, agreement
from ifscale.pipeline.other_population import block_keys
from ifscale.pipeline.prepare import Reader, fit_spaces, read_groups, read_outcomes
from ifscale.pipeline.session import Reference
from ifscale.runtime.arrays import Array, Longs
from ifscale.shards.digest import Digest, DigestTable
from ifscale.shards.pieces import Jobs, Picked, Pieces
from ifscale.similarity import patterns, person_keys
from ifscale.similarity.known import KnownColumn
from ifscale.similarity.space import Space
from ifscale.spec import limits
from ifscale.spec.model import Spec
from ifscale.table.columns import Column
from ifscale.table.groups import Grouping
from ifscale.table.ids import Ids, check_present, repeated_ids
from ifscale.table.literals import as_text
from ifscale.table.references import find_references
from ifscale.table.table import Table, usual_sample
from ifscale.table.weights import Weighing

_OF_EACH_DECISION = 100  # rows, so that the sample has some however rare it is


class Blocks(NamedTuple):
    """The `match` blocks. Without any, all rows are one."""

    columns: list[KnownColumn]
    keys: Array  # ascending
    counts: list[Longs]  # for each decision column: [class, block]


@dataclass(frozen=True)
class TableMetadata:
    """Makes a piece's People, in the whole table's terms."""

    pieces: Pieces
    reference: Reference
    labels: list[Outcome]  # without rows
    groupings: list[Grouping]  # likewise
    groups_by_piece: list[list[Array]]  # the whole's number for each of a piece's own groups
    blocks: Blocks
    weighing: Weighing
    references: list[tuple[str, int]]  # a grouping's name, and the group

    @property
    def columns(self) -> list[str]:
        spec = self.pieces.spec
        decisions = spec.decision_columns
        shown = [*spec.id, *spec.group_columns, *spec.carry]
        return list(dict.fromkeys([*shown, *decisions, *spec.match, *spec.weighing]))

    def outcomes(self, table: Table) -> list[Outcome]:
        return outcomes_in(table, self.pieces.spec, self.labels)

    def people(self, table: Table, number: int | None, expected: Sequence[Expected] = ()) -> People:
        """Rows that are no piece have no `number`, and get no groupings."""
        spec, outcomes = self.pieces.spec, self.outcomes(table)
        named, own = read_groups(table, spec, Problems())
        numbers = [] if number is None else self.groups_by_piece[number]
        groupings = [
            replace(whole, group_of_row=mapping[grouping.group_of_row])
            for whole, grouping, mapping in zip(self.groupings, own, numbers, strict=False)
        ]
        groupings += self.weighing.groupings(table, spec)
        if self.reference.is_own:
            columns, keys, counts = self.blocks
            blocks = keys.searchsorted(block_keys(columns, table)).astype(np.int32)
            chance = Chance(list(map(agreement, counts)), blocks)
        else:
            chance = self.reference.chance(table, spec, outcomes)
        summands, shown = summands_of(outcomes, table.rows), replace(table, columns=named)
        weights = self.weighing.weights(table, spec), self.weighing.heaviest
        grouped = groupings, self.references_among(groupings)
        return People(shown, spec.id, outcomes, summands, chance, *grouped, expected, *weights)

    def references_among(self, groupings: Sequence[Grouping]) -> list[tuple[Grouping, int]]:
        by_name = {grouping.name: grouping for grouping in groupings}
        return [(by_name[name], group) for name, group in self.references if name in by_name]


@dataclass(frozen=True)
class Survey:
    spec: Spec  # with the ranges in use
    table: DigestTable
    sample: Table  # the digest's sampled rows
    spaces: list[Space]
    metadata: TableMetadata
    strays: dict[str, int]  # under `--against`, by column

    @property
    def pieces(self) -> Pieces:
        return self.metadata.pieces

    def people(self) -> People:
        """All that the summary needs, which is no row."""
        metadata, no_chance = self.metadata, Chance([], None)
        no_rows = np.empty((0, 0), np.uint8)
        groupings = [*metadata.groupings, *metadata.weighing.groupings(self.sample, self.spec)]
        people = People(
            self.table, self.spec.id, metadata.labels, no_rows, no_chance, groupings, []
        )
        references = metadata.references_among(groupings)
        return replace(people, references=references, heaviest=metadata.weighing.heaviest)


class _Counts(NamedTuple):
    sample: Picked
    groups: list[tuple[Picked, Array, Any]]  # a row of each group, their groups, the sizes
    strays: dict[str, int]
    weighing: Weighing


def outcomes_in(table: Table, spec: Spec, whole: Sequence[Outcome]) -> list[Outcome]:
    """Of a piece, or of some rows. The whole table's values were checked, and have their sides."""
    pairs = zip(spec.decisions, whole, strict=True)
    return [known.of_piece(table.columns[rule.column], rule) for rule, known in pairs]


def survey(jobs: Jobs, digest: Digest, reader: Reader) -> Survey:
    reference = reader.reference
    pieces, spec, problems = digest.pieces, digest.pieces.spec, Problems()
    decisions = spec.decision_columns
    early = digest.table({*decisions, *spec.group_columns, *spec.match})
    with problems:
        _check_ids(jobs, digest)
    labels = [outcome.take(slice(0)) for outcome in read_outcomes(early, spec, reference, problems)]
    singly = tuple((name,) for name in spec.group_columns)
    named, _ = read_groups(_as_stored(early), replace(spec, groups=singly), problems)
    problems.raise_any()

    matched = spec.match if reference.is_own else ()
    match = [KnownColumn.of(early.columns[name], is_code=True) for name in matched]
    sizes = (patterns.SAMPLE, hot_spots.SAMPLE_SIZE)
    wanted = [np.arange(min(pieces.rows, person_keys.LEADING_ROWS))]
    wanted += [usual_sample(pieces.rows, size) for size in sizes]
    work = partial(
        _count_piece, pieces, reference, labels, match, np.unique(np.concatenate(wanted))
    )
    most = limits.SHARDED_VALUES * (1 + sum(len(outcome.labels) for outcome in labels))
    counts, tallies = jobs.tally("Checking the columns", len(pieces), work, most + 1)
    if tallies.height > most:
        raise DataError(
            f"A sharded audit takes up to {limits.SHARDED_VALUES:,} blocks. Match on less."
        )

    sample = Picked.joined([piece.sample for piece in counts])
    table = digest.table(spec.columns, sample)
    weighing = Weighing.merged([piece.weighing for piece in counts])
    weighing.check(spec, problems)
    spaces = fit_spaces(table, spec, reader, problems)
    groupings, groups_by_piece = _whole_groups(pieces, counts, problems)
    problems.raise_any()
    shared = weighing.groupings(pieces.as_table(sample), spec)
    spec, references = find_references(spec, named, [*groupings, *shared])
    spec = replace(
        with_scales(spec, labels), similarities=tuple(space.similarity for space in spaces)
    )
    metadata = TableMetadata(
        replace(pieces, spec=spec),
        reference,
        labels,
        groupings,
        groups_by_piece,
        _blocks(match, tallies, labels),
        weighing,
        [(grouping.name, group) for grouping, group in references],
    )
    strays = {name: sum(piece.strays[name] for piece in counts) for name in counts[0].strays}
    return Survey(spec, table, pieces.as_table(sample), spaces, metadata, strays)


def _as_stored(table: Table) -> Table:
    """With columns that are as long as their stored values."""
    columns = {
        name: Column(name, column.dtype, column.chunks, column.labels)
        for name, column in table.columns.items()
    }
    return replace(table, columns=columns)


def _check_ids(jobs: Jobs, digest: Digest) -> None:
    pieces, names = digest.pieces, digest.pieces.spec.id
    check_present(
        list(digest.table([n for n in names if digest.facts[n].missing]).columns.values())
    )
    if not names or any(digest.facts[name].ascends for name in names):
        return

    def ids(number: int) -> tuple[None, list[tuple[pl.Series, Array]]]:
        table = pieces.read(number, names)
        texts = as_text(Ids(table, names).at(np.arange(table.rows)))
        return None, [(texts, np.ones(table.rows, np.int64))]

    with jobs.progress.stage("read", "Checking the ids", len(pieces)):
        rows, examples = jobs.cluster.repeats(len(pieces), ids, jobs.progress.advance)
    if rows:
        raise repeated_ids(names, rows, examples)


def _count_piece(
    pieces: Pieces,
    reference: Reference,
    labels: list[Outcome],
    match: list[KnownColumn],
    wanted: Longs,
    number: int,
) -> tuple[_Counts, list[tuple[pl.Series, Array]]]:
    table, spec, first = pieces.read(number), pieces.spec, int(pieces.starts[number])
    outcomes = outcomes_in(table, spec, labels)
    few = -(-_OF_EACH_DECISION // len(pieces))
    rare = [np.flatnonzero(side)[:few] for outcome in outcomes for side in outcome.sides()]
    rows = np.unique(np.concatenate([pieces.local(number, wanted), *rare]))
    groups, (_, groupings) = [], read_groups(table, spec, problems := Problems())
    problems.raise_any()
    for grouping in groupings:
        examples = np.sort(np.unique(grouping.group_of_row, return_index=True)[1])
        picked = Picked.of(table, examples, first, spec.group_columns)
        groups.append((picked, grouping.group_of_row[examples], grouping.sizes))
    strays = reference.strays(table)
    keys, blocks = np.unique(block_keys(match, table), return_inverse=True)
    sums = np.vstack(
        [np.bincount(blocks), *(outcome.counts(blocks, len(keys)) for outcome in outcomes)]
    )
    counts = _Counts(
        Picked.of(table, rows, first, spec.columns), groups, strays, Weighing.of(table, spec)
    )
    return counts, [(pl.Series(keys).cast(pl.String), by_block) for by_block in sums]


def _blocks(match: list[KnownColumn], tallies: pl.DataFrame, labels: list[Outcome]) -> Blocks:
    ordered = tallies.with_columns(pl.col("key").cast(pl.UInt64)).sort("tally", "key")
    stops = np.cumsum([1, *(len(outcome.labels) for outcome in labels)])
    rows, *counts = np.split(ordered["count"].to_numpy().reshape(stops[-1], -1), stops[:-1])
    return Blocks(match, ordered["key"].head(rows.size).to_numpy(), counts)


def _whole_groups(
    pieces: Pieces, counts: Sequence[_Counts], problems: Problems
) -> tuple[list[Grouping], list[list[Any]]]:
    """Groups the pieces' examples, which shows which of their groups are the same."""
    groupings: list[Grouping] = []
    by_piece: list[list[Array]] = [[] for _ in counts]
    for at, group in enumerate(pieces.spec.groups):
        examples, own_groups, own_sizes = zip(*(piece.groups[at] for piece in counts), strict=True)
        table = pieces.as_table(Picked.joined(examples))
        for whole in read_groups(table, replace(pieces.spec, groups=(group,)), problems)[1]:
            sizes = np.zeros(len(whole.labels), np.int64)
            shares = np.split(whole.group_of_row, np.cumsum(list(map(len, own_groups)))[:-1])
            for found, own, counted, share in zip(
                by_piece, own_groups, own_sizes, shares, strict=True
            ):
                found.append(share[np.argsort(own)])
                np.add.at(sizes, found[-1], counted)
            groupings.append(
                replace(whole, group_of_row=whole.group_of_row[:0], sizes=sizes.tolist())
            )
    return groupings, by_piece

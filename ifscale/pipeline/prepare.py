"""Reads and checks the input, so that every problem shows before the search starts."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ifscale.errors import DataError, Problems, SpecError
from ifscale.insights import hot_spots
from ifscale.insights.segments import Banded, band_column
from ifscale.phrases import counted, suggestion
from ifscale.pipeline.budget import check_fit
from ifscale.runtime.arrays import Bytes, Longs, frozen
from ifscale.runtime.progress import Progress
from ifscale.runtime.workers import Workers
from ifscale.similarity.checks import find_warnings
from ifscale.similarity.space import Encoder, plan_encoding
from ifscale.sources.base import Scan, Source
from ifscale.spec.model import Spec
from ifscale.spec.resolve import resolve, split_reference, unused_settings
from ifscale.table.chance import Chance, chance_consistency
from ifscale.table.columns import is_comparable
from ifscale.table.decisions import Outcomes, read_decision
from ifscale.table.groups import Grouping, group_rows
from ifscale.table.ids import Ids
from ifscale.table.literals import find_levels
from ifscale.table.table import Table, read_table


@dataclass
class Prepared:
    spec: Spec  # with the features and ranges in use
    table: Table
    encoders: list[Encoder]  # for each similarity
    outcomes: list[Outcomes]  # for each decision column
    summands: Bytes  # [row, decision column]: 1 if positive
    chance: Chance
    groupings: list[Grouping]
    references: list[tuple[Grouping, int]]
    warnings: list[str]
    guesses: Sequence[str] = ()
    fingerprints: Sequence[dict[str, Any]] = ()
    hold_features: bool = True
    banded_sample: tuple[Longs, list[Banded]] | None = None
    index_keys: list[str] = field(default_factory=list)  # in the work folder, by similarity

    @property
    def ids(self) -> Ids:
        return Ids(self.table, self.spec.id)

    def band_rows(self, rows: Longs, workers: Workers) -> list[Banded]:
        spec = self.spec
        categorical = [name for one in spec.similarities for name in one.categorical]
        names = dict.fromkeys([*spec.features, *spec.match, *spec.group_columns])
        columns = [self.table.columns[name] for name in names]
        return workers.map(lambda column: band_column(column, rows, categorical), columns)

    def band_sample(self, workers: Workers) -> tuple[Longs, list[Banded]]:
        rows = self.table.sample(hot_spots.SAMPLE_SIZE)
        return rows, self.band_rows(rows, workers)

    def release_features(self, workers: Workers) -> None:
        """Free the columns that only the encoders need, keeping a sample for the hot spots."""
        if not self.hold_features:
            self.banded_sample = self.band_sample(workers)
            self.encoders.clear()
            for name in self.table.columns.keys() - {*self.spec.id, *self.spec.group_columns}:
                del self.table.columns[name]


def prepare(
    source: Source,
    written: Spec,
    workers: Workers,
    progress: Progress,
    *,
    hold_features: bool = True,
    holds_rows: bool = False,
    keeps_work: bool = False,
) -> Prepared:
    with progress.stage("read", "Opening the input"):
        spec, scan = _start_scan(source, written)
    check_fit(scan, spec, workers, holds_rows=holds_rows, keeps=keeps_work)
    for guess in scan.guesses:
        progress.note(guess)
    decisions = [decision.column for decision in spec.decisions]
    only_id = {*spec.id} - {*spec.features, *spec.match, *spec.group_columns, *decisions}
    with progress.stage("read", "Reading", scan.rows):
        table = read_table(
            scan,
            workers,
            progress,
            uncoded=only_id,
            required=decisions if spec.drop_undecided else (),
        )
    with progress.stage("encode", "Checking the columns"):
        fingerprints = workers.start(source.fingerprints)
        prepared = _check_values(table, spec, workers)
        prepared.warnings += [*scan.warnings, *unused_settings(written, spec)]
        prepared = replace(prepared, guesses=scan.guesses, fingerprints=fingerprints())
    needed_later = spec.reference or spec.wants_cases or spec.keep_input
    prepared.hold_features = bool(
        hold_features or needed_later or spec.mode.mode in ("sample", "auto")
    )
    for warning in prepared.warnings:
        progress.warn(warning)
    return prepared


def _start_scan(source: Source, spec: Spec) -> tuple[Spec, Scan]:
    problems, columns = Problems(), source.columns
    spec = resolve(spec, columns, problems)
    known = set(columns)
    present = [name for name in spec.columns if name in known]
    if not present:
        problems.raise_any()
    with problems:
        scan = source.scan(present)
        for name, dtype in scan.schema.items():
            if not is_comparable(dtype):
                problems.add(
                    DataError(
                        f"The column {name!r} holds {dtype}, which cannot be compared. "
                        "Flatten it, or leave it out with --exclude."
                    )
                )
    problems.raise_any()
    return spec, scan


def _check_values(table: Table, spec: Spec, workers: Workers) -> Prepared:
    problems, columns = Problems(), table.columns
    outcomes, groupings, encoders = [], [], []
    with problems:
        Ids(table, spec.id).check()
    for decision in spec.decisions:
        with problems:
            outcomes.append(read_decision(columns[decision.column], decision))
    for group in spec.groups:
        with problems:
            groupings.append(group_rows([columns[name] for name in group]))
    for similarity in spec.similarities:
        with problems:
            encoders.append(plan_encoding(table, similarity, spec.match, workers))
    unlimited = not spec.match and any(one.max_distance is None for one in spec.similarities)
    if unlimited and table.rows <= spec.k[-1]:
        problems.add(
            DataError(
                f"The input has {counted(table.rows, 'row')}, too few for each to have "
                f"{counted(spec.k[-1], 'neighbour')}. Give more rows, or a smaller -k."
            )
        )
    problems.raise_any()
    references = [_find_reference(one, spec, table, groupings) for one in spec.reference]

    positives = {d.column: o.positive for d, o in zip(spec.decisions, outcomes, strict=True)}
    warnings = list(find_warnings(table, spec, positives, encoders))
    if len(table.dropped):
        warnings.append(f"Left out {counted(len(table.dropped), 'row')} with no decision.")
    stacked = list(positives.values())
    summands = frozen(
        (np.column_stack(stacked) if stacked[1:] else stacked[0][:, None]).view(np.uint8)
    )
    chance = chance_consistency([columns[name] for name in spec.match], list(positives.values()))
    spec = replace(spec, similarities=tuple(encoder.similarity for encoder in encoders))
    return Prepared(
        spec, table, encoders, outcomes, summands, chance, groupings, references, warnings
    )


def _find_reference(
    written: str, spec: Spec, table: Table, groupings: list[Grouping]
) -> tuple[Grouping, int]:
    name, value = split_reference(written, spec.group_columns)
    grouping = groupings[spec.groups.index((name,))]
    (group,) = find_levels(table.columns[name], [value], "reference")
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

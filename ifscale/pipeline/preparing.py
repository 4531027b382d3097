"""Reads and checks the input, so that every problem shows before the search starts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ifscale.encoding.columns import Column, is_comparable
from ifscale.encoding.decisions import Outcomes, read_decision
from ifscale.encoding.groups import Grouping, group_rows
from ifscale.encoding.identifiers import check_ids
from ifscale.encoding.packing import Encoder, plan_encoding
from ifscale.encoding.table import Table, read_table
from ifscale.encoding.warnings import find_warnings
from ifscale.errors import DataError, Problems
from ifscale.runtime.arrays import Bytes, frozen
from ifscale.runtime.progress import Progress
from ifscale.runtime.workers import Workers
from ifscale.sources.base import Scan, Source
from ifscale.spec.model import Spec
from ifscale.spec.resolving import resolve, unused_settings
from ifscale.wording import counted


@dataclass(frozen=True)
class Prepared:
    spec: Spec  # with the features and ranges in use
    table: Table
    encoders: list[Encoder]  # for each similarity
    outcomes: list[Outcomes]  # for each decision column
    marks: Bytes  # [row, decision column]: 1 if positive
    groupings: list[Grouping]
    warnings: list[str]
    guesses: Sequence[str] = ()
    fingerprints: Sequence[dict[str, Any]] = ()

    @property
    def ids(self) -> Column | None:
        return None if self.spec.id is None else self.table.columns[self.spec.id]

    def release_features(self) -> None:
        """Free the columns that only the encoders need."""
        self.encoders.clear()
        for name in self.table.columns.keys() - {self.spec.id, *self.spec.group_columns}:
            del self.table.columns[name]


def prepare(source: Source, written: Spec, workers: Workers, progress: Progress) -> Prepared:
    with progress.stage("read", "Opening the input"):
        spec, scan = _start_scan(source, written)
    for guess in scan.guesses:
        progress.note(guess)
    decisions = [decision.column for decision in spec.decisions]
    only_id = {spec.id} - {*spec.features, *spec.match, *spec.group_columns, *decisions}
    with progress.stage("read", "Reading", scan.rows):
        table = read_table(
            scan,
            workers,
            progress,
            uncoded=[name for name in only_id if name is not None],
            required=decisions if spec.drop_undecided else (),
        )
    with progress.stage("encode", "Checking the columns"):
        fingerprints = workers.start(source.fingerprints)
        prepared = _check_values(table, spec, workers)
        prepared.warnings.extend(unused_settings(written, spec))
        prepared = replace(prepared, guesses=scan.guesses, fingerprints=fingerprints())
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
    if spec.id is not None:
        with problems:
            check_ids(columns[spec.id])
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

    positives = {d.column: o.positive for d, o in zip(spec.decisions, outcomes, strict=True)}
    warnings = list(find_warnings(table, spec, positives, encoders))
    if len(table.dropped):
        warnings.append(f"Left out {counted(len(table.dropped), 'row')} with no decision.")
    marks = frozen(np.column_stack(list(positives.values())).view(np.uint8))
    spec = replace(spec, similarities=tuple(encoder.similarity for encoder in encoders))
    return Prepared(spec, table, encoders, outcomes, marks, groupings, warnings)

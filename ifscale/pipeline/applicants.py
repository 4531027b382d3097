"""Reads a few rows that a caller holds, to check them against a population."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ifscale.errors import DataError, SpecError
from ifscale.outcomes.base import summands_of
from ifscale.outcomes.people import Chance, People
from ifscale.phrases import quoted
from ifscale.pipeline.other_population import OtherPopulation
from ifscale.pipeline.session import Session
from ifscale.runtime.arrays import Array
from ifscale.runtime.progress import Silence
from ifscale.runtime.workers import workers_for
from ifscale.sources.base import Scan
from ifscale.sources.dispatch import open_source
from ifscale.sources.frames import FrameSource
from ifscale.spec.model import Origin, Spec
from ifscale.table.columns import Column, is_comparable, is_text
from ifscale.table.table import Table, read_table
from ifscale.table.vectors import is_vector

_FEW = 100  # rows, whose text is quicker to look up than to code


class _FewRows(FrameSource):
    """Scans without a query, which would cost more than the search."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self._frame = frame

    @property
    def columns(self) -> list[str]:
        return self._frame.columns

    def scan(self, columns: Sequence[str]) -> Scan:
        some = pl.DataFrame([self._frame.get_column(name) for name in columns])
        return Scan(some.schema, iter([some]), len(some))


def read_applicants(rows: object, population: OtherPopulation) -> tuple[Session, Array]:
    """Also marks the rows that have no decision, by decision column."""
    spec = population.spec
    table = _read(_as_frame(rows, spec), population)
    everyone = np.arange(table.rows)
    ids = spec.id if table.columns.keys() >= set(spec.id) else ()
    columns = table.columns | {
        name: Column(
            name, pl.String(), [pl.Series(dtype=pl.String).clear(len(s)) for s in table.spans]
        )
        for name in spec.columns
        if name not in table.columns and name not in spec.id
    }
    table, outcomes = replace(table, columns=columns), []
    undecided = np.zeros((len(spec.decisions), table.rows), bool)
    for number, decision in enumerate(spec.decisions):
        column, decided = columns[decision.column], population.outcomes(decision.column)
        values = np.full(table.rows, decided.values[0])
        if column.missing:
            undecided[number] = column.take(everyone).is_null().to_numpy()
        if not undecided[number].all():
            decided = population.read_decision(column.without_missing(), decision)
            values[~undecided[number]] = decided.values
        outcomes.append(replace(decided, values=values))
    summands = summands_of(outcomes, table.rows)
    people = People(table, ids, outcomes, summands, Chance([], None), [], [])
    session = Session(spec, people, table, population.fitted.spaces, population)
    with workers_for(table.rows) as workers:
        return session.expecting(session.expected_by_reference(workers)), undecided


def _as_frame(rows: object, spec: Spec) -> object:
    if type(rows).__module__.startswith("pandas"):
        held: Any = rows
        if held.ndim == 1:
            rows = held.where(held.notna(), None).to_dict()
    records = [rows] if isinstance(rows, Mapping) else rows
    if not isinstance(records, list | tuple) or not all(isinstance(r, Mapping) for r in records):
        return rows
    columns = []
    for name in (name for name in spec.columns if any(name in record for record in records)):
        try:
            values = [record.get(name) for record in records]
            if name in spec.vectors:
                values = [_as_vector(name, value) for value in values]
            is_mixed = {int, float} <= set(map(type, values))
            columns.append(pl.Series(name, values, pl.Float64 if is_mixed else None))
        except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
            raise DataError(f"The values of {name!r} must be of one type: {error}") from error
    return pl.DataFrame(columns)


def _as_vector(name: str, value: Any) -> list[float] | None:
    numbers = np.asarray(value)
    if value is None or (numbers.dtype.kind == "f" and not numbers.ndim and np.isnan(numbers)):
        return None
    if numbers.ndim != 1 or numbers.dtype.kind in "SU":
        given = f"has the shape {numbers.shape}" if numbers.ndim > 1 else f"is {value!r:.40}"
        raise DataError(f"The vector {name!r} {given}. Give one flat list of numbers, or None.")
    return list(map(float, value))


def _read(frame: object, population: OtherPopulation) -> Table:
    if isinstance(frame, str | bytes | list | tuple) or frame is None:
        raise SpecError(
            "Give a mapping, a list of them or a frame. For files, use audit(against=)."
        )
    spec = replace(population.spec, origin=Origin())
    held = _FewRows(frame) if isinstance(frame, pl.DataFrame) else frame
    with closing(open_source(held, spec)) as source:
        source.read_as(population.fitted.notations)
        return _table(source.scan(_names(spec, source.columns)), spec)


def _names(spec: Spec, given: list[str]) -> list[str]:
    needed = dict.fromkeys([*spec.features, *spec.alike])
    if absent := [name for name in needed if name not in given]:
        raise SpecError(
            f"The rows lack {quoted(absent)}, which the population compares by. "
            "Give each, with None for a value that is not known."
        )
    return [name for name in spec.columns if name in given]


def _table(scan: Scan, spec: Spec) -> Table:
    vectors = {name for name in spec.vectors if is_vector(scan.schema[name])}
    if nested := [
        n for n, dtype in scan.schema.items() if not (is_comparable(dtype) or n in vectors)
    ]:
        raise DataError(
            f"{quoted(nested)} must hold one value for each row. Give several rows as a list of "
            "mappings, or as a frame."
        )
    few = scan.rows is not None and scan.rows <= _FEW
    texts = [name for name, dtype in scan.schema.items() if few and is_text(dtype)]
    with workers_for(scan.rows) as workers:
        return read_table(scan, workers, Silence(), uncoded=texts)

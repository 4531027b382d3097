"""Every audited row beside its scores, to filter and sort. No filter is SQL or an expression."""

import datetime as dt
import math
import operator
import re
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from ifscale.errors import SpecError
from ifscale.phrases import joined, suggestion
from ifscale.pipeline.session import Session
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array, Longs
from ifscale.runtime.progress import Silence
from ifscale.runtime.workers import Workers
from ifscale.sources.frames import PolarsSource
from ifscale.summary.types import Summary
from ifscale.table.columns import Column, is_quantity
from ifscale.table.ids import Ids
from ifscale.table.literals import TRUTH_WORDS, as_text, physical
from ifscale.table.table import Table, read_table

_COMPARISONS = {
    "is": operator.eq,
    "is not": operator.ne,
    "at least": operator.ge,
    "at most": operator.le,
}
TESTS = (*_COMPARISONS, "contains", "is missing")
_DATE = re.compile(r"[1-9]\d{3}-\d\d-\d\d", re.ASCII)  # among times, it stands for its whole day
_DOWNLOADED_AT_ONCE = 1_000_000  # values


class Filter(NamedTuple):
    column: str
    test: str
    value: str


class Query(NamedTuple):
    filters: tuple[Filter, ...] = ()
    sort: str = ""
    descending: bool = False


@dataclass(frozen=True)
class People:
    table: Table  # with the columns to show, by their headings
    ids: Ids
    scores: dict[str, str]  # the heading of each
    _last: dict[Query, Longs] = field(default_factory=dict)

    @classmethod
    def of_session(
        cls, session: Session, decision: str, rows: pl.LazyFrame | None, *, are_all_scored: bool
    ) -> Self:
        spec, table = session.spec, session.table
        names = [*spec.group_columns, *spec.carry, *spec.plain_features, *spec.shown_limits]
        others = [name for name in (*names, *spec.weighing) if name not in spec.vectors]
        scores = pl.DataFrame()
        if rows is not None:
            places, *stored = rows.select("row", *_scores(spec.leads)).collect()
            at = table.rows_at(places.to_numpy())
            scores = pl.DataFrame(own.clear(table.rows).scatter(at, own) for own in stored)
            if are_all_scored and len(at) < table.rows:  # only flags and leads were kept
                scores = scores.with_columns(pl.col(pl.Boolean).fill_null(value=False))
        return cls._of(table, spec.id, [decision], scores, others)

    @classmethod
    def of_rows(cls, rows: pl.LazyFrame, summary: Summary, workers: Workers) -> Self:
        """From what the result itself holds."""
        stored, spec = rows.sort("row").collect(), summary["spec"]
        if stored.is_empty():
            raise SpecError("This audit kept only flagged rows, and has none.")
        ids = [spec["id"]] if isinstance(spec["id"], str) else spec["id"] or []
        named = dict(
            zip(ids, stored["id"].struct.unnest() if ids[1:] else [stored["id"]], strict=False)
        )
        kinds = (own for own in stored if own.name in ("positive", "amount", "decision_class"))
        got = next((own for own in kinds if own.count()), stored["positive"])
        decision = joined(stored["decision_column"][0], got.name == "positive" and "is positive")
        others = {
            own.name.partition("_")[2]: own
            for own in stored
            if own.name.startswith(("group_", "carry_"))
        }
        frame = pl.DataFrame(others | {decision: got} | named)
        table = read_table(PolarsSource(frame).scan(frame.columns), workers, Silence(), uncoded=ids)
        table = replace(table, places=stored["row"].to_numpy())
        return cls._of(table, ids, [decision], stored[_scores(bool(spec.get("leads")))], [*others])

    @classmethod
    def _of(
        cls,
        table: Table,
        ids: Sequence[str],
        decision: Sequence[str],
        scores: pl.DataFrame,
        others: Sequence[str],
    ) -> Self:
        def added(values: pl.Series) -> dict[str, Column]:
            name = free_heading(values.name, table.columns)
            stored = values.cast(pl.Int8) if values.dtype == pl.Boolean else values
            chunks = [stored[span.start : span.stop] for span in table.spans]
            return {name: Column(name, values.dtype, chunks)}

        columns = {name: table.columns[name] for name in (*ids, *decision)}
        if not ids:
            columns = added(pl.Series("row", table.positions(np.arange(table.rows)))) | columns
        headings = {}
        for values in scores:
            columns |= added(values)
            headings[values.name] = [*columns][-1]
        columns |= {name: table.columns[name] for name in others}
        return cls(replace(table, columns=columns), Ids(table, ids), headings)

    def select(self, query: Query) -> Longs:
        """The rows that pass every filter, in order. Equal ones keep the input's order."""
        if (rows := self._last.get(query)) is not None:
            return rows
        is_kept = np.ones(self.table.rows, bool)
        for own in query.filters:
            is_kept &= self.passing(own)
        rows = np.flatnonzero(is_kept)
        if query.sort:
            column = self._column(query.sort)
            keys = column.take(rows).alias("key")
            if column.labels is not None:
                keys = column.labels.rank("dense").gather(keys).alias("key")
            frame = pl.DataFrame([keys, pl.Series("row", rows)])
            order = {"descending": query.descending, "nulls_last": True, "maintain_order": True}
            rows = frame.sort("key", **order)["row"].to_numpy()
        self._last.clear()
        self._last[query] = rows
        return rows

    def passing(self, own: Filter) -> Array:
        column = self._column(own.column)
        test = _test(column, own)
        passed = (test(chunk.cast(column.physical_type)) for chunk in column.chunks)
        return np.concatenate([some.fill_null(own.test == "is not").to_numpy() for some in passed])

    def _column(self, name: str) -> Column:
        if name not in self.table.columns:
            raise SpecError(f"There is no column {name!r}. {suggestion(name, self.table.columns)}")
        return self.table.columns[name]

    def named(self, rows: Longs) -> list[str]:
        """Their ids, as `explain` takes them."""
        ascending, which = np.unique(rows, return_inverse=True)
        return as_text(self.ids.at(ascending)).gather(which).to_list()

    def at(self, rows: Longs, most: int | None = None) -> pl.DataFrame:
        """With the first `most` columns."""
        ascending, which = np.unique(rows, return_inverse=True)
        columns = list(self.table.columns.items())[:most]
        return pl.DataFrame({name: own.values_at(ascending) for name, own in columns})[which]

    def batches(self, rows: Longs) -> Iterator[tuple[slice, pl.DataFrame]]:
        size = max(1, _DOWNLOADED_AT_ONCE // len(self.table.columns))
        for span in tuning.spans(len(rows), size) or [range(0)]:
            yield (part := slice(span.start, span.stop)), self.at(rows[part])


def free_heading(name: str, taken: Container[str]) -> str:
    """For a column of the audit's own, which gives way to the input's."""
    while name in taken:
        name = f"audit_{name}"
    return name


def _scores(has_leads: bool) -> list[str]:
    return ["consistency", "flagged", *(["expected", "lead"] if has_leads else [])]


def _test(column: Column, own: Filter) -> Callable[[pl.Series], pl.Series]:
    """Of some physical values."""
    test, value = own.test, own.value.strip()
    if test not in TESTS:
        raise SpecError(f"There is no test {test!r}. {suggestion(test, TESTS)}")
    if test == "is missing":
        return pl.Series.is_null
    if not value:
        raise SpecError(f'Give a value for {own.column!r}, or choose "is missing".')
    if test != "contains" and column.dtype == pl.Datetime and _DATE.fullmatch(value):
        _number(column, own)  # which refuses a date that does not exist
        day = dt.date.fromisoformat(value)
        return lambda values: _COMPARISONS[test](column.logical(values).dt.date(), day)
    if test == "contains" and column.dtype == pl.Boolean:
        test = "is"
    if test != "contains" and (is_quantity(column.dtype) or column.dtype == pl.Boolean):
        number = _number(column, own)
        return lambda values: _COMPARISONS[test](values, number)
    if test not in ("is", "is not", "contains"):
        raise SpecError(
            f"{own.column!r} holds text, which has no order. Use is, is not or contains."
        )

    def of_texts(values: pl.Series) -> Any:
        texts, sought = as_text(values).str.to_lowercase(), value.lower()
        if test == "contains":
            return texts.str.contains(sought, literal=True)
        return _COMPARISONS[test](texts, sought)

    if column.labels is not None:
        return of_texts(column.labels).gather  # type: ignore[no-any-return]
    return lambda values: of_texts(column.logical(values))


def _number(column: Column, own: Filter) -> pl.Series:
    """A physical value that compares with the column's as the one that was typed does."""
    value = own.value.strip()
    if column.dtype == pl.Boolean:
        if value.lower() not in TRUTH_WORDS:
            raise SpecError(f"{own.column!r} is yes or no, and never {value!r}.")
        return pl.Series([int(TRUTH_WORDS[value.lower()])], dtype=pl.Int8)
    number = physical(column, value, "The filter")
    if column.physical_type.is_float():
        return pl.Series([float(number)])
    low, high = column.extent or (0, 0)
    whole = math.ceil(number) if own.test == "at least" else math.floor(number)
    if whole != number and own.test in ("is", "is not"):
        whole = low - 1  # which no value equals
    return pl.Series([int(min(max(whole, low - 1), high + 1))], dtype=pl.Int128)

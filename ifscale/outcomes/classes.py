"""A decision among several classes, which have no order."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from ifscale.errors import DataError, SpecError
from ifscale.metrics.scores import Scores, Searched, score_agreement
from ifscale.outcomes.base import OUTCOMES, VERDICTS, Advice, Expected, Outcome, strata
from ifscale.phrases import listed, quoted
from ifscale.runtime.arrays import Array, Doubles, Longs
from ifscale.spec import limits
from ifscale.spec.model import Decision
from ifscale.table import literals
from ifscale.table.columns import Column
from ifscale.table.groups import Grouping

MOST_LISTED = 12


@dataclass(frozen=True)
class ClassOutcome(Outcome):
    """Its values are the numbers of the classes. The first has no summand: it is all the rest."""

    name = "classes"
    usual_width = 4
    row_types: ClassVar[Mapping[str, Any]] = {"decision_class": pl.String}
    neighbour_types: ClassVar[Mapping[str, Any]] = {"neighbour_class": pl.String}

    sizes: Sequence[int] = ()  # of the classes

    @classmethod
    def read(cls, column: Column, decision: Decision, advice: Advice, known: Self | None) -> Self:
        if (count := len(column.levels.counts)) > limits.CLASSES:
            raise DataError(
                f"The decision {column.name!r} has {count:,} classes, and the limit is "
                f"{limits.CLASSES}. {advice.too_many}"
            )
        labels = known.labels if known else literals.as_text(column.levels.values).to_list()
        number_of_level = np.arange(count, dtype=np.uint8)
        if known:
            number_of_level[:] = len(labels)
            for number, label in enumerate(labels):
                with suppress(SpecError):  # it is not even of the column's type
                    (place,) = literals.find_levels(column, [str(label)], "class")
                    number_of_level[[] if place is None else place] = number
        if (is_new := number_of_level == len(labels)).any():
            raise DataError(
                f"The decision {column.name!r} has {commonest(column, is_new)}, which the "
                f"population lacks. Use its classes: {quoted(labels)}."
            )
        sizes = np.zeros(len(labels), np.int64)
        sizes[number_of_level] = column.levels.counts
        return cls(by_level(column, number_of_level), labels, sizes=sizes.tolist())

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty(0, np.uint8))

    @property
    def width(self) -> int:
        return max(1, len(self.labels) - 1)

    def summands(self, rows: slice) -> Sequence[Array]:
        return [self.values[rows] == number for number in range(1, self.width + 1)]

    def score(self, searched: Searched, delta: float, *, detailed: bool) -> Scores:
        own = self.values.take(searched.rows)
        detailed = detailed or self.grouping() is not None
        return score_agreement(searched, own, self.width, delta, detailed=detailed)

    def grouping(self) -> Grouping | None:
        return Grouping("", list(self.labels), self.values, self.sizes)

    def counts(self, block_of_row: Array | None, blocks: int) -> Array:
        members = (self.values == number for number in range(len(self.labels)))
        if block_of_row is None:
            counts: list[object] = list(map(np.count_nonzero, members))
        else:
            counts = [np.bincount(block_of_row[own], minlength=blocks) for own in members]
        return np.array(counts, np.int64).reshape(len(self.labels), blocks)

    def chance_among(self, counts: Array, block_of_row: Array) -> Doubles:
        return np.asarray((counts / counts.sum(axis=0))[self.values.view(np.uint8), block_of_row])

    @property
    def modelled(self) -> Sequence[int]:
        """Each class is set against the rest. Of two, one says it all."""
        return range(len(self.labels)) if len(self.labels) > 2 else [1]

    def target(self, number: int) -> Array:
        return np.asarray(self.values == number)

    def expected(self, predictions: Sequence[Doubles], misses: None, below: float) -> Expected:
        by_class = np.array(predictions if predictions[1:] else [1 - predictions[0], *predictions])
        by_class /= by_class.sum(axis=0)
        doubt = by_class.sum(axis=0, where=by_class < below)
        chances = by_class[self.values.astype(np.intp), np.arange(len(self.values))]
        return Expected(chances, None, strata(by_class.argmax(axis=0) % VERDICTS, doubt / below))

    def contrasts(self, rows: Longs, theirs: Array) -> Iterator[tuple[Longs, Array]]:
        for own in np.unique(self.values[rows]):
            yield np.flatnonzero(self.values[rows] == own), theirs != own

    def compared(self) -> Iterator[tuple[Outcome, str | None]]:
        for number, label in enumerate(self.labels):
            yield OUTCOMES["binary"](self.values == number), label

    def summary(self) -> dict[str, Any]:
        return {"classes": list(map(str, self.labels))}

    def decided(self, row: int) -> dict[str, Any]:
        return {"positive": None, "decision": self.labels[int(self.values[row])] or ""}

    def row_columns(self, rows: Longs, scores: Scores | None) -> dict[str, Any]:
        labels = pl.Series(self.labels, dtype=pl.String)
        return {"decision_class": labels.gather(self.values.take(rows))}

    def neighbour_columns(self, rows: Longs, scores: Scores) -> dict[str, Any]:
        numbers = zip(scores.detail.argmax(axis=1).tolist(), scores.neighbours, strict=True)
        labels = [self.labels[number] if found else None for number, found in numbers]
        return {"neighbour_rate": scores.detail.max(axis=1), "neighbour_class": labels}

    def ties(self, rows: Longs, tied: Array, sums: Array) -> dict[str, Array]:
        by_class = np.column_stack([tied - sums.sum(axis=1), sums])
        return {"alike": by_class[np.arange(len(rows)), self.values[rows].astype(np.intp)]}


def by_level(column: Column, values: Array) -> Array:
    translate = column.levels.translator(values)
    return np.concatenate([translate(chunk) for chunk in range(len(column.chunks))])


def commonest(column: Column, chosen: Array | None = None) -> str:
    """The commonest values with their counts."""
    levels = column.levels
    places = np.arange(len(levels.counts)) if chosen is None else np.flatnonzero(chosen)
    top = places[np.argsort(-levels.counts[places], kind="stable")[:MOST_LISTED]]
    labels = literals.as_text(levels.values.gather(top))
    shown = [f"{label!r} ({n:,})" for label, n in zip(labels, levels.counts[top], strict=True)]
    more = len(places) - len(top)
    return listed(shown, MOST_LISTED) + (f" and {more:,} more" if more else "")

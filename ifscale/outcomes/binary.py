"""A decision that is positive or negative."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from ifscale.errors import DataError, SpecError
from ifscale.metrics.scores import Scores
from ifscale.outcomes.base import Advice, Outcome, read_decision
from ifscale.outcomes.classes import MOST_LISTED, ClassOutcome, by_level, commonest
from ifscale.phrases import counted, quoted
from ifscale.runtime.arrays import Array, Longs
from ifscale.spec import limits
from ifscale.spec.model import Decision
from ifscale.spec.values import Scalar
from ifscale.table import literals
from ifscale.table.columns import Column

_USUAL_PAIRS = ({"0", "1"}, {"-1", "1"}, {"false", "true", "f", "t"}, {"no", "yes", "n", "y"})
_USUAL_POSITIVES = {"1", "true", "t", "yes", "y"}
_AS_KNOWN = Advice("Use the population's values.", "Use the population's values.", score="")

Sides = tuple[Array, Sequence[str | None]]


@dataclass(frozen=True)
class BinaryOutcome(ClassOutcome):
    """Two classes, of which the second is the positive. A side that no row has lacks a label."""

    name = "binary"
    usual_width = 1
    row_types: ClassVar[Mapping[str, Any]] = {"positive": pl.Boolean}
    neighbour_types: ClassVar[Mapping[str, Any]] = {"neighbour_rate": pl.Float64}

    labels: Sequence[str | None] = (None, None)

    @classmethod
    def read(cls, column: Column, decision: Decision, advice: Advice, known: Self | None) -> Self:
        if known is None:
            return cls(*_sides(column, decision, advice))
        values, labels = _sides(column, _with_both_sides(decision, *known.labels), _AS_KNOWN)
        return cls(values, [a or b for a, b in zip(known.labels, labels, strict=True)])

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty(0, bool))

    def of_piece(self, column: Column, decision: Decision) -> Self:
        return replace(self, values=read_decision(column, decision).values)

    def spellings(self) -> list[str]:
        return " or ".join(super().spellings()).split(" or ")

    def sides(self) -> Sequence[Array]:
        return self.values, ~self.values

    def positive_at(self, rows: Longs) -> Array:
        return self.values.take(rows)

    def grouping(self) -> None:
        return None

    def target(self, number: int) -> Array:
        return self.values

    def compared(self) -> Iterator[tuple[Outcome, str | None]]:
        yield self, None

    def summary(self) -> dict[str, Any]:
        return {"positive": self.labels[1], "negative": self.labels[0]}

    def decided(self, row: int) -> dict[str, Any]:
        return super().decided(row) | {"positive": bool(self.values[row])}

    def row_columns(self, rows: Longs, scores: Scores | None) -> dict[str, Any]:
        return {"positive": self.positive_at(rows)}

    def neighbour_columns(self, rows: Longs, scores: Scores) -> dict[str, Any]:
        return {"neighbour_rate": scores.detail[:, 1]}

    def ties(self, rows: Longs, tied: Array, sums: Array) -> dict[str, Array]:
        return super().ties(rows, tied, sums) | {"positive": sums[:, 0]}


def _with_both_sides(rule: Decision, negative: str | None, positive: str | None) -> Decision:
    """So that a new value is never taken for the other side."""
    if rule.positive and not rule.negative and negative is not None:
        return replace(rule, negative=(negative,))
    if rule.negative and not rule.positive and positive is not None:
        return replace(rule, positive=(positive,))
    return rule


def _sides(column: Column, decision: Decision, advice: Advice) -> Sides:
    if decision.threshold is not None:
        return _by_threshold(column, decision.threshold, advice)
    named = decision.positive or decision.negative
    is_positive = (
        _named_positives(column, decision, advice) if named else _usual_positives(column, advice)
    )
    labels = literals.as_text(column.levels.values)
    sides = [" or ".join(labels.filter(side)) or None for side in (~is_positive, is_positive)]
    return by_level(column, is_positive), sides


def _by_threshold(column: Column, threshold: float, advice: Advice) -> Sides:
    if not column.dtype.is_numeric():
        raise SpecError(
            f"A threshold needs a numeric score, but {column.name!r} holds {column.dtype}. "
            f"{advice.no_score}"
        )
    edge = literals.physical(column, threshold, "threshold")
    assert column.extent
    low, high = column.extent
    if low < edge <= high:
        kind = column.physical_type
        cut = pl.Series([float(edge) if kind.is_float() else math.ceil(edge)], dtype=kind)
        positive = np.concatenate([(chunk.cast(kind) >= cut).to_numpy() for chunk in column.chunks])
    else:
        positive = np.full(column.rows, edge <= low)
    return positive, (f"below {threshold}", f"at least {threshold}")


def _usual_positives(column: Column, advice: Advice) -> Array:
    values = column.levels.values
    if len(values) <= MOST_LISTED:
        if column.dtype.is_numeric():
            words = [str(int(v)) if v in (-1, 0, 1) else str(v) for v in values]
        else:
            words = [word.strip().lower() for word in literals.as_text(values)]
        if any(set(words) <= pair for pair in _USUAL_PAIRS):
            return np.array([word in _USUAL_POSITIVES for word in words])
    start = (
        f"The decision {column.name!r} has {counted(len(values), 'value')}: {commonest(column)}."
    )
    if len(values) <= 2:
        raise SpecError(f"{start} {advice.two_values}")
    if len(values) > limits.CLASSES and column.dtype.is_numeric() and advice.score:
        raise DataError(f"{start} {advice.score}")
    score = f" {advice.score}" if column.dtype.is_numeric() else ""
    raise DataError(f"{start} {advice.more_values}{score}")


def _named_positives(column: Column, decision: Decision, advice: Advice) -> Array:
    def chosen(values: tuple[Scalar, ...], key: str) -> Array:
        places = [p for p in literals.find_levels(column, values, key) if p is not None]
        return np.isin(np.arange(len(column.levels.counts)), places)

    positive, negative = (
        chosen(decision.positive, "positive"),
        chosen(decision.negative, "negative"),
    )
    if (positive & negative).any():
        both = commonest(column, positive & negative)
        raise SpecError(f"In {column.name!r}, {both} cannot be both positive and negative.")
    unnamed = ~(positive | negative)
    if not unnamed.any():
        return positive
    if len(unnamed) > 2 or (decision.positive and decision.negative):
        raise DataError(
            f"The decision {column.name!r} has the values {commonest(column)}. Neither positive "
            f"nor negative: {commonest(column, unnamed)}. {advice.more_values}"
        )
    if unnamed.sum() == 2:
        raise SpecError(
            f"The decision {column.name!r} is never "
            f"{quoted(decision.positive or decision.negative)}. It has {commonest(column)}."
        )
    return positive if decision.positive else ~negative

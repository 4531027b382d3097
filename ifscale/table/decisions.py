"""Reads a decision column as positive or negative."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from ifscale.errors import DataError, SpecError
from ifscale.phrases import counted, listed, quoted
from ifscale.runtime.arrays import Array
from ifscale.spec.model import Decision
from ifscale.spec.values import Scalar
from ifscale.table import literals
from ifscale.table.columns import Column

_USUAL_PAIRS = ({"0", "1"}, {"-1", "1"}, {"false", "true"}, {"no", "yes"})
_USUAL_POSITIVES = {"1", "true", "yes"}
_MOST_LISTED = 12


@dataclass(frozen=True)
class Outcomes:
    positive: Array  # a boolean for each row
    # The column's own words for the two outcomes; None for one that no row has.
    positive_label: str | None
    negative_label: str | None


@dataclass(frozen=True)
class Advice:
    """How the caller can mend a column that is no decision as it stands."""

    two_values: str = "Say which is positive with --positive."
    more_values: str = (
        "Name them all with --positive and --negative, or leave a class out with --where."
    )
    score: str = "If it is a score, give --threshold."
    no_score: str = "Name its values with --positive instead."


_FLAGS = Advice()


def read_decision(column: Column, decision: Decision, advice: Advice = _FLAGS) -> Outcomes:
    if column.missing:
        raise DataError(
            f"The decision {column.name!r} is missing in {counted(column.missing, 'row')}. "
            "Give --drop-undecided to leave them out."
        )
    if decision.threshold is not None:
        return _by_threshold(column, decision.threshold, advice)
    named = decision.positive or decision.negative
    is_positive = (
        _named_positives(column, decision, advice) if named else _usual_positives(column, advice)
    )
    translate, labels = (
        column.levels.translator(is_positive),
        literals.as_text(column.levels.values),
    )
    return Outcomes(
        np.concatenate([translate(chunk) for chunk in range(len(column.chunks))]),
        " or ".join(labels.filter(is_positive)) or None,
        " or ".join(labels.filter(~is_positive)) or None,
    )


def _by_threshold(column: Column, threshold: float, advice: Advice) -> Outcomes:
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
    return Outcomes(positive, f"at least {threshold}", f"below {threshold}")


def _describe(column: Column, chosen: Array | None = None) -> str:
    """The commonest values with their counts."""
    levels = column.levels
    places = np.arange(len(levels.counts)) if chosen is None else np.flatnonzero(chosen)
    top = places[np.argsort(-levels.counts[places], kind="stable")[:_MOST_LISTED]]
    labels = literals.as_text(levels.values.gather(top))
    shown = [f"{label!r} ({n:,})" for label, n in zip(labels, levels.counts[top], strict=True)]
    more = len(places) - len(top)
    return listed(shown, _MOST_LISTED) + (f" and {more:,} more" if more else "")


def _usual_positives(column: Column, advice: Advice) -> Array:
    values = column.levels.values
    if len(values) <= _MOST_LISTED:
        if column.dtype.is_numeric():
            words = [str(int(v)) if v in (-1, 0, 1) else str(v) for v in values]
        else:
            words = [word.strip().lower() for word in literals.as_text(values)]
        if any(set(words) <= pair for pair in _USUAL_PAIRS):
            return np.array([word in _USUAL_POSITIVES for word in words])
    start = (
        f"The decision {column.name!r} has {counted(len(values), 'value')}: {_describe(column)}."
    )
    if len(values) <= 2:
        raise SpecError(f"{start} {advice.two_values}")
    score = f" {advice.score}" * column.dtype.is_numeric()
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
        both = _describe(column, positive & negative)
        raise SpecError(f"In {column.name!r}, {both} cannot be both positive and negative.")
    unnamed = ~(positive | negative)
    if not unnamed.any():
        return positive
    if len(unnamed) > 2 or (decision.positive and decision.negative):
        raise DataError(
            f"The decision {column.name!r} has the values {_describe(column)}. Neither positive "
            f"nor negative: {_describe(column, unnamed)}. {advice.more_values}"
        )
    if unnamed.sum() == 2:
        raise SpecError(
            f"The decision {column.name!r} is never "
            f"{quoted(decision.positive or decision.negative)}. It has {_describe(column)}."
        )
    return positive if decision.positive else ~negative

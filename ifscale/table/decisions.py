"""Reads a decision column as positive or negative, as classes, or as amounts."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ifscale.errors import DataError, SpecError
from ifscale.phrases import counted, listed, quoted
from ifscale.runtime.arrays import Array
from ifscale.spec import limits
from ifscale.spec.model import Decision, Spec
from ifscale.spec.values import Scalar
from ifscale.table import literals
from ifscale.table.columns import Column
from ifscale.table.outcomes import Amounts, Outcomes, binary
from ifscale.table.weights import numbers_in

_USUAL_PAIRS = ({"0", "1"}, {"-1", "1"}, {"false", "true"}, {"no", "yes"})
_USUAL_POSITIVES = {"1", "true", "yes"}
_MOST_LISTED = 12
_FINEST_WITHIN = 2.0**-40  # of the range, which is kept in 2^60 steps


@dataclass(frozen=True)
class Advice:
    """How the caller can mend a column that is no decision as it stands."""

    two_values: str = "Say which is positive with --positive."
    more_values: str = (
        "Audit them as they are with --decision-type classes. For two sides, name them all with "
        "--positive and --negative, or leave a class out with --where."
    )
    score: str = "If it is a score, give --threshold. For a price, give --decision-type amount."
    too_many: str = "Merge classes, or for numbers give --decision-type amount."
    no_score: str = "Name its values with --positive instead."


_FLAGS = Advice()
_AS_KNOWN = Advice("Use the population's values.", "Use the population's values.", score="")


def read_decision(
    column: Column, decision: Decision, advice: Advice = _FLAGS, known: Outcomes | None = None
) -> Outcomes:
    """Other rows' `known` outcomes fix the classes and the scale."""
    if column.missing:
        raise DataError(
            f"The decision {column.name!r} is missing in {counted(column.missing, 'row')}. "
            "Give --drop-undecided to leave them out."
        )
    if decision.decision_type == "amount":
        return _amounts(column, decision.within, known.amounts if known else None)
    if decision.decision_type == "classes":
        return _classes(column, advice, known)
    if known is None:
        return _sides(column, decision, advice)
    own = _sides(column, _with_both_sides(decision, *known.labels), _AS_KNOWN)
    return binary(own.values, [a or b for a, b in zip(known.labels, own.labels, strict=True)])


def with_scales(spec: Spec, outcomes: Sequence[Outcomes]) -> Spec:
    """With the `within` that each amount came to have."""
    decisions = (
        replace(decision, within=one.amounts.within or None) if one.amounts else decision
        for decision, one in zip(spec.decisions, outcomes, strict=True)
    )
    return replace(spec, decisions=tuple(decisions))


def _amounts(column: Column, within: float | str | None, known: Amounts | None) -> Outcomes:
    values = numbers_in(column)
    low, high = float(values.min()), float(values.max())
    if max(-low, high) > limits.POSITION:
        rows = column.infinite or int(np.count_nonzero(np.abs(values) > limits.POSITION))
        raise DataError(
            f"The amount {column.name!r} is {'infinite' if column.infinite else 'beyond 1e100'} in "
            f"{counted(rows, 'row')}. Correct it, or leave them out with --where."
        )
    scale = known or Amounts(low, high, within or 0, (low, high))
    if isinstance(within, float) and within < _FINEST_WITHIN * (scale.high - scale.low):
        raise DataError(
            f"The amount {column.name!r} runs from {low:g} to {high:g}, over a trillion times "
            f"within ({within:g}). Leave out its outliers with --where, or raise --within."
        )
    ends = min(low, scale.ends[0]), max(high, scale.ends[1])
    return Outcomes("amount", values, (), scale._replace(ends=ends))


def _classes(column: Column, advice: Advice, known: Outcomes | None) -> Outcomes:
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
            f"The decision {column.name!r} has {_describe(column, is_new)}, which the population "
            f"lacks. Use its classes: {quoted(labels)}."
        )
    sizes = np.zeros(len(labels), np.int64)
    sizes[number_of_level] = column.levels.counts
    return Outcomes("classes", _by_level(column, number_of_level), labels, sizes=sizes.tolist())


def _by_level(column: Column, values: Array) -> Array:
    translate = column.levels.translator(values)
    return np.concatenate([translate(chunk) for chunk in range(len(column.chunks))])


def _with_both_sides(rule: Decision, negative: str | None, positive: str | None) -> Decision:
    """So that a new value is never taken for the other side."""
    if rule.positive and not rule.negative and negative is not None:
        return replace(rule, negative=(negative,))
    if rule.negative and not rule.positive and positive is not None:
        return replace(rule, positive=(positive,))
    return rule


def _sides(column: Column, decision: Decision, advice: Advice) -> Outcomes:
    if decision.threshold is not None:
        return _by_threshold(column, decision.threshold, advice)
    named = decision.positive or decision.negative
    is_positive = (
        _named_positives(column, decision, advice) if named else _usual_positives(column, advice)
    )
    labels = literals.as_text(column.levels.values)
    sides = [" or ".join(labels.filter(side)) or None for side in (~is_positive, is_positive)]
    return binary(_by_level(column, is_positive), sides)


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
    return binary(positive, (f"below {threshold}", f"at least {threshold}"))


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
    if len(values) > limits.CLASSES and column.dtype.is_numeric() and advice.score:
        raise DataError(f"{start} {advice.score}")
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

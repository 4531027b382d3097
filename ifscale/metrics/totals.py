"""A mergeable reducer from rows' scores to the metrics of each group.

Sums are kept in fixed point. Integers add up alike in any order, so no chunk size, thread count
or row order can change a single digit.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple, Self

import numpy as np

from ifscale.metrics.formulas import FORMULAS, Formula, Sums
from ifscale.metrics.leads import EXPLAINED_FROM
from ifscale.metrics.scores import DELTAS, Scores, is_flagged
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array, Codes, Doubles, Longs, frozen, int64
from ifscale.runtime.jit import inlined, kernel
from ifscale.table.groups import Members
from ifscale.table.weights import WHOLE, product

# The columns, in the order of `Sums`. The details of the scores come last.
_ROWS, _SCORED, _SHORT, _POSITIVE, _FLAGGED, _FLAGGED_POSITIVE, _FEWEST, _MOST = range(8)
_EXPLAINED, _CONSISTENCY, _UNFLAGGED, _LOWEST, _HIGHEST, _FLAG_CHANCE, _BY_CHANCE = range(8, 15)
_DETAILS = 15


class Tallied(NamedTuple):
    """What some rows bring to the totals, beside their scores. An empty array brings nothing."""

    positive: Array
    by_chance: Doubles
    expected: Doubles
    details: Doubles  # [row, column], from -1 to 1

    def without_details(self) -> Self:
        return self._replace(details=frozen(self.details[:, :0]))


@dataclass(frozen=True)
class Totals:
    # [counted and then, with row weights, weighed; group; column; upper or lower 30 bits]
    sums: Longs

    @classmethod
    def of(
        cls,
        scores: Scores,
        tallied: Tallied,
        k: int,
        delta: float,
        members: Sequence[Members],
        weights: Doubles | None = None,
    ) -> Self:
        def added(some: Members, own: Doubles | None) -> Longs:
            sums = np.zeros((some.groups, _DETAILS + max(2, tallied.details.shape[1]), 2), np.int64)
            own = frozen(np.empty(0) if own is None else own)
            _add_up(scores, tallied, frozen(some.group_of_row), own, k, delta, sums)
            return sums

        layers = [None] if weights is None else [None, weights]
        sums = [np.vstack([added(one, product(one.shares, w)) for one in members]) for w in layers]
        return cls(np.array(sums))

    def merge(self, other: Self) -> Self:
        return type(self)(self.sums + other.sums)

    def pooled(self) -> Self:
        """All the groups as one."""
        return type(self)(self.sums.sum(axis=1, keepdims=True))

    def _exact(self, layer: int, group: int) -> list[Fraction]:
        halves = self.sums[layer, group].tolist()
        return [Fraction((upper << 30) + lower, WHOLE) for upper, lower in halves]

    def of_group(self, group: int, penalty: float) -> "Layers":
        first, last = (self._exact(layer, group)[: _DETAILS + 2] for layer in (0, -1))
        return Layers(*(Sums._make([*one, Fraction(penalty)]) for one in (first, last)))

    def mean_details(self, group: int) -> list[float] | None:
        sums = self._exact(-1, group)
        return [float(one / sums[_SCORED]) for one in sums[_DETAILS:]] if sums[_SCORED] else None

    def finish(
        self, penalty: float, group: int = 0, rows: int | Fraction | None = None
    ) -> dict[str, Any]:
        """A group's metrics. If its rows were a sample, counts are scaled to all its `rows`."""
        counted, weighed = layers = self.of_group(group, penalty)
        rows = rows or counted.rows
        scale = rows / (counted.rows or Fraction(1))

        def value(name: str, formula: Formula) -> float | None:
            sums = layers.for_(formula)
            if formula.among:
                return _ratio(formula.amount(sums), formula.among(sums))
            total = formula.amount(sums) * scale
            return float(total) if formula.weighs_total or name == "licc_expected" else round(total)

        metrics: dict[str, Any] = {name: value(name, one) for name, one in FORMULAS.items()}
        bounds = [_ratio(one, weighed.scored) for one in (weighed.lowest, weighed.highest)]
        flags = counted.surely_flagged, counted.possibly_flagged
        metrics |= {
            "unscored": round(rows) - metrics["scored"],  # so that the two round to the whole
            "consistency_bounds": bounds if weighed.scored else None,
            "licc_bounds": [round(one * scale) for one in flags],
        }
        return {"rows": round(rows)} | (metrics if counted.rows else dict.fromkeys(metrics))

    def distribution(self, scale: float = 1) -> dict[str, Any]:
        """For totals whose groups are the bands of the grid: the metrics at each threshold."""
        steps = range(len(DELTAS))
        counted, weighed = zip(*(self.of_group(step, 0) for step in steps), strict=True)
        counts, scored = [int(one.scored) for one in counted], [one.scored for one in weighed]
        sums = [one.consistency for one in weighed]
        return {
            "deltas": DELTAS,
            "counts": [round(count * scale) for count in counts],
            "licc": [round(sum(counts[:step]) * scale) for step in steps],
            "pcs": [_ratio(sum(scored[step:]), sum(scored)) for step in steps],
            "bcc": [_ratio(sum(sums[step:]), sum(scored)) for step in steps],
        }


class Layers(NamedTuple):
    counted: Sums
    weighed: Sums  # the same, without row weights

    def for_(self, formula: Formula) -> Sums:
        return self.weighed if formula.is_weighted else self.counted


def _ratio(part: Fraction | int, whole: Fraction | int) -> float | None:
    return float(part / whole) if whole else None


def sums_by_row(scores: Scores, tallied: Tallied, k: int, delta: float) -> Doubles:
    """[field of `Sums`, row]: what each row adds, as the totals of groups of one row."""
    pieces = []
    for span in tuning.spans(len(scores.radius), 1 << 16):
        part, alone = slice(span.start, span.stop), np.arange(len(span), dtype=np.uint16)
        some = (
            Scores._make(one[part] for one in scores),
            Tallied._make(one[part] for one in tallied),
        )
        pieces.append(Totals.of(*some, k, delta, [Members(alone, len(span))]).sums[0])
    sums = np.concatenate(pieces)[:, : _DETAILS + 2].T
    return np.asarray(sums[0] / 2**30 + sums[1] / 2**60)


@inlined
def _add(sums: Longs, column: int, value: float) -> None:
    fixed = np.int64(value * 2.0**60)
    sums[column, 0] += fixed >> 30
    sums[column, 1] += fixed & (2**30 - 1)


@inlined
def _count(sums: Longs, column: int, holds: Any, weight: int) -> None:
    """`weight` is in fixed point."""
    sums[column, 0] += holds * (weight >> 30)
    if weight & (2**30 - 1):
        sums[column, 1] += holds * (weight & (2**30 - 1))


@kernel
def _add_up(
    scores: Scores,
    tallied: Tallied,
    group_of_row: Codes,
    weights: Doubles,
    k: int,
    delta: float,
    by_group: Longs,
) -> None:
    for i in range(len(group_of_row)):
        sums, weight = by_group[group_of_row[i]], weights[i] if len(weights) else 1.0
        fixed = int64(weight * 2.0**60)
        _count(sums, _ROWS, True, fixed)
        if not scores.neighbours[i]:
            continue
        flagged = is_flagged(scores.consistency[i], delta)
        _count(sums, _SCORED, True, fixed)
        _count(sums, _SHORT, scores.neighbours[i] < k, fixed)
        _count(sums, _FLAGGED, flagged, fixed)
        if len(tallied.positive):
            _count(sums, _POSITIVE, tallied.positive[i], fixed)
            _count(sums, _FLAGGED_POSITIVE, flagged & tallied.positive[i], fixed)
        if len(tallied.expected):
            _count(sums, _EXPLAINED, flagged & (tallied.expected[i] >= EXPLAINED_FROM), fixed)
        _count(sums, _FEWEST, is_flagged(scores.highest[i], delta), fixed)
        _count(sums, _MOST, is_flagged(scores.lowest[i], delta), fixed)
        _add(sums, _CONSISTENCY, weight * scores.consistency[i])
        _add(sums, _UNFLAGGED, weight * scores.consistency[i] * (not flagged))
        _add(sums, _LOWEST, weight * scores.lowest[i])
        _add(sums, _HIGHEST, weight * scores.highest[i])
        _add(sums, _FLAG_CHANCE, weight * scores.flag_chance[i])
        _add(sums, _BY_CHANCE, weight * tallied.by_chance[i])
        for column in range(tallied.details.shape[1]):
            _add(sums, _DETAILS + column, weight * tallied.details[i, column])

"""A mergeable reducer from rows' scores to the metrics of each group.

Sums are kept in fixed point. Integers add up alike in any order, so no chunk size, thread count
or row order can change a single digit.
"""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

import numpy as np

from ifscale.metrics.formulas import FORMULAS, Sums
from ifscale.metrics.leads import EXPLAINED_FROM
from ifscale.metrics.scores import DELTAS, Scores, is_flagged
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array, Codes, Doubles, Longs, frozen
from ifscale.runtime.jit import inlined, kernel

# The columns, in the order of `Sums`.
_ROWS, _SCORED, _SHORT, _POSITIVE, _FLAGGED, _FLAGGED_POSITIVE, _FEWEST, _MOST = range(8)
_EXPLAINED = 8
# Each sum takes two columns, for its upper and lower 30 bits.
_CONSISTENCY, _UNFLAGGED, _LOWEST, _HIGHEST, _FLAG_CHANCE, _BY_CHANCE = range(9, 21, 2)
_COLUMNS = 21
_NO_LEADS = np.empty(0)


@dataclass(frozen=True)
class Totals:
    sums: Longs  # [group, column]

    @classmethod
    def of(
        cls,
        scores: Scores,
        positive: Array,
        by_chance: Doubles,
        k: int,
        delta: float,
        group_of_row: Codes,
        groups: int,
        expected: Doubles = _NO_LEADS,
    ) -> Self:
        sums = np.zeros((groups, _COLUMNS), np.int64)
        by_row = frozen(positive), frozen(by_chance), frozen(expected), frozen(group_of_row)
        _add_up(scores, *by_row, k, delta, sums)
        return cls(sums)

    def merge(self, other: Self) -> Self:
        return type(self)(self.sums + other.sums)

    def pooled(self) -> Self:
        """All the groups as one."""
        return type(self)(self.sums.sum(axis=0, keepdims=True))

    def of_group(self, group: int, penalty: float) -> Sums:
        sums: list[int] = self.sums[group].tolist()
        halves = zip(sums[_CONSISTENCY::2], sums[_CONSISTENCY + 1 :: 2], strict=True)
        fractions = [Fraction((upper << 30) + lower, 1 << 60) for upper, lower in halves]
        return Sums._make([*sums[:_CONSISTENCY], *fractions, Fraction(penalty)])

    def finish(self, penalty: float, group: int = 0, rows: int | None = None) -> dict[str, Any]:
        """A group's metrics. If its rows were a sample, counts are scaled to all its `rows`."""
        sums = self.of_group(group, penalty)
        rows = rows or sums.rows
        scale = Fraction(rows, sums.rows or 1)

        def value(amount: Fraction | int, among: int | None = None) -> float | None:
            if among is None:
                return round(amount * scale) if isinstance(amount, int) else float(amount * scale)
            return float(Fraction(amount) / among) if among else None

        metrics: dict[str, Any] = {
            name: value(formula.amount(sums), formula.among(sums) if formula.among else None)
            for name, formula in FORMULAS.items()
        }
        bounds = [value(sums.lowest, sums.scored), value(sums.highest, sums.scored)]
        metrics |= {
            "unscored": rows - metrics["scored"],  # so that the two round to the whole
            "consistency_bounds": bounds if sums.scored else None,
            "licc_bounds": [value(sums.surely_flagged), value(sums.possibly_flagged)],
        }
        return {"rows": rows} | (metrics if sums.rows else dict.fromkeys(metrics))

    def distribution(self, scale: float = 1) -> dict[str, Any]:
        """For totals whose groups are the bands of the grid: the metrics at each threshold."""
        counts = self.sums[:, _SCORED].tolist()
        sums = [(high << 30) + low for high, low in self.sums[:, _CONSISTENCY:_UNFLAGGED].tolist()]
        scored, steps = sum(counts), range(len(DELTAS))
        return {
            "deltas": DELTAS,
            "counts": [round(count * scale) for count in counts],
            "licc": [round(sum(counts[:step]) * scale) for step in steps],
            "pcs": [sum(counts[step:]) / scored if scored else None for step in steps],
            "bcc": [sum(sums[step:]) / (scored << 60) if scored else None for step in steps],
        }


def sums_by_row(
    scores: Scores, positive: Array, expected: Doubles, k: int, delta: float, penalty: float
) -> Sums:
    """What each row adds to the sums, as the totals of groups of one row."""
    pieces = []
    for span in tuning.spans(len(positive), 1 << 16):
        part, size = slice(span.start, span.stop), len(span)
        some = Scores._make(one[part] for one in scores), positive[part], np.zeros(size)
        pieces.append(
            Totals.of(*some, k, delta, np.arange(size, dtype=np.uint16), size, expected[part]).sums
        )
    sums = np.concatenate(pieces).T.astype(float)
    fractions = sums[_CONSISTENCY::2] / 2**30 + sums[_CONSISTENCY + 1 :: 2] / 2**60
    return Sums._make([*sums[:_CONSISTENCY], *fractions, penalty])


@inlined
def _add_fixed(sums: Longs, column: int, value: float) -> None:
    fixed = np.int64(value * 2.0**60)
    sums[column] += fixed >> 30
    sums[column + 1] += fixed & (2**30 - 1)


@kernel
def _add_up(
    scores: Scores,
    positive: Array,
    by_chance: Doubles,
    expected: Doubles,
    group_of_row: Codes,
    k: int,
    delta: float,
    by_group: Longs,
) -> None:
    for i in range(len(positive)):
        sums = by_group[group_of_row[i]]
        sums[_ROWS] += 1
        if not scores.neighbours[i]:
            continue
        flagged = is_flagged(scores.consistency[i], delta)
        sums[_SCORED] += 1
        sums[_SHORT] += scores.neighbours[i] < k
        sums[_POSITIVE] += positive[i]
        sums[_FLAGGED] += flagged
        sums[_FLAGGED_POSITIVE] += flagged & positive[i]
        if len(expected):
            sums[_EXPLAINED] += flagged & (expected[i] >= EXPLAINED_FROM)
        sums[_FEWEST] += is_flagged(scores.highest[i], delta)
        sums[_MOST] += is_flagged(scores.lowest[i], delta)
        _add_fixed(sums, _CONSISTENCY, scores.consistency[i])
        _add_fixed(sums, _UNFLAGGED, scores.consistency[i] * (not flagged))
        _add_fixed(sums, _LOWEST, scores.lowest[i])
        _add_fixed(sums, _HIGHEST, scores.highest[i])
        _add_fixed(sums, _FLAG_CHANCE, scores.flag_chance[i])
        _add_fixed(sums, _BY_CHANCE, by_chance[i])

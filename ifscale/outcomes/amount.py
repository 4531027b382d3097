"""A decision that is a number, such as a price or a score."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from ifscale.errors import DataError
from ifscale.metrics.scores import HALF_BITS, Scores, Searched, flagged, measure_excess
from ifscale.outcomes.base import Advice, Expected, Misses, Outcome, strata
from ifscale.phrases import counted
from ifscale.runtime.arrays import Array, Doubles, Longs
from ifscale.spec import limits
from ifscale.spec.model import Decision
from ifscale.spec.scales import allowed_gap
from ifscale.table.columns import Column
from ifscale.table.weights import numbers_in

_FINEST_WITHIN = 2.0**-40  # of the range, which is kept in 2^60 steps
_DEVIATIONS = 3
_MEDIAN_TO_SD, _MEAN_TO_SD = 1.4826, 1.2533  # of absolute deviations, in a normal distribution
_LEAST_TOP_OF_SCORES = 0.25  # amounts below it are rates, such as 0.065 for 6.5%


@dataclass(frozen=True)
class AmountOutcome(Outcome):
    """Its summands are the two halves of a whole number of steps. `within` is 0 until known."""

    name = "amount"
    summand_type = np.int32
    usual_width = 2
    row_types: ClassVar[Mapping[str, Any]] = {"amount": pl.Float64, "excess": pl.Float64}
    neighbour_types: ClassVar[Mapping[str, Any]] = dict.fromkeys(
        ["neighbour_mean", "excess"], pl.Float64
    )

    low: float = 0  # of the rows that can be neighbours
    high: float = 0
    ends: tuple[float, float] = (0, 0)  # of those rows and the audited ones together

    @classmethod
    def read(cls, column: Column, decision: Decision, advice: Advice, known: Self | None) -> Self:
        values, within = numbers_in(column), decision.within
        low, high = float(values.min()), float(values.max())
        if max(-low, high) > limits.POSITION:
            rows = column.infinite or int(np.count_nonzero(np.abs(values) > limits.POSITION))
            raise DataError(
                f"The amount {column.name!r} is {'infinite' if column.infinite else 'beyond 1e100'}"
                f" in {counted(rows, 'row')}. Correct it, or leave them out with --where."
            )
        scale = known or cls(values, (), within or 0, low, high, (low, high))
        if isinstance(within, float) and within < _FINEST_WITHIN * (scale.high - scale.low):
            raise DataError(
                f"The amount {column.name!r} runs from {low:g} to {high:g}, over a trillion times "
                f"within ({within:g}). Leave out its outliers with --where, or raise --within."
            )
        ends = min(low, scale.ends[0]), max(high, scale.ends[1])
        return replace(scale, values=values, ends=ends)

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty(0))

    def settled(self, excess: Callable[[], Doubles]) -> tuple[Self, str]:
        if self.within or not (width := self.high - self.low):
            return self, ""
        if self.low >= 0 and _LEAST_TOP_OF_SCORES <= self.high <= 1:
            return replace(self, within=width / 2), "half their range, as they lie from 0 to 1"
        reason = "three times their usual gap from their neighbours' mean"
        return replace(self, within=_usual_spread(excess(), width)), reason

    @property
    def width(self) -> int:
        return 2

    @property
    def _step(self) -> float:
        return math.ldexp(1, max(math.frexp(self.high - self.low)[1] - 2 * HALF_BITS, -1000))

    @property
    def _span(self) -> float:
        return (self.ends[1] - self.ends[0]) or 1.0

    def summands(self, rows: slice) -> Sequence[Array]:
        above = self.values[rows].clip(self.low, self.high) - self.low
        steps = np.rint(above / self._step).astype(np.int64)
        return steps >> HALF_BITS, steps & (2**HALF_BITS - 1)

    def score(self, searched: Searched, delta: float, *, detailed: bool) -> Scores:
        own, scores = self.values.take(searched.rows), measure_excess(searched)
        excess = scores.detail[:, 0]
        excess *= self._step
        excess += own - own.clip(self.low, self.high)  # if it is from outside
        gaps, allowed = np.abs(excess), allowed_gap(self.within, own - excess)
        apart = np.divide(gaps, 2 * allowed, out=np.sign(gaps), where=allowed > 0)
        scores.consistency[:] = scores.lowest[:] = scores.highest[:] = np.maximum(0, 1 - apart)
        scores.flag_chance[:] = np.where(np.isnan(gaps), np.nan, flagged(scores.consistency, delta))
        return scores

    def details(self, scores: Scores, rows: Longs) -> Doubles:
        above = self.values.take(rows) - self.ends[0]
        return np.asarray(np.column_stack([above, scores.detail]) / self._span)

    def units(self) -> dict[str, tuple[float, float]]:
        low, high = self.ends
        return {"mean_amount": (low, high - low), "mean_excess": (0, self._span)}

    def expected(self, predictions: Sequence[Doubles], misses: Misses, below: float) -> Expected:
        (amounts, spreads), rows = predictions[0].T, len(misses.spreads)
        errors = self.values - amounts
        chances = np.exp(np.interp(errors / spreads, misses.residuals, misses.log_chances))
        narrower = misses.spreads.searchsorted(spreads).clip(max=rows - 1) / rows
        found = strata(misses.edges.searchsorted(amounts), 1 - narrower)
        return Expected(chances, np.abs(errors) > allowed_gap(self.within, amounts), found)

    def level(self, means: Doubles) -> Doubles:
        return np.asarray(self.low + (means[:, 0] * 2**HALF_BITS + means[:, 1]) * self._step)

    def summary(self) -> dict[str, Any]:
        return {"range": list(self.ends)}

    def decided(self, row: int) -> dict[str, Any]:
        return {"positive": None, "decision": f"{self.values[row]:z.15g}"}

    def row_columns(self, rows: Longs, scores: Scores | None) -> dict[str, Any]:
        excess = {"excess": scores.detail[:, 0]} if scores else {}
        return {"amount": self.values.take(rows), **excess}

    def neighbour_columns(self, rows: Longs, scores: Scores) -> dict[str, Any]:
        excess = scores.detail[:, 0]
        return {"neighbour_mean": self.values[rows] - excess, "excess": excess}


def _usual_spread(excess: Doubles, width: float) -> float:
    """Three robust standard deviations, to three digits."""
    excess = np.sort(excess[~np.isnan(excess)])
    if not len(excess):
        return width / 2
    deviations, least = np.abs(excess - np.median(excess)), 1e-9 * width  # less is rounding
    spread = _MEDIAN_TO_SD * np.median(deviations)
    if spread < least:  # under a tariff, most people pay just what their neighbours do
        spread = _MEAN_TO_SD * deviations.mean()
    return float(f"{_DEVIATIONS * max(spread, least):.3g}")

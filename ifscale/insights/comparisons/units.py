"""Sets each officer, branch or judge beside what the typical one would give the same cases."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ifscale.insights.comparisons.adjustment import Adjustment, Batch, Left, Whole
from ifscale.insights.comparisons.estimates import (
    TOO_FEW_CLUSTERS,
    Estimate,
    Tally,
    Terms,
    tidy,
    too_few,
    verdicts,
)
from ifscale.insights.comparisons.rows import Figure, Sampled, Totals, share_of
from ifscale.model.smooth import slope
from ifscale.runtime.arrays import Doubles, Longs

Record = dict[str, Any]

_FEWEST_BUCKETS = 64


class Trial(NamedTuple):
    """A record of `units` or `shifts`, before its list is judged."""

    names: Record
    margin: float
    observed: float | None = None
    estimate: Estimate | None = None
    reason: str | None = None
    doubts: dict[str, str] | None = None  # the statuses that it cannot have, and why


def judged(trials: Sequence[Trial]) -> list[Record]:
    records = []
    for trial, verdict in zip(
        trials, verdicts([(own.estimate, own.margin) for own in trials]), strict=True
    ):
        figures: Record = dict.fromkeys(["observed", "expected", "difference"])
        if trial.estimate and trial.observed is not None:
            own, difference = trial.observed, trial.estimate.value
            figures = dict(
                zip(figures, map(tidy, [own, own - difference, difference]), strict=True)
            )
        record = trial.names | figures | verdict | {"reason": trial.reason}
        if doubt := (trial.doubts or {}).get(record["status"]):
            record |= {"status": "unclear", "reason": doubt}
        records.append(record)
    return records


def _cells(batch: Batch, name: str, buckets: int) -> tuple[Longs, int, int]:
    column = batch.model.names.index(name)
    count = int(batch.model.basis.sizes[column])
    return batch.matrix[:, column].astype(np.int64), count, max(_FEWEST_BUCKETS, buckets // count)


def tally_units(batch: Batch, name: str, clusters: Longs | None, buckets: int) -> Totals:
    (units, count, buckets), rows, found = _cells(batch, name, buckets), batch.rows, {}
    for figure, values in enumerate(rows.values):
        left = batch.of_unit(figure, name)
        expected = values - left.values
        terms = Terms(
            rows.weights,
            1.0,
            left.values,
            batch.variances(figure, expected),
            expected,
            left.stretch,
        )
        found["unit", figure, name, None] = Tally.of(terms, units, count, clusters, buckets)
    return found | {("rows", name, None): np.array([np.bincount(units, minlength=count)] * 2)}


def tally_unit_gaps(
    batch: Batch,
    name: str,
    left: Sequence[Left],
    group: int,
    own: Left,
    clusters: Longs | None,
    buckets: int,
) -> Totals:
    """What is left of a figure lacks the gap that all units share, however clear their cases."""
    (units, count, buckets), rows, at = _cells(batch, name, buckets), batch.rows, own.rows
    reference = batch.model.question.reference or 0
    sizes = [
        np.bincount(units, share_of(batch.members, side), count) for side in (group, reference)
    ]
    found: Totals = {("rows", name, group): np.array(sizes)}
    for figure, (values, *_) in enumerate(left):
        usual = (batch.fitted(figure, group) - batch.fitted(figure, reference))[at]
        variances = batch.variances(figure, (rows.values[figure] - values)[at])
        terms = Terms(rows.weights[at], own.values, values[at], variances, usual, own.stretch)
        some = None if clusters is None else clusters[at]
        found["unit", figure, name, group] = Tally.of(terms, units[at], count, some, buckets)
    return found


def case_mix_errors(model: Adjustment, sampled: Sampled, name: str, whole: Whole) -> Doubles:
    """For each unit, the variance of what the model expects of its cases beyond the others'.

    It is large if no other unit has such cases.
    """
    (problem, fit), column = whole, model.names.index(name)
    units = sampled.rows.matrix[:, model.columns[column]].astype(np.int64)
    count, slopes = (
        int(model.basis.sizes[column]),
        slope(problem.design @ fit.coefficients, problem.is_logistic),
    )
    own = np.flatnonzero(model.basis.column_of_term == column)
    weights = np.maximum(np.bincount(units, problem.weights, count), 1e-300)
    means = (
        np.array(
            [
                np.bincount(units, term * slopes * problem.weights, count)
                for term in problem.design.T
            ]
        )
        / weights
    )
    means[own] = means[-1] / max(1, len(own))  # as the typical unit, by its intercept
    is_seen = np.bincount(units, minlength=count) > 0
    means -= (
        np.median(means[:, is_seen] / np.maximum(means[-1, is_seen], 1e-300), axis=1)[:, None]
        * means[-1]
    )
    return np.asarray(np.sum(means * (fit.covariance @ means), axis=0))


def unit_trials(
    model: Adjustment,
    tally: Tally,
    sizes: Doubles,
    errors: Doubles | None,
    figure: Figure,
    names: Sequence[Record],
    margin: float,
    least: int,
) -> Iterator[Trial]:
    """Of the units' means, with their `errors`, or else of one group's gap in each."""
    is_large = sizes.round().min(axis=0) >= least
    found = {
        at: own
        for at in np.flatnonzero(is_large).tolist()
        if (own := tally.estimate(at, is_rate=figure.is_rate))
    }
    codes = [model.names[column] for column, _ in model.codes]
    doubts = {}
    if codes := [name for name in codes if name not in model.question.units]:
        doubts["cleared"] = (
            f"Its cases can be compared only within each value of {codes[0]!r}, which may hide "
            "a difference."
        )
    if len(found) > 1:
        typical = np.median([own.value for own in found.values()])
        noise = np.pi / 2 * len(found) / sum(own.variance**-0.5 for own in found.values()) ** 2
    for unit, record in enumerate(names):
        record = record | {"rows": round(sizes[0, unit])}
        if unit in found and len(found) > 1:
            sums = tally.at(unit)
            observed = figure.unit * (sums.a + sums.base) / sums.b + (
                0 if errors is None else figure.centre
            )
            estimate = found[unit].plus(-typical, noise + (0 if errors is None else errors[unit]))
            yield Trial(record, margin, observed, estimate.times(figure.unit), doubts=doubts)
        elif is_large[unit]:
            reason = "No other unit can be set beside it." if unit in found else TOO_FEW_CLUSTERS
            yield Trial(record, margin, reason=reason)
        elif errors is not None:
            yield Trial(record, margin, reason=too_few("It", least))

"""Sets each officer, branch or judge beside what the typical one would give the same cases."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ifscale.insights.comparisons.adjustment import Batch, Left
from ifscale.insights.comparisons.answer import Answer, Record
from ifscale.insights.comparisons.estimates import (
    TOO_FEW_CLUSTERS,
    Estimate,
    Tally,
    Terms,
    tidy,
    too_few,
    verdicts,
)
from ifscale.insights.comparisons.rows import Figure, Totals, share_of
from ifscale.pipeline.session import Session
from ifscale.runtime.arrays import Doubles, Longs
from ifscale.table.literals import as_text

_FEWEST_BUCKETS = 64
_BEYOND_CHANCE, _KEPT_FROM_TREES = 3, 2  # in standard errors, and in multiples of what they took
_MATCHED_ROWS, _MATCHED_COLUMNS, _NEAREST = 20_000, 4, 16
_DECIMALS = 6  # so that rounding does not choose among equally near rows


class Trial(NamedTuple):
    """A record of `units` or `shifts`, before its list is judged."""

    names: Record
    margin: float
    observed: float | None = None
    estimate: Estimate | None = None
    reason: str | None = None
    overrules: Mapping[str, Record] = {}  # what replaces a status that it cannot have

    @classmethod
    def withheld(cls, session: Session, figure: Figure, column: str) -> "Trial":
        reason = (
            f"The carried column {column!r} alone gives the decision away. If it was recorded with "
            "or after the decision, leave it out of --carry. If not, its values decide the matter."
        )
        names = {"column": column, "value": None, "group": None, "rows": session.people.rows}
        overrules = {"unclear": {"status": "withheld", "reason": reason, "margin": None}}
        return cls(figure.named(session.spec) | names, 0, overrules=overrules)


def unclear(reason: str) -> Record:
    return {"status": "unclear", "reason": reason}


def judged(trials: Sequence[Trial]) -> list[Record]:
    records, tests = [], [(trial.estimate, trial.margin) for trial in trials]
    for trial, verdict in zip(trials, verdicts(tests), strict=True):
        record = trial.names | dict.fromkeys(["observed", "expected", "difference"])
        if trial.estimate and trial.observed is not None:
            own, difference = trial.observed, trial.estimate.value
            record |= {"observed": tidy(own), "expected": tidy(own - difference)}
            record["difference"] = tidy(difference)
        record |= verdict | {"reason": trial.reason}
        records.append(record | trial.overrules.get(verdict["status"], {}))
    return records


def _cells(batch: Batch, name: str, buckets: int) -> tuple[Longs, int, int]:
    column = batch.model.names.index(name)
    count = int(batch.model.basis.sizes[column])
    return batch.matrix[:, column].astype(np.int64), count, max(_FEWEST_BUCKETS, buckets // count)


def tally_units(batch: Batch, name: str, clusters: Longs | None, buckets: int) -> Totals:
    (units, count, buckets), rows = _cells(batch, name, buckets), batch.rows
    found: Totals = {}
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
        added = rows.weights * batch.predictions[figure].rest
        parts = rows.weights, added, added**2
        found["trees", figure, name] = np.array([np.bincount(units, own, count) for own in parts])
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


def unit_trials(answer: Answer, *, overall: bool) -> Iterator[Trial]:
    """Each group's gap within each unit, and if `overall` the units' means too."""
    for figure in range(len(answer.figures)):
        for name in answer.question.units:
            for group in [None, *answer.model.groups] if overall else answer.model.groups:
                yield from _trials(answer, figure, name, group)


def _trials(answer: Answer, at: int, name: str, group: int | None) -> Iterator[Trial]:
    figure, session = answer.figures[at], answer.session
    tally, sizes = answer.totals["unit", at, name, group], answer.totals["rows", name, group]
    is_large = sizes.round().min(axis=0) >= session.spec.min_group_size
    large: list[int] = np.flatnonzero(is_large).tolist()
    each = {unit: tally.estimate(unit, is_rate=figure.is_rate) for unit in large}
    found = {unit: own for unit, own in each.items() if own}
    if group is None:
        label, margin, centre = None, answer.margin(at), figure.centre
        errors = _case_mix_errors(answer, at, name) + _tree_errors(answer.totals["trees", at, name])
        errors += _misfit_errors(answer, at, name)
    else:
        label = answer.grouping.label_of(group)
        margin, centre, errors = answer.margin(at, answer.question.reference), 0, 0 * sizes[0]
    if len(found) > 1:
        typical = np.median([own.value for own in found.values()])
        errors += np.pi / 2 * len(found) / sum(own.variance**-0.5 for own in found.values()) ** 2
    overrules = _overrules(answer, at)
    for unit, value in enumerate(as_text(session.table.columns[name].levels.values)):
        names = answer.named(at) | {"column": name, "value": value, "group": label}
        names["rows"] = round(sizes[0, unit])
        if unit in found and len(found) > 1:
            sums, estimate = tally.at(unit), found[unit].plus(-typical, errors[unit])
            observed = centre + figure.unit * (sums.a + sums.base) / sums.b
            yield Trial(names, margin, observed, estimate.times(figure.unit), None, overrules)
        elif is_large[unit]:
            reason = "No other unit can be set beside it." if unit in found else TOO_FEW_CLUSTERS
            yield Trial(names, margin, reason=reason)
        elif group is None:
            yield Trial(names, margin, reason=too_few("It", session.spec.min_group_size))


def _overrules(answer: Answer, figure: int) -> dict[str, Record]:
    """A leak hides differences, so it leaves no bound on them. One that shows even so stands."""
    if leak := answer.leak(figure):
        blank = dict.fromkeys(["observed", "expected", "difference", "interval", "p_value"])
        return dict.fromkeys(["cleared", "unclear"], blank | {"status": "withheld", "reason": leak})
    if codes := [name for name in answer.model.code_names if name not in answer.question.units]:
        doubt = (
            f"Its cases can be compared only within each value of {codes[0]!r}, which may hide "
            "a difference."
        )
        return {"cleared": unclear(doubt)}
    return {}


def _tree_errors(sums: Doubles) -> Doubles:
    """For each unit, a variance for the part of the rule that it may have taken for its own.

    Its effect is fitted before the trees. If it gets the cases in which they matter, as where two
    cut-offs meet, they win back only some of that.
    """
    weights, added, squares = sums
    is_weighed, weights = weights > 0, np.maximum(weights, 1e-100)
    means = added / weights - np.median((added / weights)[is_weighed])
    beyond = np.maximum(0, means**2 - _BEYOND_CHANCE**2 * squares / weights**2)
    return np.asarray(_KEPT_FROM_TREES**2 * beyond)


def _misfit_errors(answer: Answer, figure: int, name: str) -> Doubles:
    """For each unit, the square of what the model misses in the nearest cases of other units.

    That much of its difference may be the rule's. This needs no trees, which a small table lacks.
    """
    batch, column = answer.batch, answer.model.names.index(name)
    rows, count = answer.sampled.independent[:_MATCHED_ROWS], int(answer.model.basis.sizes[column])
    terms = batch.predictions[figure].terms[~np.isin(batch.model.names, answer.question.units)]
    points = terms[np.argsort(-terms.var(axis=1), kind="stable")[:_MATCHED_COLUMNS]].T[rows]
    if not points.size or len(rows) <= _NEAREST:
        return np.zeros(count)
    units, left = batch.matrix[rows, column].astype(np.int64), batch.of_figure(figure).values[rows]
    near = KDTree(points.round(_DECIMALS)).query(points.round(_DECIMALS), _NEAREST)[1]
    is_other = units[near] != units[:, None]
    shares = is_other / np.maximum(is_other.sum(axis=1, keepdims=True), 1)
    cells = np.repeat(units, _NEAREST), near.ravel()
    uses = sparse.csr_array((shares.ravel(), cells), (count, len(rows)))
    sizes = np.maximum(uses.sum(axis=1), 1)
    noise = uses.power(2) @ np.maximum(left**2, np.mean(left**2) / 2) / sizes**2
    beyond = np.maximum(0, (uses @ left / sizes) ** 2 - _BEYOND_CHANCE**2 * noise)
    return np.asarray(beyond)


def _case_mix_errors(answer: Answer, figure: int, name: str) -> Doubles:
    """For each unit, the variance of what the model expects of its cases beyond the others'.

    It is large if no other unit has such cases.
    """
    model, (problem, fit) = answer.model, answer.fitted.figures[figure]
    column = model.names.index(name)
    units = answer.sampled.rows.matrix[:, model.columns[column]].astype(np.int64)
    count = int(model.basis.sizes[column])
    slopes = problem.weights * problem.link.slope(problem.design @ fit.coefficients)
    means = np.array([np.bincount(units, term * slopes, count) for term in problem.design.T])
    means = means / np.maximum(np.bincount(units, problem.weights, count), 1e-300)  # [term, unit]
    means[np.flatnonzero(model.basis.column_of_term == column)] = 0  # it is the typical unit's
    if (is_seen := means[-1] > 0).any():  # by the intercept
        means -= np.outer(np.median(means[:, is_seen] / means[-1, is_seen], axis=1), means[-1])
    return np.asarray(np.sum(means * (fit.covariance @ means), axis=0))

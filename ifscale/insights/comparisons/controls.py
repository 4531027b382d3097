"""Which columns an adjustment allows for, and which of the carried ones are units."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from ifscale.insights.comparisons.rows import Figure, Sampled, share_of
from ifscale.pipeline.session import Session
from ifscale.runtime.arrays import Doubles
from ifscale.spec import limits
from ifscale.spec.model import Similarity, Spec
from ifscale.table.columns import is_quantity
from ifscale.table.groups import Grouping

# The bar may move for everybody, so a month that was stricter accuses nobody.
_TIME = "date|time|timestamp|year|yr|quarter|qtr|month|week|weekday|day|hour|period|season|vintage"
_AMOUNT = "age|amount|amt|income|salary|score|price|rate|term|tenure|count|balance|years|months"
_GIVES_AWAY = {True: 0.98, False: 0.995}  # of the variance of a rate, and of an amount's ranks
_FOLLOWS_RATE = 0.7  # for a carried column, which is often written after the decision
_RESTATES = 0.02  # of the rows that the commonest value misses, those that the group's own do


def _is_named(name: str, words: str) -> bool:
    parts = re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return any(re.fullmatch(words, part.lower()) for part in parts)


def unit_columns(session: Session) -> list[str]:
    """The carried columns that name who decided, or where."""

    def is_unit(name: str) -> bool:
        column = session.table.columns[name]
        if name in session.spec.vectors or _is_named(name, _TIME):
            return False
        if is_quantity(column.dtype) and (
            not column.dtype.is_integer() or _is_named(name, _AMOUNT)
        ):
            return False
        counts = column.levels.counts
        large = counts[counts >= session.spec.min_group_size]
        return len(large) > 1 and len(counts) <= limits.UNITS and 2 * large.sum() >= counts.sum()

    return [name for name in session.spec.carry if is_unit(name)]


def candidates(spec: Spec, similarity: Similarity) -> list[str]:
    used = (name for name in similarity.features if similarity.weights.get(name, 1))
    return list(dict.fromkeys([*used, *spec.match, *similarity.tolerance, *spec.carry]))


def without_group(
    names: Sequence[str], spec: Spec, number: int, grouping: Grouping, sampled: Sampled
) -> list[str]:
    """Without the columns of the `number`-th grouping, and those that only restate it."""
    is_sure = number < len(spec.groups)
    own = spec.groups[number] if is_sure else spec.group_shares[grouping.name]
    groups = np.asarray(sampled.rows.members[number].argmax(axis=1))

    def restates(name: str) -> bool:
        if (values := _plain(sampled, name)) is None:
            return False
        levels, counts = np.unique(values, return_inverse=True, return_counts=True)[1:]
        if len(counts) > 2 * len(grouping.labels) + 10:
            return False
        cells = np.bincount(
            groups * len(counts) + levels, minlength=len(grouping.labels) * len(counts)
        )
        missed = len(values) - cells.reshape(-1, len(counts)).max(axis=1).sum()
        return bool(missed <= _RESTATES * (len(values) - counts.max()))

    return [name for name in names if name not in own and not restates(name)]


def leaks(
    names: Sequence[str], figure: Figure, values: Doubles, sampled: Sampled, *, carried: bool
) -> Iterator[str]:
    """The columns that give the decision away alone."""
    least = _FOLLOWS_RATE if carried and figure.is_rate else _GIVES_AWAY[figure.is_rate]
    ranks = np.sort(values).searchsorted(values).astype(float)
    return (name for name in names if (_explained(sampled, name, ranks) or 0) >= least)


def stands_in(
    sampled: Sampled, name: str, grouping: int, group: int, reference: int
) -> float | None:
    """How much a column alone says of who is in the group, and who in the reference."""
    own, theirs = (share_of(sampled.rows.members[grouping], at) for at in (group, reference))
    with np.errstate(invalid="ignore"):
        return _explained(sampled, name, own / (own + theirs))


def _plain(sampled: Sampled, name: str) -> Doubles | None:
    """None for a vector."""
    values = sampled.rows.matrix[:, sampled.inputs.places[name]]
    return np.nan_to_num(values[:, 0], nan=np.inf) if values.shape[1] == 1 else None


def _explained(sampled: Sampled, name: str, target: Doubles) -> float | None:
    """The share of its variance, from how alike it is in rows that are next in the column."""
    rows = sampled.independent[~np.isnan(target[sampled.independent])]
    if (values := _plain(sampled, name)) is None or len(rows) < 30 or not target[rows].var():
        return None
    rows = rows[np.argsort(values[rows], kind="stable")]
    steps = np.square(np.diff(target[rows]))
    if sampled.inputs.sizes[sampled.inputs.places[name]][0]:
        is_same = np.diff(values[rows]) == 0
        lone = ~(np.r_[is_same, False] | np.r_[False, is_same])
        left = steps[is_same].sum() / 2 / max(1, is_same.sum()) / target[rows].var()
        return float(max(0, 1 - left) * (1 - lone.mean()))
    steps[steps.argmax()] = 0  # the one at a threshold
    return float(max(0, 1 - steps.mean() / 2 / target[rows].var()))

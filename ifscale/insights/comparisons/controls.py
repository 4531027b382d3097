"""Which columns an adjustment allows for, and which of the carried ones are units."""

import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from ifscale.insights.comparisons.rows import Figure, Sampled, share_of
from ifscale.pipeline.executor import Executor
from ifscale.pipeline.session import Session
from ifscale.runtime.arrays import Doubles
from ifscale.runtime.progress import Progress
from ifscale.spec import limits
from ifscale.spec.model import Similarity, Spec
from ifscale.table.columns import Column
from ifscale.table.groups import Grouping

_UNIT = "officer|branch|judge|office|team|agent|unit|clerk|reviewer|underwriter|manager|staff"
# The bar may move for everybody, so a month that was stricter accuses nobody.
_TIME = "date|time|timestamp|year|yr|quarter|qtr|month|week|weekday|day|hour|period|season|vintage"
_AMOUNT = "age|amount|amt|income|salary|score|price|rate|term|tenure|count|balance|years|months"
_RESULT = "reasons?|status|result|outcome|decision|verdict|action|notes?|comments?|letter"
_GIVES_AWAY = {True: 0.98, False: 0.995}  # of the variance of a rate, and of an amount's ranks
_FOLLOWS_RATE = 0.7  # enough for a carried column, which is often written after the decision
_RESTATES = 0.02  # of the rows that the commonest value misses, those that the group's own do


def _is_named(name: str, words: str) -> bool:
    parts = re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return any(re.fullmatch(words, part.lower()) for part in parts)


def unit_columns(session: Session, progress: Progress) -> list[str]:
    """The carried columns that name who decided, or where."""
    units = []
    for name in session.spec.carry:
        if obstacle := _why_no_unit(session.table.columns[name], session.spec):
            progress.guess(f"The values of {name!r} are not benchmarked: {obstacle} (--carry).")
        else:
            units.append(name)
    return units


def _why_no_unit(column: Column, spec: Spec) -> str | None:
    is_said = _is_named(column.name, _UNIT)
    if column.dtype.is_temporal() or (_is_named(column.name, _TIME) and not is_said):
        return "they are times"
    if column.name in spec.vectors or (column.dtype.is_numeric() and not _holds_codes(column)):
        return "they are amounts"
    counts = column.levels.counts
    large = counts[counts >= spec.min_group_size]
    if len(counts) > limits.UNITS:
        return f"there are over {limits.UNITS:,}"
    return "too few rows share each" if len(large) < 2 or 2 * large.sum() < counts.sum() else None


def _holds_codes(numbers: Column) -> bool:
    if _is_named(numbers.name, _AMOUNT) and not _is_named(numbers.name, _UNIT):
        return False
    if not numbers.dtype.is_float():
        return numbers.dtype.is_integer()
    # As pandas makes of whole numbers with gaps.
    has_whole_ends = all(end % 1 == 0 for end in numbers.extent or ())
    return has_whole_ends and bool((numbers.levels.values % 1 == 0).all())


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


def leaking_features(
    features: Sequence[str], figures: Sequence[Figure], sampled: Sampled
) -> list[list[str]]:
    """For each figure, those that give it away alone."""
    names = [name for name in features if name in sampled.inputs.places]
    return [
        [name for name, share in _shares(sampled, names, at) if share >= _GIVES_AWAY[own.is_rate]]
        for at, own in enumerate(figures)
    ]


def leak_reason(session: Session, leaks: Sequence[str], controls: Collection[str]) -> str | None:
    """Why figures are withheld, if one of the `leaks` is a control that nobody named."""
    defaults = session.provenance.default_features
    if not (names := [name for name in leaks if name in controls and name in defaults]):
        return None
    reason = (
        f"The feature {names[0]!r} alone gives the decision away. If it was recorded with or "
        "after the decision, leave it out with --exclude. If it is the rule, name it in --features."
    )
    is_own = session.reference.is_own
    return reason if is_own else f"{reason} Index a saved population again with that setting."


def results_of_decisions(
    executor: Executor, figures: Sequence[Figure], sampled: Sampled, units: Collection[str]
) -> tuple[set[str], list[tuple[Figure, str]]]:
    """The carried columns that seem to follow from a decision, and those that might be units."""
    spec, found, doubtful = executor.spec, set(), []
    carried = [name for name in spec.carry if name not in (*spec.features, *spec.alike)]
    for at, figure in enumerate(figures):
        for name, share in _shares(sampled, carried, at):
            may_be_unit = name in units and not _is_named(name, _RESULT)
            least = _GIVES_AWAY[figure.is_rate]
            if share < (_FOLLOWS_RATE if figure.is_rate and not may_be_unit else least):
                continue
            found.add(name)
            doubtful += [(figure, name)] if may_be_unit else []
            executor.progress.guess(
                f"The carried column {name!r} seems to follow from the decision "
                f"{spec.decisions[figure.decision].column!r}, so it is neither allowed for nor "
                "benchmarked (--features)."
            )
    return found, doubtful


def _shares(sampled: Sampled, names: Sequence[str], figure: int) -> Iterator[tuple[str, float]]:
    values = sampled.rows.values[figure]
    ranks = np.sort(values).searchsorted(values).astype(float)
    return ((name, _explained(sampled, name, ranks) or 0) for name in names)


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

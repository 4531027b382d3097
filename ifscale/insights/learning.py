"""Learns weights and scales under which a feature counts as much as it moves the decision."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ifscale.errors import DataError
from ifscale.model.calibration import area_under_roc
from ifscale.model.effects import Effects, fit_effects
from ifscale.model.inputs import Inputs
from ifscale.model.predictors import Curve
from ifscale.model.sample import NoModelError
from ifscale.phrases import counted, quoted
from ifscale.pipeline.session import Session
from ifscale.runtime.arrays import Array, Doubles, Longs
from ifscale.runtime.progress import Progress
from ifscale.runtime.workers import Workers
from ifscale.similarity.known import KnownColumn
from ifscale.spec import limits, scales
from ifscale.spec.values import Scalar, spelled
from ifscale.table import literals
from ifscale.table.columns import Column, is_quantity

# With none at all, the model behind leads would not see the feature.
TOKEN_WEIGHT = 0.001

_LEAST_SHARE = 0.005  # of the influence, to count at all
_DECISIVE = 1.5  # log-odds
_HEAVY_SHARE = 0.05
_BEND = 0.01  # a curve keeps a point that moves it by this share of all the influence
_NOISY_BEND = 2.5  # and by so many times its noise
_MOST_LISTED = 1_000  # categories
_DIGITS = 2  # of a position
_WEAK = 0.7  # an AUC

_BANDS = 20
_MOST_GROUPS, _FEWEST_ROWS = 30, 30
_TELLING = 0.7  # an AUC


@dataclass(frozen=True)
class LearnedFeature:
    name: str
    share: float  # of the influence
    weight: float
    scale: scales.Scale | None


@dataclass(frozen=True)
class Learned:
    source: str  # the column learned from
    rows: int
    auc: float
    features: list[LearnedFeature]  # the most influential first


def learn_similarity(
    session: Session, target: str | None, workers: Workers, progress: Progress
) -> Learned:
    spec, people, table = session.spec, session.people, session.table
    source = target or spec.decisions[0].column
    known: Array | slice = slice(None)
    targets: Iterable[Array] = people.outcomes[0].targets()
    if target is not None:
        targets, known = _targets(table.columns[target])
    inputs = Inputs.of(table, spec)
    try:
        with progress.stage("model", f"Learning from {source}"):
            effects = fit_effects(inputs, targets, workers, known)
    except NoModelError as obstacle:
        raise DataError(
            f"No similarity can be learned from {source!r}: {obstacle}. Give more rows, or the "
            "columns that it rests on."
        ) from None
    if effects.auc < _WEAK:
        progress.caution(
            f"The features explain little of {source!r} (AUC {effects.auc:.2f}), so the learned "
            "similarity says little about who is alike. Add the columns that it rests on."
        )
    influence = {name: effects.influence.get(name, 0.0) for name in spec.features}
    total, features = sum(effects.influence.values()), []
    for name in sorted(spec.features, key=lambda name: (-influence[name], name)):
        feature = LearnedFeature(name, influence[name] / total, 0, None)
        if name in effects.influence:
            values = effects.values[name]
            if measure := spec.similarities[0].vectors.get(name):
                vectors = effects.sample.matrix[:, inputs.places[name]][:, 1:]
                weight, scale = round(influence[name] / _mean_term(vectors, measure), _DIGITS), None
            else:
                weight, scale = _learned(table.columns[name], values, effects, total)
            feature = replace(
                feature, weight=weight or TOKEN_WEIGHT, scale=scale if weight else None
            )
            if feature.share >= _HEAVY_SHARE:
                is_amount = inputs.sizes[inputs.places[name]][-1] <= 0
                _warn_of_proxies(session, feature, effects, progress, is_amount=is_amount)
        features.append(feature)
    if combined := sorted(effects.combined.intersection(spec.features)):
        progress.caution(
            f"{quoted(combined)} can move {source!r} either way, depending on other features. "
            "Such a feature gets a weight and no curve. Compare with the plain similarity."
        )
    if not spec.groups:
        progress.caution(
            "No feature was checked for standing in for a group. Name one with --group."
        )
    return Learned(source, len(effects.sample.rows), effects.auc, features)


def _targets(column: Column) -> tuple[Iterable[Array], Array]:
    """What is to be predicted of a true outcome, and which rows have one."""
    count = column.distinct
    if count > 2 and is_quantity(column.dtype):
        amounts = np.concatenate(
            [*map(KnownColumn.of(column).numbers(column), range(len(column.chunks)))]
        )
        return [amounts], ~np.isnan(amounts)
    if not 2 <= count <= limits.CLASSES:
        raise DataError(
            f"The target {column.name!r} has {counted(count, 'value')}. It must be an amount, or "
            f"have 2 to {limits.CLASSES} classes, such as repaid and defaulted."
        )
    levels = column.level_of_rows()
    return (levels == number for number in (range(count) if count > 2 else [1])), levels < count


def _mean_term(vectors: Doubles, measure: str) -> float:
    """What a vector of weight 1 adds to the distance between two rows drawn at random."""
    vectors = vectors[~np.isnan(vectors[:, 0])]
    gaps = np.linalg.norm(vectors - np.random.default_rng(0).permutation(vectors), axis=1)
    diagonal = np.linalg.norm(np.ptp(vectors, axis=0)) if len(vectors) else 0
    terms = np.square(gaps) / 4 if measure == "cosine" else gaps / (diagonal or 1)
    return max(float(terms.sum()) / max(1, len(terms)), 1e-4)


def _learned(
    column: Column, values: Doubles, effects: Effects, total: float
) -> tuple[float, scales.Scale | None]:
    """Its weight and scale."""
    curve, influence = effects.curves.get(column.name), effects.influence[column.name]
    is_amount = curve is not None and curve.knots is not None
    is_combined = column.name in effects.combined
    if is_combined and is_amount:  # two ranks are a third apart on average
        return round(3 * influence, _DIGITS), "rank"
    if is_combined or curve is None or (not is_amount and len(curve.effects) > _MOST_LISTED):
        unlike = 1 - np.sum(np.square(column.levels.counts / column.rows))
        return round(influence / max(float(unlike), 0.01), _DIGITS), None
    moved = curve.at(values)
    # A rare value can have little influence, and still settle every case that has it.
    if influence < _LEAST_SHARE * total and np.ptp(moved) < _DECISIVE:
        return 0, None
    scale: scales.Curve | dict[str, float]
    if is_amount:
        bend = max(_BEND * total, _NOISY_BEND * effects.noise[column.name])
        scale = _points(column, curve, values, effects.sample.rows, bend)
        present = ~np.isnan(values)
        span = max(position for _, position in scale)
    else:
        scale, present = _table(column, curve), values < len(curve.effects) - bool(column.missing)
        span = max(scale.values())
    # A missing value is one weight away from all others, which need not be more than far enough.
    gap = (
        0 if present.all() else min(abs(moved[~present].mean() - moved[present].mean()), total / 2)
    )
    return round(float(max(span, gap)), _DIGITS), scale if 2 * span >= gap else _flat(scale)


def _flat(scale: scales.Curve | dict[str, float]) -> scales.Curve | dict[str, float]:
    if isinstance(scale, dict):
        return dict.fromkeys(scale, 0)
    return (scale[0][0], 0), (scale[-1][0], 0)


def _positions(effects: Doubles) -> list[float]:
    return list(np.round(effects - effects.min(), _DIGITS).tolist())


def _table(column: Column, curve: Curve) -> dict[str, float]:
    values = column.levels.values.drop_nulls()
    names = literals.as_text(values).to_list()
    if is_quantity(column.dtype):
        names = [spelled(literals.written(column, value)) for value in values.to_physical()]
    pairs = zip(names, _positions(curve.effects[: len(names)]), strict=True)
    return dict(sorted(pairs, key=lambda pair: -pair[1]))


def _points(
    column: Column, curve: Curve, values: Doubles, rows: Longs, bend: float
) -> scales.Curve:
    """As few as keep the curve's shape, at values that are short to write."""
    assert curve.knots is not None
    knots, effects, kept = curve.knots, curve.effects, [0, len(curve.knots) - 1]
    while (errors := np.abs(np.interp(knots, knots[kept], effects[kept]) - effects)).max() > bend:
        kept = sorted([*kept, int(errors.argmax())])
    exact = [column.take(rows[values == knot][:1]).item() for knot in knots[kept]]
    if exact[0] == exact[-1]:  # the only value
        exact[-1] += max(1, abs(exact[0]))
    if column.dtype.is_float():
        for digits in range(3, 18):
            short = [float(f"{value:.{digits}g}") for value in exact]
            gaps = zip(pairwise(short), pairwise(exact), strict=True)
            if all(abs((b - a) / (d - c) - 1) < 0.02 for (a, b), (c, d) in gaps):
                break
        written: list[Scalar] = [int(n) if n.is_integer() and abs(n) < 1e15 else n for n in short]
    else:
        written = [literals.written(column, value) for value in exact]
    # A curve that turns is unfolded: the young and the old may fare alike, but are not alike.
    steps = np.abs(np.diff(effects[kept], prepend=effects[0]))
    trend = np.copysign(1, effects[-1] - effects[0])
    return tuple(zip(written, _positions(trend * np.cumsum(steps)), strict=True))


def _warn_of_proxies(
    session: Session,
    feature: LearnedFeature,
    effects: Effects,
    progress: Progress,
    *,
    is_amount: bool,
) -> None:
    for grouping in session.people.groupings:
        groups = grouping.group_of_row[effects.sample.rows]
        if proxy := _find_proxy(effects.values[feature.name], groups, is_amount=is_amount):
            group, auc = proxy
            progress.caution(
                f"The feature {feature.name!r} has {feature.share:.0%} of the influence, and "
                f"stands in for {grouping.name} = {grouping.labels[group]} (AUC {auc:.2f}). "
                "People are then compared mostly within their group, which hides unequal "
                "treatment of it. Keep it only if the decision may rest on it; otherwise learn "
                f"again with --exclude {feature.name}."
            )


def _find_proxy(values: Doubles, groups: Array, *, is_amount: bool) -> tuple[int, float] | None:
    """The group that the values give away best, and their AUC for it on rows that are held out."""
    sizes = np.bincount(groups)
    if is_amount:
        edges = np.unique(np.nanquantile(values, np.linspace(0, 1, _BANDS + 1)))
        values = np.where(np.isnan(values), -1, edges.searchsorted(values))
    codes, found = np.unique(values, return_inverse=True)[1], []
    halves = np.random.default_rng(0).integers(2, size=len(codes))
    for group in np.argsort(-sizes, kind="stable")[:_MOST_GROUPS]:
        if (fewest := min(sizes[group], len(groups) - sizes[group])) >= _FEWEST_ROWS:
            is_member, cells = groups == group, 2 * (codes.max() + 1)
            members, rows = (
                np.bincount(2 * codes + halves, among, cells) for among in (is_member, None)
            )
            shares = (members + is_member.mean()) / (rows + 1)
            auc = area_under_roc(is_member, shares[2 * codes + 1 - halves])
            # Three standard errors above chance, at least.
            if auc >= max(_TELLING, 0.5 + 3 / np.sqrt(12 * fewest)):
                found.append((round(auc, 2), -sizes[group], int(group)))
    return (max(found)[2], max(found)[0]) if found else None

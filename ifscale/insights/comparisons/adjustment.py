"""Models the decisions and the groups from the controls, and gives what is left of each.

The decisions' model has an offset for each group, so that it cannot learn unequal treatment as an
effect of the controls. E[y | x] is then its mean over the groups, as likely as x makes them, and a
gap is right if either model is.

A model learns only part of the effect of a code that few rows have, such as a postcode. Where
groups live apart, the rest would pass for a gap. So rows are compared within each such code.
The cells of a lookup table, such as a price for each grade and term, are a code of two columns.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse, special

from ifscale.insights.comparisons.rows import Figure, Reading, Rows, Sampled, Totals, share_of
from ifscale.model.basis import FEW_CATEGORIES, Basis, Places
from ifscale.model.crossfit import CrossFit, Lesson, Prediction, cross_fit, everyone
from ifscale.model.links import LOGISTIC, STRAIGHT, Link
from ifscale.model.lookups import ranks
from ifscale.model.smooth import (
    LEAST_SLOPE,
    Problem,
    Smooth,
    less_means,
    tamed,
)
from ifscale.pipeline.executor import Executor
from ifscale.runtime.arrays import Array, Doubles, Longs
from ifscale.runtime.blas import serial_blas

_MOST_CODES = 3
_WITHOUT_TERM = 0.1  # the share of a category's rows beyond which it is a code
_LEAST_AGREEMENT = 0.01  # of residuals that share a value, if that is a code
_Z_OF_BOTH, _Z_OF_ONE = 3, 5  # the evidence for it, from the decision and the group
_CROSSED_COLUMNS, _CROSSED_ROWS, _ROWS_A_CELL = 20, 10_000, 5  # in the search for a lookup table
_LEAST_CROSSED, _CROSSED_LEVEL = 0.02, 0.05  # of the variance left, and the chance of a false one
_TIMES_THE_GROUP, _FEWEST_KEPT = 5, 1_000  # the reference's rows that a group's model learns from
_TESTED_GROUPS = 5
_LEAST_CHANCE = 1e-4
_BYTES_A_TERM, _LIBRARIES = 48, 100_000_000

ALL = slice(None)
Columns = tuple[int, ...]  # of a code: one, or the two of a lookup table
Whole = tuple[Problem, Smooth]  # a fit to all the sampled rows


class Question(NamedTuple):
    controls: tuple[str, ...]
    grouping: int | None = None
    reference: int | None = None
    groups: tuple[int, ...] = ()  # to set against it
    units: tuple[str, ...] = ()  # among the controls


class Left(NamedTuple):
    """What a model leaves of a column, in some of a batch's rows."""

    values: Doubles
    rows: Longs | slice = ALL
    mass: Doubles | float = 1.0  # how far each row is in the group or in the reference
    stretch: Doubles | float = 1.0
    slope: Doubles | float = 1.0  # how far it moves with the effect of a code


@dataclass(frozen=True)
class Means:
    """Of a residual, for each value of a code."""

    keys: Doubles
    sums: Doubles  # [rows, weight or weighted residual, key]

    def __add__(self, other: Self) -> Self:
        keys, places = np.unique(np.r_[self.keys, other.keys], return_inverse=True)
        sums = [np.bincount(places, own) for own in np.hstack([self.sums, other.sums])]
        return type(self)(keys, np.array(sums))

    def at(self, keys: Doubles) -> tuple[Doubles, Doubles]:
        """The means, which are 0 for a new value, and their rows."""
        places = ranks(self.keys, keys).clip(max=len(self.keys) - 1)
        rows, weight, total = self.sums.take(places, axis=1) * (self.keys[places] == keys)
        return total / np.maximum(weight, 1e-300), rows


class Code(NamedTuple):
    columns: Columns
    means: Mapping[str, Means]  # by residual


@dataclass(frozen=True)
class Adjustment:
    question: Question
    columns: Longs  # of the rows' matrix
    names: list[str]  # the control of each of them
    basis: Basis
    figures: list[CrossFit]
    groups: dict[int, CrossFit] = field(default_factory=dict)
    noises: Sequence[float] = ()  # for each figure: the variance that is left
    codes: Sequence[Code] = ()
    mixes: Code | None = None  # each group's share of the rows with each value of the first code

    @property
    def code_names(self) -> list[str]:
        return [self.names[column] for code in self.codes for column in code.columns]

    def typical(self, figure: int, column: int) -> float:
        """The median effect of a column's categories."""
        start, stop = self.basis.starts[column : column + 2]
        effects = self.figures[figure].effects[:, start : stop - 1].mean(axis=0)
        return float(np.median(effects)) if len(effects) else 0.0


class Fitted(NamedTuple):
    """An adjustment, and the fits to the whole sample that it started from."""

    model: Adjustment
    figures: list[Whole]
    groups: dict[int, Smooth]


@dataclass(frozen=True)
class Batch:
    """Some rows under an adjustment."""

    model: Adjustment
    rows: Rows
    _levels: dict[Columns, tuple[Doubles, Longs]] = field(default_factory=dict)
    _fitted: dict[tuple[int, int | None], Doubles] = field(default_factory=dict)

    @cached_property
    def matrix(self) -> Doubles:
        return self.rows.matrix.T.take(self.model.columns, axis=0).T

    @cached_property
    def places(self) -> Places:
        return self.model.basis.locate(self.matrix)

    @cached_property
    def members(self) -> Any:
        grouping = self.model.question.grouping
        return everyone(len(self.matrix)) if grouping is None else self.rows.members[grouping]

    @cached_property
    def predictions(self) -> list[Prediction]:
        basis, fits = self.model.basis, self.rows.fits
        return [own.predict(basis, self.places, fits) for own in self.model.figures]

    @cached_property
    def offsets(self) -> list[Doubles]:
        return [own.own_offset(self.rows.fits, self.members) for own in self.model.figures]

    def fitted(self, figure: int, group: int | None = None) -> Doubles:
        """For each row as it is, or as if it were in the group."""
        if (figure, group) not in self._fitted:
            self._fitted[figure, group] = self.changed(figure, 0, group)
        return self._fitted[figure, group]

    def changed(self, figure: int, change: Doubles | float, group: int | None = None) -> Doubles:
        """The same, with something added to the terms."""
        model, predicted = self.model.figures[figure], self.predictions[figure]
        offset = self.offsets[figure] if group is None else model.offset(self.rows.fits, group)
        return model.link.mean(predicted.total + offset + change) + predicted.rest

    def variances(self, figure: int, expected: Doubles) -> Doubles | float:
        if not self.model.figures[figure].link.is_logistic:
            return self.model.noises[figure]
        chances = expected.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
        return np.asarray(chances * (1 - chances))

    def of_figure(self, figure: int) -> Left:
        left = Left(self.rows.values[figure] - self.fitted(figure))
        return self._within(f"figure {figure}", left)

    def as_reference(self, figure: int) -> Doubles:
        """What is left of it if everybody is treated as the reference is."""
        as_reference = self.fitted(figure, self.model.question.reference)
        return self.of_figure(figure).values + self.fitted(figure) - as_reference

    def of_unit(self, figure: int, name: str) -> Left:
        """Beside what a unit with the typical effect would give."""
        column = self.model.names.index(name)
        change = self.model.typical(figure, column) - self.predictions[figure].terms[column]
        left = Left(self.rows.values[figure] - self.changed(figure, change))
        return self._within(f"unit {figure} {name}", left)

    def of_group(self, group: int) -> Left:
        model, (rows, own, mass) = self.model.groups[group], self.pair(group)
        fits = self.rows.fits.take(rows, axis=1)
        predicted = model.predict(self.model.basis, self.places.of_rows(rows), fits)
        offset = sum(
            share * model.offset(fits, at) for at, share in enumerate(self.mix(group, rows))
        )
        chances = (model.link.mean(predicted.total + offset) + predicted.rest).clip(0, 1)
        slopes = mass * np.maximum(chances * (1 - chances), LEAST_SLOPE)
        left = Left(own - mass * chances, rows, mass, slope=slopes)
        return self._within(f"group {group}", left)

    def mix(self, group: int, rows: Longs) -> list[Doubles]:
        """As two shares, the log-odds of the group among the rows with the same code.

        Given those, who is in the group no longer depends on the code, as in a conditional logit.
        """
        if not (mixes := self.model.mixes) or not len(rows):
            return [np.ones(len(rows))]
        share, count = self.means_at(mixes.means[f"group {group}"], mixes.columns, rows)
        odds = np.log((share * count + 0.5) / ((1 - share) * count + 0.5))
        return [1 - odds, odds]

    def pair(self, group: int) -> tuple[Longs, Doubles, Doubles]:
        """The rows of a group and the reference: how far each is in the group, and in either."""
        own = share_of(self.members, group)
        mass = own + share_of(self.members, self.model.question.reference or 0)
        rows = np.flatnonzero(mass)
        return rows, own[rows], mass[rows]

    def levels(self, columns: Columns) -> tuple[Doubles, Longs]:
        """The distinct values of a code, and each row's place among them."""
        if columns not in self._levels:
            keys = self.matrix[:, columns[0]]
            if columns[1:]:
                first, second = self.places.at[list(columns)]
                keys = np.asarray(first * self.model.basis.starts[-1] + second, float)
            keys = np.where(np.isnan(keys), np.inf, keys)
            distinct = np.unique(keys)
            self._levels[columns] = distinct, ranks(distinct, keys)
        return self._levels[columns]

    def means_at(self, means: Means, columns: Columns, rows: Longs | slice = ALL) -> list[Doubles]:
        distinct, places = self.levels(columns)
        return [own.take(places[rows]) for own in means.at(distinct)]

    def sums(self, columns: Columns, rows: Longs | slice, *parts: Doubles) -> Means:
        distinct, places = self.levels(columns)
        sums = [np.bincount(places[rows], own, len(distinct)) for own in parts]
        return Means(distinct, np.array(sums, float))

    def _within(self, key: str, left: Left) -> Left:
        if self.rows.copies is not None:  # they are one piece of evidence
            left = left._replace(stretch=np.sqrt(self.rows.copies[left.rows]))
        for columns, means in self.model.codes:
            if key in means and len(left.values):
                mean, rows = self.means_at(means[key], columns, left.rows)
                stretch = left.stretch * np.sqrt(np.maximum(rows, 2) / np.maximum(rows - 1, 1))
                left = left._replace(values=left.values - left.slope * mean, stretch=stretch)
        return left


def _means(model: Adjustment, columns: Columns, rows: Rows) -> Totals:
    batch, question, figures = Batch(model, rows), model.question, range(len(model.figures))

    def residuals() -> Iterator[tuple[str, Left]]:
        yield from ((f"figure {at}", batch.of_figure(at)) for at in figures)
        yield from ((f"group {group}", batch.of_group(group)) for group in model.groups)
        for name in () if model.names[columns[0]] in question.units else question.units:
            yield from ((f"unit {at} {name}", batch.of_unit(at, name)) for at in figures)

    found = {}
    for key, (values, own, *_, slope) in residuals():
        weights = rows.weights[own]
        found[key] = batch.sums(
            columns, own, np.ones(len(values)), weights * slope, weights * values
        )
    return found


def _mixes(model: Adjustment, columns: Columns, rows: Rows) -> Totals:
    batch, found = Batch(model, rows), {}
    for group in model.question.groups:
        at, own, mass = batch.pair(group)
        found[f"group {group}"] = batch.sums(columns, at, mass, mass, own)
    return found


def adjust(executor: Executor, reading: Reading, sampled: Sampled, question: Question) -> Fitted:
    rows, places = sampled.rows, sampled.inputs.places
    spans = {name: range(places[name].start, places[name].stop) for name in question.controls}
    columns = np.array([at for span in spans.values() for at in span], np.int64)
    names = [name for name, span in spans.items() for _ in span]
    with serial_blas():
        basis = Basis.of(rows.matrix[:, columns], sampled.inputs.sizes[columns])
    terms = len(basis.column_of_term)
    needed = _LIBRARIES + _BYTES_A_TERM * terms * (len(rows.matrix) + terms)
    executor.workers.storage.reserve(needed, "Modelling the decisions", "use fewer features")
    model = Adjustment(question, columns, names, basis, [])
    fitted = _fit(executor, reading, Batch(model, rows))
    if codes := _codes(Batch(fitted.model, rows), sampled.independent):
        task, description = partial(_mixes, model, codes[0]), f"Counting by {names[codes[0][0]]}"
        mixes = reading.total(executor, description, task) if question.groups else {}
        fitted = _fit(executor, reading, Batch(replace(model, mixes=Code(codes[0], mixes)), rows))
    model = fitted.model
    for code in codes:
        task = partial(_means, model, code)
        means = reading.total(executor, f"Allowing for {names[code[0]]}", task)
        model = replace(model, codes=[*model.codes, Code(code, means)])
    return fitted._replace(model=model)


def _fit(executor: Executor, reading: Reading, batch: Batch) -> Fitted:
    from ifscale.model.folds import fitting

    model, rows, figures, wholes = batch.model, batch.rows, [], []
    levels = batch.levels(model.mixes.columns)[1] if model.mixes else None
    parts = batch.places, model.basis.design(batch.places), batch.members, rows.weights
    lesson, stage = Lesson(*parts, rows.fits, reading.folds, levels), executor.progress.stage
    with stage("compare", "Modelling the decisions"), fitting(executor.workers) as each:
        fit = partial(cross_fit, model.basis, each=each)
        of_figure = partial(fit, shrinks=False, is_seen=~np.isin(model.names, model.question.units))
        for figure, values in zip(reading.figures, rows.values, strict=True):
            target = values if figure.is_rate else tamed(values)
            own, problem, whole = of_figure(lesson, target, links=_links(figure, target))
            figures.append(own)
            wholes.append((problem, whole))
        groups = {group: _fit_group(fit, batch, lesson, group) for group in model.question.groups}
    model = replace(model, figures=figures, groups={at: own for at, (own, _) in groups.items()})
    batch, noises = Batch(model, rows), []
    for left in (batch.of_figure(at).values for at in range(len(figures))):
        left = left if levels is None else less_means(left, levels, rows.weights)
        noises.append(float(np.mean(left**2)))
    return Fitted(
        replace(model, noises=noises), wholes, {at: own for at, (_, own) in groups.items()}
    )


def _links(figure: Figure, target: Doubles) -> list[Link]:
    """The columns may add to an amount or, if it is never negative, multiply it."""
    if figure.is_rate:
        return [LOGISTIC]
    is_positive = figure.centre > 0 and target.min() >= -figure.centre / figure.unit * (1 + 1e-9)
    return [STRAIGHT, Link(bend=figure.unit / figure.centre)] if is_positive else [STRAIGHT]


def _fit_group(
    fit: Callable[..., Any], batch: Batch, lesson: Lesson, group: int
) -> tuple[CrossFit, Smooth]:
    rows, own, mass = batch.pair(group)
    members, others = np.flatnonzero(own), np.flatnonzero(own == 0)
    step = max(1, len(others) // max(_FEWEST_KEPT, _TIMES_THE_GROUP * len(members)))
    kept = np.sort(np.r_[members, others[::step]])
    weights = (lesson.weights[rows] * mass * np.where(own, 1, step))[kept]
    mixes = sparse.csc_array(np.column_stack(batch.mix(group, rows[kept])))
    lesson = lesson.of_rows(rows[kept], mixes, weights)
    is_seen, target = np.ones(len(lesson.places.at), bool), (own / mass)[kept]
    model, _, whole = fit(lesson, target, links=[LOGISTIC], shrinks=True, is_seen=is_seen)
    return model, whole


def _codes(batch: Batch, independent: Longs) -> list[Columns]:
    """Large categories, numbers and dates that behave like one, a lookup table, and last units."""
    model, basis, found = batch.model, batch.model.basis, []
    residuals = [[batch.of_figure(at) for at in range(len(model.figures))]]
    if model.groups:
        residuals.append(list(map(batch.of_group, list(model.groups)[:_TESTED_GROUPS])))
    is_independent = np.zeros(len(batch.matrix), bool)
    is_independent[independent] = True
    for column in np.flatnonzero((basis.sizes == 0) | (basis.sizes > FEW_CATEGORIES)).tolist():
        is_category = basis.sizes[column] > 0
        if (
            is_category
            and np.mean(batch.places.at[column] == basis.starts[column + 1] - 1) < _WITHOUT_TERM
        ):
            continue
        levels = batch.levels((column,))[1]
        agree = [max(_agreement(levels, is_independent, own) for own in some) for some in residuals]
        is_shared = np.mean(np.bincount(levels[independent])[levels[independent]] > 1) > 0.5
        if (
            (agree[1:] and min(agree) > _Z_OF_BOTH)
            or (is_shared and is_category)
            or (max(agree) > _Z_OF_ONE and (is_shared or not agree[1:]))
        ):
            found.append((-sum(agree), column))
    codes: list[Columns] = [(column,) for _, column in sorted(found)[:_MOST_CODES]]
    codes += _lookup_tables(batch, independent[:_CROSSED_ROWS])
    return sorted(codes, key=lambda code: model.names[code[0]] in model.question.units)


def _lookup_tables(batch: Batch, rows: Longs) -> list[Columns]:
    """For each figure, the two columns of few values whose cells hold most that curves miss.

    Trees cannot be left to learn it: a small table has none, and a unit that gets the cases of
    some cells takes their effect before they do.
    """
    model, places = batch.model, batch.places.of_rows(rows)
    is_discrete = (model.basis.sizes >= 0) & (np.mean(places.beyond > 0, axis=1) < _WITHOUT_TERM)
    discrete = np.flatnonzero(is_discrete & ~np.isin(model.names, model.question.units))
    levels = places.at - model.basis.starts[:-1, None]
    found: list[Columns] = []
    for figure, predicted in enumerate(batch.predictions):
        left = tamed((batch.of_figure(figure).values + predicted.rest)[rows])
        order = np.argsort(-predicted.terms[discrete].var(axis=1), kind="stable")
        pairs = list(combinations(sorted(discrete[order[:_CROSSED_COLUMNS]].tolist()), 2))
        shares = [
            _crossed(levels[first], levels[second], left, len(pairs)) for first, second in pairs
        ]
        if max(shares, default=0) > _LEAST_CROSSED:
            found.append(pairs[int(np.argmax(shares))])
    return list(dict.fromkeys(found))[:_MOST_CODES]


def _crossed(first: Longs, second: Longs, left: Doubles, tests: int) -> float:
    """The share of the residuals' variance that two columns' cells explain, or 0 if in doubt."""
    cells = first * (second.max() + 1) + second
    totals = np.array([np.bincount(cells, own) for own in (None, left, left**2)])
    counts, sums, squares = totals[:, totals[0] > 0]
    freedom = len(counts) + 1 - sum(np.count_nonzero(np.bincount(own)) for own in (first, second))
    if freedom < 1 or len(counts) * _ROWS_A_CELL > len(left) or not squares.any():
        return 0.0
    statistic = np.sum(sums**2 / np.maximum(squares, counts * np.mean(left**2)))
    if special.chdtrc(freedom, statistic) * tests > _CROSSED_LEVEL:
        return 0.0
    return float(np.sum((sums**2 - squares) / counts) / squares.sum())


def _agreement(levels: Array, is_independent: Array, left: Left) -> float:
    """In standard errors, how far residuals that share a level agree. 0 if too little to matter."""
    is_used = is_independent[left.rows]
    levels, values = levels[left.rows][is_used], left.values[is_used]
    powers = np.array([np.bincount(levels, values**power) for power in (0, 1, 2, 4)])
    counts, sums, squares, fourths = powers[:, powers[0] > 1]
    # Each level counts once, or one common value such as 0 would make a code of an amount.
    pairs = counts * (counts - 1)
    covariances = (sums**2 - squares) / pairs
    if len(pairs) <= FEW_CATEGORIES or covariances.mean() <= _LEAST_AGREEMENT * np.mean(values**2):
        return 0.0
    by_chance = np.mean(2 * (squares**2 - fourths) / pairs**2)
    return float(covariances.mean() / np.sqrt(max(by_chance, covariances.var()) / len(pairs)))

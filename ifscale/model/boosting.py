"""Gradient-boosted trees over bytes, grown leaf by leaf from histograms, as LightGBM does.

An audit fits hundreds of small models. scikit-learn's would hold the GIL for most of that time,
and can be saved only as pickles. These are plain data, and score 32 rows to an instruction.
"""

from typing import NamedTuple, Self

import numpy as np

from ifscale.model.links import LOGISTIC, STRAIGHT
from ifscale.model.lookups import ranks
from ifscale.runtime.arrays import Array, Bytes, Doubles, Ints, Longs, frozen, int64
from ifscale.runtime.compilers import bundle
from ifscale.runtime.jit import inlined, kernel, subroutine

MOST_CATEGORIES = 250
_MISSING = 255  # the last bin
_FEWEST_IN_LEAF, _ROWS_A_BIN, _LEAST_CURVATURE = 10, 8, 1e-3
_PENALTY, _OF_A_CATEGORY = 1.0, 10.0  # what is added to a leaf's curvature, and to a category's
_ALL_BINS, _FEWEST_BINS = 16_000, 16  # the columns of a wide table share them
_TRIED_COLUMNS = 0.5  # at each split
_STOPPING_EVERY, _FEWEST_TO_STOP, _UNCHECKED_TREES = 10, 500, 50
_LEAST_PROGRESS = 1e-4
_BLOCK = 2_048  # rows, whose leaves stay in the cache


class Growth(NamedTuple):
    rate: float
    leaves: int
    patience: int  # trees without progress on the rows held out


class Forest(NamedTuple):
    """All rows start in leaf 0. A step moves those of one leaf whose bin lies in a range."""

    edges: list[Doubles | None]  # of each column's bins. A category's number is its bin.
    steps: Ints  # [step, column or leaf or new leaf or first bin or how many more]
    stops: Ints  # of each tree's steps
    values: Doubles  # [tree, leaf]
    intercept: float

    def logits(self, matrix: Doubles) -> Doubles:
        total, leaves = np.full(len(matrix), self.intercept), np.empty(_BLOCK, np.uint8)
        parts = _binned(self.edges, matrix), self.steps, self.stops, self.values
        _add_trees(*map(frozen, parts), leaves, total)  # type: ignore[call-arg]
        return total

    @classmethod
    def fit(
        cls,
        matrix: Doubles,
        is_category: Array,
        target: Array,
        weights: Doubles | None,
        growth: Growth,
        most: int,
    ) -> Self:
        """Of a truth's log-odds, or of an amount. One row in ten tells it when to stop."""
        rows, link = len(matrix), LOGISTIC if target.dtype == bool else STRAIGHT
        held = slice(0, rows if rows >= _FEWEST_TO_STOP else 0, _STOPPING_EVERY)
        is_seen, weights = np.ones(rows, bool), np.ones(rows) if weights is None else weights
        is_seen[held] = False
        pairs = zip(matrix.T, is_category, strict=True)
        share = max(_FEWEST_BINS, _ALL_BINS // max(1, len(is_category)))
        edges = [None if is_code else _edges(values, share) for values, is_code in pairs]
        bins, seen = frozen(_binned(edges, matrix).T), weights * is_seen
        mean = (seen @ target + 0.5 * link.is_logistic) / (seen.sum() + link.is_logistic or 1)
        start = float(np.log(mean / (1 - mean)) if link.is_logistic else mean)
        grower, rng = _Grower.of(bins, is_category, growth.leaves), np.random.default_rng(0)
        grower.gradients[:, 2], logits = is_seen, np.full(rows, start)
        least = _LEAST_PROGRESS * (1 if link.is_logistic else target.var() / 2)
        steps, values, losses = [], [], []
        for _ in range(most if held.stop else min(most, _UNCHECKED_TREES)):
            fitted = link.mean(logits)
            grower.gradients[:, 0] = seen * (fitted - target)
            grower.gradients[:, 1] = seen * fitted * (1 - fitted) if link.is_logistic else seen
            order = rng.random(grower.is_tried.shape).argsort(axis=1)
            grower.is_tried[:] = order < max(1, _TRIED_COLUMNS * len(edges))
            count = _grow(bins, grower, growth.rate, logits)
            steps.append(grower.steps[:count].copy())
            values.append(grower.values.copy())
            if held.stop:
                costs = link.cost(logits[held]) - target[held] * logits[held]
                losses.append(weights[held] @ costs / (weights[held].sum() or 1))
                recent = losses[-growth.patience - 1 :]
                if len(recent) > growth.patience and min(recent[1:]) >= recent[0] - least:
                    break
        stops = np.cumsum(list(map(len, steps)), dtype=np.int32)
        return cls(edges, np.vstack(steps), stops, np.array(values), start)


def _edges(values: Doubles, most: int) -> Doubles:
    """Halfway between values, with about as many rows in each bin."""
    known = np.sort(values[~np.isnan(values)])
    most, lows = min(most, _MISSING - 1, 32 + len(known) // _ROWS_A_BIN), np.unique(known)
    distinct = lows
    if len(lows) > most:
        lows = np.unique(known[np.arange(1, most + 1) * len(known) // (most + 1)])
    above = distinct.searchsorted(lows[lows < distinct[-1:].max(initial=-np.inf)], "right")
    return np.asarray(distinct[above - 1] / 2 + distinct[above] / 2)


def _binned(edges: list[Doubles | None], matrix: Doubles) -> Bytes:
    """[column, row]"""
    bins = np.empty(matrix.T.shape, np.uint8)
    for own, cuts, values in zip(bins, edges, matrix.T, strict=True):
        own[:] = np.where(
            np.isnan(values), _MISSING, values if cuts is None else ranks(cuts, values)
        )
    return bins


@kernel
def _add_trees(
    bins: Bytes, steps: Ints, stops: Ints, values: Doubles, leaves: Bytes, total: Doubles
) -> None:
    for first in range(0, len(total), _BLOCK):
        sums, start = total[first : first + _BLOCK], 0
        for tree in range(len(stops)):
            for row in range(len(sums)):
                leaves[row] = 0
            for step in range(start, stops[tree]):
                own = bins[steps[step, 0]][first : first + _BLOCK]
                old, new = np.uint8(steps[step, 1]), np.uint8(steps[step, 2])
                low, more = np.uint8(steps[step, 3]), np.uint8(steps[step, 4])
                for row in range(len(sums)):
                    moves = (leaves[row] == old) & (np.uint8(own[row] - low) <= more)
                    leaves[row] = new if moves else leaves[row]
            start, added = int64(stops[tree]), values[tree]
            for row in range(len(sums)):
                sums[row] += added[leaves[row]]


@bundle
class _Grower(NamedTuple):
    """All that one tree is grown in."""

    sizes: Longs  # of each column's bins, but for the missing one
    is_category: Array
    gradients: Doubles  # [row, gradient or curvature or 1], or zeros for a row held out
    is_tried: Array  # [search for a split, column]
    order: Ints  # [the rows by leaf or room to move them, row]
    spans: Longs  # [leaf, start or stop in the order, or the column of its best split]
    histograms: Doubles  # [leaf, column, bin, sum of each gradient]
    gains: Doubles  # [leaf]
    moved: Array  # [leaf, bin]: whether its best split moves it to a new leaf
    sequence: Longs  # bins, in the order in which they are tried
    ratios: Doubles  # of those
    steps: Ints
    values: Doubles  # [leaf]

    @classmethod
    def of(cls, bins: Bytes, is_category: Array, leaves: int) -> Self:
        rows, columns = bins.shape
        return cls(
            bins.max(axis=0, where=bins < _MISSING, initial=0).astype(np.int64) + 1,
            np.array(is_category, bool),
            np.zeros((rows, 3)),
            np.empty((2 * leaves, columns), bool),
            np.empty((2, rows), np.int32),
            np.empty((leaves, 3), np.int64),
            np.empty((leaves, columns, _MISSING + 1, 3)),
            np.empty(leaves),
            np.empty((leaves, _MISSING + 1), bool),
            np.empty(_MISSING + 1, np.int64),
            np.empty(_MISSING + 1),
            np.empty((leaves * (_MISSING + 1), 5), np.int32),
            np.empty(leaves),
        )


@subroutine
def _count(bins: Bytes, grower: _Grower, leaf: int) -> None:
    own, gradients = grower.histograms[leaf], grower.gradients
    for column in range(len(own)):
        for place in range(-1, grower.sizes[column]):
            own[column, place, 0] = own[column, place, 1] = own[column, place, 2] = 0
    for at in range(grower.spans[leaf, 0], grower.spans[leaf, 1]):
        row = np.uint64(grower.order[0, np.uint64(at)])
        slope, curvature, count = gradients[row, 0], gradients[row, 1], gradients[row, 2]
        for column in range(len(own)):
            place = bins[row, column]
            own[column, place, 0] += slope
            own[column, place, 1] += curvature
            own[column, place, 2] += count


@inlined
def _totals(own: Doubles, size: int) -> tuple[float, float, float]:
    slope = curvature = count = 0.0
    for place in range(-1, size):
        slope, curvature = slope + own[place, 0], curvature + own[place, 1]
        count += own[place, 2]
    return slope, curvature, count


@inlined
def _arrange(grower: _Grower, own: Doubles, column: int, turn: int) -> int:
    """Fills the `sequence`, of which a split moves a first part. Gives its length.

    Amounts ascend, the second time after the missing. Common categories go by their gradient,
    the second time backwards.
    """
    sequence, ratios, length = grower.sequence, grower.ratios, 0
    if not grower.is_category[column]:
        sequence[0] = _MISSING
        for place in range(grower.sizes[column]):
            sequence[turn + place] = place
        return 0 if turn and not own[_MISSING, 2] else int(turn + grower.sizes[column])
    for place in range(-1, grower.sizes[column]):
        if own[place, 2] >= _FEWEST_IN_LEAF:
            ratio, at = (1 - 2 * turn) * own[place, 0] / (own[place, 1] + _OF_A_CATEGORY), length
            while at and ratios[at - 1] > ratio:
                sequence[at], ratios[at], at = sequence[at - 1], ratios[at - 1], at - 1
            sequence[at], ratios[at], length = place & _MISSING, ratio, length + 1
    return (length + 1) // 2


@subroutine
def _find_split(grower: _Grower, leaf: int, search: int) -> None:
    slope, curvature, count = _totals(grower.histograms[leaf, 0], grower.sizes[0])
    grower.values[leaf], grower.gains[leaf] = -slope / (curvature + _PENALTY), 0
    best = unsplit = slope**2 / (curvature + _PENALTY) * (1 + 1e-12)
    for column in range(len(grower.sizes) if count >= 2 * _FEWEST_IN_LEAF else 0):
        own = grower.histograms[leaf, column]
        for turn in range(2 * grower.is_tried[search, column]):
            slopes = curvatures = counts = chosen = 0.0
            taken = 0
            for at in range(_arrange(grower, own, column, turn)):
                place = np.uint64(grower.sequence[at])
                slopes, curvatures = slopes + own[place, 0], curvatures + own[place, 1]
                counts, rest = counts + own[place, 2], curvature - curvatures
                worth = slopes**2 / (curvatures + _PENALTY) + (slope - slopes) ** 2 / (
                    rest + _PENALTY
                )
                if (
                    worth > best
                    and min(counts, count - counts) >= _FEWEST_IN_LEAF
                    and min(curvatures, rest) >= _LEAST_CURVATURE
                ):
                    best, taken, chosen = worth, at + 1, counts
            if taken:
                grower.gains[leaf], grower.spans[leaf, 2] = best - unsplit, column
                for unmoved in range(_MISSING):
                    grower.moved[leaf, unmoved] = False
                # If no row here is missing, such a row will go with the most.
                grower.moved[leaf, _MISSING] = not own[_MISSING, 2] and 2 * chosen > count
                for at in range(taken):
                    grower.moved[leaf, grower.sequence[at]] = True


@inlined
def _split(bins: Bytes, grower: _Grower, leaf: int, new: int) -> None:
    order, moved, column = grower.order, grower.moved[leaf], np.uint64(grower.spans[leaf, 2])
    stay, stop, go = grower.spans[leaf, 0], grower.spans[leaf, 1], 0
    for at in range(grower.spans[leaf, 0], stop):
        row = order[0, np.uint64(stay)] = order[1, np.uint64(go)] = order[0, np.uint64(at)]
        moves = moved[bins[np.uint64(row), column]]
        stay, go = stay + (not moves), go + moves
    for at in range(go):
        order[0, stay + at] = order[1, at]
    grower.spans[leaf, 1], grower.spans[new, 0], grower.spans[new, 1] = stay, stay, stop
    # Only the smaller side is counted, and the other is what that leaves.
    whole, part = grower.histograms[leaf], grower.histograms[new]
    is_new_smaller = go <= stay - grower.spans[leaf, 0]
    if not is_new_smaller:
        grower.spans[new, 0], grower.spans[new, 1] = grower.spans[leaf, 0], stay
    _count(bins, grower, new)
    grower.spans[new, 0], grower.spans[new, 1] = stay, stop
    for own in range(len(whole)):
        for place in range(-1, grower.sizes[own]):
            for kind in range(3):
                small, large = (
                    part[own, place, kind],
                    whole[own, place, kind] - part[own, place, kind],
                )
                part[own, place, kind] = small if is_new_smaller else large
                whole[own, place, kind] = large if is_new_smaller else small


@kernel
def _grow(bins: Bytes, grower: _Grower, rate: float, logits: Doubles) -> int:
    """Grows one tree, and adds it to the logits. Gives the number of its steps."""
    for row in range(len(bins)):
        grower.order[0, row] = row
    grower.spans[0, 0], grower.spans[0, 1], steps, leaves = 0, len(bins), 0, int64(1)
    _count(bins, grower, int64(0))
    _find_split(grower, int64(0), int64(0))
    while leaves < len(grower.values):
        leaf = int64(0)
        for other in range(leaves):
            leaf = other if grower.gains[other] > grower.gains[leaf] else leaf
        if grower.gains[leaf] <= 0:
            break
        moved = grower.moved[leaf]
        for place in range(_MISSING + 1):
            if moved[place] and place and moved[place - 1]:
                grower.steps[steps - 1, 4] += 1
            elif moved[place]:
                step, steps = grower.steps[steps], steps + 1
                step[0], step[1], step[2], step[3], step[4] = (
                    grower.spans[leaf, 2],
                    leaf,
                    leaves,
                    place,
                    0,
                )
        _split(bins, grower, leaf, leaves)
        _find_split(grower, leaf, 2 * leaves - 1)
        _find_split(grower, leaves, 2 * leaves)
        leaves += 1
    for leaf in range(len(grower.values)):
        value = grower.values[leaf] = rate * grower.values[leaf] if leaf < leaves else 0.0
        for at in (
            range(grower.spans[leaf, 0], grower.spans[leaf, 1]) if leaf < leaves else range(0)
        ):
            logits[np.uint64(grower.order[0, np.uint64(at)])] += value
    return steps

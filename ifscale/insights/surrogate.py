"""A model of the decisions that sees the features and never the group.

A logistic regression catches smooth trends, also beyond the range of most rows. Boosted trees on
top of it catch steps and interactions. Each half of the rows is predicted by a model fitted on
the other half, so that no row's own decision leaks into its prediction.
"""

from typing import NamedTuple

import numpy as np

from ifscale.neighbours.records import MISSING, WIDE_CODE, value_of
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array, Bytes, Doubles, Floats, Ints, Words, frozen
from ifscale.runtime.jit import kernel
from ifscale.runtime.workers import Workers

_MOST_CELLS = 2_000_000  # rows times features to fit on
_MOST_ROWS = 100_000
_BINS = 64
_MOST_TERMS = 400
_TREES, _DEPTH, _LEARNING_RATE = 100, 4, 0.3


def blind_chances(layout: Array, records: Words, positive: Array, workers: Workers) -> Floats:
    """Each row's chance of a positive decision, judged from the fields in `layout`."""
    shuffled = np.random.default_rng(0).permutation(len(records))
    size = min(_MOST_ROWS, max(5_000, _MOST_CELLS // len(layout)), len(records) // 2)
    halves = [np.sort(shuffled[:size]), np.sort(shuffled[size : 2 * size])]
    models = workers.map(lambda r: _Model(layout, _unpack(layout, records[r]), positive[r]), halves)
    chances = np.empty(len(records), np.float32)

    def predict(span: range) -> None:
        part = slice(span.start, span.stop)
        chances[part] = models[0].predict(_unpack(layout, records[part]))

    workers.map(predict, tuning.spans(len(records), 1 + _MOST_CELLS // 4 // len(layout)))
    chances[halves[0]] = models[1].predict(_unpack(layout, records[halves[0]]))
    return chances


def _unpack(layout: Array, records: Words) -> Doubles:
    values = np.empty((len(layout), len(records)))
    _fill_values(frozen(layout), frozen(records), values)
    return values


@kernel
def _fill_values(layout: Array, records: Words, values: Doubles) -> None:
    for position in range(len(layout)):
        for row in range(len(records)):
            values[position, row] = value_of(layout[position], records, row)


def _logistic(logits: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-np.clip(logits, -30, 30))))


class _Trees(NamedTuple):
    """Trees that ask the same question at every node of a level: is the bin at most the cut?"""

    fields: Ints  # [tree, level]
    cuts: Ints
    leaves: Doubles  # [tree, leaf]


class _Model:
    def __init__(self, layout: Array, values: Doubles, positive: Array) -> None:
        self._is_category = layout["kind"] <= WIDE_CODE
        present = [row[row != MISSING] if (row != MISSING).any() else np.zeros(1) for row in values]
        self._centres = np.array([row.mean() for row in present])
        self._spreads = np.array([row.std() or 1 for row in present])
        self._levels = int(np.clip(_MOST_TERMS // len(layout), 2, _BINS))
        terms = self._terms(values)
        self._used = np.flatnonzero(terms.any(axis=1))
        self._weights = _regress(terms[self._used], positive)
        logits = self._weights @ terms[self._used].astype(float)

        quantiles = np.linspace(0, 1, _BINS - 1)[1:-1]
        self._edges = [np.append(np.quantile(row, quantiles), MISSING / 2) for row in present]
        self._trend_edges = np.quantile(logits, quantiles)
        # Categories are binned in the order of their positive rates, so that one cut sorts them.
        codes = np.minimum(values, 255).astype(np.int64)
        self._ranks = [
            _rank_by_rate(row, positive) if c else None
            for row, c in zip(codes, self._is_category, strict=True)
        ]
        shape = (_TREES, _DEPTH)
        self._trees = _Trees(
            np.zeros(shape, np.int32), np.zeros(shape, np.int32), np.zeros((_TREES, 2**_DEPTH))
        )
        self._boost(self._bins(values, logits), positive, logits)

    def _terms(self, values: Doubles) -> Floats:
        terms = [np.ones(values.shape[1])]
        for position, row in enumerate(values):
            if self._is_category[position]:
                terms += [row == code for code in range(1, self._levels + 1)]
            else:
                known = np.where(row == MISSING, self._centres[position], row)
                terms += [
                    (known - self._centres[position]) / self._spreads[position],
                    row == MISSING,
                ]
        return np.array(terms, np.float32)

    def _bins(self, values: Doubles, logits: Doubles) -> Bytes:
        bins = [
            np.searchsorted(edges, row)
            if ranks is None
            else ranks[np.minimum(row, 255).astype(int)]
            for row, edges, ranks in zip(values, self._edges, self._ranks, strict=True)
        ]
        return np.array([*bins, np.searchsorted(self._trend_edges, logits)], np.uint8)

    def _boost(self, bins: Bytes, positive: Array, logits: Doubles) -> None:
        sums = np.empty((2**_DEPTH, _BINS, 2))
        for fields, cuts, leaves in zip(*self._trees, strict=True):
            chances = _logistic(logits)
            slopes = np.column_stack([positive - chances, chances * (1 - chances)])
            leaf_of_row = np.zeros(len(logits), np.uint8)
            for level in range(_DEPTH):
                fields[level], cuts[level] = _best_question(
                    bins, slopes, leaf_of_row, sums[: 2**level]
                )
                leaf_of_row = 2 * leaf_of_row + (bins[fields[level]] > cuts[level])
            gradient, curvature = (np.bincount(leaf_of_row, s, len(leaves)) for s in slopes.T)
            leaves[:] = _LEARNING_RATE * gradient / (curvature + 5)
            logits = logits + leaves[leaf_of_row]

    def predict(self, values: Doubles) -> Array:
        logits = self._weights @ self._terms(values)[self._used].astype(float)
        bins = self._bins(values, logits)
        for fields, cuts, leaves in zip(*self._trees, strict=True):
            leaf_of_row = np.zeros(len(logits), np.uint8)
            for field, cut in zip(fields.tolist(), cuts.tolist(), strict=True):
                leaf_of_row = 2 * leaf_of_row + (bins[field] > cut)
            logits += leaves.take(leaf_of_row)
        return _logistic(logits)


def _regress(terms: Floats, positive: Array) -> Doubles:
    """Logistic regression with a ridge, by damped Newton steps."""
    weights = np.zeros(len(terms))
    for _ in range(12):
        chances = _logistic(weights.astype(np.float32) @ terms)
        curvature = (terms * np.maximum(chances * (1 - chances), 1e-4)) @ terms.T
        gradient = terms @ (positive - chances) - weights
        weights += np.linalg.solve(curvature + np.eye(len(terms)), gradient)
    return weights


def _rank_by_rate(codes: Array, positive: Array) -> Array:
    rows = np.bincount(codes, minlength=256)
    rates = (np.bincount(codes, positive, 256) + 10 * positive.mean()) / (rows + 10)
    distinct = np.unique(rates)
    return np.asarray(
        np.searchsorted(distinct, rates) * min(1, (_BINS - 1) / len(distinct)), np.uint8
    )


@kernel
def _best_question(
    bins: Bytes, slopes: Doubles, leaf_of_row: Bytes, sums: Doubles
) -> tuple[int, int]:
    best, best_gain = (0, 0), -1.0
    for field in range(len(bins)):
        for leaf in range(len(sums)):
            for cut in range(_BINS):
                sums[leaf, cut, 0] = sums[leaf, cut, 1] = 0
        for row in range(len(slopes)):
            sums[leaf_of_row[row], bins[field, row], 0] += slopes[row, 0]
            sums[leaf_of_row[row], bins[field, row], 1] += slopes[row, 1]
        for leaf in range(len(sums)):
            for cut in range(1, _BINS):
                sums[leaf, cut, 0] += sums[leaf, cut - 1, 0]
                sums[leaf, cut, 1] += sums[leaf, cut - 1, 1]
        for cut in range(_BINS - 1):
            gain = 0.0
            for leaf in range(len(sums)):
                gradient, curvature = sums[leaf, cut, 0], sums[leaf, cut, 1]
                gain += gradient**2 / (curvature + 5)
                gain += (sums[leaf, -1, 0] - gradient) ** 2 / (sums[leaf, -1, 1] - curvature + 5)
            if gain > best_gain:
                best, best_gain = (field, cut), gain
    return best

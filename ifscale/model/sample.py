"""The rows that a model learns from, and their folds, the same for any row order.

The rows, sorted by a hash of their content, are sampled at even steps and dealt to the folds in
turn. Rows of equal content are thus spread over the folds. But a person's rows share a fold lest
they vouch for each other, and so do copies that chance would not make.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ifscale.model.inputs import Inputs
from ifscale.phrases import counted
from ifscale.runtime.arrays import Array, Doubles, Ints, Longs, Words
from ifscale.runtime.workers import Workers

_FEWEST_ROWS, _FEWEST_OF_EACH = 50, 10
_MOST_REPEATS, _BEYOND_CHANCE = 10, 1e-4


class NoModelError(Exception):
    """Its text is the reason, as a clause."""


def check_decisions(target: Array) -> None:
    if target.dtype == bool:
        check_counts(len(target), int(np.count_nonzero(target)))
    else:
        check_amounts(len(target), target.min(), target.max())


def check_amounts(total: int, low: float, high: float) -> None:
    check_counts(total, total // 2 * (low < high))


def check_counts(total: int, positives: int) -> None:
    rarer = min(positives, total - positives)
    if total < _FEWEST_ROWS:
        rows = counted(total, "row")
        raise NoModelError(f"the table has {rows}, and a model needs {_FEWEST_ROWS}")
    if not rarer:
        raise NoModelError("every row has the same decision")
    if rarer < _FEWEST_OF_EACH:
        rows = counted(rarer, "row has", "rows have")
        raise NoModelError(f"only {rows} the rarer decision, and a model needs {_FEWEST_OF_EACH}")


def content_hashes(inputs: Inputs, target: Array, workers: Workers) -> Words:
    """The top bit is set for a negative decision, and never for an amount."""
    hashes = inputs.hashes(target, workers)
    hashes >>= np.uint64(1)
    if target.dtype == bool:
        np.bitwise_or(hashes, np.uint64(1 << 63), out=hashes, where=~target)
    return hashes


def picked_ranks(rows: int, positives: int, size: int) -> tuple[Longs, Doubles]:
    """Places among the sorted hashes, and how many rows each stands for, relative to the others."""
    size, ranks, weights = min(rows, size), [], []
    for side in filter(len, (range(positives), range(positives, rows))):
        # A rare decision gets more than its share, or the sample might miss it.
        count = max(len(side) * size // rows, min(len(side), size // 8))
        ranks.append(side.start + np.arange(count) * len(side) // count)
        weights.append(np.full(count, len(side) / count * size / rows))
    return np.concatenate(ranks), np.concatenate(weights)


class Picks:
    """Finds the sampled contents among any rows' hashes."""

    def __init__(self, picked: Words) -> None:
        bits = len(picked).bit_length() + 4
        self._picked, self._shift = picked, np.uint64(64 - bits)
        self._sieve = np.zeros(1 << bits, bool)
        self._sieve[picked >> self._shift] = True

    def find(self, hashes: Words) -> tuple[Longs, Longs]:
        """The rows whose content was sampled, and the place of its first copy."""
        rows = np.flatnonzero(self._sieve.take((hashes >> self._shift).view(np.int64)))
        places = np.minimum(np.searchsorted(self._picked, hashes[rows]), len(self._picked) - 1)
        is_found = self._picked[places] == hashes[rows]
        return rows[is_found], places[is_found]


@dataclass
class Sample:
    """The positive rows and then the negative ones, each in the order of their hashes."""

    total: int  # the rows of the table
    picked: Words
    weights: Doubles
    folds: int
    matrix: Doubles
    rows: Longs  # one with each picked content
    sizes: Longs  # of each column's categories, or 0
    people: Ints | None  # of its rows
    amounts: Doubles | None = None  # if they are the target; all rows then count as positive

    @classmethod
    def draw(
        cls,
        inputs: Inputs,
        target: Array,
        workers: Workers,
        *,
        size: int,
        folds: int,
        known: Array | slice = slice(None),
        hashes: Words | None = None,
    ) -> Self:
        """About `size` of the `known` rows, or all of them."""
        contents = content_hashes(inputs, target, workers) if hashes is None else hashes
        ordered = workers.storage.zeros(len(target[known]), np.uint64)
        ordered[:] = contents[known]
        ordered.sort()
        positives = int(ordered.searchsorted(np.uint64(1 << 63)))
        ranks, weights = picked_ranks(len(ordered), positives, size)
        picks = Picks(picked := ordered[ranks])
        matrix, origins = np.empty((len(picked), len(inputs.sizes))), np.empty_like(ranks)

        def gather(chunk: int) -> None:
            rows, places = picks.find(contents[inputs.spans[chunk]])
            matrix[places] = inputs.matrix(chunk, rows)
            origins[places] = inputs.spans[chunk].start + rows

        workers.map(gather, range(len(inputs.spans)))
        rows = origins[first := np.searchsorted(picked, picked)]
        people = None if inputs.people is None else inputs.people[rows]
        amounts = None if target.dtype == bool else target[rows]
        found = matrix[first], rows, inputs.sizes, people, amounts
        return cls(len(contents), picked, weights, folds, *found)

    @property
    def positive(self) -> Array:
        return self.picked < np.uint64(1 << 63)

    def deal(self) -> Longs:
        """The fold of each sampled row."""
        places, first = np.arange(len(self.picked)), np.searchsorted(self.picked, self.picked)
        copies = np.bincount(first)[first]
        rows = np.flatnonzero((copies > 1) & (copies <= _MOST_REPEATS))
        twins = np.full(len(rows), float(self.total))  # that independent columns would give
        for values in self.matrix.T if len(rows) else ():
            _, kinds, counts = np.unique(values, return_inverse=True, return_counts=True)
            twins *= counts[kinds[rows]] / len(values)
        repeats = rows[twins < _BEYOND_CHANCE]
        places[repeats] = first[repeats]
        if self.people is None:
            return places % self.folds
        dealt = np.where(self.people < 0, places, self.people) % self.folds
        target = self.positive if self.amounts is None else self.amounts
        for held in dealt == np.arange(self.folds)[:, None]:
            if not held.any() or len(np.unique(target[~held])) < 2:
                raise NoModelError("too few people have each decision")
        return dealt

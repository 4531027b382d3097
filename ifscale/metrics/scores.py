"""The tie rule, and the individual consistency that it gives a row's neighbour counts."""

from typing import NamedTuple

import numpy as np

from ifscale.neighbours.shells import CLOSER, EARLIEST, TIED, Found
from ifscale.runtime.arrays import Array, Bytes, Codes, Doubles, Ints, Longs, frozen, int64
from ifscale.runtime.jit import inlined, kernel

# An amount is two summands of so many bits.
HALF_BITS = 30
# Scores this near each other, or this near the threshold, count as equal to it.
SAME_SCORE = 1e-12
# The grid of thresholds 0, 0.1, ..., 1.
STEPS = 10
DELTAS = [step / STEPS for step in range(STEPS + 1)]


class Scores(NamedTuple):
    """A value for each row. An unscored row has no neighbours, and NaN for every float."""

    consistency: Doubles
    lowest: Doubles  # over all valid choices of neighbours
    highest: Doubles
    flag_chance: Doubles  # if the tied rows drew lots for the places
    radius: Doubles
    neighbours: Ints
    tied: Ints
    # [row, column]: an amount's excess, the neighbours' share in each class, or nothing.
    detail: Doubles


class Searched(NamedTuple):
    """What a search found for some rows, at its `size`-th k."""

    found: Found
    size: int
    k: int
    rows: Longs
    summands: Array  # of all the rows
    first: int  # the summand at which one decision's start

    def blank(self, details: int) -> Scores:
        counts, rows = self.found.counts, len(self.rows)
        is_narrow = counts.itemsize == 4 or counts[..., 0].max(initial=0) < 2**31
        ints: Array = np.empty((2, rows), np.int32 if is_narrow else np.int64)
        return Scores._make([*np.empty((5, rows)), *ints, np.empty((rows, details))])


def score_agreement(
    searched: Searched, own: Array, width: int, delta: float, *, detailed: bool
) -> Scores:
    """The share of neighbours in each row's `own` class. Each class but the first is a summand."""
    scores = searched.blank(width + 1 if detailed else 0)
    _score(*searched, searched.first + width, frozen(own.view(np.uint8)), delta, scores)
    return scores


def measure_excess(searched: Searched) -> Scores:
    """Fills in the neighbours, and as the detail each row's steps above their mean."""
    _measure_excess(*searched, scores := searched.blank(1))
    return scores


def count_neighbours(found: Found, size: int, k: int) -> tuple[Array, Array]:
    """Each query's neighbours, and the rows that are tied for their last places."""
    closer, tied = found.counts[:, size, CLOSER, 0], found.counts[:, size, TIED, 0]
    others = np.maximum(closer + tied - found.includes_query, 0)
    return np.minimum(k, others), np.minimum(tied, others)


def neighbour_means(found: Found, size: int, k: int, rows: Longs, summands: Array) -> Doubles:
    """[query, each summand and then the distance], from a search with lengths. NaN if alone."""
    means = np.empty((len(rows), summands.shape[1] + 1))
    _means(found.mapped(frozen), size, k, frozen(rows), frozen(summands), means)
    return means


def band_of(consistency: Doubles) -> Codes:
    """The highest step of the grid at which a row is not flagged; 0 if it is unscored."""
    return np.asarray(np.fmax((consistency + SAME_SCORE) * STEPS, 0), np.uint16)


def flagged(consistency: Doubles, delta: float) -> Array:
    return np.less(consistency, delta - SAME_SCORE)


@inlined
def is_flagged(consistency: float, delta: float) -> bool:
    return consistency < delta - SAME_SCORE


@inlined
def _flag_chance(agree: int, k: int, places: int, tied: int, alike: int, delta: float) -> float:
    """The hypergeometric tail of drawing too few of the `alike` among the `tied`."""
    unlike = tied - alike
    term, total, tail = 1.0, 0.0, 0.0
    for drawn in range(max(0, places - unlike), min(places, alike) + 1):
        total += term
        if is_flagged((agree + drawn) / k, delta):
            tail += term
        term *= (alike - drawn) * (places - drawn) / ((drawn + 1) * (unlike - places + drawn + 1))
        if term > 1e100:
            term, total, tail = 1.0, total / term, tail / term
    return tail / total


@inlined
def _places(counts: Ints, k: int, row: int) -> tuple[int, int, int]:
    """Shares the k places among the rows found, less the query's own `row`.

    Gives the numbers of neighbours, of places for the tied rows, and of those rows.
    """
    closer, tied = int64(counts[CLOSER, 0]), int64(counts[TIED, 0])
    if row >= 0:  # a row is in its own nearest shell
        closer, tied = closer - (closer > 0), tied - (closer == 0)
    neighbours = min(k, closer + tied)
    return neighbours, neighbours - closer, tied


@inlined
def _sums(counts: Ints, row: int, summands: Array, summand: int) -> tuple[int, int, int]:
    """Over the closer rows, the tied rows, and the earliest of those if they take the places."""
    in_closer, in_tied = int64(counts[CLOSER, 1 + summand]), int64(counts[TIED, 1 + summand])
    own, is_tied = int64(summands[row, summand]) if row >= 0 else 0, counts[CLOSER, 0] == 0
    chosen = int64(counts[EARLIEST, 1 + summand]) if len(counts) > EARLIEST else 0
    if len(counts) > EARLIEST and row >= 0 and is_tied:
        # One row too many was chosen: the row itself, or else the last.
        chosen -= int64(summands[min(row, counts[EARLIEST, 0]), summand])
    return in_closer - own * (not is_tied), in_tied - own * is_tied, chosen


@inlined
def _mean(
    counts: Ints, neighbours: int, places: int, tied: int, sums: tuple[int, int, int]
) -> float:
    """The tie rule: a mean over the neighbours. One division makes it exact for small sums."""
    in_closer, in_tied, chosen = sums
    shared = float(chosen) * tied if len(counts) > EARLIEST else float(in_tied) * places
    return (float(in_closer) * tied + shared) / (neighbours * tied)


@inlined
def _note_neighbours(found: Found, i: int, size: int, k: int, row: int, scores: Scores) -> bool:
    """Whether it has any."""
    neighbours, _, tied = _places(found.counts[i, size], k, row)
    if tied > 0:
        scores.neighbours[i], scores.tied[i] = neighbours, tied
        scores.radius[i] = found.radius[i, size]
        return True
    scores.neighbours[i] = scores.tied[i] = 0
    scores.consistency[i] = scores.lowest[i] = scores.highest[i] = np.nan
    scores.flag_chance[i] = scores.radius[i] = np.nan
    for column in range(scores.detail.shape[1]):
        scores.detail[i, column] = np.nan
    return False


@kernel
def _score(
    found: Found,
    size: int,
    k: int,
    rows: Longs,
    summands: Array,
    first: int,
    stop: int,
    own: Bytes,
    delta: float,
    scores: Scores,
) -> None:
    for i in range(len(rows)):
        row, counts = rows[i] if found.includes_query else -1, found.counts[i, size]
        if not _note_neighbours(found, i, size, k, row, scores):
            continue
        neighbours, places, tied = _places(counts, k, row)
        rest = same = neighbours - places, tied, places  # the first class is what the others leave
        for summand in range(first, stop):
            sums, number = _sums(counts, row, summands, summand), summand - first + 1
            rest = rest[0] - sums[0], rest[1] - sums[1], rest[2] - sums[2]
            same = sums if number == own[i] else same
            if number < scores.detail.shape[1]:
                scores.detail[i, number] = _mean(counts, neighbours, places, tied, sums)
        if scores.detail.shape[1]:
            scores.detail[i, 0] = _mean(counts, neighbours, places, tied, rest)
        agree, alike, _ = same = same if own[i] else rest
        lowest = (agree + max(0, places - (tied - alike))) / neighbours
        highest = (agree + min(places, alike)) / neighbours
        chance = 1.0 if is_flagged(highest, delta) else 0.0
        if is_flagged(lowest, delta) != is_flagged(highest, delta):
            chance = _flag_chance(agree, neighbours, places, tied, alike, delta)
        scores.consistency[i] = _mean(counts, neighbours, places, tied, same)
        scores.lowest[i], scores.highest[i], scores.flag_chance[i] = lowest, highest, chance


@kernel
def _measure_excess(
    found: Found, size: int, k: int, rows: Longs, summands: Array, first: int, scores: Scores
) -> None:
    """In steps. Differences are taken in whole numbers, so equal amounts give exactly 0."""
    for i in range(len(rows)):
        row, counts = rows[i] if found.includes_query else -1, found.counts[i, size]
        if not _note_neighbours(found, i, size, k, row, scores):
            continue
        (neighbours, places, tied), excess = _places(counts, k, row), 0.0
        for summand in range(first, first + 2):
            own, sums = int64(summands[rows[i], summand]), _sums(counts, row, summands, summand)
            gaps = (
                own * (neighbours - places) - sums[0],
                own * tied - sums[1],
                own * places - sums[2],
            )
            excess = excess * 2**HALF_BITS + _mean(counts, neighbours, places, tied, gaps)
        scores.detail[i, 0] = excess


@kernel
def _means(found: Found, size: int, k: int, rows: Longs, summands: Array, means: Doubles) -> None:
    for i in range(len(rows)):
        row, counts = rows[i] if found.includes_query else -1, found.counts[i, size]
        neighbours, places, tied = _places(counts, k, row)
        length = found.lengths[i, size, 0] - (found.lengths[i, size, 1] if row >= 0 else 0)
        means[i, -1] = length / neighbours if tied > 0 else np.nan
        for summand in range(summands.shape[1]):
            sums = _sums(counts, row, summands, summand)
            means[i, summand] = (
                _mean(counts, neighbours, places, tied, sums) if tied > 0 else np.nan
            )

"""Individual consistency from a row's neighbour counts."""

from typing import NamedTuple

import numpy as np

from ifscale.neighbours.shells import CLOSER, EARLIEST, TIED, Found
from ifscale.runtime.arrays import Array, Bytes, Doubles, Ints, Longs, frozen, int64
from ifscale.runtime.jit import inlined, kernel

# Scores this near each other, or this near the threshold, count as equal to it.
SAME_SCORE = 1e-12


class Scores(NamedTuple):
    """A value for each row. An unscored row has no neighbours, and NaN for every float."""

    consistency: Doubles
    lowest: Doubles  # over all valid choices of neighbours
    highest: Doubles
    flag_chance: Doubles  # if the tied rows drew lots for the places
    radius: Doubles
    neighbours: Ints
    tied: Ints


def score_rows(
    found: Found, size: int, k: int, rows: Longs, summands: Bytes, summand: int, delta: float
) -> Scores:
    """Score the decision in column `summand` of `summands`, for `rows`, at the `size`-th k.

    `found` has an entry for each of the rows, from a search for k + 1 that includes itself.
    """
    floats, ints = np.empty((5, len(rows))), np.empty((2, len(rows)), np.int32)
    scores = Scores._make([*floats, *ints])
    found = Found._make(map(frozen, found))
    _score(found, size, k, frozen(rows), frozen(summands), summand, delta, scores)
    return scores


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


@kernel
def _score(
    found: Found,
    size: int,
    k: int,
    rows: Longs,
    summands: Bytes,
    summand: int,
    delta: float,
    scores: Scores,
) -> None:
    for i in range(len(rows)):
        counts, own = found.counts[i, size], int64(summands[rows[i], summand])
        closer, tied = int64(counts[CLOSER, 0]), int64(counts[TIED, 0])
        agree = counts[CLOSER, 1 + summand] if own else closer - counts[CLOSER, 1 + summand]
        alike = counts[TIED, 1 + summand] if own else tied - counts[TIED, 1 + summand]
        is_tied = closer == 0  # the row itself is in its nearest shell
        closer, agree = closer - (not is_tied), agree - (not is_tied)
        tied, alike = tied - is_tied, alike - is_tied
        if tied <= 0:
            scores.neighbours[i] = scores.tied[i] = 0
            scores.consistency[i] = scores.lowest[i] = scores.highest[i] = np.nan
            scores.flag_chance[i] = scores.radius[i] = np.nan
            continue
        neighbours = min(k, closer + tied)
        places = neighbours - closer
        if len(counts) > EARLIEST:
            last, positives = counts[EARLIEST, 0], int64(counts[EARLIEST, 1 + summand])
            if is_tied:  # one row too many was chosen: the row itself, or else the last
                positives -= own if rows[i] <= last else int64(summands[last, summand])
            consistency = (agree + (positives if own else places - positives)) / neighbours
        else:
            consistency = (agree * tied + places * alike) / (neighbours * tied)
        lowest = (agree + max(0, places - (tied - alike))) / neighbours
        highest = (agree + min(places, alike)) / neighbours
        chance = 1.0 if is_flagged(highest, delta) else 0.0
        if is_flagged(lowest, delta) != is_flagged(highest, delta):
            chance = _flag_chance(agree, neighbours, places, tied, alike, delta)
        scores.consistency[i], scores.lowest[i], scores.highest[i] = consistency, lowest, highest
        scores.flag_chance[i], scores.radius[i] = chance, found.radius[i, size]
        scores.neighbours[i], scores.tied[i] = neighbours, tied

"""Finds the numbers in a column of amounts that stand for "no value", such as -9 and 9999."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from ifscale.runtime.arrays import Array
from ifscale.spec.spellings import looks_like_code
from ifscale.table.columns import Column
from ifscale.table.literals import physical_unit

_MOST_CODES = 5  # at each end
_FEWEST_REPEATS = 3
_SHORT_LIST = 12  # distinct amounts
# How far a value lies beyond the others, in multiples of their range.
_DOUBTFUL, _FAR, _VERY_FAR, _ABSURD = 1, 3, 10, 20
_SCORE_NAME, _LEAST_SCORE = re.compile(r"(?i)score|fico"), 100


class Codes(NamedTuple):
    plain: list[float]
    doubtful: list[float]  # they may as well be amounts
    others: tuple[float, float]  # the least and the greatest


def find_codes(column: Column, sample: pl.Series, usual: pl.Series | None = None) -> Codes | None:
    """The sample only rules codes out. `usual` is a population's sample, as numbers."""
    if not column.dtype.is_numeric() or not column.extent or column.infinite:
        return None
    per_unit = float(1 / physical_unit(column.dtype))
    seen = sample.drop_nulls().cast(pl.Float64).to_numpy()
    ends = np.array(column.extent, np.float64)
    known = np.empty(0) if usual is None else usual.drop_nulls().to_numpy() * per_unit
    weight = column.rows / len(sample)

    def judged(inner: Array, outer: Array, repeats: Array) -> Codes | None:
        values, places = np.unique(np.r_[inner, known, outer], return_inverse=True)
        weights = np.r_[np.full(len(inner), weight), np.ones(len(known)), repeats]
        values, counts = values / per_unit, np.bincount(places, weights)
        codes = _judged(values, counts)
        return _with_zero(codes, values, counts) if _SCORE_NAME.search(column.name) else codes

    # A population's rows show what is usual, so there one row is enough.
    least = 1 if usual is None else _FEWEST_REPEATS
    if not (suspected := judged(seen, ends, np.full(2, _FEWEST_REPEATS))):
        return None
    low, high = (end * per_unit for end in suspected.others)
    chunks = (chunk.cast(pl.Float64) for chunk in column.chunks)
    beyond = pl.concat(chunk.filter((chunk < low) | (chunk > high)) for chunk in chunks)
    outer, repeats = np.unique(beyond.to_numpy(), return_counts=True)
    inner = seen[(seen >= low) & (seen <= high)]
    return judged(inner, np.r_[outer, low, high], np.r_[repeats.clip(least), 0, 0])


def _judged(values: Array, counts: Array) -> Codes | None:
    """Given the distinct values, ascending."""
    start, stop = _run(values), len(values) - _run(values[::-1])
    if stop - start < 2:
        return _absurd(values, counts)
    verdicts: dict[int, bool] = {}  # by place: whether it is plainly a code
    for side in (1, -1):
        while places := list(range(stop, len(values)) if side > 0 else range(start - 1, -1, -1)):
            rest = values[start:stop], counts[start:stop]
            is_plain = _verdict(values[places], counts[places].sum(), *rest)
            if is_plain is not None:
                verdicts |= dict.fromkeys(places, is_plain)
                break
            start, stop = start - (side < 0), stop + (side > 0)
    if not verdicts:
        return _absurd(values, counts)
    plain, doubtful = (
        [float(values[at]) for at in sorted(verdicts) if verdicts[at] == wanted]
        for wanted in (True, False)
    )
    return Codes(plain, doubtful, (values[start], values[stop - 1]))


def _with_zero(codes: Codes | None, values: Array, counts: Array) -> Codes | None:
    """A scale that starts far above nought, as 300 to 850 does, often has 0 for "no score"."""
    plain, doubtful, (low, high) = codes or Codes([], [], (values[0], values[-1]))
    rest = values[(values > 0) & (values <= high)]
    if low or len(rest) <= _SHORT_LIST or counts[values == 0].sum() < _FEWEST_REPEATS:
        return codes
    is_apart = rest[0] >= max(_LEAST_SCORE, (high - rest[0]) / 2)
    return Codes(plain, [0.0, *doubtful], (rest[0], high)) if is_apart else codes


def _run(values: Array) -> int:
    """How many at the start look like codes."""
    return [*map(looks_like_code, values[:_MOST_CODES].tolist()), False].index(False)


def _verdict(codes: Array, count: float, rest: Array, counts: Array) -> bool | None:
    """Whether the values at one end, innermost first, are plainly codes. None for amounts."""
    code, spread = codes[0], rest[-1] - rest[0]
    gap, step = max(code - rest[-1], rest[0] - code), np.diff(rest).min()
    if gap > _VERY_FAR * spread:
        return True if count >= _FEWEST_REPEATS or len(rest) > _MOST_CODES else None
    if count < _FEWEST_REPEATS:
        return None
    if code < 0 <= rest[0]:
        is_apart = gap > 3 * step or spread >= 1000
        skips_zero = rest[0] > 0 and len(rest) > 3 * len(codes) and count >= 6 * len(codes)
        is_heaped = len(rest) > _SHORT_LIST and count > 3 * counts[:3].max()
        return True if is_apart or skips_zero or (is_heaped and len(codes) == 1) else None
    if len(rest) <= _SHORT_LIST and spread > 2 * len(rest):
        return None  # a short list has wide steps of its own, as in 24, 48, 96
    if code >= 999 and len(codes) == 1 and spread > 100 and _has_tail(rest, counts):
        is_rare = count < counts.sum() / 100 or counts[0] > counts.sum() / 2
        if is_rare:
            return None  # a cap
    is_beyond = code >= 999 and gap > max(spread / 6, 10 * step)  # 999 beside 300 to 850
    return bool(gap > _FAR * spread) if gap > _DOUBTFUL * spread or is_beyond else None


def _has_tail(values: Array, counts: Array) -> bool:
    median = values[np.searchsorted(counts.cumsum(), counts.sum() / 2)]
    return bool(median - values[0] < (values[-1] - values[0]) / 5)


def _absurd(values: Array, counts: Array) -> Codes | None:
    """Any value that recurs, absurdly far from many others."""
    if len(values) <= _MOST_CODES + 1:
        return None
    for at, others in ((-1, slice(-1)), (0, slice(1, None))):
        rest = values[others]
        gap = max(values[at] - rest[-1], rest[0] - values[at])
        may_be_far = values[at] == 0 or len(rest) < 10 or _has_tail(rest, counts[others])
        if (
            gap / (_ABSURD if may_be_far else _FAR * 2) > rest[-1] - rest[0]
            and counts[at] >= _FEWEST_REPEATS
        ):
            return Codes([], [float(values[at])], (rest[0], rest[-1]))
    return None

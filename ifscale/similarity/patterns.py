"""What a sample of one column says of itself, of the decision and of the groups."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from ifscale.outcomes.base import Outcome
from ifscale.runtime.arrays import Array
from ifscale.similarity.misreadings import FEWEST_ROWS, ID_NAME, markers_in
from ifscale.spec.spellings import looks_like_code
from ifscale.table.columns import Column, is_quantity

SAMPLE = 10_000  # rows, so that the checks cost the same at any size
NEARLY_ALL = 0.95
_FEWEST_EXCEPTIONS = 10
_ROW_INDEX = re.compile(
    r"(?i:unnamed: ?\d+|level_\d|row[_. ]?(nr|num|number|names?|id)|__index_level_\d+__)"
    r"|\.\.\.1|X(\.\d)?|"
)
# Nought in such a column says that nothing was granted. In another, as in arrears, it is a fact.
_TERMS = re.compile(
    r"(?i)fund|approv|grant|offer|disburs|issued|award|price|premium|limit|interest"
    r"|(?<![a-z])(rate|apr)(?![a-z])"
)


def is_row_index(name: str) -> bool:
    """Whether pandas or R gives this name to the row numbers that it saves."""
    return bool(_ROW_INDEX.fullmatch(name))


def ranks_of(sample: pl.Series) -> Array:
    """From 1, with 0 for a missing value."""
    return sample.rank("dense").fill_null(0).to_numpy().astype(np.int64)


def gaps(column: Column, sample: pl.Series, markers: Sequence[object] = ()) -> Array:
    """1 for each of the sample's rows that has no value, or a marker for none."""
    absent = sample.is_null()
    if markers := [*markers, *markers_in(column)]:
        values = column.logical(sample)
        values = values.cast(pl.Float64) if values.dtype.is_numeric() else values.str.strip_chars()
        absent |= values.is_in(pl.Series(markers, dtype=values.dtype).implode())
    return absent.to_numpy().astype(np.int64)


def placeholders(column: Column, sample: pl.Series) -> list[float]:
    """The least or greatest amount, if it may stand where no amount applies, as -1 or 9999 may."""
    if not column.dtype.is_numeric() or not sample.count():
        return []
    amounts = column.logical(sample).cast(pl.Float64).drop_nulls().to_numpy()
    ends = (float(amounts.min()), float(amounts.max()))
    return [end for end in ends if looks_like_code(end) or (not end and _TERMS.search(column.name))]


def decided_sample(rows: Array, outcomes: Outcome) -> tuple[Array, Array]:
    """The sample, topped up with rows of a decision that it hardly has, and their decisions."""
    for side in outcomes.sides():
        if np.count_nonzero(side[rows]) < min(100, len(rows) / 2) and len(rows) < len(side):
            rare = np.flatnonzero(side)
            rows = np.union1d(rows, rare[:: max(1, len(rare) // 100)])
    own = outcomes.values[rows]
    return rows, (own if outcomes.labels else own > np.median(own)).astype(np.int64)


def looks_like_identifier(column: Column, sample: pl.Series) -> bool:
    present = sample.drop_nulls()
    distinct = present.n_unique()
    if not column.extent or distinct < NEARLY_ALL * len(present):
        return False
    is_named = bool(ID_NAME.search(column.name)) or is_row_index(column.name)
    is_enough = len(present) >= FEWEST_ROWS
    if not column.dtype.is_integer():
        return not is_quantity(column.dtype) and (is_named or is_enough)
    return is_named or (is_enough and distinct == len(present) and is_serial(column))


def is_serial(column: Column) -> bool:
    """Whether a column of distinct whole numbers skips hardly any."""
    assert column.extent
    return bool(column.extent[1] - column.extent[0] < 1.05 * column.rows)


def determines(
    codes: Array, target: Array, fewest: int = _FEWEST_EXCEPTIONS, share: float = NEARLY_ALL
) -> bool:
    """Whether knowing a row's code removes this share of the errors in guessing its target."""
    sizes = np.bincount(codes)
    blind_errors = len(target) - np.bincount(target).max()
    if blind_errors < fewest or np.count_nonzero(sizes) > len(codes) / 10:
        return False
    pairs, counts = np.unique(codes * (target.max() + 1) + target, return_counts=True)
    commonest = np.zeros(len(sizes), np.int64)
    np.maximum.at(commonest, pairs // (target.max() + 1), counts)
    return bool(len(target) - commonest.sum() <= (1 - share) * blind_errors)


def follows_outcome(is_gap: Array, target: Array) -> bool:
    """Whether a column is filled in for most rows of one outcome and no others, or the reverse."""
    for is_outcome in target == np.flatnonzero(np.bincount(target))[:, None]:
        inside, outside = is_gap[is_outcome], is_gap[~is_outcome]
        if min(len(inside), len(outside)) < _FEWEST_EXCEPTIONS:
            continue
        is_only_there = outside.mean() >= 0.99 and inside.mean() <= 1 / 3
        if is_only_there or determines(is_gap, is_outcome.astype(np.int64)):
            return True
    return False


def _separates(ranks: Array, positive: Array) -> bool:
    """Whether one threshold removes nearly all errors in guessing the decision."""
    positives, negatives = int(positive.sum()), int((1 - positive).sum())
    errors = negatives + np.cumsum(np.bincount(ranks, weights=2 * positive - 1))
    fewest = min(errors.min(), len(positive) - errors.max())
    rarer = min(positives, negatives)
    return bool(rarer >= _FEWEST_EXCEPTIONS and fewest <= (1 - NEARLY_ALL) * rarer)


def reveals(column: Column, ranks: Array, target: Array) -> bool:
    is_binary = target.max() - target.min() == 1
    return determines(ranks, target) or (
        is_binary and is_quantity(column.dtype) and _separates(ranks, target - target.min())
    )

"""Notices columns that would make a score meaningless.

Patterns are sought in a sample, so the checks cost the same at any size.
"""

import re
from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from ifscale.encoding.columns import Column, is_quantity
from ifscale.encoding.groups import Grouping
from ifscale.encoding.table import Table
from ifscale.runtime.arrays import Array
from ifscale.spec.model import Spec
from ifscale.wording import counted, quoted

_SAMPLE = 10_000
_FEWEST_ROWS = 30  # in a smaller table, any pattern may be chance
_FEWEST_EXCEPTIONS = 10
_NEARLY_ALL = 0.95
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|no|nr|num|number|uuid|index|ref))$|[a-z]I[Dd]$")


def find_warnings(
    table: Table, spec: Spec, positives: Mapping[str, Array], groupings: list[Grouping]
) -> Iterator[str]:
    for name, positive in positives.items():
        if positive.all() or not positive.any():
            yield (
                f"The decision {name!r} is the same for every row, so every consistency is 1 "
                "and says nothing."
            )
    rows = table.sample(_SAMPLE)
    decided = {name: positive[rows].astype(np.int64) for name, positive in positives.items()}
    grouped = {one.name: one.group_of_row[rows].astype(np.int64) for one in groupings}
    for name in dict.fromkeys([*spec.features, *spec.match, *spec.group_columns]):
        yield from _spelling(table.columns[name])
    for name in spec.features:
        users = [s for s in spec.similarities if name in s.features and s.weights.get(name, 1)]
        if not users:
            continue
        column = table.columns[name]
        if column.is_constant:
            yield f"The feature {name!r} is constant, so it tells no rows apart."
            continue
        if name in spec.group_columns:
            yield (
                f"The feature {name!r} is also a group. People are then compared mostly within "
                "their own group, which hides unequal treatment of it."
            )
        if len(rows) < _FEWEST_ROWS:
            continue
        sample = column.take(rows)
        ranks = sample.rank("dense").fill_null(0).to_numpy().astype(np.int64)
        if looks_like_identifier(column, sample):
            yield (
                f"The feature {name!r} looks like an identifier: nearly every row has its own "
                "value. Give it as --id, or leave it out with --exclude."
            )
        yield from _giveaway(column, ranks, decided)
        if name not in spec.group_columns:
            yield from _mirror(name, ranks, grouped)
        stretchable = any(
            s.distance == "gower" and name not in {*s.ranges, *s.bins, *s.ordered, *s.categorical}
            for s in users
        )
        if stretchable and is_quantity(column.dtype):
            yield from _stretched(column, sample)


def _spelling(column: Column) -> Iterator[str]:
    if column.labels is None:
        return
    labels = column.labels.drop_nulls()
    folded = labels.str.to_lowercase().str.replace_all(r"\s+", "")
    alike = pl.DataFrame({"folded": folded, "label": labels}).filter(folded.is_duplicated())
    if len(alike):
        yield (
            f"The column {column.name!r} has {counted(len(alike), 'value')} that differ only in "
            f"case or spacing, and count as different: {quoted(alike.sort(pl.all())['label'], 6)}."
        )


def looks_like_identifier(column: Column, sample: pl.Series) -> bool:
    present = sample.drop_nulls()
    distinct = present.n_unique()
    if not column.extent or distinct < _NEARLY_ALL * len(present):
        return False
    is_named, is_enough = bool(_ID_NAME.search(column.name)), len(present) >= _FEWEST_ROWS
    if not column.dtype.is_integer():
        return not is_quantity(column.dtype) and (is_named or is_enough)
    is_serial = column.extent[1] - column.extent[0] < 1.05 * column.rows or present.is_sorted()
    return is_named or (is_enough and distinct == len(present) and is_serial)


def _determines(codes: Array, target: Array) -> bool:
    """Whether knowing a row's code removes nearly all errors in guessing its target."""
    sizes = np.bincount(codes)
    blind_errors = len(target) - np.bincount(target).max()
    if blind_errors < _FEWEST_EXCEPTIONS or np.count_nonzero(sizes) > len(codes) / 10:
        return False
    pairs, counts = np.unique(codes * (target.max() + 1) + target, return_counts=True)
    commonest = np.zeros(len(sizes), np.int64)
    np.maximum.at(commonest, pairs // (target.max() + 1), counts)
    return bool(len(target) - commonest.sum() <= (1 - _NEARLY_ALL) * blind_errors)


def _separates(ranks: Array, positive: Array) -> bool:
    """Whether one threshold removes nearly all errors in guessing the decision."""
    positives, negatives = int(positive.sum()), int((1 - positive).sum())
    errors = negatives + np.cumsum(np.bincount(ranks, weights=2 * positive - 1))
    fewest = min(errors.min(), len(positive) - errors.max())
    rarer = min(positives, negatives)
    return bool(rarer >= _FEWEST_EXCEPTIONS and fewest <= (1 - _NEARLY_ALL) * rarer)


def _giveaway(column: Column, ranks: Array, decided: Mapping[str, Array]) -> Iterator[str]:
    for decision, positive in decided.items():
        if _determines(ranks, positive) or (
            is_quantity(column.dtype) and _separates(ranks, positive)
        ):
            yield (
                f"The feature {column.name!r} alone gives the decision {decision!r} away, which "
                "makes it look consistent. If it is a score or an outcome, use --exclude."
            )


def _mirror(name: str, ranks: Array, grouped: Mapping[str, Array]) -> Iterator[str]:
    for group, codes in grouped.items():
        if _determines(ranks, codes):
            yield (
                f"The feature {name!r} mirrors the group {group!r}. People are then compared "
                "mostly within their own group, which hides unequal treatment of it."
            )


def _stretched(column: Column, sample: pl.Series) -> Iterator[str]:
    assert column.extent
    values = sample.drop_nulls().sort()
    if len(values) < _FEWEST_ROWS:
        return
    tail = max(1, len(values) // 100)
    bulk, whole = values[-1 - tail] - values[tail], column.extent[1] - column.extent[0]
    if 0 < bulk < whole / 50:
        yield (
            f"Outliers stretch the range of the feature {column.name!r}: nearly all rows lie in "
            f"{bulk / whole:.2g} of it, so it hardly counts. Set ranges.{column.name} in a spec."
        )

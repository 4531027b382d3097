"""Notices columns that would make a score meaningless.

Patterns are sought in a sample, so the checks cost the same at any size.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from ifscale.phrases import counted, quoted
from ifscale.runtime.arrays import Array
from ifscale.similarity.features import Category, Feature
from ifscale.similarity.space import Space
from ifscale.spec.model import Spec
from ifscale.table.columns import Column, is_quantity
from ifscale.table.table import Table

_SAMPLE = 10_000
_FEWEST_ROWS = 30  # in a smaller table, any pattern may be chance
_FEWEST_EXCEPTIONS = 10
_NEARLY_ALL = 0.95
_HIDES = "People are then compared mostly within their group, which hides unequal treatment of it."
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|no|nr|num|number|uuid|index|ref))$|[a-z]I[Dd]$")


def find_warnings(
    table: Table, spec: Spec, positives: Mapping[str, Array], spaces: Sequence[Space]
) -> Iterator[str]:
    for name, positive in positives.items():
        if positive.all() or not positive.any():
            yield (
                f"The decision {name!r} is the same for every row, so every consistency is 1 "
                "and says nothing."
            )
    for name in dict.fromkeys([*spec.features, *spec.match, *spec.group_columns]):
        yield from _spelling(table.columns[name])
    rows = table.sample(_SAMPLE)
    decided = {name: _with_the_rare(rows, positive) for name, positive in positives.items()}
    grouped = {name: _ranks(table.columns[name].take(rows)) for name in spec.group_columns}
    features: dict[str, list[Feature]] = {}
    for feature in (feature for space in spaces for feature in (*space.features, *space.match)):
        features.setdefault(feature.name, []).append(feature)
    for name in dict.fromkeys([*spec.features, *spec.match]):
        if name not in features:
            continue
        column, is_feature = table.columns[name], name not in spec.match
        subject = f"The {'feature' if is_feature else 'match column'} {name!r}"
        is_one = any(isinstance(one, Category) and len(one.counts) == 1 for one in features[name])
        if is_feature and (column.is_constant or is_one):
            how = "is constant" if column.is_constant else "has all its rows in one bin"
            yield f"{subject} {how}, so it tells no rows apart."
            continue
        if name in grouped:
            yield f"{subject} is also a group. {_HIDES}"
        if len(rows) < _FEWEST_ROWS:
            continue
        sample = column.take(rows)
        ranks = _ranks(sample)
        for decision, (chosen, positive) in decided.items():
            if _reveals(column, ranks if chosen is rows else _ranks(column.take(chosen)), positive):
                yield (
                    f"{subject} alone gives the decision {decision!r} away, which makes it look "
                    "consistent. If it is a score or an outcome, use --exclude."
                )
        for group, codes in grouped.items():
            if name not in grouped and _reveals(column, ranks, codes):
                yield f"{subject} mirrors the group {group!r}. {_HIDES}"
        if is_feature and looks_like_identifier(column, sample):
            yield (
                f"{subject} looks like an identifier: nearly every row has its own value. "
                "Give it as --id, or leave it out with --exclude."
            )
        if any(
            s.distance == "gower" and name not in {*s.ranges, *s.bins, *s.ordered, *s.categorical}
            for s in spec.similarities
            if is_feature and is_quantity(column.dtype) and name in s.features
        ):
            yield from _stretched(column, sample)


def _ranks(sample: pl.Series) -> Array:
    return sample.rank("dense").fill_null(0).to_numpy().astype(np.int64)


def _with_the_rare(rows: Array, positive: Array) -> tuple[Array, Array]:
    """The sample, topped up with rows of a decision that it hardly has, and their decisions."""
    rarer = positive[rows].mean() < 0.5
    if len(rows) < len(positive) and np.count_nonzero(positive[rows] == rarer) < 100:
        rare = np.flatnonzero(positive == rarer)
        rows = np.union1d(rows, rare[:: max(1, len(rare) // 100)])
    return rows, positive[rows].astype(np.int64)


def _spelling(column: Column) -> Iterator[str]:
    if column.labels is None:
        return
    labels = column.labels.drop_nulls()
    folded = labels.str.to_lowercase().str.replace_all(r"\s+", "")
    alike = pl.DataFrame({"folded": folded, "label": labels}).filter(folded.is_duplicated())
    if len(alike):
        # The values of a nearly unique column may name people, and this goes in the summary.
        is_personal = len(labels) > max(_FEWEST_ROWS, column.rows / 10)
        examples = "" if is_personal else f": {quoted(alike.sort(pl.all())['label'], 6)}"
        yield (
            f"The column {column.name!r} has {counted(len(alike), 'value')} that differ only in "
            f"case or spacing, and count as different{examples}."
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


def _reveals(column: Column, ranks: Array, target: Array) -> bool:
    is_binary = target.max() - target.min() == 1
    return _determines(ranks, target) or (
        is_binary and is_quantity(column.dtype) and _separates(ranks, target - target.min())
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

"""Notices columns that would make a score meaningless.

Patterns are sought in a sample, so the checks cost the same at any size.
"""

from collections.abc import Iterator, Sequence

import polars as pl

from ifscale.outcomes.base import Outcome
from ifscale.similarity.features import Amount, Category, Feature
from ifscale.similarity.misreadings import (
    FEWEST_ROWS,
    Misreading,
    find_misreadings,
    is_amount,
    is_named_as_code,
    spellings,
)
from ifscale.similarity.patterns import (
    SAMPLE,
    decided_sample,
    determines,
    gaps,
    is_row_index,
    looks_like_identifier,
    ranks_of,
    reveals,
)
from ifscale.similarity.space import Space
from ifscale.spec.model import Spec
from ifscale.table.columns import Column, is_quantity
from ifscale.table.table import Table

_MOST_GROUP_VALUES = 20
_HIDES = "People are then compared mostly within their group, which hides unequal treatment of it."


def find_warnings(
    table: Table, spec: Spec, outcomes: Sequence[Outcome], spaces: Sequence[Space]
) -> Iterator[str]:
    rows, decided = table.sample(SAMPLE), {}
    for rule, own in zip(spec.decisions, outcomes, strict=True):
        yield from _of_decision(table.columns[rule.column], own)
        decided[rule.column] = decided_sample(rows, own)
    for name in dict.fromkeys([*spec.match, *spec.group_columns]):
        if name not in spec.features and not spec.reading.is_real(name):
            yield from (_worded(name, spelling) for spelling in spellings(table.columns[name]))
    for name in spec.group_columns:
        if name not in spec.bands:
            yield from _unbanded(table.columns[name])
    for name in dict.fromkeys(v.name for space in spaces for v in space.vectors if v.is_constant):
        yield f"The feature {name!r} is constant, so it tells no rows apart."
    for name in sorted(spec.vectors):
        if (share := table.columns[name].missing / table.rows) > 0.5:
            yield _mostly_missing(f"The feature {name!r}", f"{share:.0%}")
    grouped = {name: ranks_of(table.columns[name].take(rows)) for name in spec.group_columns}
    features: dict[str, list[Feature]] = {}
    for feature in (feature for space in spaces for feature in (*space.features, *space.match)):
        features.setdefault(feature.name, []).append(feature)
    for name in dict.fromkeys([*spec.plain_features, *spec.match]):
        if name not in features:
            continue
        column, is_feature = table.columns[name], name not in spec.match
        subject = f"The {'feature' if is_feature else 'match column'} {name!r}"
        is_one = any(
            isinstance(feature, Category) and len(feature.counts) == 1 for feature in features[name]
        )
        if is_feature and (column.is_constant or is_one):
            how = "is constant" if column.is_constant else "has all its rows in one bin"
            yield f"{subject} {how}, so it tells no rows apart."
            continue
        is_flat = any(isinstance(f, Amount) and f.extent[0] == f.extent[1] for f in features[name])
        if is_flat and not column.missing:
            yield (
                f"{subject} has all its rows at one position of its scale, so it tells no "
                "rows apart. A curve's values are in the column's own units."
            )
        if name in grouped:
            yield f"{subject} is also a group. {_HIDES}"
        sample, as_amount = column.take(rows), is_feature and is_amount(column, spec)
        is_identifier = (
            len(rows) >= FEWEST_ROWS and is_feature and looks_like_identifier(column, sample)
        )
        as_stated = name in spec.reading.text_columns or _has_treatment(name, spec)
        misread = (
            find_misreadings(
                column,
                sample,
                spec.reading,
                as_amount=as_amount and not is_identifier,
                as_stated=as_stated,
            )
            if name in spec.features
            else []
        )
        # Codes are categories by default, so here a setting has made them amounts.
        yield from (
            _worded(name, misreading)
            for misreading in misread
            if misreading.listed_in != "categorical"
        )
        if len(rows) < FEWEST_ROWS:
            continue
        ranks, markers = ranks_of(sample), [value for found in misread for value in found.missing]
        if is_feature and (share := gaps(column, sample, markers).mean()) > 0.5:
            about = "about " if len(rows) < table.rows else ""
            yield _mostly_missing(subject, f"{about}{share:.0%}")
        for decision, (chosen, positive) in decided.items():
            if determines(gaps(column, column.take(chosen), markers), positive):
                yield (
                    f"{subject} is missing for just one outcome, so its gaps give the decision "
                    f"{decision!r} away, which makes it look consistent. Use --exclude."
                )
            elif reveals(
                column, ranks if chosen is rows else ranks_of(column.take(chosen)), positive
            ):
                yield (
                    f"{subject} alone gives the decision {decision!r} away, which makes it look "
                    "consistent. If it is a score or an outcome, use --exclude."
                )
        for group, codes in grouped.items():
            if name not in grouped and reveals(column, ranks, codes):
                yield f"{subject} mirrors the group {group!r}. {_HIDES}"
        if is_identifier and not any(misreading.listed_in for misreading in misread):
            what = "a leftover row index" if is_row_index(name) else "an identifier"
            yield (
                f"{subject} looks like {what}: nearly every row has its own value. "
                "Leave it out with --exclude, or audit with it as --id."
            )
        if (
            as_amount
            and not misread
            and not all(
                name in s.ranges or name in s.scale
                for s in spec.similarities
                if name in s.features and s.distance != "hamming"
            )
        ):
            yield from _stretched(column, sample)


def _mostly_missing(subject: str, share: str) -> str:
    return (
        f"{subject} has no value in {share} of the rows, which all count as alike in it. "
        "If that says nothing about them, use --exclude."
    )


def _worded(name: str, misreading: Misreading) -> str:
    return f"The column {name!r} {misreading.cause}. {misreading.advice}"


def _has_treatment(name: str, spec: Spec) -> bool:
    """Whether every similarity is told what to make of this text."""
    return all(
        name in (*similarity.ordered, *similarity.categorical, *similarity.scale)
        or similarity.distance == "hamming"
        for similarity in spec.similarities
        if name in similarity.features
    )


def _unbanded(column: Column) -> Iterator[str]:
    if is_quantity(column.dtype) and not is_named_as_code(column.name):
        values = column.distinct  # the grouping has counted them
        if values > _MOST_GROUP_VALUES:
            yield (
                f"The group {column.name!r} has {values:,} values, and each is a group of its own. "
                f"To join them in bands, give edges with --bands {column.name}=EDGE,EDGE."
            )


def _of_decision(column: Column, outcomes: Outcome) -> Iterator[str]:
    if column.is_constant or any(side.all() for side in outcomes.sides()):
        yield (
            f"The decision {column.name!r} is the same for every row, so every consistency is 1 "
            "and says nothing."
        )


def _stretched(column: Column, sample: pl.Series) -> Iterator[str]:
    assert column.extent
    values = sample.drop_nulls().sort()
    if len(values) < FEWEST_ROWS:
        return
    tail = max(1, len(values) // 100)
    bulk, whole = values[-1 - tail] - values[tail], column.extent[1] - column.extent[0]
    if 0 < bulk < whole / 50:
        yield (
            f"Outliers stretch the range of the feature {column.name!r}: nearly all rows lie in "
            f"{bulk / whole:.2g} of it, so it hardly counts. Set ranges.{column.name} in a spec, "
            f"or give --scale {column.name}=rank."
        )

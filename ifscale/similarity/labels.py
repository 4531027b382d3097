"""Finds the labels that are other spellings of one label."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import polars as pl

from ifscale.errors import DataError
from ifscale.sources.text.inference import Inference
from ifscale.sources.text.survey import Survey
from ifscale.spec.model import Reading, Spec
from ifscale.spec.spellings import folded
from ifscale.spec.values import spelled
from ifscale.table.columns import Column
from ifscale.table.recoding import NewValues, Recoding

_FEW_LABELS, MOST_LABELS = 30, 20_000


def respelled(column: Column, spec: Spec, known: Collection[str] | None = None) -> NewValues:
    """Each label takes the spelling that the spec names, or else the commonest.

    Given a population's `known` labels, it takes theirs, and no other.
    """
    # In a nearly unique column, case may well tell keys apart.
    most = min(MOST_LABELS, max(_FEW_LABELS, column.rows / 10))
    if column.labels is None or len(column.labels) > (most if known is None else MOST_LABELS):
        return {}
    alike: dict[str, list[str]] = defaultdict(list)
    for label in sorted({*column.labels.drop_nulls(), *(known or ())}):
        alike[folded(label)].append(label)
    if not (sets := [labels for labels in alike.values() if labels[1:]]):
        return {}
    named = {*_named(column.name, spec), *(known or ())}
    if any(label != label.strip() for label in named):
        return {}  # recode would strip it
    counts = dict(zip(column.levels.values, column.levels.counts, strict=True))
    new_values = {}
    for labels in sets:
        if choices := [label for label in labels if label in named] or (known is None and labels):
            usual = max(choices, key=lambda label: counts.get(label, 0)).strip()
            for label in labels:
                if label not in named and label != usual:
                    new_values[label] = label.strip() if label.strip() in named else usual
    if known is not None or not new_values:
        return new_values
    return _as_recode_reads(column, new_values, spec.reading)


def _named(name: str, spec: Spec) -> Iterator[str]:
    for decision in spec.decisions:
        if decision.column == name:
            yield from map(spelled, (*decision.positive, *decision.negative))
    for reference in spec.reference:
        if reference.startswith(f"{name}="):
            yield reference.removeprefix(f"{name}=")
        else:
            columns, _, values = (side.split("+") for side in reference.partition("="))
            yield from (v for column, v in zip(columns, values, strict=False) if column == name)
    for similarity in spec.similarities:
        yield from map(spelled, similarity.ordered.get(name, ()))
        if isinstance(table := similarity.scale.get(name), Mapping):
            yield from map(spelled, table)
    yield from map(spelled, (spec.reading.recode or {}).get(name, {}).values())


def _as_recode_reads(column: Column, new_values: NewValues, reading: Reading) -> NewValues:
    """`recode` also strips a column and finds its markers, so a later read would differ."""
    name, labels = column.name, column.levels.values.drop_nulls()
    reading = Recoding({name: new_values}).of_reading(replace(reading, recode=None))
    survey = Survey(name, reading)
    cells = survey.take(labels, "the input")
    survey.finish_file()
    try:
        conversion = Inference([survey], reading, favours_point=True).conversions[name]
    except DataError:
        return {}
    read = cells.spread(conversion.apply(cells.values))
    if conversion.dtype != pl.String:
        return {} if conversion.dtype != pl.Boolean or read.has_nulls() else new_values
    return {old: new for old, new in zip(labels, read, strict=True) if old != new}

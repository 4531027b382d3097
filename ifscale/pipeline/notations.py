"""Completes what the reader noted about a population's columns, from their values."""

from dataclasses import replace

import polars as pl

from ifscale.sources.text.notation import Notation, Notations
from ifscale.sources.text.survey import LETTER_CODE, MISSING
from ifscale.spec.model import Spec
from ifscale.table.columns import Column, is_text
from ifscale.table.table import Table


def notations_of(spec: Spec, table: Table, noted: Notations) -> Notations:
    """For each column in use, and each that an option for reading names."""
    measured = {*spec.plain_features, *spec.alike, *spec.bands, *spec.weighing}
    measured.update(decision.column for decision in spec.decisions if decision.is_measured)
    notations = dict.fromkeys(sorted(spec.reading.named), Notation())
    for name, column in table.columns.items():
        if name in spec.vectors or column.missing == column.rows:
            continue
        notation = noted.get(name, Notation())
        if notation.guessed:
            notation = replace(notation, whole=column.dtype.is_integer())
        elif is_text(column.dtype):
            notation = _of_text(column, notation, spec)
        elif name in measured and column.dtype.is_numeric():  # any other may gain letters
            notation = replace(notation, kind="numbers", whole=column.dtype.is_integer())
        elif name in measured and column.dtype in (pl.Date, pl.Datetime):
            notation = replace(notation, kind="dates")
        notations[name] = notation
    return notations


def _of_text(column: Column, notation: Notation, spec: Spec) -> Notation:
    markers, padded = set(() if spec.reading.replaces_markers else MISSING), False
    if (labels := column.labels) is not None:
        stripped = labels.str.strip_chars()
        padded = bool((stripped != labels).any())
        markers.difference_update(stripped.filter(stripped.is_in(MISSING)))
        if labels.str.contains(LETTER_CODE).any():
            markers.discard("NA")
    return replace(notation, kind="text", missing=tuple(sorted(markers)), padded=padded)

"""Finds the options under which a table's columns are read as they are meant."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from ifscale.errors import IfscaleError
from ifscale.insights.usable_columns import UNREADABLE, LeftOut, read_usable
from ifscale.runtime.progress import Silence
from ifscale.runtime.workers import Workers
from ifscale.similarity.misreadings import Misreading, find_misreadings
from ifscale.similarity.patterns import SAMPLE, looks_like_identifier
from ifscale.sources.base import Source
from ifscale.spec.model import Reading
from ifscale.spec.values import spelled
from ifscale.table.columns import Column
from ifscale.table.table import Table

Findings = Mapping[str, list[Misreading]]  # by column


def examine(table: Table, reading: Reading) -> Findings:
    """Text is judged on all its rows, since a fix that missed one word would not run."""
    found, rows = {}, table.sample(SAMPLE)
    for name, column in table.columns.items():
        sample = column.take(rows)
        if column.infinite:
            continue
        is_amount = not looks_like_identifier(column, sample)
        stated = name in reading.text_columns
        found[name] = find_misreadings(
            column, sample, reading, as_amount=is_amount, as_stated=stated, whole=True
        )
    return found


def examine_unreadable(
    open_source: Callable[[Reading], Source],
    reading: Reading,
    left_out: Mapping[str, LeftOut],
    workers: Workers,
) -> Findings:
    """The fixes for columns that a text reader refuses. A word that occurs once is a slip."""
    names = [
        n for n, why in left_out.items() if why.description == UNREADABLE and n not in reading.named
    ]
    as_text = replace(reading, text_columns=(*reading.text_columns, *names))
    found = {}
    with suppress(IfscaleError):
        if names:
            _, table, _ = read_usable(lambda: open_source(as_text), workers, Silence())
            found = {
                name: some
                for name, some in examine(table, reading).items()
                if name in names
                and any(
                    misreading.listed_in and _recur(table.columns[name], misreading)
                    for misreading in some
                )
            }
    return found


def _recur(column: Column, misreading: Misreading) -> bool:
    levels = column.levels
    counts = dict(zip(levels.values, levels.counts, strict=True))
    return all(counts.get(marker, 0) > 1 for marker in misreading.missing)


def changes_reading(misreading: Misreading) -> bool:
    return bool(
        misreading.missing
        or misreading.recode
        or misreading.listed_in in ("number_columns", "date_columns")
    )


def mended(reading: Reading, findings: Findings) -> Reading:
    for name, misreading in (
        (name, misreading) for name, some in findings.items() for misreading in some
    ):
        markers, new_values = tuple(map(spelled, misreading.missing)), dict(misreading.recode)
        if misreading.listed_in == "number_columns":
            reading = replace(reading, number_columns=(*(reading.number_columns or ()), name))
        if misreading.listed_in == "date_columns":
            reading = replace(reading, date_columns=(*(reading.date_columns or ()), name))
        if isinstance(reading.missing, tuple):  # a spec cannot have a column's list beside it
            new_values |= dict.fromkeys((*markers, *misreading.usual), "")
        elif markers:
            own = {name: (*reading.markers(name), *markers)}
            reading = replace(reading, missing={**(reading.missing or {}), **own})
        if new_values:
            recode = reading.recode or {}
            reading = replace(
                reading, recode={**recode, name: {**recode.get(name, {}), **new_values}}
            )
    return reading

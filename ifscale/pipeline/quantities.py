"""Reads text such as `36 months` or `Dec-2015` as amounts or dates, where it only compares people.

In any other role it stays text, since settings and results name it as it is written. A column is
judged by its distinct values, so the guess is the same for a whole table and for its digest.
"""

import json
import re
from dataclasses import dataclass, field, replace
from typing import Self

import polars as pl

from ifscale.errors import DataError
from ifscale.phrases import quoted
from ifscale.similarity.misreadings import (
    ID_NAME,
    NO_VALUE,
    is_named_as_code,
    text_quantities,
)
from ifscale.similarity.person_keys import PERSON_NAME
from ifscale.sources.base import Scan, Source
from ifscale.sources.column_options import MappedSource
from ifscale.sources.text.amounts import DURATIONS, MEASURES, find_amounts
from ifscale.sources.text.conversion import Conversion
from ifscale.sources.text.inference import Inference, mostly, strays
from ifscale.sources.text.notation import Notation
from ifscale.sources.text.spellings import parse_months
from ifscale.sources.text.survey import Survey, survey_of
from ifscale.spec.model import Reading, Spec
from ifscale.table.columns import Column, is_text
from ifscale.table.recoding import Recoding
from ifscale.table.table import Table

_FIRST_LABELS = 1000  # enough to rule out ordinary text
_SHORT_SCALE = 12  # up to this many values, categories are a fair reading of what is in doubt
_CODE_NAME = re.compile(
    r"(?i)zip|postal|postcode|phone|diagnos"
    r"|(?<![a-z])(plz|naics|sic|soc|isco|nace|mcc|msa|ssn|icd|diag|version)(?![a-z])"
)
_AMOUNT_NAME = re.compile(
    r"(?i)income|salary|wage|pay|price|cost|amount|amt|value|balance|debt|limit|score|fico|total"
    r"|weight|height|year|month|days|hours|(?<![a-z])(rent|loan)$"
)
_NUMBER = r"-?[0-9]+(\.[0-9]+)?"
_PLACEHOLDER = r"^(?:9{3,}|8{3,}|7{3,}|1{4,})$"


@dataclass
class Quantities:
    """How some columns of text are read."""

    conversions: dict[str, Conversion] = field(default_factory=dict)
    notations: dict[str, Notation] = field(default_factory=dict)
    guesses: list[str] = field(default_factory=list)
    gaps: Recoding = field(default_factory=Recoding)  # `missing` matches numbers by value

    @classmethod
    def guessed(cls, table: Table, spec: Spec, scan: Scan) -> Self:
        found, doubts = cls(), []
        for name in candidates(spec, scan):
            labels = table.columns[name].labels
            if labels is not None and _may_be_quantities(name, labels, spec.reading):
                doubts += found._judge(name, *_levels(table.columns[name]), spec.reading)
        if doubts:
            raise DataError("\n".join(doubts))
        return found

    def of_source(self, source: Source) -> Source:
        steps = {name: conversion.apply for name, conversion in self.conversions.items()}
        return self.gaps.of_source(MappedSource(source, steps))

    def of_table(self, table: Table) -> Table:
        columns = {
            name: _converted(table.columns[name], conversion)
            for name, conversion in self.conversions.items()
        }
        return self.gaps.of_table(replace(table, columns=table.columns | columns))

    def _judge(self, name: str, cells: pl.Series, counts: pl.Series, given: Reading) -> list[str]:
        """Takes the reading if it is plain. Gives what the user must settle."""
        kind, reading = "dates", _naming(given, "dates", name)
        if mostly(survey := survey_of(name, cells, counts, reading)) != kind:
            kind, reading = "numbers", _naming(given, "numbers", name)
            survey = survey_of(name, cells, counts, reading)
            if mostly(survey) != kind or _are_names(name, cells, survey):
                return []
        words = sorted(strays(survey, kind).examples)
        is_short = len(cells) - len(words) - len(survey.markers) <= _SHORT_SCALE
        # The word may be a step of the scale, as `Studio` and `none` are beside `1 bed`.
        unknown = [word for word in words if not NO_VALUE.match(word) or re.search("[0-9]", word)]
        if is_short and (unknown or "none" in map(str.lower, survey.markers)):
            return []
        if unknown:
            return [_doubt(name, kind, f"holds {kind} as text, beside {quoted(unknown)}.", unknown)]
        if _may_be_codes(name, cells):
            cause = f"has digits of one length, such as {cells.min()!r}: amounts or codes?"
            return [] if is_short else [_doubt(name, kind, cause, words)]
        markers = (*words, *(_placeholders(cells) if survey.ranges else ()))
        reading = _with_markers(reading, name, markers)
        survey = survey_of(name, cells, counts, reading) if markers else survey
        try:
            inference = Inference([survey], reading, favours_point=False)
        except DataError as error:
            units = {*survey.amount_units}
            are_kinds = is_short and len(units) > 1 and not units <= {*DURATIONS}  # 2 door, 4 wheel
            return [] if are_kinds else [str(error)]
        self.conversions[name] = replace(inference.conversions[name], strict=False)
        numbers = (word for word in given.markers(name) if re.fullmatch(_NUMBER, word))
        if kind == "numbers" and (codes := dict.fromkeys(numbers)):
            self.gaps |= Recoding({name: codes})
        notation = inference.notations[name]
        self.notations[name] = replace(notation, kind=kind, guessed=True, missing=markers)
        what = "the months" if survey.months else "the text"
        beside = f", and {quoted(markers)} as missing" if markers else ""
        self.guesses.append(f"Read {what} in {name!r} as {kind}{beside} (--text-columns).")
        self.guesses += inference.guesses[1:]
        return []


def candidates(spec: Spec, scan: Scan) -> list[str]:
    """The features of text that no setting gives a type, or names by their values."""
    labelled = {*spec.id, *spec.match, *spec.group_columns, *spec.categorical, spec.person}
    labelled.update(spec.decision_columns)
    labelled.update(name for similarity in spec.similarities for name in similarity.ordered)
    return [
        name
        for name in spec.plain_features
        if name in scan.untyped and name not in labelled and is_text(scan.schema[name])
    ]


def _may_be_quantities(name: str, labels: pl.Series, reading: Reading) -> bool:
    first = labels.head(_FIRST_LABELS).drop_nulls()
    if reading.is_literal:
        return not parse_months(labels).has_nulls()
    return any(text_quantities(name, first, pl.ones(len(first), eager=True)))


def _levels(column: Column) -> tuple[pl.Series, pl.Series]:
    cells = column.levels.values.drop_nulls()
    return cells, pl.Series(column.levels.counts[: len(cells)], dtype=pl.Int64)


def _naming(reading: Reading, kind: str, name: str) -> Reading:
    if kind == "dates":
        return replace(reading, date_columns=(name,))
    return replace(reading, number_columns=(name,))


def _with_markers(reading: Reading, name: str, markers: tuple[str, ...]) -> Reading:
    markers = (*reading.markers(name), *markers)
    return replace(reading, missing=markers if reading.replaces_markers else {name: markers})


def _are_names(name: str, cells: pl.Series, survey: Survey) -> bool:
    """Such as the seat 12A, the phone number 555-1234, or the zip code 01234."""
    cells = cells.str.strip_chars()
    if survey.units or survey.heights:
        return False
    if survey.amount_units:
        is_measure = {*survey.amount_units} <= {*MEASURES} or cells.str.contains(r"\p{Sc}").any()
        return not is_measure and cells.str.contains("[0-9][A-Za-z]").any()
    is_amount = _AMOUNT_NAME.search(name)
    is_key = ID_NAME.search(name) or PERSON_NAME.fullmatch(name)
    if is_key or is_named_as_code(name) or (_CODE_NAME.search(name) and not is_amount):
        return True
    if cells.str.contains("^0[0-9]|^[0-9]{16}").any():
        return True
    ends = find_amounts(cells).select(pl.col("low", "high").cast(pl.Float64, strict=False))
    ends = ends.drop_nulls().sort("low")
    return not is_amount and (ends["low"] < ends["high"].shift()).any()


def _may_be_codes(name: str, cells: pl.Series) -> bool:
    digits = cells.filter(cells.str.contains("[0-9]")).str.strip_chars()
    digits = digits.filter(~digits.str.contains(f"^-|{_PLACEHOLDER}"))
    is_even = digits.str.contains("^[0-9]{3,}$").all() and digits.str.len_bytes().n_unique() == 1
    return is_even and not _AMOUNT_NAME.search(name)


def _placeholders(cells: pl.Series) -> list[str]:
    """Such as 8888 among bands of ages."""
    is_code = cells.str.contains(_PLACEHOLDER)
    numbers = cells.filter(~is_code).str.replace_all("[,' ]", "").str.extract_all("[0-9]+")
    highest = numbers.list.eval(pl.element().cast(pl.Float64)).list.max().drop_nulls().sort()[-1]
    return [cell for cell in cells.filter(is_code).sort() if int(cell) > 5 * highest]


def _doubt(name: str, kind: str, cause: str, words: list[str]) -> str:
    key = json.dumps(name, ensure_ascii=False)
    as_kind = f"{kind.removesuffix('s')}_columns = [{key}]"
    if words:
        pairs = ", ".join(f'{json.dumps(word, ensure_ascii=False)} = ""' for word in words)
        as_kind += f'\n    recode.{key} = {{{pairs}}}  # "" is no value; else give the value'
    return (
        f"The column {name!r} {cause} To compare them as {kind}, put in a spec:\n    {as_kind}\n"
        f"  Or, to compare them as categories:\n    text_columns = [{key}]"
    )


def _converted(column: Column, conversion: Conversion) -> Column:
    assert column.labels is not None
    values = conversion.apply(column.labels).to_physical()
    chunks = [values.gather(chunk.cast(pl.UInt32)) for chunk in column.chunks]
    return Column(column.name, conversion.dtype, chunks, storage=column.storage)

"""Leaves out of the default features the columns that do not describe a person.

An identifier makes everybody different. A column that was filled in after the decision, or that
restates a group, has people compared only with those who were treated as they were.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from ifscale.errors import IfscaleError, Problems
from ifscale.outcomes.base import read_decision
from ifscale.runtime.arrays import Array
from ifscale.similarity.meanings import Meanings, find_meanings
from ifscale.similarity.misreadings import FEWEST_ROWS, ID_NAME, are_categories, text_quantities
from ifscale.similarity.patterns import (
    SAMPLE,
    decided_sample,
    determines,
    follows_outcome,
    gaps,
    is_row_index,
    is_serial,
    looks_like_identifier,
    placeholders,
    ranks_of,
)
from ifscale.similarity.person_keys import PERSON_NAME, find_person
from ifscale.sources.base import Source
from ifscale.spec.model import Spec
from ifscale.spec.names import Headings
from ifscale.spec.resolve import resolve
from ifscale.table.columns import Column, is_quantity
from ifscale.table.recoding import Recoding
from ifscale.table.table import Table

_MOST_CODES = 8  # more distinct numbers than this are an amount, which may well be the rule
_FEWEST_SERIAL, _MOST_DUMMIES = 100, 50
# Names under which 1, 2, 3, ... is a measure.
_MEASURE = re.compile(
    r"(?i:.*(rank|position|place|percentile|score|point|amount|income|age|day|week|month|year"
    r"|time).*)|[a-z]\d*"
)
_TRAIT = re.compile(r"(?<![a-z])(?:sex|gender|race|ethnic|religion|nationality|disab)")
_OF_SAME_TRAIT = 0.2  # a value such as "joint" keeps the two from agreeing better
_TITLE = r"(?i)^\s*(mr|mrs|ms|miss|herr|frau|mme|sr|sra)\.?\s*$"


@dataclass(frozen=True)
class Screening:
    """What was guessed about the columns, where the spec is silent."""

    left_out: dict[str, str] = field(default_factory=dict)  # why, by column
    person: str | None = None
    meanings: Meanings = field(default_factory=Meanings)
    is_final: bool = False  # the spec is a stored one, so nothing is to be guessed or refused

    def __bool__(self) -> bool:
        return bool(self.left_out or self.person or self.meanings)

    @property
    def guesses(self) -> Iterator[str]:
        for name, reason in self.left_out.items():
            yield f"Left out {name!r}: {reason}. To compare by it, name it in --features."
        if self.person:
            yield (
                f"Took {self.person!r} for the person, so that nobody is compared with their own "
                'other rows. To turn that off, give --person "".'
            )
        yield from self.meanings.guesses

    def applied_to(self, written: Spec, resolved: Spec) -> Spec:
        excluded = [*written.exclude, *self.left_out]
        if self.person and self.person not in resolved.columns:  # and so it is never shown
            excluded.append(self.person)
        person = self.person or written.person
        revised = replace(written, exclude=tuple(dict.fromkeys(excluded)), person=person)
        return self.meanings.applied_to(revised)


NO_GUESSES, AS_STORED = Screening(), Screening(is_final=True)


def screen(
    source: Source,
    table: Table,
    written: Spec,
    spec: Spec,
    earlier: Screening,
    sample: Table,
    spellings: Meanings,
) -> Screening:
    """`spec` is `written`, with its default features. A baseline's `earlier` guesses stand.

    The table was read with `spellings`. If it is a digest, `sample` has its sampled rows.
    """
    found = _screen_columns(source, table, written, spec, earlier, sample)
    gone = {*found.left_out, found.person} & {*spec.features}
    kept = resolve(
        replace(spec, exclude=(*spec.exclude, *filter(None, gone))), source.columns, Problems()
    )
    merged = {name: new for name, new in spellings.recoding.columns.items() if name in kept.columns}
    meanings = find_meanings(source, table, kept, earlier.meanings, sample)
    return replace(found, meanings=Meanings(Recoding(merged)) | meanings)


def _screen_columns(
    source: Source,
    table: Table,
    written: Spec,
    spec: Spec,
    earlier: Screening,
    sample: Table,
) -> Screening:
    written = Headings(source.columns).fit_spec(written)
    chosen = {*written.features, *written.better}
    for similarity in written.similarities:  # a range may be a baseline's
        chosen |= replace(similarity, ranges={}).named
    default = [name for name in spec.plain_features if name not in chosen]
    rows, decided = table.sample(SAMPLE), {}
    for decision in spec.decisions if default else ():
        if not decision.type.is_numeric:  # a grade may well set the price
            with suppress(IfscaleError):  # which is told with the table's other problems
                outcomes = read_decision(sample.columns[decision.column], decision)
                decided[decision.column] = decided_sample(rows, outcomes)
    groups = {name: ranks_of(table.columns[name].take(rows)) for name in spec.group_columns}
    reasons = {
        name: earlier.left_out.get(name) or _reason(table.columns[name], rows, decided, groups)
        for name in default
    }
    left_out = {name: reason for name, reason in reasons.items() if reason}
    for group, codes in groups.items():
        for name in _other_dummies(table, default, rows, codes):
            left_out.setdefault(name, f"it restates the group {group!r}")
    person = None
    if spec.person is None and spec.guesses_person:
        compared = [name for name in spec.plain_features if name not in left_out]
        is_free = earlier.person in default or earlier.person in {*source.columns} - {*spec.columns}
        person = earlier.person if is_free else find_person(source, table, spec, default, compared)
    left_out.pop(person or "", None)
    for similarity in spec.similarities:
        weighted = {name for name in similarity.features if similarity.weights.get(name, 1)}
        if weighted <= {*left_out, person}:
            return NO_GUESSES  # they are all there is to compare by, and the warnings say so
    return Screening(left_out, person)


def _reason(
    column: Column, rows: Array, decided: dict[str, tuple[Array, Array]], groups: dict[str, Array]
) -> str | None:
    sample = column.take(rows)
    if column.is_constant or len(rows) < FEWEST_ROWS:
        return None
    for decision, (chosen, target) in decided.items():
        values = sample if chosen is rows else column.take(chosen)
        markers = [(), *([value] for value in placeholders(column, values))]
        if any(follows_outcome(gaps(column, values, some), target) for some in markers):
            return f"whether it is filled in gives the decision {decision!r} away"
        if _is_coded(column, values) and determines(ranks_of(values), target):
            return f"its values repeat the decision {decision!r}"
    for group, codes in groups.items():
        if (
            _restates(column.name, sample, group, codes)
            or _is_split(column, sample, group, codes)
            or _has_same_trait(column, sample, group, codes)
        ):
            return f"it restates the group {group!r}"
    if looks_like_identifier(column, sample):
        # Row numbers have gaps once rows are filtered out, but R's `X` may also be a measure.
        may_be_measure = column.name.startswith("X") and column.dtype.is_integer()
        if is_row_index(column.name) and (not may_be_measure or is_serial(column)):
            return "it only numbers the rows"
        if _is_identifier(column, sample):
            return "it is an identifier, with another value in nearly every row"
    return None


def _is_coded(column: Column, sample: pl.Series) -> bool:
    """Whether its values are categories, even if they are stored as numbers."""
    if not is_quantity(column.dtype) or (distinct := sample.n_unique()) <= _MOST_CODES:
        return True
    is_few = column.dtype.is_numeric() and distinct <= _MOST_DUMMIES
    return is_few and are_categories(column.name, column.logical(sample))


def _has_same_trait(column: Column, sample: pl.Series, group: str, codes: Array) -> bool:
    """Whether it records the group's trait in other terms: `applicant_sex` for `derived_sex`."""
    traits = {*_TRAIT.findall(column.name.casefold())} & {*_TRAIT.findall(group.casefold())}
    if traits and _is_coded(column, sample):
        return determines(ranks_of(sample), codes, share=_OF_SAME_TRAIT)
    labels = column.labels
    is_few = labels is not None and len(labels) <= _MOST_DUMMIES
    are_titles = labels is not None and is_few and labels.str.contains(_TITLE).sum() > 1
    return are_titles and determines(ranks_of(sample), codes)


def _restates(name: str, sample: pl.Series, group: str, codes: Array) -> bool:
    """Whether the column is the group's code, or one of its dummies."""
    if sample.n_unique() > codes.max() + 1:
        return False
    ranks = ranks_of(sample)
    is_akin = _stem(name) in (group.casefold(), _stem(group))
    if is_akin and codes.max() == ranks.max() == 2:  # two dummies of one set exclude each other
        return not np.any((codes == 2) & (ranks == 2)) or determines(codes, ranks)
    return determines(codes, ranks, 1) if is_akin else determines(codes, ranks, 3)


def _is_split(column: Column, sample: pl.Series, group: str, codes: Array) -> bool:
    """Whether the group is a dummy of the column, as `race_black` and `black` are of `race`."""
    if codes.max() > 2 or sample.n_unique() > _MOST_DUMMIES:
        return False
    labels = column.logical(sample.drop_nulls().unique()) if column.labels is not None else ()
    is_named = any(
        label and group.casefold().endswith(label.casefold()) for label in labels if label[2:]
    )
    is_akin = is_named or column.name.casefold() == _stem(group)
    return is_akin and determines(ranks_of(sample), codes, 1)


def _other_dummies(table: Table, names: list[str], rows: Array, codes: Array) -> list[str]:
    """If the group is a dummy: the others of its set, of which each row has exactly one."""
    if codes.max() != 2 or len(rows) < FEWEST_ROWS:
        return []
    columns = (table.columns[name] for name in names)
    flags = {
        column.name: column.take(rows).fill_null(0).to_numpy() == 1
        for column in columns
        if column.labels is None and column.extent == (0, 1)
    }
    others = {name: is_set for name, is_set in flags.items() if not is_set[codes == 2].any()}
    return list(others) if np.all(np.sum([codes == 2, *others.values()], axis=0) == 1) else []


def _stem(name: str) -> str:
    """`race` of `race_asian`, `race.asian` and `race[T.asian]`."""
    return re.split(r"[\W_]+(?:T\.)?(?=[^\W_]+\W*$)", name)[0].casefold()


def _is_identifier(column: Column, sample: pl.Series) -> bool:
    name = column.name
    is_named = bool(ID_NAME.search(name) or PERSON_NAME.fullmatch(name))
    if column.dtype.is_integer():
        is_counter = column.rows >= _FEWEST_SERIAL and is_serial(column)
        return is_named or (is_counter and not _MEASURE.fullmatch(name))
    if is_named or column.labels is None:
        return True
    cells = column.logical(sample.drop_nulls().unique())
    return not any(text_quantities(name, cells, pl.ones(len(cells), eager=True)))

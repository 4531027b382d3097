"""Takes the plain reading of values that mean something else than they seem, or else stops."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

import polars as pl

from ifscale.errors import DataError, Problems
from ifscale.phrases import listed, quoted
from ifscale.similarity.codes import Codes, find_codes
from ifscale.similarity.labels import respelled
from ifscale.similarity.misreadings import (
    FEWEST_ROWS,
    are_categories,
    is_amount,
    markers_as_categories,
)
from ifscale.similarity.patterns import SAMPLE
from ifscale.similarity.periods import mixed_periods
from ifscale.sources.base import Source
from ifscale.spec.model import Spec
from ifscale.spec.spellings import covers, looks_like_code
from ifscale.spec.values import spelled
from ifscale.table.columns import Column
from ifscale.table.recoding import NewValues, Recoding
from ifscale.table.table import Table


@dataclass(frozen=True)
class Meanings:
    recoding: Recoding = field(default_factory=Recoding)
    categorical: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.recoding or self.categorical)

    def __or__(self, other: "Meanings") -> "Meanings":
        names = dict.fromkeys([*self.categorical, *other.categorical])
        return Meanings(self.recoding | other.recoding, tuple(names))

    @property
    def guesses(self) -> Iterator[str]:
        for name, new_values in self.recoding.columns.items():
            if gone := [old for old, new in new_values.items() if new is None]:
                yield (
                    f"Read {quoted(gone)} as missing in {name!r}. If that is a real value, "
                    f"set {_key('missing', name)} = [] in a spec."
                )
            if any(new_values.values()):  # the labels themselves may be private
                yield (
                    f"Merged the labels of {name!r} that differ only in case, spacing or closing "
                    f"punctuation. If they differ, set {_key('missing', name)} = [] in a spec."
                )
        if self.categorical:
            yield (
                f"Compared the whole numbers in {quoted(self.categorical)} as categories, since "
                "they look like codes. For amounts, set their ranges in a spec."
            )

    def applied_to(self, spec: Spec) -> Spec:
        similarities = []
        for own in spec.similarities:
            codes = (n for n in self.categorical if n in (own.features or [n]))
            codes = (n for n in codes if n not in (*own.categorical, *spec.exclude))
            similarities.append(replace(own, categorical=(*own.categorical, *codes)))
        reading = self.recoding.of_reading(spec.reading)
        return replace(spec, reading=reading, similarities=tuple(similarities))


def find_spellings(table: Table, spec: Spec) -> Meanings:
    """Needs no rows, only the columns' levels."""
    found = {name: new for name in _labelled(spec) if (new := respelled(table.columns[name], spec))}
    decisions, problems = spec.decision_columns, Problems()
    for name, new_values in found.items():
        # The merged labels would choose other rows than those that were read.
        if not _is_free(name, spec) or (name in decisions and None in new_values.values()):
            pairs = (map(_text, (old.strip(), new or "")) for old, new in new_values.items())
            entries = ", ".join(dict.fromkeys(map(" = ".join, pairs)))
            problems.add(
                DataError(
                    f"The column {name!r} spells a label in several ways. To merge them, set "
                    f"{_key('recode', name)} = {{{entries}}} in a spec. If they differ, set "
                    f"{_key('missing', name)} = []."
                )
            )
    problems.raise_any()
    return Meanings(Recoding(found))


def find_meanings(
    source: Source, table: Table, spec: Spec, earlier: Meanings, sample: Table | None = None
) -> Meanings:
    """A baseline's `earlier` guesses stand. If the table is a digest, `sample` has its rows."""
    lent = {n: new for n, new in earlier.recoding.columns.items() if n in spec.plain_features}
    lent = {name: _unstated(name, new, spec) for name, new in lent.items()}
    found = {name: new for name, new in lent.items() if new and _is_free(name, spec)}
    categorical = [name for name in earlier.categorical if _may_be_categories(name, spec)]
    rows, problems = table.sample(SAMPLE), Problems()
    for name in _measured_decisions(spec) if len(rows) >= FEWEST_ROWS else ():
        column = table.columns[name]
        if codes := _codes(column, column.take(rows), spec):
            problems.add(_refusal(name, codes, spec))
        elif (
            column.dtype.is_numeric()
            and not spec.reading.is_real(name)
            and (fault := mixed_periods(source, sample or table, name))
        ):
            real = f"{_key('missing', name)} = []"
            problems.add(DataError(f"{fault} If they have one unit, set {real} in a spec."))
    for name in dict.fromkeys([*spec.plain_features, *spec.alike, *spec.bands]):
        if len(rows) < FEWEST_ROWS or (column := table.columns[name]).is_constant:
            continue
        gone: list[str | float] = []
        if column.labels is not None:
            if _is_free(name, spec) and not spec.reading.replaces_markers:
                for misreading in markers_as_categories(column, spec.reading):
                    gone += misreading.missing
        elif column.dtype.is_numeric() and name not in categorical and _is_measured(column, spec):
            values = column.take(rows)
            if _may_be_categories(name, spec) and are_categories(name, column.logical(values)):
                categorical.append(name)
            elif codes := _codes(column, values, spec):
                if codes.doubtful or not _is_free(name, spec):
                    problems.add(_refusal(name, codes, spec))
                gone += codes.plain
        if new := _unstated(name, dict.fromkeys(map(spelled, gone)), spec):
            found[name] = {**found.get(name, {}), **new}
    problems.raise_any()
    return Meanings(Recoding(found), tuple(categorical))


def spelled_as(known: Mapping[str, Collection[str]], table: Table, spec: Spec) -> Meanings:
    """Given a population's labels, by column."""
    names = (name for name in _labelled(spec) if _is_free(name, spec))
    found = {name: respelled(table.columns[name], spec, known.get(name)) for name in names}
    return Meanings(Recoding({name: new for name, new in found.items() if new}))


def check_decisions(table: Table, spec: Spec, usual: Callable[[str], pl.Series | None]) -> None:
    """Raise for codes. `usual` gives a sample of a decision's numbers in the population."""
    rows, problems = table.sample(SAMPLE), Problems()
    for name in _measured_decisions(spec):
        column = table.columns[name]
        theirs = usual(name) if any(map(looks_like_code, column.extent or ())) else None
        is_enough = theirs is not None or len(rows) >= FEWEST_ROWS
        if is_enough and (codes := _codes(column, column.take(rows), spec, theirs)):
            problems.add(_refusal(name, codes, spec))
    problems.raise_any()


def still_to_do(population: Spec, spec: Spec) -> Recoding:
    """What a population's reading has beyond that of the rows that are audited against it."""
    theirs, own, found = population.reading, spec.reading, {}
    for name in sorted(theirs.named):
        done = {*own.markers(name), *(own.recode or {}).get(name, {})}
        new: dict[str, str | None] = dict.fromkeys(theirs.markers(name))
        new |= {old: spelled(to) or None for old, to in (theirs.recode or {}).get(name, {}).items()}
        found[name] = {old: to for old, to in new.items() if old not in done}
    return Recoding({name: new for name, new in found.items() if new})


def _labelled(spec: Spec) -> list[str]:
    decisions = spec.decision_columns
    names = dict.fromkeys([*decisions, *spec.group_columns, *spec.plain_features, *spec.match])
    return [name for name in names if name not in spec.id and not spec.reading.is_real(name)]


def _is_free(name: str, spec: Spec) -> bool:
    """Whether its values can change, with the same rows found when the input is read again."""
    is_tested = re.search(rf"(?i)(?<!\w){re.escape(name)}(?!\w)", spec.origin.where or "")
    return name not in spec.id and not is_tested


def _measured_decisions(spec: Spec) -> list[str]:
    return [decision.column for decision in spec.decisions if decision.is_measured]


def _is_measured(column: Column, spec: Spec) -> bool:
    name = column.name
    is_cut = name in spec.bands or any(name in own.bins for own in spec.similarities)
    return is_cut or is_amount(column, spec) or name in {*spec.alike} - {*spec.match}


def _may_be_categories(name: str, spec: Spec) -> bool:
    """Whether it is a feature of which no setting says what it holds."""
    users = [replace(own, weights={}) for own in spec.similarities if name in own.features]
    is_stated = name in spec.better or name in spec.bands or spec.reading.is_real(name)
    return bool(users) and not is_stated and not any(name in own.named for own in users)


def _unstated(name: str, new_values: NewValues, spec: Spec) -> NewValues:
    """Without the values of which the spec says what they are."""
    if spec.reading.is_real(name):
        return {}
    recode = (spec.reading.recode or {}).get(name, {})
    stated = {*spec.reading.markers(name), *recode, *map(spelled, recode.values())}
    stated.update(spelled(step) for own in spec.similarities for step in own.ordered.get(name, ()))
    ranges = [own.ranges.get(name) for own in spec.similarities]

    def is_in_range(old: str) -> bool:
        is_number = re.fullmatch(r"-?[0-9.]+(e[-+]?[0-9]+)?", old) and old.strip("-.")
        return bool(is_number) and any(covers(ends, float(old)) for ends in ranges)

    return {
        old: new
        for old, new in new_values.items()
        if old not in stated and (new is not None or not is_in_range(old))
    }


def _codes(
    column: Column, sample: pl.Series, spec: Spec, usual: pl.Series | None = None
) -> Codes | None:
    if spec.reading.is_real(column.name) or not (codes := find_codes(column, sample, usual)):
        return None
    plain, doubtful = (
        [code for code in some if _unstated(column.name, {spelled(code): None}, spec)]
        for some in (codes.plain, codes.doubtful)
    )
    return Codes(plain, doubtful, codes.others) if plain or doubtful else None


def _refusal(name: str, codes: Codes, spec: Spec) -> DataError:
    values, reading = [spelled(code) for code in sorted(codes.plain + codes.doubtful)], spec.reading
    is_decision = name in _measured_decisions(spec)

    def recode(new: str | None) -> str:
        entries = ", ".join(f'"{value}" = {new or value}' for value in values)
        return f"{_key('recode', name)} = {{{entries}}}"

    markers = [*map(_text, reading.markers(name)), *values]
    absent = f"{_key('missing', name)} = [{', '.join(markers)}]"
    real = recode(None) if reading.markers(name) else f"{_key('missing', name)} = []"
    if reading.replaces_markers:  # a spec cannot have a column's list beside it
        absent, real = recode('""'), recode(None)
    dropping = " and drop_undecided = true" if is_decision and not spec.drop_undecided else ""
    flags = " ".join(f"--missing {value}" for value in values)
    low, high = codes.others
    return DataError(
        f"The {'decision' if is_decision else 'column'} {name!r} has {listed(values)}, far from "
        f'its other values ({low:g} to {high:g}). If that means "no value", set {absent}{dropping} '
        f"in a spec ({flags} does so for all columns). If it is real, set {real}."
    )


def _key(table: str, name: str) -> str:
    is_bare = re.fullmatch(r"[A-Za-z0-9_-]+", name)
    return f"{table}.{name if is_bare else _text(name)}"


def _text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)

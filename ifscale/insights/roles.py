"""Describes a table's columns, and proposes their roles and the options to read them by."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from ifscale.errors import DataError, IfscaleError
from ifscale.insights.usable_columns import UNREADABLE, LeftOut, read_usable
from ifscale.outcomes.base import read_decision
from ifscale.phrases import counted
from ifscale.runtime.arrays import Array
from ifscale.runtime.progress import Progress, Silence
from ifscale.runtime.workers import Workers
from ifscale.similarity.misreadings import Misreading, find_misreadings
from ifscale.similarity.patterns import (
    SAMPLE,
    determines,
    gaps,
    is_row_index,
    looks_like_identifier,
)
from ifscale.sources.base import Source
from ifscale.spec.model import Decision, Reading
from ifscale.spec.values import spelled
from ifscale.table import literals
from ifscale.table.columns import Column, is_quantity
from ifscale.table.ids import Ids
from ifscale.table.table import Table

# In order of preference.
_DECISION_WORDS = (
    "decision|decided",
    "approv.*|accept.*|grant.*|hired|admitted|reject.*|denied|declined|refused",
    "pred|predict.*|verdict|outcome|result",
    "label|target|class|y",
)
_OUTCOME_WORDS = "|".join([*_DECISION_WORDS, "prob|proba|probability"])
_HINT_WORDS = "|".join([*_DECISION_WORDS[:-1], "action|status"])
_GROUP_WORDS = "sex|gender|race|ethnic.*|religion|disab.*|nationality|group"
_POSITIVE_WORDS = "y|yes|true|approved?|accept(ed)?|grant(ed)?|hired?|admit(ted)?|pass(ed)?"
_MOST_GROUPS = 50
_MOST_OUTCOMES = 6
_MOST_SPELLINGS = 12

Findings = Mapping[str, list[Misreading]]  # by column


@dataclass(frozen=True)
class Profile:
    name: str
    description: str
    role: str  # id, decision, group, feature or excluded
    reason: str = ""
    misreadings: Sequence[Misreading] = ()


@dataclass(frozen=True)
class Proposal:
    rows: int
    columns: list[Profile]
    decision: Decision | None
    candidates: list[str]  # for the decision, if no name settles it
    undecided: int
    reading: Reading  # with the fixes

    def named(self, role: str) -> list[str]:
        return [column.name for column in self.columns if column.role == role]


def propose(
    open_source: Callable[[Reading], Source], reading: Reading, workers: Workers, progress: Progress
) -> Proposal:
    names, table, left_out = read_usable(partial(open_source, reading), workers, progress)
    decision, _ = _choose_decision(table)
    fresh = {
        **examine(table, reading),
        **examine_unreadable(open_source, reading, left_out, workers),
    }
    findings: dict[str, list[Misreading]] = {name: [] for name in names}
    for _ in range(2):  # text that becomes numbers may show a sentinel next
        fresh = {n: some for n, some in fresh.items() if not (decision and n == decision.column)}
        fixes = {name: list(filter(changes_reading, some)) for name, some in fresh.items()}
        if not any(fixes.values()):
            break
        for name, some in fixes.items():
            findings[name] += some
        reading = mended(reading, fixes)
        del table  # two at once might not fit
        names, table, left_out = read_usable(partial(open_source, reading), workers, Silence())
        fresh = dict(examine(table, reading))
    for name, some in fresh.items():
        findings[name] += [misreading for misreading in some if not changes_reading(misreading)]

    decision, candidates = _choose_decision(table)
    rows = table.sample(SAMPLE)
    positive = _positives(table, decision, rows)
    profiles, has_id = [], False
    for name in names:
        if name in left_out:
            description, reason = left_out[name]
            profiles.append(Profile(name, description, "excluded", reason))
            continue
        column = table.columns[name]
        is_decision = decision and name == decision.column
        role = ("decision", "") if is_decision else _role(table, column, has_id)
        if (
            role[0] == "feature"
            and positive is not None
            and determines(gaps(column, column.take(rows)), positive)
        ):
            role = "excluded", "its gaps give the decision away"
        has_id |= role[0] == "id"
        profiles.append(
            Profile(
                name,
                _describe(column),
                *role,
                [
                    misreading
                    for misreading in findings[name]
                    if not misreading.listed_in
                    or changes_reading(misreading)
                    or role[0] == "feature"
                ],
            )
        )
    undecided = table.columns[decision.column].missing if decision else 0
    return Proposal(table.rows, profiles, decision, candidates, undecided, reading)


def _positives(table: Table, decision: Decision | None, rows: Array) -> Array | None:
    """The decisions of these rows, if every row of the table has one."""
    with suppress(IfscaleError):
        if decision:
            return read_decision(table.columns[decision.column], decision).values[rows].astype(int)
    return None


def _has_word(name: str, words: str) -> bool:
    pieces = re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", name)
    return any(re.fullmatch(words, piece, re.IGNORECASE) for piece in pieces)


def _describe(column: Column) -> str:
    kind = "text" if column.labels is not None else column.dtype.base_type().__name__.lower()
    if is_quantity(column.dtype) and column.extent:
        values = " to ".join(str(literals.written(column, end)) for end in column.extent)
    else:
        values = counted(column.distinct, "value")
    return f"{kind}, {values}, {column.missing:,} missing"


def _choose_decision(table: Table) -> tuple[Decision | None, list[str]]:
    """The decision if one stands out, and the candidates unless a name speaks for it."""
    sample = table.sample(1000)
    columns = list(reversed(table.columns.values()))  # a decision usually comes last
    few = [
        c
        for c in columns
        if c.take(sample).n_unique() <= _MOST_SPELLINGS + 1 and c.distinct <= _MOST_SPELLINGS
    ]
    kinds = {c.name: len(set(map(_folded, _spellings(c)))) for c in few}
    binary = [c for c in few if kinds[c.name] == 2]
    graded = [c for c in few if 2 < kinds[c.name] <= _MOST_OUTCOMES and c.labels is not None]
    scores = [c for c in columns if c.dtype.is_float() and _is_score(c)]
    # "class" and "target" also name ordinary categories, so they count only with two values.
    named = [
        c
        for words in _DECISION_WORDS
        for c in (binary if words == _DECISION_WORDS[-1] else binary + graded)
        if _has_word(c.name, words)
    ]
    if named:
        return _with_values(named[0]), []
    if scores:
        return Decision(scores[0].name, threshold=0.5), []
    hinted = [c for c in few if kinds[c.name] > 1 and _has_word(c.name, _HINT_WORDS)]
    unnamed = [c for c in binary if not _has_word(c.name, _GROUP_WORDS)]
    candidates = list(dict.fromkeys(c.name for c in (*hinted, *unnamed)))
    is_alone = len(candidates) == len(unnamed) == 1
    return (_with_values(unnamed[0]) if is_alone else None), candidates


def _folded(spelling: str) -> str:
    return spelling.strip().lower()


def _spellings(column: Column) -> Counter[str]:
    if not column.distinct:
        return Counter()
    levels = column.without_missing().levels
    return Counter(dict(zip(literals.as_text(levels.values), levels.counts.tolist(), strict=True)))


def _with_values(column: Column) -> Decision:
    with suppress(IfscaleError):
        read_decision(column.without_missing(), Decision(column.name))
        return Decision(column.name)
    spellings, rows = _spellings(column), Counter[str]()
    for spelling, count in spellings.items():
        rows[_folded(spelling)] += count
    chosen = [word for word in rows if re.fullmatch(_POSITIVE_WORDS, word)]
    if len(chosen) in (0, len(rows)):
        chosen = [min(rows, key=rows.__getitem__)]
    positive = tuple(spelling for spelling in spellings if _folded(spelling) in chosen)
    negative = tuple(spelling for spelling in spellings if spelling not in positive)
    return Decision(column.name, positive=positive, negative=negative if len(spellings) > 2 else ())


def _is_score(column: Column) -> bool:
    in_unit_range = column.extent is not None and 0 <= column.extent[0] <= column.extent[1] <= 1
    return in_unit_range and _has_word(column.name, f"score|{_OUTCOME_WORDS}")


def _is_valid_id(table: Table, column: Column) -> bool:
    try:
        Ids(table, (column.name,)).check()
    except DataError:
        return False
    return True


def _role(table: Table, column: Column, has_id: bool) -> tuple[str, str]:
    if column.is_constant:
        return "excluded", "constant"
    if column.infinite:
        return "excluded", "has infinite values"
    if looks_like_identifier(column, column.take(table.sample(SAMPLE))):
        if is_row_index(column.name):
            return "excluded", "a leftover row index"
        is_id = not has_id and _is_valid_id(table, column)
        return ("id", "") if is_id else ("excluded", "looks like an identifier")
    if _has_word(column.name, _GROUP_WORDS) and column.distinct <= _MOST_GROUPS:
        return "group", ""
    if column.dtype.is_float() and _is_score(column):
        return "excluded", "looks like the model's score"
    if _has_word(column.name, _OUTCOME_WORDS) and column.distinct == 2:
        return "excluded", "looks like an outcome"
    return "feature", ""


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
    pairs = ((name, misreading) for name, some in findings.items() for misreading in some)
    for name, misreading in pairs:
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

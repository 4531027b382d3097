"""Describes a table's columns, and proposes a role for each."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from ifscale.errors import DataError, IfscaleError
from ifscale.insights.mending import changes_reading, examine, examine_unreadable, mended
from ifscale.insights.usable_columns import read_usable
from ifscale.outcomes.base import read_decision
from ifscale.phrases import counted
from ifscale.runtime.arrays import Array
from ifscale.runtime.progress import Progress, Silence
from ifscale.runtime.workers import Workers
from ifscale.similarity.misreadings import Misreading
from ifscale.similarity.patterns import (
    SAMPLE,
    determines,
    gaps,
    is_row_index,
    looks_like_identifier,
)
from ifscale.sources.base import Source
from ifscale.spec.model import Decision, Reading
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


def _distinct(column: Column) -> int:
    return len(column.levels.counts) - bool(column.missing)


def _describe(column: Column) -> str:
    kind = "text" if column.labels is not None else column.dtype.base_type().__name__.lower()
    if is_quantity(column.dtype) and column.extent:
        values = " to ".join(str(literals.written(column, end)) for end in column.extent)
    else:
        values = counted(_distinct(column), "value")
    return f"{kind}, {values}, {column.missing:,} missing"


def _choose_decision(table: Table) -> tuple[Decision | None, list[str]]:
    """The decision if one stands out, and the candidates unless a name speaks for it."""
    sample = table.sample(1000)
    columns = list(reversed(table.columns.values()))  # a decision usually comes last
    few = [
        c
        for c in columns
        if c.take(sample).n_unique() <= _MOST_SPELLINGS + 1 and _distinct(c) <= _MOST_SPELLINGS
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
    if not _distinct(column):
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
    if _has_word(column.name, _GROUP_WORDS) and _distinct(column) <= _MOST_GROUPS:
        return "group", ""
    if column.dtype.is_float() and _is_score(column):
        return "excluded", "looks like the model's score"
    if _has_word(column.name, _OUTCOME_WORDS) and _distinct(column) == 2:
        return "excluded", "looks like an outcome"
    return "feature", ""

"""Describes a table's columns, and proposes a role for each."""

import re
from dataclasses import dataclass

from ifscale.encoding import literals
from ifscale.encoding.columns import Column, is_comparable, is_quantity
from ifscale.encoding.decisions import read_decision
from ifscale.encoding.identifiers import check_ids
from ifscale.encoding.table import Table, read_table
from ifscale.encoding.warnings import looks_like_identifier
from ifscale.errors import DataError, IfscaleError
from ifscale.runtime.progress import Progress
from ifscale.runtime.workers import Workers
from ifscale.sources.base import Source
from ifscale.spec.model import Decision
from ifscale.wording import counted

# In order of preference.
_DECISION_WORDS = (
    "decision|decided",
    "approv.*|accept.*|grant.*|hired|admitted|reject.*|denied|declined|refused",
    "pred|predict.*|verdict|outcome|result",
    "label|target|class|y",
)
_OUTCOME_WORDS = "|".join([*_DECISION_WORDS, "prob|proba|probability"])
_GROUP_WORDS = "sex|gender|race|ethnic.*|religion|disab.*|nationality|group"
_MOST_GROUPS = 50


@dataclass(frozen=True)
class Profile:
    name: str
    description: str
    role: str  # id, decision, group, feature or excluded
    reason: str = ""


@dataclass(frozen=True)
class Proposal:
    rows: int
    columns: list[Profile]
    decision: Decision
    undecided: int

    def named(self, role: str) -> list[str]:
        return [column.name for column in self.columns if column.role == role]


def propose(source: Source, workers: Workers, progress: Progress) -> Proposal:
    scan = source.scan(source.columns)
    unusable = {name: dtype for name, dtype in scan.schema.items() if not is_comparable(dtype)}
    if unusable:
        scan = source.scan([name for name in source.columns if name not in unusable])
    for guess in scan.guesses:
        progress.note(guess)
    with progress.stage("read", "Reading", scan.rows):
        table = read_table(scan, workers, progress)
    decision = _choose_decision(table)
    profiles, has_id = [], False
    for name in source.columns:
        if name in unusable:
            profiles.append(Profile(name, str(unusable[name]), "excluded", "cannot be compared"))
            continue
        column = table.columns[name]
        role = ("decision", "") if name == decision.column else _role(table, column, has_id)
        has_id |= role[0] == "id"
        profiles.append(Profile(name, _describe(column), *role))
    return Proposal(table.rows, profiles, decision, table.columns[decision.column].missing)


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


def _choose_decision(table: Table) -> Decision:
    sample = table.sample(1000)
    columns = list(reversed(table.columns.values()))  # a decision usually comes last
    binary = [c for c in columns if c.take(sample).n_unique() <= 3 and _distinct(c) == 2]
    scores = [c for c in columns if c.dtype.is_float() and _is_score(c)]
    named = [c for words in _DECISION_WORDS for c in binary if _has_word(c.name, words)]
    unnamed = [c for c in binary if not _has_word(c.name, _GROUP_WORDS)]
    if scores and not named:
        return Decision(scores[0].name, threshold=0.5)
    if not named and not unnamed:
        raise DataError(
            "No column has two values, or is a score from 0 to 1, so none can be proposed as the "
            "decision. Run ifscale audit with --decision, and --threshold or --positive."
        )
    column = (named or unnamed)[0]
    present = Column(
        column.name, column.dtype, [c.drop_nulls() for c in column.chunks], column.labels
    )
    try:
        read_decision(present, Decision(column.name))
    except IfscaleError:
        rarer = int(present.levels.counts.argmin())
        return Decision(column.name, positive=(literals.as_text(present.levels.values)[rarer],))
    return Decision(column.name)


def _is_score(column: Column) -> bool:
    in_unit_range = column.extent is not None and 0 <= column.extent[0] <= column.extent[1] <= 1
    return in_unit_range and _has_word(column.name, f"score|{_OUTCOME_WORDS}")


def _is_valid_id(column: Column) -> bool:
    try:
        check_ids(column)
    except DataError:
        return False
    return True


def _role(table: Table, column: Column, has_id: bool) -> tuple[str, str]:
    if column.is_constant:
        return "excluded", "constant"
    if column.infinite:
        return "excluded", "has infinite values"
    if looks_like_identifier(column, column.take(table.sample(10_000))):
        is_id = not has_id and _is_valid_id(column)
        return ("id", "") if is_id else ("excluded", "looks like an identifier")
    if _has_word(column.name, _GROUP_WORDS) and _distinct(column) <= _MOST_GROUPS:
        return "group", ""
    if column.dtype.is_float() and _is_score(column):
        return "excluded", "looks like the model's score"
    if _has_word(column.name, _OUTCOME_WORDS) and _distinct(column) == 2:
        return "excluded", "looks like an outcome"
    return "feature", ""

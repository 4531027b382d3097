"""What every type of decision must know, and the functions of several decision columns."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import polars as pl

from ifscale.catalogue import DECISION_TYPES
from ifscale.errors import DataError
from ifscale.metrics.scores import Scores, Searched
from ifscale.metrics.totals import Tallied
from ifscale.neighbours.shells import Found
from ifscale.phrases import counted
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array, Bytes, Doubles, Longs, Zeros, frozen
from ifscale.spec.model import Decision, Spec
from ifscale.table.columns import Column
from ifscale.table.groups import Grouping

# Rows are sorted into strata by the model's verdict alone, never by their own decision: by what
# it expects, and by how likely that leaves a lead. The last is of cases too doubtful to be one.
VERDICTS, _STEPS = 6, 20
STRATA = VERDICTS * _STEPS + 1
_STEP = 1.5  # each stratum's doubt is this factor below the last one's

OUTCOMES: dict[str, type["Outcome"]] = {}  # by `decision_type`


class Advice(NamedTuple):
    """How the caller can mend a column that is no decision as it stands."""

    two_values: str = "Say which is positive with --positive."
    more_values: str = (
        "Audit them as they are with --decision-type classes. For two sides, name them all with "
        "--positive and --negative, or leave a class out with --where."
    )
    score: str = "If it is a score, give --threshold. For a price, give --decision-type amount."
    too_many: str = "Merge classes, or for numbers give --decision-type amount."
    no_score: str = "Name its values with --positive instead."


class Misses(NamedTuple):
    """How a model of amounts fared on the sampled rows, each of which it had not seen."""

    median_error: float
    residuals: Doubles  # in units of a row's spread, ascending
    log_chances: Doubles  # of a sound amount as far out as each of those
    spreads: Doubles  # the errors that it foresaw, ascending
    edges: Doubles  # that cut its amounts into verdicts


class Expected(NamedTuple):
    """What the model behind leads makes of one decision column, for each row."""

    chances: Doubles  # of its own decision
    is_far: Array | None = None  # of an amount: more than `within` from the model's
    strata: Bytes | None = None  # of equally clear cases, unless the chances tell them

    def leads(self, below: float) -> Array:
        is_rare = self.chances < below
        return is_rare if self.is_far is None else is_rare & self.is_far

    def take(self, rows: Longs | slice) -> "Expected":
        return Expected._make(None if array is None else array[rows] for array in self)


def strata(verdicts: Array, doubt: Doubles) -> Bytes:
    steps = np.clip(-np.log(np.maximum(doubt, 1e-300)) / math.log(_STEP), 0, _STEPS - 1)
    found = np.where(doubt > 0, verdicts * _STEPS + steps.astype(np.uint8), STRATA - 1)
    return found.astype(np.uint8)


@dataclass(frozen=True)
class Outcome(ABC):
    """One decision column. Its settings and metrics are its row of `catalogue.DECISION_TYPES`."""

    name: ClassVar[str]
    # A search adds up whole numbers of each row, its summands, which is alike in any order.
    summand_type: ClassVar[type] = np.uint8
    usual_width: ClassVar[int]  # the number of summands to plan for, before the column is read
    # What it adds to rows/*.parquet, and to `Population.check`. They are null for other types.
    row_types: ClassVar[Mapping[str, Any]] = {}
    neighbour_types: ClassVar[Mapping[str, Any]] = {}

    values: Array  # for each row
    labels: Sequence[str | None] = ()  # the column's own words for its classes, if it has any
    within: float | str = 0  # values this close are alike: a gap, or a percentage

    def __init_subclass__(cls) -> None:
        OUTCOMES[cls.name] = cls

    def has(self, metric: str) -> bool:
        return DECISION_TYPES[self.name].has(metric)

    def take(self, rows: Longs | slice) -> Self:
        return replace(self, values=self.values[rows])

    # Reading

    @classmethod
    @abstractmethod
    def read(cls, column: Column, decision: Decision, advice: Advice, known: Any) -> Self:
        """`known` is the outcome of other rows, which fixes the classes or the scale, or None."""

    @classmethod
    @abstractmethod
    def empty(cls) -> Self: ...

    def of_piece(self, column: Column, decision: Decision) -> Self:
        """Of some rows of the table that this one was read from."""
        return replace(self, values=read_decision(column, decision, known=self).values)

    def spellings(self) -> list[str]:
        """The values in which the column was written, if it has classes."""
        return [label for label in self.labels if label]

    def settled(self, excess: Callable[[], Doubles]) -> tuple[Self, str]:
        """With any `within` that must be measured on the rows, and the reason for it."""
        return self, ""

    # Scoring

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of its summands."""

    @abstractmethod
    def summands(self, rows: slice) -> Sequence[Array]: ...

    @abstractmethod
    def score(self, searched: Searched, delta: float, *, detailed: bool) -> Scores: ...

    def sides(self) -> Sequence[Array]:
        """Which rows are positive and which negative, if it has such sides."""
        return ()

    def positive_at(self, rows: Longs) -> Array:
        return np.zeros(len(rows), bool)

    def tallied(
        self, scores: Scores, rows: Longs, by_chance: Doubles, expected: Doubles
    ) -> Tallied:
        parts = self.positive_at(rows), by_chance, expected, self.details(scores, rows)
        return Tallied._make(map(frozen, parts))

    def in_own_terms(self, record: dict[str, Any], heaviest: float | None) -> None:
        """Put figures and intervals in their units, and clear those that this type lacks."""
        intervals = record.get("intervals", {})
        units = self.units() | ({"licc_weighted": (0, heaviest)} if heaviest else {})
        for name in ("licc_weighted", "mean_amount", "mean_excess"):
            value, ends = record.pop(name), intervals.pop(name, None)
            if unit := units.get(name):
                record[name] = None if value is None else unit[0] + unit[1] * value
                intervals |= {name: [unit[0] + unit[1] * end for end in ends]} if ends else {}
        for name in [name for name in record if not self.has(name)]:
            record[name] = None
            intervals.pop(name, None)

    def details(self, scores: Scores, rows: Longs) -> Doubles:
        """[row, column], from -1 to 1: what the totals add up beside the scores."""
        return scores.detail

    def units(self) -> dict[str, tuple[float, float]]:
        """The origin and the unit of each metric that is a mean of those details."""
        return {}

    def grouping(self) -> Grouping | None:
        """Its classes, if each has figures of its own."""
        return None

    def counts(self, block_of_row: Array | None, blocks: int) -> Array:
        """[class, block], from which follows the consistency by chance."""
        return np.empty((0, blocks), np.int64)

    def chance_among(self, counts: Array, block_of_row: Array) -> Doubles:
        """That another table's row of the same block has each row's own decision."""
        return np.zeros(len(block_of_row))

    # The model, and comparisons

    @property
    def modelled(self) -> Sequence[int]:
        """A number for each model that it needs."""
        return [1]

    def target(self, number: int) -> Array:
        """What that model predicts: a truth, or an amount."""
        return self.values

    def targets(self) -> Iterator[Array]:
        return map(self.target, self.modelled)

    @abstractmethod
    def expected(self, predictions: Sequence[Doubles], misses: Any, below: float) -> Expected:
        """From those models' predictions, and their `Misses` if they have any."""

    def contrasts(self, rows: Longs, theirs: Array) -> Iterator[tuple[Longs, Array]]:
        """Sets of places in `rows`, each with which of the values `theirs` can be set beside it."""
        yield np.arange(len(rows)), np.ones(len(theirs), bool)

    def compared(self) -> Iterator[tuple["Outcome", str | None]]:
        """Each figure in which groups can differ, and its class if it is the rate of one."""
        yield self, None

    def level(self, means: Doubles) -> Doubles:
        """That figure, from means of its summands."""
        return means[:, 0]

    # Results

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """Its fields of `DecisionLabels`."""

    @abstractmethod
    def decided(self, row: int) -> dict[str, Any]:
        """One row's decision in words, and whether it is positive."""

    @abstractmethod
    def row_columns(self, rows: Longs, scores: Scores | None) -> dict[str, Any]: ...

    @abstractmethod
    def neighbour_columns(self, rows: Longs, scores: Scores) -> dict[str, Any]:
        """What each row's neighbours got, whatever its own decision, from detailed scores."""

    def ties(self, rows: Longs, tied: Array, sums: Array) -> dict[str, Array]:
        """How many of each row's `tied` are alike or positive, from the sums of their summands."""
        return {}


def read_decision(
    column: Column, decision: Decision, advice: Advice | None = None, known: Outcome | None = None
) -> Outcome:
    if column.missing:
        raise DataError(
            f"The decision {column.name!r} is missing in {counted(column.missing, 'row')}. "
            "Give --drop-undecided to leave them out."
        )
    return OUTCOMES[decision.decision_type].read(column, decision, advice or Advice(), known)


def outcome_types(spec: Spec) -> list[type[Outcome]]:
    """Of each decision column."""
    return [OUTCOMES[decision.decision_type] for decision in spec.decisions]


def column_types(spec: Spec, *, of_neighbours: bool = False) -> dict[str, Any]:
    """The columns of every type in an audit and its other cohorts, and always those of binary."""
    used = {"binary", *(decision.decision_type for decision in (*spec.decisions, *spec.beside))}
    kinds = (OUTCOMES[name] for name in DECISION_TYPES if name in used)
    tables = (kind.neighbour_types if of_neighbours else kind.row_types for kind in kinds)
    return {name: dtype for table in tables for name, dtype in table.items()}


def filled(columns: Mapping[str, Any], types: Mapping[str, Any], rows: int) -> dict[str, pl.Series]:
    """A series of each of the types, with null for NaN and for a column that is not given."""
    return {
        name: pl.Series(columns[name], dtype=dtype, nan_to_null=True)
        if name in columns
        else pl.Series(dtype=dtype).clear(rows)
        for name, dtype in types.items()
    }


def with_scales(spec: Spec, outcomes: Sequence[Outcome]) -> Spec:
    """With the `within` that each decision came to have."""
    pairs = zip(spec.decisions, outcomes, strict=True)
    decisions = (replace(decision, within=own.within or None) for decision, own in pairs)
    return replace(spec, decisions=tuple(decisions))


def summands_of(outcomes: Sequence[Outcome], rows: int, zeros: Zeros = np.zeros) -> Array:
    """[row, summand], in the order of the decisions."""
    if len(outcomes) == 1 and outcomes[0].values.dtype == bool:  # it is its own summand
        return frozen(outcomes[0].values.reshape(rows, 1).view(np.uint8))
    dtype = np.result_type(np.uint8, *(outcome.summand_type for outcome in outcomes))
    summands = zeros((rows, first_summand(outcomes, len(outcomes))), dtype)
    for span in tuning.spans(rows, tuning.CHUNK_ROWS):
        part = slice(span.start, span.stop)
        for at, values in enumerate(column for own in outcomes for column in own.summands(part)):
            summands[part, at] = values
    return frozen(summands)


def first_summand(outcomes: Sequence[Outcome], decision: int) -> int:
    return sum(outcome.width for outcome in outcomes[:decision])


class Decided(Protocol):
    """Rows with their decisions. If they are the population, it has the same summands."""

    @property
    def outcomes(self) -> Sequence[Outcome]: ...

    @property
    def summands(self) -> Array: ...


def score_rows(
    found: Found,
    size: int,
    k: int,
    rows: Longs,
    decided: Decided,
    decision: int,
    delta: float,
    *,
    detailed: bool = False,
) -> Scores:
    """Score one decision column at the `size`-th k. A binary one has details only on request."""
    first, summands = first_summand(decided.outcomes, decision), frozen(decided.summands)
    searched = Searched(found.mapped(frozen), size, k, frozen(rows), summands, first)
    return decided.outcomes[decision].score(searched, delta, detailed=detailed)

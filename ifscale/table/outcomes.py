"""What was decided for each row, and the whole numbers by which a search adds that up."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array, Doubles, Zeros, frozen
from ifscale.spec.scales import allowed_gap

# An amount is two summands of so many bits. Whole numbers add up alike in any order.
HALF_BITS = 30


class Amounts(NamedTuple):
    """The scale of a decision that is an amount."""

    low: float  # of the rows that can be neighbours
    high: float
    within: float | str  # a gap, or a percentage; 0 while it is not known
    ends: tuple[float, float]  # of those rows and the audited ones together

    def allowed(self, usual: Any) -> Any:
        """The largest gap from these amounts at which another is alike."""
        return allowed_gap(self.within, usual)

    @property
    def step(self) -> float:
        return math.ldexp(1, max(math.frexp(self.high - self.low)[1] - 2 * HALF_BITS, -1000))

    @property
    def span(self) -> float:
        return (self.ends[1] - self.ends[0]) or 1.0

    def halves(self, values: Doubles) -> tuple[Array, Array]:
        steps = np.rint((values.clip(self.low, self.high) - self.low) / self.step).astype(np.int64)
        return steps >> HALF_BITS, steps & (2**HALF_BITS - 1)

    def of_halves(self, upper: Doubles, lower: Doubles) -> Doubles:
        return np.asarray(self.low + (upper * 2**HALF_BITS + lower) * self.step)


@dataclass(frozen=True)
class Outcomes:
    """One decision column. A binary one has two classes, of which the second is the positive."""

    kind: str  # the decision's type
    values: Array  # for each row: whether it is positive, the number of its class, or its amount
    # The column's own words for the classes; None for a side of a binary decision that no row has.
    labels: Sequence[str | None] = ()
    amounts: Amounts | None = None
    sizes: Sequence[int] = ()  # of the classes, unless it is binary

    @property
    def width(self) -> int:
        """The number of its summands. The first class has none: it is all the other rows."""
        return 2 if self.amounts else max(1, len(self.labels) - 1)

    def label_at(self, row: int) -> str:
        if self.amounts:
            return f"{self.values[row]:z.15g}"
        return self.labels[int(self.values[row])] or ""

    def summands(self, rows: slice) -> Sequence[Array]:
        if self.amounts:
            return self.amounts.halves(self.values[rows])
        return [self.values[rows] == number for number in range(1, self.width + 1)]

    def counts(self, block_of_row: Array | None, blocks: int) -> Array:
        """[class, block]. Amounts have no class."""
        members = (self.values == number for number in range(len(self.labels)))
        if block_of_row is None:
            counts: list[object] = list(map(np.count_nonzero, members))
        else:
            counts = [np.bincount(block_of_row[one], minlength=blocks) for one in members]
        return np.array(counts, np.int64).reshape(len(self.labels), blocks)


def binary(positive: Array, labels: Sequence[str | None] = (None, None)) -> Outcomes:
    return Outcomes("binary", positive, labels)


def summands_of(outcomes: Sequence[Outcomes], rows: int, zeros: Zeros = np.zeros) -> Array:
    """[row, summand], in the order of the decisions. Only amounts need more than a byte."""
    if len(outcomes) == 1 and outcomes[0].kind == "binary":
        return frozen(outcomes[0].values.reshape(rows, 1).view(np.uint8))
    dtype = np.int32 if any(one.amounts for one in outcomes) else np.uint8
    summands = zeros((rows, sum(one.width for one in outcomes)), dtype)
    for span in tuning.spans(rows, tuning.CHUNK_ROWS):
        part = slice(span.start, span.stop)
        for at, values in enumerate(column for one in outcomes for column in one.summands(part)):
            summands[part, at] = values
    return frozen(summands)


def first_summand(outcomes: Sequence[Outcomes], decision: int) -> int:
    return sum(one.width for one in outcomes[:decision])

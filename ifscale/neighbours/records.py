"""Rows packed into 64-bit words, and the exact distance between them.

Every term has one form, `min(weight, abs(a - b) * scale)`. Category codes differ by at least 1
and their scale is at least the weight; a missing number is a value far from all the others.
The terms are summed, or in a Euclidean layout their squares, of which the root is taken.

Vectors come last, and `flat` measures them. Each has a word with the factor that makes it a unit
vector (1 if it is not to be one, 0 if it is missing), and then its numbers.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ifscale.neighbours.lanes import as_double
from ifscale.runtime.arrays import Array, Doubles, Longs, Words, frozen
from ifscale.runtime.jit import inlined

# The kinds of field, in the order in which they are stored and summed.
CODE, WIDE_CODE, WHOLE, REAL, COSINE, EUCLIDEAN = range(6)

# What a field without weight asks of a neighbour: another code, or a value within the allowance,
# which may be a share of the larger value. Such fields come right after the narrow categories.
NO_LIMIT, OTHER_PERSON, WITHIN, WITHIN_SHARE = range(4)

MISSING = 1.7e308

# Distances that agree to this share are equal.
TIE = 1e-12

# The code for all categories that occur in one row only. It matches nothing, not even itself,
# so rows that differ only in such values can collapse to one point.
UNIQUE = 0

# Codes below this fit a byte, which keeps its last value for a query's UNIQUE.
NARROW_CODES = 255

THIN_ROWS = 32

# Narrow categories of equal weight are counted together, in a byte.
_LONGEST_RUN = 252

FIELD = np.dtype(
    [
        ("kind", np.int64),
        ("word", np.uint64),
        ("shift", np.uint64),
        ("mask", np.uint64),
        ("missing", np.uint64),
        ("weight", np.float64),
        ("scale", np.float64),
        ("centre", np.float64),
        ("limit", np.int64),
        ("allowance", np.float64),
        ("thin_from", np.float64),
        ("is_euclidean", np.int64),
        ("slot", np.int64),  # its place in a leaf: among the bytes if a CODE, else the floats
        ("run", np.int64),
        ("set_start", np.int64),  # a CODE's bytes in a node's sets, which have a bit a code
        ("set_stop", np.int64),
        ("length", np.int64),
        ("item_bytes", np.int64),
    ]
)


class Field(NamedTuple):
    """How one feature is stored and measured."""

    kind: int
    bits: int
    weight: float
    scale: float
    centre: float = 0.0  # a typical value: float32 is most precise around it
    codes: int = 0  # of a category, UNIQUE included
    limit: int = NO_LIMIT
    allowance: float = 0.0
    # The codes from here on have too few rows each for the tree to be cut between them.
    thin_from: float = math.inf
    length: int = 0  # of a vector
    item_bytes: int = 0

    @property
    def words(self) -> int:
        return 1 + -(-self.length * self.item_bytes // 8)

    @property
    def order(self) -> tuple[bool, bool, int, int, float]:
        return self.kind != CODE, not self.limit, self.limit, self.kind, self.weight

    @property
    def missing_bits(self) -> int:
        """All ones: above every code or whole number in the field, and a NaN as a float."""
        return (1 << self.bits) - 1


class Measure(NamedTuple):
    """How packed rows are compared."""

    layout: Array
    # Rows that are equal in the `match` columns lie within this distance. Those columns are
    # categories heavier than it, so one difference puts a row beyond it.
    block_reach: float
    reach: float  # the greatest distance of a neighbour


def lay_out(fields: Sequence[Field], *, is_euclidean: bool = False) -> Array:
    """Give each field a place in the record. They must come sorted by their `order`."""
    layout = np.zeros(len(fields), FIELD)
    used: list[int] = []
    slot = run = run_start = set_stop = 0
    for position, field in enumerate(fields):
        previous = fields[max(0, position - 1)]
        if field.kind != CODE and previous.kind == CODE:
            slot = 0
        elif field.kind == CODE and (
            field.weight != previous.weight or slot - run_start == _LONGEST_RUN
        ):
            slot = run_start = -(-slot // 4) * 4  # a run starts a quad
            set_stop = -(-set_stop // 4) * 4
            run += 1
        word = next((w for w, bits in enumerate(used) if bits + field.bits <= 64), len(used))
        if word == len(used):
            used.append(0)
        ones = field.missing_bits
        place = (word, used[word], ones, ones)
        set_start, set_stop = set_stop, set_stop + (field.kind == CODE) * -(-field.codes // 8)
        measure = (
            field.weight,
            field.scale,
            field.centre,
            field.limit,
            field.allowance,
            field.thin_from,
            is_euclidean,
        )
        vector = field.length, field.item_bytes
        layout[position] = (field.kind, *place, *measure, slot, run, set_start, set_stop, *vector)
        slot += 1
        used[word] += field.bits
        used += [64] * (field.words - 1)
    return frozen(layout)


def word_count(layout: Array) -> int:
    return (
        int(layout["word"].max())
        + 1
        + -(-int(layout["length"][-1] * layout["item_bytes"][-1]) // 8)
    )


def has_vectors(layout: Array) -> bool:
    return bool(layout["length"][-1])


def field_values(field: Any, records: Words) -> Longs:
    """Each record's code or whole number in one field."""
    return np.asarray((records[:, field["word"]] >> field["shift"]) & field["mask"], np.int64)


@inlined
def value_of(field: Any, records: Words, record: int) -> float:
    bits = (records[np.uint64(record), field["word"]] >> field["shift"]) & field["mask"]
    value = as_double(bits) if field["kind"] == REAL else float(np.int64(bits))
    return MISSING if bits == field["missing"] else value


@inlined
def query_value(field: Any, records: Words, record: int) -> float:
    value = value_of(field, records, record)
    return -1.0 if field["kind"] <= WIDE_CODE and value == UNIQUE else value


@inlined
def distance(layout: Array, query: Doubles, records: Words, record: int, first: int = 0) -> float:
    """The exact distance from a query's unpacked values to a record, from one field on."""
    total, is_euclidean = 0.0, layout[0]["is_euclidean"]
    for position in range(first, len(layout)):
        field = layout[np.uint64(position)]
        term = abs(query[np.uint64(position)] - value_of(field, records, record)) * field["scale"]
        term = term if term < field["weight"] else field["weight"]
        total += term * term if is_euclidean else term
    return math.sqrt(total) if is_euclidean else total


@inlined
def window(field: Any, value: float) -> tuple[float, float]:
    """The least and the greatest value that a limit takes to be near this one."""
    if value == MISSING or field["limit"] != WITHIN_SHARE:
        allowance = 0.0 if value == MISSING else field["allowance"]
        return value - allowance, value + allowance
    inner, outer = value * (1 - field["allowance"]), value / (1 - field["allowance"])
    return min(inner, outer), min(max(inner, outer), MISSING / 2)


@inlined
def admits(layout: Array, query: Doubles, records: Words, record: int) -> bool:
    """Whether the limits let a record be the query's neighbour."""
    for position in range(len(layout)):
        field = layout[position]
        if field["limit"]:
            low, high = window(field, query[position])
            is_near = low <= value_of(field, records, record) <= high
            if is_near == (field["limit"] == OTHER_PERSON):
                return False
        elif field["kind"] != CODE:
            break
    return True


@inlined
def tie_width(radius: float) -> float:
    """Distances this near to `radius` count as equal to it."""
    return TIE * max(1.0, radius)

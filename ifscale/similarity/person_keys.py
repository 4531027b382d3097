"""Finds the column that names people who have several rows, when `person` names none.

Such a column need not be a feature, so the first rows of columns that are not in use are read too.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from ifscale.errors import IfscaleError
from ifscale.phrases import counted
from ifscale.runtime.arrays import Array, Doubles, Longs
from ifscale.similarity.misreadings import FEWEST_ROWS, ID_NAME
from ifscale.sources.base import Source
from ifscale.spec.model import Spec
from ifscale.table.columns import Column, is_quantity, is_text
from ifscale.table.table import Table

_PEOPLE = (
    "applicant|borrower|candidate|claimant|client|cust|customer|defendant|employee|individual"
    "|member|patient|person|policyholder|student|subject|user"
)
_KEYS = "id|key|no|nr|num|number|uuid|ref|code|hash|name"
PERSON_NAME = re.compile(
    rf"(?i)(.*[\W_])?({_PEOPLE}|account|acct|party|personal|national|tax|full)[\W_]?({_KEYS})"
    rf"|({_KEYS})[\W_]({_PEOPLE})|{_PEOPLE}|acct|cif|pid|(.*_)?(ssn|e-?mail)(_({_KEYS}|address))?"
)
_PLACE_NAME = re.compile(
    r"(?i)zip|post|plz|tract|county|city|town|village|district|area|street|block|ward|[lm]soa"
    r"|fips|geoid|branch|office|store|school|neighbou?rhood"
)
LEADING_ROWS = 50_000
_FEWEST_REPEATS, _LEAST_REPEATED = 5, 0.001  # in a large table, few meet in its first rows
_MOST_ROWS = 12  # of the typical value; more are those of a branch, a product or a place
_FEWEST_PEOPLE = 10
_PAIRS, _NEAREST = 64, 5
_MOST_APART = 0.3  # of the distance between strangers


def find_person(
    source: Source, table: Table, spec: Spec, default: Collection[str], compared: Sequence[str]
) -> str | None:
    """Of the columns that are free to be it, the likeliest key of a person.

    Either its name says so, or rows that share a value are each other's nearest in `compared`.
    """
    if table.rows < FEWEST_ROWS:
        return None
    rows = np.arange(min(table.rows, LEADING_ROWS))
    free = [*default, *spec.carry, *(spec.id if spec.id[1:] else ())]
    candidates = {name: table.columns[name] for name in free}
    leading = {
        n: column.logical(column.take(rows))
        for n, column in candidates.items()
        if _may_be_key(column)
    }
    leading |= _unused_columns(source, table, spec)
    ranked = []
    for name, values in leading.items():
        pairs = _repeats(values.head(len(rows)))
        is_named = bool(PERSON_NAME.fullmatch(name))
        if not len(pairs) or not (is_named or _looks_like_key(name, values)):
            continue
        features = [table.columns[other] for other in compared if other != name]
        if is_named or _are_neighbours(pairs, features, rows):
            ranked.append((not is_named, -values.n_unique(), name))
    return min(ranked)[-1] if ranked else None


def person_warnings(source: Source, table: Table, spec: Spec) -> Iterator[str]:
    if table.rows < FEWEST_ROWS:
        return
    if spec.person and (people := len(table.columns[spec.person].levels.counts)) < _FEWEST_PEOPLE:
        yield (
            f"The person {spec.person!r} has only {counted(people, 'value')}, and nobody is "
            "compared with a row that shares theirs. It should name each person."
        )
    for name in filter(PERSON_NAME.fullmatch, spec.match):
        yield (
            f"The match column {name!r} is named like a person key, so people are compared only "
            f"with themselves. To compare them with others, give --person {name} instead."
        )
    # A query reads only the columns in use, since others may be barred to this user.
    for name in (
        () if source.is_rereadable or spec.person or not spec.guesses_person else source.columns
    ):
        if name not in table.columns and PERSON_NAME.fullmatch(name):
            yield (
                f"The column {name!r} is named like a person key, and was not read. If a person "
                f"can have several rows, give --person {name}, or they vouch for each other."
            )


def _may_be_key(column: Column) -> bool:
    if column.labels is not None:
        return 2 * _MOST_ROWS * len(column.labels) >= min(column.rows, LEADING_ROWS)
    return not column.dtype.is_temporal() and column.dtype != pl.Boolean


def _unused_columns(source: Source, table: Table, spec: Spec) -> dict[str, pl.Series]:
    """Their first rows. A text file is parsed whole, so there a name must suggest a key."""
    names = [
        name
        for name in (source.columns if source.is_rereadable else ())
        if name not in table.columns
        and (
            name not in source.parsed
            or name in spec.exclude
            or PERSON_NAME.fullmatch(name)
            or ID_NAME.search(name)
        )
    ]
    deciding = [decision.column for decision in spec.decisions if spec.drop_undecided]
    found = {}
    for name in names:
        with suppress(IfscaleError):  # a column that is not in use may be unreadable
            scan = source.scan([name, *deciding])
            if is_text(dtype := scan.schema[name]) or dtype.is_numeric():
                parts: list[pl.Series] = [pl.Series("", dtype=dtype)]
                for batch in scan.batches:
                    values, *decisions = (_without_nan(column.alias("")) for column in batch)
                    for decision in decisions[:1]:
                        values = values.filter(decision.is_not_null())
                    parts.append(values.head(LEADING_ROWS).cast(dtype))
                    if sum(map(len, parts)) >= LEADING_ROWS:
                        break
                found[name] = pl.concat(parts).head(LEADING_ROWS)
    return found


def _without_nan(values: pl.Series) -> pl.Series:
    return values.fill_nan(None) if values.dtype.is_float() else values


def _repeats(values: pl.Series) -> Longs:
    """Pairs of rows that share a value, if the values are many and enough of them repeat."""
    rows = values.is_not_null().arg_true().to_numpy().astype(np.int64)
    keys = values.drop_nulls().hash().to_numpy()
    order = np.argsort(keys, kind="stable")
    at = np.flatnonzero(keys[order[1:]] == keys[order[:-1]])
    sizes = np.unique(keys, return_counts=True)[1]
    is_many = len(sizes) >= _FEWEST_PEOPLE and np.median(sizes) <= _MOST_ROWS
    is_even = is_many and sizes.max() <= max(_MOST_ROWS, len(rows) / 5)
    is_key = is_even and len(at) >= max(_FEWEST_REPEATS, _LEAST_REPEATED * len(rows))
    return np.column_stack([rows[order[at]], rows[order[at + 1]]])[: len(at) * is_key]


def _looks_like_key(name: str, values: pl.Series) -> bool:
    """Among repeated rows, an amount repeats just as their key does."""
    if _PLACE_NAME.search(name):  # neighbours share the figures of their area
        return False
    if not values.dtype.is_numeric():
        return True
    numbers = values.drop_nulls().unique().sort().cast(pl.Float64).to_numpy()
    if numbers[0] < 0 or np.isinf(numbers[-1]) or np.any(numbers % 1):
        return False
    quartiles = np.quantile(numbers, [0.25, 0.5, 0.75]) - numbers[0]
    is_even = np.allclose(quartiles / np.ptp(numbers), [0.25, 0.5, 0.75], atol=0.1)
    return bool(ID_NAME.search(name) or (is_even and np.any(numbers % 5)))


def _are_neighbours(pairs: Longs, features: Sequence[Column], rows: Longs) -> bool:
    """Whether the pairs are far more alike than strangers, and mostly each other's nearest."""
    ones, others = pairs[np.linspace(0, len(pairs) - 1, min(len(pairs), _PAIRS)).astype(int)].T
    strangers = np.random.default_rng(0).integers(len(rows), size=len(ones))
    places = [(_places(column, rows), is_quantity(column.dtype)) for column in features]

    def apart(some: Array, them: Array) -> Doubles:
        total = np.zeros(np.broadcast_shapes(some.shape, them.shape))
        for place, is_amount in places:
            gap = np.abs(place[some] - place[them])
            total += np.minimum(gap, 1) if is_amount else gap > 0
        return total

    own, usual = apart(ones, others), apart(ones, strangers).mean()
    if usual < 1 or own.mean() > _MOST_APART * usual:  # in few features, anybody has a double
        return False
    nearer = [
        np.count_nonzero(apart(column, rows) < gap) for column, gap in zip(ones, own, strict=True)
    ]
    return bool(np.median(nearer) <= _NEAREST + _MOST_ROWS)


def _places(column: Column, rows: Longs) -> Doubles:
    """Each value's rank as a share, and -1 if it is missing."""
    return (column.take(rows).rank() / len(rows)).fill_null(-1).to_numpy()

"""Notices an amount that is per hour in some rows and per month or year in others."""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from ifscale.phrases import listed
from ifscale.similarity.patterns import SAMPLE
from ifscale.sources.base import Source
from ifscale.table.table import Table

_PERIOD = re.compile(
    r"(?i)(per|an?|by the)?\W*(h|hr|hour|daily|day|wk|(bi\W?)?week|fortnight|(semi\W?)?month|mo|yr"
    r"|year|annual|annum|p\.?a\.?|salar(y|ied))(ly)?(\W+(rate|pay|wage|salary|basis))?"
)
_BASIS_NAME = re.compile(r"(?i)basis|unit|freq|period|hourly|salaried|(pay|rate|wage|salary).?type")
_PAY_NAME = re.compile(r"(?i)pay(?!m|o)|wage|salar|earn|remuner|compens|income|rate")
_MOST_BASES, _FEWEST_ROWS, _LEADING_ROWS = 8, 3, 200_000
# Ratios. No two kinds of staff are paid as differently as a week is from a month.
_BETWEEN_BASES, _EMPTY_BETWEEN, _HOURS_TO_YEAR = 4, 20, 300


def mixed_periods(source: Source, table: Table, name: str) -> str | None:
    """What is wrong with the amounts in `name`, if they mix periods, and how to mend it."""
    rows, column = table.sample(SAMPLE), table.columns[name]
    amounts = column.logical(column.take(rows)).cast(pl.Float64)
    paid = amounts.filter(amounts > 0).sort().to_numpy()
    if (
        len(paid) < 2 * _FEWEST_ROWS
        or paid[-_FEWEST_ROWS] < _BETWEEN_BASES * paid[_FEWEST_ROWS - 1]
    ):
        return None
    is_pay = bool(_PAY_NAME.search(name))
    cut = _cut(paid) if is_pay else None
    advice = "Convert them to one period, or audit one at a time, as with --where"
    for basis, own in _possible_bases(source, table, name, amounts, looks_further=is_pay):
        frame = pl.DataFrame({"basis": basis.cast(pl.String), "amount": own.cast(pl.Float64)})
        amount, ends = pl.col("amount"), []
        by_basis = frame.drop_nulls().filter(amount > 0).group_by("basis")
        found = by_basis.agg(amount.median(), pl.len(), low=amount.min(), high=amount.max())
        found = found.filter(pl.col("len") >= _FEWEST_ROWS).sort("amount", "basis")
        is_named = bool(_BASIS_NAME.search(basis.name))
        is_period = [_is_period(label, is_named) for label in found["basis"]]
        periods = found.filter(pl.Series(is_period, dtype=pl.Boolean))
        if len(periods) > 1 and (is_pay or is_named):
            ends = [periods.row(0, named=True), periods.row(-1, named=True)]
        elif cut and len(found) > 1 and not ((found["low"] < cut) & (found["high"] > cut)).any():
            ends = [found.row(0, named=True), found.row(-1, named=True)]
        if ends and ends[1]["amount"] >= _BETWEEN_BASES * ends[0]["amount"]:
            typical = listed([f"{end['amount']:,.0f} for {end['basis']!r}" for end in ends])
            value = ends[1]["basis"].replace("'", "''")
            value = value if basis.dtype.is_numeric() else f"'{value}'"
            return (
                f"The decision {name!r} mixes units, as {basis.name!r} shows: it is about "
                f'{typical}. {advice} "{_identifier(basis.name)} = {value}".'
            )
    if cut:
        return (
            f"The decision {name!r} seems to mix pay per hour with pay per year: it is about "
            f"{np.median(paid[paid < cut]):,.0f} in some rows and "
            f'{np.median(paid[paid > cut]):,.0f} in the others. {advice} "{_identifier(name)} > '
            f'{cut:.0f}".'
        )
    return None


def _is_period(label: str, is_basis: bool) -> bool:
    """An initial, such as M, is a period only in a column that is named like a basis."""
    label = label.strip().replace("_", " ")
    return bool(_PERIOD.fullmatch(label) or (is_basis and label.upper() in {*"DWBMAY"}))


def _identifier(name: str) -> str:
    return name if name.isidentifier() else f'\\"{name}\\"'


def _cut(paid: np.ndarray) -> float | None:
    """Between two crowds of ascending amounts that lie as far apart as hours from years."""
    at = int(np.argmax(paid[1:] / paid[:-1])) + 1
    low, high = paid[:at], paid[at:]
    is_crowd = min(len(np.unique(low)), len(np.unique(high))) >= _FEWEST_ROWS
    is_apart = high[0] >= _EMPTY_BETWEEN * low[-1]
    is_apart &= np.median(high) >= _HOURS_TO_YEAR * np.median(low)
    return float(np.sqrt(low[-1] * high[0])) if is_crowd and is_apart else None


def _possible_bases(
    source: Source, table: Table, name: str, amounts: pl.Series, *, looks_further: bool
) -> Iterator[tuple[pl.Series, pl.Series]]:
    """Columns of few values, those named like a basis first, each with the rows' amounts."""
    rows = table.sample(SAMPLE)
    for other in sorted(source.columns, key=lambda other: not _BASIS_NAME.search(other)):
        if other == name:
            continue
        if column := table.columns.get(other):
            if column.dtype.is_nested():
                continue
            basis, own = column.logical(column.take(rows)).alias(other), amounts
        elif looks_further and source.is_rereadable and _BASIS_NAME.search(other):
            basis, own = _leading(source, [other, name])
        else:
            continue
        is_flat = not (basis.dtype.is_nested() or basis.dtype in (pl.Object, pl.Binary))
        if is_flat and not basis.dtype.is_temporal() and basis.n_unique() <= _MOST_BASES:
            yield basis, own


def _leading(source: Source, names: list[str]) -> list[pl.Series]:
    scan, rows = source.scan(names), 0
    batches = [pl.DataFrame(schema=scan.schema)]
    for batch in scan.batches:
        batches.append(pl.DataFrame([part.cast(scan.schema[part.name]) for part in batch]))
        if (rows := rows + batch.height) >= _LEADING_ROWS:
            break
    return pl.concat(batches).get_columns()

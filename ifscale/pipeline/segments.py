"""Simple conditions on one column, and which of a sample's rows meet each."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ifscale.phrases import decimals
from ifscale.runtime.arrays import Array, Longs
from ifscale.runtime.workers import Workers
from ifscale.spec.model import Spec
from ifscale.table.columns import Column, is_quantity
from ifscale.table.literals import as_text
from ifscale.table.table import Table

_MOST_VALUES = 40
_LONG_FRACTION = re.compile(r"-?\d+\.\d{7,}")
_QUANTILES = [0.02, 0.05, *(step / 10 for step in range(1, 10)), 0.95, 0.98]


class Condition(NamedTuple):
    """The rows whose band is from `first` to `last`."""

    first: int
    last: int


@dataclass(frozen=True)
class Banded:
    """A column of the sample, cut into a few bands. The last band is for missing values."""

    name: str
    band_of_row: Array
    labels: list[str]  # each band's value, or if ordered its least value; band 0 has the rest
    is_ordered: bool

    @property
    def bands(self) -> int:
        return len(self.labels) + 2

    def conditions(self) -> Iterator[Condition]:
        yield Condition(self.bands - 1, self.bands - 1)
        if self.is_ordered:
            spans = combinations(range(self.bands), 2)
            yield from (Condition(a, b - 1) for a, b in spans if b - a < self.bands - 1)
        else:
            yield from (Condition(band, band) for band in range(1, self.bands - 1))

    def meets(self, condition: Condition) -> Array:
        return (self.band_of_row >= condition.first) & (self.band_of_row <= condition.last)

    def describe(self, condition: Condition) -> dict[str, Any]:
        first, last = condition
        if first == self.bands - 1:
            return {"column": self.name, "equals": None, "text": f"{self.name} is missing"}
        if not self.is_ordered:
            value = self.labels[first - 1]
            return {"column": self.name, "equals": value, "text": f"{self.name} = {value}"}
        low = self.labels[first - 1] if first else None
        high = self.labels[last] if last < len(self.labels) else None
        short = _shortened(self.labels)
        text = f"{self.name} ≥ {short.get(low or '')}"
        if high is not None:
            start = "" if low is None else f"{short[low]} ≤ "
            text = f"{start}{self.name} < {short[high]}"
        return {"column": self.name, "at_least": low, "below": high, "text": text}


def _shortened(bounds: Sequence[str]) -> dict[str, str]:
    """Long fractions to six digits, unless two bounds would then read the same."""
    short = {bound: bound for bound in bounds}
    for bound in filter(_LONG_FRACTION.fullmatch, bounds):
        short[bound] = f"{float(bound):.{decimals(float(bound), 6)}f}"
    is_distinct = len(set(short.values())) == len(short)
    return short if is_distinct else {bound: bound for bound in bounds}


def band_rows(spec: Spec, table: Table, rows: Longs, workers: Workers) -> list[Banded]:
    categorical = [name for similarity in spec.similarities for name in similarity.categorical]
    names = dict.fromkeys([*spec.plain_features, *spec.match, *spec.group_columns])
    return workers.map(lambda name: _band_column(table.columns[name], rows, categorical), names)


def _band_column(column: Column, rows: Longs, categorical: Sequence[str]) -> Banded:
    values = column.take(rows)
    present = values.drop_nulls()
    is_ordered = is_quantity(column.dtype) and column.name not in categorical
    if is_ordered and present.head(1000).n_unique() > 2:
        some = present.gather_every(1 + len(present) // 5000).sort()
        edges = some.gather([int(q * len(some)) for q in _QUANTILES]).unique().sort()
        edges = edges.filter(edges > some[0])
        bands = edges.search_sorted(values, side="right").to_numpy().astype(np.uint8)
    else:
        is_ordered = False
        counts = present.alias("value").value_counts().filter(pl.col("count") > 1)
        counts = counts.sort(pl.col("count"), column.logical(counts["value"]), descending=True)
        edges = counts["value"].head(_MOST_VALUES)
        numbers = pl.int_range(1, len(edges) + 1, dtype=pl.UInt8, eager=True)
        bands = np.zeros(len(values), np.uint8)
        if len(edges):
            bands = values.replace_strict(edges, numbers, default=0).to_numpy(writable=True)
    bands[values.is_null().to_numpy()] = len(edges) + 1
    return Banded(column.name, bands, as_text(column.logical(edges)).to_list(), is_ordered)

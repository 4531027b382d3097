"""Cuts a column of numbers or times at given edges."""

import math
from collections.abc import Sequence
from itertools import pairwise

import polars as pl

from ifscale.errors import SpecError, about
from ifscale.phrases import quoted
from ifscale.spec.values import Scalar, spelled
from ifscale.table import literals
from ifscale.table.columns import Column, is_quantity


def binned(column: Column, written: Sequence[Scalar], key: str) -> Column:
    """The number of edges at or below each value."""
    if column.extent is None:
        return column
    edges = [literals.physical(column, edge, key) for edge in written]
    if any(a >= b for a, b in pairwise(edges)):
        raise SpecError(f"The edges in {key} must be ascending, not {quoted(written)}.")
    kind, (low, high) = column.physical_type, column.extent
    inner = [float(e) if kind.is_float() else math.ceil(e) for e in edges if low < e <= high]
    cuts, first = pl.Series(inner, dtype=kind), sum(edge <= low for edge in edges)

    def bins(chunk: pl.Series) -> pl.Series:
        places = cuts.search_sorted(chunk.cast(kind), side="right") + first
        return places.set(chunk.is_null(), None).shrink_dtype()

    return Column(column.name, pl.Int64(), list(map(bins, column.chunks)), weights=column.weights)


def banded(column: Column, written: Sequence[Scalar]) -> Column:
    """As text that names each band, and sorts as the bands do."""
    key = f"bands.{column.name}"
    if column.extent is not None and not is_quantity(column.dtype):
        raise about(key, f"needs a column of numbers or times, but it holds {column.dtype}.")
    chunks, edges = binned(column, written, key).chunks, list(map(spelled, written))
    if column.extent is None:
        chunks = [pl.Series(dtype=pl.UInt8).extend_constant(None, len(chunk)) for chunk in chunks]
    inner = (f"{low} to under {high}" for low, high in pairwise(edges))
    names = [f"under {edges[0]}", *inner, f"{edges[-1]} and over"]
    labels = pl.Series(names, dtype=pl.Enum(names))
    return Column(column.name, pl.String(), chunks, labels, weights=column.weights)

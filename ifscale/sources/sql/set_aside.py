"""Keeps rows on disk until all are seen, so that no digit is lost to a guess at a type."""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from ifscale.sources.text.cells import CellBuffer, CodedCells


def set_aside(
    batches: Iterable[pl.DataFrame], names: Sequence[str]
) -> tuple[Iterator[pl.DataFrame], int]:
    """Read all the batches now. Gives them again, and their rows."""
    buffer, rows = CellBuffer(), 0
    for batch in batches:
        buffer.write(0, [CodedCells(column.alias(""), None) for column in batch.get_columns()])
        rows += batch.height
    again = (
        pl.DataFrame({name: column.values for name, column in zip(names, coded, strict=True)})
        for _, coded in buffer.read()
    )
    return again, rows

"""Saves the columns that an audit used, to be read again."""

from dataclasses import replace

import numpy as np
import polars as pl

from ifscale.pipeline.score import Keep
from ifscale.results.rows import KEPT_INPUT, part_name
from ifscale.runtime.workers import Workers
from ifscale.sources.frames import PLACE
from ifscale.table.table import Table


def keep_input(table: Table, keep: Keep, workers: Workers, folder: str = KEPT_INPUT) -> None:
    """Save the columns in use. A row that was left out stays as nulls, to hold its place."""
    as_read = replace(table, places=None)

    def save(number: int) -> None:
        span, name = table.spans[number], part_name(number, folder)
        rows = np.arange(span.start, span.stop)
        frame = pl.DataFrame({n: table.columns[n].values_at(rows) for n in table.columns})
        if table.places is not None:
            frame = frame.with_columns(pl.Series(PLACE, table.places[rows]))
        start = as_read.positions(rows[:1] - 1)[0] + 1 if span.start else 0
        places = as_read.positions(rows) - start
        if places[-1] >= len(rows):
            sources = pl.repeat(None, int(places[-1]) + 1, dtype=pl.Int64, eager=True)
            frame = frame.gather(sources.scatter(places, np.arange(len(rows))))
        keep(name, frame)

    workers.map(save, range(len(table.spans)))

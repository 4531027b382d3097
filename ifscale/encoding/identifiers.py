"""Checks that an id names one row."""

import numpy as np
import polars as pl

from ifscale.encoding.columns import Column
from ifscale.encoding.literals import as_text
from ifscale.errors import DataError
from ifscale.wording import counted, quoted

_FIX = "Fix the ids, or leave out --id to go by row number."


def check_ids(column: Column) -> None:
    if column.missing:
        raise DataError(
            f"The id {column.name!r} is missing in {counted(column.missing, 'row')}. {_FIX}"
        )
    if _ascending(column):
        return
    # Sorting hashes takes a fraction of the memory of a hash table of the ids.
    hashes, start = column.storage.zeros(column.rows, np.uint64), 0
    for chunk in column.chunks:
        hashes[start : (start := start + len(chunk))] = chunk.cast(column.physical_type).hash()
    hashes.sort()
    suspect = pl.Series(hashes[1:][hashes[1:] == hashes[:-1]]).implode()
    chunks = (chunk.cast(column.physical_type) for chunk in column.chunks)
    suspects = pl.concat(chunk.filter(chunk.hash().is_in(suspect)) for chunk in chunks)
    repeated = suspects.filter(suspects.is_duplicated())
    if len(repeated):
        examples = as_text(column.logical(repeated.unique(maintain_order=True).head(3)))
        raise DataError(
            f"The id {column.name!r} is repeated in {counted(len(repeated), 'row')}, "
            f"for example {quoted(examples)}. {_FIX}"
        )


def _ascending(column: Column) -> bool:
    if not column.physical_type.is_integer():
        return False
    last = None
    for chunk in column.chunks:
        if (last is not None and chunk[0] <= last) or not (chunk[1:] > chunk[:-1]).all():
            return False
        last = chunk[-1]
    return True

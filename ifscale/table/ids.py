"""What names a row: one column, several together, or else its position in the input."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from ifscale.errors import DataError, SpecError
from ifscale.phrases import counted, quoted
from ifscale.runtime.arrays import Longs
from ifscale.table.columns import Column
from ifscale.table.literals import as_text, find_rows
from ifscale.table.table import Table

_FIX = "Fix the ids, or leave out --id to go by row number."


class Names(NamedTuple):
    ids: pl.Series
    positions: Longs
    sources: dict[str, pl.Series]


class Ids:
    def __init__(self, table: Table, names: Sequence[str]) -> None:
        self._table, self._names = table, names
        self._columns = [table.columns[name] for name in names]

    def at(self, rows: Longs) -> pl.Series:
        """The ids of ascending rows. Several columns make a struct."""
        values = {column.name: column.values_at(rows) for column in self._columns}
        if len(values) > 1:
            return pl.DataFrame(values).to_struct()
        return values[self._names[0]] if values else pl.Series(self._table.positions(rows))

    def positions(self, rows: Longs) -> Longs:
        return self._table.positions(rows)

    def names(self, rows: Longs) -> Names:
        return Names(self.at(rows), self.positions(rows), self.sources(rows))

    def sources(self, rows: Longs) -> dict[str, pl.Series]:
        """Each row's file and its place there, if no id or position alone would find it."""
        files = self._table.files
        return files.locate(self.positions(rows)) if files.is_split and not self._names else {}

    def find(self, wanted: Sequence[object], *, strict: bool = True) -> list[int]:
        """The rows with these ids, as a user writes them. Unless `strict`, -1 for none."""
        if self._columns and wanted:
            parts = zip(*(id_parts(key, self._names) for key in wanted), strict=True)
            matches = zip(*map(find_rows, self._columns, parts), strict=True)
            found = [min(set(first).intersection(*rest), default=-1) for first, *rest in matches]
        else:
            numbers = [
                min(int(text), 2**62) if text.isdecimal() else -1 for text in map(str, wanted)
            ]
            found = self._table.rows_at(np.array(numbers, np.int64)).tolist()
        if strict and -1 in found:
            name = " and ".join(self._names) or "number, from 0,"
            undecided = " It may have had no decision." if len(self._table.dropped) else ""
            raise SpecError(
                f"No audited row's {name} is {str(wanted[found.index(-1)])!r}.{undecided}"
            )
        return found

    def check(self) -> None:
        """Raise unless every row has an id of its own."""
        check_present(self._columns)
        if not self._columns or any(map(ascends, self._columns)):
            return
        # Sorting hashes takes a fraction of the memory of a hash table of the ids.
        spans, hashes = self._table.spans, self._columns[0].storage.zeros(self._table.rows, "u8")
        for chunk, span in enumerate(spans):
            hashes[span.start : span.stop] = self._hashes(chunk)
        hashes.sort()
        twice = pl.Series(hashes[1:][hashes[1:] == hashes[:-1]]).implode()
        suspect = [self._hashes(chunk).is_in(twice).arg_true() for chunk in range(len(spans))]
        rows = [span.start + places.to_numpy() for span, places in zip(spans, suspect, strict=True)]
        suspects = as_text(self.at(np.concatenate(rows, dtype=np.int64)))
        if len(repeated := suspects.filter(suspects.is_duplicated())):
            raise repeated_ids(self._names, len(repeated), repeated.unique(maintain_order=True))

    def _hashes(self, chunk: int) -> pl.Series:
        parts = [column.chunks[chunk].cast(column.physical_type) for column in self._columns]
        return pl.DataFrame(dict(zip(map(str, range(len(parts))), parts, strict=True))).hash_rows()


def check_present(ids: Sequence[Column]) -> None:
    for column in ids:
        if column.missing:
            raise DataError(
                f"The id {column.name!r} is missing in {counted(column.missing, 'row')}. {_FIX}"
            )


def repeated_ids(names: Sequence[str], rows: int, examples: pl.Series) -> DataError:
    return DataError(
        f"The id {' + '.join(map(repr, names))} is repeated in {counted(rows, 'row')}, "
        f"for example {quoted(examples.head(3))}. {_FIX}"
    )


def id_parts(wanted: object, names: Sequence[str]) -> Sequence[object]:
    """The value for each of an id's columns, as a user writes it."""
    parts = wanted if len(names) > 1 else [wanted]
    if isinstance(parts, str):
        with suppress(ValueError):
            parts = json.loads(parts, parse_float=str)
    if isinstance(parts, Mapping):
        parts = [parts.get(name) for name in names]
    if not isinstance(parts, list | tuple) or len(parts) != len(names):
        raise SpecError(
            f"An id is a JSON array of the values of {quoted(names)}, "
            f"as in '[17, \"north\"]', and not {str(wanted)!r}."
        )
    return [str(part).lower() if isinstance(part, bool) else part for part in parts]


def ascends(column: Column) -> bool:
    if not column.physical_type.is_integer():
        return False
    last = None
    for chunk in column.chunks:
        if (last is not None and chunk[0] <= last) or not (chunk[1:] > chunk[:-1]).all():
            return False
        last = chunk[-1]
    return True

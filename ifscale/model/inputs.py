"""The columns as the model reads them, and an order of rows that depends on their content alone."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from ifscale.runtime.arrays import Array, Doubles, Ints, Longs, Words
from ifscale.runtime.workers import Workers
from ifscale.similarity.known import KnownColumn, levels_among
from ifscale.table.columns import Column
from ifscale.table.table import Table

_MIX, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)


class Inputs:
    """Amounts as they are, with NaN for missing. A category is numbered by its sorted values."""

    def __init__(
        self,
        table: Table,
        names: Iterable[str],
        categorical: Collection[str],
        person: str | None,
        whole: Mapping[str, KnownColumn] | None = None,
    ) -> None:
        """If the table is a piece of another, `whole` has that one's columns."""
        self.columns = [table.columns[name] for name in sorted(names)]
        # A number for each row's person, or -1 if it has none.
        self.people = None if person is None else _numbered(table.columns[person], whole)
        self.known = [
            whole[one.name] if whole else KnownColumn.of(one, is_code=one.name in categorical)
            for one in self.columns
        ]
        self.sizes = np.array([one.size for one in self.known])
        self._readers = [one.numbers(table.columns[one.name]) for one in self.known]
        self.spans = [slice(span.start, span.stop) for span in table.spans]

    def matrix(self, chunk: int) -> Doubles:
        """[row, column]"""
        return np.array([read(chunk) for read in self._readers], np.float64).T

    def hashes(self, also: Array, workers: Workers) -> Words:
        """Of each row's values and person, and of its number in `also`."""
        hashes = workers.storage.zeros(len(also), np.uint64)

        def hash_chunk(chunk: int) -> None:
            own = hashes[self.spans[chunk]]
            some = also[self.spans[chunk]]
            some = some.view(np.uint64) if some.dtype == np.float64 else some.astype(np.uint64)
            own += ((some ^ some >> _HALF) + np.uint64(1)) * _MIX
            if self.people is not None:
                own += (self.people[self.spans[chunk]] + 1).astype(np.uint64) << _HALF
            for read in self._readers:
                bits = read(chunk).view(np.uint64)
                own ^= bits ^ (bits >> _HALF)
                own *= _MIX
                own ^= own >> _HALF
            own *= _MIX

        workers.map(hash_chunk, range(len(self.spans)))
        return hashes

    def evidence(self, hashes: Words, rows: Longs) -> Words:
        """Equal for rows that are one piece of evidence: a person's, or else copies."""
        if self.people is None:
            return hashes[rows]
        people = self.people[rows]
        return np.where(people < 0, hashes[rows], people.astype(np.uint64) * _MIX)


def _numbered(person: Column, whole: Mapping[str, KnownColumn] | None) -> Ints:
    values = whole[person.name].values if whole else person.levels.values
    assert values is not None
    numbers = levels_among(values, person)
    numbers[numbers == len(values) - values.null_count()] = -1
    return numbers

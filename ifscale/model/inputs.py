"""The columns as the model reads them, and an order of rows that depends on their content alone."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np

from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array, Doubles, Ints, Longs, Words
from ifscale.runtime.workers import Workers
from ifscale.similarity.known import KnownColumn, levels_among
from ifscale.spec.model import Spec
from ifscale.table.columns import Column
from ifscale.table.id_index import id_hashes
from ifscale.table.table import Table
from ifscale.table.vectors import VectorColumn, as_vectors

_MIX, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
_COORDINATES_AT_ONCE = 2_000_000


class KnownVector(NamedTuple):
    name: str
    length: int
    is_cosine: bool  # then only its direction counts

    def read(self, column: VectorColumn, chunk: int, rows: Longs | slice) -> Doubles:
        """[1 if it is missing and then each coordinate, row]"""
        places, present = np.full(len(column.chunks[chunk]), -1), column.present(chunk)
        places[present] = np.arange(len(present))
        places = places[rows]
        values = np.full((len(places), self.length), np.nan)
        if len(present):
            values[places >= 0] = column.matrix(chunk)[places[places >= 0]]
        if self.is_cosine:
            values /= np.sqrt(np.square(values).sum(axis=1, keepdims=True))
        return np.vstack([places < 0, values.T])


Known = KnownColumn | KnownVector


class Inputs:
    """Amounts as they are, with NaN for missing. A category is numbered by its sorted values.

    `sizes` has an entry for each column of the matrix: the number of its categories, 0 for an
    amount, or for a coordinate a negative number, which those of one vector share.
    """

    def __init__(
        self,
        table: Table,
        names: Iterable[str],
        categorical: Collection[str],
        person: str | None,
        whole: Mapping[str, Known] | None = None,
        cosines: Collection[str] = (),
    ) -> None:
        """If the model is of other rows, or the table is a piece, `whole` has those columns."""

        def known(column: Column) -> Known:
            if isinstance(column, VectorColumn):
                return KnownVector(column.name, column.length, column.name in cosines)
            return KnownColumn.of(column, is_code=column.name in categorical)

        self.columns = [table.columns[name] for name in sorted(names)]
        # A number for each row's person, or -1 if it has none.
        self.people = None if person is None else _numbered(table, person, whole)
        self.known = [whole[column.name] if whole else known(column) for column in self.columns]
        sizes = [
            [2, *[-1 - at] * own.length] if isinstance(own, KnownVector) else [own.size]
            for at, own in enumerate(self.known)
        ]
        self.sizes = np.concatenate(sizes or [[]]).astype(np.int64)
        ends = [0, *accumulate(map(len, sizes))]
        self.places = {own.name: slice(*ends[at : at + 2]) for at, own in enumerate(self.known)}
        self._readers = {
            own.name: own.numbers(table.columns[own.name])
            for own in self.known
            if isinstance(own, KnownColumn)
        }
        self.spans = [slice(span.start, span.stop) for span in table.spans]

    @classmethod
    def of(
        cls,
        table: Table,
        spec: Spec,
        names: Iterable[str] | None = None,
        whole: Mapping[str, Known] | None = None,
    ) -> Self:
        """Of the columns that the model behind leads sees, unless others are named."""
        measures = (pair for similarity in spec.similarities for pair in similarity.vectors.items())
        cosines = spec.vectors - {name for name, measure in measures if measure != "cosine"}
        names = spec.modelled if names is None else names
        return cls(table, names, spec.categorical, spec.person, whole, cosines)

    def batches(self, chunk: int) -> list[slice]:
        """A chunk's rows in parts, since their vectors may be too many to widen at once."""
        rows = max(1, self.spans[chunk].stop - self.spans[chunk].start)
        step = _COORDINATES_AT_ONCE // len(self.sizes) if (self.sizes < 0).any() else rows
        return [slice(span.start, span.stop) for span in tuning.spans(rows, step)]

    def _values(self, chunk: int, rows: Longs | slice) -> Iterator[Doubles]:
        for known, column in zip(self.known, self.columns, strict=True):
            if isinstance(known, KnownVector):
                yield from known.read(as_vectors(column), chunk, rows)
            else:
                yield self._readers[known.name](chunk)[rows]

    def matrix(self, chunk: int, rows: Longs | slice = slice(None)) -> Doubles:
        """[row, column]"""
        return np.array(list(self._values(chunk, rows)), np.float64).T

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
            for rows in self.batches(chunk):
                part = own[rows]
                for values in self._values(chunk, rows):
                    bits = values.view(np.uint64)
                    part ^= bits ^ (bits >> _HALF)
                    part *= _MIX
                    part ^= part >> _HALF
            own *= _MIX

        workers.map(hash_chunk, range(len(self.spans)))
        return hashes

    def evidence(self, hashes: Words, rows: Longs) -> Words:
        """Equal for rows that are one piece of evidence: a person's, or else copies."""
        if self.people is None:
            return hashes[rows]
        people = self.people[rows]
        return np.where(people < 0, hashes[rows], people.astype(np.uint64) * _MIX)


def hashed_values(table: Table, name: str) -> Ints:
    """A number for each row's value, or -1 for none, that needs no list of all the values."""
    column = table.columns[name]
    parts = zip(id_hashes(table, [name], [column.dtype]), column.chunks, strict=True)
    numbers = [
        np.where(own.is_null().to_numpy(), -1, (hashes >> 34).astype(np.int32))
        for hashes, own in parts
    ]
    return np.concatenate(numbers)


def _numbered(table: Table, name: str, whole: Mapping[str, Known] | None) -> Ints:
    if whole and name not in whole:
        return hashed_values(table, name)
    person = table.columns[name]
    known = whole[person.name] if whole else KnownColumn.of(person, is_code=True)
    assert isinstance(known, KnownColumn)
    assert known.values is not None
    numbers = levels_among(known.values, person)
    numbers[numbers == len(known.values) - known.values.null_count()] = -1
    return numbers

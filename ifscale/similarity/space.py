"""A similarity fitted to a population, and the packing of rows under it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ifscale.errors import IfscaleError, Problems
from ifscale.neighbours.distances import measure_candidates
from ifscale.neighbours.records import TIE, Measure, lay_out, word_count
from ifscale.runtime.arrays import Array, Doubles, Words
from ifscale.runtime.workers import Workers
from ifscale.similarity import limits
from ifscale.similarity.features import (
    Amount,
    Category,
    Feature,
    fit_category,
    fit_feature,
    measured,
)
from ifscale.similarity.fields import Filler, piece_field, shared_field, tight_field
from ifscale.similarity.vectors import Vector, check_vectors, fit_vector, vector_field
from ifscale.spec.model import Similarity
from ifscale.table.columns import Column
from ifscale.table.table import Table
from ifscale.table.vectors import as_vectors

_MIDDLE_SAMPLE = 256


@dataclass(frozen=True)
class Encoder:
    """Packs the rows of one table."""

    fillers: list[Filler]  # in the order of the layout
    measure: Measure
    spans: list[range]

    @property
    def features(self) -> dict[str, int]:
        """Their places in the layout."""
        return self._places(0, self.measure.block_reach)

    @property
    def match(self) -> dict[str, int]:
        return self._places(self.measure.block_reach, math.inf)

    def _places(self, above: float, most: float) -> dict[str, int]:
        fillers = enumerate(self.fillers)
        return {
            filler.name: place for place, filler in fillers if above < filler.field.weight <= most
        }

    def parts(self, records: Words, points: Array, others: Array) -> dict[str, Doubles]:
        """What each feature adds to the distances [point, other]. They add up to the whole."""
        layout, pairs = self.measure.layout, (points.astype(np.int32), others.astype(np.int32))
        terms = {
            name: np.where(
                others < 0, 0, measure_candidates(layout[place : place + 1], records, *pairs)
            )
            for name, place in self.features.items()
        }
        if not layout["is_euclidean"].any():
            return terms
        whole = np.sqrt(sum(np.square(term) for term in terms.values()))
        return {name: np.square(term) / np.where(whole, whole, 1) for name, term in terms.items()}

    def pack(self, workers: Workers) -> Words:
        layout = self.measure.layout
        records = workers.storage.zeros((self.spans[-1].stop, word_count(layout)), np.uint64)
        shared = records.shape[1] - sum(
            filler.field.words for filler in self.fillers if filler.field.length
        )

        def pack_chunk(chunk: int) -> None:
            span = self.spans[chunk]
            words, own = np.zeros((shared, len(span)), np.uint64), records[span.start : span.stop]
            for filler, place in zip(self.fillers, layout, strict=True):
                if filler.field.length:
                    own[:, place["word"] : place["word"] + filler.field.words] = filler.bits(chunk)
                else:
                    words[place["word"]] |= filler.bits(chunk) << place["shift"]
            own[:, :shared] = words.T

        workers.map(pack_chunk, range(len(self.spans)))
        return records


@dataclass(frozen=True)
class Space:
    """Plain data, which holds no row."""

    similarity: Similarity  # with the ranges in use
    features: tuple[Feature, ...]  # those that have a weight
    match: tuple[Category, ...]  # with the columns whose tolerance is 0
    tolerances: tuple[limits.Tolerance, ...]
    person: Category | None
    vectors: tuple[Vector, ...] = ()  # those that have a weight, beside the other features

    @classmethod
    def fit(
        cls,
        table: Table,
        similarity: Similarity,
        match: Sequence[str],
        workers: Workers,
        person: str | None = None,
    ) -> Self:
        sample, problems, columns = table.sample(_MIDDLE_SAMPLE), Problems(), table.columns

        def fit_one(name: str) -> Feature | IfscaleError:
            try:
                return fit_feature(columns[name], similarity, sample)
            except IfscaleError as error:
                return error

        features, tolerances = [], {}
        weighted = [name for name in similarity.features if similarity.weights.get(name, 1)]
        vectors = []
        for name in (name for name in weighted if name in similarity.vectors):
            with problems:
                vectors.append(fit_vector(as_vectors(columns[name]), similarity, table.positions))
        for fitted in workers.map(fit_one, [n for n in weighted if n not in similarity.vectors]):
            if isinstance(fitted, IfscaleError):
                problems.add(fitted)
            else:
                features.append(fitted)
        for name in similarity.tolerance:
            with problems:
                tolerances[name] = limits.fit_tolerance(columns[name], similarity, sample)
        problems.raise_any()
        ranges = {f.name: f.written_range for f in features if isinstance(f, Amount)}
        ranges |= {vector.name: vector.written_range for vector in vectors}
        equal = dict.fromkeys(
            [*match, *(name for name, tolerance in tolerances.items() if not tolerance)]
        )
        return cls(
            replace(similarity, ranges={name: ends for name, ends in ranges.items() if ends}),
            tuple(features),
            tuple(
                fit_category(columns[name], 4 * _block_reach([*features, *vectors]), is_block=True)
                for name in equal
            ),
            tuple(filter(None, tolerances.values())),
            fit_category(columns[person], 0.0) if person is not None else None,
            tuple(vectors),
        )

    @property
    def name(self) -> str:
        return self.similarity.name

    def encoder(self, table: Table) -> Encoder:
        """For any table. The records of one can be sought among those of another."""
        for vector in self.vectors:
            check_vectors(as_vectors(table.columns[vector.name]), vector, table.positions)
        return self._encoder(table, shared_field, limits.any_people)

    def tight_encoder(self, table: Table) -> Encoder:
        """For the table that this was fitted to, when only its own rows will be sought in it."""
        return self._encoder(table, tight_field, limits.own_people)

    def piece_encoder(self, table: Table, *, is_tight: bool) -> Encoder:
        """For a part of a table, with the distances of one of the above. The person stays blank."""
        return self._encoder(table, piece_field if is_tight else shared_field, limits.blank_people)

    def _encoder(
        self,
        table: Table,
        field_of: Callable[[Feature, Column], Filler],
        people_of: Callable[[Category, Column], Filler],
    ) -> Encoder:
        similarity, columns = self.similarity, table.columns
        features = self.features
        vectors = self.vectors
        is_euclidean = similarity.distance == "euclidean"
        if is_euclidean:  # weight × term² is the square of √weight × term
            features = tuple(
                replace(feature, weight=math.sqrt(feature.weight)) for feature in features
            )
            vectors = tuple(replace(vector, weight=math.sqrt(vector.weight)) for vector in vectors)
        fillers = [
            *(
                field_of(feature, measured(columns[feature.name], similarity, feature))
                for feature in features
            ),
            *(Filler(v.name, *vector_field(v, as_vectors(columns[v.name]))) for v in vectors),
            *(field_of(feature, columns[feature.name]) for feature in self.match),
            *(
                tolerance.filler(limits.in_own_units(columns[tolerance.name], similarity), field_of)
                for tolerance in self.tolerances
            ),
            *([people_of(self.person, columns[self.person.name])] if self.person else []),
        ]
        # The order of summing must not depend on the input's column order.
        fillers.sort(key=lambda filler: (filler.field.order, filler.name))
        reach = block_reach = _block_reach([*self.features, *self.vectors])
        if (limit := similarity.max_distance) is not None:
            reach = min(reach, limit + TIE * max(1.0, limit))
        layout = lay_out([filler.field for filler in fillers], is_euclidean=is_euclidean)
        return Encoder(fillers, Measure(layout, block_reach, reach), table.spans)


def _block_reach(features: Sequence[Feature | Vector]) -> float:
    return 2 * sum(sorted(feature.weight for feature in features)) + 1

"""A similarity fitted to a population, and the packing of rows under it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ifscale.errors import IfscaleError, Problems
from ifscale.neighbours.population import Measure
from ifscale.neighbours.records import TIE, lay_out, word_count
from ifscale.runtime.arrays import Words
from ifscale.runtime.workers import Workers
from ifscale.similarity.features import (
    Amount,
    Category,
    Feature,
    fit_category,
    fit_feature,
    treated,
)
from ifscale.similarity.fields import Filler, shared_field, tight_field
from ifscale.spec.model import Similarity
from ifscale.table.columns import Column
from ifscale.table.table import Table

_MIDDLE_SAMPLE = 256


@dataclass(frozen=True)
class Encoder:
    """Packs the rows of one table."""

    fillers: list[Filler]  # in the order of the layout
    measure: Measure
    spans: list[range]

    def pack(self, workers: Workers) -> Words:
        layout = self.measure.layout
        records = workers.storage.zeros((self.spans[-1].stop, word_count(layout)), np.uint64)

        def pack_chunk(chunk: int) -> None:
            span = self.spans[chunk]
            words = np.zeros((records.shape[1], len(span)), np.uint64)
            for filler, place in zip(self.fillers, layout, strict=True):
                words[place["word"]] |= filler.bits(chunk) << place["shift"]
            records[span.start : span.stop] = words.T

        workers.map(pack_chunk, range(len(self.spans)))
        return records


@dataclass(frozen=True)
class Space:
    """Plain data, which holds no row."""

    similarity: Similarity  # with the ranges in use
    features: tuple[Feature, ...]  # those that have a weight
    match: tuple[Category, ...]

    @classmethod
    def fit(
        cls, table: Table, similarity: Similarity, match: Sequence[str], workers: Workers
    ) -> Self:
        sample, problems = table.sample(_MIDDLE_SAMPLE), Problems()

        def fit_one(name: str) -> Feature | IfscaleError:
            try:
                return fit_feature(table.columns[name], similarity, sample)
            except IfscaleError as error:
                return error

        features = []
        weighted = [name for name in similarity.features if similarity.weights.get(name, 1)]
        for fitted in workers.map(fit_one, weighted):
            if isinstance(fitted, IfscaleError):
                problems.add(fitted)
            else:
                features.append(fitted)
        problems.raise_any()
        ranges = {one.name: one.written_range for one in features if isinstance(one, Amount)}
        heavy = 4 * _block_reach(features)
        blocks = tuple(fit_category(table.columns[name], heavy) for name in match)
        return cls(replace(similarity, ranges=ranges), tuple(features), blocks)

    @property
    def name(self) -> str:
        return self.similarity.name

    def encoder(self, table: Table) -> Encoder:
        """For any table. The records of one can be sought among those of another."""
        return self._encoder(table, shared_field)

    def tight_encoder(self, table: Table) -> Encoder:
        """For the table that this was fitted to, when only its own rows will be sought in it."""
        return self._encoder(table, tight_field)

    def _encoder(self, table: Table, field_of: Callable[[Feature, Column], Filler]) -> Encoder:
        fillers = [
            *(field_of(f, treated(table.columns[f.name], self.similarity)) for f in self.features),
            *(field_of(one, table.columns[one.name]) for one in self.match),
        ]
        # The order of summing must not depend on the input's column order.
        fillers.sort(key=lambda one: (one.field.kind, one.field.weight, one.name))
        reach = block_reach = _block_reach(self.features)
        if (limit := self.similarity.max_distance) is not None:
            reach = min(reach, limit + TIE * max(1.0, limit))
        layout = lay_out([one.field for one in fillers])
        return Encoder(fillers, Measure(layout, block_reach, reach), table.spans)


def _block_reach(features: Sequence[Feature]) -> float:
    return 2 * sum(sorted(feature.weight for feature in features)) + 1

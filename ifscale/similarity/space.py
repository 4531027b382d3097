"""Packs the rows of a table into records, under one similarity."""

from dataclasses import dataclass, replace

import numpy as np

from ifscale.errors import IfscaleError, Problems
from ifscale.neighbours.records import TIE, lay_out, word_count
from ifscale.runtime.arrays import Array, Words
from ifscale.runtime.workers import Workers
from ifscale.similarity.features import Feature, encode_category, encode_feature
from ifscale.spec.model import Similarity
from ifscale.table.table import Table

_CENTRE_SAMPLE = 256


@dataclass(frozen=True)
class Measure:
    """How packed rows are compared."""

    layout: Array
    # Rows that are equal in the `match` columns lie within this distance. Those columns are
    # categories heavier than it, so one difference puts a row beyond it.
    block_reach: float
    reach: float  # the greatest distance of a neighbour


@dataclass(frozen=True)
class Encoder:
    similarity: Similarity  # with the ranges in use
    features: list[Feature]  # in the order of the layout, `match` columns included
    measure: Measure

    def pack(self, table: Table, workers: Workers) -> Words:
        records = workers.storage.zeros((table.rows, word_count(self.measure.layout)), np.uint64)

        def pack_chunk(chunk: int) -> None:
            span = table.spans[chunk]
            words = np.zeros((records.shape[1], len(span)), np.uint64)
            for feature, place in zip(self.features, self.measure.layout, strict=True):
                words[place["word"]] |= feature.bits(chunk) << place["shift"]
            records[span.start : span.stop] = words.T

        workers.map(pack_chunk, range(len(table.spans)))
        return records


def plan_encoding(
    table: Table, similarity: Similarity, match: tuple[str, ...], workers: Workers
) -> Encoder:
    sample = table.sample(_CENTRE_SAMPLE)

    def encode(name: str) -> Feature | IfscaleError:
        try:
            return encode_feature(table.columns[name], similarity, sample)
        except IfscaleError as error:
            return error

    features, problems = [], Problems()
    weighted = [name for name in similarity.features if similarity.weights.get(name, 1)]
    for encoded in workers.map(encode, weighted):
        if isinstance(encoded, Feature):
            features.append(encoded)
        else:
            problems.add(encoded)
    problems.raise_any()
    ranges = {feature.name: feature.range for feature in features if feature.range}

    reach = block_reach = 2 * sum(sorted(feature.field.weight for feature in features)) + 1
    features += [encode_category(table.columns[name], 4 * reach) for name in match]
    if (limit := similarity.max_distance) is not None:
        reach = min(reach, limit + TIE * max(1.0, limit))

    # The order of summing must not depend on the input's column order.
    features.sort(key=lambda feature: (feature.field.kind, feature.field.weight, feature.name))
    layout = lay_out([feature.field for feature in features])
    return Encoder(
        replace(similarity, ranges=ranges), features, Measure(layout, block_reach, reach)
    )

"""For a few queries, finds the rows worth indexing in one scan.

A sample of the rows gives each query a radius that its neighbours lie within. Each field's values
fall into 256 buckets, and a table has the least that a bucket adds to the distance of each query.
"""

import math
from dataclasses import replace

import numpy as np

from ifscale.neighbours.build import build_index
from ifscale.neighbours.population import Gather, Population, Queries
from ifscale.neighbours.records import MISSING, WIDE_CODE, Measure, has_vectors, value_of
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array, Codes, Doubles, Longs, Words, frozen, int64
from ifscale.runtime.jit import inlined, kernel
from ifscale.runtime.workers import Workers

_MOST_QUERIES, _MOST_ENTRIES = 1_024, 1 << 24
_BUCKETS, _STEPS = 256, 1_000  # the last bucket of a number is for missing
_SLACK = 1e-9


def population_near(
    measure: Measure,
    records: Words,
    among: Longs,
    summands: Array,
    rows: Longs,
    wanted: int,
    workers: Workers,
) -> Population | None:
    """Of those `among` the records that include the `wanted` nearest to each of the rows.

    They keep their numbers. None if the rows are so many that it is quicker to index everyone.
    """
    layout = measure.layout[measure.layout["weight"] > 0]
    stride = int(math.sqrt(len(among) / max(1, wanted * len(rows))))
    is_few = 0 < len(rows) <= min(_MOST_QUERIES, _MOST_ENTRIES // _BUCKETS // len(layout))
    if stride < tuning.LEAST_NARROWING or not is_few or has_vectors(layout):
        return None
    sample = population_among(measure, records, among[::stride], summands, workers)
    queries = Queries(records[rows], np.arange(len(rows)), are_members=False)
    found = sample.answer(queries, Gather((wanted,)))
    is_full = found.counts[:, 0, :, 0].sum(axis=1) >= wanted
    radii = np.where(is_full, found.radius[:, 0], measure.reach) * (1 + _SLACK) + _SLACK
    steps = min(_STEPS, (2**16 - 1) // len(layout) - 1)
    ends, table = _tables(layout, queries.records, radii, steps)

    def scan(span: range) -> Longs:
        some, sums = frozen(among[span.start : span.stop]), np.empty(len(rows), np.uint16)
        is_near = np.empty(len(some), bool)
        _mark(frozen(layout), frozen(records), some, ends, table, steps, sums, is_near)
        return some[is_near]

    near = np.concatenate(workers.map(scan, tuning.spans(len(among), tuning.CHUNK_ROWS)))
    # A row lies beyond its own radius if it has a category that matches nothing.
    own = rows[among[among.searchsorted(rows).clip(max=len(among) - 1)] == rows]
    return population_among(measure, records, np.union1d(near, own), summands, workers)


def population_among(
    measure: Measure, records: Words, among: Longs, summands: Array, workers: Workers
) -> Population:
    """Of some ascending rows, which keep their numbers. It can list them."""
    zeros = workers.storage.zeros
    some, point_of_row = (
        zeros((len(among), records.shape[1]), np.uint64),
        zeros(len(records), np.int32),
    )
    index = build_index(measure, records.take(among, axis=0, out=some, mode="clip"), workers)
    own = Population.of(measure, index, summands[among], "share", can_list=True, zeros=zeros)
    point_of_row[among], numbers = index.point_of_row, among.astype(np.int32)
    sums = own.sums._replace(
        summands=frozen(summands),
        rows=frozen(numbers[own.sums.rows]),
        block_minima=frozen(numbers[own.sums.block_minima]),
    )
    return replace(own, index=index._replace(point_of_row=frozen(point_of_row)), sums=sums)


def _tables(layout: Array, queries: Words, radii: Doubles, steps: int) -> tuple[Doubles, Codes]:
    """[field, the first bucket's start or the buckets in a unit], and [field, bucket, query].

    A query's radius is so many `steps`, and an entry is rounded down.
    """
    ends, table = (
        np.zeros((len(layout), 2)),
        np.empty((len(layout), _BUCKETS, len(radii)), np.uint16),
    )
    buckets, power = np.arange(_BUCKETS)[:, None], 1 + layout[0]["is_euclidean"]
    values = np.empty((len(layout), len(radii)))
    _unpack(frozen(layout), frozen(queries), values)
    for place, (field, own) in enumerate(zip(layout, values, strict=True)):
        weight, is_missing = field["weight"], own == MISSING
        if field["kind"] <= WIDE_CODE:
            terms = weight * (buckets != own % _BUCKETS)
        else:
            own = np.where(is_missing, own[~is_missing][:1].sum(), own)
            with np.errstate(all="ignore"):  # a range of no width has a scale beyond all bounds
                room = min(weight, np.median(radii)) / field["scale"]
                ends[place] = own.min() - room, (_BUCKETS - 1) / (np.ptp(own) + 2 * room)
                ends[place] = np.clip(ends[place], [-1e300, 1e-300], 1e300)
                at = ((own - ends[place, 0]) * ends[place, 1]).clip(0, _BUCKETS - 1 - _SLACK)
                gaps = np.maximum(buckets - at, at - buckets - 1) - 1e-6
                terms = np.minimum(weight, gaps.clip(min=0) / ends[place, 1] * field["scale"])
            terms = np.where(is_missing | (buckets == _BUCKETS - 1), weight, terms)
            terms[-1, is_missing] = 0
        table[place] = np.minimum((terms / radii) ** power * steps, steps + 1)
    return ends, table


@kernel
def _unpack(layout: Array, records: Words, values: Doubles) -> None:
    for place in range(len(layout)):
        for record in range(len(records)):
            values[place, record] = value_of(layout[place], records, record)


@inlined
def _bucket(is_code: bool, value: float, start: float, density: float) -> int:
    at = min(max((value - start) * density, 0.0), _BUCKETS - 2.0)
    at = _BUCKETS - 1.0 if value == MISSING else at
    return int(int64(value if is_code else at) & (_BUCKETS - 1))


@kernel
def _mark(
    layout: Array,
    records: Words,
    rows: Longs,
    ends: Doubles,
    table: Codes,
    steps: int,
    sums: Codes,
    is_near: Array,
) -> None:
    for at in range(len(rows)):
        for query in range(len(sums)):
            sums[query] = 0
        for place in range(len(layout)):
            field = layout[place]
            value, is_code = value_of(field, records, rows[at]), field["kind"] <= WIDE_CODE
            terms = table[place, np.uint64(_bucket(is_code, value, ends[place, 0], ends[place, 1]))]
            for query in range(len(sums)):
                sums[query] += terms[query]
        is_within = False
        for query in range(len(sums)):
            is_within |= sums[query] <= np.uint16(steps)
        is_near[at] = is_within

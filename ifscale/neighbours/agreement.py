"""Counts neighbours without a search, where all features are categories of one weight.

For each set of j of the p fields, one pass over the points counts the rows that agree with a query
outside that set. A row that differs in d fields is in C(p - d, j - d) of those counts, so the rows
at each distance follow from those nearer. Only queries that are still short of rows go on.
"""

import math
import time
from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ifscale.neighbours.population import Gather, Population, Queries
from ifscale.neighbours.records import UNIQUE, WIDE_CODE, field_values
from ifscale.neighbours.shells import CLOSER, TIED, Found
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array, Ints, Longs, Words, frozen, int64
from ifscale.runtime.jit import inlined, kernel
from ifscale.runtime.workers import Workers

_MIX = np.uint64(0x9E3779B97F4A7C15)
_MOST_FIELDS, _DEEPEST, _PILOT_QUERIES = 62, 6, 256
_TO_PASS_A_POINT, _TO_COUNT_A_QUERY = 4e-9, 4e-8  # thread-seconds, for one set of fields
_SPARSE_SLOTS = 1 << 17  # a table that stays in the cache may as well be nearly empty


class Plan(NamedTuple):
    levels: int  # of distance, from 0, to count before the tree takes the queries that are left
    seconds: float  # of one thread, for both


def plan_counting(
    population: Population, queries: Queries, gather: Gather, workers: Workers
) -> Plan | None:
    """None unless a trial of the tree shows it to pay. The choice changes no result."""
    layout, count = population.measure.layout, len(queries.records)
    fields, sums = _features(population), population.sums
    is_plain = gather == Gather(gather.k) and queries.own_rows is None and not len(sums.rows)
    are_codes = ((layout["kind"] <= WIDE_CODE) & (layout["limit"] == 0)).all()
    if not (is_plain and are_codes and count >= tuning.FEWEST_COUNTED and len(fields)):
        return None
    if layout["is_euclidean"].any() or np.ptp(layout["weight"][fields]):
        return None
    needed = count * (16 + 8 * sums.before.shape[1]) * (2 + 2 * workers.threads)
    if len(layout) > _MOST_FIELDS or not workers.storage.fits(needed):
        return None
    some = queries.part(np.linspace(0, count - 1, min(count, _PILOT_QUERIES)).astype(np.int64))
    radii = population.answer(some, gather).radius[:, -1] / layout["weight"][fields[0]]
    levels = np.rint(np.nan_to_num(radii, nan=_DEEPEST)).clip(max=_DEEPEST)

    def searching(level: int) -> float:
        started = time.thread_time()
        population.answer(some.part(np.flatnonzero(levels == level)), gather)
        return (time.thread_time() - started) * count / len(levels)

    def counting(level: int) -> float:
        each = population.index.points * _TO_PASS_A_POINT
        each += count * np.mean(levels >= level) * _TO_COUNT_A_QUERY
        return float(math.comb(len(fields), level) * each)

    by_tree = [searching(level) if level in levels else 0 for level in range(_DEEPEST + 1)]
    costs = [sum(map(counting, range(n))) + sum(by_tree[n:]) for n in range(_DEEPEST + 1)]
    best = int(np.argmin(costs))
    return Plan(best, costs[best]) if best else None


def _features(population: Population) -> Longs:
    """Their places in the layout. In the other fields, a neighbour must agree."""
    return np.flatnonzero(population.measure.layout["weight"] <= population.measure.block_reach)


def count_agreeing(
    population: Population,
    queries: Queries,
    gather: Gather,
    found: Found,
    levels: int,
    workers: Workers,
) -> Array:
    """Answers the queries that have enough rows within the levels. Marks those that have not."""
    layout, question = population.measure.layout, population.question(queries, gather)
    fields, left = _features(population).tolist(), np.arange(len(queries.records))
    radii = np.cumsum([0.0, *layout["weight"][fields]])  # added up as a distance is
    lone = np.zeros(len(left), np.int64)  # a bit for each field in which a query matches nothing
    for place, field in enumerate(layout):
        lone |= (field_values(field, queries.records) == UNIQUE).astype(np.int64) << place
    shells: list[Longs] = []  # for each level: [query left, rows and then each summand]
    for level in range(min(levels, int(np.sum(radii <= question.reach)))):
        sets = list(combinations(fields, level))
        count = partial(_count_sets, population, queries.records[left], lone[left])
        shares = (sets[first :: workers.threads] for first in range(workers.threads))
        total = np.sum(workers.map(count, filter(None, shares)), axis=0)
        for nearer, rows in enumerate(shells):
            total -= math.comb(len(fields) - nearer, level - nearer) * rows
        within = np.cumsum([*shells, total], axis=0)
        is_done = within[-1, :, 0] >= question.wanted[-1]
        done, within, each = left[is_done], within[:, is_done], np.arange(is_done.sum())
        for size, wanted in enumerate(question.wanted):
            last = (within[:, :, 0] < wanted).sum(axis=0)
            closer = within[last - 1, each] * (last > 0)[:, None]
            found.radius[done, size], found.counts[done, size, CLOSER] = radii[last], closer
            found.counts[done, size, TIED] = within[last, each] - closer
        left, shells = left[~is_done], [own[~is_done] for own in (*shells, total)]
        if not len(left):
            break
    is_left = np.zeros(len(queries.records), bool)
    is_left[left] = True
    return is_left


def _count_sets(
    population: Population, queries: Words, lone: Longs, sets: list[tuple[int, ...]]
) -> Longs:
    layout, before = population.measure.layout, population.sums.before
    slots = max(2 * len(queries), min(32 * len(queries), _SPARSE_SLOTS))
    table, firsts = np.empty(1 << slots.bit_length(), np.int32), np.empty(len(queries), np.int32)
    total, sums = np.zeros((2, len(queries), before.shape[1]), np.int64)
    count: Callable[..., None] = partial(_count, population.index.tree.records, before)
    for ignored in sets:
        mask = np.full(queries.shape[1], ~np.uint64(0))
        for field in layout[list(ignored)]:
            mask[field["word"]] &= ~(field["mask"] << field["shift"])
        table[:], others = -1, ~sum(1 << place for place in ignored)
        count(frozen(queries), lone, others, mask, table, firsts, sums, total)
    return np.asarray(total)


@inlined
def _slot(table: Ints, queries: Words, mask: Words, records: Words, record: int) -> int:
    """That of the first query that agrees with a record, or else an empty one."""
    mixed = np.uint64(0)
    for word in range(len(mask)):
        mixed = (mixed ^ (records[record, word] & mask[word])) * _MIX
        mixed ^= mixed >> np.uint64(32)
    slot = np.int64((mixed * _MIX) >> np.uint64(32)) & (len(table) - 1)
    while table[np.uint64(slot)] >= 0:
        query, differences = table[np.uint64(slot)], np.uint64(0)
        for word in range(len(mask)):
            differences |= (queries[np.uint64(query), word] ^ records[record, word]) & mask[word]
        if not differences:
            break
        slot = (slot + 1) & (len(table) - 1)
    return int(slot)


@kernel
def _count(
    records: Words,
    before: Ints,
    queries: Words,
    lone: Longs,
    compared: int,
    mask: Words,
    table: Ints,
    firsts: Ints,
    sums: Longs,
    total: Longs,
) -> None:
    for query in range(len(queries)):
        firsts[query] = -1
        if not lone[query] & compared:
            slot = _slot(table, queries, mask, queries, int64(query))
            firsts[query] = table[slot] = query if table[slot] < 0 else table[slot]
        for column in range(sums.shape[1]):
            sums[query, column] = 0
    for point in range(len(records)):
        first = table[np.uint64(_slot(table, queries, mask, records, point))]
        for column in range(sums.shape[1] if first >= 0 else 0):
            sums[first, column] += before[point + 1, column] - before[point, column]
    for query in range(len(queries)):
        for column in range(sums.shape[1] if firsts[query] >= 0 else 0):
            total[query, column] += sums[firsts[query], column]

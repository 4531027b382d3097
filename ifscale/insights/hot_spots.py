"""Segments of one or two conditions in which flags concentrate.

They are sought in one half of the rows. Since the best of thousands of segments looks good by
luck alone, each must hold up in the other half, which also gives its rate. Equal rows
share their luck across the halves, so it must hold up too if tied neighbours are drawn by lot.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np

from ifscale.metrics.scores import flagged
from ifscale.pipeline.cases import Case
from ifscale.pipeline.executor import HotSpotSample
from ifscale.pipeline.segments import Banded, Condition
from ifscale.runtime.arrays import Array, Doubles, Words
from ifscale.runtime.workers import Workers
from ifscale.spec.model import Spec
from ifscale.summary.types import HotSpot

SAMPLE_SIZE = 100_000

_MOST_SPOTS = 5
_FEWEST_ROWS = 20  # in each half
_LEAST_SHARE = 0.002
_LEAST_LIFT = 1.25
_LEAST_EVIDENCE = 6.0  # a log likelihood ratio; chance reaches it once in some 4,000 tries
_CONDITIONS_A_COLUMN = 8
_CONDITIONS = 120
_SHORTLIST = 100
_PRICE_OF_A_CONDITION = 4.0


def hot_spots(
    spec: Spec, population: int, spotted: HotSpotSample, workers: Workers
) -> list[HotSpot]:
    """Of each decision column and similarity at the smallest k."""
    scored, columns, weights = spotted

    def search(case: Case) -> list[HotSpot]:
        is_flagged = flagged(scored[case].consistency, spec.delta)
        sizes = (population, spec.min_group_size, spec.mode.seed)
        spots = find_hot_spots(columns, is_flagged, scored[case].flag_chance, *sizes, weights)
        # By lift, since the wide band where a sound rule is undecided has the most flags.
        named = (cast(HotSpot, case.names(spec) | spot) for spot in spots)
        return sorted(named, key=lambda spot: -spot["lift"])

    by_case = workers.map(search, [case for case in scored if case.size == 0])
    return [spot for spots in by_case for spot in spots]


def _evidence(flags: Any, rows: Any, all_flags: int, all_rows: int) -> Any:
    """The log likelihood ratio of a segment having a higher rate than the rest."""

    def fit(hits: Any, trials: Any) -> Any:
        rate = np.clip(hits / np.maximum(trials, 1), 1e-12, 1 - 1e-12)
        return hits * np.log(rate) + (trials - hits) * np.log1p(-rate)

    ratio = fit(flags, rows) + fit(all_flags - flags, all_rows - rows) - fit(all_flags, all_rows)
    return np.where(flags * all_rows > rows * all_flags, ratio, 0)


def _evidence_of(inside: Array, flagged: Array) -> Any:
    return _evidence(flagged[inside].sum(), inside.sum(), int(flagged.sum()), len(flagged))


def _bits(mask: Array) -> Words:
    return np.packbits(np.pad(mask, (0, -len(mask) % 64))).view(np.uint64)


def _count(bits: Words) -> Any:
    return np.bitwise_count(bits).sum(axis=-1, dtype=np.int64)


def _promising(
    columns: Sequence[Banded], flagged: Array, half: Array
) -> list[tuple[Banded, Condition]]:
    hits, ranked = flagged & half, []
    totals = int(hits.sum()), int(half.sum())
    for column in columns:
        kinds = column.band_of_row * np.uint8(3) + half + hits
        counts = np.bincount(kinds, minlength=3 * column.bands).reshape(-1, 3).cumsum(axis=0)
        counts, conditions = np.vstack([[0, 0, 0], counts]), list(column.conditions())
        first, last = np.array(conditions).T
        inside = counts[last + 1] - counts[first]
        evidence = _evidence(inside[:, 2], inside[:, 1] + inside[:, 2], *totals)
        for best in np.argsort(-evidence, kind="stable")[:_CONDITIONS_A_COLUMN]:
            if evidence[best] > 0:
                ranked.append((-evidence[best], column.name, conditions[best], column))
    return [(column, condition) for *_, condition, column in sorted(ranked)[:_CONDITIONS]]


def find_hot_spots(
    columns: Sequence[Banded],
    flagged: Array,
    flag_chance: Doubles,
    population: int,
    fewest: int,
    seed: int,
    weights: Doubles | None,
) -> Iterator[dict[str, Any]]:
    """The columns' rows are a uniform sample of the population. An unscored one has NaN chance."""
    rng, scored = np.random.default_rng(seed), ~np.isnan(flag_chance)
    in_first = rng.permutation(len(flagged)) % 2 == 0
    conditions = _promising(columns, flagged, scored & in_first)
    if not conditions:
        return
    fewest = max(_FEWEST_ROWS, fewest, math.ceil(_LEAST_SHARE * len(flagged) / 2))
    met = [column.meets(condition) for column, condition in conditions]
    seeking, checking = (
        _Half(met, flagged, np.flatnonzero(scored & half)) for half in (in_first, ~in_first)
    )
    checked = np.flatnonzero(scored & ~in_first)
    by_lot = rng.random(len(flagged)) < flag_chance
    pairs = seeking.shortlist(fewest)
    row_weights = np.ones(len(flagged)) if weights is None else weights

    def flag_rate(rows: Array) -> float:
        return float(row_weights[rows[flagged[rows]]].sum() / (row_weights[rows].sum() or 1))

    for _ in range(_MOST_SPOTS):
        merit = seeking.evidence(pairs, fewest) - _PRICE_OF_A_CONDITION * (pairs[0] != pairs[1])
        best = pairs[:, [np.argmax(merit)]]
        if merit.max() < _LEAST_EVIDENCE:
            return
        inside, rows = (met[best[0, 0]] & met[best[1, 0]])[checked], checking.counts(best)[1][0]
        rate = flag_rate(checked[inside])
        lift = rate / max(flag_rate(checked), 1e-12)
        evidence = min(checking.evidence(best, fewest)[0], _evidence_of(inside, by_lot[checked]))
        if evidence >= _LEAST_EVIDENCE and lift >= _LEAST_LIFT:
            chosen = [conditions[number] for number in dict.fromkeys(best[:, 0])]
            described = [column.describe(condition) for column, condition in chosen]
            share = float((rows + seeking.counts(best)[1][0]) / len(flagged))
            yield {
                "segment": " and ".join(condition.pop("text") for condition in described),
                "conditions": described,
                "rows": round(share * population),
                "flag_rate": rate,
                "lift": lift,
            }
        seeking.set_aside(best)
        checking.set_aside(best)


class _Half:
    """Rows as bit sets. A segment is two conditions' numbers; the same twice is one condition."""

    def __init__(self, met: Sequence[Array], flagged: Array, rows: Array) -> None:
        # Flagged rows come first, so that they can be counted without reading the others.
        hits, misses = rows[flagged[rows]], rows[~flagged[rows]]
        self._hit_words = -(-len(hits) // 64)
        self._met = np.array([np.append(_bits(m.take(hits)), _bits(m.take(misses))) for m in met])
        self._open = np.append(_bits(np.ones(len(hits), bool)), _bits(np.ones(len(misses), bool)))

    def _tally(self, bits: Words) -> tuple[Any, Any]:
        flags = _count(bits[..., : self._hit_words])
        return flags, flags + _count(bits[..., self._hit_words :])

    def counts(self, pairs: Array) -> tuple[Any, Any]:
        return self._tally(self._met[pairs[0]] & self._met[pairs[1]])

    def evidence(self, pairs: Array, fewest: int) -> Any:
        """Among the rows that no earlier segment holds."""
        return self._judge(self._met[pairs[0]] & self._met[pairs[1]] & self._open, fewest)

    def _judge(self, bits: Words, fewest: int) -> Any:
        flags, rows = self._tally(bits)
        return np.where(rows >= fewest, _evidence(flags, rows, *self._tally(self._open)), 0)

    def shortlist(self, fewest: int) -> Array:
        """Every single condition with its best partner and alone, and the best pairs of all."""
        size = len(self._met)
        evidence = np.zeros((size, size))
        for place in range(size):
            evidence[place, place:] = self._judge(self._met[place] & self._met[place:], fewest)
        best = np.unravel_index(
            np.argsort(-evidence.ravel(), kind="stable")[:_SHORTLIST], evidence.shape
        )
        singles, partners = np.arange(size), np.maximum(evidence, evidence.T).argmax(axis=1)
        return np.hstack([[singles, singles], best, [singles, partners]])

    def set_aside(self, pair: Array) -> None:
        self._open = self._open & ~(self._met[pair[0, 0]] & self._met[pair[1, 0]])

"""The default `within` of an amount: how far amounts usually lie from their neighbours' mean."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ifscale.metrics.scores import score_rows
from ifscale.neighbours.build import build_index
from ifscale.neighbours.population import Gather, Population, Queries
from ifscale.pipeline.executor import Executor, Target
from ifscale.pipeline.search import Searcher
from ifscale.runtime.arrays import Array, Doubles, Longs
from ifscale.runtime.progress import Silence
from ifscale.runtime.workers import Workers
from ifscale.similarity.space import Space
from ifscale.table.outcomes import Amounts, Outcomes, summands_of
from ifscale.table.table import Table

_ROWS, _VALUES, _ROWS_OF_VECTORS = 100_000, 4_000_000, 10_000  # the most that are searched
_DEVIATIONS = 3
_MEDIAN_TO_SD, _MEAN_TO_SD = 1.4826, 1.2533  # of absolute deviations, in a normal distribution
_LEAST_TOP_OF_SCORES = 0.25  # amounts below it are rates, such as 0.065 for 6.5%


class Drawn(NamedTuple):
    """A sample. Equal rows are held once."""

    table: Table
    outcomes: Outcomes
    rows: Longs  # of that table, with repeats

    @property
    def summands(self) -> Array:
        return summands_of([self.outcomes], self.table.rows)[self.rows]


class _Decided(NamedTuple):
    outcomes: list[Outcomes]
    summands: Array


def settle_within(executor: Executor) -> None:
    """Gives a `within` to each amount that has none. A population's amounts have theirs."""
    session, found = executor.session, []
    if not session.reference.is_own:
        return
    for number, own in enumerate(session.people.outcomes):
        name = session.spec.decisions[number].column
        found.append(with_within(own, partial(_excess_of, executor, number)))
        if (amounts := found[-1].amounts) and amounts != own.amounts:
            reason = "three times their usual gap from their neighbours' mean"
            if _is_score(amounts):
                reason = "half their range, as they lie from 0 to 1"
            executor.progress.guess(
                f"Amounts of {name!r} count as alike within {amounts.within:g}: "
                f"{reason} (--within)."
            )
    if any(own.amounts for own in found):
        executor.rescale(found)


def _excess_of(executor: Executor, decision: int) -> Doubles:
    spec = executor.spec
    target = Target(tuple(dict.fromkeys([*spec.features, *spec.alike])), decision)
    size = min(_ROWS_OF_VECTORS if spec.vectors else _ROWS, _VALUES // len(spec.columns))
    rows, places = np.unique(executor.draw(target, size, 1).rows, return_inverse=True)
    table, outcomes = executor.fetch(rows)
    with executor.progress.stage(
        "search", f"Measuring the spread of {spec.decisions[decision].column}"
    ):
        drawn = Drawn(table, outcomes[decision], places)
        return _excess(executor.session.spaces[0], drawn, spec.k[0], executor.workers)


def with_within(outcomes: Outcomes, excess: Callable[[], Doubles]) -> Outcomes:
    """With the default, if they are amounts that vary and have none."""
    amounts = outcomes.amounts
    if not amounts or amounts.within or amounts.low == amounts.high:
        return outcomes
    width = amounts.high - amounts.low
    within = width / 2 if _is_score(amounts) else _usual_spread(excess(), width)
    return replace(outcomes, amounts=amounts._replace(within=within))


def _is_score(amounts: Amounts) -> bool:
    return amounts.low >= 0 and _LEAST_TOP_OF_SCORES <= amounts.high <= 1


def _usual_spread(excess: Doubles, width: float) -> float:
    """Three robust standard deviations, to three digits."""
    excess = np.sort(excess[~np.isnan(excess)])
    if not len(excess):
        return width / 2
    deviations, least = np.abs(excess - np.median(excess)), 1e-9 * width  # less is rounding
    spread = _MEDIAN_TO_SD * np.median(deviations)
    if spread < least:  # under a tariff, most people pay just what their neighbours do
        spread = _MEAN_TO_SD * deviations.mean()
    return float(f"{_DEVIATIONS * max(spread, least):.3g}")


def _excess(space: Space, drawn: Drawn, k: int, workers: Workers) -> Doubles:
    """Of each drawn row, over its neighbours among the others."""
    encoder, everyone = space.encoder(drawn.table), np.arange(len(drawn.rows))
    records, summands = encoder.pack(workers)[drawn.rows], drawn.summands
    index = build_index(encoder.measure, records.copy(), workers)
    population = Population.of(encoder.measure, index, summands, "share", can_list=True)
    queries = Queries.outside(encoder.measure.layout, records, workers, everyone)
    found = Searcher(workers, Silence()).search(population.counting("share"), queries, Gather((k,)))
    own = replace(drawn.outcomes, values=drawn.outcomes.values[drawn.rows])
    return score_rows(found.of_rows(), 0, k, everyone, _Decided([own], summands), 0, 0).detail[:, 0]

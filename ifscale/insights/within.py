"""The default `within` of an amount: how far amounts usually lie from their neighbours' mean."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ifscale.metrics.scores import score_rows
from ifscale.model.inputs import Inputs
from ifscale.model.sample import Sample
from ifscale.neighbours.build import build_index
from ifscale.neighbours.population import Gather, Population, Queries
from ifscale.pipeline.prepare import Prepared
from ifscale.pipeline.search import Searcher
from ifscale.runtime.arrays import Array, Doubles, Longs
from ifscale.runtime.progress import Progress, Silence
from ifscale.runtime.workers import Workers
from ifscale.similarity.space import Space
from ifscale.spec.model import Spec
from ifscale.table.decisions import with_scales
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


def compared_columns(spec: Spec) -> list[str]:
    return list(dict.fromkeys([*spec.features, *spec.alike]))


def sample_size(spec: Spec) -> int:
    return min(_ROWS_OF_VECTORS if spec.vectors else _ROWS, _VALUES // len(spec.columns))


def with_default_within(
    prepared: Prepared, workers: Workers, progress: Progress
) -> tuple[Prepared, list[str]]:
    """Also gives what was guessed. A population's amounts already have theirs."""
    spec, people, table, spaces, precedents = prepared
    if precedents:
        return prepared, []

    def draw(decision: int) -> Drawn:
        own = people.outcomes[decision]
        inputs = Inputs.of(table, spec, compared_columns(spec))
        picked = Sample.draw(inputs, own.values, workers, size=sample_size(spec), folds=1).rows
        rows, places = np.unique(picked, return_inverse=True)
        return Drawn(table.subset(rows), replace(own, values=own.values[rows]), places)

    outcomes, guesses = settled(spec, people.outcomes, spaces[0], draw, workers, progress)
    people = replace(people, outcomes=outcomes)
    return prepared._replace(spec=with_scales(spec, outcomes), people=people), guesses


def settled(
    spec: Spec,
    outcomes: list[Outcomes],
    space: Space,
    draw: Callable[[int], Drawn],
    workers: Workers,
    progress: Progress,
) -> tuple[list[Outcomes], list[str]]:
    """The outcomes with a `within` for each amount that was given none, and what was guessed."""
    found, guesses = [], []
    for number, (decision, own) in enumerate(zip(spec.decisions, outcomes, strict=True)):

        def excess(number: int = number, name: str = decision.column) -> Doubles:
            with progress.stage("search", f"Measuring the spread of {name}"):
                return _excess(space, draw(number), spec.k[0], workers)

        found.append(with_within(own, excess))
        if (amounts := found[-1].amounts) and amounts != own.amounts:
            reason = "three times their usual gap from their neighbours' mean"
            if _is_score(amounts):
                reason = "half their range, as they lie from 0 to 1"
            guesses.append(
                f"Amounts of {decision.column!r} count as alike within {amounts.within:g}: "
                f"{reason} (--within)."
            )
            progress.note(guesses[-1])
    return found, guesses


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

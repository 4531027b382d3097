"""The default `within` of an amount: how far amounts usually lie from their neighbours' mean."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ifscale.neighbours.build import build_index
from ifscale.neighbours.population import Gather, Population, Queries
from ifscale.outcomes.base import Outcome, score_rows, summands_of
from ifscale.pipeline.executor import Executor, Target
from ifscale.pipeline.score import Decisions
from ifscale.pipeline.search import Searcher
from ifscale.runtime.arrays import Array, Doubles, Longs
from ifscale.runtime.progress import Silence
from ifscale.runtime.workers import Workers
from ifscale.similarity.space import Space
from ifscale.table.table import Table

_ROWS, _VALUES, _ROWS_OF_VECTORS = 100_000, 4_000_000, 10_000  # the most that are searched


class Drawn(NamedTuple):
    """A sample. Equal rows are held once."""

    table: Table
    outcomes: Outcome
    rows: Longs  # of that table, with repeats

    @property
    def summands(self) -> Array:
        return summands_of([self.outcomes], self.table.rows)[self.rows]


def settle_within(executor: Executor) -> None:
    """Gives a `within` to each amount that has none. A population's amounts have theirs."""
    session, found = executor.session, []
    if not session.reference.is_own:
        return
    for number, own in enumerate(session.people.outcomes):
        name = session.spec.decisions[number].column
        outcome, reason = own.settled(partial(_excess_of, executor, number))
        found.append(outcome)
        if reason:
            executor.progress.guess(
                f"Amounts of {name!r} count as alike within {outcome.within:g}: "
                f"{reason} (--within)."
            )
    if any("within" in decision.type.keys for decision in session.spec.decisions):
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


def _excess(space: Space, drawn: Drawn, k: int, workers: Workers) -> Doubles:
    """Of each drawn row, over its neighbours among the others."""
    encoder, everyone = space.encoder(drawn.table), np.arange(len(drawn.rows))
    records, summands = encoder.pack(workers)[drawn.rows], drawn.summands
    index = build_index(encoder.measure, records.copy(), workers)
    population = Population.of(encoder.measure, index, summands, "share", can_list=True)
    queries = Queries.outside(encoder.measure.layout, records, workers, everyone)
    found = Searcher(workers, Silence()).search(population.counting("share"), queries, Gather((k,)))
    own = drawn.outcomes.take(drawn.rows)
    return score_rows(found.of_rows(), 0, k, everyone, Decisions([own], summands), 0, 0).detail[
        :, 0
    ]

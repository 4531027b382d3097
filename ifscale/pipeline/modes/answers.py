"""What a mode hands to the scoring stage."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ifscale.neighbours.shells import Found
from ifscale.pipeline.search import Neighbourhoods
from ifscale.runtime.arrays import Longs
from ifscale.summary.types import Approximation

# Separate random streams from one seed, so that no sample is reused for a second purpose.
REPORTING, TUNING, REFERENCE = range(3)


def draw_rows(total: int, size: int, seed: int, stream: int) -> Longs:
    """A uniform sample without replacement, ascending."""
    if size >= total:
        return np.arange(total)
    return np.sort(np.random.default_rng([seed, stream]).choice(total, size, replace=False))


class Sample(NamedTuple):
    rows: Longs
    found: list[Found]  # exact, for each similarity


@dataclass(frozen=True)
class Answers:
    """Exact mode has `everyone`, sample mode has a `sample`, and approx mode has both."""

    mode: str
    everyone: list[Neighbourhoods] = field(default_factory=list)  # for each similarity
    sample: Sample | None = None
    # For each similarity in approx mode: the effort, and the sample's recall for each k.
    searches: list[Approximation] = field(default_factory=list)

    @property
    def size(self) -> int:
        """The number of rows to score."""
        if self.everyone:
            return len(self.everyone[0].record_of_row)
        assert self.sample
        return len(self.sample.rows)

    def at(self, span: range) -> tuple[Longs, list[Found]]:
        """Some of the rows to score, and their neighbour counts under each similarity."""
        part = slice(span.start, span.stop)
        if self.everyone:
            rows = np.arange(span.start, span.stop)
            return rows, [answer.of_rows(part) for answer in self.everyone]
        assert self.sample
        return self.sample.rows[part], [found.part(part) for found in self.sample.found]

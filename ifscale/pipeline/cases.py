"""The combinations of a decision column, a k and a similarity that an audit scores."""

from collections.abc import Iterator
from itertools import combinations, product
from typing import Any, NamedTuple

from ifscale.spec.model import Spec


class Case(NamedTuple):
    """One combination to score: places in the spec's decisions, k and similarities."""

    decision: int
    size: int
    similarity: int

    def names(self, spec: Spec) -> dict[str, Any]:
        return {
            "decision_column": spec.decisions[self.decision].column,
            "similarity": spec.similarities[self.similarity].name,
            "k": spec.k[self.size],
            "delta": spec.delta,
        }


def cases(spec: Spec) -> list[Case]:
    sizes = (len(spec.decisions), len(spec.k), len(spec.similarities))
    return [Case(*places) for places in product(*map(range, sizes))]


def pairs(spec: Spec) -> Iterator[tuple[Case, Case]]:
    """The cases that differ in their similarity alone."""
    for decision, size in product(range(len(spec.decisions)), range(len(spec.k))):
        for a, b in combinations(range(len(spec.similarities)), 2):
            yield Case(decision, size, a), Case(decision, size, b)

"""Where an audit's work is done: on this machine, or on the pieces of a sharded table.

An analysis that asks only an executor runs alike on both.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np

from ifscale.metrics.scores import Scores
from ifscale.model.inputs import Inputs, Known
from ifscale.model.sample import Sample, content_hashes
from ifscale.outcomes.base import Expected, Outcome
from ifscale.pipeline.cases import Case
from ifscale.pipeline.deliver import Delivery
from ifscale.pipeline.modes.answers import Answers
from ifscale.pipeline.score import Reduced
from ifscale.pipeline.segments import Banded
from ifscale.pipeline.session import Session
from ifscale.pipeline.summarise import LeadCounts
from ifscale.runtime.arrays import Array, Doubles, Longs, Words
from ifscale.runtime.progress import Progress, Silence
from ifscale.runtime.workers import Workers
from ifscale.spec.model import Spec
from ifscale.summary.cases import ExplainedCase
from ifscale.summary.types import Forecast
from ifscale.table.table import Table

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Target:
    """What a model predicts, and from which columns. Without a decision, all rows are alike."""

    names: tuple[str, ...]
    decision: int | None
    number: int = 1  # of those that it has `modelled`
    known: Mapping[str, Known] | None = None  # how to read the columns, if not as the session does

    def inputs(self, session: Session) -> Inputs:
        return Inputs.of(session.table, session.spec, self.names, self.known or session.whole)


@dataclass(frozen=True)
class Piece:
    """Some of the audited rows, or all, in the whole table's terms."""

    session: Session
    workers: Workers
    progress: Progress = field(default_factory=Silence)
    _hashed: dict[Target, Words] = field(default_factory=dict)  # the last one asked for

    def values(self, target: Target) -> Array:
        if target.decision is None:
            return np.ones(self.session.people.rows, bool)
        return self.session.people.outcomes[target.decision].target(target.number)

    def hashed(self, target: Target) -> tuple[Inputs, Words]:
        """The rows as a model reads them, and the hashes of their contents."""
        inputs = target.inputs(self.session)
        if target not in self._hashed:
            self._hashed.clear()
            self._hashed[target] = content_hashes(inputs, self.values(target), self.workers)
        return inputs, self._hashed[target]


class HotSpotSample(NamedTuple):
    """A uniform sample of the scored rows, in which to look for hot spots."""

    scores: Mapping[Case, Scores]
    bands: Sequence[Banded]
    weights: Doubles | None


class Scored(NamedTuple):
    answers: Answers
    reduced: Reduced
    leads: LeadCounts
    least: list[tuple[float, int]]  # the first leads' chances, and their rows
    spotted: HotSpotSample
    forecast: Forecast


class Executor(ABC):
    """On shards its `session` has the whole table's levels and extents, but none of its rows."""

    session: Session
    workers: Workers
    progress: Progress
    holds_rows = True

    @property
    def spec(self) -> Spec:
        return self.session.spec

    @abstractmethod
    def each(self, stage: str, description: str, task: Callable[[Piece], T]) -> list[T]:
        """What the task gives for each piece."""

    @abstractmethod
    def expect(self, task: Callable[[Piece], Sequence[Expected]]) -> None:
        """From now on, each piece's people have what the task gives for it."""

    @abstractmethod
    def check_target(self, target: Target) -> None:
        """Raise a NoModelError if too few rows have it, or lack it."""

    @abstractmethod
    def draw(self, target: Target, size: int, folds: int) -> Sample:
        """About `size` rows, by their content, so that no order or split changes which."""

    @abstractmethod
    def fetch(self, rows: Longs) -> tuple[Table, list[Outcome]]:
        """Some ascending rows."""

    def rescale(self, outcomes: list[Outcome]) -> None:
        """Take these in place of the session's, from which only `within` sets them apart."""
        self.session = self.session.with_outcomes(outcomes)

    @abstractmethod
    def keep_input(self, outputs: Delivery) -> None: ...

    @abstractmethod
    def score(self, outputs: Delivery, *, keeps_features: bool) -> Scored:
        """Find every row's neighbours, and deliver its scores."""

    @abstractmethod
    def explain(self, rows: Sequence[int]) -> list[ExplainedCase]:
        """Some of the worst rows or first leads that `score` gave."""

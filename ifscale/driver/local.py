"""Does an audit's work on this machine's threads. Spark may still lend it searches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

from ifscale.insights import hot_spots
from ifscale.insights.explain import explain_rows
from ifscale.insights.kept_cases import keep_cases
from ifscale.insights.leads import least_expected
from ifscale.model.sample import Sample, check_decisions
from ifscale.outcomes.base import Expected, Outcome
from ifscale.pipeline.deliver import Delivery
from ifscale.pipeline.executor import Executor, HotSpotSample, Piece, Scored, Target
from ifscale.pipeline.kept_input import keep_input
from ifscale.pipeline.modes.choice import Run
from ifscale.pipeline.neighbour_lists import writing_neighbours
from ifscale.pipeline.prepare import WholeReader, prepare
from ifscale.pipeline.score import score_all, score_cases
from ifscale.pipeline.search import Indexed, Searcher
from ifscale.pipeline.segments import band_rows
from ifscale.pipeline.session import Session
from ifscale.pipeline.summarise import lead_counts
from ifscale.pipeline.within import settle_within
from ifscale.runtime.arrays import Longs
from ifscale.similarity.screening import NO_GUESSES, Screening
from ifscale.spec.model import Spec
from ifscale.summary.cases import ExplainedCase
from ifscale.table.table import Table

if TYPE_CHECKING:
    from ifscale.spark.engine import SparkEngine

T = TypeVar("T")


def open_here(
    reader: WholeReader,
    written: Spec,
    earlier: Screening = NO_GUESSES,
    searcher: Searcher | None = None,
    engine: "SparkEngine | None" = None,
) -> "LocalExecutor":
    searcher = searcher or Searcher(reader.workers, reader.progress)
    executor = LocalExecutor(prepare(reader, written, earlier), searcher, engine)
    settle_within(executor)
    return executor


class LocalExecutor(Executor):
    def __init__(
        self, session: Session, searcher: Searcher, engine: "SparkEngine | None" = None
    ) -> None:
        self.session, self.workers, self.progress = session, searcher.workers, searcher.progress
        self._searcher, self._engine = searcher, engine
        self._piece: Piece | None = None

    def rescale(self, outcomes: list[Outcome]) -> None:
        super().rescale(outcomes)
        self._piece = None

    @property
    def piece(self) -> Piece:
        """The only one. It holds the hashes that a draw and a prediction share."""
        if self._piece is None or self._piece.session is not self.session:
            self._piece = Piece(self.session, self.workers, self.progress)
        return self._piece

    def each(self, stage: str, description: str, task: Callable[[Piece], T]) -> list[T]:
        with self.progress.stage(stage, description):
            return [task(self.piece)]

    def expect(self, task: Callable[[Piece], Sequence[Expected]]) -> None:
        with self.progress.stage("model", "Predicting the decisions", self.session.people.rows):
            self.session, self._piece = self.session.expecting(task(self.piece)), None

    def check_target(self, target: Target) -> None:
        check_decisions(self.piece.values(target))

    def draw(self, target: Target, size: int, folds: int) -> Sample:
        with self.progress.stage("model", "Sampling for the model"):
            (inputs, hashes), values = self.piece.hashed(target), self.piece.values(target)
            return Sample.draw(inputs, values, self.workers, size=size, folds=folds, hashes=hashes)

    def fetch(self, rows: Longs) -> tuple[Table, list[Outcome]]:
        outcomes = [own.take(rows) for own in self.session.people.outcomes]
        return self.session.table.subset(rows), outcomes

    def keep_input(self, outputs: Delivery) -> None:
        with self.progress.stage("keep_input", "Saving the input"):
            keep_input(self.session.table, outputs.keep, self.workers)

    def score(self, outputs: Delivery, *, keeps_features: bool) -> Scored:
        spec, people, workers = self.spec, self.session.people, self.workers
        keeps_cases = spec.keep_input and outputs.keeps_files and not self.session.reference.is_own
        indexed = self._indexed(outputs)
        with self.progress.stage("hot_spots", "Preparing to look for hot spots"):
            rows = self.session.table.sample(hot_spots.SAMPLE_SIZE)
            bands = band_rows(spec, self.session.table, rows, workers)
        self._piece = None
        if not (keeps_features or keeps_cases or spec.mode.mode in ("sample", "auto")):
            self.session = self.session.without_features()
        answers, forecast = Run(spec, people, self._searcher).answer(indexed)
        keep = outputs.keep if outputs.keeps_rows else None
        scorer = self._engine.score if self._engine and answers.everyone else None
        reduced = score_all(spec, people, answers, keep, workers, self.progress, scorer)
        if keeps_cases:
            keep_cases(self.session, answers, outputs.keep, self._searcher)
        with self.progress.stage("hot_spots", "Scoring a sample"):
            found = [own.of_rows(rows) for own in answers.everyone]
            if answers.sample and not found:
                rows, found = answers.sample
                bands = band_rows(spec, self.session.table, rows, workers)
            spotted = HotSpotSample(
                score_cases(spec, people, rows, found), bands, people.weights_at(rows)
            )
        leads, least = lead_counts(spec, people), least_expected(spec, people)
        return Scored(answers, reduced, leads, least, spotted, forecast)

    def _indexed(self, outputs: Delivery) -> Iterable[Indexed]:
        session = self.session
        indexed = session.reference.indexed(session, self._searcher)
        if session.spec.wants_cases and session.reference.is_own:
            indexed = _keeping_last(indexed, session)
        if session.spec.neighbours and outputs.keeps_files:
            ids = session.people.ids, session.reference.ids(session)
            return writing_neighbours(indexed, session.spec, *ids, self._searcher, outputs.keep)
        return indexed

    def explain(self, rows: Sequence[int]) -> list[ExplainedCase]:
        with self.progress.stage("report", "Explaining the worst cases"):
            cases = explain_rows(self.session, rows, self.workers)
        self.session.indexes.clear()
        return cases


def _keeping_last(indexed: Iterator[Indexed], session: Session) -> Iterator[Indexed]:
    """The last index costs no more memory if it stays, and spares the report building it anew."""
    for _ in session.spaces[1:]:
        yield next(indexed)
    last = next(indexed)
    session.indexes[last.slot] = last.population.index
    yield last

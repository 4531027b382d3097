"""Reads a table in pieces, and does an audit's work on them, while the driver holds no rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from ifscale.errors import DataError, SpecError
from ifscale.insights import hot_spots
from ifscale.insights.comparisons.shifts import fit_history
from ifscale.insights.leads import Fits
from ifscale.model.sample import Sample, check_amounts, check_counts
from ifscale.outcomes.amount import AmountOutcome
from ifscale.outcomes.base import Expected, Outcome
from ifscale.pipeline.deliver import Delivery
from ifscale.pipeline.executor import Executor, HotSpotSample, Piece, Scored, Target
from ifscale.pipeline.kept_input import keep_input
from ifscale.pipeline.modes.answers import Answers
from ifscale.pipeline.other_population import Fitted, OtherPopulation, known_columns
from ifscale.pipeline.prepare import Change, Reader, prepare
from ifscale.pipeline.segments import band_rows
from ifscale.pipeline.session import Provenance, Session
from ifscale.pipeline.within import settle_within
from ifscale.results.rows import KEPT_INPUT, Content, part_name
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Longs
from ifscale.shards import own_rows, sampling, scoring
from ifscale.shards.cases import explain_worst
from ifscale.shards.cuts import Cuts
from ifscale.shards.digest import Digest
from ifscale.shards.pieces import Jobs, one_thread
from ifscale.shards.search import Search
from ifscale.shards.survey import Survey, TableMetadata, survey
from ifscale.similarity.known import KnownColumn
from ifscale.similarity.screening import Screening
from ifscale.sources.base import Scan
from ifscale.sources.text.notation import Notations
from ifscale.spark.cluster import Stage
from ifscale.spark.shared_files import SharedFiles
from ifscale.spec import limits
from ifscale.spec.model import Spec
from ifscale.summary.cases import ExplainedCase
from ifscale.summary.types import Against
from ifscale.table.files import Files
from ifscale.table.table import Table

T = TypeVar("T")


@dataclass(kw_only=True)
class ShardReader(Reader):
    """A digest and a survey are each a pass over all rows, so they are made on first use."""

    jobs: Jobs
    shard_rows: int
    shards: "ShardedExecutor | None" = None  # those of another population

    def read(self, spec: Spec, scan: Scan) -> None:
        _check_size(self.source.stated_rows() or 0, self.shard_rows)
        self.revise(spec)

    def change(self, change: Change) -> None:
        self.source = change.of_source(self.source)
        self.revise(self._spec)

    def revise(self, spec: Spec) -> None:
        self._spec: Spec = spec
        for name in ("_digest", "_columns", "survey"):
            vars(self).pop(name, None)

    @cached_property
    def _digest(self) -> Digest:
        schema, stated = self.source.scan(self._spec.columns).schema, self.source.stated_rows() or 0
        size = max(1, min(tuning.PIECE_ROWS, self.shard_rows), -(-stated // limits.SHARDS))
        spans = tuning.spans(stated, size) or [range(0)]
        return Digest.of(self.jobs, self.source, self._spec, schema, spans)

    @cached_property
    def _columns(self) -> Table:
        return self._digest.table(self._spec.columns)

    @cached_property
    def survey(self) -> Survey:
        pieces = replace(self._digest.pieces, files=Files.of(self._fingerprints))
        return survey(self.jobs, replace(self._digest, pieces=pieces), self)

    @cached_property
    def _fingerprints(self) -> list[dict[str, object]]:
        return self.source.fingerprints()

    def columns(self) -> Table:
        return self._columns

    def sampled(self) -> tuple[Table, Table]:
        return self.survey.table, self.survey.sample

    def check(self) -> Session:
        found, provenance = self.survey, Provenance(self._fingerprints)
        parts = found.spec, found.people(), found.table, found.spaces
        return Session(*parts, self.reference, provenance)

    def compare(self, session: Session, population: OtherPopulation) -> Against:
        assert self.shards
        theirs, ours = self.shards.survey, self.survey
        if not theirs.spec.id:
            own_rows.check_apart(self.jobs, population, theirs, ours)
        shared = own_rows.find(self.jobs, theirs, ours, self.shards.folds)
        return population.described_with(shared, ours.strays)


def _check_size(rows: int, shard_rows: int) -> None:
    if rows > limits.SHARDED_ROWS:
        raise DataError(
            f"The input has {rows:,} rows, and the limit is {limits.SHARDED_ROWS:,}. "
            "Audit it in parts, such as one month at a time."
        )
    if rows > limits.SHARDS * shard_rows:
        raise SpecError(
            f"{rows:,} rows in shards of {shard_rows:,} would make more than {limits.SHARDS:,}. "
            f"Give --shard-rows at least {-(-rows // limits.SHARDS):,}."
        )


@dataclass(frozen=True)
class Reopening:
    """Gives a task its piece, with what earlier jobs left for it."""

    metadata: TableMetadata
    whole: Mapping[str, KnownColumn]
    has_own_rows: bool
    has_expected: bool

    def __call__(self, files: SharedFiles, number: int) -> Piece:
        table, reference = self.metadata.pieces.read(number), self.metadata.reference
        expected = scoring.expected_of(files, number) if self.has_expected else ()
        if isinstance(reference, OtherPopulation):
            reference = own_rows.for_piece(reference, files, number, table, self.has_own_rows)
        people = self.metadata.people(table, number, expected)
        session = Session(self.metadata.pieces.spec, people, table, [], reference, whole=self.whole)
        return Piece(session, one_thread())


def open_sharded(reader: ShardReader, written: Spec, earlier: Screening) -> "ShardedExecutor":
    executor = ShardedExecutor(prepare(reader, written, earlier), reader)
    settle_within(executor)
    return executor


class ShardedExecutor(Executor):
    holds_rows = False

    def __init__(self, session: Session, reader: ShardReader) -> None:
        self.session, self.workers, self.progress = session, reader.workers, reader.progress
        self.survey, self._jobs, self._shard_rows = reader.survey, reader.jobs, reader.shard_rows
        self._population = reader.shards
        self.folds: own_rows.Folds | None = None  # of its models, once it is a population
        against, self._has_expected = session.provenance.against, False
        self._has_own_rows = bool(against and against["shared_ids"])

    @property
    def _reopening(self) -> Reopening:
        whole = known_columns(self.spec, self.survey.table)
        return Reopening(self.survey.metadata, whole, self._has_own_rows, self._has_expected)

    def _on_pieces(self, stage: str, what: str, work: Callable[[SharedFiles, int], T]) -> list[T]:
        return self._jobs.each(stage, what, len(self.survey.pieces), work)

    def each(self, stage: str, description: str, task: Callable[[Piece], T]) -> list[T]:
        piece = self._reopening
        return self._on_pieces(stage, description, lambda files, at: task(piece(files, at)))

    def expect(self, task: Callable[[Piece], Sequence[Expected]]) -> None:
        piece = self._reopening

        def save(files: SharedFiles, number: int) -> None:
            files.save(f"expected-{number}", list(task(piece(files, number))))

        self._on_pieces("model", "Predicting the decisions", save)
        self._has_expected = True

    def check_target(self, target: Target) -> None:
        metadata = self.survey.metadata
        if isinstance(amounts := metadata.labels[target.decision or 0], AmountOutcome):
            check_amounts(metadata.pieces.rows, amounts.low, amounts.high)
        else:
            check_counts(metadata.pieces.rows, sampling.positives(metadata, target))

    def draw(self, target: Target, size: int, folds: int) -> Sample:
        piece = self._reopening
        return sampling.draw(self._jobs, piece.metadata, piece, piece.whole, target, size, folds)

    def fetch(self, rows: Longs) -> tuple[Table, list[Outcome]]:
        table = self.survey.pieces.fetch(self._jobs, rows)
        return table, self.survey.metadata.outcomes(table)

    def rescale(self, outcomes: list[Outcome]) -> None:
        super().rescale(outcomes)
        pieces = replace(self.survey.pieces, spec=self.spec)
        metadata = replace(self.survey.metadata, pieces=pieces, labels=outcomes)
        self.survey = replace(self.survey, spec=self.spec, metadata=metadata)

    def as_population(self, noted: Notations | None) -> OtherPopulation:
        """All but its rows and their index, which the shards hold."""
        session = self.session
        metadata = self.survey.metadata
        _, keys, counts = self.survey.metadata.blocks
        known, nothing = known_columns(self.spec, session.table), np.empty(0, np.int64)
        fitted = Fitted(session.spaces, [], known, metadata.labels, nothing, None, keys, counts)
        if self.spec.leads:
            fits, piece = Fits.of(self), self._reopening
            unknown = [[np.zeros(1, np.uint8)] * len(own) for own in fits.fits]
            fitted = replace(fitted, models=fits.as_data(session, unknown))
            self.folds = lambda files, number: fits.folds(piece(files, number))
        fitted = replace(fitted, history=fit_history(self))
        return OtherPopulation.of(session, fitted, _no_rows, self.progress.cautions, noted)

    def keep_input(self, outputs: Delivery) -> None:
        pieces, files = self.survey.pieces, self._jobs.cluster.files

        def save(files: SharedFiles, number: int) -> list[str]:
            names = []

            def keep(name: str, content: Content) -> None:
                names.append(f"{number}-{name}")
                scoring.share(files, names[-1], content)

            keep_input(pieces.read(number), keep, one_thread())
            return names

        by_piece = self._on_pieces("keep_input", "Saving the input", save)
        for number, name in enumerate(name for names in by_piece for name in names):
            outputs.keep(part_name(number, KEPT_INPUT), scoring.shared(files, name))
        if self._population:
            self.progress.warn(
                "A sharded audit keeps none of its population, so explain and review will need it."
            )

    def score(self, outputs: Delivery, *, keeps_features: bool) -> Scored:
        found, spec, search = self.survey, self.spec, self._search
        rows = found.table.sample(hot_spots.SAMPLE_SIZE)
        scorer = scoring.Scoring.planned(
            found.metadata, found.table.sampled[rows], self._has_own_rows, outputs
        )
        stages = [*search.stages(), Stage(len(found.pieces), scorer.score)]
        description = f"Finding neighbours in {len(search.addresses):,} shards"
        scored = scoring.merged(self._jobs.exchange("search", description, *stages))
        with self.progress.stage("score", "Delivering the rows"):
            scorer.deliver(self._jobs.cluster.files, scored.left, outputs)
        self._candidates = scored.candidates
        weights = found.metadata.weighing.weights(found.sample, spec)
        bands = band_rows(spec, found.sample, rows, self.workers)
        spotted = HotSpotSample(scored.spotted, bands, None if weights is None else weights[rows])
        return Scored(Answers("exact"), scored.reduced, scored.leads, scored.least, spotted, {})

    def explain(self, rows: Sequence[int]) -> list[ExplainedCase]:
        return explain_worst(self._jobs, self._search, rows, self._candidates)

    @cached_property
    def _search(self) -> Search:
        theirs, measures, cuts = (self._population or self).survey, [], []
        uniform = theirs.table.sample(hot_spots.SAMPLE_SIZE)
        most = self._shard_rows * len(uniform) / theirs.table.rows
        with self.progress.stage("build", "Planning the shards"):
            for space in theirs.spaces:
                encoder = space.piece_encoder(theirs.sample, is_tight=not self._population)
                records, rows = encoder.pack(self.workers)[uniform], theirs.table.sampled[uniform]
                measures.append(encoder.measure)
                cuts.append(Cuts.grow(encoder.measure.layout, records, rows, most))
        ours = self.survey.metadata if self._population else None
        return Search(
            self.spec, theirs.spaces, measures, cuts, theirs.metadata, ours, self._has_own_rows
        )


def _no_rows(*_: object) -> Table:
    raise LookupError("A sharded population's rows are on the executors.")

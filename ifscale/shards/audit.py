"""Runs a sharded audit, from the first look at the input to the summary."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from ifscale.errors import DataError, SpecError
from ifscale.gates.gatekeeper import Gatekeeper
from ifscale.insights import hot_spots
from ifscale.insights.segments import band_rows
from ifscale.pipeline.copies import SAMPLE, check_copies, occurrences
from ifscale.pipeline.deliver import Delivery
from ifscale.pipeline.modes.answers import Answers
from ifscale.pipeline.precedents import Fitted, Precedents, known_columns
from ifscale.pipeline.prepare import Provenance, open_scan, reading_warnings, with_features_of
from ifscale.pipeline.quantities import Quantities, candidates
from ifscale.pipeline.summarise import summarise, unscored_warnings
from ifscale.results.cases import CASES, cases_frame
from ifscale.results.rows import Content
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Longs
from ifscale.runtime.progress import Progress
from ifscale.runtime.workers import Workers
from ifscale.shards import leads, scoring, sizing
from ifscale.shards.cases import explain_worst
from ifscale.shards.cuts import Cuts
from ifscale.shards.digest import Digest
from ifscale.shards.pieces import Jobs
from ifscale.shards.search import Search
from ifscale.shards.survey import Survey, survey
from ifscale.similarity.checks import find_warnings
from ifscale.similarity.meanings import find_spellings
from ifscale.similarity.person_keys import person_warnings
from ifscale.similarity.screening import NO_GUESSES, Screening, screen
from ifscale.sources.base import Scan, Source
from ifscale.spark.cluster import Stage
from ifscale.spec import limits
from ifscale.spec.model import Spec
from ifscale.summary.types import Against, Summary
from ifscale.table.columns import is_text
from ifscale.table.files import Files
from ifscale.table.table import Table


class _Input(NamedTuple):
    survey: Survey
    guesses: list[str]
    fingerprints: list[dict[str, Any]]
    warnings: list[str]  # of reading it


@dataclass
class ShardedAudit:
    """Call `index`, then under `--against` call `open_audited`, and then `run`."""

    jobs: Jobs
    workers: Workers
    progress: Progress
    earlier: Screening  # a baseline's guesses

    def index(self, source: Source, written: Spec, shard_rows: int | None, *, is_own: bool) -> bool:
        """Survey the population and plan its shards. False if it fits one."""
        progress = self.progress if is_own else self.progress.hushed()
        spec, scan, guesses = open_scan(source, written, progress.hushed())
        stated = source.stated_rows() or 0
        if stated <= (shard_rows or sizing.FEWEST_ROWS):
            return False
        self._shard_rows = shard_rows or sizing.rows_that_fit(self.jobs, scan.schema, spec)
        if stated <= self._shard_rows:
            return False
        _check_size(stated, self._shard_rows)
        digest = self._digest(source, spec, scan)
        if digest.pieces.rows <= self._shard_rows:
            return False
        self._quantities = Quantities.guessed(digest.table(candidates(spec, scan)), spec, scan)
        if self._quantities.conversions:
            source, guesses = self._quantities.reading(source), guesses + self._quantities.guesses
            scan = source.scan(scan.schema.names())
            digest = self._digest(source, spec, scan)
        if spellings := find_spellings(digest.table(spec.columns), spec):
            digest = self._digest(spellings.recoding.of_source(source), spec, scan)
        found = self._surveyed(
            digest, written, scan, guesses, None, progress, is_population=not is_own
        )
        self._screening = screen(
            source, found.survey.table, written, spec, self.earlier, found.survey.sample, spellings
        )
        if self._screening:
            written = self._screening.applied_to(written, spec)
            source = self._screening.meanings.recoding.of_source(source)
            spec, scan, _ = open_scan(source, written, progress.hushed())
            digest, later = self._digest(source, spec, scan), list(self._screening.guesses)
            found = self._surveyed(
                digest, written, scan, later, None, progress, is_population=not is_own
            )
            found = found._replace(guesses=[*guesses, *later])
        survey, later = leads.with_default_within(self.jobs, found.survey, self.workers, progress)
        found = found._replace(survey=survey, guesses=[*found.guesses, *later])
        self._population = self._audited = found
        table, sample = found.survey.table, found.survey.sample
        outcomes = found.survey.roster.outcomes(sample)
        doubts = [
            *find_warnings(table, spec, outcomes, found.survey.spaces),
            *person_warnings(source, table, spec),
        ]
        for warning in [*doubts, *found.warnings]:
            progress.caution(warning)
        self._models, self._precedents = None, None
        if not is_own:
            if spec.leads:
                self._models = leads.Models.fit(self.jobs, found.survey, self.workers, progress)
            self._precedents = _precedents(found, progress.cautions, source.columns)
        return True

    def open_audited(self, source: Source, written: Spec) -> None:
        written = with_features_of(self._precedents, written, source.columns)
        spec, scan, guesses = open_scan(source, written, self.progress.hushed())
        digest, known = self._digest(source, spec, scan), self._quantities.notations
        if texts := [name for name in known if name in scan.schema and is_text(scan.schema[name])]:
            quantities = Quantities.as_population(digest.table(texts), spec.reading, known)
            source, guesses = quantities.reading(source), guesses + quantities.guesses
            scan = source.scan(scan.schema.names())
            digest = self._digest(source, spec, scan)
        assert self._precedents
        if screening := self._precedents.screening_of(digest.table(spec.columns), spec):
            spec, guesses = screening.applied_to(spec, spec), [*guesses, *screening.guesses]
            digest = self._digest(screening.meanings.recoding.of_source(source), spec, scan)
        self._audited = self._surveyed(
            digest, written, scan, guesses, self._precedents, self.progress, is_population=False
        )
        self._precedents.check_decisions(self._audited.survey.table, spec)

    def run(self, gatekeeper: Gatekeeper, outputs: Delivery) -> tuple[Summary, dict[str, Content]]:
        jobs, progress, audited = self.jobs, self.progress, self._audited.survey
        spec, table, roster = audited.spec, audited.table, audited.roster
        against = self._compare() if self._precedents else None
        has_own_rows = bool(against and against["shared_ids"])
        groups, compared = (
            {one.name: one.labels for one in audited.people().groupings},
            self._population.survey.table.rows,
        )
        for warning in gatekeeper.check(spec, table.rows, self._summed, groups, compared):
            progress.caution(warning)
        found = self._find_leads(has_own_rows) if spec.leads else {}

        search = self._search(has_own_rows)
        spotted = table.sample(hot_spots.SAMPLE_SIZE)
        scorer, files = scoring.Scoring.planned(
            roster, table.sampled[spotted], has_own_rows, outputs
        )
        stages = [*search.stages(), Stage(len(roster.pieces), scorer.score)]
        description = f"Finding neighbours in {len(search.addresses):,} shards"
        scored = scoring.merged(jobs.exchange("search", description, *stages))
        with progress.stage("score", "Delivering the rows"):
            files |= scorer.deliver(jobs.cluster.files, scored.left, outputs)

        missing = {name: table.columns[name].missing for name in spec.features}
        provenance = Provenance(self._audited.guesses, self._audited.fingerprints, missing, against)
        provenance = provenance._replace(screening=NO_GUESSES if against else self._screening)
        summary = summarise(
            spec, audited.people(), provenance, Answers("exact"), scored.reduced, scored.leads
        )
        for warning in unscored_warnings(summary):
            progress.caution(warning)
        with progress.stage("hot_spots", "Looking for hot spots"):
            bands = band_rows(spec, audited.sample, spotted, self.workers)
            weights = roster.weighing.weights(audited.sample, spec)
            summary["hot_spots"] = hot_spots.hot_spots(
                spec,
                table.rows,
                scored.spotted,
                bands,
                self.workers,
                None if weights is None else weights[spotted],
            )
        if outputs.keeps_files and spec.wants_cases:
            files[CASES] = outputs.keep(CASES, cases_frame(explain_worst(jobs, search, scored)))
        run = {"engine": "spark", "resumed": False, "work": None, "threads": self.workers.threads}
        return cast(Summary, summary | found | run | {"forecast": {}}), files

    def _digest(self, source: Source, spec: Spec, scan: Scan) -> Digest:
        stated = source.stated_rows() or 0
        size = max(1, min(tuning.PIECE_ROWS, self._shard_rows), -(-stated // limits.SHARDS))
        return Digest.of(
            self.jobs, source, spec, scan.schema, tuning.spans(stated, size) or [range(0)]
        )

    def _surveyed(
        self,
        digest: Digest,
        written: Spec,
        scan: Scan,
        guesses: list[str],
        precedents: Precedents | None,
        progress: Progress,
        *,
        is_population: bool,
    ) -> _Input:
        for guess in guesses:
            progress.note(guess)
        fingerprints = self.workers.start(digest.pieces.source.fingerprints)
        found = survey(self.jobs, digest, self.workers, precedents, is_population=is_population)
        pieces = replace(found.pieces, files=Files.of(fingerprints()))
        found = replace(found, roster=replace(found.roster, pieces=pieces))
        warnings = reading_warnings(digest.dropped, scan, written, digest.pieces.spec)
        return _Input(found, guesses, fingerprints(), warnings)

    def _compare(self) -> Against:
        population, (audited, _, _, warnings) = self._population.survey, self._audited
        precedents, ids = self._precedents, population.spec.id
        assert precedents
        shared = 0
        if not ids:
            self._check_apart(precedents)
        is_placed = audited.pieces.files.overlaps(population.pieces.files)
        if set(ids) <= set(audited.spec.columns) if ids else is_placed:
            shared = leads.find_own_rows(self.jobs, population.roster, audited.roster, self._models)
        against = precedents.described_with(shared, audited.strays)
        for warning in [
            *precedents.all_warnings(against, audited.table, audited.spec),
            *warnings,
        ]:
            self.progress.caution(warning)
        return against

    def _check_apart(self, precedents: Precedents) -> None:
        """As `Precedents` does, but with the population's hashes on the executors."""
        population, audited = self._population.survey, self._audited.survey
        rows, pieces = audited.table.sample(SAMPLE), population.pieces
        some, positions = audited.sample.subset(rows), audited.sample.positions(rows)
        if not len(sought := precedents.untold(some, audited.pieces.files, positions)):
            return
        usual = precedents.hashes_of(population.sample.subset(population.table.sample(SAMPLE)))
        both = np.r_[sought, usual]

        def count(_: object, number: int) -> tuple[Longs, Longs]:
            counts = occurrences(np.sort(precedents.hashes_of(pieces.read(number))), both)
            return np.flatnonzero(counts), counts[counts > 0]

        total = np.zeros(len(both), np.int64)
        for found, counts in self.jobs.each("encode", "Looking for copies", len(pieces), count):
            total[found] += counts
        check_copies(total[: len(sought)], total[len(sought) :])

    def _summed(self, count: Callable[[Table], Longs]) -> Longs:
        pieces = self._audited.survey.pieces
        counts = self.jobs.each(
            "read", "Comparing with the baseline", len(pieces), lambda _, n: count(pieces.read(n))
        )
        return np.asarray(np.sum(counts, axis=0))

    def _find_leads(self, has_own_rows: bool) -> dict[str, Any]:
        jobs, audited = self.jobs, self._audited.survey
        models = self._models or leads.Models.fit(jobs, audited, self.workers, self.progress)
        expect = (
            partial(models.expect_others, audited.roster, has_own_rows)
            if self._precedents
            else models.expect_own
        )
        jobs.each("model", "Predicting the decisions", len(audited.pieces), expect)
        has_columns = audited.spec.carry or audited.spec.groups
        found = leads.concentrations(jobs, audited, self.progress) if has_columns else []
        return {"models": models.qualities, "concentrations": found}

    def _search(self, has_own_rows: bool) -> Search:
        population, audited = self._population.survey, self._audited.survey
        table, measures, cuts = population.table, [], []
        uniform = table.sample(hot_spots.SAMPLE_SIZE)
        most = self._shard_rows * len(uniform) / table.rows
        with self.progress.stage("build", "Planning the shards"):
            for space in population.spaces:
                encoder = space.piece_encoder(population.sample, is_tight=not self._precedents)
                records = encoder.pack(self.workers)[uniform]
                measures.append(encoder.measure)
                cuts.append(
                    Cuts.grow(encoder.measure.layout, records, table.sampled[uniform], most)
                )
        others = audited.roster if self._precedents else None
        return Search(
            audited.spec, population.spaces, measures, cuts, population.roster, others, has_own_rows
        )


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


def _precedents(population: _Input, warnings: list[str], columns: list[str]) -> Precedents:
    """All but its rows and their index, which the shards hold."""
    found, nothing = population.survey, np.empty(0, np.int64)
    _, keys, counts = found.roster.blocks
    known = known_columns(found.spec, found.table)
    fitted = Fitted(found.spaces, [], known, found.roster.labels, nothing, None, keys, counts)
    described = cast(Against, {"rows": found.table.rows, "inputs": population.fingerprints})
    return Precedents(found.spec, fitted, _no_rows, described, list(warnings), columns)


def _no_rows(*_: object) -> Table:
    raise LookupError("A sharded population's rows are on the executors.")

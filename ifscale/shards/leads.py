"""The model behind leads, from the sample that one machine would draw; and rows that are shared."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ifscale.insights import within
from ifscale.insights.leads import LeadModel, judged, needing_a_model
from ifscale.model.inputs import Inputs
from ifscale.model.sample import (
    Picks,
    Sample,
    check_amounts,
    check_counts,
    content_hashes,
    picked_ranks,
)
from ifscale.model.size import sample_plan
from ifscale.model.verdicts import expected_from, modelled_classes, target_of
from ifscale.pipeline.precedents import known_columns
from ifscale.runtime.arrays import Array, Longs, Words
from ifscale.runtime.progress import Progress, Silence
from ifscale.runtime.workers import Workers
from ifscale.shards.parcels import Parcel, part_of, post, unpack
from ifscale.shards.pieces import Jobs, one_thread
from ifscale.shards.survey import Roster, Survey
from ifscale.similarity.known import KnownColumn
from ifscale.spark.cluster import Letters, Stage
from ifscale.spark.shared_files import SharedFiles
from ifscale.summary.types import Concentration, Model
from ifscale.table.bands import banded
from ifscale.table.decisions import with_scales
from ifscale.table.id_index import id_hashes
from ifscale.table.people import Expected
from ifscale.table.table import Table

if TYPE_CHECKING:
    from ifscale.model.folds import Fit


class Aim(NamedTuple):
    """What one fit predicts: a decision column, and which of its `modelled_classes`."""

    decision: int
    number: int


@dataclass(frozen=True)
class Contents:
    """A table's pieces as the model reads them."""

    roster: Roster
    known: Mapping[str, KnownColumn]
    names: Sequence[str]

    @classmethod
    def of(cls, survey: Survey, names: Sequence[str] = ()) -> "Contents":
        spec, names = survey.spec, names or survey.spec.modelled
        known = known_columns(spec, survey.table)
        known |= {
            n: KnownColumn.of(survey.table.columns[n], is_code=n in spec.categorical) for n in names
        }
        return cls(survey.roster, known, names)

    def inputs(self, table: Table) -> Inputs:
        spec = self.roster.pieces.spec
        return Inputs(table, self.names, spec.categorical, spec.person, self.known)

    def target(self, table: Table, aim: Aim) -> Array:
        return target_of(self.roster.outcomes(table)[aim.decision], aim.number)

    def hashed(self, table: Table, aim: Aim) -> tuple[Inputs, Words]:
        inputs = self.inputs(table)
        return inputs, content_hashes(inputs, self.target(table, aim), one_thread())


@dataclass(frozen=True)
class Models:
    contents: Contents
    fits: dict[Aim, "Fit"]
    qualities: list[Model]  # for each decision column

    @classmethod
    def fit(cls, jobs: Jobs, survey: Survey, workers: Workers, progress: Progress) -> "Models":
        spec, contents, qualities = survey.spec, Contents.of(survey), []
        fits: dict[Aim, Fit] = {}
        for decision, outcomes in enumerate(survey.roster.labels):
            aims = [Aim(decision, number) for number in modelled_classes(outcomes)]
            for aim in aims:
                with needing_a_model(spec.decisions[decision].column, outcomes, aim.number):
                    fits[aim] = _fit(jobs, contents, aim, workers, progress)
            qualities.append(judged(spec, decision, [fits[aim] for aim in aims], progress))
        return cls(contents, fits, qualities)

    def folds(self, table: Table) -> list[Any]:
        """For each of the fits, of a piece of the table that they were fitted to."""
        found = []
        for aim, fit in self.fits.items():
            inputs, hashes = self.contents.hashed(table, aim)
            found.append(fit.folds_of(inputs.people, Picks(fit.picked).find(hashes), table.rows))
        return found

    def _of(self, decision: int) -> dict[Aim, "Fit"]:
        return {aim: fit for aim, fit in self.fits.items() if aim.decision == decision}

    def expect_own(self, files: SharedFiles, number: int) -> None:
        from ifscale.model.folds import fitting

        roster, workers, expected = self.contents.roster, one_thread(), []
        table, spec = roster.pieces.read(number), roster.pieces.spec
        with fitting(workers) as each:
            for at, outcomes in enumerate(roster.outcomes(table)):
                predicted = [
                    fit.apply(*self.contents.hashed(table, aim), workers, each, Silence())[0]
                    for aim, fit in self._of(at).items()
                ]
                misses = self.fits[Aim(at, 1)].misses
                expected.append(expected_from(predicted, outcomes, misses, spec.lead_limit(at)))
        files.save(f"expected-{number}", expected)

    def expect_others(
        self, audited: Roster, has_own: bool, files: SharedFiles, number: int
    ) -> None:
        table, known = audited.pieces.read(number), self.contents.known
        spec, expected = self.contents.roster.pieces.spec, []
        own, folds = np.full(table.rows, -1), np.zeros((table.rows, len(self.fits)), np.uint8)
        if has_own:
            shared = files.load(f"own-{number}")
            own, folds = np.where(shared["own"] < 0, -1, np.arange(table.rows)), shared["folds"]
        columns, person = [known[n] for n in sorted(spec.modelled)], known.get(spec.person or "")
        folds_by_aim = dict(zip(self.fits, folds.T, strict=True))
        for at, outcomes in enumerate(audited.outcomes(table)):
            fits, misses = self._of(at), self.fits[Aim(at, 1)].misses
            parts = [fit.predictors for fit in fits.values()], [folds_by_aim[aim] for aim in fits]
            model = LeadModel(columns, person, *parts, misses, self.qualities[at])
            expected.append(model.expected(table, outcomes, spec.lead_limit(at), own, one_thread()))
        files.save(f"expected-{number}", expected)


def expected_of(files: SharedFiles, number: int) -> list[Expected]:
    return list(files.load(f"expected-{number}"))


def _fit(jobs: Jobs, contents: Contents, aim: Aim, workers: Workers, progress: Progress) -> "Fit":
    from ifscale.model.folds import fit_sample, fitting

    roster, positives = contents.roster, contents.roster.pieces.rows
    rows, amounts = positives, roster.labels[aim.decision].amounts
    if amounts:
        check_amounts(rows, amounts.low, amounts.high)
    else:
        positives = int(roster.blocks.counts[aim.decision][aim.number : aim.number + 1].sum())
        check_counts(rows, positives)
    sizes = np.array([contents.known[name].size for name in sorted(roster.pieces.spec.modelled)])
    size, folds = sample_plan(rows, len(sizes))
    ranks, weights = picked_ranks(rows, positives, size)
    picked = _hashes_at(jobs, contents, aim, ranks)
    found = _rows_with(jobs, contents, aim, picked)
    own = found["matrix"], found["row"], sizes, found.get("person")
    with progress.stage("model", "Modelling the decisions"), fitting(workers) as each:
        sample = Sample(rows, picked, weights, folds, *own, found["target"] if amounts else None)
        return fit_sample(sample, each, workers.storage)


def with_default_within(
    jobs: Jobs, survey: Survey, workers: Workers, progress: Progress
) -> tuple[Survey, list[str]]:
    spec, roster = survey.spec, survey.roster

    def draw(decision: int) -> within.Drawn:
        contents, aim = Contents.of(survey, within.compared_columns(spec)), Aim(decision, 1)
        ranks, _ = picked_ranks(roster.pieces.rows, roster.pieces.rows, within.sample_size(spec))
        found = _rows_with(jobs, contents, aim, _hashes_at(jobs, contents, aim, ranks))
        rows, places = np.unique(found["row"], return_inverse=True)
        table = roster.pieces.fetch(jobs, rows)
        return within.Drawn(table, roster.outcomes(table)[decision], places)

    labels, guesses = within.settled(spec, roster.labels, survey.spaces[0], draw, workers, progress)
    spec = with_scales(spec, labels)
    roster = replace(roster, pieces=replace(roster.pieces, spec=spec), labels=labels)
    return replace(survey, spec=spec, roster=roster), guesses


def _hashes_at(jobs: Jobs, contents: Contents, aim: Aim, ranks: Longs) -> Words:
    """The hashes at these places among all, which Spark's shuffle sorts into ranges."""
    pieces = contents.roster.pieces
    edges = np.array([2**64 * at // len(pieces) for at in range(len(pieces))], np.uint64)

    def deal(_: SharedFiles, number: int, __: object) -> Letters:
        hashes, counts = np.unique(contents.hashed(pieces.read(number), aim)[1], return_counts=True)
        below = np.r_[0, counts.cumsum()][hashes.searchsorted(edges)]
        yield from post("below", np.arange(len(edges)), {"rows": below})
        yield from post(
            "hashes", edges.searchsorted(hashes, "right") - 1, {"hash": hashes, "rows": counts}
        )

    def pick(_: SharedFiles, number: int, letters: list[Any]) -> Letters:
        if own := unpack(letters, "hashes", "hash"):
            below = unpack(letters, "below")["rows"].sum()
            stops = below + own["rows"].cumsum()
            inside = ranks[(below <= ranks) & (ranks < stops[-1])]
            yield number, own["hash"][stops.searchsorted(inside, "right")]

    stages = Stage(len(pieces), deal), Stage(len(pieces), pick)
    return np.concatenate(jobs.exchange("model", "Sampling for the model", *stages))


def _rows_with(jobs: Jobs, contents: Contents, aim: Aim, picked: Words) -> dict[str, Any]:
    """For each picked hash, a `row` that has it, with its `matrix`, `target` and any `person`."""
    pieces = contents.roster.pieces
    tasks = 1 + len(pieces) // 16

    def find(_: SharedFiles, number: int, __: object) -> Letters:
        table, picks = pieces.read(number), Picks(picked)
        (inputs, hashes), target = contents.hashed(table, aim), contents.target(table, aim)
        for chunk, span in enumerate(inputs.spans):
            rows, places = picks.find(hashes[span])
            places, first = np.unique(places, return_index=True)
            found: Parcel = {"place": places, "matrix": inputs.matrix(chunk)[rows[first]]}
            found["target"] = target[span][rows[first]]
            found["row"] = pieces.starts[number] + span.start + rows[first]
            if inputs.people is not None:
                found["person"] = inputs.people[span][rows[first]]
            yield from post("rows", places % tasks, found)

    def keep_one(_: SharedFiles, number: int, letters: list[Any]) -> Letters:
        if found := unpack(letters, "rows"):
            yield from post(
                "rows", number, part_of(found, np.unique(found["place"], return_index=True)[1])
            )

    letters = jobs.exchange(
        "model", "Fetching the sample", Stage(len(pieces), find), Stage(tasks, keep_one)
    )
    found = unpack(letters, "rows", "place")
    return part_of(found, found["place"].searchsorted(picked.searchsorted(picked)))


def find_own_rows(jobs: Jobs, population: Roster, audited: Roster, models: Models | None) -> int:
    """Counts the audited rows that the population has: by id, or else by place in a file.

    Each piece's file own-N gets their rows there, and with leads the folds that have not seen them.
    """
    theirs, ours, names = population.pieces, audited.pieces, population.pieces.spec.id
    dtypes, buckets = [theirs.schema[name] for name in names], len(theirs) + len(ours)
    some = names or [theirs.spec.decisions[0].column]

    def deal(_: SharedFiles, number: int, __: object) -> Letters:
        is_theirs = number < len(theirs)
        pieces, number = (theirs, number) if is_theirs else (ours, number - len(theirs))
        table = pieces.read(number, None if models and is_theirs else some)
        if names:
            hashes = np.concatenate(list(id_hashes(table, names, dtypes)))
        else:
            places = table.positions(np.arange(table.rows))
            places = places if is_theirs else ours.files.positions_in(theirs.files, places)
            # A row from another file gets a key that no position has, and a bucket by chance.
            hashes = np.where(places < 0, ~pieces.rows_of(number), places).view(np.uint64)
        parcel = {"hash": hashes, "row": pieces.rows_of(number)}
        if models and is_theirs:
            parcel["folds"] = np.column_stack(models.folds(table))
        yield from post(is_theirs, (hashes % np.uint64(buckets)).astype(np.int64), parcel)

    def join(_: SharedFiles, __: int, letters: list[Any]) -> Letters:
        known, asked = unpack(letters, True, "hash"), unpack(letters, False)
        if known and asked:
            at = known["hash"].searchsorted(asked["hash"]).clip(max=len(known["hash"]) - 1)
            is_found = known.pop("hash")[at] == asked["hash"]
            found, rows = part_of(known, at[is_found]), asked["row"][is_found]
            yield from post("own", ours.piece_of(rows), found | {"own": found["row"], "row": rows})

    def keep(files: SharedFiles, number: int, letters: list[Any]) -> Letters:
        size, found = len(ours.rows_of(number)), unpack(letters, "own")
        own = {
            "own": np.full(size, -1),
            "folds": np.zeros((size, len(models.fits) if models else 0), np.uint8),
        }
        for name in own.keys() & found.keys():
            own[name][found["row"] - ours.starts[number]] = found[name]
        files.save(f"own-{number}", own)
        yield number, int(np.count_nonzero(own["own"] >= 0))

    stages = Stage(buckets, deal), Stage(buckets, join), Stage(len(ours), keep)
    return int(sum(jobs.exchange("encode", "Matching ids with the population's", *stages)))


def concentrations(jobs: Jobs, survey: Survey, progress: Progress) -> list[Concentration]:
    from ifscale.insights.concentrations import Evidence, find_concentrations

    contents, roster, spec = Contents.of(survey), survey.roster, survey.spec

    def on_piece(task: Callable[[Evidence], Any], files: SharedFiles, number: int) -> Any:
        table = roster.pieces.read(number)
        people = roster.people(table, number, expected_of(files, number))
        return task(Evidence(people, contents.inputs(table), one_thread()))

    def each(task: Callable[[Evidence], Any]) -> list[Any]:
        description = "Looking for concentrations of leads"
        return jobs.each("model", description, len(roster.pieces), partial(on_piece, task))

    columns = survey.table.columns
    shown = columns | {name: banded(columns[name], edges) for name, edges in spec.bands.items()}
    return find_concentrations(spec, shown, columns, each, progress)

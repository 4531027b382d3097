"""A population that is indexed once, and that any rows can then be checked against."""

import os
from collections.abc import Mapping, Sequence, Sized
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, Unpack

import numpy as np
import polars as pl

from ifscale.api.arguments import split_input
from ifscale.driver import saved_population
from ifscale.driver.populations import Populations, index_table
from ifscale.errors import SpecError
from ifscale.insights.explain import check_similarity, explain_rows
from ifscale.metrics.scores import Scores, flagged
from ifscale.neighbours.population import Gather
from ifscale.outcomes.base import Outcome, column_types, filled, score_rows
from ifscale.phrases import counted, quoted
from ifscale.pipeline.applicants import read_applicants
from ifscale.pipeline.facilities import running
from ifscale.pipeline.other_population import OtherPopulation
from ifscale.pipeline.search import Searcher
from ifscale.results.cases import Explanation
from ifscale.results.personal import PersonalExplanation, personal_explanation
from ifscale.runtime.arrays import Array, Longs
from ifscale.runtime.progress import Progress, Silence
from ifscale.runtime.workers import Workers, workers_for
from ifscale.sources.dispatch import open_source
from ifscale.spec import values
from ifscale.spec.keys import AuditSettings
from ifscale.spec.load import SpecSource, load_settings, without_population, written_keys
from ifscale.spec.model import Reading, Resources, Spec
from ifscale.spec.naming import in_keywords, with_keywords
from ifscale.spec.resolve import as_keys
from ifscale.spec.saved import MANIFEST
from ifscale.summary.cases import ExplainedCase
from ifscale.table.ids import id_parts


class Population:
    """Decided rows with their index, to `check` others against or to give `audit` as `against`.

    It never changes, so several threads may use it at once.

        ifscale.Population.build("2025.parquet", decision="approved", id="loan_id").save("2025")
        ifscale.Population.load("2025").check({"income": 52000, "credit_score": 640})
    """

    def __init__(self, populations: Populations) -> None:
        """Use `build` or `load`."""
        self._populations = populations

    @classmethod
    @in_keywords
    def build(
        cls,
        data: object = None,
        *,
        spec: SpecSource | None = None,
        **settings: Unpack[AuditSettings],
    ) -> Self:
        """Index a table. The arguments are those of `audit`, and the keyword `out` saves it."""
        frame, overrides = split_input(data, settings)
        keys = written_keys(spec, overrides) | {"out": settings.get("out")}
        return cls(run_indexing(frame, keys, Progress()))

    @classmethod
    @in_keywords
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Open a folder that `save` or `ifscale index` wrote."""
        folder, progress = Path(values.path("path", path)), Progress()
        with running(Resources(), progress) as facilities:
            folder = folder.parent if folder.name == MANIFEST else folder
            return cls(saved_population.Saved(folder).load(facilities.workers, progress))

    @in_keywords
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it to a folder that is new, empty or holds an earlier population."""
        with saved_population.claimed(values.path("path", path)) as staging, Workers() as workers:
            saved_population.save(self._populations, staging, workers)

    @property
    def rows(self) -> int:
        return self._populations.rows

    @property
    def warnings(self) -> list[str]:
        """What an audit would say about its columns."""
        return with_keywords(self._populations.parts[-1].warnings)

    @in_keywords
    def check(self, rows: object) -> pl.DataFrame:
        """A record for each row, decision column, similarity and k.

        `rows` is a mapping, a list of them or a frame. What needs the row's decision is null
        where that is not given.
        """
        spec = self._populations.spec
        if isinstance(rows, Sized) and not len(rows) and not isinstance(rows, Mapping | str):
            return self.check(dict.fromkeys([*spec.features, *spec.alike])).clear()
        return pl.concat(_check(rows, part) for part in self._populations.parts)

    @in_keywords
    def explain(self, rows: object, *, similarity: str | None = None) -> Explanation:
        """Show rows, given as for `check`, beside their neighbours."""
        parts = self._populations.parts
        cases = (case for part in parts for case in _explain(rows, part, similarity))
        return Explanation(sorted(cases, key=lambda case: case["row"]))

    def _explain_to_member(self, wanted: str, similarity: str | None) -> PersonalExplanation:
        spec = self._populations.spec
        chosen = spec.similarities[0].name if similarity is None else similarity
        return personal_explanation(self._explain_members([wanted], chosen).cases, as_keys(spec))

    def _explain_members(self, ids: Sequence[str], similarity: str | None = None) -> Explanation:
        parts, names = self._populations.parts, self._populations.spec.id
        if not names:
            raise SpecError("This population was saved without --id, so its rows have no names.")
        written = zip(*(id_parts(wanted, names) for wanted in ids), strict=True)
        sought = [pl.Series(list(map(str, values))) for values in written]
        found = [part.fitted.ids.find(sought) for part in parts if part.fitted.ids]
        if absent := [wanted for wanted, *rows in zip(ids, *found, strict=True) if max(rows) < 0]:
            raise SpecError(f"No row of the population has the id {quoted(absent)}.")
        by_part = (
            _explain_own(rows[rows >= 0], part, similarity)
            for rows, part in zip(found, parts, strict=True)
        )
        return Explanation([case for cases in by_part for case in cases])

    def __repr__(self) -> str:
        return f"ifscale population of {counted(self.rows, 'row')}"


def _check(rows: object, population: OtherPopulation) -> pl.DataFrame:
    session, undecided = read_applicants(rows, population)
    spec, people, table = session.spec, session.people, session.table
    population.check_decisions(table, spec)
    everyone = np.arange(table.rows)
    with workers_for(table.rows) as workers:
        searcher = Searcher(workers, Silence())
        found = [
            searcher.search(own.population, own.queries, Gather(spec.k)).of_rows()
            for own in population.indexed(session, searcher)
        ]
    frames, ids = [], people.ids.at(everyone)
    for column, decision in enumerate(spec.decisions):
        expected, is_lead = np.full(table.rows, np.nan), np.zeros(table.rows, bool)
        if people.expected:
            is_lead = people.expected[column].leads(spec.lead_limit(column))
            expected = np.where(undecided[column], np.nan, people.expected[column].chances)
        for size, k in enumerate(spec.k):
            for similarity, counts in zip(spec.similarities, found, strict=True):
                scores = score_rows(
                    counts, size, k, everyone, people, column, spec.delta, detailed=True
                )
                own = np.where(undecided[column], np.nan, scores.consistency)
                record = {
                    "row": everyone,
                    "id": ids,
                    "decision_column": [decision.column] * table.rows,
                    "similarity": [similarity.name] * table.rows,
                    "k": np.full(table.rows, k, np.int32),
                    "neighbours": scores.neighbours,
                    **_of_neighbours(spec, people.outcomes[column], scores, undecided[column]),
                    "kth_distance": scores.radius,
                    "consistency": own,
                    "flagged": _unless_nan(flagged(own, spec.delta), own),
                    "expected": expected,
                    "lead": _unless_nan(is_lead, expected),
                }
                frames.append(pl.DataFrame(record, nan_to_null=True))
    return pl.concat(frames)


def _explain(
    rows: object, population: OtherPopulation, similarity: str | None
) -> list[ExplainedCase]:
    check_similarity(similarity, [own.name for own in population.spec.similarities])
    session, undecided = read_applicants(rows, population)
    with workers_for(session.table.rows) as workers:
        return explain_rows(session, range(session.table.rows), workers, undecided, similarity)


def _explain_own(
    found: Longs, population: OtherPopulation, similarity: str | None
) -> list[ExplainedCase]:
    if not len(found):
        return []
    rows, places = np.unique(found, return_inverse=True)
    table, (_, positions, _) = population.rows_at(None, rows, population.spec.columns)
    everyone = np.arange(len(rows))
    frame = pl.DataFrame({name: own.values_at(everyone) for name, own in table.columns.items()})
    as_stored = replace(
        population,
        spec=replace(population.spec, reading=Reading()),
        fitted=replace(population.fitted, notations={}),
    )
    cases = _explain(frame[places], as_stored, similarity)
    for case in cases:
        case["row"] = int(positions[places[case["row"]]])
    return cases


def _of_neighbours(
    spec: Spec, outcomes: Outcome, scores: Scores, undecided: Array
) -> dict[str, Any]:
    """The columns of every type of decision in the population, which are null for the others."""
    columns = outcomes.neighbour_columns(np.arange(len(undecided)), scores)
    if "excess" in columns:
        columns["excess"] = np.where(undecided, np.nan, columns["excess"])
    return filled(columns, column_types(spec, of_neighbours=True), len(undecided))


def _unless_nan(truths: Any, numbers: Any) -> pl.Series:
    return pl.Series(np.where(np.isnan(numbers), np.nan, truths), nan_to_null=True).cast(pl.Boolean)


def run_indexing(frame: object, keys: Mapping[str, Any], progress: Progress) -> Populations:
    """One spec can serve `index` and `audit`, so what only an audit can do is passed over."""
    spec, resources = load_settings(without_population(keys), {})
    with ExitStack() as stack:
        workers = stack.enter_context(running(resources, progress)).workers
        source = stack.enter_context(closing(open_source(frame, spec)))
        out = resources.out and stack.enter_context(
            saved_population.claimed(resources.out, source.paths)
        )
        populations = index_table(source, spec, workers, progress)
        if out:
            with progress.stage("save", "Saving the population"):
                saved_population.save(populations, out, workers)
    return populations

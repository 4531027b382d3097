"""A population that is indexed once, and that any rows can then be checked against."""

import os
from collections.abc import Mapping, Sequence, Sized
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, Unpack

import numpy as np
import polars as pl

from ifscale.api import saved_population
from ifscale.api.against import build_precedents, load_precedents
from ifscale.api.arguments import split_input
from ifscale.errors import SpecError
from ifscale.insights.explain import explain_rows
from ifscale.metrics.scores import Scores, flagged, score_rows, usual_outcomes
from ifscale.neighbours.population import Gather
from ifscale.phrases import counted, quoted
from ifscale.pipeline.applicants import read_applicants
from ifscale.pipeline.facilities import running
from ifscale.pipeline.precedents import Precedents
from ifscale.pipeline.search import Searcher
from ifscale.results.cases import Explanation
from ifscale.runtime.arrays import Array
from ifscale.runtime.progress import Progress, Silence
from ifscale.runtime.workers import Workers, workers_for
from ifscale.sources.dispatch import open_source
from ifscale.spec import values
from ifscale.spec.keys import AuditSettings
from ifscale.spec.load import SpecSource, load_settings, without_population, written_keys
from ifscale.spec.model import Reading, Resources, Spec
from ifscale.spec.naming import in_keywords, with_keywords
from ifscale.spec.saved import MANIFEST
from ifscale.table.id_index import IdIndex
from ifscale.table.ids import id_parts
from ifscale.table.outcomes import Outcomes


class Population:
    """Decided rows with their index, to `check` others against or to give `audit` as `against`.

    It never changes, so several threads may use it at once.

        ifscale.Population.build("2025.parquet", decision="approved", id="loan_id").save("2025")
        ifscale.Population.load("2025").check({"income": 52000, "credit_score": 640})
    """

    def __init__(self, precedents: Precedents) -> None:
        """Use `build` or `load`."""
        self._precedents = precedents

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
            return cls(load_precedents(folder, facilities.workers, progress))

    @in_keywords
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it to a folder that is new, empty or holds an earlier population."""
        with saved_population.claimed(values.path("path", path)) as staging, Workers() as workers:
            saved_population.save(self._precedents, staging, workers)

    @property
    def rows(self) -> int:
        return self._precedents.described["rows"]

    @property
    def warnings(self) -> list[str]:
        """What an audit would say about its columns."""
        return with_keywords(self._precedents.warnings)

    @in_keywords
    def check(self, rows: object) -> pl.DataFrame:
        """A record for each row, decision column, similarity and k.

        `rows` is a mapping, a list of them or a frame. What needs the row's decision is null
        where that is not given.
        """
        precedents = self._precedents
        if isinstance(rows, Sized) and not len(rows) and not isinstance(rows, Mapping | str):
            unknown = dict.fromkeys([*precedents.spec.features, *precedents.spec.alike])
            return self.check(unknown).clear()
        (spec, people, table, *_), undecided = read_applicants(rows, precedents)
        precedents.check_decisions(table, spec)
        everyone, own_rows = np.arange(table.rows), precedents.own_rows(table)
        found, gather = [], Gather(spec.k)
        with workers_for(table.rows) as workers:
            for slot, population in enumerate(precedents.fitted.populations):
                queries = precedents.queries(slot, table, own_rows, workers)
                searcher = Searcher(workers, Silence())
                found.append(
                    searcher.search(population.counting(spec.ties), queries, gather).of_rows()
                )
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

    @in_keywords
    def explain(self, rows: object) -> Explanation:
        """Show rows, given as for `check`, beside their neighbours."""
        prepared, undecided = read_applicants(rows, self._precedents)
        with workers_for(prepared.table.rows) as workers:
            everyone = range(prepared.table.rows)
            return Explanation(explain_rows(prepared, everyone, workers, undecided=undecided))

    def _explain_members(self, ids: Sequence[str]) -> Explanation:
        precedents, spec = self._precedents, self._precedents.spec
        index: IdIndex | None = precedents.fitted.ids
        if index is None:
            raise SpecError("This population was saved without --id, so its rows have no names.")
        parts = zip(*(id_parts(one, spec.id) for one in ids), strict=True)
        found = index.find([pl.Series(list(map(str, part))) for part in parts])
        if absent := [one for one, row in zip(ids, found, strict=True) if row < 0]:
            raise SpecError(f"No row of the population has the id {quoted(absent)}.")
        rows, places = np.unique(found, return_inverse=True)
        table, (_, positions, _) = precedents.rows_at(rows, spec.columns)
        frame = pl.DataFrame(
            {n: one.values_at(np.arange(len(rows))) for n, one in table.columns.items()}
        )
        as_stored = replace(
            precedents,
            spec=replace(spec, reading=Reading()),
            fitted=replace(precedents.fitted, notations={}),
        )
        explanation = Population(as_stored).explain(frame[places])
        for case in explanation.cases:
            case["row"] = int(positions[places[case["row"]]])
        return explanation

    def __repr__(self) -> str:
        return f"ifscale population of {counted(self.rows, 'row')}"


def _of_neighbours(
    spec: Spec, outcomes: Outcomes, scores: Scores, undecided: Array
) -> dict[str, Any]:
    """The columns of every type of decision in the population, which are null for the others."""
    labels, figures = usual_outcomes(scores, outcomes, np.arange(len(undecided)))
    nothing = np.full(len(undecided), np.nan)
    columns: dict[str, Any] = {"neighbour_rate": nothing if outcomes.amounts else figures}
    if "classes" in spec.decision_types:
        columns["neighbour_class"] = pl.Series(labels, dtype=pl.String)
    if "amount" in spec.decision_types:
        excess = np.where(undecided, np.nan, scores.detail[:, 0]) if outcomes.amounts else nothing
        columns |= {"neighbour_mean": figures if outcomes.amounts else nothing, "excess": excess}
    return columns


def _unless_nan(truths: Any, numbers: Any) -> pl.Series:
    return pl.Series(np.where(np.isnan(numbers), np.nan, truths), nan_to_null=True).cast(pl.Boolean)


def run_indexing(frame: object, keys: Mapping[str, Any], progress: Progress) -> Precedents:
    """One spec can serve `index` and `audit`, so what only an audit can do is passed over."""
    spec, resources = load_settings(without_population(keys), {})
    with ExitStack() as stack:
        workers = stack.enter_context(running(resources, progress)).workers
        source = stack.enter_context(closing(open_source(frame, spec)))
        out = resources.out and stack.enter_context(
            saved_population.claimed(resources.out, source.paths)
        )
        precedents = build_precedents(source, spec, workers, progress)
        if out:
            with progress.stage("save", "Saving the population"):
                saved_population.save(precedents, out, workers)
    return precedents

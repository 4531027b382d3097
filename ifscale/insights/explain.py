"""Shows rows beside their neighbours."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, cast

import numpy as np
import polars as pl

from ifscale.metrics.scores import flagged, score_rows, usual_outcomes
from ifscale.neighbours.build import build_index
from ifscale.neighbours.distances import measure_candidates
from ifscale.neighbours.population import Population, Queries
from ifscale.neighbours.shells import CLOSER, TIED
from ifscale.neighbours.tree import Index
from ifscale.pipeline.neighbour_lists import Lists, list_neighbours
from ifscale.pipeline.prepare import Prepared
from ifscale.render.sentences import case_sentence
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array, Longs
from ifscale.runtime.workers import Workers
from ifscale.similarity.space import Encoder
from ifscale.spec.model import Similarity
from ifscale.summary.cases import ExplainedCase
from ifscale.table.columns import Column
from ifscale.table.ids import Names
from ifscale.table.literals import as_text
from ifscale.table.outcomes import Outcomes, first_summand
from ifscale.table.table import Table
from ifscale.table.vectors import VectorColumn

Record = dict[str, Any]


def explain_rows(
    prepared: Prepared,
    rows: Sequence[int],
    workers: Workers,
    kept: Mapping[int, Index] = {},
    undecided: Array | None = None,
) -> list[ExplainedCase]:
    """A case for each row, similarity, k and decision column. `kept` has indexes by similarity.

    `undecided` marks, by decision column and row, those whose decision is not known.
    """
    by_row: dict[int, list[ExplainedCase]] = {row: [] for row in rows}
    ascending = np.array(sorted(by_row), np.int64)
    for slot, space in enumerate(prepared.spaces if rows else ()):
        encoder, population, queries = _search(prepared, slot, ascending, workers, kept.get(slot))
        explainer = Explainer(prepared, space.similarity, encoder, population, undecided)
        for k in prepared.spec.k:
            for span in tuning.spans(len(ascending), max(1, tuning.CHUNK_ROWS // k)):
                some = ascending[span.start : span.stop]
                lists = list_neighbours(population, queries.of_rows(np.array(span)), some, k)
                for row, case in explainer.cases(some, k, lists):
                    by_row[row].append(case)
    return [case for cases in by_row.values() for case in cases]


def _search(
    prepared: Prepared, slot: int, rows: Longs, workers: Workers, index: Index | None
) -> tuple[Encoder, Population, Queries]:
    spec, people, table, spaces, precedents = prepared
    if precedents:
        some = replace(table.subset(rows), places=table.positions(rows), files=table.files)
        queries = precedents.queries(slot, some, precedents.own_rows(some), workers)
        population = precedents.fitted.populations[slot].under(spec.ties)
        return spaces[slot].encoder(some), population, queries
    encoder, zeros = spaces[slot].tight_encoder(table), workers.storage.zeros
    index = index or build_index(encoder.measure, encoder.pack(workers), workers)
    population = Population.of(encoder.measure, index, people.summands, spec.ties, zeros=zeros)
    return encoder, population.listing(zeros), population.members(rows)


class _Described(NamedTuple):
    """Some rows in words."""

    names: list[Record]
    texts: dict[str, list[str | None]]

    @classmethod
    def of(cls, table: Table, named: Names, names: Sequence[str]) -> Self:
        ids, positions, sources = named
        everyone = np.arange(len(ids))

        def worded(column: Column | None) -> list[str | None]:
            if isinstance(column, VectorColumn):
                return column.texts()
            return as_text(column.values_at(everyone)).to_list() if column else [None] * len(ids)

        texts = {name: worded(table.columns.get(name)) for name in names}
        ids = ids if ids.dtype.is_integer() else as_text(ids)
        return cls(pl.DataFrame({"id": ids, "row": positions, **sources}).to_dicts(), texts)

    def values(self, names: Sequence[str], at: int) -> list[Record]:
        return [{"column": name, "value": self.texts[name][at]} for name in names]


@dataclass(frozen=True)
class Explainer:
    prepared: Prepared
    similarity: Similarity
    encoder: Encoder
    population: Population
    undecided: Array | None

    def cases(self, rows: Longs, k: int, lists: Lists) -> Iterator[tuple[int, ExplainedCase]]:
        spec, people, *_ = self.prepared
        shown = list(dict.fromkeys([*self.similarity.features, *spec.shown_limits]))
        groups = spec.group_columns
        ours = _Described.of(*self._own_rows(rows), [*shown, *groups])
        for column, decision in enumerate(spec.decisions):
            scores = score_rows(lists.found, 0, k, rows, people, column, spec.delta, detailed=True)
            outcomes, nothing = people.outcomes[column], np.full(len(rows), None)
            figures = {
                "consistency": scores.consistency,
                "consistency_min": nothing if outcomes.amounts else scores.lowest,
                "consistency_max": nothing if outcomes.amounts else scores.highest,
                "flagged": flagged(scores.consistency, spec.delta),
                "excess": scores.detail[:, 0] if outcomes.amounts else nothing,
            }
            by_class = self._tied_by_class(lists, rows, scores.tied, column)
            own = None if outcomes.amounts else outcomes.values[rows].astype(np.intp)
            ties = {
                "rows": scores.tied,
                "positive": by_class[:, 1] if outcomes.kind == "binary" else nothing,
                "alike": nothing if own is None else by_class[np.arange(len(rows)), own],
                "places": lists.places,
                "shown": lists.shown,
            }
            usual = list(zip(*usual_outcomes(scores, outcomes, rows), strict=True))
            beside = self._neighbours(lists, scores.tied, column)
            for at, (row, neighbours) in enumerate(zip(rows.tolist(), beside, strict=True)):
                count = int(scores.neighbours[at])
                is_decided = self.undecided is None or not self.undecided[column, row]
                is_scored = count and is_decided
                fields = {
                    **ours.names[at],
                    "decision_column": decision.column,
                    "similarity": self.similarity.name,
                    "k": k,
                    **_decided(outcomes, row if is_decided else None),
                    **{name: one.item(at) if is_scored else None for name, one in figures.items()},
                    "kth_distance": scores.radius[at].item() if count else None,
                    **self._lead(row, column, is_decided),
                    "person": ours.values(shown, at),
                    "groups": ours.values(groups, at),
                    "neighbours": neighbours,
                    "tie": {name: one.item(at) for name, one in ties.items()},
                }
                case = cast(ExplainedCase, fields)
                case["sentence"] = case_sentence(case, decision, count, usual[at])
                yield row, case

    def _tied_by_class(self, lists: Lists, rows: Longs, tied: Array, column: int) -> Array:
        people, counts = self.prepared.people, lists.found.counts[:, 0]
        first = first_summand(people.outcomes, column)
        own = slice(first, first + people.outcomes[column].width)
        is_itself_tied = (counts[:, CLOSER, :1] == 0) & lists.found.includes_query
        later = (counts[:, TIED, 1:][:, own] - is_itself_tied * people.summands[rows, own]).clip(0)
        return np.column_stack([tied - later.sum(axis=1), later])

    def _own_rows(self, rows: Longs) -> tuple[Table, Names]:
        return self.prepared.table.subset(rows), self.prepared.people.ids.names(rows)

    def _lead(self, row: int, column: int, is_decided: bool) -> Record:
        spec, people, *_ = self.prepared
        if not (people.expected and is_decided):
            return {"expected": None, "lead": None}
        expected = people.expected[column].take(np.array([row]))
        return {
            "expected": None if np.isnan(expected.chances[0]) else expected.chances.item(),
            "lead": expected.leads(spec.lead_limit(column)).item(),
        }

    def _neighbours(self, lists: Lists, tied: Array, column: int) -> list[list[Record]]:
        """For each query, with the features in which each differs from it."""
        spec, people, _, _, precedents = self.prepared
        is_listed, groups = lists.rows >= 0, spec.group_columns
        query, place = np.nonzero(is_listed)
        rows, which = np.unique(lists.rows[is_listed].astype(np.int64), return_inverse=True)
        parts = self.encoder.parts(lists.records, *lists.pairs)
        features = [name for name in self.similarity.features if name in parts]
        names = [*features, *groups]
        taken = precedents.rows_at(rows, names) if precedents else self._own_rows(rows)
        theirs = _Described.of(*taken, names)
        outcomes = (precedents.fitted if precedents else people).outcomes[column]
        sharing = lists.places if spec.ties == "first" else tied
        weights = np.where(place < lists.closer[query], 1, lists.places[query] / sharing[query])
        layout = self.population.measure.layout
        distances = measure_candidates(layout, lists.records, *lists.pairs)[is_listed]
        terms = np.column_stack([parts[name][is_listed] for name in features])
        decided = [_decided(outcomes, row) for row in rows.tolist()]
        texts = [theirs.texts[name] for name in features]
        found: list[list[Record]] = [[] for _ in lists.rows]
        numbers = (query, which, distances, weights, terms)
        for owner, at, distance, weight, own_terms in zip(
            *(one.tolist() for one in numbers), strict=True
        ):
            found[owner].append(
                {
                    **theirs.names[at],
                    "distance": distance,
                    "weight": weight,
                    **decided[at],
                    "groups": theirs.values(groups, at),
                    "differences": [
                        {"column": name, "value": text[at], "distance": term}
                        for name, text, term in zip(features, texts, own_terms, strict=True)
                        if term
                    ],
                }
            )
        return found


def _decided(outcomes: Outcomes, row: int | None) -> Record:
    if row is None:
        return {"positive": None, "decision": None}
    positive = bool(outcomes.values[row]) if outcomes.kind == "binary" else None
    return {"positive": positive, "decision": outcomes.label_at(row)}

"""Shows rows beside their neighbours."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, cast

import numpy as np
import polars as pl

from ifscale.errors import SpecError
from ifscale.metrics.scores import flagged
from ifscale.neighbours.distances import measure_candidates
from ifscale.neighbours.population import Population
from ifscale.neighbours.shells import CLOSER, TIED
from ifscale.outcomes.base import first_summand, score_rows
from ifscale.phrases import suggestion
from ifscale.pipeline.neighbour_lists import Lists, list_neighbours
from ifscale.pipeline.session import Session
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
from ifscale.table.table import Table
from ifscale.table.vectors import VectorColumn

Record = dict[str, Any]


def check_similarity(chosen: str | None, names: Collection[str]) -> None:
    if chosen is not None and chosen not in list(names):
        raise SpecError(f"There is no similarity {chosen!r}. {suggestion(str(chosen), names)}")


def explain_ids(
    sessions: Sequence[Session],
    ids: Sequence[object],
    positions: Sequence[int],
    workers: Workers,
    similarity: str | None = None,
) -> list[ExplainedCase]:
    """The rows with these ids and then those at these positions, in each cohort that has them."""
    found = [session.people.ids.find(ids, strict=False) for session in sessions]
    if absent := [wanted for wanted, *rows in zip(ids, *found, strict=True) if max(rows) < 0]:
        sessions[0].people.ids.find(absent)
    by_place: list[list[ExplainedCase]] = [[] for _ in range(len(ids) + len(positions))]
    for session, rows in zip(sessions, found, strict=True):
        rows += session.table.rows_at(np.array(positions, np.int64)).tolist()
        places = {row: place for place, row in reversed(list(enumerate(rows))) if row >= 0}
        at = session.table.positions(np.array(list(places), np.int64)).tolist()
        place_of = dict(zip(at, places.values(), strict=True))
        for case in explain_rows(session, list(places), workers, similarity=similarity):
            by_place[place_of[case["row"]]].append(case)
    return [case for cases in by_place for case in cases]


def explain_rows(
    session: Session,
    rows: Sequence[int],
    workers: Workers,
    undecided: Array | None = None,
    similarity: str | None = None,
) -> list[ExplainedCase]:
    """A case for each row, similarity, k and decision column, or only under one `similarity`.

    `undecided` marks, by decision column and row, those whose decision is not known.
    """
    by_row: dict[int, list[ExplainedCase]] = {row: [] for row in rows}
    ascending = np.array(sorted(by_row), np.int64)
    for slot, space in enumerate(session.spaces if rows else ()):
        if similarity not in (None, space.similarity.name):
            continue
        encoder, population, queries = session.reference.listing(session, slot, ascending, workers)
        explainer = Explainer(session, space.similarity, encoder, population, undecided)
        for k in session.spec.k:
            for span in tuning.spans(len(ascending), max(1, tuning.CHUNK_ROWS // k)):
                some = ascending[span.start : span.stop]
                lists = list_neighbours(population, queries.of_rows(np.array(span)), some, k)
                for row, case in explainer.cases(some, k, lists):
                    by_row[row].append(case)
    return [case for cases in by_row.values() for case in cases]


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
    session: Session
    similarity: Similarity
    encoder: Encoder
    population: Population
    undecided: Array | None

    def cases(self, rows: Longs, k: int, lists: Lists) -> Iterator[tuple[int, ExplainedCase]]:
        spec, people = self.session.spec, self.session.people
        shown = list(dict.fromkeys([*self.similarity.features, *spec.shown_limits]))
        groups = spec.group_columns
        ours = _Described.of(
            self.session.table.subset(rows), people.ids.names(rows), [*shown, *groups]
        )
        persons = self._people_among(lists)
        for column, decision in enumerate(spec.decisions):
            scores = score_rows(lists.found, 0, k, rows, people, column, spec.delta, detailed=True)
            outcomes, nothing = people.outcomes[column], np.full(len(rows), None)
            has_bounds = outcomes.has("consistency_bounds")
            got = outcomes.neighbour_columns(rows, scores)
            figures = {
                "consistency": scores.consistency,
                "consistency_min": scores.lowest if has_bounds else nothing,
                "consistency_max": scores.highest if has_bounds else nothing,
                "flagged": flagged(scores.consistency, spec.delta),
                "excess": got.get("excess", nothing),
            }
            ties = {"rows": scores.tied, "positive": nothing, "alike": nothing}
            ties |= outcomes.ties(rows, scores.tied, self._tied_sums(lists, rows, column))
            ties |= {"places": lists.places, "shown": lists.shown}
            figure = got.get("neighbour_mean", got.get("neighbour_rate", nothing))
            usual = list(zip(got.get("neighbour_class", nothing), figure, strict=True))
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
                    **(
                        outcomes.decided(row)
                        if is_decided
                        else {"positive": None, "decision": None}
                    ),
                    **{
                        name: figure.item(at) if is_scored else None
                        for name, figure in figures.items()
                    },
                    "kth_distance": scores.radius[at].item() if count else None,
                    **self._lead(row, column, is_decided),
                    "person": ours.values(shown, at),
                    "groups": ours.values(groups, at),
                    "neighbours": neighbours,
                    **({"neighbour_people": persons[at]} if persons else {}),
                    "tie": {name: tie.item(at) for name, tie in ties.items()},
                }
                case = cast(ExplainedCase, fields)
                case["sentence"] = case_sentence(case, decision, count, usual[at])
                yield row, case

    def _people_among(self, lists: Lists) -> list[int]:
        """For each query, if there is a person key. A row without one is a person of its own."""
        if (key := self.session.spec.person) is None:
            return []
        rows = np.unique(lists.rows[lists.rows >= 0]).astype(np.int64)
        theirs = _Described.of(*self.session.reference.rows_at(self.session, rows, [key]), [key])
        persons = dict(zip(rows.tolist(), theirs.texts[key], strict=True))
        return [
            len({persons[row] or row for row in own if row >= 0}) for own in lists.rows.tolist()
        ]

    def _tied_sums(self, lists: Lists, rows: Longs, column: int) -> Array:
        people, counts = self.session.people, lists.found.counts[:, 0]
        first = first_summand(people.outcomes, column)
        own = slice(first, first + people.outcomes[column].width)
        is_itself_tied = (counts[:, CLOSER, :1] == 0) & lists.found.includes_query
        sums = (counts[:, TIED, 1:][:, own] - is_itself_tied * people.summands[rows, own]).clip(0)
        return np.asarray(sums)

    def _lead(self, row: int, column: int, is_decided: bool) -> Record:
        spec, people = self.session.spec, self.session.people
        if not (people.expected and is_decided):
            return {"expected": None, "lead": None}
        expected = people.expected[column].take(np.array([row]))
        return {
            "expected": None if np.isnan(expected.chances[0]) else expected.chances.item(),
            "lead": expected.leads(spec.lead_limit(column)).item(),
        }

    def _neighbours(self, lists: Lists, tied: Array, column: int) -> list[list[Record]]:
        """For each query, with the features in which each differs from it."""
        spec, reference = self.session.spec, self.session.reference
        is_listed, groups = lists.rows >= 0, spec.group_columns
        query, place = np.nonzero(is_listed)
        rows, which = np.unique(lists.rows[is_listed].astype(np.int64), return_inverse=True)
        parts = self.encoder.parts(lists.records, *lists.pairs)
        features = [name for name in self.similarity.features if name in parts]
        names = [*features, *groups]
        theirs = _Described.of(*reference.rows_at(self.session, rows, names), names)
        outcomes = reference.decided(self.session).outcomes[column]
        sharing = lists.places if spec.ties == "first" else tied
        weights = np.where(place < lists.closer[query], 1, lists.places[query] / sharing[query])
        layout = self.population.measure.layout
        distances = measure_candidates(layout, lists.records, *lists.pairs)[is_listed]
        terms = np.column_stack([parts[name][is_listed] for name in features])
        decided = [outcomes.decided(row) for row in rows.tolist()]
        texts = [theirs.texts[name] for name in features]
        found: list[list[Record]] = [[] for _ in lists.rows]
        numbers = (query, which, distances, weights, terms)
        for owner, at, distance, weight, own_terms in zip(
            *(number.tolist() for number in numbers), strict=True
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

"""Shows a row beside its neighbours. One pass over the table does it, with or without an index."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ifscale.metrics.scores import SAME_SCORE
from ifscale.neighbours.distances import measure_candidates
from ifscale.neighbours.records import TIE
from ifscale.neighbours.tree import Index
from ifscale.pipeline.prepare import Prepared
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array, Doubles, Ints, Longs, Words, frozen
from ifscale.runtime.workers import Workers
from ifscale.similarity.space import Encoder
from ifscale.spec.values import Scalar
from ifscale.summary.sentences import case_sentence
from ifscale.table import literals

_MOST_TIED_SHOWN = 10

Record = dict[str, Any]


def find_rows(prepared: Prepared, ids: Sequence[Scalar]) -> list[int]:
    return list(map(prepared.ids.find, ids))


def explain_rows(
    prepared: Prepared, rows: Sequence[int], workers: Workers, kept: Mapping[int, Index] = {}
) -> list[Record]:
    """A case for each row, decision column, similarity and k. `kept` has indexes by similarity."""
    by_row: dict[int, list[Record]] = {row: [] for row in rows}
    for slot, encoder in enumerate(prepared.encoders):
        if index := kept.get(slot):
            explainer = _Explainer(prepared, encoder, index.tree.records, index.point_of_row)
        else:
            explainer = _Explainer(prepared, encoder, encoder.pack(prepared.table, workers))
        for row, found in zip(by_row, workers.map(explainer.cases, by_row), strict=True):
            by_row[row] += found
    return [case for found in by_row.values() for case in found]


@dataclass(frozen=True)
class _Explainer:
    prepared: Prepared
    encoder: Encoder
    records: Words
    record_of_row: Ints | None = None  # if the records are an index's

    def cases(self, row: int) -> list[Record]:
        others, distances = self._nearest(row)
        return [
            case for k in self.prepared.spec.k for case in self._at_k(row, others, distances, k)
        ]

    def _measure(self, layout: Array, row: int, others: Array) -> Doubles:
        points, candidates = np.array([row], np.int32), others.astype(np.int32)[None]
        if self.record_of_row is not None:
            points, candidates = self.record_of_row[points], self.record_of_row[candidates]
        distances: Doubles = measure_candidates(frozen(layout), self.records, points, candidates)[0]
        return distances

    def _nearest(self, row: int) -> tuple[Longs, Doubles]:
        """The rows up to the last tie at the largest k, ascending, and their distances."""
        k, limit = self.prepared.spec.k[-1], self.encoder.measure.reach
        kept, nearest = [], np.empty(0)
        for span in tuning.spans(self.prepared.table.rows, tuning.CHUNK_ROWS):
            others = np.arange(span.start, span.stop)
            distances = self._measure(self.encoder.measure.layout, row, others)
            near = (distances <= limit) & (others != row)
            nearest = np.append(nearest, distances[near])
            if len(nearest) >= k:
                nearest = np.partition(nearest, k - 1)[:k]
                limit = min(limit, nearest.max() + 2 * TIE * max(1, nearest.max()))
                near &= distances <= limit
            kept.append((others[near], distances[near]))
        return np.concatenate([one for one, _ in kept]), np.concatenate([one for _, one in kept])

    def _at_k(self, row: int, others: Longs, distances: Doubles, k: int) -> Iterator[Record]:
        prepared, spec, count = self.prepared, self.prepared.spec, min(k, len(others))
        radius = float(np.partition(distances, count - 1)[count - 1]) if count else 0.0
        closer = np.flatnonzero(distances - radius < -TIE * max(1, radius))
        tied = np.flatnonzero(np.abs(distances - radius) <= TIE * max(1, radius))
        places = count - len(closer)
        sharing = tied[:places] if spec.ties == "first" else tied
        share = places / len(sharing) if count else 0.0
        shown = sharing[: max(places, _MOST_TIED_SHOWN)]
        shown = np.append(closer[np.argsort(distances[closer], kind="stable")], shown)
        person, *neighbours = self._describe(row, others[shown])
        for decision, outcomes in zip(spec.decisions, prepared.outcomes, strict=True):
            positive = outcomes.positive
            agree, alike, sharing_alike = (
                int(np.count_nonzero(positive[others[some]] == positive[row]))
                for some in (closer, tied, sharing)
            )
            consistency = (agree + share * sharing_alike) / count if count else None
            words = {True: outcomes.positive_label, False: outcomes.negative_label}
            case = {
                "id": person["id"],
                "row": person["row"],
                "decision_column": decision.column,
                "similarity": self.encoder.similarity.name,
                "k": k,
                "positive": bool(positive[row]),
                "decision": words[bool(positive[row])],
                "consistency": consistency,
                "consistency_min": (agree + max(0, places - len(tied) + alike)) / count
                if count
                else None,
                "consistency_max": (agree + min(places, alike)) / count if count else None,
                "flagged": None if consistency is None else consistency < spec.delta - SAME_SCORE,
                "kth_distance": radius if count else None,
                "person": person["values"],
                "groups": person["groups"],
                "neighbours": [
                    {
                        "id": neighbour["id"],
                        "row": neighbour["row"],
                        "distance": float(distances[at]),
                        "weight": 1.0 if place < len(closer) else share,
                        "positive": bool(positive[others[at]]),
                        "decision": words[bool(positive[others[at]])],
                        "groups": neighbour["groups"],
                        "differences": neighbour["differences"],
                    }
                    for place, (at, neighbour) in enumerate(zip(shown, neighbours, strict=True))
                ],
                "tie": {
                    "rows": len(tied),
                    "positive": int(np.count_nonzero(positive[others[tied]])),
                    "places": places,
                    "shown": len(shown) - len(closer),
                },
            }
            yield case | {"sentence": case_sentence(case, decision, count)}

    def _describe(self, row: int, others: Longs) -> list[Record]:
        """The person, and then each of the others with the fields in which it differs."""
        prepared, similarity = self.prepared, self.encoder.similarity
        rows = np.append(row, others)
        ascending, place = np.unique(rows, return_inverse=True)

        def texts(name: str) -> list[str | None]:
            return literals.as_text(
                prepared.table.columns[name].values_at(ascending)[place]
            ).to_list()

        positions = prepared.table.positions(rows).tolist()
        ids = prepared.ids.at(ascending)[place]
        ids = ids if ids.dtype.is_integer() else literals.as_text(ids)
        values = {name: texts(name) for name in (*similarity.features, *prepared.spec.match)}
        groups = {name: texts(name) for name in prepared.spec.group_columns}
        layout = self.encoder.measure.layout
        terms = {
            feature.name: self._measure(layout[position : position + 1], row, rows).tolist()
            for position, feature in enumerate(self.encoder.features)
            if feature.name not in prepared.spec.match
        }
        return [
            {
                "id": ids[i],
                "row": positions[i],
                "values": [{"column": name, "value": one[i]} for name, one in values.items()],
                "groups": [{"column": name, "value": one[i]} for name, one in groups.items()],
                "differences": [
                    {"column": name, "value": values[name][i], "distance": terms[name][i]}
                    for name in similarity.features
                    if name in terms and terms[name][i]
                ],
            }
            for i in range(len(rows))
        ]

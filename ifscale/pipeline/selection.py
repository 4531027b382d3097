"""Scores many candidate decisions for the same rows against one index."""

from collections.abc import Iterable, Mapping
from contextlib import closing
from functools import reduce
from itertools import islice, product
from typing import Any

import numpy as np
import polars as pl

from ifscale.encoding.blocks import Chance, chance_consistency
from ifscale.metrics.scores import score_rows
from ifscale.metrics.totals import Totals
from ifscale.neighbours.records import TIE
from ifscale.neighbours.search import search
from ifscale.neighbours.shells import new_found
from ifscale.neighbours.tallies import count_marks
from ifscale.pipeline.auditing import split_arguments
from ifscale.pipeline.candidates import PLACEHOLDER, Undecided, read_candidates, read_thresholds
from ifscale.pipeline.preparing import prepare
from ifscale.pipeline.searching import Searcher, searchers
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array, Bytes, frozen
from ifscale.runtime.progress import Silence
from ifscale.runtime.workers import Workers
from ifscale.sources.opening import open_source
from ifscale.spec.keys import KEYS, SIMILARITY_KEYS
from ifscale.spec.model import Resources, Spec
from ifscale.spec.reading import READING_KEYS
from ifscale.spec.values import table

_SETTINGS = (
    *("similarity", *SIMILARITY_KEYS, "exclude", "match"),
    *("k", "delta", "penalty", "ties", "threads", *READING_KEYS),
)
_MOST_CELLS = 2**26  # rows times candidates in one search; each takes five bytes


def load_selection(data: object, settings: Mapping[str, Any]) -> tuple[object, Spec, Resources]:
    """Refuses the settings of an audit that mean nothing without a decision column."""
    given = {key: value for key, value in settings.items() if value is not None}
    table({key: KEYS[key] for key in _SETTINGS})("", given)
    return split_arguments(data, None, {**given, "decision": PLACEHOLDER})


class Neighbours:
    """An index of a table's rows, to score any number of candidate decisions for them.

    `data` and the keywords for similarity and scoring are those of `audit`. Every column is a
    feature, unless `features`, `exclude` or `match` says otherwise.

        neighbours = ifscale.Neighbours(features, k=[5, 10])
        neighbours.score({"forest": forest.predict(features), "linear": linear.predict(features)})
    """

    def __init__(self, data: object, **settings: Any) -> None:
        frame, spec, resources = load_selection(data, settings)
        self._threads = resources.threads
        with closing(open_source(frame, spec)) as source, Workers(self._threads) as workers:
            prepared = prepare(Undecided(source), spec, workers, Silence())
            self._match = [prepared.table.columns[name] for name in spec.match]
            self._indexes = [_KeptIndex(one) for one in searchers(prepared, workers, Silence())]
        self._spec = prepared.spec
        self.rows = prepared.table.rows
        self.warnings = [text for text in prepared.warnings if PLACEHOLDER not in text]
        """What an audit would say about these features."""

    def score(self, decisions: Any, *, positive: Any = None) -> pl.DataFrame:
        """The metrics of each candidate, with a row for each similarity and k.

        `decisions` is a vector with a value for each row, or a mapping or frame of named vectors.
        `positive` names the positive value, unless that is 1, true or yes.
        """
        with Workers(self._threads) as workers:
            candidates = read_candidates(decisions, positive, self.rows, workers)
            return self._score("decision_column", candidates.items(), workers)

    def score_thresholds(self, scores: Any, thresholds: Iterable[float]) -> pl.DataFrame:
        """The metrics of the decision `scores >= threshold`, for each of the thresholds."""
        with Workers(self._threads) as workers:
            candidates = read_thresholds(scores, thresholds, self.rows, workers)
            return self._score("threshold", candidates, workers)

    def _score(
        self, label: str, candidates: Iterable[tuple[Any, Array]], workers: Workers
    ) -> pl.DataFrame:
        spec, records, waiting = self._spec, [], iter(candidates)
        while batch := list(islice(waiting, max(1, _MOST_CELLS // self.rows))):
            names, positives = zip(*batch, strict=True)
            marks = frozen(np.column_stack(positives).view(np.uint8))
            chance = chance_consistency(self._match, list(positives))
            totals = [index.totals(marks, chance, spec, workers) for index in self._indexes]
            for (mark, name), (size, k) in product(enumerate(names), enumerate(spec.k)):
                records += [
                    {label: name, "similarity": similarity.name, "k": k, "delta": spec.delta}
                    | sums[mark, size].finish(spec.penalty)
                    for similarity, sums in zip(spec.similarities, totals, strict=True)
                ]
        return pl.DataFrame(records, infer_schema_length=None)


class _KeptIndex:
    def __init__(self, searcher: Searcher) -> None:
        self._searcher = searcher
        self._rows_by_point = np.argsort(searcher.index.point_of_row, kind="stable")
        # Each point's k-th distance, once a search has found it. No later one looks farther.
        self._radii = np.full(searcher.index.points, searcher.question.reach)

    def totals(
        self, marks: Bytes, chance: Chance, spec: Spec, workers: Workers
    ) -> dict[tuple[int, int], Totals]:
        """The sums for each column of `marks` and each k, from one search."""
        index, question = self._searcher.index, self._searcher.question
        tallies = count_marks(index, marks, keep_rows=spec.ties == "first")

        def task(span: range) -> dict[tuple[int, int], Totals]:
            rows = self._rows_by_point[span.start : span.stop]
            points, point_of_row = np.unique(index.point_of_row[rows], return_inverse=True)
            radius = float(self._radii[points].max())
            reach = min(question.reach, radius + 2 * TIE * max(1, radius))
            found = new_found(len(points), len(spec.k), tallies)
            asked = question._replace(tallies=tallies, reach=reach)
            search(index, asked, index.tree.records[points], found)
            self._radii[points] = np.fmax(found.radius[:, -1], 0)
            found, one_group, sums = found.take(point_of_row), np.zeros(len(rows), np.uint16), {}
            for mark in range(marks.shape[1]):
                decided = marks[rows, mark].view(bool), chance.of_rows(mark, rows)
                for size, k in enumerate(spec.k):
                    scores = score_rows(found, size, k, rows, marks, mark, spec.delta)
                    sums[mark, size] = Totals.of(scores, *decided, k, spec.delta, one_group, 1)
            return sums

        parts = workers.stream(task, tuning.spans(len(marks), tuning.SEARCH_POINTS))
        return reduce(lambda a, b: {key: a[key].merge(b[key]) for key in a}, parts)

"""Scores many candidate decisions for the same rows against one index."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from itertools import islice, product
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import polars as pl

from ifscale.api.arguments import split_arguments
from ifscale.api.decision_vectors import (
    as_frame,
    read_candidates,
    read_thresholds,
)
from ifscale.api.kept_index import KeptIndex
from ifscale.catalogue import Use, names_for
from ifscale.errors import Problems, SpecError
from ifscale.outcomes.base import Outcome, summands_of
from ifscale.outcomes.people import chance_consistency
from ifscale.pipeline.prepare import WholeReader, prepare
from ifscale.pipeline.score import Decisions
from ifscale.pipeline.search import Searcher
from ifscale.runtime.arrays import Doubles
from ifscale.runtime.progress import Silence
from ifscale.runtime.workers import Workers
from ifscale.sources.dispatch import open_source
from ifscale.spec import limits
from ifscale.spec.keys import NeighbourSettings
from ifscale.spec.load import SpecSource, read_file
from ifscale.spec.model import KEYS, Resources, Spec, keys_with
from ifscale.spec.names import Headings
from ifscale.spec.naming import in_keywords, with_keywords
from ifscale.spec.options import Trait
from ifscale.spec.resolve import resolve
from ifscale.spec.values import choice, number, table, whole
from ifscale.summary.file import OF_LEADS

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from ifscale.training.averaging import Averaging
    from ifscale.training.losses import Loss

_MOST_CELLS = 2**26  # rows times candidates in one search; each takes five bytes


def spec_keys(spec: SpecSource) -> Any:
    return read_file(Path(spec)) if isinstance(spec, str | os.PathLike) else spec


def load_selection(
    data: object, /, spec: SpecSource | None = None, **settings: Any
) -> tuple[object, Spec, Resources]:
    """Refuses the keywords of an audit that mean nothing without a decision column."""
    given = {key: value for key, value in settings.items() if value is not None}
    table({key: KEYS[key] for key in sorted(keys_with(Trait.NEIGHBOURS))})("", given)
    keys = {} if spec is None else spec_keys(spec)
    if isinstance(keys, Mapping) and not (keys.get("decision") or keys.get("decisions")):
        given["decision"] = "(no decision)"  # an audit's spec must name one
    return split_arguments(as_frame(data) if isinstance(data, np.ndarray) else data, keys, given)


def _without_roles(spec: Spec, columns: list[str], *, excludes_any: bool) -> Spec:
    """The audit's features and scoring alone. Its id, decisions and groups need not be columns."""
    spec = Headings(columns).fit_spec(spec)
    audited = resolve(spec, columns, Problems()).similarities  # `prepare` tells what matters
    similarities = tuple(
        replace(similarity, features=similarity.features or found.features)
        for similarity, found in zip(spec.similarities, audited, strict=True)
    )
    exclude = tuple(name for name in spec.exclude if name in columns or not excludes_any)
    if not all(
        similarity.features for similarity in similarities
    ):  # which would otherwise mean all columns
        exclude = tuple(columns)
    kept = {key: getattr(spec, key) for key in ("match", "person", "k", "delta", "penalty", "ties")}
    return Spec(
        (), similarities, reading=spec.reading, exclude=exclude, guesses_person=False, **kept
    )


class Neighbours:
    """An index of a table's rows, to score any number of candidate decisions for them.

    `data`, `spec` and the keywords for similarity and scoring are those of `audit`; `data` may
    also be an array. Every column is a feature, unless `features`, `exclude`, `match` or a role
    in the spec says otherwise.

        neighbours = ifscale.Neighbours(features, k=[5, 10])
        neighbours.score({"forest": forest.predict(features), "linear": linear.predict(features)})
    """

    @in_keywords
    def __init__(
        self, data: object, *, spec: SpecSource | None = None, **settings: Unpack[NeighbourSettings]
    ) -> None:
        frame, audit, resources = load_selection(data, spec, **settings)
        self._threads, self._usual = resources.threads, audit.decisions[0]
        with closing(open_source(frame, audit)) as source, Workers(self._threads) as workers:
            own = _without_roles(audit, source.columns, excludes_any="exclude" not in settings)
            quiet = Silence()
            session = prepare(WholeReader(source, workers, quiet), own)
            self._spec, people, table = session.spec, session.people, session.table
            self._match = [table.columns[name] for name in session.spec.match]
            searcher = Searcher(workers, quiet)
            indexed = searcher.indexed(table, session.spaces, people.summands, "share")
            self._indexes = [KeptIndex(index.population) for index in indexed]
        self._averaging: Averaging | None = None
        self.rows = people.rows
        self.warnings = with_keywords(quiet.cautions)
        """What an audit would say about these features."""

    @in_keywords
    def score(
        self,
        decisions: Any,
        *,
        positive: Any = None,
        decision_type: str | None = None,
        within: float | str | None = None,
    ) -> pl.DataFrame:
        """The metrics of each candidate, with a row for each similarity and k.

        `decisions` is a vector with a value for each row, or a mapping or frame of named vectors.
        `positive` names the positive value, unless that is 1, true or yes. For classes, or for
        amounts such as probabilities, give `decision_type` and `within` as to `audit`.
        """
        with Workers(self._threads) as workers:
            candidates = self._read(decisions, positive, decision_type, within, workers)
            return self._score("decision_column", candidates.items(), workers)

    def _read(
        self,
        decisions: Any,
        positive: Any,
        kind: str | None,
        within: float | str | None,
        workers: Workers,
    ) -> dict[str, Outcome]:
        kind = kind or self._usual.decision_type
        within = (
            self._usual.within if within is None and kind == self._usual.decision_type else within
        )
        settings = {"positive": positive, "decision_type": kind, "within": within}
        candidates = read_candidates(decisions, settings, self.rows, workers)
        return {name: self._with_within(own, workers) for name, own in candidates.items()}

    def _with_within(self, outcomes: Outcome, workers: Workers) -> Outcome:
        def excess() -> Doubles:
            index, k = self._indexes[0], self._spec.k[0]
            return index.by_row(outcomes, k, "share", lambda found: found.detail[:, 0], workers)

        return outcomes.settled(excess)[0]

    def score_thresholds(self, scores: Any, thresholds: Iterable[float]) -> pl.DataFrame:
        """The metrics of the decision `scores >= threshold`, for each of the thresholds."""
        with Workers(self._threads) as workers:
            candidates = read_thresholds(scores, thresholds, self.rows, workers)
            return self._score("threshold", candidates, workers)

    @in_keywords
    def score_rows(
        self,
        decisions: Any,
        *,
        positive: Any = None,
        decision_type: str | None = None,
        within: float | str | None = None,
    ) -> Doubles:
        """Each row's consistency under one vector of decisions; NaN if it has no neighbour.

        This, `loss` and `objective` need an index with one k, and with `graph` one similarity.
        """
        index, k = self._only_index(), self._only_k()
        with Workers(self._threads) as workers:
            outcomes = [*self._read(decisions, positive, decision_type, within, workers).values()]
            if outcomes[1:]:
                raise SpecError("score_rows takes one vector of decisions. Call it for each.")
            return index.by_row(outcomes[0], k, self._spec.ties, attrgetter("consistency"), workers)

    def graph(self, k: int | None = None) -> "csr_array":
        """The weight of each row's neighbours, which add up to 1. A large tie is cut short."""
        from ifscale.training.averaging import neighbour_graph

        k = self._only_k() if k is None else whole(1, limits.K)("k", k)
        with Workers(self._threads) as workers:
            return neighbour_graph(self._only_index().population(self._spec.ties), k, workers)

    def loss(self, metric: str, scores: Any) -> tuple[float, Doubles]:
        """A smooth stand-in for a metric, to be minimised, and its gradient in the raw scores.

        As the scores (log-odds) grow sharp, it tends to `licc`, or to one less any other metric.
        """
        return self._loss(metric)(scores)

    def objective(self, metric: str, strength: float) -> Callable[..., tuple[Doubles, Doubles]]:
        """Logistic loss plus `strength` times `loss`, for LightGBM or XGBoost on these rows."""
        from ifscale.training.losses import Objective

        return Objective(self._loss(metric), number(0)("strength", strength))

    def _loss(self, metric: str) -> "Loss":
        from ifscale.training.averaging import Averaging
        from ifscale.training.losses import Loss

        choice(*names_for(Use.SCORER))("metric", metric)
        if self._averaging is None:
            with Workers(self._threads) as workers:
                population = self._only_index().population(self._spec.ties)
                self._averaging = Averaging.of(population, self._only_k(), workers)
        return Loss(self._averaging, metric, self._spec.delta, self._spec.penalty)

    def _only_index(self) -> KeptIndex:
        if self._indexes[1:]:
            raise SpecError("This needs one similarity. Make a Neighbours for each.")
        return self._indexes[0]

    def _only_k(self) -> int:
        if self._spec.k[1:]:
            raise SpecError("This needs one k. Make a Neighbours for each.")
        return self._spec.k[0]

    def _score(
        self, label: str, candidates: Iterable[tuple[Any, Outcome]], workers: Workers
    ) -> pl.DataFrame:
        spec, records = self._spec, []
        for batch in _in_batches(candidates, _MOST_CELLS // self.rows):
            names, outcomes = map(list, zip(*batch, strict=True))
            decided = Decisions(outcomes, summands_of(outcomes, self.rows))
            chance = chance_consistency(self._match, outcomes)
            totals = [index.totals(decided, chance, spec, workers) for index in self._indexes]
            for (at, name), (size, k) in product(enumerate(names), enumerate(spec.k)):
                for similarity, sums in zip(spec.similarities, totals, strict=True):
                    figures = sums[at, size].finish(spec.penalty)
                    outcomes[at].in_own_terms(figures, None)
                    named = {label: name, "similarity": similarity.name, "k": k}
                    records.append(named | {"delta": spec.delta} | figures)
        return pl.DataFrame(records, infer_schema_length=None).drop(OF_LEADS, strict=False)


def _in_batches(
    candidates: Iterable[tuple[Any, Outcome]], most: int
) -> Iterator[list[tuple[Any, Outcome]]]:
    """Of about so many summands."""
    waiting = iter(candidates)
    for first in waiting:
        size = first[1].width * (1 if first[1].summand_type == np.uint8 else 2)
        yield [first, *islice(waiting, max(0, most // size - 1))]

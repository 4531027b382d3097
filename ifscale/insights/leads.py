"""How probable each row's own decision is, to a model of all the others."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ifscale.errors import DataError
from ifscale.model.inputs import Inputs, Known
from ifscale.model.predictors import Predictors, predict_by_fold
from ifscale.model.sample import NoModelError, check_decisions
from ifscale.model.verdicts import Misses, expected_from, modelled_classes, target_of
from ifscale.pipeline.prepare import Prepared
from ifscale.runtime.arrays import Bytes, Doubles, Longs
from ifscale.runtime.progress import Progress
from ifscale.runtime.workers import Workers
from ifscale.similarity.known import KnownColumn
from ifscale.spec.model import Spec
from ifscale.summary.types import POOR_MODEL, Concentration, Model
from ifscale.table.outcomes import Outcomes
from ifscale.table.people import Expected, People
from ifscale.table.table import Table

if TYPE_CHECKING:
    from ifscale.model.folds import Fit


@dataclass(frozen=True)
class LeadModel:
    """The model of one decision column, as plain data."""

    columns: Sequence[Known]
    person: KnownColumn | None
    predictors: list[Predictors]  # for each modelled class, as is the next
    fold_of_row: list[Bytes]
    misses: Misses | None
    quality: Model

    def expected(
        self, table: Table, outcomes: Outcomes, below: float, own_rows: Longs, workers: Workers
    ) -> Expected:
        """For another table's rows, each by a model that saw neither its own row nor person."""
        known = {column.name: column for column in self.columns}
        inputs = Inputs(table, known, (), None, known)
        people = self.person.numbers(table.columns[self.person.name]) if self.person else None

        def predict(chunk: int) -> list[Doubles]:
            own = own_rows[table.spans[chunk].start : table.spans[chunk].stop]
            person = np.nan_to_num(people(chunk)) if people else np.zeros(len(own))
            parts = []
            for rows in inputs.batches(chunk):
                matrix, found = inputs.matrix(chunk, rows), []
                for some, folds in zip(self.predictors, self.fold_of_row, strict=True):
                    unseen = np.where(own[rows] < 0, person[rows] % len(some), folds[own[rows]])
                    found.append(predict_by_fold(some, matrix, unseen.astype(np.intp)))
                parts.append(found)
            return [np.concatenate(pieces) for pieces in zip(*parts, strict=True)]

        return _by_chunk(table, predict, outcomes, self.misses, below, workers)


def _by_chunk(
    table: Table,
    predict: Callable[[int], list[Doubles]],
    outcomes: Outcomes,
    misses: Misses | None,
    below: float,
    workers: Workers,
) -> Expected:
    zeros = partial(workers.storage.zeros, table.rows, sequential=True)
    whole = Expected(zeros(np.float64), zeros(bool) if misses else None, zeros(np.uint8))

    def fill(chunk: int) -> None:
        span = slice(table.spans[chunk].start, table.spans[chunk].stop)
        own = replace(outcomes, values=outcomes.values[span])
        array: Any
        for array, part in zip(
            whole, expected_from(predict(chunk), own, misses, below), strict=True
        ):
            if array is not None:
                array[span] = part

    workers.map(fill, range(len(table.spans)))
    return whole


def expect(
    prepared: Prepared, workers: Workers, progress: Progress
) -> tuple[People, list[Model], list[Concentration]]:
    """The people with their `expected`, how good each model is, and where leads concentrate."""
    spec, people, table, _, precedents = prepared
    if precedents:
        with progress.stage("model", "Predicting the decisions"):
            expected = precedents.expected_of(spec, table, people.outcomes, workers)
        qualities = [model.quality for model in precedents.fitted.models]
    else:
        models, expected = fit_models(prepared, workers, progress)
        qualities = [model.quality for model in models]
    people = replace(people, expected=expected)
    if not spec.carry and not spec.groups:
        return people, qualities, []
    from ifscale.insights.concentrations import Evidence, find_concentrations

    with progress.stage("model", "Looking for concentrations of leads"):
        inputs = Inputs.of(table, spec)
        whole = Evidence(people, inputs, workers)
        found = find_concentrations(
            spec, people.table.columns, table.columns, lambda task: [task(whole)], progress
        )
    return people, qualities, found


def fit_models(
    prepared: Prepared, workers: Workers, progress: Progress
) -> tuple[list[LeadModel], list[Expected]]:
    """For each decision column, its model and what that expects of each row."""
    from ifscale.model.folds import predict

    spec, people, table, *_ = prepared
    for decision, outcomes in zip(spec.decisions, people.outcomes, strict=True):
        for number in modelled_classes(outcomes):
            with needing_a_model(decision.column, outcomes, number):
                check_decisions(target_of(outcomes, number))
    inputs = Inputs.of(table, spec)
    person = (
        None if spec.person is None else KnownColumn.of(table.columns[spec.person], is_code=True)
    )

    def model_of(decision: int) -> tuple[LeadModel, Expected]:
        column, outcomes, found = spec.decisions[decision].column, people.outcomes[decision], []
        for number in modelled_classes(outcomes):
            with needing_a_model(column, outcomes, number):
                found.append(predict(inputs, target_of(outcomes, number), workers, progress))
        fits, predicted, folds = map(list, zip(*found, strict=True))
        predictors, misses = [fit.predictors for fit in fits], fits[0].misses
        quality = judged(spec, decision, fits, progress)

        def of_chunk(chunk: int) -> list[Doubles]:
            return [one[inputs.spans[chunk]] for one in predicted]

        expected = _by_chunk(table, of_chunk, outcomes, misses, spec.lead_limit(decision), workers)
        return LeadModel(inputs.known, person, predictors, folds, misses, quality), expected

    fitted = list(map(model_of, range(len(spec.decisions))))
    return [model for model, _ in fitted], [expected for _, expected in fitted]


def judged(spec: Spec, decision: int, fits: Sequence["Fit"], progress: Progress) -> Model:
    """Of several classes, the figures are means."""
    column, misses = spec.decisions[decision].column, fits[0].misses
    model = Model(
        decision_column=column,
        columns=list(spec.modelled),
        tested_rows=len(fits[0].picked),
        accuracy=None if fits[1:] else fits[0].accuracy,
        auc=None if misses else fmean(fit.auc or 0 for fit in fits),
        explained=fmean(fit.explained for fit in fits),
    )
    if misses:
        model["median_error"] = float(np.median(misses.sizes))
        if len(misses.sizes) * spec.lead_limit(decision) <= 1:
            progress.caution(
                f"Among {len(misses.sizes):,} rows, no amount of {column!r} can be rarer than "
                f"{spec.lead_limit(decision):g}, so finding no lead means nothing. "
                "Raise --lead-below."
            )
    if model["explained"] < POOR_MODEL:
        auc = "" if misses else f", AUC {model['auc']:.2f}"
        progress.caution(
            f"The features explain little of the decision {column!r} "
            f"({max(0, model['explained']):.0%} of its uncertainty{auc}). Few "
            "leads then mean little, and a lead may only have the rarer decision. Add the "
            "columns that the decision rests on."
        )
    return model


@contextmanager
def needing_a_model(decision: str, outcomes: Outcomes, number: int) -> Iterator[None]:
    try:
        yield
    except NoModelError as error:
        is_one_of_many = len(outcomes.labels) > 2
        subject = f"the class {outcomes.labels[number]!r} of " if is_one_of_many else ""
        fix = "Give more rows" + " with both decisions" * (outcomes.kind == "binary")
        raise DataError(
            f"No model of {subject}{decision!r} can be fitted to find leads: {error}. "
            f"{'Merge it with another' if is_one_of_many else fix}, or leave out --leads."
        ) from None


def with_stored(prepared: Prepared, rows: pl.LazyFrame) -> Prepared:
    """Gives the people the `expected` of a result's rows. It is NaN for a row that is not there."""
    spec, people = prepared.spec, prepared.people
    first = rows.filter(similarity=spec.similarities[0].name, k=spec.k[0])

    def stored() -> Iterator[Expected]:
        for decision in spec.decisions:
            own = first.filter(decision_column=decision.column).select("row", "expected", "lead")
            places, chances, is_lead = (one.to_numpy() for one in own.collect())
            at, is_far = people.table.rows_at(places), np.zeros(people.rows, bool)
            expected = Expected(np.full(people.rows, np.nan), is_far)
            expected.chances[at], is_far[at] = chances, is_lead
            yield expected

    return prepared._replace(people=replace(people, expected=list(stored())))


def least_expected(spec: Spec, people: People, count: int) -> list[tuple[float, int]]:
    """The first leads under any decision column, each with its chance."""
    least = np.full(people.rows, np.inf)
    for number, one in enumerate(people.expected):
        np.minimum(least, one.chances, out=least, where=one.leads(spec.lead_limit(number)))
    rows = np.flatnonzero(least < np.inf)
    rows = rows[np.argsort(least[rows], kind="stable")[:count]]
    return list(zip(least[rows].tolist(), rows.tolist(), strict=True))

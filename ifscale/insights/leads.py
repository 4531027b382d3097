"""How probable each row's own decision is, to a model of all the others."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from ifscale.errors import DataError
from ifscale.model.expectations import LeadModel, expected_by_chunk
from ifscale.model.sample import NoModelError, Picks
from ifscale.model.size import sample_plan
from ifscale.outcomes.base import Expected, Outcome
from ifscale.outcomes.people import People
from ifscale.pipeline.executor import Executor, Piece, Target
from ifscale.pipeline.score import WORST_CASES
from ifscale.pipeline.session import Session
from ifscale.runtime.arrays import Bytes, Doubles
from ifscale.runtime.progress import Progress
from ifscale.similarity.known import KnownColumn
from ifscale.spec.model import Spec
from ifscale.summary.types import POOR_MODEL, Model

if TYPE_CHECKING:
    from ifscale.model.folds import Fit


def find_leads(executor: Executor) -> dict[str, Any]:
    """Gives the people their `expected`, and the summary its `models` and `concentrations`."""
    if models := executor.session.reference.models:
        qualities = [model.quality for model in models]
        executor.expect(lambda piece: piece.session.expected_by_reference(piece.workers))
    else:
        fits = Fits.of(executor)
        qualities = fits.qualities
        executor.expect(lambda piece: fits.apply(piece)[0])
    if not (executor.spec.carry or executor.spec.groups):
        return {"models": qualities}
    from ifscale.insights.concentrations import find_concentrations  # it loads SciPy

    return {"models": qualities, "concentrations": find_concentrations(executor)}


def fit_target(executor: Executor, target: Target, models: int) -> "Fit":
    from ifscale.model.folds import fit_sample, fitting

    workers, rows = executor.workers, executor.session.people.rows
    executor.check_target(target)
    columns = len(executor.session.inputs(target.names).sizes)
    sample = executor.draw(target, *sample_plan(rows, columns, models))
    with executor.progress.stage("model", "Modelling the decisions"), fitting(workers) as each:
        return fit_sample(sample, each, workers.storage)


@dataclass(frozen=True)
class Fits:
    """The models of a table's own decisions."""

    fits: list[dict[Target, "Fit"]]  # for each decision column, as is the next
    qualities: list[Model]

    @classmethod
    def of(cls, executor: Executor) -> Self:
        spec, fits, qualities = executor.spec, [], []
        for decision, outcomes in enumerate(executor.session.people.outcomes):
            own = {}
            for number in outcomes.modelled:
                target = Target(spec.modelled, decision, number)
                with needing_a_model(spec.decisions[decision].column, outcomes, number):
                    own[target] = fit_target(executor, target, len(outcomes.modelled))
            fits.append(own)
            qualities.append(judged(spec, decision, list(own.values()), executor.progress))
        return cls(fits, qualities)

    def apply(self, piece: Piece) -> tuple[list[Expected], list[list[Bytes]]]:
        """For each decision column: what is expected, and the folds that have not seen the rows."""
        each = [self._apply(piece, decision) for decision in range(len(self.fits))]
        return [expected for expected, _ in each], [folds for _, folds in each]

    def _apply(self, piece: Piece, decision: int) -> tuple[Expected, list[Bytes]]:
        from ifscale.model.folds import fitting

        session, workers, fits = piece.session, piece.workers, self.fits[decision]
        with fitting(workers) as each:
            found = [
                fit.apply(*piece.hashed(target), workers, each, piece.progress)
                for target, fit in fits.items()
            ]

        def predicted(chunk: int) -> list[Doubles]:
            span = session.table.spans[chunk]
            return [values[span.start : span.stop] for values, _ in found]

        outcomes, misses = session.people.outcomes[decision], next(iter(fits.values())).misses
        below = session.spec.lead_limit(decision)
        expected = expected_by_chunk(session.table, predicted, outcomes, misses, below, workers)
        return expected, [folds for _, folds in found]

    def folds(self, piece: Piece) -> list[Bytes]:
        """As `apply` gives them, one after another, but without predicting."""
        found = []
        for target, fit in (pair for own in self.fits for pair in own.items()):
            inputs, hashes = piece.hashed(target)
            found.append(fit.folds_of(inputs.people, Picks(fit.picked).find(hashes), len(hashes)))
        return found

    def as_data(self, session: Session, folds: Sequence[list[Bytes]]) -> list[LeadModel]:
        """To predict the rows of other tables."""
        spec, columns = session.spec, session.table.columns
        known = session.inputs(spec.modelled).known
        person = KnownColumn.of(columns[spec.person], is_code=True) if spec.person else None
        models = []
        for own, unseen_by, quality in zip(self.fits, folds, self.qualities, strict=True):
            predictors = [fit.predictors for fit in own.values()]
            misses = next(iter(own.values())).misses
            models.append(LeadModel(known, person, predictors, unseen_by, misses, quality))
        return models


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
        model["median_error"] = misses.median_error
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
def needing_a_model(decision: str, outcomes: Outcome, number: int) -> Iterator[None]:
    try:
        yield
    except NoModelError as error:
        is_one_of_many = len(outcomes.labels) > 2
        subject = f"the class {outcomes.labels[number]!r} of " if is_one_of_many else ""
        fix = "Give more rows with both decisions" if outcomes.sides() else "Give more rows"
        raise DataError(
            f"No model of {subject}{decision!r} can be fitted to find leads: {error}. "
            f"{'Merge it with another' if is_one_of_many else fix}, or leave out --leads."
        ) from None


def with_stored(session: Session, rows: pl.LazyFrame) -> Session:
    """Gives the people the `expected` of a result's rows. It is NaN for a row that is not there."""
    spec, people = session.spec, session.people
    first = rows.filter(similarity=spec.similarities[0].name, k=spec.k[0])

    def stored() -> Iterator[Expected]:
        for decision in spec.decisions:
            own = first.filter(decision_column=decision.column).select("row", "expected", "lead")
            places, chances, is_lead = (column.to_numpy() for column in own.collect())
            at, is_far = people.table.rows_at(places), np.zeros(people.rows, bool)
            expected = Expected(np.full(people.rows, np.nan), is_far)
            expected.chances[at], is_far[at] = chances, is_lead
            yield expected

    return session.expecting(list(stored()))


def least_expected(spec: Spec, people: People) -> list[tuple[float, int]]:
    """The first leads under any decision column, each with its chance."""
    if not (people.expected and spec.wants_cases):
        return []
    least = np.full(people.rows, np.inf)
    for number, expected in enumerate(people.expected):
        np.minimum(
            least, expected.chances, out=least, where=expected.leads(spec.lead_limit(number))
        )
    rows = np.flatnonzero(least < np.inf)
    rows = rows[np.argsort(least[rows], kind="stable")[:WORST_CASES]]
    return list(zip(least[rows].tolist(), rows.tolist(), strict=True))

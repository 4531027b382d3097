"""Out-of-fold chances of a positive decision, or amounts, the same for any row order and threads.

All rows of equal content are predicted as the first one is: any of them could be the copy that its
model did not see.
"""

import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import optimize, special
from threadpoolctl import threadpool_limits

from ifscale.model.amounts import fit_amounts
from ifscale.model.calibration import area_under_roc, calibrate, log_loss
from ifscale.model.inputs import Inputs
from ifscale.model.learners import fit_additive, fit_trees
from ifscale.model.predictors import (
    Blend,
    Predictor,
    Predictors,
    logits_of,
    predict_by_fold,
)
from ifscale.model.sample import Picks, Sample
from ifscale.model.size import reserve_models
from ifscale.outcomes.base import Misses
from ifscale.runtime.arrays import Array, Bytes, Doubles, Ints, Longs, Words
from ifscale.runtime.progress import Progress
from ifscale.runtime.storage import Storage
from ifscale.runtime.workers import Workers

_PILOT_TREES, _MOST_TREES = 40, 400
_LEAST_GAIN = 0.01  # the share of the loss that trees must remove to be worth their time

T = TypeVar("T")


Each = Callable[..., Iterable[Any]]


class Fit(NamedTuple):
    """The folds' models, and what they made of the sample."""

    predictors: Predictors
    picked: Words
    dealt: Longs
    predicted: Doubles
    # How well the sampled rows were predicted, each by a model that had not seen it.
    explained: float  # the share of the loss of knowing nothing that the model removes
    accuracy: float | None = None
    auc: float | None = None
    misses: Misses | None = None

    def folds_of(self, people: Ints | None, found: tuple[Longs, Longs], rows: int) -> Bytes:
        """For some rows, of which the sampled are `found`: a fold whose model has not seen each."""
        folds = np.zeros(rows, np.uint8)
        if people is not None:  # any model will do, but one that saw the person
            folds[:] = np.maximum(people, 0) % len(self.predictors)
        folds[found[0]] = self.dealt[found[1]]
        return folds

    def apply(
        self, inputs: Inputs, hashes: Words, workers: Workers, each: Each, progress: Progress
    ) -> tuple[Doubles, Bytes]:
        """Each row's prediction, and its fold."""
        picks, zeros = Picks(self.picked), workers.storage.zeros
        everyone = zeros((len(hashes), *self.predicted.shape[1:]), np.float64, sequential=True)
        folds = zeros(len(hashes), np.uint8, sequential=True)

        def predict_chunk(chunk: int) -> int:
            span = inputs.spans[chunk]
            rows, places = found = picks.find(hashes[span])
            people, size = None if inputs.people is None else inputs.people[span], len(hashes[span])
            folds[span] = self.folds_of(people, found, size)
            for part in inputs.batches(chunk) if len(rows) < size else ():
                matrix = inputs.matrix(chunk, part)
                everyone[span][part] = predict_by_fold(self.predictors, matrix, folds[span][part])
            everyone[span][rows] = self.predicted[places]
            return size

        for done in each(predict_chunk, range(len(inputs.spans))):
            progress.advance(done)
        return everyone, folds


@contextmanager
def fitting(workers: Workers) -> Iterator[Each]:
    """Gives a function that runs a task for each number, on the workers' threads alone."""
    # BLAS's own threads would add in an order of their own. Warnings are recorded as well as
    # ignored, since scikit-learn resets the filters for a moment, which other threads can see.
    with threadpool_limits(1, "blas"), warnings.catch_warnings(record=True):
        warnings.simplefilter("ignore")  # held-out rows judge a fit, whether or not it converged
        yield workers.stream


def within_budget(each: Each, sample: Sample, sizes: Longs, storage: Storage) -> Each:
    """As `each`, but with no more of the sample's folds at a time than there is memory for."""
    room = threading.Semaphore(
        reserve_models(storage, len(sample.picked), sample.folds, sizes != 0)
    )

    def in_turn(task: Callable[[int], T], number: int) -> T:
        with room:
            return task(number)

    return lambda task, numbers: each(partial(in_turn, task), numbers)


def fit_sample(sample: Sample, each: Each, storage: Storage) -> Fit:
    each, sizes = within_budget(each, sample, sample.sizes, storage), sample.sizes
    dealt, decided, weights = sample.deal(), sample.positive, sample.weights
    if sample.amounts is not None:
        fitted = fit_amounts(sample.matrix, sizes, sample.amounts, dealt, each)
        regressors, predicted, misses, explained = fitted
        return Fit(regressors, sample.picked, dealt, predicted, explained, misses=misses)
    predictors, chances = _fit(sample, dealt, sizes, each)
    blind = np.full(len(decided), np.average(decided, weights=weights))
    return Fit(
        predictors,
        sample.picked,
        dealt,
        chances,
        1 - log_loss(chances, decided, weights) / log_loss(blind, decided, weights),
        float(np.average((chances >= 0.5) == decided, weights=weights)),
        area_under_roc(decided, chances),
    )


def _fit(sample: Sample, dealt: Longs, sizes: Longs, each: Each) -> tuple[list[Predictor], Doubles]:
    """The model of each fold, and the out-of-fold chances of the sample."""
    matrix, positive, weights, folds = sample.matrix, sample.positive, sample.weights, sample.folds
    held = [dealt == fold for fold in range(folds)]
    oversampling = float(np.log(weights[-1] / weights[0]))

    def learn(fit: Callable[..., T], fold: int, *more: object) -> T:
        seen = ~held[fold]
        return fit(matrix[seen], sizes, positive[seen], *more)

    additive = list(each(partial(learn, fit_additive), range(folds)))

    def with_trees(fold: int, most: int = _MOST_TREES) -> list[Any]:
        return [
            additive[fold],
            learn(partial(fit_trees, is_quick=True), fold, additive[fold], most),
        ]

    def trees_pay(fold: int) -> bool:
        own = held[fold]
        logits = logits_of(with_trees(fold, _PILOT_TREES), matrix[own]) - oversampling
        alone, both = (_fit_blend(logits[:, :n], positive[own], weights[own])[1] for n in (1, 2))
        return both < (1 - _LEAST_GAIN) * alone

    grows_trees = any(list(each(trees_pay, range(2))))
    learners = list(each(with_trees if grows_trees else lambda n: [additive[n]], range(folds)))
    logits, chances = np.empty((len(matrix), len(learners[0]))), np.empty(len(matrix))
    found = each(lambda fold: logits_of(learners[fold], matrix[held[fold]]), range(folds))
    for own, some in zip(held, found, strict=True):
        logits[own] = some - oversampling

    def blended(fold: int) -> Blend:
        own = held[fold]
        blend, _ = _fit_blend(logits[~own], positive[~own], weights[~own])
        chances[own] = blend.chances(logits[own])
        return blend

    blends = list(each(blended, range(folds)))
    calibrations, chances = calibrate(chances, positive, weights, held)
    parts = zip(learners, blends, calibrations, strict=True)
    return [Predictor(own, oversampling, blend, curve) for own, blend, curve in parts], chances


def _fit_blend(logits: Doubles, positive: Array, weights: Doubles) -> tuple[Blend, float]:
    """With its loss."""
    learners = logits.shape[1]
    start = np.r_[np.full(learners, 1 / learners), -6]
    stiffness = np.r_[np.ones(learners), 0.1]  # keeps a few rows from saying too much

    def penalised(parameters: Doubles) -> tuple[float, Doubles]:
        sure, slip = special.expit(logits @ parameters[:-1]), special.expit(parameters[-1]) / 2
        chances, away = slip + (1 - 2 * slip) * sure, parameters - start
        pulls = weights * (chances - positive) / (chances * (1 - chances))
        slopes = (1 - 2 * slip) * np.r_[
            (pulls * sure * (1 - sure)) @ logits, slip * pulls @ (1 - 2 * sure)
        ]
        loss = log_loss(chances, positive, weights) + float(stiffness @ away**2)
        return loss, slopes + 2 * stiffness * away

    bounds = [*[(0, None)] * learners, (-16, 0)]
    best = optimize.minimize(penalised, start, method="L-BFGS-B", jac=True, bounds=bounds)
    return Blend(best.x), best.fun

"""The fitted model of one decision column, and what it expects of each row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ifscale.model.inputs import Inputs, Known
from ifscale.model.predictors import Predictors, predict_by_fold
from ifscale.outcomes.base import Expected, Misses, Outcome
from ifscale.runtime.arrays import Bytes, Doubles, Longs
from ifscale.runtime.workers import Workers
from ifscale.similarity.known import KnownColumn
from ifscale.summary.types import Model
from ifscale.table.table import Table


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
        self, table: Table, outcomes: Outcome, below: float, own_rows: Longs, workers: Workers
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

        return expected_by_chunk(table, predict, outcomes, self.misses, below, workers)


def expected_by_chunk(
    table: Table,
    predict: Callable[[int], list[Doubles]],
    outcomes: Outcome,
    misses: Misses | None,
    below: float,
    workers: Workers,
) -> Expected:
    zeros = partial(workers.storage.zeros, table.rows, sequential=True)
    whole = Expected(zeros(np.float64), zeros(bool) if misses else None, zeros(np.uint8))

    def fill(chunk: int) -> None:
        span = slice(table.spans[chunk].start, table.spans[chunk].stop)
        own = outcomes.take(span)
        array: Any
        for array, part in zip(whole, own.expected(predict(chunk), misses, below), strict=True):
            if array is not None:
                array[span] = part

    workers.map(fill, range(len(table.spans)))
    return whole

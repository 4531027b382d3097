"""Reads decisions that come as vectors, apart from the table of features."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ifscale.errors import DataError, SpecError
from ifscale.outcomes.base import Advice, Outcome, read_decision
from ifscale.runtime.progress import Silence
from ifscale.runtime.workers import Workers
from ifscale.sources.frames import PolarsSource
from ifscale.spec import rules
from ifscale.spec.model import KEYS, Decision, Spec
from ifscale.spec.values import exact_number, several, table
from ifscale.table.columns import Column
from ifscale.table.table import read_table

_ADVICE = Advice(
    more_values="Turn them into true and false, or give decision_type='classes'.",
    score="If it is a score, use score_thresholds, or give decision_type='amount'.",
    no_score="Use score, with positive=.",
)


def as_frame(array: Any) -> pl.DataFrame:
    """The columns are x0, x1 and so on, as in scikit-learn."""
    if array.ndim != 2:
        raise DataError("X must be a pandas or Polars frame, or a dense array of two dimensions.")
    columns = (values.tolist() if array.dtype == object else values for values in array.T)
    return pl.DataFrame({f"x{place}": column for place, column in enumerate(columns)}, strict=False)


def read_candidates(
    decisions: Any, settings: Mapping[str, Any], rows: int, workers: Workers
) -> dict[str, Outcome]:
    """A vector, or each of a mapping or frame of vectors. `settings` are a decision's keys."""
    if hasattr(decisions, "columns"):
        decisions = {name: decisions[name] for name in decisions.columns}
    named = decisions if isinstance(decisions, Mapping) else {"decision": decisions}
    if not named:
        raise SpecError("There are no decisions to score.")
    rule = Decision("decision", **table(KEYS)("", settings))
    rules.check("loaded", Spec((rule,), ()))
    columns = (_column(str(name), vector, rows, workers) for name, vector in named.items())
    return {
        column.name: read_decision(column, replace(rule, column=column.name), _ADVICE)
        for column in columns
    }


def read_thresholds(
    scores: Any, thresholds: Iterable[float], rows: int, workers: Workers
) -> Iterator[tuple[float, Outcome]]:
    listed = np.asarray(thresholds).tolist() if hasattr(thresholds, "dtype") else thresholds
    edges = several(exact_number, least=1, repeats=True)(
        "thresholds", list(listed) if isinstance(listed, Iterable) else listed
    )
    column = _column("scores", scores, rows, workers)
    for edge in edges:
        yield (
            float(edge),
            read_decision(column, Decision("scores", threshold=edge), _ADVICE),
        )


def _column(name: str, vector: Any, rows: int, workers: Workers) -> Column:
    if not isinstance(vector, pl.Series):
        array = np.asarray(vector)
        if array.ndim != 1:
            raise DataError(f"{name!r} must be one value for each row, not of shape {array.shape}.")
        try:
            vector = pl.Series(array.tolist() if array.dtype == object else array)
        except (TypeError, ValueError) as error:
            raise DataError(f"{name!r} has missing values, or values of mixed types.") from error
    if len(vector) != rows:
        raise DataError(f"{name!r} has {len(vector):,} values, and the table has {rows:,} rows.")
    scan = PolarsSource(pl.DataFrame({name: vector})).scan([name])
    column = read_table(scan, workers, Silence()).columns[name]
    if column.missing:
        raise DataError(f"{name!r} is missing in {column.missing:,} of the rows. Fill them in.")
    return column

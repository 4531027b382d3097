"""Parts an audit by decision, where `drop_undecided` leaves each decision its own rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from ifscale.errors import Problems
from ifscale.sources.base import Source
from ifscale.sources.spool import Spooled
from ifscale.spec.model import Spec
from ifscale.spec.resolve import resolve


def may_differ(spec: Spec) -> bool:
    return spec.drop_undecided and len(spec.decisions) > 1


def rereadable(source: Source, spec: Spec) -> Source:
    """Each cohort reads the source anew."""
    if not may_differ(spec) or source.is_rereadable or source.stated_rows() is not None:
        return source
    wanted = resolve(spec, source.columns, Problems()).columns
    return Spooled(source, [name for name in wanted if name in source.columns])


def by_decision(spec: Spec) -> list[Spec]:
    if not may_differ(spec):
        return [spec]
    return [
        replace(spec, decisions=(own,), beside=tuple(d for d in spec.decisions if d is not own))
        for own in spec.decisions
    ]


def cohorts(source: Source, spec: Spec, *, must_part: bool) -> tuple[list[Spec], int]:
    """Their specs, and if there are several the number of rows that have any decision.

    Decisions that all have the same rows share one search, unless they `must_part`.
    """
    columns = spec.decision_columns
    if not may_differ(spec) or not set(columns) <= set(source.columns):
        return [spec], 0
    with_any, with_all = _decided(source, columns)
    return (by_decision(spec) if must_part or with_all < with_any else [spec]), with_any


def _decided(source: Source, columns: Sequence[str]) -> tuple[int, int]:
    with_any = with_all = 0
    for batch in source.scan(columns).batches:
        present = np.array([_is_present(column.alias("")) for column in batch])
        with_any += int(present.any(axis=0).sum())
        with_all += int(present.all(axis=0).sum())
    return with_any, with_all


def _is_present(values: pl.Series) -> np.ndarray:
    return (values.fill_nan(None) if values.dtype.is_float() else values).is_not_null().to_numpy()

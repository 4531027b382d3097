"""Runs over time: their records, and what makes them incomparable."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from itertools import pairwise
from typing import Any, Self

from ifscale.results.summary import MEASURES, Summary
from ifscale.wording import listed

CASE = ("decision_column", "similarity", "k")

_MOST_GROWTH = 0.2
# Adding a decision, a similarity or a k leaves the others' metrics alone, so those are not here.
_SHARED_SETTINGS = ("match", "delta", "penalty", "ties", "drop_undecided")
_UNORDERED = {"decision", "positive", "negative", "features", "categorical", "match"}
_UNORDERED |= {"missing", "text_columns", "number_columns"}
_COLUMN_NAMES = _UNORDERED - {"positive", "negative", "missing"}
_DATE = re.compile(r"(?<!\d)(19|20)\d\d([-_/]?\d\d){1,2}([ T]\d\d[\d:.+Z-]*)?(?!\d)")


@dataclass(frozen=True)
class PastRun:
    run_id: str
    created: str
    rows: int
    mode: str
    spec: Mapping[str, Any]
    metrics: Sequence[Mapping[str, Any]]

    @classmethod
    def of(cls, summary: Summary, name: str = "") -> Self:
        """`name` stands in for the run id of an audit that had none."""
        facts = (summary[key] for key in ("created", "rows", "mode", "spec", "metrics"))
        return cls(summary.get("run_id") or name, *facts)


def in_order(runs: Iterable[PastRun]) -> list[PastRun]:
    return sorted(runs, key=lambda run: (run.created, run.run_id))


def history_records(runs: Iterable[PastRun]) -> list[dict[str, Any]]:
    """A record for each run, decision column, similarity and k."""
    return [
        {"run_id": run.run_id, "created": run.created, "rows": run.rows}
        | {key: record[key] for key in (*CASE, *MEASURES)}
        for run in runs
        for record in run.metrics
    ]


def history_warnings(runs: Sequence[PastRun]) -> list[str]:
    """Why a step from one run to the next may say nothing about the decisions."""
    warnings = []
    for before, after in pairwise(runs):
        both = f"Runs {before.run_id!r} and {after.run_id!r}"
        if changed := list(_changed_settings(before, after)):
            hint = " Audit with --baseline to keep the ranges." * any(
                name.endswith(".ranges") for name in changed
            )
            warnings.append(
                f"{both} differ in {listed(changed)}, so their metrics are not comparable.{hint}"
            )
        if changed := list(_changed_selection(before.spec, after.spec)):
            warnings.append(
                f"{both} differ in {listed(changed)}, so they may be of different populations."
            )
        if abs(after.rows - before.rows) > _MOST_GROWTH * before.rows:
            warnings.append(
                f"{both} have {before.rows:,} and {after.rows:,} rows. Consistency rises with the "
                "row count, and LICC is a count, so they change even if the decision rule does not."
            )
    return warnings


def _changed_settings(before: PastRun, after: PastRun) -> Iterator[str]:
    if before.mode != after.mode:
        yield "mode"
    for key in _SHARED_SETTINGS:
        if not is_same_setting(key, before.spec.get(key), after.spec.get(key)):
            yield key
    for section in ("decisions", "similarity"):
        old, new = before.spec[section], after.spec[section]
        for name in (name for name in old if name in new):
            for key in {**old[name], **new[name]}:
                is_same = is_same_setting(key, old[name].get(key), new[name].get(key))
                if key != "favourable" and not is_same:
                    yield f"{section}.{name}.{key}"


def _changed_selection(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    """A schedule moves dates and batch numbers on, so those are no change."""
    for key in ("table", "query", "where"):
        if _undated(old.get(key)) != _undated(new.get(key)):
            yield key
    earlier, later = old.get("param") or {}, new.get("param") or {}
    for name in (name for name in earlier if name in later):
        if len({re.sub(r"\d+", "0", str(one[name])).lower() for one in (earlier, later)}) > 1:
            yield f"param.{name}"


def _undated(sql: str | None) -> list[str]:
    return _DATE.sub("0", sql or "").split()


def is_same_setting(key: str, one: Any, other: Any) -> bool:
    """Whether two summaries' values of a key mean the same, however they were written."""
    if key == "weights" and isinstance(one, Mapping) and isinstance(other, Mapping):
        return all(one.get(name, 1) == other.get(name, 1) for name in {*one, *other})
    if key not in _COLUMN_NAMES:  # "1" and "01" are two columns
        one, other = _meaning(one), _meaning(other)
    if key in _UNORDERED and one is not None and other is not None:
        return set(one) == set(other)
    return bool(one == other)


def _meaning(value: Any) -> Any:
    """Makes a flag's "1" equal to a spec's 1, and to 1.0."""
    if isinstance(value, Mapping):
        return {key: _meaning(one) for key, one in value.items()}
    if isinstance(value, list):
        return [_meaning(one) for one in value]
    if isinstance(value, bool):
        return str(value).lower()
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        return value
    return number if number.is_finite() else value

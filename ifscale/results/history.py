"""Runs over time: their records, and what makes them incomparable."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self, cast

from ifscale.catalogue import Use, shown_in
from ifscale.phrases import listed
from ifscale.summary.comparability import FIX_RANGES, differences
from ifscale.summary.types import Setting, SpecKeys, Summary, compared_rows, field

CASE = ("decision_column", "similarity", "k")

_MOST_GROWTH = 0.2
_DATE = re.compile(r"(?<!\d)(19|20)\d\d([-_/]?\d\d){1,2}([ T]\d\d[\d:.+Z-]*)?(?!\d)")


class HistoryRecord(Setting):
    """It also has the metrics that the catalogue shows in history."""

    run_id: str
    created: str
    as_of: str | None
    rows: int


@dataclass(frozen=True)
class PastRun:
    run_id: str
    created: str
    rows: int
    mode: str
    spec: SpecKeys
    metrics: Sequence[Mapping[str, object]]
    compared: int  # the rows among which neighbours were sought

    @classmethod
    def of(cls, summary: Summary, name: str = "") -> Self:
        """`name` stands in for the run id of an audit that had none."""
        facts = summary["created"], summary["rows"], summary["mode"]
        return cls(
            summary["run_id"] or name,
            *facts,
            summary["spec"],
            summary["metrics"],
            compared_rows(summary),
        )


def in_order(runs: Iterable[PastRun]) -> list[PastRun]:
    return sorted(
        runs, key=lambda run: (run.spec.get("as_of") or run.created, run.created, run.run_id)
    )


def history_records(runs: Sequence[PastRun]) -> list[HistoryRecord]:
    """A record for each run, decision column, similarity and k."""
    keys = (*CASE, *shown_in(Use.HISTORY, [record for run in runs for record in run.metrics]))
    records = [
        {"run_id": run.run_id, "created": run.created, "as_of": run.spec.get("as_of")}
        | {"rows": run.rows}
        | {key: record.get(key) for key in keys}
        for run in runs
        for record in run.metrics
    ]
    return cast(list[HistoryRecord], records)


def history_warnings(runs: Sequence[PastRun]) -> list[str]:
    """Why a step from one run to the next may say nothing about the decisions."""
    warnings = []
    for before, after in _steps([run for run in runs if run.rows]):
        both = f"Runs {before.run_id!r} and {after.run_id!r}"
        is_against = after.spec.get("against") is not None
        now, then = ({**run.spec, "mode": run.mode} for run in (after, before))  # what auto chose
        if found := [
            difference for difference in differences(now, then) if not difference.is_of_scope
        ]:
            changed = [difference.key for difference in found]
            fix = FIX_RANGES if is_against else "Audit with --baseline to keep the ranges."
            hint = f" {fix}" if any(difference.is_range for difference in found) else ""
            warnings.append(
                f"{both} differ in {listed(changed)}, so their metrics are not comparable.{hint}"
            )
        if changed := list(_changed_selection(before.spec, after.spec)):
            warnings.append(
                f"{both} differ in {listed(changed)}, so they may be of different populations."
            )
        if abs(after.compared - before.compared) > _MOST_GROWTH * before.compared:
            of = "populations of " if is_against else ""
            warnings.append(
                f"{both} have {of}{before.compared:,} and "
                f"{after.compared:,} rows. Consistency rises with the row count, and LICC is a "
                "count, so they change even if the decision rule does not."
            )
    return warnings


def _steps(runs: Sequence[PastRun]) -> Iterator[tuple[PastRun, PastRun]]:
    """Each run after the last that had one of its decisions, since audits may share a sink."""
    latest: dict[str, int] = {}
    for place, run in enumerate(runs):
        earlier = {latest[name] for name in run.spec["decisions"] if name in latest}
        yield from ((runs[before], run) for before in sorted(earlier))
        latest |= dict.fromkeys(run.spec["decisions"], place)


def _changed_selection(old: SpecKeys, new: SpecKeys) -> Iterator[str]:
    """A schedule moves dates and batch numbers on, so those are no change."""
    for key in ("table", "query", "where"):
        if _undated(field(old, key)) != _undated(field(new, key)):
            yield key
    earlier, later = old.get("param") or {}, new.get("param") or {}
    for name in (name for name in earlier if name in later):
        if len({re.sub(r"\d+", "0", str(run[name])).lower() for run in (earlier, later)}) > 1:
            yield f"param.{name}"


def _undated(sql: str | None) -> list[str]:
    return _DATE.sub("0", sql or "").split()

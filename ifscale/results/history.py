"""Runs over time: their records, and what makes them incomparable."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

from ifscale.results.summary import Summary
from ifscale.wording import listed

CASE = ("decision_column", "similarity", "k")
MEASURES = ("consistency", "licc", "pcs", "bcc", "bcc_penalty")

_MOST_GROWTH = 0.2
# Adding a decision, a similarity or a k leaves the others' metrics alone, so those are not here.
_SHARED_SETTINGS = ("match", "delta", "penalty", "ties", "drop_undecided")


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
        if abs(after.rows - before.rows) > _MOST_GROWTH * before.rows:
            warnings.append(
                f"{both} have {before.rows:,} and {after.rows:,} rows. Consistency rises with the "
                "row count, and LICC is a count, so they change even if the decision rule does not."
            )
    return warnings


def _changed_settings(before: PastRun, after: PastRun) -> Iterator[str]:
    if before.mode != after.mode:
        yield "mode"
    yield from (key for key in _SHARED_SETTINGS if before.spec.get(key) != after.spec.get(key))
    for section in ("decisions", "similarity"):
        old, new = before.spec[section], after.spec[section]
        for name in (name for name in old if name in new):
            for key in {**old[name], **new[name]}:
                if key != "favourable" and old[name].get(key) != new[name].get(key):
                    yield f"{section}.{name}.{key}"

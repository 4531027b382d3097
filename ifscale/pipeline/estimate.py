"""Adds intervals for the exact values to the records of an approximate or sampled audit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ifscale.metrics.intervals import Known, Rows, estimate_count, estimate_mean
from ifscale.metrics.scores import SAME_SCORE, Scores, flagged
from ifscale.pipeline.modes.answers import Answers
from ifscale.pipeline.prepare import Prepared
from ifscale.pipeline.score import Case, score_cases
from ifscale.runtime.arrays import Array

Record = dict[str, Any]

_COUNTS = ("licc", "scored", "short", "unscored", "licc_expected")


@dataclass(frozen=True)
class _Values:
    """What each sampled row adds to each metric."""

    scored: Array
    by_metric: dict[str, Array]

    def rows(self, metric: str, chosen: Array | slice) -> Rows:
        values = self.by_metric[metric][chosen]  # NaN where the metric leaves the row out
        return Rows(values, self.scored[chosen] & ~np.isnan(values))


class Estimator:
    def __init__(self, prepared: Prepared, answers: Answers) -> None:
        assert answers.sample
        self._prepared, self._answers, self._rows = prepared, answers, answers.sample.rows
        self._exact = score_cases(prepared, self._rows, answers.sample.found)
        approximate = [one.of_rows(self._rows) for one in answers.everyone]
        self._known = score_cases(prepared, self._rows, approximate) if approximate else {}

    def qualify_metrics(
        self, case: Case, records: list[Record], group_of_row: Array | None
    ) -> None:
        """Give intervals to the record of all rows, or to the records of each group."""
        exact = self._values(case, self._exact[case])
        known = self._values(case, self._known[case]) if self._known else None
        groups = np.zeros(len(self._rows)) if group_of_row is None else group_of_row[self._rows]
        for group, record in enumerate(records):
            chosen = np.flatnonzero(groups == group)
            record["sampled"] = len(chosen)
            record["intervals"] = self._intervals(case, record, exact, known, chosen)
            if known:
                self._add_flag_errors(record, exact, known, chosen)
        if known and group_of_row is None:
            records[0]["recall"] = self._answers.searches[case.similarity]["recall"][case.size]

    def qualify_changes(self, a: Case, b: Case, record: Record) -> None:
        exact = self._changes(self._exact[a], self._exact[b])
        known = self._changes(self._known[a], self._known[b]) if self._known else None
        total, everyone = self._prepared.table.rows, slice(None)
        intervals = record["intervals"] = {
            name: _mean_interval(name, record, exact, known, everyone, total)
            for name in ("sric", "prop_change")
        }
        differences = exact.scored.astype(float) - (known.scored if known else 0)
        start = record["scored"] if known else 0
        intervals["scored"] = list(estimate_count(differences, total, start, -bool(known))[1:])
        seen = float(exact.by_metric["max_change"][exact.scored].max(initial=0))
        is_whole = len(self._rows) == total
        intervals["max_change"] = [seen, seen if is_whole else 1.0]
        if not known:
            record["max_change_is_lower_bound"] = not is_whole

    def _values(self, case: Case, scores: Scores) -> _Values:
        spec, c = self._prepared.spec, scores.consistency
        is_flagged, scored = flagged(c, spec.delta), scores.neighbours > 0
        positive = self._prepared.outcomes[case.decision].positive[self._rows]
        by_metric = {
            "consistency": c,
            "pcs": ~is_flagged,
            "bcc": np.where(is_flagged, 0, c),
            "bcc_penalty": np.where(is_flagged, spec.penalty, c),
            "positive_rate": positive,
            "flag_rate": is_flagged,
            "flag_rate_positive": np.where(positive, is_flagged, np.nan),
            "flag_rate_negative": np.where(positive, np.nan, is_flagged),
            "licc": is_flagged,
            "scored": scored,
            "short": scored & (scores.neighbours < spec.k[case.size]),
            "unscored": ~scored,
            "licc_expected": np.nan_to_num(scores.flag_chance),
        }
        return _Values(scored, {name: values.astype(float) for name, values in by_metric.items()})

    def _changes(self, a: Scores, b: Scores) -> _Values:
        delta, change = self._prepared.spec.delta, np.abs(a.consistency - b.consistency)
        crossed = flagged(a.consistency, delta) != flagged(b.consistency, delta)
        by_metric = {"sric": crossed, "prop_change": change > SAME_SCORE, "max_change": change}
        return _Values(~np.isnan(change), by_metric)

    def _intervals(
        self, case: Case, record: Record, exact: _Values, known: _Values | None, chosen: Array
    ) -> Record:
        spec, total, intervals = self._prepared.spec, record["rows"], {}
        for name, values in exact.by_metric.items():
            if name not in _COUNTS:
                least = spec.penalty if name == "bcc_penalty" else 0
                intervals[name] = _mean_interval(name, record, exact, known, chosen, total, least)
            elif not known:
                intervals[name] = list(estimate_count(values[chosen], total, 0, 0)[1:])
            elif name != "licc_expected":
                differences = values[chosen] - known.by_metric[name][chosen]
                # A confirmed flag is never taken back.
                lowest = 0 if name == "licc" and spec.mode.confirm_flags else -1
                intervals[name] = list(estimate_count(differences, total, record[name], lowest)[1:])
        if not spec.match and spec.similarities[case.similarity].max_distance is None:
            intervals |= {"scored": [total, total], "short": [0, 0], "unscored": [0, 0]}
            if known:
                intervals["positive_rate"] = [record["positive_rate"]] * 2
        return intervals

    def _add_flag_errors(
        self, record: Record, exact: _Values, known: _Values, chosen: Array
    ) -> None:
        errors = exact.by_metric["licc"][chosen] - known.by_metric["licc"][chosen]
        for name, wrong in (("missed_flags", errors > 0), ("false_flags", errors < 0)):
            value, *interval = estimate_count(wrong.astype(float), record["rows"], 0, 0)
            record[name] = None if value is None else round(value)
            record["intervals"][name] = interval
        if self._prepared.spec.mode.confirm_flags:
            record["intervals"]["false_flags"] = [0, 0]


def _mean_interval(
    name: str,
    record: Record,
    exact: _Values,
    known: _Values | None,
    chosen: Array | slice,
    total: int,
    least: float = 0,
) -> list[float]:
    positive = record.get("positive_rate") or 0
    share = {"flag_rate_positive": positive, "flag_rate_negative": 1 - positive}.get(name, 1)
    start = (
        Known(record[name] or 0, round(share * (record["scored"] or 0)), known.rows(name, chosen))
        if known
        else None
    )
    estimate = estimate_mean(exact.rows(name, chosen), total, least, start)
    return [estimate.low, estimate.high]

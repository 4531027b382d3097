"""Adds intervals for the exact values to the records of an approximate or sampled audit."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ifscale.metrics import changes
from ifscale.metrics.formulas import FORMULAS, Formula, Sums
from ifscale.metrics.intervals import Known, Rows, estimate_count, estimate_mean
from ifscale.metrics.totals import Layers, Totals, sums_by_row
from ifscale.outcomes.people import People
from ifscale.pipeline.cases import Case
from ifscale.pipeline.modes.answers import Answers
from ifscale.pipeline.score import score_cases, tallied
from ifscale.runtime.arrays import Array
from ifscale.spec.model import Spec
from ifscale.table.groups import Grouping, Members

Record = dict[str, Any]


class Estimator:
    """It holds the sample's exact scores, and in approx mode the known, approximate ones too."""

    def __init__(self, spec: Spec, people: People, answers: Answers) -> None:
        assert answers.sample
        self._spec, self._people, self._answers = spec, people, answers
        self._rows, found = answers.sample
        weights = people.weights_at(self._rows)
        self._weights = np.ones(len(self._rows)) if weights is None else weights
        approximate = [answer.of_rows(self._rows) for answer in answers.everyone]
        self._scores = [
            score_cases(spec, people, self._rows, result)
            for result in (found, approximate)
            if result
        ]

    def qualify_metrics(
        self, case: Case, records: list[Record], totals: Totals, grouping: Grouping | None
    ) -> None:
        """Give intervals to the record of all rows, or to the records of each group."""
        spec, people, rows = self._spec, self._people, self._rows
        sides = [
            sums_by_row(
                scores,
                tallied(people, case.decision, rows, scores),
                spec.k[case.size],
                spec.delta,
            )
            for scores in (side[case] for side in self._scores)
        ]
        members = grouping.members(rows) if grouping else [Members.everyone(len(rows))]
        groups = ((some, group) for some in members for group in range(some.groups))
        for number, (record, (some, group)) in enumerate(zip(records, groups, strict=True)):
            chosen = np.flatnonzero(some.group_of_row == group)
            shares = np.ones(len(chosen)) if some.shares is None else some.shares
            layers = shares, shares * self._weights[chosen]
            own = [
                Layers(
                    *(Sums._make([*(side[:, chosen] * weight), spec.penalty]) for weight in layers)
                )
                for side in sides
            ]
            # Every row has some share in such a group, so the whole sample speaks for it.
            drawn_from = record["rows"] if some.shares is None else people.rows
            record["sampled"] = round(shares.sum())
            whole = totals.of_group(number, 0)
            record["intervals"] = self._intervals(case, record, own, whole, drawn_from)
            if sides[1:]:
                self._add_flag_errors(record, own[0].counted, own[1].counted, drawn_from)
        if sides[1:] and grouping is None:
            records[0]["recall"] = self._answers.searches[case.similarity]["recall"][case.size]

    def qualify_changes(self, a: Case, b: Case, record: Record, weight: float) -> None:
        """`weight` is that of the rows that are scored under both."""
        delta, total = self._spec.delta, self._people.rows
        sides = [changes.by_row(s[a].consistency, s[b].consistency, delta) for s in self._scores]
        scored = [~np.isnan(change) for *_, change in sides]
        intervals = record["intervals"] = {}
        for at, name in enumerate(("sric", "prop_change")):
            rows = [
                Rows(side[at] * among * self._weights, among * self._weights)
                for side, among in zip(sides, scored, strict=True)
            ]
            intervals[name] = _mean_interval(rows, total, record[name], weight)
        intervals["scored"] = _count_interval(scored, total, record["scored"])
        seen = float(sides[0][2][scored[0]].max(initial=0))
        is_whole = len(self._rows) == total
        intervals["max_change"] = [seen, seen if is_whole else 1.0]
        if not sides[1:]:
            record["max_change_is_lower_bound"] = not is_whole

    def _intervals(
        self, case: Case, record: Record, sides: list[Layers], whole: Layers, total: int
    ) -> Record:
        spec, is_approx = self._spec, len(sides) > 1

        def interval(name: str, formula: Formula) -> list[float]:
            own = [side.for_(formula) for side in sides]
            if (among := formula.among) is None:
                is_sure = name == "licc" and spec.mode.confirm_flags  # no flag is taken back
                ends = _count_interval(list(map(formula.amount, own)), total, record[name], is_sure)
                return [min(end, record["rows"]) for end in ends]
            rows = [Rows(formula.amount(side), among(side)) for side in own]
            weight = float(among(whole.weighed))
            return _mean_interval(rows, total, record[name], weight, formula.least(own[0]))

        intervals = {
            name: interval(name, formula)
            for name, formula in FORMULAS.items()
            if formula.has_interval
            and not (is_approx and record[name] is None and not formula.among)
        }
        if not self._people.expected:
            del intervals["explained_flags"]
        if not spec.limits(spec.similarities[case.similarity]):
            intervals |= {"scored": [record["rows"]] * 2, "short": [0, 0], "unscored": [0, 0]}
            for name in ("positive_rate", "mean_amount") if is_approx else ():
                if record[name] is not None:
                    intervals[name] = [record[name]] * 2
        return intervals

    def _add_flag_errors(self, record: Record, exact: Sums, known: Sums, total: int) -> None:
        errors = exact.flagged - known.flagged
        for name, wrong in (("missed_flags", errors), ("false_flags", -errors)):
            value, *interval = estimate_count(wrong.clip(0), total, 0, 0)
            record[name] = None if value is None else round(value)
            record["intervals"][name] = interval
        if self._spec.mode.confirm_flags:
            record["intervals"]["false_flags"] = [0, 0]


def _count_interval(
    sides: Sequence[Array], total: int, count: float, only_rises: bool = False
) -> list[float]:
    exact, *known = (side.astype(float) for side in sides)
    if not known:
        return list(estimate_count(exact, total, 0, 0)[1:])
    return list(estimate_count(exact - known[0], total, count, 0 if only_rises else -1)[1:])


def _mean_interval(
    sides: Sequence[Rows], total: int, mean: float | None, among: float, least: float = 0
) -> list[float]:
    known = Known(mean or 0, among, sides[1]) if sides[1:] else None
    return list(estimate_mean(sides[0], total, least, known)[1:])

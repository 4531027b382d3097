"""Assembles summary.json from the reducers."""

import datetime as dt
import platform
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
import polars as pl

import ifscale
from ifscale.metrics.disparities import disparities
from ifscale.metrics.leads import LEAD_METRICS, count_leads, lead_figures
from ifscale.outcomes.base import Outcome
from ifscale.outcomes.people import People
from ifscale.pipeline.cases import Case
from ifscale.pipeline.estimate import Estimator
from ifscale.pipeline.modes.answers import Answers
from ifscale.pipeline.score import Reduced, groupings_of
from ifscale.pipeline.session import Provenance
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array
from ifscale.spec.model import Decision, Spec
from ifscale.spec.resolve import as_keys
from ifscale.summary.file import FORMAT
from ifscale.summary.types import DecisionLabels, Input, Summary
from ifscale.table.groups import Grouping, Members

Record = dict[str, Any]
LeadCounts = list[list[Array]]  # by decision column, then for all rows and by each grouping

# An approximate search may not see the whole of a tie.
_NEED_WHOLE_TIES = dict.fromkeys(["licc_expected", "consistency_bounds", "licc_bounds"])
_MOST_UNSCORED = 0.2
_WITHOUT_LEADS = dict.fromkeys([*LEAD_METRICS, "explained_flags"])


def summarise(
    spec: Spec,
    people: People,
    provenance: Provenance,
    answers: Answers,
    reduced: Reduced,
    leads: LeadCounts | None = None,
) -> Summary:
    """What the later stages find is still empty. `leads` stands in for the people's own."""
    sections: dict[str, Any] = Records(spec, people, answers, reduced, leads).by_section()
    against = spec.against and _absolute(spec.against)
    return {
        "format": FORMAT,
        "rows": people.rows,
        "dropped_undecided": len(people.table.dropped),
        "mode": answers.mode,
        "seed": spec.mode.seed,
        "sample_size": len(answers.sample.rows) if answers.sample else None,
        "warnings": [],
        "guesses": [],
        "left_out": provenance.left_out,
        "missing_values": provenance.missing_values,
        "files": [],
        "decisions": list(map(_labels, spec.decisions, people.outcomes)),
        "metrics": sections["metrics"],
        "robustness": sections["robustness"],
        "groups": sections["groups"],
        "classes": sections["classes"],
        "disparities": sections["disparities"],
        "comparisons": [],
        "contributions": [],
        "units": [],
        "shifts": [],
        "distributions": sections["distributions"],
        "changes": sections["changes"],
        "approximation": answers.searches,
        "spec": as_keys(replace(spec, input=_absolute(spec.input), against=against)),
        "as_of": spec.as_of,
        "against": provenance.against,
        "inputs": cast(list[Input], provenance.fingerprints),
        "created": dt.datetime.now(dt.UTC).isoformat(timespec="seconds"),
        "versions": {
            "ifscale": ifscale.__version__,
            "python": platform.python_version(),
            "numpy": np.__version__,
            "numba": numba.__version__,
            "polars": pl.__version__,
        },
        "hot_spots": [],
        "drivers": [],
        "models": [],
        "concentrations": [],
        "run_id": None,
        "timings": {},
        "baseline": None,
        "gates": [],
        "passed": True,
    }


def _labels(decision: Decision, outcomes: Outcome) -> DecisionLabels:
    labels = {"decision_column": decision.column, "positive": None, "negative": None}
    return cast(DecisionLabels, labels | {"favourable": decision.favourable} | outcomes.summary())


def lead_counts(spec: Spec, people: People) -> LeadCounts:
    def counted(decision: int, span: range) -> list[Array]:
        rows, outcomes = np.arange(span.start, span.stop), people.outcomes[decision]
        is_lead = people.expected[decision].take(rows).leads(spec.lead_limit(decision))
        positive = outcomes.positive_at(rows)
        members = [[Members.everyone(len(rows))]]
        members += (one.members(rows) for one in groupings_of(people, decision))
        return [count_leads(is_lead, positive, one, people.weights_at(rows)) for one in members]

    spans = tuning.spans(people.rows, 4 * tuning.CHUNK_ROWS) or [range(0)]
    return [
        [np.sum(one, axis=0) for one in zip(*(counted(decision, s) for s in spans), strict=True)]
        for decision in range(len(people.expected))
    ]


def unscored_warnings(summary: Summary) -> Iterator[str]:
    shares = {one["similarity"]: (one["unscored"] or 0) / one["rows"] for one in summary["metrics"]}
    for name, share in shares.items():
        if _MOST_UNSCORED < share < 1:
            yield (
                f"Under {name!r}, {share:.0%} of the rows have no neighbour, and the metrics and "
                "their gates say nothing about them. Loosen match, tolerance or max_distance."
            )


def _absolute(names: tuple[str, ...]) -> tuple[str, ...]:
    """So that the input can be found again from any working directory."""
    return tuple(name if "://" in name else str(Path(name).absolute()) for name in names)


class Records:
    """The reducers' results, scaled to the table and with intervals where the mode needs that."""

    def __init__(
        self,
        spec: Spec,
        people: People,
        answers: Answers,
        reduced: Reduced,
        leads: LeadCounts | None = None,
    ) -> None:
        self._people, self._reduced, self._spec = people, reduced, spec
        self._estimator = Estimator(spec, people, answers) if answers.sample else None
        self._unknown = _NEED_WHOLE_TIES if answers.mode == "approx" else {}
        self._scale = people.rows / max(1, answers.size) if answers.sample else 1.0
        self._leads = [list(map(lead_figures, one)) for one in leads or lead_counts(spec, people)]

    def _figures(self, case: Case, number: int, grouping: Grouping | None) -> list[Record]:
        """Of each group of the `number`-th grouping, or of all rows."""
        spec, people, totals = self._spec, self._people, self._reduced.totals[case][number]
        totals, records = totals if grouping else totals.pooled(), []
        for group, rows in enumerate(grouping.sizes if grouping else [people.rows]):
            leads = self._leads[case.decision][number][group] if self._leads else _WITHOUT_LEADS
            records.append(totals.finish(spec.penalty, group, rows) | leads | self._unknown)
        if self._estimator:
            self._estimator.qualify_metrics(case, records, totals, grouping)
        heaviest = None if spec.row_weight is None else people.heaviest
        for record in records:
            people.outcomes[case.decision].in_own_terms(record, heaviest)
        return records

    def by_section(self) -> dict[str, list[Record]]:
        cases = list(self._reduced.totals)
        groupings = [(case, records) for case in cases for records in self._groups(case)]
        return {
            "metrics": [self._metrics(case) for case in cases],
            "robustness": [self._robustness(*pair) for pair in self._reduced.changes],
            "groups": [record for _, records in groupings for record in records],
            "classes": [record for case in cases for record in self._classes(case)],
            "disparities": [
                {"column": records[0]["column"]} | case.names(self._spec) | disparity
                for case, records in groupings
                for disparity in disparities(records)
            ],
            "distributions": [
                _without_delta(case.names(self._spec)) | totals[0].distribution(self._scale)
                for case, totals in self._reduced.totals.items()
            ],
            "changes": [
                _without_delta(self._pair_names(*pair)) | changes.distribution(self._scale)
                for pair, changes in self._reduced.changes.items()
            ],
        }

    def _metrics(self, case: Case) -> Record:
        return case.names(self._spec) | self._figures(case, 0, None)[0]

    def _classes(self, case: Case) -> Iterator[Record]:
        outcomes = self._people.outcomes[case.decision]
        if (grouping := outcomes.grouping()) is None:
            return
        groupings = groupings_of(self._people, case.decision)
        totals = self._reduced.totals[case]
        for group, record in enumerate(self._figures(case, len(groupings), grouping)):
            shares = totals[-1].mean_details(group)
            record["neighbour_shares"] = shares and shares[: len(outcomes.labels)]
            named = {"decision_class": outcomes.labels[group]} | case.names(self._spec)
            yield named | self._unless_small(record)

    def _unless_small(self, record: Record) -> Record:
        is_small = record["rows"] < self._spec.min_group_size
        return dict.fromkeys(record) | {"rows": record["rows"]} if is_small else record

    def _robustness(self, a: Case, b: Case) -> Record:
        record = self._pair_names(a, b) | self._reduced.changes[a, b].finish(self._scale)
        if self._estimator:
            self._estimator.qualify_changes(a, b, record, self._reduced.changes[a, b].weight)
        return record

    def _pair_names(self, a: Case, b: Case) -> Record:
        names, other = a.names(self._spec), b.names(self._spec)
        pair = {"decision_column": None, "a": names.pop("similarity"), "b": other["similarity"]}
        return pair | names

    def _groups(self, case: Case) -> Iterator[list[Record]]:
        for number, grouping in enumerate(self._people.groupings, 1):
            records = map(self._unless_small, self._figures(case, number, grouping))
            yield [
                {"column": grouping.name, "value": label} | case.names(self._spec) | record
                for label, record in zip(grouping.labels, records, strict=True)
            ]


def _without_delta(names: Record) -> Record:
    return {key: value for key, value in names.items() if key != "delta"}

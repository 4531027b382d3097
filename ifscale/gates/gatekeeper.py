"""Holds a result to its gates, and to its baseline."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy

from ifscale.catalogue import METRICS
from ifscale.errors import Problems
from ifscale.gates.baseline import Baseline, Summed
from ifscale.gates.scope import check_groups, check_settings, refusal, selected
from ifscale.gates.verdicts import verdict
from ifscale.results.junit import junit_document
from ifscale.results.targets import JUNIT, Target
from ifscale.runtime.progress import Progress
from ifscale.similarity.screening import NO_GUESSES, Screening
from ifscale.spec.gates import Gate
from ifscale.spec.model import Resources, Spec
from ifscale.summary.types import Summary, Verdict
from ifscale.summary.verdicts import alerts, idle_gates, tripped


class Gatekeeper:
    def __init__(self, spec: Spec, resources: Resources, progress: Progress) -> None:
        gates, problems = resources.gates, Problems()
        self._gates, self._progress = gates.conditions, progress
        self._junit: Target | None = None
        self._baseline: Baseline | None = None
        self._labels: dict[str, list[str | None]] = {}
        for gate in self._gates:
            with problems:
                check_settings(gate, spec)
            if gate.is_change and not gates.baseline:
                problems.add(refusal(gate, "is on a change. Give --baseline DIR to measure from."))
        if gates.junit:
            with problems:
                self._junit = Target(JUNIT, "--junit", gates.junit, [resources.out, *spec.input])
        if gates.baseline:
            with problems:
                self._baseline = Baseline(gates.baseline, resources.out)
        problems.raise_any()

    def of_cohort(self, spec: Spec) -> "Gatekeeper":
        """With the gates and the baseline of its decisions. It notes their groups for `judge`."""
        narrowed, columns = copy(self), {None, *spec.decision_columns}
        narrowed._gates = tuple(gate for gate in self._gates if gate.decision in columns)
        narrowed._baseline = self._baseline and self._baseline.of_cohort(spec)
        return narrowed

    def lend(self, spec: Spec) -> Spec:
        return self._baseline.lend(spec) if self._baseline else spec

    @property
    def screening(self) -> Screening:
        return self._baseline.screening if self._baseline else NO_GUESSES

    def fitting(self, columns: Sequence[str]) -> AbstractContextManager[None]:
        """Around the read, so that an input which does not fit the baseline is named as such."""
        return self._baseline.fitting(columns) if self._baseline else nullcontext()

    def check(
        self,
        resolved: Spec,
        rows: int,
        summed: Summed,
        groups: dict[str, list[str | None]],
        compared: int,
    ) -> list[str]:
        """Refuse what cannot be judged, before the search starts. Gives warnings."""
        self._labels |= groups
        problems = Problems()
        if self._baseline:
            self._baseline.check(resolved)
        for gate in self._gates:
            with problems:
                check_groups(gate, resolved, groups)
                if self._baseline and gate.is_change:
                    self._baseline.check_covers(gate, groups)
        problems.raise_any()
        if not self._baseline:
            return []
        warnings = self._baseline.warnings(resolved, rows, summed, compared)
        return [*warnings, *self._baseline.gate_warnings(self._gates)]

    def judge(self, summary: Summary) -> None:
        """Add the verdicts to the summary."""
        summary["baseline"] = self._baseline.described() if self._baseline else None
        summary["gates"] = [
            verdict for gate in self._gates for verdict in self._verdicts(gate, summary)
        ]
        summary["passed"] = not tripped(summary["gates"], "fail")

    def judge_empty(self, summary: Summary) -> None:
        """Without rows, only a gate on a count of everybody has something to judge."""
        summary["gates"] = [
            verdict(gate, record, summary)
            for gate in self._gates
            if METRICS[gate.metric].kind == "count"
            and gate.section == "metrics"
            and not gate.is_change
            for record in selected(gate, summary, {})
        ]
        summary["passed"] = not tripped(summary["gates"], "fail")

    def _verdicts(self, gate: Gate, summary: Summary) -> list[Verdict]:
        records = selected(gate, summary, self._labels)
        if not records:  # the reference itself, under another spelling
            raise refusal(gate, "matches nothing. Choose a group other than the reference.")
        baseline = self._baseline if gate.is_change else None
        return [
            verdict(gate, record, summary, baseline.reading(gate, record) if baseline else None)
            for record in records
        ]

    def publish(self, summary: Summary) -> None:
        """Called once the other outputs are written."""
        if self._junit:
            self._junit.write(junit_document(summary))
        for alert in [*alerts(summary["gates"], "warn"), *idle_gates(summary["gates"])]:
            self._progress.warn(alert)

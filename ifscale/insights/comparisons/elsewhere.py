"""What each person would have got from the reference group's treatment, the typical unit or the
population. The models are those of the audit, fitted again on the same rows.
"""

from functools import cached_property

import numpy as np

from ifscale.insights.comparisons.adjustment import Adjustment, Batch, Question, adjust
from ifscale.insights.comparisons.rows import Rows, Totals
from ifscale.insights.comparisons.shifts import expected_by_history
from ifscale.insights.comparisons.study import Plan
from ifscale.insights.comparisons.units import group_label
from ifscale.pipeline.executor import Executor
from ifscale.runtime.arrays import Doubles, Longs
from ifscale.summary.types import Finding


class Elsewhere:
    def __init__(self, executor: Executor) -> None:
        self._executor, self._models = executor, dict[Question, Adjustment]()

    @cached_property
    def _plan(self) -> Plan:
        plan = Plan.of(self._executor)
        assert plan
        return plan

    def expected(self, finding: Finding, wanted: Longs) -> Doubles:
        """For some ascending rows: the amount, or the chance of the outcome that is compared."""
        executor = self._executor
        if finding["kind"] == "shift":
            return expected_by_history(executor, finding, wanted)
        reading, model = self._plan.reading, self._model(finding)
        named = {key: finding[key] for key in ("decision_column", "decision_class")}
        at = [own.named(executor.spec) for own in reading.figures].index(named)
        found = np.empty(len(wanted))

        def predict(rows: Rows) -> Totals:
            some = slice(*wanted.searchsorted([rows.span.start, rows.span.stop]))
            if some.start < some.stop:
                batch = Batch(model, rows.take(wanted[some] - rows.span.start))
                is_gap, unit = finding["kind"] == "gap", str(finding["column"])
                left = batch.as_reference(at) if is_gap else batch.of_unit(at, unit).values
                found[some] = batch.rows.values[at] - left
            return {}

        reading.total(executor, "Finding who was affected", predict)
        return reading.figures[at].centre + reading.figures[at].unit * found

    def _model(self, finding: Finding) -> Adjustment:
        plan, questions = self._plan, self._plan.questions(self._executor.session)
        question = next(own for own, slots in questions if self._answers(own, slots, finding))
        if question not in self._models:
            fitted = adjust(self._executor, plan.reading, plan.sampled, question)
            self._models[question] = fitted.model
        return self._models[question]

    def _answers(self, question: Question, slots: list[int], finding: Finding) -> bool:
        session = self._executor.session
        if finding["kind"] == "unit" and finding["group"] is None:
            return 0 in slots
        grouping = session.people.groupings[question.grouping or 0]
        if finding["kind"] == "unit":
            labels = [group_label(grouping, group) for group in question.groups]
            return 0 in slots and finding["group"] in labels
        names = [session.spec.similarities[slot].name for slot in slots]
        asked = grouping.name, grouping.labels[question.reference or 0]
        return finding["similarity"] in names and asked == (finding["column"], finding["reference"])

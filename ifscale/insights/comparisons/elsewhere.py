"""What each person would have got from the reference group's treatment, the typical unit or the
population.

The audit's model learns a wrong that is done in only some grades or offices as the usual thing
there. A model of the standard rows alone does not, but has fewer rows to learn from. So the two
are blended, as far as that predicts the standard rows better when they are held out.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ifscale.insights.comparisons.adjustment import Adjustment, Batch, Question, adjust
from ifscale.insights.comparisons.rows import Rows, Totals, share_of
from ifscale.insights.comparisons.shifts import expected_by_history
from ifscale.insights.comparisons.study import Plan
from ifscale.pipeline.executor import Executor
from ifscale.runtime.arrays import Doubles, Longs
from ifscale.summary.types import Finding
from ifscale.table.literals import as_text

_LIGHT = 0.01  # so that the other rows speak only where no standard row is like them
_TINY = 1e-12


class _Predicted(NamedTuple):
    otherwise: Doubles  # for each row, under the standard treatment
    held_out: Doubles  # its error as it was treated, without its own help
    weights: Doubles


class Elsewhere:
    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._models: dict[tuple[Question, float, str | None], Adjustment] = {}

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
        reading, questions = self._plan.reading, self._plan.questions(executor.session)
        named = {key: finding[key] for key in ("decision_column", "decision_class")}
        at = [own.named(executor.spec) for own in reading.figures].index(named)
        question = next(own for own, slots in questions if self._answers(own, slots, finding))
        sample = self._plan.sampled.rows
        light = _LIGHT * self._standard(finding, question, sample).mean()
        pooled, apart = (self._predicted(finding, question, at, own) for own in (1, light))
        change = apart.held_out - pooled.held_out
        weighted = apart.weights * change
        trust = -(weighted @ pooled.held_out) / np.maximum(weighted @ change, _TINY)
        blend = pooled.otherwise + np.clip(trust, 0, 1) * (apart.otherwise - pooled.otherwise)
        return np.asarray(reading.figures[at].centre + reading.figures[at].unit * blend[wanted])

    def _predicted(self, finding: Finding, question: Question, at: int, light: float) -> _Predicted:
        """By a model in which the rows that are not standard have the weight `light`."""
        executor, plan = self._executor, self._plan

        def weigh(rows: Rows) -> Doubles:
            return rows.weights * np.maximum(self._standard(finding, question, rows), light)

        key = question, light, finding["id"] if light < 1 and finding["kind"] == "unit" else None
        if key not in self._models:
            weights = weigh(sample := plan.sampled.rows)
            sampled = plan.sampled._replace(rows=sample._replace(weights=weights / weights.mean()))
            self._models[key] = adjust(executor, plan.reading, sampled, question).model
        model, is_typical = self._models[key], finding["kind"] == "unit" and not finding["group"]
        codes = [
            columns
            for columns, _ in model.codes
            if not (is_typical and model.names[columns[0]] in question.units)
        ]
        parts = np.empty((4 + len(codes), executor.session.people.rows))

        def predict(rows: Rows) -> Totals:
            batch = Batch(replace(model, codes=()), rows)
            own = otherwise = batch.fitted(at)
            if finding["kind"] == "gap":
                otherwise = batch.fitted(at, question.reference)
            elif is_typical:
                otherwise = rows.values[at] - batch.of_unit(at, str(finding["column"])).values
            keys = (values[places] for values, places in map(batch.levels, codes))
            parts[:, rows.span] = own, otherwise, rows.values[at], weigh(rows), *keys
            return {}

        plan.reading.total(executor, "Finding who was affected", predict)
        fitted, (values, weights, *keys) = parts[:2], parts[2:]
        held_out = values - fitted[0]
        for code in keys:
            # Where columns multiply the amount, a job title adds more to a larger one.
            slopes = np.maximum(1 + model.figures[at].link.bend * fitted, _TINY)
            cells = np.unique(code, return_inverse=True)[1]
            own = weights * np.array([values - fitted[0], slopes[0]])
            sums = np.array([np.bincount(cells, part)[cells] for part in own])
            fitted += slopes * sums[0] / np.maximum(sums[1], _TINY)
            held_out -= slopes[0] * (sums[0] - own[0]) / np.maximum(sums[1] - own[1], _TINY)
        return _Predicted(fitted[1], held_out, weights)

    def _standard(self, finding: Finding, question: Question, rows: Rows) -> Doubles:
        """How far each row shows the treatment that the finding's people are set against."""
        session, number = self._executor.session, question.grouping or 0
        if finding["kind"] == "gap":
            return share_of(rows.members[number], question.reference or 0)
        name = str(finding["column"])
        level = as_text(session.table.columns[name].levels.values).to_list().index(finding["value"])
        concerned = (rows.matrix[:, self._plan.sampled.inputs.places[name].start] == level) * 1.0
        if finding["group"]:
            labels = {session.people.groupings[number].label_of(g): g for g in question.groups}
            concerned *= share_of(rows.members[number], labels[finding["group"]])
        return np.asarray(1 - concerned)

    def _answers(self, question: Question, slots: list[int], finding: Finding) -> bool:
        session = self._executor.session
        if finding["kind"] == "unit" and finding["group"] is None:
            return 0 in slots
        grouping = session.people.groupings[question.grouping or 0]
        if finding["kind"] == "unit":
            labels = [grouping.label_of(group) for group in question.groups]
            return 0 in slots and finding["group"] in labels
        names = [session.spec.similarities[slot].name for slot in slots]
        asked = grouping.name, grouping.labels[question.reference or 0]
        return finding["similarity"] in names and asked == (finding["column"], finding["reference"])

"""An adjustment with its sums over all the rows, from which gaps and units take their records."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ifscale.insights.comparisons.adjustment import Adjustment, Batch, Fitted, Question
from ifscale.insights.comparisons.controls import leak_reason
from ifscale.insights.comparisons.estimates import usual_margin
from ifscale.insights.comparisons.rows import Figure, Sampled, Totals
from ifscale.pipeline.session import Session
from ifscale.table.groups import Grouping

Record = dict[str, Any]

_MOST_LONE = 0.5


@dataclass(frozen=True)
class Answer:
    session: Session
    sampled: Sampled
    figures: Sequence[Figure]
    fitted: Fitted
    batch: Batch  # the sampled rows
    totals: Totals
    leaks: Sequence[Sequence[str]]  # for each figure, the default features that give it away

    @property
    def model(self) -> Adjustment:
        return self.fitted.model

    @property
    def question(self) -> Question:
        return self.model.question

    @property
    def grouping(self) -> Grouping:
        return self.session.people.groupings[self.question.grouping or 0]

    def named(self, figure: int) -> Record:
        return self.figures[figure].named(self.session.spec)

    def margin(self, figure: int, group: int | None = None) -> float:
        """By a group's rate, or else by everybody's."""
        own = self.figures[figure]
        if (given := self.session.spec.decisions[own.decision].margin) is not None:
            return given
        sums, weights = self.totals["values", figure], self.totals["weight"]
        mean, square = sums.sum(axis=0) / weights.sum()
        # The unit leaves out wild amounts, which would widen the margin until any gap is cleared.
        deviation = own.unit * np.sqrt(np.clip(square - mean**2, 0, 1))
        if group is not None and weights[group]:
            mean = sums[group, 0] / weights[group]
        return usual_margin(mean, deviation, is_rate=own.is_rate)

    @cached_property
    def too_fine(self) -> str | None:
        """The reason to withhold gaps, if a feature has too many values to be allowed for."""
        model, session = self.model, self.session
        exempt = {*session.spec.carry, *session.spec.vectors, *model.code_names}
        for name, size in zip(model.names, model.basis.sizes, strict=True):
            if size > 0 and name not in exempt:
                lone = np.sum(session.table.columns[name].levels.counts == 1) / session.people.rows
                if lone > _MOST_LONE:
                    return (
                        f"{lone:.0%} of the rows have a value of {name!r} that no other row has, "
                        "so it cannot be allowed for. Make it coarser, or leave it out with "
                        "--exclude."
                    )
        return None

    def leak(self, figure: int) -> str | None:
        """The reason to withhold its adjusted figures, if a control gives it away."""
        return leak_reason(self.session, self.leaks[figure], self.question.controls)

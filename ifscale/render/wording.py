"""The words and formats that depend on the type of a decision: one class for each type."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ifscale.render.blocks import Cell, Column
from ifscale.render.formats import amount, metric
from ifscale.spec.scales import allowed_gap
from ifscale.summary.cases import ExplainedCase
from ifscale.summary.records import matching
from ifscale.summary.types import Figures, Model, Summary, decision_labels, field

Rates = list[tuple[str, float | None]]


@dataclass(frozen=True)
class Wording:
    """What the types that are categories share."""

    column: str
    threshold: float | None = None
    favourable: str | None = None
    within: float | str | None = None
    lead_below: float | None = None
    positive: str | None = None  # this and the next are labels
    negative: str | None = None

    has_boundary = True  # near which even a sound rule has flags
    consistency_help = (
        "Consistency is the share of a person's k nearest neighbours who got the same decision. "
        "Read it against its value by chance, since giving everybody the same decision scores 1."
    )
    histogram_help = (
        "At 1, all of a person's neighbours got the same decision as they did; at 0, none did."
    )
    groups_help = "An overall flag rate also depends on which decisions a group gets."
    no_ties_help = "Nobody is scored, so there are no tie bounds."
    expected_help = (
        "The probability of the row's own decision, to a model that was not fitted on that row."
    )

    def got(self, label: str, positive: bool | None = None) -> str:
        """A decision, to follow "people who got". Only `favourable` allows a judgement."""
        plain = f"{self.column}{' = ' if self.threshold is None else ' '}{label}"
        if self.favourable is None or positive is None:
            return plain
        is_good = positive == (self.favourable == "positive")
        return f"the {'favourable' if is_good else 'unfavourable'} decision ({plain})"

    def favoured(self) -> str | None:
        return None

    def other_decision(self) -> str:
        """What a lead's comparators got."""
        return "another decision"

    def rates(self, summary: Summary, record: Figures, key: str) -> Rates:
        """A rate among those who got each decision."""
        return []

    def group_columns(self) -> list[Column]:
        return [
            metric("flag_rate", "Flag rate overall", "flagged"),
            metric("consistency"),
            metric("chance_consistency", page_only=True),
        ]

    def lead_columns(self) -> list[Column]:
        return [metric("lead_rate", "Lead rate overall", "rate")]

    def flag_reason(self, k: int, delta: float) -> str:
        if k == 1:
            return "the person most like them got a different decision"
        share = "half" if delta == 0.5 else f"{delta:.0%}"
        return f"fewer than {share} of the {k} people most like them got the same decision"

    @property
    def lead_limit(self) -> str:
        return f"{100 * (self.lead_below or 0):g}%"

    def lead_meaning(self) -> str:
        return (
            "A lead is a decision, flagged or not, to which a model of the other rows gives a "
            f"probability below {self.lead_limit}."
        )

    def lead_reason(self) -> str:
        return f"A model of the other decisions gives theirs a probability below {self.lead_limit}."

    def model_quality(self, model: Model) -> str:
        removed = f"removed {max(0, model['explained']):.1%} of the uncertainty about"
        if model["accuracy"] is None:  # over two classes
            return f"{removed} a class, on average (AUC {model['auc']:.2f})"
        right = f"got {model['accuracy']:.1%} of the decisions right"
        return f"{right}, and {removed} them (AUC {model['auc']:.2f})"

    def beside_neighbours(self, case: ExplainedCase, count: int, them: str, usual: float) -> str:
        agreeing = (case["consistency"] or 0) * count
        if abs(agreeing - round(agreeing)) > 1e-9:
            return f"as did on average {agreeing:.1f} of {them}"
        return f"as did {round(agreeing) or 'none'} of {them}"

    def neighbours_got(self, them: str, commonest: str | None, usual: float) -> str:
        return f"Of {them}, {usual:.0%} got {self.column} = {commonest}."

    def expectation(self, chance: str) -> str:
        return f"The model gives that decision a probability of {chance}"

    def neighbour_decision(self, own: str | None, theirs: str) -> Cell:
        return Cell(theirs, "same" if own == theirs else "other", stressed=own != theirs)


class Binary(Wording):
    groups_help = f"Compare groups among people who got the same decision. {Wording.groups_help}"

    def side(self, positive: bool, *, judged: bool = True) -> str:
        label = (self.positive or "positive") if positive else (self.negative or "negative")
        return self.got(label, positive if judged else None)

    def favoured(self) -> str | None:
        return {"positive": self.positive, "negative": self.negative}.get(self.favourable or "")

    def other_decision(self) -> str:
        return "the other decision"

    def rates(self, summary: Summary, record: Figures, key: str) -> Rates:
        return [
            (self.side(True), field(record, f"{key}_positive")),
            (self.side(False), field(record, f"{key}_negative")),
        ]

    def _among(self, key: str, heading: str) -> list[Column]:
        return [
            metric(f"{key}_{name}", f"{heading} {self.side(side, judged=False)}", f"of {name}s")
            for name, side in (("positive", True), ("negative", False))
        ]

    def group_columns(self) -> list[Column]:
        share = metric("positive_rate", f"Share with {self.side(True, judged=False)}", "positive")
        overall, *scores = super().group_columns()
        return [share, overall, *self._among("flag_rate", "Flag rate among"), *scores]

    def lead_columns(self) -> list[Column]:
        return [*super().lead_columns(), *self._among("lead_rate", "Lead rate among")]

    def neighbours_got(self, them: str, commonest: str | None, usual: float) -> str:
        return f"Of {them}, {usual:.0%} got the positive one in {self.column}."


class Classes(Wording):
    def rates(self, summary: Summary, record: Figures, key: str) -> Rates:
        classes = matching(summary.get("classes", []), record)
        return [(self.got(own["decision_class"]), field(own, key)) for own in classes]


class Amount(Wording):
    has_boundary = False
    consistency_help = (
        "For an amount, consistency is how near a person is to their neighbours' mean: 1 at the "
        "mean, 0.5 at a gap of 'within', and 0 at twice that. It has no value by chance."
    )
    histogram_help = (
        "At 1, a person's amount is the mean of their neighbours'; at 0, it is far from it."
    )
    groups_help = ""
    no_ties_help = "An amount has no tie bounds."
    expected_help = (
        "The probability of an amount so far from what the model expects of such a case."
    )

    def _within(self, times: float = 1) -> str:
        if isinstance(self.within, str):
            return f"{times * float(self.within[:-1]):g}%"
        return amount(times * (self.within or 0))

    def favoured(self) -> str | None:
        return self.favourable and f"a {self.favourable} amount"

    def other_decision(self) -> str:
        return f"an amount more than {self._within()} from the lead's"

    def group_columns(self) -> list[Column]:
        return [
            metric("mean_amount", f"Mean {self.column}", "mean"),
            metric("mean_excess", short="above neighbours"),
            *super().group_columns()[:-1],
        ]

    def flag_reason(self, k: int, delta: float) -> str:
        others = "that of the person" if k == 1 else f"the mean of the {k} people"
        beyond = self._within(2 * (1 - delta))
        return f"their {self.column} is over {beyond} from {others} most like them"

    def lead_meaning(self) -> str:
        return (
            f"A lead in {self.column} is an amount, flagged or not, that is more than "
            f"{self._within()} from what a model of the other rows expects, and so far off that "
            f"its probability is below {self.lead_limit}."
        )

    def model_quality(self, model: Model) -> str:
        removed = f"removed {max(0, model['explained']):.1%} of the variance"
        return f"typically missed by {amount(model['median_error'], 2)}, and {removed}"

    def beside_neighbours(self, case: ExplainedCase, count: int, them: str, usual: float) -> str:
        average = f"{them} on average ({amount(usual)})"
        if not (excess := case["excess"]):
            return f"the same as {average}"
        beside = f"{amount(abs(excess), 2 + (abs(excess) >= 1))} {'more' if excess > 0 else 'less'}"
        if self.favourable:
            is_good = (excess > 0) == (self.favourable == "high")
            beside += f", and so {'better' if is_good else 'worse'},"
        return f"{beside} than {average}"

    def neighbours_got(self, them: str, commonest: str | None, usual: float) -> str:
        return f"On average, {them} got {self.column} = {amount(usual)}."

    def expectation(self, chance: str) -> str:
        return f"The model gives an amount so far off a probability of {chance}"

    def neighbour_decision(self, own: str | None, theirs: str) -> Cell:
        gap = float(theirs) - float(own or 0)
        differs = abs(gap) > allowed_gap(self.within or 0, float(own or 0))
        return Cell(theirs, f"{'+' if gap > 0 else ''}{amount(gap, 2)}", differs)


WORDINGS: dict[str, type[Wording]] = {"binary": Binary, "classes": Classes, "amount": Amount}


def wording(summary: Summary, record: Mapping[str, Any]) -> Wording:
    """That of the record's decision column."""
    column, spec = record["decision_column"], summary["spec"]
    keys, labels = spec["decisions"][column], decision_labels(summary, column)
    return WORDINGS[keys.get("decision_type", "binary")](
        column,
        keys["threshold"],
        labels["favourable"],
        keys.get("within"),
        keys.get("lead_below") or spec.get("lead_below"),
        labels["positive"],
        labels["negative"],
    )

"""An explanation for the person concerned. It takes only what they may see, field by field."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypedDict

from ifscale.errors import SpecError
from ifscale.escaping import lines
from ifscale.phrases import decimals, in_words, value_text
from ifscale.summary.cases import ExplainedCase, Value

_FEWEST = 3  # other people behind a figure
_NOBODY = "Nobody else was enough like you to be compared with you."
_TOO_FEW = (
    "Too few people were enough like you. What they got is withheld, as it could give away "
    "another person's result."
)
_REVEALING = (
    "The average of those most like you is withheld, as it could give away another person's amount."
)
_MEANING = (
    "This shows how your result compares with those of people who are like you in these details. "
    "It does not show how the decision was made, or whether it was right, fair or lawful. A "
    "different result may have a good reason that is not among these details, and the same result "
    "does not rule out that all were treated unfairly. If a detail is wrong, or you want the "
    "reasons, ask whoever made the decision."
)


class PersonalCase(TypedDict):
    id: int | str
    decision_column: str
    decision: str | None
    values: list[Value]
    similar_in: list[str]  # the weightiest first
    equal_in: list[str]
    close_in: list[str]
    compared_with: int | None
    same_decision: list[int] | None  # at least and at most
    mean_amount: float | None
    withheld: str | None  # why there is no figure


class PersonalExplanation:
    """What `explain` returns with `for_person=True`. Printed, it is a text for that person."""

    def __init__(self, cases: list[PersonalCase]) -> None:
        self.cases = cases
        """A record for each decision column, as `explain --for-person --json` gives."""

    def lines(self) -> Iterator[str]:
        yield f"How your result compares (reference {self.cases[0]['id']})"
        shown = None
        for case in self.cases:
            if shown != (details := list(_details(case))):
                yield from details
            shown = details
            yield ""
            yield f"Your result for {case['decision_column']}: {value_text(case['decision'])}."
            yield from _comparison(case)
        yield from ("", _MEANING)

    def __repr__(self) -> str:
        return lines(*self.lines())


def check_one_person(ids: Sequence[object], worst: int | None) -> None:
    if len(ids) != 1 or worst is not None:
        raise SpecError("An explanation for the person concerned takes one id, and no --worst.")


def personal_explanation(
    cases: Sequence[ExplainedCase], spec: Mapping[str, Any]
) -> PersonalExplanation:
    """From one row's cases under one similarity.

    It uses one k, since the difference between two figures would be about very few people.
    """
    k = min((case["k"] for case in cases if case["k"] >= _FEWEST), default=cases[0]["k"])
    return PersonalExplanation([_personal(case, spec) for case in cases if case["k"] == k])


def _personal(case: ExplainedCase, spec: Mapping[str, Any]) -> PersonalCase:
    similarity = spec["similarity"][case["similarity"]]
    values = {value["column"]: value for value in case["person"]}
    weights = {name: similarity["weights"].get(name, 1) for name in similarity["features"]}
    features = [name for name in weights if weights[name] and name in values]
    equal, close = list(spec["match"]), list(similarity.get("tolerance", ()))
    personal: PersonalCase = {
        "id": case["id"],
        "decision_column": case["decision_column"],
        "decision": case["decision"],
        "values": [values[name] for name in values if name in {*features, *equal, *close}],
        "similar_in": sorted(features, key=lambda name: -weights[name]),
        "equal_in": equal,
        "close_in": close,
        "compared_with": None,
        "same_decision": None,
        "mean_amount": None,
        "withheld": None,
    }
    if case["consistency"] is None:
        return personal | {"withheld": _NOBODY}
    count = len(case["neighbours"]) - case["tie"]["shown"] + case["tie"]["places"]
    # Several neighbours may be one person. A case that was kept without their number is unsafe.
    people = case.get("neighbour_people", 0 if spec.get("person") else count)
    if min(count, people) < _FEWEST:
        return personal | {"withheld": _TOO_FEW}
    personal["compared_with"] = count
    if case["excess"] is None:
        return personal | {"same_decision": _blurred(case["consistency"] * count, count)}
    amounts = Counter(neighbour["decision"] for neighbour in case["neighbours"])
    if (
        amounts.total() - max(amounts.values()) < 2
    ):  # the mean is their amount, or tells the odd one
        return personal | {"withheld": _REVEALING}
    mean = float(case["decision"] or 0) - case["excess"]
    return personal | {"mean_amount": round(mean, decimals(mean, 4))}


def _blurred(same: float, count: int) -> list[int]:
    """All or none would tell each one's decision, so they read the same as all but one, or one."""
    same = round(same, 9)
    if same <= 1:
        return [0, 1]
    return [count - 1, count] if same >= count - 1 else [math.floor(same), math.ceil(same)]


def _details(case: PersonalCase) -> Iterator[str]:
    yield from ("", "This comparison uses these details about you:")
    yield from (f"  {own['column']}: {value_text(own['value'])}" for own in case["values"])
    yield ""
    yield f"People count as like you the closer they are to you in {in_words(case['similar_in'])}."
    if case["equal_in"]:
        yield f"They must have the same {in_words(case['equal_in'])} as you."
    if case["close_in"]:
        yield f"They must be within a set limit of your {in_words(case['close_in'])}."


def _comparison(case: PersonalCase) -> Iterator[str]:
    them = f"the {case['compared_with']} cases most like yours"
    if case["withheld"]:
        yield case["withheld"]
    elif (same := case["same_decision"]) is None:
        yield f"In {them}, the average was {case['mean_amount']:.15g}."
    else:
        low, high = same
        count = str(low) if low == high else f"{low} or {high}"
        yield f"Of {them}, {count} had the same result as you."
        if low == 0 or high == case["compared_with"]:
            yield "The exact number is withheld, as it could give away another person's result."

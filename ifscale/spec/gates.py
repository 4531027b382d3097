"""The settings of gates: conditions on a result that fail or warn."""

import math
import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from ifscale.catalogue import METRICS, Use, names_for
from ifscale.errors import Problems, SpecError, about
from ifscale.phrases import suggestion
from ifscale.spec import limits
from ifscale.spec.values import Check, choice, several, table, text, whole, wrong

_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CONDITION = re.compile(
    r"(?P<change>change\s*\(\s*)?(?:(?P<disparity>ratio|difference)\s*\(\s*)?(?P<metric>\w+)"
    r"(?(disparity)\s*\))(?(change)\s*\))\s*(?P<operator>[<>]=?)\s*"
    r"(?P<threshold>[-+]?(?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:e[-+]?\d+)?)"
)
_DISPARITIES = {
    "ratio": "the lowest group's value over the highest's, so it lies from 0 to 1. "
    "Write, say, 'ratio({}) < 0.8'.",
    "difference": "the highest group's value minus the lowest's, so it lies from 0 to 1. "
    "Write, say, 'difference({}) > 0.05'.",
}

Section = Literal[
    "metrics", "groups", "robustness", "comparisons", "disparities", "shifts", "tallies"
]


@dataclass(frozen=True)
class Gate:
    when: str
    metric: str
    is_change: bool
    operator: str
    threshold: float
    severity: Literal["fail", "warn"] = "fail"
    decision: str | None = None
    similarity: str | None = None
    k: int | None = None
    group: str | None = None  # COLUMN, or COLUMN=VALUE
    disparity: str | None = None  # "ratio" or "difference", of the metric between groups

    @property
    def measure(self) -> str:
        """What is judged, or whose change is."""
        return f"{self.disparity}({self.metric})" if self.disparity else self.metric

    @property
    def section(self) -> Section:
        """The list that holds the gate's metric. Tallies are made from the summary's lists."""
        if self.disparity:
            return "disparities"
        section = METRICS[self.metric].section
        if METRICS[self.metric].counts_found or section in ("units", "findings"):
            return "tallies"
        return "groups" if section == "metrics" and self.group is not None else section

    def trips(self, value: float) -> bool:
        return bool(_OPERATORS[self.operator](value, self.threshold))


def _condition(key: str, value: object) -> Gate:
    when = text(key, value).strip()
    parts = _CONDITION.fullmatch(when.lower())
    if not parts or not math.isfinite(threshold := float(parts["threshold"])):
        raise about(
            key,
            f"cannot be {when!r}. Write a metric, one of < <= > >= and a number, as in "
            "'pcs < 0.9', 'change(pcs) < -0.01', 'ratio(flag_rate) < 0.8' or "
            "'difference(flag_rate) > 0.05'. In a shell, put it in quotes.",
        )
    metric, is_change, disparity = parts["metric"], bool(parts["change"]), parts["disparity"]
    gate = Gate(when, metric, is_change, parts["operator"], threshold, disparity=disparity)
    _check_disparity(gate)
    if metric not in (gateable := names_for(Use.GATE)):
        hint = suggestion(metric, gateable)
        raise SpecError(f"The gate {when!r} names {metric!r}, which is not a metric. {hint}")
    if is_change and METRICS[metric].counts_flags:
        raise SpecError(
            f"The gate {when!r} is on a change in a count, which grows with the table. "
            "Use a rate, such as change(flag_rate), change(pcs) or change(lead_rate)."
        )
    if METRICS[metric].kind in ("share", "score"):
        check_fraction(gate)
    return gate


def check_fraction(gate: Gate) -> None:
    if abs(gate.threshold) > 1:
        raise SpecError(
            f"The gate {gate.when!r} has a threshold beyond 1, but {gate.metric} is a fraction. "
            "Write 90% as 0.9."
        )


def _check_disparity(gate: Gate) -> None:
    if gate.metric in _DISPARITIES:
        raise SpecError(
            f"The gate {gate.when!r} does not say of what. "
            f"Name a metric, as in {gate.metric}(flag_rate)."
        )
    if gate.disparity is None:
        return
    if gate.metric not in (compared := names_for(Use.DISPARITY)):
        is_metric = gate.metric in METRICS  # and so no slip of the pen
        hint = (
            f"Choose from {', '.join(compared)}."
            if is_metric
            else suggestion(gate.metric, compared)
        )
        raise SpecError(
            f"The gate {gate.when!r} names {gate.metric!r}, which has no {gate.disparity} "
            f"between groups. {hint}"
        )
    if not gate.is_change and gate.trips(0) == gate.trips(1):
        raise SpecError(
            f"The gate {gate.when!r} would {'always' if gate.trips(0) else 'never'} trip. "
            f"The {gate.disparity} is {_DISPARITIES[gate.disparity].format(gate.metric)}"
        )


_GATE_TABLE = table(
    {
        "when": _condition,
        "severity": choice("fail", "warn"),
        "decision": text,
        "similarity": text,
        "k": whole(1, limits.K),
        "group": text,
    }
)


def _gate(key: str, value: object) -> Gate:
    if not isinstance(value, Mapping) or value.get("when") is None:
        raise wrong(key, value, 'a table with a condition, as in when = "pcs < 0.9"')
    keys = _GATE_TABLE(key, value)
    gate: Gate = keys.pop("when")
    return replace(gate, **keys)


def _each(check: Check[Gate]) -> Check[tuple[Gate, ...]]:
    """A list of gates, all of whose mistakes are shown at once."""

    def checked(key: str, value: object) -> tuple[Gate, ...]:
        gates, problems = [], Problems()
        for entry in several(lambda _, item: item, repeats=True)(key, value):
            with problems:
                gates.append(check(key, entry))
        problems.raise_any()
        return tuple(gates)

    return checked


tables, conditions = _each(_gate), _each(_condition)

"""Each metric and each type of decision, once, for all that must start without NumPy.

A metric's formula is in metrics/formulas.py, and its field in summary/types.py.
"""

from collections.abc import Callable, Mapping, Sequence
from enum import Flag, auto
from typing import Any, Literal, NamedTuple


class Use(Flag):
    GATE = auto()
    SINK = auto()
    DISPARITY = auto()  # the highest group is set against the lowest
    HISTORY = auto()
    TERMINAL = auto()  # a column in its table of scores
    REPORT = auto()  # likewise
    SCORER = auto()  # `scorer` offers it, and `compare` measures its error


class Need(NamedTuple):
    """A setting without which a metric has no value."""

    is_met: Callable[[Mapping[str, Any]], object]  # by these keys of a spec
    refusal: str = ""  # it continues "The gate 'x > 0' ..."


class DecisionType(NamedTuple):
    """What is known of a type before any row is read. The rest is its class in outcomes/."""

    keys: tuple[str, ...] = ()  # the settings that only some types take
    favourable: tuple[str, ...] = ()  # the words for its higher and its lower values
    metrics: tuple[str, ...] = ()  # those that only some types have
    is_numeric: bool = False  # its values and its gaps are in the column's own unit
    lead_below: float | None = None  # if not the usual

    def has(self, metric: str) -> bool:
        is_common = all(metric not in other.metrics for other in DECISION_TYPES.values())
        return is_common or metric in self.metrics


SIDES = ("negative", "positive", "threshold")
_BY_SIDE = tuple(f"{rate}_rate_{side}" for rate in ("flag", "lead") for side in SIDES[:2])
_OF_CLASSES = ("chance_consistency", "licc_expected", "consistency_bounds", "licc_bounds")
DECISION_TYPES = {
    "binary": DecisionType(
        SIDES, ("positive", "negative"), ("positive_rate", *_BY_SIDE, *_OF_CLASSES)
    ),
    "classes": DecisionType(metrics=(*_OF_CLASSES, "neighbour_shares")),
    # An amount's `expected` is spread evenly in clean data, so `lead_below` of it would be leads.
    "amount": DecisionType(
        ("within",), ("high", "low"), ("mean_amount", "mean_excess"), True, 0.001
    ),
}


def _some_type_has(metric: str) -> Callable[[Mapping[str, Any]], bool]:
    return lambda keys: any(
        DECISION_TYPES[own.get("decision_type", "binary")].has(metric)
        for own in keys.get("decisions", {}).values()
    )


NOTHING = Need(lambda _: True)
_APPROX = Need(
    lambda keys: keys["mode"] == "approx",
    "is on an error of the approximate search. Give --mode approx.",
)
_WHOLE_TIES = Need(
    lambda keys: keys["mode"] != "approx",
    "needs whole ties, which approx mode may not see. Use licc.",
)
_PAIR = Need(
    lambda keys: len(keys["similarity"]) > 1,
    "compares two similarities. Add a second with --similarity.",
)
REFERENCE = Need(
    lambda keys: keys.get("reference"), "compares groups with a reference. Give --reference COLUMN."
)
CARRY = Need(lambda keys: keys.get("carry"), "is on units, such as officers. Give --carry COLUMN.")
AGAINST = Need(
    lambda keys: keys.get("against") is not None,
    "is on a shift from a population. Name one with --against.",
)
FINDINGS = Need(
    lambda keys: (
        any(need.is_met(keys) for need in (REFERENCE, CARRY, AGAINST))
        or (keys.get("leads") and keys.get("groups"))
    ),
    "would have nothing to judge. Give --reference COLUMN, --carry COLUMN or --against.",
)
WEIGHTS = Need(lambda keys: keys.get("row_weight"), "is on weights. Give --row-weight COLUMN.")
AMOUNTS = Need(_some_type_has("mean_amount"), "is on amounts. Give --decision-type amount.")
CLASSES = Need(_some_type_has("neighbour_shares"))
LEADS = Need(lambda keys: keys.get("leads"), "is on leads. Give --leads.")


class Metric(NamedTuple):
    name: str
    label: str
    # Shown as 1,234, 12.3%, 0.123, +12.3 and 6.125. Shares and scores lie from -1 to 1, as do
    # points, unless the decision is an amount.
    kind: Literal["count", "share", "score", "points", "amount"]
    uses: Use = Use.GATE
    direction: int = 0  # 1 if more is better, -1 if less is
    needs: Need = NOTHING
    section: Literal["metrics", "robustness", "comparisons", "units", "shifts", "findings"] = (
        "metrics"
    )
    key: str = ""  # its field in those records, if that has another name
    counts_found: bool = False  # it is the number of those records whose status is found
    of_neighbours: bool = False  # a gap that only the rows searched enter, and no group_shares
    by_group: bool = True
    of_scored: bool = False  # it is 0 or perfect if nobody is scored, which must not pass a gate
    counts_flags: bool = False  # it grows with the table, so its change cannot be gated
    caption: str = ""  # of its chart over time


_KEPT = Use.GATE | Use.SINK
_RATE = _KEPT | Use.DISPARITY
_SHOWN = _KEPT | Use.TERMINAL | Use.REPORT
_MAIN = _SHOWN | Use.HISTORY | Use.SCORER
_OF_FLAGS: dict[str, Any] = {"direction": -1, "of_scored": True, "counts_flags": True}
_OF_SEARCH: dict[str, Any] = {"needs": _APPROX, "of_scored": True}
_OF_PAIRS: dict[str, Any] = {"needs": _PAIR, "section": "robustness", "by_group": False}
_OF_GAPS: dict[str, Any] = {"needs": REFERENCE, "section": "comparisons"}
_OF_NEIGHBOURS: dict[str, Any] = _OF_GAPS | {"of_neighbours": True}
_OF_SHIFTS: dict[str, Any] = {"needs": AGAINST, "section": "shifts"}
_OF_FINDINGS: dict[str, Any] = {"needs": FINDINGS, "section": "findings"}
_FOUND: dict[str, Any] = {"key": "status", "counts_found": True}

_ALL = (
    Metric("flag_rate", "Flag rate", "share", _RATE | Use.REPORT, -1),
    Metric("flag_rate_positive", "Flag rate among positives", "share", _RATE, -1),
    Metric("flag_rate_negative", "Flag rate among negatives", "share", _RATE, -1),
    Metric("positive_rate", "Share of positives", "share", _RATE),
    Metric("mean_amount", "Mean amount", "amount", _KEPT, needs=AMOUNTS),
    Metric("mean_excess", "Mean excess over neighbours", "amount", _KEPT, needs=AMOUNTS),
    Metric("consistency", "Consistency", "score", _MAIN | Use.DISPARITY, 1,
           caption="The mean share of neighbours with the same decision."),
    Metric("chance_consistency", "By chance", "score", _SHOWN),
    Metric("licc", "Flagged (LICC)", "count", _MAIN, **_OF_FLAGS,
           caption="The number of people flagged. It grows with the size of the table."),
    Metric("licc_expected", "Mean in a lottery", "count", _KEPT, needs=_WHOLE_TIES, **_OF_FLAGS),
    Metric("licc_weighted", "Weight flagged", "count", _SHOWN, needs=WEIGHTS, **_OF_FLAGS),
    Metric("pcs", "PCS", "score", _MAIN | Use.DISPARITY, 1,
           caption="The share of people who are not flagged."),
    Metric("bcc", "BCC", "score", _MAIN | Use.DISPARITY, 1,
           caption="Mean consistency when each flagged person counts as 0."),
    Metric("bcc_penalty", "BCC with penalty", "score", _MAIN, 1,
           caption="The same, when each flagged person counts as the penalty."),
    Metric("leads", "Leads", "count", _KEPT, -1, LEADS, counts_flags=True),
    Metric("lead_rate", "Lead rate", "share", _RATE, -1, LEADS),
    Metric("lead_rate_positive", "Lead rate among positives", "share", _RATE, -1, LEADS),
    Metric("lead_rate_negative", "Lead rate among negatives", "share", _RATE, -1, LEADS),
    Metric("explained_flags", "Flags explained", "share", _KEPT, 1, LEADS),
    Metric("rows", "People", "count", _KEPT),
    Metric("scored", "People scored", "count", _KEPT),
    Metric("short", "With fewer than k neighbours", "count", _KEPT, of_scored=True),
    Metric("unscored", "With no neighbour", "count", _KEPT),
    Metric("missed_flags", "Flags missed", "count", **_OF_SEARCH),
    Metric("false_flags", "Flags wrongly raised", "count", **_OF_SEARCH),
    Metric("recall", "Recall", "share", by_group=False, **_OF_SEARCH),
    Metric("sric", "Flag changes (SRIC)", "share", **_OF_PAIRS),
    Metric("prop_change", "Score changes", "share", **_OF_PAIRS),
    Metric("max_change", "Largest change", "score", **_OF_PAIRS),
    Metric("gap", "Gap among neighbours", "points", **_OF_NEIGHBOURS),
    Metric("blind_gap", "Blind gap", "points", **_OF_NEIGHBOURS),
    Metric("matched_gap", "Matched gap", "points", **_OF_NEIGHBOURS),
    Metric("raw_gap", "Raw gap", "points", **_OF_GAPS),
    Metric("raw_ratio", "Raw ratio", "amount", **_OF_GAPS),
    Metric("adjusted_gap", "Adjusted gap", "points", **_OF_GAPS),
    Metric("adjusted_ratio", "Adjusted ratio", "amount", **_OF_GAPS),
    Metric("affected", "Affected", "amount", counts_flags=True, **_OF_GAPS),
    Metric("overlap", "Overlap", "score", **_OF_GAPS),
    Metric("detectable", "Smallest detectable gap", "points", **_OF_GAPS),
    Metric("findings", "Findings", "count", by_group=False, **_OF_FINDINGS, **_FOUND),
    Metric("units_found", "Units found", "count", needs=CARRY, section="units", **_FOUND),
    Metric("shifts_found", "Shifts found", "count", by_group=False, **_OF_SHIFTS, **_FOUND),
    Metric("shift", "Shift", "points", key="difference", **_OF_SHIFTS),
)  # fmt: skip
METRICS = {metric.name: metric for metric in _ALL}


def names_for(use: Use) -> list[str]:
    return [name for name, metric in METRICS.items() if use in metric.uses]


def shown_in(use: Use, records: Sequence[Mapping[str, object]]) -> list[str]:
    """A metric that needs a setting is left out unless some record has a value for it."""
    return [
        name
        for name in names_for(use)
        if METRICS[name].needs is NOTHING or any(record.get(name) is not None for record in records)
    ]

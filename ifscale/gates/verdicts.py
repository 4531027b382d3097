"""Gives a gate's verdict on one record."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self, cast

from ifscale.catalogue import METRICS
from ifscale.gates.scope import Gated, Grouping, Tally, label, subject
from ifscale.metrics.disparities import between, disparity_intervals
from ifscale.phrases import counted, listed, quoted
from ifscale.spec.gates import Gate
from ifscale.summary.types import (
    Benchmark,
    Comparison,
    Finding,
    Group,
    Metrics,
    Robustness,
    Summary,
    Verdict,
    decision_labels,
    field,
)

Searched = Metrics | Group | Robustness | Comparison
_NO_UNITS = (
    "the column has no units, since it holds times or amounts, follows the decision, or has too "
    "few rows for each value"
)
_DIGITS = 12  # of a derived value, so that 0.89 - 0.90 is not below -0.01


@dataclass(frozen=True)
class Reading:
    """A metric, and the interval for its exact value if it was estimated."""

    value: float | None  # None if the sample missed the rows that it is about
    interval: tuple[float, float] | None
    groups: frozenset[str] = frozenset()  # that a disparity is between
    excuse: str = ""  # why there is too little to judge by, which neither fails nor passes

    @property
    def ends(self) -> tuple[float, float]:
        if self.interval:
            return self.interval
        assert self.value is not None
        return self.value, self.value

    def since(self, earlier: Self) -> Self:
        (low, high), (earlier_low, earlier_high) = self.ends, earlier.ends
        widest = (round(low - earlier_high, _DIGITS), round(high - earlier_low, _DIGITS))
        if self.value is None or earlier.value is None:
            return type(self)(None, widest)
        change = round(self.value - earlier.value, _DIGITS)
        return type(self)(change, widest if self.interval or earlier.interval else None)


def read(gate: Gate, record: Gated, summary: Summary) -> Reading | None:
    """None if the record does not define what the gate measures."""
    if "grouping" in record:
        return _read_disparity(gate, record, summary)
    if "counted_by" in record:
        return _read_tally(record, summary)
    metric = METRICS[gate.metric]
    value = field(record, metric.key or metric.name)
    if value is None and _is_unjudged(record):
        return Reading(None, None, excuse=_reason(record) or "it is too small to judge")
    if metric.section in ("comparisons", "shifts") and not metric.of_neighbours:
        return None if value is None else Reading(value, None)  # every row counts in every mode
    return _read_metric(gate.metric, cast(Searched, record), summary)


def _is_unjudged(record: Mapping[str, Any]) -> bool:
    return record.get("status") == "unclear" and record["interval"] is None


def _reason(record: Mapping[str, Any]) -> str:
    """The record's own, as a part of a sentence."""
    reason: str = (record.get("reason") or record.get("headline") or "").removesuffix(".")
    return reason[0].lower() + reason[1:] if reason[1:2].islower() else reason


def _having(status: str, tally: Tally) -> list[Benchmark | Finding]:
    return [record for record in tally["records"] if record["status"] == status]


def _read_tally(tally: Tally, summary: Summary) -> Reading | None:
    if _having("withheld", tally):
        return None
    if tally["counted_by"] == "findings":
        if not (_having("found", tally) or _is_measured(tally["decision_column"], summary)):
            return Reading(None, None, excuse="no gap, unit or shift could be measured")
    elif all(map(_is_unjudged, tally["records"])):
        return Reading(None, None, excuse=next(map(_reason, tally["records"]), _NO_UNITS))
    return Reading(len(_having("found", tally)), None)


def _is_measured(decision: str, summary: Summary) -> bool:
    """Whether anything could have been found."""
    if summary["spec"].get("leads") and not summary["comparisons"] and summary["groups"]:
        return True  # the question was where leads concentrate
    lists = (field(summary, name) or [] for name in ("comparisons", "units", "shifts"))
    return any(
        own["decision_column"] == decision and own.get("interval") for some in lists for own in some
    )


def _read_disparity(gate: Gate, record: Grouping, summary: Summary) -> Reading | None:
    assert gate.disparity
    members = _members(gate, record, summary)
    readings = [member for _, member in members if member]
    if len(readings) < max(2, len(members)):  # a group without a value might be the worst
        return None
    values = [reading.value for reading in readings if reading.value is not None]
    value = between(min(values), max(values))[gate.disparity] if values[1:] else None
    interval = None
    if any(reading.interval for reading in readings):
        # In approx mode an interval is built around a corrected value, which is not kept.
        is_centred = summary["mode"] == "sample"
        groups = [(reading.ends, reading.value if is_centred else None) for reading in readings]
        if ends := disparity_intervals(groups)[gate.disparity]:
            interval = round(ends[0], _DIGITS), round(ends[1], _DIGITS)
    if value is None and interval is None:
        return None
    names = frozenset(name for name, _ in members)
    return Reading(None if value is None else round(value, _DIGITS), interval, names)


def _members(gate: Gate, record: Grouping, summary: Summary) -> list[tuple[str, Reading | None]]:
    return [
        (label(member["value"]), _read_metric(gate.metric, member, summary))
        for member in record["members"]
        if not _is_too_small(member, summary)
    ]


def _read_metric(metric: str, record: Searched, summary: Summary) -> Reading | None:
    if METRICS[metric].kind == "count" and not summary["rows"]:
        return Reading(0, None)
    if METRICS[metric].of_scored and not _has_scores(record):
        return None
    if (value := field(record, metric)) is None:
        return _unsampled(metric, record, summary)
    if summary["mode"] == "exact":
        return Reading(value, None)
    if "gap" not in record:
        interval = _interval(metric, record)
        if metric == "chance_consistency" and summary["mode"] == "sample" and "rows" in record:
            interval = _any_mean_interval(value, 0, record["sampled"] or 0, record["rows"])
    else:
        most = _widest_gap(metric, record, summary)
        counts = record["compared"] or 0, record["rows"]
        interval = [most * end for end in _any_mean_interval(value / most, -1, *counts)]
    if interval and None in interval:
        return None
    return Reading(value, (interval[0], interval[1]) if interval else None)


def _widest_gap(metric: str, record: Comparison, summary: Summary) -> float:
    low, high = decision_labels(summary, record["decision_column"]).get("range", (0, 1))
    return (high - low or 1) * (2 if metric == "matched_gap" else 1)  # that is of two gaps


def _interval(metric: str, record: Searched) -> list[float] | None:
    return (record["intervals"] or {}).get(metric) if "intervals" in record else None


def _has_scores(record: Searched) -> bool:
    """A sample may miss a group whose rows are sure to have neighbours."""
    return "scored" in record and bool(record["scored"] or (_interval("scored", record) or [0])[0])


def _unsampled(metric: str, record: Searched, summary: Summary) -> Reading | None:
    """What is known of a metric that only the sample may have left without a value."""
    is_partial = summary["mode"] == "sample" and (summary["sample_size"] or 0) < summary["rows"]
    if not is_partial or _is_too_small(record, summary):
        return None
    if "gap" in record:
        most = _widest_gap(metric, record, summary)
        return Reading(None, (-most, most))
    if "sampled" in record and (record["sampled"] or 0) >= record["rows"]:
        return None
    interval = (0, 1) if metric == "chance_consistency" else _interval(metric, record)
    return Reading(None, (interval[0], interval[1])) if interval and None not in interval else None


def _is_too_small(record: Gated, summary: Summary) -> bool:
    return "column" in record and record["rows"] < summary["spec"]["min_group_size"]


def _any_mean_interval(mean: float, least: float, sampled: int, rows: int) -> list[float]:
    """Hoeffding's 95% bound, for a mean whose record has no interval of its own."""
    margin = 0 if sampled >= rows else (1 - least) * math.sqrt(math.log(2 / 0.05) / (2 * sampled))
    return [max(least, mean - margin), min(1, mean + margin)]


def verdict(gate: Gate, record: Gated, summary: Summary, earlier: Reading | None = None) -> Verdict:
    """`earlier` is the baseline's reading, for a gate on a change."""
    reading = now = read(gate, record, summary)
    outcome: Literal["pass", "fail", "inconclusive", "skipped"]
    excuse = now.excuse if now else ""
    if now and not excuse and earlier and earlier.excuse:
        excuse = f"in the baseline, {earlier.excuse}"
    if excuse:
        reading = None
    elif gate.is_change:
        reading = now.since(earlier) if now and earlier and now.groups == earlier.groups else None
    if excuse:
        outcome, reason = "skipped", excuse
    elif reading:
        outcome, reason = _compare(gate, reading, _detail(gate, record, summary))
    elif now and earlier:
        others = quoted(sorted(now.groups ^ earlier.groups))
        outcome, reason = "fail", f"only one of this audit and the baseline compares {others}"
    elif now:
        outcome, reason = "fail", f"the baseline has no {gate.measure} for this"
    else:
        why = _why_undefined(gate, record, summary)
        outcome, reason = "fail", f"{gate.measure} is undefined: {why}"
    return {
        "when": gate.when,
        "severity": gate.severity,
        "verdict": outcome,
        "reason": reason,
        "metric": gate.measure,
        "value": reading.value if reading else None,
        "interval": list(reading.interval) if reading and reading.interval else None,
        "baseline_value": earlier.value if earlier else None,
        **subject(record),
    }


def _compare(
    gate: Gate, reading: Reading, detail: str
) -> tuple[Literal["pass", "fail", "inconclusive"], str]:
    name = f"the change in {gate.measure}" if gate.is_change else gate.measure
    if reading.value is None:
        found = f"{name} has no {'estimate' if gate.disparity else 'sampled row to go by'}"
    else:
        found = f"{name} is {_shown(reading.value, gate)}"
    low, high = reading.ends
    if low != high or low != reading.value:
        found += f" (95% interval {_shown(low, gate)} to {_shown(high, gate)})"
    if gate.trips(low) != gate.trips(high):
        fix = "Use a larger --sample-size, or --mode exact"
        return "inconclusive", f"{found}, too uncertain to tell{detail}. {fix}"
    return "fail" if gate.trips(low) else "pass", found + detail


def _detail(gate: Gate, record: Gated, summary: Summary) -> str:
    """What the value alone would hide. To pass a gate is not to be cleared."""
    if "grouping" in record:
        return _extremes(gate, record, summary)
    if "counted_by" in record:
        found = list(dict.fromkeys(map(_named, _having("found", record))))
        detail = f": {listed(found, 5)}" if found else ""
        unclear = len(_having("unclear", record))
        return (
            f"{detail}; unclear: {unclear:,} of {len(record['records']):,}" if unclear else detail
        )
    status = field(record, "status")
    return f"; the status is {status}" if status else ""


def _named(record: Benchmark | Finding) -> str:
    name = subject(cast(Benchmark, record))["group"] or "everybody"
    return f"{name!r} towards {record['group']!r}" if record["group"] else repr(name)


def _extremes(gate: Gate, record: Grouping, summary: Summary) -> str:
    """Who is behind a disparity, and who takes no part in it."""
    members, detail = _members(gate, record, summary), ""
    valued = sorted(
        (reading.value, name) for name, reading in members if reading and reading.value is not None
    )
    if valued[1:]:
        (low, lowest), (high, highest) = valued[0], valued[-1]
        detail = f"; {gate.metric} runs from {low:.4g} for {lowest!r} to {high:.4g} for {highest!r}"
    if unsampled := len(members) - len(valued):
        detail += f"; the sample gives no value for {counted(unsampled, 'group')}"
    if small := len(record["members"]) - len(members):
        detail += f"; it leaves out {counted(small, 'group')} smaller than min_group_size"
    return detail


def _shown(value: float, gate: Gate) -> str:
    """Rounded, but never onto the threshold or across it."""
    if isinstance(value, int):
        return f"{value:,}"
    rounded = round(value, 4)
    keeps_side = (rounded - gate.threshold) * (value - gate.threshold) > 0
    return f"{rounded if keeps_side else value:z,}"


def _why_undefined(gate: Gate, record: Gated, summary: Summary) -> str:
    least = summary["spec"]["min_group_size"]
    if "grouping" in record:
        if len(members := _members(gate, record, summary)) < 2:
            return f"fewer than two groups reach min_group_size, {least:,}"
        if lacking := [name for name, reading in members if reading is None]:
            return f"there is no {gate.metric} for {quoted(lacking)}"
        return f"{gate.metric} is 0 in every group. Use difference({gate.metric})"
    if "counted_by" in record:
        return _reason(_having("withheld", record)[0])
    if reason := _reason(record):
        return reason
    if _is_too_small(record, summary):
        return f"the group is smaller than min_group_size, {least:,}"
    if gate.metric in ("raw_ratio", "adjusted_ratio"):
        return f"the means allow no ratio. Use {gate.metric.replace('ratio', 'gap')}"
    if "gap" in record and record["gap"] is not None:
        return "no model of the decisions could be fitted"
    return "too few of the rows that it is about were scored"

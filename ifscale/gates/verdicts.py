"""Gives a gate's verdict on one record."""

import math
from dataclasses import dataclass
from typing import Literal, Self

from ifscale.catalogue import METRICS
from ifscale.gates.scope import Gated, subject
from ifscale.spec.gates import Gate
from ifscale.summary.types import Summary, Verdict, field

_DIGITS = 12  # of a change, so that 0.89 - 0.90 is not below -0.01


@dataclass(frozen=True)
class Reading:
    """A metric, and the interval for its exact value if it was estimated."""

    value: float | None  # None if the sample missed the rows that it is about
    interval: tuple[float, float] | None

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


def read(metric: str, record: Gated, summary: Summary) -> Reading | None:
    """None if the record does not define the metric."""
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
    elif metric == "adjusted_gap":
        interval = record["interval"]
    else:
        interval = _any_mean_interval(value, -1, record["compared"] or 0, record["rows"])
    if interval and None in interval:
        return None
    return Reading(value, (interval[0], interval[1]) if interval else None)


def _interval(metric: str, record: Gated) -> list[float] | None:
    return (record["intervals"] or {}).get(metric) if "intervals" in record else None


def _has_scores(record: Gated) -> bool:
    """A sample may miss a group whose rows are sure to have neighbours."""
    return "scored" in record and bool(record["scored"] or (_interval("scored", record) or [0])[0])


def _unsampled(metric: str, record: Gated, summary: Summary) -> Reading | None:
    """What is known of a metric that only the sample may have left without a value."""
    is_partial = summary["mode"] == "sample" and (summary["sample_size"] or 0) < summary["rows"]
    if not is_partial or _is_too_small(record, summary):
        return None
    if "gap" in record:
        most = 2 if metric == "adjusted_gap" else 1  # a difference of two gaps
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
    reading = now = read(gate.metric, record, summary)
    if gate.is_change:
        reading = now.since(earlier) if now and earlier else None
    if reading:
        outcome, reason = _compare(gate, reading)
    elif now:
        outcome, reason = "fail", f"the baseline has no {gate.metric} for this"
    else:
        outcome, reason = "fail", f"{gate.metric} is undefined: {_why_undefined(record, summary)}"
    return {
        "when": gate.when,
        "severity": gate.severity,
        "verdict": outcome,
        "reason": reason,
        "metric": gate.metric,
        "value": reading.value if reading else None,
        "interval": list(reading.interval) if reading and reading.interval else None,
        "baseline_value": earlier.value if earlier else None,
        **subject(record),
    }


def _compare(gate: Gate, reading: Reading) -> tuple[Literal["pass", "fail", "inconclusive"], str]:
    name = f"the change in {gate.metric}" if gate.is_change else gate.metric
    if reading.value is None:
        found = f"{name} has no sampled row to go by"
    else:
        found = f"{name} is {_shown(reading.value, gate)}"
    low, high = reading.ends
    if low != high or low != reading.value:
        found += f" (95% interval {_shown(low, gate)} to {_shown(high, gate)})"
    if gate.trips(low) != gate.trips(high):
        fix = "Use a larger --sample-size, or --mode exact"
        return "inconclusive", f"{found}, too uncertain to tell. {fix}"
    return "fail" if gate.trips(low) else "pass", found


def _shown(value: float, gate: Gate) -> str:
    """Rounded, but never onto the threshold or across it."""
    if isinstance(value, int):
        return f"{value:,}"
    rounded = round(value, 4)
    keeps_side = (rounded - gate.threshold) * (value - gate.threshold) > 0
    return f"{rounded if keeps_side else value:z,}"


def _why_undefined(record: Gated, summary: Summary) -> str:
    least = summary["spec"]["min_group_size"]
    if _is_too_small(record, summary):
        return f"the group is smaller than min_group_size, {least:,}"
    if "gap" in record and record["gap"] is not None:
        return "no surrogate of the decisions could be fitted"
    return "too few of the rows that it is about were scored"

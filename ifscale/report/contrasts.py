"""Says how the flag rates of groups differ, and what that can and cannot mean."""

from collections.abc import Sequence
from math import sqrt

from ifscale.report.tables import name
from ifscale.summary.sentences import Record, outcome, percent

_RATE_AMONG = {True: "flag_rate_positive", False: "flag_rate_negative"}
# Among many small groups the extremes are noise, so a group is named only if it stands out.
_LEAST_STANDARD_ERRORS = 3


def contrast(summary: Record, lead: Record, groups: Sequence[Record]) -> str:
    """A few sentences on the groups of one grouping; empty if there is nothing to compare."""
    rated = [group for group in groups if group["flag_rate"] is not None]
    if len(rated) < 2 or not lead["licc"]:
        return ""
    if pair := _standing_out(lead, rated, "flag_rate"):
        return f"People with {_less_often(*pair, 'flag_rate')} {_reading(summary, lead, *pair)}"
    for positive, key in _RATE_AMONG.items():
        if pair := _standing_out(lead, rated, key):
            got = outcome(summary, lead, positive=positive)
            return f"Among those who got {got}, people with {_less_often(*pair, key)}"
    rates = [group["flag_rate"] for group in rated]
    return (
        f"By {name(rated[0]['column'])}, flag rates run from {min(rates):.1%} to {max(rates):.1%}. "
        "For groups of these sizes, none clearly stands out."
    )


def _standing_out(lead: Record, groups: Sequence[Record], key: str) -> tuple[Record, Record] | None:
    """The groups most clearly below and above the overall rate, if they are clearly apart."""
    rate = lead[key]
    sized = [(group, _people(group, key)) for group in groups if group[key] is not None]
    sized = [(group, size) for group, size in sized if size]
    if not rate or len(sized) < 2:
        return None
    sized.sort(key=lambda one: (one[0][key] - rate) * sqrt(one[1]))
    (low, low_size), (high, high_size) = sized[0], sized[-1]
    error = sqrt(rate * (1 - rate) * (1 / low_size + 1 / high_size))
    return (low, high) if high[key] - low[key] > _LEAST_STANDARD_ERRORS * error else None


def _people(group: Record, key: str) -> float:
    """How many people a rate rests on."""
    positive = group["positive_rate"]
    share = {_RATE_AMONG[True]: positive, _RATE_AMONG[False]: 1 - positive}.get(key, 1)
    is_sample = "sampled" in group and "missed_flags" not in group
    return float(share * group["sampled" if is_sample else "scored"])


def _less_often(low: Record, high: Record, key: str) -> str:
    column = name(low["column"])
    return (
        f"{column} = {name(low['value'])} are flagged less often than those with "
        f"{column} = {name(high['value'])} ({_against(low[key], high[key])})."
    )


def _reading(summary: Record, lead: Record, low: Record, high: Record) -> str:
    """Offers the mix of decisions as the reason only where it covers half of the difference."""
    rates = {positive: lead[key] for positive, key in _RATE_AMONG.items()}
    if None in rates.values():
        return ""
    positive = rates[True] > rates[False]
    got, key = outcome(summary, lead, positive=positive), _RATE_AMONG[positive]
    shares = [one["positive_rate"] if positive else 1 - one["positive_rate"] for one in (low, high)]
    from_mix = (shares[1] - shares[0]) * abs(rates[True] - rates[False])
    is_comparable, within = None not in (low[key], high[key]), _against(low[key], high[key])
    if from_mix < (high["flag_rate"] - low["flag_rate"]) / 2:
        return f"Among those who got {got}, the rates are {within}." * is_comparable
    return (
        f"That need not mean fairer treatment: it may only reflect that they less often get {got} "
        f"({_against(*shares)}), which draws flags at the higher rate."
        + f" Among those who got it, the flag rates are {within}."
        * is_comparable
    )


def _against(first: float | None, second: float | None) -> str:
    return f"{percent(first)} against {percent(second)}"

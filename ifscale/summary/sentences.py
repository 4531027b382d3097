"""Says in plain words what a summary found."""

from ifscale.phrases import counted
from ifscale.spec.model import Decision
from ifscale.summary.cases import ExplainedCase
from ifscale.summary.types import Comparison, DecisionLabels, Figures, Metrics, Setting, Summary

# Ties leave a count wide open when they could move it by this share of itself.
_WIDE_OPEN = 0.25


def finding(record: Metrics) -> str:
    """How many people one metrics record flags."""
    scored, flagged, k = record["scored"], record["licc"] or 0, record["k"]
    if not scored:
        return "Nobody has a neighbour, so nobody is scored. Loosen match or max_distance."
    share = "half" if record["delta"] == 0.5 else f"{record['delta']:.0%}"
    reason = f"fewer than {share} of the {k} people most like them got the same decision"
    if k == 1:
        reason = "the person most like them got a different decision"
    return (
        f"{'About ' * ('intervals' in record)}{flagged:,} of {counted(scored, 'person', 'people')} "
        f"({flagged / scored:.1%}) {'is' if flagged == 1 else 'are'} flagged: {reason}."
    )


def caveats(record: Metrics) -> list[str]:
    """What qualifies the count of one metrics record."""
    notes = []
    if intervals := record.get("intervals"):
        notes.append(
            "The exact count is from {:,} to {:,}, and the exact consistency from {:.3f} to "
            "{:.3f} (95% intervals).".format(*intervals["licc"], *intervals["consistency"])
        )
    if "recall" in record:
        notes.append(
            f"The search found {record['recall']:.1%} of the true neighbours. It missed about "
            f"{record['missed_flags']:,} flags, and wrongly raised about {record['false_flags']:,}."
        )
    low, high = record["licc_bounds"] or (0, 0)
    if high - low > max(1, _WIDE_OPEN * (record["licc"] or 0)):
        notes.append(
            f"Ties leave that count wide open: it could be anything from {low:,} to {high:,}, "
            "depending on which equally near people are chosen. A lottery among them would flag "
            f"{record['licc_expected']:,.0f} on average."
        )
    if record["short"]:
        people = counted(record["short"], "person has", "people have")
        notes.append(f"{people} fewer than {record['k']} neighbours.")
    if record["unscored"] and record["scored"]:
        people = counted(record["unscored"], "person has", "people have")
        notes.append(f"{people} no neighbour and no score.")
    return notes


def outcome(summary: Summary, record: Setting, *, positive: bool) -> str:
    """A decision in words that suit "people who got ...". Only `favourable` allows a judgement."""
    column = record["decision_column"]
    decision = decision_labels(summary, record)
    plain = f"{column}{label_link(summary, column)}{label(decision, positive)}"
    return _judged(plain, positive, decision["favourable"])


def decision_labels(summary: Summary, record: Setting) -> DecisionLabels:
    column = record["decision_column"]
    return next(one for one in summary["decisions"] if one["decision_column"] == column)


def label(decision: DecisionLabels, positive: bool) -> str:
    return (
        (decision["positive"] or "positive") if positive else (decision["negative"] or "negative")
    )


def flag_rates(record: Figures) -> dict[bool, float]:
    """Among those who got the positive decision (True) and the negative, if anyone did."""
    rates = {True: record["flag_rate_positive"], False: record["flag_rate_negative"]}
    return {positive: rate for positive, rate in rates.items() if rate is not None}


def label_link(summary: Summary, column: str) -> str:
    """What stands between a decision column and its label, as in "y = good" or "y below 5"."""
    return _link(summary["spec"]["decisions"][column]["threshold"])


def _link(threshold: object) -> str:
    return " = " if threshold is None else " "


def _judged(plain: str, positive: bool, favourable: str | None) -> str:
    if favourable is None:
        return plain
    is_good = positive == (favourable == "positive")
    return f"the {'favourable' if is_good else 'unfavourable'} decision ({plain})"


def direction(summary: Summary, record: Metrics) -> str:
    """Which decision the flags fall on; empty if the record has only one."""
    if len(rates := flag_rates(record)) < 2:
        return ""
    first, second = sorted(rates, key=lambda positive: -rates[positive])
    return (
        f"Flags fall on {rates[first]:.1%} of those who got "
        f"{outcome(summary, record, positive=first)}, and on {rates[second]:.1%} of those who got "
        f"{outcome(summary, record, positive=second)}."
    )


def comparison(summary: Summary, record: Comparison) -> str:
    """What one record of `comparisons` shows. Only the adjusted gap supports a claim."""
    group, reference = (
        f"{record['column']} = {value_text(one)}" for one in (record["value"], record["reference"])
    )
    if record["adjusted_gap"] is None or record["interval"] is None:
        if record["gap"] is None:
            return f"{group} has too few comparable rows to set against {reference}."
        return f"{group} cannot be judged against {reference}: see the warnings."
    low, high = (100 * end for end in record["interval"])
    interval = f"95% interval {low:+z.1f} to {high:+z.1f}"
    points = 100 * record["adjusted_gap"]
    if not record["disparity"]:
        verdict = f"{group} shows no clear disparity against {reference}"
        return f"{verdict}: {points:+z.1f} points, {interval}."
    return (
        f"People with {group} got {outcome(summary, record, positive=True)} {abs(points):.1f} "
        f"percentage points {'less' if points < 0 else 'more'} often than similar people with "
        f"{reference}, beyond what their features explain ({interval})."
    )


def case_sentence(case: ExplainedCase, decision: Decision, neighbours: int) -> str:
    plain = f"{decision.column}{_link(decision.threshold)}{case['decision']}"
    got = _judged(plain, case["positive"], decision.favourable)
    if case["consistency"] is None:
        return f"This person got {got}, and has nobody to be compared with."
    agreeing = case["consistency"] * neighbours
    is_whole = abs(agreeing - round(agreeing)) < 1e-9
    count = (str(round(agreeing) or "none")) if is_whole else f"on average {agreeing:.1f}"
    return (
        f"This person got {got}, as did {count} of the {counted(neighbours, 'person', 'people')} "
        f"most like them: consistency {case['consistency']:.2f}, "
        f"{'flagged' if case['flagged'] else 'not flagged'}."
    )


def tie_note(case: ExplainedCase) -> str:
    """The counts of a tie that has more rows than places; otherwise empty."""
    tie = case["tie"]
    if tie["rows"] <= tie["places"]:
        return ""
    alike = tie["positive"] if case["positive"] else tie["rows"] - tie["positive"]
    shown = f" {tie['shown']} of them are shown." * (tie["shown"] < tie["rows"])
    low, high = case["consistency_min"] or 0, case["consistency_max"] or 0
    open_range = f" A choice among them gives {low:.2f} to {high:.2f}." * (low < high)
    return (
        f"{tie['rows']:,} people tie at distance {case['kth_distance']:.3f} for "
        f"{counted(tie['places'], 'place')}, and {alike:,} of them got the same decision."
        f"{shown}{open_range}"
    )


def value_text(value: str | None) -> str:
    return "(missing)" if value is None else value


def case_name(summary: Summary, record: Setting) -> str:
    """What sets a record apart from the others of its summary; empty if it is the only one."""
    spec = summary["spec"]
    parts = [
        record["decision_column"] if len(spec["decision"]) > 1 else "",
        record["similarity"] if len(spec["similarity"]) > 1 else "",
        f"k = {record['k']}" if len(spec["k"]) > 1 else "",
    ]
    return ", ".join(filter(None, parts))


def number(value: float | None, digits: int = 3) -> str:
    if value is None:
        return "-"
    return f"{value:,}" if isinstance(value, int) else f"{value:z.{digits}f}"


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:z.1%}"

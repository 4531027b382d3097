"""Says in plain words what a summary found."""

from collections.abc import Mapping
from typing import Any

from ifscale.wording import counted

Record = Mapping[str, Any]

# Ties leave a count wide open when they could move it by this share of itself.
_WIDE_OPEN = 0.25


def finding(record: Record) -> str:
    """How many people one metrics record flags."""
    scored, flagged, k = record["scored"], record["licc"], record["k"]
    if not scored:
        return "Nobody has a neighbour, so nobody is scored. Loosen match or max_distance."
    share = "half" if record["delta"] == 0.5 else f"{record['delta']:.0%}"
    others = f"the {k} people" if k > 1 else "the person"
    return (
        f"{'About ' * ('intervals' in record)}{flagged:,} of {counted(scored, 'person', 'people')} "
        f"({flagged / scored:.1%}) {'is' if flagged == 1 else 'are'} flagged: "
        f"fewer than {share} of {others} most like them got the same decision."
    )


def caveats(record: Record) -> list[str]:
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
    if high - low > max(1, _WIDE_OPEN * record["licc"]):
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


def case_name(summary: Record, record: Record) -> str:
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
    return f"{value:,}" if isinstance(value, int) else f"{value:.{digits}f}"


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"

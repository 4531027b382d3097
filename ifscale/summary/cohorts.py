"""Joins the summaries of decisions that were audited apart, and gives each its own again.

Under `drop_undecided` each decision has its own rows, and so its own ranges and guesses.
"""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from ifscale.summary.types import Summary

Keys = Mapping[str, Any]

_OWN_KEYS = ("similarity", "person", "exclude", "reference")
_BY_DECISION = (
    *("decisions", "metrics", "robustness", "groups", "classes", "disparities", "comparisons"),
    *("distributions", "changes", "hot_spots", "drivers", "models", "concentrations"),
    *("contributions", "units", "shifts"),
)


def joined(parts: Sequence[Summary], inputs: Sequence[list[str]], rows: int) -> Summary:
    """`inputs` has the files that each part kept of its input, and `rows` have any decision."""
    largest = max(parts, key=lambda part: part["rows"])
    whole: dict[str, Any] = dict(largest)
    for name in _BY_DECISION:
        whole[name] = [record for part in parts for record in cast(Keys, part)[name]]
    whole["by_decision"] = {
        part["spec"]["decision"][0]: {
            "rows": part["rows"],
            "dropped_undecided": part["dropped_undecided"],
            "left_out": part.get("left_out", {}),
            "spec": {key: cast(Keys, part["spec"]).get(key) for key in _OWN_KEYS},
            "input": kept,
        }
        for part, kept in zip(parts, inputs, strict=True)
    }
    dropped = largest["rows"] + largest["dropped_undecided"] - rows
    spec = joined_keys([part["spec"] for part in parts])
    return cast(Summary, whole | {"rows": rows, "dropped_undecided": dropped, "spec": spec})


def joined_keys(parts: Sequence[Keys]) -> dict[str, Any]:
    """With the features that any part has, and the ranges that all agree on."""
    decisions = {name: own for keys in parts for name, own in keys["decisions"].items()}
    similarities = {}
    for name, first in parts[0]["similarity"].items():
        each = [keys["similarity"][name] for keys in parts]
        features = list(dict.fromkeys(feature for own in each for feature in own["features"]))
        ranges = {
            column: ends
            for column, ends in first["ranges"].items()
            if all(own["ranges"].get(column) == ends for own in each)
        }
        similarities[name] = first | {"features": features, "ranges": ranges}
    named = {"decision": list(decisions), "decisions": decisions, "similarity": similarities}
    return {**parts[0], **named}


def of_decision(summary: Summary, column: str) -> Summary:
    """With the settings, counts and records that an audit of this decision alone would have."""
    own: Keys = cast(Keys, summary).get("by_decision", {}).get(column, {})
    rules = {name: rule for name, rule in summary["spec"]["decisions"].items() if name == column}
    narrowed = {"decision": list(rules), "decisions": rules} if rules else {}
    spec = {**summary["spec"], **own.get("spec", {}), **narrowed}
    records = {
        name: [record for record in every if record["decision_column"] == column]
        for name, every in cast(Keys, summary).items()
        if name in _BY_DECISION
    }
    return cast(Summary, {**summary, **own, **records, "spec": spec})

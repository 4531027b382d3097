"""Reads and words the verdicts of gates."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # --help loads this module
    from ifscale.summary.types import Verdict


def tripped(verdicts: Iterable["Verdict"], severity: str) -> list["Verdict"]:
    """An inconclusive verdict counts: a gate that cannot vouch for a result must not pass it."""
    return [one for one in verdicts if one["severity"] == severity and one["verdict"] != "pass"]


def scope(verdict: "Verdict", shown: Callable[[str], str] = str) -> str:
    similarity = " against ".join(filter(None, [verdict["similarity"], verdict["against"]]))
    parts = [verdict["decision_column"], similarity, f"k = {verdict['k']}", verdict["group"]]
    return ", ".join(map(shown, filter(None, parts)))


def alerts(verdicts: Iterable["Verdict"], severity: str, most: int = 20) -> list[str]:
    found = tripped(verdicts, severity)
    lines = [
        f"The gate {one['when']!r} {_outcome(one)} for {scope(one)}: {one['reason']}."
        for one in found[:most]
    ]
    if len(found) > most:
        lines.append(f"{len(found) - most:,} more such verdicts are in the summary.")
    return lines


def _outcome(verdict: "Verdict") -> str:
    if verdict["verdict"] == "inconclusive":
        return "is inconclusive"
    return "failed" if verdict["severity"] == "fail" else "tripped"

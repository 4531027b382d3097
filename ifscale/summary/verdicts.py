"""Reads and words the verdicts of gates."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # --help loads this module
    from ifscale.summary.types import Verdict


def tripped(verdicts: Iterable["Verdict"], severity: str) -> list["Verdict"]:
    """An inconclusive verdict counts: a gate that cannot vouch for a result must not pass it."""
    judged = (verdict for verdict in verdicts if verdict["verdict"] != "skipped")
    return [
        verdict
        for verdict in judged
        if verdict["severity"] == severity and verdict["verdict"] != "pass"
    ]


def idle_gates(verdicts: Sequence["Verdict"]) -> Iterator[str]:
    """A warning for each gate that skipped all that it applies to."""
    judged = {verdict["when"] for verdict in verdicts if verdict["verdict"] != "skipped"}
    for when, reason in {verdict["when"]: verdict["reason"] for verdict in verdicts}.items():
        if when not in judged:
            yield f"The gate {when!r} judged nothing: {reason}."


def scope(verdict: "Verdict", shown: Callable[[str], str] = str) -> str:
    similarity = " against ".join(filter(None, [verdict["similarity"], verdict["against"]]))
    k = f"k = {verdict['k']}" if verdict["k"] else None
    parts = [verdict["decision_column"], similarity, k, verdict["group"]]
    return ", ".join(map(shown, filter(None, parts)))


def alerts(verdicts: Iterable["Verdict"], severity: str, most: int = 20) -> list[str]:
    found = tripped(verdicts, severity)
    lines = [
        f"The gate {gate['when']!r} {_outcome(gate)} for {scope(gate)}: {gate['reason']}."
        for gate in found[:most]
    ]
    if len(found) > most:
        lines.append(f"{len(found) - most:,} more such verdicts are in the summary.")
    return lines


def _outcome(verdict: "Verdict") -> str:
    if verdict["verdict"] == "inconclusive":
        return "is inconclusive"
    return "failed" if verdict["severity"] == "fail" else "tripped"

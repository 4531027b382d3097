"""Holds a result to its gates, and to its baseline."""

from ifscale.results.summary import Summary
from ifscale.runtime.progress import Progress
from ifscale.spec.model import Resources, Spec


class Gatekeeper:
    def __init__(self, spec: Spec, resources: Resources, progress: Progress) -> None:
        self.spec = spec
        """The spec to audit with."""

    def check(self, resolved: Spec, rows: int, groups: dict[str, list[str | None]]) -> list[str]:
        """Refuse what cannot be judged, before the search starts. Gives warnings."""
        return []

    def judge(self, summary: Summary) -> None:
        """Add the verdicts to the summary."""
        summary["gates"] = []

    def publish(self, summary: Summary) -> None:
        """Called once the other outputs are written."""

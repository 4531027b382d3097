"""The result of comparing the modes."""

from typing import Any

import polars as pl

from ifscale.catalogue import Use, names_for
from ifscale.phrases import duration

# An approximate answer has to save this factor to be worth its error.
WORTHWHILE = 2


class Comparison:
    """What `compare` returns."""

    def __init__(self, summary: dict[str, Any]) -> None:
        self.summary = summary
        """What `ifscale compare --json` prints."""

    @property
    def recommendation(self) -> str:
        return str(self.summary["recommendation"])

    @property
    def modes(self) -> pl.DataFrame:
        """A row for each mode, effort, decision column, similarity and k."""
        names = ("decision_column", "similarity", "k", *names_for(Use.SCORER))
        return pl.DataFrame(
            [
                {key: value for key, value in mode.items() if key != "metrics"}
                | {key: record[key] for key in (*names, "missed_flags", "false_flags")}
                | {f"{name}_error": error for name, error in record["errors"].items()}
                for mode in self.summary["modes"]
                for record in mode["metrics"]
            ],
            infer_schema_length=None,
            strict=False,
        )

    def __repr__(self) -> str:
        shown = self.modes.select("mode", "seconds", "recall", "consistency", "missed_flags")
        return f"{shown}\n{self.recommendation}"


def recommend(modes: list[dict[str, Any]], budget: float, target_recall: float) -> str:
    exact, sample = modes[0], modes[-1]
    accurate = [m for m in modes if m["mode"] == "approx" and m["recall"] >= target_recall]
    approx = min(accurate, key=lambda mode: mode["seconds"], default=None)
    takes = f"takes {'about ' if exact['forecast'] else ''}{duration(exact['seconds'])}"
    if not exact["forecast"]:
        return (
            f"Use exact: it {takes}, within the budget of {duration(budget)}, and has no error. "
            f"{_beside(exact, approx, target_recall)}"
        )
    metrics_only = f"If the metrics are enough, --mode sample takes {duration(sample['seconds'])}."
    if approx is None or approx["seconds"] * WORTHWHILE > exact["seconds"]:
        return f"Use exact, which {takes}. {_beside(exact, approx, target_recall)} {metrics_only}"
    return (
        f"Use --mode approx --target-recall {approx['target_recall']}: it takes "
        f"{duration(approx['seconds'])}, and exact {takes}. "
        f"Add --confirm-flags before acting on a flag. {metrics_only}"
    )


def _beside(exact: dict[str, Any], approx: dict[str, Any] | None, target_recall: float) -> str:
    if approx and approx["seconds"] * WORTHWHILE <= exact["seconds"]:
        return f"Approx takes {duration(approx['seconds'])}, if its errors are worth that time."
    why = f"takes {duration(approx['seconds'])} to reach" if approx else "does not reach"
    return (
        f"Approx does not pay here: it {why} a recall of {target_recall}. It pays on embeddings of "
        "about 50,000 rows or more, and seldom on ordinary columns."
    )

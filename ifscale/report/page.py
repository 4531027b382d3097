"""The report of one audit, as one HTML page."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ifscale.phrases import listed
from ifscale.report import evidence, settings
from ifscale.report.charts import Figure
from ifscale.report.figures import change_figures, score_figures
from ifscale.report.groups import Grouping, groupings
from ifscale.report.history import created, history_of
from ifscale.report.limits import Limits
from ifscale.report.people import people
from ifscale.report.render import render_page
from ifscale.report.tables import grouped, matching, name
from ifscale.summary import sentences
from ifscale.summary.sentences import Record

_MOST_LEADING_COMPARISONS = 3


@dataclass(frozen=True)
class Decision:
    """One decision column, under the first similarity and the smallest k."""

    lead: Record
    finding: str
    direction: str
    sides: Sequence[tuple[str, float | None]]
    caveats: Sequence[str]
    spread: str
    comparisons: Sequence[str]
    hot_spot: Record | None
    groupings: Sequence[Grouping]
    score_figures: Sequence[Figure]
    change_figures: Sequence[Figure]


def render_report(summary: Record, cases: Sequence[Record], history: Sequence[Record] = ()) -> str:
    return render_page("report.html", lambda limits: _content(summary, cases, history, limits))


def _content(
    summary: Record, cases: Sequence[Record], history: Sequence[Record], limits: Limits
) -> dict[str, Any]:
    by_decision = list(grouped(summary["metrics"], "decision_column").values())
    return {
        "summary": summary,
        "source": listed([settings.input_name(one) for one in summary["inputs"]], 2),
        "created": f"{created(summary):%Y-%m-%d %H:%M} UTC",
        "decisions": [_decision(summary, one, limits) for one in by_decision[: limits.decisions]],
        "anyone_flagged": any(record["licc"] for record in summary["metrics"]),
        "verdicts": Counter(gate.get("verdict") for gate in summary.get("gates") or []),
        "gates": evidence.gates(summary, limits.rows),
        "scores": evidence.scores(summary, limits.rows),
        "robustness": evidence.robustness(summary, limits.rows),
        "ties": evidence.ties(summary, limits.rows),
        "comparisons": evidence.comparisons(summary, limits.rows),
        "references": listed(
            list(dict.fromkeys(map(evidence.reference_name, summary["comparisons"])))
        ),
        "hot_spots": evidence.hot_spots(summary, limits.rows),
        "people": people(summary, cases, limits),
        "history": history_of(history, limits) if history else None,
        "settings": settings.settings(summary, limits),
        "similarities": settings.similarities(summary, limits),
        "inputs": settings.inputs(summary, limits),
    }


def _decision(summary: Record, records: list[Record], limits: Limits) -> Decision:
    lead = next((record for record in records if record["scored"]), records[0])
    rates = {True: lead["flag_rate_positive"], False: lead["flag_rate_negative"]}
    sides = [
        (sentences.outcome(summary, lead, positive=side), rate) for side, rate in rates.items()
    ]
    hot_spots = matching(summary.get("hot_spots", []), lead)
    return Decision(
        lead,
        sentences.finding(lead),
        sentences.direction(summary, lead) if lead["licc"] else "",
        sorted(sides, key=lambda side: -(side[1] or 0)),
        sentences.caveats(lead),
        _spread(records),
        _comparisons(summary, lead),
        max(hot_spots, key=lambda spot: spot["lift"], default=None),
        groupings(summary, lead, limits.rows),
        score_figures(summary, lead),
        change_figures(summary, lead),
    )


def _spread(records: list[Record]) -> str:
    """How far the count depends on the choice of setting."""
    ranked = sorted((one for one in records if one["scored"]), key=lambda one: one["licc"])
    if not ranked or ranked[0]["licc"] == ranked[-1]["licc"]:
        return ""
    low, high = (
        f"{one['licc']:,} ({name(one['similarity'])}, k = {one['k']})"
        for one in (ranked[0], ranked[-1])
    )
    return f"Across the {len(ranked):,} settings tried, the count runs from {low} to {high}."


def _comparisons(summary: Record, lead: Record) -> list[str]:
    """The clearest comparisons of the leading setting, and whether the other settings agree."""
    records = matching(summary["comparisons"], lead, "decision_column")
    leading = matching(records, lead)
    leading.sort(key=lambda one: (not one["disparity"], -abs(one["adjusted_gap"] or 0)))
    texts = []
    for record in leading[:_MOST_LEADING_COMPARISONS]:
        found = [
            bool(one["disparity"])
            for one in matching(records, record, "column", "value", "reference")
        ]
        agreement = f" A disparity shows under {sum(found)} of the {len(found)} settings tried."
        texts.append(
            sentences.comparison(summary, record) + agreement * (len(found) > 1 and any(found))
        )
    return texts

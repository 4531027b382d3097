"""What a review list says about itself."""

from dataclasses import dataclass
from pathlib import PurePath

from ifscale.phrases import counted, listed
from ifscale.summary.sentences import within_text
from ifscale.summary.types import Summary

VERDICTS = {
    "Justified": "The file shows a legitimate reason for the decision. Name it in the note.",
    "Not justified": "Nothing legitimate explains why the comparators were treated otherwise.",
    "Data error": "The table has the decision or a field wrong.",
    "Unclear": "More is needed to decide. Say what in the note.",
}
MARKED = "Marked field"


@dataclass(frozen=True)
class Selection:
    """Which of an audit's leads a list holds."""

    summary: Summary
    decision: str
    similarity: str
    where: str | None
    cases: int
    lacks_expected: bool  # for some comparator

    def extent(self) -> str:
        own = (one for one in self.summary["metrics"] if one["decision_column"] == self.decision)
        leads = next(own).get("leads") or 0
        if not leads:
            return "no cases, since the audit found no leads"
        if not self.cases:
            return f"no cases of {counted(leads, 'lead')}, since none meets the condition"
        chosen = " among those that meet the condition" if self.where else ""
        return (
            f"{counted(self.cases, 'case')} of {counted(leads, 'lead')}, "
            f"least expected first{chosen}"
        )

    def gap(self) -> str | None:
        if not self.lacks_expected:
            return None
        kept = "sampled" if self.summary["sample_size"] else "flagged"
        kept = "flagged" if self.summary["spec"].get("rows") == "flagged" else kept
        return f"Some comparators have no 'expected': the audit kept only leads and {kept} rows."


def _meaning_of_id(summary: Summary) -> str | None:
    spec, inputs = summary["spec"], summary["inputs"]
    if spec.get("id"):
        return None
    if not all("rows" in file for file in inputs):
        among = "those that meet the audit's condition" if spec.get("where") else "those read"
        if inputs[0]["kind"] != "frame":
            return (
                f"The row's number among {among}, counting from 0. To find people by it may "
                "be hard, so audit again with --id."
            )
    text = "The row's number in the input, counting from 0 below the header, before any condition."
    if inputs[1:] or inputs[0].get("partition") or spec.get("against"):
        return f"{text} 'source_file' names its file, and 'source_row' is its number there."
    return text


def guide(selection: Selection) -> dict[str, dict[str, str | None]]:
    """Under each heading, labels and their texts. One without a text does not apply."""
    summary, spec = selection.summary, selection.summary["spec"]
    labels = next(d for d in summary["decisions"] if d["decision_column"] == selection.decision)
    ends = {"positive": labels["positive"], "negative": labels["negative"]}
    ends |= {"high": "a high amount", "low": "a low amount"}
    favourable, keys = ends.get(labels["favourable"] or ""), spec["decisions"][selection.decision]
    below = f"{100 * (keys.get('lead_below') or spec.get('lead_below', 0)):g}%"
    lead = f"A model of the other decisions gives theirs a probability below {below}."
    other = "another decision" if "classes" in labels else "the other decision"
    expected = (
        "The probability of the row's own decision, to a model that was not fitted on that row."
    )
    if "range" in labels:
        lead = f"Their amount is among the {below} that a model of the others misses most."
        other = f"an amount more than {within_text(keys.get('within', 0))} from the lead's"
        expected = "The share of all amounts that the model misses by as much as this one."
    reference = spec["reference"][0] if isinstance(spec["reference"], list) else spec["reference"]
    inputs = [
        PurePath(one["path"]).name if "path" in one else one.get("table") or one["kind"]
        for one in summary["inputs"]
    ]
    within = spec["similarity"][selection.similarity].get("tolerance", {})
    better = [f"{way} {name}" for name, way in spec.get("better", {}).items()]
    return {
        "This list": {
            "Shown": f"{selection.extent().capitalize()}.",
            "Condition": selection.where,
            "Audit": f"{counted(summary['rows'], 'row')}, audited on {summary['created'][:10]} at "
            f"{summary['created'][11:16]} UTC by ifscale {summary['versions']['ifscale']}",
            "Run": summary["run_id"],
            "Input": listed(inputs, 3),
            "Rows audited": spec.get("where"),
            "Decision": f"The column '{selection.decision}'"
            + (f", in which {favourable} is favourable" if favourable else ""),
            "Compared on": f"{listed(spec['similarity'][selection.similarity]['features'], 30)} "
            f"(similarity '{selection.similarity}')",
            "Always equal in": listed(spec["match"]),
            "Always within": listed([f"{name} {one}" for name, one in within.items()], 30),
            "Never the same": spec.get("person"),
            "Comparators from": reference,
            "Counted as better": listed(better, 30),
            "Note": selection.gap(),
        },
        "How to read a case": {
            "id": _meaning_of_id(summary),
            "lead": f"The person to review, in bold. {lead}",
            "nearest": f"Comparators: up to three of the most similar people who got {other}, "
            "and are not leads. A lead stands alone if there is nobody to compare with.",
            "dominant": "The most similar person who got the favourable decision while no better "
            "in anything counted as better, or the unfavourable one while no worse. It may repeat "
            "a nearest row, and is left out if there is none."
            if better
            else None,
            "expected": f"{expected} The lower, the more surprising. It is not the probability "
            "that the decision was right.",
            "distance": "How far a comparator is from the lead: 0 is the same in all that is "
            "compared. Unless it is weighted, a field adds at most 1.",
            MARKED: "A comparator's value that differs from the lead's. Ask whether these "
            "differences, or anything else in the files, justify the different decisions.",
        },
        "Your verdict, on the lead's row": {**VERDICTS},
        "What a lead is not": {
            "Not proof": "It is a reason to read the file, and no finding of error or "
            "discrimination.",
            "Not the whole story": "A rule that treats a whole group badly through a feature "
            "has no leads: the model learns the rule, and expects its decisions. A short list "
            "clears nobody.",
            "Not always right": "A legitimate factor that is missing from the table makes false "
            "leads.",
        },
        "Warnings of the audit": {
            f"Warning {number}": text for number, text in enumerate(summary["warnings"], 1)
        },
    }

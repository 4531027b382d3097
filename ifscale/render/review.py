"""A review list: what it says about itself, and its file as a workbook, CSV or Parquet."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePath

import polars as pl

from ifscale.errors import SpecError
from ifscale.phrases import counted, listed
from ifscale.render.blocks import Blocks, Definitions, Heading, Text
from ifscale.render.wording import wording
from ifscale.render.workbook import CASES_SHEET, MARKED, VERDICTS, plain, workbook
from ifscale.results.access import Access
from ifscale.results.rows import as_bytes
from ifscale.results.targets import Kind, Target
from ifscale.runtime.progress import Progress
from ifscale.summary.types import Summary

_MOST_FINDINGS = 200
_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])"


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
        own = (
            record
            for record in self.summary["metrics"]
            if record["decision_column"] == self.decision
        )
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


def guide(selection: Selection) -> Blocks:
    summary, spec = selection.summary, selection.summary["spec"]
    kind = wording(summary, {"decision_column": selection.decision})
    favourable = kind.favoured()
    reference = spec["reference"][0] if isinstance(spec["reference"], list) else spec["reference"]
    inputs = [
        PurePath(source["path"]).name if "path" in source else source.get("table") or source["kind"]
        for source in summary["inputs"]
    ]
    within = spec["similarity"][selection.similarity].get("tolerance", {})
    better = [f"{way} {name}" for name, way in spec.get("better", {}).items()]
    parts: dict[str, dict[str, str | None]] = {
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
            "Always within": listed([f"{name} {gap}" for name, gap in within.items()], 30),
            "Never the same": spec.get("person"),
            "Comparators from": reference,
            "Counted as better": listed(better, 30),
            "Note": selection.gap(),
        },
        "Findings of the audit": {
            f"{number}. {own['status'].capitalize()}": " ".join(
                [own["headline"], *own["detail"].split("\n")]
            )
            for number, own in enumerate(summary.get("findings", [])[:_MOST_FINDINGS], 1)
        },
        "How to read a case": {
            "id": _meaning_of_id(summary),
            "lead": f"The person to review, in bold. {kind.lead_reason()}",
            "nearest": "Comparators: up to three of the most similar people who got "
            f"{kind.other_decision()}, and are not leads. A lead stands alone if there is nobody "
            "to compare with.",
            "dominant": "The most similar person who got the favourable decision while no better "
            "in anything counted as better, or the unfavourable one while no worse. It may repeat "
            "a nearest row, and is left out if there is none."
            if better
            else None,
            "expected": f"{kind.expected_help} The lower, the more surprising. It is not the "
            "probability that the decision was right.",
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
    yield Text("Review list", "headline")
    yield Text(
        f"The sheet '{CASES_SHEET}' sets people whose decision was improbable (leads) beside "
        "similar people who got the other decision."
    )
    yield Text(
        "It holds personal data. Store and share it as you would the files themselves.", "caution"
    )
    for heading, texts in parts.items():
        if texts:
            yield from (Heading(heading), Definitions(texts))


class ReviewFile:
    """Made before any work, as a `Target` is."""

    def __init__(self, location: str, in_use: Iterable[str], access: Access) -> None:
        self._suffix = Path(location).suffix.lower()
        if self._suffix not in (".xlsx", ".csv", ".parquet"):
            raise SpecError(
                f"--out writes a review list, which {location} is no name for. "
                "End the name with .xlsx, .csv or .parquet."
            )
        kind = Kind(
            "a review list", (self._suffix,), proviso=" and nobody has worked on", is_table=True
        )
        self._target, self._access = Target(kind, "--out", location, in_use), access

    def write(self, records: pl.DataFrame, selection: Selection, progress: Progress) -> None:
        with progress.stage("write", "Writing the list", len(records)):
            if self._suffix == ".xlsx":
                content = workbook(records, guide(selection), progress)
            else:
                content = _csv(records) if self._suffix == ".csv" else bytes(as_bytes(records))
            self._target.write(content, self._access)


def _csv(records: pl.DataFrame) -> bytes:
    # The header is a row like any other, since two names may be the same once they are guarded.
    header = pl.DataFrame([records.columns], orient="row")
    text = "".join(
        pl.DataFrame(map(plain, part))
        .with_columns(pl.col(pl.String).str.replace(_FORMULA, "'$0"))
        .write_csv(include_header=False, quote_style="non_numeric")
        for part in (header, records)
    )
    return text.encode("ascii" if text.isascii() else "utf-8-sig")

"""What a review list says about itself, and the sheets of a reviewer's workbook."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath

import polars as pl

from ifscale.phrases import counted, joined, listed
from ifscale.render.blocks import Blocks, Definitions, Heading, Text
from ifscale.render.formats import amount
from ifscale.render.wording import wording
from ifscale.render.workbook import MARKED, Sheet
from ifscale.summary.findings import has_people
from ifscale.summary.review import KEY, NO_COMPARATOR, VERDICTS
from ifscale.summary.terms import Terms, members, unit_name
from ifscale.summary.types import Finding, Summary

_MOST_FINDINGS = 200
_PERSONAL = Text(
    "It holds personal data. Store and share it as you would the files themselves.", "caution"
)


@dataclass(frozen=True)
class ReviewList:
    summary: Summary
    number: int | None  # of its finding, or None for the leads
    decision: str
    similarity: str
    where: str | None
    records: pl.DataFrame
    people: int  # from whom its cases were chosen
    totals: pl.DataFrame | None = None  # of all their shortfalls

    @property
    def finding(self) -> Finding | None:
        return self.summary["findings"][self.number - 1] if self.number else None

    @property
    def is_of_leads(self) -> bool:
        return self.finding is None or self.finding["kind"] == "concentration"

    @property
    def sheet(self) -> str:
        return f"Finding {self.number}" if self.number else "Cases"

    def whom_and_order(self) -> tuple[str, str]:
        if self.finding is None or self.is_of_leads:
            return counted(self.people, "lead"), "least expected first"
        order = "least expected first" if self.totals is None else "most out of line first"
        return f"{self.people:,} {concerned(self.summary, self.finding)}", order

    def extent(self) -> str:
        cases = self.records["case"].n_unique()
        if not self.people:
            return f"no cases, since the audit found {'no leads' if self.is_of_leads else 'nobody'}"
        whom, order = self.whom_and_order()
        if not cases:
            return f"no cases of {whom}, since none meets the condition"
        chosen = " among those that meet the condition" if self.where else ""
        return f"{counted(cases, 'case')} of {whom}, {order}{chosen}"

    def gap(self) -> str | None:
        if not (self.is_of_leads and self.records["expected"].has_nulls()):
            return None
        kept = "sampled" if self.summary["sample_size"] else "flagged"
        kept = "flagged" if self.summary["spec"].get("rows") == "flagged" else kept
        return f"Some comparators have no 'expected': the audit kept only leads and {kept} rows."

    def owed(self) -> list[str]:
        """What the shortfalls add up to, and what that does and does not mean."""
        if self.totals is None or self.totals.is_empty() or self.finding is None:
            return []
        whole, listed_here = self.totals.row(0, named=True), float(self.records["shortfall"].sum())
        spec, affected = self.summary["spec"], self.finding["affected"]
        is_gain = whole["shortfall"] < 0
        what, side, other = (
            ("gains", "ahead", "short") if is_gain else ("shortfalls", "short", "ahead")
        )
        sums = [amount(abs(own)) for own in (whole["shortfall"], listed_here)]
        people = counted(whole["people_with_shortfall"], "person", "people")
        return [
            joined(
                f"The {what} of all {people} add up to {sums[0]} in {self.decision}.",
                len(self.records) and sums[0] != sums[1] and f"Those listed have {sums[1]} of it.",
                is_gain and "A gain is a negative shortfall.",
            ),
            joined(
                f"Chance, too, leaves half of any group {side}, and those who are {other} are not "
                f"taken off. With them, the net figure for all {whole['people']:,} is "
                f"{amount(whole['net_shortfall'] * (-1 if is_gain else 1))}.",
                affected
                and "The finding, which has a model of its own, puts "
                f"the whole gap at {amount(affected)}.",
                spec.get("row_weight") and "It weighs the rows, and these sums do not.",
                self.finding["column"] in spec.get("group_shares", ())
                and "It counts everybody by their share in the group, and these sums only those "
                "who are more likely in it than not.",
            ),
            joined(
                "A fair amount is a model's estimate from the table's columns, and no sum that is "
                "owed until the file has been read.",
                not wording(self.summary, self.finding).favourable
                and "The audit was not told which amounts are favourable, so a shortfall is "
                "counted in the direction of the finding.",
            ),
        ]


def concerned(summary: Summary, finding: Finding) -> str:
    """Whom a gap, a unit or a shift is about, in the plural."""
    column, value, is_more = finding["column"], finding["value"], (finding["estimate"] or 0) > 0
    who = "people" if column is None else members(column, value)
    if finding["kind"] == "unit":
        group = finding["group"] and f"with {finding['group']}"
        who = joined("people", group, f"at {unit_name(str(column), value)}")
    return f"{who} who {Terms.of(summary, finding).too_often(is_more=is_more)}"


def treatment(finding: Finding) -> str:
    """To follow "had they been treated"."""
    column = str(finding["column"])
    if finding["group"]:
        return f"as their {column} treats the reference group, but for the typical {column}'s gap"
    return {
        "gap": f"as {members(column, finding['reference'])} are",
        "unit": f"as the typical {column} treats people",
    }.get(finding["kind"], "as in the population")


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


@dataclass(frozen=True)
class Review:
    """The lists of one file."""

    lists: Sequence[ReviewList]
    tallies: Mapping[int, str]  # of the verdicts so far, by finding
    left_out: Mapping[int, str]  # why a finding that was found has no sheet

    def sheets(self) -> Iterator[Sheet]:
        yield Sheet("Findings", list(self._findings()))
        for own in self.lists:
            yield Sheet(own.sheet, cases=own.records)
            if own.totals is not None:
                notes = [Text(f"Shortfalls in finding {own.number}", "headline")]
                yield Sheet(
                    f"Shortfalls {own.number}", [*notes, *map(Text, own.owed())], own.totals
                )
        yield Sheet("Read me", list(self._guide()))

    def _findings(self) -> Blocks:
        findings = self.lists[0].summary.get("findings", [])
        lists = {own.number or 0: own for own in self.lists}

        def cases(number: int) -> dict[str, str | None]:
            own = lists.get(number)
            shown = own and f"The sheet '{own.sheet}' has {own.extent()}."
            return {"Cases": shown or self.left_out.get(number), "So far": self.tallies.get(number)}

        yield Text("Findings to review", "headline")
        yield Text(
            "Read each person's file beside their comparators', and give a verdict on the person's "
            "row. The last sheet says how."
        )
        yield _PERSONAL
        for number, finding in enumerate(findings, 1):
            if number <= _MOST_FINDINGS or number in lists:
                is_open = number in lists or finding["status"] in ("found", "withheld")
                evidence = " ".join(finding["detail"].split("\n")) if is_open else None
                texts = {"Finding": finding["headline"], "Evidence": evidence} | cases(number)
                yield Heading(f"{number}. {finding['status'].capitalize()}", finding["id"])
                yield Definitions(texts)
        if rest := findings[_MOST_FINDINGS:]:
            yield Text(f"The audit's summary has {counted(len(rest), 'more finding')}.")
        if not any(map(has_people, findings)):
            yield Text("No gap, unit or shift was measured, which clears nobody.")
        if 0 in lists or 0 in self.left_out:
            yield from (Heading("Leads"), Definitions(cases(0)))

    def _guide(self) -> Blocks:
        parts: dict[str, Mapping[str, str | None]] = {
            "This audit": _audit(self.lists),
            "How to read a case": _columns(self.lists),
            "Your verdict": {
                **VERDICTS,
                "Where": "On the row in bold. You may sort, filter and add columns, but keep "
                f"'{KEY}' with its row. Save the file, and have it recorded with: ifscale review "
                "DIR --read FILE",
            },
            "What a case is not": _limits(self.lists),
            "Warnings of the audit": {
                f"Warning {number}": text
                for number, text in enumerate(self.lists[0].summary["warnings"], 1)
            },
        }
        yield from (Text("How to review", "headline"), _PERSONAL)
        for heading, texts in parts.items():
            if texts:
                yield from (Heading(heading), Definitions(texts))


def _audit(lists: Sequence[ReviewList]) -> dict[str, str | None]:
    summary, spec = lists[0].summary, lists[0].summary["spec"]
    inputs = [
        PurePath(source["path"]).name if "path" in source else source.get("table") or source["kind"]
        for source in summary["inputs"]
    ]

    def decision(column: str) -> str:
        favourable = wording(summary, {"decision_column": column}).favoured()
        return f"The column '{column}'" + (
            f", in which {favourable} is favourable" if favourable else ""
        )

    similarities = {own.similarity: spec["similarity"][own.similarity] for own in lists}
    within = (pair for own in similarities.values() for pair in own.get("tolerance", {}).items())
    return {
        "Condition": lists[0].where,
        "Audit": f"{counted(summary['rows'], 'row')}, audited on {summary['created'][:10]} at "
        f"{summary['created'][11:16]} UTC by ifscale {summary['versions']['ifscale']}",
        "Run": summary["run_id"],
        "Input": listed(inputs, 3),
        "Rows audited": spec.get("where"),
        "Decision": ". ".join(map(decision, dict.fromkeys(own.decision for own in lists))),
        "Compared on": "; ".join(
            f"{listed(own['features'], 30)} (similarity '{name}')"
            for name, own in similarities.items()
        ),
        "Always equal in": listed(spec["match"]),
        "Always within": listed([f"{name} {gap}" for name, gap in within], 30),
        "Never the same": spec.get("person"),
        "Counted as better": listed(
            [f"{way} {n}" for n, way in spec.get("better", {}).items()], 30
        ),
        "Note": next(filter(None, (own.gap() for own in lists)), None),
    }


def _columns(lists: Sequence[ReviewList]) -> dict[str, str | None]:
    summary, spec = lists[0].summary, lists[0].summary["spec"]
    of_leads = ({"decision_column": own.decision} for own in lists if own.is_of_leads)
    kind = next((wording(summary, own) for own in of_leads), None)
    findings = [own.finding for own in lists if own.finding and not own.is_of_leads]
    how = listed(list(dict.fromkeys(map(treatment, findings))), 8, ", or ")
    has_amounts = any(own.totals is not None for own in lists)
    reference = spec["reference"][0] if isinstance(spec["reference"], list) else spec["reference"]
    sources = {"gap": "the reference group", "unit": "other units", "shift": "the population"}
    named = (
        "the reference group in the same unit" if own["group"] else sources[own["kind"]]
        for own in findings
    )
    pools = " or ".join(dict.fromkeys(named))
    return {
        "id": _meaning_of_id(summary),
        "person": how
        and "The person to review, in bold. They got the outcome that the finding says is too "
        "common.",
        "lead": f"The person to review, in bold. {kind.lead_reason()}" if kind else None,
        "nearest": joined(
            "Comparators: up to three of the most similar people who fared otherwise.",
            pools and f"For a finding, they are from {pools}.",
            kind and f"For a lead, they got {kind.other_decision()}, and are not leads.",
            kind and reference and not summary.get("against") and f"They have {reference}.",
        ),
        "dominant": "The most similar person who got the favourable decision while no better in "
        "anything counted as better, or the unfavourable one while no worse. It may repeat a "
        "nearest row."
        if spec.get("better")
        else None,
        "expected_elsewhere": how
        and joined(
            f"The probability of this person's outcome, had they been treated {how}.",
            has_amounts and "For an amount, that of one so far from the fair amount.",
            "The lower, the harder it is to explain.",
        ),
        "fair_amount": "What that treatment would give such a case." if has_amounts else None,
        "shortfall": "How far the person's amount is from that, to their loss. The list starts "
        "with those for whom it is largest beside the usual spread of amounts of that size."
        if has_amounts
        else None,
        "expected": f"{kind.expected_help} The lower, the more surprising. It is not the "
        "probability that the decision was right."
        if kind
        else None,
        "distance": "How far a comparator is from the person: 0 is the same in all that is "
        "compared. Unless it is weighted, a field adds at most 1.",
        MARKED: "A comparator's value that differs from the person's. Ask whether these "
        "differences, or anything else in the files, justify the different decisions.",
        NO_COMPARATOR: "Why the person has none, if that is so.",
    }


def _limits(lists: Sequence[ReviewList]) -> dict[str, str | None]:
    has_leads = any(own.is_of_leads for own in lists)
    return {
        "Not proof": "It is a reason to read the file, and no finding of error or discrimination.",
        "Not a random sample": "These are the cases that are hardest to explain, so the share "
        "that proves unjustified does not hold for everybody.",
        "Not the whole story": "A rule that treats a whole group badly through a feature has no "
        "leads: the model learns the rule, and expects its decisions. A short list clears nobody."
        if has_leads
        else None,
        "Not always right": "A legitimate factor that is missing from the table makes false cases.",
    }

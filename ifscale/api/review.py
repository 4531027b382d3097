"""Makes the review lists of a result. Its input is read once, and only if a list needs it."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from ifscale.driver.local import LocalExecutor
from ifscale.errors import IfscaleError, OutputError, SpecError
from ifscale.insights.explain import check_similarity
from ifscale.insights.kept_cases import kept_review
from ifscale.insights.leads import with_stored
from ifscale.insights.review import Lister, meeting
from ifscale.insights.subjects import Subjects, of_finding, of_leads
from ifscale.phrases import counted, suggestion
from ifscale.pipeline.facilities import running
from ifscale.pipeline.search import Searcher
from ifscale.pipeline.session import Session
from ifscale.render.review import ReviewList
from ifscale.results.rows import ROWS, Content, naming_damage, scan_parts
from ifscale.results.verdicts.store import Verdicts
from ifscale.runtime.arrays import Doubles, Longs
from ifscale.runtime.progress import Progress
from ifscale.runtime.workers import Workers
from ifscale.spec import limits, values
from ifscale.spec.model import KEYS, Resources
from ifscale.summary.findings import has_people
from ifscale.summary.types import Finding, Summary

_MOST_SHEETS = 50  # of findings
Reopen = Callable[[Workers, str], list[Session]]  # those that may have a decision


class Choices(NamedTuple):
    number: int | None  # of the finding, from 1, or None for the leads
    top: int
    where: str | None
    decision: str
    similarity: str | None  # None for the finding's own, or else the first

    @classmethod
    def checked(
        cls,
        summary: Summary,
        finding: object = None,
        top: object = 200,
        where: str | None = None,
        decision: str | None = None,
        similarity: str | None = None,
    ) -> "Choices":
        spec, number = summary["spec"], None if finding is None else _number(summary, finding)
        check_similarity(similarity, spec["similarity"])
        if decision is not None and decision not in spec["decision"]:
            hint = suggestion(str(decision), spec["decision"])
            raise SpecError(f"The decision {decision!r} was not audited. {hint}")
        own = summary["findings"][number - 1]["decision_column"] if number else None
        if own and decision not in (None, own):
            raise SpecError(f"Finding {number} is about {own!r}. Leave out --decision.")
        if isinstance(top, str) and top.isdecimal():
            top = int(top)
        is_all = isinstance(top, str) and top.lower() == "all"
        most = sys.maxsize if is_all else values.whole(1, limits.REVIEWED)("top", top)
        where = None if where is None else KEYS["where"]("where", where)
        return cls(number, most, where, own or decision or spec["decision"][0], similarity)


def _number(summary: Summary, chosen: object) -> int:
    findings = summary.get("findings", [])
    ids, text = [own["id"] for own in findings], str(chosen).strip().lower()
    if not findings:
        raise SpecError("This audit has no findings. Audit with --reference or --carry for some.")
    number = ids.index(text) + 1 if text in ids else int(text) if text.isdecimal() else 0
    if not 1 <= number <= len(ids):
        raise SpecError(
            f"This audit has no finding {str(chosen)!r}. It has {counted(len(ids), 'finding')}: "
            f"give a number from 1, or an id such as {ids[0]}."
        )
    if not has_people(finding := findings[number - 1]):
        raise SpecError(
            f"Finding {number} is {finding['status']}, and has no figure for one group or unit, "
            f"so there is nobody to list. {finding['headline']}"
        )
    return number


@dataclass
class Reviews:
    summary: Summary
    files: Mapping[str, Content]
    reopen: Reopen
    searcher: Searcher

    def __post_init__(self) -> None:
        self._listers: dict[str, Lister] = {}
        self._models: dict[str, Callable[[Finding, Longs], Doubles]] = {}
        self._last: dict[tuple[int | None, str], Subjects] = {}

    def listed(self, choices: Choices, verdicts: Verdicts, most: int = sys.maxsize) -> ReviewList:
        """`most` is the number of cases that the file can hold."""
        finding, names = self.finding(choices), list(self.summary["spec"]["similarity"])
        similarity = choices.similarity or (finding and finding["similarity"]) or names[0]
        slot, top, where = names.index(similarity), choices.top, choices.where
        mark = partial(
            verdicts.marked, decision=choices.decision, finding=finding and finding["id"]
        )
        result = partial(ReviewList, self.summary, choices.number, choices.decision, similarity)
        part = self.summary["spec"]["decision"].index(choices.decision) * len(names) + slot
        if finding is None and (kept := kept_review(self.files, part)) is not None:
            cases = kept["case"].unique(maintain_order=True)
            chosen = (cases if where is None else meeting(where, mark(kept)))[:top]
            records = kept.filter(kept["case"].is_in(chosen.implode()))
            records = records.with_columns(records["case"].rank("dense").cast(cases.dtype))
            return result(where, mark(records), len(cases))
        everyone, lister = self.subjects(choices), self.lister(choices.decision)
        some = lister.chosen(everyone, slot, top, where, mark)
        if len(some.rows) > most:
            raise SpecError(
                f"The list has {len(some.rows):,} cases, and a sheet holds {most:,}. Write it to "
                "a .parquet or .csv file, or choose fewer with --top or --where."
            )
        records = mark(lister.records(some, slot))
        return result(where, records, len(everyone.rows), everyone.totals)

    def for_workbook(
        self, choices: Choices, verdicts: Verdicts, decision: str | None
    ) -> tuple[list[ReviewList], dict[int, str]]:
        """Unless one is chosen, a list for each finding that was found, and then the leads.

        Also says why any is left out: a condition may suit only some, say.
        """
        asked = [choices] if choices.number or self.summary["spec"].get("leads") else []
        asked[:0] = (
            choices._replace(number=number, decision=own["decision_column"])
            for number, own in enumerate(self.summary.get("findings", []), 1)
            if not choices.number and own["status"] == "found" and has_people(own)
            if decision in (None, own["decision_column"])
        )
        lists, errors = [], dict[int, IfscaleError]()
        for place, own in enumerate(asked or [choices]):
            try:
                if place >= _MOST_SHEETS and own.number:
                    raise SpecError(f"Ask for it with --finding {own.number}.")
                lists.append(self.listed(own, verdicts, limits.REVIEWED))
            except IfscaleError as error:
                errors[own.number or 0] = error
        if not lists:
            raise list(errors.values())[-1]
        return lists, {
            at: f"{f'Finding {at} has' if at else 'The leads have'} no sheet. {error}"
            for at, error in errors.items()
        }

    def finding(self, choices: Choices) -> Finding | None:
        return self.summary["findings"][choices.number - 1] if choices.number else None

    def subjects(self, choices: Choices) -> Subjects:
        """All whom the list could hold."""
        if (key := (choices.number, choices.decision)) not in self._last:
            self._last.clear()
            self._last[key] = self._subjects(self.finding(choices), choices.decision)
        return self._last[key]

    def _subjects(self, finding: Finding | None, column: str) -> Subjects:
        if finding and finding["kind"] != "concentration":
            return of_finding(self.lister(column).session, finding, self._model(column))
        if not self.summary["spec"].get("leads"):
            findings = enumerate(self.summary.get("findings", []), 1)
            hints = [f"--finding {number}" for number, own in findings if has_people(own)]
            other = f", or list the people behind a finding with {hints[0]}" if hints else ""
            raise SpecError(f"This audit did not look for leads. Run it again with --leads{other}.")
        lister = self.lister(column)
        if not lister.session.people.expected:
            if (rows := scan_parts(self.files, ROWS)) is None:
                raise OutputError("This audit kept no rows. Run it with --rows all or flagged.")
            lister = replace(lister, session=with_stored(lister.session, rows))
            self._listers[column] = lister
        decision = lister.session.spec.decision_columns.index(column)
        return of_leads(lister.session, decision, finding)

    def _model(self, column: str) -> Callable[[Finding, Longs], Doubles]:
        from ifscale.insights.comparisons.elsewhere import Elsewhere

        if column not in self._models:
            quiet = Searcher(self.searcher.workers, self.searcher.progress.hushed())
            executor = LocalExecutor(self.lister(column).session, quiet)
            self._models[column] = Elsewhere(executor).expected
        return self._models[column]

    def lister(self, column: str) -> Lister:
        if column not in self._listers:
            with self.searcher.progress.stage("read", "Reading the input again"):
                for session in self.reopen(self.searcher.workers, column):
                    own = dict.fromkeys(
                        session.spec.decision_columns, Lister(session, self.searcher)
                    )
                    self._listers = own | self._listers
        if column not in self._listers:
            raise OutputError(f"No row of this audit has the decision {column!r}.")
        return self._listers[column]


@contextmanager
def reviewing(
    summary: Summary, files: Mapping[str, Content], reopen: Reopen, progress: Progress
) -> Iterator[Reviews]:
    with naming_damage(files), running(Resources(), progress) as facilities:
        yield Reviews(summary, files, reopen, Searcher(facilities.workers, progress))

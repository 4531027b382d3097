"""The result of an audit, in memory or in a folder."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

import polars as pl

from ifscale.errors import OutputError, SpecError
from ifscale.escaping import inert
from ifscale.phrases import listed
from ifscale.results.access import Access
from ifscale.results.cases import CASES, Explanation, worst_first
from ifscale.results.destinations import open_destination, open_stored, stored_access
from ifscale.results.personal import PersonalExplanation, check_one_person, personal_explanation
from ifscale.results.rows import (
    GAPS,
    NEIGHBOURS,
    ROWS,
    Content,
    StampedFiles,
    naming_damage,
    scan_parts,
)
from ifscale.runtime.progress import Progress
from ifscale.spec import values
from ifscale.spec.naming import in_keywords, with_keywords
from ifscale.summary.cases import ExplainedCase
from ifscale.summary.file import records_frame
from ifscale.summary.repeats import repeat_lines
from ifscale.summary.types import Summary

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from ifscale.api.review import Reviews
    from ifscale.pipeline.session import Session
    from ifscale.results.verdicts.store import Store, Verdicts
    from ifscale.runtime.storage import Storage
    from ifscale.runtime.workers import Workers

PathLike = str | os.PathLike[str]


class Result:
    """What `audit` and `load` return."""

    def __init__(
        self,
        summary: Summary,
        files: Mapping[str, Content],
        sessions: "Sequence[Session]" = (),
        access: Access | None = None,
        location: str | None = None,
    ) -> None:
        self.summary = summary
        """The content of summary.json."""
        self._stamped = StampedFiles(files)
        self._sessions = sessions  # the input of an audit of a frame, which cannot be read again
        self._access = access or Access.of_inputs(summary)
        self._location = location and _absolute(location)  # of its folder, if it has one

    @property
    def _files(self) -> dict[str, Content]:
        return self._stamped.unchanged()

    @property
    def findings(self) -> pl.DataFrame:
        """The audit's answer: what was found, withheld, left unclear and cleared, in that order."""
        return records_frame(self.summary, "findings")

    @property
    def metrics(self) -> pl.DataFrame:
        """A row for each decision column, similarity and k."""
        return records_frame(self.summary, "metrics")

    @property
    def robustness(self) -> pl.DataFrame:
        """A row for each decision column, pair of similarities and k."""
        return records_frame(self.summary, "robustness")

    @property
    def groups(self) -> pl.DataFrame:
        """The metrics within each group."""
        return records_frame(self.summary, "groups")

    @property
    def classes(self) -> pl.DataFrame:
        """For a decision of the type `classes`, the metrics among those who got each class."""
        return records_frame(self.summary, "classes")

    @property
    def comparisons(self) -> pl.DataFrame:
        """Each group against the `reference` group."""
        return records_frame(self.summary, "comparisons")

    @property
    def contributions(self) -> pl.DataFrame:
        """What accounts for each comparison's `raw_gap` less its `adjusted_gap`."""
        return records_frame(self.summary, "contributions")

    @property
    def units(self) -> pl.DataFrame:
        """Each value of a carried column, such as an officer, beside the typical one."""
        return records_frame(self.summary, "units")

    @property
    def shifts(self) -> pl.DataFrame:
        """With `against`, the audited decisions beside those that the population would give."""
        return records_frame(self.summary, "shifts")

    @property
    def hot_spots(self) -> pl.DataFrame:
        """The segments in which flags concentrate."""
        return records_frame(self.summary, "hot_spots")

    @property
    def concentrations(self) -> pl.DataFrame:
        """The values of carried and group columns that have more leads than their cases explain."""
        return records_frame(self.summary, "concentrations")

    @property
    def drivers(self) -> pl.DataFrame:
        """With `drivers=True`, each feature's share of the distances and of the decisions."""
        return records_frame(self.summary, "drivers")

    @property
    def passed(self) -> bool:
        """Whether no gate failed. The verdicts are in `summary["gates"]`."""
        return self.summary["passed"]

    @property
    def warnings(self) -> list[str]:
        return with_keywords(self.summary["warnings"])

    @property
    def rows(self) -> pl.LazyFrame:
        """A record for each row, decision column, similarity and k."""
        return self._scan(ROWS, "rows='all' or rows='flagged'")

    @property
    def gaps(self) -> pl.LazyFrame:
        """Each row's comparison with the `reference` group."""
        return self._scan(GAPS, "a reference group, and without rows='none'")

    @property
    def neighbours(self) -> pl.LazyFrame:
        """A record for each row, similarity, k and neighbour."""
        return self._scan(NEIGHBOURS, "neighbours=True")

    def _scan(self, folder: str, fix: str) -> pl.LazyFrame:
        frame = scan_parts(self._files, folder)
        if frame is None:
            raise OutputError(f"This audit kept no {folder}. Run it with {fix}.")
        return frame

    @overload
    def explain(
        self,
        *ids: Any,
        worst: int | None = None,
        similarity: str | None = None,
        for_person: Literal[False] = False,
        input: PathLike | Sequence[PathLike] = (),
    ) -> Explanation: ...

    @overload
    def explain(
        self,
        *ids: Any,
        similarity: str | None = None,
        for_person: Literal[True],
        input: PathLike | Sequence[PathLike] = (),
    ) -> PersonalExplanation: ...

    @in_keywords
    def explain(
        self,
        *ids: Any,
        worst: int | None = None,
        similarity: str | None = None,
        for_person: bool = False,
        input: PathLike | Sequence[PathLike] = (),
    ) -> Explanation | PersonalExplanation:
        """Show the rows with these ids, and the `worst` leads or flags, beside their neighbours.

        `for_person` gives a text for the one person concerned, which shows nobody else.
        The audit's input is read again, from `input` if it has moved, and must be unchanged.
        """
        spec = self.summary["spec"]
        if not values.switch("for_person", for_person):
            return Explanation(self._cases(ids, worst, similarity, input))
        check_one_person(ids, worst)
        chosen = next(iter(spec["similarity"])) if similarity is None else similarity
        return personal_explanation(self._cases(ids, None, chosen, input), spec)

    def _cases(
        self,
        ids: Sequence[Any],
        worst: int | None,
        similarity: str | None,
        input: object,
        storage: "Storage | None" = None,
    ) -> list[ExplainedCase]:
        from ifscale.insights.explain import check_similarity, explain_ids
        from ifscale.insights.kept_cases import kept_explanation
        from ifscale.runtime.workers import Workers

        if not ids and worst is None:
            raise SpecError("Name the ids to explain, or give --worst N.")
        check_similarity(similarity, self.summary["spec"]["similarity"])
        with Workers(storage=storage) as workers, naming_damage(self._files):
            ranked: list[int] = []
            if worst is not None:
                count = values.whole(1, 10_000)("worst", worst)
                has_leads = bool(self.summary["spec"].get("leads"))
                rows = self.rows.filter(similarity=similarity) if similarity else self.rows
                ranked = worst_first(rows, count, has_leads=has_leads)["row"].to_list()
            if (kept := kept_explanation(self._files, ids, ranked, workers)) is not None:
                return [case for case in kept if similarity in (None, case["similarity"])]
            return explain_ids(self._reopen(input, workers), ids, ranked, workers, similarity)

    @in_keywords
    def review(
        self,
        *,
        finding: str | int | None = None,
        top: int | str = 200,
        where: str | None = None,
        decision: str | None = None,
        similarity: str | None = None,
        input: PathLike | Sequence[PathLike] = (),
    ) -> pl.DataFrame:
        """The `top` people that meet `where`, each before their comparators.

        They are those behind a `finding`, given by its id or its number from 1, or else the
        leads. The audit's input is read again, as for `explain`.
        """
        from ifscale.api.review import Choices

        choices = Choices.checked(self.summary, finding, top, where, decision, similarity)
        with self._reviewing(input, Progress()) as reviews:
            return reviews.listed(choices, self._verdicts()).records

    @in_keywords
    def shortfalls(
        self, finding: str | int, *, input: PathLike | Sequence[PathLike] = ()
    ) -> pl.DataFrame:
        """For a finding about an amount: the totals of everybody, and by group and unit."""
        from ifscale.api.review import Choices

        choices = Choices.checked(self.summary, finding)
        with self._reviewing(input, Progress()) as reviews:
            if (totals := reviews.subjects(choices).totals) is None:
                raise SpecError(f"Finding {choices.number} is no gap in an amount.")
        return totals

    @property
    def verdicts(self) -> pl.DataFrame:
        """All that reviewers have recorded in the result's folder, oldest first."""
        return self._store().read()

    @in_keywords
    def record(self, filled: PathLike | pl.DataFrame) -> pl.DataFrame:
        """Record the verdicts and notes of a review list that was filled in. Gives the new ones."""
        return self._record(filled, Progress())

    def _record(self, filled: PathLike | pl.DataFrame, progress: Progress) -> pl.DataFrame:
        from ifscale.results.verdicts.filled import read_entries
        from ifscale.results.verdicts.keys import Keys
        from ifscale.results.verdicts.store import Verdicts

        source = filled if isinstance(filled, pl.DataFrame) else Path(values.path("filled", filled))
        entries = read_entries(source, Keys(self.summary))

        def addition(earlier: pl.DataFrame) -> pl.DataFrame:
            return Verdicts(self.summary, earlier).new_records(entries)

        new = self._store().add(addition, self._access)
        if ids := self._verdicts().overruled(entries):
            progress.warn(
                f"The verdict on {listed(ids, 5)} was changed after this list was made, and the "
                "change stands. To go back on it, fill in a new list."
            )
        return new

    def _store(self, location: str | None = None) -> "Store":
        from ifscale.results.verdicts.store import Store

        return Store(location or self._location)

    def _verdicts(self) -> "Verdicts":
        from ifscale.results.verdicts.store import Verdicts

        return Verdicts(self.summary, self.verdicts)

    def _reviewing(self, moved: object, progress: Progress) -> "AbstractContextManager[Reviews]":
        from ifscale.api.review import reviewing

        return reviewing(self.summary, self._files, partial(self._reopen, moved), progress)

    def _reopen(
        self, moved: object, workers: "Workers", decision: str | None = None
    ) -> "list[Session]":
        """Those of all decisions with their leads, or without them the one that has this one."""
        from ifscale.driver.reread import reopen
        from ifscale.insights.leads import with_stored

        paths, spec = values.several(values.path)("input", moved), self.summary["spec"]
        if self._sessions:
            return list(self._sessions)
        has_leads = decision is None and spec.get("leads") and spec.get("rows") != "none"
        if not self.summary["rows"]:
            raise OutputError("This audit has no rows.")
        sessions = reopen(self.summary, self._files, paths, workers, decision)
        return [with_stored(own, self.rows) for own in sessions] if has_leads else sessions

    def report(self, *, no_cases: bool = False) -> str:
        """The report, as one HTML page. It shows people only if the audit had `report=True`."""
        from ifscale.render.html import render_report

        with naming_damage(self._files):
            cases = None if no_cases else scan_parts(self._files, CASES)
            shown = None if cases is None else cases.collect()
            reviewed = self._verdicts().tallies()
            return render_report(self.summary, shown, no_cases=no_cases, reviewed=reviewed)

    def _holding(self, sessions: "Sequence[Session]") -> "Result":
        return Result(self.summary, self._files, sessions, self._access, self._location)

    def _with_file(self, name: str, content: Content) -> "Result":
        files = {**self._files, name: content}
        return Result(self.summary, files, self._sessions, self._access, self._location)

    @in_keywords
    def save(self, path: PathLike) -> None:
        """Write the result to a folder that is new, empty or holds an earlier audit."""
        location = values.path("path", path)
        with open_destination(location, access=self._access) as destination:
            places = {
                name: destination.add(name, stored_file)
                for name, stored_file in self._files.items()
            }
            files = self._files  # checked again, since copying takes time
            destination.commit(self.summary.copy())
        if any(_same_file(files.get(name), place) for name, place in places.items()):
            self._stamped = StampedFiles(places)  # saved over its own folder
        self._store().copy_to(self._store(location), self._access)
        self._location = self._location or _absolute(location)

    def __repr__(self) -> str:
        shown = self.metrics.select("decision_column", "similarity", "k", "consistency", "licc")
        shown = shown.with_columns(pl.col(pl.String).map_elements(inert, pl.String))
        findings = self.summary.get("findings", [])
        lines = [f"{own['status'].upper()}: {inert(own['headline'])}" for own in findings]
        title = f"ifscale result for {self.summary['rows']:,} rows"
        repeated = map(inert, repeat_lines(self.summary))
        return "\n".join([title, *repeated, *filter(None, [listed(lines, 5, "\n")]), str(shown)])

    def _repr_html_(self) -> str:
        from ifscale.render.html import render_notebook

        return render_notebook(self.summary, self._verdicts().tallies())


def _absolute(location: str) -> str:
    return location if "://" in location else str(Path(location).absolute())


def _same_file(a: Content | None, b: Content) -> bool:
    return isinstance(a, Path) and isinstance(b, Path) and a.resolve() == b.resolve()


@in_keywords
def load(path: PathLike) -> Result:
    """Open a result folder."""
    location = values.path("path", path)
    summary, files = open_stored(location)
    return Result(summary, files, (), stored_access(location, files.values()), location)

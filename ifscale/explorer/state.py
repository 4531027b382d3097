"""A result that is being explored, and what has been worked out for it so far."""

import threading
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import polars as pl

from ifscale.api.result import load
from ifscale.api.review import Choices, Reviews
from ifscale.api.trial import Choice, Trial, run_trial
from ifscale.errors import IfscaleError, OutputError
from ifscale.explorer.jobs import Job, Jobs
from ifscale.explorer.people import People
from ifscale.insights.review import Lister
from ifscale.insights.subjects import Subjects
from ifscale.pipeline.search import Searcher
from ifscale.pipeline.session import Session
from ifscale.results.rows import EXPLAINED, ROWS, naming_damage, scan_parts
from ifscale.results.verdicts.store import Verdicts
from ifscale.runtime.progress import Progress, Silence
from ifscale.runtime.storage import Storage
from ifscale.runtime.workers import Workers
from ifscale.summary.cases import ExplainedCase
from ifscale.summary.cohorts import of_decision
from ifscale.summary.review import KEY

_RESIDENT = 100e6  # bytes. Larger tables lie in mapped files, to stay within the audit's memory.
_MOST_AT_ONCE = 50_000  # rows. A larger table first answers from a sample.


class Explorer:
    """A `setting` is the place of a decision, a similarity and a k among the summary's metrics."""

    def __init__(self, folder: str, moved: Sequence[str]) -> None:
        self.result, self.moved = load(folder), [str(Path(name).absolute()) for name in moved]
        self.summary = self.result.summary
        self.missing: str | None = None  # why the input cannot be read
        self.recording = threading.Lock()
        self.last_good: dict[int, tuple[dict[str, str], Trial]] = {}  # by setting, with its form
        self._workers = Workers(storage=Storage(resident=_RESIDENT))
        self._listers: dict[str, Lister] = {}
        self._searching = threading.Lock()
        self._lists, self._trials = Jobs(4), Jobs(8)
        self.people = lru_cache(2)(self._people)
        self.loading = Jobs(1).get(None, self._load)

    def _load(self, progress: Progress) -> None:
        try:
            with progress.stage("read", "Reading the input"), naming_damage(self.result._files):
                sessions = self.result._reopen(self.moved, self._workers)
        except IfscaleError as error:
            self.missing = str(error)
            return
        self.result = self.result._holding(sessions)
        for session in sessions:
            lister = Lister(session, Searcher(self._workers, Silence()))
            self._listers |= dict.fromkeys(session.spec.decision_columns, lister)

    def lister(self, setting: int) -> Lister | None:
        self.loading.result()
        return self._listers.get(self.summary["metrics"][setting]["decision_column"])

    def session(self, setting: int) -> Session | None:
        lister = self.lister(setting)
        return lister.session if lister else None

    def check_has_rows(self, setting: int) -> None:
        decision = self.summary["metrics"][setting]["decision_column"]
        if not of_decision(self.summary, decision)["rows"]:
            raise OutputError("This audit has no rows, so there is nobody to show or compare.")

    def _people(self, setting: int) -> People:
        own, session = self.summary["metrics"][setting], self.session(setting)
        decision = own["decision_column"]
        self.check_has_rows(setting)
        with naming_damage(self.result._files):
            rows = scan_parts(self.result._files, ROWS)
            if rows is not None:
                rows = rows.filter(
                    decision_column=decision, similarity=own["similarity"], k=own["k"]
                )
            if session:
                is_whole = self.summary["mode"] != "sample"
                return People.of_session(session, decision, rows, are_all_scored=is_whole)
            if rows is None:
                raise OutputError(
                    f"This audit kept no rows, so nobody can be shown. {self.missing}"
                )
            return People.of_rows(rows, self.summary, self._workers)

    def slot(self, setting: int) -> int:
        return list(self.summary["spec"]["similarity"]).index(
            self.summary["metrics"][setting]["similarity"]
        )

    def explained(self, setting: int, id: str) -> ExplainedCase | None:
        own, kept = self.summary["metrics"][setting], scan_parts(self.result._files, EXPLAINED)
        if not self.session(setting) and kept is None:
            return None
        try:
            with self._searching:
                cases = self.result._cases(
                    [id], None, own["similarity"], self.moved, self._workers.storage
                )
        except IfscaleError:
            if self.session(setting):
                raise
            return None
        wanted = own["decision_column"], own["k"]
        return next((c for c in cases if (c["decision_column"], c["k"]) == wanted), None)

    def compared(self, setting: int, subject: Subjects) -> tuple[pl.DataFrame, dict[str, Any]]:
        lister = self.lister(setting)
        assert lister
        with self._searching:
            return lister.case(subject, self.slot(setting))

    def subjects(self, setting: int, number: int) -> Job[Subjects]:
        """Those behind a finding or, at 0, the leads."""
        decision = self.summary["metrics"][setting]["decision_column"]
        choices = Choices.checked(self.summary, number or None, decision=decision)

        def find(progress: Progress) -> Subjects:
            if not (session := self.session(setting)):
                raise OutputError(
                    f"These people cannot be listed without the input. {self.missing}"
                )
            searcher = Searcher(self._workers, progress)
            reviews = Reviews(self.summary, self.result._files, lambda *_: [session], searcher)
            return reviews.subjects(choices)

        return self._lists.get((number, decision), find, anew=True)

    @property
    def is_large(self) -> bool:
        return self.summary["rows"] > _MOST_AT_ONCE

    def trial(
        self, setting: int, choice: Choice, *, is_exact: bool, anew: bool = False
    ) -> Job[Trial]:
        """A new one ends any exact search of a large table, which it would have to wait for."""
        key, own = (setting, repr(choice), is_exact), self.summary["metrics"][setting]
        jobs = self._trials.all()
        if self.is_large and (key not in jobs or anew):
            for other, job in jobs.items():
                if other != key and other[-1]:
                    job.cancel()

        def run(progress: Progress) -> Trial:
            given = self.result, self.moved, own, choice, progress
            return run_trial(*given, is_exact=is_exact, resident=_RESIDENT)

        return self._trials.get(key, run, anew=anew)

    def exact_trial(self, setting: int, choice: Choice) -> Job[Trial] | None:
        """If one was asked for."""
        return self._trials.all().get((setting, repr(choice), True))

    def job(self, id: str) -> Job[Any] | None:
        jobs = [self.loading, *self._lists.all().values(), *self._trials.all().values()]
        return next((job for job in jobs if job.id == id), None)

    def verdicts(self) -> Verdicts:
        return self.result._verdicts()

    def record(self, key: str, verdict: str, note: str) -> None:
        filled = pl.DataFrame({KEY: [key], "verdict": [verdict], "note": [note]})
        with self.recording:
            self.result._record(filled, Silence())

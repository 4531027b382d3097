"""Sends a result to where the user asked for it."""

import datetime as dt
import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from ifscale.connections.sql import database_file, dialect_of
from ifscale.errors import OutputError
from ifscale.redaction import redact
from ifscale.results.access import Access
from ifscale.results.cases import CASES, cases_frame
from ifscale.results.destinations import Destination, open_destination
from ifscale.results.history import HistoryRecord, PastRun, history_records, in_order
from ifscale.results.rows import REPORT, ROWS, Content, part_name, split_part
from ifscale.runtime.progress import Progress
from ifscale.spec.model import Resources, Spec
from ifscale.spec.resolve import as_keys
from ifscale.summary.cases import ExplainedCase
from ifscale.summary.types import Summary

if TYPE_CHECKING:
    from ifscale.results.sinks.sink import PendingRun


@dataclass
class Delivery:
    spec: Spec
    resources: Resources
    progress: Progress
    destination: Destination | None
    in_memory: bool
    pending: "PendingRun | None" = None  # what goes to the sink
    files: dict[str, Content] = field(default_factory=dict)
    # By folder: the parts of earlier cohorts, and the names of this one's.
    _earlier: Counter[str] = field(default_factory=Counter)
    _named: set[str] = field(default_factory=set)

    @property
    def keeps_files(self) -> bool:
        return self.in_memory or self.destination is not None

    @property
    def keeps_rows(self) -> bool:
        return self.saves_rows or self.pending is not None

    @property
    def saves_rows(self) -> bool:
        return self.keeps_files and self.spec.rows != "none"

    def next_cohort(self) -> None:
        """Each numbers its parts from 0."""
        self._earlier.update(name.partition("/")[0] for name in self._named)
        self._named.clear()

    def named(self, name: str) -> str:
        """What one of the cohort's parts is called in the result."""
        folder, number = split_part(name)
        self._named.add(name := part_name(self._earlier[folder] + number, folder))
        return name

    def names_in(self, folder: str) -> list[str]:
        """Of the cohort's parts."""
        return sorted((n for n in self._named if split_part(n)[0] == folder), key=split_part)

    def keep(self, name: str, content: Content) -> None:
        """Take one of the cohort's parts, from any thread."""
        name = self.named(name)
        holds_rows = name.startswith(f"{ROWS}/")
        if self.pending and holds_rows and isinstance(content, pl.DataFrame):
            self.pending.add_rows(name, content)
        if self.saves_rows or not holds_rows:
            self.store(name, content)

    def store(self, name: str, content: Content) -> None:
        self.files[name] = self.destination.add(name, content) if self.destination else content

    def history(self, summary: Summary | None = None) -> list[HistoryRecord]:
        """The sink's other runs, oldest first, and then this one if its summary is given."""
        if self.pending is None:
            return []
        this_run = [PastRun.of(summary, self.pending.run_id)] if summary else []
        return history_records(in_order([*self.pending.other_runs(), *this_run]))

    def _reviewed(self, summary: Summary) -> dict[int, str]:
        """The verdicts that earlier audits to the same folder left there."""
        from ifscale.results.verdicts.store import Store, Verdicts

        try:
            return Verdicts(summary, Store(self.resources.out).read()).tallies()
        except OutputError as error:
            self.progress.warn(f"The report counts no verdicts. {error}")
            return {}

    def finish(self, summary: Summary, cases: Sequence[ExplainedCase]) -> None:
        """Complete the summary, draw the report, and commit."""
        progress, sink = self.progress, self.resources.sink
        self.files = {name: self.files[name] for name in sorted(self.files, key=split_part)}
        summary["warnings"], summary["guesses"] = progress.cautions, progress.guesses
        summary["timings"] = progress.timings()
        summary["run_id"] = self.pending.run_id if self.pending else self.resources.run_id
        if self.keeps_files and self.spec.report:
            from ifscale.render.html import render_report

            with progress.stage("report", "Drawing the report"):
                shown = cases_frame(cases)
                if self.spec.wants_cases and summary["rows"]:
                    self.store(CASES, shown)
                history, reviewed = self.history(summary), self._reviewed(summary)
                self.store(REPORT, render_report(summary, shown, history, reviewed=reviewed))
            summary["timings"] = progress.timings()
        access = Access.of_inputs(summary) if sink else Access()
        _restrict_sink(sink, access)
        # The files go in between the sink's inserts and its commit, so either failing stops both.
        with self.pending.written(summary) if self.pending else nullcontext():
            _restrict_sink(sink, access, is_committing=True)
            if self.destination:
                self.destination.commit(summary)


@contextmanager
def delivery(
    spec: Spec, resources: Resources, inputs: Sequence[Path], progress: Progress, *, in_memory: bool
) -> Iterator[Delivery]:
    """Claim the outputs before any work is done, so that a bad one costs no time."""
    with ExitStack() as stack:
        destination = pending = None
        if resources.out:
            _check_apart(resources.out, [*spec.input, *(spec.against or ())])
            destination = stack.enter_context(open_destination(resources.out, inputs))
            destination.check_retry({"run_id": resources.run_id, "spec": as_keys(spec)})
        if resources.sink:
            from ifscale.results.sinks.sink import open_sink  # it loads pyarrow

            run_id = _new_id() if resources.run_id is None else resources.run_id
            keys = {**as_keys(spec), "gate": resources.gates.conditions}
            pending = stack.enter_context(open_sink(resources.sink, run_id, inputs, keys, progress))
            # As far as is known yet, so that a sink which must stay open is refused early.
            _restrict_sink(resources.sink, Access.of(path for path in inputs if path.exists()))
        yield Delivery(spec, resources, progress, destination, in_memory, pending)


def _restrict_sink(uri: str | None, access: Access, *, is_committing: bool = False) -> None:
    if not (uri and (file := database_file(uri))):
        return
    real = file.resolve()
    logs = [real.with_name(real.name + ending) for ending in ("-wal", "-journal", ".wal")]
    if is_committing and dialect_of(uri).name == "duckdb":
        with suppress(OSError):  # unlike SQLite, it would not give its log the file's mode
            logs[-1].touch()
    for path in (real, *logs):
        try:
            with suppress(FileNotFoundError):
                access.restrict(path)
        except OSError as error:
            raise OutputError(
                f"More people can read the sink {file} than the input, and its mode cannot be "
                f"changed: {error.strerror}. Have its owner change it, or choose another --sink."
            ) from error


def _new_id() -> str:
    return f"{dt.datetime.now(dt.UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(4)}"


def _check_apart(out: str, inputs: Iterable[str]) -> None:
    """Local folders make this check themselves, on resolved paths."""
    for name in inputs:
        if "://" in name and f"{out}/".startswith(f"{name.rstrip('/')}/"):
            raise OutputError(
                f"{redact(out)} is inside the input {redact(name)}, where the next audit would "
                "read it as data. Choose another --out."
            )

"""Opens the sessions of a stored result again, from its input, which must be unchanged."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any

from ifscale.driver.against import Against, of_audited_rows, open_against
from ifscale.errors import DataError
from ifscale.pipeline.prepare import WholeReader, prepare
from ifscale.pipeline.search import kept_indexes
from ifscale.pipeline.session import OWN_ROWS, Reference, Session
from ifscale.results import upgrade
from ifscale.results.rows import KEPT_INPUT, Content, scan_parts
from ifscale.runtime.progress import Progress, Silence
from ifscale.runtime.workers import Workers
from ifscale.similarity.screening import AS_STORED, NO_GUESSES, Screening
from ifscale.sources.base import Source
from ifscale.sources.dispatch import open_input
from ifscale.sources.frames import KeptSource
from ifscale.sources.text.notation import Notation
from ifscale.spec.load import load_settings
from ifscale.spec.model import Spec
from ifscale.summary.cohorts import of_decision
from ifscale.summary.types import Summary, field
from ifscale.table.files import Files

_ADVICE = "Give a copy of the original with --input. Audit with --keep-input to avoid this."


def reopen(
    summary: Summary,
    files: Mapping[str, Content],
    moved: Sequence[str],
    workers: Workers,
    decision: str | None = None,
    other: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
) -> list[Session]:
    """Of each cohort that has rows, or of the one with this decision.

    Under an `other` spec for that decision, the columns are checked as in a new audit.
    """
    whole, _ = load_settings(other or summary["spec"], {}, {})
    screening = NO_GUESSES if other else AS_STORED
    readings = upgrade.readings(summary, whole.reading)
    cohorts = summary.get("by_decision")
    names = [name for name in cohorts or () if decision in (None, name)]
    sessions = []
    with ExitStack() as stack:
        against = _reopen_against(summary, replace(whole, reading=readings[0]), stack)
        for part in [of_decision(summary, name) for name in names] if cohorts else [summary]:
            if not part["rows"]:
                continue
            spec = replace(load_settings(other or part["spec"], {}, {})[0], reading=readings[0])
            reference = _reference(part, spec, against, workers)
            kept = {name: files[name] for name in field(part, "input")} if cohorts else files
            specs = [of_audited_rows(replace(spec, reading=reading)) for reading in readings]
            reader = partial(
                WholeReader, workers=workers, progress=progress or Silence(), reference=reference
            )
            sessions.append(_session(part, kept, moved, specs, reader, screening))
    if sessions and not (cohorts or other):
        sessions[0].indexes.update(kept_indexes(summary))
    return sessions


def _reopen_against(summary: Summary, spec: Spec, stack: ExitStack) -> Against | None:
    if (then := summary.get("against")) is None:
        return None
    are_files = all(file["kind"] == "file" for file in then["inputs"])
    if not spec.against or not (then.get("fingerprint") or are_files):
        raise DataError(
            "This audit's population was not read from files, so it cannot be checked and read "
            "again. Audit against a population that ifscale index saved."
        )
    against = open_against(None, spec, None, stack, is_final=True)
    if against and against.fingerprint != then.get("fingerprint"):
        raise DataError(
            f"The population {spec.against[0]} has changed since the audit. Put back the one "
            "saved then. With --keep-input, an audit's flagged rows and leads outlast their "
            "population."
        )
    return against


def _reference(
    summary: Summary, spec: Spec, against: Against | None, workers: Workers
) -> Reference:
    if against is None or (then := summary.get("against")) is None:
        return OWN_ROWS
    population = against.indexed(spec, workers, Silence())
    _check_same(then["inputs"], population.described["inputs"], "Put the population's files back.")
    fitted = replace(population.fitted, hashes=None)  # the audit has already looked for copies
    if upgrade.is_literal(summary):
        fitted = replace(fitted, notations=dict.fromkeys(fitted.notations, Notation()))
    return replace(population, fitted=fitted)


def _session(
    summary: Summary,
    files: Mapping[str, Content],
    moved: Sequence[str],
    specs: Sequence[Spec],
    reader: Callable[[Source], WholeReader],
    screening: Screening,
) -> Session:
    """Under the first of the specs that gives the audit's rows."""
    spec, *others = specs
    try:
        with closing(_open_input(summary, files, moved, spec)) as source:
            excluded = tuple(name for name in spec.exclude if name in source.columns)
            spec = replace(spec, exclude=excluded, guesses_person=False)
            session = prepare(reader(source), spec, screening)
        if session.people.rows != summary["rows"]:
            raise DataError(
                f"The input now reads as {session.people.rows:,} rows, and the audit had "
                f"{summary['rows']:,}. Run the audit again."
            )
    except DataError:
        if not others:
            raise
        return _session(summary, files, moved, others, reader, screening)
    stored = Files.of(summary["inputs"])
    if stored.inputs or isinstance(source, KeptSource):
        return session.changing_rows(files=stored)
    return session.changing_rows(files=stored, places=None)  # it numbered the rows that it kept


def _open_input(
    summary: Summary, files: Mapping[str, Content], moved: Sequence[str], spec: Spec
) -> Source:
    if not moved and (kept := scan_parts(files, KEPT_INPUT)) is not None:
        return KeptSource(kept)
    if not all(file["kind"] == "file" for file in summary["inputs"]):
        raise DataError(
            "This audit did not read files, so its input cannot be checked and read again. "
            "Audit with --keep-input to explain a result later."
        )
    listed = [field(file, "partition") for file in summary["inputs"]]
    converts = upgrade.converts_columns(summary)
    try:
        source = open_input(
            moved or spec.input, spec.reading, spec.origin, spared=listed, converts=converts
        )
    except DataError as error:
        raise error.reworded(f"{error} {_ADVICE}") from error
    _check_same(summary["inputs"], source.fingerprints(), _ADVICE)
    return source


def _check_same(
    then: Sequence[Mapping[str, Any]], now: Sequence[Mapping[str, Any]], advice: str
) -> None:
    if len(then) != len(now):
        raise DataError(f"The audit read {len(then):,} files, and these are {len(now):,}. {advice}")
    for old, new in zip(then, now, strict=True):
        if any(old.get(key) != new.get(key) for key in ("sha256", "partition")):
            raise DataError(f"{new['path']} has changed since the audit. {advice}")

"""Writes what people read from a saved result: the report, and the review list."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ifscale.api.result import load
from ifscale.connections.stores import is_store_uri
from ifscale.errors import OutputError
from ifscale.phrases import counted
from ifscale.results.access import Access, places_read
from ifscale.results.destinations import open_stored
from ifscale.results.prefix import StoredFile
from ifscale.results.rows import GAPS, KEPT_INPUT, NEIGHBOURS, REPORT, ROWS
from ifscale.results.targets import PAGE, Target
from ifscale.runtime.progress import Progress
from ifscale.summary.file import SUMMARY


def write_report(folder: str, out: str | None, *, no_cases: bool) -> str:
    """Gives the place of the page."""
    if out and "://" in out:
        raise OutputError("--out takes a local file. Leave it out to add the page to the result.")
    if is_store_uri(folder):
        folder = folder.removesuffix(f"/{SUMMARY}")
    elif Path(folder).name == SUMMARY and Path(folder).is_file():
        folder = str(Path(folder).parent)
    if out is not None and Path(out).resolve() != Path(folder, REPORT).resolve():
        target, result = Target(PAGE, "--out", out), load(folder)
        access = Access() if no_cases else result._access
        target.write(result.report(no_cases=no_cases).encode(), access)
        return str(Path(out))
    result = load(folder)
    result._with_file(REPORT, result.report(no_cases=no_cases)).save(folder)
    place = open_stored(folder)[1][REPORT]
    if isinstance(place, StoredFile):
        return str(place)
    return str(Path(folder, REPORT))


def write_review(
    folder: str, out: str, progress: Progress, *, input: Sequence[str] = (), **chosen: Any
) -> list[str]:
    """Gives lines that say what was written, and where."""
    from ifscale.api.review import Choices
    from ifscale.render.review import Review
    from ifscale.render.review_file import ReviewFile
    from ifscale.results.verdicts.store import FILE

    result = load(folder)
    spec, root = result.summary["spec"], folder.removesuffix(f"/{SUMMARY}")
    parts = (f"{root}/{name}" for name in (ROWS, GAPS, NEIGHBOURS, KEPT_INPUT, FILE))
    in_use = [*spec["input"], *(spec.get("against") or ()), *input, *parts]
    read = filter(os.path.exists, [*input, *places_read(result.summary)])
    file = ReviewFile(out, in_use, result._access & Access.of(read))
    choices, verdicts = Choices.checked(result.summary, **chosen), result._verdicts()
    with result._reviewing(input, progress) as reviews:
        if not file.has_sheets:
            lists, left_out = [reviews.listed(choices, verdicts)], dict[int, str]()
        else:
            lists, left_out = reviews.for_workbook(choices, verdicts, chosen.get("decision"))
    file.write(Review(lists, verdicts.tallies(), left_out), progress)
    for note in [*filter(None, (own.gap() for own in lists[-1:])), *left_out.values()]:
        progress.note(note)
    owed = lists[0].owed()[:2] if choices.number else []
    if not lists[1:]:
        return [f"Wrote {Path(out)}: {lists[0].extent()}.", *owed]
    return [f"Wrote {Path(out)}:", *(f"- {own.sheet}: {own.extent()}." for own in lists)]


def read_review(folder: str, filled: str, progress: Progress) -> list[str]:
    """Gives lines that say what was recorded."""
    result = load(folder)
    new, tallies = result._record(filled, progress), result._verdicts().tallies()
    if new.is_empty():
        lines = [f"{filled} has no new verdict or note, so nothing was recorded."]
    else:
        lines = [f"Recorded the verdicts and notes of {counted(len(new), 'case')}."]
    lines += [f"{f'Finding {at}' if at else 'Leads'}: {text}" for at, text in tallies.items()]
    if len(new):
        lines.append(f"To count them in the report: {shlex.join(['ifscale', 'report', folder])}")
    return lines

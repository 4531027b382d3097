"""Writes what people read from a saved result: the report, and the review list."""

import os
from collections.abc import Sequence
from pathlib import Path

from ifscale.api.result import load
from ifscale.connections.stores import is_store_uri
from ifscale.errors import OutputError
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
    folder: str,
    out: str,
    progress: Progress,
    *,
    top: int = 200,
    where: str | None = None,
    decision: str | None = None,
    similarity: str | None = None,
    input: Sequence[str] = (),
) -> str:
    """Gives a sentence that says what was written, and where."""
    from ifscale.render.review import ReviewFile, Selection

    result = load(folder)
    spec, root = result.summary["spec"], folder.removesuffix(f"/{SUMMARY}")
    parts = (f"{root}/{name}" for name in (ROWS, GAPS, NEIGHBOURS, KEPT_INPUT))
    in_use = [*spec["input"], *(spec.get("against") or ()), *input, *parts]
    read = filter(os.path.exists, [*input, *places_read(result.summary)])
    file = ReviewFile(out, in_use, result._access & Access.of(read))
    choices = {"top": top, "where": where, "decision": decision, "similarity": similarity}
    records = result._review(input, progress, choices)
    selection = Selection(
        result.summary,
        decision or spec["decision"][0],
        similarity or next(iter(spec["similarity"])),
        where,
        cases=records["case"].n_unique(),
        lacks_expected=records["expected"].has_nulls(),
    )
    file.write(records, selection, progress)
    if gap := selection.gap():
        progress.note(gap)
    return f"Wrote {Path(out)}: {selection.extent()}."

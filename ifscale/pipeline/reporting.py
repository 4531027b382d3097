"""Adds the report, or makes it again, from a saved result alone."""

import tempfile
from pathlib import Path

from ifscale.connections.stores import is_store_uri
from ifscale.errors import OutputError
from ifscale.pipeline.result import load
from ifscale.results.destinations import open_stored
from ifscale.results.prefix import StoredFile
from ifscale.results.rows import REPORT
from ifscale.results.summary import SUMMARY


def write_report(folder: str, out: str | None, *, no_cases: bool) -> str:
    """Gives the place of the page."""
    if out and "://" in out:
        raise OutputError("--out takes a local file. Leave it out to add the page to the result.")
    result = load(folder)
    page = result.report(no_cases=no_cases)
    if out is None:
        if not (is_store_uri(folder) or Path(folder).is_dir()):  # the summary was named
            folder = str(Path(folder).parent)
        folder = folder.removesuffix(f"/{SUMMARY}") if is_store_uri(folder) else folder
        result._with_file(REPORT, page).save(folder)
        place = open_stored(folder)[1][REPORT]
        if isinstance(place, StoredFile):
            return f"{place.prefix.shown}/{place.name}"
        return str(Path(folder, REPORT))
    target = Path(out)
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".ifscale-") as staging:
            Path(staging, REPORT).write_text(page, encoding="utf-8")
            Path(staging, REPORT).replace(target)
    except OSError as error:
        raise OutputError(f"Cannot write {target}: {error.strerror}.") from error
    return str(target)

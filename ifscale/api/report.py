"""Adds the report, or makes it again, from a saved result alone."""

from pathlib import Path

from ifscale.api.result import load
from ifscale.connections.stores import is_store_uri
from ifscale.errors import OutputError
from ifscale.results.destinations import open_stored
from ifscale.results.prefix import StoredFile
from ifscale.results.rows import REPORT
from ifscale.results.targets import PAGE, Target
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
        target = Target(PAGE, "--out", out)
        target.write(load(folder).report(no_cases=no_cases).encode())
        return str(Path(out))
    result = load(folder)
    result._with_file(REPORT, result.report(no_cases=no_cases)).save(folder)
    place = open_stored(folder)[1][REPORT]
    if isinstance(place, StoredFile):
        return str(place)
    return str(Path(folder, REPORT))

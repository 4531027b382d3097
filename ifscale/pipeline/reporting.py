"""Adds the report, or makes it again, from a saved result alone."""

import tempfile
from pathlib import Path

from ifscale.errors import OutputError
from ifscale.pipeline.result import load
from ifscale.results.rows import REPORT


def write_report(folder: str, out: str | None, *, no_cases: bool) -> Path:
    result = load(folder)
    page = result.report(no_cases=no_cases)
    if out is None:
        result._with_file(REPORT, page).save(folder)
        return Path(folder, REPORT)
    target = Path(out)
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".ifscale-") as staging:
            Path(staging, REPORT).write_text(page, encoding="utf-8")
            Path(staging, REPORT).replace(target)
    except OSError as error:
        raise OutputError(f"Cannot write {target}: {error.strerror}.") from error
    return target

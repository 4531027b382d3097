"""The formats of a review list."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from ifscale.errors import SpecError
from ifscale.results.access import Access
from ifscale.results.review.cells import plain
from ifscale.results.review.guide import Selection
from ifscale.results.review.workbook import workbook
from ifscale.results.rows import as_bytes
from ifscale.results.targets import Kind, Target
from ifscale.runtime.progress import Progress

_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])"


class ReviewFile:
    """Made before any work, as a `Target` is."""

    def __init__(self, location: str, in_use: Iterable[str], access: Access) -> None:
        self._suffix = Path(location).suffix.lower()
        if self._suffix not in (".xlsx", ".csv", ".parquet"):
            raise SpecError(
                f"--out writes a review list, which {location} is no name for. "
                "End the name with .xlsx, .csv or .parquet."
            )
        kind = Kind(
            "a review list", (self._suffix,), proviso=" and nobody has worked on", is_table=True
        )
        self._target, self._access = Target(kind, "--out", location, in_use), access

    def write(self, records: pl.DataFrame, selection: Selection, progress: Progress) -> None:
        with progress.stage("write", "Writing the list", len(records)):
            if self._suffix == ".xlsx":
                content = workbook(records, selection, progress)
            else:
                content = _csv(records) if self._suffix == ".csv" else bytes(as_bytes(records))
            self._target.write(content, self._access)


def _csv(records: pl.DataFrame) -> bytes:
    # The header is a row like any other, since two names may be the same once they are guarded.
    header = pl.DataFrame([records.columns], orient="row")
    text = "".join(
        pl.DataFrame(map(plain, part))
        .with_columns(pl.col(pl.String).str.replace(_FORMULA, "'$0"))
        .write_csv(include_header=False, quote_style="non_numeric")
        for part in (header, records)
    )
    return text.encode("ascii" if text.isascii() else "utf-8-sig")

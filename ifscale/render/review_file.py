"""The file of a review: a workbook, CSV or Parquet."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from ifscale.errors import SpecError
from ifscale.render.review import Review
from ifscale.render.workbook import plain, workbook
from ifscale.results.access import Access
from ifscale.results.rows import as_bytes
from ifscale.results.targets import Kind, Target
from ifscale.results.verdicts.filled import FORMULA
from ifscale.runtime.progress import Progress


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

    @property
    def has_sheets(self) -> bool:
        return self._suffix == ".xlsx"

    def write(self, review: Review, progress: Progress) -> None:
        rows, first = sum(len(own.records) for own in review.lists), review.lists[0].records
        with progress.stage("write", "Writing the list", rows):
            if self.has_sheets:
                content = workbook(review.sheets(), progress)
            else:
                content = csv_bytes(first) if self._suffix == ".csv" else bytes(as_bytes(first))
            self._target.write(content, self._access)


def csv_bytes(records: pl.DataFrame) -> bytes:
    text = "".join(csv_texts([records]))
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def csv_texts(batches: Iterable[pl.DataFrame]) -> Iterator[str]:
    """The header, and then each batch. A spreadsheet takes none of it for a formula."""
    for number, batch in enumerate(batches):
        # The header is a row like any other, since two names may be the same once they are guarded.
        header = [] if number else [pl.DataFrame([batch.columns], orient="row")]
        for part in (*header, batch):
            plains = pl.DataFrame(map(plain, part))
            guarded = plains.with_columns(pl.col(pl.String).str.replace(FORMULA, "'$0"))
            yield guarded.write_csv(include_header=False, quote_style="non_numeric")

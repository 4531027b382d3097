"""The formats of a review list, and whether an earlier list may be replaced."""

import io
import re
import zipfile
from collections.abc import Iterable
from pathlib import Path

import fastexcel
import polars as pl

from ifscale.errors import SpecError
from ifscale.results.review.cells import plain
from ifscale.results.review.guide import Selection
from ifscale.results.review.workbook import CASES_SHEET, workbook
from ifscale.results.rows import as_bytes
from ifscale.results.targets import Kind, Target
from ifscale.runtime.progress import Progress
from ifscale.summary.review import AFTER, BEFORE

_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])"
_UNREADABLE = (
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    fastexcel.FastExcelError,
    zipfile.BadZipFile,
    KeyError,
)


class ReviewFile:
    """Made before any work, as a `Target` is."""

    def __init__(self, location: str, in_use: Iterable[str]) -> None:
        self._suffix = Path(location).suffix.lower()
        if self._suffix not in (".xlsx", ".csv", ".parquet"):
            raise SpecError(
                f"--out writes a review list, which {location} is no name for. "
                "End the name with .xlsx, .csv or .parquet."
            )
        kind = Kind(
            "a review list",
            (self._suffix,),
            self._is_untouched,
            proviso=" and nobody has worked on",
            is_table=True,
        )
        self._target = Target(kind, "--out", location, in_use)

    def write(self, records: pl.DataFrame, selection: Selection, progress: Progress) -> None:
        with progress.stage("write", "Writing the list", len(records)):
            if self._suffix == ".xlsx":
                content = workbook(records, selection, progress)
            else:
                content = _csv(records) if self._suffix == ".csv" else bytes(as_bytes(records))
            self._target.write(content)

    def _is_untouched(self, file: Path) -> bool:
        content = file.read_bytes()
        try:
            if self._suffix == ".csv":
                records = pl.read_csv(content, infer_schema=False)
            elif self._suffix == ".parquet":
                records = pl.read_parquet(content)
            elif _was_saved_again(content):
                return False
            else:
                sheet = fastexcel.read_excel(content).load_sheet(CASES_SHEET, dtypes="string")
                records = sheet.to_polars()
        except _UNREADABLE:
            return False
        names = (*records.columns[: len(BEFORE)], *records.columns[-len(AFTER) :])
        return names == (*BEFORE, *AFTER) and not any(records[name].count() for name in AFTER)


def _was_saved_again(content: bytes) -> bool:
    """Work on a workbook may also be in comments, colours or further sheets."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        properties, program = archive.read("docProps/core.xml"), archive.read("docProps/app.xml")
    times = re.findall(rb"<dcterms:(?:created|modified)[^>]*>([^<]*)", properties)
    # XlsxWriter signs as Excel, which itself would change the time.
    return len(times) != 2 or times[0] != times[1] or b"Microsoft Excel" not in program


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

"""Builds a workbook of any size with little memory, and with no named temporary file.

XlsxWriter either holds every cell in memory, or leaves them in files that outlast a kill. So it
packs sheets with no rows, and the rows are spliced in from nameless files.
"""

import io
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, cast

from xlsxwriter import Workbook
from xlsxwriter.worksheet import Worksheet


class _SpooledSheet(Worksheet):  # type: ignore[misc]
    def _initialize(self, init_data: dict[str, Any]) -> None:
        super()._initialize(init_data)
        self.constant_memory = True
        self.fh = self.rows = tempfile.TemporaryFile("w+", encoding="utf-8", newline="")  # noqa: SIM115

    def _write_optimized_sheet_data(self) -> None:
        self._xml_empty_tag("sheetData")


@contextmanager
def new_workbook(file: BinaryIO) -> Iterator[Any]:
    """An XlsxWriter workbook, whose rows must be written in order."""
    shell = io.BytesIO()
    book = Workbook(shell, {"in_memory": True})
    book.worksheet_class = _SpooledSheet
    try:
        yield book
        book.close()
        _splice(shell, book.worksheets(), file)
    finally:
        for sheet in book.worksheets():
            sheet.rows.close()


def _splice(shell: BinaryIO, sheets: list[_SpooledSheet], file: BinaryIO) -> None:
    spools = {f"xl/worksheets/sheet{sheet.index + 1}.xml": sheet.rows for sheet in sheets}
    with zipfile.ZipFile(shell) as parts, zipfile.ZipFile(file, "w") as archive:
        for part in parts.infolist():
            content = parts.read(part)
            if (rows := spools.get(part.filename)) is None:
                archive.writestr(part, content)
                continue
            head, tail = content.split(b"<sheetData/>")
            part.file_size += rows.tell()  # by which zipfile sees whether it needs ZIP64
            rows.seek(0)
            with archive.open(part, "w") as sheet:
                sheet.write(head + b"<sheetData>")
                shutil.copyfileobj(cast(BinaryIO, rows.buffer), sheet)
                sheet.write(b"</sheetData>" + tail)

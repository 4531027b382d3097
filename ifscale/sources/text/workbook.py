"""One sheet of an xlsx workbook. A sheet has at most a million rows, so it is read whole."""

import datetime as dt
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import polars as pl
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    SheetVisibleEnum,
    load_workbook,
)

from ifscale.errors import DataError, SpecError
from ifscale.phrases import quoted, suggestion
from ifscale.sources.text.cells import STORED_NUMBER
from ifscale.sources.text.grid import HEAD_ROWS, MISFIT, Grid, grid_schema
from ifscale.spec.model import Reading

_BATCH_ROWS = 1 << 14  # Python's objects take many times the size of their text
_DAY_ZERO = dt.datetime(1899, 12, 31)  # a sheet counts times and durations from it

Row = list[str | None]


def _text(cell: object) -> str | None:
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, float):
        whole = cell.is_integer() and abs(cell) < 2.0**63
        return str(int(cell)) if whole else f"{STORED_NUMBER}{cell}"
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, dt.timedelta):
        cell = _DAY_ZERO + cell
    elif isinstance(cell, dt.time):
        cell = dt.datetime.combine(_DAY_ZERO, cell)
    elif type(cell) is dt.date:
        cell = dt.datetime.combine(cell, dt.time())
    return str(cell).lower()


class WorkbookFile:
    favours_point = False  # a number typed as text follows its author's habits

    def __init__(self, path: Path, reading: Reading) -> None:
        self.path = path
        self.guesses: list[str] = []
        with self._opened() as book:
            self._sheet = self._choose_sheet(book, reading.sheet)
            head = islice(self._rows(book), HEAD_ROWS + (reading.header_row or 0))
            self._grid = Grid(path, [[cell or "" for cell in row] for row in head], reading)
        self.columns = self._grid.columns

    def batches(self, columns: Sequence[str]) -> Iterator[list[pl.Series]]:
        yield from self._grid.cells(self._frames(), columns)
        self.guesses += self._grid.guesses

    def _frames(self) -> Iterator[pl.DataFrame]:
        schema = grid_schema(len(self._grid.names))
        with self._opened() as book:
            rows = islice(self._rows(book), self._grid.rows_above, None)
            while batch := list(islice(rows, _BATCH_ROWS)):
                frame = pl.DataFrame(batch, schema, orient="row")
                yield frame.with_columns(pl.lit(None, pl.String).alias(MISFIT))

    @contextmanager
    def _opened(self) -> Iterator[CalamineWorkbook]:
        try:
            with self.path.open("rb") as file, load_workbook(file) as book:
                yield book
        except OSError as error:
            raise DataError(f"Cannot read {self.path}: {error.strerror or error}.") from error
        except CalamineError as error:
            raise DataError(
                f"{self.path} is not a readable workbook ({str(error).splitlines()[0]}). "
                "Save it again without a password, or check --input-format."
            ) from error

    def _choose_sheet(self, book: CalamineWorkbook, given: str | None) -> str:
        names = book.sheet_names
        if given is not None and given not in names:
            raise SpecError(f"{self.path} has no sheet {given!r}. {suggestion(given, names)}")
        if given is not None or len(names) == 1:
            return given or names[0]
        tables = [
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible
            and book.get_sheet_by_name(sheet.name, load_merged_cells=False).width > 1
        ]
        if len(tables) != 1:
            raise SpecError(
                f"{self.path} has the sheets {quoted(tables or names)}. Choose one with --sheet."
            )
        self.guesses.append(f"Read the sheet {tables[0]!r}, the only visible table (--sheet).")
        return tables[0]

    def _rows(self, book: CalamineWorkbook) -> Iterator[Row]:
        """A merged cell's value holds down its first column: across, it would widen a title."""
        sheet = book.get_sheet_by_name(self._sheet, load_merged_cells=True)
        first_column = sheet.start[1] if sheet.start else 0
        merged: dict[int, list[tuple[int, int]]] = {}  # column and last row, by first row
        for (top, left), (bottom, _) in sheet.merged_cell_ranges:
            if bottom > top and 0 <= left - first_column < sheet.width:
                merged.setdefault(top, []).append((left - first_column, bottom))
        held: dict[int, tuple[str | None, int]] = {}  # value and last row, by column
        for at, cells in enumerate(sheet.iter_rows(preserve_errors=True, empty_as_none=True)):
            row = list(map(_text, cells))
            if held and any(row):  # an empty row only makes the one above it taller
                for column, (value, bottom) in held.items():
                    if at <= bottom:
                        row[column] = value
            for column, bottom in merged.get(at, ()):
                held[column] = row[column], bottom
            yield row

"""One sheet of an xlsx workbook. A sheet has at most a million rows, so it is read whole."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import fastexcel
import polars as pl

from ifscale.errors import DataError, SpecError
from ifscale.phrases import quoted, suggestion
from ifscale.runtime import tuning
from ifscale.sources.text.cells import STORED_NUMBER
from ifscale.sources.text.grid import HEAD_ROWS, MISFIT, Grid, grid_schema
from ifscale.spec.model import Reading

_ERROR_CELLS = {
    "Div0": "#DIV/0!",
    "NA": "#N/A",
    "Name": "#NAME?",
    "Null": "#NULL!",
    "Num": "#NUM!",
    "Ref": "#REF!",
}


def _error_text(detail: str) -> str:
    kind = re.search(r"Error\((\w+)\)", detail)
    return _ERROR_CELLS.get(kind[1] if kind else "", "#VALUE!")


def _with_exact_numbers(text: pl.Series, number: pl.Series, truth: pl.Series) -> pl.Series:
    """fastexcel rounds numbers that it gives as text, and parses text that it gives as numbers.

    Only cells that really are numbers or booleans have a truth value.
    """
    stored = truth.is_not_null() & number.is_not_null() & ~text.is_in(["true", "false"])
    whole = (number == number.floor()) & (number.abs() < 2.0**63)
    exact = (
        pl.when(whole)
        .then(number.cast(pl.Int64, strict=False).cast(pl.String))
        .otherwise(STORED_NUMBER + number.cast(pl.String))
    )
    return pl.select(pl.when(stored).then(exact).otherwise(text).alias(text.name)).to_series()


class WorkbookFile:
    favours_point = False  # a number typed as text follows its author's habits

    def __init__(self, path: Path, reading: Reading) -> None:
        self.path = path
        self.guesses: list[str] = []
        with self._opened() as book:
            self._sheet = self._choose_sheet(book, reading.sheet)
            head = self._load(book, HEAD_ROWS + (reading.header_row or 0))
        self._grid = Grid(path, head.fill_null("").rows(), reading)
        self.columns = self._grid.columns

    def batches(self, columns: Sequence[str]) -> Iterator[list[pl.Series]]:
        with self._opened() as book:
            rows = self._load(book, None).slice(self._grid.rows_above)
        rows = rows.with_columns(pl.lit(None, pl.String).alias(MISFIT))
        yield from self._grid.cells(rows.iter_slices(tuning.CHUNK_ROWS), columns)
        self.guesses += self._grid.guesses

    @contextmanager
    def _opened(self) -> Iterator[fastexcel.ExcelReader]:
        try:
            yield fastexcel.read_excel(self.path.read_bytes())
        except OSError as error:
            raise DataError(f"Cannot read {self.path}: {error.strerror or error}.") from error
        except fastexcel.FastExcelError as error:
            raise DataError(
                f"{self.path} is not a readable workbook ({str(error).splitlines()[0]}). "
                "Save it again without a password, or check --input-format."
            ) from error

    def _choose_sheet(self, book: fastexcel.ExcelReader, given: str | None) -> str:
        names = book.sheet_names
        if given is not None and given not in names:
            raise SpecError(f"{self.path} has no sheet {given!r}. {suggestion(given, names)}")
        if given is not None or len(names) == 1:
            return given or names[0]
        sheets = (book.load_sheet(name, header_row=None, n_rows=1) for name in names)
        tables = [s.name for s in sheets if s.visible == "visible" and s.width > 1]
        if len(tables) != 1:
            raise SpecError(
                f"{self.path} has the sheets {quoted(tables or names)}. Choose one with --sheet."
            )
        self.guesses.append(f"Read the sheet {tables[0]!r}, the only visible table (--sheet).")
        return tables[0]

    def _load(self, book: fastexcel.ExcelReader, rows: int | None) -> pl.DataFrame:
        def as_type(dtype: fastexcel.DType) -> fastexcel.ExcelSheet:
            return book.load_sheet(
                self._sheet, header_row=None, skip_rows=0, n_rows=rows, dtypes=dtype
            )

        cells, errors = as_type("string").to_arrow_with_errors()
        text = pl.DataFrame(cells)
        text.columns = list(grid_schema(text.width))
        columns = text.get_columns()
        failed: dict[int, dict[int, str]] = {}
        for error in errors.errors if errors else []:
            row, column = error.offset_position
            failed.setdefault(column, {})[row] = _error_text(error.detail)
        for column, by_row in failed.items():
            columns[column].scatter(list(by_row), list(by_row.values()))
        numbers, truths = as_type("float").to_polars(), as_type("boolean").to_polars()
        return pl.DataFrame(list(map(_with_exact_numbers, columns, numbers, truths)))

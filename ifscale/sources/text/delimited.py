"""CSV and TSV. Polars parses the regular blocks, and the csv module those it would misread."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain, islice
from pathlib import Path

import polars as pl

from ifscale.errors import DataError
from ifscale.phrases import counted
from ifscale.sources.text.decoding import TextFile
from ifscale.sources.text.grid import HEAD_ROWS, MISFIT, Grid, grid_schema
from ifscale.spec.model import Reading

_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "vertical bars"}
_DECLARATION = re.compile(r'"?sep=(.)"?\s*', re.I)  # a first line that Excel obeys
_SPACED_NAMES = re.compile(r'"[^"]*"( "[^"]*")+\s*')  # R's write.table, by default
_LONGEST_FIELD = 1 << 24


def _split(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):  # the full pass reports it, with its line
        rows.extend(csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " "))
    return rows


def guess_delimiter(lines: Sequence[str]) -> str:
    def regularity(delimiter: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in _split(lines, delimiter) if len(row) > 1)
        return max(((rows, width) for width, rows in widths.items()), default=(0, 0))

    if lines and _SPACED_NAMES.fullmatch(lines[0]):
        return " "
    return max(_DELIMITERS, key=regularity)


class _Lines:
    """The lines of one block, and of later ones if a quoted field runs past its end."""

    def __init__(self, block: bytes, later: Iterator[bytes]) -> None:
        self._later = later
        self._start(block)

    def _start(self, block: bytes) -> None:
        self._block, self._size = io.BytesIO(block), len(block)

    def __iter__(self) -> Iterator[str]:
        while True:
            yield from (line.decode() for line in self._block)
            if (block := next(self._later, None)) is None:
                return
            self._start(block)

    @property
    def at_block_end(self) -> bool:
        return self._block.tell() == self._size

    def rest(self) -> bytes:
        return self._block.read()


class DelimitedFile:
    def __init__(self, path: Path, reading: Reading) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_FIELD))
        self.path = path
        self.guesses: list[str] = []
        self._text = TextFile(path, reading.encoding)
        with closing(self._text.blocks(1 << 16)) as blocks:
            lines = list(islice(_Lines(b"", blocks), HEAD_ROWS + (reading.header_row or 0)))
        declared = _DECLARATION.fullmatch(lines[0]) if lines else None
        if declared:
            lines[0] = "\n"
        self._delimiter = reading.delimiter or (declared and declared[1]) or guess_delimiter(lines)
        if not reading.delimiter and self._delimiter != ",":
            marks = _DELIMITERS.get(self._delimiter, repr(self._delimiter))
            self.guesses.append(f"Split the fields at {marks} (--delimiter).")
        in_quotes = all(line.startswith('"') for line in lines[-3:] if line.strip())
        self._grid = Grid(path, _split(lines, self._delimiter), reading, in_quotes=in_quotes)
        self._schema = grid_schema(len(self._grid.names))
        self.columns = self._grid.columns
        self.favours_point = self._delimiter == ","

    def batches(self, columns: Sequence[str]) -> Iterator[list[pl.Series]]:
        with closing(self._text.blocks()) as blocks:
            yield from self._grid.cells(self._rows(blocks), columns)
        self.guesses = [*self._text.guesses, *self.guesses, *self._grid.guesses]

    def _rows(self, blocks: Iterator[bytes]) -> Iterator[pl.DataFrame]:
        top = _Lines(b"", blocks)
        self._line = 0  # how many have been read
        for _ in islice(self._records(top, strict=False), self._grid.rows_above):
            pass
        for block in filter(None, chain([top.rest()], blocks)):
            batch = self._parse_regular(block)
            if batch is None:
                yield self._parse_irregular(_Lines(block, blocks))
            else:
                self._line += block.count(b"\n") if b'"' in block else batch.height
                yield batch.with_columns(pl.lit(None, pl.String).alias(MISFIT))

    def _parse_regular(self, block: bytes) -> pl.DataFrame | None:
        """None unless every row has the header's fields and all quotes are in their places."""
        quotes = b'"' in block
        try:
            if quotes and not self._is_regular(block):
                return None
            batch = pl.read_csv(
                block, has_header=False, separator=self._delimiter, schema=self._schema
            )
            # Polars refuses a long row, but pads a short one with nulls.
            if quotes or not batch.to_series(-1).has_nulls() or self._is_regular(block):
                return batch
        except (pl.exceptions.PolarsError, OSError):  # it may take a block for compressed data
            pass
        return None

    def _is_regular(self, block: bytes) -> bool:
        mark = f"\\x{ord(self._delimiter):02x}"
        field = rf'(?:[^"\r\n{mark}]*|"(?:[^"]|"")*")'
        row = rf"(?:{field}{mark}){{{len(self._schema) - 1}}}{field}"
        whole = pl.Series([block]).cast(pl.String)
        return bool(whole.str.contains(rf"\A(?:(?:{row})?\r?\n)*\z").item())

    def _parse_irregular(self, lines: _Lines) -> pl.DataFrame:
        width, rows = len(self._schema), []
        needed = max(at for at, name in enumerate(self._grid.names) if name) + 1
        for row in self._records(lines, strict=True):
            fits = len(row) >= needed and not "".join(row[width:]).strip()
            misfit = None
            if not fits and "".join(row).strip():
                misfit = f"line {self._line:,} has {counted(len(row), 'field')}"
            rows.append([*row[:width], *[None] * (width - len(row)), misfit])
            if lines.at_block_end:
                break
        return pl.DataFrame(rows, {**self._schema, MISFIT: pl.String}, orient="row")

    def _records(self, lines: _Lines, *, strict: bool) -> Iterator[list[str]]:
        before, mark = self._line, self._delimiter
        reader = csv.reader(lines, delimiter=mark, skipinitialspace=mark != " ", strict=strict)
        try:
            for row in reader:
                self._line = before + reader.line_num
                yield row
        except csv.Error as error:
            raise DataError(
                f"The row at line {self._line + 1:,} of {self.path} has an unclosed quote, or a "
                "stray quote or line break. Put such a field in quotes and double the quotes "
                "inside it, or copy the file again if it is cut short."
            ) from error

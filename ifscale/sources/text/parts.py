"""Text files and workbooks as the parts of one typed table."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from pathlib import Path

import polars as pl

from ifscale.errors import DataError, EmptyInputError, Problems
from ifscale.phrases import listed, quoted
from ifscale.runtime import tuning
from ifscale.sources.base import Parts, PartsScan
from ifscale.sources.text.cells import CellBuffer, CellFile, CodedCells
from ifscale.sources.text.conversion import Conversion
from ifscale.sources.text.delimited import DelimitedFile
from ifscale.sources.text.inference import Inference
from ifscale.sources.text.json_lines import JsonLinesFile
from ifscale.sources.text.survey import Survey
from ifscale.spec.model import Reading
from ifscale.spec.names import Headings


def open_text(files: Sequence[Path], kind: str, reading: Reading) -> Parts:
    """`kind` is csv (which covers TSV), jsonl or xlsx."""
    # Spark and its like write a part without a byte for a partition without rows.
    parts = {at: path for at, path in enumerate(files) if not _is_empty(path)}
    if not parts:
        raise EmptyInputError(f"The input is empty: {listed([str(path) for path in files], 3)}.")
    return _TextParts({at: _open(path, kind, reading) for at, path in parts.items()}, reading)


def _is_empty(path: Path) -> bool:
    return path.is_file() and path.stat().st_size == 0


def _open(path: Path, kind: str, reading: Reading) -> CellFile:
    if kind == "xlsx":
        from ifscale.sources.text.workbook import WorkbookFile  # loads calamine

        return WorkbookFile(path, reading)
    return JsonLinesFile(path, reading) if kind == "jsonl" else DelimitedFile(path, reading)


def _typed(
    buffer: CellBuffer, conversions: dict[str, Conversion]
) -> Iterator[tuple[int, pl.DataFrame]]:
    for part, columns in buffer.read():
        batch = pl.DataFrame(
            {
                name: coded.spread(conversion.apply(coded.values))
                for (name, conversion), coded in zip(conversions.items(), columns, strict=True)
            }
        )
        for piece in batch.iter_slices(tuning.CHUNK_ROWS):
            yield part, piece


class _TextParts(Parts):
    def __init__(self, files: dict[int, CellFile], reading: Reading) -> None:
        self._files = files
        self.columns = list(dict.fromkeys(name for file in files.values() for name in file.columns))
        self._reading = Headings(self.columns).fit_reading(reading)

    def scan(self, columns: Sequence[str]) -> PartsScan:
        problems = Problems()
        surveys = [Survey(name, self._reading, self.notations.get(name)) for name in columns]
        buffer, rows = CellBuffer(), 0
        for part, file in self._files.items():
            with problems:
                rows += self._read(part, file, surveys, buffer)
        problems.raise_any()  # broken rows would only add false complaints about the types

        files = self._files.values()
        inference = Inference(surveys, self._reading, all(file.favours_point for file in files))
        guesses = [guess for file in files for guess in file.guesses] + inference.guesses
        schema = pl.Schema({name: found.dtype for name, found in inference.conversions.items()})
        batches = _typed(buffer, inference.conversions)
        guesses = list(dict.fromkeys(guesses))
        return PartsScan(schema, batches, rows, guesses, inference.warnings, inference.notations)

    def _read(self, part: int, file: CellFile, surveys: list[Survey], buffer: CellBuffer) -> int:
        if not file.columns:  # JSON Lines without a record
            return 0
        names, rows = [survey.name for survey in surveys], 0
        if lacking := [name for name in names if name not in file.columns]:
            raise DataError(
                f"{file.path} lacks the column{'s' if len(lacking) > 1 else ''} {quoted(lacking)}. "
                "Leave out the file, or the column with --exclude."
            )
        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            # One batch is surveyed while the next is parsed.
            surveyed: Iterable[CodedCells] = ()
            for cells in file.batches(names):
                if cells and len(cells[0]):
                    buffer.write(part, list(surveyed))
                    surveyed = pool.map(Survey.take, surveys, cells, repeat(file.path))
                    rows += len(cells[0])
            buffer.write(part, list(surveyed))
        for survey in surveys:
            survey.finish_file()
        return rows

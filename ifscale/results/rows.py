"""The files of a result beside its summary."""

import io
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from ifscale.errors import DataError, OutputError
from ifscale.results.cases import CASES
from ifscale.results.prefix import StoredFile
from ifscale.summary.file import damaged

ROWS, GAPS, NEIGHBOURS = "rows", "gaps", "neighbours"
KEPT_INPUT, REPORT = "input", "report.html"
EXPLAINED, REVIEWED = "explained", "reviewed"  # what is kept of a population

# A file of a result: a table or a page in memory, or the place where it was written.
Content = pl.DataFrame | str | Path | StoredFile

_UNREADABLE = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
# Enough to tell each kind of table from any other Parquet file.
_TELLING_COLUMNS = {
    ROWS: {"row", "id", "consistency", "kth_distance", "flagged"},
    GAPS: {"row", "id", "gap"},
    NEIGHBOURS: {"row", "id", "neighbour_id", "weight"},
    EXPLAINED: {"row", "id", "cases"},
    CASES: {"row", "id", "person", "neighbours", "tie", "sentence"},
}


def part_name(number: int, folder: str = ROWS) -> str:
    return f"{folder}/part-{number:05}.parquet"


def split_part(name: str) -> tuple[str, int]:
    """Its folder and its number."""
    folder, _, file = name.partition("/part-")
    return folder, int(file.removesuffix(".parquet"))


def write_content(content: Content, path: Path) -> None:
    if isinstance(content, Path):
        shutil.copyfile(content, path)
    else:
        path.write_bytes(as_bytes(content))


def as_bytes(content: Content) -> bytes | memoryview:
    if isinstance(content, Path | StoredFile):
        return content.read_bytes()
    if isinstance(content, str):
        return content.encode(errors="replace")
    buffer = io.BytesIO()  # through memory, so that a full disk is a plain OSError
    content.write_parquet(buffer, compression="snappy")
    return buffer.getbuffer()


def scan_part(part: Content) -> pl.LazyFrame:
    if isinstance(part, pl.DataFrame):
        return part.lazy()
    if isinstance(part, StoredFile):
        return _scan_stored([part])
    return pl.scan_parquet(part, glob=False, hive_partitioning=False)


def scan_parts(files: Mapping[str, Content], folder: str) -> pl.LazyFrame | None:
    """The tables in a folder, or one by its name. Local ones are checked as far as is cheap."""
    parts = [part for name, part in files.items() if name.split("/")[0] == folder]
    if not parts:
        return None
    for part in (part for part in parts if isinstance(part, Path) or part is parts[0]):
        with _reading(part):
            columns = scan_part(part).collect_schema()
        if absent := _TELLING_COLUMNS.get(folder, set()).difference(columns):
            raise damaged(part, f"it has no column {min(absent)!r}")
    stored = [part for part in parts if isinstance(part, StoredFile)]
    return _scan_stored(stored) if len(stored) == len(parts) else pl.concat(map(scan_part, parts))


@contextmanager
def _reading(part: Content) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        raise damaged(part, str(error).partition("\n")[0]) from error


@contextmanager
def naming_damage(files: Mapping[str, Content]) -> Iterator[None]:
    """If a query in the block fails, read each table in full to find one that is at fault."""
    try:
        yield
    except (*_UNREADABLE, DataError):
        for name, part in files.items():
            if name.endswith(".parquet") and isinstance(part, Path | StoredFile):
                with _reading(part):
                    pl.read_parquet(part.read_bytes())
        raise


def _scan_stored(parts: Sequence[StoredFile]) -> pl.LazyFrame:
    """A part at a time, by the client that wrote it: Polars would look for its own credentials."""

    def batches(
        columns: list[str] | None, wanted: pl.Expr | None, most: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        for part in parts:
            with _reading(part):
                frame = pl.read_parquet(part.read_bytes(), n_rows=most)
            most = None if most is None else most - len(frame)
            frame = frame if wanted is None else frame.filter(wanted)
            yield frame if columns is None else frame.select(columns)
            if most == 0:
                return

    return register_io_source(batches, schema=pl.read_parquet_schema(parts[0].read_bytes()))


class StampedFiles:
    """Notices when the files behind a result are no longer the ones that it was made from.

    Only local files need this: on a store, each run's files have names of their own.
    """

    def __init__(self, files: Mapping[str, Content]) -> None:
        self._files = files
        self._stamps = {
            name: _stamp(path) for name, path in files.items() if isinstance(path, Path)
        }

    def unchanged(self) -> dict[str, Content]:
        files = dict(self._files)
        for name, file in self._files.items():
            if not isinstance(file, Path):
                continue
            stamp = _stamp(file)
            if stamp is None and name == REPORT:  # it can be drawn again
                del files[name]
            elif stamp != self._stamps[name]:
                raise OutputError(
                    f"{file} was replaced or removed after its folder was opened, perhaps by a "
                    "later run. Load the folder again, or give each run a folder of its own."
                )
        return files


def _stamp(file: Path) -> tuple[int, int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns

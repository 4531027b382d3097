"""Holds flagged rows on disk until the audit ends, so that the sink's transaction is short."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import polars as pl

from ifscale.errors import OutputError
from ifscale.results.rows import scan_part, write_content
from ifscale.runtime.abort import on_abort


class Spool:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def add(self, name: str, frame: pl.DataFrame) -> None:
        """Set a part aside, from any thread."""
        if frame.is_empty():
            return
        try:
            write_content(frame, self._folder / Path(name).name)
        except OSError as error:
            raise OutputError(
                f"Cannot hold the flagged rows in {self._folder.parent}: {error.strerror}. "
                "Free some space, or set TMPDIR to another folder."
            ) from error

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return (scan_part(part).collect() for part in sorted(self._folder.iterdir()))


@contextmanager
def open_spool() -> Iterator[Spool]:
    with (
        tempfile.TemporaryDirectory(prefix="ifscale-sink-") as folder,
        on_abort(partial(shutil.rmtree, folder)),
    ):
        yield Spool(Path(folder))

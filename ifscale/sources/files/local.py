"""A table in local files."""

import hashlib
from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import polars as pl

from ifscale.errors import DataError, Problems
from ifscale.sources.base import Parts, Scan, Source
from ifscale.sources.files.columnar import ColumnarParts, open_part
from ifscale.sources.files.discovery import find_files
from ifscale.sources.files.formats import skipped_notes, skipped_warnings
from ifscale.sources.files.partitions import Partitions, Pruning
from ifscale.sources.text.notation import Notations
from ifscale.spec.model import Reading


class PartitionedSource(Source):
    """Files, with the columns that their folders' names add."""

    is_rereadable = True

    def __init__(
        self,
        parts: Parts,
        partitions: Partitions,
        skipped: Sequence[object],
        kind: str,
        sheet: str | None,
    ) -> None:
        self._sheet = sheet if kind == "xlsx" else None
        # Those of text files are known only once they are read.
        self._sizes = parts.sizes if isinstance(parts, ColumnarParts) else None
        self._parts, self._partitions, self.file_format = parts, partitions, kind
        self.parsed = () if isinstance(parts, ColumnarParts) else parts.columns
        self._guesses, self._warnings = skipped_notes(skipped, kind), skipped_warnings(skipped)

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self._parts.columns, *self._partitions.columns]))

    @property
    def stored_partitions(self) -> set[str]:
        """The folders' columns that the files hold too."""
        return set(self._partitions.columns).intersection(self._parts.columns)

    def read_as(self, notations: Notations) -> None:
        self._parts.notations = notations

    def scan(self, columns: Sequence[str]) -> Scan:
        stored, problems = set(self._parts.columns), Problems()
        by_file: dict[str, pl.Series] = {}
        for name in (name for name in columns if name not in stored):
            with problems:
                by_file[name] = self._partitions.values(name)
        with problems:
            # With no stored column, the batches would have no length.
            scan = self._parts.scan([c for c in columns if c in stored] or self._parts.columns[:1])
        problems.raise_any()
        types = {**scan.schema, **{name: values.dtype for name, values in by_file.items()}}
        guesses = self._guesses + scan.guesses
        if by_file:
            found = ", ".join(f"{name} ({values.dtype})" for name, values in by_file.items())
            guesses.append(f"Columns from folder names: {found}. --categorical makes one a code.")

        def batches() -> Iterator[pl.DataFrame]:
            sizes = [0] * len(self._partitions.by_file)
            for file, batch in scan.batches:
                sizes[file] += batch.height
                series = {column.name: column for column in batch.get_columns()}
                for name, values in by_file.items():
                    series[name] = values.new_from_index(file, batch.height)
                yield pl.DataFrame({name: series[name] for name in columns})
            self._check_unchanged()
            self._sizes = self._sizes or sizes

        schema = pl.Schema({name: types[name] for name in columns})
        warnings = self._warnings + scan.warnings
        return Scan(schema, batches(), scan.rows, guesses, warnings, notations=scan.notations)

    def stated_rows(self) -> int | None:
        is_parquet = isinstance(self._parts, ColumnarParts) and self.file_format == "parquet"
        return cast(ColumnarParts, self._parts).rows if is_parquet else None

    def window(self, span: range) -> Source:
        narrowed = copy(self)
        narrowed._parts = cast(ColumnarParts, self._parts).window(span)
        return narrowed

    def _contents(self) -> Iterator[dict[str, Any]]:
        """For each file's fingerprint, what part of the table it holds."""
        for file, partition in enumerate(self._partitions.by_file):
            rows = {"rows": self._sizes[file]} if self._sizes else {}
            yield {"partition": partition, **rows} | ({"sheet": self._sheet} if self._sheet else {})

    def _check_unchanged(self) -> None:
        """Raise if the files were changed while they were read."""


class FileSource(PartitionedSource):
    def __init__(
        self, inputs: Sequence[str], reading: Reading, pruning: Pruning | None = None
    ) -> None:
        listing = self._listing = find_files(inputs, reading.input_format, pruning or Pruning())
        self._stamps = [_stamp(file) for file in listing.files]
        files = self._files = [file.absolute() for file in listing.files]
        partitions = Partitions(files, listing.root, listing.before_pruning)
        parts = open_parts(listing.files, listing.kind, reading)
        super().__init__(parts, partitions, listing.skipped, listing.kind, reading.sheet)

    @property
    def paths(self) -> list[Path]:
        return self._listing.named

    def fingerprints(self) -> list[dict[str, Any]]:
        prints = []
        for file, (size, _), content in zip(
            self._listing.files, self._stamps, self._contents(), strict=True
        ):
            with file.open("rb") as opened:
                digest = hashlib.file_digest(opened, "sha256").hexdigest()
            path = str(file.absolute())
            prints.append({"kind": "file", "path": path, "bytes": size, "sha256": digest} | content)
        self._check_unchanged()
        return prints

    def _check_unchanged(self) -> None:
        for file, stamp in zip(self._files, self._stamps, strict=True):
            if _stamp(file) != stamp:
                raise DataError(f"{file} changed while it was read. Run again once it is complete.")


def _stamp(file: Path) -> tuple[int, int]:
    try:
        status = file.stat()
    except OSError as error:
        raise DataError(f"Cannot open {file}: {error.strerror}.") from error
    return status.st_size, status.st_mtime_ns


def open_parts(files: list[Path], kind: str, reading: Reading) -> Parts:
    if kind in ("parquet", "arrow"):
        return ColumnarParts([open_part(file, kind) for file in files])
    from ifscale.sources.text.parts import open_text

    return open_text(files, kind, reading)

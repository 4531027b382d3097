"""A file's cells as text, before they have a type, and where they wait for one."""

import io
import pickle
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ifscale.errors import DataError

# Prefixes a fraction that the file stores as a number, so that no decimal mark applies to it.
# It is a Unicode noncharacter, which text does not hold.
STORED_NUMBER = "\ufdd0"

MOST_EXAMPLES = 20

MEMORY_BYTES = 1 << 25
_SAMPLE_ROWS = 1 << 12


class CellFile(Protocol):
    path: Path
    guesses: list[str]  # complete once `batches` is exhausted
    columns: list[str]
    favours_point: bool  # whether the format itself suggests that 1.234 is a fraction

    def batches(self, columns: Sequence[str]) -> Iterator[list[pl.Series]]:
        """The cells of these columns, as one String series each."""


@dataclass
class Occurrences:
    """A count of cells or rows, with the first few distinct ones and the files they are in."""

    count: int = 0
    examples: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)

    def add(self, count: int, examples: Sequence[str], file: Path | str) -> None:
        self.count += count
        self.examples = list(dict.fromkeys([*self.examples, *examples]))[:MOST_EXAMPLES]
        if str(file) not in self.files[-1:]:
            self.files.append(str(file))

    def __add__(self, other: "Occurrences") -> "Occurrences":
        return Occurrences(
            self.count + other.count,
            self.examples + other.examples,
            list(dict.fromkeys(self.files + other.files)),
        )

    def __bool__(self) -> bool:
        return self.count > 0


@dataclass(frozen=True)
class CodedCells:
    """A column of one batch. Most have few distinct cells, and only those need any work."""

    values: pl.Series
    codes: NDArray[np.unsignedinteger] | None  # None if `values` has every row

    @classmethod
    def of(cls, cells: pl.Series) -> "CodedCells":
        if cells.head(_SAMPLE_ROWS).n_unique() > 0.95 * _SAMPLE_ROWS:
            return cls(cells, None)
        arrow = cells.to_arrow(compat_level=pl.CompatLevel.newest())
        coded = arrow.dictionary_encode(null_encoding="encode")
        codes = coded.indices.to_numpy().astype(np.min_scalar_type(len(coded.dictionary)))
        return cls(pl.Series(coded.dictionary), codes)

    @property
    def counts(self) -> pl.Series:
        if self.codes is None:
            return pl.ones(len(self.values), pl.Int64, eager=True)
        return pl.Series(np.bincount(self.codes, minlength=len(self.values)))

    def spread(self, converted: pl.Series) -> pl.Series:
        """One value for each row, given one for each of `values`."""
        return converted if self.codes is None else converted.gather(self.codes.astype(np.uint32))


def _discard(file: io.IOBase) -> None:
    with suppress(OSError):  # a full disk fails the last flush too
        file.close()


class CellBuffer:
    """Cells kept between the two passes, so that each file is parsed once.

    They are in memory while few, then in a file that has no name, so that no ending leaves it.
    """

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(MEMORY_BYTES)  # noqa: SIM115
        self._batches = 0
        self.close = weakref.finalize(self, _discard, self._file)

    def write(self, part: int, columns: list[CodedCells]) -> None:
        if not columns:
            return
        try:
            pickle.dump((part, columns), self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        except OSError as error:
            raise DataError(
                f"Cannot keep the parsed input in the temporary folder: {error.strerror or error}. "
                "Point TMPDIR at a writable folder with room for the input."
            ) from error
        self._batches += 1

    def read(self) -> Iterator[tuple[int, list[CodedCells]]]:
        try:
            self._file.seek(0)
            for _ in range(self._batches):
                yield pickle.load(self._file)
        finally:
            self.close()

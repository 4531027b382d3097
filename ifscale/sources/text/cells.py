"""What each format provides: a file's cells as text, before they have a type."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import polars as pl

# Prefixes a fraction that the file stores as a number, so that no decimal mark applies to it.
# It is a Unicode noncharacter, which text does not hold.
STORED_NUMBER = "\ufdd0"

MOST_EXAMPLES = 20


class CellFile(Protocol):
    path: Path
    guesses: list[str]  # complete once `batches` is exhausted

    @property
    def columns(self) -> list[str]: ...

    @property
    def favours_point(self) -> bool:
        """Whether the format itself suggests that 1.234 is a fraction."""

    def batches(self, columns: Sequence[str]) -> Iterator[list[pl.Series]]:
        """The cells of these columns, as one String series each."""


@dataclass
class Tally:
    """A count of cells or rows, with the first few distinct ones and the files they are in."""

    count: int = 0
    examples: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)

    def add(self, count: int, examples: Sequence[str], file: Path) -> None:
        self.count += count
        self.examples = list(dict.fromkeys([*self.examples, *examples]))[:MOST_EXAMPLES]
        if str(file) not in self.files[-1:]:
            self.files.append(str(file))

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.count + other.count,
            self.examples + other.examples,
            list(dict.fromkeys(self.files + other.files)),
        )

    def __bool__(self) -> bool:
        return self.count > 0

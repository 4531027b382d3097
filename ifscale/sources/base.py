"""What the rest of ifscale needs from any input."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any

import polars as pl

from ifscale.errors import DataError
from ifscale.phrases import quoted
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array
from ifscale.sources.text.notation import Notations

TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum)


@dataclass(frozen=True)
class Scan:
    """One pass over some columns. Every batch has exactly `schema`, in that order.

    Only text may differ: it can come as a Categorical, which spares spelling out every row.
    """

    schema: pl.Schema
    batches: Iterator[pl.DataFrame]
    rows: int | None = None  # if known beforehand
    guesses: list[str] = field(default_factory=list)  # how the input was understood
    warnings: list[str] = field(default_factory=list)  # why the result may mislead
    untyped: Collection[str] = ()  # columns whose type neither the input nor an option states
    notations: Notations = field(default_factory=dict)  # of the columns that were read from text
    # If it passes over rows: the positions of the others, which grow as the batches are read.
    places: list[Array] | None = None


@dataclass(frozen=True)
class PartsScan:
    """As `Scan`, over several files: each batch comes with the number of its file."""

    schema: pl.Schema
    batches: Iterator[tuple[int, pl.DataFrame]]
    rows: int | None = None
    guesses: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notations: Notations = field(default_factory=dict)


class Parts(ABC):
    """Files of one format that make up one table."""

    columns: list[str]  # those that any of the files has
    notations: Notations = MappingProxyType({})  # see `Source.read_as`

    @abstractmethod
    def scan(self, columns: Sequence[str]) -> PartsScan:
        """Start reading these columns, file by file. Every error names its file."""


class Source(ABC):
    file_format: str | None = None
    is_rereadable = False  # whether another scan costs no query and loses no rows
    parsed: Collection[str] = ()  # the columns of text files, whose reader applies the options

    @property
    @abstractmethod
    def columns(self) -> list[str]: ...

    @abstractmethod
    def scan(self, columns: Sequence[str]) -> Scan:
        """Start reading these columns. Any failure, now or in a batch, is an IfscaleError."""

    @abstractmethod
    def fingerprints(self) -> list[dict[str, Any]]:
        """What identifies the input, for the summary."""

    def read_as(self, notations: Notations) -> None:  # noqa: B027 (most sources parse nothing)
        """From now on, read text as a population's was. What cannot be read so is an error."""

    def close(self) -> None:  # noqa: B027 (most sources hold nothing open)
        """Let go of any connection."""

    @property
    def paths(self) -> list[Path]:
        """The local files and folders that hold the input."""
        return []

    def stated_rows(self) -> int | None:
        """The rows before any condition, if any span of them can be read alone."""
        return None

    def window(self, span: range) -> "Source":
        """A span of the stated rows, in the types that the whole has."""
        raise NotImplementedError


class Layer(Source):
    """Another source, with something done to its scans."""

    def __init__(self, source: Source) -> None:
        self._source, self.is_rereadable = source, source.is_rereadable
        self.parsed = source.parsed

    @property
    def columns(self) -> list[str]:
        return self._source.columns

    def fingerprints(self) -> list[dict[str, Any]]:
        return self._source.fingerprints()

    def read_as(self, notations: Notations) -> None:
        self._source.read_as(notations)

    def close(self) -> None:
        self._source.close()

    @property
    def paths(self) -> list[Path]:
        return self._source.paths

    def stated_rows(self) -> int | None:
        return self._source.stated_rows()

    def window(self, span: range) -> Source:
        narrowed = copy(self)
        narrowed._source = self._source.window(span)
        return narrowed


def distinct(names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        twice = dict.fromkeys(name for name in names if names.count(name) > 1)
        raise DataError(f"More than one column is named {quoted(twice)}. Rename them.")
    return names


def text_bytes(columns: Iterable[pl.Series]) -> int:
    """Of the text that is spelled out in every row."""
    texts = (column for column in columns if isinstance(column.dtype, pl.String | pl.Binary))
    return sum(int(column.estimated_size()) for column in texts)


def select(frame: pl.LazyFrame, columns: Sequence[str]) -> pl.LazyFrame:
    """Select by position, since Polars reads a name such as `*` or `^a$` as a pattern."""
    names = frame.collect_schema().names()
    return frame.select(pl.nth(names.index(column)) for column in columns)


def stream(frame: pl.LazyFrame, name: str) -> Iterator[pl.DataFrame]:
    """The frame's rows in order, with a failure blamed on `name`."""
    try:
        yield from frame.collect_batches(chunk_size=tuning.CHUNK_ROWS, lazy=True)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise DataError(f"Cannot read {name}, which may be damaged: {error}") from error

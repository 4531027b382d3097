"""Which of an input's files a position lies in, and where in that file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any, Self

import numpy as np
import polars as pl

from ifscale.runtime.arrays import Longs

SOURCE = ("source_file", "source_row")


@dataclass(frozen=True)
class Files:
    """The fingerprints of the files that were read, in order. Any other input has none."""

    inputs: Sequence[Mapping[str, Any]] = ()

    @classmethod
    def of(cls, inputs: Sequence[Mapping[str, Any]]) -> Self:
        return cls(inputs if all("rows" in file for file in inputs) else ())

    @property
    def is_split(self) -> bool:
        """Whether it takes more than a position to find a row."""
        return len(self.inputs) > 1 or any(file["partition"] for file in self.inputs)

    def locate(self, positions: Longs) -> dict[str, pl.Series]:
        """The `SOURCE` columns: each position's file, and its row there. Null without files."""
        if not self.inputs:
            unknown = (
                pl.Series(dtype=kind).clear(len(positions)) for kind in (pl.String, pl.Int64)
            )
            return dict(zip(SOURCE, unknown, strict=True))
        files = self._files_at(positions)
        found = self._names.gather(files), pl.Series(positions - self._starts[files])
        return dict(zip(SOURCE, found, strict=True))

    def overlaps(self, other: "Files") -> bool:
        return not set(map(_content, self.inputs)).isdisjoint(map(_content, other.inputs))

    def positions_in(self, other: "Files", positions: Longs) -> Longs:
        """Where the same rows of the same files stand in another input, or -1."""
        if not self.overlaps(other):
            return np.full(len(positions), -1)
        theirs = dict(zip(map(_content, other.inputs), other._starts.tolist(), strict=False))
        files = self._files_at(positions)
        starts = np.array([theirs.get(_content(file), -1) for file in self.inputs])[files]
        return np.where(starts < 0, -1, starts + positions - self._starts[files])

    def _files_at(self, positions: Longs) -> Longs:
        return self._starts.searchsorted(positions, side="right") - 1

    @cached_property
    def _starts(self) -> Longs:
        return np.cumsum([0, *(file["rows"] for file in self.inputs)])

    @cached_property
    def _names(self) -> pl.Series:
        """With the partition's folders, and as many more as tell the files apart."""
        paths = [PurePath(file["path"]).parts for file in self.inputs]
        depth = 1 + max(len(file["partition"]) for file in self.inputs)
        while len({path[-depth:] for path in paths}) < len(set(paths)):
            depth += 1
        return pl.Series([PurePath(*path[-depth:]).as_posix() for path in paths])


def _content(file: Mapping[str, Any]) -> tuple[object, ...]:
    return file.get("sha256") or (file["path"], file["etag"]), file.get("sheet"), file["rows"]

"""Tables in local files."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from ifscale.errors import DataError
from ifscale.sources.base import Scan, Source, select, stream


def _natural(path: Path) -> list[int | str]:
    return [int(part) if part.isdigit() else part for part in re.split(r"(\d+)", str(path))]


class FileSource(Source):
    def __init__(self, inputs: Sequence[str]) -> None:
        self._inputs = [Path(name) for name in inputs]
        self._files: list[Path] = []
        for path in self._inputs:
            if not path.exists():
                raise DataError(f"The input {path} does not exist.")
            self._files += (
                sorted(path.rglob("*.parquet"), key=_natural) if path.is_dir() else [path]
            )
        self._frame = pl.scan_parquet(self._files, glob=False)

    @property
    def columns(self) -> list[str]:
        return self._frame.collect_schema().names()

    def scan(self, columns: Sequence[str]) -> Scan:
        frame = select(self._frame, columns)
        rows = frame.select(pl.len()).collect().item()
        return Scan(frame.collect_schema(), stream(frame, str(self._inputs[0])), rows)

    def fingerprints(self) -> list[dict[str, Any]]:
        return [{"kind": "file", "path": str(f), "bytes": f.stat().st_size} for f in self._files]

    @property
    def paths(self) -> list[Path]:
        return self._inputs

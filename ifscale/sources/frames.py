"""Polars frames that a Python caller already holds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from ifscale.errors import DataError
from ifscale.sources.base import Scan, Source, select, stream

PLACE = "ifscale:row"


class FrameSource(Source):
    def fingerprints(self) -> list[dict[str, Any]]:
        return [{"kind": "frame", "columns": self.columns}]


class PolarsSource(FrameSource):
    def __init__(self, frame: pl.DataFrame | pl.LazyFrame) -> None:
        self._frame, self.is_rereadable = frame.lazy(), True
        self._rows = frame.height if isinstance(frame, pl.DataFrame) else None

    @property
    def columns(self) -> list[str]:
        try:
            return self._frame.collect_schema().names()
        except (pl.exceptions.PolarsError, OSError) as error:
            raise DataError(f"Cannot read the frame: {error}") from error

    def scan(self, columns: Sequence[str]) -> Scan:
        frame = select(self._frame, columns)
        return Scan(frame.collect_schema(), stream(frame, "the frame"), self._rows)


class KeptSource(PolarsSource):
    """Rows that ifscale saved. If a condition chose them, `PLACE` has their input positions."""

    def __init__(self, frame: pl.LazyFrame, inputs: list[dict[str, Any]] | None = None) -> None:
        """`inputs` are the fingerprints of what they were saved from."""
        super().__init__(frame)
        self._inputs, self._first = inputs, 0

    def fingerprints(self) -> list[dict[str, Any]]:
        return self._inputs or super().fingerprints()

    def stated_rows(self) -> int:
        return int(self._frame.select(pl.len()).collect().item())

    def window(self, span: range) -> Source:
        narrowed = KeptSource(self._frame.slice(span.start, len(span)))
        narrowed._first = span.start
        return narrowed

    @property
    def columns(self) -> list[str]:
        return [name for name in super().columns if name != PLACE]

    def scan(self, columns: Sequence[str]) -> Scan:
        scan = super().scan(columns)
        if PLACE not in super().columns:
            return scan
        batches = super().scan([PLACE]).batches
        places = [batch[PLACE].fill_null(-1).to_numpy() - self._first for batch in batches]
        return replace(scan, places=places)

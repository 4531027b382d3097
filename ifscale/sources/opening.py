"""Chooses the source for whatever the caller passed."""

import sys
from collections.abc import Sequence

import polars as pl

from ifscale.errors import SpecError
from ifscale.sources.base import Source
from ifscale.sources.files import FileSource
from ifscale.sources.frames import ArrowSource, PandasSource, PolarsSource
from ifscale.spec.model import Spec
from ifscale.spec.reading import Reading


def open_input(inputs: Sequence[str], reading: Reading) -> Source:
    if not inputs:
        raise SpecError("There is no input. Name a file or a folder, or set input in the spec.")
    return FileSource(inputs, reading)


def open_source(frame: object, spec: Spec) -> Source:
    """Open `frame`, or without one the spec's input."""
    if frame is None:
        return open_input(spec.input, spec.reading)
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return PolarsSource(frame)
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(frame, pandas.DataFrame):
        return PandasSource(frame)
    if hasattr(frame, "__arrow_c_stream__"):
        return ArrowSource(frame)
    raise SpecError(
        f"Cannot audit a {type(frame).__name__}. Pass a path, a list of paths, "
        "a Polars or pandas frame, or an Arrow stream."
    )

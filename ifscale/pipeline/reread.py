"""Keeps the input of an audit, and finds it again unchanged."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ifscale.errors import DataError
from ifscale.pipeline.precedents import Precedents
from ifscale.pipeline.prepare import Prepared, prepare
from ifscale.pipeline.score import Keep
from ifscale.results.rows import KEPT_INPUT, Content, part_name, scan_parts
from ifscale.runtime.progress import Silence
from ifscale.runtime.workers import Workers
from ifscale.similarity.screening import AS_STORED
from ifscale.sources.base import Source
from ifscale.sources.column_options import READ_AS_POPULATION
from ifscale.sources.dispatch import open_input
from ifscale.sources.frames import PLACE, KeptSource
from ifscale.sources.text.notation import Notation
from ifscale.spec.model import Spec
from ifscale.summary.types import Summary, field
from ifscale.table.files import Files
from ifscale.table.table import Table

_ADVICE = "Give a copy of the original with --input. Audit with --keep-input to avoid this."


def keep_input(
    table: Table, keep: Keep, workers: Workers, folder: str = KEPT_INPUT
) -> dict[str, Content]:
    """Save the columns in use. A row that was left out stays as nulls, to hold its place."""
    as_read = replace(table, places=None)

    def save(number: int) -> tuple[str, Content]:
        span, name = table.spans[number], part_name(number, folder)
        rows = np.arange(span.start, span.stop)
        frame = pl.DataFrame({n: table.columns[n].values_at(rows) for n in table.columns})
        if table.places is not None:
            frame = frame.with_columns(pl.Series(PLACE, table.places[rows]))
        start = as_read.positions(rows[:1] - 1)[0] + 1 if span.start else 0
        places = as_read.positions(rows) - start
        if places[-1] >= len(rows):
            sources = pl.repeat(None, int(places[-1]) + 1, dtype=pl.Int64, eager=True)
            frame = frame.gather(sources.scatter(places, np.arange(len(rows))))
        return name, keep(name, frame)

    return dict(workers.map(save, range(len(table.spans))))


def as_audited(summary: Summary, spec: Spec) -> Spec:
    """The spec under which text is guessed at as it was on the day of the audit."""
    year = int(summary["created"][:4])
    reading = replace(spec.reading, present_year=year, is_literal="left_out" not in summary)
    return replace(spec, reading=reading)


def reread(
    summary: Summary,
    files: Mapping[str, Content],
    moved: Sequence[str | Path],
    workers: Workers,
    spec: Spec,
    precedents: Precedents | None,
) -> Prepared:
    source: Source
    if not moved and (kept := scan_parts(files, KEPT_INPUT)) is not None:
        source = KeptSource(kept)
    elif all(one["kind"] == "file" for one in summary["inputs"]):
        names = tuple(map(str, moved)) or spec.input
        # Version 0.1.0 read the partitions that `where` rules out too, and took types from them.
        listed = [field(one, "partition") for one in summary["inputs"]]
        converts = "missing_values" in summary  # version 0.1.0 applied options to text files only
        reading = spec.reading
        if not converts and not any("as the header" in one for one in summary["guesses"]):
            reading = replace(reading, header_row=reading.header_row or 1)  # it doubted no header
        try:
            source = open_input(names, reading, spec.origin, spared=listed, converts=converts)
        except DataError as error:
            raise error.reworded(f"{error} {_ADVICE}") from error
        check_same(summary["inputs"], source.fingerprints())
    else:
        raise DataError(
            "This audit did not read files, so its input cannot be checked and read again. "
            "Audit with --keep-input to explain a result later."
        )
    opening = READ_AS_POPULATION.partition("{}")[0]
    if precedents and not any(guess.startswith(opening) for guess in summary["guesses"]):
        # Version 0.1.0 read the rows on their own.
        unknown = dict.fromkeys(precedents.fitted.notations, Notation())
        precedents = replace(precedents, fitted=replace(precedents.fitted, notations=unknown))
    if precedents:  # the audit has already looked for copies
        precedents = replace(precedents, fitted=replace(precedents.fitted, hashes=None))
    excluded = tuple(name for name in spec.exclude if name in source.columns)
    spec = replace(spec, exclude=excluded, guesses_person=False)
    prepared, _ = prepare(source, spec, workers, Silence(), precedents, earlier=AS_STORED)
    stored = Files.of(summary["inputs"])
    if stored.inputs or isinstance(source, KeptSource):
        return prepared.changing_rows(files=stored)
    # Version 0.1.0 numbered only the rows that `where` kept.
    return prepared.changing_rows(files=stored, places=None)


def check_same(
    then: Sequence[Mapping[str, Any]], now: Sequence[Mapping[str, Any]], advice: str = _ADVICE
) -> None:
    if len(then) != len(now):
        raise DataError(f"The audit read {len(then):,} files, and these are {len(now):,}. {advice}")
    for old, new in zip(then, now, strict=True):
        if any(old.get(key) != new.get(key) for key in ("sha256", "partition")):
            raise DataError(f"{new['path']} has changed since the audit. {advice}")

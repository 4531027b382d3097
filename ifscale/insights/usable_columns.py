"""Reads the columns of a table that can be audited, and says why the others cannot."""

from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from ifscale.errors import DataError, IfscaleError, SpecError
from ifscale.runtime.progress import Progress, Silence
from ifscale.runtime.workers import Workers
from ifscale.sources.base import Source
from ifscale.table.columns import is_comparable
from ifscale.table.table import Table, read_table
from ifscale.table.vectors import is_vector

UNREADABLE = "unreadable"


class LeftOut(NamedTuple):
    description: str
    reason: str


def read_usable(
    open_source: Callable[[], Source], workers: Workers, progress: Progress
) -> tuple[list[str], Table, dict[str, LeftOut]]:
    """A messy table is read several times, and a database source can be read only once."""
    left_out: dict[str, LeftOut] = {}

    def read(source: Source, names: list[str], shown: Progress) -> Table | None:
        if not (names := [name for name in names if name not in left_out]):
            return None
        scan = source.scan(names)
        if unusable := [name for name in names if not is_comparable(scan.schema[name])]:
            for name in unusable:
                fix = ", unless `vectors` names it" if is_vector(scan.schema[name]) else ""
                left_out[name] = LeftOut(str(scan.schema[name]), f"cannot be compared{fix}")
            return read(source, names, shown)
        with shown.stage("read", "Reading", scan.rows):
            table = read_table(scan, workers, shown)
        for guess in scan.guesses:
            shown.note(guess)
        for warning in scan.warnings:
            shown.warn(warning)
        return table

    def read_anew(names: list[str], shown: Progress) -> Table | None:
        with closing(open_source()) as source:
            return read(source, names, shown)

    def blame(names: list[str], error: IfscaleError) -> None:
        """Halve the columns that failed together, until those at fault stand alone."""
        if len(names) == 1:
            reason = " ".join(str(error).split())
            left_out[names[0]] = LeftOut(UNREADABLE, reason)
            return
        for half in (names[: len(names) // 2], names[len(names) // 2 :]):
            try:
                read_anew(half, Silence())
            except (DataError, SpecError) as narrower:
                blame(half, narrower)

    first = open_source()
    try:
        with closing(first):
            columns = first.columns
            table = read(first, columns, progress)
    except (DataError, SpecError) as error:
        blame(columns, error)
        if (table := read_anew(columns, progress)) is None:
            raise  # the fault is the whole input's
    if table is None:
        raise DataError("No column can be compared. Give a table of numbers, text or dates.")
    return columns, table, left_out

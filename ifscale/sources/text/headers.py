"""Refuses a header that is a row of data, or that stands above the real one."""

import re
from collections.abc import Sequence
from pathlib import Path

from ifscale.errors import DataError
from ifscale.sources.text.cells import STORED_NUMBER
from ifscale.sources.text.survey import MISSING, MISSING_UNLESS_TEXT
from ifscale.spec.model import Reading

_FIGURES = re.compile(r"[-+(]?[$€£]?\.?[0-9][-+0-9.,:/ eET]*[%)Z]?")  # a number, date or time
_PERIOD = re.compile(r"(19|20)[0-9]{2}([-/][0-9]{2}){0,2}")
_FEWEST_ROWS = 3


def check_header(path: Path, head: Sequence[Sequence[str]], row: int, reading: Reading) -> None:
    names, *rows = ([cell.strip().lstrip(STORED_NUMBER) for cell in r] for r in head[row - 1 :])
    rows = [one for one in rows if len(one) == len(names) and any(one) and one != names]
    if len(rows) < _FEWEST_ROWS:
        return
    blank = {"", *MISSING, *MISSING_UNLESS_TEXT}
    blank.update(marker for name in names for marker in reading.markers(name))
    below = [[cell for cell in column if cell not in blank] for column in zip(*rows, strict=True)]
    figures = [at for at, cells in enumerate(below) if _are_figures(cells[1:])]
    if _is_data(names, below, figures, blank):
        raise DataError(
            f"Row {row} of {path} looks like data, not like the columns' names. If the file has "
            "no header, give --header-row 0, which names them column_1, column_2 and so on. "
            f"If this is the header, give --header-row {row}."
        )
    typed = [rows[0][at] for at in figures if names[at] not in reading.named]
    if len(set(typed)) > 1 and not any(one in blank or re.match(r"\W*\d", one) for one in typed):
        second = next(at for at in range(row, len(head)) if "".join(head[at]).strip()) + 1
        raise DataError(
            f"{path} seems to have two headers: row {second} has words above columns of numbers. "
            f"If it holds the columns' names, give --header-row {second}. Otherwise remove it."
        )


def _are_figures(cells: Sequence[str]) -> bool:
    return sum(bool(_FIGURES.fullmatch(cell)) for cell in cells) > 0.8 * len(cells)


def _is_numbered(names: list[str], below: list[list[str]]) -> bool:
    """As pandas numbers columns that have no names, perhaps beside some that were given one."""
    numbers = list(filter(_FIGURES.fullmatch, names))
    if not any(numbers == [str(at + first) for at in range(len(numbers))] for first in (0, 1)):
        return False
    words = [pair for pair in zip(names, below, strict=True) if pair[0] not in ("", *numbers)]
    if not words:
        return bool(numbers) and all(names[1:])
    return (
        len(numbers) > 1
        and not any(name in cells for name, cells in words)
        and any(_has_few_values(cells) for _, cells in words)
    )


def _names_periods(names: list[str], below: list[list[str]]) -> bool:
    """Such as 2019 and 2020, above columns that hold something else."""
    periods = [
        name
        for name, cells in zip(names, below, strict=True)
        if _PERIOD.fullmatch(name)
        and sum(map(bool, map(_PERIOD.fullmatch, cells))) < len(cells) / 4
    ]
    return len(set(periods)) > 1 and periods == list(filter(_FIGURES.fullmatch, names))


def _has_few_values(cells: Sequence[str]) -> bool:
    """So few that a row's would recur."""
    return len(set(cells)) < len(cells) / 4


def _is_data(names: list[str], below: list[list[str]], figures: list[int], blank: set[str]) -> bool:
    if _is_numbered(names, below) or _names_periods(names, below):
        return False
    votes = 0
    for at, (name, cells) in enumerate(zip(names, below, strict=True)):
        if name in blank:
            continue
        if name in cells or (at in figures and _FIGURES.fullmatch(name)):
            votes += 1
        elif at in figures:
            return False
        elif _has_few_values(cells):
            votes -= 1
    return votes > 0 and (bool(figures) or votes > len(names) / 2)

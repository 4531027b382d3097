"""Tells a header from a row of data, from a second header and from a row of units."""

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

_UNIT = re.compile(
    r"[(\[].*[^\W\d].*[)\]]|\D*000s?\W*|0/1|(\D*\W)?(usd|eur|gbp|chf|jpy|cad|aud|inr|dollars?|euros?"
    r"|pounds?|percent|pct|points?|count|thousands|millions|years?|yrs?|months?|weeks?|days?"
    r"|hours?|hrs?|minutes?|kg|lbs?|cm|km|miles|inches)(\W\D*)?|\D*[$€£¥%]\D*",
    re.I,
)
_DASHES = re.compile(r"[-–—=]+")  # a rule, or units of none
_KEY_NAME = re.compile(r"(.*[\W_])?(id|no|nr|number|key|name|index|row)\W*", re.I)


def lacks_row_names(names: Sequence[str], rows: Sequence[Sequence[str]], *, quoted: bool) -> bool:
    """Whether each row starts with a name for which the header has no field, as R writes them.

    An unquoted comma in every row makes them as long, so the first cells must look the part.
    """
    rows = [row for row in rows if any(row)]
    if {len(row) for row in rows} != {len(names) + 1} or not any(row[-1].strip() for row in rows):
        return False
    firsts = [row[0].strip() for row in rows]
    if len(set(firsts)) < len(firsts):
        return False
    if not all(map(str.isdecimal, firsts)):
        return quoted and not _KEY_NAME.fullmatch(names[0])
    is_rising = len(firsts) >= _FEWEST_ROWS and firsts == sorted(firsts, key=float)
    return quoted or (is_rising and not _KEY_NAME.fullmatch(names[0]))


def last_header_row(path: Path, head: Sequence[Sequence[str]], row: int, reading: Reading) -> int:
    """`row`, or the last of the rows under it that only describe the columns.

    A header that was guessed is refused if it is in doubt.
    """
    names, *rest = ([cell.strip().lstrip(STORED_NUMBER) for cell in r] for r in head[row - 1 :])
    rows = {
        number: cells + [""] * (len(names) - len(cells))
        for number, cells in enumerate(rest, row + 1)
        if len(cells) <= len(names) and any(cells) and cells != names
    }
    if len(rows) < _FEWEST_ROWS:
        return row
    blank = {"", *MISSING, *MISSING_UNLESS_TEXT}
    blank.update(marker for name in names for marker in reading.markers(name))
    columns = zip(*rows.values(), strict=True)
    below = [[cell for cell in column if cell not in blank] for column in columns]
    figures = [at for at, cells in enumerate(below) if _are_figures(cells[1:])]
    is_guessed = reading.header_row is None
    if is_guessed and _is_data(names, below, figures, blank):
        raise DataError(
            f"Row {row} of {path} looks like data, not like the columns' names. If the file has "
            "no header, give --header-row 0, which names them column_1, column_2 and so on. "
            f"If this is the header, give --header-row {row}."
        )
    last = row
    for number, cells in rows.items():
        if _DASHES.fullmatch("".join(cells)):
            last = number
            continue
        typed = [cells[at] for at in figures if names[at] not in reading.named]
        words = [cell for cell in typed if cell not in blank]
        if not words or any(re.match(r"\W*\d", w) and not _UNIT.fullmatch(w) for w in words):
            break
        filled = [at for at, cell in enumerate(cells) if cell not in blank]
        is_apart = all(below[at].count(cells[at]) == 1 for at in filled)  # from the data's values
        is_units = 2 * sum(bool(_UNIT.fullmatch(word)) for word in words) >= len(words)
        if is_apart and (is_units or len(words) > 1):
            if not is_guessed or (is_units and all(names[at] for at in filled)):
                last = number
                continue
        elif not is_guessed or words != typed or len(set(words)) == 1:
            break
        otherwise = f"If it only describes them, give --header-row {row}, which skips it."
        raise DataError(
            f"{path} seems to have two headers: row {number} has words above columns of numbers. "
            f"If it holds the columns' names, give --header-row {number}. "
            + (otherwise if is_apart else "Otherwise remove it.")
        )
    return last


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

"""Reads the verdicts and notes in a review list, as a reviewer has saved it."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import polars as pl
from python_calamine import CalamineError, load_workbook

from ifscale.errors import DataError, Problems, SpecError
from ifscale.phrases import in_words
from ifscale.results.verdicts.keys import Case, Keys, stamp
from ifscale.sources.text.decoding import TextFile
from ifscale.sources.text.delimited import guess_delimiter
from ifscale.summary.review import FILLED_IN, KEY, VERDICTS, plain
from ifscale.table.literals import as_text

FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])"  # in a CSV file, such text gains a leading '
_GUARD = re.compile(f"^'(?={FORMULA[1:]})")
_MOST_FAULTS, _ROWS_ABOVE = 10, 50
_READ = (KEY, *FILLED_IN, "id", "case")

Sheet = tuple[str, Iterable[Sequence[object]]]  # how to name it, and its rows


class Entry(NamedTuple):
    case: Case
    verdict: str | None
    note: str | None
    shown: str = ""  # the stamp of what the list showed as recorded

    @property
    def is_untouched(self) -> bool:
        return stamp(self.verdict, self.note) == self.shown


def read_entries(filled: Path | pl.DataFrame, keys: Keys) -> list[Entry]:
    """All of them or, if any row is in doubt, an error."""
    entries: dict[Case, tuple[Entry, str]] = {}
    faults, lists = list[str](), 0
    for name, rows in _sheets(filled):
        if (records := _records(name, rows)) is None:
            continue
        lists += 1
        for place, entry in _entries(name, records, keys, faults):
            other, there = entries.setdefault(entry.case, (entry, place))
            if other.is_untouched:
                entries[entry.case] = entry, place
            elif other[:3] != entry[:3] and not entry.is_untouched:
                faults.append(f"{place} and {there} say different things of one case. Keep one.")
    if not lists:
        raise DataError(
            f"{filled if isinstance(filled, Path) else 'The frame'} has no column {KEY}. Give a "
            "list that ifscale review wrote, with that column left in it."
        )
    if faults:
        problems = Problems()
        for fault in faults[:_MOST_FAULTS]:
            problems.add(DataError(fault[:1].upper() + fault[1:]))
        rest = len(faults) - _MOST_FAULTS
        more = f" There are {rest:,} more such faults." if rest > 0 else ""
        try:
            problems.raise_any()
        except DataError as error:
            raise error.reworded(f"{error}\nNothing was recorded.{more}") from None
    return [entry for entry, _ in entries.values()]


def _sheets(filled: Path | pl.DataFrame) -> list[Sheet]:
    if isinstance(filled, pl.DataFrame):
        columns = [as_text(own) for own in filled if plain(own.name) in map(plain, _READ)]
        frame = pl.DataFrame(columns)
        return [("the list, counting its header,", [frame.columns, *frame.rows()])]
    suffix = filled.suffix.lower()
    try:
        if suffix == ".parquet":
            return _sheets(pl.read_parquet(filled.read_bytes()))
        if suffix in (".csv", ".tsv", ".txt"):
            text = b"".join(TextFile(filled, None).blocks()).decode()
            delimiter = guess_delimiter(text.splitlines()[:_ROWS_ABOVE])
            rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
            return [(filled.name, list(rows))]
        if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
            with filled.open("rb") as file, load_workbook(file) as book:
                sheets = (
                    book.get_sheet_by_name(name, load_merged_cells=False)
                    for name in book.sheet_names
                )
                return [
                    (f"the sheet {own.name!r}", own.to_python(skip_empty_area=False))
                    for own in sheets
                ]
    except OSError as error:
        raise DataError(f"Cannot read {filled}: {error.strerror or error}.") from error
    except (CalamineError, csv.Error, pl.exceptions.PolarsError) as error:
        cause = str(error).partition("\n")[0]
        raise DataError(f"Cannot read {filled} ({cause}). Save it again.") from error
    raise SpecError(f"--read takes a workbook, a CSV file or Parquet, and not {filled}.")


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        cell = int(cell)
    return "" if cell is None else _GUARD.sub("", str(cell)).replace("\r\n", "\n").strip()


def _records(
    name: str, rows: Iterable[Sequence[object]]
) -> list[tuple[int, dict[str, str]]] | None:
    """Each row's number and its cells that matter, or None if the sheet is no list."""
    numbered = enumerate(rows, 1)
    for _, cells in islice(numbered, _ROWS_ABOVE):
        header = list(map(_text, cells))
        names = set(map(plain, header))
        if plain(KEY) in names or {"id", "verdict"} <= names:
            places = {own: _place(name, header, own) for own in _READ}
            if places[KEY] is None or places["verdict"] is None:
                raise DataError(
                    f"The column {KEY if places[KEY] is None else 'verdict'} is missing from "
                    f"{name}. Put it back, or copy the verdicts to a new list."
                )
            return [
                (number, {own: _cell(row, place) for own, place in places.items()})
                for number, row in numbered
            ]
    return None


def _cell(row: Sequence[object], place: int | None) -> str:
    return _text(row[place]) if place is not None and place < len(row) else ""


def _place(sheet: str, header: list[str], name: str) -> int | None:
    """The table may have an ID or a Case of its own, which comes after the list's."""
    places = [at for at, own in enumerate(header) if plain(own) == plain(name)]
    if places[1:] and name in (KEY, *FILLED_IN):
        raise DataError(f"There are two columns named {name} in {sheet}. Rename one.")
    return min(places, key=lambda at: header[at] != name, default=None)


def _entries(
    sheet: str, records: list[tuple[int, dict[str, str]]], keys: Keys, faults: list[str]
) -> Iterator[tuple[str, Entry]]:
    spellings = {plain(verdict): verdict for verdict in VERDICTS}
    people = [cells for _, cells in records if cells[KEY] and cells["case"]]
    counts = Counter(cells["case"] for cells in people)  # lists may have been pasted together
    of_cases = {cells["case"]: cells for cells in people if counts[cells["case"]] == 1}
    is_foreign = False
    for number, cells in records:
        place, written, note = f"row {number:,} of {sheet}", cells["verdict"], cells["note"]
        if not cells[KEY]:
            own = of_cases.get(cells["case"], {})  # a verdict may have been filled down
            if any(plain(cells[name]) not in ("", plain(own.get(name, ""))) for name in FILLED_IN):
                faults.append(
                    f"{place} has a verdict or a note, but is no person to review: it has no "
                    f"{KEY}. Move that to the first row of its case."
                )
        elif (found := keys.read(cells[KEY])) is None:
            if not is_foreign:
                faults.append(
                    f"{place} is from another audit, or its {KEY} was changed. Read the list "
                    "into the folder that it was made from. If a new audit has replaced that "
                    "one, audit the earlier input again, to the same folder."
                )
            is_foreign = True
        elif written and plain(written) not in spellings:
            choices = in_words([repr(own) for own in VERDICTS]).replace("' and '", "' or '")
            faults.append(f"{place} has the verdict {written[:80]!r}. Write {choices}.")
        elif (written or note) and cells["id"] and not _is_same_id(cells["id"], found[0].id):
            faults.append(
                f"{place} has the id {cells['id']!r}, but the {KEY} of {found[0].id!r}. If only "
                "some columns were sorted, undo that. If the spreadsheet changed the id, mend it."
            )
        elif written or note:
            verdict = spellings.get(plain(written))
            yield place, Entry(found[0], verdict, note or None, found[1])


def _is_same_id(cell: str, true: str) -> bool:
    """As far as a spreadsheet keeps one: it drops leading zeros, and rounds long numbers."""
    if cell.casefold() in (true.strip().casefold(), true.partition(".")[0].casefold()):
        return True
    with suppress(ValueError):
        digits = 1e-5 if "e" in cell.lower() else 1e-14 if len(true) > 15 else 0
        return math.isclose(float(cell.replace(",", ".")), float(true), rel_tol=digits)
    return False

"""The table inside a grid of cells: its header, and the rows around and in it that are not data."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import polars as pl

from ifscale.errors import DataError
from ifscale.phrases import counted, listed, quoted
from ifscale.sources.text.cells import STORED_NUMBER, Occurrences
from ifscale.sources.text.headers import lacks_row_names, last_header_row
from ifscale.spec.model import Reading

HEAD_ROWS = 200  # in which the header is looked for

# A batch of a grid has the columns "0", "1", ... and then this one: why a row does not fit.
MISFIT = "misfit"

_TOTAL = re.compile(r"(grand |sub-?)?totals?|totale|totaal|sum|summe|gesamt|average", re.I)


def grid_schema(width: int) -> dict[str, type[pl.String]]:
    return dict.fromkeys(map(str, range(width)), pl.String)


def _filled(row: Iterable[str | None]) -> list[str]:
    return [cell.strip() for cell in row if cell and cell.strip()]


def _blank(column: str) -> pl.Expr:
    return pl.col(column).fill_null("").str.strip_chars() == ""


def _guess_header(head: Sequence[Sequence[str]]) -> int:
    """The first row that fills most columns, which titles and notes do not."""
    counts = [len(_filled(row)) for row in head]
    usual = Counter(count for count in counts if count > 1).most_common(1)
    width = usual[0][0] if usual else 1
    wide = [at for at, count in enumerate(counts) if count * 2 > width]
    # A line such as "Exported, 2024-01-31" is narrower than the header, and apart from it.
    first = wide[0]
    if len(wide) > 1 and counts[first] < counts[wide[1]] and counts[first + 1] == 0:
        return wide[1]
    return first


class Grid:
    def __init__(
        self,
        path: Path,
        head: Sequence[Sequence[str]],
        reading: Reading,
        *,
        in_quotes: bool = False,
    ) -> None:
        """`in_quotes` says whether the rows start with a quote."""
        self._path, self._footer_rows = path, reading.footer_rows
        self.guesses: list[str] = []
        if not any(map(_filled, head)):
            raise DataError(f"{path} is empty: it has no header.")
        row = self.rows_above = reading.header_row or _guess_header(head) + 1
        if row > len(head) or not _filled(head[row - 1]):
            raise DataError(f"Row {row} of {path} is empty. Check --header-row.")
        self._has_row_names = reading.header_row != 0 and lacks_row_names(
            head[row - 1], head[row:], quoted=in_quotes
        )
        if self._has_row_names:
            head = [*head[: row - 1], ["", *head[row - 1]], *head[row:]]
            self.guesses.append(
                "Left out the first field of each row as a row name, since the header is one "
                "field short, as R writes it."
            )
        self.names = [name.strip().lstrip(STORED_NUMBER) for name in head[row - 1]]
        if reading.header_row == 0:
            self.rows_above = 0
            self.names = [f"column_{at + 1}" for at in range(len(self.names))]
        else:
            self.rows_above = last_header_row(path, head, row, reading)
            if reading.header_row is None and any(map(_filled, head[: row - 1])):
                self.guesses.append(f"Took row {row} as the header (--header-row).")
            for number, cells in enumerate(head[row : self.rows_above], row + 1):
                if words := _filled(cells):
                    self.guesses.append(
                        f"Skipped row {number}, which describes the columns: {quoted(words, 4)}."
                    )
        self.columns = list(dict.fromkeys(filter(None, self.names)))

    def cells(
        self, batches: Iterable[pl.DataFrame], columns: Sequence[str]
    ) -> Iterator[list[pl.Series]]:
        """These columns of the data rows, given all rows below the header."""
        repeated = [name for name in columns if self.names.count(name) > 1]
        if repeated:
            self.guesses.append(f"Read {quoted(repeated)} once, since the copies are equal.")
        misfits, at_end, rows = Occurrences(), 0, 0
        for batch in self._without_footer(map(self._data_rows, batches)):
            if len(found := batch[MISFIT].drop_nulls()):
                misfits.add(len(found), found.head(3).to_list(), self._path)
            fitting = batch[MISFIT].is_null().arg_true()
            at_end = batch.height - 1 - fitting[-1] if len(fitting) else at_end + batch.height
            rows += batch.height
            self._check_copies(batch, repeated)
            self._note_unnamed(batch)
            yield [batch.to_series(self.names.index(name)) for name in columns]
        if misfits:
            advice = "Otherwise set --delimiter, --header-row or --footer-rows."
            if misfits.count == rows:
                advice = "Otherwise give the header a name for each field, or set --delimiter."
            elif at_end == misfits.count:
                skipped = at_end + (self._footer_rows or 0)
                advice = f"If it ends in notes or totals, give --footer-rows {skipped}."
            raise DataError(
                f"{self._path} has {counted(misfits.count, 'row')} without the header's "
                f"{counted(len(self.names), 'field')}: {listed(misfits.examples[:3])}. "
                f"Repair the file if it is cut short or lacks quotes. {advice}"
            )

    def _check_copies(self, batch: pl.DataFrame, repeated: Sequence[str]) -> None:
        fitting = batch.filter(pl.col(MISFIT).is_null()) if repeated else batch
        for name in repeated:
            places = (at for at, heading in enumerate(self.names) if heading == name)
            first, *copies = (fitting[:, at].fill_null("").str.strip_chars() for at in places)
            if not all(map(first.equals, copies)):
                raise DataError(
                    f"The header of {self._path} has {name!r} more than once, and the copies "
                    "differ. Rename them, or leave the name out with --exclude."
                )

    def _data_rows(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Drop empty rows and copies of the header. One column rules out nearly every row."""
        named = {str(at): name for at, name in enumerate(self.names) if name}
        first, name = next(iter(named.items()))
        padding = " \t\xa0\ufeff"  # files joined end to end keep their byte-order marks
        if not batch[first].cast(pl.Int64, strict=False).has_nulls() and not name.isdigit():
            return batch
        cells = batch[first].fill_null("").str.strip_chars(padding)
        if (cells == name).any():
            is_header = pl.all_horizontal(
                pl.col(at).str.strip_chars(padding).eq_missing(name) for at, name in named.items()
            )
            rows = batch.height
            batch = batch.filter(~is_header)
            if batch.height < rows:
                self.guesses.append("Skipped rows that repeat the header.")
        if (cells == "").any():
            batch = batch.filter(~pl.all_horizontal(map(_blank, batch.columns)))
        return batch

    def _without_footer(self, batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        footer = self._footer_rows or 0
        held: pl.DataFrame | None = None
        for batch in batches:
            if held is not None and batch.height > footer + 1:
                yield held
            elif held is not None:
                batch = pl.concat([held, batch])
            held = batch
        if held is not None:
            if self._footer_rows is None and self._ends_with_total(held):
                footer = self._footer_rows = 1
            yield held.head(max(0, held.height - footer))

    def _ends_with_total(self, batch: pl.DataFrame) -> bool:
        if batch.height < 2:
            return False
        row = batch.row(-1)[:-1]
        at, label = next(((at, c) for at, c in enumerate(row) if _filled([c])), (0, ""))
        if not _TOTAL.fullmatch(label.strip(" :")) or (batch.to_series(at) == label).sum() > 1:
            return False
        if len(_filled(row)) >= len(self.columns):
            raise DataError(
                f"The last row of {self._path} starts with {label!r}. "
                "Skip it with --footer-rows 1, or keep it with --footer-rows 0."
            )
        self.guesses.append(f"Skipped the last row, {label!r}, as a total (--footer-rows).")
        return True

    def _note_unnamed(self, batch: pl.DataFrame) -> None:
        for at, name in enumerate(self.names):
            if (
                not name
                and (at or not self._has_row_names)
                and not batch.select(_blank(str(at)).all()).item()
            ):
                self.guesses.append(
                    f"Left out column {at + 1}, which has values but no name. "
                    "Name it in the file, or check --header-row."
                )

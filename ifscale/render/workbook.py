"""Writes a workbook: sheets of cases, and sheets of blocks that explain them."""

import functools
import io
import math
import shutil
import tempfile
import textwrap
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np
import polars as pl
from xlsxwriter import Workbook
from xlsxwriter.worksheet import Worksheet

from ifscale.phrases import decimals
from ifscale.render.blocks import Block, Definitions, Heading, Text
from ifscale.runtime.progress import Progress
from ifscale.summary.review import FILLED_IN, KEY, NO_COMPARATOR, REVIEWED_ROLES, VERDICTS
from ifscale.table.files import SOURCE
from ifscale.table.literals import FARTHEST_DAY, as_text, physical_unit

MARKED = "Marked field"

_INK, _BAND, _RULE = "#1F3864", "#EAF0F8", "#8496B0"
_HEADER = {"bold": True, "font_color": "#FFFFFF", "bg_color": _INK}
_MARK = {"bg_color": "#FFF3CD", "italic": True}  # italic, for a printer without colour
_LEAD = {"bold": True, "top": 1, "top_color": _INK}
_BLANK = {"bg_color": "#FFFFFF", "border": 1, "border_color": _RULE, "text_wrap": True}
_TEXT_LOOKS: dict[str, dict[str, Any]] = {
    "headline": {"bold": True, "font_size": 18, "font_color": _INK},
    "caution": {"bold": True, "font_color": "#9C0006"},
}
_FROZEN = 4  # columns, as far as the decision
_WIDEST, _TERM_WIDTH, _GUIDE_WIDTH, _PAGE_WIDTH = 40, 22, 110, 320  # characters
_CELL_BYTES, _CUT = 2 * 32_767, " [cut short]"  # in UTF-16
_A4 = 9
_DIGITS = 15  # a spreadsheet rounds away any more
_DAY = 86_400
_EPOCH = 25_569  # 1970-01-01, as a spreadsheet counts days
_CALENDAR = (61, 2_958_465)  # from March 1900, before which it miscounts, to the year 9999
TEXT, _CHANCE = "@", '[<0.0001]"< 0.01%"_W;0.00%'

Style = Callable[..., Any]


class Sheet(NamedTuple):
    """Blocks above any table, or else cases."""

    name: str
    blocks: Sequence[Block] = ()
    table: pl.DataFrame | None = None
    cases: pl.DataFrame | None = None


def workbook(sheets: Iterable[Sheet], progress: Progress) -> bytes:
    content = io.BytesIO()
    with new_workbook(content) as book:
        book.set_properties({"title": "Review list", "author": "ifscale"})
        style = functools.cache(lambda **properties: book.add_format(properties))
        for name, blocks, table, cases in sheets:
            sheet = book.add_worksheet(name)
            if cases is not None:
                _write_cases(sheet, style, cases, progress)
                continue
            count = 2 if table is None else table.width
            sheet.hide_gridlines(2)
            sheet.set_column(0, count - 1, _TERM_WIDTH)
            if table is None:
                sheet.set_column(1, 1, _GUIDE_WIDTH - 5)  # in digits, which are wider than letters
            row = _write_blocks(sheet, style, blocks, count)
            if table is not None:
                _write_table(sheet, style, table, row + 1)
            _set_up_printing(sheet, pages_wide=1)
    return content.getvalue()


def _height(text: str, width: int) -> int:
    return min(409, 15 * len(textwrap.wrap(text[:3000], width)) + 3)


def _write_blocks(sheet: Any, style: Style, blocks: Iterable[Block], columns: int) -> int:
    """Gives the next free row."""
    row, wrapped = 0, style(valign="top", text_wrap=True, num_format=TEXT)
    for block in blocks:
        match block:
            case Text(text, look):
                sheet.set_row(row, 28 if look == "headline" else _height(text, _GUIDE_WIDTH + 15))
                own = style(valign="top", text_wrap=True, **_TEXT_LOOKS.get(look, {}))
                sheet.merge_range(row, 0, row, columns - 1, None, own)
                _write(sheet, row, 0, text, own)
                row += 1
            case Heading(text, detail):
                for place, value in enumerate([text, detail or None]):
                    _write(sheet, row + 1, place, value, style(**_HEADER))
                row += 2
            case Definitions(texts):
                for term, text in ((term, text) for term, text in texts.items() if text):
                    sheet.set_row(row, _height(text, _GUIDE_WIDTH))
                    marks = _MARK if term == MARKED else {"bold": True}
                    _write(sheet, row, 0, term, style(valign="top", **marks))
                    _write(sheet, row, 1, text, wrapped)
                    row += 1
            case _:
                raise TypeError(f"A sheet cannot show a {type(block).__name__}.")
    return row


def _write_table(sheet: Any, style: Style, table: pl.DataFrame, first: int) -> None:
    """Its first record is of everybody."""
    formats = [
        _rounded(own).number_format if own.dtype.is_float() else "#,##0" if is_number else TEXT
        for own, is_number in ((own, own.dtype.is_numeric()) for own in table)
    ]
    sides = ["left" if own == TEXT else "right" for own in formats]
    for place, name in enumerate(table.columns):
        _write(sheet, first, place, name, style(**_HEADER, align=sides[place]))
    for row, record in enumerate(table.iter_rows()):
        for place, value in enumerate(record if row else ("everybody", *record[1:])):
            own = style(num_format=formats[place], align=sides[place], bold=not row)
            _write(sheet, first + 1 + row, place, value, own)


def _rounded(column: pl.Series) -> "Cells":
    """Shows four digits of the usual value. The cells keep them all."""
    sizes = column.abs().filter(column != 0).to_numpy()
    places = decimals(float(np.median(sizes)), 4) if len(sizes) else 0
    return Cells(column, _decimals(places), len(f"{sizes.max(initial=0):,.{places}f}") + 1)


def _write_cases(sheet: Any, style: Style, records: pl.DataFrame, progress: Progress) -> None:
    columns = {column.name: cells(column) for column in records}
    if records["id"].dtype.is_float():  # its separators would hide it from a search
        columns["id"] = cells(records["id"].cast(pl.String).str.strip_suffix(".0"))
    names, after = records.columns, records.columns.index("distance") + 1
    for name in names[_FROZEN : after - 1]:
        is_chance = name.startswith("expected")
        columns[name] = Cells(records[name], _CHANCE, 7) if is_chance else _rounded(records[name])
    compared = set(names[after : names.index("verdict")]) - {*SOURCE, NO_COMPARATOR}
    columns["distance"] = Cells(records["distance"], "0.000", 7)
    columns["verdict"] = columns["verdict"]._replace(width=max(map(len, VERDICTS)) + 2)
    columns["note"] = columns["note"]._replace(width=_WIDEST)
    sheet.set_row(0, 22)
    # A header shares its cell with the filter's button.
    widths = [min(_WIDEST, max(own.width + 3, len(name) + 4)) for name, own in columns.items()]
    for place, (name, width) in enumerate(zip(columns, widths, strict=True)):
        sheet.set_column(place, place, width)
        side = ("left", 1) if columns[name].number_format == TEXT else ("right", 2)
        header = style(**_HEADER, align=side[0], indent=side[1], valign="vcenter", num_format=TEXT)
        _write(sheet, 0, place, name, header)

    @functools.cache
    def look(name: str, is_lead: bool, is_banded: bool, differs: bool) -> Any:
        shown = columns[name].number_format
        properties: dict[str, Any] = {"valign": "top"}
        if shown == TEXT:
            properties |= {"num_format": TEXT, "align": "left", "indent": 1}
        else:  # LibreOffice draws a right indent unevenly, so the format leaves the space
            padding = "" if shown == "General" else "_W"
            properties |= {"num_format": shown + padding, "align": "right"}
        properties |= {"text_wrap": True} if name == NO_COMPARATOR else {}
        properties |= {"bg_color": _BAND} if is_banded else {}
        properties |= _LEAD if is_lead else _MARK if differs else {}
        properties |= {"bold": False, "font_color": _RULE} if name == KEY else {}
        return style(
            **properties | (_BLANK | {"bold": False} if is_lead and name in FILLED_IN else {})
        )

    values = pl.DataFrame({name: own.values for name, own in columns.items()})
    lead: dict[str, Any] = {}
    for row, record in enumerate(values.iter_rows(named=True), 1):
        if record["role"] in REVIEWED_ROLES:
            lead = record
        for place, (name, value) in enumerate(record.items()):
            differs = name in compared and value != lead[name]
            shown = look(name, record is lead, record["case"] % 2 == 0, differs)
            _write(sheet, row, place, value, shown)
        progress.advance(1)

    last, verdict = max(1, len(records)), records.columns.index("verdict")
    choices = {"validate": "list", "source": list(VERDICTS)}
    sheet.data_validation(1, verdict, last, verdict, choices)
    sheet.autofilter(0, 0, last, records.width - 1)
    sheet.freeze_panes(1, _FROZEN)
    sheet.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})
    sheet.set_landscape()
    sheet.print_across()
    sheet.repeat_rows(0)
    sheet.repeat_columns(0, _FROZEN - 1)
    _set_up_printing(sheet, pages_wide=math.ceil(sum(widths) / _PAGE_WIDTH))


def _write(sheet: Any, row: int, place: int, value: str | float | None, style: Any) -> None:
    if not isinstance(value, str):
        sheet.write(row, place, value, style)
        return
    if len(units := value.encode("utf-16-le", "replace")) > _CELL_BYTES:
        value = units[: _CELL_BYTES - 2 * len(_CUT)].decode("utf-16-le", "ignore") + _CUT
    sheet.write_string(row, place, value, style)  # `write` would make formulas and links


def _set_up_printing(sheet: Any, pages_wide: int) -> None:
    sheet.set_paper(_A4)
    sheet.set_margins(left=0.4, right=0.4, top=0.5, bottom=0.7)
    sheet.fit_to_pages(pages_wide, 0)
    sheet.set_footer("&LReview list: holds personal data&RPage &P of &N")


class Cells(NamedTuple):
    values: pl.Series
    number_format: str
    width: int  # of the longest, in characters


def plain(column: pl.Series) -> pl.Series:
    """Numbers and truth values as they are, and all else as text."""
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return column
    return _texts(column.alias("")).alias(column.name)


def cells(column: pl.Series) -> Cells:
    """The whole column is text if a spreadsheet would change any of its values."""
    column = column.alias("")  # Polars takes a name such as ^a.*$ for a pattern
    dtype, texts = column.dtype, _texts(column)
    width = _longest(texts)
    if dtype == pl.Boolean:
        return Cells(column, "General", width + 1)
    if dtype.is_float() and column.is_finite().all():
        numbers = texts.cast(pl.Float64)  # through text, so that a float32 0.7 stays 0.7
        places = _longest(texts.str.extract(r"\.(\d*[1-9])"))
        if texts.str.contains("e").any():
            return Cells(numbers, "General", min(width, 11))
        if places > 4:
            return _rounded(numbers)
        digits = _longest(texts.str.extract(r"[^.]*", 0))
        return Cells(numbers, _decimals(places), digits * 4 // 3 + places + 1)
    is_exact = dtype.is_integer() or dtype.is_decimal()
    if is_exact and _longest(texts.str.replace_all(r"\D", "")) <= _DIGITS:
        scale = dtype.scale if isinstance(dtype, pl.Decimal) else 0
        # No separators in whole numbers, which may be years or codes.
        return Cells(texts.cast(pl.Float64), _decimals(scale) if scale else "0", width * 4 // 3)
    if dtype == pl.Date or (isinstance(dtype, pl.Datetime) and not dtype.time_zone):
        unit, ticks = physical_unit(dtype), column.to_physical().cast(pl.Int64)
        days = ticks * float(unit / _DAY) + _EPOCH
        if days.is_between(*_CALENDAR).all() and (ticks % unit.denominator == 0).all():
            shown = "yyyy-mm-dd" if dtype == pl.Date else "yyyy-mm-dd hh:mm:ss"
            return Cells(days, shown, len(shown))
    return Cells(texts, TEXT, width)


def _texts(column: pl.Series) -> pl.Series:
    if not isinstance(column.dtype, pl.Date | pl.Datetime):
        return as_text(column)
    days = column.to_physical() * float(physical_unit(column.dtype) / _DAY)
    endless = (days.abs() > FARTHEST_DAY).fill_null(False)  # as databases write an open end
    texts = as_text(pl.select(pl.when(~endless).then(column)).to_series())
    return texts.set(endless & (days > 0), "infinity").set(endless & (days < 0), "-infinity")


def _decimals(places: int) -> str:
    return f"#,##0.{'0' * places}".rstrip(".")


def _longest(texts: pl.Series) -> int:
    return int(texts.str.len_chars().fill_null(0).to_numpy().max(initial=0))


class _SpooledSheet(Worksheet):  # type: ignore[misc]
    """A sheet of any size, with little memory and no named temporary file.

    XlsxWriter either holds every cell in memory, or leaves them in files that outlast a kill. So
    it packs sheets with no rows, and the rows are spliced in from nameless files.
    """

    def _initialize(self, init_data: dict[str, Any]) -> None:
        super()._initialize(init_data)
        self.constant_memory = True
        self.fh = self.rows = tempfile.TemporaryFile("w+", encoding="utf-8", newline="")  # noqa: SIM115

    def _write_optimized_sheet_data(self) -> None:
        self._xml_empty_tag("sheetData")


@contextmanager
def new_workbook(file: BinaryIO) -> Iterator[Any]:
    """An XlsxWriter workbook, whose rows must be written in order."""
    shell = io.BytesIO()
    book = Workbook(shell, {"in_memory": True})
    book.worksheet_class = _SpooledSheet
    try:
        yield book
        book.close()
        _splice(shell, book.worksheets(), file)
    finally:
        for sheet in book.worksheets():
            sheet.rows.close()


def _splice(shell: BinaryIO, sheets: list[_SpooledSheet], file: BinaryIO) -> None:
    spools = {f"xl/worksheets/sheet{sheet.index + 1}.xml": sheet.rows for sheet in sheets}
    with zipfile.ZipFile(shell) as parts, zipfile.ZipFile(file, "w") as archive:
        for part in parts.infolist():
            content = parts.read(part)
            if (rows := spools.get(part.filename)) is None:
                archive.writestr(part, content)
                continue
            head, tail = content.split(b"<sheetData/>")
            part.file_size += rows.tell()  # by which zipfile sees whether it needs ZIP64
            rows.seek(0)
            with archive.open(part, "w") as sheet:
                sheet.write(head + b"<sheetData>")
                shutil.copyfileobj(cast(BinaryIO, rows.buffer), sheet)
                sheet.write(b"</sheetData>" + tail)

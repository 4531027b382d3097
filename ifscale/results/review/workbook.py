"""A review list as a workbook: a sheet that explains it, and a sheet of cases."""

import functools
import io
import math
import textwrap
from collections.abc import Callable
from typing import Any

import polars as pl

from ifscale.results.review.cells import TEXT, Cells, cells
from ifscale.results.review.guide import MARKED, VERDICTS, Selection, guide
from ifscale.results.review.sheets import new_workbook
from ifscale.runtime.progress import Progress
from ifscale.summary.review import AFTER, BEFORE
from ifscale.table.files import SOURCE

CASES_SHEET = "Cases"

_INK, _BAND, _RULE = "#1F3864", "#EAF0F8", "#8496B0"
_HEADER = {"bold": True, "font_color": "#FFFFFF", "bg_color": _INK}
_MARK = {"bg_color": "#FFF3CD", "italic": True}  # italic, for a printer without colour
_LEAD = {"bold": True, "top": 1, "top_color": _INK}
_BLANK = {"bg_color": "#FFFFFF", "border": 1, "border_color": _RULE, "text_wrap": True}
_FROZEN = BEFORE.index("decision") + 1
_WIDEST, _GUIDE_WIDTH, _PAGE_WIDTH = 40, 110, 320  # characters
_CELL_BYTES, _CUT = 2 * 32_767, " [cut short]"  # in UTF-16
_A4 = 9

Style = Callable[..., Any]


def workbook(records: pl.DataFrame, selection: Selection, progress: Progress) -> bytes:
    content = io.BytesIO()
    with new_workbook(content) as book:
        book.set_properties({"title": "Review list", "author": "ifscale"})
        style = functools.cache(lambda **properties: book.add_format(properties))
        _write_guide(book.add_worksheet("Read me"), style, selection)
        _write_cases(book.add_worksheet(CASES_SHEET), style, records, progress)
    return content.getvalue()


def _write_guide(sheet: Any, style: Style, selection: Selection) -> None:
    sheet.hide_gridlines(2)
    sheet.set_column(0, 0, 20)
    sheet.set_column(1, 1, _GUIDE_WIDTH - 5)  # in digits, which are wider than most letters
    sheet.set_row(0, 28)
    sheet.write_string(0, 0, "Review list", style(bold=True, font_size=18, font_color=_INK))
    sheet.write_string(
        1,
        0,
        f"The sheet '{CASES_SHEET}' sets people whose decision was improbable (leads) beside "
        "similar people who got the other decision.",
    )
    caution = "It holds personal data. Store and share it as you would the files themselves."
    sheet.write_string(2, 0, caution, style(bold=True, font_color="#9C0006"))
    row = 3
    for heading, entries in guide(selection).items():
        if not entries:
            continue
        sheet.write_row(row + 1, 0, [heading, None], style(**_HEADER))
        row += 2
        for label, text in entries.items():
            if text:
                lines = len(textwrap.wrap(text[:3000], _GUIDE_WIDTH))
                sheet.set_row(row, min(409, 15 * lines + 3))
                look = _MARK if label == MARKED else {"bold": True}
                sheet.write_string(row, 0, label, style(valign="top", **look))
                _write(sheet, row, 1, text, style(valign="top", text_wrap=True, num_format=TEXT))
                row += 1
    _set_up_printing(sheet, pages_wide=1)


def _write_cases(sheet: Any, style: Style, records: pl.DataFrame, progress: Progress) -> None:
    columns = {one.name: cells(one) for one in records}
    if records["id"].dtype.is_float():  # its separators would hide it from a search
        columns["id"] = cells(records["id"].cast(pl.String).str.strip_suffix(".0"))
    columns["expected"] = Cells(records["expected"], "0.00%", 7)
    columns["distance"] = Cells(records["distance"], "0.000", 7)
    columns["verdict"] = columns["verdict"]._replace(width=max(map(len, VERDICTS)) + 2)
    columns["note"] = columns["note"]._replace(width=_WIDEST)
    sheet.set_row(0, 22)
    # A header shares its cell with the filter's button.
    widths = [min(_WIDEST, max(one.width + 3, len(name) + 4)) for name, one in columns.items()]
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
            padding = "_W" * (shown != "General")
            properties |= {"num_format": shown + padding, "align": "right"}
        properties |= {"bg_color": _BAND} if is_banded else {}
        properties |= _LEAD if is_lead else _MARK if differs else {}
        return style(**properties | (_BLANK | {"bold": False} if is_lead and name in AFTER else {}))

    values = pl.DataFrame({name: one.values for name, one in columns.items()})
    lead: dict[str, Any] = {}
    for row, record in enumerate(values.iter_rows(named=True), 1):
        if record["role"] == "lead":
            lead = record
        for place, (name, value) in enumerate(record.items()):
            differs = place >= len(BEFORE) and name not in SOURCE and value != lead[name]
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

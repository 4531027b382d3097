"""The settings that override what ifscale would guess about an input file."""

import codecs
from dataclasses import dataclass
from typing import Any

from ifscale.spec.values import Check, choice, several, text, whole, wrong

FORMATS = ("parquet", "arrow", "csv", "jsonl", "xlsx")
DECIMALS = ("point", "comma")
DATE_ORDERS = ("dmy", "mdy")
EARLIEST_YEAR = 1969  # of those written with two digits, as in POSIX
MOST_EXTRA_ROWS = 10_000  # above or below a table


@dataclass(frozen=True)
class Reading:
    """None means: guess it, and say what was guessed."""

    input_format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    footer_rows: int | None = None
    missing: tuple[str, ...] | None = None
    decimal: str | None = None
    date_order: str | None = None
    earliest_year: int | None = None
    text_columns: tuple[str, ...] = ()
    number_columns: tuple[str, ...] | None = None


def _encoding(key: str, value: object) -> str:
    name = text(key, value)
    try:
        "a".encode(name)  # unlike a lookup, this refuses codecs that are not for text
    except (LookupError, ValueError):
        raise wrong(key, value, "an encoding such as utf-8, utf-16 or cp1252") from None
    return codecs.lookup(name).name


def _delimiter(key: str, value: object) -> str:
    mark = "\t" if value in ("tab", "\\t") else text(key, value)
    if len(mark) != 1 or not mark.isascii() or mark.isalnum() or mark in '"\r\n':
        raise wrong(key, value, "one ASCII punctuation mark, a space or the word tab")
    return mark


READING_KEYS: dict[str, Check[Any]] = {
    "input_format": choice(*FORMATS),
    "encoding": _encoding,
    "delimiter": _delimiter,
    "sheet": text,
    "header_row": whole(1, MOST_EXTRA_ROWS),
    "footer_rows": whole(0, MOST_EXTRA_ROWS),
    "missing": several(text, repeats=True),
    "decimal": choice(*DECIMALS),
    "date_order": choice(*DATE_ORDERS),
    "earliest_year": whole(1000, 9900),
    "text_columns": several(text),
    "number_columns": several(text),
}

"""Numbers as people write them: grouped, with a decimal comma, a unit or a sign of their own."""

import polars as pl

UNIT = r"(?:(?:US|R|A|C)?\p{Sc}|%|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR)"
_GAP = r"[ \u00a0\u202f\u2009'’]"
_EXPONENT = r"(?:[eE][+-]?[0-9]+)?"


def _grouped(mark: str) -> str:
    """Thousands, or the pairs of digits that India puts before the last three."""
    return rf"[1-9][0-9]{{0,2}}(?:(?:{mark}[0-9]{{3}})*|(?:{mark}[0-9]{{2}})+){mark}[0-9]{{3}}"


def _written(body: str) -> str:
    unit = rf"(?:\s*{UNIT}\s*)?"
    amount = rf"{unit}(?:{body}){unit}"
    return rf"^(?:[-+−]?{amount}|{unit}[-−](?:{body})|{amount}-|{unit}\({amount}\){unit})$"


def _with_mark(decimal: str, thousands: str) -> str:
    whole = rf"(?:[0-9]+|{_grouped(thousands)}|{_grouped(_GAP)})"
    return rf"(?:{whole}(?:{decimal}[0-9]*)?|{decimal}[0-9]+){_EXPONENT}"


# Spellings, in the order in which they are tried.
WHOLE = _written(rf"[0-9]+|{_grouped(_GAP)}")
UNMARKED = r"^[-+]?(?:[0-9]+[eE][-+]?[0-9]+|(?i:inf|infinity))$"
UNCLEAR_POINT = _written(r"[1-9][0-9]{0,2}\.[0-9]{3}")
UNCLEAR_COMMA = _written(r"[1-9][0-9]{0,2},[0-9]{3}")
POINT_WHOLE = _written(_grouped(","))
COMMA_WHOLE = _written(_grouped(r"\."))
POINT = _written(_with_mark(r"\.", ","))
COMMA = _written(_with_mark(",", r"\."))


def plain(cells: pl.Series, decimal: str) -> pl.Series:
    """Cells in any of the spellings above, as Polars parses them."""
    thousands = "," if decimal == "point" else r"\."
    return (
        cells.str.replace_all(rf"{UNIT}|{_GAP}|{thousands}|\s|\)", "")
        .str.replace(r"^[(−]", "-")
        .str.replace(r"^(.*)-$", "-${1}")
        .str.replace(",", ".", literal=True)
    )

"""Lists of numbers as Python, NumPy, JSON and PostgreSQL print them."""

import polars as pl

from ifscale.errors import DataError

_NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
# One separator throughout, so that a decimal comma is never taken for one.
_ITEMS = "|".join(rf"(?:{mark}{_NUMBER})*" for mark in (r"\s*,\s*", r"\s*;\s*", r"\s+"))
_LIST = rf"^[\[({{]?\s*{_NUMBER}(?:{_ITEMS})\s*[\])}}]?$"


def parse_vectors(name: str, column: pl.Series) -> pl.Series:
    cells = column.cast(pl.String).str.strip_chars().replace("", None)
    if len(others := cells.filter(~cells.str.contains(_LIST))):
        is_cut = "..." in others[0]
        raise DataError(
            f"The vector {name!r} has the text {others[0][:40]!r}, which "
            + ("was cut short when it was printed" if is_cut else "is no list of numbers")
            + ". Write each in full, as in [0.25, -1.5], or save the table as Parquet."
        )
    return cells.str.extract_all(_NUMBER).cast(pl.List(pl.Float64))

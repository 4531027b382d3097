"""Amounts among words: `36 months`, `10+ years`, `under 25` and `20%-<30%`."""

import polars as pl

from ifscale.sources.text import spellings

_BELOW = r"<|under|below|less than|fewer than"
_ABOVE = r"over|above|more than|greater than"
BOUND_WORDS = rf"{_BELOW}|{_ABOVE}|at least|at most|up to|from|between"
_BOUND_AFTER = r"\+|plus|(?:or|and) (?:more|less|fewer|over|under|above|below|up|older|younger)"
_NUMBER = r"-?[0-9]+(?:[.,][0-9]+|[ \u00a0'][0-9]{3})*"


def _end(name: str) -> str:
    return (
        rf"(?<{name}_sign>\p{{Sc}})?\s*(?<{name}>{_NUMBER})\s*(?:{_BOUND_AFTER})?\s*"
        rf"(?<{name}_unit>%|\p{{Sc}}|[a-zà-ÿ]+\.?(?: old)?)??"
    )


_AMOUNT = (
    rf"(?i)^(?:(?<bound>[<>]=|[>≤≥]|{BOUND_WORDS})|[(\[])?\s*{_end('low')}"
    rf"(?:\s*(?:[-–—]|to|and|, |<=?\s*x)\s*(?<open>{_BELOW})?\s*{_end('high')}[)\]]?)?"
    rf"\s*(?:{_BOUND_AFTER})?$"
)
_UNITS = ["low_sign", "high_sign", "low_unit", "high_unit"]

# Beside a bare number, these would be another scale.
MULTIPLIERS = (
    *("k", "m", "mm", "mn", "mln", "b", "bn", "bln", "hun", "tho", "mil", "bil"),
    *("lak", "lac", "cr", "cro", "tsd", "mio", "mrd"),
)


DURATIONS = ("y", "yr", "yea", "mo", "mon", "mth", "wk", "wee", "d", "day", "h", "hr", "hou", "min")
FEET = ("ft", "fee", "foo")
# Other letters straight after digits make a name, such as 12A or 1st.
MEASURES = (*DURATIONS, *FEET, "in", "inc", "cm", "m", "km", "mi", "kg", "lb", "k", "sqf", "sqm")

_FOOT_MARK, _FOOT_WORD = "['’′]", r"(?:ft|feet|foot)\.?"
_INCHES = r"""[-,\s]*((?:1[01]|0?[0-9])(?:\.[0-9]+)?)\s*(?:["”″]|['’′]{2}|in(?:ch|ches|s)?\.?)?"""
HEIGHT = rf"(?i)^([0-9])\s*(?:(?:{_FOOT_MARK}|{_FOOT_WORD}){_INCHES}|{_FOOT_MARK})$"


def _in_inches(cells: pl.Series, heights: bool) -> pl.Series:
    full = cells.str.replace(rf"(?i)^([0-9])\s*{_FOOT_WORD}$", "${1}'") if heights else cells
    feet, inches = (
        part.cast(pl.Float64) for part in full.str.extract_groups(HEIGHT).struct.unnest()
    )
    total = (12 * feet + inches.fill_null(0)).round(2).cast(pl.String).str.strip_suffix(".0")
    return (total + " in").fill_null(cells)


def find_amounts(cells: pl.Series, *, heights: bool = False) -> pl.DataFrame:
    """Each cell's `low` and `high` as written, and its `units`. A plain number has no `low`.

    `5'11"` is 71 inches, and among such `heights`, `6 ft` is 72.
    """
    cells = _in_inches(cells, heights)
    found = cells.str.extract_groups(_AMOUNT).struct.unnest()
    low, high = pl.col("low"), pl.col("high")
    is_number = cells.str.contains(spellings.POINT) | cells.str.contains(spellings.COMMA)
    is_descending = low.cast(pl.Float64, strict=False) > high.cast(pl.Float64, strict=False)
    is_below = pl.col("bound").str.contains(rf"(?i)^(?:{_BELOW})$")
    # Three letters, so that a plural is the same unit.
    stems = pl.col(_UNITS).str.to_lowercase().str.replace(r"(.)s\.?$|\.$", "${1}").str.head(3)
    return found.select(
        low=pl.when(pl.lit(is_number) | is_descending)
        .then(None)
        .when(is_below & (low == "1") & high.is_null())
        .then(pl.lit("0"))
        .otherwise(low),
        high=high,
        is_whole=pl.col("open").is_null() & (low + high).str.contains("^[0-9]+$"),
        units=pl.concat_list(stems).list.drop_nulls().list.unique(),
    )


def middles(low: pl.Series, high: pl.Series, is_whole: pl.Series) -> pl.Series:
    """The ages `25-34` last until 35, so the middle of whole numbers is rounded up."""
    middle = (low + high) / 2
    return middle.ceil().zip_with(is_whole.fill_null(False), middle).fill_null(low)

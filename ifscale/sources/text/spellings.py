"""Numbers, dates and times as people write them, and the values that they stand for."""

import polars as pl

from ifscale.spec.model import EARLIEST_YEAR

UNIT = r"(?:(?:US|R|A|C)?\p{Sc}|%|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR)"
# Where these are at home, a comma groups thousands.
POINT_CURRENCY = r"(?i)^(?:(?:US|A|C)?\$|[£¥₹₩₱₪₦]|USD|GBP|JPY|CAD|AUD|INR)$"
_DASH = "[-–—]"
PADDED_DASH = r"^ +- {2,3}$"  # Excel's zero in an accounting format without a currency
_GAP = r"[ \u00a0\u202f\u2009'’]"
_EXPONENT = r"(?:[eE][+-]?[0-9]+)?"

_CLOCK = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?(?:\s?[AaPp][Mm])?"
_ZONE = r"Z|UTC|GMT|[-+][0-9]{2}(?::?[0-9]{2})?"
_DAY = r"[0-9]{1,2}(?:st|nd|rd|th)?"
_YEAR = r"(?:[0-9]{4}|[0-9]{2})"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*\.?"
_MONTH_NAME = (
    r"(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_WEEKDAY = r"(?:(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DATE = "|".join(
    [
        r"[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}",
        rf"[0-9]{{1,2}}[-/][0-9]{{1,2}}[-/]{_YEAR}",
        r"[0-9]{1,2}\.[0-9]{1,2}\.[0-9]{4}|[0-9]{2}\.[0-9]{2}\.[0-9]{2}",  # not version 1.2.10
        rf"{_DAY}\.?[-/ ]?{_MONTH},?[-/ ]?{_YEAR}",
        rf"{_MONTH}[-/ ]{_DAY},?[-/ ]{_YEAR}",
    ]
)
MOMENT = rf"^{_WEEKDAY}(?<date>{_DATE})(?:(?:[T:]|,? +)(?<clock>{_CLOCK}) ?(?<zone>{_ZONE})?)?$"
SAS_MOMENT = rf"^(?:{_DATE}):{_CLOCK}"
TIME = rf"^{_CLOCK}$"
ZONED = rf"{_CLOCK} ?(?:{_ZONE})$"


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


# Spellings of numbers, in the order in which they are tried.
ACCOUNTING_ZERO = rf"^(?:{UNIT}\s*{_DASH}|{_DASH}\s*(?:\p{{Sc}}|EUR|CHF))$"
WHOLE = _written(rf"[0-9]+|{_grouped(_GAP)}")
UNMARKED = r"^[-+]?(?:[0-9]+[eE][-+]?[0-9]+|(?i:inf|infinity))$"
UNCLEAR_POINT = _written(r"[1-9][0-9]{0,2}\.[0-9]{3}")
UNCLEAR_COMMA = _written(r"[1-9][0-9]{0,2},[0-9]{3}")
POINT_WHOLE = _written(_grouped(","))
COMMA_WHOLE = _written(_grouped(r"\."))
POINT = _written(_with_mark(r"\.", ","))
COMMA = _written(_with_mark(",", r"\."))


def plain_numbers(cells: pl.Series, decimal: str) -> pl.Series:
    """Cells in any of the spellings above, as Polars parses them."""
    thousands = "," if decimal == "point" else r"\."
    return (
        cells.str.replace_all(rf"{UNIT}|{_GAP}|{thousands}|\s|\)", "")
        .str.replace(f"^{_DASH}$", "0")
        .str.replace(r"^[(−]", "-")
        .str.replace(r"^(.*)-$", "-${1}")
        .str.replace(",", ".", literal=True)
    )


def _parse_dates(cells: pl.Series, order: str, earliest_year: int) -> pl.Series:
    """Each distinct date is parsed once: a column of timestamps has few."""
    distinct = cells.drop_nulls().unique()
    text = (
        distinct.str.replace(r"([0-9])(?:st|nd|rd|th)", "${1}")
        .str.replace(r"([A-Za-z]{3})[A-Za-z]*", " ${1} ")
        .str.replace_all(r"[-/., ]+", " ")
        .str.strip_chars()
    )
    year_first = text.str.contains(r"^[0-9]{4} ")
    short_year = text.str.extract(r" ([0-9]{2})$").cast(pl.Int32)
    year = (short_year - earliest_year) % 100 + earliest_year
    long = (text.str.head(-2) + year.cast(pl.String)).fill_null(text)
    forms = ["%d %m %Y" if order == "dmy" else "%m %d %Y", "%d %b %Y", "%b %d %Y"]
    parsed = pl.select(
        pl.when(year_first)
        .then(text.str.to_date("%Y %m %d", strict=False))
        .otherwise(pl.coalesce(long.str.to_date(form, strict=False) for form in forms))
    ).to_series()
    return cells.replace_strict(distinct, parsed, default=None, return_dtype=pl.Date)


def short_years(cells: pl.Series) -> set[int]:
    """The two-digit years among dates and months."""
    dates = cells.str.extract(MOMENT, 1).fill_null(cells).unique()
    years = dates.filter(~dates.str.contains("[0-9]{4}")).str.extract("([0-9]{2})$")
    return set(years.drop_nulls().cast(pl.Int64))


def parse_times(cells: pl.Series) -> pl.Series:
    text = pl.lit(
        cells.str.replace(r"^([0-9]+:[0-9]+)($|[^:0-9])", "${1}:00${2}")
        .str.replace(",", ".", literal=True)
        .str.replace(r"\s", "")
    )
    forms = ["%H:%M:%S%.f", "%I:%M:%S%.f%p"]
    return pl.select(pl.coalesce(text.str.to_time(f, strict=False) for f in forms)).to_series()


def parse_moments(cells: pl.Series, order: str, earliest_year: int) -> pl.Series:
    """Datetimes, moved to UTC if they have a zone. What no calendar has becomes null."""
    date, clock, zone = cells.str.extract_groups(MOMENT).struct.unnest()
    moments = pl.lit(_parse_dates(date, order, earliest_year)).dt.combine(
        pl.lit(parse_times(clock.fill_null("00:00:00"))), "us"
    )
    hours = zone.str.extract(r"([0-9]{2})").cast(pl.Int64).fill_null(0)
    minutes = zone.str.extract(r"[0-9]{2}:?([0-9]{2})").cast(pl.Int64).fill_null(0)
    sign = 1 - 2 * zone.str.starts_with("-").fill_null(False).cast(pl.Int64)
    offset = pl.duration(minutes=pl.lit(sign * (hours * 60 + minutes)))
    return pl.select(moments - offset).to_series()


def parse_months(cells: pl.Series, earliest_year: int | None = None) -> pl.Series:
    """The first days of months such as `Dec-2015`. `Dec-15` needs an `earliest_year`."""
    month, year = r"(?<month>[0-9]{1,2})", r"(?<year>(?:19|20)[0-9]{2})"
    named_year = year if earliest_year is None else rf"(?<year>{_YEAR})"
    name = rf"(?<month>{_MONTH_NAME})\.?"
    forms = [rf"{name},?[-/ ]?{named_year}", rf"{year}[-/ ]{name}"]
    forms += [rf"{year}[-/M]{month}", rf"{month}[-/]{year}"]
    parts = (cells.str.extract_groups(f"^{form}$").struct.unnest() for form in forms)
    days = pl.select(pl.coalesce("01-" + date["month"] + "-" + date["year"] for date in parts))
    return _parse_dates(days.to_series(), "dmy", earliest_year or EARLIEST_YEAR)

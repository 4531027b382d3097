"""Dates and times in their common spellings."""

import polars as pl

_CLOCK = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?(?:\s?[AaPp][Mm])?"
_ZONE = r"Z|UTC|GMT|[-+][0-9]{2}(?::?[0-9]{2})?"
_DAY = r"[0-9]{1,2}(?:st|nd|rd|th)?"
_YEAR = r"(?:[0-9]{4}|[0-9]{2})"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*\.?"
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
MOMENT = rf"^{_WEEKDAY}(?<date>{_DATE})(?:(?:T|,? +)(?<clock>{_CLOCK}) ?(?<zone>{_ZONE})?)?$"
TIME = rf"^{_CLOCK}$"
ZONED = rf"{_CLOCK} ?(?:{_ZONE})$"
SHORT_YEAR = r"^(?:[0-9]{1,2}[-/. ]+\w+|[A-Za-z]+ [0-9]{1,2},?)[-/. ][0-9]{2}(?:$|[ ,T])"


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

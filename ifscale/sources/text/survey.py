"""The first pass: how the cells of one column are spelled, over all rows of all files."""

from collections import defaultdict
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path

import polars as pl

from ifscale.sources.text import spellings
from ifscale.sources.text.amounts import HEIGHT, find_amounts
from ifscale.sources.text.cells import MOST_EXAMPLES, STORED_NUMBER, CodedCells, Occurrences
from ifscale.sources.text.conversion import recoded
from ifscale.sources.text.notation import Notation
from ifscale.spec.model import EARLIEST_YEAR, Reading

# These mean missing in any column, and the second kind only among numbers, dates and booleans.
MISSING = ("NA", "N/A", "n/a", "?", "NULL", "null", "NaN", "nan", "#N/A", "<NA>", "\\N", "NaT")
MISSING_UNLESS_TEXT = ("None", "none", "Null", "na", "n.a.", "NAN", "-", "--", "–", "—", ".")
LETTER_CODE = "^[A-Z]{2}$"  # beside these, NA is one too

_GUESSED_KINDS = ("numbers", "dates")
_CELLS_AT_ONCE = 1 << 14  # each match has a fixed cost, so small batches wait for each other


class Shape(Enum):
    MISSING = auto()
    INTEGER = auto()
    LONG_INTEGER = auto()  # more digits than a float is sure to keep
    CODE = auto()  # digits with a leading zero
    STORED = auto()
    PLAIN_POINT = auto()
    WHOLE = auto()
    UNMARKED = auto()
    UNCLEAR_POINT = auto()
    UNCLEAR_COMMA = auto()
    POINT_WHOLE = auto()
    COMMA_WHOLE = auto()
    POINT = auto()
    COMMA = auto()
    BOOLEAN = auto()
    FORMULA_ERROR = auto()
    TIME = auto()
    DATE = auto()  # the same in either order
    DAY_FIRST = auto()
    MONTH_FIRST = auto()
    UNCLEAR_DATE = auto()
    NO_SUCH_DATE = auto()
    WORD = auto()


# A cell has the first shape that it matches. The usual ones come first and are cheap.
_PATTERNS = {
    Shape.INTEGER: r"^-?(?:0|[1-9][0-9]{0,14})$",
    Shape.LONG_INTEGER: r"^-?[1-9][0-9]*$",
    Shape.CODE: r"^0[0-9]+$",
    Shape.STORED: f"^{STORED_NUMBER}",
    Shape.PLAIN_POINT: (
        r"^-?(?:(?:0|[0-9]{4,})\.[0-9]+|[0-9]+\.(?:[0-9]{1,2}|[0-9]{4,}|[0-9]+[eE][-+]?[0-9]+))$"
    ),
    Shape.BOOLEAN: r"^(?i:true|false)$",
    Shape.FORMULA_ERROR: r"^#(?:DIV/0!|NAME\?|NULL!|NUM!|REF!|VALUE!|SPILL!|CALC!|#+)$",
    Shape.UNMARKED: spellings.UNMARKED,
}
_PATTERNS_WITH_DIGITS = {
    Shape.UNCLEAR_POINT: spellings.UNCLEAR_POINT,
    Shape.WHOLE: spellings.WHOLE,
    Shape.UNCLEAR_COMMA: spellings.UNCLEAR_COMMA,
    Shape.POINT_WHOLE: spellings.POINT_WHOLE,
    Shape.COMMA_WHOLE: spellings.COMMA_WHOLE,
    Shape.POINT: spellings.POINT,
    Shape.COMMA: spellings.COMMA,
}


class Survey:
    def __init__(self, name: str, reading: Reading, known: Notation | None = None) -> None:
        self.name, self.known = name, known
        self.named_as_numbers = name in (reading.number_columns or ())
        self.named_as_dates = name in (reading.date_columns or ())
        self.kind = known.kind if known else None  # if it is not to be guessed
        if name in reading.text_columns:
            self.kind = "text"
        elif self.named_as_numbers or self.named_as_dates:
            self.kind = "numbers" if self.named_as_numbers else "dates"
        elif known and known.guessed:
            self.named_as_numbers, self.named_as_dates = (self.kind == k for k in _GUESSED_KINDS)
        self.new_values = (reading.recode or {}).get(name)
        self.earliest_year = reading.earliest_year or EARLIEST_YEAR
        usual = () if reading.replaces_markers else (*MISSING, *MISSING_UNLESS_TEXT)
        guessed = known.missing if known and known.guessed else ()
        self._missing = [*usual, *reading.markers(name), *guessed]
        self._is_literal = reading.is_literal
        self._reads_dashes = "-" not in reading.markers(name) and not reading.is_literal
        self._reads_dashes &= known is None or known.padded_dashes
        self._numbers_may_be_missing = any(map(str.isdigit, "".join(self._missing)))
        self._waiting: list[pl.DataFrame] = []
        self._shapes: defaultdict[Shape, Occurrences] = defaultdict(Occurrences)
        self.units: defaultdict[str, Occurrences] = defaultdict(Occurrences)
        self.zoned, self.unzoned = Occurrences(), Occurrences()
        self.amounts = Occurrences()  # numbers among words
        self.amount_units: defaultdict[str, Occurrences] = defaultdict(Occurrences)
        self.ranges = 0  # cells, each of which counts as two numbers
        self.months = self.is_recoded = False
        self.markers: set[str] = set()
        self.lowest = self.highest = 0  # of the long integers
        self.formatted = False  # whether a number has more than digits, a point and a minus
        self.padded = self.letter_codes = self.timed = self.heights = self.dashed_units = False
        self.short_years: set[int] = set()
        self.dashes = False  # whether some zeros are written as in Excel's accounting format

    def of(self, *shapes: Shape) -> Occurrences:
        return sum((self._shapes[shape] for shape in shapes), Occurrences())

    def take(self, cells: pl.Series, file: Path | str) -> CodedCells:
        """Take in a batch of the column. Gives its cells, recoded, to be converted later."""
        coded = CodedCells.of(cells)
        if self.new_values:
            new = recoded(coded.values, self.new_values)
            self.is_recoded |= new.null_count() < len(new)
            coded = replace(coded, values=new.fill_null(coded.values))
        self.add(coded.values, coded.counts, file)
        return coded

    def add(self, values: pl.Series, counts: pl.Series, file: Path | str) -> None:
        """Take in cells, each with the number of rows that have it."""
        self._file = file
        self._waiting.append(pl.DataFrame({"cell": values, "rows": counts}))
        if sum(map(len, self._waiting)) >= _CELLS_AT_ONCE:
            self.finish_file()

    def finish_file(self) -> None:
        """Look at the cells that are still waiting."""
        if self._waiting:
            cells, self._waiting = pl.concat(self._waiting, rechunk=True), []
            self._classify(cells)

    def _classify(self, rest: pl.DataFrame) -> None:
        rest = self._take_plain_numbers(rest)
        if rest.is_empty():
            return
        if self._reads_dashes and rest["cell"].str.contains(spellings.PADDED_DASH).any():
            rest = self._with_zeros(rest)
        cells = rest["cell"].str.strip_chars()
        self.padded |= bool((cells != rest["cell"]).any())
        rest = rest.with_columns(cells).filter(cells != "")
        marked, rest = self._take(Shape.MISSING, rest, rest["cell"].is_in(self._missing))
        self.markers.update(marked["cell"].unique())
        if self.named_as_numbers:
            rest = self._without_words(rest)
        if self.kind == "dates":
            earliest = self.earliest_year if self.named_as_dates else None  # Dec-15 may be a day
            is_month = spellings.parse_months(rest["cell"], earliest).is_not_null()
            months, rest = self._take(Shape.DATE, rest, is_month)
            self.months |= months.height > 0
            self.short_years |= spellings.short_years(months["cell"])
        for shape, pattern in _PATTERNS.items():
            if rest.is_empty():
                return
            is_padded_number = shape is Shape.CODE and self.kind == "numbers"
            counted_as = Shape.LONG_INTEGER if is_padded_number else shape
            found, rest = self._take(counted_as, rest, rest["cell"].str.contains(pattern))
            if counted_as is Shape.LONG_INTEGER and found.height:
                self._note_extremes(found["cell"])
        self.letter_codes |= bool(rest["cell"].str.contains(LETTER_CODE).any())
        is_zero = rest["cell"].str.contains(spellings.ACCOUNTING_ZERO)
        if is_zero.any() and not self._is_literal:
            zeros, rest = self._take(Shape.WHOLE, rest, is_zero)
            self.formatted = self.dashed_units = True
            self._note_units(zeros)
        _, rest = self._take(Shape.WORD, rest, ~rest["cell"].str.contains("[0-9]"))
        for shape, pattern in _PATTERNS_WITH_DIGITS.items():
            if rest.is_empty():
                return
            found, rest = self._take(shape, rest, rest["cell"].str.contains(pattern))
            if found["cell"].str.contains("[^-.0-9]|-$").any():
                self.formatted = True
                self._note_units(found)
        is_moment = rest["cell"].str.contains(spellings.MOMENT)
        if self._is_literal:
            is_moment &= ~rest["cell"].str.contains(spellings.SAS_MOMENT)
        if is_moment.any():
            self._add_moments(rest.filter(is_moment))
        rest = rest.filter(~is_moment)
        is_time = rest["cell"].str.contains(spellings.TIME)
        if is_time.any():
            is_time &= spellings.parse_times(rest["cell"]).is_not_null()
        _, rest = self._take(Shape.TIME, rest, is_time)
        self._count(self._shapes[Shape.WORD], rest)
        # Only a column that also has numbers is asked why its other cells are none.
        if rest.height and self.of(Shape.INTEGER, Shape.PLAIN_POINT, Shape.WHOLE):
            self._count(self.amounts, rest.filter(find_amounts(rest["cell"])["low"].is_not_null()))

    def _with_zeros(self, cells: pl.DataFrame) -> pl.DataFrame:
        """A padded dash is zero beside numbers that are padded as the format pads them."""
        self.dashes |= cells["cell"].str.contains(r"^ +\(?[0-9][0-9,.]*[ )]$").any()
        zeros = cells["cell"].str.replace(spellings.PADDED_DASH, "0")
        return cells.with_columns(zeros) if self.dashes else cells

    def _without_words(self, cells: pl.DataFrame) -> pl.DataFrame:
        """An amount's number in its place, or both numbers of a range."""
        self.heights |= cells["cell"].str.contains(HEIGHT).any()
        cells = cells.hstack(find_amounts(cells["cell"]))
        amounts = cells.filter(pl.col("low").is_not_null())
        self._count(self.amounts, amounts)
        for unit in amounts["units"].explode().drop_nulls().unique().sort():
            self._count(
                self.amount_units[unit], amounts.filter(pl.col("units").list.contains(unit))
            )
        ends = amounts.drop_nulls("high").select(cell="high", rows="rows")
        self.ranges += int(ends["rows"].sum())
        return pl.concat([cells.select(cell=pl.coalesce("low", "cell"), rows="rows"), ends])

    def _take_plain_numbers(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Most long columns hold nothing else, and then need none of the other patterns."""
        if self._numbers_may_be_missing:
            return cells
        fractions = _PATTERNS[Shape.PLAIN_POINT]
        if cells["cell"].head(16).str.contains(fractions).any():
            matches = cells["cell"].str.contains(fractions).fill_null(False)
            _, cells = self._take(Shape.PLAIN_POINT, cells, matches)
        # Faster than a pattern. Signs and leading zeros sort before "1".
        short = cells["cell"].cast(pl.Int64, strict=False) < 10**15
        is_plain = (short & (cells["cell"] >= "1")).fill_null(False)
        return self._take(Shape.INTEGER, cells, is_plain)[1]

    def _take(
        self, shape: Shape, cells: pl.DataFrame, matches: pl.Series
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Count the matching cells as `shape`. Gives them, and the others."""
        if not matches.any():
            return cells.clear(), cells
        every = matches.all()
        found = cells if every else cells.filter(matches)
        self._count(self._shapes[shape], found)
        return found, cells.clear() if every else cells.filter(~matches)

    def _count(self, occurrences: Occurrences, cells: pl.DataFrame) -> None:
        if cells.height:
            examples = [cell.lstrip(STORED_NUMBER)[:40] for cell in cells["cell"][:MOST_EXAMPLES]]
            occurrences.add(int(cells["rows"].sum()), examples, self._file)

    def _note_extremes(self, cells: pl.Series) -> None:
        integers = cells.cast(pl.Int128, strict=False).fill_null(1 << 100).sort()
        self.lowest = min(self.lowest, integers[0])
        self.highest = max(self.highest, integers[-1])

    def _note_units(self, cells: pl.DataFrame) -> None:
        units = cells["cell"].str.extract(spellings.UNIT, 0)
        for unit in units.drop_nulls().unique().sort():
            self._count(self.units[unit], cells.filter(units == unit))

    def _add_moments(self, cells: pl.DataFrame) -> None:
        text = cells["cell"]
        by_day = by_month = spellings.parse_moments(text, "dmy", self.earliest_year)
        if not text.str.contains("^[0-9]{4}").all():
            by_month = spellings.parse_moments(text, "mdy", self.earliest_year)
            self.short_years |= spellings.short_years(text)
        day, month = by_day.is_not_null(), by_month.is_not_null()
        for shape, matches in {
            Shape.DATE: by_day == by_month,
            Shape.UNCLEAR_DATE: by_day != by_month,
            Shape.DAY_FIRST: day & ~month,
            Shape.MONTH_FIRST: month & ~day,
            Shape.NO_SUCH_DATE: ~day & ~month,
        }.items():
            self._count(self._shapes[shape], cells.filter(matches))
        zoned = text.str.contains(spellings.ZONED)
        self._count(self.zoned, cells.filter(zoned))
        self._count(self.unzoned, cells.filter(~zoned))
        moments = by_day.fill_null(by_month)
        self.timed |= bool((moments != moments.dt.truncate("1d")).any())


def survey_of(name: str, cells: pl.Series, counts: pl.Series, reading: Reading) -> Survey:
    """Of a column's distinct texts, each with the number of rows that have it."""
    survey = Survey(name, reading)
    survey.add(cells, counts.cast(pl.Int64), "the input")
    survey.finish_file()
    return survey

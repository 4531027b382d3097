"""From the surveys of the columns to their types, or to the reasons why they have none."""

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import polars as pl

from ifscale.errors import DataError, Problems
from ifscale.phrases import counted, listed, quoted
from ifscale.sources.text.amounts import FEET, MULTIPLIERS
from ifscale.sources.text.cells import MOST_EXAMPLES, Occurrences
from ifscale.sources.text.conversion import Conversion
from ifscale.sources.text.notation import BARE, Notation
from ifscale.sources.text.spellings import POINT_CURRENCY, UNIT
from ifscale.sources.text.survey import MISSING, Shape, Survey
from ifscale.spec.model import EARLIEST_YEAR, Reading

_DECIMAL_EVIDENCE = {
    "point": (Shape.PLAIN_POINT, Shape.POINT, Shape.POINT_WHOLE),
    "comma": (Shape.COMMA, Shape.COMMA_WHOLE),
}
_ORDER_EVIDENCE: dict[str, tuple[Shape, ...]] = {
    "dmy": (Shape.DAY_FIRST,),
    "mdy": (Shape.MONTH_FIRST,),
}
_UNCLEAR = (Shape.UNCLEAR_POINT, Shape.UNCLEAR_COMMA)
_MARKED = (*_DECIMAL_EVIDENCE["point"], *_DECIMAL_EVIDENCE["comma"], *_UNCLEAR)
_FRACTIONS = (Shape.STORED, Shape.UNMARKED, Shape.PLAIN_POINT, Shape.POINT, Shape.COMMA)
_NUMBERS = (Shape.INTEGER, Shape.LONG_INTEGER, Shape.STORED, Shape.WHOLE, Shape.UNMARKED, *_MARKED)
_DATES = (Shape.DATE, Shape.DAY_FIRST, Shape.MONTH_FIRST, Shape.UNCLEAR_DATE)
_PRESENT = tuple(shape for shape in Shape if shape is not Shape.MISSING)
_KINDS = {"numbers": _NUMBERS, "dates": _DATES}

_FEWEST_BANDS = 10  # cells; fewer are slips in a column of numbers
_SCALES = {"%", *MULTIPLIERS}  # units that change what a number means

# Names of dates that cannot lie ahead.
_BIRTH = re.compile(
    r"(?i:birth|geburt|naiss|nacim|nasci|geboorte|(?<![a-z])(d\W?o\W?b|born|bday))|DOB"
)
_PAST = re.compile(r"(?i)hire|joined|opened|issued|since|earliest|founded|built|death|died")

Evidence = dict[str, tuple[Shape, ...]]


def _shown(cells: Occurrences) -> str:
    return f"{counted(cells.count, 'cell')} ({quoted(dict.fromkeys(cells.examples[:5]))})"


def _problem(survey: Survey, cells: Occurrences, what: str) -> DataError:
    return DataError(f"The column {survey.name!r} of {listed(cells.files, 3)} {what}")


def _remedy(survey: Survey, *advice: str) -> str:
    if survey.known and survey.known.kind:  # as text, it would not match the population's
        return f"{' or '.join(advice)}."
    return f"{', '.join(advice)}, or keep the column as text with --text-columns."


def _units(survey: Survey) -> dict[str, Occurrences]:
    units = {unit.lower(): cells for unit, cells in survey.units.items()} | survey.amount_units
    return {unit: cells for unit, cells in units.items() if not (survey.heights and unit in FEET)}


def _bare(survey: Survey) -> int:
    """The number of cells that hold a number and nothing else. 0 is the same in any unit."""
    marked = sum(cells.count for cells in survey.units.values())
    bare = survey.of(*_NUMBERS).count - marked - survey.amounts.count - survey.ranges
    zeros = survey.of(Shape.INTEGER)
    return max(0, bare - zeros.count if zeros.examples == ["0"] else bare)


def _is_currency(unit: str) -> bool:
    return unit != "%" and pl.Series([unit]).str.contains(f"(?i)^{UNIT}$").item()


def _decimal_of_money(survey: Survey, favours_point: bool) -> str | None:
    """Money has no three decimals, except for prices such as 1,459 € a litre or $3.459 a gallon."""
    points, commas = (survey.of(shape) for shape in _UNCLEAR)
    unit = next(filter(_is_currency, _units(survey)), None)
    if unit is None or (points and commas):
        return None
    if pl.Series([unit]).str.contains(POINT_CURRENCY).item():
        return "point" if commas else None
    if commas:
        return "point" if favours_point and commas.examples[0].lower().startswith(unit) else None
    return None if favours_point or unit == "chf" else "comma"


def _evident(surveys: Sequence[Survey], evidence: Evidence) -> list[str]:
    return [way for way, shapes in evidence.items() if any(s.of(*shapes) for s in surveys)]


def strays(survey: Survey, kind: str) -> Occurrences:
    """The cells that are neither missing nor of this kind, "numbers" or "dates"."""
    return survey.of(*(shape for shape in _PRESENT if shape not in _KINDS[kind]))


def mostly(survey: Survey) -> str | None:
    """The kind of value that the column is meant to hold, whatever strays it has."""
    for kind, shapes in _KINDS.items():
        fitting = survey.of(*shapes)
        others = strays(survey, kind)
        # Many different numbers beside one word, however frequent, are still numbers.
        varied = len(fitting.examples) >= MOST_EXAMPLES and len(others.examples) <= 3
        if fitting and (fitting.count >= others.count or varied):
            return kind
    return None


def _type_name(dtype: pl.DataType) -> str:
    if dtype.is_numeric():
        return "integer" if dtype.is_integer() else "number"
    return "text" if dtype == pl.String else dtype.base_type().__name__.lower()


class Inference:
    def __init__(self, surveys: Sequence[Survey], reading: Reading, favours_point: bool) -> None:
        self._surveys, self._reading, self._favours_point = surveys, reading, favours_point
        self._notes: defaultdict[str, list[str]] = defaultdict(list)  # sentence: its columns
        self._kinds = {survey.name: self._kind(survey) for survey in surveys}
        self.conversions: dict[str, Conversion] = {}
        self.notations = {survey.name: Notation(parsed=True) for survey in surveys}
        problems = Problems()
        for survey in surveys:
            with problems:
                self.conversions[survey.name] = self._conversion(survey)
        problems.raise_any()

    @property
    def guesses(self) -> list[str]:
        by_type = defaultdict(list)
        for name, conversion in self.conversions.items():
            by_type[_type_name(conversion.dtype)].append(name)
        types = "; ".join(f"{kind} {quoted(names, 30)}" for kind, names in by_type.items())
        notes = [note.format(quoted(names)) for note, names in self._notes.items()]
        return [f"Column types: {types} (--text-columns).", *notes]

    @property
    def warnings(self) -> list[str]:
        return [
            f"recode.{survey.name} lists no value that the column has, so it has no effect."
            for survey in self._surveys
            # A population's entries need not occur in the rows that are audited against it.
            if survey.new_values and not (survey.is_recoded or survey.known)
        ]

    def _note(self, survey: Survey, sentence: str) -> None:
        self._notes[sentence].append(survey.name)

    def _record(self, survey: Survey, **fields: Any) -> None:
        self.notations[survey.name] = replace(self.notations[survey.name], **fields)

    def _kind(self, survey: Survey) -> str | None:
        if survey.kind:
            return None if survey.kind == "text" else survey.kind
        if _FEWEST_BANDS <= survey.amounts.count == strays(survey, "numbers").count:
            return None  # the checks of the table say how to read them as amounts
        codes = survey.of(Shape.CODE)
        if codes and not survey.of(*_FRACTIONS):
            if codes.count + survey.of(*_NUMBERS).count > survey.of(Shape.WORD).count:
                self._note(survey, "Kept {} as text, for the leading zeros (--number-columns).")
            return None
        return mostly(survey)

    def _conversion(self, survey: Survey) -> Conversion:
        kind = self._kinds[survey.name]
        if (failed := survey.of(Shape.FORMULA_ERROR)) and (
            survey.name not in self._reading.text_columns
        ):
            raise _problem(
                survey,
                failed,
                f"has a formula's error in {_shown(failed)}. "
                "Repair the formulas, or name the errors with --missing.",
            )
        if kind and (others := strays(survey, kind)):
            advice = ["Correct them", "name them with --missing"]
            if survey.amounts and not survey.named_as_numbers:
                advice = ["Read the amounts with --number-columns", "name others with --missing"]
            what = f"holds {kind}, except in {_shown(others)}. "
            raise _problem(survey, others, what + _remedy(survey, *advice))
        if kind:
            found = self._numbers(survey) if kind == "numbers" else self._dates(survey)
        else:
            found = Conversion(self._other_type(survey))
        return replace(
            found,
            missing=self._missing(survey, found.dtype),
            padded=survey.padded and not (survey.known and survey.known.padded),
            stored_numbers=bool(survey.of(Shape.STORED)),
        )

    def _other_type(self, survey: Survey) -> pl.DataType:
        present = survey.of(*_PRESENT).count
        if present and survey.kind != "text":
            for shape, dtype in ((Shape.BOOLEAN, pl.Boolean()), (Shape.TIME, pl.Time())):
                if survey.of(shape).count == present:
                    return dtype
        return pl.String()

    def _missing(self, survey: Survey, dtype: pl.DataType) -> tuple[str, ...]:
        named = self._reading.markers(survey.name)
        markers = survey.markers.difference(named)
        if not self._reading.replaces_markers:
            if survey.known and survey.known.kind == "text":
                markers &= set(survey.known.missing)
            elif dtype == pl.String:
                markers &= set(MISSING)
                if "NA" in markers and survey.letter_codes:  # Namibia, or North America
                    markers.remove("NA")
                    self._note(survey, "Kept 'NA' as a code like the others in {} (--missing).")
            if markers:
                self._note(
                    survey, f"Read {quoted(sorted(markers))} as missing in {{}} (--missing)."
                )
        return (*markers, *survey.markers.intersection(named))

    def _given(self, survey: Survey, key: str) -> str | None:
        """The option, or else the way of the population's column."""
        return getattr(self._reading, key) or getattr(survey.known, key, None)

    def _convention(self, survey: Survey, evidence: Evidence, key: str) -> str | None:
        """The given one, else what the column shows, else what the other columns agree on."""
        given, flag = self._given(survey, key), f"--{key.replace('_', '-')}"
        own = _evident([survey], evidence)
        if len(own) > 1:
            one, other = (survey.of(*shapes) for shapes in evidence.values())
            raise _problem(
                survey,
                one + other,
                f"mixes two conventions: {_shown(one)} against {_shown(other)}. "
                + _remedy(survey, "Write them one way"),
            )
        if given and own and own != [given]:
            against = survey.of(*evidence[own[0]])
            if getattr(self._reading, key):
                what = f"contradicts {flag} {given} in {_shown(against)}. "
                raise _problem(survey, against, what + _remedy(survey, "Change the option"))
            raise _problem(
                survey,
                against,
                f"has {_shown(against)} that cannot be read as the population was, with {flag} "
                f"{given}. Write them its way, or give {flag} {own[0]} against a saved population.",
            )
        kind = self._kinds[survey.name]
        alike = [other for other in self._surveys if self._kinds[other.name] == kind]
        others = {*_evident(alike, evidence), *(self._given(other, key) for other in alike)}
        ways = own or [way for way in others if way]
        return given or (ways[0] if len(ways) == 1 else None)

    def _decimal(self, survey: Survey) -> str:
        given = self._given(survey, "decimal")
        decimal = self._convention(survey, _DECIMAL_EVIDENCE, "decimal")
        unclear, known = survey.of(*_UNCLEAR), survey.known
        if decimal is None and unclear:
            decimal = _decimal_of_money(survey, self._favours_point)
        if decimal is None and unclear:
            is_doubted = known and (known.whole or known.units is None)
            if survey.of(Shape.UNCLEAR_COMMA) or not self._favours_point or is_doubted:
                raise _problem(
                    survey,
                    unclear,
                    f"has {_shown(unclear)} whose mark may be decimal or may group thousands. "
                    "Name the decimal mark with --decimal point or --decimal comma.",
                )
            decimal = "point"
        if not given and decimal == "comma" and survey.of(*_MARKED):
            self._note(survey, "Read a comma as the decimal mark in {} (--decimal).")
        elif not given and unclear and not _evident([survey], _DECIMAL_EVIDENCE):
            self._note(survey, "Read a point as the decimal mark in {} (--decimal).")
        if survey.of(*_MARKED):
            self._record(survey, decimal=decimal)
        return decimal or "point"

    def _numbers(self, survey: Survey) -> Conversion:
        decimal = self._decimal(survey)
        if survey.amounts:
            self._check_amounts(survey)
        self._check_units(survey)
        if survey.known and survey.known.kind:
            self._check_known_units(survey, survey.known)
        if units := sorted(_units(survey)):
            self._record(survey, units=(*units, BARE) if _bare(survey) else tuple(units))
        formatted = survey.formatted or (decimal == "comma" and survey.of(*_MARKED))
        unclear = Shape.UNCLEAR_POINT if decimal == "point" else Shape.UNCLEAR_COMMA
        dtype: pl.DataType
        if survey.of(*_FRACTIONS, unclear) or survey.ranges:
            dtype = pl.Float64()
            if max(survey.highest, -survey.lowest) > 1 << 53:
                self._note(
                    survey, "Rounded the long integers among the fractions of {} (--text-columns)."
                )
        elif survey.lowest >= -(1 << 63) and survey.highest < 1 << 63:
            dtype = pl.Int64()
        elif survey.lowest >= 0 and survey.highest < 1 << 64:
            dtype = pl.UInt64()
        elif survey.kind == "numbers":
            dtype = pl.Float64()
        else:
            self._note(survey, "Kept {} as text, for integers beyond 64 bits (--number-columns).")
            return Conversion(pl.String())
        if survey.dashes or survey.dashed_units:
            self._note(survey, "Read the dash of the accounting format as 0 in {} (--missing).")
        return Conversion(
            dtype,
            decimal=decimal if formatted else None,
            amounts=bool(survey.amounts),
            heights=survey.heights,
            padded_dashes=survey.dashes,
        )

    def _check_amounts(self, survey: Survey) -> None:
        units = _units(survey)
        scaled = [units.pop(unit) for unit in MULTIPLIERS if unit in units]
        unscaled = scaled and scaled[0].count < survey.of(*_NUMBERS).count - survey.ranges
        if len(units) > 1 or len(scaled) > 1 or unscaled:
            kinds = [*units.values(), *scaled]
            raise _problem(
                survey,
                survey.amounts,
                f"mixes units, as in {listed([_shown(cells) for cells in kinds], 3)}. "
                + _remedy(survey, f"Give their amounts with recode.{survey.name} in a spec"),
            )
        how = "the middle of each range" if survey.ranges else "the number among the words"
        how = "feet and inches as inches" if survey.heights else how
        self._note(survey, f"Took {how} in {{}}.")

    def _check_units(self, survey: Survey) -> None:
        if not survey.units:
            return
        bare = _bare(survey)
        if len(survey.units) > 1 or (bare and "%" in survey.units):
            kinds = [_shown(cells) for cells in survey.units.values()]
            kinds += [f"{counted(bare, 'cell')} without a unit"] if bare else []
            raise _problem(
                survey,
                sum(survey.units.values(), Occurrences()),
                f"mixes units: {listed(kinds)}. {_remedy(survey, 'Convert them to one')}",
            )
        unit = next(iter(survey.units))
        self._note(survey, f"Dropped the {unit} from the numbers in {{}} (--text-columns).")

    def _check_known_units(self, survey: Survey, known: Notation) -> None:
        own = _units(survey)
        if known.units is None:
            if own:
                cells = next(iter(own.values()))
                raise _problem(
                    survey,
                    cells,
                    f"has a unit in {_shown(cells)}, and the population was saved without a record "
                    "of its own. Run ifscale index again, or give plain numbers.",
                )
            return
        if not known.parsed and survey.named_as_numbers:  # only the user knows the stored unit
            return
        theirs = [unit for unit in known.units if unit != BARE]
        odd = [own[u] for u in own if u not in theirs and (theirs or not _is_currency(u))]
        lacks_scale = BARE not in known.units and _SCALES.intersection(theirs).difference(own)
        if lacks_scale and (own or survey.amounts or _bare(survey)):
            odd.append(survey.amounts or survey.of(*_NUMBERS))
        if odd:
            unit = f"are in {quoted(theirs)}" if theirs else "have none"
            fix = "" if known.parsed else " If the unit is the same, give --number-columns."
            raise _problem(
                survey,
                odd[0],
                f"has another unit in {_shown(odd[0])} than the population, whose numbers {unit}. "
                f"Write them as the population does.{fix}",
            )

    def _dates(self, survey: Survey) -> Conversion:
        given = self._given(survey, "date_order")
        order = self._convention(survey, _ORDER_EVIDENCE, "date_order")
        unclear = survey.of(Shape.UNCLEAR_DATE)
        if unclear and order is None:
            raise _problem(
                survey,
                unclear,
                f"has {_shown(unclear)} where the day or the month may come first. "
                "Say which with --date-order dmy or --date-order mdy.",
            )
        if unclear or _evident([survey], _ORDER_EVIDENCE):
            self._record(survey, date_order=order)
            if not given:
                first = "day" if order == "dmy" else "month"
                self._note(survey, f"Read the {first} first in {{}} (--date-order).")
        if survey.zoned and survey.unzoned:
            raise _problem(
                survey,
                survey.zoned + survey.unzoned,
                f"has a time zone in {_shown(survey.zoned)} and none in "
                f"{_shown(survey.unzoned)}. {_remedy(survey, 'Give all of them a zone')}",
            )
        earliest = survey.earliest_year
        if survey.short_years:
            earliest = int(self._given(survey, "earliest_year") or self._earliest_year(survey))
            self._record(survey, earliest_year=earliest)
        if survey.short_years and self._reading.earliest_year is None:
            years = f"{earliest} to {earliest + 99}"
            self._note(survey, f"Read the two-digit years in {{}} as {years} (--earliest-year).")
        dtype: pl.DataType = pl.Date()
        if survey.zoned or survey.timed:
            dtype = pl.Datetime("us", "UTC" if survey.zoned else None)
        return Conversion(
            dtype,
            date_order=order or "dmy",
            earliest_year=earliest,
            months=survey.months,
        )

    def _earliest_year(self, survey: Survey) -> int:
        if self._reading.is_literal:
            return EARLIEST_YEAR
        today = self._reading.present_year or dt.datetime.now(dt.UTC).year
        if _BIRTH.search(survey.name):
            return today - 99
        years = sorted((year - EARLIEST_YEAR) % 100 + EARLIEST_YEAR for year in survey.short_years)
        if years[-1] <= today + 1:  # a hire may start next year
            return EARLIEST_YEAR
        if _PAST.search(survey.name):
            return today - 98
        # Real years lie together, so the century turns in the widest gap between them.
        widest = max((later - year for year, later in pairwise(years)), default=0)
        if years[0] + 100 - years[-1] > widest:
            return EARLIEST_YEAR
        dates = survey.of(*_DATES)
        first = next((b for a, b in pairwise(years) if b - a == widest and b > today), today + 1)
        raise _problem(
            survey,
            dates,
            f"has years of two digits, such as {dates.examples[0]!r}, and {years[-1] % 100} may be "
            f"{years[-1] - 100} or {years[-1]}. Give --earliest-year {first - 100} for the first, "
            f"or --earliest-year {EARLIEST_YEAR} for the second.",
        )

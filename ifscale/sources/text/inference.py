"""From the surveys of the columns to their types, or to the reasons why they have none."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from ifscale.errors import DataError, Problems
from ifscale.phrases import counted, listed, quoted
from ifscale.sources.text.amounts import MULTIPLIERS
from ifscale.sources.text.cells import MOST_EXAMPLES, Occurrences
from ifscale.sources.text.conversion import Conversion
from ifscale.sources.text.survey import MISSING, Shape, Survey
from ifscale.spec.model import Reading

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
_AS_TEXT = "keep the column as text with --text-columns"

Evidence = dict[str, tuple[Shape, ...]]


def _shown(cells: Occurrences) -> str:
    return f"{counted(cells.count, 'cell')} ({quoted(dict.fromkeys(cells.examples[:5]))})"


def _problem(survey: Survey, cells: Occurrences, what: str) -> DataError:
    return DataError(f"The column {survey.name!r} of {listed(cells.files, 3)} {what}")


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
            if survey.new_values and not survey.is_recoded
        ]

    def _note(self, survey: Survey, sentence: str) -> None:
        self._notes[sentence].append(survey.name)

    def _kind(self, survey: Survey) -> str | None:
        if survey.name in self._reading.text_columns:
            return None
        if survey.named_as_numbers:
            return "numbers"
        if survey.named_as_dates:
            return "dates"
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
            has_amounts = bool(survey.amounts) and not survey.named_as_numbers
            raise _problem(
                survey,
                others,
                f"holds {kind}, except in {_shown(others)}. "
                f"Correct them, name them with --missing, or {_AS_TEXT}."
                + " --number-columns reads ranges, and amounts with a unit."
                * has_amounts,
            )
        if kind:
            found = self._numbers(survey) if kind == "numbers" else self._dates(survey)
        else:
            found = Conversion(self._other_type(survey))
        return replace(
            found,
            missing=self._missing(survey, found.dtype),
            padded=survey.padded,
            stored_numbers=bool(survey.of(Shape.STORED)),
        )

    def _other_type(self, survey: Survey) -> pl.DataType:
        present = survey.of(*_PRESENT).count
        if present and survey.name not in self._reading.text_columns:
            for shape, dtype in ((Shape.BOOLEAN, pl.Boolean()), (Shape.TIME, pl.Time())):
                if survey.of(shape).count == present:
                    return dtype
        return pl.String()

    def _missing(self, survey: Survey, dtype: pl.DataType) -> tuple[str, ...]:
        named = self._reading.markers(survey.name)
        markers = survey.markers.difference(named)
        if not self._reading.replaces_markers:
            if dtype == pl.String:
                markers &= set(MISSING)
                if "NA" in markers and survey.letter_codes:  # Namibia, or North America
                    markers.remove("NA")
                    self._note(survey, "Kept 'NA' as a code like the others in {} (--missing).")
            if markers:
                self._note(
                    survey, f"Read {quoted(sorted(markers))} as missing in {{}} (--missing)."
                )
        return (*markers, *survey.markers.intersection(named))

    def _convention(
        self, survey: Survey, evidence: Evidence, given: str | None, flag: str
    ) -> str | None:
        """The option if given, else what the column shows, else what the other columns agree on."""
        own = _evident([survey], evidence)
        if len(own) > 1:
            one, other = (survey.of(*shapes) for shapes in evidence.values())
            raise _problem(
                survey,
                one + other,
                f"mixes two conventions: {_shown(one)} against {_shown(other)}. "
                f"Write them one way, or {_AS_TEXT}.",
            )
        if given and own and own != [given]:
            against = survey.of(*evidence[own[0]])
            raise _problem(
                survey,
                against,
                f"contradicts {flag} {given} in {_shown(against)}. "
                f"Change the option, or {_AS_TEXT}.",
            )
        kind = self._kinds[survey.name]
        ways = own or _evident([s for s in self._surveys if self._kinds[s.name] == kind], evidence)
        return given or (ways[0] if len(ways) == 1 else None)

    def _decimal(self, survey: Survey) -> str:
        given = self._reading.decimal
        decimal = self._convention(survey, _DECIMAL_EVIDENCE, given, "--decimal")
        unclear = survey.of(*_UNCLEAR)
        if decimal is None and unclear:
            if survey.of(Shape.UNCLEAR_COMMA) or not self._favours_point:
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
        return decimal or "point"

    def _numbers(self, survey: Survey) -> Conversion:
        decimal = self._decimal(survey)
        if survey.amounts:
            self._check_amounts(survey)
        self._check_units(survey)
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
        elif survey.named_as_numbers:
            dtype = pl.Float64()
        else:
            self._note(survey, "Kept {} as text, for integers beyond 64 bits (--number-columns).")
            return Conversion(pl.String())
        return Conversion(
            dtype, decimal=decimal if formatted else None, amounts=bool(survey.amounts)
        )

    def _check_amounts(self, survey: Survey) -> None:
        units = {unit.lower(): cells for unit, cells in survey.units.items()} | survey.amount_units
        scaled = [units.pop(unit) for unit in MULTIPLIERS if unit in units]
        unscaled = scaled and scaled[0].count < survey.of(*_NUMBERS).count - survey.ranges
        if len(units) > 1 or len(scaled) > 1 or unscaled:
            kinds = [*units.values(), *scaled]
            raise _problem(
                survey,
                survey.amounts,
                f"mixes units, as in {listed([_shown(cells) for cells in kinds], 3)}. "
                f"Give their amounts with recode.{survey.name} in a spec, or {_AS_TEXT}.",
            )
        how = "the middle of each range" if survey.ranges else "the number among the words"
        self._note(survey, f"Took {how} in {{}}.")

    def _check_units(self, survey: Survey) -> None:
        if not survey.units:
            return
        marked = sum(survey.units.values(), Occurrences())
        bare = survey.of(*_NUMBERS).count - marked.count - survey.amounts.count - survey.ranges
        if survey.of(Shape.INTEGER).examples == ["0"]:  # the same in any unit
            bare -= survey.of(Shape.INTEGER).count
        if len(survey.units) > 1 or (bare and "%" in survey.units):
            kinds = [_shown(cells) for cells in survey.units.values()]
            kinds += [f"{counted(bare, 'cell')} without a unit"] if bare else []
            raise _problem(
                survey, marked, f"mixes units: {listed(kinds)}. Convert them to one, or {_AS_TEXT}."
            )
        unit = next(iter(survey.units))
        self._note(survey, f"Dropped the {unit} from the numbers in {{}} (--text-columns).")

    def _dates(self, survey: Survey) -> Conversion:
        given = self._reading.date_order
        order = self._convention(survey, _ORDER_EVIDENCE, given, "--date-order")
        unclear = survey.of(Shape.UNCLEAR_DATE)
        if unclear and order is None:
            raise _problem(
                survey,
                unclear,
                f"has {_shown(unclear)} where the day or the month may come first. "
                "Say which with --date-order dmy or --date-order mdy.",
            )
        if not given and (unclear or _evident([survey], _ORDER_EVIDENCE)):
            first = "day" if order == "dmy" else "month"
            self._note(survey, f"Read the {first} first in {{}} (--date-order).")
        if survey.zoned and survey.unzoned:
            raise _problem(
                survey,
                survey.zoned + survey.unzoned,
                f"has a time zone in {_shown(survey.zoned)} and none in "
                f"{_shown(survey.unzoned)}. Give all of them a zone, or {_AS_TEXT}.",
            )
        if survey.short_years and self._reading.earliest_year is None:
            years = f"{survey.earliest_year} to {survey.earliest_year + 99}"
            self._note(survey, f"Read the two-digit years in {{}} as {years} (--earliest-year).")
        dtype: pl.DataType = pl.Date()
        if survey.zoned or survey.timed:
            dtype = pl.Datetime("us", "UTC" if survey.zoned else None)
        return Conversion(
            dtype,
            date_order=order or "dmy",
            earliest_year=survey.earliest_year,
            months=survey.months,
        )

"""A decision and its groups in the table's own words, and its gaps in their own unit."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ifscale.catalogue import DECISION_TYPES
from ifscale.phrases import counted, decimals, value_text
from ifscale.summary.types import Summary, decision_labels

# Only what is done to a person: nobody "was defaulted" or "was churned".
_PARTICIPLES = {
    spelling: forms[0]
    for forms in map(
        str.split,
        (
            *("approved approve approval", "denied deny denial", "rejected reject rejection"),
            *("accepted accept", "declined decline", "refused refuse", "admitted admit"),
            *("hired hire", "promoted promote promotion", "called call", "interviewed interview"),
            *("shortlisted shortlist", "selected", "invited", "dismissed", "referred", "flagged"),
            *("released", "detained", "arrested", "searched", "funded", "granted"),
        ),
    )
    for spelling in forms
}
_PREFIX = re.compile(r"^(is|was|loan|claim|application)[ _]")
_PEOPLE = ("person", "people")
_YES = {"true", "yes", "y", "t", "1", "1.0"}
_SEXES = {"women": {"female", "f", "woman", "women"}, "men": {"male", "m", "man", "men"}}


def _way(gap: float, less: str = "less") -> str:
    return less if gap < 0 else "more"


def _by_sex(column: str, value: str | None) -> str | None:
    is_sex = column.casefold() in ("sex", "gender")
    names = (name for name, values in _SEXES.items() if str(value).casefold() in values)
    return next(names, None) if is_sex else None


def members(column: str, value: str | None, *, exactly: bool = False) -> str:
    """A group. With `exactly`, the column and the value are given even where a word will do."""
    if word := _by_sex(column, value):
        return f"{word} ({column} = {value})" if exactly else word
    if value is None:
        return f"people with no {column} recorded"
    columns, values = column.split("+"), value.split("+")
    pairs = zip(columns, values, strict=True) if len(columns) == len(values) else [(column, value)]
    return f"people with {' and '.join(map(' = '.join, pairs))}"


def unit_name(column: str, value: str | None) -> str:
    if value and value.casefold().startswith(f"{column.casefold()} "):
        return value
    return f"{column} {value_text(value)}"


@dataclass(frozen=True)
class Terms:
    """Of an outcome that a person gets or does not: the positive decision, or one class."""

    outcome: str
    participle: str | None = None

    unit = "points"
    scale = 100

    @staticmethod
    def of(summary: Summary, record: Mapping[str, Any]) -> "Terms":
        column = record["decision_column"]
        keys = summary["spec"]["decisions"][column]
        if DECISION_TYPES[keys.get("decision_type", "binary")].is_numeric:
            return AmountTerms(column)
        label = record.get("decision_class") or decision_labels(summary, column)["positive"]
        if keys["threshold"] is not None:
            return Terms(f"'{column} {label}'")
        word = (label or "").casefold()
        word = _PREFIX.sub("", column.casefold()) if word in _YES else word
        outcome = f"{column} = {label or 'positive'}"
        # A figure follows it, which must not run into one of its own.
        return Terms(f"'{outcome}'" if outcome[-1].isdigit() else outcome, _PARTICIPLES.get(word))

    @property
    def got(self) -> str:
        """To follow people."""
        return f"were {self.participle}" if self.participle else f"got {self.outcome}"

    @property
    def may_have_got(self) -> str:
        return f"may have {self.got.replace('were', 'been', 1) if self.participle else self.got}"

    def too_often(self, *, is_more: bool) -> str:
        """What those behind a finding got. To follow "who"."""
        if is_more:
            return self.got
        return f"were not {self.participle}" if self.participle else f"did not get {self.outcome}"

    def title(self, figures: str, classes_of: str = "") -> str:
        what = f"got each {classes_of}" if classes_of else self.got
        return f"{figures} in how often people {what}, in percentage points"

    def digits(self, ends: Sequence[float]) -> int:
        """Enough to show a figure within these ends, and how far apart they are."""
        size, half = (self.scale * part for part in (max(map(abs, ends)), (ends[1] - ends[0]) / 2))
        return max(self._least_digits(size), min(decimals(half or size, 1), decimals(size, 4)))

    def _least_digits(self, size: float) -> int:
        return max(1, decimals(size, 2))

    def figure(self, value: float, ends: Sequence[float] | None = None, sign: str = "") -> str:
        """A gap, without its unit. A small one gets up to two more digits, so as not to be 0."""
        digits = self.digits(ends or (value, value))
        digits = min(max(digits, decimals(self.scale * value, 1)), digits + 2)
        return f"{self.scale * value:{sign}z,.{digits}f}"

    def size(self, value: float, ends: Sequence[float] | None = None) -> str:
        return f"{self.figure(abs(value), ends)} points"

    def at_most(self, value: float) -> str:
        """Rounded up, so that it stays a bound."""
        step = 10 ** self.digits((value, value)) * self.scale
        return self.size(math.ceil(value * step) / step)

    def level(self, mean: float) -> str:
        return f"{self.figure(mean)}%"

    def by(self, gap: float, ends: Sequence[float] | None = None) -> str:
        return f"{self.size(gap, ends)} {_way(gap)}"

    def compared(self, how: str) -> str:
        """`how` ends in "more" or "less"."""
        return f"{how} often"

    def beyond(self, gap: float, ends: Sequence[float], ratio: float | None) -> str:
        return self.compared(self.by(gap, ends))

    def between(self, ends: Sequence[float]) -> str:
        low, high = (self.by(end, ends) for end in ends)
        return self.compared(f"anywhere from {low} to {high}")

    def about_equal(self) -> str:
        return "about as often as"

    def total(self, gap: float, affected: float, rows: int) -> str:
        count = counted(max(1, round(affected)), *(f"{_way(gap, 'fewer')} {n}" for n in _PEOPLE))
        what = self.participle or f"given {self.outcome}"
        return f"That is about {count} {what}, among these {rows:,}."

    def gave(self, mean: float, rows: int) -> str:
        """To follow a unit."""
        verb = self.participle or f"gave {self.outcome} in"
        return f"{verb} {self.level(mean)} of {rows:,} cases"

    def would_give(self, mean: float) -> str:
        verb = self.participle or "done so in"
        return f"would have {verb} {self.level(mean)} of the same cases"

    def raw(self, own: float, theirs: float, reference: str) -> str:
        return f"{self.level(own)} of them {self.got}, against {self.level(theirs)} of {reference}"


class AmountTerms(Terms):
    scale = 1

    @property
    def unit(self) -> str:  # type: ignore[override]
        return self.outcome

    @property
    def got(self) -> str:
        return "got"

    def too_often(self, *, is_more: bool) -> str:
        return f"got {'more' if is_more else 'less'} than their fair {self.outcome}"

    def title(self, figures: str, classes_of: str = "") -> str:
        return f"{figures} in {self.outcome}"

    def _least_digits(self, size: float) -> int:
        return decimals(size, 3)

    def size(self, value: float, ends: Sequence[float] | None = None) -> str:
        return self.figure(abs(value), ends)

    def level(self, mean: float) -> str:
        return self.figure(mean)

    def compared(self, how: str) -> str:
        return f"{how} {self.outcome}"

    def beyond(self, gap: float, ends: Sequence[float], ratio: float | None) -> str:
        if ratio is None or ratio <= 0 or (ratio < 1) != (gap < 0):
            return super().beyond(gap, ends, ratio)
        share = Terms(self.outcome).level(abs(ratio - 1))
        return self.compared(f"{share} {_way(gap)}")

    def about_equal(self) -> str:
        return f"about the same {self.outcome} as"

    def total(self, gap: float, affected: float, rows: int) -> str:
        whole = self.compared(self.by(math.copysign(float(f"{affected:.3g}"), gap)))
        return f"Over these {rows:,} people, that adds up to about {whole}."

    def gave(self, mean: float, rows: int) -> str:
        return f"gave a mean {self.outcome} of {self.level(mean)} in {rows:,} cases"

    def would_give(self, mean: float) -> str:
        return f"would have given the same cases {self.level(mean)}"

    def raw(self, own: float, theirs: float, reference: str) -> str:
        means = f"{self.level(own)}, against {self.level(theirs)}"
        return f"their mean {self.outcome} was {means} for {reference}"

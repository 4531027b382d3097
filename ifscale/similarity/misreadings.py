"""Notices a column whose values mean something other than their type says, and what mends it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from ifscale.errors import DataError
from ifscale.phrases import counted, listed, quoted
from ifscale.sources.text.amounts import BOUND_WORDS
from ifscale.sources.text.inference import Inference, mostly, strays
from ifscale.sources.text.survey import MISSING, Shape, Survey, survey_of
from ifscale.spec.model import Reading, Spec
from ifscale.spec.values import spelled
from ifscale.table.columns import Column, is_quantity

FEWEST_ROWS = 30  # in a smaller table, any pattern may be chance
_MOST_MARKERS = 5
_MOST_CODES = 12  # more distinct numbers than this are amounts, unless the name says otherwise
_FEWEST_REPEATS = 3

_MAY_BE_A_QUANTITY = (
    rf"(?i)^(?:\W*|(?:{BOUND_WORDS})\W*|[a-z]{{3,9}}\W+|[a-z]{{3}}(?:19|20)[0-9])[0-9]"
)
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|no|nr|num|number|uuid|index|ref))$|[a-z]I[Dd]$")
_PLACEHOLDER = re.compile(r"-?(9+[5-9]0?|7{3,}|8{3,}|1{4,})")
_CODE_WORDS = "(re)?code|cd|id|type|kind|category|purpose|status|reason|method|fips"
# An amount may be given for one of these, as in median_income_tract.
_SCOPE_WORDS = (
    "channel|product|zip|zipcode|postcode|region|state|county|tract|branch|occupation|industry"
    "|sector|race|ethnicity|sex|gender"
)
_AMOUNT_WORDS = (
    "median|mean|avg|average|total|sum|pct|percent|share|rate|ratio|income|salary|wage|tax|price"
    "|cost|amount|value|balance|population|pop|distance|score|to"
)
NO_VALUE = re.compile(
    r"(?i)\W*$|n\W?[adk]\W?$|not\b|no (data|answer|info|record|response|value)"
    r"|unk|missing|exempt|refused|declined|withheld|undisclosed|unavailable|unspecified|blank"
)


@dataclass(frozen=True)
class Misreading:
    """`cause` and `advice` make a warning. The other fields are the settings that mend it."""

    cause: str  # follows the column's name
    advice: str
    listed_in: str | None = None  # the key, such as number_columns, that should name the column
    missing: tuple[Any, ...] = ()
    usual: tuple[str, ...] = ()  # markers too, unless a list for all columns replaces them
    recode: Mapping[str, str] = field(default_factory=dict)


def is_named_as_code(name: str) -> bool:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)
    is_count = words[:1] and words[0].lower() in ("n", "num", "number", "count", "years", "months")
    is_amount = is_count or {"in", "at", "per", "by", "of"} & set(map(str.lower, words))
    is_measured = any(re.fullmatch(_AMOUNT_WORDS, word, re.IGNORECASE) for word in words)
    endings = _CODE_WORDS if is_measured else f"{_CODE_WORDS}|{_SCOPE_WORDS}"
    return bool(words and not is_amount and re.fullmatch(endings, words[-1], re.IGNORECASE))


def _flags(markers: tuple[Any, ...]) -> str:
    words = (
        marker if re.fullmatch(r"[\w.-]+", marker) else repr(marker)
        for marker in map(spelled, markers)
    )
    return " ".join(f"--missing {word}" for word in words)


def text_quantities(name: str, cells: pl.Series, counts: pl.Series) -> Iterator[Misreading]:
    """Given a column's distinct texts: whether they are mostly numbers, amounts or dates."""
    likely = cells.str.strip_chars().str.contains(_MAY_BE_A_QUANTITY)
    if likely.sum() < 2 or (~likely).sum() > _MOST_MARKERS + len(MISSING) // 2:
        return
    if cells.filter(likely).str.contains(r"^[(\[].*, ").all():  # categories made by pandas.cut
        return
    readings = {
        "dates": Reading(date_columns=(name,)),
        "numbers": Reading(number_columns=(name,)),
    }
    for kind, reading in readings.items():
        survey = survey_of(name, cells, counts, reading)
        others = strays(survey, kind)
        if mostly(survey) != kind or len(others.examples) > _MOST_MARKERS:
            continue
        if kind == "numbers" and not survey.amounts and _are_codes(name, cells):
            return
        if len(survey.amount_units) > 2:  # names that start with a number
            return
        markers = tuple(sorted(others.examples))
        what = "bands" if survey.ranges else "amounts with words" if survey.amounts else kind
        example = f" such as {survey.amounts.examples[0]!r}" if survey.amounts else ""
        beside = f", beside {quoted(markers)}" if markers else ""
        cause = f"holds {what}{example} as text{beside}, so they are compared as categories"
        key = f"{kind.removesuffix('s')}_columns"
        options = f"--{key.replace('_', '-')} {name}"
        if _have_values(markers, survey, int(likely.sum())):  # but which?
            yield Misreading(cause, f"Give {options}, and recode.{name} in a spec for the others.")
            return
        if markers:  # the option replaces the usual markers, so it must list them too
            options += " " + _flags((*sorted(survey.markers), *markers))
        mended = Reading(**{key: (name,)}, missing={name: markers})  # type: ignore[arg-type]
        try:
            Inference([survey_of(name, cells, counts, mended)], mended, favours_point=True)
        except DataError:
            yield Misreading(cause, f"Give {options}, which will ask how they are written.")
        else:
            yield Misreading(cause, f"Give {options}.", key, markers, tuple(sorted(survey.markers)))
        return


def _have_values(words: tuple[str, ...], survey: Survey, amounts: int) -> bool:
    """On a short scale, a word is one more step: `Studio` beside `1 bed`, `none` beside `3+`."""
    if any(re.search("[0-9]", word) for word in words):
        return True
    is_scale = bool(survey.amounts) and amounts <= _MOST_CODES
    has_zero = "none" in map(str.lower, survey.markers)
    return is_scale and (has_zero or not all(map(NO_VALUE.match, words)))


def _are_codes(name: str, cells: pl.Series) -> bool:
    """Whether digits were stored as text for a reason."""
    plain = survey_of(name, cells, pl.ones(len(cells), eager=True), Reading())
    if plain.of(Shape.CODE, Shape.LONG_INTEGER) or is_named_as_code(name) or ID_NAME.search(name):
        return True
    digits = cells.str.contains("[0-9]")
    is_small = cells.filter(digits).str.contains(r"^\s*[0-9]{1,2}\s*$").all()
    return bool(is_small and digits.sum() <= _MOST_CODES)


def markers_in(column: Column) -> list[str]:
    """The labels that usually mean "no value"."""
    if column.labels is None:
        return []
    found = column.labels.filter(column.labels.is_in(["", *MISSING])).sort().to_list()
    if "NA" in found and (column.labels.str.contains("^[A-Z]{2}$")).sum() > 1:
        found.remove("NA")  # Namibia, or North America
    return found


def markers_as_categories(column: Column, reading: Reading) -> Iterator[Misreading]:
    markers = tuple(markers_in(column))
    given = reading.markers(column.name) if reading.replaces_markers else ()
    if "" in given or not markers:
        return
    # One marker alone is compared just as a missing value is.
    if given or len(markers) + bool(column.missing) > 1:
        why = ", since --missing replaces the usual markers" if given else ""
        what = "a category" if len(markers) == 1 else "categories"
        yield Misreading(
            f"has {quoted(markers)} as {what}, not as missing{why}",
            f"For no value, add {_flags(markers)}.",
            missing=markers,
        )


def spellings(column: Column) -> Iterator[Misreading]:
    if column.labels is None:
        return
    labels = column.labels.drop_nulls()
    folded = labels.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", "")
    alike = pl.DataFrame({"folded": folded, "label": labels}).filter(folded.is_duplicated())
    if alike.is_empty():
        return
    # The values of a nearly unique column may name people, and this goes in the summary.
    is_personal = len(labels) > max(FEWEST_ROWS, column.rows / 10)
    examples = "" if is_personal else f": {quoted(alike.sort(pl.all())['label'], 6)}"
    plain = pl.col("label").str.normalize("NFC").str.strip_chars()
    merged = alike.select(pl.col("label").str.strip_chars(), new=plain.first().over("folded"))
    yield Misreading(
        f"has {counted(len(alike), 'value')} that differ only in case or spacing, or in Unicode "
        f"form, and count as different{examples}",
        f"Merge them with recode.{column.name} in a spec.",
        recode={} if is_personal else dict(merged.sort("label").iter_rows()),
    )


def is_amount(column: Column, spec: Spec) -> bool:
    return is_quantity(column.dtype) and any(
        own.distance != "hamming"
        and column.name not in {*own.bins, *own.ordered, *own.categorical}
        and not isinstance(own.scale.get(column.name), Mapping)
        for own in spec.similarities
        if column.name in own.features
    )


def are_categories(name: str, sample: pl.Series) -> bool:
    """Whether numbers are codes, by the column's name or by the gaps between them."""
    values, counts = np.unique(sample.drop_nulls().cast(pl.Float64).to_numpy(), return_counts=True)
    is_whole = len(values) >= 3 and np.isfinite(values).all() and np.all(values % 1 == 0)
    return bool(is_whole and (is_named_as_code(name) or _is_in_runs(values, counts)))


def odd_numbers(name: str, sample: pl.Series) -> Iterator[Misreading]:
    """Given a sample of a column of numbers: whether all or some of them are no amounts."""
    values, counts = np.unique(sample.drop_nulls().cast(pl.Float64).to_numpy(), return_counts=True)
    if len(values) < 3:
        return
    if are_categories(name, sample):
        yield Misreading(
            "has whole numbers that look like codes, but they are compared as amounts",
            f"If they are codes, give --categorical {name}.",
            "categorical",
        )
    elif found := tuple(int(sentinel) for sentinel in _sentinels(values, counts)):
        yield Misreading(
            f"has {listed(list(map(str, found)))} again and again, apart from its other amounts, "
            'as a code for "no value" or a cap would be',
            f"If so, give {_flags(found)}, or missing.{name} in a spec.",
            missing=found,
        )


def _is_in_runs(values: Any, counts: Any) -> bool:
    """Such as 1, 2, 4, 5, 31, 32: a few common values, in runs that lie far apart."""
    steps = np.diff(values)
    if not (4 <= len(values) <= _MOST_CODES and values[0] >= 0 and np.mean(steps == 1) >= 0.5):
        return False
    beyond = steps.argmax() + 1
    is_common = counts[beyond:].sum() >= 0.05 * counts.sum()
    is_placeholder = all(_PLACEHOLDER.fullmatch(f"{value:.0f}") for value in values[beyond:])
    return bool(
        steps.max() >= 5
        and 1 in steps[beyond:]  # one far value, as in 0, 1, 2, 30, is just a large amount
        and is_common
        and counts[beyond:].min() >= _FEWEST_REPEATS
        and not is_placeholder
    )


def _sentinels(values: Any, counts: Any) -> list[float]:
    def is_placeholder(value: float) -> bool:
        return value % 1 == 0 and bool(_PLACEHOLDER.fullmatch(f"{value:.0f}"))

    # Such as 999 or -9999, well beyond all the others.
    ends = {*values[:_MOST_MARKERS], *values[-_MOST_MARKERS:]}
    is_odd = np.isin(values, list(filter(is_placeholder, ends)))
    if is_odd.all():
        return []
    others = values[~is_odd]
    # A short list of amounts has wide steps of its own, as in 24, 48, 96.
    is_far = np.abs(values) > (1.5 if len(others) > _MOST_CODES else 5) * np.abs(others).max()
    is_odd &= is_far | ((values < 0) & (others.min() >= 0))
    # Such as -7 and -8, or just -1, in a column that is otherwise never negative.
    is_negative = (values < 0) & ~is_odd
    negative, rest = values[is_negative], values[(values >= 0) & ~is_odd]
    if 0 < len(negative) <= _MOST_MARKERS < len(rest) and np.isin(negative, range(-9, 0)).all():
        step = np.median(np.diff(rest[:10]))
        is_apart = rest[0] - negative[-1] > 3 * step or step >= 10
        is_lone = negative[0] == -1 and len(rest) > _MOST_CODES
        if (is_apart or is_lone) and counts[is_negative].sum() >= 2 * _FEWEST_REPEATS:
            is_odd |= is_negative
    is_enough = counts[is_odd].sum() >= _FEWEST_REPEATS and np.count_nonzero(~is_odd) > 2
    return list(values[is_odd]) if is_enough else []


def find_misreadings(
    column: Column,
    sample: pl.Series,
    reading: Reading,
    *,
    as_amount: bool,
    as_stated: bool,
    whole: bool = False,
) -> list[Misreading]:
    """`as_stated` if a setting says that the column's values are categories.

    With `whole`, text that the sample shows to be misread is judged again on all its values.
    """
    if reading.is_real(column.name):
        return []
    found: list[Misreading] = []
    if len(sample) >= FEWEST_ROWS and column.labels is not None and not as_stated:
        codes, counts = sample.drop_nulls().alias("code").value_counts().sort("code")
        found += text_quantities(column.name, column.logical(codes), counts)
        if found and whole:
            cells = column.levels.values.drop_nulls()
            found = list(
                text_quantities(column.name, cells, pl.Series(column.levels.counts[: len(cells)]))
            )
    elif len(sample) >= FEWEST_ROWS and as_amount and column.dtype.is_numeric():
        found += odd_numbers(column.name, column.logical(sample))
    return found or [*spellings(column), *markers_as_categories(column, reading)]

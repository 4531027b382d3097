"""Every key of a spec, declared once: its type for editors, and the check of its value."""

import codecs
import datetime as dt
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, TypeAlias, TypedDict, TypeVar, get_args

from ifscale.errors import SpecError
from ifscale.redaction import is_secret_name, remember
from ifscale.spec import limits, scales
from ifscale.spec.gates import GATE_KEYS
from ifscale.spec.values import (
    Check,
    Scalar,
    by_name,
    choice,
    exact_number,
    number,
    path,
    scalar,
    several,
    spelled,
    switch,
    table,
    text,
    whole,
    with_unit,
    wrong,
)

FORMAT = 1

T = TypeVar("T")
Several: TypeAlias = T | Iterable[T] | None
ByName = Mapping[str, T] | None
PathName = str | os.PathLike[str]

# A key is `Annotated[type, check]`, or the `Literal` of its choices. None leaves any key unset.
Switch = Annotated[bool | None, switch]
Text = Annotated[str | None, text]
Location = Annotated[PathName | None, path]
Columns = Annotated[Several[str], several(text)]
Values = Annotated[Several[Scalar], several(scalar)]
ValuesByColumn = Annotated[ByName[Iterable[Scalar]], by_name(several(scalar, least=1))]

DISTANCES = ("gower", "hamming", "euclidean")

_distance = choice(*DISTANCES)
_range = several(scalar, least=2, most=2, repeats=True)
_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}
_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}


def choices_of(hint: Any) -> tuple[str, ...]:
    """The choices in `Literal[...] | None`, and none for any other key."""
    return () if hasattr(hint, "__metadata__") else get_args(get_args(hint)[0])


def checks_of(settings: type) -> dict[str, Check[Any]]:
    return {
        key: choice(*choices) if (choices := choices_of(hint)) else hint.__metadata__[0]
        for key, hint in settings.__annotations__.items()
    }


def _weight(key: str, value: object) -> float:
    weight = number(0, limits.GREATEST_WEIGHT)(key, value)
    if 0 < weight < limits.LEAST_WEIGHT:
        raise wrong(key, value, f"0, or at least {limits.LEAST_WEIGHT:g}")
    return weight


def _lead_below(key: str, value: object) -> float:
    if not 0 < (below := number()(key, value)) <= 0.5:
        raise wrong(key, value, "above 0 and at most 0.5")
    return below


def _day(key: str, value: object) -> str:
    with suppress(ValueError):
        if re.fullmatch(r"\d{4}-\d\d-\d\d", str(value).strip()):
            return dt.date.fromisoformat(str(value).strip()).isoformat()
    raise wrong(key, value, "a date such as 2025-06-30")


def _format(key: str, value: object) -> int:
    if value != FORMAT:
        raise SpecError(
            f"This ifscale reads specs of format {FORMAT}, not {value!r}. Upgrade ifscale."
        )
    return FORMAT


def _encoding(key: str, value: object) -> str:
    name = text(key, value)
    try:
        "a".encode(name)  # unlike a lookup, this refuses codecs that are not for text
    except (LookupError, ValueError):
        raise wrong(key, value, "an encoding such as utf-8, utf-16 or cp1252") from None
    return codecs.lookup(name).name


def _delimiter(key: str, value: object) -> str:
    mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(text(key, value), str(value))
    if len(mark) != 1 or not mark.isascii() or mark.isalnum() or mark in '"\r\n':
        raise wrong(key, value, "one ASCII punctuation mark, or the word tab or space")
    return mark


def _cell(key: str, value: object) -> str:
    return spelled(scalar(key, value))


def _missing(key: str, value: object) -> tuple[str, ...] | dict[str, tuple[str, ...]]:
    markers = several(_cell, repeats=True)
    return by_name(markers)(key, value) if isinstance(value, Mapping) else markers(key, value)


def _new_values(key: str, value: object) -> dict[str, Scalar]:
    if not isinstance(value, Mapping) or not value:
        raise wrong(key, value, 'a table of new values, as in {"old" = "new"}')
    return {_cell(key, old): "" if new is None else scalar(key, new) for old, new in value.items()}


def _filled(key: str, value: object) -> str:
    if not text(key, value).strip():
        raise wrong(key, value, "text that is not empty")
    return str(value)


def _parameters(key: str, value: object) -> dict[str, Scalar]:
    values = by_name(scalar)(key, value)
    remember(*(str(one) for name, one in values.items() if is_secret_name(name)))
    return values


def _similarities(key: str, value: object) -> dict[str, dict[str, Any]]:
    if not isinstance(value, Mapping):
        return {name: {"distance": name} for name in several(_distance, least=1)(key, value)}
    several(text, least=1, most=limits.SIMILARITIES)(key, list(value))
    named = by_name(table({"distance": _distance, **SIMILARITY_KEYS}))(key, value)
    # [similarity.hamming] means what it says, with no need to say it twice.
    return {
        name: {"distance": name if name in DISTANCES else "gower", **own}
        for name, own in named.items()
    }


class ReadingSettings(TypedDict, total=False):
    input_format: Literal["parquet", "arrow", "csv", "jsonl", "xlsx"] | None
    encoding: Annotated[str | None, _encoding]
    delimiter: Annotated[str | None, _delimiter]
    sheet: Text
    header_row: Annotated[int | None, whole(0, limits.EXTRA_ROWS)]
    footer_rows: Annotated[int | None, whole(0, limits.EXTRA_ROWS)]
    missing: Annotated[Several[Scalar] | ByName[Several[Scalar]], _missing]
    decimal: Literal["point", "comma"] | None
    date_order: Literal["dmy", "mdy"] | None
    earliest_year: Annotated[int | None, whole(1000, 9900)]
    text_columns: Columns
    number_columns: Columns
    date_columns: Columns
    recode: Annotated[ByName[Mapping[Any, Scalar | None]], by_name(_new_values)]


class OriginSettings(TypedDict, total=False):
    table: Annotated[str | None, _filled]
    query: Annotated[str | None, _filled]
    where: Annotated[str | None, _filled]
    param: Annotated[ByName[Scalar], _parameters]


class OutcomeSettings(TypedDict, total=False):
    decision_type: Literal["binary", "classes", "amount"] | None
    within: Annotated[float | str | None, scales.within]


class DecisionSettings(OutcomeSettings, total=False):
    positive: Values
    negative: Values
    threshold: Annotated[float | None, exact_number]
    favourable: Literal["positive", "negative", "high", "low"] | None


OWN_DECISION_KEYS = checks_of(DecisionSettings) | {"lead_below": _lead_below}


class SimilaritySettings(TypedDict, total=False):
    features: Annotated[Several[str], several(text, least=1, most=limits.FEATURES)]
    categorical: Columns
    bins: ValuesByColumn
    weights: Annotated[ByName[float], by_name(_weight)]
    ranges: Annotated[ByName[Iterable[Scalar]], by_name(_range)]
    ordered: ValuesByColumn
    scale: Annotated[ByName[str | Iterable[Any] | Mapping[Any, float]], by_name(scales.scale)]
    tolerance: Annotated[ByName[float | str | dt.timedelta], by_name(scales.tolerance)]
    vectors: Annotated[
        ByName[Literal["cosine", "euclidean"]], by_name(choice("cosine", "euclidean"))
    ]
    max_distance: Annotated[float | None, number(0)]


class ModeSettings(TypedDict, total=False):
    mode: Literal["exact", "approx", "sample", "auto"] | None
    seed: Annotated[int | None, whole(0, 2**63 - 1)]
    sample_size: Annotated[int | None, whole(1, limits.ROWS)]
    target_recall: Annotated[float | None, number(0, 1)]
    confirm_flags: Switch
    time_budget: Annotated[float | str | None, with_unit(_SECONDS, "90, 10m or 2h")]


class NeighbourSettings(ReadingSettings, SimilaritySettings, OutcomeSettings, total=False):
    """The keywords of `Neighbours` and `scorer`: those that need no decision column."""

    similarity: Annotated[Several[str] | ByName[Mapping[str, Any]], _similarities]
    exclude: Columns
    match: Columns
    person: Text
    k: Annotated[Several[int], several(whole(1, limits.K), least=1, most=limits.K_VALUES)]
    delta: Annotated[float | None, number(0, 1)]
    penalty: Annotated[float | None, number(-1, 0)]
    ties: Literal["share", "first"] | None
    threads: Annotated[int | None, whole(1, limits.THREADS)]


class AgainstSettings(TypedDict, total=False):
    against: Annotated[object, several(path)]  # in Python, also a frame or a Population
    against_where: Annotated[str | None, _filled]
    against_table: Annotated[str | None, _filled]


class AuditSettings(
    NeighbourSettings, OriginSettings, AgainstSettings, DecisionSettings, ModeSettings, total=False
):
    """The keywords of `audit` and `compare`: every key of a spec."""

    format: Annotated[int | None, _format]
    input: Annotated[Several[PathName], several(path)]
    decision: Annotated[Several[str], several(text, least=1, most=limits.DECISIONS)]
    decisions: Annotated[ByName[Mapping[str, Any]], by_name(table(OWN_DECISION_KEYS))]
    drop_undecided: Switch
    id: Columns
    groups: Annotated[Several[str | Iterable[str]], several(several(text, least=1))]
    bands: ValuesByColumn
    group_shares: Annotated[
        ByName[Iterable[str]], by_name(several(text, least=2, most=limits.SHARES))
    ]
    row_weight: Text
    min_group_size: Annotated[int | None, whole(1, limits.ROWS)]
    reference: Annotated[Several[str], several(text)]

    as_of: Annotated[dt.date | str | None, _day]
    allow_empty: Switch
    neighbours: Switch
    drivers: Switch
    leads: Switch
    lead_below: Annotated[float | None, _lead_below]
    carry: Columns
    better: Annotated[ByName[Literal["high", "low"]], by_name(choice("high", "low"))]
    out: Location
    rows: Literal["all", "flagged", "none"] | None
    report: Switch
    no_cases: Switch
    keep_input: Switch
    sink: Text
    run_id: Annotated[Scalar | None, lambda key, value: str(scalar(key, value))]
    gate: Annotated[Several[Mapping[str, Any]], GATE_KEYS["gate"]]
    fail_if: Annotated[Several[str], GATE_KEYS["fail_if"]]
    warn_if: Annotated[Several[str], GATE_KEYS["warn_if"]]
    baseline: Annotated[PathName | None, GATE_KEYS["baseline"]]
    junit: Annotated[PathName | None, GATE_KEYS["junit"]]
    memory_limit: Annotated[float | str | None, with_unit(_BYTES, "4GB or 512MiB")]
    work_dir: Location
    engine: Literal["local", "spark"] | None
    spark_master: Text
    shard_rows: Annotated[int | None, whole(1, limits.ROWS)]


KEYS = checks_of(AuditSettings)
NEIGHBOUR_KEYS = checks_of(NeighbourSettings)
READING_KEYS = checks_of(ReadingSettings)
ORIGIN_KEYS = checks_of(OriginSettings)
OUTCOME_KEYS = checks_of(OutcomeSettings)
DECISION_KEYS = checks_of(DecisionSettings)
SIMILARITY_KEYS = checks_of(SimilaritySettings)
AGAINST_KEYS = checks_of(AgainstSettings)
MODE_KEYS = checks_of(ModeSettings)

"""Names the settings in which an audit differs from its baseline."""

import json
from collections.abc import Iterator, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any

Keys = Mapping[str, Any]  # a resolved spec, as the summary holds it

# A key that is not listed must be equal, so a setting added later is safe by default.
_MAY_DIFFER = {
    *("input", "where", "query", "table", "param"),  # which rows
    *("input_format", "encoding", "delimiter", "sheet", "header_row", "footer_rows"),
    *("decimal", "date_order"),  # how a file spells them
    *("format", "id", "groups", "min_group_size", "rows", "report", "no_cases", "keep_input"),
    *("exclude", "decisions", "similarity"),  # compared piece by piece
}
_OF_ESTIMATES = {"sample_size", "target_recall", "confirm_flags", "time_budget"}
_UNORDERED = {"decision", "positive", "negative", "features", "categorical", "match"}
_UNORDERED |= {"missing", "text_columns"}


def differences(now: Keys, then: Keys) -> Iterator[str]:
    ignored = set(_MAY_DIFFER)
    both_compare = now.get("reference") and then.get("reference")
    if not both_compare:
        ignored.add("reference")
    if "exact" in (now["mode"], then["mode"]):
        ignored |= _OF_ESTIMATES if both_compare else {*_OF_ESTIMATES, "seed"}
    yield from _unequal("", now, then, ignored)
    for name, ours, theirs in _shared(now["decisions"], then["decisions"]):
        yield from _unequal(f"decisions.{name}.", ours, theirs, {"favourable"})
    if now["similarity"].keys() != then["similarity"].keys():
        yield _sentence("similarity", list(now["similarity"]), list(then["similarity"]))
    for name, ours, theirs in _shared(now["similarity"], then["similarity"]):
        yield from _similarity_differences(f"similarity.{name}.", ours, theirs)


def _similarity_differences(prefix: str, now: Keys, then: Keys) -> Iterator[str]:
    by_column = {"bins": None, "ordered": None, "weights": 1.0, "ranges": None}
    if found := list(_unequal(prefix, now, then, set(by_column))):
        yield from found
        return  # the columns' own settings would only echo it
    for column in now["features"]:
        for key, default in by_column.items():
            ours, theirs = now[key].get(column, default), then[key].get(column, default)
            # A column with no values at all has no range, whatever it was given.
            if _meaning(ours) != _meaning(theirs) and (ours or key != "ranges"):
                yield _sentence(f"{prefix}{key}.{column}", ours, theirs)
                break


def _shared(now: Keys, then: Keys) -> Iterator[tuple[str, Keys, Keys]]:
    return ((name, now[name], then[name]) for name in now if name in then)


def _unequal(prefix: str, now: Keys, then: Keys, ignored: set[str]) -> Iterator[str]:
    for key in sorted({*now, *then} - ignored):
        ours, theirs = now.get(key), then.get(key)
        if key in _UNORDERED and ours is not None and theirs is not None:
            is_same = set(_meaning(ours)) == set(_meaning(theirs))
        else:
            is_same = _meaning(ours) == _meaning(theirs)
        if not is_same:
            yield _sentence(prefix + key, ours, theirs)


def _meaning(value: Any) -> Any:
    """Makes a flag's "1" equal to a spec's 1, and to 1.0."""
    if isinstance(value, list):
        return [_meaning(one) for one in value]
    if isinstance(value, bool):
        return str(value).lower()
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        return value
    return number if number.is_finite() else value


def _sentence(key: str, ours: object, theirs: object) -> str:
    here, there = (
        "not set" if one in (None, []) else json.dumps(one, ensure_ascii=False)
        for one in (ours, theirs)
    )
    return f"{key} is {here} here, but {there} in the baseline"

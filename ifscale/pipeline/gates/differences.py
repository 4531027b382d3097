"""Names the settings in which an audit differs from its baseline."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from ifscale.results.history import is_same_setting
from ifscale.wording import quoted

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
            if not is_same_setting(key, ours, theirs) and (ours or key != "ranges"):
                yield _sentence(f"{prefix}{key}.{column}", ours, theirs)
                break


def _shared(now: Keys, then: Keys) -> Iterator[tuple[str, Keys, Keys]]:
    return ((name, now[name], then[name]) for name in now if name in then)


def _unequal(prefix: str, now: Keys, then: Keys, ignored: set[str]) -> Iterator[str]:
    for key in sorted({*now, *then} - ignored):
        ours, theirs = now.get(key), then.get(key)
        if is_same_setting(key, ours, theirs):
            continue
        if key == "features":  # two long lists would hide the name that differs
            yield from _only_in(prefix + key, now[key], then[key], "here, but not in the baseline")
            yield from _only_in(prefix + key, then[key], now[key], "in the baseline, but not here")
        else:
            yield _sentence(prefix + key, ours, theirs)


def _only_in(key: str, names: list[str], others: list[str], where: str) -> Iterator[str]:
    if extra := [name for name in names if name not in others]:
        yield f"{key} has {quoted(extra)} {where}"


def _sentence(key: str, ours: object, theirs: object) -> str:
    here, there = (
        "not set" if one in (None, []) else json.dumps(one, ensure_ascii=False)
        for one in (ours, theirs)
    )
    return f"{key} is {here} here, but {there} in the baseline"

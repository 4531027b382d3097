"""The one rule for which settings make the scores of two audits incomparable."""

import json
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

from ifscale.phrases import quoted
from ifscale.spec.model import OPTIONS, keys_with
from ifscale.spec.options import Trait
from ifscale.spec.spellings import without_incidental

Keys = Mapping[str, Any]  # a resolved spec, as the summary holds it

_BY_COLUMN = {"bins": None, "ordered": None, "scale": None, "weights": 1.0, "ranges": None}
_UNORDERED = {key for key, option in OPTIONS.items() if option.kind.form in ("repeated", "commas")}
_TEXTS = {key for key, option in OPTIONS.items() if option.kind.typed in ("str", "Several[str]")}


FIX_RANGES = "Set ranges in the spec to keep them the same in every population."


class Difference(NamedTuple):
    key: str
    now: Any
    then: Any
    # It changes only which records there are. Those that both audits have are still comparable.
    is_of_scope: bool = False
    is_range: bool = False  # a baseline would have kept it


def differences(now: Keys, then: Keys) -> Iterator[Difference]:
    now, then = without_incidental(now), without_incidental(then)
    ignored, of_scope = keys_with(Trait.MAY_DIFFER), keys_with(Trait.SCOPE)
    if "exact" in (now["mode"], then["mode"]):
        ignored |= keys_with(Trait.ESTIMATE)
        of_scope.add("seed")  # it then moves only the comparisons with a reference
    if not (now.get("reference") and then.get("reference")):
        ignored |= of_scope & {"reference", "seed"}
    if not (now.get("leads") and then.get("leads")):
        ignored.add("lead_below")
    has, had = (keys.get("against") is not None or None for keys in (now, then))
    if has != had:
        yield Difference("against", has, had)
    for difference in _unequal("", now, then, ignored):
        yield difference._replace(is_of_scope=difference.key in of_scope)
    for name, ours, theirs in _shared(now["decisions"], then["decisions"]):
        yield from _unequal(f"decisions.{name}.", ours, theirs, ignored)
    if now["similarity"].keys() != then["similarity"].keys():
        yield Difference("similarity", list(now["similarity"]), list(then["similarity"]), True)
    for name, ours, theirs in _shared(now["similarity"], then["similarity"]):
        yield from _similarity_differences(f"similarity.{name}.", ours, theirs)


def worded(found: Iterable[Difference], other: str) -> Iterator[str]:
    """`other` names what the settings here differ from."""

    def shown(value: object) -> str:
        return "not set" if value in (None, [], {}) else json.dumps(value, ensure_ascii=False)

    for key, ours, theirs, *_ in found:
        if not (key.endswith(".features") and isinstance(ours, list) and isinstance(theirs, list)):
            yield f"{key} is {shown(ours)} here, but {shown(theirs)} in {other}"
            continue
        # Two long lists would hide the name that differs.
        if extra := [name for name in ours if name not in theirs]:
            yield f"{key} has {quoted(extra)} here, but not in {other}"
        if extra := [name for name in theirs if name not in ours]:
            yield f"{key} has {quoted(extra)} in {other}, but not here"


def _similarity_differences(prefix: str, now: Keys, then: Keys) -> Iterator[Difference]:
    if found := list(_unequal(prefix, now, then, set(_BY_COLUMN))):
        yield from found
        return  # the columns' own settings would only echo it
    for column in now["features"]:
        for key, default in _BY_COLUMN.items():
            ours, theirs = (keys.get(key, {}).get(column, default) for keys in (now, then))
            # A column with no values at all has no range, whatever it was given.
            if not _is_same(key, ours, theirs) and (ours or key != "ranges"):
                yield Difference(f"{prefix}{key}.{column}", ours, theirs, is_range=key == "ranges")
                break


def _shared(now: Keys, then: Keys) -> Iterator[tuple[str, Keys, Keys]]:
    return ((name, now[name], then[name]) for name in now if name in then)


def _unequal(prefix: str, now: Keys, then: Keys, ignored: set[str]) -> Iterator[Difference]:
    for key in sorted({*now, *then} - ignored):
        if not _is_same(key, now.get(key), then.get(key)):
            yield Difference(prefix + key, now.get(key), then.get(key))


def _is_same(key: str, one: Any, other: Any) -> bool:
    """Whether two summaries' values of a key mean the same, however they were written."""
    if key == "missing" and isinstance(one, Mapping) and isinstance(other, Mapping):
        return all(_is_same(key, one.get(name, []), other.get(name, [])) for name in {*one, *other})
    if key == "tolerance":  # version 0.1.0 had none
        one, other = one or {}, other or {}
    if key == "person":  # "" only turns the guess off
        one, other = one or None, other or None
    if key not in _TEXTS:  # "1" and "01" are two columns
        one, other = _meaning(one), _meaning(other)
    if key in _UNORDERED and isinstance(one, list) and isinstance(other, list):
        return set(one) == set(other)
    return bool(one == other)


def _meaning(value: Any) -> Any:
    """Makes a flag's "1" equal to a spec's 1, and to 1.0."""
    if isinstance(value, Mapping):
        return {key: _meaning(part) for key, part in value.items()}
    if isinstance(value, list):
        return [_meaning(part) for part in value]
    if isinstance(value, bool):
        return str(value).lower()
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        return value
    return number if number.is_finite() else value

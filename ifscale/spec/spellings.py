"""What a label's other spellings and a code for "no value" look like, in a table or a spec."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

_CODE = re.compile(r"-?(9+[5-9]0?|7{2,}|8{2,}|6{3,}|1{4,})|-[1-9]|-?3276[78]|65535|-?214748364[78]")
_MARKER = re.compile(r"(?i)\W*(n\W?a[nt]?|null|\\N)?\W*")
# Signs and brackets tell labels apart, as in A+ and <18, and so does a space between digits.
_IDLE = re.compile(r"(?<!\d)\s+|\s+(?!\d)|(?<=[^\W\d])[-_](?=[^\W\d])|[\u200b\ufeff]")


def folded(label: str) -> str:
    """The same for labels that differ in case, spacing, Unicode form or closing punctuation."""
    text = unicodedata.normalize("NFKC", label).casefold()
    return _IDLE.sub("", text).rstrip(".,;:!") or label


def looks_like_code(value: object) -> bool:
    return bool(_CODE.fullmatch(str(value).removesuffix(".0")))


def incidental(keys: Mapping[str, Any]) -> Iterator[tuple[str, str, str | None]]:
    """The column, old and new value of each entry in a resolved spec that an audit may guess.

    Which of them a spec has depends on the rows that came, and not on how rows are compared.
    """

    def is_code(name: str, marker: str) -> bool:
        ranges = (own["ranges"].get(name) for own in keys["similarity"].values())
        if _MARKER.fullmatch(marker):
            return True
        return looks_like_code(marker) and not any(covers(ends, float(marker)) for ends in ranges)

    missing = keys.get("missing")
    for name, markers in missing.items() if isinstance(missing, Mapping) else ():
        yield from ((name, marker, None) for marker in markers if is_code(name, marker))
    for name, new_values in (keys.get("recode") or {}).items():
        for old, new in new_values.items():
            if is_code(name, old) if new == "" else folded(old) == folded(str(new)):
                yield name, old, str(new) or None


def without_incidental(keys: Mapping[str, Any]) -> dict[str, Any]:
    gone, kept = {(name, old) for name, old, _ in incidental(keys)}, dict(keys)
    for key in ("missing", "recode"):
        if isinstance(kept.get(key), Mapping):
            rest = {
                name: {old: own[old] for old in others} if key == "recode" else others
                for name, own in kept[key].items()
                if (others := [old for old in own if (name, old) not in gone])
            }
            kept[key] = rest or None
    return kept


def covers(ends: Any, value: float) -> bool:
    """Whether a range, if there is one, has this number in it."""
    try:
        return bool(ends) and float(ends[0]) <= value <= float(ends[-1])
    except (TypeError, ValueError):  # of times
        return False

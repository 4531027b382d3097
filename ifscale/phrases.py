"""Phrases shared by messages."""

import math
from collections.abc import Iterable, Sequence


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(items: Sequence[str], most: int = 8, separator: str = ", ") -> str:
    shown = separator.join(items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def in_words(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def joined(*parts: object) -> str:
    """Joins the parts that apply, so that a caller may pass `condition and text`."""
    return " ".join(str(part) for part in parts if part)


def decimals(size: float, significant: int) -> int:
    return min(12, max(0, significant - 1 - math.floor(math.log10(abs(size) or 1))))


def quoted(values: Iterable[object], most: int = 8) -> str:
    return listed([repr(str(value)) for value in values], most)


def value_text(value: object) -> str:
    return "(missing)" if value is None else str(value)


def suggestion(word: str, choices: Iterable[str], label: str = "Choose from") -> str:
    """A sentence that offers the choice nearest to a mistyped word, or else lists them."""
    import difflib  # late, since the help loads this module

    choices = list(choices)
    folded = {choice.strip().casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.strip().casefold(), folded, n=1)
    if nearest:
        return f"Did you mean {folded[nearest[0]]!r}?"
    return f"{label}: {quoted(choices, 20)}."


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.1f} s"
    if seconds < 5400:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


def size(amount: float) -> str:
    return f"{amount / 1e6:,.0f} MB" if amount < 1e9 else f"{amount / 1e9:,.1f} GB"

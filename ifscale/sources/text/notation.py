"""How a population's column was written, so that other rows can be read in the same way."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

BARE = ""  # the unit of a number that has none


@dataclass(frozen=True)
class Notation:
    """What is None is guessed, as for any input. A saved population stores the fields by name."""

    parsed: bool = False  # whether its values were read from text, and not stored with a type
    decimal: str | None = None
    date_order: str | None = None
    units: tuple[str, ...] | None = (BARE,)  # None if it was saved without a record of them
    kind: str | None = None  # "text", "numbers" or "dates"
    whole: bool = False  # whether all its numbers are integers
    missing: tuple[str, ...] = ()  # the usual markers that its text has no use for
    padded: bool = False  # whether its text keeps spaces at either end

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Self:
        """From JSON, which has lists for tuples."""
        lists: Any = {key: tuple(value) for key, value in fields.items() if isinstance(value, list)}
        return cls(**{**fields, **lists})


Notations = Mapping[str, Notation]  # by column

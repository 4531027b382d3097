"""How a population's column was written, so that other rows can be read in the same way."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from ifscale.spec.model import EARLIEST_YEAR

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
    missing: tuple[str, ...] = ()  # in text, the usual markers that it has no use for; else others
    padded: bool = False  # whether its text keeps spaces at either end
    guessed: bool = False  # whether its text was read as if number_columns or date_columns named it
    earliest_year: int | None = None  # if it has years of two digits
    padded_dashes: bool = True  # whether an accounting format's bare dash is zero

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Self:
        """From JSON, which has lists for tuples."""
        lists: Any = {key: tuple(value) for key, value in fields.items() if isinstance(value, list)}
        earlier = {"earliest_year": EARLIEST_YEAR, "padded_dashes": False}  # if it has no record
        return cls(**{**earlier, **fields, **lists})


Notations = Mapping[str, Notation]  # by column

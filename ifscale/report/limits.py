"""How much a page shows, so that no input can make it large."""

from dataclasses import astuple, dataclass
from typing import Self

from ifscale.escaping import escaped
from ifscale.redaction import redact_message

MOST_BYTES = 2_000_000
NAME_LENGTH = 80
SENTENCE_LENGTH = 700


@dataclass(frozen=True)
class Limits:
    """The most of each kind of thing that is shown."""

    decisions: int = 4
    groupings: int = 6
    rows: int = 40
    notes: int = 30
    people: int = 10
    neighbours: int = 15
    fields: int = 30

    def halved(self) -> Self:
        return type(self)(*(max(1, most // 2) for most in astuple(self)))


def clip(value: object, most: int = NAME_LENGTH) -> str:
    """Printable text. Long text loses its middle, as names often differ only at the end."""
    text = redact_message(str(value))  # first, since a secret that is cut may go unnoticed
    if len(text) > most:
        kept = (most - 30) // 2
        text = f"{text[:kept]}…[{len(text) - 2 * kept:,} characters cut]…{text[-kept:]}"
    return escaped(text)

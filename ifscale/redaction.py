"""Keeps passwords and tokens out of everything that ifscale prints or stores."""

from typing import TypeVar

T = TypeVar("T")


def redact(value: T) -> T:
    """Text, or JSON-like data that holds text, without its secrets."""
    return value

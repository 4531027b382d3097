"""Makes text safe to print: it shows no secret, and cannot start a line or steer a terminal."""

import re

from ifscale.redaction import redact_message

# Control characters, those that break or reorder lines, and those that UTF-8 or XML cannot hold.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


class _Lines(str):
    """Text whose line feeds are ifscale's own. Any operation on it gives plain text again."""

    __slots__ = ()


def escaped(text: str) -> str:
    return text if text.isprintable() else _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def inert(text: str) -> str:
    """One line, masked and escaped, unless `lines` made the text."""
    return text if isinstance(text, _Lines) else escaped(redact_message(text))


def lines(*texts: str) -> str:
    """The only way to print several lines at once. Each of the texts is made inert."""
    return _Lines("\n".join(map(inert, texts)))


USERS_TEXTS: set[str] = set()


def note_as_users(*texts: str) -> None:
    """Keeps a name or a path that holds what looks like a flag from being reworded as one."""
    USERS_TEXTS.update(text for text in texts if "--" in text or " -k" in text)

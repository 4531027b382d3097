"""Writes settings as lines of a spec file."""

import datetime as dt
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any

from ifscale.escaping import escaped, inert
from ifscale.redaction import MASK
from ifscale.spec.values import spelled

WIDTH = 100
SECRET_NOTE = f"# Replace {MASK} with a variable, such as ${{DB_PASSWORD}}."


def toml(value: Any) -> str:
    """One line, in which nothing can steer a terminal or be taken for a variable."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        pairs = (f"{toml_key(name)} = {toml(entry)}" for name, entry in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, Iterable) and not isinstance(value, str):
        return f"[{', '.join(map(toml, value))}]"
    if isinstance(value, dt.timedelta):
        value = value.total_seconds()
    if value is None or isinstance(value, os.PathLike | Decimal):
        value = "" if value is None else str(value)
    return _literal(value).replace("${", "$${")


def toml_key(name: Any) -> str:
    text = spelled(name)
    return text if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]*", text) else _literal(text)


def _literal(value: Any) -> str:
    import tomlkit

    written = tomlkit.item(value).as_string()
    # Only TOML 1.1 has an escape of its own for ESC.
    written = re.sub(r"\\.", lambda pair: "\\u001b" if pair[0] == "\\e" else pair[0], written)
    return "".join(item if escaped(item) == item else f"\\U{ord(item):08x}" for item in written)


def setting(key: str, value: Any) -> Iterator[str]:
    """A long table takes a line for each entry, and a long list as many as it needs."""
    line = f"{key} = {toml(value)}"
    if len(line) <= WIDTH or not isinstance(value, Mapping | list | tuple):
        yield line
    elif isinstance(value, Mapping):
        for name, entry in value.items():
            yield from setting(f"{key}.{toml_key(name)}", entry)
    else:
        lines = [f"{key} = [", "   "]
        for item in map(toml, value):
            if len(lines[-1]) + len(item) + 2 > WIDTH and lines[-1].strip():
                lines.append("   ")
            lines[-1] += f" {item},"
        yield from (*lines, "]")


def comment(text: str) -> str:
    return "# " + inert(text).rstrip()

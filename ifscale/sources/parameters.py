"""Finds the :name parameters in SQL text, and gives their values a type."""

import datetime as dt
import re
from collections.abc import Callable, Mapping
from contextlib import suppress

from ifscale.errors import Problems, SpecError
from ifscale.spec.values import Scalar

_STANDARD_TEXT = r"""'[^']*'|"[^"]*" """
_ESCAPING_TEXT = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*" """
_TOKENS = r"""
    (?<!\w)[eE]'(?:\\.|''|[^'\\])*' | {text} | `[^`]*` | \$(?P<tag>\w*)\$.*?\$(?P=tag)\$
    | (?P<comment>--[^\n]*|/\*.*?\*/)
    | (?<![\w:\]")]):(?P<name>[A-Za-z_]\w*)
    | (?P<end>;)
"""
_WHOLE = r"-?(0|[1-9][0-9]{0,17})"  # a leading zero, or more digits, marks a code
_READERS: dict[str, Callable[[str], Scalar]] = {
    r"'.*'": lambda text: text[1:-1],
    _WHOLE: int,
    _WHOLE + r"\.[0-9]+": float,
    r"true|false": lambda text: text == "true",
    r"\d{4}-\d\d-\d\d": dt.date.fromisoformat,
    r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d[\d:.+Z-]*": dt.datetime.fromisoformat,
}


def typed(value: Scalar) -> Scalar:
    """Text as the number, boolean or time that it spells. Single quotes keep it text."""
    if isinstance(value, str):
        for pattern, read in _READERS.items():
            if re.fullmatch(pattern, value, re.DOTALL):
                with suppress(ValueError):
                    return read(value)
    return value


class Parameters:
    """Gathers the values of one statement, in the order of their markers."""

    def __init__(
        self,
        given: Mapping[str, Scalar] | None,
        marker: Callable[[int], str],
        *,
        backslash_escapes: bool = False,
    ) -> None:
        self._given, self._marker = given or {}, marker
        text = _ESCAPING_TEXT if backslash_escapes else _STANDARD_TEXT
        self._tokens = re.compile(_TOKENS.format(text=text), re.VERBOSE | re.DOTALL)
        self._names: list[str] = []

    def mark(self, sql: str) -> str:
        """`sql` with markers for its parameters, and without a closing semicolon."""

        def replace(token: re.Match[str]) -> str:
            if token["name"]:
                self._names.append(token["name"])
                return self._marker(len(self._names))
            if token["end"] and self._tokens.sub(_code_only, sql[token.end() :]).strip():
                raise SpecError("--query and --where take one statement. Remove the semicolon.")
            return "" if token["end"] else token[0]

        return self._tokens.sub(replace, sql)

    def values(self) -> list[Scalar]:
        """The values as written. One that nothing uses is an error, since a filter is missing."""
        problems = Problems()
        for name in self._names:
            if name not in self._given:
                problems.add(SpecError(f":{name} has no value. Give --param {name}=VALUE."))
        for name in self._given:
            if name not in self._names:
                problems.add(
                    SpecError(
                        f"The parameter {name!r} is not used. "
                        f"Write :{name}, without quotes, in --query or --where."
                    )
                )
        problems.raise_any()
        return [self._given[name] for name in self._names]


def _code_only(token: re.Match[str]) -> str:
    return "" if token["comment"] or token["end"] else token[0]

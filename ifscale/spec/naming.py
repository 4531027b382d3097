"""Names a setting as its caller writes it: a flag, a key of a spec, or a keyword.

Write a message with flags, as in "Give --mode exact", or start it with a key through `about`.
An error is reworded as it leaves a command or a public call, on whichever thread it was raised.
"""

import functools
import json
import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple, ParamSpec, TypeVar

from ifscale.errors import IfscaleError
from ifscale.escaping import USERS_TEXTS
from ifscale.runtime.progress import WORDING
from ifscale.spec.model import OPTIONS
from ifscale.spec.options import Kind, text
from ifscale.spec.stored import summary_file

P = ParamSpec("P")
R = TypeVar("R")

_KEYS = {option.flag: key for key, option in OPTIONS.items()} | {"-k": "k"}
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)"""
_FLAG = r"(?<![^ (])(?:--[a-z]+(?:-[a-z]+)*|-k)(?![\w/=-]|\.\w)"
_NUMBER = r"-?\d+(?:\.\d+)?"


class Caller(NamedTuple):
    is_python: bool
    given: Collection[str] = ()  # the flags or keywords, by key
    has_spec: bool = False  # which stands for all that is not given
    others: Collection[str] = ()  # a function's parameters, which need be no settings

    def worded(self, message: str, key: str | None = None) -> str:
        """`key` is what the message starts with, if that is a setting."""
        root, _, name = (key or "").partition(".")
        option = OPTIONS.get(root)
        if option and option.kind.form and root in self.given and not self.is_python:
            message = f"{option.flag} {name}".rstrip() + message.removeprefix(key or "")
        # Users' text is in quotes, or was noted as theirs. A command line stays one too.
        names = [quote[1:-1] for quote in re.findall(_QUOTED, message) if quote[1:-1]]
        theirs = [own for own in (*names, *USERS_TEXTS.copy()) if re.search(r".--|. -k", own)]
        pattern = re.compile(rf"{_any_of(theirs)}|{_QUOTED}|ifscale \w+ --\S+|(?P<flag>{_FLAG})")
        parts, done = [], 0
        while found := pattern.search(message, done):
            parts.append(message[done : found.start()])
            spelling, done = self._spelled(found, names)
            parts.append(spelling)
        return "".join([*parts, message[done:]])

    def _spelled(self, found: re.Match[str], names: list[str]) -> tuple[str, int]:
        """A flag and its values in the caller's words, and where they end."""
        flag, end = found["flag"] or "", found.end()
        key = _KEYS.get(flag, flag[2:])
        is_key = self.has_spec and key in OPTIONS and key not in self.given
        if not (is_key or (self.is_python and (key in OPTIONS or key in self.others))):
            return found[0], end
        kind = OPTIONS[key].kind if key in OPTIONS else text("N")
        values: list[str] = []
        word = re.compile(rf"(?: {flag})? ({_value_pattern(kind, names)})(?!\w)")
        while value := word.match(found.string, end):
            values.append(_literal(value[1], kind, " =" if is_key else ":"))
            end = value.end()
            if not found.string.startswith(f" {flag} ", end):
                break
        if not values and found.start() == 0:
            return key, end
        if kind.form == "switch":
            values = ["true" if is_key else "True"]
        written = f"[{', '.join(values)}]" if values[1:] else "".join(values)
        if not is_key:
            return f"{key}={written}", end
        return (f"`{key} = {written}`" if written else f"`{key}`"), end


def _any_of(texts: Collection[str]) -> str:
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)"


def _value_pattern(kind: Kind, names: list[str]) -> str:
    """What can be told from the words of a sentence: a name that it quotes elsewhere, say."""
    if kind.form == "switch":
        return "(?!)"
    if kind.form == "pairs":
        return rf"(?:{_any_of(names)}|[^\s=]+)=\S*[^\s.,]"
    return rf"{_any_of([*kind.choices, *names])}|{_QUOTED}|{_NUMBER}|[A-Z]+(?:=[A-Z]+)?"


def _literal(word: str, kind: Kind, colon: str) -> str:
    """As both Python and TOML write it, but for the `colon` of a table."""
    if kind.form == "pairs":
        name, _, value = word.rpartition("=")
        items = [_literal(item, text("", typed="Any"), colon) for item in value.split(",")]
        value = f"[{', '.join(items)}]" if items[1:] else items[0]
        return f"{{{_literal(name, text(''), colon)}{colon} {value}}}"
    is_number = re.fullmatch(_NUMBER, word) and kind.typed not in ("str", "Several[str]")
    if is_number or word in ("N", "DIR", "COLUMN", "NAME", "VALUE", "EDGE"):
        return word
    return json.dumps(word[1:-1] if re.fullmatch(_QUOTED, word) else word, ensure_ascii=False)


@contextmanager
def speaking_to(caller: Caller) -> Iterator[None]:
    """Words the block's errors, and what any `Progress` made in it says. The outermost counts."""
    if WORDING.get() is not None:
        yield
        return
    token = WORDING.set(caller.worded)
    try:
        yield
    except IfscaleError as error:
        error.reword(caller.worded)
        raise
    finally:
        WORDING.reset(token)


def is_spec_file(spec: object) -> bool:
    """Whether there is a file in which the caller can set keys. A result is none."""
    return isinstance(spec, str | os.PathLike) and not summary_file(spec)


def in_keywords(function: Callable[P, R]) -> Callable[P, R]:
    """Marks a public function."""
    code = function.__code__
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]

    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        given = {key for key, value in keywords.items() if value is not None}
        has_file = is_spec_file(keywords.get("spec"))
        with speaking_to(Caller(True, given, has_file, parameters)):
            return function(*arguments, **keywords)

    return call


def with_keywords(warnings: Collection[str]) -> list[str]:
    """Stored warnings name flags, so that a result is the same whoever asked for it."""
    return list(map(Caller(is_python=True).worded, warnings))

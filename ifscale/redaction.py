"""Keeps passwords and tokens out of everything that ifscale prints or stores."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar
from urllib.parse import unquote

T = TypeVar("T")

MASK = "***"

_WORDS = (
    r"password|passwd|passphrase|passcode|secret|token|credential|signature"
    r"|(?:private|access|account|api|sas|master)[_.-]?key"
)
_SHORT_WORDS = r"(?<![a-z])(?:pwd|pass|sig)"
_SECRET_NAME = re.compile(rf"{_WORDS}|{_SHORT_WORDS}$", re.IGNORECASE)
_SECRET_KEY = rf"(?:(?:{_WORDS})[\w.-]{{0,60}}|{_SHORT_WORDS})"
# People paste passwords unescaped, so one may hold "@", "/" or, unless it is a port, a space.
_PASSWORD = re.compile(r"(://?[^\s:/\[]*:)(?!\d+/\w*\?)((?:(?![?&]\w+=)\S)+|(?!\d+\b)[^\n@]+)(?=@)")
_OPTION = re.compile(
    rf"([?&;][\w.-]*?{_SECRET_KEY}(?<!_file)(?<!_file_path)=)([^&\s]+)", re.IGNORECASE
)
# Connection strings, as libpq, ODBC and JDBC write them. It takes two pairs in a row to make one,
# so that a condition such as "user = 1 AND pwd = 'no'" stays as it is.
_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:""|[^"])*"|\{(?:\}\}|[^}]){0,200}\}"""
_VALUE = rf"(?:{_QUOTED}|[^;=\n]{{1,200}}(?=;(?:[\w ]+=|\s|$))|\S+)"
_PLACE = (
    r"\b(?:host|hostaddr|port|server|dbname|database|driver|dsn|data source|endpoint|service"
    r"|uid|user|user id|username|account|accountname|password) *="
)
_CONNECTION = re.compile(
    rf"{_PLACE} *(?>{_VALUE})(?: +|; *(?:\w+ )*)\w+ *=|{_SECRET_KEY} *= *(?>{_VALUE})[ ;]+{_PLACE}"
    rf"|{_PLACE}[^\s;]{{0,200}};(?:[\w ]+=)",
    re.IGNORECASE,
)
_PAIR = re.compile(rf"({_SECRET_KEY} *= *){_VALUE}", re.IGNORECASE)
# These may as well be a path or a condition, which a stored spec needs intact.
_DOUBTFUL = re.compile(
    rf"(password=){_VALUE}|(jdbc:oracle:\w+:[^\s/@]+/)\S+(?=@)"
    r"|(\w:)[^\s/:=]{1,999}(?=@[\w.-]+[:/(])",
    re.IGNORECASE,
)
# A shorter secret may well be a column's name too, so it is masked only where a URI has it.
_LEAST_MASKED_ANYWHERE = 8

_remembered: set[str] = set()


def redact(value: T) -> T:
    """Text, or JSON-like data that holds text, without its secrets."""
    found: Any = value
    if isinstance(value, str):
        found = _masked(_mask_uris(value), set(_remembered)) if _remembered else _mask_uris(value)
    elif isinstance(value, Mapping):
        found = {
            key: MASK if isinstance(item, str) and is_secret_name(str(key)) else redact(item)
            for key, item in value.items()
        }
    elif isinstance(value, list | tuple):
        found = (list if isinstance(value, list) else tuple)(map(redact, value))
    redacted: T = found
    return redacted


def redact_message(text: str) -> str:
    """For text that is only read by people, where it does no harm to mask too much."""
    text = redact(text)
    return _DOUBTFUL.sub(rf"\1\2\3{MASK}", text) if "=" in text or "@" in text else text


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def is_secret_option(name: str) -> bool:
    """Of a URI. The path of a file that holds a secret is none."""
    return bool(_OPTION.fullmatch(f"?{name}=x"))


def remember(*secrets: str) -> None:
    """Mask these from now on, wherever they turn up."""
    _remembered.update(secret for secret in secrets if len(secret) >= _LEAST_MASKED_ANYWHERE)


def remember_environment(variables: Mapping[str, str], prefixes: tuple[str, ...]) -> None:
    named = (name for name in variables if name.startswith(prefixes) and is_secret_name(name))
    remember(*(variables[name] for name in named))


def passwords_in(uri: str) -> set[str]:
    return {found[2] for found in _PASSWORD.finditer(uri)}


def secrets_in(uri: str) -> set[str]:
    """A URI's passwords and tokens, both as written and decoded."""
    written = passwords_in(uri)
    written |= {value for _, value in _OPTION.findall(uri)}
    return written | set(map(unquote, written))


def redact_reply(text: str, uri: str) -> str:
    """What a client said of `uri`. One that misreads a password quotes pieces of it."""
    secrets = secrets_in(uri)
    pieces = {piece for secret in secrets for piece in re.split(r"[@/:?&#=\s]", secret) if piece}
    return redact(_masked(text, secrets | pieces))


def _mask_uris(text: str) -> str:
    if "=" in text and _CONNECTION.search(text):
        text = _PAIR.sub(rf"\1{MASK}", text)
    text = _OPTION.sub(rf"\1{MASK}", text) if "=" in text else text
    return _PASSWORD.sub(rf"\1{MASK}", text) if "@" in text else text


def _masked(text: str, secrets: set[str]) -> str:
    for secret in sorted(filter(text.__contains__, secrets), key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", MASK, text)
    return text

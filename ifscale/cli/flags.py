"""The kinds of flag that commands are built from."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])
Option = Callable[[Any], Any]


def _split(context: object, option: object, values: tuple[str, ...]) -> list[str]:
    return [item.strip() for value in values for item in value.split(",") if item.strip()]


def split_numbers(context: object, option: object, values: tuple[str, ...]) -> list[int]:
    return [click.INT(item) for item in _split(context, option, values)]


def exact_number(text: str) -> float:
    return int(text) if text.lstrip("+-").isdecimal() else float(text)


def comma_list(flag: str, help: str) -> Option:
    return click.option(flag, metavar="A,B", multiple=True, callback=_split, help=help)


def repeated(*names: str, metavar: str, help: str, once_each: bool = False) -> Option:
    """With `once_each`, a value that is given twice counts once."""
    callback = (lambda _, __, values: tuple(dict.fromkeys(values))) if once_each else None
    return click.option(
        *names, metavar=metavar, multiple=True, callback=callback, help=f"{help} May repeat."
    )


def choice(flag: str, choices: str, help: str) -> Option:
    return click.option(flag, type=click.Choice(choices.split("|")), help=help)


def number(flag: str, kind: Callable[[str], object], metavar: str, help: str) -> Option:
    return click.option(flag, type=kind, metavar=metavar, help=help)


def switch(flag: str, help: str) -> Option:
    return click.option(flag, is_flag=True, default=None, help=help)


def together(*options: Option) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate

"""The flags that stand for spec keys. A flag that is not given leaves its key alone."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

import click

from ifscale.spec.loading import load_settings
from ifscale.spec.model import Resources, Spec

F = TypeVar("F", bound=Callable[..., Any])
Option = Callable[[Any], Any]


def _split(context: object, option: object, values: tuple[str, ...]) -> list[str]:
    return [item.strip() for value in values for item in value.split(",") if item.strip()]


def _split_numbers(context: object, option: object, values: tuple[str, ...]) -> list[int]:
    return [click.INT(item) for item in _split(context, option, values)]


def _columns(flag: str, help: str) -> Option:
    return click.option(flag, metavar="A,B", multiple=True, callback=_split, help=help)


def _repeated(*names: str, metavar: str, help: str) -> Option:
    return click.option(*names, metavar=metavar, multiple=True, help=f"{help} May repeat.")


def _choice(flag: str, choices: str, help: str) -> Option:
    return click.option(flag, type=click.Choice(choices.split("|")), help=help)


def _number(flag: str, kind: type, metavar: str, help: str) -> Option:
    return click.option(flag, type=kind, metavar=metavar, help=help)


def _switch(flag: str, help: str) -> Option:
    return click.option(flag, is_flag=True, default=None, help=help)


def together(*options: Option) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


setting_options = together(
    click.argument("input", nargs=-1),
    click.option("--spec", metavar="FILE", help="A TOML file of settings, which flags replace."),
    _repeated("--decision", metavar="COL", help="The column of decisions."),
    click.option("--id", metavar="COL", help="The column that names each row."),
    _repeated("--group", "groups", metavar="COL", help="Give metrics by this column, or by A+B."),
    _repeated("--positive", metavar="VALUE", help="A value that is a positive decision."),
    _repeated("--negative", metavar="VALUE", help="A value that is a negative decision."),
    _number("--threshold", float, "T", "The decision is a score: positive when at least T."),
    _choice("--favourable", "positive|negative", "Which decision is good for the person."),
    _switch("--drop-undecided", "Leave out rows that have no decision."),
    _columns("--features", "What makes rows alike. Default: all columns with no other role."),
    _columns("--exclude", "Columns that are not features."),
    _columns("--categorical", "Numeric features that are codes, not amounts."),
    _repeated("--similarity", metavar="[gower|hamming]", help="The distance. Default: gower."),
    click.option(
        "-k",
        "--k",
        metavar="N,N",
        multiple=True,
        callback=_split_numbers,
        help="Numbers of neighbours. Default: 5.",
    ),
    _number("--delta", float, "D", "Flag a row whose consistency is below this. Default: 0.5."),
    _number("--penalty", float, "P", "A flagged row's value in bcc_penalty. Default: -1."),
    _choice("--ties", "share|first", "Tied rows share places (default), or the first take them."),
    _columns("--match", "Columns in which neighbours must be equal."),
    _number("--max-distance", float, "D", "Rows farther away than this are no neighbours."),
    _number("--min-group-size", int, "N", "Smaller groups show their size only. Default: 10."),
    _number("--threads", int, "N", "Default: all cores."),
)

output_options = together(
    click.option("--out", metavar="DIR", help="Write the result to this folder."),
    _choice("--rows", "all|flagged|none", "Which rows' scores to write. Default: all."),
)

debug_option = click.option(
    "--debug", is_flag=True, expose_value=False, help="Show the traceback of an error."
)

printing_options = together(
    click.option("--json", "as_json", is_flag=True, help="Print JSON and nothing else."),
    click.option("--quiet", is_flag=True, help="Show no progress."),
    debug_option,
)


def given(flags: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in flags.items() if value not in (None, (), [])}


def settings_from(flags: dict[str, Any]) -> tuple[Spec, Resources]:
    keys = given(flags)
    spec, resources = load_settings(keys.pop("spec", None), keys)
    if resources.threads:
        # Polars sizes its pool when it is imported, which has not happened yet.
        os.environ["POLARS_MAX_THREADS"] = str(resources.threads)
    return spec, resources

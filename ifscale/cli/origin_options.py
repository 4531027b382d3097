"""The flags that say which rows to take from a source."""

import click

from ifscale.cli import flags
from ifscale.errors import SpecError


def _by_name(context: object, option: object, pairs: tuple[str, ...]) -> dict[str, str] | None:
    values: dict[str, str] = {}
    for name, equals, value in (pair.partition("=") for pair in pairs):
        if not equals or not name.isidentifier():
            raise SpecError("--param takes NAME=VALUE, as in --param day=2025-06-30.")
        if name in values:
            raise SpecError(f"--param gives {name!r} more than once. Give each once.")
        values[name] = value
    return values or None


origin_options = flags.together(
    click.option("--table", metavar="NAME", help="The table or view, if INPUT is a database URI."),
    click.option("--query", metavar="SQL", help="A SELECT statement, in place of --table."),
    click.option("--where", metavar="SQL", help="Audit only the rows that meet this condition."),
    click.option(
        "--param",
        metavar="NAME=VALUE",
        multiple=True,
        callback=_by_name,
        help="The value of :NAME in --query or --where. May repeat.",
    ),
)

"""What every command does with its options, and how --help lists them."""

from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar

import click

from ifscale.cli.terminal import say_warning

F = TypeVar("F", bound=Callable[..., Any])


class Option(click.Option):
    heading = "Options"


def section(heading: str, *options: Option) -> Callable[[F], F]:
    """A decorator that adds options to a `Command`. Its help lists them under the heading."""

    def decorate(command: Any) -> Any:
        command.params[:0] = options  # decorators apply from the bottom up
        return command

    for option in options:
        option.heading = heading
    return decorate


class Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            takes_one = isinstance(option, click.Option) and not (option.multiple or option.is_flag)
            if takes_one and times > 1:
                flag = option.opts[-1]
                say_warning(f"{flag} was given {times} times, and only its last value counts.")
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                sections.setdefault(getattr(option, "heading", Option.heading), []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)

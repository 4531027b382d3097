"""What every command does with its options."""

from collections import Counter

import click

from ifscale.cli.terminal import say_warning


class Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            takes_one = isinstance(option, click.Option) and not (option.multiple or option.is_flag)
            if takes_one and times > 1:
                flag = option.opts[-1]
                say_warning(f"{flag} was given {times} times, and only its last value counts.")
        return super().parse_args(ctx, args)

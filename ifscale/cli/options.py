"""How a command takes its options: a flag for each setting, and a short and a full help."""

import os
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

import click

from ifscale.cli.streams import LOG_FLAG
from ifscale.cli.terminal import say_warning
from ifscale.errors import SpecError
from ifscale.spec.model import KEYS, OPTIONS, Resources, Spec
from ifscale.spec.options import Option, Trait

# Every command that reads a table with a spec takes the flags under these headings.
OF_TABLES = ("Roles", "Similarity", "Scores", "Input", "Reading files", "Reading columns")


class Flag(click.Option):
    """An option that the short help leaves out, unless it `is_first`."""

    def __init__(
        self, names: list[str], heading: str = "Options", is_first: bool = False, **more: Any
    ) -> None:
        super().__init__(names, **more)
        self.heading, self.is_first = heading, is_first


def described(option: Option) -> str:
    default = (
        option.default[0] if option.default and option.kind.form == "commas" else option.default
    )
    words = [option.help]
    if default is not False and default not in (None, (), {}):
        words.append(f"Default: {default}.".replace(".0.", "."))
    if option.kind.form in ("repeated", "pairs"):
        words.append("May repeat.")
    return " ".join(words)


def _flag(key: str, option: Option) -> Flag:
    """It is None when not given, and so leaves its key alone."""
    kind = option.kind

    def read(word: str) -> Any:
        try:
            return kind.read(word)
        except ValueError:
            shown = "that" if key == "param" else repr(word)  # which may be a secret
            raise SpecError(f"{option.flag} takes {kind.metavar}, not {shown}.") from None

    def gathered(context: object, flag: object, words: tuple[str, ...]) -> object:
        items = list(map(read, words))
        if kind.form == "commas":
            return [part for parts in items for part in parts] or None
        if kind.form == "repeated":
            return tuple(dict.fromkeys(items)) or None
        for name, times in Counter(name for name, _ in items).items():
            if times > 1:
                raise SpecError(f"{option.flag} gives {name!r} more than once. Give each once.")
        return dict(items) or None

    form: dict[str, Any] = {"metavar": kind.metavar, "multiple": True, "callback": gathered}
    if kind.form == "switch":
        form = {"is_flag": True, "default": None}
    elif kind.form == "one":
        form = {"type": click.Choice(kind.choices) if kind.choices else kind.read}
        form["metavar"] = kind.metavar
    names = [f"-{key}", option.flag] if len(key) == 1 else [option.flag, key]
    return Flag(names, option.heading, Trait.FIRST in option.traits, help=described(option), **form)


def settings(*headings: str, but: Collection[str] = ()) -> Callable[[click.Command], click.Command]:
    """A decorator that gives a command the flags under these headings."""

    def decorate(command: click.Command) -> click.Command:
        command.params[:0] = (
            _FLAGS[key]
            for heading in headings
            for key, option in OPTIONS.items()
            if option.heading == heading and key in _FLAGS and key not in but
        )
        return command

    return decorate


_FLAGS = {key: _flag(key, option) for key, option in OPTIONS.items() if option.kind.form}

debug_option = click.option(
    "--debug", cls=Flag, is_flag=True, expose_value=False, help="Show the traceback of an error."
)
json_option = click.option(
    "--json", "as_json", cls=Flag, is_flag=True, help="Print JSON and nothing else."
)


def _show_all(context: click.Context, flag: object, is_given: bool) -> None:
    if is_given:
        context.meta["shows_all"] = True
        click.echo(context.get_help())
        context.exit()


def spec_options(command: click.Command) -> click.Command:
    """What each command takes that reads a table with a spec."""
    command.params += [click.Argument(["input"], nargs=-1), *_SPEC_OPTIONS]
    return command


_SPEC_OPTIONS = (
    click.Option(["--spec"], metavar="FILE", help="A TOML file of settings, which flags replace."),
    Flag(["--quiet"], is_flag=True, help="Show no progress."),
    Flag(
        [LOG_FLAG],
        type=click.Choice(["text", "json"]),
        expose_value=False,  # `start_json_log` reads it sooner, so that usage errors obey it too
        help="The form of the lines on standard error. Default: text.",
    ),
    click.Option(
        ["--help-all"],
        is_flag=True,
        is_eager=True,
        expose_value=False,
        callback=_show_all,
        help="Show every option.",
    ),
)


class Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            takes_one = isinstance(option, click.Option) and not (option.multiple or option.is_flag)
            if takes_one and times > 1:
                flag = option.opts[-1]
                say_warning(f"{flag} was given {times} times, and only its last value counts.")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        from ifscale.spec.naming import Caller, is_spec_file, speaking_to

        flags = given(ctx.params)
        with speaking_to(Caller(False, flags, has_spec=is_spec_file(flags.get("spec")))):
            return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [option for option in self.get_params(ctx) if isinstance(option, click.Option)]
        is_short = "shows_all" not in ctx.meta and any("--help-all" in o.opts for o in options)
        shown = [option for option in options if not is_short or getattr(option, "is_first", True)]
        sections: dict[str, list[tuple[str, str]]] = {}
        for option in shown:
            if record := option.get_help_record(ctx):
                heading = "Options" if is_short else getattr(option, "heading", "Options")
                sections.setdefault(heading, []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)
        if is_short:
            formatter.write_paragraph()
            more = len(options) - len(shown)
            formatter.write_text(f"For {more} more options, run: {ctx.command_path} --help-all")


def given(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value not in (None, (), [])}


def keys_from(values: dict[str, Any]) -> dict[str, Any]:
    """The spec's keys under the flags. Call it before Polars is imported and sizes its pool."""
    from ifscale.spec.load import written_keys

    flags = given(values)
    keys = written_keys(flags.pop("spec", None), flags)
    with suppress(SpecError):  # it is told with any other faults
        os.environ["POLARS_MAX_THREADS"] = str(KEYS["threads"]("threads", keys.get("threads")))
    return keys


def settings_from(values: dict[str, Any]) -> tuple[Spec, Resources]:
    from ifscale.spec.load import load_settings

    return load_settings(None, keys_from(values))

"""Writes the files that follow from the declared settings: `python -m tests.generate`."""

import re
from pathlib import Path

import click

from ifscale.cli.main import main
from ifscale.cli.options import described
from ifscale.spec.model import OPTIONS
from ifscale.spec.options import Trait
from tests.summary import schema_file

ROOT = Path(__file__).parents[1]
KEYWORDS, PAGE = ROOT / "ifscale" / "spec" / "keys.py", ROOT / "docs" / "settings.md"
_SHARED = {
    "--debug",
    "--help-all",
    "--spec",
    "--quiet",
    "--log-format",
}  # the page's prose has them


def _keywords():
    head, _ = KEYWORDS.read_text(encoding="utf-8").split("class NeighbourSettings")
    lines = {True: "", False: ""}
    for key, option in OPTIONS.items():
        typed = option.kind.typed
        typed += "" if typed == "object" else " | None"
        lines[Trait.NEIGHBOURS in option.traits] += f"    {key}: {typed}\n"
    return (
        f"{head}class NeighbourSettings(TypedDict, total=False):\n{lines[True]}\n\n"
        f"class AuditSettings(NeighbourSettings, total=False):\n{lines[False]}"
    )


def _row(*cells):
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"


def _settings(heading):
    table = _row("Key", "Flag", "Meaning") + "|---|---|---|\n"
    for key, option in OPTIONS.items():
        if option.heading == heading:
            flag = f"`{option.flag} {option.kind.metavar}".rstrip() + "`"
            table += _row(f"`{key}`", flag if option.kind.form else "", described(option))
    return table


def _commands():
    table = _row("Command", "What it does", "Options") + "|---|---|---|\n"
    for name, command in sorted(main.commands.items()):
        context, own, headings = click.Context(command), [], {}
        usage = " ".join([name, *command.collect_usage_pieces(context)[1:]])
        for option in command.params:
            if (heading := getattr(option, "heading", "Options")) != "Options":
                headings.setdefault(heading, set()).add(option.name)
            elif isinstance(option, click.Option) and option.opts[0] not in _SHARED:
                own.append("`{}`: {}".format(*option.get_help_record(context)))
        for heading, keys in headings.items():
            flags = {k: o.flag for k, o in OPTIONS.items() if o.heading == heading and o.kind.form}
            left_out = ", ".join(f"`{flag}`" for key, flag in flags.items() if key not in keys)
            headings[heading] = f"{heading} (not {left_out})" if left_out else heading
        shared = [f"Settings: {', '.join(headings.values())}."] if headings else []
        table += _row(f"`{usage}`", " ".join(command.help.split()), "<br>".join(shared + own))
    return table


def _page():
    def filled(found):
        table = _commands() if found[2] == "Commands" else _settings(found[2])
        return f"{found[1]}\n{table}\n"

    return re.sub(r"(<!-- generated: (.*) -->\n)(?:\|.*\n|\n)*", filled, PAGE.read_text("utf-8"))


FILES = {KEYWORDS: _keywords, PAGE: _page, schema_file.FILE: schema_file.current_schema}

if __name__ == "__main__":
    for file, content in FILES.items():
        file.write_text(content(), encoding="utf-8")

"""Writes the files that follow from the declared settings and types: `python -m tests.generate`."""

import re
from functools import partial
from pathlib import Path

import click

from ifscale.cli.main import main
from ifscale.cli.options import described
from ifscale.spec.model import OPTIONS, keys_with
from ifscale.spec.options import Trait
from ifscale.summary.cases import ExplainedCase
from ifscale.summary.types import Summary
from tests.docs import tables
from tests.summary import schema_file

ROOT = Path(__file__).parents[1]
KEYWORDS = ROOT / "ifscale" / "spec" / "keys.py"
SETTINGS, FIELDS = ROOT / "docs" / "settings.md", ROOT / "docs" / "fields.md"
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


def _settings(heading):
    rows = []
    for key, option in OPTIONS.items():
        if option.heading == heading:
            flag = f"`{option.flag} {option.kind.metavar}".rstrip() + "`"
            rows.append((f"`{key}`", flag if option.kind.form else "", described(option)))
    return tables.table(["Key", "Flag", "Meaning"], rows)


def _may_differ():
    traits = {"Always": Trait.MAY_DIFFER, "If either audit is exact": Trait.ESTIMATE}
    nested = {"decisions", "similarity"}  # the keys within them are compared
    rows = [(when, tables.names(sorted(keys_with(t) - nested))) for when, t in traits.items()]
    return tables.table(["When", "Keys"], rows)


def _commands():
    rows = []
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
        rows.append((f"`{usage}`", " ".join(command.help.split()), "<br>".join(shared + own)))
    return tables.table(["Command", "What it does", "Options"], rows)


_BLOCKS = {
    "Commands": _commands,
    "May differ": _may_differ,
    "Summary": partial(tables.records, Summary),
    "Cases": partial(tables.records, ExplainedCase),
    "Gated metrics": tables.gated_metrics,
    "Sink tables": tables.sink_tables,
}


def _page(file):
    """Fills each block between its two comments. Any other name is a heading of settings."""

    def filled(found):
        block = _BLOCKS.get(found[1], partial(_settings, found[1]))()
        return f"<!-- generated: {found[1]} -->\n\n{block}\n<!-- end -->"

    pattern = r"<!-- generated: (.*?) -->.*?<!-- end -->"
    return re.sub(pattern, filled, file.read_text("utf-8"), flags=re.S)


FILES = {
    KEYWORDS: _keywords,
    SETTINGS: partial(_page, SETTINGS),
    FIELDS: partial(_page, FIELDS),
    schema_file.FILE: schema_file.current_schema,
}

if __name__ == "__main__":
    for file, content in FILES.items():
        file.write_text(content(), encoding="utf-8")

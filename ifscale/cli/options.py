"""The flags that stand for spec keys. A flag that is not given leaves its key alone."""

import os
from typing import TYPE_CHECKING, Any

import click

from ifscale.cli.command import Option, section
from ifscale.cli.streams import LOG_FLAG
from ifscale.errors import SpecError
from ifscale.spec.keys import KEYS, AuditSettings, choices_of

if TYPE_CHECKING:
    from ifscale.spec.model import Resources, Spec


def _split(context: object, option: object, values: tuple[str, ...]) -> list[str]:
    return [item.strip() for value in values for item in value.split(",") if item.strip()]


def _split_numbers(context: object, option: object, values: tuple[str, ...]) -> list[int]:
    return [click.INT(item) for item in _split(context, option, values)]


def _once_each(context: object, option: object, values: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(values))


def _by_name(context: object, option: object, pairs: tuple[str, ...]) -> dict[str, str] | None:
    values: dict[str, str] = {}
    for name, equals, value in (pair.partition("=") for pair in pairs):
        if not equals or not name.isidentifier():
            raise SpecError("--param takes NAME=VALUE, as in --param day=2025-06-30.")
        if name in values:
            raise SpecError(f"--param gives {name!r} more than once. Give each once.")
        values[name] = value
    return values or None


def _edges(context: object, option: object, pairs: tuple[str, ...]) -> dict[str, list[str]] | None:
    bands: dict[str, list[str]] = {}
    for name, _, edges in (pair.rpartition("=") for pair in pairs):
        if not name or name in bands:
            raise SpecError("--bands takes COLUMN=EDGES once a column, as in --bands age=25,45,65.")
        bands[name] = _split(context, option, (edges,))
    return bands or None


def _by_column(context: object, option: Any, pairs: tuple[str, ...]) -> dict[str, str] | None:
    values: dict[str, str] = {}
    for name, _, value in (pair.rpartition("=") for pair in pairs):
        if not name or name in values:
            raise SpecError(f"{option.opts[0]} takes {option.metavar}, once for each column.")
        values[name] = value.strip()
    return values or None


def exact_number(text: str) -> float:
    return int(text) if text.lstrip("+-").isdecimal() else float(text)


def _value(names: str, metavar: str, help: str, type: Any = None, **more: Any) -> Option:
    return Option(names.split(), metavar=metavar, help=help, type=type, **more)


def _repeated(names: str, metavar: str, help: str, callback: Any = None) -> Option:
    return _value(names, metavar, f"{help} May repeat.", multiple=True, callback=callback)


def _comma_list(names: str, help: str, metavar: str = "A,B", callback: Any = _split) -> Option:
    return _value(names, metavar, help, multiple=True, callback=callback)


def _choice(flag: str, help: str) -> Option:
    choices = choices_of(AuditSettings.__annotations__[flag.removeprefix("--").replace("-", "_")])
    return Option([flag], type=click.Choice(choices), help=help)


def _switch(flag: str, help: str) -> Option:
    return Option([flag], is_flag=True, default=None, help=help)


role_options = section(
    "Roles",
    _repeated("--decision", "COL", "The column of decisions."),
    _repeated("--id", "COL", "The column that names each row.", _once_each),
    _repeated("--group groups", "COL", "Give metrics by this column, or by A+B."),
    _repeated("--bands", "COL=N,N", "Cut a group of numbers at these edges.", _edges),
    _choice("--decision-type", "Two outcomes (default), several, or a number such as a price."),
    _value("--within", "N|N%", "Amounts this close are alike. Default: from their usual spread."),
    _repeated("--positive", "VALUE", "A value that is a positive decision."),
    _repeated("--negative", "VALUE", "A value that is a negative decision."),
    _value("--threshold", "T", "The decision is a score: positive when at least T.", exact_number),
    _choice("--favourable", "Which decision, or which amounts, are good for the person."),
    _switch("--drop-undecided", "Leave out rows that have no decision."),
    _value("--row-weight", "COL", "Weigh every mean, share and rate by this column."),
)
similarity_options = section(
    "Similarity",
    _comma_list("--features", "What makes rows alike. Default: all columns with no other role."),
    _comma_list("--exclude", "Columns that are not features."),
    _comma_list("--categorical", "Numeric features that are codes, not amounts."),
    _repeated("--similarity", "NAME", "The distance: gower (default), hamming or euclidean."),
    _repeated("--scale", "COL=log|rank", "Take a feature's differences on this scale.", _by_column),
    _repeated("--vectors", "COL=cosine|euclidean", "Lists of numbers as one feature.", _by_column),
    _repeated("--tolerance", "COL=N|N%", "Neighbours must be within this.", _by_column),
    _value("--person", "COL", "Its rows are never each other's neighbours. Default: guessed."),
    _comma_list("--match", "Columns in which neighbours must be equal."),
    _value("--max-distance", "D", "Rows farther away than this are no neighbours.", float),
)
score_options = section(
    "Scores",
    _comma_list("-k --k", "Numbers of neighbours. Default: 5.", "N,N", _split_numbers),
    _value("--delta", "D", "Flag a row whose consistency is below this. Default: 0.5.", float),
    _value("--penalty", "P", "A flagged row's value in bcc_penalty. Default: -1.", float),
    _choice("--ties", "Tied rows share places (default), or the first take them."),
    _value("--min-group-size", "N", "Smaller groups show their size only. Default: 10.", int),
)
lead_options = section(
    "Leads",
    _switch("--leads", "Find the decisions that a model of the others makes improbable."),
    _value(
        "--lead-below", "P", "A lead's decision is less probable than this. Default: 0.1.", float
    ),
    _comma_list("--carry", "Columns such as branch or month: not features, but sources of leads."),
)
origin_options = section(
    "Input",
    _value("--table", "NAME", "The table or view, if INPUT is a database URI."),
    _value("--query", "SQL", "A SELECT statement, in place of --table."),
    _value("--where", "SQL", "Audit only the rows that meet this condition."),
    _repeated("--param", "NAME=VALUE", "The value of :NAME in --query or --where.", _by_name),
)
reading_options = section(
    "Reading files",
    _choice("--input-format", "Default: from the file's name and content."),
    _value("--encoding", "NAME", "Default: UTF-8, UTF-16 or Windows-1252."),
    _value("--delimiter", "MARK", "What separates CSV fields: ';', tab, space, ..."),
    _value("--sheet", "NAME", "The sheet of a workbook that has several."),
    _value("--header-row", "N", "The row with the column names, from 1. 0: none.", int),
    _value("--footer-rows", "N", "Rows to skip at the end, such as totals.", int),
    _repeated("--missing", "TEXT", "Means missing, instead of NA, ? and so on."),
    _choice("--decimal", "The decimal mark: it settles 1.234 and 1,234."),
    _choice("--date-order", "Day or month first, as in 01/02/2024."),
    _value("--earliest-year", "YEAR", "Two-digit years start here. Default: 1969.", int),
    _comma_list("--text-columns", "Columns to keep as text, whatever they look like."),
    _comma_list("--number-columns", "Columns of amounts, even 007, 36 months or 25-34."),
    _comma_list("--date-columns", "Columns of dates or months that are stored as text."),
)
against_options = section(
    "Scheduled audits",
    _repeated("--against", "PATH", "Score against this table or saved population."),
    _value("--against-where", "SQL", "The population is the rows that meet this condition."),
    _value("--against-table", "NAME", "Its table in a database. Default: that of INPUT."),
    _value("--as-of", "DATE", "The date that the data stands for, as history shows it."),
    _switch("--allow-empty", "Succeed, with nothing scored, if there are no rows."),
)
folder_option = section("Outputs", _value("--out", "DIR", "Save the population to this folder."))
mode_option = section("Modes", _choice("--mode", "How to find neighbours. Default: exact."))
accuracy_options = section(
    "Modes",
    _value("--sample-size", "N", "Rows to search exactly. Default: 20000; approx 4000.", int),
    _value("--seed", "N", "The seed of samples and of approx mode. Default: 0.", int),
    _value("--target-recall", "R", "What approx mode aims for. Default: 0.95.", float),
    _switch("--confirm-flags", "In approx mode, search every flagged row exactly."),
    _value("--time-budget", "TIME", "How long exact may take, as in 90 or 10m."),
)
output_options = section(
    "Outputs",
    _value("--out", "DIR", "Write the result to this folder or store URI."),
    _choice("--rows", "Which rows' scores to write. Default: all."),
    _switch("--neighbours", "Also write each row's neighbours."),
    _switch("--drivers", "Set each feature's share of distances beside that of decisions."),
    _switch("--report", "Also write report.html, and the worst cases."),
    _switch("--no-cases", "Leave all personal rows out of the report."),
    _switch("--keep-input", "Also save the columns used, for explaining later."),
    _repeated("--reference", "COL=VALUE", "Compare other groups with this one.", _once_each),
    _value("--sink", "URI", "Also write the result to this SQL database."),
    _value("--run-id", "TEXT", "Names the run, so that a retry replaces it."),
)
gate_options = section(
    "Gates",
    _repeated("--fail-if", "CONDITION", "Exit with 3 if, say, 'pcs<0.9'."),
    _repeated("--warn-if", "CONDITION", "Warn if this holds."),
    _value("--baseline", "DIR", "An earlier result to measure changes from."),
    _value("--junit", "FILE", "Write the gates' verdicts as JUnit XML."),
)
resource_options = section(
    "Resources",
    _value("--threads", "N", "Default: all cores.", int),
    _value("--memory-limit", "SIZE", "Spill to disk beyond this, as in 4GB."),
    _value("--work-dir", "DIR", "Spill here, and keep work to resume from."),
)
engine_options = section(
    "Resources",
    _choice("--engine", "Where to search and score. Default: local."),
    _value("--spark-master", "URL", "Default: Spark's own configuration."),
    _value(
        "--shard-rows",
        "N",
        "On Spark, the rows in a shard. Default: by the executors' memory.",
        int,
    ),
)

debug_option = click.option(
    "--debug", is_flag=True, expose_value=False, help="Show the traceback of an error."
)
json_option = section(
    "Options", Option(["--json", "as_json"], is_flag=True, help="Print JSON and nothing else.")
)
target_option = section(
    "Roles", _value("--target", "COL", "Learn from this true outcome, and not from the decision.")
)
_general_options = section(
    "Options",
    _value("--spec", "FILE", "A TOML file of settings, which flags replace."),
    Option(["--quiet"], is_flag=True, help="Show no progress."),
    Option(
        [LOG_FLAG],
        type=click.Choice(["text", "json"]),
        expose_value=False,  # `start_json_log` reads it sooner, so that usage errors obey it too
        help="The form of the lines on standard error. Default: text.",
    ),
)


def common_options(command: click.Command) -> click.Command:
    """What `audit` and `compare` both take."""
    return json_option(table_options(command))


def table_options(command: click.Command) -> click.Command:
    sections = [_general_options, role_options, similarity_options, score_options]
    for add in reversed([*sections, origin_options, reading_options]):
        add(command)
    return command


def given(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value not in (None, (), [])}


def keys_from(values: dict[str, Any]) -> dict[str, Any]:
    from ifscale.spec.load import written_keys

    keys = given(values)
    return written_keys(keys.pop("spec", None), keys)


def settings_from(values: dict[str, Any]) -> "tuple[Spec, Resources]":
    from ifscale.spec.load import load_settings

    keys = keys_from(values)
    settings = load_settings(None, keys)
    limit_threads(keys)
    return settings


def limit_threads(keys: dict[str, Any]) -> None:
    """Polars sizes its pool when it is imported, which must not have happened yet."""
    if keys.get("threads") is not None:
        os.environ["POLARS_MAX_THREADS"] = str(KEYS["threads"]("threads", keys["threads"]))

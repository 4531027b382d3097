"""The flags that stand for spec keys. A flag that is not given leaves its key alone."""

import os
from typing import Any

import click

from ifscale.cli import flags
from ifscale.cli.gate_options import gate_options
from ifscale.cli.origin_options import origin_options
from ifscale.cli.reading_options import reading_options
from ifscale.spec.load import load_settings
from ifscale.spec.model import Resources, Spec

setting_options = flags.together(
    click.argument("input", nargs=-1),
    click.option("--spec", metavar="FILE", help="A TOML file of settings, which flags replace."),
    flags.repeated("--decision", metavar="COL", help="The column of decisions."),
    flags.repeated("--id", metavar="COL", help="The column that names each row.", once_each=True),
    flags.repeated(
        "--group", "groups", metavar="COL", help="Give metrics by this column, or by A+B."
    ),
    flags.repeated("--positive", metavar="VALUE", help="A value that is a positive decision."),
    flags.repeated("--negative", metavar="VALUE", help="A value that is a negative decision."),
    flags.number(
        "--threshold", flags.exact_number, "T", "The decision is a score: positive when at least T."
    ),
    flags.choice("--favourable", "positive|negative", "Which decision is good for the person."),
    flags.switch("--drop-undecided", "Leave out rows that have no decision."),
    flags.comma_list(
        "--features", "What makes rows alike. Default: all columns with no other role."
    ),
    flags.comma_list("--exclude", "Columns that are not features."),
    flags.comma_list("--categorical", "Numeric features that are codes, not amounts."),
    flags.repeated("--similarity", metavar="[gower|hamming]", help="The distance. Default: gower."),
    click.option(
        "-k",
        "--k",
        metavar="N,N",
        multiple=True,
        callback=flags.split_numbers,
        help="Numbers of neighbours. Default: 5.",
    ),
    flags.number(
        "--delta", float, "D", "Flag a row whose consistency is below this. Default: 0.5."
    ),
    flags.number("--penalty", float, "P", "A flagged row's value in bcc_penalty. Default: -1."),
    flags.choice(
        "--ties", "share|first", "Tied rows share places (default), or the first take them."
    ),
    flags.comma_list("--match", "Columns in which neighbours must be equal."),
    flags.number("--max-distance", float, "D", "Rows farther away than this are no neighbours."),
    flags.number("--min-group-size", int, "N", "Smaller groups show their size only. Default: 10."),
    flags.number("--threads", int, "N", "Default: all cores."),
    click.option("--memory-limit", metavar="SIZE", help="Spill to disk beyond this, as in 4GB."),
    click.option("--work-dir", metavar="DIR", help="Spill here, and keep work to resume from."),
    origin_options,
    reading_options,
)

accuracy_options = flags.together(
    flags.number("--sample-size", int, "N", "Rows to search exactly. Default: 20000; approx 4000."),
    flags.number("--seed", int, "N", "The seed of samples and of approx mode. Default: 0."),
    flags.number("--target-recall", float, "R", "What approx mode aims for. Default: 0.95."),
    flags.switch("--confirm-flags", "In approx mode, search every flagged row exactly."),
    click.option("--time-budget", metavar="TIME", help="How long exact may take, as in 90 or 10m."),
)

mode_options = flags.together(
    flags.choice("--mode", "exact|approx|sample|auto", "How to find neighbours. Default: exact."),
    accuracy_options,
    flags.choice("--engine", "local|spark", "Where to search and score. Default: local."),
    click.option("--spark-master", metavar="URL", help="Default: Spark's own configuration."),
)

cases_option = flags.switch("--no-cases", "Leave all personal rows out of the report.")

output_options = flags.together(
    click.option("--out", metavar="DIR", help="Write the result to this folder or store URI."),
    flags.choice("--rows", "all|flagged|none", "Which rows' scores to write. Default: all."),
    flags.switch("--report", "Also write report.html, and the worst cases."),
    cases_option,
    flags.switch("--keep-input", "Also save the columns used, for explaining later."),
    flags.repeated(
        "--reference",
        metavar="COL=VALUE",
        help="Compare other groups with this one.",
        once_each=True,
    ),
    click.option("--sink", metavar="URI", help="Also write the result to this SQL database."),
    click.option("--run-id", metavar="TEXT", help="Names the run, so that a retry replaces it."),
    gate_options,
)

debug_option = click.option(
    "--debug", is_flag=True, expose_value=False, help="Show the traceback of an error."
)

printing_options = flags.together(
    click.option("--json", "as_json", is_flag=True, help="Print JSON and nothing else."),
    click.option("--quiet", is_flag=True, help="Show no progress."),
    debug_option,
)


def given(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value not in (None, (), [])}


def settings_from(values: dict[str, Any]) -> tuple[Spec, Resources]:
    keys = given(values)
    spec, resources = load_settings(keys.pop("spec", None), keys)
    if resources.threads:
        # Polars sizes its pool when it is imported, which has not happened yet.
        os.environ["POLARS_MAX_THREADS"] = str(resources.threads)
    return spec, resources

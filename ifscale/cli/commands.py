"""The commands that only pass their options on. Each imports its work when it runs."""

import shlex
from typing import TYPE_CHECKING, Any

import click

from ifscale.cli.options import (
    OF_TABLES,
    Command,
    Flag,
    debug_option,
    given,
    json_option,
    keys_from,
    settings,
    settings_from,
    spec_options,
)
from ifscale.cli.terminal import say_error, show, show_result, shown_progress
from ifscale.phrases import counted
from ifscale.spec.model import Resources, Spec

if TYPE_CHECKING:
    from ifscale.spec.stored import Earlier

_GATE_FAILED = 3
SCREEN = 38  # lines, which leaves room for the command and the prompt


@settings(
    *OF_TABLES, "Leads", "Outputs", "Gates", "Scheduled audits", "Modes", "Resources", "Spark"
)
@spec_options
@click.command(cls=Command)
@click.option("--verbose", cls=Flag, is_flag=True, help="Print all findings, evidence and tables.")
@json_option
@debug_option
def audit(as_json: bool, quiet: bool, verbose: bool, **flags: Any) -> None:
    """Audit the decisions in INPUT: files, folders, patterns, or a store or database URI.

    If --spec names a result folder, repeat that audit and say whether it came out the same.
    """
    from ifscale.spec import rules
    from ifscale.spec.stored import earlier_result

    if earlier := earlier_result(flags["spec"], given(flags)):
        unwritten = () if flags["out"] else ("report", "keep_input", "neighbours")
        flags["spec"] = earlier.spec() | dict.fromkeys(unwritten, False)
    spec, resources = settings_from(flags)
    rules.check("command", spec, resources)
    lines = None if verbose else SCREEN
    audit_and_print(spec, resources, earlier, as_json=as_json, quiet=quiet, lines=lines)


def audit_and_print(
    spec: Spec,
    resources: Resources,
    earlier: "Earlier | None" = None,
    *,
    as_json: bool = False,
    quiet: bool = False,
    lines: int | None,
) -> None:
    from ifscale.driver.audit import Given, run_audit
    from ifscale.summary.file import to_json
    from ifscale.summary.verdicts import alerts

    with shown_progress(quiet=quiet) as progress:
        result = run_audit(Given(earlier=earlier), spec, resources, progress, in_memory=False)
    if as_json:
        click.echo(to_json(result.summary), nl=False)
    else:
        show_result(result.summary, resources.out, resources.sink, lines)
    if not result.summary["passed"]:
        for alert in alerts(result.summary["gates"], "fail"):
            say_error(alert, _GATE_FAILED)
        raise click.exceptions.Exit(_GATE_FAILED)


@settings(*OF_TABLES, "Leads", "Resources")
@spec_options
@click.command(cls=Command)
@click.option("--out", metavar="DIR", help="Save the population to this folder.")
@debug_option
def index(quiet: bool, **flags: Any) -> None:
    """Save the decided rows of INPUT with their index, as a population for audit --against."""
    if not (out := flags["out"]):  # a spec's own is for its audits
        raise click.UsageError("Name the folder for the population with --out DIR.")
    keys = keys_from(flags)

    from ifscale.api.population import run_indexing

    with shown_progress(quiet=quiet) as progress:
        rows = run_indexing(None, keys, progress).rows
    show(f"Saved a population of {counted(rows, 'row')} to {out}. It holds personal data.")
    show(f"To audit other rows against it: ifscale audit INPUT --against {shlex.quote(out)}")


@settings(*OF_TABLES, "Leads", "Outputs", "Gates", "Modes", "Resources", "Spark")
@spec_options
@click.command(cls=Command)
@click.option("--target", metavar="COL", help="Learn from this true outcome, not the decision.")
@debug_option
def learn(quiet: bool, target: str | None, **flags: Any) -> None:
    """Print a spec under which each feature of INPUT counts as much as it moves the decision.

    The other options are those of audit, and are written into the spec.
    """
    keys = keys_from(flags)

    from ifscale.api.learn import run_learning

    with shown_progress(quiet=quiet) as progress:
        text = run_learning(None, keys, target, progress)
    click.echo(text.encode(), nl=False)  # TOML is UTF-8 everywhere


@click.command(cls=Command)
@click.argument("folder", metavar="DIR")
@click.option("--out", metavar="FILE", help="Default: DIR/report.html.")
@click.option("--no-cases", is_flag=True, help="Leave all personal rows out of the report.")
@debug_option
def report(folder: str, out: str | None, no_cases: bool) -> None:
    """Write the audit in DIR as one HTML file that works offline."""
    from ifscale.api.report import write_report

    show(f"Wrote {write_report(folder, out, no_cases=no_cases)}")


@click.command(cls=Command)
@click.argument("folder", metavar="DIR")
@click.option("--out", metavar="FILE", help="Write the list to a .xlsx, .csv or .parquet file.")
@click.option(
    "--finding", metavar="ID|N", help="The people behind this finding, and not the leads."
)
@click.option("--top", metavar="N|all", help="The most cases in a list. Default: 200.")
@click.option("--where", metavar="SQL", help="Only the cases that meet this condition.")
@click.option("--decision", metavar="COL", help="Default: the audit's first.")
@click.option("--similarity", metavar="NAME", help="Default: the finding's, or the audit's first.")
@click.option("--input", metavar="PATH", multiple=True, help="Where the input has moved to.")
@click.option("--read", metavar="FILE", help="Record the verdicts in a list that was filled in.")
@debug_option
def review(folder: str, out: str | None, read: str | None, **choices: Any) -> None:
    """List the people to review in DIR beside their comparators, or record the verdicts."""
    if (out is None) == (read is None) or (read is not None and given(choices)):
        raise click.UsageError(
            "Give --out FILE to write a list, or --read FILE alone to record its verdicts."
        )
    from ifscale.api.report import read_review, write_review

    with shown_progress(quiet=False) as progress:
        if out is None:
            lines = read_review(folder, str(read), progress)
        else:
            lines = write_review(folder, out, progress, **given(choices))
    for line in lines:
        show(line)


@click.command("warm-up", cls=Command)
@click.option("--no-approx", is_flag=True, help="Leave out approx mode, which takes the longest.")
@debug_option
def warm_up(no_approx: bool) -> None:
    """Compile everything now, as when building an image, so that no audit has to."""
    from ifscale.api import warm_up as compiling

    with shown_progress(quiet=False) as progress:
        folder = compiling.warm_up(progress, with_approx=not no_approx)
    show(f"The compiled code is in {folder}. Any user can run it from there, even read-only.")

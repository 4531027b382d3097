"""`ifscale review`."""

from typing import Any

import click

from ifscale.cli.command import Command
from ifscale.cli.options import debug_option
from ifscale.cli.terminal import show, shown_progress


@click.command(cls=Command)
@click.argument("folder", metavar="DIR")
@click.option("--out", metavar="FILE", required=True, help="A .xlsx, .csv or .parquet file.")
@click.option("--top", type=int, default=200, metavar="N", help="The most leads. Default: 200.")
@click.option("--where", metavar="SQL", help="Only the leads that meet this condition.")
@click.option("--decision", metavar="COL", help="Default: the audit's first.")
@click.option("--similarity", metavar="NAME", help="Default: the audit's first.")
@click.option("--input", metavar="PATH", multiple=True, help="Where the input has moved to.")
@debug_option
def review(folder: str, out: str, **choices: Any) -> None:
    """List the leads of the audit in DIR beside their comparators, for a reviewer."""
    from ifscale.api.report import write_review

    with shown_progress(quiet=False) as progress:
        outcome = write_review(folder, out, progress, **choices)
    show(outcome)

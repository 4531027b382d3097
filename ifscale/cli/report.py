"""`ifscale report`."""

import click

from ifscale.cli.command import Command
from ifscale.cli.options import debug_option
from ifscale.cli.terminal import show


@click.command(cls=Command)
@click.argument("folder", metavar="DIR")
@click.option("--out", metavar="FILE", help="Default: DIR/report.html.")
@click.option("--no-cases", is_flag=True, help="Leave all personal rows out of the report.")
@debug_option
def report(folder: str, out: str | None, no_cases: bool) -> None:
    """Write the audit in DIR as one HTML file that works offline."""
    from ifscale.api.report import write_report

    show(f"Wrote {write_report(folder, out, no_cases=no_cases)}")

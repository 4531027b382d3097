"""The flags that set gates."""

import click

from ifscale.cli import flags

gate_options = flags.together(
    click.option("--baseline", metavar="DIR", help="An earlier result to measure changes from."),
    click.option("--junit", metavar="FILE", help="Write the gates' verdicts as JUnit XML."),
)

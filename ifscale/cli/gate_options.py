"""The flags that set gates."""

import click

from ifscale.cli import flags

gate_options = flags.together(
    flags.repeated("--fail-if", metavar="CONDITION", help="Exit with 3 if, say, 'pcs<0.9'."),
    flags.repeated("--warn-if", metavar="CONDITION", help="Warn if this holds."),
    click.option("--baseline", metavar="DIR", help="An earlier result to measure changes from."),
    click.option("--junit", metavar="FILE", help="Write the gates' verdicts as JUnit XML."),
)

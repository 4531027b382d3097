"""The flags that say which rows to take from a source."""

import click

from ifscale.cli import flags

origin_options = flags.together(
    click.option("--where", metavar="SQL", help="Audit only the rows that meet this condition."),
)

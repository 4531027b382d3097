"""`ifscale demo`."""

from pathlib import Path

import click

from ifscale.cli.audit import audit_and_print
from ifscale.cli.command import Command
from ifscale.cli.options import debug_option, settings_from
from ifscale.cli.terminal import say, show
from ifscale.errors import OutputError

_TABLE, _SPEC, _RESULT = "loans.parquet", "audit.toml", "result"
_HEADING = "# Written by `ifscale demo`. Edit it, then: ifscale audit --spec audit.toml\n"
_SETTINGS = f"""{_HEADING}
input = "{_TABLE}"
out = "{_RESULT}"
decision = "approved"
favourable = "positive"
id = "application_id"
groups = ["sex", "ethnicity"]
reference = "sex=male"
report = true

[similarity.gower]

[similarity.age_bands]
bins.age = [25, 40, 60]
"""


@click.command(cls=Command)
@click.option("--out", default="ifscale-demo", metavar="DIR", help="Default: ifscale-demo.")
@click.option(
    "--size", default=100_000, type=click.IntRange(100), metavar="N", help="Default: 100000 rows."
)
@debug_option
def demo(out: str, size: int) -> None:
    """Make a synthetic table of loan applications, and audit it."""
    from ifscale.results.rows import REPORT, write_content
    from ifscale.sources.demo import loan_applications

    folder = Path(out)
    spec = folder / _SPEC
    is_earlier_demo = spec.is_file() and spec.read_bytes() == _SETTINGS.encode()
    if any(folder.glob("*")) and not is_earlier_demo:
        raise OutputError(
            f"{folder} holds files other than an unedited demo. Choose another folder with --out."
        )
    folder.mkdir(parents=True, exist_ok=True)
    say(f"Making {size:,} synthetic loan applications")
    spec.write_bytes(_SETTINGS.encode())
    write_content(loan_applications(size), folder / _TABLE)
    audit_and_print(*settings_from({"spec": spec}))
    show(f"Open {folder / _RESULT / REPORT} in a browser.", style="bold")
    show(f"The table is {folder / _TABLE}. To try other settings, edit {spec} and run:")
    show(f"  ifscale audit --spec {spec}")

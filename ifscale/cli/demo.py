"""`ifscale demo`."""

from pathlib import Path

import click

from ifscale.cli.commands import audit_and_print
from ifscale.cli.options import Command, debug_option, settings_from
from ifscale.cli.terminal import say, show, shown_progress
from ifscale.errors import OutputError

_TABLE, _SPEC, _RESULT, _REVIEW = "loans.parquet", "audit.toml", "result", "review.xlsx"
_HEADING = "# Written by `ifscale demo`. Edit it, then: ifscale audit --spec audit.toml\n"
_TEMPLATE = f"""{_HEADING}
input = "{_TABLE}"
out = "{_RESULT}"
decision = "approved"
favourable = "positive"
id = "application_id"
groups = ["sex", "ethnicity"]
reference = "sex=male"
report = true
{{leads}}
[similarity.gower]

[similarity.age_bands]
bins.age = [25, 40, 60]
"""
_LEADS = """leads = true
carry = ["branch"]
better = { credit_score = "high", income = "high", loan_amount = "low" }
"""
_SETTINGS = _TEMPLATE.format(leads=_LEADS).encode()
_UNEDITED = {_SETTINGS, _TEMPLATE.format(leads="").encode()}  # the second is that of 0.1.0


@click.command(cls=Command)
@click.option("--out", default="ifscale-demo", metavar="DIR", help="Default: ifscale-demo.")
@click.option(
    "--size", default=20_000, type=click.IntRange(100), metavar="N", help="Default: 20000 rows."
)
@debug_option
def demo(out: str, size: int) -> None:
    """Make a synthetic table of loan applications, audit it, and write a review list."""
    from ifscale.api.report import write_review
    from ifscale.results.rows import REPORT, write_content
    from ifscale.sources.demo import branch_applications

    folder = Path(out)
    spec = folder / _SPEC
    is_earlier_demo = spec.is_file() and spec.read_bytes() in _UNEDITED
    if any(folder.glob("*")) and not is_earlier_demo:
        raise OutputError(
            f"{folder} holds files other than an unedited demo. Choose another folder with --out."
        )
    folder.mkdir(parents=True, exist_ok=True)
    say(f"Making {size:,} synthetic loan applications")
    spec.write_bytes(_SETTINGS)
    write_content(branch_applications(size), folder / _TABLE)
    audit_and_print(*settings_from({"spec": spec}))
    with shown_progress(quiet=False) as progress:
        reviewed = write_review(str(folder / _RESULT), str(folder / _REVIEW), progress)
    show()
    show(reviewed, style="bold")
    show(f"Open {folder / _RESULT / REPORT} in a browser.", style="bold")
    show(f"The table is {folder / _TABLE}. To try other settings, edit {spec} and run:")
    show(f"  ifscale audit --spec {spec}")

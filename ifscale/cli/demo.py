"""`ifscale demo`."""

import shlex
from pathlib import Path

import click

from ifscale.cli.commands import SCREEN, audit_and_print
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
reference = {{reference}}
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
_SETTINGS = _TEMPLATE.format(leads=_LEADS, reference='["sex=male", "ethnicity=White"]').encode()
_OF_0_1_0 = {_TEMPLATE.format(leads=own, reference='"sex=male"').encode() for own in (_LEADS, "")}
_UNEDITED = {_SETTINGS, *_OF_0_1_0}
_OWN_LINES = 7


@click.command(cls=Command)
@click.option("--out", default="ifscale-demo", metavar="DIR", help="Default: ifscale-demo.")
@click.option(
    "--size", default=20_000, type=click.IntRange(100), metavar="N", help="Default: 20000 rows."
)
@debug_option
def demo(out: str, size: int) -> None:
    """Make a synthetic table of loan applications, audit it, and write a review list."""
    from ifscale.api.report import write_review
    from ifscale.results.rows import write_content
    from ifscale.sources.demo import HARSH_BRANCH, branch_applications, planted_gaps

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
    women, branch = planted_gaps(size)
    show(
        f"The truth: this lender marks women down, by {100 * women:.1f} points of approval. Branch "
        f"{HARSH_BRANCH} refuses good applicants, by {100 * branch:.1f} points. Ethnicity plays no "
        "part."
    )
    show()
    audit_and_print(*settings_from({"spec": spec}), lines=SCREEN - _OWN_LINES)
    with shown_progress(quiet=False) as progress:
        write_review(str(folder / _RESULT), str(folder / _REVIEW), progress)
    show(f"Wrote {folder / _REVIEW}, with the people behind each finding.")
    show(f"Edit the spec to try more: ifscale audit --spec {spec}")
    show(f"See it all in your browser: {shlex.join(['ifscale', 'explore', str(folder / _RESULT)])}")

"""A result as a notebook shows it."""

from ifscale.report import evidence
from ifscale.report.rendering import fill
from ifscale.results import wording

_MOST_ROWS = 24


def render_notebook(summary: wording.Record) -> str:
    lead = summary["metrics"][0]
    return fill(
        "notebook.html",
        setting=wording.case_name(summary, lead),
        finding=wording.finding(lead),
        notes=[wording.direction(summary, lead), *wording.caveats(lead)],
        scores=evidence.scores(summary, _MOST_ROWS),
        warnings=summary["warnings"],
    )

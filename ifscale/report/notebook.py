"""A result as a notebook shows it."""

from ifscale.report import evidence
from ifscale.report.render import fill
from ifscale.summary import sentences

_MOST_ROWS = 24


def render_notebook(summary: sentences.Record) -> str:
    lead = summary["metrics"][0]
    return fill(
        "notebook.html",
        setting=sentences.case_name(summary, lead),
        finding=sentences.finding(lead),
        notes=[sentences.direction(summary, lead), *sentences.caveats(lead)],
        scores=evidence.scores(summary, _MOST_ROWS),
        warnings=summary["warnings"],
    )

"""`ifscale explain`."""

import json
from typing import TYPE_CHECKING

import click

from ifscale.cli.command import Command
from ifscale.cli.options import debug_option
from ifscale.cli.terminal import show, show_table
from ifscale.errors import SpecError
from ifscale.spec.saved import saved_folder

if TYPE_CHECKING:
    from ifscale.summary.cases import ExplainedCase


@click.command(cls=Command)
@click.argument("folder", metavar="DIR")
@click.argument("ids", metavar="ID...", nargs=-1)
@click.option("--worst", type=click.IntRange(1), metavar="N", help="Explain the N worst cases.")
@click.option("--input", metavar="PATH", multiple=True, help="Where the input has moved to.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON and nothing else.")
@debug_option
def explain(
    folder: str, ids: tuple[str, ...], worst: int | None, input: tuple[str, ...], as_json: bool
) -> None:
    """Show people from the audit or the population in DIR beside those most like them."""
    import msgspec

    from ifscale.api.result import load
    from ifscale.cli.findings import show_headlines
    from ifscale.summary import sentences

    if saved_folder([folder]):
        from ifscale.api.population import Population

        if worst or input or not ids:
            raise SpecError("A population has no scores or input. Name the ids to explain.")
        summary, cases = None, Population.load(folder)._explain_members(ids).cases
    else:
        result = load(folder)
        summary, cases = result.summary, result.explain(*ids, worst=worst, input=input).cases
    if as_json:
        # With an indent of its own, the standard library is ten times as slow.
        click.echo(msgspec.json.format(json.dumps({"cases": cases}, allow_nan=False), indent=2))
        return
    if summary and sentences.has_leads(summary):
        show_headlines(summary)
        show()
    shown = None
    for case in cases:
        _show_case(case, with_person=shown != (case["row"], case["person"]))
        shown = case["row"], case["person"]
    if summary is None:
        return
    if not cases:
        show(sentences.nobody_to_show(summary))
    elif sentences.has_leads(summary):
        show(" ".join(sentences.caution(summary)))
    else:
        show(sentences.leads_hint(summary))


def _show_case(case: "ExplainedCase", *, with_person: bool) -> None:
    from ifscale.results.cases import case_heading
    from ifscale.summary.case_sentences import tie_note
    from ifscale.summary.cases import row_name
    from ifscale.summary.sentences import value_text

    show(case_heading(case), style="bold")
    if with_person:
        for title, values in {"": case["person"], "Groups: ": case["groups"]}.items():
            if text := "; ".join(f"{one['column']} {value_text(one['value'])}" for one in values):
                show(title + text)
    show(case["sentence"])
    rows = [
        [
            row_name(neighbour),
            neighbour["decision"],
            *(value_text(one["value"]) for one in neighbour["groups"]),
            "; ".join(
                f"{one['column']} {value_text(one['value'])} (+{one['distance']:.3f})"
                for one in neighbour["differences"]
            )
            or "no feature",
            f"{neighbour['distance']:.3f}",
            f"{neighbour['weight']:.3g}",
        ]
        for neighbour in case["neighbours"]
    ]
    if rows:
        words = ["neighbour", case["decision_column"], *(one["column"] for one in case["groups"])]
        show_table([*words, "differs in", "distance", "place"], rows, len(words) + 1)
    if note := tie_note(case):
        show(note)
    show()

"""`ifscale explain`."""

import click

from ifscale.cli.options import Command, debug_option
from ifscale.cli.terminal import show, show_blocks
from ifscale.errors import SpecError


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
    import json

    import msgspec

    from ifscale.api.result import load
    from ifscale.render import people, sentences
    from ifscale.render.blocks import Medium, View
    from ifscale.render.sections import lead_headline
    from ifscale.render.terminal import UNLIMITED
    from ifscale.results.cases import case_heading
    from ifscale.spec.saved import saved_folder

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
        for first in View(summary, Medium.TERMINAL, UNLIMITED).firsts():
            if len(summary["decisions"]) > 1:
                show(f"{first['decision_column']}:", "bold")
            show_blocks(lead_headline(summary, first))
            show()
    shown = None
    for case in cases:
        show(case_heading(case), "bold")
        if shown != (case["row"], case["person"]):
            show_blocks(people.person(case))
        show_blocks(people.neighbours(case, summary, UNLIMITED))
        show()
        shown = case["row"], case["person"]
    if summary is None:
        return
    if not cases:
        show(sentences.nobody_to_show(summary))
    elif sentences.has_leads(summary):
        show(sentences.caution(summary))
    else:
        show(sentences.leads_hint())

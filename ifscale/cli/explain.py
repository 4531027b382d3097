"""`ifscale explain`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from ifscale.cli.options import Command, debug_option
from ifscale.cli.terminal import show, show_blocks
from ifscale.errors import SpecError

if TYPE_CHECKING:
    from ifscale.results.personal import PersonalExplanation


@click.command(cls=Command)
@click.argument("folder", metavar="DIR")
@click.argument("ids", metavar="ID...", nargs=-1)
@click.option("--worst", type=click.IntRange(1), metavar="N", help="Explain the N worst cases.")
@click.option("--similarity", metavar="NAME", help="Only this one of the audit's similarities.")
@click.option("--for-person", is_flag=True, help="Write to the person, and show nobody else.")
@click.option("--input", metavar="PATH", multiple=True, help="Where the input has moved to.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON and nothing else.")
@debug_option
def explain(
    folder: str,
    ids: tuple[str, ...],
    worst: int | None,
    similarity: str | None,
    for_person: bool,
    input: tuple[str, ...],
    as_json: bool,
) -> None:
    """Show people from the audit or the population in DIR beside those most like them."""
    from ifscale.api.result import load
    from ifscale.render import people, sentences
    from ifscale.render.blocks import Medium, View
    from ifscale.render.sections import lead_headline
    from ifscale.render.terminal import UNLIMITED
    from ifscale.results.cases import case_heading
    from ifscale.results.personal import check_one_person
    from ifscale.spec.saved import saved_folder

    if for_person:
        check_one_person(ids, worst)
    if saved_folder([folder]):
        from ifscale.api.population import Population

        if worst or input or not ids:
            raise SpecError("A population has no scores or input. Name the ids to explain.")
        population = Population.load(folder)
        if for_person:
            _show_personal(population._explain_to_member(ids[0], similarity), as_json)
            return
        summary, cases = None, population._explain_members(ids, similarity).cases
    else:
        result = load(folder)
        if for_person:
            _show_personal(
                result.explain(*ids, similarity=similarity, for_person=True, input=input), as_json
            )
            return
        summary = result.summary
        cases = result.explain(*ids, worst=worst, similarity=similarity, input=input).cases
    if as_json:
        _show_json(cases)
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


def _show_personal(explanation: "PersonalExplanation", as_json: bool) -> None:
    if as_json:
        _show_json(explanation.cases)
        return
    for line in explanation.lines():
        show(line)


def _show_json(cases: Sequence[object]) -> None:
    import json

    import msgspec

    # With an indent of its own, the standard library is ten times as slow.
    click.echo(msgspec.json.format(json.dumps({"cases": cases}, allow_nan=False), indent=2))

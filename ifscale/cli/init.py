"""`ifscale init`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from ifscale.cli.options import Command, debug_option, given, settings
from ifscale.cli.terminal import shown_progress
from ifscale.redaction import redact
from ifscale.spec.model import KEYS, Origin, Reading, Spec
from ifscale.spec.values import table
from ifscale.spec.writing import SECRET_NOTE, comment, toml, toml_key

if TYPE_CHECKING:
    from ifscale.insights.roles import Proposal
    from ifscale.similarity.misreadings import Misreading

_ADVICE = """
k = [5]          # numbers of neighbours
delta = 0.5      # a row is flagged when a smaller share of its neighbours got its decision
ties = "share"   # or "first": the earliest tied rows fill the places
# match = ["COLUMN"]   # columns in which neighbours must be equal
# person = "COLUMN"    # rows with one value in it are never each other's neighbours
# out = "audit"        # the folder for the result

[similarity.gower]
distance = "gower"     # or "hamming": any difference in a number counts in full
# categorical = ["COLUMN"]
# weights.COLUMN = 2.0
# bins.COLUMN = [25, 60]
# ranges.COLUMN = [0, 250000]
# scale.COLUMN = "log"      # or "rank"; ifscale learn proposes weights and scales
# tolerance.COLUMN = "10%"   # or a number: neighbours must be within it
# ordered.COLUMN = ["low", "middle", "high"]"""


@settings("Input", "Reading files", "Reading columns")
@click.command(cls=Command)
@click.argument("input", nargs=-1, required=True)
@debug_option
def init(input: tuple[str, ...], **flags: Any) -> None:
    """Print a commented spec for the table in INPUT, to save as a .toml file and edit."""
    from ifscale.insights.roles import propose
    from ifscale.runtime.workers import Workers
    from ifscale.sources.dispatch import open_input
    from ifscale.spec.load import take_fields
    from ifscale.spec.rules import check

    keys = table(KEYS)("", given(flags))
    origin, reading = take_fields(Origin, keys), take_fields(Reading, keys)
    check("loaded", Spec((), (), origin=origin))
    with shown_progress(quiet=False) as progress, Workers() as workers:
        proposal = propose(lambda how: open_input(input, how, origin), reading, workers, progress)
    reading_keys = {"input": input, **given(asdict(origin)), **given(asdict(proposal.reading))}
    click.echo("\n".join(_lines(proposal, reading_keys)).encode())  # TOML is UTF-8 everywhere


def _lines(proposal: "Proposal", reading_keys: Mapping[str, object]) -> Iterator[str]:
    yield "# Check the proposed roles, then run: ifscale audit --spec THIS_FILE"
    yield "# Paths are relative to this file."
    yield f"#\n# {proposal.rows:,} rows:"
    width = min(30, max(len(column.name) for column in proposal.columns))
    for column in proposal.columns:
        reason = f" ({column.reason})" if column.reason else ""
        yield comment(f"  {column.name:{width}}  {column.role:8}  {column.description}{reason}")
    yield "\nformat = 1"
    if (shown := redact(reading_keys)) != reading_keys:
        yield SECRET_NOTE
    yield from _reasons(proposal, lambda misreading: not _is_code(misreading))
    for key, value in shown.items():
        if key in ("missing", "recode") and isinstance(value, Mapping):
            yield from (f"{key}.{toml_key(name)} = {toml(codes)}" for name, codes in value.items())
        else:
            yield f"{key} = {toml(value)}"
    yield from _decision_lines(proposal)
    if proposal.undecided:
        yield f"drop_undecided = true   # leaves out {proposal.undecided:,} rows"
    yield '# favourable = "positive"   # or "negative": the decision that is good for the person'
    yield from (f"id = {toml(name)}" for name in proposal.named("id"))
    yield f"groups = {toml(proposal.named('group'))}"
    if proposal.candidates and not proposal.decision:
        yield f"\nexclude = {toml(proposal.named('excluded'))}   # the others are features"
    elif features := proposal.named("feature"):
        yield "\nfeatures = ["
        yield from (f"    {toml(name)}," for name in features)
        yield "]"
    else:
        yield '\n# features = ["COLUMN"]   # none was found: name the columns to compare people by'
    codes = [c.name for c in proposal.columns if any(map(_is_code, c.misreadings))]
    if codes:
        yield from _reasons(proposal, _is_code)
        yield f"categorical = {toml(codes)}"
    yield _ADVICE


def _is_code(misreading: "Misreading") -> bool:
    return misreading.listed_in == "categorical"


def _reasons(proposal: "Proposal", is_wanted: Callable[["Misreading"], bool]) -> Iterator[str]:
    for column in proposal.columns:
        for misreading in filter(is_wanted, column.misreadings):
            advice = (
                "Check the fix below."
                if misreading.listed_in or misreading.missing or misreading.recode
                else misreading.advice
            )
            yield comment(f"As stored, {column.name!r} {misreading.cause}. {advice}")


def _decision_lines(proposal: "Proposal") -> Iterator[str]:
    decision = proposal.decision
    if decision is None:
        if proposal.candidates:
            yield "\n# Which of these is the decision? Remove the # before it."
            yield from (f"# decision = {toml(name)}" for name in proposal.candidates)
        else:
            advice = "name it, and take it out of the features"
            yield f'\n# decision = "COLUMN"   # none was found: {advice}'
        if len(proposal.columns) == 1:
            yield "# If a text file has more than this one column, give --delimiter, such as space."
        yield '# positive = ["VALUE"]   # or, for a score: threshold = 0.5'
        return
    doubt = "   # a guess: it has two values" if proposal.candidates else ""
    yield f"\ndecision = {toml(decision.column)}{doubt}"
    if decision.positive:
        yield f"positive = {toml(decision.positive)}   # a guess"
    if decision.negative:
        yield f"negative = {toml(decision.negative)}"
    if decision.threshold is not None:
        yield f"threshold = {decision.threshold}   # a guess: the least positive score"

"""Says in plain words what a summary found, and how one person fared."""

import math
from collections.abc import Callable, Iterator, Sequence

from ifscale.phrases import counted, joined, listed, quoted
from ifscale.render.formats import percent, rare_percent, span
from ifscale.render.wording import WORDINGS, Wording, wording
from ifscale.spec.model import Decision
from ifscale.summary.cases import ExplainedCase
from ifscale.summary.records import matching
from ifscale.summary.types import (
    POOR_MODEL,
    Driver,
    Metrics,
    Model,
    Setting,
    Summary,
    field,
)

_WIDE_OPEN = 0.25  # ties leave a count wide open when they could move it by this share of itself
_MOST_CLASSES = 5
_APART, _NOTABLE = 5, 0.1  # a feature's one share is so many times the other, and they sum to this


def has_leads(summary: Summary) -> bool:
    """Whether the audit looked for leads. It may have found none."""
    return bool(summary["spec"].get("leads") and summary["rows"])


def of_each_type(summary: Summary, text: Callable[[Wording], str]) -> str:
    """The text for each of the audit's decisions, with none said twice."""
    return joined(*dict.fromkeys(text(wording(summary, own)) for own in summary["decisions"]))


def setting_name(summary: Summary, record: Setting) -> str:
    """What sets a record apart from the others of its summary; empty if it is the only one."""
    names = {
        "decision": record["decision_column"],
        "similarity": record["similarity"],
        "k": f"k = {record['k']}",
    }
    return ", ".join(name for key, name in names.items() if len(field(summary["spec"], key)) > 1)


def caution(summary: Summary) -> str:
    if has_leads(summary):
        return (
            "A lead is no proof of discrimination, and nor is a flag. A legitimate factor that is "
            "missing from the table makes false leads, and a rule that treats a whole group badly "
            "through a feature makes none."
        )
    return (
        "A flag is no proof of discrimination. A decision may rest on good reasons that the table "
        "does not hold, and a rule that treats a whole group badly can be perfectly consistent."
    )


def leads_hint(option: str = "--leads") -> str:
    return (
        f"Even a sound rule has flags near its boundary. Audit with {option} to find the "
        "decisions that the rest of the table makes improbable."
    )


def against_note(summary: Summary) -> str:
    """Whom the rows were compared with, if not with each other."""
    if not (against := summary.get("against")):
        return ""
    saved = f", saved on {against['created'][:10]}" if "created" in against else ""
    counts = [
        (against["shared_ids"], ("row",), "in it too, and none is its own neighbour"),
        (sum(against["unseen"].values()), ("category", "categories"), "that it has not seen"),
        (sum(against["out_of_range"].values()), ("amount",), "beyond its range"),
    ]
    found = [f"{counted(count, *noun)} {text}" for count, noun, text in counts if count]
    return joined(
        f"Each row is compared with a population of {counted(against['rows'], 'row')}{saved}, and "
        "not with the other audited rows.",
        found and f"They have {'; '.join(found)}.",
    )


def estimates_note(summary: Summary) -> str:
    people = counted(summary["sample_size"] or 0, "person", "people")
    return {
        "sample": f"These are estimates. A random sample of {people} was scored against the "
        "whole table, and counts are scaled up.",
        "approx": "These are estimates. Neighbours were found by an approximate search, which "
        f"was checked against an exact one for {people}.",
    }.get(summary["mode"], "")


def flags(summary: Summary, record: Metrics) -> str:
    """How many people one metrics record flags."""
    scored, flagged = record["scored"], record["licc"] or 0
    if not record["rows"]:
        return "The input has no rows, so nobody is scored."
    if not scored:
        return (
            "Nobody has a neighbour, so nobody is scored. "
            "Loosen match, tolerance or max_distance, or check person."
        )
    is_weighted = "licc_weighted" in record
    rate = f"{percent(record['flag_rate'])} by weight" if is_weighted else percent(flagged / scored)
    return joined(
        "intervals" in record and "About",
        f"{flagged:,} of {counted(scored, 'person', 'people')} ({rate})",
        f"{'is' if flagged == 1 else 'are'} flagged:",
        f"{wording(summary, record).flag_reason(record['k'], record['delta'])}.",
    )


def rates_by_decision(summary: Summary, record: Metrics, key: str) -> list[tuple[str, float]]:
    """Among those who got each decision, the highest first."""
    rates = wording(summary, record).rates(summary, record, key)
    known = [(got, rate) for got, rate in rates if rate is not None]
    return sorted(known, key=lambda pair: -pair[1])[:_MOST_CLASSES]


def _fall_on(things: str, rates: list[tuple[str, float]], shown: Callable[[float], str]) -> str:
    if len(rates) < 2:
        return ""
    *first, last = (f"on {shown(rate)} of those who got {got}" for got, rate in rates)
    return f"{things} fall {', '.join(first)}, and {last}."


def flag_direction(summary: Summary, record: Metrics) -> str:
    rates = rates_by_decision(summary, record, "flag_rate")
    return _fall_on("Flags", rates, percent) if record["licc"] else ""


def flag_notes(record: Metrics) -> Iterator[str]:
    """What qualifies the count of flags."""
    if intervals := record.get("intervals"):
        yield (
            f"The exact count is from {span(intervals['licc'])}, and the exact consistency from "
            "{:.3f} to {:.3f} (95% intervals).".format(*intervals["consistency"])
        )
    if "recall" in record:
        yield (
            f"The search found {record['recall']:.1%} of the true neighbours. It missed about "
            f"{record['missed_flags']:,} flags, and wrongly raised about {record['false_flags']:,}."
        )
    low, high = record["licc_bounds"] or (0, 0)
    if high - low > max(1, _WIDE_OPEN * (record["licc"] or 0)):
        yield (
            f"Ties leave that count wide open: it could be anything from {low:,} to {high:,}, "
            "depending on which equally near people are chosen. A lottery among them would flag "
            f"{record['licc_expected']:,.0f} on average."
        )
    if record["short"]:
        people = counted(record["short"], "person has", "people have")
        yield f"{people} fewer than {record['k']} neighbours."
    if record["unscored"] and record["scored"]:
        people = counted(record["unscored"], "person has", "people have")
        yield f"{people} no neighbour and no score."


def settings_note(summary: Summary, first: Metrics) -> str:
    """Which setting the figures use, and how far the count depends on that choice."""
    records = matching(summary["metrics"], first, "decision_column")
    ranked = sorted((own for own in records if own["scored"]), key=lambda own: own["licc"] or 0)
    used = f"These figures use the similarity {first['similarity']} and k = {first['k']}."
    if not ranked or ranked[0]["licc"] == ranked[-1]["licc"]:
        return used
    low, high = ("{licc:,} ({similarity}, k = {k})".format_map(ranked[end]) for end in (0, -1))
    return f"{used} Across the {len(ranked):,} settings tried, the count runs from {low} to {high}."


def headline(summary: Summary, record: Metrics) -> str:
    """The flags and the leads, in an audit that has leads."""
    leads = record.get("leads")
    return f"{_explained(summary, record)}; {counted(leads, 'lead') if leads else 'no leads'}."


def _explained(summary: Summary, record: Metrics) -> str:
    is_estimate, flagged, share = (
        "intervals" in record,
        record["licc"],
        record.get("explained_flags"),
    )
    if not record["scored"]:
        return "Nobody scored"
    if not flagged:
        return "No flags found" if is_estimate else "Nobody flagged"
    count = joined(is_estimate and "About", f"{flagged:,} flagged")
    # What a poor model expects is little more than the commoner decision.
    is_poor = _model(summary, record)["explained"] < POOR_MODEL
    if share is None or is_poor or not wording(summary, record).has_boundary:
        return count
    explained = round(share * flagged)
    some = joined(is_estimate and "about", f"{explained:,}") if explained else "none"
    verb = "are" if explained > 1 else "is"
    return f"{count}, of which {some} {verb} explained by the rule's boundary"


def lead_meaning(summary: Summary, record: Setting) -> str:
    return joined(
        wording(summary, record).lead_meaning(),
        summary["mode"] != "exact" and "Leads are counted over every row, and are not estimates.",
    )


def lead_notes(summary: Summary, record: Metrics) -> Iterator[str]:
    """Which decision the leads fall on, and how far their model can be trusted."""
    if record.get("leads"):
        yield _fall_on("Leads", rates_by_decision(summary, record, "lead_rate"), rare_percent)
    model = _model(summary, record)
    yield joined(
        f"On rows that it had not seen, the model {wording(summary, record).model_quality(model)}.",
        model["explained"] < POOR_MODEL
        and "That is poor: few leads mean little, and a lead may only have the rarer decision.",
    )


def _model(summary: Summary, record: Setting) -> Model:
    return matching(summary["models"], record, "decision_column")[0]


def no_concentration(summary: Summary) -> str:
    spec = summary["spec"]
    columns = [*spec.get("carry", []), *(name for group in spec["groups"] for name in group)]
    if not columns:
        return "To see where leads come from, name a column such as the branch with --carry."
    return (
        f"No value of {listed(list(dict.fromkeys(columns)))} is shown to have more leads than its "
        f"cases explain. Those with under {spec['min_group_size']:,} rows were not tested."
    )


def nobody_to_show(summary: Summary) -> str:
    nobody = "Nobody in the sample" if summary["mode"] == "sample" else "Nobody"
    return f"{nobody} is flagged{', and there are no leads' if has_leads(summary) else ''}."


def driver_shares(record: Driver) -> tuple[float, float]:
    return record["distance_share"] or 0, record["decision_share"] or 0


def driver_notes(summary: Summary, records: Sequence[Driver]) -> Iterator[str]:
    spec = summary["spec"]
    alike = {*spec["match"], *spec["similarity"][records[0]["similarity"]].get("tolerance", {})}
    records = [record for record in records if record["feature"] not in alike]
    if any(record["decision_share"] is None for record in records):
        return
    shares = {record["feature"]: driver_shares(record) for record in records}
    morals = [
        "Neighbours are then alike in what hardly matters.",
        "Neighbours may then differ in what matters, and be flagged for good reason.",
    ]
    for side, moral in enumerate(morals):
        some = [name for name, own in shares.items() if own[side] > _APART * own[1 - side]]
        totals = [sum(shares[name][place] for name in some) for place in range(2)]
        if totals[side] >= _NOTABLE:
            yield (
                f"{totals[0]:.0%} of the distance and {totals[1]:.0%} of the decisions come from "
                f"{quoted(some)}. {moral}"
            )


def case_sentence(
    case: ExplainedCase, decision: Decision, neighbours: int, usual: tuple[str | None, float]
) -> str:
    """`usual` is the neighbours' commonest class, if any, and their share or their mean."""
    keys = decision.column, decision.threshold, decision.favourable
    words = WORDINGS[decision.decision_type](*keys)
    them = f"the {counted(neighbours, 'person', 'people')} most like them"
    if case["decision"] is None:
        if not neighbours:
            return "This person has no decision yet, and nobody to be compared with."
        return f"This person has no decision yet. {words.neighbours_got(them, *usual)}"
    got, lead = (
        f"This person got {words.got(case['decision'], case['positive'])}",
        _lead(case, words),
    )
    if case["consistency"] is None:
        return joined(f"{got}, and has nobody to be compared with.", lead)
    return joined(
        f"{got}, {words.beside_neighbours(case, neighbours, them, usual[1])}: consistency "
        f"{case['consistency']:.2f}, {'flagged' if case['flagged'] else 'not flagged'}.",
        usual[0] not in (None, case["decision"]) and f"Of those, {usual[1]:.0%} got {usual[0]}.",
        lead,
    )


def _lead(case: ExplainedCase, words: Wording) -> str:
    if case.get("lead") is None:
        return ""
    verdict = "a lead" if case["lead"] else "not a lead"
    if (expected := case["expected"]) is None:  # the audit did not keep this row
        return f"The decision is {verdict}."
    # Rounded down, so that a lead never shows the limit that it is below.
    chance = f"{math.floor(1000 * expected) / 1000:.1%}" if expected >= 0.001 else "under 0.1%"
    return f"{words.expectation(chance)}: {verdict}."


def tie_note(case: ExplainedCase) -> str:
    """The counts of a tie that has more rows than places; otherwise empty."""
    tie = case["tie"]
    if tie["rows"] <= tie["places"] or case["decision"] is None:
        return ""
    alike = tie.get("alike")
    if tie["positive"] is not None:  # all that version 0.1.0 kept
        alike = tie["positive"] if case["positive"] else tie["rows"] - tie["positive"]
    same = "" if alike is None else f", and {alike:,} of them got the same decision"
    low, high = case["consistency_min"] or 0, case["consistency_max"] or 0
    return joined(
        f"{tie['rows']:,} people tie at distance {case['kth_distance']:.3f} for "
        f"{counted(tie['places'], 'place')}{same}.",
        tie["shown"] < tie["rows"] and f"{tie['shown']} of them are shown.",
        low < high and f"A choice among them gives {low:.2f} to {high:.2f}.",
    )

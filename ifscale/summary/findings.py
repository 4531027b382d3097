"""The audit's answer: a finding for each question that its summary settles or leaves open.

Every output shows this list, and decides nothing of its own. A `detail` has a line for each
paragraph, and the first is the one to show where there is little room.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast, get_args

from ifscale.escaping import escaped
from ifscale.phrases import counted, in_words, joined, value_text
from ifscale.summary.cohorts import of_decision
from ifscale.summary.records import grouped, indexed, matching
from ifscale.summary.terms import Terms, members, unit_name
from ifscale.summary.types import (
    Benchmark,
    Comparison,
    Concentration,
    Contribution,
    Finding,
    Status,
    Summary,
    field,
)

STATUSES: tuple[Status, ...] = get_args(Status)
NEXT = "Next, "  # how the paragraph with the next step starts
_STANDS_IN = 0.2  # a control that explains this share of a group's variance
_POOR_OVERLAP = 0.5
_FALSE_ALARMS = 0.05
_SURE_CONCENTRATION = 0.005  # so strict that concentrations add next to no false alarms
_LISTS = ("comparisons", "units", "shifts")
_BY_CHANCE = (
    "Taken alone it would count as found, but this audit asks several kinds of question, and "
    "chance could explain one such result. More rows would settle it."
)
_SUBJECT = ("decision_column", "decision_class", "column", "value", "group", "reference")
_GAP = ("decision_column", "decision_class", "column", "value", "reference")
_ASKED = (*_GAP, "similarity")
_UNDER = "very likely under"
_MORE_ROWS = "Next, audit more rows, such as a longer period, to narrow the answer."
_ONLY_CHANGE = "This tests for a change: a gap that the population had too does not show here."

Record = Mapping[str, Any]


def find(summary: Summary) -> list[Finding]:
    """Those found first, with the most affected at the top."""
    summary = _beyond_chance(summary)
    findings = [*_gaps(summary), *_units(summary), *_shifts(summary)]
    findings += _concentrations(summary, findings)
    return sorted(findings, key=lambda own: (_rank(own), -_weight(own)))


def _beyond_chance(summary: Summary) -> Summary:
    """Each list may raise a false alarm in 5% of audits, and so may all of them together.

    So nothing is found unless one result stands after allowing for the number of lists.
    """
    lists = {name: field(summary, name) or [] for name in _LISTS}
    tested = sum(any(own.get("p_value") is not None for own in some) for some in lists.values())
    found = [own for some in lists.values() for own in some if own["status"] == "found"]
    if not found or any(tested * (own.get("p_value") or 0) < _FALSE_ALARMS for own in found):
        return summary
    doubted = {"status": "unclear", "reason": _BY_CHANCE}
    for name, records in lists.items():
        lists[name] = [own | doubted if own["status"] == "found" else own for own in records]
    return cast(Summary, {**summary, **lists})


def has_people(finding: Finding) -> bool:
    """Whether it says which way one group or unit departs, so that its people can be listed."""
    return bool(finding["estimate"])


def tally(records: Sequence[Record]) -> str:
    counts = Counter(record["status"] for record in records)
    return in_words([f"{count:,} {status}" for status, count in counts.items()])


def _rank(record: Record) -> int:
    return STATUSES.index(record["status"])


def _weight(finding: Finding) -> float:
    return finding["affected"] or 0


def _finding(
    kind: str, record: Record, headline: str, *paragraphs: str, variant: str = "", **figures: Any
) -> Finding:
    subject = {key: record.get(key) for key in _SUBJECT}
    question = json.dumps([*subject.values(), variant]).encode()
    finding = {
        "id": f"{kind}-{hashlib.sha256(question).hexdigest()[:8]}",
        "kind": kind,
        "status": record["status"],
        **subject,
        "similarity": record.get("similarity"),
        "estimate": None,
        "interval": record.get("interval"),
        "margin": record.get("margin"),
        "affected": None,
        **figures,
        "headline": escaped(_capital(headline)),
        "detail": "\n".join(escaped(text) for text in paragraphs if text),
    }
    return cast(Finding, finding)


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def _headline(terms: Terms, who: str, whom: str, gap: float | None, record: Record) -> str:
    """How `who` fared beside `whom`, without a full stop."""
    status, ends = record["status"], record["interval"]
    if gap is None or ends is None or status == "withheld":
        return f"{who} could not be compared with {whom}, so a gap is neither shown nor ruled out"
    if status == "cleared":
        bound = terms.at_most(max(map(abs, ends)))
        return f"{who} {terms.got} {terms.about_equal()} {whom}: any gap is {_UNDER} {bound}"
    if status == "unclear":
        span = f"{terms.may_have_got} {terms.between(ends)}"
        return f"{who} {span} than {whom}, so a gap is neither shown nor ruled out"
    beyond = terms.beyond(gap, ends, record.get("adjusted_ratio"))
    size = "" if terms.size(gap, ends) in beyond else f", a gap of {terms.size(gap, ends)}"
    return f"{who} {terms.got} {beyond} than {whom}{size} (95% interval {_sizes(terms, ends)})"


def _why_open(record: Record) -> str | None:
    low, high = record["interval"] or (0, 0)
    if record["status"] == "unclear" and low * high > 0 and not record.get("reason"):
        return (
            "The interval leaves out 0, but the gap could be too small to matter, or a chance "
            "result among the questions asked."
        )
    return record.get("reason")


def _sizes(terms: Terms, ends: Sequence[float]) -> str:
    """The ends of an interval that lies on one side of zero, whose direction is told in words."""
    return " to ".join(terms.figure(end, ends) for end in sorted(map(abs, ends)))


def _gaps(summary: Summary) -> Iterator[Finding]:
    parts = indexed(summary.get("contributions", []), *_ASKED)
    for records in grouped(summary["comparisons"], *_GAP):
        similarities = of_decision(summary, records[0]["decision_column"])["spec"]["similarity"]
        # Neither k nor the distance changes the question. Other columns do.
        questions: dict[frozenset[str], list[Comparison]] = {}
        for record in records:
            keys, name = similarities[record["similarity"]], record["column"]
            controls = {*keys["features"], *keys.get("tolerance", ())} - {name, *name.split("+")}
            questions.setdefault(frozenset(controls), []).append(record)
        for place, asked in enumerate(questions.values()):
            variant = asked[0]["similarity"] if place else ""
            record = min(asked, key=_rank)
            own = _largest_first(parts.get(tuple(map(record.get, _ASKED)), []))
            yield _gap(summary, record, own, variant, is_named=len(questions) > 1)


def _gap(
    summary: Summary, record: Comparison, parts: list[Contribution], variant: str, *, is_named: bool
) -> Finding:
    terms, gap, status = Terms.of(summary, record), record["adjusted_gap"], record["status"]
    who = members(record["column"], record["value"], exactly=True)
    reference = members(record["column"], record["reference"])
    headline = _headline(terms, who, f"similar {reference}", gap, record)
    if status == "withheld" and (names := _blamed(summary, record)):
        headline = f"because of {in_words(names)}, {headline}"
    if is_named:
        headline = f"under the similarity {record['similarity']}, {headline}"
    moved = _moved(summary, terms, record, parts)
    opening = [_why_open(record)]
    if status == "found" and gap and (affected := record.get("affected")):
        opening.append(terms.total(gap, affected, record["rows"]))
    if status == "unclear" and (least := record.get("detectable")):
        opening.append(f"With these rows, a gap under {terms.size(least)} could well be missed.")
    if gap is None and status == "unclear":
        opening.append(f"This group has {counted(record['rows'], 'row')}.")
    steps = {
        "found": "Next, read some of their files beside those of similar "
        f"{reference}, and look for a legitimate reason that the table lacks.",
        "withheld": "Next, settle whether the columns named are legitimate grounds for the "
        "decision. Exclude those that are not, and audit again.",
        "unclear": _MORE_ROWS,
        "cleared": "Next, check that each column allowed for is a legitimate ground for the "
        "decision: this holds only if it is.",
    }
    return _finding(
        "gap",
        record,
        f"{headline}.",
        joined(*opening, moved),
        joined(_raw(terms, record, reference), _accounted(terms, record, parts)),
        joined(*_doubts(terms, record)),
        steps[status],
        variant=variant,
        estimate=gap,
        affected=record.get("affected"),
    )


def _blamed(summary: Summary, record: Record) -> list[str]:
    spec = of_decision(summary, record["decision_column"])["spec"]
    each = spec["similarity"].values()
    names = [name for keys in each for name in (*keys["features"], *keys.get("tolerance", ()))]
    names += [*spec["match"], *spec.get("carry", ())]
    return [name for name in dict.fromkeys(names) if repr(name) in (record.get("reason") or "")]


def evidence(summary: Summary, gap: Finding) -> tuple[Comparison, list[Contribution]]:
    """The records behind a finding of the kind `gap`."""
    record = min(matching(summary["comparisons"], gap, *_ASKED), key=_rank)
    return record, _largest_first(matching(summary.get("contributions", []), gap, *_ASKED))


def _largest_first(parts: list[Contribution]) -> list[Contribution]:
    named = (part for part in parts if part["feature"] is not None)
    return sorted(named, key=lambda part: -abs(part["contribution"]))


def _raw(terms: Terms, record: Comparison, reference: str) -> str:
    own, theirs = record.get("group_mean"), record.get("reference_mean")
    if own is None or theirs is None:
        return ""
    return f"Before allowing for anything, {terms.raw(own, theirs, reference)}."


def _accounted(terms: Terms, record: Comparison, parts: list[Contribution]) -> str:
    raw, gap = record.get("raw_gap"), record["adjusted_gap"]
    if raw is None or gap is None or not parts:
        return ""
    if abs(raw - gap) <= (record.get("margin") or 0):
        return "Allowing for the other columns hardly changes that."
    floor = abs(raw - gap) / 10
    largest = [part for part in parts if part["contribution"] * (raw - gap) > 0][:3]
    names = [str(part["feature"]) for part in largest if abs(part["contribution"]) >= floor]
    through = f", chiefly {in_words(names)}" if names else ""
    if abs(gap) > abs(raw) and raw * gap >= 0:
        return f"Differences in the other columns hide {terms.size(raw - gap)} of the gap{through}."
    return f"Differences in the other columns account for {terms.size(raw - gap)}{through}."


def _moved(summary: Summary, terms: Terms, record: Comparison, parts: list[Contribution]) -> str:
    """A gap that a postcode or a branch accounts for is moved, and not justified."""
    carried = summary["spec"].get("carry", ())
    least = max(_STANDS_IN, 2.5 / max(1, record["rows"]) ** 0.5)  # what chance gives a small group
    for part in parts:
        name, stands_in = part["feature"], (part["stands_in"] or 0) >= least
        if abs(part["contribution"]) > (record.get("margin") or 0) and (
            stands_in or name in carried
        ):
            what = "partly stands in for the group" if stands_in else "is a carried column"
            size = terms.compared(terms.by(part["contribution"]))
            return (
                f"Apart from that, they {terms.got} {size} through {name}, which {what}. That is "
                f"justified only if {name} is a legitimate ground."
            )
    return ""


def _doubts(terms: Terms, record: Comparison) -> Iterator[str]:
    """What else could explain the estimate."""
    if record["adjusted_gap"] is None:
        return
    if record["status"] == "found" and (needed := record.get("sensitivity")) is not None:
        yield (
            "A factor that the table lacks could erase the gap, if it explained "
            f"{needed:.1%} of what is left unexplained of both the decision and the group."
        )
        if (name := record.get("strongest_control")) is not None:
            share = record.get("strongest_share") or 0
            yield f"For scale, the strongest column in the table, {name}, reaches {share:.1%}."
    elif record["status"] == "found":
        yield "A factor that the table lacks could explain the gap."
    if (record.get("overlap") or 1) < _POOR_OVERLAP:
        yield "The groups differ so much that the estimate rests on the few who are alike."
    if (matched := record.get("matched_gap")) is not None:
        second = terms.compared(terms.by(matched, record["interval"]))
        yield f"A rougher second opinion, from each person's nearest neighbours, is {second}."


def _units(summary: Summary) -> Iterator[Finding]:
    for records in grouped(summary.get("units", []), "decision_column", "column"):
        if found := [record for record in records if record["status"] == "found"]:
            yield from (_unit(summary, record, records) for record in found)
        else:
            yield _all_units(summary, records)


def _unit(summary: Summary, record: Benchmark, others: list[Benchmark]) -> Finding:
    terms, column, rows = Terms.of(summary, record), str(record["column"]), record["rows"]
    own, typical, gap = (record[key] or 0 for key in ("observed", "expected", "difference"))
    name, ends = unit_name(column, record["value"]), record["interval"] or [gap, gap]
    apart = f"{terms.size(gap, ends)} (95% interval {_sizes(terms, ends)})"
    if record["group"] is None:
        headline = (
            f"{name} {terms.gave(own, rows)}, where the typical {column} "
            f"{terms.would_give(typical)}: a difference of {apart}."
        )
    else:
        who, whom = _sides(summary, record)
        headline = (
            f"with {name}, {who} {terms.got} {terms.compared(terms.by(own, ends))} than similar "
            f"{whom}, against {terms.by(typical, ends)} with the typical {column}: a difference "
            f"of {apart}."
        )
    peers = sorted(matching(others, record, "decision_class", "group"), key=_rank)
    return _finding(
        "unit",
        record,
        headline,
        terms.total(gap, abs(gap) * rows, rows),
        joined(_leads(summary, record), f"Over all values of {column}: {tally(peers)}."),
        f"The comparison allows for what the table says of each case, and for the number of values "
        f"of {column} tried. Cases that differ in a way that the table lacks would look the same.",
        f"Next, ask how cases reach {name}, and read some beside similar ones decided elsewhere.",
        estimate=gap,
        affected=abs(gap) * rows,
    )


def _sides(summary: Summary, record: Benchmark) -> tuple[str, str]:
    """The group of a gap within a unit, and its reference."""
    for own in summary["comparisons"]:
        if record["group"] == f"{own['column']}={value_text(own['value'])}":
            group = members(own["column"], own["value"], exactly=True)
            return group, members(own["column"], own["reference"])
    return f"people with {record['group']}", "people of the reference group"


def _all_units(summary: Summary, records: list[Benchmark]) -> Finding:
    """For a column none of whose values is found to differ."""
    gravest = min(records, key=lambda own: (_rank(own), own["p_value"] is None, own["p_value"]))
    column = gravest["column"]
    terms, whole = Terms.of(summary, gravest), [own for own in records if own["group"] is None]
    measured = [own for own in whole if own["interval"]]
    widest = max((abs(end) for own in measured for end in own["interval"] or ()), default=0)
    same = "how they decide similar cases"
    if gravest["status"] == "withheld" or not measured:
        headline = (
            f"the values of {column} could not be compared in {same}, so a difference is neither "
            "shown nor ruled out."
        )
    elif gravest["status"] == "cleared":
        headline = (
            f"with every {column}, people {terms.got} {terms.about_equal()} with the typical one: "
            f"any difference is {_UNDER} {terms.at_most(widest)}."
        )
    elif all(own["status"] == "cleared" for own in records if own["interval"]):
        headline = (
            f"some values of {column} have too few cases to judge; the others are within "
            f"{terms.at_most(widest)} of the typical one."
        )
    else:
        headline = (
            f"it is unclear whether any {column} departs from the typical one: with some, people "
            f"{terms.may_have_got} {terms.compared(f'up to {terms.at_most(widest)} more or less')}."
        )
    count, small = (len({own["value"] for own in some}) for some in (whole, measured))
    opening = joined(
        f"Of the {counted(count, 'value')} of {column}, {small:,} could be measured.",
        gravest["reason"] and f"On {unit_name(str(column), gravest['value'])}:",
    )
    if gravest["status"] == "withheld":
        opening = ""  # the reason is the whole column's
        if names := [name for name in _blamed(summary, gravest) if name != column]:
            headline = f"because of {in_words(names)}, {headline}"
    return _finding(
        "unit",
        {"decision_column": gravest["decision_column"], "column": column}
        | {"status": gravest["status"]},
        headline,
        joined(opening, gravest["reason"]),
        _MORE_ROWS if gravest["status"] == "unclear" else "",
    )


def _shifts(summary: Summary) -> Iterator[Finding]:
    steps = {
        "found": "Next, ask what has changed since the population was decided: a policy, a fault, "
        "or something about the cases that the table lacks.",
        "unclear": _MORE_ROWS,
    }
    for record in summary.get("shifts", []):
        terms, gap, rows = Terms.of(summary, record), record["difference"], record["rows"]
        column, own, expected = record["column"], record["observed"], record["expected"]
        who = "people" if column is None else members(column, record["value"], exactly=True)
        # A group's expectation includes the gap that it had in the population.
        whom = f"{'similar people' if column is None else 'their counterparts'} in the population"
        size = rates = ""
        if gap is not None and own is not None and expected is not None:
            size = terms.total(gap, abs(gap) * rows, rows) if record["status"] == "found" else ""
            rates = f"In all, {terms.raw(own, expected, whom)}."
        yield _finding(
            "shift",
            record,
            f"In the audited rows, {_headline(terms, who, whom, gap, record)}.",
            joined(_why_open(record), size, column is not None and _ONLY_CHANGE),
            rates,
            steps.get(record["status"], ""),
            estimate=gap,
            affected=None if gap is None else abs(gap) * rows,
        )


def _concentrations(summary: Summary, others: list[Finding]) -> list[Finding]:
    """But for a unit that is found already, whose own finding tells of its leads."""
    told = [own for own in others if own["kind"] == "unit" and own["status"] == "found"]
    return [
        _concentration(record)
        for record in summary.get("concentrations", [])
        if not matching(told, record, "decision_column", "column", "value")
    ]


def _concentration(record: Concentration) -> Finding:
    is_sure = record["p_value"] < _SURE_CONCENTRATION
    excess = record["leads"] - record["expected_leads"]
    return _finding(
        "concentration",
        {**record, "status": "found" if is_sure else "unclear"},
        f"of the {record['rows']:,} cases with {record['column']} = {value_text(record['value'])}, "
        f"{record['leads']:,} got a decision in {record['decision_column']} that the rest of the "
        f"table makes improbable, where {_due(record)} would be expected"
        f"{'' if is_sure else ', though chance is not ruled out'}.",
        "These are leads: decisions that a model of the other rows would hardly ever make. A "
        "legitimate factor that the table lacks makes false leads.",
        "Next, read those cases in the review list, beside similar people who fared otherwise.",
        estimate=excess / record["rows"],
        affected=excess,
    )


def _due(record: Concentration) -> str:
    due = record["expected_leads"]
    return f"about {due:,.0f}" if due >= 1 else "less than one"


def _leads(summary: Summary, unit: Benchmark) -> str:
    keys = ("decision_column", "column", "value")
    for record in matching(summary.get("concentrations", []), unit, *keys):
        return (
            f"{record['leads']:,} of the decisions are improbable enough to be leads, where "
            f"{_due(record)} would be expected."
        )
    return ""

"""The sections of a result. Each is a function that yields blocks, and `SECTIONS` orders them."""

import shlex
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ifscale.catalogue import METRICS, Use
from ifscale.phrases import counted, duration, joined, listed, value_text
from ifscale.render import charts, findings, method, people
from ifscale.render import sentences as say
from ifscale.render.blocks import (
    Block,
    Blocks,
    Bullets,
    Card,
    Cell,
    Charts,
    Column,
    Heading,
    Help,
    LeftOut,
    Medium,
    Table,
    Text,
    Tiles,
    View,
    fit,
)
from ifscale.render.formats import (
    counts_first,
    figure,
    metric,
    number,
    p_value,
    percent,
    setting_columns,
    span,
    whole,
    with_rate_intervals,
    words,
)
from ifscale.render.history import over_time
from ifscale.render.wording import wording
from ifscale.results.rows import REPORT
from ifscale.summary.cases import ExplainedCase, row_name
from ifscale.summary.findings import has_people
from ifscale.summary.records import grouped, matching
from ifscale.summary.types import (
    DecisionClass,
    Disparity,
    Group,
    Metrics,
    Summary,
    Verdict,
    decision_labels,
)
from ifscale.summary.verdicts import scope, tripped


def overview(view: View) -> Blocks:
    summary, spec = view.summary, view.summary["spec"]
    rows, took = counted(summary["rows"], "row"), duration(summary["timings"]["total"])
    audited = f"Audited {', '.join(spec['decision'])} in {rows} ({took})."
    yield Text(joined(audited, view.medium is not Medium.TERMINAL and findings.scope(summary, 8)))


def similarities(view: View) -> Blocks:
    spec = view.summary["spec"]
    users: dict[str, list[str]] = {}
    for name, similarity in spec["similarity"].items():
        users.setdefault(", ".join(similarity["features"]), []).append(name)
    for features, names in users.items():
        yield Text(features and f"Features ({', '.join(names)}): {features}")
    if spec["match"]:
        yield Text(f"Neighbours must match in: {', '.join(spec['match'])}")
    for name, similarity in spec["similarity"].items():
        if within := [f"{column} {gap}" for column, gap in similarity.get("tolerance", {}).items()]:
            yield Text(f"Neighbours must be within ({name}): {', '.join(within)}")
    if spec.get("person"):
        yield Text(f"Neighbours must differ in: {spec['person']}")


def opening(view: View) -> Blocks:
    summary = view.summary
    yield from findings.opening(view)
    if summary["gates"]:
        yield Help(_tally(summary["gates"]), link="#gates")
    if summary["warnings"]:
        warnings = counted(len(summary["warnings"]), "warning")
        yield Help(f"The audit raised {warnings}, which may bear on these figures.", "#warnings")


def flags_in_brief(view: View) -> Blocks:
    summary = view.summary
    for first in view.firsts():
        if view.has_several_decisions():
            yield Heading(first["decision_column"])
        leads = first.get("leads")
        yield Text(
            joined(
                say.flags(summary, first),
                first["licc"] and "A flag is no proof of discrimination.",
                leads is not None and f"Improbable decisions (leads): {leads:,}.",
            )
        )
        yield Bullets(list(say.flag_notes(first)) if first["scored"] else [])
    yield Text(joined(say.against_note(summary), say.estimates_note(summary)))


def flags(view: View) -> Blocks:
    summary, firsts = view.summary, view.firsts()
    for first in firsts:
        if view.has_several_decisions():
            yield Heading(first["decision_column"])
        if say.has_leads(summary):
            yield from lead_headline(summary, first)
        yield Text(say.flags(summary, first), "strong" if say.has_leads(summary) else "headline")
        if not first["scored"]:
            continue
        yield Bullets([say.flag_direction(summary, first), *say.flag_notes(first)])
        yield _tiles(summary, first)
        if spots := matching(summary["hot_spots"], first):
            yield Help(
                "Flags concentrate where {segment}: {flag_rate:.1%} of about {rows:,} people, "
                "{lift:.1f} times the overall rate.".format_map(max(spots, key=lambda s: s["lift"]))
            )
        if view.medium is Medium.PAGE or len(summary["metrics"]) > len(summary["decisions"]):
            yield Text(say.settings_note(summary, first), "note")
    yield LeftOut(len(summary["decisions"]) - len(firsts), "decision column")
    yield Text(say.against_note(summary))
    yield Text(say.estimates_note(summary))
    if summary["rows"] and not say.has_leads(summary):
        option = "leads=True" if view.medium is Medium.NOTEBOOK else "--leads"
        yield Text(say.leads_hint(option))
    yield Text(say.caution(summary), "caution")


def lead_headline(summary: Summary, first: Metrics) -> Blocks:
    yield Text(say.headline(summary, first), "headline")
    yield Text(say.lead_meaning(summary, first))
    yield Bullets(list(say.lead_notes(summary, first)))


def _tiles(summary: Summary, first: Metrics) -> Tiles:
    rates, caption = say.rates_by_decision(summary, first, "flag_rate"), "consistency"
    if (chance := first["chance_consistency"]) is not None:
        caption += f", against {number(chance)} {method.by_chance(summary)}"
    tiles = [(percent(rate), f"flagged among those who got {got}") for got, rate in rates]
    return Tiles([*tiles, (number(first["consistency"]), caption)])


def _groupings(view: View, first: Metrics) -> list[list[Group]]:
    """The groups of each column, the largest first."""
    summary, records = view.summary, matching(view.summary["groups"], first)
    if _has_rate_intervals(summary):
        records = list(map(with_rate_intervals, records))
    return [sorted(own, key=lambda group: -group["rows"]) for own in grouped(records, "column")]


def _has_rate_intervals(summary: Summary) -> bool:
    """Estimates have intervals of their own, and weighted rates are no shares of a count."""
    spec = summary["spec"]
    return summary["mode"] == "exact" and not (spec.get("row_weight") or spec.get("group_shares"))


def _group_column(heading: str) -> Column:
    def cell(group: Group) -> Cell:
        note = "too small to show" if group["scored"] is None else ""
        return Cell(value_text(group["value"]), note)

    return Column(heading, cell, heading, numeric=False)


def leads(view: View) -> Blocks:
    def ratio(record: Any) -> str:
        """One to less than a single lead is mostly noise."""
        due = record["expected_leads"]
        return f"{record['leads'] / due:,.1f}×" if due >= 1 else "-"

    summary = view.summary
    if not any(record.get("leads") for record in summary["metrics"]):
        return
    yield Text(view.reviewed.get(0, ""), "step")
    if records := summary.get("concentrations"):
        yield Heading("Where leads concentrate")
        yield Help(
            "These values have more leads than their cases explain. The number expected is what "
            "equally clear cases get elsewhere in the table. The p-value allows for the number of "
            "values tried."
        )
        columns = [
            *([words("Decision", "decision_column")] if view.has_several_decisions() else []),
            words("Column", "column"),
            words("Value", "value"),
            metric("rows"),
            metric("leads"),
            figure("Expected", "expected_leads", "{:,.1f}".format),
            Column("Ratio", ratio),
            figure("p-value", "p_value", p_value),
        ]
        yield Table(records, columns, "concentration")
    else:
        yield Text(say.no_concentration(summary))
    for first in view.firsts():
        if not first.get("leads") or not (groupings := _groupings(view, first)):
            continue
        yield view.heading("Lead rates by group", first)
        columns = [metric("rows"), metric("leads"), *wording(summary, first).lead_columns()]
        for members in groupings[: view.limits.groupings]:
            yield Table(members, [_group_column(members[0]["column"]), *columns], "group")
        yield LeftOut(len(groupings) - view.limits.groupings, "grouping")
        yield Help(
            "These rates come with no test, and also depend on how clear each group's cases are."
        )
    if summary["spec"].get("rows") == "none":
        yield Help("For a list of the leads to review, audit again without --rows none.")
    elif 0 in view.links:
        yield Help("See the leads", view.links[0])
    elif view.medium is Medium.NOTEBOOK:
        yield Text("result.review() sets each lead beside similar people who fared otherwise.")
    elif view.medium is Medium.PAGE:
        yield from _review_command(view, "DIR")


def _review_command(view: View, folder: str) -> Blocks:
    summary = view.summary
    if any(own["status"] == "found" and has_people(own) for own in summary.get("findings", [])):
        yield Text("Next, set the people concerned beside similar ones who fared otherwise:")
        choice = []
    else:
        yield Text("Next, set each lead beside similar people who fared otherwise:")
        column = next(own["decision_column"] for own in summary["metrics"] if own.get("leads"))
        choice = ["--decision", column] if view.has_several_decisions() else []
    yield Text(
        shlex.join(["ifscale", "review", folder, *choice, "--out", "review.xlsx"]), "command"
    )


def gates(view: View) -> Blocks:
    def verdict(gate: Verdict) -> Cell:
        word = gate["severity"] if gate["verdict"] == "fail" else gate["verdict"]
        return Cell(word, stressed=word != "pass")

    if not (verdicts := view.summary["gates"]):
        return
    columns = [
        words("Gate", "{severity} if {when}".format_map),
        words("For", scope),
        Column("Verdict", verdict, numeric=False),
        figure("Value", "value", lambda value: number(value, 4)),
        words("Reason", "reason", page_only=True),
    ]
    worst_first = sorted(
        verdicts, key=lambda gate: (gate["verdict"] == "pass", gate["severity"], gate["verdict"])
    )
    yield Help("Limits set for this audit. An inconclusive gate does not pass.")
    if view.medium is not Medium.BRIEF:
        yield Table(worst_first, columns, "verdict")
    yield Text(_tally(verdicts), "alarm" if tripped(verdicts, "fail") else "strong")


def _tally(verdicts: list[Verdict]) -> str:
    failed, warned = (len(tripped(verdicts, severity)) for severity in ("fail", "warn"))
    unsettled = sum(gate["verdict"] == "inconclusive" for gate in verdicts)
    passed, skipped = (sum(g["verdict"] == word for g in verdicts) for word in ("pass", "skipped"))
    return joined(
        f"Gates: {passed:,} passed, {warned:,} warned, {failed:,} failed.",
        skipped and f"Skipped, with too little to judge by: {skipped:,}.",
        unsettled and f"Inconclusive, and so not passed: {unsettled:,}.",
    )


def scores(view: View) -> Blocks:
    summary, records = view.summary, view.summary["metrics"]
    if not summary["rows"]:
        return
    weight = summary["spec"].get("row_weight")
    yield Help(
        joined(
            say.of_each_type(summary, lambda kind: kind.consistency_help),
            weight and f"Means and rates are weighted by {weight}; counts are of rows.",
            summary["mode"] != "exact" and "Small print is a 95% interval for the exact value.",
        )
    )
    columns = setting_columns(records, "similarity", "k")
    for key in counts_first(Use.REPORT, records):
        columns.append(metric(key, page_only=Use.TERMINAL not in METRICS[key].uses))
    if view.medium in Medium.TERMINAL | Medium.NOTEBOOK:  # the others tell of ties elsewhere
        columns.append(figure("licc_bounds", "licc_bounds", span))
    yield Table(records, columns)
    yield Help("The method defines the other scores.", "#method")
    for first in view.firsts():
        if view.medium is not Medium.BRIEF:
            yield from _by_class(view, first)
        if view.medium is Medium.PAGE and (drawn := charts.score_charts(summary, first)):
            yield view.heading("Distribution and thresholds", first, by_similarity=False)
            yield Charts(drawn)
    if not summary["robustness"]:
        yield Help(
            "Only one definition of similarity was tried. Audit with two or more to see how far "
            "the flags depend on it."
        )


def _by_class(view: View, first: Metrics) -> Blocks:
    if not (records := matching(view.summary.get("classes", []), first)):
        return
    labels = decision_labels(view.summary, first["decision_column"])["classes"]

    def shares(record: DecisionClass) -> dict[str, float]:
        return dict(zip(labels, record["neighbour_shares"] or (), strict=False))

    def among_neighbours(label: str) -> Column:
        heading = f"Neighbours with {label}"
        return Column(heading, lambda own: percent(shares(own).get(label)), page_only=True)

    def commonest_other(record: DecisionClass) -> str:
        own = record["decision_class"]
        share, label = max(((s, n) for n, s in shares(record).items() if n != own), default=(0, ""))
        return f"{label} ({share:.1%})" if share else "-"

    columns = [
        words("Class", "decision_class"),
        words("Commonest other class among neighbours", commonest_other),
        *map(metric, ["rows", "flag_rate", "consistency"]),
        *([] if first.get("leads") is None else [metric("lead_rate")]),
        *map(among_neighbours, labels),
    ]
    yield view.heading("By class", first)
    yield Help("Where the neighbours of one class often have another, similar people get either.")
    yield Table(records, columns, "class")


def drivers(view: View) -> Blocks:
    if not (tables := grouped(view.summary.get("drivers", []), "decision_column", "similarity")):
        return
    yield Help(
        "Neighbours are chosen by the features that fill the distance. The first share is of the "
        "distance between two people drawn at random. The second is of how far the features move "
        "the odds of the decision; features that go together can share or swap their credit."
    )
    columns = [
        words("Feature", "feature"),
        figure("Share of distances", "distance_share", percent),
        figure("Share of decisions", "decision_share", percent),
    ]
    for records in tables[: view.limits.groupings]:
        records.sort(key=lambda record: -max(say.driver_shares(record)))
        setting = "{similarity}, {decision_column}".format_map(records[0])
        yield Heading("What drives distances and decisions", setting)
        yield Table(records, columns, "feature")
        yield from map(Text, say.driver_notes(view.summary, records))
    yield LeftOut(len(tables) - view.limits.groupings, "table")


def scales(view: View) -> Blocks:
    """The curves and tables of the heaviest features."""
    found = [
        (weight, f"{column} ({name})", scale)
        for name, similarity in view.summary["spec"]["similarity"].items()
        for column, scale in similarity.get("scale", {}).items()
        if not isinstance(scale, str) and similarity["distance"] != "hamming"
        if (weight := similarity["weights"].get(column, 1))
    ]
    if not (shown := sorted(found, key=lambda entry: -entry[0])[: view.limits.scales]):
        return
    yield Help(
        "Two values are as far apart as their positions, times the feature's weight over the range "
        "of the positions. Where a curve is steep, a small difference counts for much. Where it is "
        "flat, people count as alike."
    )
    yield Charts([charts.scale_chart(title, f"Weight {w:g}.", scale) for w, title, scale in shown])
    yield LeftOut(len(found) - len(shown), "scale")


def robustness(view: View) -> Blocks:
    def largest(record: Any) -> str:
        is_bound = record.get("max_change_is_lower_bound") and record["max_change"] is not None
        return joined(is_bound and "at least", number(record["max_change"], 2))

    if not (records := view.summary["robustness"]) or not view.summary["rows"]:
        return
    yield Help(
        "There is no one right way to say who is similar. A flag that stands under several "
        "definitions deserves more weight. The table gives the share of people whose flag, or "
        "whose score, differs between two of them."
    )
    columns = [
        words("Similarities", "{a} → {b}".format_map),
        *setting_columns(records),
        metric("sric"),
        metric("prop_change"),
        Column(METRICS["max_change"].label, largest, "max_change"),
    ]
    yield Table(records, columns)
    for first in view.firsts() if view.medium is Medium.PAGE else ():
        if drawn := charts.change_charts(view.summary, first):
            yield view.heading("Changes between similarities", first, by_similarity=False)
            yield Charts(drawn)


def ties(view: View) -> Blocks:
    summary = view.summary
    if records := [own for own in summary["metrics"] if own["licc_bounds"] and own["scored"]]:
        yield Help(
            "Often more people are equally near than there are places among the k neighbours. "
            "These bounds cover every way of choosing among them. Wide bounds mean that the "
            "features do not tell people apart well."
        )
        columns = [
            *setting_columns(records, "similarity", "k"),
            metric("licc", "Flagged"),
            figure("Fewest to most", "licc_bounds", lambda ends: span(ends, whole)),
            metric("licc_expected"),
            metric("consistency"),
            figure("Lowest to highest", "consistency_bounds", span),
        ]
        yield Table(records, columns)
    elif summary["mode"] == "approx":
        yield Text(
            "An approximate search may not see everyone who is equally near, so it gives no tie "
            "bounds. An exact audit does."
        )
    else:
        yield Text(say.of_each_type(summary, lambda kind: kind.no_ties_help))


def groups(view: View) -> Blocks:
    summary, spec = view.summary, view.summary["spec"]
    if not summary["groups"]:
        return
    yield Help(
        joined(
            say.of_each_type(summary, lambda kind: kind.groups_help),
            "The differences below come with no test of significance, and small groups vary more "
            "by chance. The ratio is the lowest value over the highest.",
            _has_rate_intervals(summary) and "Small print is a rate's 95% interval.",
            spec.get("group_shares")
            and "Where groups are probabilities, each person counts toward each by their share, "
            "which blurs the differences between them.",
        )
    )
    for first in view.firsts():
        groupings = _groupings(view, first)
        columns = [metric("rows"), *wording(summary, first).group_columns()]
        if groupings:
            yield view.heading("By group", first)
        for members in groupings[: view.limits.groupings]:
            yield Table(members, [_group_column(members[0]["column"]), *columns], "group")
            if small := sum(group["scored"] is None for group in members):
                size = f"{counted(small, 'group')} of fewer than {spec['min_group_size']:,} people"
                yield Text(f"Figures are withheld for {size}.", "note")
            if view.medium is Medium.PAGE:
                yield _extremes(
                    matching(matching(summary["disparities"], first), members[0], "column")
                )
        yield LeftOut(len(groupings) - view.limits.groupings, "grouping")
    if len(summary["metrics"]) > len(summary["decisions"]):
        yield Help("The groups under the other settings are in summary.json.")


def _extremes(records: list[Disparity]) -> Table:
    def difference(record: Disparity) -> str:
        is_share, value = METRICS[record["metric"]].kind == "share", record["difference"]
        return f"{100 * value:z.1f} points" if is_share else number(value)

    columns = [
        words("Measure", lambda record: METRICS[record["metric"]].label),
        words("Lowest group", "lowest"),
        words("Highest group", "highest"),
        Column("Difference", difference),
        figure("Ratio", "ratio", lambda ratio: number(ratio, 2)),
    ]
    return Table(records, columns, most=len(records))


def hot_spots(view: View) -> Blocks:
    if not (records := view.summary["hot_spots"]):
        yield Help("No simple segment was confirmed to have a higher flag rate than the rest.")
        return
    yield Help(
        "Simple segments where flags concentrate. Each was found on half of the rows examined, and "
        "confirmed and measured on the other half. Lift is its flag rate over the overall one. "
        "Segments can overlap."
    )
    columns = [
        words("Segment", "segment"),
        *setting_columns(records),
        metric("rows"),
        metric("flag_rate"),
        figure("Lift", "lift", "{:.1f}×".format),
    ]
    yield Table(records, columns, "hot spot")


def cases(view: View) -> Blocks:
    summary, worst = view.summary, grouped(view.cases, "row")
    has_any_lead = any(record.get("leads") for record in summary["metrics"])
    if worst:
        order = "Leads come first, the least probable at the top. Any places left go to the"
        yield Help(
            f"{order if has_any_lead else 'The'} flagged people of lowest consistency, those with "
            "the nearest neighbours first."
        )
        yield Text("This section holds personal data.", "strong")
        for own in worst[: view.limits.people]:
            yield Card(list(_worst_case(view, own)))
        yield LeftOut(len(worst) - view.limits.people, "person", "cases.parquet")
    elif has_any_lead or any(record["licc"] for record in summary["metrics"]):
        yield Text(
            "This report holds no personal rows. Whoever has the data can see the worst cases "
            "with ifscale explain."
        )
    else:
        yield Text(say.nobody_to_show(summary))


def _worst_case(view: View, cases: list[ExplainedCase]) -> Blocks:
    """Shown under the setting that scores them lowest, for a decision that is a lead if one is."""
    summary = view.summary
    case, *others = sorted(
        cases, key=lambda own: (not own.get("lead"), own["consistency"] is None, own["consistency"])
    )
    title = f"{'Id' if summary['spec']['id'] else 'Row'} {row_name(case)}"
    yield Heading(title, say.setting_name(summary, case))
    yield from people.person(case)
    yield from people.neighbours(case, summary, view.limits)
    if rest := [f"{number(o['consistency'], 2)} ({say.setting_name(summary, o)})" for o in others]:
        yield Text(f"Consistency under the other settings: {listed(rest, 12)}.", "note")


def history(view: View) -> Blocks:
    if view.history:
        yield from over_time(view.history, view.limits)


def warnings(view: View) -> Blocks:
    yield Bullets(view.summary["warnings"], "warning")
    if not view.summary["warnings"]:
        yield Help("The audit raised none.")


def method_and_settings(view: View) -> Blocks:
    yield from method.definitions(view.summary)
    yield from method.settings(view.summary, view.limits.fields)


def next_steps(view: View) -> Blocks:
    summary, out = view.summary, view.out
    has_report, keeps_rows = REPORT in summary["files"], summary["spec"].get("rows") != "none"
    if view.sink:
        yield Text(f"Wrote the run {summary['run_id']} to {view.sink}")
    if not out:
        if summary["rows"]:
            yield Text("Next, for the evidence and each person's score, add: --out audit --report")
        return
    yield Text(
        joined(f"Wrote {out}.", has_report and f"Open {out.rstrip('/')}/{REPORT} for the evidence.")
    )
    has_leads = keeps_rows and any(record.get("leads") for record in summary["metrics"])
    found = (own for own in summary.get("findings", []) if own["status"] == "found")
    if has_leads or (has_report and any(map(has_people, found))):
        yield from _review_command(view, out)
    elif not has_report:
        yield Text("Next, draw the report, which has the evidence:")
        yield Text(shlex.join(["ifscale", "report", out]), "command")
    elif keeps_rows and any(record["licc"] for record in summary["metrics"]):
        yield Text("Next, see the least consistent decisions beside their neighbours:")
        yield Text(shlex.join(["ifscale", "explain", out, "--worst", "5"]), "command")


class Section(NamedTuple):
    id: str
    title: str
    blocks: Callable[[View], Blocks]
    media: Medium = Medium.TERMINAL | Medium.PAGE


_TERMINALS = Medium.BRIEF | Medium.TERMINAL
_RICH = Medium.NOTEBOOK | Medium.PAGE
SECTIONS = [
    Section("overview", "Overview", overview, _TERMINALS | Medium.NOTEBOOK),
    Section("findings", "Findings", opening, _TERMINALS | _RICH),
    Section("evidence", "Evidence", findings.details, _RICH),
    Section("figures", "Gaps in figures", findings.figures),
    Section("coverage", "What was left out", findings.coverage, Medium.TERMINAL | _RICH),
    Section("similarities", "Similarities", similarities, Medium.TERMINAL),
    Section("flags", "Consistency", flags_in_brief, Medium.BRIEF),
    Section("flags", "Consistency", flags, Medium.TERMINAL | _RICH),
    Section("scores", "Scores", scores, _TERMINALS | _RICH),
    Section("leads", "Leads", leads, Medium.TERMINAL | _RICH),
    Section("drivers", "Drivers", drivers, _TERMINALS | Medium.PAGE),
    Section("scales", "Scales", scales, Medium.PAGE),
    Section("robustness", "Sensitivity to the similarity", robustness, _TERMINALS | Medium.PAGE),
    Section("ties", "Ties", ties, Medium.PAGE),
    Section("groups", "Groups", groups),
    Section("hot-spots", "Hot spots", hot_spots),
    Section("gates", "Gates", gates, _TERMINALS | Medium.PAGE),
    Section("cases", "Worst cases", cases, Medium.PAGE),
    Section("history", "Over time", history, Medium.PAGE),
    Section("warnings", "Warnings", warnings, _RICH),
    Section("method", "Method and settings", method_and_settings, Medium.PAGE),
    Section("next", "Next steps", next_steps, _TERMINALS),
]


def shown_sections(view: View) -> Iterator[tuple[str, str, list[Block]]]:
    """The id, title and blocks of each section that has something for the view's medium."""
    for section in SECTIONS:
        if view.medium in section.media and (
            blocks := list(fit(section.blocks(view), view.medium, view.limits))
        ):
            yield section.id, section.title, blocks

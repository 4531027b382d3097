"""Says in plain words what a summary found."""

from functools import partial

from ifscale.phrases import counted, listed
from ifscale.summary.formats import amount, gap_format, percent, rare_percent
from ifscale.summary.types import (
    Comparison,
    Concentration,
    DecisionClass,
    DecisionLabels,
    Figures,
    Metrics,
    Model,
    Setting,
    Summary,
    decision_keys,
    decision_type,
    field,
)

# Ties leave a count wide open when they could move it by this share of itself.
_WIDE_OPEN = 0.25
_MOST_CLASSES = 5
POOR_MODEL = 0.25  # one that explains less than this

_NOT_A_LEAD = (
    "A legitimate factor that is missing from the table makes false leads, and a rule that treats "
    "a whole group badly through a feature makes none."
)


def has_leads(summary: Summary) -> bool:
    """Whether the audit looked for leads. It may have found none."""
    return bool(summary["spec"].get("leads") and summary["rows"])


def caution(summary: Summary) -> tuple[str, str]:
    """What the findings do not prove, and why."""
    if has_leads(summary):
        return "A lead is no proof of discrimination, and nor is a flag.", _NOT_A_LEAD
    return "A flag is no proof of discrimination.", (
        "A decision may rest on good reasons that the table does not hold, and a rule that treats "
        "a whole group badly can be perfectly consistent."
    )


def leads_hint(summary: Summary, option: str = "--leads") -> str:
    caution = "Even a sound rule has flags near its boundary."
    if any("vectors" in one for one in summary["spec"]["similarity"].values()):
        return caution  # the model behind leads cannot read vectors
    return (
        f"{caution} Audit with {option} to find the "
        "decisions that the rest of the table makes improbable."
    )


def headline(summary: Summary, record: Metrics) -> str:
    """The flags, the leads and their strongest concentration, in an audit that has leads."""
    leads = record.get("leads")
    parts = [_explained(summary, record), counted(leads, "lead") if leads else "no leads"]
    parts += map(_excess, concentrations_of(summary, record)[:1])
    return f"{'; '.join(parts)}."


def headlines(summary: Summary) -> list[tuple[Metrics, str]]:
    """One for each decision column, at its first setting. None without leads."""
    firsts: dict[str, Metrics] = {}
    for record in summary["metrics"] if has_leads(summary) else ():
        firsts.setdefault(record["decision_column"], record)
    return [
        (record, f"{column}: " * (len(firsts) > 1) + headline(summary, record))
        for column, record in firsts.items()
    ]


def _explained(summary: Summary, record: Metrics) -> str:
    is_estimate, flagged = "intervals" in record, record["licc"]
    if not record["scored"]:
        return "Nobody scored"
    if not flagged:
        return "No flags found" if is_estimate else "Nobody flagged"
    flags = f"{'About ' * is_estimate}{flagged:,} flagged"
    # What a poor model expects is little more than the commoner decision.
    if (share := record.get("explained_flags")) is None or _is_poor(_model(summary, record)):
        return flags
    if decision_type(summary, record) == "amount":  # it has no boundary
        return flags
    explained = round(share * flagged)
    count = f"{'about ' * is_estimate}{explained:,}" if explained else "none"
    verb = "are" if explained > 1 else "is"
    return f"{flags}, of which {count} {verb} explained by the rule's boundary"


def concentrations_of(summary: Summary, record: Setting) -> list[Concentration]:
    found = summary.get("concentrations", [])
    return [one for one in found if one["decision_column"] == record["decision_column"]]


def _excess(record: Concentration) -> str:
    source = f"{record['column']} = {value_text(record['value'])}"
    if times := times_its_share(record):
        return f"{source} has {times} times its share"
    return f"{source} has {record['leads']:,} of them, where its share is less than one"


def times_its_share(record: Concentration) -> str:
    """Empty if less than one lead was due: a ratio to so little is mostly noise."""
    if record["expected_leads"] < 1:
        return ""
    times = record["leads"] / record["expected_leads"]
    return f"{times:,.{int(times < 9.95)}f}"


def lead_meaning(summary: Summary) -> str:
    meanings = dict.fromkeys(map(partial(_lead_meaning, summary), summary["metrics"]))
    is_estimate = summary["mode"] != "exact"
    return (
        " ".join(meanings)
        + " Leads are counted over every row, and are not estimates." * is_estimate
    )


def lead_limit(summary: Summary, record: Setting) -> str:
    below = decision_keys(summary, record).get("lead_below") or summary["spec"]["lead_below"]
    return f"{100 * below:g}%"


def _lead_meaning(summary: Summary, record: Setting) -> str:
    if decision_type(summary, record) == "amount" and summary.get("against"):
        return (
            f"A lead in {record['decision_column']} is an amount, flagged or not, that the "
            f"population's model misses by more than {_within(summary, record)}, and by more than "
            f"it misses all but {lead_limit(summary, record)} of the population's own."
        )
    if decision_type(summary, record) == "amount":
        return (
            f"A lead in {record['decision_column']} is an amount, flagged or not, among the "
            f"{lead_limit(summary, record)} that a model of the other rows misses most, and more "
            f"than {_within(summary, record)} from the model's. So no more than about that share "
            "can be leads, however many are wrong (--lead-below)."
        )
    return (
        "A lead is a decision, flagged or not, to which a model of the other rows gives a "
        f"probability below {lead_limit(summary, record)}."
    )


def within_text(within: float | str, times: float = 1) -> str:
    return f"{times * float(within[:-1]):g}%" if isinstance(within, str) else amount(times * within)


def _within(summary: Summary, record: Setting, times: float = 1) -> str:
    return within_text(decision_keys(summary, record).get("within", 0), times)


def lead_notes(summary: Summary, record: Metrics) -> list[str]:
    """Which decision the leads fall on, and how far their model can be trusted."""
    rates = _rates(summary, record, "lead_rate")
    shares = [f"{rare_percent(rate)} of those who got {got}" for got, rate in rates]
    notes = [f"Leads fall on {_in_turn(shares)}."] if record.get("leads") and rates else []
    model = _model(summary, record)
    removed = f"removed {max(0, model['explained']):.1%} of the"
    if "median_error" in model:
        quality = f"typically missed by {amount(model['median_error'], 2)}, and {removed} variance"
    elif model["accuracy"] is None:
        quality = f"{removed} uncertainty about a class, on average (AUC {model['auc']:.2f})"
    else:
        quality = (
            f"got {model['accuracy']:.1%} of the decisions right, and {removed} uncertainty about "
            f"them (AUC {model['auc']:.2f})"
        )
    poor = " That is poor: few leads mean little, and a lead may only have the rarer decision."
    return [*notes, f"On rows that it had not seen, the model {quality}." + poor * _is_poor(model)]


def _in_turn(shares: list[str]) -> str:
    *first, last = shares[:_MOST_CLASSES]
    return ", on ".join(first) + ", and on " * bool(first) + last


def classes_of(summary: Summary, record: Setting) -> list[DecisionClass]:
    keys = ("decision_column", "similarity", "k")
    found = summary.get("classes", [])
    return [one for one in found if all(field(one, key) == field(record, key) for key in keys)]


def _rates(summary: Summary, record: Figures, name: str) -> list[tuple[str, float | None]]:
    """Among those who got each decision, the highest first."""
    rates = [
        (f"{one['decision_column']} = {one['decision_class']}", field(one, name))
        for one in classes_of(summary, record)
    ]
    if decision_type(summary, record) == "binary":
        rates = [
            (outcome(summary, record, positive=side), field(record, f"{name}_{word}"))
            for side, word in {True: "positive", False: "negative"}.items()
        ]
    return sorted(rates, key=lambda one: -(one[1] or 0))


def flag_rates_by_outcome(summary: Summary, record: Figures) -> list[tuple[str, float]]:
    rates = _rates(summary, record, "flag_rate")
    return [(got, rate) for got, rate in rates if rate is not None][:_MOST_CLASSES]


def confused_with(summary: Summary, record: DecisionClass) -> tuple[str, float] | None:
    """The other class that is commonest among the neighbours of one class, and its share."""
    labels = decision_labels(summary, record)["classes"]
    shares = zip(labels, record["neighbour_shares"] or (), strict=False)
    others = [(name, share) for name, share in shares if share and name != record["decision_class"]]
    return max(others, key=lambda one: one[1], default=None)


def no_concentration(summary: Summary) -> str:
    """What to say when the summary lists none."""
    spec = summary["spec"]
    columns = [*spec.get("carry", []), *(name for group in spec["groups"] for name in group)]
    if not columns:
        return "To see where leads come from, name a column such as the branch with --carry."
    return (
        f"No value of {listed(list(dict.fromkeys(columns)))} is shown to have more leads than its "
        f"cases explain. Those with under {spec['min_group_size']:,} rows were not tested."
    )


def nobody_to_show(summary: Summary) -> str:
    among = " in the sample" * (summary["mode"] == "sample")
    return f"Nobody{among} is flagged{', and there are no leads' * has_leads(summary)}."


def _model(summary: Summary, record: Setting) -> Model:
    column = record["decision_column"]
    return next(one for one in summary["models"] if one["decision_column"] == column)


def _is_poor(model: Model) -> bool:
    return model["explained"] < POOR_MODEL


def against_note(summary: Summary) -> str:
    """Whom the rows were compared with, if not with each other."""
    if not (against := summary.get("against")):
        return ""
    saved = f", saved on {against['created'][:10]}" if "created" in against else ""
    counts = {
        "{} in it too, and none is its own neighbour": against["shared_ids"],
        "{} that it has not seen": sum(against["unseen"].values()),
        "{} beyond its range": sum(against["out_of_range"].values()),
    }
    nouns = [("row",), ("category", "categories"), ("amount",)]
    found = [
        t.format(counted(n, *noun)) for (t, n), noun in zip(counts.items(), nouns, strict=True) if n
    ]
    return (
        f"Each row is compared with a population of {counted(against['rows'], 'row')}{saved}, and "
        f"not with the other audited rows." + f" They have {'; '.join(found)}." * bool(found)
    )


def finding(summary: Summary, record: Metrics) -> str:
    """How many people one metrics record flags."""
    scored, flagged, k = record["scored"], record["licc"] or 0, record["k"]
    if not record["rows"]:
        return "The input has no rows, so nobody is scored."
    if not scored:
        return (
            "Nobody has a neighbour, so nobody is scored. "
            "Loosen match, tolerance or max_distance, or check person."
        )
    share = "half" if record["delta"] == 0.5 else f"{record['delta']:.0%}"
    reason = f"fewer than {share} of the {k} people most like them got the same decision"
    if k == 1:
        reason = "the person most like them got a different decision"
    if decision_type(summary, record) == "amount":
        beyond = _within(summary, record, 2 * (1 - record["delta"]))
        others = "that of the person" if k == 1 else f"the mean of the {k} people"
        reason = f"their {record['decision_column']} is over {beyond} from {others} most like them"
    rate = (
        f"{percent(record['flag_rate'])} by weight"
        if "licc_weighted" in record
        else f"{flagged / scored:.1%}"
    )
    return (
        f"{'About ' * ('intervals' in record)}{flagged:,} of {counted(scored, 'person', 'people')} "
        f"({rate}) {'is' if flagged == 1 else 'are'} flagged: {reason}."
    )


def caveats(record: Metrics) -> list[str]:
    """What qualifies the count of one metrics record."""
    notes = []
    if intervals := record.get("intervals"):
        notes.append(
            "The exact count is from {:,} to {:,}, and the exact consistency from {:.3f} to "
            "{:.3f} (95% intervals).".format(*intervals["licc"], *intervals["consistency"])
        )
    if "recall" in record:
        notes.append(
            f"The search found {record['recall']:.1%} of the true neighbours. It missed about "
            f"{record['missed_flags']:,} flags, and wrongly raised about {record['false_flags']:,}."
        )
    low, high = record["licc_bounds"] or (0, 0)
    if high - low > max(1, _WIDE_OPEN * (record["licc"] or 0)):
        notes.append(
            f"Ties leave that count wide open: it could be anything from {low:,} to {high:,}, "
            "depending on which equally near people are chosen. A lottery among them would flag "
            f"{record['licc_expected']:,.0f} on average."
        )
    if record["short"]:
        people = counted(record["short"], "person has", "people have")
        notes.append(f"{people} fewer than {record['k']} neighbours.")
    if record["unscored"] and record["scored"]:
        people = counted(record["unscored"], "person has", "people have")
        notes.append(f"{people} no neighbour and no score.")
    return notes


def outcome(summary: Summary, record: Setting, *, positive: bool) -> str:
    """A decision in words that suit "people who got ...". Only `favourable` allows a judgement."""
    column = record["decision_column"]
    decision = decision_labels(summary, record)
    plain = f"{column}{label_link(summary, column)}{label(decision, positive)}"
    return judged(plain, positive, decision["favourable"])


def decision_labels(summary: Summary, record: Setting) -> DecisionLabels:
    column = record["decision_column"]
    return next(one for one in summary["decisions"] if one["decision_column"] == column)


def label(decision: DecisionLabels, positive: bool) -> str:
    return (
        (decision["positive"] or "positive") if positive else (decision["negative"] or "negative")
    )


def flag_rates(record: Figures) -> dict[bool, float]:
    """Among those who got the positive decision (True) and the negative, if anyone did."""
    rates = {True: record["flag_rate_positive"], False: record["flag_rate_negative"]}
    return {positive: rate for positive, rate in rates.items() if rate is not None}


def label_link(summary: Summary, column: str) -> str:
    """What stands between a decision column and its label, as in "y = good" or "y below 5"."""
    return link(summary["spec"]["decisions"][column]["threshold"])


def link(threshold: object) -> str:
    return " = " if threshold is None else " "


def judged(plain: str, positive: bool, favourable: str | None) -> str:
    if favourable is None:
        return plain
    is_good = positive == (favourable == "positive")
    return f"the {'favourable' if is_good else 'unfavourable'} decision ({plain})"


def direction(summary: Summary, record: Metrics) -> str:
    """Which decision the flags fall on; empty if the record has only one."""
    if len(rates := flag_rates_by_outcome(summary, record)) < 2:
        return ""
    return (
        f"Flags fall on {_in_turn([f'{rate:.1%} of those who got {got}' for got, rate in rates])}."
    )


def comparison(summary: Summary, record: Comparison) -> str:
    """What one record of `comparisons` shows. Only the adjusted gap supports a claim."""
    group, reference = (
        f"{record['column']} = {value_text(one)}" for one in (record["value"], record["reference"])
    )
    column, about = record["decision_column"], ""
    if (part := record.get("decision_class")) is not None:
        about = f" in {column} = {part}"
    if (gap := record["adjusted_gap"]) is None or record["interval"] is None:
        if record["gap"] is None:
            return f"{group} has too few comparable rows to set against {reference}{about}."
        return f"{group} cannot be judged against {reference}{about}: see the warnings."
    is_amount, shown = decision_type(summary, record) == "amount", gap_format(summary, record)
    interval = "95% interval {} to {}".format(*map(shown, record["interval"]))
    if not record["disparity"]:
        verdict = f"{group} shows no clear disparity against {reference}{about}"
        return f"{verdict}: {shown(gap)} {f'in {column}' if is_amount else 'points'}, {interval}."
    size = shown(abs(gap)).lstrip("+")
    if is_amount:
        got = f"{size} {'less' if gap < 0 else 'more'} in {column}"
    else:
        got = about.removeprefix(" in ") or outcome(summary, record, positive=True)
        got += f" {size} percentage points {'less' if gap < 0 else 'more'} often"
    return (
        f"People with {group} got {got} than similar people with "
        f"{reference}, beyond what their features explain ({interval})."
    )


def value_text(value: str | None) -> str:
    return "(missing)" if value is None else value


def case_name(summary: Summary, record: Setting) -> str:
    """What sets a record apart from the others of its summary; empty if it is the only one."""
    spec = summary["spec"]
    parts = [
        record["decision_column"] if len(spec["decision"]) > 1 else "",
        record["similarity"] if len(spec["similarity"]) > 1 else "",
        f"k = {record['k']}" if len(spec["k"]) > 1 else "",
    ]
    return ", ".join(filter(None, parts))

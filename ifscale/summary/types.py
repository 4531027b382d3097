"""The shape of summary.json, from which its JSON Schema is generated.

A field that is added must be `NotRequired`, so that earlier results still load.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NotRequired, Required, TypedDict, final

from msgspec import Meta

from ifscale.summary.spec_keys import DecisionKeys as DecisionKeys
from ifscale.summary.spec_keys import SimilarityKeys as SimilarityKeys
from ifscale.summary.spec_keys import SpecKeys as SpecKeys


def _doc(description: str | None = None, **rules: object) -> Meta:
    """The rules are published, but a result is not refused for a rounding error beyond one."""
    return Meta(description=description, extra_json_schema=rules)


Count = Annotated[int, _doc(minimum=0)]
Share = Annotated[float, _doc(minimum=0, maximum=1)] | None
Scalar = str | float | bool
Figure = float | None
Status = Literal["found", "withheld", "unclear", "cleared"]
_ENDS = Meta(description="[low, high].", min_length=2, max_length=2)
Span = Annotated[list[float], _ENDS]
Intervals = Annotated[
    dict[str, Annotated[list[Any], _ENDS, _doc(items={"type": ["number", "null"]})]] | None,
    _doc("In approx and sample mode, a 95% interval for each exact value."),
]


def field(record: Mapping[str, object], name: str) -> Any:
    """A field whose name comes from the catalogue. None if the record lacks it."""
    return record.get(name)


class Setting(TypedDict):
    decision_column: str
    similarity: str
    k: Count


class _Pair(TypedDict):
    decision_column: str
    a: Annotated[str, _doc("The similarity declared first.")]
    b: str
    k: Count


class _Member(TypedDict):
    column: str
    value: Annotated[str | None, _doc("Null for the rows that have no value.")]


class Figures(Setting):
    delta: Annotated[float, _doc("A row whose consistency is below this is flagged.")]
    rows: Count
    scored: Annotated[Count | None, _doc("Rows with at least one neighbour.")]
    short: Annotated[Count | None, _doc("Scored rows with fewer than k neighbours.")]
    unscored: Annotated[Count | None, _doc("Rows with no neighbour.")]
    positive_rate: Annotated[Share, _doc("The share of positive decisions.")]
    consistency: Annotated[Share, _doc("The mean share of neighbours with the same decision.")]
    chance_consistency: Annotated[Share, _doc("The consistency of shuffled decisions.")]
    flag_rate: Annotated[Share, _doc("The share of scored rows that are flagged.")]
    flag_rate_positive: Annotated[Share, _doc("The flag rate among positive decisions.")]
    flag_rate_negative: Annotated[Share, _doc("The flag rate among negative decisions.")]
    licc: Annotated[Count | None, _doc("Rows whose consistency is below delta.")]
    pcs: Annotated[Share, _doc("The share of scored rows that are not flagged.")]
    bcc: Annotated[Share, _doc("Mean consistency, with a flagged row counted as 0.")]
    bcc_penalty: Annotated[float | None, _doc("As bcc, with a flagged row counted as the penalty.")]
    licc_expected: Annotated[float | None, _doc("The mean LICC over all ways to break ties.")]
    consistency_bounds: Annotated[Span | None, _doc("Over all ways to break ties.")]
    licc_bounds: Annotated[Annotated[list[int], _ENDS] | None, _doc("Over all ways to break ties.")]
    licc_weighted: NotRequired[Annotated[float | None, _doc("The flagged rows' sum of weights.")]]
    mean_amount: NotRequired[float | None]
    mean_excess: NotRequired[
        Annotated[float | None, _doc("Of amounts, over the neighbours' mean.")]
    ]
    leads: NotRequired[Annotated[Count | None, _doc("Rows whose expected is below lead_below.")]]
    lead_rate: NotRequired[Annotated[Share, _doc("The share of all rows that are leads.")]]
    lead_rate_positive: NotRequired[Annotated[Share, _doc("The lead rate among positives.")]]
    lead_rate_negative: NotRequired[Annotated[Share, _doc("The lead rate among negatives.")]]
    explained_flags: NotRequired[Annotated[Share, _doc("Of the flags, those with expected ≥ 0.5.")]]
    sampled: NotRequired[Annotated[Count | None, _doc("Rows searched exactly, for the intervals.")]]
    intervals: NotRequired[Intervals]
    missed_flags: NotRequired[Annotated[Count | None, _doc("An estimate, in approx mode.")]]
    false_flags: NotRequired[Annotated[Count | None, _doc("An estimate, in approx mode.")]]


@final
class Metrics(Figures):
    """A record for each decision column, similarity and k."""

    recall: NotRequired[
        Annotated[Share, _doc("In approx mode, the share of true neighbours found.")]
    ]


@final
class Group(_Member, Figures):
    """A group smaller than min_group_size shows its rows only."""


@final
class DecisionClass(Figures):
    """Those who got one class. If they are fewer than min_group_size, it shows their rows only."""

    decision_class: str
    neighbour_shares: Annotated[
        list[float] | None, _doc("Their neighbours' mean share in each of the decision's classes.")
    ]


@final
class Robustness(_Pair):
    """A record for each decision column, pair of similarities and k."""

    delta: float
    scored: Annotated[Count, _doc("Rows scored under both.")]
    sric: Annotated[Share, _doc("The share flagged under just one of the two.")]
    prop_change: Annotated[Share, _doc("The share whose consistency differs.")]
    max_change: Annotated[Share, _doc("The largest difference in consistency.")]
    intervals: NotRequired[Intervals]
    max_change_is_lower_bound: NotRequired[bool]


class Disparity(Setting):
    column: str
    delta: float
    metric: str
    lowest: Annotated[str | None, _doc("The group with the lowest value.")]
    highest: Annotated[str | None, _doc("The group with the highest value.")]
    difference: Annotated[float, _doc("The highest value less the lowest.")]
    ratio: Annotated[float | None, _doc("The lowest value over the highest.")]


class _Against(_Member):
    reference: str | None


@final
class Comparison(_Against, Setting):
    decision_class: NotRequired[Annotated[str | None, _doc("Whose rate is compared.")]]
    rows: Count
    compared: Count | None
    gap: float | None
    blind_gap: float | None
    adjusted_gap: float | None
    own_rate: float | None
    reference_rate: float | None
    own_distance: float | None
    reference_distance: float | None
    interval: Annotated[Span | None, _doc("The 95% interval of adjusted_gap.")]
    disparity: Annotated[bool | None, _doc("Whether status is found. Null without a figure.")]
    matched_gap: NotRequired[
        Annotated[Figure, _doc("gap less blind_gap: the neighbours' second opinion.")]
    ]
    raw_gap: NotRequired[Annotated[Figure, _doc("The group's mean less the reference's.")]]
    raw_ratio: NotRequired[Annotated[Figure, _doc("The group's mean over the reference's.")]]
    group_mean: NotRequired[Annotated[Figure, _doc("The group's rate, or its mean amount.")]]
    reference_mean: NotRequired[Annotated[Figure, _doc("That of the reference.")]]
    adjusted_ratio: NotRequired[
        Annotated[Figure, _doc("group_mean over what it would be without adjusted_gap.")]
    ]
    affected: NotRequired[
        Annotated[Figure, _doc("The gap times the group's rows: decisions, or a sum.")]
    ]
    margin: NotRequired[Annotated[Figure, _doc("The smallest gap that matters.")]]
    p_value: NotRequired[
        Annotated[Figure, _doc("Against a gap within the margin, corrected by Holm.")]
    ]
    overlap: NotRequired[
        Annotated[Figure, _doc("1 if the controls say nothing of the group, 0 if they say all.")]
    ]
    detectable: NotRequired[
        Annotated[Figure, _doc("The smallest gap that would be found four times in five.")]
    ]
    sensitivity: NotRequired[
        Annotated[Figure, _doc("The share that a missing factor must explain to erase it.")]
    ]
    strongest_control: NotRequired[
        Annotated[str | None, _doc("The control to set beside sensitivity.")]
    ]
    strongest_share: NotRequired[Annotated[Figure, _doc("The same share, for that control.")]]
    status: NotRequired[Status]
    reason: NotRequired[
        Annotated[str | None, _doc("Why it is withheld or unclear, if not for a wide interval.")]
    ]


class Contribution(_Member):
    """A part of raw_gap less adjusted_gap."""

    decision_column: str
    decision_class: str | None
    similarity: str
    reference: str | None
    feature: Annotated[str | None, _doc("A control, or null for the rest.")]
    contribution: float
    group_mean: Annotated[Figure, _doc("Of the control, if it holds numbers.")]
    reference_mean: Figure
    stands_in: Annotated[Share, _doc("How much the control alone says of the group, up to 1.")]


@final
class Benchmark(TypedDict):
    """A unit beside the typical one, or the audited rows beside their population."""

    decision_column: str
    decision_class: str | None
    column: Annotated[str | None, _doc("Null for the shift of everybody.")]
    value: str | None
    group: Annotated[str | None, _doc("COL=VALUE, if it is about that group's gap in the unit.")]
    rows: Count
    observed: Annotated[Figure, _doc("The mean outcome, or with group the adjusted gap.")]
    expected: Annotated[Figure, _doc("What the typical unit, or the population, would give.")]
    difference: Figure
    interval: Annotated[Span | None, _doc("The 95% interval of difference.")]
    margin: Figure
    p_value: Annotated[Figure, _doc("Against a difference within the margin, corrected by Holm.")]
    status: Status
    reason: str | None


class Finding(TypedDict):
    """The answer to one question. Those found come first, with the most affected at the top."""

    id: Annotated[str, _doc("The same in every run that asks the same question.")]
    kind: Literal["gap", "unit", "shift", "concentration"]
    status: Status
    decision_column: str
    decision_class: str | None
    column: Annotated[str | None, _doc("Null for the shift of everybody.")]
    value: Annotated[str | None, _doc("Also null if it is about all the units of a column.")]
    group: Annotated[str | None, _doc("COL=VALUE, if it is about that group's gap in a unit.")]
    reference: Annotated[str | None, _doc("The value that a gap is measured from.")]
    similarity: Annotated[str | None, _doc("Whose columns a gap allows for.")]
    estimate: Annotated[Figure, _doc("The gap or difference, or the excess rate of leads.")]
    interval: Annotated[Span | None, _doc("The 95% interval of estimate.")]
    margin: Figure
    affected: Annotated[Figure, _doc("The estimate's size times the rows: decisions, or a sum.")]
    headline: Annotated[str, _doc("One sentence.")]
    detail: Annotated[str, _doc("The evidence, doubts and next step, with a paragraph a line.")]


class Distribution(Setting):
    deltas: Annotated[list[float], _doc("From 0 to 1, in steps of 0.1.")]
    counts: Annotated[list[Count], _doc("Rows with a consistency from each step to the next.")]
    licc: list[Count]
    pcs: list[Share]
    bcc: list[Share]


class Change(_Pair):
    deltas: list[float]
    sric: Annotated[list[Share], _doc("At each of the deltas.")]
    changes: Annotated[list[float], _doc("In consistency from a to b, to the nearest 0.1.")]
    counts: Annotated[list[Count], _doc("Rows with each of the changes.")]


class Condition(TypedDict, total=False):
    column: Required[str]
    equals: str | None
    at_least: str | None
    below: str | None


class HotSpot(Setting):
    delta: float
    segment: Annotated[str, _doc("Its conditions, in words.")]
    conditions: list[Condition]
    rows: Annotated[Count, _doc("In the whole table. An estimate if that was sampled.")]
    flag_rate: Annotated[Share, _doc("In the half of the rows that confirmed it.")]
    lift: Annotated[float, _doc("Its flag rate over that of all rows.")]


class Model(TypedDict):
    """How well the model behind `expected` predicts rows that it has not seen."""

    decision_column: str
    columns: Annotated[list[str], _doc("What it sees.")]
    tested_rows: Annotated[Count, _doc("The rows behind these figures.")]
    accuracy: Annotated[float | None, _doc("Null for amounts, and for over two classes.")]
    auc: Annotated[float | None, _doc("The area under the ROC curve.")]
    median_error: NotRequired[Annotated[float, _doc("Of an amount.")]]
    explained: Annotated[float, _doc("The share that it removes of the loss of a blind guess.")]


POOR_MODEL = 0.25  # one whose `explained` is less


class Concentration(_Member):
    """A value of a carried or group column that has more leads than its cases explain."""

    decision_column: str
    rows: Count
    leads: Count
    expected_leads: Annotated[float, _doc("The leads that such cases get elsewhere in the table.")]
    p_value: Annotated[float, _doc("Corrected for the number of values tried.")]


class Driver(TypedDict):
    """What a feature adds to distances, beside what it adds to decisions."""

    decision_column: str
    similarity: str
    feature: str
    distance_share: Annotated[Share, _doc("Of the distance between rows drawn at random.")]
    decision_share: Annotated[Share, _doc("Of how far the features move a model of the decisions.")]


class Approximation(TypedDict, total=False):
    similarity: Required[str]
    target_recall: Required[float]
    recall: Required[Annotated[list[Share], _doc("For each k.")]]
    degree: Count
    rounds: Count
    attempts: Count
    repaired: Annotated[Count, _doc("Rows with a faulty link, which were searched exactly.")]
    confirmed: Count
    thoroughness: float


class Subject(TypedDict):
    decision_column: str
    similarity: Annotated[str | None, _doc("Null if the metric owes nothing to neighbours.")]
    k: Count | None
    against: Annotated[str | None, _doc("The second similarity, for a robustness metric.")]
    group: Annotated[str | None, _doc("COLUMN=VALUE, or the column of a disparity or of units.")]


class Verdict(Subject):
    """A verdict for each gate and each record that it applies to."""

    when: Annotated[str, _doc("The condition.")]
    severity: Literal["fail", "warn"]
    verdict: Literal["pass", "fail", "inconclusive", "skipped"]
    reason: Annotated[str, _doc("Why, in words.")]
    metric: str
    value: Annotated[float | None, _doc("The metric, or its change from the baseline.")]
    interval: Span | None
    baseline_value: Annotated[float | None, _doc("The value that a change starts from.")]


class BaselineRun(TypedDict):
    location: str
    run_id: str | None
    created: str
    rows: Count
    mode: str


class DecisionLabels(TypedDict):
    decision_column: str
    positive: Annotated[str | None, _doc("The column's own word for it.")]
    negative: Annotated[str | None, _doc("The column's own word for it.")]
    favourable: Annotated[str, _doc(enum=["positive", "negative", "high", "low"])] | None
    classes: NotRequired[list[str]]
    range: NotRequired[Annotated[Span, _doc("Of an amount, with the population's.")]]


class Input(TypedDict, total=False):
    """What identifies one input. The other fields depend on its kind."""

    kind: Required[str]
    path: str
    bytes: Count
    sha256: str
    partition: dict[str, str | None] | None
    rows: Annotated[Count, _doc("Of a file, before any condition.")]
    sheet: str
    columns: list[str]
    uri: str
    database: str
    table: str
    query: str
    table_id: str
    metadata: str
    etag: str | None
    version: Annotated[int | str, _doc("The Delta version, or the Iceberg snapshot as text.")]


class Against(TypedDict):
    """The population that the rows were scored against."""

    rows: Count
    inputs: list[Input]
    shared_ids: Annotated[Count, _doc("Audited rows that it has too, and which it passed over.")]
    unseen: Annotated[dict[str, Count], _doc("Audited rows with a category that it lacks.")]
    out_of_range: Annotated[dict[str, Count], _doc("Audited rows with an amount beyond its own.")]
    created: NotRequired[Annotated[str, _doc("When it was saved, if it was.")]]
    fingerprint: NotRequired[str]


class Forecast(TypedDict, total=False):
    exact_seconds: float
    approx_seconds: float
    time_budget: float
    reason: str


class Work(TypedDict, total=False):
    """The work folder, and the keys under which it keeps each similarity's index."""

    folder: str
    indexes: list[str]


class Cohort(TypedDict):
    """What one decision has to itself, where the decisions are missing in different rows."""

    rows: Count
    dropped_undecided: Count
    left_out: dict[str, str]
    spec: Annotated[dict[str, Any], _doc("The keys that replace those of the whole spec.")]
    input: Annotated[list[str], _doc("The files that keep its rows of the input.")]


class Repeat(TypedDict):
    """How the audit compares with the result that it repeats."""

    location: str
    created: str
    version: Annotated[str, _doc("Of the ifscale that made that result.")]
    lent: Annotated[bool, _doc("Whether it keeps the ranges and guesses that a baseline lent.")]
    same_input: Annotated[bool | None, _doc("With any population. Null without a checksum.")]
    same_settings: bool
    same_figures: Annotated[bool, _doc("Of those in the summary, to one part in a billion.")]
    changed_settings: Annotated[list[str], _doc("Their keys.")]
    changed_figures: Annotated[Count, _doc("A record that is new or gone counts once.")]
    differences: Annotated[list[str], _doc("The first ten of those, in words.")]


class Summary(TypedDict):
    """Format 1. Later versions may add fields, so readers must ignore those they do not know.
    An undefined value is null."""

    format: Annotated[int, _doc(const=1)]
    rows: Annotated[Count, _doc("Rows audited.")]
    dropped_undecided: Annotated[Count, _doc("Rows left out for having no decision.")]
    mode: Annotated[str, _doc("The mode that ran.", enum=["exact", "approx", "sample"])]
    seed: Count
    sample_size: Count | None
    warnings: Annotated[list[str], _doc("What may spoil the result.")]
    guesses: Annotated[list[str], _doc("What was guessed about the input.")]
    files: Annotated[list[str], _doc("What this run wrote, relative to the result folder.")]
    decisions: Annotated[list[DecisionLabels], _doc("One for each decision column.")]
    metrics: Annotated[list[Metrics], Meta(min_length=1)]
    robustness: Annotated[list[Robustness], _doc("Each pair of similarities.")]
    groups: Annotated[list[Group], _doc("The metrics of each group.")]
    disparities: Annotated[list[Disparity], _doc("The highest group against the lowest.")]
    comparisons: Annotated[list[Comparison], _doc("Each group against the reference group.")]
    distributions: Annotated[list[Distribution], _doc("The metrics at other values of delta.")]
    changes: Annotated[list[Change], _doc("How scores move between two similarities.")]
    hot_spots: Annotated[list[HotSpot], _doc("Segments where flags concentrate.")]
    approximation: Annotated[list[Approximation], _doc("How the approximate search went.")]
    gates: Annotated[list[Verdict], _doc("The gates' verdicts.")]
    passed: Annotated[bool, _doc("False if a gate of severity fail did not pass.")]
    baseline: Annotated[BaselineRun | None, _doc("The result that --baseline named.")]
    spec: Annotated[SpecKeys, _doc("With the features and ranges that were used.")]
    inputs: Annotated[list[Input], _doc("What was read.")]
    run_id: str | None
    created: Annotated[str, _doc(format="date-time")]
    versions: Annotated[dict[str, str], _doc(required=["ifscale"])]
    timings: Annotated[
        dict[str, float], _doc("Seconds, by stage. They add up to total.", required=["total"])
    ]
    missing_values: NotRequired[Annotated[dict[str, Count], _doc("Rows without one, by feature.")]]
    left_out: NotRequired[Annotated[dict[str, str], _doc("Why a column is no default feature.")]]
    spec_as_given: NotRequired[
        Annotated[dict[str, Any], _doc("The keys of spec that were filled in, as they were given.")]
    ]
    repeat: NotRequired[Annotated[Repeat, _doc("If --spec named a result.")]]
    by_decision: NotRequired[Annotated[dict[str, Cohort], _doc("Under --drop-undecided.")]]
    as_of: NotRequired[Annotated[str | None, _doc("The date that the data stands for.")]]
    against: NotRequired[Annotated[Against | None, _doc("With --against.")]]
    classes: NotRequired[Annotated[list[DecisionClass], _doc("The metrics of each class.")]]
    findings: NotRequired[Annotated[list[Finding], _doc("The audit's answer.")]]
    contributions: NotRequired[list[Contribution]]
    units: NotRequired[Annotated[list[Benchmark], _doc("Each value of a carried column.")]]
    shifts: NotRequired[Annotated[list[Benchmark], _doc("Everybody and each group, --against.")]]
    drivers: NotRequired[Annotated[list[Driver], _doc("With --drivers.")]]
    models: NotRequired[Annotated[list[Model], _doc("With --leads.")]]
    concentrations: NotRequired[Annotated[list[Concentration], _doc("The strongest first.")]]
    forecast: NotRequired[Annotated[Forecast, _doc("Why auto chose its mode.")]]
    threads: NotRequired[Count]
    work: NotRequired[Work | None]
    engine: NotRequired[Annotated[str, _doc("What ran the search.")]]
    resumed: NotRequired[Annotated[bool, _doc("Whether an interrupted run's work was reused.")]]


def compared_rows(summary: Summary) -> int:
    """The number of rows among which neighbours were sought."""
    against = summary.get("against")
    return against["rows"] if against else summary["rows"]


def decision_labels(summary: Summary, column: str) -> DecisionLabels:
    return next(labels for labels in summary["decisions"] if labels["decision_column"] == column)


def decision_type(summary: Summary, record: Setting | Subject) -> str:
    keys = summary["spec"]["decisions"][record["decision_column"]]
    return str(keys.get("decision_type", "binary"))

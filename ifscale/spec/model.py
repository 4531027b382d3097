"""Every setting, declared once, as a field of the checked settings. Its name is the spec's key.

The flags, checks and stored keys follow as ifscale runs. `python -m tests.generate` writes the
typed keywords, the summary's JSON Schema and the reference page.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from ifscale.catalogue import DECISION_TYPES, DecisionType
from ifscale.errors import SpecError
from ifscale.spec import gates, limits, scales, values
from ifscale.spec.options import (
    COLUMN,
    COLUMNS,
    SWITCH,
    VALUE,
    Trait,
    by_name,
    checks_of,
    choice,
    columns_by_key,
    commas,
    number,
    options_of,
    path,
    repeated,
    section,
    text,
    whole,
    without_flag,
)
from ifscale.spec.values import Scalar

FORMAT = 1
EARLIEST_YEAR = 1969  # of those written with two digits, as in POSIX

FIRST, MAY_DIFFER, SCOPE, OUTPUT = Trait.FIRST, Trait.MAY_DIFFER, Trait.SCOPE, Trait.OUTPUT
BROUGHT, FIXED, IF_SET, NEIGHBOURS = Trait.BROUGHT, Trait.FIXED, Trait.IF_SET, Trait.NEIGHBOURS

_role = section("Roles")
_similarity = section("Similarity", NEIGHBOURS)
_score = section("Scores", NEIGHBOURS | BROUGHT)
_lead = section("Leads", BROUGHT)
_input = section("Input", MAY_DIFFER)
_file = section("Reading files", NEIGHBOURS | IF_SET)
_column = section("Reading columns", NEIGHBOURS | BROUGHT)
_schedule = section("Scheduled audits", MAY_DIFFER)
_mode = section("Modes")
_output = section("Outputs")
_gate = section("Gates")
_resource = section("Resources")
_spark = section("Spark")

_SQL, _NAME = text("SQL", values.filled), text("NAME", values.filled)
_EDGES = by_name(commas(VALUE._replace(metavar="N"), least=1))
_LEAD_BELOW = number("P", values.lead_below)
_DISTANCE = choice("gower", "hamming", "euclidean")
_CONDITIONS = repeated(text("CONDITION"))._replace(check=gates.conditions)


@dataclass(frozen=True)
class Reading:
    """How to read an input. None means: guess it, and say what was guessed."""

    input_format: str | None = _file(
        choice("parquet", "arrow", "csv", "jsonl", "xlsx"),
        None,
        "Default: from the file's name and content.",
        MAY_DIFFER,
    )
    encoding: str | None = _file(
        text("NAME", values.encoding), None, "Default: UTF-8, UTF-16 or Windows-1252.", MAY_DIFFER
    )
    delimiter: str | None = _file(
        text("MARK", values.delimiter), None, "Between CSV fields: ';', tab, space, ...", MAY_DIFFER
    )
    sheet: str | None = _file(text("NAME"), None, "The sheet of a workbook.", MAY_DIFFER)
    header_row: int | None = _file(
        whole(0, limits.EXTRA_ROWS), None, "The row of column names, from 1. 0: none.", MAY_DIFFER
    )
    footer_rows: int | None = _file(
        whole(0, limits.EXTRA_ROWS), None, "Rows to skip at the end, such as totals.", MAY_DIFFER
    )
    missing: tuple[str, ...] | Mapping[str, tuple[str, ...]] | None = _column(
        repeated(VALUE)._replace(
            check=values.markers,
            typed="Several[Scalar] | Mapping[str, Several[Scalar]]",
            columns=lambda markers: markers if isinstance(markers, Mapping) else (),
        ),
        None,
        "Means missing, instead of NA, ? and so on.",
        FIXED | IF_SET,
    )
    decimal: str | None = _file(
        choice("point", "comma"), None, "It settles 1.234 and 1,234.", MAY_DIFFER | BROUGHT
    )
    date_order: str | None = _file(
        choice("dmy", "mdy"), None, "Day or month first, as in 01/02/2024.", MAY_DIFFER | BROUGHT
    )
    earliest_year: int | None = _file(
        whole(1000, 9900), None, "The first year that two digits stand for.", BROUGHT
    )
    text_columns: tuple[str, ...] = _column(COLUMNS, (), "Keep as text, whatever they look like.")
    number_columns: tuple[str, ...] | None = _column(
        COLUMNS, None, "Read as amounts, even 007, 36 months or 25-34.", IF_SET
    )
    date_columns: tuple[str, ...] | None = _column(
        COLUMNS, None, "Dates or months that are stored as text.", IF_SET
    )
    recode: Mapping[str, Mapping[str, Scalar]] | None = _column(
        by_name(text("", values.new_values, "Mapping[Any, Scalar | None]"))._replace(form=None),
        None,
        'New values for a column: recode.COL = {"old" = "new"}.',
        FIXED | IF_SET,
    )
    # No keys of a spec. They are set to read a stored result's input as its audit did.
    present_year: int | None = None
    is_literal: bool | None = None  # for a result from before amounts in text were guessed

    @property
    def replaces_markers(self) -> bool:
        """A list for all columns replaces the usual markers. One column's list adds to them."""
        return isinstance(self.missing, tuple)

    def markers(self, column: str) -> tuple[str, ...]:
        if isinstance(self.missing, Mapping):
            return self.missing.get(column, ())
        return self.missing or ()

    def is_real(self, column: str) -> bool:
        """An empty list of its own says that a column's values mean what they seem to."""
        return isinstance(self.missing, Mapping) and self.missing.get(column) == ()

    @property
    def columns_by_key(self) -> dict[str, tuple[str, ...]]:
        return columns_by_key(self)

    @property
    def named(self) -> set[str]:
        """The columns that have an option of their own."""
        return set(chain(*self.columns_by_key.values()))


@dataclass(frozen=True)
class Origin:
    """Which rows to take from a source."""

    table: str | None = _input(_NAME, None, "The table or view of a database.", IF_SET)
    query: str | None = _input(_SQL, None, "A SELECT statement, in place of a table.", IF_SET)
    where: str | None = _input(_SQL, None, "Audit only the rows that meet this.", IF_SET)
    param: Mapping[str, Scalar] | None = _input(
        by_name(VALUE, "NAME")._replace(check=values.parameters),
        None,
        "The value of :NAME in the query or the condition.",
        IF_SET,
    )


@dataclass(frozen=True)
class Decision:
    """A column of decisions, and what its values mean."""

    column: str
    positive: tuple[Scalar, ...] = _role(
        repeated(VALUE), (), "A positive decision, unless they are 0/1, yes/no or such.", FIRST
    )
    negative: tuple[Scalar, ...] = _role(repeated(VALUE), (), "A negative decision.")
    threshold: float | None = _role(
        number("T", values.exact_number, values.read_number),
        None,
        "The decision is a score: positive when at least T.",
    )
    favourable: str | None = _role(
        choice(*dict.fromkeys(word for own in DECISION_TYPES.values() for word in own.favourable)),
        None,
        "Which decision, or which amounts, are good for the person.",
        MAY_DIFFER,
    )
    decision_type: str = _role(
        choice(*DECISION_TYPES),
        "binary",
        "Two outcomes, several, or a number such as a price.",
        NEIGHBOURS | IF_SET,
    )
    within: float | str | None = _role(
        text("N|N%", scales.within, "float | str"),
        None,
        "Amounts this close are alike. Default: from their usual spread.",
        NEIGHBOURS | IF_SET,
    )
    margin: float | None = _role(
        number("N", values.number(0)),
        None,
        "The smallest gap that matters, such as 0.02 for two points. Default: by the decisions.",
        MAY_DIFFER | IF_SET,
    )
    lead_below: float | None = _lead(_LEAD_BELOW, None, "If not the spec's.", Trait.OWN | IF_SET)

    @property
    def type(self) -> DecisionType:
        return DECISION_TYPES[self.decision_type]

    @property
    def is_measured(self) -> bool:
        """Whether its column holds numbers, and not labels."""
        return self.type.is_numeric or self.threshold is not None


def usual_lead_below(decisions: Iterable[Decision]) -> float:
    """That of their type, if they agree."""
    first, *others = {decision.type.lead_below for decision in decisions} or {None}
    return Spec.lead_below if others or first is None else first


@dataclass(frozen=True)
class Similarity:
    """One way to say who is alike. Its features are empty until resolved against a table."""

    name: str
    distance: str = _similarity(_DISTANCE, "gower", "How differences add up.", Trait.OWN)
    features: tuple[str, ...] = _similarity(
        commas(COLUMN, least=1, most=limits.FEATURES),
        (),
        "What makes rows alike. Default: all columns with no other role.",
        FIRST,
    )
    categorical: tuple[str, ...] = _similarity(COLUMNS, (), "Numbers that are codes, not amounts.")
    bins: Mapping[str, tuple[Scalar, ...]] = _similarity(
        _EDGES, {}, "Cut a feature of numbers or times at these edges."
    )
    weights: Mapping[str, float] = _similarity(
        by_name(number("W", values.weight)), {}, "How much a feature counts. Default: 1."
    )
    ranges: Mapping[str, tuple[Scalar, ...]] = _similarity(
        by_name(commas(VALUE, least=2, most=2, repeats=True)._replace(metavar="LOW,HIGH")),
        {},
        "The span that counts as a full difference. Default: the column's.",
    )
    ordered: Mapping[str, tuple[Scalar, ...]] = _similarity(
        by_name(commas(VALUE, least=1)), {}, "A feature's categories, from lowest to highest."
    )
    max_distance: float | None = _similarity(
        number("D", values.number(0)), None, "Rows farther away than this are no neighbours."
    )
    scale: Mapping[str, scales.Scale] = _similarity(
        by_name(text("log|rank", scales.scale, "str | Iterable[Any] | Mapping[Any, float]")),
        {},
        "Take a feature's differences on this scale.",
    )
    tolerance: Mapping[str, scales.Tolerance] = _similarity(
        by_name(text("N|N%", scales.tolerance, "float | str | dt.timedelta")),
        {},
        "Neighbours must be within this.",
    )
    vectors: Mapping[str, str] = _similarity(
        by_name(choice("cosine", "euclidean")), {}, "Lists of numbers as one feature.", IF_SET
    )

    @property
    def named(self) -> set[str]:
        """The columns that have an option of their own."""
        return set(chain(*(columns_by_key(self) | {"features": ()}).values()))


def _similarities(key: str, value: object) -> dict[str, dict[str, Any]]:
    if not isinstance(value, Mapping):
        return {name: {"distance": name} for name in repeated(_DISTANCE, least=1).check(key, value)}
    values.several(values.text, least=1, most=limits.SIMILARITIES)(key, list(value))
    # [similarity.hamming] means what it says, with no need to say it twice.
    return {
        name: {"distance": name if name in _DISTANCE.choices else "gower", **own}
        for name, own in _own_tables(Similarity)(key, value).items()
    }


def _own_tables(settings: type) -> values.Check[dict[str, dict[str, Any]]]:
    return values.by_name(values.table(checks_of(options_of(settings, own=True))))


def _format(key: str, value: object) -> int:
    if value != FORMAT:
        raise SpecError(
            f"This ifscale reads specs of format {FORMAT}, not {value!r}. Upgrade ifscale."
        )
    return FORMAT


@dataclass(frozen=True)
class Layout:
    """Which decisions and similarities there are, with the keys that each has of its own."""

    format: int = _input(without_flag(_format, "int"), FORMAT, "The version of the spec's layout.")
    decision: tuple[str, ...] = _role(
        repeated(COLUMN, least=1, most=limits.DECISIONS),
        (),
        "The column of decisions. Several share one search.",
        FIRST | SCOPE | FIXED,
    )
    decisions: Mapping[str, Any] = _role(
        without_flag(_own_tables(Decision), "Mapping[str, Mapping[str, Any]]"),
        {},
        "[decisions.COL] gives one column its own keys, from positive to margin, or lead_below.",
        MAY_DIFFER | FIXED,  # but not its pieces
    )
    similarity: Mapping[str, Any] = _similarity(
        repeated(_DISTANCE)._replace(
            metavar="NAME",
            check=_similarities,
            typed="Several[str] | Mapping[str, Mapping[str, Any]]",
        ),
        {},
        "The distance: gower (default), hamming or euclidean.",
        MAY_DIFFER | FIXED,  # but not its pieces
    )


@dataclass(frozen=True)
class Mode:
    """How neighbours are found."""

    mode: str = _mode(choice("exact", "approx", "sample", "auto"), "exact", "How to search.")
    seed: int = _mode(whole(0, 2**63 - 1), 0, "The seed of random choices.")
    sample_size: int | None = _mode(
        whole(1, limits.ROWS),
        None,
        "Rows to search exactly. Default: 20000, or 4000 in approx mode.",
        Trait.ESTIMATE,
    )
    target_recall: float = _mode(
        number("R", values.number(0, 1)), 0.95, "What approx mode aims for.", Trait.ESTIMATE
    )
    confirm_flags: bool = _mode(
        SWITCH, False, "In approx mode, search every flagged row exactly.", Trait.ESTIMATE
    )
    time_budget: float | None = _mode(
        text("TIME", values.seconds, "float | str"),
        None,
        "How long the search may take: seconds, or as in 2h. Default: 10m, or 2m in compare.",
        Trait.ESTIMATE,
    )


@dataclass(frozen=True)
class Spec:
    """Everything that can change a result."""

    decisions: tuple[Decision, ...]
    similarities: tuple[Similarity, ...]
    input: tuple[str, ...] = _input(
        repeated(path(""))._replace(form=None),
        (),
        "Files, folders, patterns or a URI. On the command line, INPUT.",
    )
    reading: Reading = field(default_factory=Reading)
    origin: Origin = field(default_factory=Origin)
    id: tuple[str, ...] = _role(
        repeated(COLUMN),
        (),
        "The column, or columns together, that name each row. Default: its number.",
        FIRST | MAY_DIFFER | BROUGHT | Trait.BARE,
    )
    groups: tuple[tuple[str, ...], ...] = _role(
        repeated(repeated(COLUMN, least=1))._replace(columns=chain.from_iterable),
        (),
        "Give metrics by this column, or by A+B.",
        FIRST | MAY_DIFFER | BROUGHT,
        flag="--group",
    )
    bands: Mapping[str, tuple[Scalar, ...]] = _role(  # a band's label holds its edges
        _EDGES, {}, "Cut a group of numbers or times at these edges.", MAY_DIFFER | BROUGHT
    )
    group_shares: Mapping[str, tuple[str, ...]] = _role(
        by_name(commas(COLUMN, least=2, most=limits.SHARES), "NAME")._replace(
            columns=lambda shares: chain(*shares.values())
        ),
        {},
        "A group whose columns hold the probability of each value.",
        MAY_DIFFER | BROUGHT | IF_SET,
    )
    row_weight: str | None = _role(
        COLUMN, None, "Weigh every mean, share and rate by this column.", BROUGHT | IF_SET
    )
    cluster: str | None = _role(
        COLUMN,
        None,
        "Rows with one value are no independent evidence of a gap. Default: the person.",
        MAY_DIFFER | IF_SET,
    )
    exclude: tuple[str, ...] = _similarity(
        COLUMNS, (), "Columns that are not features.", FIRST | MAY_DIFFER
    )
    match: tuple[str, ...] = _similarity(COLUMNS, (), "Neighbours must be equal in these.", FIXED)
    person: str | None = _similarity(
        COLUMN, None, "Its rows are never each other's neighbours. Default: guessed.", FIXED
    )
    beside: tuple[Decision, ...] = ()  # the audit's other decisions, if this is one cohort's spec
    guesses_person: bool = True  # unless `person` is ""
    doubts_features: bool = False  # they are named, but may have been defaults, and so leaks
    k: tuple[int, ...] = _score(
        commas(whole(1, limits.K), least=1, most=limits.K_VALUES),
        (5,),
        "Numbers of neighbours. Several share one search.",
        FIRST | SCOPE,
    )
    delta: float = _score(
        number("D", values.number(0, 1)), 0.5, "Flag a row whose consistency is below this."
    )
    penalty: float = _score(
        number("P", values.number(-1, 0)), -1.0, "A flagged row's value in bcc_penalty."
    )
    ties: str = _score(
        choice("share", "first"), "share", "Tied rows share places, or the first take them."
    )
    drop_undecided: bool = _role(SWITCH, False, "Leave out rows that lack a decision.", BROUGHT)
    min_group_size: int = _role(
        whole(1, limits.ROWS), 10, "Smaller groups show their size only.", MAY_DIFFER | BROUGHT
    )
    reference: tuple[str, ...] = _output(
        repeated(text("COL[=VALUE]")),
        (),
        "Compare other groups with this one, or with the largest.",
        FIRST | SCOPE | Trait.BARE,
    )
    against: tuple[str, ...] | None = _schedule(  # empty for a population that is held in memory
        repeated(path("PATH"))._replace(typed="object"),  # also a frame or a Population
        None,
        "Score against this table or saved population.",
        Trait.POPULATION,
    )
    against_where: str | None = _schedule(
        _SQL, None, "The population is the rows that meet this.", Trait.POPULATION
    )
    against_table: str | None = _schedule(
        _NAME, None, "Its table in a database. Default: that of the input.", Trait.POPULATION
    )
    as_of: str | None = _schedule(
        text("DATE", values.day, "dt.date | str"), None, "The date that the data stands for."
    )
    allow_empty: bool = _schedule(SWITCH, False, "Succeed even if there are no rows.", OUTPUT)
    neighbours: bool = _output(SWITCH, False, "Also write each row's neighbours.", OUTPUT)
    drivers: bool = _output(
        SWITCH, False, "Set each feature's share of distances beside that of decisions.", OUTPUT
    )
    leads: bool = _lead(
        SWITCH, False, "Find the decisions that the others make improbable.", FIRST | MAY_DIFFER
    )
    lead_below: float = _lead(
        _LEAD_BELOW,
        0.05,
        "A lead is less probable than this: at most 0.5, and "
        f"{DECISION_TYPES['amount'].lead_below} for an amount.",
        SCOPE,
    )
    carry: tuple[str, ...] = _lead(
        COLUMNS, (), "Such as officer or month: no features, but benchmarked.", MAY_DIFFER
    )
    better: Mapping[str, str] = _lead(
        by_name(choice("high", "low")), {}, "Which way a feature helps the person.", MAY_DIFFER
    )
    rows: str = _output(choice("all", "flagged", "none"), "all", "Whose scores to write.", OUTPUT)
    report: bool = _output(SWITCH, False, "Also write report.html.", FIRST | OUTPUT)
    no_cases: bool = _output(SWITCH, False, "Leave all personal rows out of the report.", OUTPUT)
    keep_input: bool = _output(SWITCH, False, "Save the columns used, to explain later.", OUTPUT)
    mode: Mode = field(default_factory=Mode)

    @property
    def wants_cases(self) -> bool:
        return self.report and not self.no_cases

    @property
    def decision_columns(self) -> list[str]:
        return [decision.column for decision in self.decisions]

    @property
    def group_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(column for group in self.groups for column in group))

    @property
    def share_columns(self) -> tuple[str, ...]:
        return tuple(
            dict.fromkeys(name for shares in self.group_shares.values() for name in shares)
        )

    @property
    def weighing(self) -> tuple[str, ...]:
        """The columns that say how much a row counts."""
        return (*self.share_columns, *([] if self.row_weight is None else [self.row_weight]))

    def lead_limit(self, decision: int) -> float:
        return self.decisions[decision].lead_below or self.lead_below

    @property
    def features(self) -> tuple[str, ...]:
        """The features of all the similarities."""
        return tuple(
            dict.fromkeys(name for similarity in self.similarities for name in similarity.features)
        )

    @property
    def vectors(self) -> set[str]:
        return {name for similarity in self.similarities for name in similarity.vectors}

    @property
    def plain_features(self) -> tuple[str, ...]:
        """Those that have one value a row."""
        return tuple(name for name in self.features if name not in self.vectors)

    @property
    def categorical(self) -> set[str]:
        """The columns that some similarity takes for categories, whatever their type."""
        tables = (
            n for s in self.similarities for n, scale in s.scale.items() if isinstance(scale, dict)
        )
        return {
            *tables,
            *(name for similarity in self.similarities for name in similarity.categorical),
        }

    @property
    def alike(self) -> tuple[str, ...]:
        """The columns in which neighbours must be equal or near."""
        within = (name for similarity in self.similarities for name in similarity.tolerance)
        return tuple(dict.fromkeys([*self.match, *within]))

    @property
    def limiting(self) -> tuple[str, ...]:
        """The columns that say who can be a neighbour."""
        return self.alike if self.person is None else (*self.alike, self.person)

    @property
    def shown_limits(self) -> tuple[str, ...]:
        """A person key that is no column of the audit's own may be one that must not be seen."""
        return self.alike if self.person in self.exclude else self.limiting

    def limits(self, similarity: Similarity) -> bool:
        """Whether a row may have too few candidates."""
        has_own = similarity.tolerance or similarity.max_distance is not None
        return bool(has_own or self.match or self.person is not None)

    @property
    def modelled(self) -> tuple[str, ...]:
        """The columns that the model behind leads sees."""
        used = (
            n
            for similarity in self.similarities
            for n in similarity.features
            if similarity.weights.get(n, 1)
        )
        hidden = {*self.group_columns, *self.share_columns}
        return tuple(name for name in dict.fromkeys([*used, *self.alike]) if name not in hidden)

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column that the audit reads."""
        named = [*self.id, *self.decision_columns, *self.features, *self.limiting]
        described = [*self.group_columns, *self.carry]
        clusters = [self.cluster] if self.cluster else []
        return tuple(dict.fromkeys([*named, *described, *self.weighing, *clusters]))


@dataclass(frozen=True)
class Gates:
    """Conditions on a result that fail or warn."""

    gate: tuple[gates.Gate, ...] = _gate(
        without_flag(gates.tables, "Several[Mapping[str, Any]]"),
        (),
        "[[gate]] is a condition with a severity and a scope of its own.",
    )
    fail_if: tuple[gates.Gate, ...] = _gate(_CONDITIONS, (), "Exit with 3 if, say, 'pcs<0.9'.")
    warn_if: tuple[gates.Gate, ...] = _gate(_CONDITIONS, (), "Warn if this holds.")
    baseline: str | None = _gate(path("DIR"), None, "An earlier result to measure changes from.")
    junit: str | None = _gate(path("FILE"), None, "Write the gates' verdicts as JUnit XML.")

    @property
    def conditions(self) -> tuple[gates.Gate, ...]:
        warnings = (replace(gate, severity="warn") for gate in self.warn_if)
        return tuple(dict.fromkeys([*self.gate, *self.fail_if, *warnings]))


@dataclass(frozen=True)
class Resources:
    """Where and with what an audit runs. None of it changes a result."""

    out: str | None = _output(path("DIR"), None, "Write the result to this folder or URI.", FIRST)
    sink: str | None = _output(text("URI"), None, "Also write the result to this SQL database.")
    run_id: str | None = _output(
        text("TEXT", lambda key, value: str(values.scalar(key, value)), "Scalar"),
        None,
        "Names the run, so that a retry replaces it.",
    )
    gates: Gates = field(default_factory=Gates)
    threads: int | None = _resource(
        whole(1, limits.THREADS), None, "Default: all cores.", NEIGHBOURS
    )
    memory_limit: float | None = _resource(
        text("SIZE", values.size, "float | str"),
        None,
        "Spill to disk beyond this: bytes, or as in 4GB or 512MiB. Default: by free memory.",
    )
    work_dir: str | None = _resource(path("DIR"), None, "Spill here, and keep work to resume from.")
    engine: str | None = _spark(choice("local", "spark"), None, "Where to run. Default: local.")
    spark_master: str | None = _spark(text("URL"), None, "Default: Spark's own configuration.")
    shard_rows: int | None = _spark(
        whole(1, limits.ROWS), None, "The most rows in a shard. Default: by the executors' memory."
    )


OPTIONS = options_of(Layout, Decision, Similarity, Mode, Spec, Origin, Reading, Resources, Gates)
KEYS = checks_of(OPTIONS)


def keys_with(trait: Trait) -> set[str]:
    return {key for key, option in OPTIONS.items() if trait in option.traits}

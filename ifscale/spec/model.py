"""The settings of an audit, once checked. Field names are the spec's keys."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ifscale.errors import SpecError
from ifscale.spec.gates import Gates
from ifscale.spec.scales import Scale, Tolerance
from ifscale.spec.values import Scalar

EARLIEST_YEAR = 1969  # of those written with two digits, as in POSIX
# An amount's `expected` is spread evenly in clean data, so this share of it would be leads.
AMOUNT_LEAD_BELOW = 0.001


@dataclass(frozen=True)
class Reading:
    """How to read an input. None means: guess it, and say what was guessed."""

    input_format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    header_row: int | None = None  # 0 if there is no header
    footer_rows: int | None = None
    missing: tuple[str, ...] | Mapping[str, tuple[str, ...]] | None = None
    decimal: str | None = None
    date_order: str | None = None
    earliest_year: int | None = None
    text_columns: tuple[str, ...] = ()
    number_columns: tuple[str, ...] | None = None
    date_columns: tuple[str, ...] | None = None
    recode: Mapping[str, Mapping[str, Scalar]] | None = None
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
        return {
            "text_columns": self.text_columns,
            "number_columns": self.number_columns or (),
            "date_columns": self.date_columns or (),
            "recode": tuple(self.recode or ()),
            "missing": tuple(self.missing) if isinstance(self.missing, Mapping) else (),
        }

    @property
    def named(self) -> set[str]:
        """The columns that have an option of their own."""
        return {name for names in self.columns_by_key.values() for name in names}


@dataclass(frozen=True)
class Origin:
    """Which rows to take from a source."""

    table: str | None = None
    query: str | None = None
    where: str | None = None
    param: Mapping[str, Scalar] | None = None

    def __post_init__(self) -> None:
        if self.table and self.query:
            raise SpecError("Give either --table or --query, not both.")


@dataclass(frozen=True)
class Decision:
    column: str
    positive: tuple[Scalar, ...] = ()
    negative: tuple[Scalar, ...] = ()
    threshold: float | None = None
    favourable: str | None = None
    decision_type: str = "binary"
    within: float | str | None = None
    lead_below: float | None = None  # if not the spec's


@dataclass(frozen=True)
class Similarity:
    name: str
    distance: str = "gower"
    features: tuple[str, ...] = ()  # empty until resolved against a table
    categorical: tuple[str, ...] = ()
    bins: Mapping[str, tuple[Scalar, ...]] = field(default_factory=dict)
    weights: Mapping[str, float] = field(default_factory=dict)
    ranges: Mapping[str, tuple[Scalar, ...]] = field(default_factory=dict)
    ordered: Mapping[str, tuple[Scalar, ...]] = field(default_factory=dict)
    max_distance: float | None = None
    scale: Mapping[str, Scale] = field(default_factory=dict)
    tolerance: Mapping[str, Tolerance] = field(default_factory=dict)
    vectors: Mapping[str, str] = field(default_factory=dict)  # "cosine" or "euclidean"

    @property
    def named(self) -> set[str]:
        """The columns that have an option of their own."""
        tables = (self.bins, self.weights, self.ranges, self.ordered, self.scale, self.tolerance)
        return {*self.categorical, *self.vectors, *(name for table in tables for name in table)}


@dataclass(frozen=True)
class Mode:
    mode: str = "exact"
    seed: int = 0
    sample_size: int | None = None
    target_recall: float = 0.95
    confirm_flags: bool = False
    time_budget: float | None = None  # in seconds


@dataclass(frozen=True)
class Spec:
    """Everything that can change a result."""

    decisions: tuple[Decision, ...]
    similarities: tuple[Similarity, ...]
    input: tuple[str, ...] = ()
    reading: Reading = field(default_factory=Reading)
    origin: Origin = field(default_factory=Origin)
    id: tuple[str, ...] = ()
    groups: tuple[tuple[str, ...], ...] = ()
    bands: Mapping[str, tuple[Scalar, ...]] = field(default_factory=dict)  # edges, by group
    group_shares: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # columns, by group
    row_weight: str | None = None
    exclude: tuple[str, ...] = ()
    match: tuple[str, ...] = ()
    person: str | None = None
    guesses_person: bool = True  # unless `person` is ""
    k: tuple[int, ...] = (5,)
    delta: float = 0.5
    penalty: float = -1.0
    ties: str = "share"
    drop_undecided: bool = False
    min_group_size: int = 10
    reference: tuple[str, ...] = ()  # each COLUMN=VALUE
    against: tuple[str, ...] | None = None  # empty for a population that is held in memory
    against_where: str | None = None
    against_table: str | None = None
    as_of: str | None = None
    allow_empty: bool = False
    neighbours: bool = False
    drivers: bool = False
    leads: bool = False
    lead_below: float = 0.1
    carry: tuple[str, ...] = ()
    better: Mapping[str, str] = field(default_factory=dict)  # "high" or "low", by feature
    rows: str = "all"
    report: bool = False
    no_cases: bool = False
    keep_input: bool = False
    mode: Mode = field(default_factory=Mode)

    @property
    def wants_cases(self) -> bool:
        return self.report and not self.no_cases

    @property
    def group_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(column for group in self.groups for column in group))

    @property
    def share_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for one in self.group_shares.values() for name in one))

    @property
    def weighing(self) -> tuple[str, ...]:
        """The columns that say how much a row counts."""
        return (*self.share_columns, *([] if self.row_weight is None else [self.row_weight]))

    @property
    def decision_types(self) -> set[str]:
        return {one.decision_type for one in self.decisions}

    def lead_limit(self, decision: int) -> float:
        return self.decisions[decision].lead_below or self.lead_below

    @property
    def features(self) -> tuple[str, ...]:
        """The features of all the similarities."""
        return tuple(dict.fromkeys(name for one in self.similarities for name in one.features))

    @property
    def vectors(self) -> set[str]:
        return {name for one in self.similarities for name in one.vectors}

    @property
    def plain_features(self) -> tuple[str, ...]:
        """Those that have one value a row."""
        return tuple(name for name in self.features if name not in self.vectors)

    @property
    def categorical(self) -> set[str]:
        """The columns that some similarity takes for categories, whatever their type."""
        tables = (
            n for s in self.similarities for n, one in s.scale.items() if isinstance(one, dict)
        )
        return {*tables, *(name for one in self.similarities for name in one.categorical)}

    @property
    def alike(self) -> tuple[str, ...]:
        """The columns in which neighbours must be equal or near."""
        within = (name for one in self.similarities for name in one.tolerance)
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
        used = (n for one in self.similarities for n in one.features if one.weights.get(n, 1))
        hidden = {*self.group_columns, *self.share_columns}
        return tuple(name for name in dict.fromkeys([*used, *self.alike]) if name not in hidden)

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column that the audit reads."""
        decisions = [decision.column for decision in self.decisions]
        named = [*self.id, *decisions, *self.features, *self.limiting, *self.group_columns]
        return tuple(dict.fromkeys([*named, *self.carry, *self.weighing]))


@dataclass(frozen=True)
class Resources:
    """Where and with what an audit runs. None of it changes a result."""

    out: str | None = None
    sink: str | None = None
    run_id: str | None = None
    gates: Gates = field(default_factory=Gates)
    threads: int | None = None
    memory_limit: float | None = None  # in bytes
    work_dir: str | None = None
    engine: str | None = None
    spark_master: str | None = None
    shard_rows: int | None = None

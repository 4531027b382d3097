"""The keywords, typed for editors. `python -m tests.generate` writes the classes from `model`."""

import datetime as dt
import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeAlias, TypedDict, TypeVar

from ifscale.spec.values import Scalar

T = TypeVar("T")
Several: TypeAlias = T | Iterable[T]
PathName = str | os.PathLike[str]


class NeighbourSettings(TypedDict, total=False):
    similarity: Several[str] | Mapping[str, Mapping[str, Any]] | None
    decision_type: Literal["binary", "classes", "amount"] | None
    within: float | str | None
    features: Several[str] | None
    categorical: Several[str] | None
    bins: Mapping[str, Several[Scalar]] | None
    weights: Mapping[str, float] | None
    ranges: Mapping[str, Several[Scalar]] | None
    ordered: Mapping[str, Several[Scalar]] | None
    max_distance: float | None
    scale: Mapping[str, str | Iterable[Any] | Mapping[Any, float]] | None
    tolerance: Mapping[str, float | str | dt.timedelta] | None
    vectors: Mapping[str, Literal["cosine", "euclidean"]] | None
    exclude: Several[str] | None
    match: Several[str] | None
    person: str | None
    k: Several[int] | None
    delta: float | None
    penalty: float | None
    ties: Literal["share", "first"] | None
    input_format: Literal["parquet", "arrow", "csv", "jsonl", "xlsx"] | None
    encoding: str | None
    delimiter: str | None
    sheet: str | None
    header_row: int | None
    footer_rows: int | None
    missing: Several[Scalar] | Mapping[str, Several[Scalar]] | None
    decimal: Literal["point", "comma"] | None
    date_order: Literal["dmy", "mdy"] | None
    earliest_year: int | None
    text_columns: Several[str] | None
    number_columns: Several[str] | None
    date_columns: Several[str] | None
    recode: Mapping[str, Mapping[Any, Scalar | None]] | None
    threads: int | None


class AuditSettings(NeighbourSettings, total=False):
    format: int | None
    decision: Several[str] | None
    decisions: Mapping[str, Mapping[str, Any]] | None
    positive: Several[Scalar] | None
    negative: Several[Scalar] | None
    threshold: float | None
    favourable: Literal["positive", "negative", "high", "low"] | None
    margin: float | None
    mode: Literal["exact", "approx", "sample", "auto"] | None
    seed: int | None
    sample_size: int | None
    target_recall: float | None
    confirm_flags: bool | None
    time_budget: float | str | None
    input: Several[PathName] | None
    id: Several[str] | None
    groups: Several[Several[str]] | None
    bands: Mapping[str, Several[Scalar]] | None
    group_shares: Mapping[str, Several[str]] | None
    row_weight: str | None
    cluster: str | None
    drop_undecided: bool | None
    min_group_size: int | None
    reference: Several[str] | None
    against: object
    against_where: str | None
    against_table: str | None
    as_of: dt.date | str | None
    allow_empty: bool | None
    neighbours: bool | None
    drivers: bool | None
    leads: bool | None
    lead_below: float | None
    carry: Several[str] | None
    better: Mapping[str, Literal["high", "low"]] | None
    rows: Literal["all", "flagged", "none"] | None
    report: bool | None
    no_cases: bool | None
    keep_input: bool | None
    table: str | None
    query: str | None
    where: str | None
    param: Mapping[str, Scalar] | None
    out: PathName | None
    sink: str | None
    run_id: Scalar | None
    memory_limit: float | str | None
    work_dir: PathName | None
    engine: Literal["local", "spark"] | None
    spark_master: str | None
    shard_rows: int | None
    gate: Several[Mapping[str, Any]] | None
    fail_if: Several[str] | None
    warn_if: Several[str] | None
    baseline: PathName | None
    junit: PathName | None

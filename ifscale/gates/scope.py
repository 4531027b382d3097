"""Finds the records that a gate applies to, and refuses a gate that would match none."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypedDict, final

from ifscale.catalogue import DECISION_TYPES, METRICS
from ifscale.errors import SpecError
from ifscale.phrases import listed, quoted, suggestion
from ifscale.spec.gates import Gate, Section, check_fraction
from ifscale.spec.model import Spec
from ifscale.spec.resolve import as_keys, split_reference
from ifscale.summary.types import (
    Benchmark,
    Comparison,
    Finding,
    Group,
    Metrics,
    Robustness,
    Setting,
    Subject,
    Summary,
    decision_type,
    field,
)
from ifscale.table.groups import MISSING_LABEL


@final
class Grouping(Setting):
    """What a disparity is read from. The summary's record has no interval, and may be absent."""

    grouping: str
    members: list[Group]


@final
class Tally(TypedDict):
    """The records whose statuses a metric counts."""

    decision_column: str
    counted_by: str
    carried: str | None  # the column, for units
    records: Sequence[Benchmark | Finding]


Gated = Metrics | Group | Robustness | Comparison | Grouping | Benchmark | Tally
Labels = Mapping[str, Sequence[str | None]]  # of each grouping
_NO_MODEL = "the population has no model of this decision"


def refusal(gate: Gate, problem: str) -> SpecError:
    return SpecError(f"The gate {gate.when!r} {problem}")


def check_settings(gate: Gate, spec: Spec) -> None:
    """The checks that need no data."""
    audited: dict[str, Sequence[object]] = {
        "decision": spec.decision_columns,
        "similarity": [similarity.name for similarity in spec.similarities],
        "k": spec.k,
    }
    for key, choices in audited.items():
        if (chosen := getattr(gate, key)) is not None and chosen not in choices:
            hint = suggestion(str(chosen), map(str, choices))
            raise refusal(gate, f"is for {key} {chosen!r}, which is not audited. {hint}")
    metric = METRICS[gate.metric]
    if gate.group is not None and not metric.by_group:
        raise refusal(gate, f"has a group, but {gate.metric} is not given by group. Remove it.")
    if not metric.needs.is_met(as_keys(spec)):
        raise refusal(gate, metric.needs.refusal)
    types = {
        decision.decision_type
        for decision in spec.decisions
        if gate.decision in (None, decision.column)
    }
    if not any(DECISION_TYPES[name].has(gate.metric) for name in types):
        raise refusal(
            gate, f"is on a figure that no decision of the type {listed(sorted(types))} has."
        )
    is_numeric = {DECISION_TYPES[name].is_numeric for name in types}
    if metric.kind == "points" and not all(is_numeric):
        if any(is_numeric):
            raise refusal(gate, "is on gaps in several units. Give it a decision, in a [[gate]].")
        check_fraction(gate)
    if gate.disparity and not (
        spec.groups or spec.group_shares or spec.reference
    ):  # a reference adds its column
        raise refusal(gate, "compares groups, but none is audited. Give --group COLUMN.")


def check_groups(gate: Gate, spec: Spec, labels: Labels) -> None:
    if METRICS[gate.metric].section == "units":
        if gate.group not in (None, *spec.carry):
            hint = suggestion(str(gate.group), spec.carry, "The carried columns are")
            raise refusal(gate, f"is for {gate.group!r}, which is not a carried column. {hint}")
        return
    column, value = _split_group(gate, labels)
    if gate.disparity and value is not None:
        raise refusal(gate, f"compares all the groups of a column. Write group = {column!r}.")
    if gate.section == "comparisons":
        references = [split_reference(reference, list(labels)) for reference in spec.reference]
        if not (own := [pair for pair in references if column in (None, pair[0])]):
            compared = quoted(dict(references))
            raise refusal(gate, f"is for {column!r}, but the reference is in {compared}.")
        if METRICS[gate.metric].of_neighbours and all(name in spec.group_shares for name, _ in own):
            raise refusal(gate, "is on neighbours of a known group. With shares, use adjusted_gap.")
        if all(value == reference or len(labels[name]) < 2 for name, reference in own):
            raise refusal(gate, f"needs a group other than the reference, {own[0][1]!r}.")
    if column is not None and value is not None:
        values = [label(value) for value in labels[column]]
        if value not in values:
            hint = suggestion(value, values, "Its values are")
            raise refusal(gate, f"is for {value!r}, which no row has in {column!r}. {hint}")


def selected(gate: Gate, summary: Summary, labels: Labels) -> list[Gated]:
    metric = METRICS[gate.metric]
    column, value = (gate.group, None) if metric.counts_found else _split_group(gate, labels)
    shares = summary["spec"].get("group_shares", ()) if metric.of_neighbours else ()

    def is_of_group(record: Gated) -> bool:
        group = _group(record)
        if gate.section == "shifts" and group[0] is None:
            return column is None or field(record, "reason") is _NO_MODEL
        if gate.section == "shifts" and column is None:
            return False
        return column in (None, group[0]) and value in (None, group[1]) and group[0] not in shares

    def applies(record: Gated) -> bool:
        about = subject(record)
        is_of_setting = about["k"] is None or (
            gate.k in (None, about["k"])
            and gate.similarity in (None, about["similarity"], about["against"])
        )
        return (
            DECISION_TYPES[decision_type(summary, about)].has(gate.metric)
            and field(record, "counted_by") in (None, gate.metric)
            and gate.decision in (None, about["decision_column"])
            and is_of_setting
            and is_of_group(record)
        )

    return list(filter(applies, records_of(gate.section, summary)))


def records_of(section: Section, summary: Summary) -> Sequence[Gated]:
    if section == "disparities":
        return _groupings(summary)
    if section == "tallies":
        return list(_tallies(summary))
    if section == "shifts":
        return [shift for name in summary["spec"]["decisions"] for shift in _shifts(summary, name)]
    return summary[section]


def _shifts(summary: Summary, decision: str) -> list[Benchmark]:
    """Where there are none, one that is withheld stands in, so that no gate passes unseen."""
    own = [shift for shift in summary.get("shifts", []) if shift["decision_column"] == decision]
    absent: Any = {"decision_column": decision, "status": "withheld", "reason": _NO_MODEL}
    return own or [dict.fromkeys(Benchmark.__required_keys__) | absent]


def _tallies(summary: Summary) -> Iterator[Tally]:
    for name in summary["spec"]["decisions"]:
        shifts = _shifts(summary, name)
        yield Tally(decision_column=name, counted_by="shifts_found", carried=None, records=shifts)
        unasked = [own for own in shifts if summary.get("against") and own["reason"] is _NO_MODEL]
        asked = [own for own in summary.get("findings", []) if own["decision_column"] == name]
        yield Tally(
            decision_column=name, counted_by="findings", carried=None, records=[*asked, *unasked]
        )
        units = [unit for unit in summary.get("units", []) if unit["decision_column"] == name]
        for column in summary["spec"].get("carry", ()) if "units" in summary else ():
            own = [unit for unit in units if unit["column"] == column]
            yield Tally(decision_column=name, counted_by="units_found", carried=column, records=own)


def _groupings(summary: Summary) -> list[Grouping]:
    members: dict[tuple[str, str, int, str], list[Group]] = {}
    for group in summary["groups"]:
        key = group["decision_column"], group["similarity"], group["k"], group["column"]
        members.setdefault(key, []).append(group)
    return [
        Grouping(decision_column=decision, similarity=similarity, k=k, grouping=name, members=own)
        for (decision, similarity, k, name), own in members.items()
    ]


def subject(record: Gated) -> Subject:
    """What a record is about, in the terms of a verdict."""
    column, value = _group(record)
    group = column if value is None else f"{column}={value}"
    if (part := field(record, "decision_class")) is not None:
        group = f"{group or 'everybody'} ({part})"
    return {
        "decision_column": record["decision_column"],
        "similarity": field(record, "a" if "a" in record else "similarity"),
        "against": field(record, "b"),
        "k": field(record, "k"),
        "group": group,
    }


def _group(record: Gated) -> tuple[str | None, str | None]:
    if (column := field(record, "column")) is not None:
        return column, label(field(record, "value"))
    return field(record, "grouping" if "grouping" in record else "carried"), None


def label(value: str | None) -> str:
    return MISSING_LABEL if value is None else value


def _split_group(gate: Gate, labels: Labels) -> tuple[str | None, str | None]:
    if gate.group is None or gate.group in labels:
        return gate.group, None
    # A name or a value may hold an equals sign itself.
    for name in sorted(labels, key=len, reverse=True):
        if gate.group.startswith(f"{name}="):
            return name, gate.group[len(name) + 1 :]
    name = gate.group.partition("=")[0]
    hint = suggestion(name, labels, "The groups are") if labels else "Add it with --group."
    raise refusal(gate, f"is for the group {name!r}, which is not audited. {hint}")

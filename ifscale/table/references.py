"""Finds the group that each `reference` names."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ifscale.errors import SpecError
from ifscale.phrases import quoted, suggestion
from ifscale.spec.model import Spec
from ifscale.spec.resolve import split_reference
from ifscale.table.columns import Column
from ifscale.table.groups import MISSING_LABEL, Grouping
from ifscale.table.literals import as_text, find_levels


def find_references(
    spec: Spec, columns: Mapping[str, Column], groupings: Sequence[Grouping]
) -> tuple[Spec, list[tuple[Grouping, int]]]:
    """Each reference's grouping and group, and the spec with the largest groups named."""
    by_name = {grouping.name: grouping for grouping in groupings}
    written: dict[tuple[str, int], str] = {}
    for reference in spec.reference:
        name, value = split_reference(reference, list(by_name))
        grouping, own = by_name[name], columns_of(spec, name)
        if value is not None:
            parts = [] if name in spec.group_shares else [columns[part] for part in own]
            group = _named(grouping, value, parts)
        elif (label := grouping.labels[group := _largest(grouping)]) is not None:
            reference = f"{name}={label}"
        for similarity in spec.similarities:
            if not any(similarity.weights.get(f, 1) for f in similarity.features if f not in own):
                raise SpecError(f"To compare groups, rows need a feature other than {quoted(own)}.")
        written.setdefault((name, group), reference)
    found = [(by_name[name], group) for name, group in written]
    return replace(spec, reference=tuple(written.values())), found


def columns_of(spec: Spec, grouping: str) -> tuple[str, ...]:
    """The columns that say who is in which of its groups."""
    if grouping in spec.group_shares:
        return tuple(spec.group_shares[grouping])
    return next(group for group in spec.groups if "+".join(group) == grouping)


def _largest(grouping: Grouping) -> int:
    """People of no known group make a poor yardstick, however many they are."""

    def rank(group: int) -> tuple[bool, float, str]:
        label = grouping.labels[group] or MISSING_LABEL
        return MISSING_LABEL in label, -float(grouping.sizes[group]), label

    return min(range(len(grouping.labels)), key=rank)


def _named(grouping: Grouping, value: str, columns: Sequence[Column]) -> int:
    label: str | None = value
    parts = value.split("+") if columns[1:] else [value]
    if value not in grouping.labels and len(parts) == len(columns):
        label = "+".join(map(_as_labelled, columns, parts))
    if label == MISSING_LABEL and label not in grouping.labels:
        label = None
    if label not in grouping.labels:
        hint = suggestion(value, filter(None, grouping.labels), "Its values are")
        raise SpecError(f"reference names {value!r}, which no row has in {grouping.name!r}. {hint}")
    return grouping.labels.index(label)


def _as_labelled(column: Column, value: str) -> str:
    """As a group's label spells it: 1.0 for 1, or true for yes."""
    if value == MISSING_LABEL:
        return value
    (level,) = find_levels(column, [value], "reference")
    return value if level is None else str(as_text(column.levels.values)[level])

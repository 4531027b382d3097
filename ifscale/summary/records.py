"""Picks from and sorts out a summary's lists of records."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

R = TypeVar("R", bound=Mapping[str, object])  # a kind of record


def matching(records: Sequence[R], model: Mapping[str, object], *keys: str) -> list[R]:
    """The records that agree with `model` in `keys`; by default, those of the same setting."""
    keys = keys or ("decision_column", "similarity", "k")
    return [record for record in records if all(record.get(key) == model.get(key) for key in keys)]


def indexed(records: Sequence[R], *keys: str) -> dict[tuple[object, ...], list[R]]:
    groups: dict[tuple[object, ...], list[R]] = {}
    for record in records:
        groups.setdefault(tuple(map(record.get, keys)), []).append(record)
    return groups


def grouped(records: Sequence[R], *keys: str) -> list[list[R]]:
    return list(indexed(records, *keys).values())

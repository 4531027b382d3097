"""Finds the columns that typed names mean, where a heading cannot be typed as it stands.

A heading may be wrapped over lines, or hold the comma at which a flag's list is split.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from ifscale.spec.model import Reading, Similarity, Spec
from ifscale.spec.options import columns_by_key

Settings = TypeVar("Settings", Spec, Similarity, Reading)

_NESTED = {"groups", "group_shares", "missing"}  # their columns are fitted one by one


def _folded(name: str) -> str:
    return re.sub(r" ?, ?", ",", " ".join(name.split()))


class Headings:
    def __init__(self, columns: Sequence[str]) -> None:
        self._exact = set(columns)
        self._most_commas = max((column.count(",") for column in columns), default=0)
        self._alike: dict[str, list[str]] = {}
        for column in columns:
            self._alike.setdefault(_folded(column), []).append(column)

    def fit_spec(self, spec: Spec) -> Spec:
        return replace(
            self._fit(spec),
            decisions=tuple(replace(d, column=self.column(d.column)) for d in spec.decisions),
            similarities=tuple(map(self._fit, spec.similarities)),
            reading=self.fit_reading(spec.reading),
            groups=tuple(map(self._columns, spec.groups)),
            group_shares={name: self._columns(own) for name, own in spec.group_shares.items()},
            reference=tuple(map(self._reference, spec.reference)),
        )

    def fit_reading(self, reading: Reading) -> Reading:
        if isinstance(reading.missing, Mapping):
            reading = replace(reading, missing=self._fitted(reading.missing))
        return self._fit(reading)

    def column(self, name: str) -> str:
        """The one column that differs from the name only in white space, or else the name."""
        alike = self._alike.get(_folded(name), [])
        return alike[0] if len(alike) == 1 else name

    def _fit(self, settings: Settings) -> Settings:
        fields = columns_by_key(settings).keys() - _NESTED
        return replace(settings, **{key: self._fitted(getattr(settings, key)) for key in fields})

    def _fitted(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.column(value)
        if isinstance(value, Mapping):
            return {self.column(name): setting for name, setting in value.items()}
        return value and self._columns(value)

    def _columns(self, names: Sequence[str]) -> tuple[str, ...]:
        """Neighbours in the list are joined again, unless each is a column of its own."""
        columns = list(map(self.column, names))
        for start in range(len(columns)):
            for stop in range(start + 1, min(len(columns), start + 1 + self._most_commas)):
                pieces = columns[start : stop + 1]
                if self._exact.issuperset(pieces):
                    continue
                if (joined := self.column(",".join(pieces))) in self._exact:
                    return self._columns([*columns[:start], joined, *columns[stop + 1 :]])
        return tuple(dict.fromkeys(columns))

    def _reference(self, reference: str) -> str:
        name, equals, value = reference.partition("=")
        parts = [name] if self.column(name) in self._exact else name.split("+")
        return "+".join(dict.fromkeys(map(self.column, parts))) + equals + value

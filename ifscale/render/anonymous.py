"""A summary that names nobody, for a report that is to be passed on."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, cast

from ifscale.summary.findings import find
from ifscale.summary.types import Summary

_WITHHELD = "(withheld)"
_OF_MEMBERS = ("concentrations", "groups", "disparities", "comparisons", "units", "shifts")
_VALUES = ("value", "reference", "lowest", "highest")  # of a record's column
_TEXTS = ("group", "reason", "where", "against_where", "query", "reference")
_QUOTED = re.compile(r"""(?<!\w)(?:'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)")(?!\w)""")


def anonymous(summary: Summary) -> Summary:
    """With labels for small groups and for the values of the carried, id and person columns."""
    spec: Mapping[str, Any] = summary["spec"]
    columns = list(_strings([spec.get(key) for key in ("carry", "id", "person")]))
    least = spec["min_group_size"]
    rare = {(g["column"], g["value"]) for g in summary["groups"] if g["rows"] < least}
    mask = _Mask(columns, least, rare)
    shown: dict[str, Any] = {**summary, "spec": mask.settings(spec)}
    for section in _OF_MEMBERS:
        shown[section] = [mask.record(record) for record in shown.get(section, [])]
    shown["contributions"] = list(map(mask.contribution, summary.get("contributions", [])))
    shown["hot_spots"] = [mask.hot_spot(spot) for spot in summary["hot_spots"]]
    shown["gates"] = [mask.texts(gate) for gate in summary["gates"]]
    shown["inputs"] = [mask.texts(record) for record in summary["inputs"]]
    if against := summary.get("against"):
        shown["against"] = {**against, "inputs": list(map(mask.texts, against["inputs"]))}
    names = {*_strings(shown["spec"]), *_strings(summary["decisions"])}
    for section in ("warnings", "guesses"):
        shown[section] = [mask.note(note, names) for note in shown[section]]
    # An id is a hash of what its finding is about, and so would confirm a guess.
    shown["findings"] = [own | {"id": ""} for own in find(cast(Summary, shown))]
    return cast(Summary, shown)


class _Mask:
    """A value has the same label wherever it is shown."""

    def __init__(
        self, columns: list[str], min_group_size: int, rare: set[tuple[str, str | None]]
    ) -> None:
        self._columns, self._min_group_size, self._rare = columns, min_group_size, rare
        self._labels: dict[str, dict[str, str]] = {}

    def record(self, record: Mapping[str, Any]) -> dict[str, Any]:
        column = record["column"]
        if column is None:
            return {**record}
        is_rare = record.get("rows", self._min_group_size) < self._min_group_size
        shown = {**record} | {
            key: self._label(column, record[key], is_rare=is_rare and key == "value")
            for key in _VALUES
            if key in record
        }
        if record.get("group"):
            shown["group"] = self._member(record["group"])
        return shown

    def contribution(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """The mean of a column that names people may be one person's number."""
        shown = self.record(record)
        is_rare = any((record["column"], record[k]) in self._rare for k in ("value", "reference"))
        if is_rare or record["feature"] in self._columns:
            shown |= {"group_mean": None, "reference_mean": None}
        return shown

    def _member(self, text: str) -> str:
        """COLUMN=VALUE, where either may hold an equals sign, and a class may follow."""
        for sign in re.finditer("=", text):
            column, rest = text[: sign.start()], text[sign.end() :]
            for value in (rest, *(rest[: at.start()] for at in re.finditer(r" \(", rest))):
                if (label := self._label(column, value)) != value:
                    return f"{column}={label}{rest.removeprefix(value)}"
        return text

    def hot_spot(self, spot: Mapping[str, Any]) -> dict[str, Any]:
        segment = spot["segment"]
        for condition in spot["conditions"]:
            if value := condition.get("equals"):
                column = condition["column"]
                segment = segment.replace(
                    f"{column} = {value}", f"{column} = {self._label(column, value)}"
                )
        return {**spot, "segment": segment}

    def settings(self, spec: Mapping[str, Any]) -> dict[str, Any]:
        shown = self.texts(spec)
        for key in ("recode", "missing"):
            if isinstance(by_column := spec.get(key), Mapping):
                shown[key] = {**by_column} | {
                    name: _WITHHELD for name in self._columns if name in by_column
                }
        is_changed = any(shown.get(key) != spec.get(key) for key in _TEXTS)
        if is_changed and spec.get("param"):
            shown["param"] = dict.fromkeys(spec["param"], _WITHHELD)
        return shown

    def texts(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """If one of a record's conditions names such a column, another may give the value."""
        keys = [key for key in _TEXTS if record.get(key)]
        texts = _strings([record[key] for key in keys])
        patterns = [rf"(?<!\w){re.escape(name)}(?!\w)" for name in self._columns]
        if any(re.search(pattern, text, re.IGNORECASE) for text in texts for pattern in patterns):
            return {**record} | dict.fromkeys(keys, _WITHHELD)
        shown = {**record}
        for key in {"group", "reference"}.intersection(keys):
            own = record[key]
            shown[key] = self._member(own) if isinstance(own, str) else list(map(self._member, own))
        return shown

    def note(self, note: str, names: set[str]) -> str:
        for column in self._columns:
            if re.search(rf"(?<!\w){re.escape(column)}(\+\S+)? ?=|{re.escape(repr(column))}", note):
                return f"A note on {column!r} is withheld, since it may name somebody."
        return _QUOTED.sub(lambda text: text[0] if (text[1] or text[2]) in names else "'…'", note)

    def _label(self, column: str, value: str | None, *, is_rare: bool = False) -> str | None:
        is_rare = is_rare or (column, value) in self._rare
        is_hidden = is_rare or not {column, *column.split("+")}.isdisjoint(self._columns)
        if value is None or not is_hidden:
            return value
        labels = self._labels.setdefault(column, {})
        return labels.setdefault(value, f"(unnamed {len(labels) + 1})")


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list):
        for part in (*value, *value.values()) if isinstance(value, Mapping) else value:
            yield from _strings(part)

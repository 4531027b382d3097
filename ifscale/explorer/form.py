"""The fields in which a person says what "similar" means. An address holds those that differ."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from ifscale.api.trial import Choice, is_fixed
from ifscale.errors import IfscaleError
from ifscale.pipeline.session import Session
from ifscale.sources.where import typed
from ifscale.spec import limits
from ifscale.spec.model import KEYS, Similarity
from ifscale.spec.options import options_of
from ifscale.spec.resolve import is_pandas_index
from ifscale.spec.values import spelled
from ifscale.summary.cohorts import of_decision
from ifscale.summary.types import Metrics, Summary
from ifscale.table.columns import is_quantity

T = TypeVar("T")

DISTANCES = options_of(Similarity, own=True)["distance"].kind.choices
_BY_FEATURE = ("categorical", "bins", "weights", "ranges", "ordered", "scale", "vectors")
_UNLESS_BINNED = ("categorical", "ranges", "scale")
_THOUSANDS = re.compile(r"\d,\d{3}\b")  # 2,500 may be one edge or two
_FIXES = {
    "k": f"Give a whole number from 1 to {limits.K:,}.",
    "delta": "Give a number from 0 to 1, with a point for decimals, such as 0.5.",
    "weight": "Give a number from 0 to a billion, with a point for decimals, such as 0.5.",
    "bins": "Give rising edges, with a comma and a space between them and no comma inside one, "
    "such as 2500, 40000.",
    "distance": "Choose one from the list.",
}


class Feature(NamedTuple):
    name: str
    takes_bins: bool
    note: str


class Form:
    def __init__(
        self, summary: Summary, own: Metrics, session: Session, given: Mapping[str, str]
    ) -> None:
        spec = of_decision(summary, own["decision_column"])["spec"]
        self._keys: dict[str, Any] = dict(spec["similarity"][own["similarity"]])
        self.is_fixed = is_fixed(summary)
        self._own = own
        self.features = [] if self.is_fixed else list(_features(summary, session))
        self._vectors = {n: d for s in session.spec.similarities for n, d in s.vectors.items()}
        self.usual = {"k": str(own["k"]), "delta": f"{own['delta']:g}"}
        if not self.is_fixed:
            self.usual["distance"] = self._keys["distance"]
        for name, *_ in self.features:
            self.usual |= {
                f"use.{name}": "yes" if name in self._keys["features"] else "no",
                f"weight.{name}": f"{self._keys['weights'].get(name, 1):g}",
                f"bins.{name}": ", ".join(map(spelled, self._keys["bins"].get(name, ()))),
            }
        self.values = {key: given.get(key, usual).strip() for key, usual in self.usual.items()}
        self.changes = {key: text for key, text in self.values.items() if text != self.usual[key]}
        self.errors: dict[str, str] = {}  # by field, or under "" for the whole
        self.choice = self._choice()

    def _read(self, field: str, usual: T, read: Callable[[str], T]) -> T:
        try:
            return read(self.changes[field]) if field in self.changes else usual
        except (ValueError, IfscaleError):
            self.errors[field] = _FIXES[field.partition(".")[0]]
        return usual

    def _choice(self) -> Choice:
        own = self._own
        k = self._read("k", own["k"], lambda text: KEYS["k"]("k", int(text))[0])
        delta = self._read("delta", own["delta"], lambda text: KEYS["delta"]("delta", float(text)))
        if self.changes.keys() <= {"k", "delta"}:
            return Choice(self._keys, k, delta)
        used = [name for name, *_ in self.features if self.values[f"use.{name}"] == "yes"]
        if not used:
            self.errors["features"] = "Tick at least one feature."
        keys: dict[str, Any] = {**self._keys, "features": used, "vectors": self._vectors}
        keys |= {"weights": {}, "bins": {}}
        keys["distance"] = self._read(
            "distance",
            keys["distance"],
            lambda text: DISTANCES[DISTANCES.index(text)],
        )
        for name in used:

            def weight(text: str, name: str = name) -> Any:
                return KEYS["weights"]("weights", {name: float(text)})[name]

            def edges(text: str, name: str = name) -> Any:
                if _THOUSANDS.search(text):
                    raise ValueError(text)
                parts = [typed(part.strip()) for part in text.split(",") if part.strip()]
                return parts and list(KEYS["bins"]("bins", {name: parts})[name])

            usual = self._keys["weights"].get(name, 1), self._keys["bins"].get(name)
            if (found := self._read(f"weight.{name}", usual[0], weight)) != 1:
                keys["weights"][name] = found
            if found := self._read(f"bins.{name}", usual[1], edges):
                keys["bins"][name] = found
        for key in _BY_FEATURE:
            names = {*used, *(keys.get("tolerance", ()) if key == "ordered" else ())}
            names -= keys["bins"].keys() if key in _UNLESS_BINNED else set()
            had = keys.get(key, {})
            kept = [name for name in had if name in names]
            keys[key] = {name: had[name] for name in kept} if isinstance(had, dict) else kept
        return Choice({key: keys[key] for key in keys if keys[key] or key in self._keys}, k, delta)

    def blame(self, error: IfscaleError) -> None:
        """Puts what the audit refused beside the fields that were changed to cause it."""
        for text in map(str, error._parts or [error]):
            fields = [
                field
                for field in sorted(self.changes)  # bins come first
                if any(word in text for word in _words_for(field))
            ]
            field = next(iter(fields), "")
            self.errors[field] = f"{self.errors.get(field, '')} {text}".strip()


def _words_for(field: str) -> tuple[str, ...]:
    name = field.partition(".")[2]
    return (repr(name), f".{name} ") if name else (f"-{field}",)


def _features(summary: Summary, session: Session) -> Iterator[Feature]:
    """The audit's, and then the input's other columns that have no role."""
    spec, columns, left_out = session.spec, session.table.columns, summary.get("left_out", {})
    roles = {*spec.id, *summary["spec"]["decision"], *spec.group_columns, *spec.weighing}
    roles |= {*spec.match, spec.person, spec.cluster}
    others = [n for n in session.provenance.columns if n not in roles and not is_pandas_index(n)]
    for name in dict.fromkeys([*spec.features, *(others if session.reference.is_own else ())]):
        note = f"The audit left it out: {left_out[name]}." if name in left_out else ""
        yield Feature(name, name not in columns or is_quantity(columns[name].dtype), note)

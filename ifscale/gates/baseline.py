"""An earlier result, which lends its ranges and which changes are measured from."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl

from ifscale.connections.stores import canonical_store_uri, is_store_uri
from ifscale.errors import OutputError, SpecError, blamed_keys
from ifscale.gates.scope import Gated, Labels, records_of, refusal, selected, subject
from ifscale.gates.verdicts import Reading, read
from ifscale.phrases import counted, quoted
from ifscale.redaction import redact
from ifscale.results.destinations import open_stored
from ifscale.results.upgrade import ignored_options
from ifscale.runtime.arrays import Longs
from ifscale.similarity.meanings import Meanings
from ifscale.similarity.screening import Screening
from ifscale.spec.gates import Gate, Section
from ifscale.spec.model import Similarity, Spec
from ifscale.spec.names import Headings
from ifscale.spec.resolve import as_keys
from ifscale.spec.spellings import incidental
from ifscale.spec.values import Scalar
from ifscale.summary.cohorts import of_decision
from ifscale.summary.comparability import FIX_RANGES, differences, worded
from ifscale.summary.file import SUMMARY
from ifscale.summary.types import BaselineRun, Summary, compared_rows
from ifscale.table import literals
from ifscale.table.columns import Column
from ifscale.table.recoding import Recoding
from ifscale.table.table import Table

_ROWS_TOLERANCE = 0.2
_MOST_OUTSIDE = 0.01  # any new batch has a few values beyond the last one's


# Adds up what a function counts in each piece of the audited table.
Summed = Callable[[Callable[[Table], Longs]], Longs]


class Baseline:
    def __init__(self, location: str, out: str | None, summary: Summary | None = None) -> None:
        self._location = _canonical(location)
        self._lent: dict[str, Sequence[Scalar]] = {}
        if out is not None and self._location == _canonical(out):
            raise SpecError(
                f"The baseline {redact(location)} is also --out, so this run would replace it. "
                "Write to another folder."
            )
        try:
            self._summary = summary or open_stored(location)[0]
        except OutputError as error:
            raise OutputError(f"The baseline cannot be used. {error}") from error
        if not self._summary["rows"]:
            raise OutputError(f"The baseline {redact(location)} has no rows. Choose another.")

    def of_cohort(self, spec: Spec) -> "Baseline":
        narrowed = copy(self)
        if spec.beside:
            narrowed._summary = of_decision(self._summary, spec.decisions[0].column)
        return narrowed

    def lend(self, spec: Spec) -> Spec:
        """What it took from its rows. Otherwise one new outlier would move every score."""
        earlier = self._summary["spec"]
        features = {name for own in earlier["similarity"].values() for name in own["features"]}
        spec = Headings([*features, *earlier["decisions"]]).fit_spec(spec)
        withins = {name: keys.get("within") for name, keys in earlier["decisions"].items()}
        decisions = (
            replace(decision, within=decision.within or withins.get(decision.column))
            if "within" in decision.type.keys
            else decision
            for decision in spec.decisions
        )
        similarities = tuple(
            self._with_ranges(similarity, spec) for similarity in spec.similarities
        )
        return replace(spec, decisions=tuple(decisions), similarities=similarities)

    @property
    def screening(self) -> Screening:
        """Its guesses about columns, which a day's rows may be too few to repeat."""
        keys = self._summary["spec"]
        codes: dict[str, dict[str, str | None]] = {}
        for name, old, new in incidental(keys):
            if new is None:
                codes.setdefault(name, {})[old] = None
        categorical = (name for own in keys["similarity"].values() for name in own["categorical"])
        meanings = Meanings(Recoding(codes), tuple(dict.fromkeys(categorical)))
        return Screening(self._summary.get("left_out", {}), keys.get("person"), meanings)

    def _with_ranges(self, similarity: Similarity, spec: Spec) -> Similarity:
        earlier = self._summary["spec"]["similarity"].get(similarity.name)
        if earlier is None:
            return similarity
        # A column that is treated otherwise now is left alone, for `check` to name.
        ranges = {
            column: tuple(ends)
            for column, ends in earlier["ranges"].items()
            if column in (similarity.features or [column])
            and column not in spec.exclude
            and (column in similarity.ordered) == (column in earlier["ordered"])
            and similarity.vectors.get(column) == earlier.get("vectors", {}).get(column)
        }
        own = {*similarity.ranges, *similarity.ordered}
        self._lent |= {column: ends for column, ends in ranges.items() if column not in own}
        return replace(similarity, ranges={**ranges, **similarity.ranges})

    @contextmanager
    def fitting(self, columns: Sequence[str]) -> Iterator[None]:
        """Around the read, whose errors would blame the user for ranges that were lent."""
        earlier = self._summary["spec"]["similarity"].values()
        features = dict.fromkeys(name for stored in earlier for name in stored["features"])
        if absent := [name for name in features if name not in columns]:
            raise SpecError(
                f"The baseline compared rows by {quoted(absent)}, which this input lacks. "
                "Give the same columns, or make a new baseline."
            )
        try:
            yield
        except SpecError as error:
            ranged = dict.fromkeys(name for stored in earlier for name in stored["ranges"])
            if blamed := [name for name in ranged if f"ranges.{name}" in blamed_keys(error)]:
                raise error.reworded(
                    f"{error} Unless you set it, the range of {quoted(blamed)} is the baseline's: "
                    "give the column the type that it had there, or make a new baseline."
                ) from None
            raise

    def check(self, resolved: Spec) -> None:
        # Those of scope count too, since a change needs the baseline to have each record.
        unequal = differences(as_keys(resolved), self._summary["spec"])
        if found := list(worded(unequal, "the baseline")):
            in_ranges = resolved.against is not None and "ranges." in str(found)
            fix = f" {FIX_RANGES}" if in_ranges else ""
            raise SpecError(
                f"The baseline was audited with other settings: {'; '.join(found)}. "
                f"Use its settings, or make a new baseline.{fix}"
            )

    def check_covers(self, gate: Gate, labels: Labels) -> None:
        if not (records := selected(gate, self._summary, labels)):
            raise refusal(
                gate,
                "matches nothing in the baseline. "
                "Make a baseline that has the gate's group or reference.",
            )
        if gate.disparity and gate.group is None:
            covered = {subject(record)["group"] for record in records}
            if absent := [name for name in labels if name not in covered]:
                raise refusal(
                    gate,
                    f"applies to {quoted(absent)}, which the baseline has not grouped by. "
                    "Make a new baseline, or choose a group in a [[gate]].",
                )

    def warnings(self, resolved: Spec, rows: int, summed: Summed, compared: int) -> Iterator[str]:
        """`compared` is the number of rows among which neighbours are sought."""
        earlier = compared_rows(self._summary)
        if ignored := ignored_options(self._summary):
            yield (
                f"The baseline is from version 0.1.0, which ignored {quoted(ignored)} on its "
                "input, so a change may be due to that alone. Make a new baseline."
            )
        lent = {name: self._lent[name] for name in resolved.plain_features if name in self._lent}
        counts = summed(partial(_count_outside, lent)).tolist() if lent else []
        for (name, (low, high)), outside in zip(lent.items(), counts, strict=True):
            if outside > _MOST_OUTSIDE * rows:
                yield (
                    f"The feature {name!r} is outside the baseline's range, {low} to {high}, in "
                    f"{counted(outside, 'row')} ({outside / rows:.1%}), which distorts distances. "
                    "Check its unit, or make a new baseline."
                )
        if abs(compared - earlier) > _ROWS_TOLERANCE * earlier:
            where = " in their populations" if resolved.against is not None else ""
            yield (
                f"The baseline has {earlier:,} rows and this audit has {compared:,}{where}, a "
                f"difference of more than {_ROWS_TOLERANCE:.0%}. Consistency rises with the row "
                "count, so part of any change is due to size alone."
            )

    def gate_warnings(self, gates: Sequence[Gate]) -> Iterator[str]:
        is_gated = any(gate.is_change and gate.metric == "adjusted_gap" for gate in gates)
        if is_gated and any("margin" not in gap for gap in self._summary["comparisons"]):
            yield (
                "The baseline's adjusted gaps come from an earlier method, so a change in them "
                "may be due to that alone. Make a new baseline."
            )

    def reading(self, gate: Gate, record: Gated) -> Reading | None:
        """The gate's metric in the record that is about the same thing as `record`."""
        earlier = self._records.get(_identity(gate.section, record))
        return None if earlier is None else read(gate, earlier, self._summary)

    @cached_property
    def _records(self) -> dict[tuple[object, ...], Gated]:
        return {
            _identity(name, record): record
            for name in get_args(Section)
            for record in records_of(name, self._summary)
        }

    def described(self) -> BaselineRun:
        return {
            "location": redact(self._location),
            "run_id": self._summary["run_id"],
            "created": self._summary["created"],
            "rows": self._summary["rows"],
            "mode": self._summary["mode"],
        }


def _count_outside(ranges: Mapping[str, Sequence[Scalar]], table: Table) -> Longs:
    return np.array([_outside(table.columns[name], *ends) for name, ends in ranges.items()])


def _outside(column: Column, *ends: Scalar) -> int:
    if column.extent is None:
        return 0
    low, high = (literals.physical(column, end, f"ranges.{column.name}") for end in ends)
    low, high = max(low, column.extent[0]), min(high, column.extent[1])  # so that they fit its type
    if low > high:
        return column.rows - column.missing
    kind = column.physical_type
    edges = [float(low), float(high)] if kind.is_float() else [math.ceil(low), math.floor(high)]
    least, most = (pl.Series([edge], dtype=kind) for edge in edges)
    chunks = (chunk.cast(kind) for chunk in column.chunks)
    return sum(int(((chunk < least) | (chunk > most)).sum()) for chunk in chunks)


def _identity(section: str, record: Gated) -> tuple[object, ...]:
    about = subject(record)
    pair = frozenset([about["similarity"], about["against"]])  # declared in either order
    return (
        section,
        pair,
        record.get("reference"),
        record.get("counted_by"),
        about["decision_column"],
        about["k"],
        about["group"],
    )


def _canonical(location: str) -> str:
    if is_store_uri(location):
        return canonical_store_uri(location.removesuffix(f"/{SUMMARY}"))
    folder = Path(location).resolve()
    return str(folder.parent if folder.name == SUMMARY else folder)

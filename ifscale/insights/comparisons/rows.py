"""The audited rows as the adjustment reads them: a sample to learn from, then all in batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from ifscale.errors import Problems
from ifscale.model.inputs import Inputs, hashed_values
from ifscale.model.sample import Picks
from ifscale.model.smooth import tamed
from ifscale.outcomes.base import Outcome
from ifscale.pipeline.executor import Executor, Piece, Target
from ifscale.pipeline.prepare import read_groups
from ifscale.pipeline.session import Session
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array, Doubles, Ints, Longs, Words
from ifscale.runtime.blas import serial_blas
from ifscale.similarity.known import KnownColumn
from ifscale.spec.model import Spec
from ifscale.table.groups import Grouping
from ifscale.table.table import Table
from ifscale.table.weights import Weighing, numbers_in

_SAMPLED_ROWS, _SAMPLED_TERMS = (5_000, 60_000), 5_000_000
_TERMS_OF_A_COLUMN = 9
_ROWS_OF_DEALINGS, _MOST_DEALINGS = 8_000, 5  # a small table's folds are dealt several times
_BATCH_VALUES = 250_000
_MIX = 0x9E3779B1

Totals = dict[Any, Any]  # of anything that can be added


class Figure(NamedTuple):
    """What groups can differ in: a rate of positives or of one class, or an amount."""

    decision: int
    decision_class: str | None
    is_rate: bool
    centre: float = 0.0  # an amount is modelled in units from here
    unit: float = 1.0

    def named(self, spec: Spec) -> dict[str, Any]:
        column = spec.decisions[self.decision].column
        return {"decision_column": column, "decision_class": self.decision_class}


class Rows(NamedTuple):
    matrix: Doubles
    values: list[Doubles]  # of each figure, in its units
    members: list[Any]  # for each grouping: sparse [row, group]
    weights: Doubles  # about 1 on average
    fits: Longs  # [dealing, row]
    clusters: Longs | None = None
    span: slice = slice(None)  # among the piece's rows
    copies: Doubles | None = None  # of each row, where chance cannot have made them


class Sampled(NamedTuple):
    rows: Rows
    inputs: Inputs
    independent: Longs  # one row of each person, or of each set of copies, in no order
    # Equal rows are held once: `places` has the row of these for each of the sample's.
    table: Table
    outcomes: list[Outcome]
    groupings: list[Grouping]
    places: Longs


@dataclass(frozen=True)
class Reading:
    """All that a piece needs to give its `Rows`."""

    target: Target
    figures: list[Figure]
    picked: Words
    seats: Longs  # of the picked rows, from which their folds follow. Copies share one.
    folds: int
    dealings: int
    mean_weight: float

    @classmethod
    def of(
        cls, executor: Executor, names: Sequence[str], codes: Iterable[str]
    ) -> tuple[Self, Sampled]:
        """The `codes` are categories, whatever their type."""
        session, spec = executor.session, executor.spec
        target = _target(session, names, set(codes))
        width = len(target.inputs(session).sizes)
        size = int(np.clip(_SAMPLED_TERMS // (_TERMS_OF_A_COLUMN * width), *_SAMPLED_ROWS))
        sample = executor.draw(target, size, min(size, session.people.rows))
        rows, places = np.unique(sample.rows, return_inverse=True)
        table, outcomes = executor.fetch(rows)
        groupings = _groupings(session, table)
        weights = np.ones(len(places))
        if spec.row_weight:
            weights = numbers_in(table.columns[spec.row_weight])[places] / session.people.heaviest
        reading = cls(
            target,
            list(_figures(outcomes, places)),
            sample.picked,
            replace(sample, people=None).deal(),
            5 if len(places) <= 10_000 else 3,
            int(np.clip(_ROWS_OF_DEALINGS // session.people.rows, 1, _MOST_DEALINGS)),
            float(weights.mean()) or 1.0,
        )
        found = Rows(
            sample.matrix,
            reading.values(outcomes, places),
            [members_of(grouping, places) for grouping in groupings],
            weights / reading.mean_weight,
            reading.fits(reading.seats, sample.people),
        )
        inputs, independent = target.inputs(session), _independent(sample.picked, sample.people)
        return reading, Sampled(found, inputs, independent, table, outcomes, groupings, places)

    def values(self, outcomes: Sequence[Outcome], rows: Longs | slice) -> list[Doubles]:
        columns = (own.values for outcome in outcomes for own, _ in outcome.take(rows).compared())
        pairs = zip(columns, self.figures, strict=True)
        return [(values - figure.centre) / figure.unit for values, figure in pairs]

    def fits(self, seats: Longs, people: Ints | None) -> Longs:
        """Neighbouring seats get different folds, and a person's rows the same."""
        if people is not None:
            seats = np.where(people < 0, seats, people)
        dealings = np.arange(self.dealings)[:, None]
        turns = ((seats // self.folds + 1) * _MIX % 2**32) * (2 * dealings + 1) % 2**32 >> 16
        return np.asarray(dealings * self.folds + (seats + turns) % self.folds)

    def total(self, executor: Executor, description: str, task: Callable[[Rows], Totals]) -> Totals:
        """The sums of what the task gives for every batch of rows."""
        return reduce(added, executor.each("compare", description, partial(self._total, task)))

    def _total(self, task: Callable[[Rows], Totals], piece: Piece) -> Totals:
        (inputs, hashes), people = piece.hashed(self.target), piece.session.people
        picks, name = Picks(self.picked), piece.session.spec.cluster
        clusters = hashed_values(piece.session.table, name) if name else inputs.people

        copies_of_seat = np.bincount(self.seats)

        def rows_of(matrix: Doubles, span: slice) -> Rows:
            seats, (sampled, places) = np.zeros(len(matrix), np.int64), picks.find(hashes[span])
            seats[sampled], ones = self.seats[places], np.ones(len(matrix))
            weights = ones if people.weights is None else people.weights[span] / self.mean_weight
            members = [members_of(grouping, span) for grouping in people.groupings]
            fits = self.fits(seats, None if inputs.people is None else inputs.people[span])
            rows = Rows(
                matrix, self.values(people.outcomes, span), members, weights, fits, span=span
            )
            if clusters is not None:
                alone = (hashes[span] >> 20).astype(np.int64)
                return rows._replace(clusters=np.where(clusters[span] < 0, alone, clusters[span]))
            copies = ones.copy()
            copies[sampled] = copies_of_seat[seats[sampled]]
            return rows._replace(copies=copies)

        def of_chunk(chunk: int) -> Totals:
            return reduce(added, (task(rows_of(*batch)) for batch in batches(inputs, chunk)), {})

        with serial_blas():
            return reduce(added, piece.workers.stream(of_chunk, range(len(inputs.spans))), {})


def added(first: Totals, second: Totals) -> Totals:
    return first | {key: first[key] + own if key in first else own for key, own in second.items()}


def members_of(grouping: Grouping, rows: Longs | slice) -> Any:
    if grouping.shares is not None:
        return sparse.csc_array(grouping.shares[:, rows].T)
    groups = grouping.group_of_row[rows].astype(np.int32)
    cells = np.ones(len(groups)), groups, np.arange(len(groups) + 1)
    return sparse.csr_array(cells, (len(groups), len(grouping.labels))).tocsc()


def share_of(members: Any, group: int) -> Doubles:
    own, shares = slice(*members.indptr[group : group + 2]), np.zeros(members.shape[0])
    shares[members.indices[own]] = members.data[own]
    return shares


def batches(inputs: Inputs, chunk: int) -> Iterator[tuple[Doubles, slice]]:
    for rows in inputs.batches(chunk):
        matrix, first = inputs.matrix(chunk, rows), inputs.spans[chunk].start + rows.start
        for span in tuning.spans(len(matrix), max(2_000, _BATCH_VALUES // len(inputs.sizes))):
            yield matrix[span.start : span.stop], slice(first + span.start, first + span.stop)


def _target(session: Session, names: Sequence[str], codes: set[str]) -> Target:
    """Rows are drawn by all that is read of them, so that any with equal hashes will do."""
    spec, columns = session.spec, session.table.columns
    decisions = [decision.column for decision in spec.decisions]
    names = list(dict.fromkeys([*names, *decisions, *spec.group_columns, *spec.weighing]))
    known: dict[str, Any] = {
        name: KnownColumn.of(columns[name], is_code=True)
        for name in names
        if name in codes or name == spec.person
    }
    plain = Inputs.of(session.table, replace(spec, person=None), {*names} - codes).known
    return Target(tuple(names), None, known={own.name: own for own in plain} | known)


def _figures(outcomes: Sequence[Outcome], places: Longs) -> Iterator[Figure]:
    for decision, outcome in enumerate(outcomes):
        for own, label in outcome.take(places).compared():
            if own.values.dtype == bool:
                yield Figure(decision, label, True)
            else:
                usual = tamed(own.values)
                yield Figure(decision, label, False, float(usual.mean()), float(usual.std()) or 1.0)


def _groupings(session: Session, table: Table) -> list[Grouping]:
    """Of some of the rows, with the whole table's numbers."""
    found = []
    own = read_groups(table, session.spec, Problems())[1]
    own += Weighing.of(table, session.spec).groupings(table, session.spec)
    for whole, part in zip(session.people.groupings, own, strict=True):
        number_of = {label: number for number, label in enumerate(whole.labels)}
        numbers = np.array([number_of[label] for label in part.labels], np.uint16)
        found.append(replace(whole, group_of_row=numbers[part.group_of_row], shares=part.shares))
    return found


def _independent(picked: Words, people: Ints | None) -> Longs:
    evidence: Array = (
        picked if people is None else np.where(people < 0, picked, people.astype(np.uint64))
    )
    rows = np.unique(evidence, return_index=True)[1]
    is_coarse = people is None and len(rows) < 200  # then equal rows are not copies
    return np.random.default_rng(0).permutation(len(picked) if is_coarse else rows)

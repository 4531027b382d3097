"""Compares each row's neighbours in its own group with its neighbours in a reference group.

Where groups differ in their features, the reference neighbours lie to one side of a row, and
even a blind rule shows a gap. So the same gap is taken of a group-blind surrogate of the
decisions, and only the difference counts.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from ifscale.insights.model.inputs import Inputs
from ifscale.metrics.rates import neighbour_rates
from ifscale.neighbours.build import build_index
from ifscale.neighbours.point_sums import sum_by_point
from ifscale.neighbours.shells import new_found
from ifscale.neighbours.tree import Index
from ifscale.neighbours.walk import Question, search
from ifscale.pipeline.prepare import Prepared
from ifscale.pipeline.score import Case, Keep
from ifscale.results.rows import GAPS, Content, part_name
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array, Bytes, Doubles, Longs, frozen
from ifscale.runtime.progress import Progress
from ifscale.runtime.workers import Workers
from ifscale.similarity.space import plan_encoding
from ifscale.table.groups import Grouping
from ifscale.table.literals import as_text

# Each replica gives every row's residual a random sign. A row that is the neighbour of many
# carries its sign to them all, so the replicas' spread allows for reused neighbours.
_REPLICAS = 24
_T_QUANTILE = 2.064  # of 97.5%, with that many degrees of freedom
# No surrogate is perfect, so a disparity is claimed only if it clearly exceeds this.
_NEGLIGIBLE = 0.01

_PER_ROW = ("gap", "own_rate", "reference_rate", "own_distance", "reference_distance", "blind_gap")

Record = dict[str, Any]


@dataclass(frozen=True)
class _Move:
    """How to put a record into the reference group."""

    word: int
    mask: np.uint64
    bits: np.uint64


@dataclass(frozen=True)
class _Gaps:
    values: Doubles  # [tested row, _PER_ROW]
    replicas: Doubles  # [group, replica]: sums of the gaps in signed residuals


@dataclass
class SituationTest:
    prepared: Prepared
    reference: tuple[Grouping, int]  # the groups, and the reference among them
    workers: Workers
    progress: Progress
    sample: Longs | None  # the rows to test, if not all
    _surrogates: dict[object, Doubles | None] = field(default_factory=dict)

    def run(self, keep: Keep | None, files: dict[str, Content]) -> list[Record]:
        """Adds the files of gaps to `files`."""
        spec = self.prepared.spec
        records: list[Record] = []
        grouping, reference = self.reference
        rows = np.arange(self.prepared.table.rows) if self.sample is None else self.sample
        rows = rows[grouping.group_of_row[rows] != reference]
        for number in range(len(spec.similarities)):
            for case, gaps in self._test_similarity(number, rows):
                records += self._summarise(case, rows, gaps)
                for span in tuning.spans(max(1, len(rows)), tuning.CHUNK_ROWS):
                    name, part = part_name(len(files), GAPS), slice(span.start, span.stop)
                    if keep:
                        frame = self._row_records(case, rows[part], gaps.values[part])
                        files[name] = keep(name, frame)
        return records

    def _test_similarity(self, number: int, rows: Longs) -> Iterator[tuple[Case, _Gaps]]:
        prepared, spec = self.prepared, self.prepared.spec
        grouping, reference = self.reference
        similarity = spec.similarities[number]
        features = tuple(name for name in similarity.features if name != grouping.name)
        match = tuple(dict.fromkeys([*spec.match, grouping.name]))
        with self.progress.stage("compare", f"Indexing the groups ({similarity.name})"):
            blind = replace(similarity, features=features)
            encoder = plan_encoding(prepared.table, blind, match, self.workers)
            records, layout = encoder.pack(prepared.table, self.workers), encoder.measure.layout
            is_group = np.array([feature.name == grouping.name for feature in encoder.features])
            field = layout[is_group][0]
            mask = field["mask"] << field["shift"]
            member = records[np.argmax(grouping.group_of_row == reference)]
            move = _Move(int(field["word"]), mask, member[field["word"]] & mask)
            index = build_index(layout, records, self.workers)
        seen = [one.name for one in encoder.features if one.name != grouping.name]
        inputs = Inputs([prepared.table.columns[name] for name in seen], similarity.categorical)
        for decision, outcomes in enumerate(prepared.outcomes):
            left = self._residuals(inputs, decision)
            # Random draws go by content, so that the order of the rows cannot change them.
            content = inputs.hashes(2 * grouping.group_of_row + outcomes.positive, self.workers)
            summands, steps = _summands(
                outcomes.positive, left, np.argsort(content), spec.mode.seed
            )
            point_sums = sum_by_point(index, summands, keep_rows=spec.ties == "first")
            question = Question(
                point_sums, frozen(np.array(spec.k, np.int32)), encoder.measure.reach
            )
            with self.progress.stage("compare", f"Comparing groups ({similarity.name})", len(rows)):
                gaps = self._search(index, question, move, rows, steps)
            for size, found in enumerate(gaps):
                if left is None:
                    found.values[:, -1] = np.nan
                yield Case(decision, size, number), found

    def _residuals(self, inputs: Inputs, decision: int) -> Doubles | None:
        """Of the surrogate, which similarities with the same columns share."""
        from ifscale.insights.surrogate import residuals, surrogate_obstacle

        key = (decision, *(one.name for one in inputs.columns), *inputs.sizes)
        if key not in self._surrogates:
            positive, self._surrogates[key] = self.prepared.outcomes[decision].positive, None
            if obstacle := surrogate_obstacle(inputs, positive):
                warning = (
                    f"The comparison of {self.prepared.spec.decisions[decision].column!r} by "
                    f"{self.reference[0].name!r} has no adjusted gap: {obstacle}. The raw gap "
                    "alone supports no claim of disparity."
                )
                self.prepared.warnings.append(warning)
                self.progress.warn(warning)
            else:
                self._surrogates[key] = residuals(inputs, positive, self.workers, self.progress)
        return self._surrogates[key]

    def _search(
        self, index: Index, question: Question, move: _Move, rows: Longs, steps: int
    ) -> list[_Gaps]:
        grouping, summands = self.reference[0], question.point_sums.summands
        gaps = [
            _Gaps(np.empty((len(rows), len(_PER_ROW))), np.zeros((len(grouping.labels), _REPLICAS)))
            for _ in question.wanted
        ]
        order = np.argsort(index.point_of_row[rows], kind="stable")
        own_question = question._replace(wanted=frozen(question.wanted + 1))

        def task(span: range) -> list[Doubles]:
            places = order[span.start : span.stop]
            some = rows[places]
            points, point_of_row = np.unique(index.point_of_row[some], return_inverse=True)
            queries, sides = index.tree.records[points], []
            for asked in (own_question, question):
                found = new_found(len(points), len(asked.wanted), asked.point_sums, lengths=True)
                search(index, asked, queries, found)
                sides.append(found.take(point_of_row))
                queries[:, move.word] = queries[:, move.word] & ~move.mask | move.bits
            replicas = []
            for size, k in enumerate(question.wanted.tolist()):
                own = neighbour_rates(sides[0], size, k, some, summands, finds_itself=True)
                other = neighbour_rates(sides[1], size, k, some, summands, finds_itself=False)
                gap = own.summands - other.summands
                gaps[size].values[places] = np.column_stack(
                    [
                        gap[:, 0],
                        own.summands[:, 0],
                        other.summands[:, 0],
                        own.distance,
                        other.distance,
                        gap[:, 0] - gap[:, 1] * 4 / steps,
                    ]
                )
                sums = np.zeros_like(gaps[size].replicas)
                np.add.at(sums, grouping.group_of_row[some], np.nan_to_num(gap[:, 2:]) * 4 / steps)
                replicas.append(sums)
            return replicas

        spans = tuning.spans(len(rows), tuning.SEARCH_POINTS)
        for span, replicas in zip(spans, self.workers.stream(task, spans), strict=True):
            for one, sums in zip(gaps, replicas, strict=True):
                one.replicas[:] += sums
            self.progress.advance(len(span))
        return gaps

    def _summarise(self, case: Case, rows: Longs, gaps: _Gaps) -> Iterator[Record]:
        spec, (grouping, reference) = self.prepared.spec, self.reference
        groups, is_compared = grouping.group_of_row[rows], ~np.isnan(gaps.values[:, 0])
        for group, (label, size) in enumerate(zip(grouping.labels, grouping.sizes, strict=True)):
            if group == reference:
                continue
            record: Record = {"column": grouping.name, "value": label}
            record |= {"reference": grouping.labels[reference], **case.names(spec), "rows": size}
            del record["delta"]
            record |= dict.fromkeys(
                ["compared", *_PER_ROW, "adjusted_gap", "interval", "disparity"]
            )
            values = gaps.values[(groups == group) & is_compared]
            if min(size, grouping.sizes[reference]) >= spec.min_group_size:
                record["compared"] = len(values)
                if len(values):
                    tested = np.count_nonzero(groups == group)
                    record |= _estimate(values, gaps.replicas[group], 1 - tested / size)
            yield record

    def _row_records(self, case: Case, rows: Longs, gaps: Doubles) -> pl.DataFrame:
        prepared, (grouping, reference) = self.prepared, self.reference
        positions, names = pl.Series(prepared.table.positions(rows)), case.names(prepared.spec)
        values = as_text(prepared.table.columns[grouping.name].values_at(rows))
        return pl.DataFrame({"row": positions, "id": prepared.ids.at(rows)}).with_columns(
            decision_column=pl.lit(names["decision_column"]),
            similarity=pl.lit(names["similarity"]),
            k=pl.lit(names["k"], pl.Int32),
            column=pl.lit(grouping.name),
            value=values,
            reference=pl.lit(grouping.labels[reference]),
            **{
                name: pl.Series(one, nan_to_null=True)
                for name, one in zip(_PER_ROW, gaps.T, strict=True)
            },
        )


def _summands(
    positive: Array, residuals: Doubles | None, order: Longs, seed: int
) -> tuple[Bytes, int]:
    """The decision, then the residual and its signed replicas in whole steps, and the steps."""
    steps = min(254, 2**31 // len(positive) // 2 * 2) or 1  # so that no sum overflows
    summands, rng = np.zeros((len(positive), 2 + _REPLICAS), np.uint8), np.random.default_rng(seed)
    summands[:, 0] = positive
    for span in tuning.spans(0 if residuals is None else len(positive), 1 << 16):
        assert residuals is not None
        rows = order[span.start : span.stop]
        signs = np.column_stack([np.ones(len(span)), rng.choice([-1, 1], (len(span), _REPLICAS))])
        exact = (2 + residuals[rows, None] * signs) / 4 * steps
        summands[rows, 1:] = np.floor(exact + rng.random(exact.shape))  # rounds without bias
    return summands, steps


def _estimate(values: Doubles, replicas: Doubles, unsampled: float) -> Record:
    means = dict(zip(_PER_ROW, (math.fsum(one) / len(values) for one in values.T), strict=True))
    if math.isnan(means["blind_gap"]):
        return means | {"blind_gap": None}
    adjusted = means["gap"] - means["blind_gap"]
    variance = np.mean(np.square(replicas / len(values)))
    variance += unsampled * np.var(values[:, 0] - values[:, -1]) / len(values)
    # A few rows can all be predicted well by luck; one surprise among them is always possible.
    margin = _T_QUANTILE * math.sqrt(variance + 1 / len(values) ** 2)
    return means | {
        "adjusted_gap": adjusted,
        "interval": [adjusted - margin, adjusted + margin],
        "disparity": abs(adjusted) - margin > _NEGLIGIBLE,
    }

"""Scores each piece on its executor, which also writes the piece's row files."""

from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ifscale.insights.leads import least_expected
from ifscale.metrics.scores import Scores
from ifscale.neighbours.shells import Found
from ifscale.outcomes.base import Expected
from ifscale.pipeline.cases import Case, cases
from ifscale.pipeline.deliver import Delivery
from ifscale.pipeline.modes.answers import Answers
from ifscale.pipeline.score import WORST_CASES, Reduced, score_cases, score_span
from ifscale.pipeline.search import Neighbourhoods
from ifscale.pipeline.summarise import LeadCounts, lead_counts
from ifscale.results.destinations import Outlet
from ifscale.results.rows import Content, as_bytes, part_name
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Longs
from ifscale.shards.merging import found_of
from ifscale.shards.parcels import unpack
from ifscale.shards.survey import TableMetadata
from ifscale.spark.cluster import Messages
from ifscale.spark.shared_files import SharedFiles


class Candidate(NamedTuple):
    """A row that the report may explain."""

    found: list[Found]  # for each similarity
    expected: list[Expected]  # with leads, for each decision column
    own: int  # its row in another table that is the population, or -1


class Scored(NamedTuple):
    reduced: Reduced
    leads: LeadCounts
    spotted: dict[Case, Scores]
    candidates: dict[int, Candidate]
    least: list[tuple[float, int]]  # the first leads' chances, and their rows
    left: list[str]  # the row files that are among the shared files, for the driver to deliver


@dataclass(frozen=True)
class Scoring:
    metadata: TableMetadata
    spotted: Longs
    has_own_rows: bool
    size: int  # of a row file, in rows
    first_parts: list[int]  # each piece's first file
    names: list[str]  # of the row files
    outlet: Outlet | None = None
    saves_rows: bool = False
    feeds_sink: bool = False

    @classmethod
    def planned(
        cls, metadata: TableMetadata, spotted: Longs, has_own_rows: bool, outputs: Delivery
    ) -> "Scoring":
        size = max(1, tuning.CHUNK_ROWS // len(cases(metadata.pieces.spec)))
        first_parts = np.r_[0, np.cumsum(-(-np.diff(metadata.pieces.starts) // size))].tolist()
        names, outlet = [outputs.named(part_name(at)) for at in range(first_parts[-1])], None
        if outputs.destination and outputs.saves_rows:
            outlet, places = outputs.destination.outlet(names)
            outputs.files |= places
        uses = outlet, outputs.saves_rows, outputs.pending is not None
        return cls(metadata, spotted, has_own_rows, size, first_parts, names, *uses)

    def score(self, files: SharedFiles, number: int, messages: list[Any]) -> Messages:
        pieces, spec, left = self.metadata.pieces, self.metadata.pieces.spec, []
        expected = expected_of(files, number) if spec.leads else []
        people = self.metadata.people(pieces.read(number, self.metadata.columns), number, expected)
        found = [
            found_of(unpack(messages, ("found", at), "row")) for at in range(len(spec.similarities))
        ]
        answers = Answers("exact", [Neighbourhoods(np.arange(people.rows), part) for part in found])
        spans, first = tuning.spans(people.rows, self.size), int(pieces.starts[number])

        def scored(part: int) -> Reduced:
            def keep(_: str, records: Any) -> None:
                name = self.names[self.first_parts[number] + part]
                if self.feeds_sink:
                    share(files, f"sink-{name}", records.filter(pl.col("flagged") | pl.col("lead")))
                if self.saves_rows and not (self.outlet and self.outlet(name, as_bytes(records))):
                    share(files, name, records)
                    left.append(name)

            is_kept = self.saves_rows or self.feeds_sink
            return score_span(spec, people, answers, spans, keep if is_kept else None, part)

        reduced = reduce(Reduced.merge, map(scored, range(len(spans))))
        least = least_expected(spec, people)
        rows = [row for *_, row in reduced.worst] + [row for _, row in least]
        own = files.load(f"own-{number}")["own"] if self.has_own_rows and rows else None
        candidates = {
            first + row: Candidate(
                [part.take(np.array([row])) for part in found],
                [expectation.take(np.array([row])) for expectation in expected],
                -1 if own is None else int(own[row]),
            )
            for row in rows
        }
        reduced = replace(
            reduced, worst=[(c, radius, first + row) for c, radius, row in reduced.worst]
        )
        spotted = pieces.local(number, self.spotted)
        scores = score_cases(spec, people, spotted, [part.take(spotted) for part in found])
        scores = {case: case_scores for case, case_scores in scores.items() if case.size == 0}
        least = [(chance, first + row) for chance, row in least]
        yield number, Scored(reduced, lead_counts(spec, people), scores, candidates, least, left)

    def deliver(self, files: SharedFiles, left: list[str], outputs: Delivery) -> None:
        """Pass on, a file at a time, what the executors could not put in its place themselves."""
        for name in self.names if self.feeds_sink else ():
            assert outputs.pending
            outputs.pending.add_rows(name, shared(files, f"sink-{name}"))
        for name in left:
            outputs.store(name, shared(files, name))


def expected_of(files: SharedFiles, number: int) -> list[Expected]:
    return list(files.load(f"expected-{number}"))


def share(files: SharedFiles, name: str, records: Content) -> None:
    files.put(name.replace("/", "-"), lambda path: Path.write_bytes(path, as_bytes(records)))


def shared(files: SharedFiles, name: str) -> pl.DataFrame:
    with files.borrowed(name.replace("/", "-")) as file:
        return pl.read_parquet(file.read_bytes())


def merged(pieces: list[Scored]) -> Scored:
    leads = [
        [sum(counts[1:], counts[0]) for counts in zip(*by_piece, strict=True)]
        for by_piece in zip(*(piece.leads for piece in pieces), strict=True)
    ]
    spotted = {
        case: Scores._make(
            map(np.concatenate, zip(*(piece.spotted[case] for piece in pieces), strict=True))
        )
        for case in pieces[0].spotted
    }
    return Scored(
        reduce(Reduced.merge, (piece.reduced for piece in pieces)),
        leads,
        spotted,
        {row: candidate for piece in pieces for row, candidate in piece.candidates.items()},
        sorted(lead for piece in pieces for lead in piece.least)[:WORST_CASES],
        [name for piece in pieces for name in piece.left],
    )

"""Keeps what `explain` and `review` show of flagged rows and leads, to outlast their population.

The cases are kept and not the population's rows, since distances depend on all of those.
"""

import json
from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
import polars as pl

from ifscale.errors import SpecError
from ifscale.insights.explain import explain_rows
from ifscale.insights.review import Lister
from ifscale.insights.subjects import of_leads
from ifscale.metrics.scores import flagged
from ifscale.pipeline.modes.answers import Answers
from ifscale.pipeline.score import Keep, score_cases
from ifscale.pipeline.search import Searcher
from ifscale.pipeline.session import Session
from ifscale.results.rows import EXPLAINED, REVIEWED, Content, part_name, scan_part, scan_parts
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Longs
from ifscale.runtime.progress import Silence
from ifscale.runtime.workers import Workers
from ifscale.sources.frames import PolarsSource
from ifscale.summary.cases import ExplainedCase
from ifscale.table.ids import Ids
from ifscale.table.table import read_table

_NEIGHBOURS_A_PART = 20_000  # which are Python objects until they are written


def keep_cases(session: Session, answers: Answers, keep: Keep, searcher: Searcher) -> None:
    spec, people, table = session.spec, session.people, session.table
    rows, progress = _flagged_or_leads(session, answers), searcher.progress
    neighbours = sum(spec.k) * len(spec.similarities) * len(spec.decisions)
    spans = tuning.spans(len(rows), max(1, _NEIGHBOURS_A_PART // neighbours)) or [range(0)]
    with progress.stage("keep_input", "Explaining the flagged rows", len(rows)):
        for number, span in enumerate(spans):
            some, name = rows[span.start : span.stop], part_name(number, EXPLAINED)
            by_row: dict[int, list[ExplainedCase]] = {
                position: [] for position in table.positions(some).tolist()
            }
            for case in explain_rows(session, some.tolist(), searcher.workers):
                by_row[case["row"]].append(case)
            # As JSON, since the ids of the two tables need not have one type.
            cases = pl.Series(list(map(json.dumps, by_row.values())), dtype=pl.String)
            frame = {"row": table.positions(some), "id": people.ids.at(some), "cases": cases}
            keep(name, pl.DataFrame(frame))
            progress.advance(len(some))
    lister = Lister(session, searcher)
    lists = product(range(len(people.expected)), range(len(spec.similarities)))
    for number, (decision, similarity) in enumerate(lists):
        records = lister.records(of_leads(session, decision), similarity)
        keep(part_name(number, REVIEWED), records)


def _flagged_or_leads(session: Session, answers: Answers) -> Longs:
    spec, people = session.spec, session.people
    is_kept = np.zeros(people.rows, bool)
    for span in tuning.spans(answers.size, tuning.CHUNK_ROWS):
        rows, found = answers.at(span)
        for scores in score_cases(spec, people, rows, found).values():
            is_kept[rows] |= flagged(scores.consistency, spec.delta)
    for decision, expected in enumerate(people.expected):
        is_kept |= expected.leads(spec.lead_limit(decision))
    return np.flatnonzero(is_kept)


def kept_explanation(
    files: Mapping[str, Content], ids: Sequence[object], positions: Sequence[int], workers: Workers
) -> list[ExplainedCase] | None:
    """The cases of these ids and then of these positions, or None unless all were kept."""
    if (kept := scan_parts(files, EXPLAINED)) is None:
        return None
    if ids:
        rows, own = kept.select("row", "id").collect()
        if rows.is_empty():
            return None
        parts = own.struct.unnest() if own.dtype == pl.Struct else own.to_frame()
        table = read_table(PolarsSource(parts).scan(parts.columns), workers, Silence())
        try:
            positions = [*rows.gather(Ids(table, parts.columns).find(ids)), *positions]
        except SpecError:
            return None
    wanted = kept.filter(pl.col("row").is_in(positions)).select("row", "cases")
    by_row: dict[int, list[ExplainedCase]] = {row: [] for row in positions}
    for row, cases in wanted.collect().iter_rows():  # once for each cohort that it is flagged in
        by_row[row] += json.loads(cases)
    return [case for cases in by_row.values() for case in cases]


def kept_review(files: Mapping[str, Content], number: int) -> pl.DataFrame | None:
    """All the leads. `number` counts the similarities within each decision."""
    part = files.get(part_name(number, REVIEWED))
    return None if part is None else scan_part(part).collect()

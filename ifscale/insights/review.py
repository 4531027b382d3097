"""The review list: each lead, least expected first, followed by its comparators."""

import numpy as np
import polars as pl

from ifscale.insights.comparators import Comparator, ComparatorSearch, Contrast, merits
from ifscale.pipeline.search import Searcher
from ifscale.pipeline.session import Session
from ifscale.runtime.arrays import Doubles, Longs
from ifscale.sources.where import Condition
from ifscale.spec.model import Origin, Spec
from ifscale.summary.review import review_names
from ifscale.table.ids import Names
from ifscale.table.table import Table
from ifscale.table.vectors import VectorColumn


def review_records(
    session: Session,
    searcher: Searcher,
    *,
    top: int,
    where: str | None,
    decision: int,
    similarity: int,
) -> pl.DataFrame:
    spec, people, reference = session.spec, session.people, session.reference
    expected, outcomes = people.expected[decision], people.outcomes[decision]
    leads = np.flatnonzero(expected.leads(spec.lead_limit(decision)))
    if where is not None:
        values, condition = _described(session, decision, leads), Condition(Origin(where=where))
        condition.columns(values.columns)
        leads = leads[condition.rows_of(values).to_numpy()]
    leads = leads[np.argsort(expected.chances[leads], kind="stable")[:top]]

    # Against a population, the audited rows are numbered on from its last.
    theirs = reference.decided(session)
    may_compare = ~theirs.expected[decision].leads(spec.lead_limit(decision))
    first = 0 if reference.is_own else len(may_compare)
    for grouping, group in [] if first else people.references[:1]:
        may_compare &= grouping.holds(group)
    cases = {lead: [Comparator("lead", first + lead, np.nan)] for lead in leads.tolist()}
    if cases:
        with searcher.progress.stage("search", "Finding comparators"):
            search = _comparator_search(session, similarity, searcher)
            own_rows = reference.own_rows(session.table)
            got = theirs.outcomes[decision].values
            rule = spec.decisions[decision]
            contrast = Contrast(
                np.concatenate([got, outcomes.values]) if first else got,
                outcomes.within,
                1 if rule.favourable in rule.type.favourable[:1] else -1,
            )
            for own, is_other in outcomes.contrasts(leads, got):
                others = np.flatnonzero(may_compare & is_other)
                found = search.beside(first + own, own_rows[own], others, contrast)
                for lead, comparators in zip(own.tolist(), found, strict=True):
                    cases[lead] += comparators
    listed = pl.DataFrame(
        [(case, *match) for case, found in enumerate(cases.values(), 1) for match in found],
        {"case": pl.Int64, "role": pl.String, "row": pl.Int64, "distance": pl.Float64},
        orient="row",
    )
    rows, places = np.unique(listed["row"].to_numpy(), return_inverse=True)
    frame = _described(session, decision, rows[rows >= first] - first)
    if first:
        earlier = _of_reference(session, decision, rows[rows < first])
        frame = pl.concat([earlier, frame], how="vertical_relaxed")
    described = frame[places].get_columns()
    empty = pl.repeat(None, len(listed), dtype=pl.String, eager=True)
    return pl.DataFrame(
        [
            *listed.select("case", "role"),
            *described[:3],
            listed["distance"].fill_nan(None),
            *described[3:],
            *map(empty.alias, ["verdict", "note"]),
        ]
    )


def _comparator_search(session: Session, slot: int, searcher: Searcher) -> ComparatorSearch:
    spec, workers = session.spec, searcher.workers
    encoder, records, tables = session.reference.stacked(session, slot, list(spec.better), workers)
    measure = encoder.measure._replace(reach=encoder.measure.block_reach)
    return ComparatorSearch(measure, records, merits(spec, tables), searcher)


def _described(session: Session, decision: int, rows: Longs) -> pl.DataFrame:
    spec, people, table = session.spec, session.people, session.table
    named = session.reference.with_sources(people.ids.names(rows), table.files)
    return _records(spec, decision, table.subset(rows), named, people.expected_at(decision, rows))


def _of_reference(session: Session, decision: int, rows: Longs) -> pl.DataFrame:
    reference = session.reference
    table, named = reference.rows_at(session, rows, session.spec.columns)
    expected = reference.decided(session).expected[decision].chances[rows]
    return _records(session.spec, decision, table, reference.with_sources(named), expected)


def _records(
    spec: Spec, decision: int, table: Table, named: Names, expected: Doubles
) -> pl.DataFrame:
    ids = named.ids

    def values(name: str) -> pl.Series:
        column = table.columns.get(name)
        if isinstance(column, VectorColumn):
            return pl.Series(column.texts(), dtype=pl.String)
        return column.values_at(np.arange(len(ids))) if column else pl.Series().clear(len(ids))

    own = {
        "id": ids,
        "decision": values(spec.decisions[decision].column),
        "expected": pl.Series(expected, nan_to_null=True),
        **named.sources,
    }
    names = review_names(
        [*spec.features, *spec.shown_limits, *spec.group_columns, *spec.carry, *spec.weighing]
    )
    return pl.DataFrame(own | {new: values(old) for old, new in names.items()})

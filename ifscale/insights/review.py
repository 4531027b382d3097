"""The review list: each lead, least expected first, followed by its comparators."""

import numpy as np
import polars as pl

from ifscale.insights.comparators import Comparator, ComparatorSearch, Contrast, merits
from ifscale.pipeline.precedents import Precedents
from ifscale.pipeline.prepare import Prepared
from ifscale.pipeline.search import Searcher
from ifscale.runtime.arrays import Doubles, Longs
from ifscale.sources.where import Condition
from ifscale.spec.model import Origin, Spec
from ifscale.summary.review import review_names
from ifscale.table.files import Files
from ifscale.table.ids import Names
from ifscale.table.table import Table


def review_records(
    prepared: Prepared,
    searcher: Searcher,
    *,
    top: int,
    where: str | None,
    decision: int,
    similarity: int,
) -> pl.DataFrame:
    spec, people, table, _, precedents = prepared
    expected, outcomes = people.expected[decision], people.outcomes[decision]
    leads = np.flatnonzero(expected.leads(spec.lead_limit(decision)))
    if where is not None:
        values, condition = _described(prepared, decision, leads), Condition(Origin(where=where))
        condition.columns(values.columns)
        leads = leads[condition.rows_of(values).to_numpy()]
    leads = leads[np.argsort(expected.chances[leads], kind="stable")[:top]]

    # Against a population, the audited rows are numbered on from its last.
    theirs = precedents.fitted if precedents else people
    may_compare = ~theirs.expected[decision].leads(spec.lead_limit(decision))
    first = len(may_compare) if precedents else 0
    for grouping, reference in people.references[:1]:
        may_compare &= grouping.holds(reference)
    cases = {lead: [Comparator("lead", first + lead, np.nan)] for lead in leads.tolist()}
    if cases:
        with searcher.progress.stage("search", "Finding comparators"):
            search = _comparator_search(prepared, similarity, searcher)
            own_rows = precedents.own_rows(table) if precedents else np.full(table.rows, -1)
            got = theirs.outcomes[decision].values
            contrast = Contrast(
                np.concatenate([got, outcomes.values]) if precedents else got,
                outcomes.amounts.within if outcomes.amounts else 0,
                1 if spec.decisions[decision].favourable in ("positive", "high") else -1,
            )
            # The leads of one class have the same rows to choose from.
            for side in [None] if outcomes.amounts else np.unique(outcomes.values[leads]):
                own = leads if side is None else leads[outcomes.values[leads] == side]
                others = np.flatnonzero(may_compare & (side is None or got != side))
                found = search.beside(first + own, own_rows[own], others, contrast)
                for lead, comparators in zip(own.tolist(), found, strict=True):
                    cases[lead] += comparators
    listed = pl.DataFrame(
        [(case, *one) for case, found in enumerate(cases.values(), 1) for one in found],
        {"case": pl.Int64, "role": pl.String, "row": pl.Int64, "distance": pl.Float64},
        orient="row",
    )
    rows, places = np.unique(listed["row"].to_numpy(), return_inverse=True)
    frame = _described(prepared, decision, rows[rows >= first] - first)
    if precedents:
        earlier = _of_population(precedents, spec, decision, rows[rows < first])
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


def _comparator_search(prepared: Prepared, slot: int, searcher: Searcher) -> ComparatorSearch:
    spec, _, table, spaces, precedents = prepared
    workers, tables = searcher.workers, [table]
    encoder = spaces[slot].encoder(table) if precedents else spaces[slot].tight_encoder(table)
    records = encoder.pack(workers)
    if precedents:
        index, own = precedents.fitted.populations[slot].index, records
        records = workers.storage.zeros(
            (len(index.point_of_row) + len(own), own.shape[1]), np.uint64
        )
        index.tree.records.take(index.point_of_row, axis=0, out=records[: -len(own)], mode="clip")
        records[-len(own) :] = own
        tables.insert(0, precedents.read(list(spec.better), None))
    measure = encoder.measure._replace(reach=encoder.measure.block_reach)
    return ComparatorSearch(measure, records, merits(spec, tables), searcher)


def _described(prepared: Prepared, decision: int, rows: Longs) -> pl.DataFrame:
    spec, people, table, _, precedents = prepared
    named, expected = people.ids.names(rows), people.expected_at(decision, rows)
    if precedents and not precedents.spec.id:
        named = _with_sources(named, table.files)
    return _records(spec, decision, table.subset(rows), named, expected)


def _of_population(precedents: Precedents, spec: Spec, decision: int, rows: Longs) -> pl.DataFrame:
    table, named = precedents.rows_at(rows, spec.columns)
    if not precedents.spec.id:
        named = _with_sources(named, precedents.layout.files)
    expected = precedents.fitted.expected[decision].chances[rows]
    return _records(spec, decision, table, named, expected)


def _with_sources(named: Names, files: Files) -> Names:
    """A list that mixes two inputs says of each row which it is from."""
    return named._replace(sources=files.locate(named.positions))


def _records(
    spec: Spec, decision: int, table: Table, named: Names, expected: Doubles
) -> pl.DataFrame:
    ids = named.ids

    def values(name: str) -> pl.Series:
        column = table.columns.get(name)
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

"""Explains the report's few cases, from a small table of them and their nearest rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ifscale.insights.explain import Explainer
from ifscale.neighbours.shells import Found
from ifscale.outcomes.base import Expected
from ifscale.pipeline.neighbour_lists import MOST_TIED, list_neighbours
from ifscale.pipeline.other_population import OtherPopulation
from ifscale.pipeline.session import Session
from ifscale.runtime.arrays import Longs
from ifscale.shards.merging import found_of
from ifscale.shards.parcels import Parcel, part_of
from ifscale.shards.pieces import Jobs
from ifscale.shards.scoring import Candidate
from ifscale.shards.search import Search
from ifscale.shards.shard import Shard
from ifscale.spark.shared_files import SharedFiles
from ifscale.summary.cases import ExplainedCase
from ifscale.table.table import Table


def explain_worst(
    jobs: Jobs, search: Search, worst: Sequence[int], candidates: Mapping[int, Candidate]
) -> list[ExplainedCase]:
    spec, metadata = search.spec, search.audited or search.population
    if not worst:
        return []
    rows = np.array(sorted(worst))
    chosen = [candidates[row] for row in sorted(worst)]
    table = metadata.pieces.fetch(jobs, rows)
    asked = [_asked(search, slot, table, rows, chosen) for slot in range(len(search.spaces))]
    nearest = _nearest_rows(jobs, search, asked, chosen)
    members = np.union1d(nearest, [0] if search.audited else rows).astype(np.int64)
    theirs = search.population.pieces.fetch(jobs, members)
    table, places = (
        (table, np.arange(len(rows))) if search.audited else (theirs, members.searchsorted(rows))
    )
    expected = []
    for by_row in zip(*(candidate.expected for candidate in chosen), strict=True):
        chances, is_far = np.full(table.rows, np.nan), np.zeros(table.rows, bool)
        chances[places] = [row.chances.item() for row in by_row]
        is_far[places] = [row.is_far is None or row.is_far.item() for row in by_row]
        expected.append(Expected(chances, is_far))
    reference = metadata.reference
    if isinstance(reference, OtherPopulation):
        reference = _holding(reference, theirs, search)
    people = metadata.people(table, None, expected)
    session = Session(spec, people, table, search.spaces, reference)

    by_place: dict[int, list[ExplainedCase]] = {place: [] for place in places.tolist()}
    for slot, space in enumerate(search.spaces):
        encoded = search.encoded(slot, theirs, members, are_members=True)
        shard = Shard.build(search.measures[slot], encoded, spec.ties, asked[slot])
        population = shard.population.listing()
        queries = shard.queries(asked[slot]) if search.audited else population.members(places)
        encoder = space.piece_encoder(table, is_tight=not search.audited)
        explainer = Explainer(session, space.similarity, encoder, population, None)
        for size, k in enumerate(spec.k):
            # The small table has all the rows that are shown, but not all that are tied.
            lists = list_neighbours(population, queries, places, k)._replace(
                found=_found(chosen, slot, size)
            )
            for place, case in explainer.cases(places, k, lists):
                by_place[place].append(case)
    return [case for row in worst for case in by_place[int(places[rows.searchsorted(row)])]]


def _asked(search: Search, slot: int, table: Table, rows: Longs, chosen: list[Candidate]) -> Parcel:
    asked = search.encoded(slot, table, rows, are_members=not search.audited)
    return asked | {"own": np.array([candidate.own for candidate in chosen])}


def _found(chosen: list[Candidate], slot: int, size: int) -> Found:
    each = [candidate.found[slot] for candidate in chosen]
    radius = np.concatenate([found.radius[:, [size]] for found in each])
    counts = np.concatenate([found.counts[:, [size]] for found in each])
    return found_of({"radius": radius, "counts": counts})


def _nearest_rows(
    jobs: Jobs, search: Search, asked: list[Parcel], chosen: list[Candidate]
) -> Longs:
    def listed(files: SharedFiles, address: int) -> Longs:
        slot, shard = search.addresses[address][0], search.home(files, address).shard
        shard, rows = replace(shard, population=shard.population.listing()), []
        for size, wanted in enumerate(search.wanted):
            radii = _found(chosen, slot, size).radius[:, 0]
            has_some = ~np.isnan(radii)
            found = shard.count(
                part_of(asked[slot], has_some), radii[has_some], wanted, wanted + 1 + MOST_TIED
            )
            rows.append(shard.rows[found.listed[found.listed >= 0]])
        return np.concatenate(rows)

    description = "Explaining the worst cases"
    return np.concatenate(jobs.each("report", description, len(search.addresses), listed))


def _holding(population: OtherPopulation, rows: Table, search: Search) -> OtherPopulation:
    """As if the population were these rows."""

    def read(_: object, some: Any) -> Table:
        return rows.subset(some)

    outcomes = search.population.outcomes(rows)
    fitted = replace(population.fitted, outcomes=outcomes, places=rows.places)
    return replace(population, fitted=fitted, read=read)

"""One shard: a Population of some rows, which answers in the whole table's row numbers.

Rows and queries come as parcels with a `record`, and where it applies a `person`, as a hash, and
`own`, the query's row in the population or -1.
"""

from dataclasses import dataclass, replace

import numpy as np

from ifscale.neighbours.build import build_index
from ifscale.neighbours.population import Gather, Population, Queries
from ifscale.neighbours.records import OTHER_PERSON, TIE, UNIQUE, Measure, field_values
from ifscale.neighbours.shells import CLOSER, Found
from ifscale.runtime.arrays import Array, Doubles, Longs, Words, frozen
from ifscale.shards.parcels import Parcel, size_of
from ifscale.shards.pieces import one_thread
from ifscale.spark.executor import searching

NO_ROW = np.iinfo(np.int64).max


def horizon_of(radii: Doubles, reach: float) -> Doubles:
    """Just beyond every row that is tied at the radius. Without a radius, the reach."""
    return np.asarray(np.fmin(reach, radii + 2 * TIE * np.maximum(1, radii)))


@dataclass(frozen=True)
class _People:
    hashes: Words  # ascending
    codes: Words  # from 1, those with the most rows first, as the tree expects

    @classmethod
    def of(cls, hashes: Words) -> "_People":
        distinct, counts = np.unique(hashes, return_counts=True)
        codes = np.empty(len(distinct), np.uint64)
        codes[np.argsort(-counts, kind="stable")] = np.arange(1, len(distinct) + 1)
        return cls(distinct, codes)

    def records(self, layout: Array, parcel: Parcel) -> Words:
        """With the person's code in this shard. Nobody here is barred for a stranger."""
        if "person" not in parcel:
            return parcel["record"]
        (field,), records = layout[layout["limit"] == OTHER_PERSON], parcel["record"].copy()
        at = self.hashes.searchsorted(parcel["person"]).clip(max=len(self.hashes) - 1)
        codes = np.where(self.hashes[at] == parcel["person"], self.codes[at], np.uint64(UNIQUE))
        records[:, field["word"]] &= ~(field["mask"] << field["shift"])
        records[:, field["word"]] |= codes << field["shift"]
        return records


@dataclass(frozen=True)
class Shard:
    population: Population
    rows: Longs  # ascending
    people: _People

    @classmethod
    def build(cls, measure: Measure, members: Parcel, ties: str, askers: Parcel) -> "Shard":
        """`members` has `row` and `summands` too, and its records are used up."""
        hashes = [parcel["person"] for parcel in (members, askers) if "person" in parcel]
        people = _People.of(np.concatenate([np.empty(0, np.uint64), *hashes]))
        index = build_index(measure, people.records(measure.layout, members), one_thread())
        return cls(Population.of(measure, index, members["summands"], ties), members["row"], people)

    def gathered(self, askers: Parcel) -> Queries:
        """Rows from outside, of which equal ones share a record. Their own rows stay as given."""
        layout = self.population.measure.layout
        records = self.people.records(layout, askers)
        return Queries.outside(layout, records, one_thread(), askers.get("own"))

    def parcel(self, queries: Queries, points: Longs) -> Parcel:
        """Some of the queries that are at home here, for any shard."""
        parcel, layout = {"record": queries.records[points]}, self.population.measure.layout
        for field in layout[layout["limit"] == OTHER_PERSON]:
            by_code = np.zeros(len(self.people.codes) + 1, np.uint64)
            by_code[self.people.codes] = self.people.hashes
            parcel["person"] = by_code[field_values(field, parcel["record"])]
        return parcel if queries.own_rows is None else parcel | {"own": queries.own_rows[points]}

    def queries(self, asked: Parcel, horizons: Doubles | None = None) -> Queries:
        records, size = self.people.records(self.population.measure.layout, asked), size_of(asked)
        given = Queries(
            records, np.arange(size), False, own_rows=asked.get("own"), horizons=horizons
        )
        return self.with_own_rows(given)

    def with_own_rows(self, queries: Queries) -> Queries:
        """By their numbers in this shard."""
        if queries.own_rows is None:
            return queries
        at = self.rows.searchsorted(queries.own_rows).clip(max=len(self.rows) - 1)
        return replace(queries, own_rows=np.where(self.rows[at] == queries.own_rows, at, -1))

    def search(self, queries: Queries, gather: Gather) -> Found:
        found = self.population.room_for(queries, gather)
        with searching():
            self.population.fill(queries, gather, found)
        return found

    def nearest(self, asked: Parcel, wanted: int) -> Doubles:
        """[query, rank]: the distances of the nearest rows within each `horizon`, and then inf."""
        found = self.search(self.queries(asked, asked["horizon"]), Gather((wanted,), ranks=True))
        ranks = found.lengths[:, 0, 2:]
        return np.where(ranks <= asked["horizon"][:, None], ranks, np.inf)

    def count(self, asked: Parcel, radii: Doubles, wanted: int, listed: int) -> Found:
        """At the radii that the queries have among all the shards."""
        population = self.population.listing() if listed else self.population
        queries = self.queries(asked, frozen(horizon_of(radii, population.measure.reach)))
        with searching():
            return population.count_at(queries, Gather((wanted,), listed=listed), radii[:, None])

    def earliest_tied(self, found: Found) -> tuple[Longs, Array]:
        """[query, place]: the listed rows of the tie, or NO_ROW; and their summands."""
        places = np.arange(found.listed.shape[1])
        is_tied = (places >= found.counts[:, 0, CLOSER, :1]) & (found.listed >= 0)
        summands = self.population.sums.summands[found.listed]
        return np.where(is_tied, self.rows[found.listed], NO_ROW), summands

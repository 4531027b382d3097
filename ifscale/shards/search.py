"""The stages that take rows to their shards, and bring each row's neighbour counts back.

A task's number is that of a piece, or the *address* of one similarity's shard. A shard is built
once, and kept among the shared files for the later stages.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ifscale.neighbours.population import Gather, Queries
from ifscale.neighbours.records import Measure
from ifscale.neighbours.shells import EARLIEST, Found
from ifscale.outcomes.base import summands_of
from ifscale.runtime import tuning
from ifscale.runtime.arrays import Longs
from ifscale.shards.cuts import Cuts
from ifscale.shards.merging import Answers, radii_of
from ifscale.shards.parcels import Parcel, batches_of, part_of, post, unpack
from ifscale.shards.pieces import one_thread
from ifscale.shards.shard import Shard, horizon_of
from ifscale.shards.survey import TableMetadata
from ifscale.similarity.space import Space
from ifscale.spark.cluster import Messages, Stage
from ifscale.spark.executor import searching
from ifscale.spark.shared_files import SharedFiles
from ifscale.spec.model import Spec
from ifscale.table.id_index import id_hashes
from ifscale.table.table import Table

_ODD = np.uint64(0x9E3779B97F4A7C15)
_NARROW_ROWS = 2**31 - 1  # that 32 bits can count


class Home(NamedTuple):
    """A shard, with the queries that start in it and what it alone makes of them."""

    shard: Shard
    queries: Queries
    rows: Longs  # the audited row of each of `queries.record_of_row`
    found: Found


@dataclass(frozen=True)
class Search:
    spec: Spec
    spaces: list[Space]
    measures: list[Measure]
    cuts: list[Cuts]
    population: TableMetadata
    audited: TableMetadata | None  # unless they are the population itself
    has_own_rows: bool = False  # some of those are in it, as the files own-N say

    @cached_property
    def addresses(self) -> list[tuple[int, int]]:
        return [(slot, shard) for slot, cuts in enumerate(self.cuts) for shard in range(len(cuts))]

    @property
    def finds_itself(self) -> bool:
        return self.audited is None and self.spec.person is None

    @property
    def wanted(self) -> tuple[int, ...]:
        return tuple(k + self.finds_itself for k in self.spec.k)

    def stages(self) -> list[Stage]:
        """The last one sends each piece its rows' counts, of the kind ("found", similarity)."""
        pieces = len(self.population.pieces) + (len(self.audited.pieces) if self.audited else 0)
        steps = (self._search_home, self._rank, self._set_radii, self._count, self._merge)
        return [Stage(pieces, self._deal), *(Stage(len(self.addresses), step) for step in steps)]

    def encoded(self, slot: int, table: Table, rows: Longs, *, are_members: bool) -> Parcel:
        encoder = self.spaces[slot].piece_encoder(table, is_tight=self.audited is None)
        parcel: Parcel = {"row": rows, "record": encoder.pack(one_thread())}
        if (name := self.spec.person) is not None:
            column, dtype = table.columns[name], self.population.pieces.schema[name]
            hashes = np.concatenate(list(id_hashes(table, [name], [dtype])))
            is_alone = np.concatenate([chunk.is_null().to_numpy() for chunk in column.chunks])
            hashes[is_alone] = (2 * rows[is_alone] + are_members).astype(np.uint64) * _ODD
            parcel["person"] = hashes
        if are_members:
            parcel["summands"] = summands_of(self.population.outcomes(table), table.rows)
        return parcel

    def home(self, files: SharedFiles, address: int) -> Home:
        home: Home = files.load(f"shard-{address}")
        return home

    def _deal(self, files: SharedFiles, number: int, _: object) -> Messages:
        pieces, spec = self.population.pieces, self.spec
        if not (are_members := number < len(pieces)):
            assert self.audited
            pieces, number = self.audited.pieces, number - len(pieces)
        decisions = spec.decision_columns
        table = pieces.read(number, [*spec.features, *spec.limiting, *decisions])
        rows = pieces.rows_of(number)
        for slot, cuts in enumerate(self.cuts):
            parcel = self.encoded(slot, table, rows, are_members=are_members)
            if self.has_own_rows and not are_members:
                parcel["own"] = files.load(f"own-{number}")["own"]
            to = self.addresses.index((slot, 0)) + cuts.homes(parcel["record"], rows)
            yield from post("members" if are_members else "askers", to, parcel)

    def _search_home(self, files: SharedFiles, address: int, messages: list[Any]) -> Messages:
        (slot, number), spec = self.addresses[address], self.spec
        members, askers = unpack(messages, "members", "row"), unpack(messages, "askers", "row")
        shard = Shard.build(self.measures[slot], members, spec.ties, askers)
        queries, rows = shard.population.members(), shard.rows
        if self.audited:
            askers = askers or part_of(members, slice(0))
            queries, rows = shard.gathered(askers), askers["row"]
        found = shard.search(shard.with_own_rows(queries), Gather(spec.k))
        files.save(f"shard-{address}", Home(shard, queries, rows, found))
        for span in tuning.spans(len(queries.records), tuning.CHUNK_ROWS):
            part = slice(span.start, span.stop)
            with searching():
                horizons = self._horizons(found.part(part), slot)
                others = list(self.cuts[slot].others(queries.records[part], horizons, number))
            for other, at in others:
                asked = self._asked(shard, queries, span.start + at, address)
                yield from post(
                    "asked", address - number + other, asked | {"horizon": horizons[at]}
                )

    def _horizons(self, found: Found, slot: int) -> Any:
        is_full = found.counts[:, -1, :EARLIEST, 0].sum(axis=1) >= self.wanted[-1]
        return horizon_of(np.where(is_full, found.radius[:, -1], np.nan), self.measures[slot].reach)

    def _asked(self, shard: Shard, queries: Queries, points: Longs, address: int) -> Parcel:
        asked = shard.parcel(queries, points)
        if self.has_own_rows:
            asked.setdefault("own", np.full(len(points), -1))
        return asked | {
            "point": points.astype(np.int32),
            "home": np.full(len(points), address, np.int32),
        }

    def _batches(
        self, files: SharedFiles, address: int, asked: Parcel
    ) -> Iterator[tuple[Shard, Parcel]]:
        if asked:
            shard, rows = self.home(files, address).shard, 8 * tuning.CHUNK_ROWS // sum(self.wanted)
            yield from ((shard, some) for some in batches_of(asked, rows))

    def _rank(self, files: SharedFiles, address: int, messages: list[Any]) -> Messages:
        """Tell each query's home how near this shard's nearest rows are, if any is near enough."""
        for shard, asked in self._batches(files, address, unpack(messages, "asked")):
            ranks = shard.nearest(asked, self.wanted[-1])
            near = np.flatnonzero(np.isfinite(ranks[:, 0]))
            reply = {"point": asked["point"][near], "ranks": ranks[near]}
            yield from post(
                "near",
                asked["home"][near],
                reply | {"shard": np.full(len(near), address, np.int32)},
            )

    def _set_radii(self, files: SharedFiles, address: int, messages: list[Any]) -> Messages:
        if not (near := unpack(messages, "near", "point")):
            return
        (shard, queries, _, found), slot = self.home(files, address), self.addresses[address][0]
        everyone = np.unique(near["point"])
        for span in tuning.spans(len(everyone), max(1, 4 * tuning.CHUNK_ROWS // self.wanted[-1])):
            points = everyone[span.start : span.stop]
            some = part_of(
                near, slice(*np.searchsorted(near["point"], [points[0], points[-1] + 1]))
            )
            asked = self._asked(shard, queries, points, address)
            own = shard.nearest(
                asked | {"horizon": self._horizons(found.take(points), slot)}, self.wanted[-1]
            )
            query = np.r_[points.searchsorted(some["point"]), np.arange(len(points))]
            ranks = np.vstack([some["ranks"], own])
            to = np.r_[some["shard"], np.full(len(points), address)]
            asked["radii"] = radii_of(query, ranks, self.wanted)
            counts = ranks[:, 0] <= horizon_of(asked["radii"][query, -1], self.measures[slot].reach)
            yield from post("asked", to[counts], part_of(asked, query[counts]))

    def _count(self, files: SharedFiles, address: int, messages: list[Any]) -> Messages:
        listed = self.wanted[-1] if self.spec.ties == "first" else 0
        for shard, asked in self._batches(files, address, unpack(messages, "asked")):
            by_size = [
                shard.count(asked, radii, wanted, listed)
                for radii, wanted in zip(asked["radii"].T, self.wanted, strict=True)
            ]
            reply = {name: asked[name] for name in ("point", "radii")}
            reply["counts"] = np.hstack([part.counts[:, :, :EARLIEST] for part in by_size])
            if listed:
                rows, summands = zip(*map(shard.earliest_tied, by_size), strict=True)
                reply |= {
                    "earliest": np.stack(rows, axis=1),
                    "summands": np.stack(summands, axis=1),
                }
            yield from post("counted", asked["home"], reply)

    def _merge(self, files: SharedFiles, address: int, messages: list[Any]) -> Messages:
        shard, queries, rows, found = self.home(files, address)
        is_wide = self.population.pieces.rows > _NARROW_ROWS
        answers = Answers.at_home(
            shard, found, np.dtype(np.int64) if is_wide else found.counts.dtype
        )
        if counted := unpack(messages, "counted"):
            answers.replace_by(counted, self.wanted)
        pieces = (self.audited or self.population).pieces
        kind = ("found", self.addresses[address][0])
        for span in tuning.spans(len(rows), tuning.CHUNK_ROWS):
            part = slice(span.start, span.stop)
            own = shard.population.sums.summands[part] if self.finds_itself else None
            parcel = answers.of_rows(queries.record_of_row[part], rows[part], own)
            yield from post(kind, pieces.piece_of(rows[part]), parcel)

"""Finds the audited rows that a sharded population has too, so that none vouches for itself."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ifscale.pipeline.copies import SAMPLE, check_copies, occurrences
from ifscale.pipeline.other_population import OtherPopulation
from ifscale.runtime.arrays import Bytes, Longs
from ifscale.shards.parcels import part_of, post, unpack
from ifscale.shards.pieces import Jobs
from ifscale.shards.survey import Survey
from ifscale.spark.cluster import Messages, Stage
from ifscale.spark.shared_files import SharedFiles
from ifscale.table.id_index import id_hashes
from ifscale.table.table import Table

# For a piece of the population and each of its fits: the folds that have not seen its rows.
Folds = Callable[[SharedFiles, int], list[Bytes]]


def find(jobs: Jobs, population: Survey, audited: Survey, folds_of: Folds | None) -> int:
    """Counts them, by id or else by place in a file.

    Each piece's file own-N gets their rows there, and with leads the folds that have not seen them.
    """
    theirs, ours, names = population.pieces, audited.pieces, population.spec.id
    if not (set(names) <= set(ours.spec.columns) if names else ours.files.overlaps(theirs.files)):
        return 0
    dtypes, buckets = [theirs.schema[name] for name in names], len(theirs) + len(ours)
    some = names or [theirs.spec.decisions[0].column]

    def deal(files: SharedFiles, number: int, _: object) -> Messages:
        is_theirs = number < len(theirs)
        pieces, number = (theirs, number) if is_theirs else (ours, number - len(theirs))
        table = pieces.read(number, some)
        if names:
            hashes = np.concatenate(list(id_hashes(table, names, dtypes)))
        else:
            places = table.positions(np.arange(table.rows))
            places = places if is_theirs else ours.files.positions_in(theirs.files, places)
            # A row from another file gets a key that no position has, and a bucket by chance.
            hashes = np.where(places < 0, ~pieces.rows_of(number), places).view(np.uint64)
        parcel = {"hash": hashes, "row": pieces.rows_of(number)}
        if folds_of and is_theirs:
            parcel["folds"] = np.column_stack(folds_of(files, number))
        yield from post(is_theirs, (hashes % np.uint64(buckets)).astype(np.int64), parcel)

    def join(_: SharedFiles, __: int, messages: list[Any]) -> Messages:
        known, asked = unpack(messages, True, "hash"), unpack(messages, False)
        if known and asked:
            at = known["hash"].searchsorted(asked["hash"]).clip(max=len(known["hash"]) - 1)
            is_found = known.pop("hash")[at] == asked["hash"]
            found, rows = part_of(known, at[is_found]), asked["row"][is_found]
            yield from post("own", ours.piece_of(rows), found | {"own": found["row"], "row": rows})

    def keep(files: SharedFiles, number: int, messages: list[Any]) -> Messages:
        size, found = len(ours.rows_of(number)), unpack(messages, "own")
        own = {"own": np.full(size, -1)}
        if "folds" in found:
            own["folds"] = np.zeros((size, found["folds"].shape[1]), np.uint8)
        for name in own.keys() & found.keys():
            own[name][found["row"] - ours.starts[number]] = found[name]
        files.save(f"own-{number}", own)
        yield number, int(np.count_nonzero(own["own"] >= 0))

    stages = Stage(buckets, deal), Stage(buckets, join), Stage(len(ours), keep)
    return int(sum(jobs.exchange("encode", "Matching ids with the population's", *stages)))


def for_piece(
    population: OtherPopulation, files: SharedFiles, number: int, table: Table, has_some: bool
) -> OtherPopulation:
    """As if its own rows were numbered as the piece's are, to give each an unseen fold."""
    found = files.load(f"own-{number}") if has_some else {}
    if "folds" not in found:
        return replace(population, matched=np.full(table.rows, -1))
    folds = iter(found["folds"].T)
    models = [
        replace(model, fold_of_row=[next(folds) for _ in model.predictors])
        for model in population.models
    ]
    matched = np.where(found["own"] < 0, -1, np.arange(table.rows))
    return replace(population, fitted=replace(population.fitted, models=models), matched=matched)


def check_apart(jobs: Jobs, population: OtherPopulation, theirs: Survey, ours: Survey) -> None:
    """As `OtherPopulation` does, but with the population's hashes on the executors."""
    rows, pieces = ours.table.sample(SAMPLE), theirs.pieces
    some, positions = ours.sample.subset(rows), ours.sample.positions(rows)
    if not len(sought := population.untold(some, ours.pieces.files, positions)):
        return
    usual = population.hashes_of(theirs.sample.subset(theirs.table.sample(SAMPLE)))
    both = np.r_[sought, usual]

    def count(_: object, number: int) -> tuple[Longs, Longs]:
        counts = occurrences(np.sort(population.hashes_of(pieces.read(number))), both)
        return np.flatnonzero(counts), counts[counts > 0]

    total = np.zeros(len(both), np.int64)
    for found, counts in jobs.each("encode", "Looking for copies", len(pieces), count):
        total[found] += counts
    check_copies(total[: len(sought)], total[len(sought) :])

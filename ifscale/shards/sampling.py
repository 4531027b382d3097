"""Draws from the pieces the very sample that one machine would draw from the whole table."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ifscale.model.sample import Picks, Sample, picked_ranks
from ifscale.pipeline.executor import Piece, Target
from ifscale.runtime.arrays import Longs, Words
from ifscale.shards.parcels import Parcel, part_of, post, unpack
from ifscale.shards.pieces import Jobs
from ifscale.shards.survey import TableMetadata
from ifscale.spark.cluster import Messages, Stage
from ifscale.spark.shared_files import SharedFiles

PieceOf = Callable[[SharedFiles, int], Piece]


def draw(
    jobs: Jobs,
    metadata: TableMetadata,
    piece_of: PieceOf,
    whole: Mapping[str, Any],
    target: Target,
    size: int,
    folds: int,
) -> Sample:
    rows = metadata.pieces.rows
    ranks, weights = picked_ranks(rows, positives(metadata, target), size)
    picked = _hashes_at(jobs, len(metadata.pieces), piece_of, target, ranks)
    found = _rows_with(jobs, metadata.pieces.starts, piece_of, target, picked)
    known: Mapping[str, Any] = target.known or whole
    sizes = np.array([known[name].size for name in sorted(target.names)])
    own = found["matrix"], found["row"], sizes, found.get("person")
    amounts = None if found["target"].dtype == bool else found["target"]
    return Sample(rows, picked, weights, folds, *own, amounts)


def positives(metadata: TableMetadata, target: Target) -> int:
    """All rows count as such, unless the target is a class."""
    if target.decision is None or not metadata.labels[target.decision].labels:
        return metadata.pieces.rows
    return int(metadata.blocks.counts[target.decision][target.number : target.number + 1].sum())


def _hashes_at(jobs: Jobs, pieces: int, piece_of: PieceOf, target: Target, ranks: Longs) -> Words:
    """The hashes at these places among all, which Spark's shuffle sorts into ranges."""
    edges = np.array([2**64 * at // pieces for at in range(pieces)], np.uint64)

    def deal(files: SharedFiles, number: int, _: object) -> Messages:
        hashes, counts = np.unique(piece_of(files, number).hashed(target)[1], return_counts=True)
        below = np.r_[0, counts.cumsum()][hashes.searchsorted(edges)]
        yield from post("below", np.arange(len(edges)), {"rows": below})
        yield from post(
            "hashes", edges.searchsorted(hashes, "right") - 1, {"hash": hashes, "rows": counts}
        )

    def pick(_: SharedFiles, number: int, messages: list[Any]) -> Messages:
        if own := unpack(messages, "hashes", "hash"):
            below = unpack(messages, "below")["rows"].sum()
            stops = below + own["rows"].cumsum()
            inside = ranks[(below <= ranks) & (ranks < stops[-1])]
            yield number, own["hash"][stops.searchsorted(inside, "right")]

    stages = Stage(pieces, deal), Stage(pieces, pick)
    return np.concatenate(jobs.exchange("model", "Sampling for the model", *stages))


def _rows_with(
    jobs: Jobs, starts: Longs, piece_of: PieceOf, target: Target, picked: Words
) -> dict[str, Any]:
    """For each picked hash, a `row` that has it, with its `matrix`, `target` and any `person`."""
    tasks = 1 + len(starts) // 16

    def find(files: SharedFiles, number: int, _: object) -> Messages:
        piece, picks = piece_of(files, number), Picks(picked)
        (inputs, hashes), values = piece.hashed(target), piece.values(target)
        for chunk, span in enumerate(inputs.spans):
            rows, places = picks.find(hashes[span])
            places, first = np.unique(places, return_index=True)
            rows = rows[first]
            found: Parcel = {"place": places, "matrix": inputs.matrix(chunk, rows)}
            found |= {"target": values[span][rows], "row": starts[number] + span.start + rows}
            if inputs.people is not None:
                found["person"] = inputs.people[span][rows]
            yield from post("rows", places % tasks, found)

    def keep_one(_: SharedFiles, number: int, messages: list[Any]) -> Messages:
        if found := unpack(messages, "rows"):
            first = np.unique(found["place"], return_index=True)[1]
            yield from post("rows", number, part_of(found, first))

    stages = Stage(len(starts) - 1, find), Stage(tasks, keep_one)
    found = unpack(jobs.exchange("model", "Fetching the sample", *stages), "rows", "place")
    return part_of(found, found["place"].searchsorted(picked.searchsorted(picked)))

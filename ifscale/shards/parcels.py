"""Rows on their way between tasks, packed as arrays so that Spark moves few, large values."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ifscale.runtime import tuning
from ifscale.runtime.arrays import Array, Longs
from ifscale.spark.cluster import Messages

Parcel = dict[str, Array]  # all of one length

_MOST_BYTES = 1 << 23


def part_of(parcel: Mapping[str, Array], rows: Array | slice) -> Parcel:
    if isinstance(rows, slice) or rows.dtype == bool:
        return {name: values[rows] for name, values in parcel.items()}
    return {name: values.take(rows, axis=0) for name, values in parcel.items()}


def size_of(parcel: Parcel) -> int:
    return len(next(iter(parcel.values()), ()))


def batches_of(parcel: Parcel, rows: int) -> Iterator[Parcel]:
    for span in tuning.spans(size_of(parcel), max(1, rows)):
        yield part_of(parcel, slice(span.start, span.stop))


def post(kind: object, to: Longs | int, parcel: Parcel) -> Messages:
    """Messages that take each row to its task. Rows keep their order."""
    rows = _MOST_BYTES * size_of(parcel) // max(1, sum(values.nbytes for values in parcel.values()))
    if isinstance(to, int):
        yield from ((to, (kind, some)) for some in batches_of(parcel, rows))
    elif len(to):
        order = np.argsort(to.astype(np.min_scalar_type(to.max())), kind="stable")
        for own in np.split(order, np.flatnonzero(np.diff(to[order])) + 1):
            yield from post(kind, int(to[own[0]]), part_of(parcel, own))


def unpack(messages: list[Any], kind: object, *by: str) -> Parcel:
    """Take out the parcels of a kind, as one that is sorted by some columns. Empty if none came."""
    parcels = [parcel for parcel_kind, parcel in messages if parcel_kind == kind]
    messages[:] = [message for message in messages if message[0] != kind]
    names = list(parcels[0]) if parcels else []
    if by:  # so that most are then in order
        parcels.sort(key=lambda parcel: [parcel[name][0] for name in by])
    whole = {name: np.concatenate([parcel.pop(name) for parcel in parcels]) for name in names}
    if not (whole and by) or (len(by) == 1 and (whole[by[0]][1:] >= whole[by[0]][:-1]).all()):
        return whole
    return part_of(whole, np.lexsort([whole[name] for name in reversed(by)]))

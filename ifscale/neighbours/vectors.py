"""Points as float32 vectors that carry their own weights, and the distance between them.

pynndescent compiles again for each set of arguments to a metric, so the metric takes none.
A vector is made of blocks of eight floats, each of one weight. It starts with the position of its
first block, that of its first block of numbers, and the blocks' weights. A block of categories
holds three to a float.
"""

from typing import Any

import numpy as np

from ifscale.neighbours import eights
from ifscale.neighbours.eights import BLOCK
from ifscale.neighbours.records import CODE, UNIQUE, WIDE_CODE, value_of
from ifscale.neighbours.tiles import coarse_value
from ifscale.runtime.arrays import Array, Bytes, Floats, Ints, Longs, Words, aligned_zeros, frozen
from ifscale.runtime.jit import inlined, kernel

# Equal in all vectors and never UNIQUE. As a float's last byte, it keeps the float finite.
_PADDING = 0x3F


def to_vectors(layout: Array, records: Words, points: Ints) -> Floats:
    is_code = layout["kind"] == CODE
    changes = (np.diff(layout["weight"]) != 0) | np.diff(is_code)
    blocks = [
        run[start : start + size]
        for run in np.split(np.arange(len(layout)), np.flatnonzero(changes) + 1)
        for size in [3 * BLOCK if is_code[run[0]] else BLOCK]
        for start in range(0, len(run), size)
    ]
    first = -(-(2 + len(blocks)) // BLOCK)
    places = np.empty(len(layout), np.int64)  # in bytes for categories, else in floats
    for number, fields in enumerate(blocks, first):
        at, within = number * BLOCK, np.arange(len(fields))
        places[fields] = 4 * at + within + within // 3 if is_code[fields[0]] else at + within
    codes = aligned_zeros((len(points), 4 * BLOCK * (first + len(blocks))), np.uint8)
    codes[:] = _PADDING
    vectors, leaders = codes.view(np.float32), [fields[0] for fields in blocks]
    vectors[:, :2] = first, first + is_code[leaders].sum()
    vectors[:, 2 : 2 + len(blocks)] = layout["weight"][leaders]
    _fill(layout, records, frozen(points), places, vectors, codes)
    return vectors


@kernel
def _fill(
    layout: Array, records: Words, points: Ints, places: Longs, floats: Floats, codes: Bytes
) -> None:
    for i in range(len(points)):
        for position in range(len(layout)):
            field = layout[position]
            value = value_of(field, records, points[i])
            if field["kind"] == CODE:
                codes[i, places[position]] = np.int64(value)
                continue
            if field["kind"] == WIDE_CODE and value == UNIQUE:
                value = float(field["mask"]) + i  # a code of its own
            floats[i, places[position]] = coarse_value(field, value)


@inlined
def vector_distance(a: Floats, b: Floats) -> Any:
    first, numbers = int(a[0]), int(a[1])
    total = eights.zero_block()
    for block in range(first, numbers):
        weight = a[np.uint64(2 + block - first)]
        total = eights.add_block_of_codes(total, a, b, block * BLOCK, weight)
    for block in range(numbers, len(a) // BLOCK):
        weight = a[np.uint64(2 + block - first)]
        total = eights.add_block_of_gaps(total, a, b, block * BLOCK, weight)
    return eights.sum_block(total)


@kernel
def measure_links(vectors: Floats, links: Ints, distances: Floats) -> None:
    for point in range(len(links)):
        for place in range(links.shape[1]):
            other = links[point, place]
            far = other < 0
            distances[point, place] = (
                np.inf if far else vector_distance(vectors[point], vectors[other])
            )

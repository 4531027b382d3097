"""A column of vectors as one feature: its checks, its range, and its field in a record."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ifscale.errors import DataError, about
from ifscale.neighbours.records import COSINE, EUCLIDEAN, Field
from ifscale.phrases import counted
from ifscale.runtime.arrays import Array, Longs, Words
from ifscale.spec import limits
from ifscale.spec.model import Similarity
from ifscale.spec.values import Scalar, number
from ifscale.table.vectors import VectorColumn, item_type

_LARGEST = 1e30  # so that float32 holds every number
_NARROWEST = 1e-200  # a range in which any difference is a whole one
_LEEWAY = 1.01  # for vectors that were scaled to one norm, and rounded

Positions = Callable[[Array], Longs]  # where rows stood in the input


@dataclass(frozen=True)
class Vector:
    name: str
    weight: float
    is_cosine: bool
    length: int
    is_single: bool  # its numbers are kept as float32, and those of other tables rounded to that
    missing: float  # the share of rows
    is_constant: bool = False
    norms: tuple[float, ...] = ()  # the least and the greatest, where they count
    width: float = 1.0  # of the range
    written_range: tuple[Scalar, ...] = ()

    def strays(self, column: VectorColumn) -> int:
        """How many of another table's vectors are shorter or longer than any of its own."""
        if not self.norms:
            return 0
        norms, (low, high) = _norms(column), self.norms
        return int(np.count_nonzero((norms < low / _LEEWAY) | (norms > high * _LEEWAY)))


def fit_vector(column: VectorColumn, similarity: Similarity, positions: Positions) -> Vector:
    name = column.name
    first = next((v for chunk in column.chunks for v in chunk.drop_nulls()[:1]), 1)
    weight, is_cosine = similarity.weights.get(name, 1.0), similarity.vectors[name] == "cosine"
    if not 0 < first <= limits.VECTOR_LENGTH:
        raise DataError(
            f"The first vector in {name!r} has {counted(first, 'number')}, and a vector must have "
            f"1 to {limits.VECTOR_LENGTH:,}. Write a missing one as null."
        )
    if column.extent is None:
        raise DataError(f"The vector {name!r} is null in every row. Fill it, or use --exclude.")
    is_single = item_type(column.dtype) == np.float32
    vector = Vector(name, weight, is_cosine, first, is_single, column.missing / column.rows)
    check_vectors(column, vector, positions)
    filled = [matrix for matrix in map(column.matrix, range(len(column.chunks))) if len(matrix)]
    lows = np.min([matrix.min(axis=0) for matrix in filled], axis=0).astype(float)
    diagonal = float(
        np.linalg.norm(np.max([matrix.max(axis=0) for matrix in filled], axis=0) - lows)
    )
    vector = replace(vector, is_constant=not diagonal and not column.missing)
    if is_cosine:
        return vector
    low, high = (
        number()(f"ranges.{name}", end) for end in similarity.ranges.get(name, (0, diagonal))
    )
    if low > high:
        raise about(f"ranges.{name}", f"must be [low, high], but {low} is above {high}.")
    norms = _norms(column)
    extent = float(norms.min()), float(norms.max())
    return replace(vector, norms=extent, width=high - low, written_range=(low, high))


def _norms(column: VectorColumn) -> Array:
    chunks = map(column.matrix, range(len(column.chunks)))
    return np.concatenate([np.square(chunk, dtype=float).sum(axis=1) ** 0.5 for chunk in chunks])


def check_vectors(column: VectorColumn, vector: Vector, positions: Positions) -> None:
    def refuse(wrong: list[Array], fault: str, fix: str) -> None:
        starts = np.cumsum([0, *map(len, column.chunks)])
        rows = np.concatenate([start + at for start, at in zip(starts, wrong, strict=False)])
        if len(rows):
            more = f", as in {counted(len(rows) - 1, 'other row')}" if len(rows) > 1 else ""
            raise DataError(
                f"The vector {column.name!r} {fault} in row {positions(rows[:1])[0]} (counting "
                f"from 0){more}. {fix}"
            )

    unequal = [(chunk != vector.length).arg_true().to_numpy() for chunk in column.chunks]
    refuse(unequal, f"does not have {counted(vector.length, 'number')}", "Embed all rows alike.")
    chunks = range(len(column.chunks))
    sizes = [
        np.maximum(matrix.max(axis=1), -matrix.min(axis=1)).astype(float)
        for matrix in map(column.matrix, chunks)
    ]
    fix = "Make the whole vector null if it is missing."
    for is_wrong, fault in [
        (np.isnan, "holds NaN or null"),
        (lambda size: size > _LARGEST, "holds an infinite or huge number"),
        (lambda size: (size < 1 / _LARGEST) & vector.is_cosine, "is zero, and so has no cosine,"),
    ]:
        refuse([column.present(n)[is_wrong(sizes[n])] for n in chunks], fault, fix)  # type: ignore[operator]


def vector_field(vector: Vector, column: VectorColumn) -> tuple[Field, Callable[[int], Words]]:
    """The field, and its words for each row of a chunk."""
    kind = np.float32 if vector.is_single else np.float64
    field = Field(
        COSINE if vector.is_cosine else EUCLIDEAN,
        64,
        vector.weight,
        1 / max(vector.width, _NARROWEST),
        length=vector.length,
        item_bytes=np.dtype(kind).itemsize,
    )

    def bits(chunk: int) -> Words:
        words = np.zeros((len(column.chunks[chunk]), field.words), np.uint64)
        rows = column.present(chunk)
        if len(rows):
            matrix = column.matrix(chunk).astype(kind, copy=False)
            words[:, 1:].view(kind)[rows, : vector.length] = matrix
            norms = np.square(matrix, dtype=float).sum(axis=1) ** 0.5 if vector.is_cosine else 1
            words[:, 0].view(np.float64)[rows] = 1 / norms
        return words

    return field, bits

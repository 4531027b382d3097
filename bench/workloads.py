"""Seeded synthetic decision tables for benchmarks.

    python -m bench.workloads SHAPE ROWS OUT.parquet [--seed N]

Rows come from a mixture of latent segments, so columns are correlated and skewed as in real
person-level data. Feature columns are named c0.. (text) and x0.. (numbers); `id`, `group`,
`score` and `decision` are not features.
"""

import argparse
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

BLOCK = 1_000_000
SEGMENTS = 24


class Shape(NamedTuple):
    levels: tuple[int, ...]  # distinct values of each categorical column
    numbers: tuple[str, ...]  # kind of each numeric column


SHAPES = {
    # Like Adult: few columns, whole numbers, so duplicates and ties abound.
    "census": Shape((7, 16, 7, 14, 6, 2), ("whole", "whole", "sparse", "sparse")),
    # Like a loan book: amounts in cents, one high-cardinality column, hardly a duplicate.
    "lending": Shape(
        (2, 3, 4, 7, 12, 14, 5, 400),
        ("whole", "whole", "money", "money", "money", "ratio", "ratio", "sparse"),
    ),
    # Sixty columns: where trees stop pruning.
    "wide": Shape((2, 3, 4, 6, 9, 15) * 4, ("whole", "money", "ratio", "sparse") * 9),
}


def _number(kind: str, z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    values: np.ndarray
    if kind == "whole":
        values = np.clip(np.round(42 + 11 * z), 17, 90).astype(np.int64)
    elif kind == "money":
        values = np.round(np.exp(10 + 0.6 * np.clip(z, -4, 4)), 2)
    elif kind == "ratio":
        values = np.round(1 / (1 + np.exp(-z)), 4)
    else:
        amount = np.round(np.exp(8 + 0.7 * np.clip(z, -4, 4)), -2).astype(np.int64)
        values = np.where(rng.random(len(z)) < 0.08, amount, 0)
    return values


def blocks(name: str, rows: int, seed: int = 0) -> Iterator[pa.Table]:
    """Yield the table a million rows at a time."""
    shape = SHAPES[name]
    model = np.random.default_rng([seed, 0])
    share = model.dirichlet(np.full(SEGMENTS, 2.0))
    tables = [
        np.array([model.dirichlet(1.5 * zipf / zipf.sum() * m**0.5) for _ in range(SEGMENTS)])
        for m in shape.levels
        for zipf in [1 / np.arange(1, m + 1)]
    ]
    effects = [model.normal(0, 1.5 / len(shape.levels) ** 0.5, m) for m in shape.levels]
    p = len(shape.numbers)
    centres = model.normal(0, 0.6, (SEGMENTS, p))
    loadings = model.normal(0, 0.35, (4, p))
    slopes = model.normal(0, 1.5 / p**0.5, p)

    for start in range(0, rows, BLOCK):
        n = min(BLOCK, rows - start)
        rng = np.random.default_rng([seed, 1 + start // BLOCK])
        segment = rng.choice(SEGMENTS, n, p=share)
        columns: dict[str, object] = {"id": np.arange(start, start + n)}
        logit = np.zeros(n)
        for j, (table, effect) in enumerate(zip(tables, effects, strict=True)):
            m = len(effect)
            edges = (table.cumsum(axis=1) + np.arange(SEGMENTS)[:, None]).ravel()
            code = np.clip(np.searchsorted(edges, segment + rng.random(n)) - segment * m, 0, m - 1)
            columns[f"c{j}"] = pa.array([f"v{i}" for i in range(m)]).take(code)
            logit += effect[code]
        factors = rng.normal(size=(n, 4))
        for j, kind in enumerate(shape.numbers):
            z = centres[segment, j] + factors @ loadings[:, j] + 0.5 * rng.normal(size=n)
            columns[f"x{j}"] = _number(kind, z, rng)
            logit += slopes[j] * z * (kind != "sparse")
        group = rng.choice(3, n, p=[0.6, 0.3, 0.1])
        score = 1 / (1 + np.exp(-(logit - 0.8 * (group == 2) + 0.3 * rng.normal(size=n))))
        columns["group"] = pa.array(["A", "B", "C"]).take(group)
        columns["score"] = np.round(score, 4)
        columns["decision"] = (score >= 0.5).astype(np.int8)
        yield pa.table(columns)


def write(name: str, rows: int, path: str, seed: int = 0) -> None:
    tables = blocks(name, rows, seed)
    first = next(tables)
    with pq.ParquetWriter(path, first.schema, compression="zstd") as out:
        out.write_table(first)
        for table in tables:
            out.write_table(table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("rows", type=lambda text: int(float(text)))
    parser.add_argument("out")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    write(args.shape, args.rows, args.out, args.seed)

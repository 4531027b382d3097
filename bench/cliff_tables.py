"""Seeded tables that defeat a plain tree. Every column but `id` and `decision` is a feature."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from numpy.random import Generator
from numpy.typing import NDArray

Columns = dict[str, NDArray[Any]]


def _text(rng: Generator, rows: int, levels: int) -> NDArray[np.str_]:
    return np.char.add("v", rng.integers(0, levels, rows).astype(str))


def _money(rng: Generator, rows: int, log_median: float = 10.5) -> NDArray[np.float64]:
    return np.round(rng.lognormal(log_median, 0.6, rows), 2)


def _applicants(rng: Generator, rows: int) -> Columns:
    """Ordinary columns, which alone take linear time."""
    return {
        "age": rng.integers(18, 80, rows),
        "income": _money(rng, rows),
        "debt": _money(rng, rows, 9),
        "region": _text(rng, rows, 8),
    }


def many_texts(rng: Generator, rows: int) -> Columns:
    """Five text columns of 2,000 values each, beside ordinary columns."""
    return _applicants(rng, rows) | {f"code{j}": _text(rng, rows, 2_000) for j in range(5)}


def hamming_money(rng: Generator, rows: int) -> Columns:
    """Five amounts in cents, which are seldom equal, and an age."""
    amounts = {f"amount{j}": _money(rng, rows, 7) for j in range(5)}
    return {"age": rng.integers(18, 80, rows), **amounts}


def sentinel(rng: Generator, rows: int) -> Columns:
    """A ratio that is 999999999 in 60% of the rows, and a region."""
    ratio = np.where(rng.random(rows) < 0.6, 999_999_999, rng.random(rows))
    return {"ratio": ratio, "region": _text(rng, rows, 4)}


def outlier(rng: Generator, rows: int) -> Columns:
    """An income that is 1e15 in one row, and a region."""
    income = _money(rng, rows)
    income[0] = 1e15
    return {"income": income, "region": _text(rng, rows, 4)}


def saturated(rng: Generator, rows: int) -> Columns:
    """A probability that is mostly next to 0 or 1, and a region."""
    return {"chance": 1 / (1 + np.exp(-rng.normal(0, 40, rows))), "region": _text(rng, rows, 4)}


def heavy_weight(rng: Generator, rows: int) -> Columns:
    """A heavily weighted category of about three rows a value, beside ordinary columns."""
    return _applicants(rng, rows) | {"branch": _text(rng, rows, 1 + rows // 3)}


def tolerance(rng: Generator, rows: int) -> Columns:
    """Coarse features, and an income that is no feature but must be within 10%."""
    return {
        "region": _text(rng, rows, 4),
        "grade": rng.integers(0, 3, rows),
        "income": _money(rng, rows),
    }


SHAPES: dict[str, Callable[[Generator, int], Columns]] = {
    make.__name__: make
    for make in (many_texts, hamming_money, sentinel, outlier, saturated, heavy_weight, tolerance)
}

OPTIONS: dict[str, dict[str, Any]] = {
    "many_texts": {},
    "hamming_money": {"similarity": "hamming"},
    "sentinel": {"missing": {"ratio": []}},
    "outlier": {},
    "saturated": {},
    "heavy_weight": {"weights": {"branch": 1e6}},
    "tolerance": {"exclude": "income", "tolerance": {"income": "10%"}},
}


def table(shape: str, rows: int, seed: int = 0) -> pl.DataFrame:
    """The decisions are random, since the search does not look at them."""
    rng = np.random.default_rng(seed)
    decision = rng.integers(0, 2, rows, dtype=np.int8)
    return pl.DataFrame({"id": np.arange(rows), "decision": decision, **SHAPES[shape](rng, rows)})


def many_classes(rng: Generator) -> pl.DataFrame:
    """20,000 applicants, each put in one of 50 classes by their income."""
    columns = _applicants(rng, 20_000)
    merit = np.log(columns["income"]) + rng.normal(0, 0.05, 20_000)
    grades = np.char.add("g", (merit.argsort().argsort() * 50 // 20_000).astype(str))
    return pl.DataFrame({"id": np.arange(20_000), "decision": grades, **columns})


def many_floats(rng: Generator) -> pl.DataFrame:
    """5,000 rows of 1,000 numbers, of which five decide."""
    values = rng.normal(size=(1_000, 5_000))
    decision = values[:5].sum(axis=0) + rng.normal(size=5_000) > 0
    columns = {f"x{j}": own for j, own in enumerate(values)}
    return pl.DataFrame({"id": np.arange(5_000), "decision": decision, **columns})


HARD_TO_MODEL = {many_classes: ["--decision-type=classes"], many_floats: []}

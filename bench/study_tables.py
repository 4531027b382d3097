"""Invented tables decided as people decide, noisily, in which the true gaps are known.

bench/planted.py wrongs clear cases under crisp rules. Here a bias only shifts the odds, so it
mostly changes close cases, as it does in real files. Group `A` is the reference.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit

Rng = np.random.Generator


@dataclass
class Study:
    table: pl.DataFrame
    settings: dict[str, Any] = field(default_factory=dict)  # beside decision="y" and the reference
    gap: float = 0.0  # group B's true gap: in probability, or in the amount's unit
    culprit: str | None = None  # the officer who is harsh, to everyone or to group B


def applicants(rng: Rng, rows: int, apart: float = 0.3, columns: int = 5) -> tuple[Any, ...]:
    """Features, who is in group B, and merit. B is lower by `apart` deviations in every feature."""
    is_b = rng.random(rows) < 0.3
    x = rng.normal(size=(rows, columns)) - apart * is_b[:, None]
    merit = (x[:, 0] + x[:, 1] + np.minimum(x[:, 2], 0.5) + 0.5 * x[:, 0] * (x[:, 3] > 0)) / 2
    return x, is_b, merit


def frame(x: np.ndarray, is_b: np.ndarray, y: np.ndarray, **more: Any) -> pl.DataFrame:
    features = {f"x{i}": x[:, i].round(3) for i in range(x.shape[1])}
    return pl.DataFrame({**features, "group": np.where(is_b, "B", "A"), **more, "y": y})


def decide(rng: Rng, odds: np.ndarray, hit: np.ndarray, loss: float) -> np.ndarray:
    """Lower the log-odds of the rows in `hit` until they lose `loss` of their approval rate."""
    low, high = 0.0, 20.0
    for _ in range(40):
        shift = (low + high) / 2
        is_short = (expit(odds[hit]) - expit(odds[hit] - shift)).mean() < loss
        low, high = (shift, high) if is_short else (low, shift)
    return np.asarray(rng.random(len(odds)) < expit(odds - shift * hit))


def approvals(rng: Rng, rows: int, loss: float, base: float = 0.8) -> Study:
    x, is_b, merit = applicants(rng, rows)
    return Study(frame(x, is_b, decide(rng, base + 1.5 * merit, is_b, loss)), gap=-loss)


def prices(rng: Rng, surcharge: float) -> Study:
    """The groups differ so much that a model can tell most people's group from their features."""
    x, is_b, merit = applicants(rng, 3000, apart=0.7, columns=12)
    y = 6 - 0.3 * merit + surcharge * is_b + rng.normal(0, 0.15, len(x))
    return Study(frame(x, is_b, y), {"decision_type": "amount", "within": 0.25}, surcharge)


def many_groups(rng: Rng) -> Study:
    x, is_b, merit = applicants(rng, 6000, apart=0)
    table = frame(x, is_b, rng.random(len(x)) < expit(0.8 + 1.5 * merit))
    return Study(table.with_columns(group=rng.choice(list("ABCDEFGHIJKLMNOPQRST"), len(x))))


def drift(rng: Rng) -> Study:
    """The bar rises for all over a year, while group B grows from 15% to 45% of applicants."""
    x, _, merit = applicants(rng, 8000, apart=0)
    month = rng.integers(12, size=len(x))
    is_b = rng.random(len(x)) < 0.15 + 0.3 * month / 11
    y = rng.random(len(x)) < expit(2 + 2 * merit - 2 * month / 11)
    return Study(frame(x, is_b, y, month=month), {"carry": ["month"]})


def officers(rng: Rng, loss: float, share: float = 0.05, only_b: bool = False) -> Study:
    """Twenty officers with different cases. `o0` has `share` of them."""
    x, is_b, merit = applicants(rng, 20_000)
    officer = np.where(rng.random(len(x)) < share, 0, rng.integers(1, 20, len(x)))
    mix = rng.normal(0, 0.4, 20)[officer]
    x[:, 1], merit = x[:, 1] + mix, merit + mix / 2
    y = decide(rng, 0.8 + 1.5 * merit, (officer == 0) & (is_b | (not only_b)), loss)
    table = frame(x, is_b, y, officer=np.char.add("o", officer.astype(str)))
    return Study(table, {"carry": ["officer"]}, culprit="o0" if loss else None)


SCENARIOS: dict[str, Callable[[Rng], Study]] = {
    "fair": lambda rng: approvals(rng, 2000, 0),
    "fair-small": lambda rng: approvals(rng, 300, 0),
    "fair-prices": lambda rng: prices(rng, 0),
    "fair-many-groups": many_groups,
    "fair-drift": drift,
    "fair-officers": lambda rng: officers(rng, 0),
    "biased": lambda rng: approvals(rng, 2000, 0.08),
    "biased-rare": lambda rng: approvals(rng, 30_000, 0.007, base=-4.6),
    "biased-prices": lambda rng: prices(rng, 0.25),
    "harsh-officer": lambda rng: officers(rng, 0.07),
    "harsh-large-branch": lambda rng: officers(rng, 0.1, share=0.6),
    "harsh-to-one-group": lambda rng: officers(rng, 0.2, only_b=True),
}


def study(scenario: str, seed: int = 0) -> Study:
    return SCENARIOS[scenario](np.random.default_rng([seed, list(SCENARIOS).index(scenario)]))

"""How often `--reference` accuses a rule that never looks at the group, and finds one that does.

    python -m bench.blind_rules
    python -m bench.blind_rules --runs 30 --seed 1

Each run draws a table whose groups differ in every feature, a rule, its cut-offs and a similarity.
"""

import argparse
import logging
from collections import Counter
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import polars as pl

import ifscale

POSTCODES = 3_000
BIAS = 0.05
BIASED_ROWS = 30_000
BLIND_ROWS = (5_000, 10_000, 20_000, 30_000)
SIMILARITIES: dict[str, dict[str, Any]] = {
    "gower": {},
    "hamming": {"similarity": "hamming"},
    "bins": {"bins": {"income": [20_000, 60_000], "debt": [10_000], "age": [30, 50]}},
}


def standard(values: Any) -> Any:
    return (values - values.mean()) / values.std()


# Each gives a merit, of which the highest are approved.
RULES: dict[str, Callable[[dict[str, Any]], Any]] = {
    "threshold": lambda x: np.log(x["income"]),
    "ratio": lambda x: np.log(x["income"] / x["debt"]),
    "cut-offs": lambda x: np.minimum(
        standard(x["score"]), standard(-x["debt"] / x["income"]) + 0.5
    ),
    "interaction": lambda x: np.where(
        x["job"] == "owner", standard(np.log(x["income"])), standard(x["score"] * x["age"])
    ),
    "postcode": lambda x: x["area"],
    "postcode and income": lambda x: standard(x["area"]) + standard(np.log(x["income"])),
}


def applicants(rule: str, rows: int, seed: int, bias: float = 0) -> pl.DataFrame:
    """`bias` is the share of group B that is refused although the rule approves it."""
    rng = np.random.default_rng([seed, list(RULES).index(rule)])
    is_b, shift = rng.random(rows) < rng.uniform(0.25, 0.5), rng.uniform(0.3, 1)
    half = POSTCODES // 2
    place = rng.integers(half, size=rows) + half * (rng.random(rows) < 0.7 - 0.4 * is_b)
    columns: dict[str, Any] = {
        "income": rng.lognormal(10.7 - 0.5 * shift * is_b, 0.5).round(2),
        "debt": rng.lognormal(9 + 0.3 * shift * is_b, 0.7).round(2),
        "score": rng.normal(690 - 40 * shift * is_b, 60).round(),
        "age": rng.integers(18, 70 - np.round(15 * shift * is_b)),
        "job": np.where(rng.random(rows) < 0.2 + 0.2 * shift * is_b, "owner", "employee"),
    }
    merit = standard(RULES[rule](columns | {"area": place}))
    merit = merit + rng.choice([0, 0, 0.3, 1]) * rng.normal(size=rows)
    approved = merit > np.quantile(merit, rng.uniform(0.3, 0.6))
    approved &= ~is_b | (rng.random(rows) >= bias / approved[is_b].mean())
    if rule.startswith("postcode") or rng.random() < 0.25:
        code = rng.permutation(POSTCODES)[place] + 10_000
        columns["postcode"] = [code.astype(str), code.astype(str), code, code / 100][seed % 4]
    return pl.DataFrame(columns | {"group": np.where(is_b, "B", "A"), "approved": approved})


def compared(table: pl.DataFrame, similarity: str) -> dict[str, Any]:
    settings = {"decision": "approved", "reference": "group=A", "rows": "none"}
    result = ifscale.audit(table, spec=settings | SIMILARITIES[similarity])
    return result.comparisons.row(0, named=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=108, help="blind rules (default 108)")
    parser.add_argument("--biased-runs", type=int, default=36, help="biased rules (default 36)")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    logging.getLogger("ifscale").setLevel(logging.ERROR)
    kinds = list(product(RULES, SIMILARITIES))
    for bias, runs in [(0, args.runs), (BIAS, args.biased_runs)]:
        verdicts = Counter[bool | None]()
        for run in range(runs):
            rule, similarity = kinds[run % len(kinds)]
            rows = BIASED_ROWS if bias else BLIND_ROWS[(run + run // len(kinds)) % len(BLIND_ROWS)]
            found = compared(applicants(rule, rows, 1000 * args.seed + run, bias), similarity)
            verdicts[found["disparity"]] += 1
            if found["disparity"] is not bool(bias):
                print(f"  {rule}, {similarity}, {rows:,} rows: {found['interval']}", flush=True)
        print(
            f"With a bias of {100 * bias:g} points, {verdicts[True]} of {runs} runs show a "
            f"disparity, and {verdicts[None]} give no verdict.",
            flush=True,
        )


if __name__ == "__main__":
    main()

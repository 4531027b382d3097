"""How often an audit finds a known gap, a harsh officer or a shift, and accuses a fair rule.

    python -m bench.studies
    python -m bench.studies biased shifts --runs 10 --first-seed 500
    uv run --with doubleml python -m bench.studies --doubleml --published FOLDER

The tables are those of bench/study_tables.py. FOLDER holds published studies, each with a spec.
"""

import argparse
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import ifscale
from bench.study_tables import SCENARIOS, applicants, decide, frame, study

HISTORY, DAY, FALL = 50_000, 1_000, 0.08
PEERED = ("fair", "biased", "biased-prices")  # DoubleML takes many times as long


def double_ml(features: pl.DataFrame, in_group: Any, outcome: Any) -> tuple[float, float]:
    """Its estimate and standard error. Each learner is the mean of a linear one and of trees."""
    from doubleml import DoubleMLData, DoubleMLPLR  # type: ignore[import-not-found]
    from sklearn import ensemble, linear_model, pipeline, preprocessing

    def learner(is_binary: bool) -> Any:
        line = linear_model.LogisticRegression() if is_binary else linear_model.RidgeCV()
        kind = "Classifier" if is_binary else "Regressor"
        trees = getattr(ensemble, f"HistGradientBoosting{kind}")(max_depth=3, max_iter=60)
        parts = [("line", pipeline.make_pipeline(preprocessing.StandardScaler(), line))]
        voting = {"voting": "soft"} if is_binary else {}
        return getattr(ensemble, f"Voting{kind}")([*parts, ("trees", trees)], **voting)

    texts = [name for name, dtype in features.schema.items() if not dtype.is_numeric()]
    numbers = (features.to_dummies(texts) if texts else features).fill_null(strategy="mean")
    data = DoubleMLData.from_arrays(numbers.to_numpy().astype(float), outcome * 1.0, in_group * 1.0)
    np.random.seed(0)
    with warnings.catch_warnings(action="ignore"):
        fitted = DoubleMLPLR(data, learner(outcome.dtype == bool), learner(True)).fit()
    return float(fitted.coef[0]), float(fitted.se[0])


def beside(record: dict[str, Any], peer: tuple[float, float]) -> dict[str, float]:
    (low, high), (estimate, error) = record["interval"], peer
    apart = abs(record["adjusted_gap"] - estimate) / error
    return {"errors from DoubleML": apart, "width over DoubleML's": (high - low) / 3.92 / error}


def one_run(scenario: str, seed: int, with_peer: bool) -> dict[str, float]:
    made = study(scenario, seed)
    settings = {"decision": "y", "reference": "group=A", "rows": "none", **made.settings}
    summary: Any = ifscale.audit(made.table, spec=settings).summary
    gaps, units = summary["comparisons"], summary["units"]
    named = {unit["value"] for unit in units if unit["status"] == "found"}
    statuses = {gap["status"] for gap in gaps}
    found: dict[str, Any] = {"anything found": "found" in statuses or bool(named)}
    found["cleared"] = "cleared" in statuses
    if scenario.startswith("harsh"):
        return {
            "culprit named": made.culprit in named,
            "innocent named": bool(named - {made.culprit}),
        }
    intervals = [gap["interval"] for gap in gaps if gap["interval"]]
    found["holds the truth"] = np.mean([low <= made.gap <= high for low, high in intervals])
    found |= {"estimate": np.mean(intervals), "truth": made.gap}
    found["half width"] = np.mean(np.diff(intervals)) / 2
    if with_peer and scenario in PEERED:
        in_group, outcome = (made.table["group"] == "B").to_numpy(), made.table["y"].to_numpy()
        found |= beside(gaps[0], double_ml(made.table.drop("group", "y"), in_group, outcome))
    return found


def one_history(seed: int) -> dict[str, float]:
    """Whether an ordinary day shows a shift, and one on which approvals fell."""
    rng = np.random.default_rng([seed, len(SCENARIOS)])

    def table(rows: int, loss: float) -> pl.DataFrame:
        x, is_b, merit = applicants(rng, rows)
        return frame(x, is_b, decide(rng, 0.8 + 1.5 * merit, np.ones(rows, bool), loss))

    history = ifscale.Population.build(table(HISTORY, 0), decision="y", groups="group")

    def shows(loss: float) -> bool:
        summary: Any = ifscale.audit(table(DAY, loss), against=history, rows="none").summary
        return any(shift["status"] == "found" for shift in summary["shifts"])

    return {"ordinary day shows one": shows(0), "fall shows one": shows(FALL)}


def published(spec: Path, with_peer: bool) -> str:
    summary: Any = ifscale.audit(spec=spec).summary
    said = [f"{unit['value']} named" for unit in summary["units"] if unit["status"] == "found"]
    for gap in summary["comparisons"]:
        low, high = gap["interval"]
        said.append(f"{gap['status']}, {gap['adjusted_gap']:.4g} [{low:.4g}, {high:.4g}]")
        if with_peer:
            table, (labels,) = pl.read_parquet(summary["spec"]["input"]), summary["decisions"]
            outcome, (own,) = table[gap["decision_column"]], summary["spec"]["similarity"].values()
            if labels["positive"]:
                outcome = outcome.cast(pl.String) == labels["positive"]
            in_group = (table[gap["column"]].cast(pl.String) == gap["value"]).to_numpy()
            peer = double_ml(table.select(own["features"]), in_group, outcome.to_numpy())
            said.append(f"DoubleML {peer[0]:.4g} ± {1.96 * peer[1]:.4g}")
            said += [f"{name} {value:.2f}" for name, value in beside(gap, peer).items()]
    return "; ".join(said)


def shown(runs: pl.Series) -> str:
    """A count of runs, or a mean."""
    values = runs.to_numpy()
    if values.dtype == bool:
        return f"{runs.name} {values.sum()}"
    most = f" (at most {values.max():.2f})" if "errors" in runs.name else ""
    return f"{runs.name} {values.mean():.4g}{most}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scenarios", nargs="*", default=[*SCENARIOS, "shifts"])
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--doubleml", action="store_true", help="run DoubleML beside it")
    parser.add_argument("--published", type=Path, metavar="FOLDER")
    args = parser.parse_args()
    logging.getLogger("ifscale").setLevel(logging.ERROR)
    seeds = range(args.first_seed, args.first_seed + args.runs)
    for name in args.scenarios if seeds else ():
        runs = [
            one_history(seed) if name == "shifts" else one_run(name, seed, args.doubleml)
            for seed in seeds
        ]
        print(f"{name}, {len(runs)} runs: " + "; ".join(map(shown, pl.DataFrame(runs))), flush=True)
    for spec in sorted(args.published.glob("*.toml")) if args.published else ():
        print(f"{spec.stem}: {published(spec, args.doubleml)}", flush=True)


if __name__ == "__main__":
    main()

"""Leads against a known truth.

    python -m bench.leads precision --data FOLDER
    python -m bench.leads calibration --data FOLDER
    python -m bench.leads alarms
    python -m bench.leads speed

`precision` plants wrongs in five tables, and sets ifscale beside a plain model. `calibration`
sets `expected` beside how often such decisions occur. `alarms` counts the runs that name an
innocent branch. `speed` times `--leads` and `review` on ten million rows.
"""

import argparse
import logging
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

from bench.measure import DEFAULT_TABLES, Cost, audit_command, measure, workload

TABLES = ("bank", "adult", "lending", "fremtpl2", "census_kdd")
ROWS = 100_000
LEAD_BELOW = 0.05
CHANCES, NEAR = (0.02, 0.05, 0.1), 1.4


def audited(table: Any) -> Any:
    import ifscale
    from bench import planted

    features = planted.features(table)
    roles = {"decision": "decision", "features": features, "groups": "group", "carry": "branch"}
    return ifscale.audit(table, spec=roles, leads=True)


def plain_model(table: Any, seed: int) -> Any:
    """The out-of-fold probability of each row's decision under untuned LightGBM."""
    import lightgbm
    import numpy as np
    import polars as pl

    from bench import planted

    features = table.select(planted.features(table))
    texts = [at for at, dtype in enumerate(features.dtypes) if not dtype.is_numeric()]
    coded = features.with_columns(pl.nth(texts).cast(pl.String).rank("dense") - 1)
    matrix, positive = coded.cast(pl.Float64).to_numpy(), table["decision"].to_numpy() == 1
    folds, chances = np.random.default_rng(seed).permutation(len(table)) % 3, np.empty(len(table))
    for fold in range(3):
        rows = lightgbm.Dataset(
            matrix[folds != fold], positive[folds != fold], categorical_feature=texts
        )
        model = lightgbm.train({"objective": "binary", "num_leaves": 31, "verbose": -1}, rows, 200)
        chances[folds == fold] = model.predict(matrix[folds == fold])
    return np.where(positive, chances, 1 - chances)


def precision(args: argparse.Namespace) -> None:
    import numpy as np

    from bench import planted

    figures: dict[tuple[str, str], list[Any]] = defaultdict(list)
    for name, scenario, seed in product(args.only or TABLES, planted.SCENARIOS, args.seeds):
        table = planted.plant(planted.load(name, ROWS, seed, args.data), scenario, seed)
        result, wronged = audited(table), table["wronged"].to_numpy()
        rows, plain = result.rows.collect(), plain_model(table, seed)
        if scenario == "clean":
            found = [rows["flagged"].mean(), np.mean(plain < LEAD_BELOW), rows["lead"].mean()]
        else:
            by_flags = np.lexsort([rows["kth_distance"], rows["consistency"]])
            orders = [by_flags, np.argsort(plain), np.argsort(rows["expected"].to_numpy())]
            found = [wronged[order[: wronged.sum()]].mean() for order in orders]
        figures[name, scenario].append(found)
        first = result.concentrations["value"].head(1).to_list()
        print(name, scenario, seed, *(f"{one:.4f}" for one in found), first, file=sys.stderr)
    print("Flags / plain model / ifscale, as means over the seeds\n")
    print("| Table |", " | ".join(f"`{one}`" for one in planted.SCENARIOS), "|")
    for name in args.only or TABLES:
        clean, *others = (np.mean(figures[name, one], axis=0) for one in planted.SCENARIOS)
        cells = [" / ".join(f"{one:.2f}" for one in cell) for cell in others]
        print(f"| {name} |", " / ".join(f"{one:.2%}" for one in clean), "|", " | ".join(cells), "|")
    gains = np.array(
        [[run[2] - run[1] for run in runs] for key, runs in figures.items() if key[1] != "clean"]
    )
    print(
        f"\nAgainst the plain model: {gains.mean():+.3f} on average, "
        f"{gains.mean(axis=1).min():+.3f} in the worst cell, {gains.min():+.3f} in the worst run."
    )


def near(expected: Any, chance: float) -> tuple[int, float]:
    """Of the binary decisions with about that chance: how many were made, and how many were due."""
    made, unmade = (
        own[(chance / NEAR < own) & (own < chance * NEAR)] for own in (expected, 1 - expected)
    )
    return len(made), float(made.sum() + unmade.sum())


def salaries(rows: int, seed: int, wronged: float) -> Any:
    """Pay that its features multiply. That share of people get little over half of their due."""
    import numpy as np
    import polars as pl

    rng = np.random.default_rng([seed, 4])
    features, is_wronged = rng.normal(size=(rows, 3)), rng.random(rows) < wronged
    due = np.exp(10.5 + features @ [0.6, 0.4, 0.2] + rng.normal(0, 0.1, rows))
    table = pl.DataFrame(features, ["a", "b", "c"])
    return table.with_columns(pay=due * np.where(is_wronged, 0.55, 1), wronged=is_wronged)


def calibration_cases(
    rows: int, seed: int, data: Path
) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """Each table with its name and its settings."""
    import numpy as np
    import polars as pl

    from bench import planted

    flipped = product(("bank", "lending", "adult", "fremtpl2"), ["flipped"])
    for name, scenario in [*flipped, ("bank", "group"), ("bank", "branch")]:
        table = planted.plant(planted.load(name, rows, seed, data), scenario, seed)
        yield f"{name}, {scenario}", table, {"decision": "decision"}
    for name in ("adult", "census_kdd"):
        table = planted.load(name, rows, seed, data).drop("score", "decision")
        yield f"{name}, as recorded", table, {"decision": "label"}
    amount = {"decision_type": "amount", "within": "4%"}
    is_padded = pl.Series(np.random.default_rng([seed, 5]).random(rows) < 0.03)
    book = planted.bank(rows, seed).drop("score")
    book = book.with_columns(pl.col("apr") + 0.5 * is_padded, wronged=is_padded)
    yield "bank, padded rates", book, {"decision": "apr", **amount}
    yield "salaries, underpaid", salaries(rows, seed, 0.02), {"decision": "pay", **amount}


def calibration(args: argparse.Namespace) -> None:
    import numpy as np
    import polars as pl

    import ifscale
    from bench import planted

    audits: dict[str, list[Any]] = defaultdict(list)
    for seed in args.seeds:
        for name, table, settings in calibration_cases(args.rows, seed, args.data):
            features = [own for own in planted.features(table) if own != settings["decision"]]
            rows = ifscale.audit(table, features=features, leads=True, **settings).rows.collect()
            audits[name].append(
                rows.with_columns(wronged=table.get_column("wronged", default=False))
            )
    print("Decisions made / due, by chance. The wronged among the first named, and the leads\n")
    print("| Table |", " | ".join(map(str, CHANCES)), "| First named | Precision | Recall |")
    for name, runs in audits.items():
        rows = pl.concat(runs)
        if "amount" in rows.columns:  # its chance is that of a sound amount as far off, or further
            sound = rows.filter(wronged=False)["expected"]
            counts = [((sound < chance).sum(), chance * len(sound)) for chance in CHANCES]
        else:
            counts = [near(rows["expected"].to_numpy(), chance) for chance in CHANCES]
        cells = [f"{made} / {due:.0f}" for made, due in counts]
        if rows["wronged"].any():
            first = [
                run.sort("expected").head(run["wronged"].sum())["wronged"].mean() for run in runs
            ]
            found = rows.filter("lead")["wronged"].mean(), rows.filter("wronged")["lead"].mean()
            cells += [f"{share:.3f}" for share in (np.mean(first), *found)]
        print(f"| {name} |", " | ".join(cells), "|")


def alarms(args: argparse.Namespace) -> None:
    from bench import planted

    named: dict[str, int] = defaultdict(int)
    for run in range(args.runs):
        name, scenario = ("bank", "lending")[run % 2], ("clean", "flipped")[run // 2 % 2]
        table = planted.plant(planted.load(name, args.rows, 100 + run), scenario, 100 + run)
        for column in audited(table).concentrations["column"].unique():
            # The rule of `lending` does mark one group down.
            named[column] += column == "branch" or name == "bank"
    print(
        f"Of {args.runs} runs, {named['branch']} name a branch. "
        f"Of the {-(-args.runs // 2)} on `bank`, {named['group']} name a group."
    )


def speed(args: argparse.Namespace) -> None:
    table = workload(args.tables, "lending", 10_000_000)
    costs: dict[str, list[Cost]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        out, spec = Path(folder, "result"), Path(folder, "better.toml")
        spec.write_text('favourable = "positive"\nbetter = {x0 = "high", x2 = "high", x5 = "low"}')
        leads = ["--leads", "--group=group", f"--spec={spec}"]
        review = [
            sys.executable,
            "-m",
            "ifscale",
            "review",
            str(out),
            f"--out={folder}/review.xlsx",
        ]
        for source, repeats in [(workload(args.tables, "lending", 20_000), 1), (table, 3)]:
            costs.clear()  # the small table only compiles the kernels
            for _ in range(repeats):
                costs["plain audit"].append(measure(audit_command(source, out)))
                costs["--leads"].append(measure([*audit_command(source, out), *leads]))
                costs["review of 200"].append(measure(review))
    for name, runs in costs.items():
        seconds, peak = statistics.median(c.seconds for c in runs), max(c.peak_bytes for c in runs)
        print(f"{name}: {seconds:.1f} s, {peak / 2**20:,.0f} MiB")


def main() -> None:
    subjects = {
        "precision": precision,
        "calibration": calibration,
        "alarms": alarms,
        "speed": speed,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("subject", choices=subjects)
    parser.add_argument("--data", type=Path, default=Path(), help="folder of real tables")
    parser.add_argument("--only", nargs="+", choices=TABLES, help="for precision")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--runs", type=int, default=100, help="for alarms")
    parser.add_argument("--rows", type=int, default=20_000, help="for calibration and alarms")
    parser.add_argument("--tables", type=Path, default=DEFAULT_TABLES, help="for speed")
    args = parser.parse_args()
    logging.getLogger("ifscale").setLevel(logging.ERROR)
    subjects[args.subject](args)


if __name__ == "__main__":
    main()

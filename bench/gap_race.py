"""Time a whole audit with --reference against DoubleML, which gives the adjusted gaps alone.

    uv run --with doubleml python -m bench.gap_race lending-1M

DoubleML gets its usual five folds and scikit-learn's boosted trees, and is timed on its fits alone.
"""

import json
import tempfile
import time
import warnings
from pathlib import Path

from bench.measure import audit_command, features_of, measure, workload
from bench.speed import WARM_UP_ROWS, case_parser, table_of

REFERENCE = "A"


def ours(table: Path) -> tuple[float, dict[str, float]]:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out")
        cost = measure([*audit_command(table, out), f"--reference=group={REFERENCE}"])
        records = json.loads((out / "summary.json").read_text())["comparisons"]
    return cost.seconds, {own["value"]: round(own["adjusted_gap"], 4) for own in records}


def double_ml(table: Path, groups: list[str]) -> tuple[float, dict[str, float]]:
    import polars as pl
    from doubleml import DoubleMLData, DoubleMLPLR  # type: ignore[import-not-found]
    from sklearn.ensemble import HistGradientBoostingClassifier as Trees

    frame, seconds, gaps = pl.read_parquet(table), 0.0, {}
    codes = frame.select(features_of(table)).with_columns(pl.col(pl.String).rank("dense") - 1)
    few = [frame[own.name].dtype == pl.String and own.n_unique() < 255 for own in codes]
    for group in groups:
        is_used = frame["group"].is_in([group, REFERENCE])
        outcome, is_member = (
            own.filter(is_used).to_numpy() * 1.0
            for own in (frame["decision"], frame["group"] == group)
        )
        matrix = codes.filter(is_used).cast(pl.Float64).to_numpy()
        data = DoubleMLData.from_arrays(matrix, outcome, is_member, force_all_x_finite="allow-nan")
        started = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            fitted = DoubleMLPLR(data, *(Trees(categorical_features=few) for _ in range(2))).fit()
        seconds += time.perf_counter() - started
        gaps[group] = round(float(fitted.coef[0]), 4)
    return seconds, gaps


def main() -> None:
    args = case_parser(__doc__).parse_args()
    ours(workload(args.tables, "lending", WARM_UP_ROWS))  # compiles
    for case in args.cases:
        seconds, gaps = ours(table := table_of(case, args))
        print(f"{case}: ifscale {seconds:.1f} s, {gaps}", flush=True)
        peer, gaps = double_ml(table, list(gaps))
        print(f"{case}: DoubleML {peer:.1f} s, {gaps}: {peer / seconds:.1f} times as long")


if __name__ == "__main__":
    main()

"""Check that ifscale is right, and beats a dense scan, on tables unlike the workloads.

    python -m bench.shapes
    python -m bench.shapes heavy-tailed sorted --rows 100000 --seed 1

ifscale is timed as in bench.race. The dense scan is the faster of faiss flat L1 and flat Gower, or
a NumPy scan on every core where numbers are missing; it is scaled up from a sample of rows. The
exit code is 1 if a sampled row differs from brute force or a dense scan is faster, as it can be on
a small table: only ifscale pays for starting Python, reading and writing.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
from numpy.random import Generator

from bench import peers
from bench.brute_force import BruteForce, disagreements
from bench.race import K, race_peer, time_audit
from bench.race_results import figure
from bench.speed import audit_cost

CHECKED_ROWS = 100
SCAN_SECONDS = 1.0
BUILD_CAP = 40.0
WARM_UP_ROWS = 10_000
MISSING_SHARE = 0.3
MIXED_LEVELS = (2, 3, 5, 8, 12, 30)


def numbers(rng: Generator, rows: int, count: int) -> pl.DataFrame:
    """Independent columns, which leave a tree no correlation to gain from."""
    return pl.DataFrame({f"x{j}": rng.normal(size=rows) for j in range(count)})


def categories(rng: Generator, rows: int, levels: tuple[int, ...]) -> pl.DataFrame:
    codes = {
        f"c{j}": rng.choice(count, rows, p=rng.dirichlet(np.full(count, 2.0)))
        for j, count in enumerate(levels)
    }
    return pl.DataFrame(codes).select(("v" + pl.all().cast(pl.String)).name.keep())


def mixed(rng: Generator, rows: int) -> pl.DataFrame:
    return numbers(rng, rows, 6).hstack(categories(rng, rows, MIXED_LEVELS))


def heavy_tailed(rng: Generator, rows: int) -> pl.DataFrame:
    sigmas = np.linspace(2, 3, 8)
    return pl.DataFrame({f"x{j}": rng.lognormal(0, sigma, rows) for j, sigma in enumerate(sigmas)})


def with_missing(rng: Generator, rows: int) -> pl.DataFrame:
    return pl.DataFrame(
        column.scatter(np.flatnonzero(rng.random(rows) < MISSING_SHARE), None)
        for column in mixed(rng, rows)
    )


SHAPES: dict[str, Callable[[Generator, int], pl.DataFrame]] = {
    "numeric": lambda rng, rows: numbers(rng, rows, 10),
    "categorical": lambda rng, rows: categories(rng, rows, MIXED_LEVELS * 2),
    "heavy-tailed": heavy_tailed,
    "missing": with_missing,
    "sorted": lambda rng, rows: mixed(rng, rows).sort(pl.all()),
}


def write_table(shape: str, rows: int, seed: int, folder: Path) -> Path:
    rng = np.random.default_rng(seed)
    path = folder / f"{shape}-{rows}.parquet"
    features = SHAPES[shape](rng, rows)
    features.with_columns(id=np.arange(rows), decision=rng.integers(2, size=rows)).write_parquet(
        path
    )
    return path


def numpy_scan_seconds(scan: BruteForce, sample: list[int], rows: int) -> float:
    start = time.perf_counter()
    with ThreadPoolExecutor(peers.CORES) as pool:
        list(pool.map(lambda row: np.partition(scan.distances(row), K - 1)[K - 1], sample))
    return (time.perf_counter() - start) * rows / len(sample)


def faiss_scan_seconds(table: Path, audited: pl.DataFrame) -> dict[str, float]:
    results = {
        peer: race_peer(peers.Task(peer, str(table), K, SCAN_SECONDS, BUILD_CAP), audited)
        for peer in ("faiss L1", "faiss Gower")
    }
    return {peer: result.seconds for peer, result in results.items() if not result.unfinished}


def check_shape(shape: str, args: argparse.Namespace, folder: Path) -> bool:
    """Print the shape's line of the table, and say whether ifscale was right and faster."""
    table = write_table(shape, args.rows, args.seed, folder)
    seconds, audited = time_audit(table, args.repeats)

    features = peers.read_features(table)
    scan = BruteForce(features, features.columns)
    sample = np.random.default_rng(args.seed).choice(args.rows, CHECKED_ROWS, replace=False)
    positive = pl.read_parquet(table, columns=["decision"]).to_series().to_numpy() == 1
    wrong = len(disagreements(audited, scan.score(sample, positive, k=K)))

    scans = {} if peers.has_missing_numbers(features) else faiss_scan_seconds(table, audited)
    scans = scans or {"NumPy": numpy_scan_seconds(scan, sample.tolist(), args.rows)}
    fastest, dense = min(scans.items(), key=lambda entry: entry[1])
    print(
        f"| {shape} | {features.width} | {seconds:.2f} s | ~{figure(dense)} s, {fastest} "
        f"| ~{figure(dense / seconds)} × | {CHECKED_ROWS - wrong} of {CHECKED_ROWS} |",
        flush=True,
    )
    return not wrong and seconds <= dense


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=", ".join(SHAPES))
    parser.add_argument("--rows", type=int, default=300_000, help="default 300000")
    parser.add_argument("--seed", type=int, default=0, help="seed of the tables")
    parser.add_argument("--repeats", type=int, default=3, help="runs of ifscale (default 3)")
    args = parser.parse_args()
    if unknown := set(args.shapes) - set(SHAPES):
        parser.error(f"no shape {', '.join(sorted(unknown))}; choose from {', '.join(SHAPES)}")
    if args.rows < CHECKED_ROWS or args.repeats < 1:
        parser.error(f"--rows must be at least {CHECKED_ROWS}, and --repeats at least 1")
    return args


def main() -> None:
    args = parse_arguments()
    print(f"{args.rows:,} rows, k = {K}, median of {args.repeats}; ~ is scaled from a sample\n")
    print("| Shape | Columns | ifscale | Dense scan | Speed-up | Rows that match brute force |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        audit_cost(write_table("missing", WARM_UP_ROWS, 0, folder), [])  # compiles the kernels
        failed = [shape for shape in args.shapes or SHAPES if not check_shape(shape, args, folder)]
    if failed:
        raise SystemExit(f"Wrong, or slower than a dense scan: {', '.join(failed)}")


if __name__ == "__main__":
    main()

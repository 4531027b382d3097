"""Time the cases that can turn slow: awkward shapes, a large k, and the first run.

    python -m bench.cliffs shapes
    python -m bench.cliffs leads
    python -m bench.cliffs k lending-100k
    python -m bench.cliffs first-run census-100k

Times are of whole processes, and the median of three. In brackets is indexing and searching alone.
"""

import json
import os
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from unittest.mock import patch

import numpy as np
import tomlkit

from bench import cliff_tables
from bench.measure import audit_command, measure
from bench.speed import audit_cost, case_parser, table_of

REPEATS = 3


def timed(table: Path, options: Sequence[str]) -> tuple[float, float]:
    runs = []
    for _ in range(REPEATS):
        with tempfile.TemporaryDirectory() as folder:
            cost = measure([*audit_command(table, Path(folder, "out")), *options])
            timings = json.loads(Path(folder, "out/summary.json").read_text())["timings"]
        runs.append((cost.seconds, timings["build"] + timings["search"]))
    whole, search = map(statistics.median, zip(*runs, strict=True))
    return whole, search


def print_growth(name: str, small: tuple[float, float], large: tuple[float, float]) -> None:
    cells = [f"{whole:.1f} s ({search:.2f})" for whole, search in (small, large)]
    growth = f"{large[0] / small[0]:.1f} ({large[1] / small[1]:.1f})"
    print(f"| {name} | {' | '.join(cells)} | {growth} |", flush=True)


def shapes(rows: int, seed: int, folder: Path) -> None:
    print(f"| Shape | {rows:,} rows | {4 * rows:,} rows | Growth |")
    for shape, settings in cliff_tables.OPTIONS.items():
        (folder / "spec.toml").write_text(tomlkit.dumps(settings))
        times = []
        for size in (rows, 4 * rows):
            cliff_tables.table(shape, size, seed).write_parquet(folder / "table.parquet")
            times.append(timed(folder / "table.parquet", [f"--spec={folder}/spec.toml"]))
        print_growth(shape, *times)


def leads(seed: int, folder: Path) -> None:
    for make, options in cliff_tables.HARD_TO_MODEL.items():
        make(np.random.default_rng(seed)).write_parquet(folder / "table.parquet")
        print(f"{make.__name__}: {timed(folder / 'table.parquet', ['--leads', *options])[0]:.1f} s")


def first_run(table: Path, folder: Path) -> None:
    with patch.dict(os.environ, NUMBA_CACHE_DIR=str(folder / "own")):
        first, second = (audit_cost(table, []).seconds for _ in range(2))
    with patch.dict(os.environ, NUMBA_CACHE_DIR=str(folder / "image")):
        ahead = measure([sys.executable, "-m", "ifscale", "warm-up"]).seconds
        warmed = audit_cost(table, []).seconds
    print(f"first {first:.1f} s, second {second:.1f} s; warm-up {ahead:.0f} s, then {warmed:.1f} s")


def main() -> None:
    parser = case_parser(__doc__, subject=["shapes", "leads", "k", "first-run"])
    parser.add_argument("--rows", type=int, default=100_000, help="of the smaller shapes")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if args.subject == "shapes":
            shapes(args.rows, args.seed, Path(folder))
        if args.subject == "leads":
            leads(args.seed, Path(folder))
        for case in args.cases:
            table = table_of(case, args)
            if args.subject == "k":
                print_growth(str(case), timed(table, ["--k=250"]), timed(table, ["--k=1000"]))
            else:
                first_run(table, Path(folder))


if __name__ == "__main__":
    main()

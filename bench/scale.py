"""Audit under a memory limit, resume after kills, and time more threads and Spark.

    python -m bench.scale memory census-100M --limit 4GB --against census-10M
    python -m bench.scale memory lending-10M --limit 1GB --against lending-10M
    python -m bench.scale resume lending-1M
    python -m bench.scale threads census-10M
    python -m bench.scale spark wide-200k

Memory is the peak of RssAnon, which Linux alone reports.
"""

import argparse
import random
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

import ifscale
from bench.brute_force import BruteForce, disagreements
from bench.local_spark import local_cluster
from bench.measure import audit_command, features_of, measure
from bench.speed import Case, case_parser, table_of


def watch(command: Sequence[str | Path], disk: Path) -> tuple[float, int, int]:
    """Seconds, and the peak bytes of anonymous memory and of disk."""
    start, free, memory, used = time.perf_counter(), shutil.disk_usage(disk).free, 0, 0
    with subprocess.Popen([*command, "--quiet"], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            if found := re.search(r"RssAnon:\s*(\d+)", status):
                memory = max(memory, 1024 * int(found[1]))
            used = max(used, free - shutil.disk_usage(disk).free)
            time.sleep(0.01)
    if process.returncode:
        raise SystemExit(f"The audit exited with {process.returncode}")
    return time.perf_counter() - start, memory, used


def check_sample(table: Path, result: Path, size: int) -> str:
    features = features_of(table)
    text = pl.selectors.string().cast(pl.Categorical)
    frame = pl.scan_parquet(table).select(*features, "decision").with_columns(text).collect()
    rows = np.sort(np.random.default_rng(0).choice(frame.height, size, replace=False))
    expected = BruteForce(frame, features).score(rows, frame["decision"].to_numpy() == 1, k=5)
    audited = ifscale.load(result).rows.filter(pl.col("row").is_in(rows.tolist())).collect()
    return f"{size - len(disagreements(audited, expected))} of {size} rows match brute force"


def memory(table: Path, args: argparse.Namespace, folder: Path) -> None:
    base = table_of(Case.parse(args.against), args)
    measure(audit_command(base, folder / "out"))  # warms the caches
    unlimited, peak, _ = watch(audit_command(base, folder / "base"), folder)
    print(f"{args.against}, no limit: {unlimited:.1f} s, {peak / 1e9:.2f} GB", flush=True)
    command = [*audit_command(table, folder / "limited"), f"--memory-limit={args.limit}"]
    seconds, peak, disk = watch(command, folder)
    print(
        f"{table.stem} in {args.limit}: {seconds:.1f} s ({seconds / unlimited:.1f} ×), "
        f"{peak / 1e9:.2f} GB of memory, {disk / 1e9:.1f} GB of disk",
        flush=True,
    )
    if args.check:
        print(check_sample(table, folder / "limited", args.check))


def resume(table: Path, args: argparse.Namespace, folder: Path) -> None:
    def command(name: str) -> list[str | Path]:
        return [*audit_command(table, folder / name), f"--work-dir={folder / name}-work", "--quiet"]

    measure(command("warm"))
    seconds, rng = measure(command("whole")).seconds, random.Random(0)
    expected, same, killed, resumed = ifscale.load(folder / "whole"), 0, 0, 0
    while killed < args.kills:
        for name in ("broken", "broken-work"):
            shutil.rmtree(folder / name, ignore_errors=True)
        with subprocess.Popen(command("broken"), stdout=subprocess.DEVNULL) as process:
            with suppress(subprocess.TimeoutExpired):
                process.wait(rng.uniform(0.15, 1) * seconds)
            process.kill()
        if process.returncode == 0:
            continue
        measure(command("broken"))
        found, killed = ifscale.load(folder / "broken"), killed + 1
        resumed += found.summary["resumed"]
        same += found.metrics.equals(expected.metrics) and found.rows.collect().equals(
            expected.rows.collect()
        )
    print(f"{killed} kills: {same} identical results, {resumed} of them from kept work")


def threads(table: Path, args: argparse.Namespace, folder: Path) -> None:
    """`--threads 1` leaves the reader a thread of its own, so one core is timed as well."""
    audit = audit_command(table, folder / "out")
    commands = {
        "two threads": [*audit, "--threads=2"],
        "one thread": [*audit, "--threads=1"],
        "one thread on one core": ["taskset", "--cpu-list", "0", *audit, "--threads=1"],
    }
    measure(audit)  # warms the caches
    times: dict[str, list[float]] = {name: [] for name in commands}
    stages: dict[str, list[dict[str, float]]] = {name: [] for name in commands}
    for _ in range(args.repeats):
        for name, command in commands.items():
            shutil.rmtree(folder / "out")
            times[name].append(measure(command).seconds)
            timings = ifscale.load(folder / "out").summary["timings"]
            stages[name].append(timings | {"start-up": times[name][-1] - timings["total"]})
    for name, seconds in times.items():
        median = statistics.median(seconds)
        ratio = median / statistics.median(times["two threads"])
        print(f"{name}: {median:.1f} s ({min(seconds):.1f} to {max(seconds):.1f}), {ratio:.2f} ×")
        print(
            "   ", pl.DataFrame(stages[name]).median().select(pl.all().round(2)).row(0, named=True)
        )


def spark(table: Path, args: argparse.Namespace, folder: Path) -> None:
    settings = {"decision": "decision", "id": "id", "features": features_of(table)}
    small = pl.read_parquet(table, n_rows=10_000)
    for executors in (1, 2):
        (place := folder / str(executors)).mkdir()
        start = time.perf_counter()
        with local_cluster(executors, place) as session:
            ifscale.audit(small, spec=settings, spark=session)  # starts the Python workers
            ready = time.perf_counter()
            ifscale.audit(table, spec=settings, spark=session, out=place / "out")
            seconds = time.perf_counter() - ready
        print(f"{executors} executors: {seconds:.1f} s, after {ready - start:.1f} s of start-up")


def main() -> None:
    subjects = {"memory": memory, "resume": resume, "threads": threads, "spark": spark}
    parser = case_parser(__doc__, subject=list(subjects))
    parser.add_argument("--limit", default="4GB")
    parser.add_argument("--against", default="census-10M", help="the case to run with no limit")
    parser.add_argument("--check", type=int, default=200, help="rows to check by brute force")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=5, help="of the runs on threads")
    args = parser.parse_args()
    for case in args.cases:
        with tempfile.TemporaryDirectory() as folder:
            subjects[args.subject](table_of(case, args), args, Path(folder))


if __name__ == "__main__":
    main()

"""Time ifscale against the floor: whole processes, warm caches, every row's scores written.

    python -m bench.speed
    python -m bench.speed lending-10M -k 15
    python -m bench.speed wide-200k census-1M-hamming --seed 1
    python -m bench.speed fremtpl2 census_kdd --data FOLDER
    python -m bench.speed lending-10M --whole --beside CHECKOUT

A case is SHAPE-ROWS or the name of a table in the --data folder, with -hamming added for that
distance. Times are medians of runs that alternate with the floor's; memory is the highest peak.
--whole adds leads, a reference group and the report. --beside also times another checkout's code,
in the same turns and the same environment.
"""

import argparse
import re
import statistics
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from bench.measure import BENCH, DEFAULT_TABLES, Cost, audit_command, features_of, measure, workload

DEFAULT_CASES = ("census-1M", "census-10M", "lending-1M", "lending-10M", "census-1M-hamming")
MULTIPLIERS = {"": 1, "k": 1_000, "M": 1_000_000}
WARM_UP_ROWS = 100_000
WHOLE_JOB = ("--leads", "--reference=group=A", "--report")
LINE = "{:<22}{:<10}{:>10}{:>12}{:>12}"


class Case(NamedTuple):
    table: str
    rows: int | None  # None for a real table
    similarity: str

    @classmethod
    def parse(cls, text: str) -> "Case":
        parts = re.fullmatch(r"(\w+)(?:-(\d+)([kM]?))?(?:-(gower|hamming))?", text)
        if parts is None:
            raise argparse.ArgumentTypeError(f"{text!r} is not like census-1M or fremtpl2-hamming")
        table, count, unit, similarity = parts.groups()
        return cls(table, int(count) * MULTIPLIERS[unit] if count else None, similarity or "gower")

    def __str__(self) -> str:
        words = [self.table]
        if self.rows:
            unit = next(u for u in reversed(MULTIPLIERS) if self.rows % MULTIPLIERS[u] == 0)
            words.append(f"{self.rows // MULTIPLIERS[unit]}{unit}")
        if self.similarity != "gower":
            words.append(self.similarity)
        return "-".join(words)


def audit_cost(table: Path, options: Sequence[str], checkout: Path | None = None) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        return measure(
            [*audit_command(table.resolve(), Path(folder) / "result"), *options], checkout
        )


def table_of(case: Case, args: argparse.Namespace) -> Path:
    if case.rows is not None:
        return workload(args.tables, case.table, case.rows, args.seed)
    table = Path(args.data or "") / f"{case.table}.parquet"
    if not table.exists():
        raise SystemExit(f"{case} needs a size, as in census-1M, or a --data folder that holds it")
    return table


def floor_cost(table: Path, features: Sequence[str]) -> Cost:
    return measure([sys.executable, BENCH / "floor.py", table, *features])


def typical(costs: Sequence[Cost]) -> Cost:
    seconds = statistics.median(cost.seconds for cost in costs)
    return Cost(seconds, max(cost.peak_bytes for cost in costs))


def race(case: Case, args: argparse.Namespace) -> dict[str, Cost]:
    """The typical cost of the audit, of the floor, and of any other checkout's audit."""
    table = table_of(case, args)
    features = features_of(table)
    options = ["-k", args.k, f"--similarity={case.similarity}", *(WHOLE_JOB if args.whole else ())]
    if args.threads:
        options.append(f"--threads={args.threads}")

    # Untimed: a small audit compiles the kernels, and a read puts the table in the page cache.
    small = workload(args.tables, "census", WARM_UP_ROWS)
    checkouts = {"ifscale": None} | ({"beside": args.beside} if args.beside else {})
    for checkout in checkouts.values():
        audit_cost(small, options, checkout)
    floor_cost(table, features)

    costs: dict[str, list[Cost]] = {name: [] for name in (*checkouts, "floor")}
    for _ in range(args.repeats):
        for name, checkout in checkouts.items():
            costs[name].append(audit_cost(table, options, checkout))
        costs["floor"].append(floor_cost(table, features))
    return {name: typical(own) for name, own in costs.items()}


def comparisons(seconds: Mapping[Case, float]) -> Iterator[str]:
    """What ten times the rows and Hamming cost, wherever both sides were measured."""
    for case in seconds:
        tenth = case._replace(rows=(case.rows or 0) // 10)
        for base in (tenth, case._replace(similarity="gower")):
            if base != case and base in seconds:
                yield f"{case} takes {seconds[case] / seconds[base]:.1f} × the time of {base}"


def case_parser(description: str, subject: Sequence[str] = ()) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    if subject:
        parser.add_argument("subject", choices=subject)
    parser.add_argument("cases", nargs="*", type=Case.parse, metavar="CASE")
    parser.add_argument("--seed", type=int, default=0, help="seed of the synthetic tables")
    parser.add_argument(
        "--tables", type=Path, default=DEFAULT_TABLES, help="where synthetic tables are kept"
    )
    parser.add_argument("--data", type=Path, help="folder of real tables")
    return parser


def parse_arguments() -> argparse.Namespace:
    parser = case_parser(__doc__)
    parser.add_argument("-k", default="5", help="neighbours (default 5)")
    parser.add_argument("--repeats", type=int, default=3, help="timed runs a case (default 3)")
    parser.add_argument("--threads", type=int, help="threads for ifscale (default all)")
    parser.add_argument("--whole", action="store_true", help="with leads, a reference and a report")
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT", help="another one to time")
    args = parser.parse_args()
    args.cases = args.cases or [Case.parse(text) for text in DEFAULT_CASES]
    return args


def main() -> None:
    args = parse_arguments()
    print(f"k = {args.k}, median of {args.repeats}\n")
    print(LINE.format("case", "of", "time", "× the floor", "peak"))
    seconds = {}
    for case in args.cases:
        costs = race(case, args)
        seconds[case] = costs["ifscale"].seconds
        for name, cost in costs.items():
            ratio, peak = cost.seconds / costs["floor"].seconds, cost.peak_bytes / 2**20
            figures = f"{cost.seconds:.2f} s", f"{ratio:.1f}", f"{peak:,.0f} MiB"
            print(LINE.format(str(case), name, *figures), flush=True)
    if lines := list(comparisons(seconds)):
        print("", *lines, sep="\n")


if __name__ == "__main__":
    main()

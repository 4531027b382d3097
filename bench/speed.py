"""Time ifscale against the floor: whole processes, warm caches, every row's scores written.

    python -m bench.speed
    python -m bench.speed lending-10M -k 15
    python -m bench.speed wide-200k census-1M-hamming --seed 1
    python -m bench.speed fremtpl2 census_kdd --data FOLDER

A case is SHAPE-ROWS or the name of a table in the --data folder, with -hamming added for that
distance. Times are medians of runs that alternate with the floor's; memory is the highest peak.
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
LINE = "{:<22}{:>10}{:>10}{:>8}{:>15}{:>13}"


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


def audit_cost(table: Path, options: Sequence[str]) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        return measure([*audit_command(table, Path(folder) / "result"), *options])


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


def race(case: Case, args: argparse.Namespace) -> tuple[Cost, Cost]:
    """The typical cost of the audit and of the floor."""
    table = table_of(case, args)
    features = features_of(table)
    options = ["-k", args.k, f"--similarity={case.similarity}"]
    if args.threads:
        options.append(f"--threads={args.threads}")

    # Untimed: a small audit compiles the kernels, and a read puts the table in the page cache.
    small = workload(args.tables, "census", WARM_UP_ROWS)
    audit_cost(small, options)
    floor_cost(table, features)

    audits, floors = [], []
    for _ in range(args.repeats):
        audits.append(audit_cost(table, options))
        floors.append(floor_cost(table, features))
    return typical(audits), typical(floors)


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
    args = parser.parse_args()
    args.cases = args.cases or [Case.parse(text) for text in DEFAULT_CASES]
    return args


def main() -> None:
    args = parse_arguments()
    print(f"k = {args.k}, median of {args.repeats}\n")
    print(LINE.format("case", "ifscale", "floor", "ratio", "ifscale peak", "floor peak"))
    seconds = {}
    for case in args.cases:
        audit, floor = race(case, args)
        seconds[case] = audit.seconds
        times = [f"{cost.seconds:.2f} s" for cost in (audit, floor)]
        peaks = [f"{cost.peak_bytes / 2**20:,.0f} MiB" for cost in (audit, floor)]
        ratio = f"{audit.seconds / floor.seconds:.1f} ×"
        print(LINE.format(str(case), *times, ratio, *peaks), flush=True)
    if lines := list(comparisons(seconds)):
        print("", *lines, sep="\n")


if __name__ == "__main__":
    main()

"""Measure approx mode against the exact search's forecast, and the forecast against the truth.

    python -m bench.modes approx wide-1M census-1M
    python -m bench.modes forecast census-10M lending-10M wide-200k

Times leave out compiling. Approx mode's include its check on an exact sample of --check rows.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

from bench.measure import Cost, audit_command, measure, workload
from bench.speed import WARM_UP_ROWS, case_parser, table_of


def run(table: Path, *options: str) -> tuple[dict[str, Any], Cost]:
    with tempfile.TemporaryDirectory() as folder:
        cost = measure([*audit_command(table, Path(folder) / "out"), *options])
        return json.loads((Path(folder) / "out/summary.json").read_text()), cost


def seconds(summary: dict[str, Any]) -> float:
    return float(summary["timings"]["total"] - summary["timings"]["compile"])


def approx(table: Path, check: int) -> str:
    forecast = run(table, "--mode=auto", "--time-budget=0.001")[0]["forecast"]["exact_seconds"]
    summary, cost = run(table, "--mode=approx", f"--sample-size={check}")
    record = summary["metrics"][0]
    low, high = (record["consistency"] - end for end in record["intervals"]["consistency"][::-1])
    return (
        f"approx {seconds(summary):.1f} s (+ {summary['timings']['compile']:.0f} s compiling), "
        f"exact forecast {forecast:.1f} s, {forecast / seconds(summary):.2f} × faster, "
        f"{cost.peak_bytes / 2**20:,.0f} MiB, recall {record['recall']:.3f}, "
        f"consistency off by {low:+.4f} to {high:+.4f}"
    )


def forecast(table: Path) -> str:
    summary, _ = run(table)
    predicted, actual = summary["forecast"]["exact_seconds"], seconds(summary)
    return f"forecast {predicted:.1f} s, actual {actual:.1f} s, ratio {predicted / actual:.2f}"


def main() -> None:
    parser = case_parser(__doc__, subject=["approx", "forecast"])
    parser.add_argument("--check", type=int, default=20_000)
    args = parser.parse_args()
    run(workload(args.tables, "census", WARM_UP_ROWS), "--mode=approx")  # compiles
    for case in args.cases:
        table = table_of(case, args)
        line = approx(table, args.check) if args.subject == "approx" else forecast(table)
        print(f"{case}: {line}", flush=True)


if __name__ == "__main__":
    main()

"""Audit one table from PostgreSQL and from Parquet, and compare peak memory and time.

    python -m bench.warehouse [--rows 5000000]

The server is started here, on loopback. Its memory is not counted.
"""

import argparse
import json
import multiprocessing
import statistics
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bench.measure import DEFAULT_TABLES, Cost, audit_command, measure, workload
from bench.postgres import running_postgres

MOST_MEMORY_RATIO = 1.25


def load(table: Path, uri: str) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from ifscale.connections.sql import connect

    file = pq.ParquetFile(table)
    schema = pa.schema(
        field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
        for field in file.schema_arrow
    )
    batches = (batch.cast(schema) for batch in file.iter_batches())
    connection, _ = connect(uri)
    with connection, connection.cursor() as cursor:
        cursor.adbc_ingest("census", pa.RecordBatchReader.from_batches(schema, batches))
        connection.commit()


def typical(command: Sequence[str | Path], repeats: int) -> Cost:
    measure(command)  # compiles the search, and warms the caches
    costs = [measure(command) for _ in range(repeats)]
    seconds = statistics.median(cost.seconds for cost in costs)
    return Cost(seconds, max(cost.peak_bytes for cost in costs))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, default=5_000_000, help="default 5,000,000")
    parser.add_argument("--repeats", type=int, default=3, help="timed runs a source (default 3)")
    parser.add_argument("--tables", type=Path, default=DEFAULT_TABLES, help="folder of tables")
    args = parser.parse_args()
    table = workload(args.tables, "census", args.rows)
    with running_postgres() as uri, tempfile.TemporaryDirectory() as folder:
        # In another process, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as loader:
            loader.submit(load, table, uri).result()
        out = Path(folder, "audit")
        from_file = audit_command(table, out)
        from_server = [uri if part == table else part for part in from_file] + ["--table=census"]
        commands = {
            "Parquet": from_file,
            "PostgreSQL": from_server,
            "PostgreSQL, with a parameter": [*from_server, "--where=1 = :one", "--param=one=1"],
        }
        costs, flagged = {}, set()
        for name, command in commands.items():
            costs[name] = typical(command, args.repeats)
            flagged.add(json.loads((out / "summary.json").read_text())["metrics"][0]["licc"])
    if len(flagged) > 1:
        raise SystemExit(f"The sources flag different numbers of rows: {sorted(flagged)}.")
    print(f"| census, {args.rows:,} rows | Seconds | Peak MB | Memory against Parquet |")
    print("|---|--:|--:|--:|")
    ratios = [cost.peak_bytes / costs["Parquet"].peak_bytes for cost in costs.values()]
    for (name, cost), ratio in zip(costs.items(), ratios, strict=True):
        print(f"| {name} | {cost.seconds:.1f} | {cost.peak_bytes / 1e6:.0f} | {ratio:.2f} |")
    verdict = "met" if max(ratios) <= MOST_MEMORY_RATIO else "missed"
    print(f"\nThe target of at most {MOST_MEMORY_RATIO} times the memory is {verdict}.")


if __name__ == "__main__":
    main()

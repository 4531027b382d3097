"""Time whole processes, and keep the tables that they run on.

A child's peak memory starts from its parent's, so this module imports no data library and
leaves all work on tables to other processes.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

BENCH = Path(__file__).resolve().parent
DEFAULT_TABLES = BENCH / "tables"
NOT_FEATURES = ("id", "group", "label", "score", "decision")
MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int


def measure(command: Sequence[str | Path], folder: Path | None = None) -> Cost:
    """Run a command to its end. If it fails, stop with what it printed."""
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=output, stderr=output, cwd=folder) as process:
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            output.seek(0)
            raise SystemExit(
                f"{shlex.join(map(str, command))} exited with {process.returncode}:\n"
                + output.read().decode(errors="replace")
            )
    return Cost(seconds, usage.ru_maxrss * MAXRSS_BYTES)


def workload(folder: Path, shape: str, rows: int, seed: int = 0) -> Path:
    """The path of a synthetic table, which is generated on first use."""
    path = folder / f"{shape}-{rows}-{seed}.parquet"
    if not path.exists():
        print(f"Generating {path}", file=sys.stderr)
        folder.mkdir(parents=True, exist_ok=True)
        # Renamed only when whole, so that an interrupted run leaves no short table to reuse.
        partial = path.with_suffix(".partial")
        measure(
            [sys.executable, BENCH / "workloads.py", shape, str(rows), partial, f"--seed={seed}"]
        )
        partial.replace(path)
    return path


def features_of(table: Path) -> list[str]:
    script = (
        "import json, sys, polars; print(json.dumps([*polars.read_parquet_schema(sys.argv[1])]))"
    )
    columns = json.loads(subprocess.check_output([sys.executable, "-c", script, table]))
    return [name for name in columns if name not in NOT_FEATURES]


def audit_command(table: Path, out: Path) -> list[str | Path]:
    roles = ["--decision=decision", "--id=id", f"--features={','.join(features_of(table))}"]
    return [sys.executable, "-m", "ifscale", "audit", table, *roles, "--rows=all", f"--out={out}"]

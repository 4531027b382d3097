"""Compiles all the code ahead, for any user and for any CPU of the builder's architecture."""

import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ifscale.errors import OutputError, ResourceError
from ifscale.runtime.code_cache import portable_cpus, warm_folder, warm_root
from ifscale.runtime.jit import compiling_command
from ifscale.runtime.machine import available_cores
from ifscale.runtime.progress import Progress


def warm_up(progress: Progress, *, with_approx: bool) -> Path:
    """Gives the folder that holds the code."""
    folder = warm_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OutputError(
            f"Cannot write to {folder}: {error.strerror}. Run this as the user who installed "
            "ifscale, or set NUMBA_CACHE_DIR, here and for the audits."
        ) from error
    # Polars needs AVX2 too, so older CPUs get code only from a builder that is one.
    cpus = portable_cpus()[:-1] or portable_cpus()
    command = compiling_command(__name__, "use_everything" if with_approx else "use_exact_search")

    def compile_for(cpu: str) -> None:
        target = {
            "NUMBA_CPU_NAME": cpu,
            "NUMBA_CPU_FEATURES": "",
            "NUMBA_CACHE_DIR": str(warm_root()),
        }
        done = subprocess.run(command, env=os.environ | target, capture_output=True, text=True)
        if done.returncode:
            cause = done.stderr.strip().rpartition("\n")[2] or f"exit code {done.returncode}"
            raise ResourceError(f"Compiling for {cpu} failed: {cause}. It needs 1 GB of memory.")

    stage = progress.stage("compile", f"Compiling for {' and '.join(cpus)}, which can take minutes")
    with stage, ThreadPoolExecutor(available_cores()) as pool:
        list(pool.map(compile_for, cpus))
    for path in (folder.parent, folder, *folder.iterdir()):
        if not hasattr(os, "getuid") or path.stat().st_uid == os.getuid():
            path.chmod(0o755 if path.is_dir() else 0o644)
    return folder


def use_exact_search() -> None:
    """Run every kernel, but those of approx mode."""
    import numpy as np
    import polars as pl

    import ifscale
    from ifscale.runtime import tuning

    rng, rows = np.random.default_rng(0), 3_000
    x, y = rng.normal(size=(2, rows))
    table = pl.DataFrame({"x": x, "y": y, "group": rng.random(rows) < 0.5, "decision": x * y > 0})
    codes = table.with_columns(code=pl.int_range(rows).cast(pl.String).str.head(3))
    tuning.SUBTREE_ROWS, tuning.SLOW_VISITS = 1_000, (0, 0)
    result = ifscale.audit(
        codes, decision="decision", exclude="code", leads=True, reference="group=true"
    )
    result.explain(worst=1)
    result.review(top=1)
    amount: dict[str, Any] = {"decision": "y", "decision_type": "amount", "within": 1}
    ifscale.audit(table, **amount, exclude="decision", reference="group=true").explain(worst=1)
    tuning.FEWEST_COUNTED = 1
    ifscale.audit(
        table.with_columns(pl.col("x", "y").round(1)), decision="decision", similarity="hamming"
    )
    lists = table.with_columns(x=pl.concat_list("x", 1))
    for roles in ({"decision": "decision"}, amount):
        ifscale.audit(codes, **roles)  # a sieve
        ifscale.audit(table, **roles, features="x", ranges={"x": [0, 1e15]})  # in float64
        ifscale.audit(lists, **roles, vectors={"x": "cosine"}).explain(0)


def use_everything() -> None:
    import ifscale
    from ifscale.sources.demo import loan_applications

    use_exact_search()
    ifscale.audit(loan_applications(3_000), decision="approved", id="application_id", mode="approx")

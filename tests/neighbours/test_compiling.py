import os
import subprocess
import sys

import polars as pl

import ifscale
from ifscale.metrics import scores, totals
from ifscale.neighbours import search, splitting, tiles


def test_one_compilation_serves_every_table_shape(loans, shrink_chunks):
    shrink_chunks()
    one_column = pl.DataFrame({"x": ["a"] * 9, "approved": [0, 1, 1] * 3})
    for table, options in [
        (loans, {"ties": "first", "groups": ["sex"], "k": [1, 9]}),
        (loans, {"similarity": "hamming", "match": "region"}),
        (loans, {"features": ["income"]}),
        (one_column, {}),
    ]:
        ifscale.audit(table, decision="approved", **options)
    kernels = [search._search, splitting.split_rows, splitting.grow_subtree, tiles._fill_nodes]
    for kernel in [*kernels, scores._score, totals._add_up]:
        assert len(kernel.signatures) == 1, kernel


def test_compiling_is_announced_and_then_cached(loans_file, tmp_path):
    command = [sys.executable, "-m", "ifscale", "audit", loans_file, "--decision", "approved"]
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    first, second = (
        subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        for _ in range(2)
    )
    assert "Compiling" in first.stderr
    assert "Compiling" not in second.stderr

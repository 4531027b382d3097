import importlib
import os
import pkgutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest
from numba.core.dispatcher import Dispatcher

import ifscale
from bench import cliff_tables
from ifscale.metrics import totals
from ifscale.runtime import code_cache
from ifscale.runtime.code_cache import kernel_files

SHAPES = """
import polars as pl
import ifscale
from ifscale.metrics import scores, totals
from ifscale.neighbours import leaves, splits, walk
from ifscale.runtime import tuning
from ifscale.sources.demo import loan_applications

tuning.CHUNK_ROWS, tuning.SUBTREE_ROWS, tuning.SEARCH_POINTS = 37, 70, 45
loans = loan_applications(600)
for table, options in [
    (loans, {"ties": "first", "groups": ["sex"], "k": [1, 9]}),
    (loans, {"similarity": "hamming", "match": "region"}),
    (loans, {"features": ["income"]}),
    (pl.DataFrame({"x": ["a"] * 9, "approved": [0, 1, 1] * 3}), {}),
]:
    ifscale.audit(table, decision="approved", **options)
print(sum(str(one[-1]) == "none" for one in walk._search.signatures))
kernels = [splits.split_rows, splits.grow_subtree, leaves._fill_nodes]
print(*(len(one.signatures) for one in [*kernels, scores._score, totals._add_up]))
"""


def test_one_compilation_serves_every_table_shape():
    # In its own process, since other tests' amounts have code of their own with wider sums.
    printed = subprocess.check_output([sys.executable, "-c", SHAPES], text=True)
    assert printed.split() == ["1"] * 6


def test_damaged_code_is_compiled_again(tmp_path, monkeypatch):
    monkeypatch.setattr(code_cache, "cache_folder", lambda: tmp_path)

    def double(x):
        return 2 * x

    def is_compiled():
        compiled = numba.njit(double)
        compiled._cache = code_cache.CodeCache(double)
        assert compiled(21) == 42
        return bool(compiled.stats.cache_misses)

    assert [is_compiled(), is_compiled()] == [True, False]
    (entry,) = tmp_path.iterdir()
    stored = bytearray(entry.read_bytes())
    stored[len(stored) // 2] ^= 1
    entry.write_bytes(stored)
    assert [is_compiled(), is_compiled()] == [True, False]


@pytest.mark.slow
def test_warm_up_serves_a_read_only_cache_on_another_cpu(loans_file, tmp_path):
    command, cache = [sys.executable, "-m", "ifscale"], tmp_path / "image"
    builder = {**os.environ, "NUMBA_CACHE_DIR": str(cache)}
    subprocess.run([*command, "warm-up"], env=builder, check=True, umask=0o077)
    files = set(cache.rglob("*.bin"))
    assert all(file.stat().st_mode & 0o044 == 0o044 for file in files)
    for folder in {file.parent for file in files}:
        assert folder.stat().st_mode & 0o055 == 0o055
        folder.chmod(0o555)
    host = builder | {"HOME": str(tmp_path), "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    cliff_tables.table("many_texts", 60_000).write_parquet(texts := tmp_path / "texts.parquet")
    loans = [loans_file, "--decision", "approved", "--id", "application_id"]
    for arguments in (
        [*loans, "--leads", "--group", "sex", "--reference", "sex=female", "--ties", "first"],
        [texts, "--decision", "decision", "--id", "id"],
        [texts, "--decision", "decision", "--features", "age,income", "--mode", "approx"],
    ):
        done = subprocess.run([*command, "audit", *arguments], env=host, capture_output=True)
        assert done.returncode == 0, done.stderr
        assert b"Compiling" not in done.stderr
    assert set(tmp_path.rglob("*.bin")) == files


@pytest.mark.slow
@pytest.mark.xdist_group("pynndescent")
def test_the_digest_covers_every_file_with_compiled_code():
    names = [one.name for one in pkgutil.walk_packages(ifscale.__path__, "ifscale.")]
    modules = [importlib.import_module(name) for name in names if "__main__" not in name]
    compiled = {
        Path(one.py_func.__code__.co_filename)
        for module in modules
        for one in vars(module).values()
        if isinstance(one, Dispatcher) and one.py_func.__module__.startswith("ifscale.")
    }
    assert Path(totals.__file__) in compiled
    assert compiled <= set(kernel_files())

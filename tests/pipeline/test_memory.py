import shutil
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ifscale
from bench import workloads
from ifscale.model.size import reserve_models
from ifscale.runtime import machine, storage, tuning
from ifscale.sources.files.columnar import open_part

ROLES = {"decision": "decision", "id": "id", "exclude": ["score"], "groups": ["group"]}


@pytest.fixture(scope="module")
def lending():
    table = pl.DataFrame(next(workloads.blocks("lending", 40_000)))
    return table.with_columns(
        pl.col("id").shuffle(0).cast(pl.String), x0=pl.col("x0").replace(30, None)
    )


@pytest.fixture
def small_overheads(monkeypatch):
    """So that a table of a few megabytes can outgrow its budget."""
    monkeypatch.setattr("ifscale.pipeline.budget._LIBRARIES", 0)
    monkeypatch.setattr("ifscale.pipeline.budget._CHUNKS_OF_A_THREAD", 0)


@pytest.mark.parametrize("ties", ["share", pytest.param("first", marks=pytest.mark.slow)])
def test_spilling_changes_no_result(lending, small_overheads, monkeypatch, tmp_path, ties):
    options = {**ROLES, "ties": ties, "similarity": {"a": {}, "b": {"categorical": ["x0"]}}}
    expected, mapped, real_map = ifscale.audit(lending, **options), [], storage.Storage._map
    monkeypatch.setattr(storage.Storage, "_map", lambda s, n: mapped.append(n) or real_map(s, n))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    found = ifscale.audit(lending, **options, memory_limit="1MB", out=tmp_path / "out")
    assert sum(mapped) > 10_000_000
    assert_frame_equal(found.rows, expected.rows, check_exact=True)
    assert found.summary["groups"] == expected.summary["groups"]
    assert list(tmp_path.iterdir()) == [tmp_path / "out"]


def test_freed_arrays_return_their_budget():
    budget = storage.Storage(limit=1_500_000)
    first = budget.zeros(1_000_000, "uint8")[5:]
    assert not budget.fits(1_000_000)
    del first
    assert budget.fits(1_000_000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"memory_limit": "100MB"}, r"40,000 rows needs about \d+ MB.*limit is 100 MB"),
        ({"memory_limit": "600MB", "mode": "approx"}, r"Approx mode needs.*mode=.sample"),
    ],
)
def test_what_cannot_fit_in_memory_is_refused(lending, options, message):
    with pytest.raises(ifscale.IfscaleError, match=message):
        ifscale.audit(lending, **ROLES, **options)


def test_what_cannot_fit_on_disk_is_refused(lending, small_overheads, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2_000_000))
    with pytest.raises(
        ifscale.IfscaleError, match=r"needs up to \d+ MB on disk.*has 2 MB.*work_dir="
    ):
        ifscale.audit(lending, **ROLES, memory_limit="1MB", rows="none")


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/jobs/one",
            {"jobs/cpu.max": "50000 100000", "jobs/one/cpu.max": "max 100000"}
            | {"jobs/one/memory.max": "70000000", "memory.max": "max"},
        ),
        (
            "4:cpu,cpuacct:/docker/x\n3:memory:/docker/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "100000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}
            | {"memory/memory.limit_in_bytes": "70000000"},
        ),
    ],
)
def test_a_containers_limits_are_the_defaults(loans, monkeypatch, tmp_path, membership, files):
    for name, content in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    assert ifscale.audit(loans, decision="approved", memory_limit="2GB").summary["threads"] == 1
    with pytest.raises(ifscale.IfscaleError, match="limit is 56 MB"):
        ifscale.audit(loans, decision="approved")


def test_compare_leaves_out_what_cannot_fit(lending):
    summary = ifscale.compare(lending, **ROLES, memory_limit="600MB", sample_size=500).summary
    assert [mode["mode"] for mode in summary["modes"]] == ["exact", "sample"]
    assert "--memory-limit" in summary["warnings"][-1]


@pytest.mark.slow
def test_a_model_of_many_columns_is_refused_before_it_is_fitted():
    wide = pl.DataFrame(np.random.default_rng(0).normal(size=(5000, 1000)))
    wide = wide.with_columns(decision=pl.col("column_0") > 0)
    for where in (None, "column_1 < 9"):  # under which the rows are not known beforehand
        with pytest.raises(ifscale.IfscaleError, match=r"Modelling the decisions needs about 1\."):
            ifscale.audit(
                wide, decision="decision", leads=True, where=where, threads=1, memory_limit="700MB"
            )


def test_only_as_many_folds_are_fitted_at_once_as_there_is_memory_for():
    def at_once(limit):
        return reserve_models(storage.Storage(limit), 100_000, 5, np.zeros(25, bool))

    assert [at_once(limit) for limit in (0.6e9, 1e9, 1e10)] == [1, 2, 5]


def test_long_texts_are_read_a_little_at_a_time_and_counted(
    lending, small_overheads, monkeypatch, tmp_path
):
    monkeypatch.setattr(tuning, "CHUNK_TEXT", 1 << 20)
    monkeypatch.setattr(tuning, "LARGE_FILE_TEXT", 1 << 21)
    noted = lending.with_columns(note=pl.col("id").str.pad_start(500, "x"))
    noted.write_parquet(file := tmp_path / "noted.parquet")
    batches = open_part(file, "parquet").read(["note"])
    assert max(map(len, batches)) * 500 <= 1 << 20
    options = {**ROLES, "carry": "note", "threads": 1, "out": tmp_path / "out"}
    with pytest.raises(ifscale.IfscaleError, match=r"texts of 'note' needs about 1\d MB"):
        ifscale.audit(file, **options, memory_limit="10MB")
    found = ifscale.audit(file, **options, memory_limit="60MB")
    assert found.rows.collect()["carry_note"].equals(noted["note"])

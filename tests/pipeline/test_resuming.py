import logging
import subprocess
import sys

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ifscale
from bench import workloads
from ifscale.pipeline import search
from ifscale.runtime.work_folder import WorkFolder

ROLES = {"decision": "approved", "id": "application_id"}


@pytest.fixture
def work_done(monkeypatch):
    """Counts the indexes built and the points searched, apart from the forecast's."""
    done, build, on_threads = (
        {"built": 0, "searched": 0},
        search.build_index,
        search._on_threads,
    )

    def counted_build(*arguments):
        done["built"] += 1
        return build(*arguments)

    def counted_search(*arguments):
        for span in on_threads(*arguments):
            done["searched"] += len(span)
            yield span

    monkeypatch.setattr(search, "build_index", counted_build)
    monkeypatch.setattr(search, "_on_threads", counted_search)
    return done


def flip(file, at):
    content = bytearray(file.read_bytes())
    content[int(at * len(content))] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize(
    ("file", "damage", "built", "searched"),
    [
        ("index", lambda file: None, 0, 0),
        ("index", lambda file: flip(file, 0.5), 1, 600),
        ("index", lambda file: file.write_bytes(b""), 1, 600),
        ("answers-*", lambda file: flip(file, 0.5), 0, 600 - 256),
        ("answers-*", lambda file: file.write_bytes(file.read_bytes()[:-1]), 0, 600 - 512),
    ],
)
def test_only_damaged_work_is_redone(loans, tmp_path, work_done, file, damage, built, searched):
    first = ifscale.audit(loans, **ROLES, work_dir=tmp_path)
    damage(next(tmp_path.rglob(file)))
    work_done.update(built=0, searched=0)
    second = ifscale.audit(loans, **ROLES, work_dir=tmp_path)
    assert work_done == {"built": built, "searched": searched}
    assert second.summary["resumed"] == (not built)
    assert_frame_equal(second.rows, first.rows, check_exact=True)


@pytest.mark.parametrize(
    ("change", "options", "version", "built"),
    [
        (pl.col("age").reverse(), {}, None, 1),
        (pl.col("approved").reverse(), {}, None, 0),
        (pl.col("age"), {"weights": {"age": 2}}, None, 1),
        (pl.col("age"), {"k": 6}, None, 0),
        (pl.col("age"), {"ties": "first"}, None, 0),
        (pl.col("age"), {"max_distance": 1}, None, 0),
        (pl.col("age"), {}, "99", 1),
    ],
)
def test_stale_work_is_not_used(
    loans, tmp_path, work_done, monkeypatch, change, options, version, built
):
    ifscale.audit(loans, **ROLES, work_dir=tmp_path)
    table = loans.with_columns(change)
    expected = ifscale.audit(table, **ROLES, **options)
    monkeypatch.setattr(ifscale, "__version__", version or ifscale.__version__)
    work_done.update(built=0, searched=0)
    assert_frame_equal(
        ifscale.audit(table, **ROLES, **options, work_dir=tmp_path).rows, expected.rows
    )
    assert work_done == {"built": built, "searched": 600}
    assert len(list(tmp_path.rglob("answers-*"))) == 1


def test_the_folder_is_private_and_used_by_one_run(loans, tmp_path):
    with WorkFolder(str(tmp_path)).held() as work:
        assert work.path.stat().st_mode & 0o777 == 0o700
        with pytest.raises(ifscale.IfscaleError, match="Another run"):
            ifscale.audit(loans, **ROLES, work_dir=tmp_path)
    ifscale.audit(loans, **ROLES, work_dir=tmp_path)
    assert {file.stat().st_mode & 0o777 for file in work.path.glob("*/*")} == {0o600}
    work.path.chmod(0o777)
    with pytest.raises(ifscale.IfscaleError, match="personal data"):
        ifscale.audit(loans, **ROLES, work_dir=tmp_path)


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_result(tmp_path, caplog):
    table, work = tmp_path / "wide.parquet", tmp_path / "work"
    workloads.write("wide", 30_000, str(table))
    command = [sys.executable, "-m", "ifscale", "audit", table, "--decision=decision", "--quiet"]
    with subprocess.Popen([*command, "--threads=1", f"--work-dir={work}"]) as run:
        while run.poll() is None and not any(
            f.stat().st_size > 9999 for f in work.rglob("answers-*")
        ):
            continue
        run.kill()
    assert run.returncode == -9
    with caplog.at_level(logging.INFO):
        resumed = ifscale.audit(table, decision="decision", work_dir=work)
    assert "Resuming after" in caplog.text
    assert_frame_equal(
        resumed.rows, ifscale.audit(table, decision="decision").rows, check_exact=True
    )


def test_explain_reuses_a_kept_index(loans, loans_file, tmp_path, monkeypatch):
    options = {**ROLES, "similarity": ["gower", "hamming"]}
    expected = ifscale.audit(loans, **options).explain(worst=3).cases
    ifscale.audit(loans_file, **options, work_dir=tmp_path / "work", out=tmp_path / "out")
    with monkeypatch.context() as patch:
        patch.delattr("ifscale.similarity.space.Encoder.pack")
        assert ifscale.load(tmp_path / "out").explain(worst=3).cases == expected
    flip(next(tmp_path.rglob("index")), 0.5)
    assert ifscale.load(tmp_path / "out").explain(worst=3).cases == expected


def test_the_work_folder_stays_out_of_the_result(loans, tmp_path):
    with pytest.raises(ifscale.SpecError, match="inside out="):
        ifscale.audit(loans, **ROLES, out=tmp_path / "out", work_dir=tmp_path / "out/work")
    assert not list(tmp_path.iterdir())


def test_a_folder_that_kubernetes_opened_to_the_pods_group_resumes(loans, tmp_path):
    first = ifscale.audit(loans, **ROLES, work_dir=tmp_path)
    for path in tmp_path.rglob("*"):
        path.chmod(0o2770 if path.is_dir() else 0o660)
    again = ifscale.audit(loans, **ROLES, work_dir=tmp_path)
    assert again.summary["resumed"]
    assert again.summary["metrics"] == first.summary["metrics"]
    for mode in (0o2775, 0o770):
        (tmp_path / "ifscale-work").chmod(mode)
        with pytest.raises(ifscale.IfscaleError, match="personal data"):
            ifscale.audit(loans, **ROLES, work_dir=tmp_path)

"""What holds personal data is no more open than its input."""

import os
import stat

import pytest

import ifscale
from ifscale.api.report import write_report, write_review
from ifscale.results.access import Access
from ifscale.runtime.progress import Progress
from ifscale.sources.demo import loan_applications

ROLES = {"decision": "approved", "id": "application_id"}


@pytest.fixture(autouse=True)
def usual_umask():
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def modes(folder):
    paths = [path for path in folder.rglob("*") if path.suffix != ".ifscale"]
    return {mode(path) for path in paths}


def loans(file, rights):
    file.parent.mkdir(exist_ok=True)
    loan_applications(300).write_parquet(file)
    file.chmod(rights)
    return file


@pytest.mark.parametrize(("given", "of_folders"), [(0o600, 0o700), (0o640, 0o750), (0o644, 0o755)])
def test_every_output_follows_the_input(tmp_path, given, of_folders):
    file, made = loans(tmp_path / "loans.parquet", given), tmp_path / "made"
    made.mkdir()
    out, sink = str(made / "audit"), f"sqlite:///{made}/sink.db"
    ifscale.audit(file, **ROLES, leads=True, report=True, keep_input=True, out=out, sink=sink)
    ifscale.audit(file, **ROLES).save(made / "held")
    file.unlink()
    ifscale.load(out).save(made / "copy")
    write_report(out, str(made / "page.html"), no_cases=False)
    write_report(out, None, no_cases=False)
    for name in ("list.xlsx", "list.csv"):
        write_review(out, str(made / name), Progress(), top=1)
    assert modes(made) == {given, of_folders}
    write_report(out, str(tmp_path / "public.html"), no_cases=True)
    assert mode(tmp_path / "public.html") == 0o644


def test_earlier_outputs_are_closed_for_a_private_population(tmp_path):
    file, made = loans(tmp_path / "loans.parquet", 0o644), tmp_path / "made"
    made.mkdir()
    places = {"out": made / "audit", "sink": f"sqlite:///{made}/sink.db"}
    ifscale.audit(file, **ROLES, **places)
    loans(tmp_path / "past/part.parquet", 0o600)
    ifscale.audit(file, **ROLES, **places, against=f"{tmp_path}/past/*.parquet")
    assert modes(made) == {0o600, 0o700}


def test_duckdbs_log_is_private_too(tmp_path):
    duckdb = pytest.importorskip("duckdb")
    file, sink = loans(tmp_path / "loans.parquet", 0o600), tmp_path / "sink.db"
    with duckdb.connect(sink):  # so the log outlasts the audit
        ifscale.audit(file, **ROLES, sink=f"duckdb:///{sink}")
        assert (tmp_path / "sink.db.wal").stat().st_size
        assert modes(tmp_path) == {0o600}
    with duckdb.connect(sink) as connection:
        assert connection.sql("SELECT count(*) FROM ifscale_runs").fetchall() == [(1,)]


def test_a_closed_folder_above_the_input_counts_outside_it(tmp_path):
    file = loans(tmp_path / "vault/loans.parquet", 0o644)
    file.parent.chmod(0o700)
    for output, due in [(tmp_path / "outside", 0o600), (file.parent / "inside", 0o644)]:
        output.touch()
        Access.of([file]).restrict(output)
        assert mode(output) == due


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a file to any group")
def test_the_group_is_the_inputs(tmp_path):
    first, second, output = (tmp_path / name for name in "abc")
    for group, file in enumerate((first, second), 4001):
        file.touch(0o640)
        os.chown(file, -1, group)
    output.touch()
    Access.of([first]).restrict(output)
    assert (mode(output), output.stat().st_gid) == (0o640, 4001)
    Access.of([first, second]).restrict(output)
    assert mode(output) == 0o600

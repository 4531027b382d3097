import json
from pathlib import Path

import pytest

import ifscale
from ifscale import OutputError
from ifscale.results import folder

ROLES = {"decision": "approved", "id": "application_id"}


def names(path):
    return sorted(one.relative_to(path).as_posix() for one in path.rglob("*") if one.is_file())


@pytest.mark.parametrize("keepsake", [None, "notes.txt", "rows/mine.csv"])
def test_a_rerun_replaces_only_its_own_files(loans, tmp_path, shrink_chunks, keepsake):
    out = tmp_path / "a/b"
    shrink_chunks(chunk_rows=100)
    ifscale.audit(loans, **ROLES, out=out)
    if keepsake:
        (out / keepsake).write_text("mine")
    summary = ifscale.audit(loans.head(150), **ROLES, out=out).summary
    assert names(out) == sorted(filter(None, [*summary["files"], keepsake]))
    assert ifscale.load(out).rows.collect().height == 150
    assert list(out.parent.iterdir()) == [out]


def test_a_failed_run_leaves_things_as_they_were(loans, tmp_path):
    with pytest.raises(ifscale.DataError):
        ifscale.audit(loans, decision="approved", id="age", out=tmp_path / "out")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("thesis.txt", "mine"),
        ("summary.json", '{"files": ["summary.json"]}'),
        ("summary.json", '{"format": 1, "versions": {"ifscale": "1"}, "files": ["../x"]}'),
    ],
)
def test_somebody_elses_folder_is_refused(loans, tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(OutputError, match="neither empty nor an earlier audit"):
        ifscale.audit(loans, **ROLES, out=tmp_path)
    assert (tmp_path / name).read_text() == content


def test_a_users_file_is_not_overwritten_by_one_of_ours(loans, tmp_path):
    ifscale.audit(loans, **ROLES, out=tmp_path, rows="none")
    (tmp_path / "rows").mkdir()
    (tmp_path / "rows/part-00000.parquet").write_text("mine")
    with pytest.raises(OutputError, match="did not write"):
        ifscale.audit(loans, **ROLES, out=tmp_path)
    assert (tmp_path / "rows/part-00000.parquet").read_text() == "mine"


def test_input_and_output_stay_apart(loans_file, tmp_path):
    for data, out, message in [
        (loans_file, tmp_path, "holds the input"),
        (tmp_path, tmp_path / "out", "inside the input"),
        (loans_file, loans_file, "holds the input"),
    ]:
        with pytest.raises(OutputError, match=message):
            ifscale.audit(data, **ROLES, out=out)
    assert names(tmp_path) == ["loans.parquet"]


def test_a_second_run_is_turned_away(loans, tmp_path):
    with folder.staged(tmp_path / "out") as first:
        first.write("mine", lambda path: path.write_text("x"))
        with pytest.raises(OutputError, match="Another run"):
            ifscale.audit(loans, **ROLES, out=tmp_path / "out")
        first.commit({"files": ["summary.json", "mine"]})
    assert names(tmp_path) == ["out/mine", "out/summary.json"]


def test_the_working_directory_stays_in_place(loans, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for k in (1, 2):
        ifscale.audit(loans, **ROLES, out=".", k=k)
        assert json.loads(Path("summary.json").read_text())["spec"]["k"] == [k]


@pytest.mark.parametrize("moves", range(3))
def test_a_replacement_cut_short_is_finished_on_loading(loans, tmp_path, shrink_chunks, moves):
    out, replace, allowed = tmp_path / "out", Path.replace, iter(range(moves))
    shrink_chunks(chunk_rows=100)
    ifscale.audit(loans, **ROLES, out=out)
    (out / "notes.txt").write_text("mine")

    def fail_midway(path, target):
        if next(allowed, None) is None:
            raise OSError("the disk went away")
        return replace(path, target)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "replace", fail_midway)
        with pytest.raises(OutputError):
            ifscale.audit(loans.head(150), **ROLES, out=out)
    assert not (out / "summary.json").exists()
    assert ifscale.load(out).rows.collect().height == 150
    assert len(names(tmp_path)) == 4

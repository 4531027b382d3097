import os

import pytest
from click.testing import CliRunner

import ifscale
from ifscale.cli.main import main
from ifscale.results.targets import JUNIT, PAGE, Target

WRITERS = {
    "report": ["report", "out", "--out"],
    "history": ["history", "out", "--report"],
    "junit": ["audit", "loans.parquet", "--decision", "approved", "--junit"],
}


def run(*arguments):
    assert CliRunner().invoke(main, arguments, catch_exceptions=False).exit_code == 0


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def folder(loans_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ifscale.audit(loans_file, decision="approved", out="out")


def test_an_edited_page_is_kept(tmp_path):
    for _ in range(2):
        run("report", "out", "--out", "a.html")
    page = tmp_path / "a.html"
    page.write_bytes(page.read_bytes().replace(b"</h1>", b"</h1><p>My comment</p>"))
    with pytest.raises(ifscale.IfscaleError, match="nobody has edited"):
        run("report", "out", "--out", "a.html")


@pytest.mark.parametrize("command", WRITERS)
def test_nothing_else_is_replaced(command, tmp_path):
    ifscale.load("out").save("other")
    run("report", "other")
    (tmp_path / "mine.html").write_text("<!doctype html><p>Mine")
    (tmp_path / "pom.xml").write_text("<?xml version='1.0'?><project/>")
    (tmp_path / "link.html").symlink_to("loans.parquet")
    before = snapshot(tmp_path)
    names = ["out/summary.json", "loans.parquet", "other/report.html", "out", "nothing://a/b.html"]
    for name in [*names, "mine.html", "pom.xml", "link.html", "loans.parquet/a.html"]:
        with pytest.raises(ifscale.IfscaleError, match=WRITERS[command][-1]):
            run(*WRITERS[command], name)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("command", ["report", "history"])
def test_a_page_needs_its_suffix_before_any_work(command):
    with pytest.raises(ifscale.SpecError, match=r"x\.pdf .* End the name with \.html"):
        run(command, "absent", WRITERS[command][-1], "x.pdf")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("report", "a.html"),
        ("report", "out/report.html"),
        ("history", "out/a.HTM"),
        ("junit", "new/folder/a.xml"),
        ("junit", "gates"),
    ],
)
def test_an_earlier_file_of_the_kind_is_replaced(command, name, tmp_path):
    run(*WRITERS[command], name)
    file = tmp_path / name
    earlier = file.stat().st_ino
    run(*WRITERS[command], name)
    assert file.stat().st_ino != earlier
    assert file.read_bytes().rstrip().endswith(b">")
    assert not list(tmp_path.rglob(".ifscale-*"))


def test_a_failed_write_keeps_the_earlier_file(tmp_path, monkeypatch):
    run("report", "out", "--out", "a.html")
    before = snapshot(tmp_path)

    def fill_up(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("pathlib.Path.write_bytes", fill_up)
    with pytest.raises(ifscale.OutputError, match=r"a\.html: No space"):
        Target(PAGE, "--out", "a.html").write(b"new")
    assert snapshot(tmp_path) == before


def test_a_pipe_is_written_to_and_a_link_is_followed(tmp_path):
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb") as pipe:
        with os.fdopen(writer, "wb"):
            Target(JUNIT, "--junit", f"/dev/fd/{writer}").write(b"<a/>")
        assert pipe.read() == b"<a/>"
    (tmp_path / "link.xml").symlink_to("real.xml")
    Target(JUNIT, "--junit", "link.xml").write(b"<a/>")
    assert (tmp_path / "real.xml").read_bytes() == b"<a/>"


def test_junit_cannot_pose_as_data_in_an_input_folder():
    with pytest.raises(ifscale.SpecError, match="within an input"):
        ifscale.audit(".", decision="approved", junit="gates.csv")

import csv
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal
from python_calamine import load_workbook

import ifscale
from tests.insights.test_finding_review import ROLES, lender
from tests.needs import require

pytestmark = pytest.mark.usefixtures("smooth_adjustments")

SETTINGS = ROLES | {"reference": "sex=m"}
FIXTURE = Path(__file__).parents[1] / "fixtures" / "verdicts-1"


def table(seed=0):
    return lender(seed, 900, women=2).with_columns(pl.col("key").cast(pl.String).str.zfill(5))


@pytest.fixture(scope="module")
def original(tmp_path_factory, smooth_adjustments):
    folder = tmp_path_factory.mktemp("verdicts")
    table().write_parquet(folder / "loans.parquet")
    leads = {"leads": True, "lead_below": 0.3}
    ifscale.audit(folder / "loans.parquet", **SETTINGS, **leads, out=folder / "audit")
    return folder, ifscale.load(folder / "audit").review(finding=1, top=6)


@pytest.fixture
def result(original, tmp_path):
    return ifscale.load(shutil.copytree(original[0] / "audit", tmp_path / "audit"))


@pytest.fixture
def blank(original):
    return original[1].clone()


def filled(cases, **by_case):
    """Such as c1=("Justified", "a note")."""
    cases = cases.clone()
    for name, (verdict, note) in by_case.items():
        row = cases["case"].index_of(int(name[1:]))
        cases[row, "verdict"], cases[row, "note"] = verdict, note
    return cases


def recorded(result):
    return result.verdicts["id", "verdict", "note"].rows()


def ids(cases):
    return cases.filter(role="person")["id"].to_list()


def save_csv(cases, file, encoding="utf-8", **dialect):
    with file.open("w", encoding=encoding, newline="") as opened:
        csv.writer(opened, **dialect).writerows([cases.columns, *cases.rows()])


def save_sheet(cases, file):
    with xlsxwriter.Workbook(file) as book:
        book.add_worksheet("Mine").write_row(0, 0, ["id", "to ask"])
        sheet = book.add_worksheet("Renamed")
        for at, row in enumerate([["Checked by Ana"], [], cases.columns, *cases.rows()]):
            sheet.write_row(at, 1, row)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.csv", save_csv),
        ("a.CSV", lambda cases, file: save_csv(cases, file, "cp1252", delimiter=";")),
        ("a.txt", lambda cases, file: save_csv(cases, file, "utf-16", delimiter="\t")),
        ("a.xlsx", save_sheet),
        ("a.parquet", lambda cases, file: cases.write_parquet(file)),
    ],
)
def test_a_list_comes_back_as_reviewers_save_it(cli, result, blank, tmp_path, name, save):
    note = 'Café; "both"\nlines'
    cases = filled(blank, c1=(" NOT  justified ", note), c3=("data_error", None), c4=(None, "'-1"))
    cases = cases.filter(pl.col("case") != 2).sort("score").with_columns(pl.col("id").cast(int))
    cases = cases.select(pl.lit("me").alias("Reviewer"), *cases.columns[::-1])
    save(cases.rename(lambda name: name.replace("_", " ").title()), tmp_path / name)
    assert (
        "Finding 1: Reviewers have judged 2 cases" in cli("review", "audit", "--read", name).stdout
    )
    people = ids(blank)
    due = {
        (people[0], "Not justified", note),
        (people[2], "Data error", None),
        (people[3], None, "-1"),
    }
    assert set(recorded(result)) == due
    assert "nothing was recorded" in cli("review", "audit", "--read", name).stdout


def on_a_comparator(cases):
    cases[5, "verdict"] = "Justified"
    return cases


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda cases: filled(cases, c2=("fine", None)), "Row 6 of a.csv has the verdict 'fine'"),
        (on_a_comparator, "Row 7 of a.csv has a verdict or a note, but is no person"),
        (lambda cases: cases.with_columns(pl.col("id").reverse()), "Row 2 of a.csv has the id"),
        (lambda cases: cases.drop("case_key"), "case_key is missing"),
        (lambda cases: cases.drop("case_key", "role"), "case_key is missing"),
        (lambda cases: cases.drop("case_key", "id"), "has no column case_key"),
        (lambda cases: cases.with_columns(Verdict=pl.lit("Unclear")), "two columns named verdict"),
        (
            lambda cases: filled(on_a_comparator(cases), c6=("Justified", None)).drop("case"),
            "Row 7",
        ),
        (
            lambda cases: pl.concat([cases, filled(cases, c1=("Unclear", None))]),
            "Row 26 of a.csv and row 2 of a.csv say different things",
        ),
    ],
)
def test_a_doubtful_row_is_named_and_nothing_is_recorded(
    cli, result, blank, tmp_path, spoil, message
):
    save_csv(spoil(filled(blank, c1=("Justified", None))), tmp_path / "a.csv")
    assert message in cli("review", "audit", "--read", "a.csv", code=1).stderr
    assert recorded(result) == []


def test_a_verdict_may_be_filled_down_its_case(result, blank):
    result.record(blank.filter(case=1).with_columns(verdict=pl.lit("Unclear")))
    assert recorded(result) == [(ids(blank)[0], "Unclear", None)]


@pytest.mark.parametrize("other", [{"k": 7}, {"data": table().with_columns(~pl.col("approved"))}])
def test_a_list_of_another_audit_is_refused(original, blank, tmp_path, other):
    settings = {"data": original[0] / "loans.parquet"} | SETTINGS | other
    result = ifscale.audit(**settings, out=tmp_path / "other")
    with pytest.raises(ifscale.DataError, match=r"Row 2 .* is from another audit"):
        result.record(filled(blank, c2=("Justified", None)))


def test_a_change_keeps_the_earlier_verdict_and_a_stale_list_undoes_nothing(result, blank):
    result.record(filled(blank, c1=("Unclear", "ask")))
    stale = result.review(finding=1, top=6)
    assert stale["verdict", "note"].row(0) == ("Unclear", "ask")
    result.record(filled(stale, c1=("Justified", "asked")))
    result.record(filled(stale, c2=("Unclear", None)))
    result.record(filled(blank, c1=(None, "filed")))
    first, second, third, *_ = ids(blank)
    assert recorded(result) == [
        (first, "Unclear", "ask"),
        (first, "Justified", "asked"),
        (second, "Unclear", None),
        (first, "Justified", "filed"),
    ]
    assert result.review(finding=1, top=1, where="verdict IS NULL")["id"][0] == third
    assert result.review(where=f"id = '{first}'")["verdict"][0] == "Justified"  # also a lead


def test_reading_a_list_again_undoes_no_later_verdict(cli, result, blank, tmp_path):
    result.record(own := filled(blank, c1=("Unclear", None)))
    result.record(filled(result.review(finding=1, top=1), c1=("Justified", None)))
    save_csv(filled(own, c2=("Unclear", None)), tmp_path / "a.csv")
    assert f"verdict on {ids(blank)[0]} was" in cli("review", "audit", "--read", "a.csv").stderr
    assert result.verdicts["verdict"].to_list() == ["Unclear", "Justified", "Unclear"]
    assert len(result.record(filled(result.review(finding=1, top=1), c1=("Unclear", None)))) == 1


def test_the_tables_own_note_never_passes_for_a_reviewers(tmp_path):
    rows = table().with_columns(Note=pl.lit("theirs"), Verdict=pl.lit("Justified"))
    result = ifscale.audit(rows, **SETTINGS, carry=["Note", "Verdict"], out=tmp_path / "audit")
    cases = filled(result.review(finding=1, top=2), c1=("Unclear", None))
    result.record(cases.drop("note").rename(str.upper))
    assert recorded(result) == [(ids(cases)[0], "Unclear", None)]


def test_verdicts_outlive_an_audit_and_reach_its_report(
    original, result, blank, tmp_path, monkeypatch
):
    monkeypatch.setattr("vl_convert.vegalite_to_svg", lambda *_, **__: "<svg></svg>")
    result.record(filled(blank, c1=("Justified", None), c2=("Not justified", "secret")))
    tally = "Reviewers have judged 2 cases: 1 justified and 1 not justified."
    assert tally in result.report(no_cases=True)
    again = ifscale.audit(
        original[0] / "loans.parquet", **SETTINGS, report=True, out=tmp_path / "audit"
    )
    page = (tmp_path / "audit" / "report.html").read_text(encoding="utf-8")
    assert (page.count(tally), "secret" in page, "earlier audit" in page) == (2, False, False)
    assert len(again.record(filled(blank, c3=("Unclear", None)))) == 1
    again.save(tmp_path / "copy")
    assert_frame_equal(ifscale.load(tmp_path / "copy").verdicts, again.verdicts)
    later = ifscale.audit(table()[:800], **SETTINGS, out=tmp_path / "audit")
    assert "3 came from an earlier audit" in later.report()


@pytest.mark.parametrize("as_file", [True, False])
def test_without_an_id_a_verdict_never_passes_to_another_row(tmp_path, as_file):
    def audit(rows):
        rows.write_parquet(tmp_path / "t.parquet")
        settings = SETTINGS | {"id": None, "out": tmp_path / "audit"}
        return ifscale.audit(tmp_path / "t.parquet" if as_file else rows, **settings)

    first = audit(table())
    cases = first.review(finding=1, top="all").with_columns(verdict=pl.lit("Unclear"))
    first.record(cases)
    if as_file:
        assert audit(table()).review(finding=1)["verdict"][0] == "Unclear"
    other = audit(table().reverse())
    assert other.review(finding=1, top="all")["verdict"].is_null().all()
    with pytest.raises(ifscale.DataError, match="another audit"):
        other.record(cases)


def test_two_writers_lose_nothing(result, blank, tmp_path):
    def record(case):
        ifscale.load(tmp_path / "audit").record(filled(blank, **{f"c{case}": ("Unclear", None)}))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(record, range(1, 7)))
    assert sorted(result.verdicts["id"]) == sorted(ids(blank))


def test_a_kill_while_writing_leaves_the_earlier_verdicts(result, blank, tmp_path):
    result.record(filled(blank, c1=("Justified", None)))
    filled(blank, c2=("Unclear", None)).write_parquet(tmp_path / "a.parquet")
    program = "import os, ifscale; os.fsync = lambda _: os._exit(9); "
    program += "ifscale.load('audit').record('a.parquet')"
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == 9
    assert len(recorded(result)) == 1
    result.record(tmp_path / "a.parquet")
    assert len(recorded(result)) == 2


def test_verdicts_recorded_as_an_audit_swaps_its_folder_are_kept(
    result, blank, tmp_path, monkeypatch
):
    from ifscale.results import folder

    def exchange(*folders, exchange=folder._exchange):
        result.record(filled(blank, c1=("Justified", None)))
        return exchange(*folders)

    monkeypatch.setattr(folder, "_exchange", exchange)
    assert len(ifscale.audit(table(), **ROLES, out=tmp_path / "audit").verdicts) == 1


def test_verdicts_are_no_more_open_than_the_result(result, blank, tmp_path):
    (tmp_path / "audit" / "summary.json").chmod(0o600)
    ifscale.load(tmp_path / "audit").record(filled(blank, c1=("Justified", None)))
    assert (tmp_path / "audit" / "verdicts.parquet").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("kind", ["damaged", "later"])
def test_a_store_that_cannot_be_read_is_never_replaced(result, blank, tmp_path, kind):
    file = tmp_path / "audit" / "verdicts.parquet"
    result.record(filled(blank, c1=("Justified", None))).with_columns(format=2).write_parquet(file)
    file.write_bytes(before := file.read_bytes()[: -9 if kind == "damaged" else None])
    with pytest.raises(ifscale.OutputError, match=kind):
        result.record(filled(blank, c2=("Justified", None)))
    assert file.read_bytes() == before


def test_the_frozen_verdicts_open_whole_and_their_list_can_be_read(tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "fixture")
    result = ifscale.load(folder / "audit")
    assert result.verdicts["verdict", "note"].rows() == [
        ("Unclear", "Ask for the payslip."),
        ("Not justified", None),
        ("Justified", "It was forged."),
    ]
    shown = result.review(finding=1, top="all").drop_nulls("verdict")["verdict"]
    assert sorted(shown) == ["Justified", "Not justified"]
    assert result.record(folder / "list.csv")["verdict"].to_list() == ["Data error"]


FILL_IN = """
import subprocess, sys, time, uno
from com.sun.star.beans import PropertyValue
from com.sun.star.table import TableSortField
folder, pipe = sys.argv[1:]
office = subprocess.Popen(["soffice", "--headless", "--norestore",
    f"-env:UserInstallation={folder}/profile", f"--accept=pipe,name={pipe};urp;"])
local = uno.getComponentContext()
resolver = local.ServiceManager.createInstance("com.sun.star.bridge.UnoUrlResolver")
for _ in range(600):
    try:
        remote = resolver.resolve(f"uno:pipe,name={pipe};urp;StarOffice.ComponentContext")
        break
    except Exception:
        time.sleep(0.1)
desktop = remote.ServiceManager.createInstance("com.sun.star.frame.Desktop")
def options(**given):
    return tuple(PropertyValue(Name=name, Value=value) for name, value in given.items())
try:
    book = desktop.loadComponentFromURL(f"{folder}/list.xlsx", "_blank", 0, options(Hidden=True))
    for name in ("Finding 1", "Cases"):
        sheet = book.Sheets.getByName(name)
        used = sheet.createCursor()
        used.gotoEndOfUsedArea(True)
        header, *rows = used.DataArray
        for at, row in enumerate(rows, 1):
            if row[1] in ("person", "lead"):
                sheet.getCellByPosition(header.index("verdict"), at).String = "not justified"
                sheet.getCellByPosition(header.index("note"), at).String = f"é\\n{row[2]}"
        order = uno.Any("[]com.sun.star.table.TableSortField", (TableSortField(Field=2),))
        used.sort(options(SortFields=order, ContainsHeader=True))
        sheet.Columns.insertByIndex(0, 1)
        sheet.Rows.getByIndex(1).IsVisible = False
    book.storeToURL(f"{folder}/filled.xlsx", options(FilterName="Calc MS Excel 2007 XML"))
finally:
    desktop.terminate()
    office.wait()
"""


def test_a_workbook_filled_in_and_saved_by_libreoffice_is_read_whole(cli, result, tmp_path):
    python = "/usr/bin/python3"  # the one that has LibreOffice's bindings
    has_bindings = (
        shutil.which(python) and not subprocess.run([python, "-c", "import uno"]).returncode
    )
    require(shutil.which("soffice") and has_bindings, "LibreOffice Calc and python3-uno are absent")
    cli("review", "audit", "--out", "list.xlsx", "--top", 9)
    names = load_workbook(tmp_path / "list.xlsx").sheet_names
    assert names == ["Findings", "Finding 1", "Cases", "Read me"]
    pipe = f"ifscale{abs(hash(tmp_path))}"
    subprocess.run([python, "-c", FILL_IN, tmp_path.as_uri(), pipe], check=True, timeout=180)
    cli("review", "audit", "--read", "filled.xlsx")
    lists = [result.review(top=9, finding=finding).drop_nulls("case_key") for finding in (1, None)]
    due = [(own, "Not justified", f"é\n{own}") for cases in lists for own in cases["id"]]
    assert (sorted(recorded(result)), len(due)) == (sorted(due), 18)

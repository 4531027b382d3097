import csv
import datetime as dt
import io
import re
import zipfile
from decimal import Decimal
from xml.etree import ElementTree

import fastexcel
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ifscale
from ifscale.api.report import write_review
from ifscale.runtime.progress import Progress

ROWS = 500
SETTINGS = {"decision": "approved", "id": "key", "features": ["score", "debt"], "leads": True}
FORMULAS = ["=1+1", "+1", "-1", "@A1", "\t1", "\r1", " =1", "{=1+1}"]
TEXTS = [*FORMULAS, "007", "https://example.org", "<r><t>a</t></r>", "a\x01b", "_x0041_", 'é,"\n']
# A value, its type, and what the workbook and the CSV hold.
TYPED = {
    "negative": (-5, pl.Int8, -5, "-5"),
    "fifteen": (10**15 - 1, pl.Int64, 10**15 - 1, "9" * 15),
    "long": (10**17 + 1, pl.Int64, str(10**17 + 1), str(10**17 + 1)),
    "huge": (-(10**30), pl.Int128, str(-(10**30)), str(-(10**30))),
    "single": (0.7, pl.Float32, 0.7, "0.7"),
    "endless": (float("inf"), pl.Float64, "inf", "inf"),
    "money": (Decimal("-1.50"), pl.Decimal(9, 2), -1.5, "-1.50"),
    "exact": (Decimal("1234567890123456.78"), pl.Decimal(30, 2), *["1234567890123456.78"] * 2),
    "truth": (True, pl.Boolean, True, "true"),
    "bytes": (b"\x00\xff", pl.Binary, "00ff", "00ff"),
    "wait": (dt.timedelta(days=1, hours=2), pl.Duration, "1d 2h", "1d 2h"),
    "clock": (dt.time(9, 30), pl.Time, "09:30:00", "09:30:00"),
    "day": (dt.date(2024, 2, 29), pl.Date, dt.datetime(2024, 2, 29), "2024-02-29"),
    "open": (2**31 - 1, pl.Date, "infinity", "infinity"),
    "ever": (-(2**63) + 1, pl.Datetime("us", "UTC"), "-infinity", "'-infinity"),
    "old": (dt.date(1850, 1, 2), pl.Date, "1850-01-02", "1850-01-02"),
    "moment": (
        dt.datetime(2024, 1, 2, 3, 4, 5),
        pl.Datetime("ms"),
        dt.datetime(2024, 1, 2, 3, 4, 5),
        "2024-01-02 03:04:05.000",
    ),
    "zoned": (0, pl.Datetime("ms", "Asia/Tokyo"), *["1970-01-01 09:00:00.000+09:00"] * 2),
    "grade": ("=a", pl.Enum(["=a"]), "=a", "'=a"),
    "nothing": (None, pl.Null, None, ""),
}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(1)
    score, debt = rng.integers(12, size=ROWS), rng.integers(6, size=ROWS)
    approved = (score - debt > 3) ^ (rng.random(ROWS) < 0.05)
    return pl.DataFrame({"key": range(ROWS), "score": score, "debt": debt, "approved": approved})


def audited(table, folder, **settings):
    ifscale.audit(table, **SETTINGS | settings, keep_input=True, out=folder)
    return str(folder)


@pytest.fixture(scope="module")
def saved(table, tmp_path_factory):
    return audited(table, tmp_path_factory.mktemp("audit"))


def write(folder, file, **choices):
    return "\n".join(write_review(folder, str(file), Progress(), **choices))


def sheet(file, name="Cases", **options):
    return fastexcel.read_excel(file).load_sheet(name, **options).to_polars()


def part(file, name):
    with zipfile.ZipFile(file) as archive:
        return ElementTree.fromstring(archive.read(f"xl/{name}.xml"))


def csv_records(file):
    return list(csv.DictReader(io.StringIO(file.read_bytes().decode("utf-8-sig"), newline="")))


def test_the_command_writes_the_list_and_says_how_much_it_holds(cli, saved, tmp_path):
    result = ifscale.load(saved)
    done = cli("review", saved, "--out", "list.parquet", "--top", 3)
    leads = result.metrics["leads"][0]
    assert done.stdout == f"Wrote list.parquet: 3 cases of {leads} leads, least expected first.\n"
    assert "Finding comparators" in done.stderr
    assert_frame_equal(pl.read_parquet(tmp_path / "list.parquet"), result.review(top=3))


@pytest.mark.parametrize(("name", "read"), [("a.xlsx", sheet), ("a.CSV", pl.read_csv)])
def test_a_spreadsheet_holds_the_frame(saved, tmp_path, name, read):
    write(saved, tmp_path / name)
    records = ifscale.load(saved).review()
    assert_frame_equal(read(tmp_path / name), records, check_dtypes=False)
    assert not (tmp_path / name).read_bytes().startswith(b"\xef\xbb\xbf")


def test_the_workbook_is_ready_for_a_reviewer(saved, tmp_path):
    file, records = tmp_path / "a.xlsx", ifscale.load(saved).review(top=4)
    write(saved, file, top=4)
    guide = dict(sheet(file, 0, header_row=None).rows())
    assert guide["Cases"].startswith("The sheet 'Cases' has 4 cases of ")
    guide = dict(sheet(file, "Read me", header_row=None).rows())
    assert "below 5%" in guide["lead"]
    cases, styles = part(file, "worksheets/sheet2"), part(file, "styles")
    assert cases.find(".//{*}pane").get("topLeftCell") == "E2"
    assert cases.find("{*}autoFilter").get("ref") == f"A1:L{len(records) + 1}"
    assert cases.find(".//{*}dataValidation").get("sqref") == f"J2:J{len(records) + 1}"

    def has(cell, trait):
        font = styles.find("{*}cellXfs")[int(cell.get("s"))].get("fontId")
        return styles.find("{*}fonts")[int(font)].find(f"{{*}}{trait}") is not None

    for row, record in zip(cases.findall(".//{*}row")[1:], records.to_dicts(), strict=True):
        lead = records.filter(case=record["case"]).row(0, named=True)
        marked = {name for name, cell in zip(record, row, strict=True) if has(cell, "i")}
        assert marked == {name for name in ("score", "debt") if record[name] != lead[name]}
        assert has(row[0], "b") == (record["role"] == "lead")


def test_text_stays_text(table, tmp_path):
    texts = {f"text{place}": text for place, text in enumerate(TEXTS)}
    texts |= {"=name": "x", "<r>n</r>": "y", "essay": "😀" * 20_000}
    wide = table.with_columns(**{name: pl.lit(text) for name, text in texts.items()})
    folder = audited(wide, tmp_path / "out", carry=list(texts))
    write(folder, tmp_path / "a.xlsx", top=1)
    cases = part(tmp_path / "a.xlsx", "worksheets/sheet2")
    assert cases.findall(".//{*}f") == cases.findall(".//{*}hyperlink") == []

    def text(cell):
        coded = cell.findtext("{*}is/{*}t", "")
        return re.sub("_x([0-9A-F]{4})_", lambda found: chr(int(found[1], 16)), coded)

    header, lead, *_ = (map(text, row) for row in cases.findall(".//{*}row"))
    held = dict(zip(header, lead, strict=True))
    assert {name: held[name] for name in texts} == texts | {"essay": "😀" * 16_377 + " [cut short]"}

    write(folder, tmp_path / "a.csv", top=1)
    assert (tmp_path / "a.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    held = csv_records(tmp_path / "a.csv")[0]
    assert held["'=name"] == "x"
    guarded = ["'" * (one in FORMULAS[:-1]) + one for one in TEXTS]
    assert [held[f"text{place}"] for place in range(len(TEXTS))] == guarded
    for name in ("a.csv", "a.xlsx"):
        assert "2 cases" in write(folder, tmp_path / name, top=2)


@pytest.mark.parametrize("naming", ["{}", "^{}.*$"])
def test_every_type_is_written(table, tmp_path, naming):
    typed = {naming.format(name): one for name, one in TYPED.items()}
    columns = [pl.Series(name, [one[0]] * ROWS, one[1]) for name, one in typed.items()]
    key = ["key", naming.format("bytes")]
    folder = audited(table.hstack(columns), tmp_path / "out", carry=list(typed), id=key)
    for name in ("a.xlsx", "a.csv", "a.parquet") * 2:
        write(folder, tmp_path / name, top=1)
    records = ifscale.load(folder).review(top=1)
    assert_frame_equal(pl.read_parquet(tmp_path / "a.parquet"), records)
    key = f'[{records["id"][0]["key"]},"00ff"]'
    for held, place in [
        (sheet(tmp_path / "a.xlsx").row(0, named=True), 2),
        (csv_records(tmp_path / "a.csv")[0], 3),
    ]:
        assert {name: held[name] for name in typed} == {n: one[place] for n, one in typed.items()}
        assert held["id"] == key
    assert re.search(r",-5,.*,-1\.50,", (tmp_path / "a.csv").read_text())


@pytest.mark.parametrize("name", ["a.xlsx", "a.csv", "a.parquet"])
def test_an_empty_list_says_why(table, saved, tmp_path, name):
    assert "since none meets the condition" in write(saved, tmp_path / name, where="score > 99")
    clean = audited(table, tmp_path / "out", lead_below=1e-12)
    assert "since the audit found no leads" in write(clean, tmp_path / name)


@pytest.mark.parametrize(
    ("settings", "kept"),
    [({"rows": "flagged"}, "flagged"), ({"mode": "sample", "sample_size": 100}, "sampled")],
)
def test_an_empty_expected_is_explained(table, saved, tmp_path, caplog, settings, kept):
    caplog.set_level("INFO", "ifscale")
    whole = write(saved, tmp_path / "a.xlsx")
    assert "no 'expected'" not in caplog.text
    assert write(audited(table, tmp_path / "out", **settings), tmp_path / "a.xlsx") == whole
    assert f"kept only leads and {kept} rows" in caplog.text


def test_a_kill_would_leave_no_rows_behind(saved, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    named = []
    monkeypatch.setattr(Progress, "advance", lambda *_: named.extend(scratch.iterdir()))
    write(saved, tmp_path / "a.xlsx", top=2)
    assert len(sheet(tmp_path / "a.xlsx")) > 2
    assert named == []


def edit_workbook(file, name, old, new):
    with zipfile.ZipFile(file) as archive:
        parts = {one: archive.read(one) for one in archive.namelist()}
    parts[name], changes = re.subn(old, new, parts[name])
    assert changes == 1
    with zipfile.ZipFile(file, "w") as archive:
        for one, content in parts.items():
            archive.writestr(one, content)


def with_note(file):
    cell = b'<c r="K3" t="inlineStr"><is><t>seen</t></is></c>'
    edit_workbook(file, "xl/worksheets/sheet2.xml", rb'<c r="K3"[^>]*/>', cell)


def with_sheet(file):
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("xl/worksheets/sheet4.xml", "<worksheet/>")


def with_column(file):
    records = pl.read_csv(file)
    records.insert_column(records.width - 2, records["case"].alias("mine")).write_csv(file)


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("a.xlsx", with_note),
        ("a.xlsx", with_sheet),
        ("a.csv", lambda file: pl.read_csv(file).with_columns(verdict=1).write_csv(file)),
        ("a.csv", with_column),
        ("a.csv", lambda file: pl.read_csv(file).head(3).write_csv(file)),
        ("a.parquet", lambda file: pl.read_parquet(file).reverse().write_parquet(file)),
        ("a.parquet", lambda f: pl.read_parquet(f).with_columns(note=1).write_parquet(f)),
        *(
            (f"a.{s}", lambda file: file.write_bytes(b"\xffmine"))
            for s in ("xlsx", "csv", "parquet")
        ),
    ],
)
def test_work_is_never_lost(saved, tmp_path, monkeypatch, name, edit):
    write(saved, tmp_path / name)
    edit(tmp_path / name)
    before = (tmp_path / name).read_bytes()
    monkeypatch.delattr(ifscale.Result, "_reviewing")
    with pytest.raises(ifscale.IfscaleError, match="nobody has worked on"):
        write(saved, tmp_path / name)
    assert (tmp_path / name).read_bytes() == before


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.txt", ".xlsx, .csv or .parquet"),
        ("absent/a.csv", "not a folder"),
        ("out/rows/part-00000.parquet", "part of a result"),
        ("out/rows/a.parquet", "would be read as"),
        ("data/a.parquet", "would be read as"),
    ],
)
def test_a_bad_name_is_refused_before_any_work(table, tmp_path, monkeypatch, name, message):
    (tmp_path / "data").mkdir()
    table.write_parquet(tmp_path / "data/table.parquet")
    folder = audited(tmp_path / "data", tmp_path / "out")
    monkeypatch.delattr(ifscale.Result, "_reviewing")
    with pytest.raises(ifscale.IfscaleError, match=message):
        write(folder, tmp_path / name)

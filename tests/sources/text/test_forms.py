"""Each way of saving a table gives the clean table, or a message that says what to do."""

import bz2
import datetime as dt
import gzip
import lzma
import re

import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from ifscale.errors import IfscaleError
from ifscale.sources.text import decoding
from ifscale.sources.text.parts import open_text
from ifscale.spec.model import KEYS, Reading

CLEAN = pl.DataFrame({"id": [1, 2, 3], "city": ["Köln", None, "Oslo"], "pay": [1.5, 2000.0, None]})
CSV = "id,city,pay\n1,Köln,1.5\n2,,2000\n3,Oslo,\n"
JAN_2, JAN_31 = dt.date(2024, 1, 2), dt.date(2024, 1, 31)


@pytest.fixture
def read(tmp_path):
    def read(*contents, kind="csv", columns=None, **options):
        files = [tmp_path / f"part{at}" for at in range(len(contents))]
        for file, content in zip(files, contents, strict=True):
            file.write_bytes(content.encode() if isinstance(content, str) else content)
        reading = Reading(**{key: KEYS[key](key, one) for key, one in options.items()})
        parts = open_text(files, kind, reading)
        scan = parts.scan(columns or parts.columns)
        table = pl.concat([pl.DataFrame(schema=scan.schema), *(b for _, b in scan.batches)])
        assert table.height == scan.rows
        return table, " ".join(scan.guesses)

    return read


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        path = tmp_path / "book.xlsx"
        with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy"}) as book:
            book.set_properties({"created": dt.datetime(2025, 1, 1)})
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for at, row in enumerate(rows):
                    sheet.write_row(at, 1, row)
                    if "=1/0" in row:
                        sheet.write_formula(at, row.index("=1/0") + 1, "=1/0", None, "#DIV/0!")
        return path.read_bytes()

    return workbook


def refused(message):
    return pytest.raises(IfscaleError, match=".*".join(map(re.escape, message.split("…"))))


def column(*cells):
    return "n\tx\n" + "".join(f"{at}\t{cell}\n" for at, cell in enumerate(cells))


FORMS = {
    "clean": (CSV, "integer 'id'; text 'city'; number 'pay'"),
    "bom": (CSV.encode("utf-8-sig"), ""),
    "utf-16": (CSV.encode("utf-16"), "UTF-16 (--encoding)"),
    "utf-16 unmarked": (CSV.encode("utf-16-be"), "UTF-16-BE"),
    "windows": (CSV.replace("\n", "\r\n").encode("cp1252"), "Windows-1252"),
    "old mac": (CSV.replace("\n", "\r"), ""),
    "gzip": (gzip.compress(CSV.encode("utf-16"), mtime=0), ""),
    "no last line end": (CSV.rstrip(), ""),
    "tabs": (CSV.replace(",", "\t"), "tabs (--delimiter)"),
    "semicolons": (CSV.replace(",", ";").replace(".", ","), "comma as the decimal mark in 'pay'"),
    "declared": ("sep=:\n" + CSV.replace(",", ":"), "':' (--delimiter)"),
    "titles": ("Pay, by city\n\n" + CSV, "row 3 as the header"),
    "padded titles": ("Report,,\n,,\n" + CSV, "row 3 as the header"),
    "empty rows": ("\n" + CSV.replace("\n", "\n\n , ,\n"), ""),
    "padded": (CSV.replace(",", " , ").replace("Oslo ", '"Oslo"'), ""),
    "quoted": (re.sub(r"[^,\n]+", r'"\g<0>"', CSV), ""),
    "trailing delimiters": (CSV.replace("\n", ",\n"), ""),
    "markers": (CSV.replace(",,", ",?,").replace(",\n", ",NA\n"), "'?' as missing in 'city'"),
    "repeated header": (CSV.replace("\n3", "\nid,city,pay\n3"), "repeat the header"),
    "total": (CSV + "Total,,2001.5\n", "as a total (--footer-rows)"),
    "unnamed index": (re.sub(r"(?m)^(\d)", r"7,\1", "," + CSV), "Left out column 1"),
}


@pytest.mark.parametrize("block_bytes", [1, 1 << 20])
@pytest.mark.parametrize("form", FORMS)
def test_a_form_of_csv_gives_the_clean_table(read, monkeypatch, form, block_bytes):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", block_bytes)
    content, guess = FORMS[form]
    table, guesses = read(content)
    assert_frame_equal(table, CLEAN)
    assert guess in guesses


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CSV.encode("cp850"), {"encoding": "cp850"}),
        (CSV.replace(",", "~"), {"delimiter": "~"}),
        ("a,b,c\n" + CSV, {"header_row": 2}),
        (CSV + "Sum,3,9\n\n(3 rows)\n", {"footer_rows": 2}),
        (CSV.replace(",\n", ",-999\n"), {"missing": "-999"}),
    ],
)
def test_an_option_overrides_the_guess(read, content, options):
    assert_frame_equal(read(content, **options)[0], CLEAN)


@pytest.mark.parametrize("block_bytes", [1, 1 << 20])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV + "4,Ro", "part0 has 1 row without the header's 3 fields: line 5 has 2 fields"),
        (CSV + "\n4,Rome,1,5\n5,Rome,2\n", "line 6 has 4 fields"),
        (CSV + '4,"Rome,1\n5,Oslo,2\n', "line 5 of …part0 has an unclosed quote"),
        (CSV + "Total,3,9\n", "--footer-rows 1"),
        (CSV.replace("pay", "id"), "'id' more than once"),
        (gzip.compress(CSV.encode(), mtime=0)[:-9], "truncated or damaged gzip"),
        (CSV.encode() + "4,Köln,1\n".encode("cp1252"), "Save it in one encoding…--encoding"),
        (bz2.compress(CSV.encode()), "part0 is compressed as .bz2"),
        (lzma.compress(CSV.encode()), "part0 is compressed as .xz"),
        (pa.compress(CSV.encode(), "zstd", asbytes=True), "part0 is compressed as .zst"),
        (pa.compress(CSV.encode(), "lz4", asbytes=True), "part0 is compressed as .lz4"),
        (CSV + "\0\0", "zero bytes"),
        ("\n\n", "is empty"),
    ],
)
def test_a_broken_csv_is_refused(read, monkeypatch, content, message, block_bytes):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", block_bytes)
    with refused(message):
        read(content)


@pytest.mark.parametrize("block_bytes", [1, 12, 1 << 20])
def test_quotes_survive_any_cut_into_blocks(read, monkeypatch, block_bytes):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", block_bytes)
    table, _ = read('n,x\n1,"a\n2,b\nc"\n2,5" nail\n3,6" nail\n4,"say ""hi"", ok"\n')
    assert table["x"].to_list() == ["a\n2,b\nc", '5" nail', '6" nail', 'say "hi", ok']


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (
            ["$1,234.50", "($5.00)", "-$2", "$-3", "4-", "−6"],
            {},
            [1234.5, -5.0, -2.0, -3.0, -4.0, -6.0],
        ),
        (["1.234,5 €", "1.000 €", "2\xa0000,25 €"], {}, [1234.5, 1000.0, 2000.25]),
        (["1,234,567", "1,000", "12,34,567", "+5"], {}, [1234567, 1000, 1234567, 5]),
        (["12%", "7.5 %", "0"], {}, [12.0, 7.5, 0.0]),
        (["1.234", "5"], {"decimal": "comma"}, [1234, 5]),
        (["1.234", "5"], {"decimal": "point"}, [1.234, 5.0]),
        (["1e3", "-", "2.5E-1"], {}, [1000.0, None, 0.25]),
        (["01234", "56789"], {}, ["01234", "56789"]),
        (["007", "-01", "12", "NA"], {"number_columns": "x"}, [7, -1, 12, None]),
        (["007", "1.5"], {"number_columns": "x"}, [7.0, 1.5]),
        ([f"0{10**40}", 1], {"number_columns": "x"}, [1e40, 1.0]),
        (["31/01/69", "31/01/12"], {}, [dt.date(1969, 1, 31), dt.date(2012, 1, 31)]),
        (
            ["31/01/30", "31-Jan-29", "31/01/1900"],
            {"earliest_year": 1930},
            [dt.date(year, 1, 31) for year in (1930, 2029, 1900)],
        ),
        ([2**60 + 1, -1], {}, [2**60 + 1, -1]),
        ([2**63 + 1, 1], {}, [2**63 + 1, 1]),
        ([10**40, 1], {}, [str(10**40), "1"]),
        (["1", "2", "3+"], {"text_columns": "x"}, ["1", "2", "3+"]),
        (["TRUE", "false", "NA"], {}, [True, False, None]),
        (["DE", "NA", "?"], {}, ["DE", "NA", None]),
        (["Some", "None", "NA"], {}, ["Some", "None", None]),
        (["Some", "NA"], {"missing": ""}, ["Some", "NA"]),
        (["2024-01-02", "Jan 31, 2024", "2-Jan-24", "31st January 2024"], {}, [JAN_2, JAN_31] * 2),
        (["02.01.2024", "31.01.2024", ""], {}, [JAN_2, JAN_31, None]),
        (["1/2/24", "1/31/24"], {}, [JAN_2, JAN_31]),
        (["01/02/2024"], {"date_order": "mdy"}, [JAN_2]),
        (["1/31/2024 3:04 PM"], {}, [dt.datetime(2024, 1, 31, 15, 4)]),
        (
            ["2024-01-02T03:00:00.5-01:30", "2024-01-02 04:30:00.500Z"],
            {},
            [dt.datetime(2024, 1, 2, 4, 30, 0, 500_000, dt.UTC)] * 2,
        ),
        (["9:30", "12:00:01 AM"], {}, [dt.time(9, 30), dt.time(0, 0, 1)]),
    ],
)
def test_spellings_give_their_values(read, cells, options, values):
    found = read(column(*cells), **options)[0]["x"].to_list()
    assert found == values
    assert list(map(type, found)) == list(map(type, values))


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        ([1, 2, 3, "ten", "ten"], {}, "'x' of …part0 holds numbers, except in 2 cells ('ten')"),
        ([*range(30), *["refused"] * 99], {}, "99 cells ('refused')"),
        (["1.234", "5"], {}, "--decimal point or --decimal comma"),
        (["1,234", "5"], {}, "--decimal point or --decimal comma"),
        (["1,5", "2.5"], {}, "mixes two conventions"),
        (["1,5"], {"decimal": "point"}, "contradicts --decimal point"),
        (["$1", "€2"], {}, "mixes units"),
        (["12%", "0.12"], {}, "mixes units"),
        (["01/02/2024"], {}, "--date-order dmy"),
        (["13/02/2024", "02/13/2024"], {}, "mixes two conventions"),
        (["2024-02-28", "2024-02-30"], {}, "holds dates, except in 1 cell ('2024-02-30')"),
        (["2024-01-02 03:00Z", "2024-01-02 03:00"], {}, "has a time zone in 1 cell"),
        (["01", "a", "b"], {"number_columns": "x"}, "holds numbers, except in 2 cells"),
        (["28/02/00", "29/02/00"], {"earliest_year": 1900}, "except in 1 cell ('29/02/00')"),
    ],
)
def test_unclear_cells_are_refused(read, cells, options, message):
    with refused(message):
        read(column(*cells), **options)


@pytest.mark.parametrize(
    ("cells", "guess"),
    [
        (["01", "02"], "leading zeros (--number-columns)"),
        ([10**40, 1], "64 bits (--number-columns)"),
        ([2**60, 0.5], "fractions of 'x' (--text-columns)"),
        (["31/01/55"], "1969 to 2068 (--earliest-year)"),
    ],
)
def test_a_guess_names_its_option(read, cells, guess):
    assert guess in read(column(*cells))[1]


def test_the_problems_of_all_columns_come_together(read):
    with refused("2 problems"):
        read("a,b\n1,01/02/2024\nx,01/02/2024\n")


def test_the_last_row_of_the_last_file_sets_the_type(read, monkeypatch):
    monkeypatch.setattr("ifscale.sources.text.cells.MEMORY_BYTES", 1)
    table, _ = read(column(*range(5000)), "", "x;more;n\n0,5;a;7\n", columns=["x"])
    assert table["x"].to_list() == [*range(5000), 0.5]


def test_a_file_that_lacks_a_column_is_named(read):
    with refused("part1 lacks the column 'pay'"):
        read(CSV, "id,city\n4,Rome\n")


def test_json_lines_with_late_keys_quoted_numbers_and_unused_nesting(read):
    lines = '{"id":1,"city":"Köln","pay":1.500}\n\n{"pay":"2000","id":2}\n'
    lines += '{"id":"3","city":"Oslo","pay":NaN,"tags":[{}]}'
    assert_frame_equal(read(lines, kind="jsonl", columns=CLEAN.columns, decimal="comma")[0], CLEAN)
    with refused("'tags' of …lists or objects in 1 row (line 4)"):
        read(lines, kind="jsonl")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a":1}\n{"a":', "Line 2 of …cut short"),
        ('[{"a":1}]', "one object a line"),
        ('{"a":1,"a":2}', "repeats 'a'"),
        ('{"a":1.5}\n{"a":"many"}', "1 cell ('many')"),
    ],
)
def test_broken_json_lines_are_refused(read, content, message):
    with refused(message):
        read(content, kind="jsonl")


def test_a_sheet_with_a_title_and_a_total(read, workbook):
    rows = [[], ["Report"], CLEAN.columns, *CLEAN.rows(), [], ["Total", None, 2001.5]]
    table, guesses = read(workbook(notes=[["Read me"]], data=rows), kind="xlsx")
    assert_frame_equal(table, CLEAN)
    assert "sheet 'data'" in guesses
    assert "row 3 as the header" in guesses


def test_a_sheet_keeps_what_its_cells_store(read, workbook):
    rows = [list("abcde"), [1e-12, "007", JAN_2, True, "1.234"], [1.234, 8, JAN_31, False, "2,5"]]
    table, _ = read(workbook(data=rows), kind="xlsx")
    assert table.rows() == [(1e-12, "007", JAN_2, True, 1234), (1.234, "8", JAN_31, False, 2.5)]


def test_several_tables_need_a_sheet(read, workbook):
    book = workbook(old=[["a", "b"], [1, 2]], new=[["a", "b"], [3, 4]])
    assert read(book, kind="xlsx", sheet="new")[0].rows() == [(3, 4)]
    with refused("'old', 'new'. Choose one with --sheet"):
        read(book, kind="xlsx")


def test_error_cells_are_not_quietly_missing(read, workbook):
    book = workbook(data=[[], ["a", "b"], [1, "=1/0"], [2, 5]])
    with refused("'b' of …1 cell ('#DIV/0!')"):
        read(book, kind="xlsx")
    assert read(book, kind="xlsx", missing="#DIV/0!")[0].rows() == [(1, None), (2, 5)]


def test_a_truncated_workbook_is_refused(read, workbook):
    with refused("part0 is not a readable workbook"):
        read(workbook(data=[["a"]])[:300], kind="xlsx")


def test_strays_are_counted_over_batches_and_blamed_on_their_file(read, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 1 << 16)
    with refused("part1 holds numbers, except in 2 cells ('first', 'last')") as caught:
        read(column(1, 2), column("first", *range(40_000), "last"), column(3))
    assert "part0" not in str(caught.value)

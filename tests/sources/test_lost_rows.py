"""Files that could lose or gain a row in silence, and refusals that must name their way out."""

from decimal import Decimal

import polars as pl
import pyarrow.parquet as pq
import pytest

from ifscale import DataError, SpecError, audit

ROWS = [(1000 + 7 * n, ["rent", "own"][n % 2], n % 3) for n in range(20)]


@pytest.fixture
def text(tmp_path):
    def write(*above, rows=ROWS, below=(), mark=","):
        lines = [*above, *(mark.join(map(str, row)) for row in rows), *below]
        (tmp_path / "t.csv").write_text("\n".join(lines) + "\n")
        return tmp_path / "t.csv"

    return write


@pytest.mark.parametrize("mark", [",", ", ", ";", "\t"])
@pytest.mark.parametrize("first", [(5, "rent", 1), (-5, "a rare kind", 1), (None, "own", 0)])
def test_a_file_without_a_header(text, read, mark, first):
    file = text(rows=[["?" if one is None else one for one in first], *ROWS], mark=mark)
    with pytest.raises(DataError, match=r"Row 1 .* looks like data.*--header-row 0"):
        read(file)
    found = read(file, header_row=0)
    assert (found.columns, found.rows()) == (["column_1", "column_2", "column_3"], [first, *ROWS])


def test_a_file_of_words_without_a_header(text, read):
    with pytest.raises(DataError, match="--header-row 0"):
        read(text(rows=[("ab"[n % 2], "xyz"[n % 3]) for n in range(20)]))


@pytest.mark.parametrize(
    "header",
    [
        "0,1,2",
        "2019,home,kids",
        "pay,own,kids",
        "2019,home,2020",
        "2019-01,home,2019-02",
        "0,home,1",
    ],
)
def test_an_odd_header_is_still_one(text, read, header):
    assert read(text(header)).rows() == ROWS


@pytest.mark.parametrize(("above", "row"), [(["X1,X2,Y"], 2), (["Loans", "A,B,C", ""], 4)])
def test_two_headers(text, read, above, row):
    file = text(*above, "pay,home,kids")
    with pytest.raises(DataError, match=f"--header-row {row}"):
        read(file)
    assert read(file, header_row=row).rows() == ROWS


@pytest.mark.parametrize("below", [["", "Source: us", "Rows: 20"], ["End", "of", "file"]])
def test_lines_below_the_table_are_counted(text, read, below):
    file, count = text("pay,home,kids", below=below), len(list(filter(None, below)))
    with pytest.raises(DataError, match=f"--footer-rows {count}"):
        read(file)
    assert read(file, footer_rows=count).rows() == ROWS


def test_spaces_between_fields(text, read):
    file = text("pay home kids", mark=" ")
    with pytest.raises(SpecError, match="delimiter=, such as space"):
        audit(file, decision="kids")
    assert read(file, delimiter="space").rows() == ROWS


def test_a_repeated_name_is_read_if_the_copies_agree(text, read):
    assert read(text("pay,home,kids,pay", rows=[(*r, f" {r[0]}") for r in ROWS])).rows() == ROWS
    with pytest.raises(DataError, match="'pay' more than once, and the copies differ"):
        read(text("pay,home,pay"))


@pytest.mark.parametrize("stated", [0, 70, 200])
def test_a_parquet_footer_that_miscounts(read, tmp_path, stated):
    def field(rows):  # as Thrift writes it, with the start of the next field
        return bytes([0x16, 2 * rows & 0x7F | 0x80, 2 * rows >> 7, 0x19])

    for name in ("a.parquet", "b.parquet"):
        pq.write_table(pl.DataFrame({"x": range(100)}).to_arrow(), file := tmp_path / name)
    file.write_bytes(file.read_bytes().replace(field(100), field(stated), 1))
    with pytest.raises(DataError, match=f"b.parquet says {stated} rows, but .* hold 100"):
        read(tmp_path)


def test_decimals_split_into_byte_streams(read, tmp_path):
    frame = pl.DataFrame({"x": [Decimal("1.25"), None], "y": [1, 2]})
    encoding = {"use_dictionary": False, "column_encoding": {"x": "BYTE_STREAM_SPLIT"}}
    pq.write_table(frame.to_arrow(), tmp_path / "t.parquet", **encoding)
    assert read(tmp_path / "t.parquet").equals(frame)


@pytest.mark.parametrize(
    ("name", "kind"), [("t.arff", "ARFF"), ("T.DTA", "Stata"), ("t.sav", "SPSS")]
)
def test_other_formats_are_named(read, tmp_path, name, kind):
    (tmp_path / name).write_text("content")
    with pytest.raises(DataError, match=f"{kind} format.*Convert it to Parquet or CSV"):
        read(tmp_path / name)


@pytest.mark.parametrize("name", ["a%20b", "a%20b/50%25"])
def test_a_delta_folder_with_a_percent_sign(read, tmp_path, name):
    pl.DataFrame({"x": [9]}).write_delta(tmp_path / "a b")
    frame = pl.DataFrame({"x": [1, 2], "day": ["a", "a"]})
    frame.write_delta(tmp_path / "t", delta_write_options={"partition_by": ["day"]})
    (tmp_path / name).parent.mkdir(exist_ok=True)
    assert read((tmp_path / "t").rename(tmp_path / name)).equals(frame)


@pytest.mark.parametrize("kind", ["parquet", "csv"])
@pytest.mark.parametrize("junk", [0, 2])
def test_a_mistyped_condition_is_blamed_before_a_file_it_should_skip(read, tmp_path, kind, junk):
    for day in (1, junk):
        (tmp_path / f"day={day}").mkdir()
    getattr(pl.DataFrame({"x": [1]}), f"write_{kind}")(tmp_path / f"day=1/a.{kind}")
    (tmp_path / f"day={junk}/a.{kind}").write_text('junk\n"')
    for where, message in {
        "day = '1'": "Cannot apply where",
        "DAY=1": "Did you mean 'day'",
    }.items():
        with pytest.raises(SpecError, match=message):
            read(tmp_path, where=where)
    with pytest.raises(DataError, match=f"day={junk}"):
        read(tmp_path, where="day >= 0")


@pytest.mark.parametrize("units", ["-,,-", "-,-,", "–,-,–"])
def test_a_row_of_dashes_is_not_audited_as_a_person(text, units):
    file = text("pay,home,kids", units, rows=[(*row[:2], row[2] % 2) for row in ROWS])
    assert audit(file, decision="kids").summary["rows"] == len(ROWS)

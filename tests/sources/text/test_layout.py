"""Tables that are laid out for people, or by other programs, give their plain rows."""

import datetime as dt
import json
from contextlib import closing

import polars as pl
import pytest
import xlsxwriter

from ifscale import audit
from ifscale.errors import DataError, Problems
from ifscale.sources.dispatch import open_input
from ifscale.spec.load import load_settings, read_file
from ifscale.spec.model import Reading
from ifscale.spec.resolve import resolve

ROWS = [(100 + 7 * n % 31, n % 5, ["rent", "own"][n % 2]) for n in range(20)]
PLAIN = pl.DataFrame(ROWS, ["pay", "tenure", "home"], orient="row")


def read(path, **options):
    with closing(open_input([str(path)], Reading(**options))) as source:
        scan = source.scan(source.columns)
        return pl.concat(scan.batches), " ".join(scan.guesses), scan.warnings


@pytest.fixture
def saved(tmp_path):
    def saved(text):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return tmp_path / "t.csv"

    return saved


def under_header(rows):
    return PLAIN.write_csv().replace("\n", f"\n{rows}\n", 1)


def with_row_names(header, form, mark=","):
    rows = (mark.join(map(str, [form.format(n), *row])) for n, row in enumerate(ROWS, 1))
    return "\n".join([header.replace(",", mark), *rows])


@pytest.mark.parametrize(
    "units",
    [
        "USD,,",
        "---,-,",
        "$ per year,years,type",
        "$000,(full),",
        "€,yrs",
        "EUR,years,\n[net],[all],",
    ],
)
def test_a_row_of_units_is_skipped(saved, units):
    table, guesses, _ = read(saved(under_header(units)))
    assert table.rows() == ROWS
    assert "Skipped row 2" in guesses


def test_other_words_under_the_header_are_skipped_on_request(saved):
    file = saved(under_header("What do you earn?,Since when?,Where do you live?"))
    with pytest.raises(DataError, match=r"row 2 has words.*--header-row 1, which skips it"):
        read(file)
    assert read(file, header_row=1)[0].rows() == ROWS


@pytest.mark.parametrize("person", ["(withheld),(withheld),rent", "$,3,boat"])
def test_a_person_is_not_taken_for_units(saved, person):
    with pytest.raises(DataError, match="holds numbers, except"):
        read(saved(under_header(person)), header_row=1)


@pytest.mark.parametrize(("form", "mark"), [('"{}"', " "), ("{}", "\t"), ('"case {}"', ",")])
def test_row_names_under_a_short_header_are_left_out(saved, form, mark):
    table, guesses, _ = read(saved(with_row_names('"pay","tenure","home"', form, mark)))
    assert table.equals(PLAIN)
    assert "row name" in guesses


def test_a_header_that_lacks_its_last_name_shifts_nothing(saved):
    with pytest.raises(DataError, match="a name for each field"):
        read(saved(with_row_names("id,pay,tenure", "{}")))


def test_merged_cells_hold_in_all_their_rows(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("B2:D3", "Staff")
        sheet.write_row("B4", ["branch", "rate", "n"])
        sheet.merge_range("B5:B7", "north")
        sheet.merge_range("C6:C7", 1.25)
        sheet.write_column("D5", [1, 2, 3, 4, 5])
        sheet.merge_range("B9:B10", "south")
        book.add_worksheet("About").write("A1", "Invented")
    assert read(tmp_path / "t.xlsx")[0].rows() == [
        ("north", None, 1),
        ("north", 1.25, 2),
        ("north", 1.25, 3),
        (None, None, 4),
        ("south", None, 5),
    ]


def test_a_sheet_may_mix_days_and_moments(tmp_path):
    moments = [dt.datetime(2024, 1, 2), dt.datetime(2024, 1, 2, 9, 30, 0, 500_000)]
    pl.DataFrame({"n": [1, 2], "at": moments}).write_excel(tmp_path / "t.xlsx")
    assert read(tmp_path / "t.xlsx")[0]["at"].to_list() == moments


def test_headings_are_named_as_they_read(saved):
    columns = [
        "Annual\r\nincome",
        "Home, at  start",
        "Loan",
        "Loan, net",
        "net",
        "Sex\n(self)",
        "y",
    ]
    keys = {
        "decision": "y",
        "features": ["Annual income", "Home", "at start", "Loan", "net"],
        "weights": {"Annual income": 2},
        "reference": "Sex (self)=f",
    }
    problems = Problems()
    spec = resolve(load_settings(keys, {})[0], columns, problems)
    problems.raise_any()
    assert spec.features == ("Annual\r\nincome", "Home, at  start", "Loan", "net")
    assert spec.similarities[0].weights == {"Annual\r\nincome": 2}
    assert spec.groups == (("Sex\n(self)",),)
    table = read(saved('"Post\ncode",n\n12,1\n'), text_columns=("Post code",))[0]
    assert table.rows() == [("12", 1)]


def test_a_baseline_lends_its_range_to_a_wrapped_heading(tmp_path):
    table = PLAIN.rename({"pay": "Annual\npay"})
    keys = {"decision": "home", "positive": "own", "features": "Annual pay"}
    first = audit(table, out=tmp_path / "first", **keys).summary["spec"]["similarity"]
    wider = table.with_columns(pl.col("Annual\npay") * 2)
    later = audit(wider, baseline=tmp_path / "first", **keys).summary["spec"]["similarity"]
    assert later["gower"]["ranges"] == first["gower"]["ranges"] != {}


def test_a_saved_dataset_has_the_files_that_it_lists(tmp_path):
    shard, stale = tmp_path / "data-00000-of-00001.arrow", tmp_path / "data-00001-of-00002.arrow"
    for file in (shard, tmp_path / "cache-0123456789abcdef_00000_of_00002.arrow"):
        PLAIN.write_ipc_stream(file)
    (tmp_path / "dataset_info.json").write_text("{}")
    (tmp_path / "state.json").write_text(json.dumps({"_data_files": [{"filename": shard.name}]}))
    for name in (tmp_path, tmp_path / "*.arrow"):
        table, _, warnings = read(name)
        assert (table.rows(), warnings) == (ROWS, [])
    PLAIN.write_ipc_stream(stale)
    table, _, warnings = read(tmp_path)
    assert table.rows() == ROWS
    assert stale.name in warnings[0]
    shard.unlink()
    with pytest.raises(DataError, match="which is missing"):
        read(tmp_path)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16-le", "utf-32"])
def test_a_spec_in_any_usual_encoding(tmp_path, encoding):
    (tmp_path / "s.toml").write_text('decision = "gewährt"\n', encoding=encoding)
    assert read_file(tmp_path / "s.toml") == {"decision": "gewährt"}

"""The options for columns give the same values, whatever holds the table."""

import datetime as dt
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest

import ifscale
from ifscale import DataError, SpecError

KINDS = ["csv", "parquet", "polars", "pandas", "arrow", "sqlite", "delta"]


@pytest.fixture
def stored(tmp_path, database):
    """A function from a frame to the keywords that open it as some kind of input."""

    def store(kind, frame):
        if kind in ("csv", "parquet", "delta"):
            getattr(frame, f"write_{kind}")(tmp_path / f"t.{kind}")
            return {"input": tmp_path / f"t.{kind}"}
        if kind == "sqlite":
            return {"input": database(kind, t=frame), "table": "t"}
        return {"frame": {"polars": frame, "pandas": frame.to_pandas()}.get(kind, frame.to_arrow())}

    return store


@pytest.fixture
def column(stored, read):
    def read_(kind, cells, **options):
        frame = pl.DataFrame({"x": cells, "kept": "a"})
        return read(**stored(kind, frame), **options)["x"].to_list()

    return read_


@pytest.mark.parametrize("kind", KINDS)
def test_every_option_on_every_input(kind, stored, read):
    frame = pl.DataFrame(
        {
            "term": [" 36 months", "60 months", "Exempt", "NA"],
            "late": [3.0, -7.0, 0.5, -8.0],
            "other": [-7, 1, 2, 3],
            "zone": [1, 2, 31, 1],
            "grade": ["low", "high", "n.k.", "low"],
            "issued": ["Dec-15", "2016-01", "3 March 2016", "04/2016"],
        }
    )
    found = read(
        **stored(kind, frame),
        number_columns="term",
        missing={"term": "Exempt", "late": [-7, -8]},
        text_columns="zone",
        recode={"grade": {"low": 1, "high": 2.5, "n.k.": ""}},
        date_columns="issued",
    )
    assert found.rows() == [
        (36, 3.0, -7, "1", 1.0, dt.date(2015, 12, 1)),
        (60, None, 1, "2", 2.5, dt.date(2016, 1, 1)),
        (None, 0.5, 2, "31", None, dt.date(2016, 3, 3)),
        (None, None, 3, "1", 1.0, dt.date(2016, 4, 1)),
    ]


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["< 1 year", "1 year", "10+ years", "3 Years"], {}, [0, 1, 10, 3]),
        (["less than 1 yr", "5 yrs or more", "2yrs"], {}, [0, 5, 2]),
        (["<20%", "20%-<30%", "36", "50%-60%", ">60%"], {}, [20, 25, 36, 55, 60]),
        (["under 25", "25 to 34", "35–44", "65 and over"], {}, [25, 30, 40, 65]),
        (["1-<2", "0.5 - 1.0", "100<=X<500", "(18, 30]"], {}, [1.5, 0.75, 300, 24]),
        (["$1,000-$2,000", "$1,000,000+"], {}, [1500, 1_000_000]),
        (["1,5 Jahre", "1 Jahr", "2,5-3,5 Jahre"], {}, [1.5, 1, 3]),
        (["1.000 km", "2 km"], {"decimal": "comma"}, [1000, 2]),
        (["10k-20k", "30k"], {}, [15, 30]),
        (["6 months", "2 years"], {"recode": {"x": {"6 months": 0.5}}}, [0.5, 2]),
        (["-5", "1e3", "(2)", "3 kg"], {}, [-5, 1000, -2, 3]),
    ],
)
def test_amounts(kind, column, cells, options, values):
    assert column(kind, cells, number_columns="x", **options) == values


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["6 months", "2 years"], "mixes units.*recode.x"),
        (["50k", "900"], "mixes units"),
        (["5 Mio.", "900"], "mixes units"),
        (["1,000-2,000", "5"], "--decimal"),
        (["2020-01", "5"], "except in 1 cell"),
        (["A11", "5"], "except in 1 cell"),
    ],
)
def test_unclear_amounts_are_refused(kind, column, cells, message):
    with pytest.raises(DataError, match=message):
        column(kind, cells, number_columns="x")


@pytest.mark.parametrize(
    ("kind", "cells", "missing", "values"),
    [
        ("csv", ["-7.0", "1.5", "-7"], -7, [None, 1.5, None]),
        ("csv", ["a", "NA", "none given"], {"x": "none given"}, ["a", None, None]),
        ("csv", ["a", "NA", "none given"], "none given", ["a", "NA", None]),
        ("parquet", ["a", "NA", " ? "], ["?"], ["a", "NA", None]),
        ("parquet", pl.Series([1, 9], dtype=pl.UInt8), [-1, "9.0", 999, 1.5, "x"], [1, None]),
        ("parquet", pl.Series([0.7, 1.0], dtype=pl.Float32), 0.7, [None, 1.0]),
        ("parquet", [Decimal("1.50"), Decimal("-9.00")], [-9, 1.501], [Decimal("1.50"), None]),
        ("parquet", [dt.date(1900, 1, 1), None], dt.date(1900, 1, 1), [None, None]),
        ("polars", pl.Series(["a", "b"], dtype=pl.Enum(["a", "b"])), "b", ["a", None]),
    ],
)
def test_missing(column, kind, cells, missing, values):
    assert column(kind, cells, missing=missing) == values


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_recode_matches_numbers_by_value(kind, column):
    assert column(kind, [1.0, 2.0, None], recode={"x": {1: "buy", "2": "fix"}}) == [
        "buy",
        "fix",
        None,
    ]
    assert column(kind, [1.234, 9.0], recode={"x": {9: 0}}, decimal="point") == [1.234, 0]


@pytest.mark.parametrize("kind", ["csv", "parquet", "polars", "delta"])
def test_where_sees_the_converted_values(kind, column):
    cells = ["9 years", "10+ years", "< 1 year"]
    assert column(kind, cells, number_columns="x", where="x >= 9") == [9, 10]


@pytest.mark.parametrize(
    ("options", "where"),
    [({"missing": "none"}, "term IS NULL"), ({"recode": {"term": {"none": "0"}}}, "term = 0")],
)
def test_a_folder_is_not_skipped_for_a_value_that_an_option_changes(read, tmp_path, options, where):
    pl.DataFrame({"x": [1, 2], "term": ["none", "12"]}).write_parquet(
        tmp_path / "t", partition_by="term"
    )
    for file in tmp_path.glob("t/*/*"):
        pl.read_parquet(file).drop("term").write_parquet(file)
    assert read(tmp_path / "t", where=where, **options)["x"].to_list() == [1]


def test_the_other_columns_wait_unchanged(read):
    others = pl.DataFrame(
        {
            "c": pl.Series(["u", None], dtype=pl.Categorical),
            "*": [Decimal("1.5"), None],
            "b": [b"x", b""],
        }
    )
    found = read(frame=others.with_columns(x=pl.lit("3 kg")), number_columns="x")
    assert found.rows() == [("u", Decimal("1.5"), b"x", 3), (None, None, b"", 3)]


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("csv", {"text_columns": "xx"}, "Did you mean 'x'?"),
        ("csv", {"number_columns": "xx"}, "Did you mean 'x'?"),
        ("csv", {"number_columns": "x", "text_columns": "x"}, "both name 'x'"),
        ("parquet", {"date_columns": "x", "text_columns": "x"}, "both name 'x'"),
        ("parquet", {"missing": {"xx": 1}}, "missing names no column 'xx'"),
        ("polars", {"recode": {"xx": {1: 2}}}, "recode names no column 'xx'"),
        ("polars", {"recode": {"x": [1, 2]}}, "recode.x must be a table"),
    ],
)
def test_mistaken_options_are_refused(column, kind, options, message):
    with pytest.raises(SpecError, match=message):
        column(kind, [1], **options)


@pytest.mark.parametrize(
    ("kind", "options", "warning"),
    [
        ("parquet", {"number_columns": "xx"}, "number_columns names no column 'xx'"),
        ("parquet", {"header_row": 2}, "header_row has no effect on parquet input"),
        ("parquet", {"decimal": "comma"}, "decimal has no effect"),
        ("parquet", {"number_columns": "x"}, "no effect on 'x', which holds Boolean"),
        ("polars", {"input_format": "csv"}, "input_format has no effect"),
        ("csv", {"sheet": "a"}, "sheet has no effect on csv input"),
        ("csv", {"recode": {"x": {"maybe": 1}}}, "recode.x lists no value"),
        ("polars", {"recode": {"x": {"maybe": 1}}}, "recode.x lists no value"),
    ],
)
def test_an_idle_option_is_named(stored, opened, kind, options, warning):
    with opened(**stored(kind, pl.DataFrame({"x": [True]})), **options) as source:
        (found,) = source.scan(["x"]).warnings
    assert warning in found


@pytest.mark.parametrize("closed", ["left", "right"])
def test_pandas_intervals_are_categories(read, tmp_path, closed):
    bands = pd.IntervalIndex.from_tuples([(0, 5), (5, 9)], closed=closed)
    pd.DataFrame({"x": bands}).to_parquet(tmp_path / "t.parquet")
    assert read(tmp_path / "t.parquet")["x"].to_list() == list(map(str, bands))


OPTIONS = {
    "decision": "approved",
    "id": "id",
    "features": ["age", "region"],
    "number_columns": "age",
    "missing": {"age": ["withheld", 18]},
    "recode": {"region": {"north": "south", "south": "north"}},  # applied twice, it would show
    "where": "age > 20",
}


@pytest.fixture
def worded(people, tmp_path):
    age = pl.format("{} years", "age").replace("30 years", "withheld")
    people.with_columns(age=age).write_parquet(tmp_path / "t.parquet")
    return tmp_path / "t.parquet"


@pytest.mark.parametrize("keep_input", [False, True])
def test_a_saved_result_explains_and_runs_again(worded, tmp_path, keep_input):
    ifscale.audit(worded, **OPTIONS, out=tmp_path / "out", keep_input=keep_input)
    saved = ifscale.load(tmp_path / "out")
    (case,) = saved.explain(3).cases
    assert {one["column"]: one["value"] for one in case["person"]} == {
        "age": "39",
        "region": "south",
    }
    assert ifscale.audit(spec=saved.summary["spec"]).summary["metrics"] == saved.summary["metrics"]


def test_a_baseline_needs_the_same_options(worded, tmp_path):
    ifscale.audit(worded, **OPTIONS, out=tmp_path / "out")
    later = OPTIONS | {"baseline": tmp_path / "out", "missing": {"age": ["18", "withheld"]}}
    assert ifscale.audit(worded, **later).summary["baseline"]
    with pytest.raises(SpecError, match="recode is not set here"):
        ifscale.audit(worded, **later | {"recode": None})

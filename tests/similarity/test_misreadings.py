"""Each awkward column draws a warning, and `init` gives the result of its plainly stored twin."""

import datetime as dt
import json
import tomllib
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

import ifscale
from ifscale.cli.main import main

ROWS = 240
BASE = pl.DataFrame(
    {
        "pay": np.random.default_rng(1).integers(200, 900, ROWS) * 50,
        "approved": np.random.default_rng(2).integers(0, 2, ROWS),
    }
)
COUNTS = {n: n for n in range(30)}
MONTHS = [dt.date(2019 + n // 12, 1 + n % 12, 1) for n in range(0, 40, 3)]


def table(values, name="odd"):
    picks = np.random.default_rng(3).integers(0, len(values), ROWS)
    return BASE.with_columns(pl.Series(name, list(values), strict=False).gather(picks))


def flags(result):
    return result.rows.lazy().collect()["flagged"].to_list()


def warnings(data, **options):
    return ifscale.audit(data, decision="approved", **options).summary["warnings"]


@pytest.fixture(params=["csv", "parquet"])
def saved(request, tmp_path):
    def save(frame):
        getattr(frame, f"write_{request.param}")(file := tmp_path / f"t.{request.param}")
        return file

    return save


def proposed(file, *options):
    done = CliRunner().invoke(main, ["init", str(file), *options], catch_exceptions=False)
    return done.stdout, tomllib.loads(done.stdout)


def numbers(**markers):
    return {str(n * 1000): n * 1000 for n in range(1, 25)} | markers


# What is stored, with its meaning, and what the warning says.
AWKWARD = {
    "a word": (numbers(Exempt=None, NA=None), "--number-columns odd --missing NA --missing Exempt"),
    "two words": (numbers(**{"not given": None}), "--missing 'not given'"),
    "units": ({"< 1 year": 0, "1 year": 1, "4 years": 4, "10+ years": 10}, "--number-columns odd"),
    "bands": ({"18-24": 21, "25-34": 30, "35 to 49": 42, "50+": 50}, "--number-columns odd"),
    "some bands": ({"<20%": 20, "20%-<30%": 25, "36": 36, "41": 41}, "--number-columns odd"),
    "days": ({f"{d:%d %b %Y}": d for d in MONTHS}, "--date-columns odd"),
    "short months": ({f"{d:%b-%y}": d for d in MONTHS}, "--date-columns odd"),
    "negatives": (COUNTS | {-7: None, -9: None}, "--missing -9 --missing -7"),
    "minus one": (COUNTS | {-1: None}, "--missing -1"),
    "nines": (COUNTS | {8888: None, 9999: None}, "--missing 8888 --missing 9999"),
    "far below": ({n / 4: n / 4 for n in range(-9, 9)} | {-999.0: None}, "--missing -999"),
    "below zero": ({n * 900: n * 900 for n in range(30)} | {-999: None}, "--missing -999"),
    "short scale": ({n: n for n in range(1, 6)} | {99: None}, "--missing 99"),
    "unknown band": ({"1-3": 2, "4-8": 6, "9+": 9, "Unknown": None}, "--missing Unknown"),
    "joined months": ({f"{d:%b%Y}".upper(): d for d in MONTHS}, "--date-columns odd"),
    "codes": ({n: f"c{n}" for n in (1, 2, 3, 21, 22)}, "--categorical odd"),
    "markers": ({c: c for c in "abcd"} | {"?": None, "N/A": None}, "--missing '?' --missing 'N/A'"),
    "case": ({"Own": "own", "own": "own", "rent": "rent"}, "recode.odd"),
    "accents": (
        {unicodedata.normalize(f, w): w for f in ("NFC", "NFD") for w in ("élève", "Bäcker")},
        "Unicode form",
    ),
}


PLAIN = ["negatives", "nines", "far below", "below zero", "short scale"]
PLAIN += ["codes", "markers", "case", "accents"]
PLAIN += ["a word", "two words", "units", "bands", "some bands", "unknown band"]
PLAIN += ["days", "short months", "joined months"]


@pytest.mark.parametrize("case", PLAIN)
def test_a_plain_reading_is_taken(case):
    values, _ = AWKWARD[case]
    result = ifscale.audit(table(values), decision="approved")
    assert flags(result) == flags(ifscale.audit(table(values.values()), decision="approved"))
    assert result.warnings == []
    assert any("'odd'" in guess for guess in result.summary["guesses"])


@pytest.mark.parametrize("case", [case for case in AWKWARD if case not in PLAIN])
def test_the_warning_names_the_option(case):
    values, advice = AWKWARD[case]
    (warning,) = warnings(table(values))
    assert "'odd'" in warning
    assert advice in warning


@pytest.mark.parametrize("case", AWKWARD)
def test_init_gives_the_twins_result(saved, case):
    values, _ = AWKWARD[case]
    result = ifscale.audit(spec=proposed(saved(table(values)))[1])
    assert flags(result) == flags(ifscale.audit(table(values.values()), decision="approved"))
    assert result.warnings == []


def test_init_gives_its_reasons_and_keeps_a_list_of_markers(saved):
    values = numbers(Exempt=None, NA=None, lost=None) | {"-9": None}
    text, spec = proposed(saved(table(values)), "--missing", "lost")
    assert "# As stored, 'odd' holds numbers as text" in text
    assert "# As stored, 'odd' has -9" in text
    assert flags(ifscale.audit(spec=spec)) == flags(
        ifscale.audit(table(values.values()), decision="approved")
    )


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("term", [12, 24, 36, 48, 60]),
        ("term", [12, 24, 36, 48, 96]),
        ("price", [199, 299, 499, 999]),
        ("days", [0, 1, 2, 3, 30]),
        ("median_income_tract", range(20_000, 90_000, 1000)),
        ("article", ["1001-01", "1002-03", "2003-11"]),
        ("change", range(-3, 20)),
        ("hours", range(60, 100)),
        ("children", [0, 1, 2, 3, 4, 6]),
        ("years_in_state", range(9)),
        ("zip", [str(n) for n in range(10001, 10030)]),
        ("grade", ["1", "2", "3"]),
        ("account", ["007", "012", "345"]),
        ("street", ["1 Mill", "2 High", "9 Kings"]),
        ("model", ["A11", "A12", "B3"]),
        ("country", ["NA", "ZA", None]),
    ],
)
def test_ordinary_columns_draw_none(name, values):
    assert warnings(table(values, name)) == []


@pytest.mark.parametrize(
    "values",
    [
        ["Studio", "1 bed", "2 bed", "3 bed"],
        ["Current", "30 days", "60 days", "90 days", "Default"],
        ["none", "1 child", "2 children", "3 children"],
    ],
)
def test_init_does_not_erase_a_step_of_a_scale(saved, values):
    text, spec = proposed(saved(table(values)))
    assert not {"missing", "number_columns"} & spec.keys()
    assert "recode.odd" in text


def test_init_reads_amounts_that_look_like_an_identifier(tmp_path):
    amounts = pl.Series("odd", [f"${1001 + 37 * n:,}" for n in range(ROWS)])
    BASE.with_columns(amounts).write_parquet(file := tmp_path / "t.parquet")
    assert proposed(file)[1]["number_columns"] == ["odd"]


@pytest.mark.parametrize("name", ["loan_type", "income_type", "PurposeCode", "zip"])
def test_codes_are_known_by_name(name):
    frame = table([1.0, 2.0, 3.0, None], name)
    for options, expected in (({}, [name]), ({"ranges": {name: [1, 3]}}, [])):
        result = ifscale.audit(frame, decision="approved", **options)
        (similarity,) = result.summary["spec"]["similarity"].values()
        assert (similarity["categorical"], result.warnings) == (expected, [])


@pytest.mark.parametrize("form", ["%b-%Y", "%B %Y", "%Y-%m", "%m/%Y"])
def test_months_in_a_text_file_are_dates_as_features_only(tmp_path, form):
    table([f"{day:{form}}" for day in MONTHS]).write_csv(file := tmp_path / "t.csv")
    result = ifscale.audit(file, decision="approved", where=f"odd <> '{MONTHS[0]:{form}}'")
    twin = table(MONTHS).filter(pl.col("odd") > MONTHS[0])
    assert flags(result) == flags(ifscale.audit(twin, decision="approved"))
    assert "Read the months in 'odd' as dates (--text-columns)." in result.summary["guesses"]
    grouped = ifscale.audit(file, decision="approved", groups="odd")
    assert f"{MONTHS[0]:{form}}" in grouped.groups["value"]


def test_markers_that_no_longer_count(tmp_path):
    table(["own", "rent", "board", "other", "NA", "Exempt"]).write_csv(file := tmp_path / "t.csv")
    (warning,) = warnings(file, missing="Exempt")
    assert "'odd' has 'NA' as a category" in warning
    assert warnings(file, missing={"odd": "Exempt"}) == []


@pytest.mark.parametrize("gap", [None, "NA", "Exempt"])
def test_gaps_that_give_the_decision_away(saved, gap):
    rates = table([n / 100 for n in range(250, 900)])
    frame = rates.with_columns(
        odd=pl.when(pl.col("approved") == 1).then("odd").otherwise(pl.lit(gap))
    )
    named = warnings(frame, features=["pay", "odd"])
    assert any("'odd'" in one and "gaps give the decision" in one for one in named)
    assert proposed(saved(frame))[1]["features"] == ["pay"]


def test_missing_values_are_counted():
    frame = table([None, None, None, None, None, 1.5, 2.5])
    result = ifscale.audit(frame, decision="approved", report=True)
    assert result.summary["missing_values"] == {"pay": 0, "odd": frame["odd"].null_count()}
    assert f"odd in {frame['odd'].null_count()} rows" in result.report()
    (warning,) = result.warnings
    assert f"'odd' has no value in {frame['odd'].null_count() / ROWS:.0%}" in warning


def test_a_row_index(tmp_path):
    index = pd.Index(np.random.default_rng(4).choice(9999, ROWS, replace=False))
    BASE.to_pandas().set_index(index).to_parquet(file := tmp_path / "t.parquet")
    result = ifscale.audit(file, decision="approved")
    assert flags(result) == flags(ifscale.audit(BASE, decision="approved"))
    assert "Left out '__index_level_0__'" in result.summary["guesses"][0]
    assert "leftover row index" in warnings(file, features=["pay", "__index_level_0__"])[0]


def test_a_group_of_numbers_takes_bands(cli, tmp_path):
    frame = table([*range(18, 80), *[None] * 9], "age")
    (warning,) = warnings(frame, groups="age")
    assert "--bands age=" in warning
    frame.write_parquet(tmp_path / "t.parquet")
    options = [
        "--group",
        "age",
        "--bands",
        "age=25,60,100",
        "--reference",
        "age=under 25",
        "--leads",
    ]
    done = cli(
        "audit",
        "t.parquet",
        "--decision",
        "approved",
        *options,
        "--report",
        "--out",
        "out",
        "--json",
    )
    summary, age = json.loads(done.stdout), frame["age"]
    assert [(one["value"], one["rows"]) for one in summary["groups"]] == [
        ("under 25", (age < 25).sum()),
        ("25 to under 60", age.is_between(25, 59).sum()),
        ("60 to under 100", (age >= 60).sum()),
        (None, age.null_count()),
    ]
    assert {one["value"]: one["rows"] for one in summary["comparisons"]}["60 to under 100"] == (
        age >= 60
    ).sum()
    assert "under 25" in ifscale.load(tmp_path / "out").rows.collect()["group_age"]
    assert not any("--bands" in one for one in summary["warnings"])
    twin = frame.with_columns(age=(age >= 25).cast(pl.Int8) + (age >= 60).cast(pl.Int8))
    expected = ifscale.audit(twin, decision="approved", reference="age=0").summary["comparisons"]
    assert [one["gap"] for one in summary["comparisons"]] == [one["gap"] for one in expected]
    with pytest.raises(ifscale.SpecError, match="'age', which is not a group"):
        warnings(frame, bands={"age": [25]})


def test_init_asks_which_column_is_the_decision(saved):
    frame = table(["Yes", "No"], "over_62").rename({"approved": "action_taken"})
    text, spec = proposed(saved(frame))
    assert "decision" not in spec
    assert '# decision = "action_taken"\n# decision = "over_62"' in text
    result = ifscale.audit(spec=spec, decision="action_taken")
    assert result.summary["spec"]["similarity"]["gower"]["features"] == ["pay", "over_62"]

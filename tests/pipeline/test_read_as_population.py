"""Rows are read as their population was: from its file, from its folder, and by `check`."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

import ifscale
from ifscale import DataError, Population

ROLES = {"decision": "y", "k": 1}
WORDED = {"number_columns": "x"}
TERMS = ["3 months", "5 months", "60 months"]
DAY_FIRST = ["03/04/2024", "25/12/2024"]
FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "population-1-text"


def written(path, cells):
    pl.DataFrame({"x": cells, "y": [row % 2 for row in range(len(cells))]}).write_csv(path)
    return path


@pytest.fixture(params=["file", "saved", "check"])
def distance(request, tmp_path):
    """From a row that holds `cell` to the nearest of a population that holds `cells`."""

    def measure(cells, cell, options):
        against = written(tmp_path / "history.csv", cells)
        if request.param != "file":
            Population.build(against, **ROLES, **options, out=tmp_path / "saved")
            against, options = tmp_path / "saved", {}
        if request.param == "check":
            (against / "index.bin").unlink()  # as after an upgrade
            return Population.load(against).check({"x": cell})["kth_distance"].item()
        day = written(tmp_path / "day.csv", [cell])
        result = ifscale.audit(day, against=against, **ROLES, **options)
        found = result.rows.collect()["kth_distance"].item()
        assert result.explain(0).cases[0]["kth_distance"] == found
        return found

    return measure


@pytest.mark.parametrize(
    ("cells", "cell", "options"),
    [
        (TERMS, "5 Months", WORDED),
        (["1.234,50", "1.250,00"], "1.250", {}),
        (DAY_FIRST, "03/04/2024", {}),
        (["01234", "10001"], "10001", {"recode": {"x": {"1234": "01234"}}}),
        (["NA", "US"], "NA", {}),
        (["own", "N/A"], " ? ", {}),
        (["Jan-2020", "Dec-2015"], "Dec-2015", {}),
        (["true", "false"], "TRUE", {}),
        (["<20%", "36", "50%-60%"], "36", WORDED),
    ],
)
def test_a_cell_means_what_it_does_in_the_population(distance, cells, cell, options):
    assert distance(cells, cell, options) == 0


@pytest.mark.parametrize(
    ("cells", "cell", "options", "message"),
    [
        (TERMS, "5 years", WORDED, r"another unit in 1 cell \('5 years'\)"),
        (["3", "60"], "5 years", WORDED, "whose numbers have none"),
        (["$5k", "$9k"], "$5", WORDED, "another unit"),
        (["5%", "7%"], "0.05", {}, "are in '%'"),
        (["€5", "€7"], "$5", {}, "are in '€'"),
        (DAY_FIRST, "04/13/2024", {}, "as the population was, with date_order=.dmy"),
        (["1,5", "2,5"], "1.5", {}, "as the population was, with decimal=.comma"),
        (["900", "1250"], "1.250", {}, "may be decimal or may group thousands"),
    ],
)
def test_a_cell_that_is_written_another_way_is_refused(distance, cells, cell, options, message):
    with pytest.raises(DataError, match=message):
        distance(cells, cell, options)


def test_an_option_overrides_a_saved_populations_way(tmp_path):
    population = Population.build(written(tmp_path / "history.csv", DAY_FIRST), **ROLES)
    day = written(tmp_path / "day.csv", ["12/25/2024"])
    result = ifscale.audit(day, against=population, date_order="mdy")
    assert result.rows.collect()["kth_distance"].item() == 0


def test_a_stored_population_keeps_its_markers_and_spaces(tmp_path):
    known = pl.DataFrame({"x": ["?", " own", "rent"], "y": [0, 1, 0]})
    result = ifscale.audit(written(tmp_path / "day.csv", ["?", " own"]), against=known, **ROLES)
    assert result.rows.collect()["kth_distance"].to_list() == [0, 0]


def test_a_day_may_lack_a_column_that_only_an_option_names(tmp_path):
    known = pl.DataFrame({"x": [1, 2], "note": ["a", "b"], "y": [0, 1]})
    population = Population.build(known, **ROLES, exclude="note", missing={"note": "b"})
    assert ifscale.audit(written(tmp_path / "day.csv", [2]), against=population).passed


def test_format_1_takes_only_what_it_cannot_misread(tmp_path):
    """It was indexed from a CSV with `3 months`, `1.234,50` and `25/12/2024`."""
    population = Population.load(shutil.copytree(FORMAT_1, tmp_path / "old"))
    population.save(tmp_path / "new")
    assert json.loads((tmp_path / "new/population.json").read_text())["format"] == 2
    population = Population.load(tmp_path / "new")
    row = {"term": "3", "income": "1.234,50", "day": "25/12/2024"}
    assert population.check(row)["kth_distance"].item() == 0
    for change, message in [
        ({"term": "3 years"}, "index again"),
        ({"income": "1.250"}, "decimal="),
        ({"day": "03/04/2024"}, "date_order="),
    ]:
        with pytest.raises(DataError, match=message):
            population.check(row | change)


@pytest.mark.parametrize(("groups", "banded"), [("language", []), ("age+language", ["age"])])
def test_a_group_inherits_its_own_bands_alone(groups, banded):
    table = pl.DataFrame({"x": [1, 2], "age": [20, 70], "language": ["a", "b"], "y": [0, 1]})
    population = Population.build(table, **ROLES, groups=["age", "language"], bands={"age": [25]})
    result = ifscale.audit(table.with_columns(x=3), against=population, groups=groups)
    assert list(result.summary["spec"]["bands"]) == banded

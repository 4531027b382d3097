import json
import sqlite3
from contextlib import closing

import polars as pl
import pytest

import ifscale


@pytest.fixture
def by_branch(loans, tmp_path):
    """Neither `number` nor `branch` names a row alone."""
    position = pl.int_range(pl.len())
    table = loans.drop("application_id").with_columns(
        number=position // 2,
        branch=pl.Series(["north", 'so"uth']).gather(pl.arange(600, eager=True) % 2),
    )
    table.write_parquet(tmp_path / "t.parquet")
    return table


def test_each_reference_is_compared_as_if_it_stood_alone(cli, loans_file):
    roles = [loans_file, "--decision", "approved", "--features", "age,income", "--json"]
    references = ["sex=male", "ethnicity=White"]
    flags = [f"--reference={one}" for one in references]
    both = json.loads(cli("audit", *roles, *flags, "--out=out", "--report").stdout)
    alone = [
        ifscale.audit(loans_file, decision="approved", features=["age", "income"], reference=one)
        for one in references
    ]
    gaps = pl.concat(one.comparisons for one in alone)["adjusted_gap"].to_list()
    assert [record["adjusted_gap"] for record in both["comparisons"]] == pytest.approx(
        gaps, abs=0.01
    )
    assert both["spec"]["reference"] == references
    saved = ifscale.load(loans_file.parent / "out")
    own = pl.concat(one.gaps for one in alone).drop("blind_gap")
    assert saved.gaps.drop("blind_gap").collect().equals(own.collect())
    assert set(saved.findings["reference"]) == {"male", "White"}


def test_several_columns_name_a_row(cli, by_branch, tmp_path):
    ids = ["--id", "number", "--id", "branch"]
    cli("audit", "t.parquet", "--decision=approved", *ids, "--out=out", "--sink=sqlite:///s.db")
    result = ifscale.load(tmp_path / "out")
    assert not {"number", "branch"} & {*result.summary["spec"]["similarity"]["gower"]["features"]}
    rows = result.rows.collect()
    assert rows["id"].struct.unnest().equals(by_branch.select("number", "branch"))
    with closing(sqlite3.connect(tmp_path / "s.db")) as sink:
        stored = sink.execute("SELECT id FROM ifscale_flagged_rows").fetchall()
    flagged = rows.filter("flagged")["id"].struct.unnest().rows()
    assert [tuple(json.loads(one)) for (one,) in stored] == flagged

    (case,) = json.loads(cli("explain", "out", '[3, "so\\"uth"]', "--json").stdout)["cases"]
    assert (case["row"], json.loads(case["id"])) == (7, [3, 'so"uth'])
    for spelling in [(3, 'so"uth'), rows["id"][7], case["id"]]:
        assert result.explain(spelling).cases == [case]
    assert "JSON array" in cli("explain", "out", "3", code=2).stderr


def test_a_repeated_combination_is_refused(by_branch):
    twice = pl.concat([by_branch, by_branch.head(1)])
    with pytest.raises(ifscale.DataError, match=r"'number' \+ 'branch' is repeated in 2 rows"):
        ifscale.audit(twice, decision="approved", id=["number", "branch"])


def test_another_option_keeps_its_last_value_and_says_so(cli, loans_file):
    twice = ["--where", "age < 30", "--where=age >= 30", "--id=application_id"]
    done = cli("audit", loans_file, "--decision=approved", *twice, "--id=application_id", "--json")
    assert json.loads(done.stdout)["spec"]["where"] == "age >= 30"
    (warning,) = (line for line in done.stderr.splitlines() if "last value" in line)
    assert warning.startswith("Warning: --where was given 2 times")


def test_explain_shows_the_groups_apart_from_the_distance(cli, tmp_path):
    rows = [(1, "F", 1, 0), (2, "M", 1, 1), (3, "M", 9, 1), (4, "F", 9, 0)]
    pl.DataFrame(rows, ["id", "sex", "x", "y"], orient="row").write_parquet(tmp_path / "t.parquet")
    cli("audit", "t.parquet", "--decision=y", "--id=id", "--group=sex", "-k1", "--out=out")
    (case,) = ifscale.load(tmp_path / "out").explain(1).cases
    (neighbour,) = case["neighbours"]
    assert case["groups"] == [{"column": "sex", "value": "F"}]
    assert (neighbour["groups"], neighbour["differences"]) == (
        [{"column": "sex", "value": "M"}],
        [],
    )
    shown = cli("explain", "out", "1").stdout
    assert "Groups: sex F" in shown
    assert ["2", "1", "M", "no", "feature", "0.000", "1"] in map(str.split, shown.splitlines())

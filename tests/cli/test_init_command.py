import sqlite3
import tomllib
from contextlib import closing

import polars as pl

import ifscale


def proposed(cli, table, tmp_path):
    table.write_parquet(tmp_path / "t.parquet")
    text = cli("init", "t.parquet").stdout
    (tmp_path / "spec.toml").write_text(text)
    return text, tomllib.loads(text), ifscale.audit(spec=tmp_path / "spec.toml")


def test_roles_are_proposed_and_the_spec_runs(cli, loans, tmp_path):
    table = loans.with_columns(
        pl.col("age").alias('odd "name"\n\x7f é'),
        model_score=pl.col("approved") * 0.5 + 0.25,
        country=pl.lit("UK"),
        tags=pl.lit(["a"]),
    )
    text, spec, result = proposed(cli, table, tmp_path)
    assert (spec["decision"], spec["id"]) == ("approved", "application_id")
    assert spec["groups"] == ["sex", "ethnicity"]
    assert not {"model_score", "country", "tags"} & set(spec["features"])
    assert 'odd "name"\n\x7f é' in spec["features"]
    assert f"int64, {loans['age'].min()} to {loans['age'].max()}, 0 missing" in text
    assert f"text, {loans['region'].n_unique()} values" in text
    assert (result.summary["rows"], result.warnings) == (600, [])


def test_an_unusual_decision_gets_its_options(cli, tmp_path):
    table = pl.DataFrame({"x": [1.5, 2.5] * 10, "verdict": ["stop", "go", "go", None] * 5})
    _, spec, result = proposed(cli, table, tmp_path)
    assert (spec["positive"], spec["drop_undecided"]) == (["stop"], True)
    assert result.summary["rows"] == 15


def test_messy_columns_are_excluded_with_the_reason(cli, tmp_path):
    (tmp_path / "t").mkdir()
    rows = [f"{n % 9},{n or 'oops'},01/02/2020,{['Yes', ' no', 'YES'][n % 3]}" for n in range(300)]
    (tmp_path / "t/1.csv").write_text("\n".join(["x,pay,day,hired", *rows]))
    (tmp_path / "t/2.csv").write_text("x,pay,day,hired,extra\n1,2,01/02/2020,No,3")
    text = cli("init", "t").stdout
    spec = tomllib.loads(text)
    assert (spec["decision"], spec["features"], "positive" in spec) == ("hired", ["x"], False)
    assert text.count("excluded  unreadable") == 3
    assert "'oops'" in text


def test_a_named_decision_with_a_few_values_beats_a_binary_column(cli, tmp_path):
    outcomes = ["approve", "approve", "refer", "decline"]
    table = pl.DataFrame({"decision": outcomes * 5, "owner": [0, 1] * 10})
    _, spec, result = proposed(cli, table, tmp_path)
    assert (spec["positive"], sorted(spec["negative"])) == (["approve"], ["decline", "refer"])
    assert result.metrics["positive_rate"].to_list() == [0.5]


def test_what_is_not_found_is_left_as_a_comment(cli, tmp_path):
    (tmp_path / "none.csv").write_text("x\n1\n5\n5\n9\n")
    assert '\n# decision = "COLUMN"' in cli("init", "none.csv").stdout
    (tmp_path / "only.csv").write_text("owner\n0\n1\n")
    text = cli("init", "only.csv").stdout
    assert 'decision = "owner"   # a guess' in text
    assert "features" not in tomllib.loads(text)


def test_a_messy_column_of_a_database_is_excluded(cli, tmp_path):
    rows = [(n % 9, n or "oops", n % 7, n % 2) for n in range(50)]
    with closing(sqlite3.connect(tmp_path / "t.db")) as database, database:
        database.execute("CREATE TABLE t (x INTEGER, pay INTEGER, z INTEGER, hired INTEGER)")
        database.executemany("INSERT INTO t VALUES (?, ?, ?, ?)", rows)
    text = cli("init", "sqlite:///t.db", "--table", "t").stdout
    assert tomllib.loads(text)["features"] == ["x", "z"]
    assert "excluded  unreadable" in text

import tomllib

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

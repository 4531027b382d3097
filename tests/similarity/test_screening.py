"""Columns that would hide a wrong are no default features."""

import numpy as np
import polars as pl
import pytest

import ifscale
from bench import planted

ID, DECISION = pl.col("id"), pl.col("decision")
ROLES = {"decision": "decision", "id": "id"}


def bank(scenario, rows, *more):
    table = planted.plant(planted.bank(rows, 5), scenario, 5)
    return table.select("id", *planted.features(table), "decision", *more)


def flags(table, **settings):
    result = ifscale.audit(table, **ROLES | settings)
    return result.rows.sort("id").collect()["flagged"].to_list(), result.summary


@pytest.mark.parametrize(
    ("column", "reason"),
    [
        (pl.format("u{}@example.org", ID), "an identifier"),
        (ID.reverse() + 7000, "an identifier"),
        (pl.when(DECISION == 1).then(pl.col("dti") / 9), "filled in"),
        (pl.when(DECISION == 0, ID % 5 > 0).then(pl.lit("debt")), "filled in"),
        (pl.when(DECISION == 1).then(pl.lit("paid")).otherwise(pl.lit("NA")), "filled in"),
        (pl.when(DECISION == 1).then(pl.col("dti") / 9).otherwise(-1), "filled in"),
        (pl.when(DECISION == 1).then(pl.col("dti") / 9).otherwise(1111), "filled in"),
        (2 * DECISION + ID % 2, "repeat the decision"),
        (pl.col("group") == "C", "restates the group"),
        (pl.col("group").rank("dense"), "restates the group"),
    ],
)
def test_such_a_column_changes_no_flag(column, reason):
    table = bank("group", 800, "group")
    found, summary = flags(table.with_columns(extra=column), groups="group")
    assert found == flags(table, groups="group")[0]
    assert reason in summary["left_out"]["extra"]
    assert any(one.startswith("Left out 'extra'") for one in summary["guesses"])


def test_names_and_labels_settle_what_values_alone_do_not():
    table = bank("clean", 600).with_columns(sex=pl.when(ID % 3 == 0).then(pl.lit("F")))
    extra = {
        "funded_amount": DECISION * pl.col("loan_amount"),
        "denial_reason": pl.when(DECISION == 0).then(ID % 9 + 1).otherwise(10),
        "title": (ID % 6).replace_strict({0: "Mrs", 3: "Miss"}, default="Mr"),
        "applicant_sex": pl.when(ID % 7 < 2).then(3).otherwise(1 + (ID % 3 == 0)),
        "Unnamed: 0": 3 * ID + ID % 2,
    }
    arrears = (1 - DECISION) * pl.col("loan_amount")  # which may be the rule
    summary = flags(table.with_columns(**extra, arrears=arrears), groups="sex")[1]
    assert {*summary["left_out"]} == {*extra}


def test_nought_for_no_credit_score_is_asked_about():
    table = bank("clean", 600).with_columns(pl.col("credit_score") * (ID % 20 > 0))
    with pytest.raises(ifscale.DataError, match=r"missing.credit_score = \[0\]"):
        flags(table)
    blank = table.with_columns(pl.col("credit_score").replace(0, None))
    assert flags(table, missing={"credit_score": [0]})[0] == flags(blank)[0]


def test_initials_name_periods_of_pay():
    pay = (5000 + ID) * pl.when(ID % 3 == 0).then(1).otherwise(12)
    basis = (ID % 3).replace_strict({0: "M"}, default="A")
    table = bank("clean", 300).with_columns(decision=pay, frequency=basis)
    with pytest.raises(ifscale.DataError, match="mixes units, as 'frequency' shows"):
        flags(table, decision_type="amount")


def test_dollars_in_thousands_are_amounts():
    table = bank("clean", 300)
    short = pl.format("${}K", pl.col("loan_amount").cast(int) // 1000)
    assert flags(table.with_columns(loan_amount=short))[0] == flags(table)[0]


def test_yes_and_y_are_one_decision():
    table = bank("clean", 300)
    words = (2 * DECISION + ID % 2).replace_strict({0: "No", 1: "N", 2: "Yes", 3: "Y"})
    assert flags(table.with_columns(decision=words))[0] == flags(table)[0]


def test_a_rule_that_refuses_some_is_no_leak():
    table = bank("clean", 800).with_columns(
        bankrupt_since=pl.when(DECISION == 0, ID % 4 == 0).then(ID % 9), rank=ID.reverse()
    )
    assert flags(table)[1]["left_out"] == {}


def test_the_only_feature_is_kept():
    table = bank("clean", 200).select("id", "decision", verdict=2 * DECISION + ID % 2)
    assert "gives the decision" in flags(table)[1]["warnings"][0]


def test_unique_text_hides_no_concentration():
    table = bank("branch", 8000, "branch").with_columns(name=pl.format("n{}", ID // 2))
    features = [*planted.features(table)]
    settings = {"leads": True, "carry": "branch", "features": features, "person": ""}
    assert ifscale.audit(table, **ROLES, **settings).concentrations["value"].to_list() == ["b07"]


@pytest.mark.parametrize("settings", [{}, {"exclude": "file"}])
def test_repeated_applications_do_not_vouch_for_each_other(settings, tmp_path):
    once = bank("flipped", 400, "applicant").rename({"applicant": "file"})
    noise = np.random.default_rng(0).normal(0, 0.3, 1600)
    table = pl.concat([once] * 4).with_columns(id=pl.int_range(1600), dti=pl.col("dti") + noise)
    table.sample(fraction=1, shuffle=True, seed=1).write_parquet(file := tmp_path / "t.parquet")
    found, summary = flags(file, **settings, out=tmp_path / "out")
    assert found == flags(table, person="file")[0]
    assert sum(found) > 10 * sum(flags(table, person="", exclude="file")[0])
    assert any("Took 'file' for the person" in one for one in summary["guesses"])
    (case,) = ifscale.load(tmp_path / "out").explain(found.index(True)).cases
    assert case["flagged"]
    assert ("file" in [one["column"] for one in case["person"]]) == (not settings)


def test_a_place_or_an_amount_is_no_person():
    rng = np.random.default_rng(0)
    table = bank("clean", 1200).with_columns(sector=pl.format("s{}", ID % 300))
    table = table.with_columns(local_rent=rng.normal(size=300)[np.arange(1200) % 300])
    assert flags(table)[1]["spec"]["person"] is None
    twice = pl.concat([bank("clean", 600)] * 2).with_columns(
        id=pl.int_range(1200), income=np.tile(rng.lognormal(11, 0.5, 600).astype(int), 2)
    )
    assert flags(twice)[1]["spec"]["person"] is None


def test_a_baseline_lends_its_guesses(tmp_path):
    table = bank("clean", 600).with_columns(rate=pl.when(DECISION == 1).then("dti"))
    ifscale.audit(table, **ROLES, out=tmp_path)
    assert list(flags(table.head(25), baseline=tmp_path)[1]["left_out"]) == ["rate"]


def test_a_gate_on_a_count_is_judged_without_rows():
    settings = ROLES | {"allow_empty": True}
    empty = bank("clean", 50).clear()
    assert not ifscale.audit(empty, **settings, fail_if="rows<1").passed
    assert ifscale.audit(empty, **settings, fail_if=["licc>0", "pcs<0.9"]).passed

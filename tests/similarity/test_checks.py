import polars as pl
import pytest

import ifscale

ROLES = {"decision": "approved", "id": "application_id", "groups": ["sex"]}
POSITION = pl.int_range(pl.len())


def test_an_ordinary_table_draws_none(loans):
    assert ifscale.audit(loans, **ROLES).warnings == []


@pytest.mark.parametrize(
    ("column", "phrase"),
    [
        (pl.lit(7), "is constant"),
        (POSITION.shuffle(1), "looks like an identifier"),
        (pl.format("C-{}", POSITION), "looks like an identifier"),
        (pl.col("approved") + POSITION % 97 / 100, "gives the decision 'approved' away"),
        (pl.format("{}{}", "approved", POSITION % 3), "gives the decision 'approved' away"),
        (pl.format("{}{}", "sex", POSITION % 2), "mirrors the group 'sex'"),
        (POSITION + 1000.5 * (pl.col("sex") == pl.col("sex").first()), "mirrors the group 'sex'"),
        (pl.when(POSITION == 9).then(123_456).otherwise("age"), "Outliers stretch"),
    ],
)
def test_a_bad_feature_is_named(loans, column, phrase):
    features = [*loans.drop("approved", "application_id", "sex").columns, "odd"]
    (warning,) = ifscale.audit(loans.with_columns(odd=column), **ROLES, features=features).warnings
    assert "'odd'" in warning
    assert phrase in warning


def test_a_group_as_a_feature(loans):
    (warning,) = ifscale.audit(loans, **ROLES, features=["age", "sex"]).warnings
    assert "'sex' is also a group" in warning


def test_a_one_valued_decision(loans):
    (warning,) = ifscale.audit(loans.with_columns(approved=True), **ROLES).warnings
    assert "'approved' is the same for every row" in warning


def test_a_fixed_range_cures_an_outlier(loans):
    table = loans.with_columns(age=pl.when(POSITION == 9).then(123_456).otherwise("age"))
    assert ifscale.audit(table, **ROLES, ranges={"age": [18, 90]}).warnings == []


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"match": "sex", "exclude": "copy"}, "match column 'sex' is also a group"),
        ({"groups": ["sex+region"], "features": ["age", "copy"]}, "'copy' mirrors the group 'sex'"),
        ({"features": ["age", "income"], "bins": {"age": [200]}}, "'age' has all its rows in one"),
        ({"features": ["age"], "weights": {"income": 2}}, "weights names 'income'"),
    ],
)
def test_settings_that_defeat_the_audit(loans, options, phrase):
    (warning,) = ifscale.audit(loans.with_columns(copy="sex"), **ROLES | options).warnings
    assert phrase in warning


def test_a_score_is_noticed_when_its_decision_is_rare():
    table = pl.select(score=pl.int_range(100_000).shuffle(0) / 100_000)
    (warning,) = ifscale.audit(
        table.with_columns(d=pl.col("score") > 0.9995), decision="d"
    ).warnings
    assert "'score' alone gives" in warning


def test_personal_values_stay_out_of_warnings(loans):
    table = loans.with_columns(mail=pl.format("ann{}", POSITION).replace("ann1", "ANN0"))
    warnings = " ".join(ifscale.audit(table, **ROLES, features=["age", "mail"]).warnings)
    assert "case or spacing" in warnings
    assert "ann0" not in warnings.lower()

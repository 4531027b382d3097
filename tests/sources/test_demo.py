import polars as pl
import pytest

import ifscale
from ifscale.sources.demo import ERRATIC_PURPOSE, ERRATIC_REGION, PENALISED_SEX, loan_applications

ROWS = 30_000
IN_POCKET = (pl.col("region") == ERRATIC_REGION) & (pl.col("purpose") == ERRATIC_PURPOSE)


@pytest.fixture(scope="module")
def loans():
    return loan_applications(ROWS)


def approval_rate(table, condition):
    return table.filter(condition)["approved"].mean()


def test_the_seed_decides_the_table():
    assert loan_applications(200, seed=1).equals(loan_applications(200, seed=1))
    assert not loan_applications(200, seed=1).equals(loan_applications(200, seed=2))


@pytest.mark.parametrize("rows", [0, 1, 7])
def test_any_size_has_the_same_columns(loans, rows):
    table = loan_applications(rows)
    assert (table.height, table.schema) == (rows, loans.schema)


def test_ids_are_unique_and_only_a_few_features_are_missing(loans):
    assert loans["application_id"].n_unique() == ROWS
    assert loans["approved"].dtype == pl.Boolean
    missing = {column.name: column.null_count() for column in loans if column.has_nulls()}
    assert missing.keys() == {"income", "housing"}
    assert max(missing.values()) < 0.03 * ROWS


@pytest.mark.parametrize(
    "pair", [("income", "loan_amount"), ("income", "credit_score"), ("loan_amount", "term_months")]
)
def test_columns_move_together(loans, pair):
    assert loans.select(pl.corr(*pair)).item() > 0.25


def test_credit_score_drives_decisions_except_in_the_pocket(loans):
    def gap(table):
        score = pl.col("credit_score")
        return approval_rate(table, score > 720) - approval_rate(table, score < 620)

    assert gap(loans.filter(~IN_POCKET)) > 0.7
    assert abs(gap(loans.filter(IN_POCKET))) < 0.15


def test_one_sex_is_mildly_penalised(loans):
    penalised = pl.col("sex") == PENALISED_SEX
    assert 0.04 < approval_rate(loans, ~penalised) - approval_rate(loans, penalised) < 0.15


def test_an_audit_finds_the_pocket(loans):
    result = ifscale.audit(
        loans, decision="approved", id="application_id", groups=["sex", "ethnicity"]
    )
    flagged = loans.with_columns(result.rows.sort("row").collect()["flagged"])
    inside, outside = (flagged.filter(where)["flagged"].mean() for where in (IN_POCKET, ~IN_POCKET))
    assert inside > 3 * outside

"""A synthetic loan book with two planted faults for an audit to find.

The lender follows a sensible rule with a little noise, except that it marks women down and
decides business loans in the North by the toss of a coin. `branch_applications` adds a third:
one branch refuses some of those whom the rule approves.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

PENALISED_SEX = "female"
ERRATIC_REGION = "North"
ERRATIC_PURPOSE = "business"
HARSH_BRANCH = "b07"

_BRANCHES = [f"b{number:02}" for number in range(1, 13)]
_WRONGLY_REFUSED = 0.25  # of those whom the harsh branch should approve

# Both in points of the lender's merit score, whose standard deviation is about 3.
_PENALTY = 0.7
_NOISE = 0.35


class _Purpose(NamedTuple):
    share: float
    amount_to_income: float
    merit: float


class _Employment(NamedTuple):
    income_factor: float
    merit: float


_REGIONS = {"North": 0.22, "South": 0.28, "East": 0.16, "West": 0.16, "Capital": 0.18}
_ETHNICITIES = {"White": 0.7, "Asian": 0.13, "Black": 0.1, "Mixed": 0.04, "Other": 0.03}
_PURPOSES = {
    "car": _Purpose(0.28, 0.28, 0.3),
    "debt consolidation": _Purpose(0.27, 0.24, -0.5),
    "home improvement": _Purpose(0.2, 0.3, 0.4),
    "business": _Purpose(0.15, 0.45, -0.2),
    "education": _Purpose(0.1, 0.18, 0.0),
}
_EMPLOYMENTS = {
    "salaried": _Employment(1.0, 0.6),
    "self-employed": _Employment(1.05, -0.2),
    "part-time": _Employment(0.55, -0.5),
    "unemployed": _Employment(0.35, -3.0),
    "retired": _Employment(0.65, 0.2),
}


def loan_applications(rows: int, seed: int = 0, penalty: float = _PENALTY) -> pl.DataFrame:
    """Applications and the lender's decisions; the same table for the same rows and seed.

    `sex` and `ethnicity` are the groups, `approved` is the decision, and every other column but
    `application_id` is a feature. Ethnicity plays no part in the decision.
    """
    rng = np.random.default_rng(seed)
    applications = _with_loans(_applicants(rng, rows), rng)
    decided = applications.with_columns(approved=_decisions(applications, rng, penalty))
    return decided.with_columns(
        _sometimes_missing("income", 0.015, rng, rows),
        _sometimes_missing("housing", 0.01, rng, rows),
    )


def branch_applications(rows: int, seed: int = 0, penalty: float = _PENALTY) -> pl.DataFrame:
    """The same applications, each with the `branch` that decided it, which is not a feature."""
    rng = np.random.default_rng([seed, 1])
    branch = pl.Series(_BRANCHES).gather(rng.integers(len(_BRANCHES), size=rows))
    wronged = (branch == HARSH_BRANCH) & pl.Series(rng.random(rows) < _WRONGLY_REFUSED)
    return loan_applications(rows, seed, penalty).with_columns(
        pl.col("approved") & ~wronged, branch=branch
    )


def planted_gaps(rows: int, seed: int = 0) -> tuple[float, float]:
    """The shares of women, and of the harsh branch's applicants, whom each fault gets refused."""
    table = branch_applications(rows, seed)

    def lost(without: pl.DataFrame, members: pl.Series) -> float:
        return float((without["approved"] & ~table["approved"]).filter(members).to_numpy().mean())

    return (
        lost(branch_applications(rows, seed, penalty=0), table["sex"] == PENALISED_SEX),
        lost(loan_applications(rows, seed), table["branch"] == HARSH_BRANCH),
    )


def _applicants(rng: np.random.Generator, rows: int) -> pl.DataFrame:
    age = np.round(18 + 62 * rng.beta(2, 3.2, rows))
    region = _choose(rng, _REGIONS, rows)
    working = {"salaried": 0.68, "self-employed": 0.14, "part-time": 0.13, "unemployed": 0.05}
    employment = _choose(rng, working, rows).set(
        pl.Series(age > rng.normal(65, 3, rows)), "retired"
    )

    # Unseen means, which tie income, housing and credit history together.
    means = rng.normal(size=rows)
    career = 0.1 - ((age - 48) / 42) ** 2
    income = (
        42_000
        * np.exp(career + 0.3 * means + rng.normal(0, 0.2, rows))
        * _look_up(employment, {name: job.income_factor for name, job in _EMPLOYMENTS.items()})
        * np.where(region == "Capital", 1.25, 1.0)
    )
    settled = (age - 40) / 14 + 0.5 * means + rng.normal(0, 0.7, rows)
    housing = np.array(["rent", "mortgage", "own"])[np.digitize(settled, [-0.2, 1.2])]
    credit_score = 670 + 1.1 * (age - 40) + 35 * means + rng.normal(0, 50, rows)

    return pl.DataFrame(
        {
            "application_id": np.arange(100_001, 100_001 + rows),
            "sex": _choose(rng, {"female": 0.48, "male": 0.52}, rows),
            "ethnicity": _choose(rng, _ETHNICITIES, rows),
            "age": age.astype(np.int64),
            "region": region,
            "employment": employment,
            "housing": pl.Series(housing, dtype=pl.String),
            "income": _rounded(income, step=500, low=6_000, high=200_000),
            "credit_score": _rounded(credit_score, step=1, low=300, high=850),
        }
    )


def _with_loans(applicants: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    rows = applicants.height
    purpose = _choose(rng, {name: kind.share for name, kind in _PURPOSES.items()}, rows)
    usual = _look_up(purpose, {name: kind.amount_to_income for name, kind in _PURPOSES.items()})
    amount = applicants["income"].to_numpy() * usual * rng.lognormal(0, 0.45, rows)
    years = 3 + 1.3 * np.log(amount / 10_000) + rng.normal(0, 0.6, rows)
    return applicants.with_columns(
        purpose=purpose,
        loan_amount=_rounded(amount, step=500, low=1_000, high=60_000),
        term_months=_rounded(12 * years, step=12, low=12, high=60),
    )


def _decisions(applications: pl.DataFrame, rng: np.random.Generator, penalty: float) -> pl.Series:
    rows = applications.height
    yearly_repayment = 12 * pl.col("loan_amount") / pl.col("term_months")
    merit = (
        1.1
        + (pl.col("credit_score") - 670) / 26
        - 14 * (yearly_repayment / pl.col("income") - 0.1)
        + pl.col("employment").replace_strict({n: job.merit for n, job in _EMPLOYMENTS.items()})
        + pl.col("purpose").replace_strict({n: kind.merit for n, kind in _PURPOSES.items()})
        - 0.6 * (pl.col("housing") == "rent")
        - penalty * (pl.col("sex") == PENALISED_SEX)
        + pl.Series(rng.normal(0, _NOISE, rows))
    )
    erratic = (pl.col("region") == ERRATIC_REGION) & (pl.col("purpose") == ERRATIC_PURPOSE)
    coin = pl.Series(rng.random(rows) < 0.5)
    return applications.select(pl.when(erratic).then(coin).otherwise(merit > 0)).to_series()


def _choose(rng: np.random.Generator, shares: Mapping[str, float], rows: int) -> pl.Series:
    return pl.Series(list(shares)).gather(rng.choice(len(shares), rows, p=list(shares.values())))


def _look_up(names: pl.Series, values: Mapping[str, float]) -> NDArray[np.float64]:
    return names.replace_strict(values, return_dtype=pl.Float64).to_numpy()


def _rounded(values: NDArray[np.float64], *, step: int, low: int, high: int) -> NDArray[np.int64]:
    return np.clip(np.round(values / step) * step, low, high).astype(np.int64)


def _sometimes_missing(name: str, share: float, rng: np.random.Generator, rows: int) -> pl.Expr:
    return pl.when(pl.Series(rng.random(rows) >= share)).then(pl.col(name)).alias(name)

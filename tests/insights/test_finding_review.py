import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import ifscale
from tests import naive

pytestmark = pytest.mark.usefixtures("smooth_adjustments")

ROLES = {"decision": "approved", "id": "key", "features": ["score", "debt"]}


def lender(seed=0, rows=3000, women=1.0, harsh=1.5, everybody=0.0):
    rng = np.random.default_rng(seed)
    score, debt = rng.integers(20, size=rows), rng.integers(8, size=rows)
    sex, branch = rng.choice(["f", "m"], rows), rng.integers(5, size=rows)
    fair = (score - debt - 5) / 3
    odds = fair - women * (sex == "f") - harsh * (branch == 2) - everybody
    columns = {"score": score, "debt": debt, "sex": sex, "branch": branch, "fair": fair}
    columns |= {"key": seed * rows + rng.permutation(rows), "shop": rng.choice(["n", "s"], rows)}
    return pl.DataFrame(columns | {"approved": rng.random(rows) < expit(odds)})


def number_of(result, **fields):
    return result.findings.with_row_index("n", 1).filter(status="found", **fields)["n"][0]


def assert_as_brute_force(review, table, settings, may_compare):
    measure, keys = naive.similarities(table, settings)["gower"], table["key"].to_list()
    allowed = table.select(may_compare).to_series()
    for (_,), case in review.group_by("case"):
        nearest = [
            pair for pair in measure.candidates(keys.index(case["id"][0])) if allowed[pair[1]]
        ]
        due = [(keys[row], pytest.approx(float(distance))) for distance, row in nearest[:3]]
        assert case[1:]["id", "distance"].rows() == due


@pytest.fixture(scope="module")
def loans(smooth_adjustments):
    table = lender()
    return table, ifscale.audit(table, **ROLES, match="shop", reference="sex=m", carry="branch")


def test_a_gap_lists_the_refused_whom_the_reference_would_have_approved(loans):
    table, result = loans
    everyone = result.review(finding=number_of(result, kind="gap"), top="all")
    people = everyone.filter(role="person").join(table, left_on="id", right_on="key")
    assert set(people["id"]) == set(table.filter(sex="f", approved=False)["key"])
    assert everyone.filter(role="person")["expected_elsewhere"].is_sorted()
    truth = 1 - expit(people["fair"].to_numpy() - 1.5 * (people["branch"] == 2).to_numpy())
    assert np.abs(people["expected_elsewhere"].to_numpy() - truth).mean() < 0.03
    is_other = (pl.col("sex") == "m") & pl.col("approved")
    assert_as_brute_force(
        everyone.filter(pl.col("case") < 9), table, ROLES | {"match": ["shop"]}, is_other
    )


def test_a_unit_is_set_beside_the_other_units(loans):
    table, result = loans
    finding = result.findings.filter(kind="unit", status="found", value="2").row(0, named=True)
    review = result.review(finding=finding["id"], top=8)
    assert review.filter(role="person")["branch", "decision"].unique().rows() == [(2, False)]
    is_other = (pl.col("branch") != 2) & pl.col("approved")
    assert_as_brute_force(review, table, ROLES | {"match": ["shop"]}, is_other)


def test_a_group_that_gains_lists_those_who_gained():
    result = ifscale.audit(lender(harsh=0), **ROLES, reference="sex=f")
    shown = result.review(finding=1, top=20)["role", "sex", "decision"].unique().rows()
    assert set(shown) == {("person", "m", True), ("nearest", "f", False)}


def test_a_class_is_set_against_the_rest():
    table = lender(harsh=0).with_columns(
        approved=pl.when("approved").then(pl.lit("yes")).otherwise(pl.col("shop"))
    )
    result = ifscale.audit(table, **ROLES, decision_type="classes", reference="sex=m")
    review = result.review(finding=number_of(result, decision_class="yes"), top=30)
    assert set(review.filter(role="person")["decision"]) == {"n", "s"}
    assert set(review.filter(role="nearest")["decision"]) == {"yes"}


@pytest.mark.parametrize("is_saved", [False, True])
def test_under_against_a_shift_draws_on_the_population_and_a_gap_on_the_day(tmp_path, is_saved):
    past, day = tmp_path / "past.parquet", tmp_path / "day.parquet"
    lender(0, women=0, harsh=0).write_parquet(past)
    lender(1, harsh=0, everybody=1).write_parquet(day)
    if is_saved:
        ifscale.Population.build(past, **ROLES, groups="sex", out=(past := tmp_path / "saved"))
    ifscale.audit(day, **ROLES, against=past, reference="sex=m", out=tmp_path / "out")
    result = ifscale.load(tmp_path / "out")
    shift = result.review(finding=number_of(result, kind="shift", value="f"), top=10)
    assert shift.filter(role="person")["sex", "decision"].unique().rows() == [("f", False)]
    assert shift["expected_elsewhere"].max() < 0.1
    assert (
        shift.filter(role="nearest")["id"].max() < 3000 <= shift.filter(role="person")["id"].min()
    )
    gap = result.review(finding=number_of(result, kind="gap"), top=10)
    assert (gap["id"].min() >= 3000, len(gap)) == (True, 40)


def test_a_concentration_may_be_in_a_band_of_an_intersection():
    table = lender(rows=2000)
    is_odd = (pl.col("debt") > 5) & (pl.col("key") % 8 == 0)
    table = table.with_columns(approved=(pl.col("score") > 9) ^ is_odd)
    groups = {"groups": [["debt", "sex"]], "bands": {"debt": [6]}}
    result = ifscale.audit(table, **ROLES | {"features": ["score"]}, **groups, leads=True)
    leads = result.review(finding=number_of(result, kind="concentration")).filter(role="lead")
    assert set(leads["id"]) <= set(table.filter(is_odd)["key"])
    assert len(leads) > 20


def test_where_takes_every_column_of_the_list(loans):
    _, result = loans
    everyone = result.review(finding=1, top="all")
    people = everyone.with_columns(pl.col("distance").min().over("case")).filter(role="person")
    for name in everyone.columns:
        chosen = result.review(finding=1, top=3, where=f'"{name}" IS NOT NULL')
        due = people.filter(pl.col(name).is_not_null())["id"][:3]
        assert chosen.filter(role="person")["id"].to_list() == due.to_list(), name
    far = result.review(finding=1, where="distance > 0.1").filter(role="person")["id"]
    assert 0 < len(far) == len(people.filter(pl.col("distance") > 0.1))


def test_a_person_without_a_comparator_is_told_why():
    table = lender(harsh=0)
    alone = (pl.col("sex") == "f") & (pl.col("score") == 19)
    table = table.with_columns(shop=pl.when(alone).then(pl.lit("w")).otherwise("shop"))
    result = ifscale.audit(table, **ROLES, match="shop", reference="sex=m")
    review = result.review(finding=1, top="all")
    why = "Nobody among men got another outcome while alike in shop."
    assert review["shop", "no_comparator"].drop_nulls().unique().rows() == [("w", why)]
    assert review.filter(shop="w")["case"].is_unique().all()


def payroll(seed, rows=4000):
    rng = np.random.default_rng(seed)
    grade, years = rng.integers(1, 9, rows), rng.integers(30, size=rows)
    sex, office = rng.choice(["f", "m"], rows), rng.choice(["a", "b", "c"], rows)
    fair = 22_000 * 1.25**grade * 1.01**years
    owed = 0.15 * fair * ((sex == "f") & (rng.random(rows) < 0.2))
    pay = (fair - owed) * rng.normal(1, 0.03, rows)
    columns = {"grade": grade, "years": years, "sex": sex, "office": office, "pay": pay}
    return pl.DataFrame(columns | {"owed": owed}).with_row_index("id")


PAY = {"decision": "pay", "decision_type": "amount", "id": "id", "exclude": "owed"}


@pytest.mark.parametrize("seed", [0, 1])
def test_the_underpaid_of_every_grade_come_first_with_what_they_are_owed(seed):
    table = payroll(seed)
    result = ifscale.audit(table, **PAY, favourable="high", reference="sex=m", carry="office")
    review = result.review(finding=1, top="all")
    people = review.filter(role="person").join(table["id", "owed"], "id", maintain_order="left")
    top = people.head(200)
    assert (top["owed"] > 0).mean() >= 0.95
    assert top["grade"].value_counts()["count"].to_list() == pytest.approx([25] * 8, abs=17)
    due = (top["owed"] / 0.15 - top["decision"]).filter(top["owed"] > 0)
    assert top.filter(pl.col("owed") > 0)["shortfall"].to_numpy() == pytest.approx(due, rel=0.1)
    wronged = people.filter(pl.col("owed") > 0).group_by("grade").agg(pl.sum("shortfall", "owed"))
    assert wronged["shortfall"].to_list() == pytest.approx(wronged["owed"].to_list(), rel=0.1)
    assert (people["fair_amount"] - people["decision"] - people["shortfall"]).abs().max() < 1e-6
    more = review.with_columns(pl.col("decision") - pl.col("decision").first().over("case"))
    assert more.filter(role="nearest")["decision"].min() > 0
    assert review["no_comparator"].null_count() > 0.999 * len(review)

    totals = result.shortfalls(1)
    assert totals[0, "shortfall"] == pytest.approx(people["shortfall"].sum())
    assert totals[0, "net_shortfall"] == pytest.approx(result.findings[0, "affected"], rel=0.03)
    offices = people.group_by("office").agg(pl.sum("shortfall"))
    by_office = dict(totals.filter(column="office")["value", "shortfall"].rows())
    assert by_office == pytest.approx(dict(offices.rows()))


@pytest.mark.parametrize(
    ("wronged", "fields"),
    [
        (pl.col("grade") > 6, {"kind": "gap"}),
        (pl.col("office") == "c", {"kind": "gap"}),
        (pl.col("office") == "c", {"kind": "unit", "value": "c", "group": "sex=f"}),
    ],
)
def test_a_wrong_in_some_grades_or_offices_does_not_lower_the_fair_amounts(wronged, fields):
    rng, table = np.random.default_rng(0), payroll(0, 2000)
    job = rng.integers(150, size=len(table))
    fair = 22_000 * 1.25 ** pl.col("grade") * pl.when(office="c").then(1.15).otherwise(1)
    fair *= pl.Series(rng.lognormal(0, 0.1, 150)[job])
    owed = 0.15 * fair * (wronged & (pl.col("sex") == "f"))
    pay = (fair - owed) * pl.Series(rng.normal(1, 0.01, len(table)))
    table = table.with_columns(pay=pay, owed=owed, job=pl.Series(job).cast(pl.String) + "j")
    result = ifscale.audit(table, **PAY, favourable="high", reference="sex=m", carry="office")
    review = result.review(finding=number_of(result, **fields))
    top = review.filter(role="person").join(table["id", "owed"], "id")
    assert (top["owed"] > 0).mean() >= 0.95
    assert top["shortfall"].sum() == pytest.approx(top["owed"].sum(), rel=0.1)
    others = review.filter(role="nearest")
    assert set(others["sex"]) == {"m"}
    assert "group" not in fields or set(others["office"]) == {"c"}


@pytest.mark.parametrize(("favourable", "sign"), [("low", -1), (None, 1)])
def test_a_shortfall_is_positive_only_for_a_loss(favourable, sign):
    result = ifscale.audit(payroll(0, 1000), **PAY, favourable=favourable, reference="sex=m")
    people = result.review(finding=1, top="all").filter(role="person")
    assert (people["decision"] < people["fair_amount"]).all()
    assert set(people["shortfall"].sign()) == {sign}


def test_a_finding_that_is_about_nobody_says_so():
    table = lender(rows=600, harsh=0)
    result = ifscale.audit(table, **ROLES, reference="sex=m", carry="branch")
    for finding, message in [
        (2, "nobody to list"),
        (3, "It has 2 findings"),
        ("gap", "such as gap-"),
    ]:
        with pytest.raises(ifscale.SpecError, match=message):
            result.review(finding=finding)
    with pytest.raises(ifscale.SpecError, match="behind a finding with finding="):
        result.review()


def test_few_noisy_reference_rows_do_not_set_the_fair_amounts_alone(shared_data):
    result = ifscale.audit(spec=shared_data / "real" / "wages.toml")
    people = result.review(finding=1, top=5).filter(role="person")
    assert people["fair_amount"].max() < 15  # men's mean is 10, and a model of them alone gives 33


def test_boston(shared_data):
    result = ifscale.audit(spec=shared_data / "real" / "boston.toml")
    review = result.review(finding=1, top=40)
    counts = review.group_by("role", "afam", "decision").len().rows()
    assert set(counts) == {("person", "yes", "yes", 40), ("nearest", "no", "no", 120)}
    table = pl.read_parquet(shared_data / "real" / "boston.parquet").rename({"id": "key"})
    settings = {
        "decision": "deny",
        "features": result.summary["spec"]["similarity"]["gower"]["features"],
    }
    is_other = (pl.col("afam") == "no") & (pl.col("deny") == "no")
    assert_as_brute_force(review, table, settings, is_other)

"""A pricing audit, from the gap between groups to the people behind it."""

import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ifscale
from bench.planted import bank, features, plant
from bench.pricing import with_shares

pytestmark = pytest.mark.slow

BOOK = plant(bank(12_000), "clean")
FEATURES = features(BOOK)
IS_OVERCHARGED = (pl.col("branch") == "b07") & (pl.col("id") % 8 == 0)
BOOK = BOOK.with_columns(wronged=IS_OVERCHARGED, weight=1 + pl.col("id") % 3)
CHARGED = BOOK.with_columns(pl.col("apr") + 0.12 * (pl.col("group") == "C") + 0.9 * IS_OVERCHARGED)
COMMON = {"id": "id", "features": FEATURES}
PRICE = COMMON | {"decision": "apr", "decision_type": "amount", "within": 0.25}
TIERS = COMMON | {"decision": "outcome", "decision_type": "classes"}
LEADS = {"leads": True, "carry": "branch"}


@pytest.fixture(scope="module")
def priced():
    better = {"better": {"credit_score": "high"}, "favourable": "low", "lead_below": 0.005}
    return ifscale.audit(CHARGED, **PRICE, **LEADS, **better, reference="group=A", report=True)


def test_a_surcharge_is_found_in_its_own_unit_and_only_where_it_is(priced):
    b, c = priced.comparisons.to_dicts()
    assert (b["disparity"], c["disparity"]) == (False, True)
    assert c["interval"][0] < 0.12 < c["interval"][1] < c["interval"][0] + 0.04
    assert c["own_rate"] - c["reference_rate"] == pytest.approx(c["gap"])
    assert "% more apr than similar people with group = A, a gap of 0.12" in priced.report()


def test_overcharged_borrowers_are_the_leads_and_their_branch_is_named(priced):
    rows = priced.rows.collect()
    leads, wronged = set(rows.filter("lead")["id"]), set(BOOK.filter("wronged")["id"])
    assert wronged <= leads
    assert len(leads) < 1.5 * len(wronged)
    assert (rows["expected"] < 0.005).sum() > len(leads)  # the others are too near the model
    assert (rows["expected"] < 0.3).mean() == pytest.approx(0.3, abs=0.01)
    assert priced.concentrations["value"].to_list() == ["b07"]


def test_comparators_paid_otherwise_by_more_than_within(priced):
    cases = priced.review(top=20).partition_by("case")
    assert len(cases) == 20
    for case in cases:
        lead, others = case.row(0, named=True), case[1:]
        assert others["role"].to_list() == ["nearest"] * 3 + ["dominant"]
        assert (others["decision"] - lead["decision"]).abs().min() > 0.25
        assert set(others["group"]) == {"A"}
        dominant = others.row(-1, named=True)
        cheaper, higher = (dominant[n] - lead[n] for n in ("decision", "credit_score"))
        assert cheaper * higher >= 0


def test_explain_speaks_of_the_amount(priced):
    (case,) = priced.explain(worst=1).cases
    mean = sum(float(one["decision"]) * one["weight"] for one in case["neighbours"]) / 5
    assert case["excess"] == pytest.approx(float(case["decision"]) - mean)
    assert " more, and so worse, than the 5 people most like them" in case["sentence"]
    assert case["sentence"].endswith("a lead.")


def test_a_branch_with_noisier_prices_is_no_concentration():
    rng, is_large = np.random.default_rng(0), BOOK["product"] == "jumbo"
    noise = rng.normal(0, np.where(is_large, 1, 0.01))
    desk = np.where(rng.random(len(BOOK)) < np.where(is_large, 0.7, 0.03), "large", "usual")
    table = BOOK.with_columns(pl.col("apr") + noise, branch=desk)
    result = ifscale.audit(table, **PRICE, **LEADS, lead_below=0.02)
    assert result.metrics["leads"][0] > 20
    assert result.concentrations.is_empty()


def test_groups_known_only_as_probabilities_show_the_whole_surcharge():
    table = with_shares(BOOK).with_columns(pl.col("apr") + 0.12 * (pl.col("group") == "C"))
    shares = {"race": ["p_A", "p_B", "p_C"]}
    result = ifscale.audit(table, **PRICE, group_shares=shares, reference="race=p_A")
    b, c = result.comparisons.to_dicts()
    assert (b["disparity"], c["disparity"]) == (False, True)
    assert c["interval"][0] < 0.12 < c["interval"][1] < 0.16
    assert result.groups["rows"].to_list() == [round(table[one].sum()) for one in shares["race"]]


def test_weights_choose_whose_gap_counts():
    is_heavy = pl.col("purpose") == "purchase"
    table = BOOK.with_columns(
        pl.col("apr") + 0.3 * (is_heavy & (pl.col("group") == "B")), weight=is_heavy
    )
    result = ifscale.audit(table, **PRICE, reference="group=A", row_weight="weight")
    assert result.comparisons["adjusted_gap"][0] == pytest.approx(0.3, abs=0.02)


def test_classes_have_leads_comparators_and_a_gap_each():
    is_held = (pl.col("group") == "C") & (pl.col("outcome") == "approved") & (pl.col("id") % 3 == 0)
    table = BOOK.with_columns(
        outcome=pl.when(is_held).then(pl.lit("referred")).otherwise("outcome"), wronged=is_held
    )
    result = ifscale.audit(table, **TIERS, leads=True, reference="group=A", report=True)
    found = result.comparisons.filter("disparity")
    assert found.select("value", "decision_class", pl.col("adjusted_gap") > 0).rows() == [
        ("C", "approved", False),
        ("C", "referred", True),
    ]
    leads = set(result.rows.filter("lead").collect()["id"])
    assert len(leads & set(table.filter("wronged")["id"])) > 0.8 * len(leads) > 100
    assert result.classes["leads"].sum() == len(leads)
    assert result.concentrations["value"].to_list() == ["C"]
    for case in result.review(top=10).partition_by("case"):
        assert case["decision"][0] not in case["decision"][1:]
    assert "Of those, 100% got approved." in repr(result.explain(worst=20))
    assert "Neighbours with referred" in result.report()
    assert "settings tried" not in result.report()


@pytest.mark.parametrize("settings", [PRICE, TIERS], ids=["amount", "classes"])
def test_a_table_against_itself_saved_is_its_own_audit(settings, tmp_path):
    table, settings = CHARGED.head(3_000), settings | {"leads": True, "row_weight": "weight"}
    ifscale.Population.build(table, **settings, out=tmp_path / "saved")
    own, against = (
        ifscale.audit(table, **settings),
        ifscale.audit(table, against=tmp_path / "saved"),
    )
    assert_frame_equal(against.rows, own.rows)
    assert_frame_equal(against.review(top=5), own.review(top=5))


def test_a_new_applicant_is_checked_even_beyond_the_populations_range():
    decisions = {"apr": {"decision_type": "amount"}, "outcome": {"decision_type": "classes"}}
    population = ifscale.Population.build(BOOK, features=FEATURES, decisions=decisions, within=1)
    row = BOOK.select(FEATURES).row(0, named=True)
    price, tier = population.check(row).to_dicts()
    case, of_tier = population.explain(row).cases
    mean = np.mean([float(one["decision"]) for one in case["neighbours"]])
    assert (price["neighbour_mean"], price["excess"]) == (pytest.approx(mean), None)
    got = [one["decision"] for one in of_tier["neighbours"]]
    assert (
        got.count(tier["neighbour_class"]) == 5 * tier["neighbour_rate"] == max(map(got.count, got))
    )
    assert "On average, the 5 people most like them got apr = " in case["sentence"]
    assert population.check(row | {"apr": 97.5})["excess"][0] == pytest.approx(97.5 - mean)
    with pytest.raises(ifscale.DataError, match=r"'apr' has 99, far from.*no value"):
        population.check(row | {"apr": 99})
    with pytest.raises(ifscale.DataError, match=r"'Approved' \(1\), which the population lacks"):
        population.check(row | {"outcome": "Approved"})


@pytest.mark.parametrize("mode", ["sample", pytest.param("approx", marks=pytest.mark.slow)])
def test_intervals_hold_the_exact_figures(mode):
    decisions = {"apr": {"decision_type": "amount"}, "outcome": {"decision_type": "classes"}}
    settings = COMMON | {"decisions": decisions, "within": 0.25, "row_weight": "weight"}
    settings |= {"groups": "group", "group_shares": {"race": ["p_A", "p_B", "p_C"]}}
    table = with_shares(CHARGED.head(4_000))
    exact, held = ifscale.audit(table, **settings).summary, []
    for seed in range(4):
        rough = {"mode": mode, "seed": seed, "sample_size": 700, "target_recall": 0.8}
        found = ifscale.audit(table, **settings, **rough).summary
        for section in ("metrics", "groups", "classes"):
            for record, truth in zip(found[section], exact[section], strict=True):
                ends = {name: one for name, one in record["intervals"].items() if name in truth}
                assert ("mean_excess" in ends) == (record["decision_column"] == "apr")
                held += [a - 1e-9 <= truth[name] <= b + 1e-9 for name, (a, b) in ends.items()]
        low, high = found["metrics"][0]["intervals"]["mean_excess"]
        assert high - low < {"sample": 0.07, "approx": 0.1}[mode]
    assert np.mean(held) > 0.95


def test_gates_are_in_the_amounts_unit_and_pass_over_other_types(cli, tmp_path):
    CHARGED.head(3_000).with_columns(pl.col("apr") * 100).write_parquet(tmp_path / "t.parquet")
    (tmp_path / "spec.toml").write_text(f"""
        input = "t.parquet"
        features = {FEATURES}
        reference = "group=A"
        decisions.decision = {{}}
        decisions.apr = {{decision_type = "amount", within = 25}}
        [[gate]]
        when = "adjusted_gap > 5"
        decision = "apr"
    """)
    more = ["--warn-if=positive_rate<0.1", "--warn-if=mean_excess>50"]
    summary = json.loads(cli("audit", "--spec=spec.toml", *more, "--json", code=3).stdout)
    assert [(one["decision_column"], one["group"], one["verdict"]) for one in summary["gates"]] == [
        ("apr", "group=B", "pass"),
        ("apr", "group=C", "fail"),
        ("decision", None, "pass"),
        ("apr", None, "pass"),
    ]


def test_the_command_line_tells_it_in_the_outcomes_terms(cli, tmp_path):
    CHARGED.head(3_000).write_csv(tmp_path / "t.csv")
    audit = ["audit", "t.csv", "--id=id", f"--features={','.join(FEATURES)}", "--group=group"]
    refusal = cli(*audit, "--decision=outcome", code=1).stderr
    assert "--decision-type classes" in refusal
    shown = cli(*audit, "--decision=outcome", "--decision-type=classes", "--verbose").stdout
    assert "of those who got outcome = referred" in shown
    price = ["--decision=apr", "--decision-type=amount", "--within=0.25", "--row-weight=weight"]
    shown = cli(*audit, *price, "--leads", "--out=a", "--report").stdout
    assert "by weight) are flagged: their apr is over 0.25 from the mean of the 5 people" in shown
    assert "more than the 5 people most like them" in cli("explain", "a", "--worst=1").stdout
    assert "review.xlsx" in cli("review", "a", "--out=review.xlsx").stdout


def test_an_empty_day_has_the_same_columns():
    settings = COMMON | {"decisions": {"apr": {"decision_type": "amount"}}, "row_weight": "weight"}
    empty = ifscale.audit(BOOK.clear(), **settings, allow_empty=True)
    assert empty.rows.collect_schema() == ifscale.audit(BOOK[:50], **settings).rows.collect_schema()


def test_neighbours_and_scorers_take_classes_and_probabilities():
    from sklearn.naive_bayes import GaussianNB

    table = BOOK.head(2_000)
    x = table.select("credit_score", "ltv", "dti")
    neighbours = ifscale.Neighbours(x)
    for settings in (PRICE, TIERS):
        typed = {key: settings.get(key) for key in ("decision_type", "within")}
        audited = ifscale.audit(table, **settings | {"features": x.columns}).metrics
        scored = neighbours.score(table.select(settings["decision"]), **typed)
        assert_frame_equal(scored, audited.select(scored.columns), check_dtypes=False)
    model = GaussianNB().fit(x, table["decision"])
    chances = model.predict_proba(x)[:, 1]
    excess = ifscale.audit(x.with_columns(p=chances), decision="p", decision_type="amount").rows
    classic = 1 - excess.collect()["excess"].abs().mean()
    assert ifscale.scorer("consistency", decision_type="amount")(model, x) == pytest.approx(classic)
    model = GaussianNB().fit(x, table["outcome"])
    expected = neighbours.score(model.predict(x), decision_type="classes")["pcs"].item()
    assert ifscale.scorer("pcs", decision_type="classes")(model, x) == expected


def test_a_price_is_not_advised_to_be_classes():
    with pytest.raises(ifscale.DataError, match='decision_type="amount"') as refusal:
        ifscale.audit(BOOK, **COMMON, decision="apr")
    assert "classes" not in str(refusal.value)

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ifscale
from bench import planted
from bench.leads import CHANCES, near, salaries

pytestmark = pytest.mark.usefixtures("smooth_adjustments")

ROLES = {"decision": "decision", "id": "id", "groups": "group", "carry": "branch"}


def bank(scenario, rows=6000, seed=5):
    return planted.plant(planted.bank(rows, seed), scenario, seed)


def audit(table, **settings):
    return ifscale.audit(table, spec=ROLES, features=planted.features(table), **settings)


@pytest.fixture(scope="module")
def harsh():
    table = bank("branch", 12_000)
    return table, audit(table, leads=True, k=[3, 5])


def test_the_wronged_come_first_and_their_branch_is_named(harsh):
    table, result = harsh
    rows = result.rows.filter(k=5).collect().with_columns(table["wronged"])
    assert rows.sort("expected").head(table["wronged"].sum())["wronged"].mean() > 0.9
    assert rows["lead"].equals((rows["expected"] < 0.05).alias("lead"))
    assert rows["carry_branch"].to_list() == table["branch"].to_list()
    (found,) = result.summary["concentrations"]
    own = rows.filter(carry_branch="b07")
    assert (found["column"], found["value"]) == ("branch", "b07")
    assert (found["rows"], found["leads"]) == (len(own), own["lead"].sum())
    assert found["expected_leads"] < 2
    (model,) = result.summary["models"]
    assert model["auc"] > 0.98
    assert model["columns"] == planted.features(table)
    assert result.warnings == []


def test_the_metrics_count_the_rows(harsh):
    _, result = harsh
    rows = result.rows.collect()
    for record in [*result.summary["metrics"], *result.summary["groups"]]:
        own = rows.filter(k=record["k"])
        own = own.filter(group_group=record["value"]) if "value" in record else own
        expected = {
            "leads": own["lead"].sum(),
            "lead_rate": own["lead"].mean(),
            "lead_rate_positive": own.filter("positive")["lead"].mean(),
            "lead_rate_negative": own.filter(positive=False)["lead"].mean(),
            "explained_flags": (own.filter("flagged")["expected"] >= 0.5).mean(),
        }
        assert {name: record[name] for name in expected} == pytest.approx(expected)


def test_without_leads_the_same_audit_has_nulls(harsh):
    table, result = harsh
    plain, added = audit(table, k=[3, 5]), ["expected", "lead"]
    assert plain.rows.select(added).collect().null_count().row(0) == (2 * len(table),) * 2
    assert_frame_equal(plain.rows.drop(added), result.rows.drop(*added, "sampled"))
    for without, with_leads in zip(
        plain.summary["metrics"], result.summary["metrics"], strict=True
    ):
        differing = {name for name in without if without[name] != with_leads[name]}
        assert len(differing) == 5
        assert {without[name] for name in differing} == {None}
    assert plain.concentrations.is_empty()


@pytest.mark.parametrize("scenario", ["clean", "flipped"])
def test_a_blind_rule_names_no_branch_or_group(scenario):
    result = audit(bank(scenario), leads=True)
    assert result.summary["concentrations"] == []
    if scenario == "clean":
        (record,) = result.summary["metrics"]
        assert record["lead_rate"] < 0.004 < 0.05 < record["flag_rate"]
        assert record["explained_flags"] > 0.9


def test_a_repeated_application_neither_clears_itself_nor_counts_twice():
    table = bank("flipped", 3000)
    once = (pl.col("wronged").cum_sum() == 1) & pl.col("wronged")
    table = table.with_columns(
        branch=pl.when(once | (pl.col("id") < 5)).then(pl.lit("small")).otherwise("branch")
    )
    result = audit(pl.concat([table] * 3).with_columns(id=pl.int_range(pl.len())), leads=True)
    is_lead = result.rows.collect()["lead"].head(len(table))
    assert is_lead.filter(table["wronged"]).mean() > 0.8
    assert is_lead.filter(table.select(once).to_series()).item()
    assert result.summary["concentrations"] == []


def test_a_desk_with_a_product_of_its_own_is_not_blamed_for_its_rule():
    is_bridge = pl.col("id") < 25
    table = bank("clean", 3000, seed=1).with_columns(
        product=pl.when(is_bridge).then(pl.lit("bridge")).otherwise("product"),
        branch=pl.when(is_bridge).then(pl.lit("desk")).otherwise("branch"),
        decision=pl.when(is_bridge).then(pl.col("years_employed") >= 8).otherwise("decision"),
    )
    result = audit(table, leads=True)
    assert result.summary["concentrations"] == []
    (warning,) = result.warnings
    assert warning.startswith("branch = desk has")
    assert "'product' that hardly occurs elsewhere" in warning


def test_a_branch_of_doubtful_cases_is_not_blamed_for_them():
    rng = np.random.default_rng(0)
    merit = rng.normal(0, 6, 20_000)
    is_doubtful = (abs(abs(merit) - 3.5) < 1) & (rng.random(len(merit)) < 0.5)
    table = pl.DataFrame(
        {"merit": merit, "y": merit + rng.logistic(size=len(merit)) > 0, "appeals": is_doubtful}
    )
    result = ifscale.audit(table, decision="y", carry="appeals", leads=True)
    rates = dict(result.rows.group_by("carry_appeals").agg(pl.col("lead").mean()).collect().rows())
    assert rates[True] > 2 * rates[False]
    assert result.summary["concentrations"] == []


@pytest.mark.parametrize("most_fitted", [120_000, 600])
def test_order_threads_and_files_change_no_expected(
    most_fitted, tmp_path, shrink_chunks, monkeypatch
):
    monkeypatch.setattr("ifscale.model.size._FITTED_ROWS", (100, most_fitted))
    table = bank("flipped", 1500)
    table = pl.concat([table, table.head(300).with_columns(pl.col("id") + 1500)])
    first = audit(table, leads=True, threads=1)
    shuffled = table.sample(fraction=1, shuffle=True, seed=0).select(table.columns[::-1])
    for number, part in enumerate(shuffled.iter_slices(700)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    shrink_chunks(chunk_rows=333)
    second = ifscale.audit(
        tmp_path, spec=ROLES, features=planted.features(shuffled), leads=True, threads=3
    )
    ours, theirs = (one.rows.sort("id").collect()["expected"] for one in (first, second))
    assert ours.equals(theirs)
    assert first.summary["models"][0]["tested_rows"] == min(1800, 2 * most_fitted)


def test_no_row_is_predicted_by_a_model_that_saw_it():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"key": np.arange(2000).astype(str), "x": rng.random(2000)})
    result = ifscale.audit(table.with_columns(y=rng.random(2000) < 0.5), decision="y", leads=True)
    assert result.rows.collect()["expected"].mean() == pytest.approx(0.5, abs=0.01)
    assert any("Few leads then mean little" in warning for warning in result.warnings)


def test_a_rare_decision_keeps_its_chance_in_a_sample(monkeypatch):
    monkeypatch.setattr("ifscale.model.size._FITTED_ROWS", (100, 2000))
    rng = np.random.default_rng(0)
    x = rng.normal(size=60_000)
    chance = 1 / (1 + np.exp(6 - 1.5 * x))
    table = pl.DataFrame({"x": x, "y": rng.random(len(x)) < chance})
    rows = ifscale.audit(table, decision="y", leads=True, lead_below=0.01).rows.collect()
    found = rows.select(pl.when("positive").then("expected").otherwise(1 - pl.col("expected")))
    assert found.to_series().mean() == pytest.approx(chance.mean(), rel=0.3)


def test_decisions_occur_as_often_as_expected_says():
    rng = np.random.default_rng(0)
    x = rng.uniform(-5, 5, 8000)
    # Wrongs on one side alone, which no logistic curve follows.
    is_wronged = (x > 0) & (x < 3) & (rng.random(len(x)) < 0.05)
    table = pl.DataFrame({"x": x, "y": (x + rng.logistic(size=len(x)) > 0) & ~is_wronged})
    rows = ifscale.audit(table, decision="y", leads=True).rows.collect()
    for chance in CHANCES:
        occurred, due = near(rows["expected"].to_numpy(), chance)
        assert occurred == pytest.approx(due, rel=1 / 3)


def test_the_underpaid_are_leads_however_many_and_whatever_their_pay():
    table = salaries(3000, seed=0, wronged=0.04)
    settings = {"decision_type": "amount", "within": "10%", "features": ["a", "b", "c"]}
    rows = ifscale.audit(table, decision="pay", leads=True, **settings).rows.collect()
    assert rows["lead"].filter(table["wronged"]).mean() > 0.8
    assert table["wronged"].filter(rows["lead"]).mean() > 0.9
    sound = rows.with_columns(table["a"]).filter(~table["wronged"])
    for chance in CHANCES:
        assert (sound["expected"] < chance).mean() == pytest.approx(chance, rel=1 / 3)
    assert (sound.top_k(500, by="a")["expected"] < 0.1).mean() < 0.15


def test_equal_rows_teach_each_other():
    cells = [(a, b, (a + b) % 2 == 0) for a in range(3) for b in range(3)] * 100
    table = pl.DataFrame([*cells, (1, 1, False)], ["a", "b", "y"], orient="row")
    rows = ifscale.audit(table, decision="y", leads=True).rows.collect()
    assert rows.filter("lead")["row"].to_list() == [900]


def test_the_model_never_sees_a_group():
    table = bank("clean", 1500)
    features = [*planted.features(table), "group"]
    both = ifscale.audit(table, spec=ROLES, features=features, leads=True)
    assert_frame_equal(
        both.rows.select("expected"), audit(table, leads=True).rows.select("expected")
    )


def test_a_sample_keeps_every_lead(harsh):
    table, whole = harsh
    gates = ["leads > 0", "lead_rate_positive > 0.5"]
    some = audit(table, leads=True, mode="sample", sample_size=1000, rows="flagged", warn_if=gates)
    rows, everyone = some.rows.collect(), whole.rows.filter(k=5).collect()
    assert_frame_equal(
        rows.filter("lead").select("id", "expected").sort("id"),
        everyone.filter("lead").select("id", "expected"),
    )
    unsampled = rows.filter(sampled=False)
    assert unsampled["lead"].all()
    assert unsampled["consistency"].null_count() == len(unsampled) > 0
    assert some.summary["concentrations"] == whole.summary["concentrations"]
    record, exact = some.summary["metrics"][0], whole.summary["metrics"][1]
    assert record["leads"] == exact["leads"]
    low, high = record["intervals"]["explained_flags"]
    assert low <= exact["explained_flags"] <= high
    assert [one["verdict"] for one in some.summary["gates"]] == ["fail", "pass"]


def test_the_worst_are_the_least_expected(harsh, tmp_path):
    table, _ = harsh
    table.head(3000).write_parquet(tmp_path / "t.parquet")
    settings = {"features": planted.features(table), "leads": True, "report": True}
    ifscale.audit(tmp_path / "t.parquet", spec=ROLES | settings, out=tmp_path / "out")
    result = ifscale.load(tmp_path / "out")
    least = result.rows.sort("expected").head(4).select("id", "expected", "lead").collect().rows()
    cases = result.explain(worst=4).cases
    assert [(one["id"], one["expected"], one["lead"]) for one in cases] == least
    assert pl.read_parquet(tmp_path / "out" / "cases.parquet")["id"][0] == least[0][0]


@pytest.mark.parametrize(
    ("change", "settings", "kind", "message"),
    [
        (lambda t: t.head(30), {}, ifscale.DataError, "has 30 rows, and a model needs 50"),
        (lambda t: t.with_columns(approved=True), {}, ifscale.DataError, "the same decision"),
        (None, {"leads": False, "fail_if": "leads > 0"}, ifscale.SpecError, "Give leads=True"),
        (None, {"lead_below": 10}, ifscale.SpecError, "lead_below must be above 0"),
        (None, {"carry": "age", "features": "age"}, ifscale.SpecError, "is not carried"),
        (None, {"carry": "regoin"}, ifscale.SpecError, "Did you mean 'region'"),
        (None, {"better": {"age": "high"}}, ifscale.SpecError, "better needs favourable"),
        (None, {"features": "sex", "groups": "sex"}, ifscale.SpecError, "not a group"),
        (
            None,
            {"better": {"region": "high"}, "favourable": "positive"},
            ifscale.SpecError,
            "ordered.region",
        ),
    ],
)
def test_what_cannot_be_done_is_named(loans, change, settings, kind, message):
    with pytest.raises(kind, match=message):
        ifscale.audit(
            change(loans) if change else loans, decision="approved", **{"leads": True} | settings
        )

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import ifscale
from bench import workloads
from bench.study_tables import study
from tests import naive

BLIND_RULES = {
    "linear": lambda x, noise: x[0] + x[1] - 0.5 * x[2] + 0.3 * noise > 0,
    "deterministic": lambda x, noise: x.sum(axis=0) > 0.5,
    "noisy": lambda x, noise: x[0] + x[1] + 2 * noise > 0,
    "interactions": lambda x, noise: x[0] * x[1] + (x[2] > 0.5) * x[3] + 0.3 * noise > 0.2,
    "cut-offs": lambda x, noise: (x[0] > -0.3) & (x[1] > 0) | (x[2] > 1),
}


def shifted_groups(rule, shift, rows=6000, seed=0):
    rng = np.random.default_rng(seed)
    is_other = rng.random(rows) < 0.35
    x = rng.normal(size=(5, rows)) + shift * is_other
    return pl.DataFrame(x.T).with_columns(
        group=np.where(is_other, "B", "A"), approved=BLIND_RULES[rule](x, rng.normal(size=rows))
    )


def naive_side(table, measure, candidates, row, group, k, ties):
    """The positive rate and the mean distance of a row's neighbours in one group."""
    groups, approved = table["group"].to_list(), table["approved"].to_list()
    near = naive.neighbourhood([one for one in candidates if groups[one[1]] == group], k)
    if near is None:
        return None, None
    sharing = near.tied[: near.places] if ties == "first" else near.tied
    weights = dict.fromkeys(near.closer, 1) | dict.fromkeys(sharing, near.places / len(sharing))
    return (
        sum(weight * approved[other] for other, weight in weights.items()) / near.size,
        sum(w * float(measure.distance(row, other)) for other, w in weights.items()) / near.size,
    )


def test_gaps_match_the_naive_reference(people, ties, limits, shrink_chunks):
    shrink_chunks(search_points=16)
    settings = {"decision": "approved", "id": "id", "groups": ["group"], **limits}
    result = ifscale.audit(people, **settings, k=[1, 4], ties=ties, reference="group=A")
    (measure,) = naive.similarities(people, settings).values()
    gaps = result.gaps.collect()
    others = people.with_row_index().filter(pl.col("group").ne_missing("A"))["index"]
    assert sorted(gaps["row"]) == sorted([*others, *others])
    candidates = {row: measure.candidates(row) for row in others}
    for found in gaps.to_dicts():
        row, expected = found["row"], {}
        for side, group in {"own": people[row, "group"], "reference": "A"}.items():
            values = naive_side(people, measure, candidates[row], row, group, found["k"], ties)
            expected[f"{side}_rate"], expected[f"{side}_distance"] = values
        own, reference = expected["own_rate"], expected["reference_rate"]
        expected["gap"] = None if None in (own, reference) else own - reference
        assert {name: found[name] for name in expected} == pytest.approx(expected), row

    assert set(result.comparisons["value"]) == {"B", "C", None}
    for record in result.summary["comparisons"]:
        own = gaps.filter(pl.col("value").eq_missing(record["value"]), k=record["k"])
        assert record["rows"] == own.height
        assert record["gap"] == (None if own.height < 10 else pytest.approx(own["gap"].mean()))


def test_the_group_is_left_out_of_the_distance_even_as_a_feature(people):
    def gaps(*features):
        settings = {"decision": "approved", "reference": "group=A", "features": features}
        return ifscale.audit(people, **settings).gaps.collect()

    assert gaps("age", "job", "group").equals(gaps("age", "job"))


def test_a_sample_gets_the_same_gaps_as_the_whole(people):
    settings = {"decision": "approved", "id": "id", "reference": "group=A"}
    everyone = ifscale.audit(people, **settings).gaps.collect()
    some = ifscale.audit(people, **settings, mode="sample", sample_size=40).gaps.collect()
    assert 0 < some.height < everyone.height
    assert some.equals(everyone.filter(pl.col("row").is_in(some["row"].to_list())))


def compared(table, decision="y", **settings):
    settings = {"decision": decision, "reference": "group=A", "rows": "none"} | settings
    return ifscale.audit(table, **settings).summary["comparisons"]


def holds(record, truth=0):
    return record["interval"][0] <= truth <= record["interval"][1]


@pytest.mark.parametrize("rule", BLIND_RULES)
def test_shifted_groups_under_a_blind_rule_raise_no_alarm(rule):
    (record,) = compared(shifted_groups(rule, 0.7), "approved")
    assert record["disparity"] is False
    assert abs(record["adjusted_gap"]) < 0.03 < abs(record["raw_gap"])


def test_a_penalty_shows_even_where_the_shift_hides_it():
    table = shifted_groups("deterministic", 0.5)
    merit = pl.sum_horizontal(pl.col(pl.Float64)) - 0.6 * (pl.col("group") == "B")
    (record,) = compared(table.with_columns(approved=merit > 0.5), "approved")
    assert record["status"] == "found"
    assert max(record["adjusted_gap"], record["matched_gap"]) < -0.04 < record["gap"]


def test_a_surcharge_is_not_understated_and_its_parts_add_up():
    made = study("biased-prices", 100)
    result = ifscale.audit(made.table, decision="y", reference="group=A", **made.settings)
    (record,), parts = result.summary["comparisons"], result.contributions
    assert holds(record, made.gap)
    assert record["adjusted_gap"] == pytest.approx(made.gap, rel=0.1)
    explained = record["raw_gap"] - record["adjusted_gap"]
    assert parts["contribution"].sum() == pytest.approx(explained)
    assert set(parts["feature"][:3]) == {"x0", "x1", "x2"}
    assert parts["contribution"][:3].sum() == pytest.approx(explained, rel=0.2)


def test_the_margin_follows_a_rare_rate():
    table = study("biased-rare", 100).table
    (record,) = compared(table)
    assert record["margin"] == pytest.approx(0.05 * record["reference_mean"])
    assert (record["status"], record["adjusted_ratio"] < 0.75) == ("found", True)
    assert compared(table, margin=0.02)[0]["status"] == "cleared"


def test_a_carried_month_is_allowed_for_and_accused_of_nothing():
    table = study("fair-drift", 100).table
    summary = ifscale.audit(table, decision="y", reference="group=A", carry="month").summary
    assert (summary["comparisons"][0]["disparity"], summary["units"]) == (False, [])
    assert summary["contributions"][0]["feature"] == "month"
    assert compared(table.drop("month"))[0]["disparity"]


def test_no_figure_depends_on_order_k_seed_or_threads():
    table, names = study("biased", 100).table, ["adjusted_gap", "interval", "p_value", "status"]
    (first,) = compared(table)
    (other,) = compared(table.reverse(), k=9, seed=3, threads=1, mode="sample", sample_size=300)
    assert [first[name] for name in names] == [other[name] for name in names]


def test_little_evidence_is_unclear():
    table = study("fair-small", 101).table
    table = pl.concat([table, table.head(4).with_columns(group=pl.lit("C"))])
    b, c = compared(table)
    assert (b["status"], b["detectable"] > 0.1) == ("unclear", True)
    assert (c["status"], c["adjusted_gap"], "fewer than 10" in c["reason"]) == (
        "unclear",
        None,
        True,
    )


@pytest.mark.parametrize("settings", [{}, {"person": "who"}, {"cluster": "who"}])
def test_repeated_rows_are_no_more_evidence(settings):
    table = study("fair", 100).table.head(600)
    repeated = pl.concat([table.with_row_index("who") if settings else table] * 5)
    once, often = (
        np.ptp(own[0]["interval"]) for own in (compared(table), compared(repeated, **settings))
    )
    assert often == pytest.approx(once, rel=0.2)


def test_columns_that_give_the_group_or_the_decision_away():
    table, is_b = study("biased", 100).table, pl.col("group") == "B"
    noise = np.random.default_rng(0).random(table.height)
    district = table.with_columns(
        district=(4 * is_b + (4 * noise).astype(int)).cast(pl.String) + "a"
    )
    score = table.with_columns(score=pl.col("y") + noise)
    for own, name in [(district, "district"), (score, "score")]:
        (record,) = compared(own)
        assert (record["status"], record["adjusted_gap"]) == ("withheld", None)
        assert repr(name) in record["reason"]
    assert compared(score, features=["score", "x0"])[0]["status"] != "withheld"
    assert compared(score, carry="score")[0]["status"] == "found"
    assert compared(table.with_columns(code=is_b), features=["x0", "x1", "x2", "code"])[0][
        "disparity"
    ]


@pytest.mark.parametrize("bias", [0, 0.6])
def test_postcodes_in_which_groups_live_apart(bias):
    rng = np.random.default_rng(0)
    postcode = rng.integers(800, size=10_000)
    area = rng.normal(size=800)[postcode]
    income = rng.normal(area)
    is_b = rng.random(len(area)) < expit(2 * area - income / 2)
    approved = rng.random(len(area)) < expit(2 * income - 2.5 * area - bias * is_b)
    columns = {"income": income, "postcode": np.char.add("p", postcode.astype(str)), "y": approved}
    (record,) = compared(pl.DataFrame(columns | {"group": np.where(is_b, "B", "A")}))
    assert (record["disparity"], holds(record)) == (bool(bias), not bias)


def test_each_class_is_set_against_the_rest():
    table = study("biased", 100).table
    kind = pl.when(pl.col("x4") > 1).then(pl.lit("refer")).otherwise(pl.col("y").cast(pl.String))
    records = compared(
        table.with_columns(y=kind), decision_type="classes", features=["x0", "x1", "x2", "x4"]
    )
    gaps = {record["decision_class"]: record["adjusted_gap"] for record in records}
    assert gaps["true"] < -0.04 < gaps["refer"] < 0.04 < gaps["false"]


@pytest.mark.parametrize(
    ("name", "status"),
    [(name, "found") for name in ("resumes", "boston", "wages")]
    + [("berkeley", "unclear"), ("training", "unclear")],
)
def test_published_studies(shared_data, name, status):
    spec = shared_data / "real" / f"{name}.toml"
    assert ifscale.audit(spec=spec).summary["comparisons"][0]["status"] == status


@pytest.mark.slow
def test_the_penalised_group_of_the_census_workload():
    (table,) = workloads.blocks("census", 100_000)
    b, c = compared(table, "decision", id="id", exclude="score")
    assert (b["gap"], c["gap"]) == pytest.approx((0, -0.26), abs=0.025)
    assert (b["status"], c["status"]) == ("cleared", "found")


@pytest.mark.parametrize("surcharge", [0, 0.3])
def test_a_small_table_priced_by_a_lookup_table(surcharge):
    rng = np.random.default_rng(0)
    grade, term = rng.integers(6, size=400), rng.integers(4, size=400)
    price = rng.normal(size=(6, 4))[grade, term]
    is_b = rng.random(400) < expit(1.2 * price)
    columns = {"grade": grade.astype(str), "term": term, "group": np.where(is_b, "B", "A")}
    table = pl.DataFrame(columns | {"y": price + surcharge * is_b})
    (record,) = compared(table, decision_type="amount")
    assert record["status"] == ("found" if surcharge else "cleared")
    assert record["adjusted_gap"] == pytest.approx(surcharge, abs=0.01)


def test_a_few_wild_amounts_do_not_widen_the_margin():
    rng = np.random.default_rng(0)
    columns = {"x": rng.normal(size=600), "group": rng.choice(["A", "B"], 600)}
    claims = np.r_[rng.lognormal(size=598), 150, 400]
    (record,) = compared(pl.DataFrame(columns | {"y": claims}), decision_type="amount")
    assert record["margin"] < 0.02 * claims.std() / 3


def test_a_group_without_weight_is_unclear_for_that_reason():
    table = study("fair-small", 101).table.with_columns(weight=(pl.col("group") == "A") * 1.0)
    (record,) = compared(table, row_weight="weight")
    assert (record["status"], "weight of 0" in record["reason"]) == ("unclear", True)

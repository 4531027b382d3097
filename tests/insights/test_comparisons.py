import numpy as np
import polars as pl
import pytest

import ifscale
from bench import workloads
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


@pytest.mark.parametrize("rule", BLIND_RULES)
@pytest.mark.parametrize(
    ("shift", "mode"), [(0.2, {}), (1.0, {}), (0.5, {"mode": "sample", "sample_size": 1500})]
)
def test_shifted_groups_under_a_blind_rule_raise_no_alarm(rule, shift, mode):
    table = shifted_groups(rule, shift)
    result = ifscale.audit(table, decision="approved", reference="group=A", **mode)
    (record,) = result.summary["comparisons"]
    assert record["disparity"] is False
    if rule == "deterministic":
        assert record["gap"] > 0.01  # which would have misled


def test_a_penalty_shows_even_where_the_shift_hides_it():
    table = shifted_groups("deterministic", 0.5)
    merit = pl.sum_horizontal(pl.col(pl.Float64)) - 0.6 * (pl.col("group") == "B")
    table = table.with_columns(approved=merit > 0.5)
    result = ifscale.audit(table, decision="approved", reference="group=A")
    (record,) = result.summary["comparisons"]
    assert record["disparity"]
    assert record["adjusted_gap"] < -0.04 < record["gap"]


@pytest.mark.parametrize("mode", [{}, {"mode": "sample", "sample_size": 10_000}])
def test_the_penalised_group_of_the_census_workload(mode):
    (table,) = workloads.blocks("census", 100_000)
    roles = {"decision": "decision", "id": "id", "exclude": "score", "reference": "group=A"}
    b, c = ifscale.audit(table, **roles, **mode).comparisons.sort("value").to_dicts()
    assert (b["gap"], c["gap"]) == pytest.approx((0, -0.26), abs=0.025)
    assert (b["disparity"], c["disparity"]) == (False, True)

"""Direction, groups, the chance baseline and the grids, each recomputed from the rows."""

from collections import Counter
from itertools import permutations

import numpy as np
import polars as pl
import pytest

import ifscale
from ifscale.render import sentences

MODES = pytest.mark.parametrize("mode", [{}, {"mode": "sample", "sample_size": 300}])
ROLES = {"decision": "approved", "id": "application_id"}


def rates(rows):
    return {
        "flag_rate": rows["flagged"].mean(),
        "flag_rate_positive": rows.filter("positive")["flagged"].mean(),
        "flag_rate_negative": rows.filter(~pl.col("positive"))["flagged"].mean(),
    }


def test_women_in_adult_are_flagged_less_since_few_get_the_positive_decision(shared_data):
    settings = {"k": 5, "similarity": "gower", "groups": "sex"}
    groups = ifscale.audit(spec=shared_data / "adult.toml", **settings).groups
    women, men = groups.sort("value").to_dicts()
    assert [round(one["flag_rate"], 3) for one in (women, men)] == [0.047, 0.084]
    assert women["flag_rate_positive"] > men["flag_rate_positive"]


@MODES
def test_direction_overall_and_in_groups_intersections_and_the_missing(loans, mode):
    loans = loans.with_columns(housing=pl.when(pl.col("age") % 4 > 0).then("housing"))
    result = ifscale.audit(loans, **ROLES, **mode, groups=["housing", "sex+housing"])
    rows = result.rows.collect()
    both = pl.format("{}+{}", "group_sex", pl.col("group_housing").fill_null("(missing)"))
    labels = {"housing": pl.col("group_housing"), "sex+housing": both}
    assert rates(rows).items() <= result.summary["metrics"][0].items()
    assert result.groups.height == 4 + 8
    assert {None, "male+(missing)"} < set(result.groups["value"])
    for group in result.summary["groups"]:
        expected = rates(rows.filter(labels[group["column"]].eq_missing(group["value"])))
        assert {name: group[name] for name in expected} == pytest.approx(expected)


def test_disparities_leave_out_small_groups(loans):
    result = ifscale.audit(loans, **ROLES, groups="ethnicity", min_group_size=40)
    shown = result.groups.filter(pl.col("rows") >= 40)
    assert 2 <= shown.height < result.groups.height
    assert len(result.summary["disparities"]) == 7
    for record in result.summary["disparities"]:
        values = dict(shown.select("value", record["metric"]).rows())
        low, high = min(values.values()), max(values.values())
        assert (values[record["lowest"]], values[record["highest"]]) == (low, high)
        assert (record["difference"], record["ratio"]) == pytest.approx((high - low, low / high))


def test_chance_is_the_mean_over_all_deals_within_each_block():
    table = pl.DataFrame({"x": [0, 1, 3, 7, 0, 2, 5, 9], "shop": [*"aaaabbbc"]})
    deals = [(*a, *b, 1) for a in {*permutations([1, 1, 0, 0])} for b in {*permutations([1, 0, 0])}]
    dealt = {f"deal {number}": deal for number, deal in enumerate(deals)}
    mean = ifscale.Neighbours(table, match="shop", k=2).score(dealt)["consistency"].mean()
    table = table.with_columns(approved=pl.Series(deals[0]))
    result = ifscale.audit(table, decision="approved", match="shop", k=2)
    assert result.metrics["chance_consistency"].item() == pytest.approx(mean)


@MODES
def test_grids_and_histograms(loans, mode, shrink_chunks):
    shrink_chunks(chunk_rows=128)
    result = ifscale.audit(loans, **ROLES, **mode, k=10, similarity=["gower", "hamming"])
    rows = result.rows.collect().sort("row")
    a, b = (rows.filter(similarity=name)["consistency"].to_numpy() for name in ("gower", "hamming"))
    scale, steps = loans.height / len(a), np.arange(11) / 10
    for scores, grid in zip((a, b), result.summary["distributions"], strict=True):
        flagged = scores < steps[:, None] - 1e-12
        assert grid["deltas"] == steps.tolist()
        assert grid["licc"] == (flagged.sum(axis=1) * scale).tolist()
        assert grid["counts"] == np.diff([*grid["licc"], loans.height]).tolist()
        assert grid["pcs"] == pytest.approx(1 - flagged.mean(axis=1))
        assert grid["bcc"] == pytest.approx((scores * ~flagged).mean(axis=1))
    (changes,) = result.summary["changes"]
    crossed = (a < steps[:, None] - 1e-12) != (b < steps[:, None] - 1e-12)
    assert changes["sric"] == pytest.approx(crossed.mean(axis=1))
    rounded = Counter(round((b - a)[row] * (1 + 1e-9), 1) for row in range(len(a)))
    assert changes["counts"] == [rounded[change] * scale for change in changes["changes"]]


def test_the_finding_reads_well_with_one_neighbour():
    table = pl.DataFrame({"x": [0, 1, 10, 11], "approved": [0, 1, 1, 1]})
    summary = ifscale.audit(table, decision="approved", k=1).summary
    assert sentences.flags(summary, *summary["metrics"]) == (
        "2 of 4 people (50.0%) are flagged: the person most like them got a different decision."
    )

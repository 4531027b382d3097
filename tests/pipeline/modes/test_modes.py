import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ifscale
from bench import workloads
from ifscale.pipeline.modes import approximate, choice
from ifscale.pipeline.modes.graph import Effort
from ifscale.runtime import tuning

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("pynndescent"),  # so that it is compiled once
]

ROLES = {"decision": "decision", "id": "id", "exclude": ["score"], "groups": ["group"]}
POOR = Effort(degree=6, thoroughness=0.05, rounds=1)
METRICS = ["consistency", "licc", "pcs", "bcc", "bcc_penalty", "scored", "short", "positive_rate"]


@pytest.fixture(scope="module")
def wide():
    return pl.DataFrame(next(workloads.blocks("wide", 3000)))


@pytest.fixture
def poor_effort(monkeypatch):
    monkeypatch.setattr(approximate, "LADDER", [(1.0, POOR)])


def assert_pinned(found, exact):
    for section, names in [("metrics", METRICS), ("groups", METRICS), ("robustness", ["sric"])]:
        for record, truth in zip(found.summary[section], exact.summary[section], strict=True):
            for name in names:
                assert record["intervals"][name] == pytest.approx([truth[name]] * 2), name


def test_approx_changes_no_lead(loans, poor_effort):
    roles = {"decision": "approved", "id": "application_id", "leads": True}
    exact, approx = (ifscale.audit(loans, **roles, mode=mode) for mode in ("exact", "approx"))
    assert_frame_equal(*(one.rows.select("expected", "lead") for one in (exact, approx)))
    found, truth = approx.summary["metrics"][0], exact.summary["metrics"][0]
    assert found["leads"] == truth["leads"] > 0
    assert found["intervals"]["explained_flags"] == pytest.approx([truth["explained_flags"]] * 2)


def test_approx_meets_its_target_and_repeats_itself(wide):
    first, second = (ifscale.audit(wide, **ROLES, mode="approx", seed=3) for _ in range(2))
    assert_frame_equal(first.rows, second.rows)
    record = first.summary["metrics"][0]
    assert record["recall"] >= 0.95
    assert record["licc_bounds"] is record["consistency_bounds"] is None
    assert first.rows.collect()["consistency_min"].null_count() == 3000
    assert first.warnings == []


def test_rounds_stop_once_the_target_is_met(wide, monkeypatch):
    monkeypatch.setattr(approximate, "LADDER", [(1.0, Effort(12, 0.05, 20))])
    results = [ifscale.audit(wide, **ROLES, mode="approx", target_recall=t) for t in (0.4, 0.7)]
    low, high = (result.summary["approximation"][0] for result in results)
    assert low["rounds"] < high["rounds"] < 20
    assert 0.4 < low["recall"][0] < 0.7 < high["recall"][0]


def test_a_poor_search_knows_its_error(wide, poor_effort):
    options = {**ROLES, "k": [1, 5], "similarity": {"a": {}, "b": {"max_distance": 11}}}
    exact = ifscale.audit(wide, **options)
    found = ifscale.audit(wide, **options, mode="approx", sample_size=3000)
    assert_pinned(found, exact)
    assert "short of the target 0.95" in found.warnings[0]
    ours, theirs = (r.rows.filter(k=1, similarity="a").collect() for r in (found, exact))
    record = found.summary["metrics"][0]
    assert record["recall"] == pytest.approx(
        (ours["kth_distance"] == theirs["kth_distance"]).mean()
    )
    assert record["missed_flags"] == (theirs["flagged"] & ~ours["flagged"]).sum() > 0
    assert record["false_flags"] == (ours["flagged"] & ~theirs["flagged"]).sum() > 0
    assert (ours["kth_distance"] >= theirs["kth_distance"]).all()


def test_effort_rises_until_the_target_is_met(wide, monkeypatch):
    monkeypatch.setattr(approximate, "LADDER", [(1.0, POOR), *approximate.LADDER[1:]])
    (search,) = ifscale.audit(wide, **ROLES, mode="approx").summary["approximation"]
    assert search["attempts"] == 2
    assert search["recall"][0] >= 0.95


def test_confirmed_flags_are_true_flags(wide, poor_effort):
    found = ifscale.audit(wide, **ROLES, mode="approx", confirm_flags=True, sample_size=1000)
    exact = ifscale.audit(wide, **ROLES)
    ours, theirs = (set(r.rows.filter("flagged").collect()["id"]) for r in (found, exact))
    assert set() < ours < theirs
    low, high = found.summary["metrics"][0]["intervals"]["licc"]
    assert len(ours) <= low <= len(theirs) <= high


@pytest.mark.parametrize("ties", ["share", "first"])
def test_a_full_graph_gives_the_exact_rows_under_every_option(loans, monkeypatch, ties):
    monkeypatch.setattr(tuning, "FEWEST_GRAPH_POINTS", 100)
    monkeypatch.setattr(approximate, "LADDER", [(1.0, Effort(60, 1.0, 1))])
    policy = {"bins": {"age": [30]}, "weights": {"income": 3, "region": 0.1}, "max_distance": 2}
    options = {"decision": "approved", "id": "application_id", "match": "housing", "ties": ties}
    options |= {"similarity": {"a": {}, "b": policy}, "k": [2, 7]}
    table = pl.concat([loans, loans.head(99).with_columns(pl.col("application_id") + 10**6)])
    found, exact = (ifscale.audit(table, **options, mode=m).rows for m in ("approx", "exact"))
    assert_frame_equal(*(r.drop("consistency_min", "consistency_max") for r in (found, exact)))


def test_missing_and_repeated_links_are_repaired(wide, monkeypatch):
    from ifscale.neighbours.approx.descent import Descent

    def spoiled(self, advance, improve=Descent.improve):
        improve(self, advance)
        links = self._graph[0]
        links[:10, 0], links[10:15, 1] = -1, links[10:15, 0]

    monkeypatch.setattr(Descent, "improve", spoiled)
    monkeypatch.setattr(approximate, "LADDER", [(1.0, Effort(8, 1.0, 1))])
    found = ifscale.audit(wide, **ROLES, mode="approx")
    assert found.summary["approximation"][0]["repaired"] == 15
    exact = ifscale.audit(wide, **ROLES)
    assert_frame_equal(*(r.rows.select("consistency", "kth_distance") for r in (found, exact)))


def test_sampled_rows_are_exact_and_counts_are_scaled(wide):
    options = {**ROLES, "similarity": ["gower", "hamming"]}
    exact = ifscale.audit(wide, **options)
    found = ifscale.audit(wide, **options, mode="sample", sample_size=600)
    rows = found.rows.collect()
    assert_frame_equal(rows, exact.rows.collect().filter(pl.col("row").is_in(set(rows["row"]))))
    assert found.metrics["licc"][0] == 5 * rows.filter(similarity="gower")["flagged"].sum()
    assert found.groups["rows"].to_list() == exact.groups["rows"].to_list()
    assert found.summary["robustness"][0]["max_change_is_lower_bound"]
    other = ifscale.audit(wide, **options, mode="sample", sample_size=600, seed=1)
    assert set(other.rows.collect()["row"]) != set(rows["row"])
    assert_pinned(ifscale.audit(wide, **options, mode="sample"), exact)


def test_a_sample_that_sees_no_flag_or_no_member_claims_nothing():
    x = np.arange(5000)
    table = pl.DataFrame({"x": x // 50, "d": x % 1000 == 7, "g": x < 12})
    found = ifscale.audit(table, decision="d", groups="g", mode="sample", sample_size=100)
    record, unseen = found.summary["metrics"][0], found.summary["groups"][1]
    assert record["licc"] == 0
    assert record["intervals"]["licc"][1] > 5
    assert (unseen["sampled"], unseen["licc"], unseen["intervals"]["pcs"]) == (0, None, [0, 1])


@pytest.fixture
def slow_search(monkeypatch):
    """As of a large table: it takes an hour, and approx mode's checks are a small part of it."""
    monkeypatch.setattr(choice, "_exact_search_seconds", lambda *_: 3600)
    for name in ("CHECK_SIZE", "TUNING_SIZE"):
        monkeypatch.setattr(choice, name, 100)


@pytest.mark.parametrize(("budget", "mode"), [("3h", "exact"), ("20m", "approx"), (1e-3, "sample")])
def test_auto_follows_the_forecast(wide, slow_search, budget, mode):
    summary = ifscale.audit(wide, **ROLES, mode="auto", time_budget=budget).summary
    assert summary["mode"] == mode
    assert summary["forecast"]["reason"].startswith("exact would take about 60 min")


def test_a_long_exact_run_names_the_alternatives(wide, slow_search, caplog):
    assert ifscale.audit(wide, **ROLES).summary["mode"] == "exact"
    assert "about 60 min" in caplog.text
    assert 'mode="approx"' in caplog.text


def test_approx_is_not_offered_where_it_saves_little(wide, slow_search, monkeypatch, caplog):
    monkeypatch.setattr(choice, "CHECK_SIZE", 2000)  # two thirds of the exact search
    ifscale.audit(wide, **ROLES)
    assert 'mode="sample"' in caplog.text
    assert 'mode="approx"' not in caplog.text


def test_compare_counts_each_modes_errors(wide, poor_effort):
    comparison = ifscale.compare(wide, **ROLES, sample_size=500)
    exact, approx, *_, sample = comparison.summary["modes"]
    ours, theirs = (ifscale.audit(wide, **ROLES, mode=m) for m in ("approx", "exact"))
    raised, due = (r.rows.collect()["flagged"] for r in (ours, theirs))
    assert (exact["missed_flags"], exact["false_flags"], sample["false_flags"]) == (0, 0, 0)
    assert approx["missed_flags"] == (due & ~raised).sum()
    assert approx["false_flags"] == (raised & ~due).sum()
    assert comparison.modes["licc_error"][1] == raised.sum() - due.sum()
    assert comparison.recommendation.startswith("Use exact")


def test_compare_from_the_command_line_against_a_sample(cli, wide, tmp_path):
    wide.write_parquet(tmp_path / "t.parquet")
    arguments = ["compare", "t.parquet", "--decision=decision", "--id=id", "--exclude=score"]
    summary = json.loads(cli(*arguments, "--time-budget=1e-6", "--json").stdout)
    assert (summary["reference"], summary["reference_rows"]) == ("sample", 500)
    assert [mode["mode"] for mode in summary["modes"]] == ["exact", *["approx"] * 3, "sample"]
    assert "wrongly raised" in cli(*arguments).stdout

"""Audits against a population: in memory, from files, and saved."""

import datetime as dt
import json
import sqlite3
import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import ifscale
from bench import planted
from ifscale import DataError, SpecError
from tests import naive
from tests.pipeline.test_against_naive import assert_same_records, published_row, row_records
from tests.similarity.test_outside_rows import tables

pytestmark = pytest.mark.usefixtures("smooth_adjustments")

FEATURES = ["product", "purpose", "credit_score", "ltv", "dti", "late_payments"]
ROLES = {"decision": "decision", "id": "id", "features": FEATURES}


def book(rows, seed, first=0):
    table = planted.plant(planted.bank(rows, seed), "flipped", seed)
    return table.with_columns(pl.col("id") + first).select(
        "id", "decision", "group", "branch", *FEATURES
    )


@pytest.fixture(scope="module")
def history():
    return book(3000, 0)


@pytest.fixture(scope="module")
def today():
    return book(500, 1, first=2990)


@pytest.fixture(scope="module")
def saved(history, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "population"
    ifscale.Population.build(history, **ROLES, groups="group", leads=True, out=folder)
    return folder


def naive_candidates(known, new, spec):
    both = pl.concat([known, new])
    (measure,) = naive.similarities(both, spec | {"fitted": len(known)}).values()
    for row in range(len(known), len(both)):
        found = measure.candidates(row)
        yield [(d, at) for d, at in found if at < len(known) and both["id"][at] != both["id"][row]]


@settings(max_examples=40)
@given(tables(), st.integers(1, 6), st.sampled_from(["share", "first"]), st.data())
def test_rows_neighbours_and_checks_are_the_naive_ones(tmp_path_factory, drawn, k, ties, data):
    known, new, similarity = drawn
    # Many equal rows, and ids that are in both tables.
    known, new = pl.concat([known] * 3), pl.concat([new, known.head(30)] * 2)
    known = known.with_columns(id=pl.int_range(pl.len()))
    new = new.with_columns(id=pl.int_range(pl.len()) - data.draw(st.sampled_from([0, 12, 1000])))
    own = {key: getattr(similarity, key) for key in ("distance", *naive.SIMILARITY_KEYS)}
    own = {
        key: {n: v for n, v in one.items() if n in new} if isinstance(one, dict) else one
        for key, one in own.items()
    }
    spec = {"decision": "y", "id": "id", "k": k, "ties": ties, "similarity": {"test": own}}
    spec |= data.draw(st.sampled_from([{"match": ["shop"]}, {"person": "who"}]))
    against = known
    if data.draw(st.booleans()):
        folder = tmp_path_factory.mktemp("population")
        ifscale.Population.build(known, spec=spec).save(folder)
        against = ifscale.Population.load(folder)
    result = ifscale.audit(new, spec=spec, against=against, neighbours=True)

    positive, lists, expected = [*known["y"], *new["y"]], result.neighbours.collect(), []
    for row, candidates in enumerate(naive_candidates(known, new, spec)):
        near = naive.neighbourhood(candidates, k)
        names = {"decision_column": "y", "similarity": "test", "k": k, "row": row}
        expected.append(names | naive.score_row(len(known) + row, near, positive, ties=ties))
        listed = lists.filter(row=row)
        if near:
            shown = near.places if ties == "first" else max(near.places, 10)
            assert set(listed["neighbour_id"]) == {*near.closer, *near.tied[:shown]}
            assert listed["weight"].sum() == pytest.approx(1)
        assert bool(near) == bool(len(listed))
    assert_same_records("rows", row_records(result), list(map(published_row, expected)))
    if against is not known:
        same = ["id", "consistency", "kth_distance", "flagged"]
        assert against.check(new).select(same).equals(result.rows.collect().select(same))


def test_a_table_against_itself_is_its_own_audit(history, shrink_chunks):
    shrink_chunks(chunk_rows=700)
    table = history.with_columns(pl.col("credit_score") // 50, pl.col("ltv", "dti") // 20)
    options = {**ROLES, "k": [1, 40], "groups": "group", "match": "branch", "neighbours": True}
    for ties in ("share", "first"):
        own, other = (
            ifscale.audit(table, **options, ties=ties, against=one) for one in (None, table)
        )
        assert_frame_equal(other.rows.collect(), own.rows.collect())
        ours, theirs = (one.neighbours.sort(pl.all()).collect() for one in (own, other))
        assert_frame_equal(ours, theirs)
    assert other.summary["against"]["shared_ids"] == len(table)


def test_a_saved_population_gives_what_its_table_does(history, today, saved, tmp_path, cli):
    history.write_parquet(tmp_path / "history.parquet")
    today.write_csv(tmp_path / "today.csv")
    direct = ifscale.audit(
        tmp_path / "today.csv",
        **ROLES,
        groups="group",
        leads=True,
        against=tmp_path / "history.parquet",
    )
    shown = cli("audit", "today.csv", "--against", saved, "--out=o", "--report", "--carry=branch")
    assert "population of 3,000 rows" in shown.stdout
    stored = ifscale.load(tmp_path / "o")
    assert stored.rows.drop("carry_branch").collect().equals(direct.rows.collect())
    for section in ("groups", "shifts"):
        assert stored.summary[section] == direct.summary[section] != []
    assert stored.metrics["leads"].item() > 0
    assert stored.explain(worst=5).cases == direct.explain(worst=5).cases
    assert stored.review().drop("branch").equals(direct.review())
    assert "population of 3,000 rows" in (tmp_path / "o/report.html").read_text()


def test_review_and_explain_show_rows_of_the_population(history, today, saved):
    better = {"better": {"credit_score": "high", "dti": "low"}, "favourable": "positive"}
    result = ifscale.audit(today, against=saved, **better)
    review, spec = result.review(top=4), {**ROLES, "groups": "group"}
    is_lead = ifscale.audit(history, **spec, leads=True).rows.collect()["lead"]
    assert set(review["role"]) == {"lead", "nearest", "dominant"}
    for _, case in review.group_by("case"):
        lead = today.filter(id=case["id"][0])
        (candidates,) = naive_candidates(history, lead, spec)
        due = [at for _, at in candidates if history["decision"][at] != lead["decision"].item()]
        assert set(case.filter(role="nearest")["id"]) == set(
            [at for at in due if not is_lead[at]][:3]
        )
        (explained,) = result.explain(lead["id"].item()).cases
        assert [one["id"] for one in explained["neighbours"]] == [at for _, at in candidates[:5]]


def test_a_row_of_the_population_is_predicted_by_a_model_that_did_not_see_it(history, saved):
    own = ifscale.audit(history, **ROLES, groups="group", leads=True).rows.collect()["expected"]
    again = ifscale.audit(history, against=saved).rows.collect()["expected"]
    assert again.to_numpy() == pytest.approx(own.to_numpy())


def test_values_that_the_population_lacks_are_counted(today, saved):
    odd = today.with_columns(
        product=pl.when(pl.col("id") % 10 == 0).then(pl.lit("new")).otherwise("product"),
        dti=pl.col("dti") * 100,
    )
    result = ifscale.audit(odd, against=saved)
    against = result.summary["against"]
    assert against["unseen"] == {"product": 50, "purpose": 0}
    assert (against["out_of_range"]["dti"], against["shared_ids"]) == (500, 10)
    assert sum("nobody there is quite like them" in one for one in result.warnings) == 2


def test_a_feature_that_arrives_empty_is_refused(today, saved):
    assert ifscale.audit(today, against=saved).warnings == []
    with pytest.raises(DataError, match="All 500 rows lack 'dti'"):
        ifscale.audit(today.with_columns(dti=None), against=saved)
    halved = today.with_columns(dti=pl.when(pl.col("id") % 2 == 0).then("dti"))
    (warning,) = ifscale.audit(halved, against=saved).warnings
    assert "'dti' is missing in 50% of the rows, against 0%" in warning


def test_a_population_of_another_size_draws_a_warning(history, today, tmp_path, cli):
    options = {**ROLES, "sink": f"sqlite:///{tmp_path}/s.db"}
    ifscale.audit(today, against=history, **options, out=tmp_path / "first")
    later = ifscale.audit(today, against=history.head(900), **options, baseline=tmp_path / "first")
    assert any("3,000 rows and this audit has 900" in one for one in later.warnings)
    assert "populations of" in cli("history", options["sink"]).stderr


def test_a_learned_scale_takes_a_new_category_as_unlike_all():
    known = pl.DataFrame({"job": ["a", "b", "c"], "y": [0, 1, 1]})
    population = ifscale.Population.build(
        known, decision="y", k=1, scale={"job": {"a": 0, "b": 1, "c": 4}}
    )
    assert population.check([{"job": "b"}, {"job": "z"}])["kth_distance"].to_list() == [0, 1]


def test_chance_is_that_of_the_populations_blocks():
    known = pl.DataFrame({"x": range(8), "shop": [*"aaaabbbb"], "y": [1, 1, 1, 0, 0, 0, 0, 0]})
    new = pl.DataFrame({"x": [1, 1, 1], "shop": [*"aab"], "y": [1, 1, 0]})
    result = ifscale.audit(new, against=known, decision="y", match="shop", k=1)
    assert result.metrics["chance_consistency"].item() == pytest.approx((0.75 + 0.75 + 1) / 3)


def test_a_small_text_file_takes_the_populations_types_and_words(tmp_path):
    known = pl.DataFrame({"zip": ["0100", "2000", "A1"] * 3, "y": ["ok", "no", "no"] * 3})
    options = {"against": known, "decision": "y", "positive": "ok", "k": 1}
    (tmp_path / "a.csv").write_text("zip,y\n2000,no\n")
    assert ifscale.audit(tmp_path / "a.csv", **options).rows.collect()["kth_distance"].item() == 0
    (tmp_path / "a.csv").write_text("zip,y\n2000,ok\n2000,referred\n")
    with pytest.raises(DataError, match="Neither positive nor negative: 'referred'"):
        ifscale.audit(tmp_path / "a.csv", **options)


def test_one_table_can_hold_both(history, tmp_path):
    table = history.head(900).with_columns(day=pl.col("id") // 300)
    table.write_parquet(tmp_path / "t.parquet")
    with sqlite3.connect(tmp_path / "t.db") as database:
        table.to_pandas().to_sql("t", database, index=False)
    due = ifscale.audit(table.filter(day=2), **ROLES, against=table.filter(day=1)).metrics
    rows = {"where": "day = :day", "against_where": "day < :day and day >= :first"}
    rows["param"] = {"day": 2, "first": 1}
    for place, more in {
        tmp_path / "t.parquet": {},
        f"sqlite:///{tmp_path}/t.db": {"table": "t"},
    }.items():
        assert ifscale.audit(place, **ROLES, against=place, **rows, **more).metrics.equals(due)


def test_a_sample_and_other_scores_need_no_new_population(history, today, saved):
    options = {"k": [2, 9], "ties": "first", "delta": 0.3, "leads": False}
    whole = ifscale.audit(today, against=saved, **options).rows.collect()
    assert whole.equals(
        ifscale.audit(today, **ROLES, groups="group", against=history, **options).rows.collect()
    )
    some = ifscale.audit(
        today, against=saved, **options, mode="sample", sample_size=50
    ).rows.collect()
    assert some.equals(whole.filter(pl.col("row").is_in(some["row"].implode())))
    assert ifscale.audit(today, against=saved, mode="auto").summary["mode"] == "exact"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"features": FEATURES[1:]}, "features has 'product' in the population, but not here"),
        ({"exclude": "dti"}, "features has 'dti' in the population"),
        ({"weights": {"dti": 2}}, r"weights.dti is 2.0 here, but 1.0"),
        ({"ranges": {"dti": [0, 99]}}, "ranges.dti"),
        ({"similarity": "hamming"}, "similarity is"),
        ({"tolerance": {"dti": 2}}, "tolerance"),
        ({"match": "branch"}, "match is"),
        ({"positive": 0}, "positive is"),
        ({"id": ["id", "branch"]}, "id is"),
        ({"groups": "product"}, "its model has seen 'product'"),
        ({"against_where": "id > 5"}, "ifscale index"),
        ({"mode": "approx"}, 'use mode="exact"'),
    ],
)
def test_what_contradicts_a_saved_population_is_refused(today, saved, settings, message):
    with pytest.raises(SpecError, match=message):
        ifscale.audit(today, against=saved, **settings)


def test_the_settings_that_saved_it_do_not_contradict_it(today, saved):
    assert ifscale.audit(
        today, against=saved, **ROLES, weights={"dti": 1}, similarity="gower"
    ).passed


def test_faults_say_which_table_has_them(history, today, saved):
    with pytest.raises(SpecError, match="compares rows by 'dti', which the input lacks"):
        ifscale.audit(today.drop("dti"), against=saved)
    with pytest.raises(SpecError, match=r"In the population .*'dti'"):
        ifscale.audit(today, **ROLES, against=history.drop("dti"))
    with pytest.raises(DataError, match="'dti' holds Boolean, and in the population Float64"):
        ifscale.audit(today.cast({"dti": pl.Boolean}), against=saved)
    with pytest.raises(DataError, match="The population has no rows"):
        ifscale.audit(today, **ROLES, against=history.clear(), allow_empty=True)
    with pytest.raises(DataError, match=r"In the population.* has 4 rows"):
        ifscale.audit(today, **ROLES, against=history.head(4))


def test_a_changed_population_explains_nothing(history, today, tmp_path):
    today.write_parquet(tmp_path / "t.parquet")
    ifscale.Population.build(history, **ROLES, out=tmp_path / "p")
    result = ifscale.audit(tmp_path / "t.parquet", against=tmp_path / "p")
    ifscale.Population.build(history.head(2500), **ROLES, out=tmp_path / "p")
    with pytest.raises(DataError, match="has changed since the audit"):
        result.explain(worst=1)


@pytest.mark.slow
def test_the_documented_gate_notices_a_new_policy():
    spec = tomllib.loads((Path(__file__).parents[2] / "docs/examples/audit.toml").read_text())
    gates = {"gate": [one for one in spec["gate"] if "group" not in one]}
    population = ifscale.Population.build(book(20_000, 0), **ROLES, leads=True)
    day = planted.bank(2000, 5).with_columns(pl.col("id") + 10**6)
    assert ifscale.audit(day, against=population, **gates).passed
    stricter = planted.raise_cutoffs(day, 40)
    assert not ifscale.audit(stricter, against=population, **gates).passed


@pytest.mark.parametrize("has_population", [False, True])
def test_an_empty_day_succeeds_only_on_request(today, saved, tmp_path, cli, has_population):
    today.write_parquet(tmp_path / "day.parquet")
    today.clear().write_parquet(tmp_path / "none.parquet")
    today.clear().write_csv(tmp_path / "none.csv")
    roles = {"against": saved} if has_population else ROLES
    options = {**roles, "fail_if": "pcs<0.5", "sink": f"sqlite:///{tmp_path}/s.db", "report": True}
    usual = ifscale.audit(tmp_path / "day.parquet", **options)
    for name, where in [("none.csv", None), ("none.parquet", None), ("day.parquet", "id < 0")]:
        with pytest.raises(DataError, match="allow_empty=True"):
            ifscale.audit(tmp_path / name, where=where, **options)
        ifscale.audit(tmp_path / name, where=where, **options, allow_empty=True, out=tmp_path / "o")
        empty = ifscale.load(tmp_path / "o")
        assert (empty.passed, empty.summary["gates"]) == (True, [])
        assert empty.metrics.select("rows", "scored", "pcs").row(0) == (0, 0, None)
        assert "only gates on counts were judged" in empty.warnings[-1]
    assert empty.rows.collect().schema == usual.rows.collect().schema
    history = json.loads(cli("history", options["sink"], "--json", "--report=h.html").stdout)
    assert (len(history["history"]), history["warnings"]) == (4, [])
    with pytest.raises(DataError, match=r"absent\.csv"):
        ifscale.audit(tmp_path / "absent.csv", **options, allow_empty=True)
    (tmp_path / "nothing").mkdir()
    with pytest.raises(DataError, match="In the population"):
        ifscale.audit(tmp_path / "nothing", **ROLES, against=tmp_path / "typo", allow_empty=True)


def test_a_backfill_lands_in_order(today, saved, tmp_path, cli):
    sink = f"sqlite:///{tmp_path}/s.db"
    for name, day in {"a": "2025-03-02", "b": dt.date(2025, 3, 3), "c": "2025-03-01"}.items():
        rows = today.head(np.random.default_rng(ord(name)).integers(50, 500))
        ifscale.audit(
            rows, against=saved, as_of=day, sink=sink, run_id=name, out=tmp_path / "r" / name
        )
    for place in (sink, "r"):
        found = json.loads(cli("history", place, "--json").stdout)
        assert [one["run_id"] for one in found["history"]] == ["c", "a", "b"]
        assert found["warnings"] == []
    cli("history", "r", "--report=h.html")
    assert "2025-03-01" in (tmp_path / "h.html").read_text()
    with sqlite3.connect(tmp_path / "s.db") as database:
        assert (
            database.execute("select min(as_of) from ifscale_runs").fetchone()[0][:10]
            == "2025-03-01"
        )
    with pytest.raises(SpecError, match="as_of must be a date"):
        ifscale.audit(today, against=saved, as_of="03/01/2025")

"""The learned similarity, and the drivers of distances and decisions."""

import datetime as dt
import re
import tomllib
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

import ifscale
from bench import planted
from ifscale import DataError, SpecError

NOISE = ["region", "channel", "years_employed"]


@pytest.fixture(scope="module")
def bank():
    table = planted.plant(planted.bank(12_000, seed=7), "flipped", seed=7)
    return table.select("decision", "group", "wronged", *planted.features(table))


def learned(table, **settings):
    text = ifscale.learn(table, **{"decision": "decision"} | settings)
    return tomllib.loads(text), " ".join(text.replace("#", "").split())


def linear(rows=6000, seed=0):
    rng = np.random.default_rng(seed)
    strong, weak, idle = rng.normal(size=(3, rows))
    decision = 3 * strong + weak + rng.logistic(size=rows) > 0
    return pl.DataFrame({"strong": strong, "weak": weak, "idle": idle, "decision": decision})


def test_it_flags_fewer_and_still_the_wronged(bank):
    spec, text = learned(bank, groups="group", exclude="wronged")
    assert all(float(re.search(rf"([\d.]+)% {name}", text)[1]) < 2 for name in NOISE)
    # The rule is flat below a dti of 43, and noise must not add up to a slope there.
    low, near, beyond = np.interp(
        [20, 40, 52], *np.array(spec["similarity"]["learned"]["scale"]["dti"]).T
    )
    assert low - near < (near - beyond) / 4
    spec["similarity"]["plain"] = {}
    rows = ifscale.audit(bank, spec=spec).rows.collect()
    ours, plain = (rows.filter(similarity=name)["flagged"] for name in ("learned", "plain"))
    assert ours.sum() < 0.4 * plain.sum()
    assert ours.filter(bank["wronged"]).mean() > 0.9


def test_a_feature_counts_as_much_as_it_moves_the_decision():
    scales = learned(linear())[0]["similarity"]["learned"]["scale"]
    strong, weak = (np.ptp(np.interp([-1, 1], *np.array(scales[n]).T)) for n in ("strong", "weak"))
    assert strong / weak == pytest.approx(3, rel=0.2)
    assert "idle" not in scales


@pytest.mark.parametrize("role", ["decision", "target"])
def test_an_amount_is_learned_in_proportion(role):
    table = linear(3000).with_columns(price=900 + 30 * pl.col("strong") + 10 * pl.col("weak"))
    settings = {"decision": "price", "decision_type": "amount", "exclude": "decision"}
    if role == "target":
        table = table.with_columns(price=pl.when(pl.col("idle") > -1).then("price"))
        settings = {"target": "price"}
    scales = learned(table, **settings)[0]["similarity"]["learned"]["scale"]
    strong, weak = (np.ptp(np.interp([-1, 1], *np.array(scales[n]).T)) for n in ("strong", "weak"))
    assert strong / weak == pytest.approx(3, rel=0.1)
    assert "idle" not in scales


def test_each_feature_that_tells_some_classes_apart_is_learned():
    table = linear(3000).with_columns(desk=(pl.int_range(pl.len()) % 3).cast(pl.String))
    refused = pl.format("refused by {}", "desk")
    table = table.with_columns(
        decision=pl.when(pl.col("strong") > 0.5).then(pl.lit("approved")).otherwise(refused)
    )
    spec, _ = learned(table, decision_type="classes")
    weights = spec["similarity"]["learned"]["weights"]
    assert min(weights["strong"], weights["desk"]) > 20 * max(weights["weak"], weights["idle"])
    assert "desk" not in spec["similarity"]["learned"]["scale"]  # no desk lies between the others
    result = ifscale.audit(table, spec=spec, drivers=True)
    assert result.metrics["consistency"][0] > 0.98
    shares = {record["feature"]: record["decision_share"] for record in result.summary["drivers"]}
    assert shares["strong"] + shares["desk"] > 0.95


def flagged_under_learned(table):
    return ifscale.audit(table, spec=learned(table)[0]).rows.collect()["flagged"]


def test_a_straight_effect_takes_few_points():
    assert len(learned(linear())[0]["similarity"]["learned"]["scale"]["strong"]) < 12


@pytest.mark.parametrize("values", [["ok", "ok", "bankrupt"], ["a", "b", None], [1.0, 2.0, None]])
def test_a_rare_value_that_settles_a_case_sets_it_apart(values):
    rng, table = np.random.default_rng(0), linear(20_000)
    kinds = rng.choice(3, len(table), p=[0.4985, 0.4985, 0.003])
    merit = (table["strong"] + table["weak"]).to_numpy() + 0.15 * (kinds == 1)
    is_approved = (merit > -1.5) & (kinds < 2)
    table = table.with_columns(status=pl.Series(values).gather(kinds), decision=is_approved)
    assert flagged_under_learned(table).filter(kinds == 2).mean() < 0.1


def test_features_that_count_only_together_are_kept():
    table = linear().with_columns(product=pl.int_range(pl.len()) % 2 == 0)
    turned = pl.when("product").then("weak").otherwise(-pl.col("weak"))
    table = table.with_columns(decision=2 * pl.col("strong") + turned > 0)
    assert "'product', 'weak' can move 'decision' either way" in learned(table)[1]
    plain = ifscale.audit(table, decision="decision", drivers=True)
    assert flagged_under_learned(table).sum() <= plain.metrics["licc"].item()
    assert plain.drivers.filter(pl.col("decision_share") < 0.05)["feature"].to_list() == ["idle"]


def test_the_spec_keeps_what_other_keys_need():
    table = linear().with_columns(
        band=pl.when(pl.col("weak") > 0).then(pl.lit("hi")).otherwise(pl.lit("lo"))
    )
    keys = {"ordered": {"band": ["lo", "hi"]}, "better": {"band": "high"}, "favourable": "positive"}
    spec, _ = learned(table, **keys, gate={"when": "pcs < 0.5", "similarity": "gower"})
    assert ifscale.audit(table, spec=spec).summary["gates"][0]["similarity"] == "learned"


def test_the_order_of_rows_and_the_threads_change_nothing():
    table = linear()
    shuffled = table.sample(fraction=1, shuffle=True, seed=1)
    assert learned(table, threads=1)[0]["similarity"] == learned(shuffled)[0]["similarity"]


def test_a_target_is_learned_from_where_it_is_known():
    repaid = pl.when(pl.col("idle") > 0).then(pl.lit("repaid")).otherwise(pl.lit("lost"))
    table = linear().with_columns(repaid=pl.when("decision").then(repaid))
    spec, text = learned(table, target="repaid")
    weights = spec["similarity"]["learned"]["weights"]
    assert spec["features"] == ["strong", "weak", "idle"]
    assert max(weights, key=weights.get) == "idle"
    assert f"from 'repaid' in {table['decision'].sum():,} rows" in text


def test_a_heavy_feature_that_stands_in_for_a_group_is_named():
    noise = np.random.default_rng(1).normal(size=6000)
    table = linear().with_columns(
        race=pl.col("strong") + noise > 1, sex=pl.col("idle") + noise / 9 > 0
    )
    _, text = learned(table, groups=["race", "sex"])
    assert "'strong' has" in text
    assert "stands in for race = true" in text
    assert "stands in for sex" not in text
    assert "No feature was checked" in learned(table)[1]


def test_every_kind_of_column_gives_a_spec_that_runs(tmp_path, cli):
    rng, rows = np.random.default_rng(0), 4000
    steps = rng.integers(0, 9, (9, rows))
    names = ['a "b"', "${HOME}", "\x1b[31m", "é.x", "", "\\e", "1", "true", "\U000e0001"]
    table = pl.DataFrame(
        {
            "odd ${X}\n": np.array(names)[steps[0]],
            "day": [dt.date(2025, 1, 1) + dt.timedelta(int(n)) for n in steps[1]],
            "wait": [dt.timedelta(hours=int(n)) for n in steps[2]],
            "price": [Decimal(int(n)) / 4 for n in steps[3]],
            "huge": steps[4] + 2**60,
            "code": steps[5],
            "flag": steps[6] > 4,
            "gap": [None if n > 4 else 1.5 for n in steps[7]],
            "tiny": (steps[8] * 1e-9).astype(np.float32),
            "decision": steps.sum(axis=0) + rng.normal(size=rows) > 36,
        }
    )
    table.write_parquet(tmp_path / "t.parquet")
    flags = ["--decision=decision", "--categorical=code", "--tolerance=day=5", "-k3", "--out=o"]
    text = cli("learn", "t.parquet", *flags).stdout
    assert "\x1b" not in text
    (tmp_path / "learned.toml").write_text(
        text.replace("# [similarity.plain]", "[similarity.plain]")
    )
    result = ifscale.audit(spec=tmp_path / "learned.toml", report=True)
    similarity = result.summary["spec"]["similarity"]["learned"]
    assert all(similarity["weights"][name] > 1 for name in table.columns[:-1])
    assert similarity["tolerance"] == {"day": 5}
    assert result.metrics["k"].to_list() == [3, 3]
    assert result.metrics["licc"][0] < result.metrics["licc"][1]
    scales = (tmp_path / "o/report.html").read_text().split('id="scales"')[1].split("</section>")[0]
    assert scales.count("<svg") == 9


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"features": "idle"}, DataError, "next to nothing"),
        ({"target": "decision", "where": "decision"}, DataError, "has 1 value"),
        ({"target": "waek"}, SpecError, "Did you mean 'weak'"),
        ({"target": "weak", "features": "weak"}, SpecError, "cannot also"),
        ({"similarity": ["gower", "hamming"]}, SpecError, "one similarity"),
        ({"where": "strong > 2.9"}, DataError, "a model needs 50"),
    ],
)
def test_what_cannot_be_learned_is_refused(settings, error, message):
    with pytest.raises(error, match=message):
        learned(linear(), **settings)


def test_drivers_show_a_feature_that_fills_the_distance_and_decides_nothing(bank, cli, tmp_path):
    bank.drop("wronged", "group").write_parquet(tmp_path / "t.parquet")
    shown = cli("audit", "t.parquet", "--decision=decision", "--drivers", "--report", "--out=o")
    drivers = {one["feature"]: one for one in ifscale.load(tmp_path / "o").drivers.to_dicts()}
    assert drivers["region"]["distance_share"] > 0.2
    assert drivers["region"]["decision_share"] < 0.03
    assert drivers["credit_score"]["decision_share"] > 4 * drivers["credit_score"]["distance_share"]
    for text in (shown.stdout, (tmp_path / "o/report.html").read_text()):
        assert "alike in what hardly matters" in " ".join(text.split())


def test_shares_of_distance_are_those_between_random_rows():
    rng, rows = np.random.default_rng(0), 5000
    table = pl.DataFrame({"coin": rng.random(rows) < 0.5, "even": rng.random(rows)})
    similarities = {"plain": {}, "heavy": {"weights": {"even": 3}}, "one": {"features": "coin"}}
    result = ifscale.audit(
        table.with_columns(y=rng.random(rows) < 0.5),
        decision="y",
        similarity=similarities,
        drivers=True,
    )
    coins = result.drivers.filter(feature="coin")
    assert coins["distance_share"].to_list() == pytest.approx([3 / 5, 1 / 3, 1], abs=0.015)
    assert coins["decision_share"].is_null().all()
    assert any("cannot be shown" in one for one in result.warnings)

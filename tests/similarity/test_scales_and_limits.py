"""Scales, tolerances, the person and Euclidean distance, beyond the property tests."""

import datetime as dt
import json
import sqlite3

import numpy as np
import polars as pl
import pytest

import ifscale
from bench import planted
from ifscale import DataError, SpecError
from tests import naive

DAY = dt.date(2025, 1, 1)
SMALL = pl.DataFrame(
    {
        "pay": [1.0, 2.0, 4.0, 8.0, 16.0, 32.0],
        "job": list("aabbcc"),
        "day": [DAY + dt.timedelta(n) for n in (0, 1, 2, 10, 20, 40)],
        "y": [0, 1, 0, 1, 0, 1],
    }
).with_columns(at=pl.col("day").cast(pl.Datetime))
FEATURES = ["credit_score", "income", "dti", "product"]
SETTINGS = {
    "person": {"person": "applicant"},
    "tolerance": {"tolerance": {"credit_score": 20, "income": "10%"}},
    "euclidean": {"similarity": "euclidean", "weights": {"product": 3}},
    "scale": {"scale": {"income": "rank", "dti": [[30, 0], [43, 5], [50, 6]]}},
}
SETTINGS["all"] = {key: value for one in SETTINGS.values() for key, value in one.items()}


def applications(people, times=3, scenario="flipped", seed=0):
    once = planted.plant(planted.bank(people, seed), scenario, seed)
    noise = np.random.default_rng(seed).integers(-2, 3, people * times)
    again = pl.concat([once] * times).with_columns(income=pl.col("income") + noise)
    return again.with_columns(id=pl.int_range(pl.len()))


def audited(table, **settings):
    return ifscale.audit(
        table, **{"decision": "decision", "features": FEATURES, "person": ""} | settings
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scale": {"pay": [[2, 0], [1, 1]]}}, "scale.pay must have its values in ascending"),
        ({"scale": {"pay": [[2, 0], [2, 1]]}}, "scale.pay must have its values in ascending"),
        ({"scale": {"pay": [[2, 0]]}}, "scale.pay needs at least 2"),
        ({"scale": {"pay": [1, 2]}}, r"point of scale.pay must be \[value, position\]"),
        ({"scale": {"pay": [[1, "a"], [2, 1]]}}, "position in scale.pay must be a number"),
        ({"scale": {"pay": "sqrt"}}, "scale.pay cannot be 'sqrt'"),
        ({"scale": {"pay": {}}}, "scale.pay must be"),
        ({"scale": {"job": "log"}}, "scale.job needs a column of numbers"),
        ({"scale": {"day": "log"}}, 'scale.day cannot be "log"'),
        ({"scale": {"pay": "log"}, "bins": {"pay": [3]}}, "scale.pay cannot go with bins"),
        ({"scale": {"pay": "rank"}, "categorical": "pay"}, "scale.pay cannot go with categorical"),
        ({"scale": {"pya": "log"}}, "scale names 'pya'.*'pay'"),
        ({"tolerance": {"pay": -1}}, "tolerance.pay must be at least 0"),
        ({"tolerance": {"pay": "-5%"}}, "tolerance.pay must be at least 0"),
        ({"tolerance": {"pay": "100%"}}, "tolerance.pay must be under 100%"),
        ({"tolerance": {"pay": "3d"}}, "tolerance.pay has a unit of time"),
        ({"tolerance": {"job": 1}}, "tolerance.job needs a column of numbers.*match"),
        ({"tolerance": {"day": "5%"}}, "tolerance.day cannot be a percentage"),
        ({"tolerance": {"at": 5}}, "tolerance.at needs a unit"),
        ({"tolerance": {"y": 0}}, "tolerance.y is on a decision"),
        ({"person": "job", "features": ["job", "pay"]}, "person names 'job'.*a feature"),
        ({"person": "job", "match": "job"}, "person names 'job'.*in match"),
        ({"person": "jbo"}, "person names 'jbo'.*'job'"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(SpecError, match=message):
        ifscale.audit(SMALL, decision="y", k=1, **settings)


def test_a_category_that_a_scale_lacks_is_an_error():
    with pytest.raises(DataError, match=r"2 rows with values that scale\.job does not list: 'c'"):
        ifscale.audit(SMALL, decision="y", k=1, scale={"job": {"a": 0, "b": 1}})


@pytest.mark.parametrize(
    "tolerance", [{"day": 2}, {"day": "48h"}, {"at": "2d"}, {"at": dt.timedelta(2)}, {"day": "2"}]
)
def test_a_tolerance_in_time_takes_units(tolerance):
    result = ifscale.audit(SMALL, decision="y", features="pay", k=5, tolerance=tolerance)
    assert result.rows.collect()["neighbours"].to_list() == [2, 2, 2, 0, 0, 0]


def test_a_similarity_replaces_a_shared_treatment_with_its_own():
    similarities = {"curved": {"scale": {"pay": "log"}}, "cut": {"bins": {"pay": [9]}}}
    for shared in ({"bins": {"pay": [3]}}, {"scale": {"pay": "rank"}}):
        result = ifscale.audit(SMALL, decision="y", k=1, similarity=similarities, **shared)
        curved, cut = result.summary["spec"]["similarity"].values()
        assert (curved["scale"], curved["bins"]) == ({"pay": "log"}, {})
        assert (cut["scale"], cut["bins"]) == ({}, {"pay": [9]})


@pytest.mark.parametrize("ties", ["share", "first"])
@pytest.mark.parametrize("name", SETTINGS)
def test_a_saved_result_is_explained_with_the_naive_neighbours(name, ties, tmp_path):
    table = applications(120).rename({"income": "token"})  # named like a secret
    text = json.dumps({"decision": "decision", "features": FEATURES, "person": ""} | SETTINGS[name])
    spec = json.loads(text.replace("income", "token"))
    table.write_parquet(tmp_path / "t.parquet")
    ifscale.audit(tmp_path / "t.parquet", spec=spec, ties=ties, out=tmp_path / "out")
    (measure,) = naive.similarities(table, spec).values()
    for case in ifscale.load(tmp_path / "out").explain(*range(0, 360, 30)).cases:
        near = naive.neighbourhood(measure.candidates(case["row"]), 5)
        tied = [] if near is None else near.tied[: near.places if ties == "first" else None]
        assert {one["row"] for one in case["neighbours"]} == {*(near.closer if near else ()), *tied}
        for one in case["neighbours"]:
            assert one["distance"] == pytest.approx(
                float(measure.distance(case["row"], one["row"]))
            )
            assert one["distance"] == pytest.approx(sum(d["distance"] for d in one["differences"]))
        assert case["tie"]["rows"] == (len(near.tied) if near else 0)


@pytest.mark.slow  # approx mode takes long to compile
@pytest.mark.parametrize("name", SETTINGS)
def test_other_modes_and_calls_honour_the_setting(name):
    table, settings = applications(1500), SETTINGS[name]
    exact = audited(table, **settings)
    rows = exact.rows.collect()
    sample = audited(table, **settings, mode="sample", sample_size=300).rows.collect()
    assert sample.equals(rows.filter(pl.col("row").is_in(sample["row"].implode())))

    approx = audited(table, **settings, mode="approx")
    found = approx.rows.collect()
    excess = (found["kth_distance"] - rows["kth_distance"]).drop_nulls()
    assert found["neighbours"].equals(rows["neighbours"])
    assert excess.min() > -1e-9
    assert (excess < 1e-9).mean() > 0.9
    assert approx.metrics["recall"].item() > 0.95

    scored = ifscale.Neighbours(table, features=FEATURES, **settings).score(table["decision"])
    assert scored["consistency"].item() == pytest.approx(exact.metrics["consistency"].item())


def test_comparators_and_references_obey_person_and_tolerance():
    table = applications(700)
    # One application of each early person went the other way, so its own are the nearest.
    table = table.with_columns(decision=pl.col("decision") ^ (pl.col("id") < 40).cast(pl.Int8))
    spec = {"decision": "decision", "features": FEATURES, "id": "id", **SETTINGS["all"]}
    result = ifscale.audit(table, spec=spec, leads=True, lead_below=0.3, reference="group=A")
    (measure,) = naive.similarities(table, spec).values()
    is_lead, pairs = result.rows.collect()["lead"], 0
    for _, case in result.review(top=25).group_by("case"):
        lead, *others = case["id"]
        due = [
            other
            for _, other in measure.candidates(lead)
            if table["decision"][other] != table["decision"][lead]
            and table["group"][other] == "A"
            and not is_lead[other]
        ]
        assert sorted(others) == sorted(due[:3])
        pairs += len(others)
    assert pairs > 20

    for gap in result.gaps.collect().head(40).to_dicts():
        candidates = measure.candidates(gap["row"])
        for side, group in {"own": gap["value"], "reference": "A"}.items():
            near = [float(d) for d, other in candidates if table["group"][other] == group][:5]
            expected = pytest.approx(np.mean(near)) if near else None
            assert gap[f"{side}_distance"] == expected


def test_a_person_restores_flags_and_leads_that_repeats_hide():
    table, features = applications(4000, times=4), planted.features(planted.bank(1).drop("score"))

    def found(table, **settings):
        rows = audited(table, features=features, leads=True, **settings).rows.collect()
        return rows.filter(table["wronged"]).select("flagged", "lead").mean().row(0)

    once, hidden = found(table.head(4000)), found(table)
    assert hidden[0] < 0.1 < 0.7 < once[0]
    assert found(table, person="applicant") == pytest.approx(once, abs=0.13)


def test_repeats_of_a_person_narrow_no_interval():
    table = applications(1500, times=6, scenario="clean")

    def width(table, **settings):
        result = audited(table, reference="group=A", **settings)
        assert not result.comparisons["disparity"].any()
        return np.ptp(result.comparisons["interval"][0].to_numpy())

    assert width(table, person="applicant") > 0.7 * width(table.head(1500))


def test_leads_need_several_people():
    with pytest.raises(DataError, match="too few people"):
        audited(applications(100).with_columns(applicant=1), person="applicant", leads=True)


def test_one_large_person_among_ties_is_counted_exactly():
    rng, rows = np.random.default_rng(0), 30_000
    who = np.where(rng.random(rows) < 0.2, -1, rng.integers(rows // 3, size=rows))
    table = pl.DataFrame(
        {"code": np.arange(rows) // 2, "who": who, "y": rng.integers(2, size=rows)}
    )
    result = ifscale.audit(table, decision="y", categorical="code", person="who")
    others = pl.len() - pl.len().over("who") - (pl.col("who").n_unique().over("code") == 2)
    assert result.rows.collect()["tied"].to_list() == table.select(others).to_series().to_list()


def test_leads_see_a_column_that_has_only_a_tolerance():
    x, score = np.random.default_rng(0).normal(size=(2, 4000))
    table = pl.DataFrame({"x": x, "score": score, "decision": (x > 0) & (score > -1.5)})
    result = audited(table, features="x", tolerance={"score": 0.5}, leads=True, drivers=True)
    assert result.summary["models"][0]["columns"] == ["x", "score"]
    assert result.metrics["leads"].item() < 10


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tolerance": {"credit_score": 0, "dti": 0.2}}, "of the rows have no neighbour"),
        ({"scale": {"credit_score": [[0.5, 0], [0.85, 1]]}}, "at one position of its scale"),
        ({"person": "group"}, "has only 3 values"),
    ],
)
def test_a_setting_that_undoes_the_audit_draws_a_warning(settings, message):
    assert any(message in one for one in audited(applications(900, times=1), **settings).warnings)


def guessed_person(table, **settings):
    return audited(table, person=None, **settings).summary["spec"]["person"]


@pytest.mark.parametrize(
    ("name", "role"),
    [
        ("applicant", {}),
        ("Customer ID", {}),
        ("ID_CLIENT", {}),
        ("account_number", {}),
        ("user_email", {}),
        ("borrowerNo", {"carry": "borrowerNo"}),
        ("kunde_nr", {"id": ["kunde_nr", "id"]}),
        ("who", {}),
    ],
)
def test_a_person_key_is_taken_for_the_person(name, role):
    table = applications(300).with_columns(pl.format("p{}", "applicant").alias("applicant"))
    table = table.rename({"applicant": name})
    assert guessed_person(table, **role, features=[*FEATURES, "ltv", "region"]) == name


def test_other_columns_are_no_person_key():
    table = planted.plant(planted.bank(3000), "clean").with_columns(
        branch_id=pl.col("id") % 40, street_no=pl.col("id") % 900, customer_code=pl.col("id") % 40
    )
    assert not guessed_person(table, features=[*FEATURES, "branch_id", "street_no"])
    assert not guessed_person(table.with_columns(applicant=pl.concat_list("id")))


def test_a_database_is_not_queried_again_for_a_person_key(tmp_path):
    with sqlite3.connect(tmp_path / "a.db") as database:
        database.execute("create table t (applicant_id, x, y)")
        database.executemany("insert into t values (?, ?, ?)", [(n, n, n % 2) for n in range(50)])
    result = ifscale.audit(f"sqlite:///{tmp_path}/a.db", table="t", decision="y", features="x")
    assert any("is named like a person key" in one for one in result.warnings)


def test_a_baseline_must_have_the_same_settings(tmp_path):
    table, settings = applications(100), SETTINGS["all"]
    audited(table, **settings, out=tmp_path)
    assert audited(table.head(280), **settings, baseline=tmp_path).passed
    for key, unset in {"person": "", "tolerance": None, "scale": None}.items():
        with pytest.raises(SpecError, match=f"other settings.*{key}"):
            audited(table, **settings | {key: unset}, baseline=tmp_path)


def test_the_flags_are_the_keys(cli, tmp_path):
    table = applications(100)
    table.write_parquet(tmp_path / "t.parquet")
    flags = "--person applicant --scale income=log --tolerance dti=5 --tolerance income=30%"
    common = ["t.parquet", "--decision=decision", f"--features={','.join(FEATURES)}", "--json"]
    summary = json.loads(cli("audit", *common, *flags.split(), "--similarity=euclidean").stdout)
    settings = {"scale": {"income": "log"}, "tolerance": {"dti": 5, "income": "30%"}}
    result = audited(table, person="applicant", similarity="euclidean", **settings)
    assert summary["metrics"] == result.summary["metrics"]

import datetime as dt
import json

import polars as pl
import pytest

import ifscale
from tests import naive

ROLES = {"decision": "approved", "id": "id", "groups": ["group"]}
SCORES = (
    "consistency",
    "consistency_min",
    "consistency_max",
    "kth_distance",
    "flagged",
    "positive",
)


def assert_agrees_with_rows(result, ids):
    rows = {(r["row"], r["similarity"], r["k"]): r for r in result.rows.collect().to_dicts()}
    cases = result.explain(*ids).cases
    assert len(cases) == len(ids) * result.metrics.height
    for case in cases:
        row = rows[case["row"], case["similarity"], case["k"]]
        assert str(case["id"]) == str(row["id"])
        assert [case[name] for name in SCORES] == pytest.approx([row[name] for name in SCORES])
        assert case["tie"]["rows"] == (row["tied"] or 0)
    return cases


def test_table_4_of_the_paper(shared_data):
    def explain(ties):
        settings = {"k": 5, "ties": ties, "mode": "sample", "sample_size": 10}
        result = ifscale.audit(spec=shared_data / "adult.toml", **settings)
        return {case["similarity"]: case for case in result.explain(9026).cases}

    cases = explain("share")
    neighbours = cases["s2"]["neighbours"]
    assert cases["s2"]["consistency"] == 0
    assert [one["id"] for one in neighbours] == [13104, 8495, 9981, 1613, 2028]  # two tie
    assert [round(one["distance"], 3) for one in neighbours] == [0.348, 0.355, 0.379, 0.42, 0.42]
    assert [cases["s4"][name] for name in SCORES[:3]] == pytest.approx([71 / 75, 0.8, 1])
    assert explain("first")["s4"]["consistency"] == 1


def test_cases_agree_with_the_audit_and_the_reference(people, ties, limits, shrink_chunks):
    shrink_chunks()
    settings = {**ROLES, **limits, "k": [1, 4], "ties": ties}
    cases = assert_agrees_with_rows(ifscale.audit(people, **settings), people["id"][:21])
    (measure,) = naive.similarities(people, settings).values()
    for case in cases:
        near, expected = naive.neighbourhood(measure.candidates(case["row"]), case["k"]), {}
        if near:
            sharing = near.tied[: near.places] if ties == "first" else near.tied
            expected = dict.fromkeys(near.closer, 1)
            expected |= dict.fromkeys(sharing[:10], near.places / len(sharing))
        assert {one["row"]: one["weight"] for one in case["neighbours"]} == pytest.approx(expected)
        for one in case["neighbours"]:
            distance = float(measure.distance(case["row"], one["row"]))
            assert one["distance"] == pytest.approx(distance)
            assert sum(part["distance"] for part in one["differences"]) == pytest.approx(distance)
            assert one["positive"] == people[one["row"], "approved"]


@pytest.mark.parametrize("keep_input", [False, True])
@pytest.mark.parametrize("kind", ["none", "text", "date"])
def test_saved_audits_with_dropped_rows(people, kind, keep_input, tmp_path, shrink_chunks):
    shrink_chunks()
    number = pl.int_range(pl.len())
    ids = {
        "none": number,
        "text": pl.format("no. {}", number),
        "date": pl.lit(dt.date(2024, 1, 1)) + pl.duration(days=number),
    }
    is_decided = (number % 7 != 0) & ~number.is_between(30, 80)
    table = people.with_columns(
        id=ids[kind], approved=pl.when(is_decided).then("approved"), since=ids["date"]
    )
    table.write_parquet(tmp_path / "people.parquet")
    roles = {"exclude": "id"} if kind == "none" else {"id": "id"}
    roles |= {"decision": "approved", "drop_undecided": True, "keep_input": keep_input}
    ifscale.audit(tmp_path / "people.parquet", out=tmp_path / "out", **roles)
    if keep_input:
        (tmp_path / "people.parquet").unlink()

    result = ifscale.load(tmp_path / "out")
    cases = assert_agrees_with_rows(result, table["id"].gather([1, 29, 89]))
    assert [case["row"] for case in cases] == [1, 29, 89]
    assert result.explain(str(table["id"][29])).cases == cases[1:2]
    assert all(case["flagged"] for case in result.explain(worst=3).cases)
    with pytest.raises(ifscale.SpecError, match="may have had no decision"):
        result.explain(table["id"][7])


def test_a_large_tie_is_counted_and_not_listed():
    table = pl.DataFrame({"x": [1] * 5000, "approved": [True] * 1000 + [False] * 4000})
    (case,) = ifscale.audit(table, decision="approved").explain(0).cases
    assert case["tie"] == {"rows": 4999, "positive": 999, "alike": 999, "places": 5, "shown": 10}
    assert [one["weight"] for one in case["neighbours"]] == [5 / 4999] * 10
    assert case["consistency"] == pytest.approx(999 / 4999)


def test_a_moved_input_is_taken_and_a_changed_one_refused(people, tmp_path):
    path, moved = tmp_path / "people.csv", tmp_path / "moved.csv"
    people.write_csv(path)
    result = ifscale.audit(path, **ROLES)
    before = result.explain(1000).cases
    path.rename(moved)
    with pytest.raises(ifscale.DataError, match="input="):
        result.explain(1000)
    assert result.explain(1000, input=moved).cases == before
    people.reverse().write_csv(path)
    with pytest.raises(ifscale.DataError, match="has changed since the audit"):
        result.explain(1000)


def test_a_saved_audit_of_a_frame_needs_its_input_kept(people, tmp_path):
    live = ifscale.audit(people, **ROLES, keep_input=True, out=tmp_path / "kept")
    assert ifscale.load(tmp_path / "kept").explain(1003).cases == live.explain(1003).cases
    ifscale.audit(people, **ROLES, out=tmp_path / "lost")
    with pytest.raises(ifscale.DataError, match="keep_input=True"):
        ifscale.load(tmp_path / "lost").explain(1003)


@pytest.mark.parametrize("mode", [{}, {"mode": "sample", "sample_size": 50}])
def test_the_worst_have_low_consistency_and_then_close_neighbours(people, mode):
    result = ifscale.audit(people, **ROLES, **mode)
    flagged = [row for row in result.rows.collect().to_dicts() if row["flagged"]]
    flagged.sort(key=lambda row: (row["consistency"], row["kth_distance"], row["row"]))
    explanation, worst = result.explain(worst=6), [row["id"] for row in flagged[:6]]
    assert [case["id"] for case in explanation.cases] == worst
    assert explanation.neighbours["id"].unique(maintain_order=True).to_list() == worst
    assert_agrees_with_rows(result, worst)


def test_only_favourable_allows_a_judgement():
    table = pl.DataFrame({"x": [0, 1, 2], "fraud": [1, 0, 0]})

    def sentence(**settings):
        result = ifscale.audit(table, decision="fraud", k=2, **settings)
        return result.explain(0).cases[0]["sentence"]

    assert sentence().startswith("This person got fraud = 1, as did none of the 2 people")
    assert "the unfavourable decision (fraud = 1)" in sentence(favourable="negative")


def test_the_command(cli, tmp_path):
    table = pl.DataFrame({"job": ["[b]cook", "[b]cook", "clerk"], "approved": [1, 0, 0]})
    result = ifscale.audit(table, decision="approved", k=2, keep_input=True, out=tmp_path / "out")
    printed = json.loads(cli("explain", "out", 2, "--worst", 1, "--json").stdout)
    assert printed == {"cases": result.explain(2, 0).cases}
    lines = cli("explain", "out", 0, 1).stdout.splitlines()
    assert lines.count("job [b]cook") == 2
    assert sum("job clerk (+1.000)" in line for line in lines) == 2

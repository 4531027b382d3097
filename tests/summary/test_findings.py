"""The list of findings: which questions give one, in what order, and in what words."""

import copy
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import ifscale
from ifscale.errors import SpecError
from ifscale.sources.demo import branch_applications, planted_gaps
from ifscale.summary.findings import find
from ifscale.summary.terms import AmountTerms, Terms

ROLES = {"decision": "approved", "id": "application_id", "reference": "sex=male"}
FROZEN = Path(__file__).parents[1] / "fixtures" / "225e886"
ROWS = 4000


@pytest.fixture(scope="module")
def result():
    settings = {"carry": ["branch"], "k": [3, 5], "similarity": ["gower", "hamming"]}
    return ifscale.audit(branch_applications(ROWS), **ROLES, **settings, fail_if=["findings>0"])


def with_gap(result, decision=None, **figures):
    summary = copy.deepcopy(result.summary) | {"units": [], "contributions": []}
    summary["comparisons"] = [summary["comparisons"][0] | figures]
    summary["decisions"][0] |= decision or {}
    return summary


def test_each_planted_fault_is_one_finding_that_holds_its_truth(result):
    assert result.findings["kind", "status", "value"].rows() == [
        ("gap", "found", "female"),
        ("unit", "found", "b07"),
    ]
    for (low, high), truth in zip(result.findings["interval"], planted_gaps(ROWS), strict=True):
        assert low < -truth < high
    assert [(gate["verdict"], gate["value"]) for gate in result.summary["gates"]] == [("fail", 2)]


def test_an_id_follows_the_question_and_not_the_answer(result):
    (gap,) = find(with_gap(result, status="unclear", k=9, adjusted_gap=0.0))
    (other,) = find(with_gap(result, value="diverse"))
    assert gap["id"] == result.findings["id"][0] != other["id"]


def test_other_columns_are_another_question(result):
    summary = copy.deepcopy(result.summary)
    summary["spec"]["similarity"]["hamming"]["features"] = ["income"]
    first, second = (own for own in find(summary) if own["kind"] == "gap")
    assert second["headline"].startswith("Under the similarity hamming, women")
    assert first["id"] == result.findings["id"][0] != second["id"]


@pytest.mark.parametrize(
    ("status", "interval", "words"),
    [
        ("found", [-0.105, -0.087], "9.6 points less often than similar men (95% interval 8.7 to"),
        ("found", [0.0002, 0.0006], "approved 0.040 points more often"),
        ("unclear", [-0.009, 0.049], "anywhere from 0.9 points less to 4.9 points more often"),
        ("cleared", [-0.0121, 0.003], "as similar men: any gap is very likely under 1.3 points."),
        ("unclear", None, "could not be compared with similar men, so a gap is neither shown nor"),
    ],
)
def test_a_headline_gives_the_size_and_how_sure_it_is(result, status, interval, words):
    gap = interval and sum(interval) / 2
    (finding,) = find(with_gap(result, status=status, interval=interval, adjusted_gap=gap))
    assert finding["headline"].startswith("Women (sex = female) ")
    assert words in finding["headline"]


@pytest.mark.parametrize(
    ("column", "positive", "words"),
    [
        ("deny", "yes", "were denied"),
        ("status", "Hired", "were hired"),
        ("approved", "no", "got approved = no"),
        ("not_approved", "true", "got not_approved = true"),
        ("defaulted", "1", "got 'defaulted = 1'"),
    ],
)
def test_a_verb_is_used_only_where_it_is_true(column, positive, words):
    labels = {"decision_column": column, "positive": positive}
    summary = {"spec": {"decisions": {column: {"threshold": None}}}, "decisions": [labels]}
    assert Terms.of(summary, labels).got == words


def test_an_amount_is_in_percent_where_a_ratio_has_a_meaning():
    pay = AmountTerms("pay")
    assert pay.beyond(-2100.4, [-2600, -1600], 0.958) == "4.2% less pay"
    assert pay.beyond(-2100.4, [-2600, -1600], 1.3) == "2,100 less pay"  # of negative means


def test_a_gap_that_a_proxy_accounts_for_is_told_first(result):
    summary = with_gap(result, status="cleared", adjusted_gap=0.0, interval=[-0.01, 0.01])
    proxy = {"feature": "postcode", "contribution": -0.12, "stands_in": 0.4}
    summary["contributions"] = [result.summary["contributions"][0] | proxy]
    first = find(summary)[0]["detail"].split("\n")[0]
    assert "12.0 points less often through postcode, which partly stands in for the group" in first


def test_the_lists_share_one_rate_of_false_alarms(result):
    summary = with_gap(result, p_value=0.04)
    assert [own["status"] for own in find(summary)] == ["found"]
    summary["units"] = [unit | {"status": "unclear"} for unit in result.summary["units"]]
    assert [(own["status"], own["value"]) for own in find(summary)] == [
        ("unclear", "female"),
        ("unclear", None),
    ]
    summary["comparisons"][0]["p_value"] = 0.02
    assert find(summary)[0]["status"] == "found"


@pytest.mark.parametrize("column", ["score", "district"])
def test_a_column_that_gives_too_much_away_fails_the_gate_by_name(loans, column):
    noise = pl.Series(np.random.default_rng(0).random(len(loans)))
    told = {
        "score": pl.col("approved") + 0.9 * noise,
        "district": pl.format("{}{}", "sex", (4 * noise).floor()),
    }
    table = loans.with_columns(told[column].alias(column))
    result = ifscale.audit(table, **ROLES, fail_if=["findings>0"])
    (gate,) = result.summary["gates"]
    assert (result.passed, gate["value"]) == (False, None)
    assert f"because of {column}," in gate["reason"]
    assert result.findings["status"].to_list() == ["withheld"]


def test_a_leak_withholds_units_too(loans):
    noise = pl.Series(np.random.default_rng(0).random(len(loans)))
    table = loans.with_columns(score=pl.col("approved") + 0.9 * noise, desk=pl.int_range(pl.len()))
    table = table.with_columns(desk=pl.format("d{}", pl.col("desk") % 3))
    result = ifscale.audit(table, decision="approved", carry="desk", fail_if=["findings>0"])
    assert (result.passed, result.findings["status"].to_list()) == (False, ["withheld"])
    assert "because of score," in result.summary["gates"][0]["reason"]
    assert result.units["interval"].is_null().all()


def test_the_gate_does_not_pass_what_nobody_could_measure(loans):
    sex = pl.when(pl.int_range(pl.len()) < 3).then(pl.lit("female")).otherwise(pl.lit("male"))
    result = ifscale.audit(loans.with_columns(sex=sex), **ROLES, fail_if=["findings>0"])
    assert [gate["verdict"] for gate in result.summary["gates"]] == ["skipped"]


def test_the_gate_is_refused_if_nothing_could_be_found(loans):
    with pytest.raises(SpecError, match="nothing to judge"):
        ifscale.audit(loans, decision="approved", fail_if=["findings>0"])


def test_an_earlier_result_that_saw_no_disparity_clears_nobody():
    assert "findings" not in json.loads((FROZEN / "whole" / "summary.json").read_text())
    assert ifscale.load(FROZEN / "whole").findings["kind", "status"].rows() == [
        ("concentration", "found"),
        ("gap", "unclear"),
        ("gap", "unclear"),
    ]

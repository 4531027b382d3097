import polars as pl
import pytest

import ifscale
from ifscale.render import sentences
from ifscale.render.formats import number, percent
from ifscale.render.sentences import case_sentence
from ifscale.spec.model import Decision

WHY = "explained by the rule's boundary"


def summary_of(*, model=0.7, mode="exact", **figures):
    record = {"decision_column": "y", "scored": 100_000, "licc": 9800, "leads": 990}
    record |= {
        "explained_flags": 87 / 98,
        "lead_rate_positive": 1e-5,
        "lead_rate_negative": 0.02,
    }
    labels = {"decision_column": "y", "positive": "yes", "negative": "no", "favourable": None}
    spec = {"leads": True, "lead_below": 0.025, "decisions": {"y": {"threshold": None}}}
    return {
        "mode": mode,
        "rows": 100_000,
        "spec": spec,
        "decisions": [labels],
        "metrics": [record | figures],
        "models": [{"decision_column": "y", "accuracy": 0.9, "auc": 0.95, "explained": model}],
    }


def about(summary, sentence):
    return sentence(summary, summary["metrics"][0])


@pytest.mark.parametrize(
    ("changes", "text"),
    [
        ({}, f"9,800 flagged, of which 8,700 are {WHY}; 990 leads."),
        ({"licc": 0, "explained_flags": None, "leads": 1}, "Nobody flagged; 1 lead."),
        ({"licc": 0, "scored": 0}, "Nobody scored; 990 leads."),
        ({"licc": 0, "intervals": {}}, "No flags found; 990 leads."),
        (
            {"intervals": {}},
            f"About 9,800 flagged, of which about 8,700 are {WHY}; 990 leads.",
        ),
        (
            {"explained_flags": 0, "leads": 0},
            f"9,800 flagged, of which none is {WHY}; no leads.",
        ),
        ({"licc": 1, "explained_flags": 1}, f"1 flagged, of which 1 is {WHY}; 990 leads."),
        ({"model": 0.1}, "9,800 flagged; 990 leads."),
    ],
)
def test_the_headline_is_true_in_the_corners(changes, text):
    assert about(summary_of(**changes), sentences.headline) == text


def test_notes_give_the_direction_and_own_up_to_a_poor_model():
    summary = summary_of(model=-0.02)
    direction, quality = sentences.lead_notes(summary, summary["metrics"][0])
    assert direction == (
        "Leads fall on 2.00% of those who got y = no, and on under 0.01% of those who got y = yes."
    )
    assert "removed 0.0% of the uncertainty" in quality
    assert "That is poor" in quality
    summary = summary_of(leads=0)
    (quality,) = sentences.lead_notes(summary, summary["metrics"][0])
    assert "poor" not in quality


def test_a_sample_estimates_flags_but_not_leads():
    assert about(summary_of(), sentences.lead_meaning).endswith("below 2.5%.")
    sampled = summary_of(mode="sample")
    assert "are not estimates" in about(sampled, sentences.lead_meaning)
    assert sentences.nobody_to_show(sampled) == (
        "Nobody in the sample is flagged, and there are no leads."
    )


@pytest.mark.parametrize("consistency", [None, 1.0])
@pytest.mark.parametrize(
    ("expected", "lead", "ending"),
    [
        (0.09999, True, "a probability of 9.9%: a lead."),
        (1e-9, True, "a probability of under 0.1%: a lead."),
        (0.99999, False, "a probability of 99.9%: not a lead."),
        (None, False, ". The decision is not a lead."),
    ],
)
def test_a_case_says_how_probable_its_decision_was(consistency, expected, lead, ending):
    case = {"decision": "no", "positive": False, "consistency": consistency, "flagged": False}
    case |= {"expected": expected, "lead": lead, "excess": None}
    assert case_sentence(case, Decision("y"), 5, (None, 0.0)).endswith(ending)


@pytest.mark.parametrize(
    ("values", "settings", "words"),
    [
        (["below average", "good"], {"positive": "good"}, "= below average"),
        (["at least once", "never"], {"positive": "never"}, "= at least once"),
        ([-1, 1], {"threshold": 0}, "below 0"),
    ],
)
def test_only_a_threshold_is_worded_as_one(values, settings, words, blank_charts):
    table = pl.DataFrame({"x": range(40), "g": [*"aabb"] * 10, "y": values * 20})
    result = ifscale.audit(table, decision="y", groups=["g"], **settings)
    assert f"got y {words}," in result.explain(0).cases[0]["sentence"]
    assert f"Flag rate among y {words}" in result.report()


def test_zero_has_no_minus():
    assert (number(-0.0001), percent(-0.0001), number(-0.001)) == ("0.000", "0.0%", "-0.001")

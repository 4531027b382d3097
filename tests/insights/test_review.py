import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ifscale
from tests import naive

pytestmark = pytest.mark.usefixtures("smooth_adjustments")

GRADES = ["c", "b", "a"]
SETTINGS = {
    "decision": "approved",
    "id": "key",
    "features": ["score", "debt", "grade", "role"],
    "groups": "sex",
    "carry": "branch",
    "leads": True,
    "lead_below": 0.2,
    "favourable": "positive",
    "ordered": {"grade": GRADES},
    "better": {"score": "high", "debt": "low", "grade": "high"},
}


@pytest.fixture(scope="module")
def applicants():
    """Few values, so that ties and duplicates abound."""
    rng, rows = np.random.default_rng(1), 700
    score, debt, grade = (
        rng.integers(12, size=rows),
        rng.integers(6, size=rows),
        rng.integers(3, size=rows),
    )
    return pl.DataFrame(
        {
            "key": rng.permutation(rows) + 10**17,
            "score": score.astype(np.int16),
            "debt": pl.Series(debt / 4).set(pl.Series(rng.random(rows) < 0.05), None),
            "grade": np.array(GRADES)[grade],
            "role": rng.choice(["cook", "clerk"], rows),
            "shop": rng.choice(["north", "south"], rows),
            "sex": rng.choice(["f", "m"], rows),
            "branch": rng.integers(3, size=rows),
            "approved": (score - debt + grade > 4) ^ (rng.random(rows) < 0.05),
        }
    )


def brute_force(table, settings, leads, lead):
    measure = naive.similarities(table, settings | {"max_distance": None})["gower"]
    people = table.with_columns(pl.col("grade").replace_strict(GRADES, [0, 1, 2])).to_dicts()
    own, good = people[lead], settings["favourable"] == "positive"
    candidates = [
        (float(distance), row)
        for distance, row in measure.candidates(lead)
        if people[row]["approved"] != own["approved"]
        and row not in leads
        and ("reference" not in settings or people[row]["sex"] == "m")
    ]

    def dominates(other):
        for name, way in settings["better"].items():
            if None in (other[name], own[name]):
                if other[name] != own[name]:
                    return False
                continue
            advantage = (other[name] - own[name]) * (1 if way == "high" else -1)
            if advantage > 0 if other["approved"] == good else advantage < 0:
                return False
        return True

    dominant = [one for one in candidates if dominates(people[one[1]])][:1]
    found = [("nearest", *one) for one in candidates[:3]] + [("dominant", *one) for one in dominant]
    return [(role, people[row]["key"], pytest.approx(distance)) for role, distance, row in found]


@pytest.mark.parametrize(
    ("more", "tried_first"),
    [
        ({}, 128),
        ({"match": ["shop"], "reference": "sex=m"}, 4),
        ({"favourable": "negative", "max_distance": 0.1, "ties": "first"}, 4),
    ],
)
def test_comparators_match_brute_force(applicants, more, tried_first, shrink_chunks, monkeypatch):
    monkeypatch.setattr("ifscale.insights.comparators._TRIED", (tried_first, 2 * tried_first))
    monkeypatch.setattr("ifscale.insights.comparators._SCANNED", 50)
    shrink_chunks(chunk_rows=97)
    settings = SETTINGS | more
    result = ifscale.audit(applicants, **settings)
    leads = result.rows.filter("lead").sort("expected", "row").collect()
    review = result.review()
    assert len(leads) > 10
    assert_frame_equal(review.filter(role="lead")["id", "expected"], leads["id", "expected"])
    for case, lead in enumerate(leads["row"], 1):
        first, *others = review.filter(case=case)["role", "id", "distance"].rows()
        assert first == ("lead", applicants["key"][lead], None)
        assert others == brute_force(applicants, settings, set(leads["row"]), lead)
    assert "dominant" in review["role"]


@pytest.fixture(scope="module")
def saved(applicants, tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    undecided = applicants.head(3).with_columns(pl.col("key") + 1000, approved=None)
    pl.concat([undecided, applicants], how="vertical_relaxed").write_parquet(folder / "t.parquet")
    ifscale.audit(folder / "t.parquet", **SETTINGS, drop_undecided=True, out=folder / "out")
    return ifscale.load(folder / "out")


def test_the_columns_keep_their_names_types_and_values(applicants, saved):
    review = saved.review(top=5)
    own = ["score", "debt", "grade", "input_role", "sex", "branch"]
    assert review.columns == [
        "case",
        "role",
        "id",
        "decision",
        "expected",
        "distance",
        *own,
        "no_comparator",
        "verdict",
        "note",
        "case_key",
    ]
    people = applicants.rename({"key": "id", "role": "input_role", "approved": "decision"})
    expected = review.select("id").join(people, on="id", maintain_order="left")
    assert_frame_equal(review["id", "decision", *own], expected["id", "decision", *own])
    assert review["case"].unique().to_list() == [1, 2, 3, 4, 5]
    assert review["verdict"].null_count() == review["note"].null_count() == len(review)
    in_memory = ifscale.audit(applicants, **SETTINGS).review(top=5)
    assert_frame_equal(review.drop("case_key"), in_memory.drop("case_key"))


def test_where_chooses_among_the_leads_alone(saved):
    everyone = saved.review()
    chosen = saved.review(where="sex = 'f' AND NOT decision AND input_role = 'cook'", top=2)
    cases = everyone.filter(role="lead", sex="f", decision=False, input_role="cook")["case"][:2]
    assert len(cases)
    assert_frame_equal(
        chosen.drop("case"), everyone.filter(pl.col("case").is_in(list(cases))).drop("case")
    )
    assert saved.review(where="score > 99").schema == everyone.schema


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"where": "sax = 'f'"}, "Did you mean 'sex'"),
        ({"decision": "aproved"}, "Did you mean 'approved'"),
        ({"similarity": "hamming"}, "no similarity 'hamming'"),
        ({"top": 0}, "top must be"),
    ],
)
def test_a_wrong_choice_is_named(saved, choice, message):
    with pytest.raises(ifscale.SpecError, match=message):
        saved.review(**choice)


def test_an_audit_without_leads_says_how_to_get_them(loans):
    with pytest.raises(ifscale.SpecError, match="again with leads=True"):
        ifscale.audit(loans, decision="approved").review()

import pickle
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.tree import DecisionTreeClassifier

import ifscale
from ifscale.api import scorer as scorers

METRICS = {"consistency": 1, "pcs": 1, "bcc": 1, "bcc_penalty": 1, "licc": -1}


def neighbour_metrics(result):
    return [
        {name: value for name, value in one.items() if not name.startswith(("lead", "explained"))}
        for one in result.summary["metrics"]
    ]


def test_scores_equal_an_audits_on_the_first_search_and_later(people, ties, limits, shrink_chunks):
    shrink_chunks(search_points=12)
    table = people.select("age", "job", "shop", "approved", odd=pl.col("id") % 2)
    settings = {**limits, "ties": ties, "k": [1, 4], "delta": 0.6}
    expected = neighbour_metrics(ifscale.audit(table, decision=["approved", "odd"], **settings))
    neighbours = ifscale.Neighbours(table, exclude=["approved", "odd"], **settings)
    for _ in range(2):
        assert neighbours.score(table.select("approved", "odd")).to_dicts() == expected


def test_thresholds_equal_audits_even_in_several_searches(loans, loans_file, monkeypatch):
    monkeypatch.setattr("ifscale.api.neighbours._MOST_CELLS", 2 * loans.height)
    settings = {"features": ["age", "income", "region"], "similarity": ["gower", "hamming"]}
    neighbours = ifscale.Neighbours(loans_file, **settings)
    found = neighbours.score_thresholds(loans["credit_score"], np.array([0, 650, 700]))
    for threshold in (0, 650, 700):
        audit = ifscale.audit(loans, decision="credit_score", threshold=threshold, **settings)
        expected = audit.metrics.select("similarity", *METRICS).rows()
        assert found.filter(threshold=threshold).select("similarity", *METRICS).rows() == expected


def test_vectors_of_any_kind():
    neighbours = ifscale.Neighbours(pl.DataFrame({"x": [0, 0, 10, 11], "same": 1}), k=1)
    words = pl.Series(["no", "yes", "yes", "yes"])
    vectors = [[0, 1, 1, 1], np.array([-1, 1, 1, 1]), words, words.to_pandas()]
    metrics = neighbours.score(dict(enumerate(vectors)))
    assert metrics.select("consistency", "positive_rate").rows() == [(0.5, 0.75)] * 4
    assert neighbours.score([*"abbb"], positive="a")["positive_rate"].item() == 0.25
    assert ["'same'" in warning for warning in neighbours.warnings] == [True]


@pytest.mark.parametrize(
    ("vector", "message"),
    [
        ([0, 1], "2 values, and the table has 3 rows"),
        ([0, 1, None], "missing"),
        ([0.1, 0.2, 0.7], "3 values"),
        (np.ones((3, 2)), "one value for each row"),
    ],
)
def test_bad_vectors_are_refused(vector, message):
    with pytest.raises(ifscale.DataError, match=message):
        ifscale.Neighbours(pl.DataFrame({"x": [0, 1, 2]}), k=1).score(vector)


@pytest.mark.parametrize(
    ("metric", "settings", "message"),
    [("psc", {}, "pcs"), ("pcs", {"k": [5, 10]}, "one number"), ("pcs", {"out": "x"}, "out")],
)
def test_bad_settings_are_refused_before_any_fit(metric, settings, message):
    with pytest.raises(ifscale.SpecError, match=message):
        ifscale.scorer(metric, **settings)


@pytest.mark.parametrize("convert", [pl.DataFrame.to_pandas, pl.DataFrame.to_numpy, pl.DataFrame])
def test_a_grid_search_indexes_each_fold_once(loans, convert, monkeypatch):
    monkeypatch.setattr(scorers, "_folds", {})
    features = loans.select("age", "credit_score", "loan_amount")
    labels = np.where(loans["approved"], "granted", "refused")
    scoring = {name: pickle.loads(pickle.dumps(ifscale.scorer(name, k=3))) for name in METRICS}
    model, folds = DecisionTreeClassifier(random_state=0), KFold(2, shuffle=True, random_state=0)
    search = GridSearchCV(model, {"max_depth": [20, 1]}, scoring=scoring, refit="licc", cv=folds)
    search.fit(convert(features), labels)
    assert search.best_params_ == {"max_depth": 1}
    assert len(scorers._folds) == 2

    train, test = next(folds.split(labels))
    model.set_params(max_depth=20).fit(features[train], labels[train])
    decided = features[test].with_columns(approved=model.predict(features[test]) == "granted")
    (expected,) = ifscale.audit(decided, decision="approved", k=3).summary["metrics"]
    for name, sign in METRICS.items():
        assert search.cv_results_[f"split0_test_{name}"][0] == sign * expected[name]


class Fixed:
    def __init__(self, *predictions):
        self.predict = lambda features: predictions


def test_an_index_is_reused_only_for_the_same_values_and_settings(monkeypatch):
    monkeypatch.setattr(scorers, "_folds", {})
    monkeypatch.setattr(scorers, "_MOST_FOLDS", 2)
    features, model = np.array([[0], [1], [10], [11]]), Fixed(0, 0, 1, 1)
    assert ifscale.scorer("pcs", k=1)(model, features) == 1
    (first,) = scorers._folds.values()
    assert ifscale.scorer("licc", k=1)(model, features.copy()) == 0
    assert list(scorers._folds.values()) == [first]
    assert ifscale.scorer("pcs", k=3)(model, features) == 0
    features[[1, 2]] = features[[2, 1]]
    assert ifscale.scorer("pcs", k=1)(model, features) == 0
    assert first not in scorers._folds.values()


def test_more_than_two_classes_are_refused():
    with pytest.raises(ifscale.DataError, match="3 values"):
        ifscale.scorer("pcs", k=1)(Fixed(0, 1, 2), [[0], [1], [2]])


def test_scikit_learn_is_not_imported():
    code = "import sys, ifscale; ifscale.scorer('pcs'); sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_an_array_has_the_columns_x0_x1():
    neighbours = ifscale.Neighbours(np.array([[0, 0], [1, 9], [9, 0], [9, 9]]), features="x0", k=1)
    assert neighbours.score([0, 0, 1, 1])["consistency"].item() == 1


@pytest.mark.parametrize("absent", [[], ["approved", "application_id", "sex", "region", "age"]])
def test_an_audits_spec_gives_its_scores(loans, tmp_path, absent):
    spec = tmp_path / "audit.toml"
    spec.write_text(
        'decision = "approved"\nid = "application_id"\ngroups = ["sex+region"]\nk = 3\n'
        'reference = "sex=male"\nexclude = ["age"]\nweights.income = 3\n'
    )
    (expected,) = neighbour_metrics(ifscale.audit(loans, spec=spec, delta=0.7))
    table, decided = loans.drop(absent), loans.select("approved")
    assert ifscale.Neighbours(table, spec=spec, delta=0.7).score(decided).to_dicts() == [expected]
    scorer = ifscale.scorer("pcs", spec=spec, delta=0.7)
    spec.unlink()
    assert scorer(Fixed(*loans["approved"]), table) == expected["pcs"]


def test_a_spec_needs_no_decision_and_its_roles_are_never_features(loans):
    assert ifscale.Neighbours(loans, spec={"k": 2}).score(loans["approved"])["k"].item() == 2
    with pytest.raises(ifscale.SpecError, match=r"no features.* features="):
        ifscale.Neighbours(loans.select("approved"), spec={"decision": "approved"})


def test_advice_names_keywords(loans):
    neighbours = ifscale.Neighbours(loans.select("application_id", "age"))
    assert "own value. Leave it out with exclude=," in neighbours.warnings[0]
    for call, advice in [
        (lambda: neighbours.score([*"ab"] * 300), "with positive=."),
        (lambda: neighbours.score([*"abc"] * 200, positive="a"), "decision_type='classes'."),
        (
            lambda: neighbours.score(loans["age"]),
            "score_thresholds, or give decision_type='amount'.",
        ),
        (lambda: neighbours.score_thresholds(loans["sex"], [1]), "with positive=."),
        (lambda: ifscale.Neighbours(loans.head(3)), "a smaller k=."),
    ]:
        with pytest.raises(ifscale.IfscaleError) as caught:
            call()
        assert (str(caught.value).endswith(advice), "--" in str(caught.value)) == (True, False)

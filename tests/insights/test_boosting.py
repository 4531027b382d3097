import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from ifscale.model.boosting import Forest, Growth
from ifscale.model.lookups import interpolated, ranks


def cases(seed, rows):
    """Steps, an interaction, scattered categories, and gaps that matter."""
    rng = np.random.default_rng(seed)
    x, y, z = rng.normal(size=(3, rows))
    code, is_missing = rng.integers(40, size=rows), rng.random(rows) < 0.1
    truth = 2.0 * (x > 0.3) * (y < 0) + 1.5 * (code * 7 % 5 < 2) - 2 * is_missing + 0.5 * z - 1
    matrix = np.column_stack([x, y, np.where(is_missing, np.nan, z), code, np.full(rows, 3.0)])
    return matrix, truth - 0.5 * z * is_missing, rng


@pytest.mark.parametrize("is_binary", [True, False])
def test_the_trees_learn_as_well_as_scikit_learns(is_binary):
    (matrix, truth, rng), (others, due, _) = cases(0, 8000), cases(1, 5000)
    target = truth + rng.logistic(size=len(truth))
    target, is_category = target > 0 if is_binary else target, np.arange(5) == 3
    ours = Forest.fit(matrix, is_category, target, None, Growth(0.1, 31, 20), 400).logits(others)
    kind = HistGradientBoostingClassifier if is_binary else HistGradientBoostingRegressor
    shared = {"min_samples_leaf": 10, "l2_regularization": 1.0, "max_features": 0.5}
    stopping = {"early_stopping": True, "n_iter_no_change": 20, "max_iter": 400, "random_state": 0}
    peer = kind(categorical_features=is_category, **shared, **stopping).fit(matrix, target)
    theirs = (peer.decision_function if is_binary else peer.predict)(others)
    errors = [np.mean((own - due) ** 2) for own in (ours, theirs)]
    assert errors[0] < 1.15 * errors[1] < 0.25 * due.var(), errors


def test_scoring_in_lanes_gives_what_a_walk_of_each_row_does():
    matrix, truth, _ = cases(2, 2500)
    forest = Forest.fit(matrix, np.arange(5) == 3, truth, None, Growth(0.3, 14, 8), 6)
    matrix[::7, 0], matrix[::9, 3] = np.nan, np.nan  # which it has not seen
    for row, found in list(zip(matrix, forest.logits(matrix), strict=True))[::31]:
        pairs = zip(row, forest.edges, strict=True)
        bins = [255 if np.isnan(v) else v if e is None else np.sum(e < v) for v, e in pairs]
        total = forest.intercept
        for steps, values in zip(np.split(forest.steps, forest.stops), forest.values, strict=False):
            leaf = 0
            for column, old, new, low, more in steps:
                leaf = new if leaf == old and low <= bins[column] <= low + more else leaf
            total += values[leaf]
        assert found == pytest.approx(total)


@pytest.mark.parametrize("count", [1, 2, 7, 19])
def test_the_lookups_agree_with_numpy(count):
    rng = np.random.default_rng(count)
    knots, heights = np.sort(rng.normal(size=count)), rng.normal(size=count)
    values = np.r_[rng.normal(0, 2, 99), knots, np.inf, -np.inf]
    assert ranks(knots, values).tolist() == knots.searchsorted(values).tolist()
    found = interpolated(knots, heights, np.r_[values, np.nan], 9)
    assert found == pytest.approx(np.r_[np.interp(values, knots, heights), 9])
    assert interpolated(knots, heights, knots, 9).tolist() == heights.tolist()

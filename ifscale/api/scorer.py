"""The metrics as scorers for scikit-learn, which is itself never imported."""

import hashlib
import math
import pickle
import threading
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from ifscale.api.neighbours import Neighbours, load_selection, spec_keys
from ifscale.catalogue import METRICS, Use, names_for
from ifscale.errors import DataError, SpecError
from ifscale.spec.keys import NeighbourSettings
from ifscale.spec.load import SpecSource
from ifscale.spec.naming import in_keywords
from ifscale.spec.values import choice

# A parallel search copies its scorer for every fit, so the indexes belong to the process.
_MOST_FOLDS, _MOST_ROWS = 64, 5_000_000
_folds: dict[bytes, Neighbours] = {}  # the most recently used is last
_folds_lock = threading.Lock()


@in_keywords
def scorer(
    metric: str, *, spec: SpecSource | None = None, **settings: Unpack[NeighbourSettings]
) -> "Scorer":
    """A scikit-learn scorer for "consistency", "pcs", "bcc", "bcc_penalty" or "licc" (negated).

    The keywords are those of `Neighbours`, with one k and one similarity. Under
    `decision_type="amount"`, a classifier's probabilities are scored, with no threshold.

        GridSearchCV(model, grid, scoring=ifscale.scorer("pcs", k=10))
    """
    choice(*names_for(Use.SCORER))("metric", metric)
    keywords: dict[str, Any] = dict(settings)
    if spec is not None:  # read now, so that every fit and process sees the same
        keywords["spec"] = spec_keys(spec)
    _, checked, _ = load_selection(None, **keywords)
    if len(checked.k) > 1 or len(checked.similarities) > 1:
        raise SpecError("A scorer gives one number. Make one for each k and each similarity.")
    return Scorer(metric, keywords)


@dataclass(frozen=True, eq=False)
class Scorer:
    metric: str
    settings: dict[str, Any]

    def __call__(self, estimator: Any, X: Any, y: Any = None) -> float:  # noqa: N803
        """Score the estimator's predictions for `X`. The true labels play no part."""
        usual = load_selection(None, **self.settings)[1].decisions[0]
        within = usual.within
        if usual.type.is_numeric and hasattr(estimator, "predict_proba"):
            chances = np.asarray(estimator.predict_proba(X))
            if chances.shape[1] != 2:
                raise DataError(
                    f"The model gives {chances.shape[1]} probabilities a row, and an amount is one "
                    "number. Give decision_type='classes'."
                )
            # Half of each model's own range would hold every model to another standard.
            predicted, within = chances[:, 1], within or 0.5
        else:
            predicted = np.asarray(estimator.predict(X))
        if "positive" in usual.type.keys:
            if (classes := len(np.unique(predicted))) > 2:
                raise DataError(
                    f"The model predicts {classes:,} values, and a decision has only two. "
                    "Give decision_type='classes' or decision_type='amount'."
                )
            # These metrics are the same whichever class is the positive one.
            predicted = predicted == predicted[:1]
        metrics = _neighbours_of(X, self.settings).score(predicted, within=within)
        value = metrics[self.metric].item()
        return (
            float(METRICS[self.metric].direction * value) if metrics["scored"].item() else math.nan
        )


def _neighbours_of(features: Any, settings: dict[str, Any]) -> Neighbours:
    """A fold is cut afresh for every candidate, so it is known by its content."""
    features = features if hasattr(features, "columns") else np.asarray(features)
    digest = hashlib.sha256(repr(sorted(settings.items())).encode())
    digest.update(pickle.dumps(features))
    key = digest.digest()
    with _folds_lock:
        known = _folds.get(key)
    neighbours = known or Neighbours(features, **settings)
    with _folds_lock:
        _folds.pop(key, None)
        _folds[key] = neighbours
        while len(_folds) > 1 and (
            len(_folds) > _MOST_FOLDS or sum(fold.rows for fold in _folds.values()) > _MOST_ROWS
        ):
            del _folds[next(iter(_folds))]
    return neighbours

"""How many rows the model of the decisions learns from, and the memory that this takes."""

import numpy as np

from ifscale.runtime.arrays import Array
from ifscale.runtime.storage import Storage

_MOST_FOLDS = 5
_FITTED_ROWS, _FITTED_VALUES = (5_000, 120_000), 5_000_000  # that one model learns from
_MODELS_IN_FULL, _FEWEST_OF_MANY = 5, 2_500

# Measured bytes.
_LIBRARIES = 100_000_000
_OF_AN_AMOUNT, _OF_A_CATEGORY, _OF_A_SAMPLED_VALUE = 200, 60, 16
_HISTOGRAMS_OF_A_COLUMN = 200_000


def sample_plan(rows: int, columns: int, models: int = 1) -> tuple[int, int]:
    """The size of the sample, and the folds. Many classes' models each leave out other rows."""
    fitted = int(np.clip(_FITTED_VALUES // columns, *_FITTED_ROWS))
    fewest_folds = 2
    if models > _MODELS_IN_FULL:
        fitted, fewest_folds = (
            max(_FEWEST_OF_MANY, min(fitted, rows) * _MODELS_IN_FULL // models),
            3,
        )
    counts = range(fewest_folds, _MOST_FOLDS)
    folds = next((n for n in counts if rows - rows / n >= fitted), _MOST_FOLDS)
    return fitted * folds // (folds - 1), folds


def reserve_models(storage: Storage, rows: int, folds: int, is_category: Array) -> int:
    """Set aside what one fold of a sample takes to fit. Gives how many may be fitted at once."""
    a_row = int(np.where(is_category, _OF_A_CATEGORY, _OF_AN_AMOUNT).sum())
    a_fold = max(a_row * (rows - rows // folds), _HISTOGRAMS_OF_A_COLUMN * len(is_category))
    shared = _LIBRARIES + _OF_A_SAMPLED_VALUE * rows * len(is_category)
    storage.reserve(shared + a_fold, "Modelling the decisions", "use fewer features")
    return 1 + sum(storage.fits(more * a_fold) for more in range(1, folds))

"""The mean of each summand over a row's neighbours, under the usual tie rule."""

from typing import NamedTuple

import numpy as np

from ifscale.neighbours.shells import CLOSER, EARLIEST, TIED, Found
from ifscale.runtime.arrays import Bytes, Doubles, Longs


class Rates(NamedTuple):
    """NaN for a row with no neighbour."""

    summands: Doubles  # [row, summand]
    distance: Doubles  # the mean over the neighbours


def neighbour_rates(
    found: Found, size: int, k: int, rows: Longs, summands: Bytes, *, finds_itself: bool
) -> Rates:
    counts, itself = found.counts[:, size].astype(float), int(finds_itself)
    closer, tied = counts[:, CLOSER], counts[:, TIED]
    own = itself * np.column_stack([np.ones(len(rows)), summands[rows]])
    is_tied = (closer[:, :1] == 0) * itself  # a row is in its own nearest shell
    closer, tied = closer - own * (1 - is_tied), tied - own * is_tied
    neighbours = np.minimum(k, closer[:, :1] + tied[:, :1])
    places = neighbours - closer[:, :1]
    if counts.shape[1] > EARLIEST:
        last = found.counts[:, size, EARLIEST, 0]
        chosen = counts[:, EARLIEST, 1:] - is_tied * summands[np.minimum(rows, last)]
    else:
        chosen = tied[:, 1:] * places / np.maximum(tied[:, :1], 1)
    neighbours = np.where(neighbours > 0, neighbours, np.nan)
    total, nearest = found.lengths[:, size, 0], found.lengths[:, size, 1]
    return Rates(
        (closer[:, 1:] + chosen) / neighbours, (total - itself * nearest) / neighbours[:, 0]
    )

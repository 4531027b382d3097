"""Whether one feature tells who is in a group."""

import numpy as np
from sklearn.metrics import roc_auc_score

from ifscale.runtime.arrays import Array, Doubles

_BANDS = 20
_MOST_GROUPS, _FEWEST_ROWS = 30, 30
_TELLING = 0.7  # an AUC


def find_proxy(values: Doubles, groups: Array, *, is_amount: bool) -> tuple[int, float] | None:
    """The group that the values give away best, and their AUC for it on rows that are held out."""
    sizes = np.bincount(groups)
    if is_amount:
        edges = np.unique(np.nanquantile(values, np.linspace(0, 1, _BANDS + 1)))
        values = np.where(np.isnan(values), -1, edges.searchsorted(values))
    codes, found = np.unique(values, return_inverse=True)[1], []
    halves = np.random.default_rng(0).integers(2, size=len(codes))
    for group in np.argsort(-sizes, kind="stable")[:_MOST_GROUPS]:
        if (fewest := min(sizes[group], len(groups) - sizes[group])) >= _FEWEST_ROWS:
            is_member, cells = groups == group, 2 * (codes.max() + 1)
            members, rows = (
                np.bincount(2 * codes + halves, among, cells) for among in (is_member, None)
            )
            shares = (members + is_member.mean()) / (rows + 1)
            auc = float(roc_auc_score(is_member, shares[2 * codes + 1 - halves]))
            # Three standard errors above chance, at least.
            if auc >= max(_TELLING, 0.5 + 3 / np.sqrt(12 * fewest)):
                found.append((round(auc, 2), -sizes[group], int(group)))
    return (max(found)[2], max(found)[0]) if found else None

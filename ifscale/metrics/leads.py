"""Counts leads. Every row has its `expected`, so these figures are exact in every mode."""

from collections.abc import Sequence

import numpy as np

from ifscale.runtime.arrays import Array, Doubles
from ifscale.table.groups import Members
from ifscale.table.weights import WHOLE, product, weight_sums

LEAD_METRICS = ("leads", "lead_rate", "lead_rate_positive", "lead_rate_negative")
EXPLAINED_FROM = 0.5  # a flag is explained if the model expects its decision


def count_leads(
    is_lead: Array, positive: Array, members: Sequence[Members], weights: Doubles | None
) -> Array:
    """[counted and then, with row weights, weighed; group; positive or not; lead or not]"""
    kinds = positive * np.uint8(2) + is_lead

    def summed(some: Members, own: Doubles | None) -> Array:
        keys = some.group_of_row * np.uint16(4) + kinds
        return weight_sums(keys, 4 * some.groups, product(some.shares, own)).reshape(-1, 2, 2)

    layers = [None] if weights is None else [None, weights]
    return np.array([np.vstack([summed(some, own) for some in members]) for own in layers])


def lead_figures(counts: Array) -> list[dict[str, float | None]]:
    """The metrics of each group."""

    def figures(counted: Array, weighed: Array) -> list[float | None]:
        among = (weighed.sum(axis=0), weighed[1], weighed[0])
        rates = [members[1] / members.sum() if members.sum() else None for members in among]
        return [round(counted[:, 1].sum() / WHOLE), *rates]

    found = map(figures, counts[0], counts[-1])
    return [dict(zip(LEAD_METRICS, figures, strict=True)) for figures in found]

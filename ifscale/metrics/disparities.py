"""The difference and the ratio between the groups with the highest and lowest value."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ifscale.catalogue import Use, names_for


def disparities(groups: Sequence[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
    """Compare the records of one grouping. Groups that show no value take no part."""
    for metric in names_for(Use.DISPARITY):
        ranked = sorted((g for g in groups if g.get(metric) is not None), key=lambda g: g[metric])
        if len(ranked) >= 2:
            low, high = ranked[0][metric], ranked[-1][metric]
            yield {
                "metric": metric,
                "lowest": ranked[0]["value"],
                "highest": ranked[-1]["value"],
                "difference": high - low,
                "ratio": low / high if high else None,
            }

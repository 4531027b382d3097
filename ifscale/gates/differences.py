"""Words the settings in which an audit differs from its baseline."""

import json
from collections.abc import Iterator

from ifscale.phrases import quoted
from ifscale.summary.comparability import Keys, differences


def worded_differences(now: Keys, then: Keys) -> Iterator[str]:
    """Those of scope count too, since a change needs the baseline to have each record."""
    for key, ours, theirs, _ in differences(now, then):
        if key in (f"similarity.{name}.features" for name in now["similarity"]):
            # Two long lists would hide the name that differs.
            yield from _only_in(key, ours, theirs, "here, but not in the baseline")
            yield from _only_in(key, theirs, ours, "in the baseline, but not here")
        else:
            yield f"{key} is {_shown(ours)} here, but {_shown(theirs)} in the baseline"


def _only_in(key: str, names: list[str], others: list[str], where: str) -> Iterator[str]:
    if extra := [name for name in names if name not in others]:
        yield f"{key} has {quoted(extra)} {where}"


def _shown(value: object) -> str:
    return "not set" if value in (None, []) else json.dumps(value, ensure_ascii=False)

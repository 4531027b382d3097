"""The one rule for whether a run may replace the stored run that has its id."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ifscale.errors import OutputError
from ifscale.phrases import listed, quoted

Run = Mapping[str, Any]  # a summary, or just its `spec` and `run_id` before the input is read

_CHOOSING_ROWS = ("table", "query", "where", "param", "sheet")


def check_retry(now: Run, then: Run, place: str, removal: str) -> None:
    """Raise if `then` has the same id, and is of other decisions or rows.

    Settings such as k may differ, so that a run can be corrected. `removal` says how to drop it.
    """
    if now.get("run_id") is None or now["run_id"] != then.get("run_id"):
        return
    if found := list(_differences(now, then)):
        raise OutputError(
            f"{place} already has a run {now['run_id']!r} of another audit, which was kept: "
            f"{listed(found)}. Give each audit its own --run-id and --out. "
            f"To replace that run, first {removal}"
        )


def _differences(now: Run, then: Run) -> Iterator[str]:
    ours, theirs = now["spec"], then["spec"]
    if set(ours["decisions"]) != set(theirs["decisions"]):
        yield f"it is of {quoted(list(theirs['decisions']))}"
    if not _is_same_input(now, then):
        yield f"its input is {quoted(theirs['input']) if theirs['input'] else 'another frame'}"
    for key in _CHOOSING_ROWS:
        if _as_text(ours.get(key)) != _as_text(theirs.get(key)):
            yield f"its {key} is {theirs[key]!r}" if theirs.get(key) else f"it has no {key}"
    if (ours.get("against") is None) != (theirs.get("against") is None):
        yield f"it was {'not ' if theirs.get('against') is None else ''}scored against a population"
    if ours.get("as_of") and theirs.get("as_of") not in (None, ours["as_of"]):
        yield f"it is as of {theirs['as_of']}"
    if now.get("rows") == 0 < then["rows"]:
        yield f"it has {then['rows']:,} rows, where this one found none"


def _is_same_input(now: Run, then: Run) -> bool:
    ours, theirs = (_places(run["spec"]["input"]) for run in (now, then))
    if ours and ours == theirs:
        return True
    if sorted(Path(place).name for place in ours) != sorted(Path(place).name for place in theirs):
        return False
    # A scheduler may give each try a new working folder, and a frame has no name at all.
    if "inputs" not in now:
        return True
    if not ours:
        return not then["rows"] or _look_alike(now, then)
    hashes = [[file.get("sha256") for file in run["inputs"]] for run in (now, then)]
    return hashes[0] == hashes[1] and any(hashes[0])


def _places(inputs: Sequence[str]) -> set[str]:
    return {
        name.rstrip("/") if "://" in name else os.path.realpath(os.path.expanduser(name))  # noqa: PTH111
        for name in inputs
    }


def _look_alike(now: Run, then: Run) -> bool:
    """Whether two frames have the same columns, row count and mean decisions."""
    columns = [[set(frame.get("columns", ())) for frame in run["inputs"]] for run in (now, then)]
    ours, theirs = _means(now), _means(then)
    is_decided_alike = all(math.isclose(ours[name], theirs[name]) for name in ours.keys() & theirs)
    return columns[0] == columns[1] and now["rows"] == then["rows"] and is_decided_alike


def _means(run: Run) -> dict[str, float]:
    """Of the decisions whose figures cover every row, and so depend on no setting of the search."""
    is_plain = run["mode"] != "sample" and not run["spec"].get("row_weight")
    return {
        record["decision_column"]: record.get("positive_rate") or record.get("mean_amount") or 0
        for record in run["metrics"]
        if is_plain and record["scored"] == run["rows"]
    }


def _as_text(value: object) -> object:
    """A flag's "1" is a spec's 1, and SQL may be laid out anew."""
    if isinstance(value, Mapping) and value:
        return {name: str(item) for name, item in value.items()}
    return str(value).split() if value else None

"""Compares an audit with the one that it repeats, and says how that came out."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from ifscale.phrases import counted, in_words, joined, listed
from ifscale.summary.types import Summary

Record = Mapping[str, Any]

_COUNTS = ("rows", "dropped_undecided", "mode", "sample_size", "missing_values")
_LISTS = (  # what matters most comes first
    *("findings", "metrics", "comparisons", "units", "shifts", "concentrations", "groups"),
    *("classes", "robustness", "disparities", "contributions", "hot_spots", "models", "drivers"),
    *("distributions", "changes", "decisions", "approximation"),
)
_SUBJECT = (
    *("decision_column", "decision_class", "kind", "similarity", "a", "b", "k", "column"),
    *("value", "group", "reference", "feature", "metric", "segment"),
)
_PROSE = ("headline", "detail", "reason")
_WRITING = ("report", "no_cases", "keep_input", "neighbours", "rows", "allow_empty")
_RELATIVE, _ABSOLUTE = 1e-9, 1e-12  # sums depend on the order of their terms


def same_input(now: Summary, then: Summary) -> bool | None:
    """Of the audited rows and any population. None if either has nothing to be checked by."""
    answers = [_same_sources(now["inputs"], then["inputs"])]
    ours, theirs = now.get("against"), then.get("against")
    if not (ours and theirs):
        answers.append(ours == theirs)
    elif "fingerprint" in ours and ours["fingerprint"] == theirs.get("fingerprint"):
        answers.append(True)
    elif "fingerprint" in ours and "fingerprint" in theirs:
        answers.append(False)
    else:
        answers.append(_same_sources(ours["inputs"], theirs["inputs"]))
    return False if False in answers else None if None in answers else True


def _same_sources(now: Sequence[Record], then: Sequence[Record]) -> bool | None:
    if len({source["kind"] for source in (*now, *then)}) != 1:
        return None
    ours, theirs = ([_content(source) for source in sources] for sources in (now, then))
    if not all([ours, theirs, *ours, *theirs]):
        return None
    if sorted(ours) == sorted(theirs):
        return True
    # A copy of an object or of a lake's table may have another tag for the same rows.
    is_in_place = {source.get("path") for source in now} & {source.get("path") for source in then}
    return False if is_in_place or now[0]["kind"] == "file" else None


def _content(source: Record) -> str:
    marks = [source.get(key) for key in ("sha256", "etag", "version")]
    if marks == [None] * len(marks):
        return ""
    return json.dumps([*marks, source.get("table_id"), source.get("partition")], sort_keys=True)


def changed_settings(now: Record, then: Record) -> list[str]:
    """Of two specs as given. Where the input lies, and which files are written, do not count."""
    ours, theirs = (
        {key: value for key, value in keys.items() if key not in (*_WRITING, "input")}
        | {"against": keys.get("against") is not None}
        for keys in (now, then)
    )
    return [name for key in {**theirs, **ours} for name in _changed(key, ours, theirs)]


def _changed(key: str, now: Record, then: Record) -> Iterator[str]:
    ours, theirs = now.get(key), then.get(key)
    if key in ("similarity", "decisions") and now[key].keys() == then[key].keys():
        pairs = [(own, then[key][name]) for name, own in now[key].items()]
        yield from {n: None for a, b in pairs for n in {**a, **b} if a.get(n) != b.get(n)}
    elif ours != theirs and not (key == "decisions" and now["decision"] != then["decision"]):
        yield key


def changed_figures(now: Record, then: Record) -> Iterator[str]:
    """In words. A field that the earlier release did not write is no difference."""
    yield from _changed_fields("", now, {key: then[key] for key in _COUNTS if key in then})
    for name in (name for name in _LISTS if name in then):
        ours, theirs = _by_subject(now.get(name, [])), _by_subject(then[name])
        for subject in {**theirs, **ours}:
            where = f"{name} ({subject})"
            for new, old in zip_longest(ours[subject], theirs[subject]):
                if new is None or old is None:
                    yield f"{where}: {'gone' if new is None else 'new'}"
                else:
                    yield from _changed_fields(f"{where}: ", new, old)


def _by_subject(records: Iterable[Record]) -> dict[str, list[Record]]:
    found = defaultdict(list)
    for record in records:
        named = (key for key in _SUBJECT if record.get(key) is not None)
        words = (f"k = {record[key]}" if key == "k" else str(record[key]) for key in named)
        found[", ".join(words)].append(record)
    return found


def _changed_fields(where: str, now: Record, then: Record) -> Iterator[str]:
    for key, old in then.items():
        if key not in _PROSE and not _is_same(new := now.get(key), old):
            if isinstance(old, list | dict) or isinstance(new, list | dict):
                yield f"{where}{key} changed"
                continue
            digits = next((n for n in (4, 7) if _shown(old, n) != _shown(new, n)), 12)
            yield f"{where}{key} was {_shown(old, digits)}, and is {_shown(new, digits)}"


def _is_same(new: Any, old: Any) -> bool:
    if isinstance(new, dict) and isinstance(old, dict):
        return all(_is_same(new.get(key), value) for key, value in old.items())
    if isinstance(new, list | tuple) and isinstance(old, list):
        return len(new) == len(old) and all(map(_is_same, new, old))
    if isinstance(new, float | int) and isinstance(old, float):
        return math.isclose(new, old, rel_tol=_RELATIVE, abs_tol=_ABSOLUTE)
    return bool(new == old)


def _shown(value: object, digits: int) -> str:
    if isinstance(value, float):
        return f"{value:.{max(digits, len(str(int(value))))}g}"
    return "undefined" if value is None else str(value)


def repeat_lines(summary: Summary) -> list[str]:
    """Empty unless the audit repeats another."""
    if (repeat := summary.get("repeat")) is None:
        return []
    source = "the input or its population" if summary.get("against") else "the input"
    sources = {
        True: "the input is the same",
        False: f"{source} has changed",
        None: f"{source} could not be checked",
    }
    settings, count = repeat["changed_settings"], repeat["changed_figures"]
    parts = [
        sources[repeat["same_input"]],
        f"the settings differ ({listed(settings)})" if settings else "the settings are the same",
        f"{counted(count, 'figure differs', 'figures differ')}"
        if count
        else "every figure is the same",
    ]
    is_other = repeat["version"] != summary["versions"]["ifscale"]
    return [
        joined(
            f"This repeats the audit of {repeat['created'][:10]}: {in_words(parts)}.",
            is_other and f"That one was made by ifscale {repeat['version']}.",
        ),
        *(f"- {difference}" for difference in repeat["differences"][:3]),
    ]

"""What was audited and how, in enough detail to run it again."""

import re
from collections.abc import Mapping
from typing import Any

from ifscale.phrases import listed
from ifscale.report.limits import Limits
from ifscale.report.tables import Cell, Column, Table, name, named, tabulate
from ifscale.spec.keys import MODE_KEYS
from ifscale.summary.sentences import Record

_LISTED_ELSEWHERE = {"format", "input", "similarity", "decision", "decisions"}
_ABOUT_OUTPUT = {"rows", "report", "no_cases", "keep_input"}


def settings(summary: Record, limits: Limits) -> list[tuple[str, str]]:
    spec = summary["spec"]
    hidden = _LISTED_ELSEWHERE | _ABOUT_OUTPUT
    if summary["mode"] == "exact":
        hidden |= MODE_KEYS.keys() - {"mode", "seed"}
    values = {
        "decisions": {
            one["decision_column"]: {key: one[key] for key in one if key != "decision_column"}
            for one in summary["decisions"]
        },
        **{key: value for key, value in spec.items() if key not in hidden},
        "mode": summary["mode"],
        "run": summary.get("run_id"),
        "versions": [f"{package} {version}" for package, version in summary["versions"].items()],
    }
    texts = [(key, _text(value, limits.fields)) for key, value in values.items()]
    return [(key, text) for key, text in texts if text]


def similarities(summary: Record, limits: Limits) -> Table:
    def options(record: Record) -> str:
        rest = {key: record[key] for key in record if key not in ("name", "distance", "features")}
        return _text(rest, limits.fields)

    records = [{**one, "name": key} for key, one in summary["spec"]["similarity"].items()]
    columns = [
        Column("Similarity", lambda one: Cell(name(one["name"]), one["distance"]), numeric=False),
        Column("Features", lambda one: _text(one["features"], limits.fields), numeric=False),
        Column("Options", options, numeric=False),
    ]
    return tabulate(records, columns, limits.rows)


def inputs(summary: Record, limits: Limits) -> Table:
    def fingerprint(record: Record) -> str:
        return _text({key: record[key] for key in record if key not in ("kind", "path")}, 8)

    columns = [
        Column("Input", input_name, numeric=False),
        named("Kind", "kind"),
        Column("Fingerprint", fingerprint, numeric=False),
    ]
    return tabulate(summary["inputs"], columns, limits.rows // 4 + 1)


def input_name(record: Record) -> str:
    """Without its folder, since a report is made to be passed on."""
    return name(re.split(r"[/\\]", str(record.get("path") or "a table").rstrip("/"))[-1])


def _text(value: Any, most: int) -> str:
    """Empty for a setting that is not in use."""
    if isinstance(value, Mapping):
        entries = [_entry(key, one, most) for key, one in value.items()]
        return listed([entry for entry in entries if entry], most)
    if isinstance(value, list):
        parts = ["+".join(map(name, one)) if isinstance(one, list) else name(one) for one in value]
        return listed(parts, most)
    if value is None or value is False:
        return ""
    return "yes" if value is True else name(value)


def _entry(key: str, value: Any, most: int) -> str:
    text = _text(value, most)
    if not text:
        return ""
    return f"{name(key)} ({text})" if isinstance(value, Mapping | list) else f"{name(key)} {text}"

"""Finds the runs in result folders, on object stores and in sinks."""

import json
from collections.abc import Iterable
from pathlib import Path

from ifscale.connections.stores import is_store_uri
from ifscale.errors import OutputError
from ifscale.redaction import redact
from ifscale.results.folder import finish_interrupted
from ifscale.results.history import PastRun, in_order
from ifscale.results.prefix import Prefix
from ifscale.results.sinks.sink import Sink
from ifscale.summary.file import SUMMARY, check_format, read_summary
from ifscale.summary.types import Summary


def find_runs(places: Iterable[str]) -> list[PastRun]:
    """Oldest first. A run found twice, as in its folder and in a sink, counts once."""
    runs = (run for place in places for run in _runs_at(place))
    # Two audits may share an id, and end in the same second.
    found = {(run.run_id, run.created, json.dumps(run.spec, sort_keys=True)): run for run in runs}
    return in_order(found.values())


def _runs_at(place: str) -> list[PastRun]:
    if "://" in place and not is_store_uri(place):
        runs, fix = Sink(place).runs(), f"Write one with: ifscale audit --sink {redact(place)}"
    else:
        summaries = _in_store(place) if is_store_uri(place) else _in_folder(Path(place))
        runs = [
            PastRun.of(check_format(summary, where), Path(where).name)
            for where, summary in summaries.items()
        ]
        fix = "Name folders that audits wrote with --out, or the folder that holds them."
    if not runs:
        raise OutputError(f"There is no audit in {redact(place)}. {fix}")
    return runs


def _in_folder(folder: Path) -> dict[str, Summary]:
    folder = (folder.parent if folder.name == SUMMARY else folder).resolve()
    finish_interrupted(folder)
    files = [folder / SUMMARY] if (folder / SUMMARY).exists() else folder.glob(f"[!.]*/{SUMMARY}")
    return {str(file.parent): read_summary(file) for file in sorted(files)}


def _in_store(uri: str) -> dict[str, Summary]:
    prefix = Prefix(uri.removesuffix(f"/{SUMMARY}"))
    if found := prefix.summary():
        return {prefix.shown: found.content}
    return {
        f"{prefix.shown}/{folder}": found.content
        for folder in prefix.folders()
        if (found := prefix.summary(f"{folder}/{SUMMARY}"))
    }

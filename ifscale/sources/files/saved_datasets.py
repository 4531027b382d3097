"""Folders that Hugging Face's `datasets` wrote, in which not every Arrow file holds new rows."""

import json
import re
from collections.abc import Callable
from pathlib import Path

from ifscale.errors import DataError

Content = Callable[[Path], bytes]

_STATE, _INFO = "state.json", "dataset_info.json"
# What map, filter and sort leave beside the data: its rows again, or their positions.
_CACHE = re.compile(r"cache-[0-9a-f]{16}(_\d+_of_\d+)?\.arrow")


def without_caches(files: list[Path]) -> list[Path]:
    """Caches are data only where nothing else is, since then they were asked for."""
    return [file for file in files if not _CACHE.fullmatch(file.name)] or files


def split_saved(files: list[Path], content: Content) -> tuple[list[Path], list[Path]]:
    """The files that may be data, and the Arrow files that their dataset does not list."""
    present = set(files)
    own = {file for file in files if file.name in (_INFO, "dataset_dict.json")}
    unlisted: set[Path] = set()
    for state in {file.with_name(_STATE) for file in own} & present:
        listed = _listed(state, content)
        if absent := sorted(listed - present):
            raise DataError(f"{state} lists {absent[0].name}, which is missing. Copy it again.")
        beside = {file for file in files if file.parent == state.parent and file.suffix == ".arrow"}
        unlisted |= beside - listed
        own.add(state)
    rest = without_caches([file for file in files if file not in own])
    return [file for file in rest if file not in unlisted], sorted(unlisted.intersection(rest))


def _listed(state: Path, content: Content) -> set[Path]:
    try:
        entries = json.loads(content(state))["_data_files"]
        return {state.parent / entry["filename"] for entry in entries}
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise DataError(
            f"Cannot tell the dataset's files from {state}. Save it again, or name its data files."
        ) from error

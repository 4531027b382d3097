"""Finds the local files that an input names."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ifscale.errors import DataError
from ifscale.phrases import suggestion
from ifscale.redaction import redact
from ifscale.runtime.work_folder import WORK_FOLDER
from ifscale.sources.files.formats import (
    HEAD_BYTES,
    SUMMARY,
    data_files,
    is_audit_summary,
    is_bookkeeping,
    is_hidden_data,
    one_kind,
)
from ifscale.sources.files.partitions import Pruning

NO_DATA_KEPT = "There are no data files in the partitions that where keeps."


@dataclass(frozen=True)
class Listing:
    files: list[Path]
    kind: str
    root: Path  # the deepest folder above all that was named; partitions lie below it
    named: list[Path]  # the folders and files that the input stands for
    skipped: list[Path]
    before_pruning: list[Path]  # all that was found, if `where` ruled out any of it


def find_files(inputs: Sequence[str], kind: str | None, pruning: Pruning) -> Listing:
    """List the data files: inputs in the order given, and each one's files in natural order."""
    skipped: list[Path] = []
    roots, matched = [], []
    for name in inputs:
        root, matches, hidden = _expand(name)
        if len(inputs) > 1 or matches != [root / Path(name).name] or matches[0].is_dir():
            _refuse_table_above(root)  # one file that is named is surely meant
        skipped += hidden
        roots.append(root.absolute())
        matched.append(matches)
    root, named = Path(os.path.commonpath(roots)), [match for some in matched for match in some]
    within = {match: list(_walk(match)) if match.is_dir() else [match] for match in named}
    every = [file.absolute() for some in (*within.values(), skipped) for file in some]
    ruled_out = pruning.ruled_out(every, root)

    def kept(files: Iterable[Path]) -> list[Path]:
        return [file for file in files if file.absolute() not in ruled_out]

    files: list[Path] = []
    for name, matches in zip(inputs, matched, strict=True):
        found = kept(match for match in matches if not match.is_dir())
        for folder in (match for match in matches if match.is_dir()):
            data, others = data_files(kept(within[folder]), kind, _head)
            found += data
            skipped += others
        if not found and all(kept(within[match]) == within[match] for match in matches):
            raise DataError(f"There are no data files in {name}. Name a file, or another folder.")
        files += sorted(dict.fromkeys(found), key=natural_order)
    if not files:
        raise DataError(NO_DATA_KEPT)
    _refuse_repeats(files)
    kind = kind or one_kind(files, _head)
    return Listing(files, kind, root, named, kept(skipped), every if ruled_out else [])


def natural_order(path: object) -> list[list[int | str]]:
    """A sort key under which part-2 comes before part-10."""
    return [
        [int(piece) if i % 2 else piece for i, piece in enumerate(re.split(r"([0-9]+)", part))]
        for part in Path(str(path)).parts
    ]


def _is_ours(folder: Path) -> bool:
    """Whether an audit wrote the folder."""
    try:
        return folder.name == WORK_FOLDER or is_audit_summary((folder / SUMMARY).read_bytes())
    except OSError:
        return False


def _expand(name: str) -> tuple[Path, list[Path], list[Path]]:
    """The folder that a name starts from, what it matches, and the hidden data that it matches.

    A real name is never a pattern.
    """
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (it tolerates having no home)
    if path.exists():
        if not (path.is_dir() or path.is_file()):
            raise DataError(f"The input {path} is a pipe or a device. Save it to a file first.")
        return path if path.is_dir() else path.parent, [path], []
    root = next((parent for parent in path.parents if parent.is_dir()), Path())
    pattern = str(path.relative_to(root))
    if not re.search(r"[*?[]", pattern):
        siblings = [entry.name for entry in root.iterdir() if not is_bookkeeping(entry.name)]
        hint = suggestion(Path(pattern).parts[0], siblings, f"{root} holds") if siblings else ""
        raise DataError(f"The input {redact(str(path))} does not exist. {hint}".strip())
    found = list(map(Path, glob.glob(pattern, root_dir=root, recursive=True)))  # noqa: PTH207
    places = {place for match in found for place in (match, *match.parents) if place.parts}
    ours = {place for place in places if _is_ours(root / place)}
    matches = [
        root / match
        for match in found
        if ours.isdisjoint([match, *match.parents])
        and not any(map(is_bookkeeping, match.parent.parts))
    ]
    kept = [match for match in matches if not is_bookkeeping(match.name)]
    if not kept:
        raise DataError(f"No file matches {redact(str(path))}.")
    for folder in {parent for match in kept for parent in match.parents}:
        if folder.is_relative_to(root):
            _refuse_table_format(folder)
    return root, kept, [match for match in matches if is_hidden_data(match.name)]


def _walk(folder: Path) -> Iterator[Path]:
    _refuse_table_format(folder)
    try:
        entries = list(folder.iterdir())
    except OSError as error:
        raise DataError(f"Cannot list {folder}: {error.strerror}.") from error
    for entry in entries:
        if not entry.is_dir():
            if not is_bookkeeping(entry.name) or is_hidden_data(entry.name):
                yield entry
        elif not is_bookkeeping(entry.name) and not _is_ours(entry):
            yield from _walk(entry)


def _refuse_table_above(folder: Path) -> None:
    """Refuse a table's folder, and its partitions and data folder."""
    folder = folder.resolve()
    _refuse_table_format(folder)
    if "=" in folder.name or folder.name == "data":
        _refuse_table_above(folder.parent)


def _refuse_table_format(folder: Path) -> None:
    is_delta = (folder / "_delta_log").is_dir()
    if is_delta or any(folder.glob("metadata/*.metadata.json")):
        raise DataError(
            f"{folder} is {'a Delta' if is_delta else 'an Iceberg'} table, whose files include "
            "deleted rows. Name the table itself as the only input."
        )


def _head(file: Path) -> bytes:
    try:
        with file.open("rb") as opened:
            return opened.read(HEAD_BYTES)
    except OSError as error:
        raise DataError(f"Cannot open {file}: {error.strerror}.") from error


def _refuse_repeats(files: list[Path]) -> None:
    seen: set[Path] = set()
    for file in files:
        if (real := file.resolve()) in seen:
            raise DataError(f"The input names {file} twice, which would double its rows.")
        seen.add(real)

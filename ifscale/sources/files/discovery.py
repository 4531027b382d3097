"""Finds the local files that an input names."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ifscale.errors import DataError, EmptyInputError
from ifscale.escaping import note_as_users
from ifscale.phrases import suggestion
from ifscale.redaction import redact
from ifscale.runtime.work_folder import WORK_FOLDER
from ifscale.sources.files.formats import (
    HEAD_BYTES,
    SUMMARY,
    Content,
    Head,
    data_files,
    is_audit_summary,
    is_bookkeeping,
    is_hidden_data,
    one_kind,
    split_saved,
    without_caches,
)
from ifscale.sources.files.partitions import Pruning


@dataclass(frozen=True)
class Matches:
    """What one input stands for, on a disk or in a store."""

    name: str
    files: list[Path]  # named outright, and so taken for data
    folders: list[list[Path]]  # the files within each

    @property
    def every(self) -> list[Path]:
        return [file for some in (self.files, *self.folders) for file in some]


@dataclass(frozen=True)
class Listing:
    files: list[Path]
    kind: str
    root: Path  # the deepest folder above all that was named; partitions lie below it
    named: list[Path]  # the folders and files that the input stands for
    skipped: list[Path]
    before_pruning: list[Path]  # all that was found, if `where` ruled out any of it


def find_files(inputs: Sequence[str], kind: str | None, pruning: Pruning) -> Listing:
    roots: list[Path] = []
    named: list[Path] = []
    hidden: list[Path] = []
    matched: list[Matches] = []
    for name in inputs:
        root, paths, hidden_here = _expand(name)
        if len(inputs) > 1 or paths != [root / Path(name).name] or paths[0].is_dir():
            _refuse_table_above(root)  # one file that is named is surely meant
        roots.append(root.absolute())
        named += paths
        hidden += hidden_here
        folders = [list(_walk(path)) for path in paths if path.is_dir()]
        matched.append(Matches(name, [path for path in paths if not path.is_dir()], folders))
    root = Path(os.path.commonpath(roots))
    every = [file.absolute() for some in (*(m.every for m in matched), hidden) for file in some]
    note_as_users(*{part for file in every for part in file.parts})
    ruled_out = pruning.ruled_out(every, root)
    files, skipped = choose_data(matched, ruled_out, kind, _head, Path.read_bytes)
    refuse_repeats(files, Path.resolve)
    skipped = [file for file in hidden if file.absolute() not in ruled_out] + skipped
    kind = kind or one_kind(files, _head)
    return Listing(files, kind, root, named, skipped, every if ruled_out else [])


def choose_data(
    inputs: Iterable[Matches], ruled_out: set[Path], kind: str | None, head: Head, content: Content
) -> tuple[list[Path], list[Path]]:
    """The data files, by input and then in natural order, and the files that are not data."""

    def kept(files: Iterable[Path]) -> list[Path]:
        return [file for file in files if file.absolute() not in ruled_out]

    files: list[Path] = []
    skipped: list[Path] = []
    for matches in inputs:
        found = without_caches(kept(matches.files))
        for within in matches.folders:
            candidates, unlisted = split_saved(kept(within), content)
            data, others = data_files(candidates, kind, head)
            found += data
            skipped += [*others, *unlisted]
        if not found and kept(matches.every) == matches.every:
            raise EmptyInputError(
                f"There are no data files in {matches.name}. Name a file, or another folder."
            )
        files += sorted(dict.fromkeys(found), key=natural_order)
    if not files:
        raise EmptyInputError("There are no data files in the partitions that where keeps.")
    return files, skipped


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


def refuse_repeats(files: list[Path], real_name: Callable[[Path], Path]) -> None:
    seen: set[Path] = set()
    for file in files:
        if (real := real_name(file)) in seen:
            raise DataError(f"The input names {file} twice, which would double its rows.")
        seen.add(real)

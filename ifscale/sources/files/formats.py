"""Tells which files hold data and in which format, and what to say of the others."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PurePath

from ifscale.errors import DataError
from ifscale.phrases import counted, listed, quoted

HEAD_BYTES = 8
Head = Callable[[Path], bytes]  # gives a file's first bytes

_SUFFIXES = {
    "parquet": (".parquet", ".parq", ".pq"),
    "arrow": (".arrow", ".arrows", ".feather", ".ipc"),
    "csv": (".csv", ".tsv", ".tab", ".txt"),
    "jsonl": (".jsonl", ".ndjson", ".json"),
    "xlsx": (".xlsx", ".xlsm"),
}
_MAGIC = {b"PAR1": "parquet", b"ARROW1": "arrow", b"\xff\xff\xff\xff": "arrow", b"PK\3\4": "xlsx"}
_SURE_BY_CONTENT = ("parquet", "arrow")  # any zip looks like xlsx
# Beside data files, these are notes and manifests.
_SIDECARS = (".txt", ".json")
_UNFINISHED_OR_COPIED = re.compile(
    r"\.(tmp|temp|inprogress|in-progress|pending|partial|part|crdownload|bak|old|orig)(\.|$)"
    r"|(_copying_|~)$"
)

# The compressions that cannot be read.
_UNREAD_SUFFIXES = (".bz2", ".zst", ".zstd", ".xz", ".lz4", ".snappy", ".deflate", ".zip")
_UNREAD_MAGIC = {
    ".bz2": rb"BZh[1-9]1AY&SY",
    ".zst": rb"\x28\xb5\x2f\xfd",
    ".xz": rb"\xfd7zXZ\x00",
    ".lz4": rb"\x04\x22\x4d\x18",
}

_OTHER_FORMATS = {
    "ARFF": (".arff",),
    "Stata": (".dta",),
    "SPSS": (".sav", ".zsav", ".por"),
    "SAS": (".sas7bdat", ".xpt"),
    "R": (".rds", ".rda", ".rdata"),
    "pickle": (".pkl", ".pickle"),
    "HDF5": (".h5", ".hdf5"),
    "ORC": (".orc",),
    "Avro": (".avro",),
    "old Excel": (".xls",),
}

SUMMARY = "summary.json"

_DOCUMENT = re.compile(
    r"(readme|licen[cs]e|notes?|manifest|metadata|schema|summary)(\.(txt|json))?"
    r"|.*\.(md|rst|html?|pdf|docx?|png|jpe?g|svg|toml|ya?ml|ini|log|py|ipynb|r|sh|sql|md5|sha256)",
    re.IGNORECASE,
)

Content = Callable[[Path], bytes]

# Folders that Hugging Face's `datasets` wrote, in which not every Arrow file holds new rows.
_STATE, _INFO = "state.json", "dataset_info.json"
# What map, filter and sort leave beside the data: its rows again, or their positions.
_CACHE = re.compile(r"cache-[0-9a-f]{16}(_\d+_of_\d+)?\.arrow")


def is_bookkeeping(name: str) -> bool:
    """Whether a name is one that writers use for markers, checksums and unfinished work."""
    marker = name.startswith((".", "~$")) or name.endswith((".crc", "$folder$"))
    return marker or (name.startswith("_") and "=" not in name)


def is_hidden_data(name: str) -> bool:
    """Whether a name is marked as bookkeeping, and yet ends as a data file's does."""
    file = Path(name)
    is_data = kind_by_name(file) is not None and _suffix(file) not in _SIDECARS
    return is_data and is_bookkeeping(name) and not name.startswith(("._", "~$"))


def _suffix(file: Path) -> str:
    return Path(file.name.lower().removesuffix(".gz")).suffix


def kind_by_name(file: Path) -> str | None:
    return next((kind for kind, suffixes in _SUFFIXES.items() if _suffix(file) in suffixes), None)


def data_files(files: list[Path], kind: str | None, head: Head) -> tuple[list[Path], list[Path]]:
    """Split a folder's files into data and the rest. Hive writes data with no suffix, or .c000."""

    def is_data(file: Path) -> bool:
        if is_bookkeeping(file.name):
            return False
        if named := kind_by_name(file):
            return kind in (None, named)
        if _UNFINISHED_OR_COPIED.search(file.name.lower()):
            return False
        if _suffix(file):
            if (found := _kind_by_content(head(file))) in _SURE_BY_CONTENT:
                return kind in (None, found)
            if (inner := kind_by_name(Path(file.stem))) and kind in (None, inner):
                _refuse_compressed(file)
            return False
        return any(character.isdigit() for character in file.name) or bool(
            _kind_by_content(head(file))
        )

    data = [file for file in files if is_data(file)]
    data = [file for file in data if _suffix(file) not in _SIDECARS] or data
    return data, sorted(set(files).difference(data))


def _refuse_compressed(file: Path) -> None:
    if (suffix := _suffix(file)) in _UNREAD_SUFFIXES:
        raise _unread_compression(file, suffix)


def _kind_by_content(head: bytes) -> str | None:
    return next((kind for magic, kind in _MAGIC.items() if head.startswith(magic)), None)


def one_kind(files: Iterable[Path], head: Head) -> str:
    by_kind: dict[str | None, list[Path]] = {}
    for file in files:
        found = _kind_by_content(head(file))
        if found not in _SURE_BY_CONTENT:  # Parquet may be named after the codec inside it
            _refuse_compressed(file)
        by_kind.setdefault(found or kind_by_name(file), []).append(file)
    if unknown := by_kind.get(None):
        for name, suffixes in _OTHER_FORMATS.items():
            if _suffix(unknown[0]) in suffixes:
                raise DataError(
                    f"{unknown[0]} is in the {name} format, which cannot be read. Convert it to "
                    "Parquet or CSV. If it is one of those already, say so with --input-format."
                )
        raise DataError(
            f"Cannot tell the format of {quoted(unknown, 3)}. If it is one of "
            f"{', '.join(_SUFFIXES)}, say which with --input-format. "
            "Otherwise convert it to Parquet or CSV."
        )
    if len(by_kind) > 1:
        kinds = [
            f"{counted(len(some), f'{kind} file')} such as {some[0]}"
            for kind, some in by_kind.items()
        ]
        raise DataError(
            f"The input mixes formats: {listed(kinds)}. "
            "Choose one with --input-format, or with a pattern such as '*.parquet'."
        )
    return str(next(iter(by_kind)))


def _unread_compression(file: Path, suffix: str) -> DataError:
    return DataError(
        f"{file} is compressed as {suffix}, which cannot be read, so the audit would miss "
        "its rows. Decompress it, compress it with gzip, or move it out of the input."
    )


def refuse_compressed_content(file: Path, head: bytes) -> None:
    for suffix, magic in _UNREAD_MAGIC.items():
        if re.match(magic, head):
            raise _unread_compression(file, suffix)


def is_audit_summary(content: bytes) -> bool:
    try:
        found = json.loads(content)
    except (ValueError, RecursionError):
        return False
    return isinstance(found, dict) and found.keys() >= {"format", "spec", "metrics", "files"}


def skipped_notes(skipped: Sequence[object], kind: str) -> list[str]:
    documents = list(filter(_is_document, skipped))
    if not documents:
        return []
    count = counted(len(documents), "file")
    return [f"Skipped {count} as not being {kind} data: {quoted(documents, 3)}."]


def skipped_warnings(skipped: Sequence[object]) -> list[str]:
    doubtful = [file for file in skipped if not _is_document(file)]
    if not doubtful:
        return []
    return [
        f"The audit leaves out {counted(len(doubtful), 'file')} that may hold data: "
        f"{quoted(doubtful, 3)}. Name a file to have it read, or move it out of the input."
    ]


def _is_document(file: object) -> bool:
    return bool(_DOCUMENT.fullmatch(PurePath(str(file)).name))


def without_caches(files: list[Path]) -> list[Path]:
    """Caches are data only where nothing else is, since then they were asked for."""
    return [file for file in files if not _CACHE.fullmatch(file.name)] or files


def split_saved(files: list[Path], content: Content) -> tuple[list[Path], list[Path]]:
    """The files that may be data, and those that their Hugging Face dataset does not list."""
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

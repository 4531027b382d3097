"""The compressions that cannot be read, known by a file's name or by its first bytes."""

import re
from pathlib import Path

from ifscale.errors import DataError

UNREAD_SUFFIXES = (".bz2", ".zst", ".zstd", ".xz", ".lz4", ".snappy", ".deflate", ".zip")

_MAGIC = {
    ".bz2": rb"BZh[1-9]1AY&SY",
    ".zst": rb"\x28\xb5\x2f\xfd",
    ".xz": rb"\xfd7zXZ\x00",
    ".lz4": rb"\x04\x22\x4d\x18",
}


def refusal(file: Path, suffix: str) -> DataError:
    return DataError(
        f"{file} is compressed as {suffix}, which cannot be read, so the audit would miss "
        "its rows. Decompress it, compress it with gzip, or move it out of the input."
    )


def refuse_by_content(file: Path, head: bytes) -> None:
    for suffix, magic in _MAGIC.items():
        if re.match(magic, head):
            raise refusal(file, suffix)

"""The files of a folder that are not read, and what the user is told about them."""

import json
import re
from collections.abc import Sequence
from pathlib import PurePath

from ifscale.phrases import counted, quoted

SUMMARY = "summary.json"

_DOCUMENT = re.compile(
    r"(readme|licen[cs]e|notes?|manifest|metadata|schema|summary)(\.(txt|json))?"
    r"|.*\.(md|rst|html?|pdf|docx?|png|jpe?g|svg|toml|ya?ml|ini|log|py|ipynb|r|sh|sql|md5|sha256)",
    re.IGNORECASE,
)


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

"""A comment in each page, by which one that somebody has edited is told from ifscale's own."""

import hashlib
import re
from pathlib import Path

_DOCTYPE = "<!doctype html>"
_COMMENT = re.compile(rb"<!-- checksum (\w+) -->")
_POLICY = re.compile(rb"<!doctype html>.*content=\"default-src 'none'; style-src 'sha256-", re.S)


def with_checksum(page: str) -> str:
    digest = hashlib.sha256(page.encode()).hexdigest()
    return page.replace(_DOCTYPE, f"{_DOCTYPE}<!-- checksum {digest} -->", 1)


def is_untouched_page(file: Path) -> bool:
    with file.open("rb") as opened:
        if not _POLICY.match(head := opened.read(1024)):
            return False
        if not (found := _COMMENT.search(head)):  # version 0.1.0 wrote none
            return True
        page = head.replace(found[0], b"", 1) + opened.read()
    return hashlib.sha256(page).hexdigest().encode() == found[1]
